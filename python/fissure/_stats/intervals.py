"""Intervals in closed form. This module imports no numpy, so it is quick to load."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

Z = 1.959963984540054


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} [{self.low:.3f}, {self.high:.3f}]"


def wilson(k: float, n: float) -> tuple[float, float]:
    """The Wilson interval of a share seen `k` times in `n`. With no draws it is (0, 1)."""
    if not 0 <= k <= n:
        raise ValueError(f"{k} of {n} is not a share.")
    if n == 0:
        return 0.0, 1.0
    centre = (k + Z**2 / 2) / (n + Z**2)
    half = Z * math.sqrt(k * (n - k) / n + Z**2 / 4) / (n + Z**2)
    return (centre - half if k else 0.0), (centre + half if k < n else 1.0)


def share(k: int, n: int) -> Estimate | None:
    """`k` of `n` with its Wilson interval, or None with no draws."""
    return Estimate(k / n, *wilson(k, n)) if n else None


def paired_difference(up: int, down: int, pairs: int) -> tuple[float, float]:
    """The interval of a change in a share, from the pairs that went each way (Bonett and Price)."""
    rise, fall = (up + 1) / (pairs + 2), (down + 1) / (pairs + 2)
    half = Z * math.sqrt((rise + fall - (rise - fall) ** 2) / (pairs + 2))
    return max(rise - fall - half, -1.0), min(rise - fall + half, 1.0)


def mean_share(shares: Sequence[float], draws: int) -> Estimate:
    """The mean of shares that each come from `draws` related draws, such as a pair's two orders.

    The interval is Wilson's, for the number of independent draws that would vary as much.
    """
    rows = len(shares)
    mean = sum(shares) / rows
    variance = sum((each - mean) ** 2 for each in shares) / rows
    worth = rows * (min(draws, mean * (1 - mean) / variance) if variance else 1)
    return Estimate(mean, *wilson(mean * worth, worth))


def mean_with_interval(
    values: Sequence[float], groups: Sequence[Hashable] = (), *, rate: bool = False
) -> Estimate:
    """Student's interval, since a bootstrap of a few values is far too narrow.

    Values that share one of `groups`, such as a seed, may be alike. A `rate` gets Wilson's interval
    at the effective sample size, so it stays open at 0 and 1.
    """
    count, mean = len(values), math.fsum(values) / len(values)
    variance = math.fsum((value - mean) ** 2 for value in values) / count / max(1, count - 1)
    residuals: dict[Hashable, float] = {}
    for group, value in zip(groups, values, strict=False):
        residuals[group] = residuals.get(group, 0.0) + value - mean
    if (clusters := len(residuals)) > 1:
        between = math.fsum(r**2 for r in residuals.values()) / count**2 * clusters / (clusters - 1)
        variance = max(variance, between)
    t = _student(clusters - 1 if clusters > 1 else max(1, count - 1))
    if not rate:
        return Estimate(mean, mean - t * math.sqrt(variance), mean + t * math.sqrt(variance))
    if variance:
        size = min(count, mean * (1 - mean) / variance) * (Z / t) ** 2
    else:
        # Values that are all alike say nothing of how far those of one group go together.
        size = count**2 / sum(n**2 for n in Counter(groups).values()) if clusters > 1 else count
    return Estimate(mean, *wilson(mean * size, size))


def _student(freedom: int) -> float:
    """The 97.5th percentile of t, by the Cornish-Fisher series, which is too low for 1 and 2."""
    series = Z + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3 + 1.59 / freedom**4
    return {1: 12.706, 2: 4.303}.get(freedom, series)
