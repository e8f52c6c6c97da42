"""Intervals by resampling. They are seeded, so the same rows give the same interval."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fissure._stats.intervals import Estimate


def bootstrap_of_sums(
    statistic: Callable[..., Any], *columns: ArrayLike, groups: Sequence[Hashable] | None = None
) -> Estimate:
    """A statistic of the columns' sums, with its percentile interval. It is given arrays of them.

    The columns are resampled by the same rows, so a difference between two is paired. Rows that
    share one of `groups` are drawn together. A resample whose statistic is NaN is left out.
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


def mean_interval(values: ArrayLike, *, groups: Sequence[Hashable] | None = None) -> Estimate:
    """The mean of `values`, with its interval."""
    return bootstrap_of_sums(np.divide, values, np.ones(np.shape(values)), groups=groups)


def paired_difference(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The mean of `first` less `second`, where both were measured on the same rows."""
    return mean_interval(np.asarray(first, float) - np.asarray(second, float))
