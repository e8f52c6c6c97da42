"""How well a judge agrees with labels. A *positive* is a failure: the thing to be caught.

A measure that the rows cannot give, such as sensitivity with no labelled failure, is None.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fissure._stats.bootstrap import bootstrap_of_sums
from fissure._stats.intervals import Estimate, Z, mean_of_two, share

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
        sensitivity, specificity = self.sensitivity, self.specificity
        return mean_of_two(sensitivity, specificity) if sensitivity and specificity else None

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
    gain = bootstrap_of_sums(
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
