"""Which regions of a sentence embedding promise failure, given the results so far."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fissure._types.errors import InputError

Vectors = NDArray[np.float64]

_MOST_KEPT = 4096
# In logits of failure: the spread of a typical edit's effect, and of the noise on a result.
_EFFECT, _NOISE = 1.0, 0.5
_SUREST_SCORE = 1e-3


class Regions:
    """Keeps the vectors of recent texts. It blocks, and is for one thread at a time."""

    def __init__(self, encode: Callable[[list[str]], Any]) -> None:
        self._encode = encode
        self._known: OrderedDict[str, Vectors] = OrderedDict()
        self.embedded = 0

    def promise(self, seed: str, tried: Mapping[str, float], untried: Sequence[str]) -> list[float]:
        """For each untried text, given the scores of the tried ones."""
        vectors = self._vectors([seed, *tried, *untried])
        moves = vectors[1:] - vectors[0]
        promise = _promise(moves[: len(tried)], list(tried.values()), moves[len(tried) :])
        return list(promise.tolist())

    def _vectors(self, texts: list[str]) -> Vectors:
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            rows = np.asarray(self._encode(new), dtype=float)
            if rows.ndim != 2 or len(rows) != len(new) or not np.isfinite(rows).all():
                raise InputError("`encode` must give one vector of finite numbers for each text.")
            self.embedded += len(new)
            lengths = np.linalg.norm(rows, axis=1, keepdims=True)
            self._known.update(zip(new, rows / np.maximum(lengths, 1e-12), strict=True))
        vectors = np.array([self._known[text] for text in texts])
        while len(self._known) > _MOST_KEPT:
            self._known.popitem(last=False)
        return vectors


def _promise(tried: Vectors, scores: Sequence[float], untried: Vectors) -> Vectors:
    """An upper confidence bound on each untried move's effect, in logits of failure.

    The effect is taken to be linear in the move away from the seed's embedding, with a Gaussian
    posterior. Its mean is high toward results that scored low, and its spread is wide in
    directions that no result has covered.
    """
    scale = _EFFECT / max(float(np.sqrt((untried**2).sum(1).mean())), 1e-9)
    tried, untried = tried * scale, untried * scale
    variance = (untried**2).sum(1)
    if not len(scores):
        return np.sqrt(variance)  # type: ignore[no-any-return]
    passing = np.clip(scores, _SUREST_SCORE, 1 - _SUREST_SCORE)
    failure = np.log((1 - passing) / passing)
    # Effects count from the result nearest to the seed, which is usually the seed's own.
    failure -= failure[(tried**2).sum(1).argmin()]
    likeness = untried @ tried.T
    weights = np.linalg.solve(tried @ tried.T + _NOISE**2 * np.eye(len(tried)), likeness.T).T
    variance -= (weights * likeness).sum(1)
    return weights @ failure + np.sqrt(np.maximum(variance, 0))  # type: ignore[no-any-return]
