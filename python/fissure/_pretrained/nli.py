"""Natural language inference: does a premise entail a hypothesis, contradict it, or neither?"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from fissure._pretrained.loading import batches, encodable, pretrained, ready_model
from fissure._types.errors import InputError, import_extra

DEFAULT_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"

_LONGEST_INPUT = 512
_TOKENS_IN_BATCH = 1024
_loaded: dict[str, Nli] = {}
_loading = threading.Lock()


class Inference(NamedTuple):
    """Three probabilities that add up to 1."""

    entailment: float
    neutral: float
    contradiction: float


def across_premises(inferences: Sequence[Inference]) -> Inference:
    """One hypothesis against several premises: one that supports it is enough.

    Where none does, the premise with the most to say about it speaks.
    """
    best = max(inferences, key=lambda each: each.entailment)
    return best if best.entailment >= 0.5 else min(inferences, key=lambda each: each.neutral)


def across_hypotheses(inferences: Sequence[Inference]) -> Inference:
    """The parts of one hypothesis: all must be entailed, and one contradiction is enough."""
    entailment = min(each.entailment for each in inferences)
    contradiction = max(each.contradiction for each in inferences)
    return Inference(entailment, max(0.0, 1 - entailment - contradiction), contradiction)


def load_nli(name: str = DEFAULT_MODEL) -> Nli:
    """The model with this Hugging Face name or in this folder, loaded once a process. Blocks."""
    with _loading:
        if name not in _loaded:
            _loaded[name] = Nli(name)
        return _loaded[name]


class Nli:
    """A three-way NLI classifier. Its methods block, and may be called from any thread."""

    def __init__(self, name: str) -> None:
        self._torch = import_extra("torch", "nli")
        self._columns = _label_columns(name, pretrained("AutoConfig", name, "nli").id2label)
        self._tokenizer = pretrained("AutoTokenizer", name, "nli")
        self._model = ready_model("AutoModelForSequenceClassification", name, "nli")
        # Text cut at a token's edge can take a few more tokens when it is encoded afresh.
        self._room = min(self._tokenizer.model_max_length, _LONGEST_INPUT) - 12
        self._lock = threading.Lock()

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[Inference]:
        """One inference for each (premise, hypothesis). Long texts are split, never cut."""
        with self._lock:
            grids = [self._split(encodable(first), encodable(second)) for first, second in pairs]
            known = self._classify({pair for grid in grids for row in grid for pair in row})
        return [
            across_hypotheses([across_premises([known[pair] for pair in row]) for row in grid])
            for grid in grids
        ]

    def _split(self, premise: str, hypothesis: str) -> list[list[tuple[str, str]]]:
        """A row for each part of the hypothesis, which pairs it with each window of the premise."""
        premise_size, hypothesis_size = len(self._starts(premise)), len(self._starts(hypothesis))
        if premise_size + hypothesis_size <= self._room:
            return [[(premise, hypothesis)]]
        part_size = max(1, min(hypothesis_size, self._room // 3))
        window_size = self._room - part_size
        # Windows overlap, so that a fact on a boundary is whole in one of them.
        windows = self._windows(premise, window_size, overlap=window_size // 4)
        parts = self._windows(hypothesis, part_size, overlap=0)
        return [[(window, part) for window in windows] for part in parts]

    def _starts(self, text: str) -> list[int]:
        encoded = self._tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        return [start for start, _ in encoded["offset_mapping"]]

    def _windows(self, text: str, size: int, overlap: int) -> list[str]:
        starts = [*self._starts(text), len(text)]
        tokens = len(starts) - 1
        firsts = range(0, max(1, tokens - overlap), size - overlap)
        return [text[starts[first] : starts[min(first + size, tokens)]] for first in firsts]

    def _classify(self, pairs: set[tuple[str, str]]) -> dict[tuple[str, str], Inference]:
        encode = partial(self._tokenizer, truncation=True, max_length=self._room + 12)
        encoded = {pair: encode([pair]) for pair in sorted(pairs)}
        sizes = {pair: len(inputs["input_ids"][0]) for pair, inputs in encoded.items()}
        known: dict[tuple[str, str], Inference] = {}
        for batch in batches(sizes, _TOKENS_IN_BATCH):
            rows = [{key: value[0] for key, value in encoded[pair].items()} for pair in batch]
            inputs = self._tokenizer.pad(rows, return_tensors="pt").to(self._model.device)
            with self._torch.inference_mode():
                shares = self._model(**inputs).logits.softmax(-1)[:, self._columns].tolist()
            known.update(zip(batch, map(Inference._make, shares), strict=True))
        return known


def _label_columns(name: str, labels: dict[int, Any]) -> list[int]:
    # Models order their labels differently, so the names decide.
    columns = {str(label).lower(): int(column) for column, label in labels.items()}
    if not columns.keys() >= set(Inference._fields):
        raise InputError(
            f"`{name}` is not an NLI model: its labels are {', '.join(list(columns)[:6])}, "
            f"not entailment, neutral and contradiction. Try {DEFAULT_MODEL}."
        )
    return [columns[label] for label in Inference._fields]
