"""Isolating failures: handing out their parts, until only the edits that they need are left.

Each part of a failure's edits has odds of being the cause, from their novelty and blame, and the
part that says most is sent next. A part that goes wrong with another route or label is a failure of
its own. What is left is a small example and a proposal: the ledger decides what the cause is.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from fissure._search.bugs.symptoms import are_other_names
from fissure._search.causes import Causes
from fissure._search.findings import has_steps
from fissure._search.shrink import Shrink
from fissure._search.strategy import Plan
from fissure._search.tickets import Tickets
from fissure._types.edits import Candidate, Edit, render
from fissure._types.findings import Finding

# Two edits together take five passes to isolate. More suggest a failure by chance.
_PATIENCE = 7


@dataclass(slots=True)
class Isolation:
    """It began with `edits`, and its `shrink` has had these `answers`. `ticket` is the part that it
    waits for. It is given up after `patience` parts in a row have passed."""

    pair: int
    edits: tuple[Edit, ...]
    suspicion: list[float]
    patience: int
    answers: list[bool] = field(default_factory=list)
    ticket: int | None = None
    shrink: Shrink | None = field(default=None, metadata={"stored": False})


class Isolating:
    """`under_way` holds each isolation by the id of its smallest failure so far."""

    CACHED = ("under_way",)

    def __init__(self, tickets: Tickets, causes: Causes) -> None:
        self._tickets, self._space = tickets, tickets.space
        self._causes, self._findings = causes, causes.findings
        self.under_way: dict[str, Isolation] = {}

    def start(self, finding: Finding) -> None:
        pair, edits = self._space.pair_of(finding), finding.edits
        scores = self._space.core.suspicion(pair, self._space.names(pair, edits))
        total = sum(novelty for novelty, _ in scores) or 1.0
        suspicion = [novelty / total + 2 * min(blame, 1.0) + 0.05 for novelty, blame in scores]
        # A bug may need three turns, and each idle one then costs several passes to rule out.
        patience = max(_PATIENCE, 3 * len(edits) * has_steps(edits))
        self.under_way[finding.id] = Isolation(pair, edits, suspicion, patience)
        self._finish(finding.id)

    def shrink_one(self, examples: Iterable[Finding]) -> Candidate | None:
        for example in examples:
            if self._findings.is_open(example.id) and example.id not in self.under_way:
                self.start(example)
                return self.send()
        return None

    def _shrink(self, isolation: Isolation) -> Shrink:
        """A snapshot keeps only the answers, which bring a new one to the same point."""
        if isolation.shrink is None:
            (seed, rule), edits = self._space.split(isolation.pair), isolation.edits
            failing = Candidate(-1, render(seed, edits), edits, rule.id)
            isolation.shrink = Shrink(seed, failing, isolation.suspicion)
            for failed in isolation.answers:
                isolation.shrink.tell(failed=failed)
        return isolation.shrink

    def _prune(self) -> None:
        """Ends the work on findings that have been dropped, checked or retired meanwhile."""
        for id_, isolation in list(self.under_way.items()):
            finding = self._findings.kept.get(id_)
            is_over = finding is None or finding.shrunk or finding.reproduced.tried
            if is_over or self._space.core.is_retired(isolation.pair):
                del self.under_way[id_]

    def send(self) -> Candidate | None:
        """The next part that is needed, and whose result is not known."""
        while True:
            self._prune()
            due = (each for each in self.under_way.items() if each[1].ticket is None)
            id_, isolation = next(due, ("", None))
            if not (isolation and (part := self._shrink(isolation).ask())):
                return None
            pair = isolation.pair
            if sent := self._tickets.open(Plan(pair, pair, part.edits, purpose="isolate")):
                isolation.ticket = sent.id
                return sent
            # The case has been seen. It passed, unless it is in flight or is known to fail.
            isolation.ticket = self._tickets.with_case(part.case)
            if isolation.ticket is None:
                told = self._causes.ledger.failure_of(part.case, part.rule)
                told, rule = told and replace(told, edits=part.edits), self._space.split(pair)[1]
                self._answer(id_, Finding.of(told, rule, rules=self._space.rules) if told else None)

    def told(self, ticket: int, verdicts: Mapping[str, Finding | None]) -> set[str]:
        """Passes a part's failure, or None for a pass, to those that wait for it, by rule.

        Returns the rules whose failure has been taken up.
        """
        self._prune()
        rules = set()
        for id_, isolation in list(self.under_way.items()):
            if isolation.ticket == ticket:
                if (rule := self._space.split(isolation.pair)[1].id) not in verdicts:
                    self._findings.given_up.add(id_)
                if self._answer(id_, verdicts.get(rule)):
                    rules.add(rule)
        return rules

    def _answer(self, id_: str, failure: Finding | None) -> bool:
        """A part that goes wrong in another way is another failure, and False."""
        findings, isolation = self._findings, self.under_way.pop(id_)
        old = findings.kept[id_]
        failure = None if failure and are_other_names(old, failure) else failure
        self._shrink(isolation).tell(failed=failure is not None)
        isolation.answers.append(failure is not None)
        isolation.patience -= isolation.ticket is not None and failure is None
        isolation.ticket = None
        # Where the dropped edits changed nothing, the part is this very finding, and no twin.
        twin = findings.kept.get(failure.id) if failure and failure.id != id_ else None
        if twin and not twin.is_fluke:
            findings.put(id_, None)
            self._causes.note_change(twin)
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
        if self._shrink(isolation).ask():
            if isolation.patience > 0:
                return
            findings.given_up.add(id_)
        del self.under_way[id_]
        finding = findings.kept[id_]
        shrunk = id_ not in findings.given_up or len(finding.edits) == 1
        findings.put(id_, finding := replace(finding, shrunk=shrunk))
        self._causes.note_change(finding)
