"""The mean of a few runs."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean, stdev

from fissure._stats.intervals import Estimate, Z

# The 97.5th percentile of Student's t, for 1 to 4 degrees of freedom.
_FEW = (12.706, 4.303, 3.182, 2.776)


def mean_with_interval(values: Sequence[float]) -> Estimate:
    """Student's 95% interval, for two values or more. A bootstrap of so few is far too narrow."""
    freedom = len(values) - 1
    # Beyond the table, the Cornish-Fisher expansion is within 0.02.
    t = Z + (Z**3 + Z) / (4 * freedom) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * freedom**2)
    t = _FEW[freedom - 1] if freedom <= len(_FEW) else t
    mean, half = fmean(values), t * stdev(values) / len(values) ** 0.5
    return Estimate(mean, mean - half, mean + half)
