"""A true failure rate, from an imperfect judge and some labels.

Neither method holds on searched inputs, because a search favours the judge's mistakes.
"""

from __future__ import annotations

import math

from fissure._stats.agreement import Confusion
from fissure._stats.intervals import Estimate, Z


def rogan_gladen(flagged: int, judged: int, labelled: Confusion) -> Estimate | None:
    """For labelled rows that were picked by class, with the interval of arXiv:2511.21140.

    None where the judge did no better than chance on them, and so says nothing about the rate.
    """
    failures, passes = labelled.failures, labelled.passes
    if not (judged and failures and passes):
        return None
    s, t = labelled.caught / failures, labelled.cleared / passes
    value_scale = s + t - 1
    value = flagged / judged + t - 1
    n, m1, m0 = judged + Z**2, failures + 2, passes + 2
    p, s, t = (flagged + Z**2 / 2) / n, (labelled.caught + 1) / m1, (labelled.cleared + 1) / m0
    if min(value_scale, s + t - 1) <= 0:
        return None
    rate = (p + t - 1) / (s + t - 1)
    var_p, var_s, var_t = p * (1 - p) / n, s * (1 - s) / m1, t * (1 - t) / m0
    centre = rate + 2 * Z**2 * (rate * var_s - (1 - rate) * var_t)
    half = Z * math.sqrt(var_p + (1 - rate) ** 2 * var_t + rate**2 * var_s) / (s + t - 1)
    return _clipped(value / value_scale, centre - half, centre + half)


def prediction_powered(flagged: int, judged: int, labelled: Confusion) -> Estimate | None:
    """For labelled rows that are a random sample of the same traffic as the `judged` others.

    It is the judge's rate, less its bias on the labelled rows. The interval adds pseudo-counts, so
    that a few rows without a mistake do not pass for a perfect judge.
    """
    rows = labelled.failures + labelled.passes
    if not (judged and rows):
        return None
    value = flagged / judged + (labelled.missed - labelled.false_alarms) / rows
    n, m = judged + 2, rows + 2
    p, missed, alarms = (
        (flagged + 1) / n,
        (labelled.missed + 1) / m,
        (labelled.false_alarms + 1) / m,
    )
    centre = p + missed - alarms
    half = Z * math.sqrt(p * (1 - p) / n + (missed + alarms - (missed - alarms) ** 2) / m)
    return _clipped(value, centre - half, centre + half)


def _clipped(value: float, low: float, high: float) -> Estimate:
    return Estimate(*(min(1.0, max(0.0, x)) for x in (value, min(low, value), max(high, value))))
