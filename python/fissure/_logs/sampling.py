"""Choosing a few texts that differ from each other and stand for the rest."""

from __future__ import annotations

from collections.abc import Sequence
from zlib import crc32

import numpy as np
import regex
from numpy.typing import NDArray

# The similarities of this many texts take 64 MB.
MOST_COMPARED = 4000
_WIDTH, _GRAM, _LONGEST = 2048, 4, 600
# A text can be chosen only if it is at least this far from the chosen ones, as a share of the
# farthest. Otherwise one common question in a thousand wordings would fill the sample.
_FAR_ENOUGH = 0.75


def diverse(texts: Sequence[str], counts: Sequence[int], size: int) -> list[int]:
    """The places of `size` texts. Each is the most typical of what the earlier ones leave out."""
    if len(texts) <= size:
        return list(range(len(texts)))
    vectors = _vectors(texts)
    similar = vectors @ vectors.T
    weights = (1 + np.log(counts)).astype(np.float32)
    distance = np.ones(len(texts), dtype=np.float32)
    free = np.ones(len(texts), dtype=bool)
    chosen: list[int] = []
    while len(chosen) < size:
        eligible = free & (distance >= _FAR_ENOUGH * distance[free].max())
        # Rounded, so that a tie goes the same way under any linear algebra library.
        gains = np.round(similar @ (weights * distance), 3)
        chosen.append(best := int(np.argmax(np.where(eligible, gains, -1))))
        free[best] = False
        distance = np.minimum(distance, np.maximum(1 - similar[best], 0))
    return chosen


def _vectors(texts: Sequence[str]) -> NDArray[np.float32]:
    """Hashed runs of characters, which need no word breaks, weighted by rarity."""
    vectors = np.zeros((len(texts), _WIDTH), dtype=np.float32)
    for row, text in zip(vectors, texts, strict=True):
        shape = " " + regex.sub(r"\d+", "0", text[-_LONGEST:]) + " "
        grams = {shape[at : at + _GRAM] for at in range(max(len(shape) - _GRAM + 1, 1))}
        row[[crc32(gram.encode(errors="surrogatepass")) % _WIDTH for gram in grams]] = 1
    vectors *= 1 + np.log((1 + len(texts)) / (1 + vectors.sum(axis=0)))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors
