"""Under `aim: bugs` the search keeps the failures of its own seeds, and the run file follows it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from fissure._run.evaluator import Evaluator
from fissure._run.suspects import Suspects
from fissure._search.bugs.symptoms import symptom_of
from fissure._search.search import Search
from fissure._search.verifying import Suspect
from fissure._types.cases import Reply, Seed
from fissure._types.edits import Edits
from fissure._types.findings import Evaluation, Finding, in_turns


def _origin(finding: Finding) -> tuple[str, str, Edits]:
    """What stays the same while a failure is isolated."""
    return finding.seed_id, finding.rule, finding.found_edits


class Following(Suspects):
    """Only each bug's best example is checked. A seed that a study brought is no part of the
    search, and its failures are kept and checked one by one."""

    def __init__(self, search: Search, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        super().__init__(evaluator.record.store, evaluator.job.rules, search)
        self._followed: Sequence[Finding] = search.findings
        self._known = {finding.id: finding for finding in self._followed}
        kept = (suspect for suspects in self._by_pair.values() for suspect in suspects)
        self._rows = {s.finding.id: s for s in kept if s.shown and s.finding.id in self._known}
        # For each seed and rule, the variants that passed less twice those that failed.
        self._lead: Counter[tuple[str, str]] = Counter()
        self.has_news = True

    def _is_own(self, seed: Seed) -> bool:
        return self._evaluator.number_of(seed) is not None

    def add(self, evaluation: Evaluation, baseline: Reply | None, but: str | None = None) -> None:
        if not self._is_own(evaluation.seed):
            super().add(evaluation, baseline, but)
            return
        for rule in self._rules:
            status = evaluation.status(rule.id)
            self._lead[evaluation.seed.id, rule.id] += {"pass": 1, "fail": -2}.get(status, 0)
            if status == "fail" and rule.id != but:
                finding = self.finding(evaluation, rule, baseline)
                if finding.id not in self._known:
                    self._search.revise("", finding)
        self.follow()

    def follow(self) -> None:
        """Writes down what has changed in the search's findings."""
        while self._search.findings is not self._followed:
            self._followed = self._search.findings
            before, self._known = self._known, {finding.id: finding for finding in self._followed}
            left = (self._rows.pop(id_, None) for id_ in before if id_ not in self._known)
            gone = {row: _origin(row.finding) for row in left if row}
            for finding in self._followed:
                if (
                    finding.seed_id,
                    finding.rule,
                ) in self.unsteady and not finding.reproduced.tried:
                    self._search.revise(finding.id, None)
                elif before.get(finding.id) is not finding:
                    same = (row for row, origin in gone.items() if origin == _origin(finding))
                    row = self._rows.get(finding.id) or next(same, None)
                    gone = {other: origin for other, origin in gone.items() if other is not row}
                    self._write(row, finding)
            for row in gone:
                self.count -= row.finding.counts
                row.shown, row.settled = False, True
                self._save(row)

    def _write(self, row: Suspect | None, finding: Finding) -> None:
        replies = self._evaluator.replies_to(finding.seed) if finding.edits else ()
        finding = replace(
            finding,
            baseline=finding.baseline or next(iter(replies), None),
            found_at=row.finding.found_at if row else self._evaluator.record.meter.calls["target"],
        )
        if row is None:
            row = self._enter(Suspect(self._total, finding, shown=True))
        self.count += finding.counts - row.finding.counts
        row.finding, row.settled = finding, row.settled or bool(finding.reproduced.tried)
        self._rows[finding.id], self.has_news = row, True
        self._save(row)

    def row_of(self, finding_id: str) -> Suspect | None:
        return self._rows.get(finding_id)

    def is_explained(self, suspect: Suspect) -> bool:
        return not self._is_own(suspect.finding.seed) and super().is_explained(suspect)

    def seed_is_sound(self, finding: Finding) -> bool:
        return self._lead[finding.seed_id, finding.rule] > 0

    def waiting(self, last: bool = True) -> list[Suspect]:
        """Until the `last` calls, a failure that the search is still isolating is left to it."""
        examples = []
        for bug in self._search.bugs:
            rows = (self._rows[id_] for id_ in bug.findings if id_ in self._rows)
            row = next((row for row in rows if not row.settled), None)
            if row and bug.status == "unchecked" and (last or row.finding.shrunk):
                examples.append(row)
        examples = in_turns(
            examples, lambda s: (s.finding.rule, symptom_of(s.finding)), lambda s: s.finding.rule
        )
        return [*examples, *(s for s in super().waiting() if not self._is_own(s.finding.seed))]

    def settle(self, suspect: Suspect, finding: Finding | None) -> bool:
        found = suspect.finding
        if not self._is_own(found.seed):
            return super().settle(suspect, finding)
        suspect.settled = True
        self._save(suspect)
        self._search.revise(found.id, finding and replace(finding, found_edits=found.found_edits))
        self.follow()
        return self.fails_unchanged(found.seed_id, found.rule)
