"""Whether one failure rate is above another, tested again after every call.

The measure is an e-value: if the rate is not above, the chance that it ever reaches `x` is at most
`1 / x`. So either side may be sampled for as long as the results suggest. It is a ratio of two
likelihoods (universal inference): the results under a mixture of rates, over the results under the
single rate that suits both sides best.

Half of the mixture is on "never" for the reference and "always" for the other side, as many bugs
are. That makes an unbroken run strong evidence even against few trials: beside 0 of 3, `m` failures
in a row give about `m ** 3 / 4`, and beside 1 of 3 about `m ** 2 / 25`.

To test for a lower rate, count passes in place of failures. This module imports no numpy.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import exp, lgamma, log, prod
from statistics import fmean
from typing import TypeVar

from fissure._stats.intervals import wilson

T = TypeVar("T")
# Failures, and trials.
Counts = tuple[int, int]
_LARGEST_LOG = 700.0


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
