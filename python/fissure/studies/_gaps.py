"""The statistics of a paired comparison between groups."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from fissure._stats.intervals import Estimate, Z, wilson

_FLIPS_AT_ONCE = 1000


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


def clustered_mean(values: Sequence[float], seeds: Sequence[str], *, rate: bool) -> Estimate:
    """The mean with a 95% interval, where values of one seed may be alike.

    A rate gets Wilson's interval at the effective sample size, so it stays open at 0 and 1.
    """
    count, mean = len(values), math.fsum(values) / len(values)
    variance = math.fsum((value - mean) ** 2 for value in values) / count / max(1, count - 1)
    residuals: dict[str, float] = {}
    for seed, value in zip(seeds, values, strict=True):
        residuals[seed] = residuals.get(seed, 0.0) + value - mean
    clusters = len(residuals)
    if clusters > 1:
        between = math.fsum(r**2 for r in residuals.values()) / count**2 * clusters / (clusters - 1)
        variance = max(variance, between)
    # Student's t in place of the normal, by the Cornish-Fisher series.
    freedom = clusters - 1 or max(1, count - 1)
    t = Z + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3 + 1.59 / freedom**4
    if not rate:
        return Estimate(mean, mean - t * math.sqrt(variance), mean + t * math.sqrt(variance))
    if variance:
        size = min(count, mean * (1 - mean) / variance) * (Z / t) ** 2
    else:
        # Values that are all alike say nothing of how far those of one seed go together.
        size = count**2 / sum(n**2 for n in Counter(seeds).values()) if clusters > 1 else count
    return Estimate(mean, *wilson(mean * size, size))
