"""Failures, grouped into findings: a few for each seed and rule, each with a cause of its own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from fissure._run.runfile import read_finding
from fissure._run.store import Store
from fissure._search.bugs.grouping import breaks_unchanged
from fissure._search.search import Search
from fissure._search.verifying import Suspect
from fissure._types.cases import Reply
from fissure._types.edits import Edit
from fissure._types.findings import Evaluation, Finding, in_turns
from fissure._types.records import dump
from fissure._types.rules import SEVERITIES, Rule

# For one seed, rule and mode: findings that count, and failures kept in all.
_MOST_FINDINGS, _MOST_KEPT = 3, 12


def _suspect(number: int, finding: str, shown: int, settled: int) -> Suspect:
    return Suspect(number, read_finding(finding), bool(shown), bool(settled))


def _causes(edits: Iterable[Edit]) -> set[str]:
    return {edit.cause for edit in edits}


class Suspects:
    def __init__(self, store: Store, rules: Sequence[Rule], search: Search) -> None:
        self._store, self._rules, self._search = store, rules, search
        self._by_pair: dict[tuple[str, str], list[Suspect]] = {}
        self._total = 0
        # Shown findings that set the exit status.
        self.count = 0
        # (seed, rule) pairs whose unchanged seed keeps giving new answers.
        self.unsteady = {(seed, rule) for seed, rule in store.meta("unsteady", ())}
        query = "SELECT number, finding, shown, settled FROM findings ORDER BY number"
        for suspect in store.rows(query, read=_suspect):
            self._enter(suspect)

    def finding(self, evaluation: Evaluation, rule: Rule, baseline: Reply | None) -> Finding:
        return Finding.of(evaluation, rule, rules=self._rules, baseline=baseline)

    def add(self, evaluation: Evaluation, baseline: Reply | None, but: str | None = None) -> None:
        """Keeps each failure that no known finding explains, except of the rule `but`.

        A pair's first is shown at once.
        """
        for rule in self._rules:
            pair = evaluation.seed.id, rule.id
            if evaluation.status(rule.id) != "fail" or pair in self.unsteady or rule.id == but:
                continue
            kept = self._by_pair.get(pair, [])
            if self._explained(evaluation.edits, kept) or len(kept) >= 2 * _MOST_KEPT:
                continue
            finding = self.finding(evaluation, rule, baseline)
            alike = [s for s in kept if s.finding.mode == finding.mode]
            live = [s for s in alike if not s.finding.is_fluke and (s.shown or not s.settled)]
            is_full = len(live) >= _MOST_FINDINGS or len(alike) >= _MOST_KEPT
            if (finding.edits and is_full) or any(s.finding.id == finding.id for s in kept):
                continue
            self._save(self._enter(Suspect(self._total, finding, not live or not finding.edits)))

    def report(self, finding: Finding) -> None:
        """Adds a finding that needs no more checking."""
        kept = self._by_pair.get((finding.seed_id, finding.rule), [])
        if all(suspect.finding.id != finding.id for suspect in kept):
            self._save(self._enter(Suspect(self._total, finding, shown=True, settled=True)))

    @staticmethod
    def _explained(edits: Sequence[Edit], others: Iterable[Suspect]) -> bool:
        """A seed that fails unchanged explains all. A shrunk finding explains what contains it.
        Of one not yet shrunk, any edit may be the cause."""
        causes = _causes(edits)
        for other in others:
            if other.shown and not other.finding.is_fluke:
                known = _causes(other.finding.edits)
                if known <= causes or (not other.settled and known & causes):
                    return True
        return False

    def is_explained(self, suspect: Suspect) -> bool:
        pair = self._pair(suspect)
        others = (other for other in pair if other is not suspect and other.settled)
        return self._explained(suspect.finding.edits, others)

    def fails_unchanged(self, seed_id: str, rule: str) -> bool:
        kept = self._by_pair.get((seed_id, rule), ())
        return any(breaks_unchanged(suspect.finding) for suspect in kept)

    def seed_is_sound(self, finding: Finding) -> bool:
        """Whether so many of its seed's variants have passed that the seed need not be sampled."""
        return False

    def all_findings(self) -> list[Finding]:
        return [s.finding for kept in self._by_pair.values() for s in kept if s.shown]

    def mark_unsteady(self, seed_id: str, rule: str) -> None:
        """Drops the pair's open failures: a changed answer shows nothing if it always changes."""
        self.unsteady.add((seed_id, rule))
        self._store.put("unsteady", sorted(self.unsteady))
        for suspect in self._by_pair.get((seed_id, rule), ()):
            if not suspect.settled:
                self.settle(suspect, None)

    def reopen(self, number: int) -> None:
        """Has a failure checked again, now that its trials have verdicts that they lacked."""
        for suspect in (s for kept in self._by_pair.values() for s in kept if s.number == number):
            if suspect.settled and suspect.shown and suspect.finding.counts:
                suspect.settled = False
                self._save(suspect)

    def waiting(self, last: bool = True) -> list[Suspect]:
        """A pair's first before any second; then the worst; then rules and causes in turn."""
        queue = [s for kept in self._by_pair.values() for s in kept if not s.settled]
        queue.sort(key=lambda s: (s.finding.verdict.score or 0.0, s.number))
        queue = in_turns(
            queue,
            lambda s: (s.shown, s.finding.rule, *(e.cause for e in s.finding.edits[:1])),
            lambda s: (s.shown, s.finding.rule, s.finding.mode),
        )
        queue.sort(key=lambda s: (not s.shown, -SEVERITIES.index(s.finding.severity)))
        return queue

    def settle(self, suspect: Suspect, finding: Finding | None) -> bool:
        """Records what checking made of a suspect: None if it was another finding over again.

        Returns whether its pair is still broken.
        """
        self.count -= suspect.shown and suspect.finding.counts
        if finding is not None:
            suspect.finding = finding._found_as(suspect.finding)
        suspect.settled = True
        suspect.shown = finding is not None and not self.is_explained(suspect)
        # Two failures can shrink to one case. It is listed once, as a finding if either was.
        for twin in self._pair(suspect):
            alike = twin is not suspect and twin.finding.id == suspect.finding.id
            if alike and suspect.shown and twin.shown and twin.finding.is_fluke:
                self.count -= twin.finding.counts
                twin.shown = False
                self._save(twin)
        self.count += suspect.shown and suspect.finding.counts
        self._save(suspect)
        pair = self._pair(suspect)
        if not any(other.shown and not other.finding.is_fluke for other in pair):
            understudy = next((other for other in pair if not other.settled), None)
            if understudy is None:
                return False
            understudy.shown = True
            self.count += 1
            self._save(understudy)
        return True

    def _pair(self, suspect: Suspect) -> list[Suspect]:
        return self._by_pair.setdefault((suspect.finding.seed_id, suspect.finding.rule), [])

    def _enter(self, suspect: Suspect) -> Suspect:
        self._pair(suspect).append(suspect)
        self._total += 1
        self.count += suspect.shown and suspect.finding.counts
        return suspect

    def _save(self, suspect: Suspect) -> None:
        text = dump(suspect.finding)
        statement = "INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?)"
        self._store.write(statement, suspect.number, suspect.shown, suspect.settled, text)
