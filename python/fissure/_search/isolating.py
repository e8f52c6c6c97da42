"""Isolating failures: handing out their parts, until only the edits that they need are left.

Each part of a failure's edits has odds of being the cause, from their novelty and blame, and the
part that says most is sent next. A part that goes wrong with another route or label is a failure of
its own. What is left is a small example and a proposal: the ledger decides what the cause is.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from fissure._core import Core
from fissure._search.bugs.symptoms import are_other_names
from fissure._search.findings import Findings, has_steps
from fissure._search.shrink import Shrink
from fissure._search.space import Space
from fissure._search.strategy import Plan
from fissure._types.edits import Candidate
from fissure._types.findings import Finding


@dataclass(slots=True)
class Isolation:
    """`answers` are those that `shrink` has had. `ticket` is the part that it waits for. It is
    given up after `patience` parts in a row have passed."""

    suspicion: list[float]
    start: Finding
    patience: int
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
    """`under_way` holds each isolation by the id of its smallest failure so far. That is passed to
    `ended` when no more can be done."""

    def __init__(
        self, core: Core, space: Space, findings: Findings, ended: Callable[[Finding], None]
    ) -> None:
        self._core, self._space, self._findings, self._ended = core, space, findings, ended
        self.under_way: dict[str, Isolation] = {}

    def start(self, finding: Finding, patience: int) -> None:
        pair = self._space.pair(finding.seed_id, finding.rule)
        scores = self._core.suspicion(pair, self._space.names(pair, finding.edits))
        total = sum(novelty for novelty, _ in scores) or 1.0
        suspicion = [novelty / total + 2 * min(blame, 1.0) + 0.05 for novelty, blame in scores]
        # A bug may need three turns, and each idle one then costs several passes to rule out.
        patience = max(patience, 3 * len(finding.edits) * has_steps(finding.edits))
        self.under_way[finding.id] = Isolation(suspicion, finding, patience)
        self._finish(finding.id)

    def _prune(self) -> None:
        """Ends the work on findings that have been dropped, checked or retired meanwhile."""
        for id_ in list(self.under_way):
            finding = self._findings.kept.get(id_)
            is_over = finding is None or finding.shrunk or finding.reproduced.tried
            if is_over or self._core.is_retired(self._pair(id_)):
                del self.under_way[id_]

    def _pair(self, id_: str) -> int:
        start = self.under_way[id_].start
        return self._space.pair(start.seed_id, start.rule)

    def next(self) -> tuple[str, Plan] | None:
        """The next part that is needed. It stays the next until it has a ticket or an answer."""
        self._prune()
        for id_, isolation in self.under_way.items():
            if isolation.ticket is None and (part := isolation.shrink.ask()):
                pair = self._pair(id_)
                return id_, Plan(pair, pair, part.edits, purpose="isolate")
        return None

    def told(self, ticket: int, verdicts: Mapping[str, Finding | None]) -> set[str]:
        """Passes a part's failure, or None for a pass, to those that wait for it, by rule.

        Returns the rules whose failure has been taken up.
        """
        self._prune()
        rules = set()
        for id_, isolation in list(self.under_way.items()):
            if isolation.ticket == ticket:
                if (rule := isolation.start.rule) not in verdicts:
                    self._findings.given_up.add(id_)
                if self.answer(id_, verdicts.get(rule)):
                    rules.add(rule)
        return rules

    def answer(self, id_: str, failure: Finding | None) -> bool:
        """A part that goes wrong in another way is another failure, and False."""
        findings, isolation = self._findings, self.under_way.pop(id_)
        old = findings.kept[id_]
        failure = None if failure and are_other_names(old, failure) else failure
        isolation.shrink.tell(failed=failure is not None)
        isolation.answers.append(failure is not None)
        isolation.patience -= isolation.ticket is not None and failure is None
        isolation.ticket = None
        if failure and (twin := findings.kept.get(failure.id)) and not twin.is_fluke:
            findings.put(id_, None)
            self._ended(twin)
            return True
        if failure:
            findings.put(id_, replace(failure._found_as(old), baseline=old.baseline))
            if id_ in findings.given_up:
                findings.given_up.add(failure.id)
            id_, isolation.patience = failure.id, isolation.patience + 1
        self.under_way[id_] = isolation
        self._finish(id_)
        return failure is not None

    def _finish(self, id_: str) -> None:
        """Several edits are not called shrunk if one of their parts got no verdict."""
        findings, isolation = self._findings, self.under_way[id_]
        if isolation.shrink.ask() and isolation.patience > 0:
            return
        del self.under_way[id_]
        if isolation.shrink.ask():
            findings.given_up.add(id_)
        finding = findings.kept[id_]
        shrunk = id_ not in findings.given_up or len(finding.edits) == 1
        findings.put(id_, finding := replace(finding, shrunk=shrunk))
        self._ended(finding)
