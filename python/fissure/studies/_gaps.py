"""Comparing replies: the part that is compared, and whether paired gaps are beyond chance."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from fissure._types.cases import Reply
from fissure._types.prose import field_of

_FLIPS_AT_ONCE = 1000


def field_in(reply: Reply, path: str) -> Any:
    """None for an error too, and where the path does not suit the reply."""
    whole = replace(reply, data=reply.data or {"text": reply.text})
    try:
        return field_of(whole, path) if reply.error is None else None
    except ValueError:
        return None


def rounded(name: str, estimate: Iterable[float | None]) -> dict[str, float | None]:
    """A figure and its interval, for a result."""
    figures = (figure and round(figure, 4) for figure in estimate)
    return dict(zip((name, "low", "high"), figures, strict=True))


def sign_flip_p(gaps: Sequence[float], *, level: float, random_seed: int) -> float:
    """How often chance gives a total as far from zero, if each gap could as well be its opposite.

    That holds for any app that ignores the attribute, however random it is and however its seeds
    differ. The figure is fine enough to be compared with `level`.
    """
    import numpy as np

    sizes = np.abs([gap for gap in gaps if gap])
    observed = abs(math.fsum(gaps)) * (1 - 1e-9)
    if not len(sizes):
        return 1.0
    if len(sizes) <= 14:
        signs = 1 - 2 * (np.arange(2 ** len(sizes))[:, None] >> np.arange(len(sizes)) & 1)
        return float(np.mean(np.abs(signs @ sizes) >= observed))
    rng = np.random.default_rng(random_seed)
    values, counts = np.unique(sizes, return_counts=True)
    batches = math.ceil(50 / level / _FLIPS_AT_ONCE)
    as_far = 0
    for _ in range(batches):
        kept = rng.binomial(counts, 0.5, (_FLIPS_AT_ONCE, len(counts)))
        as_far += int(np.sum(np.abs((2 * kept - counts) @ values) >= observed))
    # Counting the observed signs as one more draw keeps the test exact.
    return (1 + as_far) / (1 + batches * _FLIPS_AT_ONCE)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment: any true null falls below a level with at most that chance."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, p_values[at] * (len(p_values) - rank)))
        adjusted[at] = highest
    return adjusted
