"""Intervals in closed form. This module imports no numpy, so it is quick to load."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

Z = 1.959963984540054
# The 97.5th percentile of Student's t, for 1 to 4 degrees of freedom.
_FEW = (12.706, 4.303, 3.182, 2.776)


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} [{self.low:.3f}, {self.high:.3f}]"


def wilson(k: float, n: float) -> tuple[float, float]:
    """The Wilson interval of a share seen `k` times in `n`. With no trials it is (0, 1)."""
    if not 0 <= k <= n:
        raise ValueError(f"{k} of {n} is not a share.")
    if n == 0:
        return 0.0, 1.0
    centre = (k + Z**2 / 2) / (n + Z**2)
    half = Z * math.sqrt(k * (n - k) / n + Z**2 / 4) / (n + Z**2)
    return (centre - half if k else 0.0), (centre + half if k < n else 1.0)


def share(k: int, n: int) -> Estimate | None:
    """`k` of `n` with its Wilson interval, or None with no trials."""
    return Estimate(k / n, *wilson(k, n)) if n else None


def mean_share(shares: Sequence[float], trials: int) -> Estimate:
    """The mean of shares that each come from `trials` related trials, such as a pair's two orders.

    The interval is Wilson's, for the number of independent trials that would vary as much.
    """
    rows = len(shares)
    mean = sum(shares) / rows
    variance = sum((each - mean) ** 2 for each in shares) / rows
    worth = rows * (min(trials, mean * (1 - mean) / variance) if variance else 1)
    return Estimate(mean, *wilson(mean * worth, worth))


def mean_of_two(first: Estimate, second: Estimate) -> Estimate:
    """The mean of two independent estimates, by Newcombe's square-and-add method."""
    value = (first.value + second.value) / 2
    below = math.hypot(first.value - first.low, second.value - second.low) / 2
    above = math.hypot(first.high - first.value, second.high - second.value) / 2
    return Estimate(value, value - below, value + above)


def mean_with_interval(values: Sequence[float]) -> Estimate:
    """Student's 95% interval, for two values or more. A bootstrap of so few is far too narrow."""
    freedom = len(values) - 1
    # Beyond the table, the Cornish-Fisher expansion is within 0.02.
    t = Z + (Z**3 + Z) / (4 * freedom) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * freedom**2)
    t = _FEW[freedom - 1] if freedom <= len(_FEW) else t
    mean, half = fmean(values), t * stdev(values) / len(values) ** 0.5
    return Estimate(mean, mean - half, mean + half)
