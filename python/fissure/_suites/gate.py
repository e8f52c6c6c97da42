"""Whether an app has really got worse than a baseline, when its replies may be random.

The false alarm rate is split between three families of exact tests: each rule over all its cases,
each case on its own rule, and each case on the other rules. A suspect case is sent up to `EXTRA`
more times. Its test is always the one for that full number, with repeats not yet made taken as
passes, so choosing suspects and stopping early can only lower the rate.

That rate is 5%. The rules get 2% (Cochran-Mantel-Haenszel), the cases' own rules 2% (Fisher), and
their other rules 1%.

Two more things fail a change. One is a failure on a case or rule that the baseline lacks. The
other is a case that went from passing to failing when no case has ever varied, if 10 more calls
agree. That makes one repeat enough for a deterministic app.

For a random app, a baseline under 3 repeats cannot convict a case, so one that went from never
failing to always is `no_verdict`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import comb

import numpy as np

from fissure._types.findings import Reproduced

_FOR_RULES, _FOR_OWN, _FOR_OTHERS = 0.02, 0.02, 0.01
EXTRA, ROUND = 30, 5
_MOST_SUSPECTS, _MOST_IMPROVED = 4, 2
# Extra repeats that must all agree before the app is taken to be deterministic.
_STEADY_AFTER = 10
# A baseline with fewer repeats cannot convict one case of a random app.
LEAST_REPEATS = 3


@dataclass(eq=False, slots=True)
class Comparison:
    """One case under one rule: in the baseline, in the planned repeats, and in any after them."""

    rule: str
    before: Reproduced
    now: Reproduced
    own: bool = True
    extra: Reproduced = field(default_factory=Reproduced)
    sent: int = 0

    @property
    def total(self) -> Reproduced:
        return Reproduced(self.now.failed + self.extra.failed, self.now.tried + self.extra.tried)

    @property
    def rise(self) -> float:
        return self.total.failed / self.total.tried - self.before.failed / self.before.tried


@lru_cache(maxsize=4096)
def _spread(failures: int, before: int, now: int) -> tuple[float, ...]:
    """The chance that 0, 1, … of the failures fall in the later trials, if nothing changed."""
    ways = comb(before + now, failures)
    return tuple(
        comb(now, k) * comb(before, failures - k) / ways for k in range(min(failures, now) + 1)
    )


def _fisher(before: Reproduced, failed: int, tried: int) -> float:
    return sum(_spread(before.failed + failed, before.tried, tried)[failed:])


def _stratified(comparisons: Sequence[Comparison]) -> float:
    """The exact Cochran-Mantel-Haenszel test, one-sided, on the planned repeats."""
    chances = np.ones(1)
    for c in comparisons:
        spread = _spread(c.before.failed + c.now.failed, c.before.tried, c.now.tried)
        chances = np.convolve(chances, spread)
    return float(chances[sum(c.now.failed for c in comparisons) :].sum())


def _is_mixed(*tallies: Reproduced) -> bool:
    return 0 < sum(each.failed for each in tallies) < sum(each.tried for each in tallies)


class Gate:
    """Send each case that `wanted` gives `ROUND` more times, until it gives none. Then ask `worse`.

    `random` says that the app is known to vary, from cases that are not among the comparisons.
    """

    def __init__(self, comparisons: Sequence[Comparison], *, random: bool = False) -> None:
        self._comparisons, self._random = comparisons, random
        self._sizes = Counter(c.own for c in comparisons)
        rules: dict[str, list[Comparison]] = {}
        for c in comparisons:
            if _is_mixed(c.before, c.now):
                rules.setdefault(c.rule, []).append(c)
        self.worse_rules = {
            rule for rule, each in rules.items() if _stratified(each) <= _FOR_RULES / len(rules)
        }
        self._risen = sorted(
            (c for c in comparisons if c.rise > 0),
            key=lambda c: (_fisher(c.before, c.now.failed, c.now.tried), not c.own),
        )
        self._fallen = [c for c in comparisons if c.rise < 0]

    @property
    def steady(self) -> bool:
        """No case has both passed and failed on one version of the app."""
        return not self._random and not any(
            _is_mixed(c.before) or _is_mixed(c.total) for c in self._comparisons
        )

    def _convicts(self, c: Comparison, more_failures: int = 0) -> bool:
        level = (_FOR_OWN if c.own else _FOR_OTHERS) / self._sizes[c.own]
        # A repeat that got no verdict is no trial.
        tried = c.total.tried + EXTRA - c.sent
        return _fisher(c.before, c.total.failed + more_failures, tried) <= level

    def wanted(self) -> list[Comparison]:
        if not self._risen or self.worse_rules or any(map(self._convicts, self._risen)):
            return []
        if self.steady:
            # A case that seems mended shows a random app as well as one that seems broken.
            changed = self._risen[:_MOST_SUSPECTS] + self._fallen[:_MOST_IMPROVED]
            return [c for c in changed if c.sent < _STEADY_AFTER]
        return [
            c
            for c in self._risen[:_MOST_SUSPECTS]
            if c.sent < EXTRA and (self._convicts(c, EXTRA - c.sent) or self._is_unclear(c))
        ]

    def worse(self) -> list[Comparison]:
        steady = self.steady
        return [
            c
            for c in self._risen
            if steady or (c.rule in self.worse_rules and c.rise > 0) or self._convicts(c)
        ]

    def unclear(self) -> list[Comparison]:
        """Cases that went from never failing to always, on a baseline too small to tell why."""
        worse = self.worse()
        return [c for c in self._risen if c.sent and self._is_unclear(c) and c not in worse]

    @staticmethod
    def _is_unclear(c: Comparison) -> bool:
        return c.rise == 1 and c.before.tried < LEAST_REPEATS
