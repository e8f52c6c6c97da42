"""Whether an app has really changed since a baseline, when its replies may be random.

Two tests look for a change for the worse, and for one for the better, which outdates the baseline:

- Each rule, on the planned repeats: each case is set against itself, as in `against`.
- Each case under each rule: the sequential test. A case that has changed is sent again until that
  convicts it, or no likely run of results could.

Together they raise false alarms in under 5% of runs. The cases' level is divided among those that
have both passed and failed, so cases that never differ dilute nothing, and the others only add to
a suspect's repeats. That count comes from the results, so the 5% is not proved: `benches/gate.py`
measures it.

While no case has ever varied, 10 more calls that agree decide a change. That makes one repeat
enough for a deterministic app. For a random one, a baseline of one repeat can seldom convict a
case, so one that went from passing to always failing is left undecided.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import sqrt

from fissure._stats.sequential import Counts, discoveries, e_value, e_value_within, may_reach
from fissure._types.findings import Reproduced

# The levels of the rules' test and of the cases'. An e-value uses under half of its level, and
# about a tenth where it is looked at only once, as the rules' is.
_FOR_WORSE, _FOR_BETTER = (0.16, 0.03), (0.05, 0.02)
# Extra repeats that must all agree before the app is taken to be deterministic.
_STEADY_AFTER = 10
# Failures in a row that are not let through, although the baseline is too small to convict.
_SUSPICIOUS = 50
# Repeats with no verdict, beyond those with one, after which a case is given up as undecided.
_MOST_LOST = 5
LEAST_REPEATS = 3


@dataclass(eq=False, slots=True)
class Comparison:
    """One case under one rule: in the baseline, in the planned repeats, and in any after them.

    `sent` counts those later ones, with a verdict or not.
    """

    rule: str
    before: Reproduced
    now: Reproduced
    extra: Reproduced = field(default_factory=Reproduced)
    sent: int = 0

    @property
    def total(self) -> Reproduced:
        return Reproduced(self.now.failed + self.extra.failed, self.now.tried + self.extra.tried)


def _is_mixed(*tallies: Reproduced) -> bool:
    return 0 < sum(each.failed for each in tallies) < sum(each.tried for each in tallies)


def _most_repeats(needed: float) -> int:
    """Enough for an unbroken run to convict a case that its baseline had at 1 of 3."""
    return max(200, int(6 * sqrt(needed)))


class _Change:
    """The tests in one direction. For the better, they count passes in place of failures."""

    def __init__(self, mixed: Sequence[Comparison], tests: int, *, worse: bool) -> None:
        self._worse, self._tests = worse, tests
        for_rules, self._level = _FOR_WORSE if worse else _FOR_BETTER
        by_rule: dict[str, Counter[tuple[Counts, Counts]]] = defaultdict(Counter)
        for c in mixed:
            by_rule[c.rule][self._counts(c.before), self._counts(c.now)] += 1
        evidence = {rule: e_value_within(cases) for rule, cases in by_rule.items()}
        self.rules = set(discoveries(evidence, for_rules, len(by_rule)))
        self.moved = [c for c in mixed if self._evidence(c)]

    def _counts(self, tally: Reproduced) -> Counts:
        return tally.failed if self._worse else tally.tried - tally.failed, tally.tried

    def _evidence(self, c: Comparison) -> float:
        return e_value(self._counts(c.before), self._counts(c.total))

    def proven(self, steady: bool) -> list[Comparison]:
        found = set(
            discoveries({c: self._evidence(c) for c in self.moved}, self._level, self._tests)
        )
        found.update(c for c in self.moved if steady and c.extra.tried >= _STEADY_AFTER)
        return [c for c in self.moved if c in found or c.rule in self.rules]

    def suspects(self, steady: bool) -> list[Comparison]:
        proven = set(self.proven(steady))
        needed = self._tests / self._level
        most = _most_repeats(needed)
        return [
            c
            for c in self.moved
            if c not in proven
            and (steady or may_reach(needed, self._counts(c.before), self._counts(c.total), most))
        ]


class Gate:
    """Send each case as many more times as `wanted` says, until it names none.

    `flaky` counts the cases that are known to vary and are not among the comparisons, as when only
    a part of the suite is replayed.
    """

    def __init__(self, comparisons: Sequence[Comparison], flaky: int = 0) -> None:
        self._mixed, self._flaky = [c for c in comparisons if _is_mixed(c.before, c.now)], flaky
        tests = len(self._mixed) + flaky
        self._worse = _Change(self._mixed, tests, worse=True)
        self._better = _Change(self._mixed, tests, worse=False)
        self.changed_rules = self._worse.rules | self._better.rules

    @property
    def _steady(self) -> bool:
        """No case has both passed and failed on one version of the app."""
        varies = any(_is_mixed(c.before) or _is_mixed(c.total) for c in self._mixed)
        return not (self._flaky or varies)

    def worse(self) -> list[Comparison]:
        return self._worse.proven(self._steady)

    def better(self) -> list[Comparison]:
        return self._better.proven(self._steady)

    def undecided(self) -> list[Comparison]:
        """One case that is proven worse or better settles that the baseline will not do."""
        steady, worse = self._steady, self.worse()
        unbroken = (
            c
            for c in self._worse.moved
            if not c.before.failed and c.total.status == "confirmed" and c not in worse
        )
        mended = () if worse or self.better() else self._better.suspects(steady)
        return list(dict.fromkeys((*self._worse.suspects(steady), *unbroken, *mended)))

    def wanted(self) -> dict[Comparison, int]:
        steady = self._steady
        hopeful = {*self._worse.suspects(steady), *self._better.suspects(steady)}
        return {
            # Rounds grow, so that a long run takes few of them.
            c: 1 + c.sent // 2
            for c in self.undecided()
            if (c in hopeful or c.total.tried < _SUSPICIOUS)
            and c.sent - c.extra.tried < c.extra.tried + _MOST_LOST
        }
