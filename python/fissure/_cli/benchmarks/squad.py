"""Extractive question answering on SQuAD (Rajpurkar et al. 2016), for the search to break."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

from fissure._types.errors import InputError, import_extra

READER = "distilbert/distilbert-base-cased-distilled-squad"
_LONGEST_INPUT, _LONGEST_ANSWER = 384, 30
_KEYS = ("id", "question", "context", "answer")


class Answer(NamedTuple):
    """`confidence` is the probability of the span's start times that of its end."""

    text: str
    confidence: float


@dataclass(frozen=True, eq=False)
class Reader:
    """DistilBERT, fine-tuned to pick the span of a context that answers a question."""

    tokenizer: Any
    model: Any

    def answer(self, question: str, context: str) -> Answer:
        tokens = self.tokenizer(
            question, context, truncation=True, max_length=_LONGEST_INPUT, return_tensors="pt"
        )
        inside = [at for at, part in enumerate(tokens.sequence_ids()) if part == 1]
        if not inside:
            return Answer("", 0.0)
        logits = self.model(tokens["input_ids"])
        starts = logits.start_logits[0, inside].softmax(0).numpy()
        ends = logits.end_logits[0, inside].softmax(0).numpy()
        spans = np.tril(np.triu(np.outer(starts, ends)), _LONGEST_ANSWER - 1)
        first, last = divmod(int(spans.argmax()), len(inside))
        start = tokens.token_to_chars(inside[first]).start
        end = tokens.token_to_chars(inside[last]).end
        return Answer(context[start:end], float(spans[first, last]))


def load_reader() -> Reader:
    import_extra("torch", "local")
    transformers = import_extra("transformers", "local")
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(READER)
    tokenizer = transformers.AutoTokenizer.from_pretrained(READER)
    return Reader(tokenizer, model.eval().requires_grad_(False))


def is_right(answer: str, expected: str) -> bool:
    """Whether either holds the other, word for word. A span cut a little wider is no failure."""
    given, wanted = _words(answer), _words(expected)
    return bool(given.strip() and wanted.strip()) and (given in wanted or wanted in given)


def correct_questions(
    reader: Reader, data: Path, count: int, max_words: int = 100
) -> list[dict[str, str]]:
    """The first `count` shuffled questions on short contexts that the reader gets exactly right.

    They are seeds, with the keys `id`, `input`, `context` and `answer`.
    """
    rows = read_questions(data / "qa.jsonl")
    Random(0).shuffle(rows)
    seeds: dict[str, dict[str, str]] = {}
    for row in rows:
        if len(seeds) == count:
            break
        if len(row["context"].split()) <= max_words:
            given = reader.answer(row["input"], row["context"]).text
            if _words(given) == _words(row["answer"]):
                seeds.setdefault(row["input"], row)
    return list(seeds.values())


def read_questions(path: Path) -> list[dict[str, str]]:
    """One question a line, as a JSON object with `id`, `question`, `context` and `answer`."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"{path}: {error}.\nGive the folder with qa.jsonl: SQuAD questions, one a line, "
            "such as the English part of github.com/google-deepmind/xquad."
        ) from None
    rows = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            row = {key: str(record[key]) for key in _KEYS}
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{path}, line {number}: not a JSON object with {', '.join(_KEYS)}."
            ) from None
        row["input"] = row.pop("question").strip()
        rows.append(row)
    return rows


def _words(text: str) -> str:
    kept = (word for word in re.findall(r"\w+", text.casefold()) if word not in ("a", "an", "the"))
    return f" {' '.join(kept)} "
