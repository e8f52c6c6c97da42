"""Confirming bugs by ask and tell, for a search with `repeats`.

A check is the run's own `Verifier`. It is run from its start whenever a result has come, and stops
at the first evaluation that is lacking, which is then handed out. So all its state is plain data.
"""

from __future__ import annotations

from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from fissure._core import Core
from fissure._search.bugs.grouping import breaks_unchanged
from fissure._search.failures import Failures
from fissure._search.space import Space
from fissure._search.strategy import Plan
from fissure._search.verifying import MOST_SAMPLES, Suspect, Verifier, chancy_rules
from fissure._types.cases import Reply, Seed
from fissure._types.edits import Edits
from fissure._types.findings import Evaluation, Finding
from fissure._types.rules import Rule

T = TypeVar("T")
# Results after which a rule with flukes has its unchanged seeds sampled, with a quarter as many.
_BEFORE_SAMPLING = 200


class _Lacking(Exception):
    def __init__(self, key: str, seed: Seed, edits: Edits) -> None:
        self.key, self.seed, self.edits = key, seed, edits


@dataclass(slots=True)
class Check:
    """Of one finding, or with `samples` of whether its rule fails by chance.

    `noisy` and `agreed` are what was known of the app when it began. A `sift` ends at the first
    repeat that fails. `out` has the ticket of each evaluation that it waits for, by its key, and
    `ahead` the keys of further repeats, which may go out beside them. `key` is the latest.
    """

    finding: Finding
    noisy: bool
    agreed: int
    sift: bool = False
    samples: int = 0
    results: dict[str, Evaluation] = field(default_factory=dict)
    key: str = ""
    out: dict[str, int] = field(default_factory=dict)
    ahead: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Standing:
    """`done` are findings that repeats could say nothing about. Bugs were last looked over when
    `looked_at` candidates had been handed out. `unscored` are pairs whose seed had no verdict."""

    noisy: bool = False
    agreed: int = 0
    looked_at: int = -1
    done: list[str] = field(default_factory=list)
    sampled: list[str] = field(default_factory=list)
    unsteady: list[int] = field(default_factory=list)
    unscored: list[int] = field(default_factory=list)


