"""Isolating failures: handing out their parts, until only the edits that they need are left.

A failure that known causes explain with a chance of 0.6 is a copy. It is kept once for each seed,
and costs no more calls, unless its symptom is new: then it is sent once without those causes.

Any other failure is isolated. Each part of its edits has odds of being the cause, from their
novelty and blame, and the part that says most is sent next. A part that goes wrong with another
route or label is a failure of its own. Failures that may share a cause wait for one another, so
that many calls in flight do not isolate one bug many times. Once a rule has shown 20 symptoms, as a
classifier does, a second failure with the same one is isolated only while that has taken under a
tenth of the calls.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import chain

from fissure._core import Core
from fissure._search.bugs.symptoms import MANY, are_other_names, symptom_of
from fissure._search.failures import Failures
from fissure._search.shrink import Shrink
from fissure._search.space import Space
from fissure._search.strategy import Plan
from fissure._types.edits import Candidate
from fissure._types.findings import Finding

# Up to this share of the calls, a classifier's failure is isolated although its symptom is known.
_REPEAT_SHARE = 0.1


@dataclass(slots=True)
class Isolation:
    """`answers` are those that `shrink` has had. `ticket` is the trial that it waits for."""

    suspicion: list[float]
    start: Finding
    answers: list[bool] = field(default_factory=list)
    ticket: int | None = None
    shrink: Shrink = field(init=False)

    def __post_init__(self) -> None:
        start = self.start
        failing = Candidate(-1, start.case, start.edits, start.rule)
        self.shrink = Shrink(start.seed, failing, self.suspicion)
        for failed in self.answers:
            self.shrink.tell(failed=failed)


class Isolating:
    """`under_way` holds each isolation by the id of its smallest failure so far."""

    def __init__(self, core: Core, space: Space, failures: Failures) -> None:
        self._core, self._space, self._failures = core, space, failures
        self.under_way: dict[str, Isolation] = {}

    def _prune(self) -> None:
        """Ends the work on findings that have been dropped or checked meanwhile."""
        for id_ in list(self.under_way):
            finding = self._failures.findings.get(id_)
            if finding is None or finding.shrunk or finding.reproduced.tried:
                del self.under_way[id_]

    def trial(self) -> Plan | None:
        """The next case that is needed. It stays the next until it is `opened`."""
        if not self._core.bugs:
            return None
        failures, known, is_retired = self._failures, self._failures.known, self._core.is_retired
        failures.refresh()
        self._prune()
        busy = {*self.under_way, *(isolation.start.id for isolation in self.under_way.values())}
        for ids in known.to_isolate:
            ids[:] = (id_ for id_ in ids if id_ in busy or failures.is_open(id_))
            if ids and busy.isdisjoint(ids) and not self._can_wait(failures.findings[ids[0]]):
                self._start(failures.findings[ids[0]])
                busy.add(ids[0])
        known.to_isolate = [ids for ids in known.to_isolate if ids]
        known.remainders = [each for each in known.remainders if not is_retired(each[0])]
        asked = (
            (failures.pair_of(isolation.start), trial.edits)
            for isolation in self.under_way.values()
            if isolation.ticket is None and (trial := isolation.shrink.ask())
        )
        for pair, edits in chain(asked, known.remainders):
            if not is_retired(pair):
                return Plan(pair, pair, edits, purpose="isolate")
        return None

    def _can_wait(self, finding: Finding) -> bool:
        """Among many symptoms, one that has its bug is isolated again only with calls to spare."""
        failures, core = self._failures, self._core
        if failures.known.isolate_calls < _REPEAT_SHARE * core.issued or not core.any_live:
            return False
        has_bug = failures.isolated[finding.rule, symptom_of(finding)] > 0
        return has_bug and len(failures.symptoms[finding.rule]) >= MANY

    def _start(self, finding: Finding) -> None:
        pair = self._failures.pair_of(finding)
        scores = self._core.suspicion(pair, self._space.names(pair, finding.edits))
        total = sum(novelty for novelty, _ in scores) or 1.0
        suspicion = [novelty / total + 2 * min(blame, 1.0) + 0.05 for novelty, blame in scores]
        self.under_way[finding.id] = Isolation(suspicion, finding)
        self._finish(finding.id)

    def opened(self, plan: Plan, ticket: int | None) -> None:
        """With no `ticket` the case has been seen. It passed, unless it is known to fail."""
        failures, known, sent = self._failures, self._failures.known, (plan.pair, plan.edits)
        known.isolate_calls += ticket is not None
        known.remainders = [each for each in known.remainders if each != sent]
        for id_, isolation in list(self.under_way.items()):
            asked = isolation.shrink.ask()
            if not asked or (failures.pair_of(isolation.start), asked.edits) != sent:
                continue
            isolation.ticket = ticket
            if ticket is None:
                self._answer(id_, failures.recall(plan.pair, plan.edits)[1])

    def told(self, ticket: int, verdicts: Mapping[str, Finding | None]) -> set[str]:
        """Passes a trial's failure, or None for a pass, to those that wait for it, by rule.

        Returns the rules whose failure has been taken up.
        """
        self._prune()
        rules = set()
        for id_, isolation in list(self.under_way.items()):
            if isolation.ticket == ticket:
                if (rule := isolation.start.rule) not in verdicts:
                    self._failures.given_up.add(id_)
                if self._answer(id_, verdicts.get(rule)):
                    rules.add(rule)
        return rules

    def _answer(self, id_: str, failure: Finding | None) -> bool:
        """A part that goes wrong in another way is another failure, and False."""
        failures, isolation = self._failures, self.under_way.pop(id_)
        old = failures.findings[id_]
        failure = None if failure and are_other_names(old, failure) else failure
        isolation.shrink.tell(failed=failure is not None)
        isolation.answers.append(failure is not None)
        isolation.ticket = None
        if failure and (twin := failures.findings.get(failure.id)) and not twin.is_fluke:
            failures.put(id_, None)
            return True
        if failure:
            failures.put(id_, replace(failure._found_as(old), baseline=old.baseline))
            if id_ in failures.given_up:
                failures.given_up.add(failure.id)
            id_ = failure.id
        self.under_way[id_] = isolation
        self._finish(id_)
        return failure is not None

    def _finish(self, id_: str) -> None:
        """Several edits are not called shrunk if one of their trials got no verdict."""
        if self.under_way[id_].shrink.ask() is None:
            del self.under_way[id_]
            finding = self._failures.findings[id_]
            shrunk = id_ not in self._failures.given_up or len(finding.edits) == 1
            self._failures.put(id_, replace(finding, shrunk=shrunk))
