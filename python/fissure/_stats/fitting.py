"""Fitting a threshold, and weights, to labels. Failures and passes weigh the same in total."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from random import Random
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# A judge's members say much the same thing, so unshrunk weights would mostly fit noise.
_RIDGE = 10.0


def best_threshold(failed: ArrayLike, scores: ArrayLike) -> float:
    """The threshold of highest balanced accuracy, where a score below it is flagged.

    It lies midway between two scores. With nothing to tell apart, it flags nothing.
    """
    is_failure, values = np.asarray(failed, bool), np.asarray(scores, float)
    distinct = np.unique(values)
    cuts = np.concatenate([distinct[:1], (distinct[:-1] + distinct[1:]) / 2])
    failures, passes = np.sort(values[is_failure]), np.sort(values[~is_failure])
    # In whole numbers, so that equal gains are equal.
    gains = np.searchsorted(failures, cuts) * len(passes)
    gains -= np.searchsorted(passes, cuts) * len(failures)
    best = np.flatnonzero(gains == gains.max())
    return float(cuts[best[(len(best) - 1) // 2]])


def logistic_weights(failed: ArrayLike, features: ArrayLike) -> tuple[list[float], float]:
    """The weights and bias of a ridge logistic regression for the log-odds of a pass."""
    passed, raw = ~np.asarray(failed, bool), np.asarray(features, float)
    mean, spread = raw.mean(axis=0), raw.std(axis=0)
    spread[spread < 1e-9] = 1
    design = np.column_stack([(raw - mean) / spread, np.ones(len(raw))])
    weight = np.where(passed, 0.5 / passed.mean(), 0.5 / (1 - passed.mean()))
    fitted: NDArray[Any] = np.zeros(design.shape[1])
    ridge = np.append(np.full(raw.shape[1], _RIDGE), 1e-6)
    for _ in range(50):
        chance = (1 + np.tanh(design @ fitted / 2)) / 2
        slope = design.T @ (weight * (passed - chance)) - ridge * fitted
        curve = (design.T * (weight * chance * (1 - chance))) @ design
        step = np.linalg.solve(curve + np.diag(ridge), slope)
        fitted += step
        if np.abs(step).max() < 1e-8:
            break
    weights = fitted[:-1] / spread
    return weights.tolist(), float(fitted[-1] - weights @ mean)


def folds(failed: Sequence[bool], groups: Sequence[Hashable], count: int = 5) -> list[int]:
    """A fold for each row. A group stays whole, and failures are spread evenly."""
    has_failure = {group for group, failure in zip(groups, failed, strict=True) if failure}
    order = list(dict.fromkeys(groups))
    Random(0).shuffle(order)
    order.sort(key=has_failure.__contains__)
    fold_of = {group: place % count for place, group in enumerate(order)}
    return [fold_of[group] for group in groups]