class Repeating:
    def __init__(
        self, core: Core, space: Space, failures: Failures, baselines: Mapping[str, Reply]
    ) -> None:
        self._core, self._space, self._failures, self._baselines = core, space, failures, baselines
        self.repeats = 0
        self.checks: dict[str, Check] = {}
        self.standing = Standing()
        self._now: Check | None = None
        # Only a built-in check can be run here, to see whether a seed's answer settles.
        self._rules = [
            rule if rule.check and rule.traits.inline else replace(rule, check=None, judge=None)
            for rule in space.rules
        ]

    def trial(self, is_dry: bool) -> tuple[str, Plan] | None:
        """The next repeat, with its check's name. With `is_dry`, nothing else is left to ask."""
        standing, failures, calls = self.standing, self._failures, self._core.issued
        if failures.known.has_news and (is_dry or calls - standing.looked_at > calls // 24):
            failures.known.has_news, standing.looked_at = False, calls
            self._look(is_dry)
        for name, check in list(self.checks.items()):
            if lacking := self._ahead(check) if check.out else self._advance(name, check):
                check.key, pair = lacking.key, self._space.pair(lacking.seed.id, check.finding.rule)
                return name, Plan(pair, pair, lacking.edits, purpose="confirm")
        return None

    @property
    def has_work(self) -> bool:
        return bool(self.repeats and (self.checks or self._failures.known.has_news))

    def _look(self, is_dry: bool) -> None:
        failures, standing = self._failures, self.standing
        groups: list[Sequence[str]] = [[id_] for id_, f in failures.findings.items() if f.counts]
        if failures.isolates:
            groups = [bug.findings for bug in failures.bugs() if bug.status == "unchecked"]
        for ids in groups:
            found = (failures.findings[id_] for id_ in ids if id_ not in standing.done)
            best = next((finding for finding in found if not finding.reproduced.tried), None)
            if best is None or any(id_ in self.checks for id_ in ids):
                continue
            if best.shrunk or is_dry or not (failures.isolates and failures.is_open(best.id)):
                self._begin(best.id, best)
            else:
                failures.known.has_news = True
        if failures.isolates and (is_dry or self._core.issued >= _BEFORE_SAMPLING):
            for rule in chancy_rules(self._space.rules, failures.listed()):
                if rule.id not in standing.sampled:
                    standing.sampled.append(rule.id)
                    fluke = next(f for f in failures.listed() if f.rule == rule.id)
                    samples = min(MOST_SAMPLES, max(self._core.issued, _BEFORE_SAMPLING) // 4)
                    self._begin(f"chance/{rule.id}", fluke, samples=samples)

    def _begin(self, name: str, finding: Finding, **kind: Any) -> None:
        self.checks[name] = Check(finding, self.standing.noisy, self.standing.agreed, **kind)

    def suspect(self, finding: Finding) -> None:
        """Once the app has shown that it is random, a failure counts only if it recurs."""
        is_kept = finding.id in self._failures.findings and finding.id not in self.checks
        if self.standing.noisy and self._failures.isolates and finding.edits and is_kept:
            self._begin(finding.id, finding, sift=True)

    def _ahead(self, check: Check) -> _Lacking | None:
        found = check.finding
        return _Lacking(check.ahead.pop(0), found.seed, found.edits) if check.ahead else None

    def _advance(self, name: str, check: Check) -> _Lacking | None:
        space, failures, found, self._now = self._space, self._failures, check.finding, check
        if not check.samples and name not in failures.findings:
            del self.checks[name]
            return None
        known = check.noisy, check.agreed
        verifier = Verifier(self, self, self._rules, space.seeds, self.repeats, False, *known)
        suspect, rule = Suspect(0, found, shown=True), space.split(failures.pair_of(found))[1]
        try:
            if check.samples:
                result = _at_once(verifier.by_chance(rule, check.samples))
            elif check.sift:
                result = _at_once(verifier.fluke(suspect))
            else:
                result = _at_once(self._verified(verifier, suspect))
        except _Lacking as lacking:
            # A harness that works in rounds would otherwise need one round for each repeat.
            stem, _, number = lacking.key.rpartition("/")
            is_whole = stem.startswith("confirm") and lacking.edits == found.edits
            last = self.repeats if is_whole and not check.sift else 0
            keys = (f"{stem}/{each}" for each in range(int(number) + 1, last))
            check.ahead = [key for key in keys if key not in check.results]
            return lacking
        del self.checks[name]
        self.standing.noisy |= verifier.noisy
        self.standing.agreed += verifier.agreed - check.agreed
        self._settle(check, result, rule)
        return None

    async def _verified(self, verifier: Verifier, suspect: Suspect) -> Finding | None:
        """No edit is blamed until the seed is known to keep the rule."""
        found = suspect.finding
        if found.edits and (pair := self._failures.pair_of(found)) in self.standing.unscored:
            if self.fails_unchanged(found.seed_id, found.rule):
                return None
            for number in range(self.repeats):
                first = await self.evaluate(f"first/{number}", found.seed, ())
                if first.status(found.rule) == "fail":
                    self.add(first, None)
                    return None
                if first.status(found.rule) != "unscored":
                    self.standing.unscored.remove(pair)
                    break
            else:
                return found
        return await verifier.verify(suspect, lambda: True)

    def _settle(self, check: Check, result: Finding | None, rule: Rule) -> None:
        failures, found = self._failures, check.finding
        pair, failures.known.has_news = failures.pair_of(found), True
        for each in check.results.values():
            # A repeat is a case like any other, and may break another rule.
            for other in self._space.rules if each.edits else ():
                if other is not rule and each.status(other.id) == "fail":
                    failure = self.finding(each, other, found.baseline)
                    failures.keep(failure)
        if check.samples or check.sift:
            if result:
                failures.revise(result.id, result)
            return
        failures.revise(found.id, result and result._found_as(found))
        if result and not result.reproduced.tried:
            self.standing.done.append(result.id)
        if pair in self.standing.unsteady or self.fails_unchanged(found.seed_id, rule.id):
            self._core.mark(pair, "retire")
        elif not found.edits or all(each.is_fluke for each in failures.of_pair(pair)):
            self._core.mark(pair, "reopen")

    def told(self, ticket: int, evaluation: Evaluation) -> None:
        for check in self.checks.values():
            for key in [key for key, each in check.out.items() if each == ticket]:
                check.results[key] = evaluation
                del check.out[key]

    # What a `Verifier` asks of its surroundings.

    async def evaluate(self, key: str, seed: Seed, edits: Edits) -> Evaluation:
        if self._now is None or key not in self._now.results:
            raise _Lacking(key, seed, edits)
        return self._now.results[key]

    async def sample(self, seed: Seed, number: int) -> Evaluation:
        return await self.evaluate(f"seed/{number}", seed, ())

    async def baseline(self, seed: Seed) -> Evaluation | None:
        replies = self.replies_to(seed)
        return Evaluation("", seed, (), replies[0], {}) if replies else None

    async def check_alive(self) -> None:
        """The harness sees its own errors."""

    def replies_to(self, seed: Seed) -> tuple[Reply, ...]:
        return (self._baselines[seed.id],) if seed.id in self._baselines else ()

    def finding(self, evaluation: Evaluation, rule: Rule, baseline: Reply | None) -> Finding:
        return Finding.of(evaluation, rule, rules=self._space.rules, baseline=baseline)

    def add(self, evaluation: Evaluation, baseline: Reply | None, but: str | None = None) -> None:
        """Only a seed that fails is kept at once: the rest wait for the check's end."""
        if self._now and not evaluation.edits:
            rule = self._space.split(self._failures.pair_of(self._now.finding))[1]
            self._failures.keep(self.finding(evaluation, rule, None))

    def fails_unchanged(self, seed_id: str, rule: str) -> bool:
        kept = self._failures.of_pair(self._space.pair(seed_id, rule))
        return any(map(breaks_unchanged, kept))

    def seed_is_sound(self, finding: Finding) -> bool:
        return False

    def mark_unsteady(self, seed_id: str, rule: str) -> None:
        self.standing.unsteady.append(pair := self._space.pair(seed_id, rule))
        for each in self._failures.of_pair(pair):
            if not each.reproduced.tried:
                self._failures.put(each.id, None)


def _at_once(work: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that has nothing to wait for."""
    try:
        work.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("a check waited for something")
