"""Two versions on the same cases: where one is worse than the other, and how surely.

To the rest of the search, a case *fails* if just one version breaks a rule on it. So causes are
learned, narrowed and given fresh cases as in any run, and a fix is a kind of failure of its own.
But a weakness that both versions have part of the time also makes them differ, half of the time in
each direction. So nothing is confirmed against the cases elsewhere. It is confirmed when its pairs
go one way, by the sequential test, with e-BH over all that was tested. There is a test for:

- each rule, and all rules together, on blind draws;
- each cause, on its fresh cases;
- each example that can have no fresh cases, such as an unchanged seed, on its repeats.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fissure._search.terms import Terms
from fissure._stats.intervals import paired_difference
from fissure._stats.sequential import Pairs, discoveries, e_value_paired
from fissure._types.findings import Evaluation
from fissure._types.records import short_digest
from fissure._types.results import Change, Direction

ALL_RULES = "rules"
# A bound on the chance of any false verdict. The test is cautious: `benches.soft.versions`
# measures under a third of this.
_LEVEL = 0.1
# A rule gets blind draws until it has so many, and its interval is no wider than this.
_FEWEST_DRAWS, _WIDEST = 20, 0.45
# An e-value at which a difference is worth more calls, and one at which it is worth a warning.
_HINTED, SUSPECTED = 2.0, 8.0
_MOST_DRAWS, _MOST_REPEATS = 200, 16


def of_rule(rule: str) -> str:
    return f"rule/{rule}"


def of_cause(terms: Terms) -> str:
    return f"cause/{short_digest(terms)}"


def of_example(finding_id: str) -> str:
    return f"example/{finding_id}"


class Comparing:
    """`pairs` has the counts of each test, and `shown` the tests that have been decided."""

    def __init__(self, rules: Sequence[str]) -> None:
        # A repeat that gets no verdict is in no test.
        self._rules, self._repeats = rules, Counter[str]()
        self.pairs: dict[str, Pairs] = {}
        self.shown: dict[str, Direction] = {}
        self.unwritten: dict[str, None] = {}

    def stored(self, whole: bool) -> dict[str, Any]:
        """All tests, or for a journal those that have changed since it last had them."""
        keys, self.unwritten = (self.pairs, self.unwritten) if whole else (self.unwritten, {})
        return {key: (self.pairs[key], self.shown.get(key)) for key in keys}

    def take(self, stored: Mapping[str, Any]) -> None:
        for key, (pairs, shown) in stored.items():
            self.pairs[key] = Pairs(*pairs)
            self.shown |= {key: shown} if shown else {}

    def note_blind(self, told: Evaluation) -> None:
        for rule in self._rules:
            self.note(of_rule(rule), told, [rule])
        self.note(ALL_RULES, told, self._rules)

    def note_repeat(self, finding_id: str, told: Evaluation, rule: str) -> None:
        self._repeats[finding_id] += 1
        self.note(of_example(finding_id), told, [rule])

    def note(self, key: str, told: Evaluation, rules: Iterable[str]) -> None:
        """Counts one pair, on those of the rules that it put in play."""
        compared = told.compared()
        played = [rule for rule in rules if compared.status(rule) in ("pass", "fail")]
        if not (played and told.old):
            return
        new, old = (any(side.status(r) == "fail" for r in played) for side in (told, told.old))
        worse, better, both, tried = self.of(key)
        worse, better, both = worse + (new > old), better + (old > new), both + (new and old)
        self.pairs[key] = Pairs(worse, better, both, tried + 1)
        self.unwritten[key] = None
        if new != old:
            self._decide()

    def _decide(self) -> None:
        """A test begins when its versions first differ, since which way that goes is then open."""
        begun = [key for key, pairs in self.pairs.items() if pairs.worse or pairs.better]
        for direction in ("worse", "better"):
            # All rules together can say that a version is better, but not what to mend.
            keys = (key for key in begun if direction == "better" or key != ALL_RULES)
            e_values = {key: self.evidence(key, direction) for key in keys}
            for key in discoveries(e_values, _LEVEL, len(begun)):
                self.shown.setdefault(key, direction)
                self.unwritten[key] = None

    def of(self, key: str) -> Pairs:
        return self.pairs.get(key) or Pairs()

    def evidence(self, key: str, direction: Direction) -> float:
        pairs = self.of(key)
        return e_value_paired(pairs if direction == "worse" else pairs.swapped())

    def change(self, key: str) -> Change:
        worse, better, both, tried = self.of(key)
        low, high = (round(end, 4) for end in paired_difference(worse, better, tried))
        counts = better + both, worse + both, worse - better
        old, new, difference = (round(count / tried, 4) if tried else None for count in counts)
        return Change(old, new, difference, low, high, tried, self.shown.get(key))

    def is_hinted(self, key: str, *directions: Direction) -> bool:
        """Whether it leans in one of these, and is worth the calls to decide."""
        is_open = key not in self.shown and self.of(key).tried < _MOST_DRAWS
        return is_open and any(self.evidence(key, each) >= _HINTED for each in directions)

    def rules_to_measure(self) -> list[str]:
        """Those with too few blind draws for a useful interval."""
        changes = ((rule, self.change(of_rule(rule))) for rule in self._rules)
        return [rule for rule, c in changes if c.tried < _FEWEST_DRAWS or c.high - c.low > _WIDEST]

    def rules_in_doubt(self, *directions: Direction) -> list[str]:
        return [rule for rule in self._rules if self.is_hinted(of_rule(rule), *directions)]

    def wants_repeat(self, finding_id: str) -> bool:
        worse, better, _, tried = self.of(key := of_example(finding_id))
        goes_one_way = 3 * abs(worse - better) >= tried - 2 and not (worse and better)
        sent = max(tried, self._repeats[finding_id])
        return key not in self.shown and goes_one_way and sent < min(_MOST_REPEATS, 2 * tried + 3)
