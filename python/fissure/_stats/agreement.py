"""How well a judge agrees with labels, and a true rate from both. A *positive* is a failure.

Intervals are at 95%: Wilson's for shares, Newcombe's for balanced accuracy and AUROC, a Jeffreys
posterior for kappa, and a bootstrap over groups for paired leads, widened to Agresti and Min's
interval under 30 labels of a class. The others treat rows as independent. In a seeded simulation of
three judges, 500 samples each, they held the truth 94% to 98% of the time (`pytest tests/stats`).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fissure._stats.intervals import Estimate, Z, share

_ENOUGH_TO_RESAMPLE = 30


@dataclass(frozen=True, slots=True)
class Confusion:
    """Labelled failures that the judge `caught` or `missed`, and labelled passes likewise."""

    caught: int = 0
    missed: int = 0
    false_alarms: int = 0
    cleared: int = 0

    @classmethod
    def of(cls, failed: ArrayLike, flagged: ArrayLike) -> Confusion:
        """Counts rows by whether the label says failure, and whether the judge does."""
        cells = 2 * ~np.asarray(failed, bool) + ~np.asarray(flagged, bool)
        return cls(*np.bincount(cells, minlength=4).tolist())

    @property
    def failures(self) -> int:
        return self.caught + self.missed

    @property
    def passes(self) -> int:
        return self.false_alarms + self.cleared

    @property
    def sensitivity(self) -> Estimate | None:
        return share(self.caught, self.failures)

    @property
    def specificity(self) -> Estimate | None:
        return share(self.cleared, self.passes)

    @property
    def precision(self) -> Estimate | None:
        return share(self.caught, self.caught + self.false_alarms)

    @property
    def accuracy(self) -> Estimate | None:
        return share(self.caught + self.cleared, self.failures + self.passes)

    @property
    def balanced_accuracy(self) -> Estimate | None:
        """The interval is by Newcombe's square-and-add method."""
        if not ((one := self.sensitivity) and (other := self.specificity)):
            return None
        value = (one.value + other.value) / 2
        below = math.hypot(one.value - one.low, other.value - other.low) / 2
        above = math.hypot(one.high - one.value, other.high - other.value) / 2
        return Estimate(value, value - below, value + above)

    @property
    def kappa(self) -> Estimate | None:
        """Cohen's kappa.

        The interval is that of the table's posterior under a Jeffreys prior. Unlike a bootstrap's,
        it does not shrink to nothing when a cell is empty.
        """
        if not (self.failures and self.passes):
            return None
        cells = np.array(astuple(self), float)
        draws = np.random.default_rng(0).dirichlet(cells + 0.5, 2000)
        low, high = np.quantile(_kappa(draws.T), [0.025, 0.975]).tolist()
        value = float(_kappa(cells))
        return Estimate(value, min(low, value), max(high, value))


def _kappa(cells: NDArray[Any]) -> Any:
    a, b, c, d = cells
    return 2 * (a * d - b * c) / ((a + c) * (c + d) + (a + b) * (b + d))


def auroc(failed: ArrayLike, scores: ArrayLike) -> Estimate | None:
    """The chance that a failure scores lower than a pass, with ties as halves.

    The interval is Newcombe's score interval (2006, method 5), which stays open at 0 and 1.
    """
    is_failure, values = np.asarray(failed, bool), np.asarray(scores, float)
    failures, passes = np.sort(values[is_failure]), values[~is_failure]
    if not (len(failures) and len(passes)):
        return None
    pairs = len(failures) * len(passes)
    below = np.searchsorted(failures, passes, "left") + np.searchsorted(failures, passes, "right")
    area = float(below.sum() / 2 / pairs)
    truths = np.linspace(0, 1, 2001)
    spread = (1 - truths) / (2 - truths) + truths / (1 + truths)
    variance = truths * (1 - truths) * (1 + (len(values) / 2 - 1) * spread) / pairs
    plausible = truths[np.abs(truths - area) <= Z * np.sqrt(variance)]
    return Estimate(area, float(plausible.min(initial=area)), float(plausible.max(initial=area)))


def _bootstrap(
    statistic: Callable[..., Any], *columns: ArrayLike, groups: Sequence[Hashable] | None = None
) -> Estimate:
    """A statistic of the columns' sums, with its percentile interval. It is given arrays of them.

    The columns are resampled by the same rows, so a difference between two is paired. Rows that
    share one of `groups` are drawn together. A resample whose statistic is NaN is left out.
    The draws are seeded, so the same rows give the same interval.
    """
    table = np.column_stack(columns).astype(float)
    if groups is not None:
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
        totals = np.zeros((len(numbers), table.shape[1]))
        np.add.at(totals, [numbers[group] for group in groups], table)
        table = totals
    # Equal rows are drawn as one with their count, so the work does not grow with the table.
    kinds, counts = np.unique(table, axis=0, return_counts=True)
    rng = np.random.default_rng(0)
    draws = (rng.multinomial(len(table), counts / len(table), size=100) for _ in range(20))
    sums = np.concatenate([draw @ kinds for draw in draws])
    with np.errstate(invalid="ignore", divide="ignore"):
        low, high = np.nanquantile(statistic(*sums.T), [0.025, 0.975])
    return Estimate(float(statistic(*table.sum(axis=0))), float(low), float(high))


def balanced_accuracy_gain(
    failed: ArrayLike,
    flagged: ArrayLike,
    other: ArrayLike,
    *,
    groups: Sequence[Hashable] | None = None,
) -> Estimate | None:
    """The balanced accuracy of `flagged` less that of `other`, paired on the same rows.

    Resampling cannot show a disagreement that the rows do not hold. With few rows of a class, or
    no spread, the interval therefore also spans Agresti and Min's (2005), which adds half of each.
    """
    is_failure = np.asarray(failed, bool)
    if is_failure.all() or not is_failure.any():
        return None
    right, other_right = (np.asarray(each, bool) == is_failure for each in (flagged, other))
    gains, is_pass = right.astype(float) - other_right, ~is_failure
    gain = _bootstrap(
        lambda on_failures, failures, on_passes, passes: (
            (on_failures / failures + on_passes / passes) / 2
        ),
        *(gains * is_failure, is_failure, gains * is_pass, is_pass),
        groups=groups,
    )
    classes = gains[is_failure], gains[is_pass]
    if min(map(len, classes)) >= _ENOUGH_TO_RESAMPLE and gain.low < gain.high:
        return gain
    padded = [np.append(each, [np.sqrt(0.5), -np.sqrt(0.5)]) for each in classes]
    centre = float(sum(each.mean() for each in padded)) / 2
    half = Z * float(np.sqrt(sum(each.var() / len(each) for each in padded))) / 2
    low, high = max(-1.0, centre - half), min(1.0, centre + half)
    return Estimate(gain.value, min(gain.low, low), max(gain.high, high))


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
