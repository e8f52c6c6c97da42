"""Whether one failure rate is above another, tested again after every call.

The measure is an e-value: if the rate is not above, the chance that it ever reaches `x` is at most
`1 / x`. So either side may be sampled for as long as the results suggest. It is a ratio of two
likelihoods (universal inference): the results under a mixture of rates, over the results under the
single rate that suits both sides best.

Half of the mixture is on "never" for the reference and "always" for the other side, as many bugs
are. That makes an unbroken run strong evidence even against few trials: beside 0 of 3, `m` failures
in a row give about `m ** 3 / 4`, and beside 1 of 3 about `m ** 2 / 25`.

Where both sides were given the same cases, `e_value_within` sets each case against itself. Cases
that always fail or always pass then dilute nothing.

To test for a lower rate, count passes in place of failures. This module imports no numpy.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import comb, exp, lgamma, log, prod
from statistics import fmean
from typing import NamedTuple, TypeVar

from fissure._stats.intervals import wilson

T = TypeVar("T")
# Failures, and trials.
Counts = tuple[int, int]
_LEVEL, _LARGEST_LOG = 0.05, 700.0
# The factors by which a case's odds of failing may have risen.
_RISES = (2, 4, 16, 256)


class Pairs(NamedTuple):
    """Of the cases `tried` on two versions, those that the new alone failed, the old, and both."""

    worse: int = 0
    better: int = 0
    both: int = 0
    tried: int = 0

    def swapped(self) -> Pairs:
        return self._replace(worse=self.better, better=self.worse)


def _log_mixture(contrary: int, tried: int) -> float:
    """The chance of one sequence, if the rate is at its extreme or else uniform, at even odds."""
    uniform = lgamma(contrary + 1) + lgamma(tried - contrary + 1) - lgamma(tried + 2)
    return log(0.5) + (uniform if contrary else log(1 + exp(uniform)))


def _log_best(failed: int, tried: int) -> float:
    return sum(count * log(count / tried) for count in (failed, tried - failed) if count)


@lru_cache(maxsize=4096)
def e_value(reference: Counts, fresh: Counts) -> float:
    """The evidence that `fresh` fails more often than `reference`, whose rate is unknown."""
    (old, before), (new, now) = reference, fresh
    if new * before <= old * now:
        return 0.0
    mixed = _log_mixture(old, before) + _log_mixture(now - new, now)
    return exp(min(mixed - _log_best(old + new, before + now), _LARGEST_LOG))


@lru_cache(maxsize=4096)
def _log_ratio(reference: Counts, fresh: Counts, rise: int) -> float:
    """How much likelier it is that so many of a case's failures are fresh, if its odds rose."""
    (old, before), (new, now) = reference, fresh
    ways = {k: comb(now, k) * comb(before, old + new - k) for k in range(old + new + 1)}
    return log(rise**new * sum(ways.values())) - log(sum(n * rise**k for k, n in ways.items()))


def e_value_within(cases: Mapping[tuple[Counts, Counts], int]) -> float:
    """The evidence that the same cases fail more often than they did.

    `cases` counts those with each reference and fresh result. With one trial a side this is a sign
    test, and with more it is Cochran, Mantel and Haenszel's.
    """
    logs = (sum(n * _log_ratio(*case, rise) for case, n in cases.items()) for rise in _RISES)
    return fmean(exp(min(each, _LARGEST_LOG)) for each in logs)


@lru_cache(maxsize=4096)
def e_value_paired(pairs: Pairs) -> float:
    """The evidence that the new version is worse: the mean of two e-values, which is one too.

    The rates alone say more where the old version never fails, and the pairs where both often do.
    """
    worse, better, both, tried = pairs
    if worse <= better:
        return 0.0
    within = e_value_within({((0, 1), (1, 1)): worse, ((1, 1), (0, 1)): better})
    return (within + e_value((better + both, tried), (worse + both, tried))) / 2


def has_risen(before: Counts, now: Counts) -> bool:
    """If it has not, this says so once in twenty tries, at most."""
    return e_value(before, now) >= 1 / _LEVEL


def has_fallen(before: Counts, now: Counts) -> bool:
    return has_risen(*((tried - failed, tried) for failed, tried in (before, now)))


def may_reach(needed: float, reference: Counts, fresh: Counts, most: int) -> bool:
    """Whether more trials are worth their calls, up to `most` in all.

    They are if the highest rate that `fresh` leaves likely would bring the e-value to `needed`.
    """
    failed, tried = fresh
    to_come = round(wilson(failed, tried)[1] * (most - tried))
    return tried < most and e_value(reference, (failed + to_come, most)) >= needed


def discoveries(e_values: Mapping[T, float], level: float, tests: int) -> list[T]:
    """Those that pass e-BH, of so many `tests`: at most `level` of them are expected to be false.

    If nothing has changed, that is also the most that the chance of any discovery can be.
    """
    ranked = sorted(e_values, key=e_values.__getitem__, reverse=True)
    passing = (n for n, each in enumerate(ranked, 1) if e_values[each] * level * n >= tests)
    return ranked[: max(passing, default=0)]


def e_value_above(rate: float, shares: Sequence[float]) -> float:
    """The evidence that shares from 0 to 1, such as failures, average above a known `rate`."""
    # A higher rate only asks for more evidence, and keeps the products finite.
    rate = max(rate, 1e-3)
    # The same mixture of rates: half on "always", and the rest spread evenly above `rate`.
    rivals = [1.0] * 10 + [rate + (1 - rate) * tenth / 10 for tenth in range(10)]
    return fmean(
        prod(share * rival / rate + (1 - share) * (1 - rival) / (1 - rate) for share in shares)
        for rival in rivals
    )
