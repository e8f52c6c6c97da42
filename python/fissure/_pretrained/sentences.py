"""Sentence embeddings."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from fissure._pretrained.loading import encodable, loading, on_best_device
from fissure._types.errors import import_extra

_BATCH, _LONGEST_INPUT = 16, 512


class SentenceEncoder:
    """The mean of an encoder's token states. It blocks, and may be called from any thread."""

    def __init__(self, name: str) -> None:
        with loading(name, "local") as transformers:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            model = transformers.AutoModel.from_pretrained(name, dtype="float32")
        self._model = on_best_device(model)
        self._lock = threading.Lock()

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        room, rows = min(self._tokenizer.model_max_length, _LONGEST_INPUT), []
        with self._lock, import_extra("torch", "local").inference_mode():
            for at in range(0, len(texts), _BATCH):
                inputs = self._tokenizer(
                    [encodable(text) for text in texts[at : at + _BATCH]],
                    padding=True, truncation=True, max_length=room, return_tensors="pt",
                ).to(self._model.device)  # fmt: skip
                mask = inputs["attention_mask"].unsqueeze(-1)
                states = self._model(**inputs).last_hidden_state
                rows.append(((states * mask).sum(1) / mask.sum(1)).cpu().numpy())
        return np.concatenate(rows)


load_encoder = cache(SentenceEncoder)
