"""Counting a run's evaluations in one pass, in memory that does not grow with their number."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from fissure._stats.intervals import share
from fissure._types.cases import Seed
from fissure._types.edits import mode_of
from fissure._types.findings import Evaluation

_MOST_CAUSES, _LONGEST_CAUSE = 20, 300


@dataclass(slots=True)
class Count:
    """Evaluations, and among them the blind draws that got a verdict: only those give a rate."""

    tried: int = 0
    failed: int = 0
    blind: int = 0
    blind_failed: int = 0

    def add(self, failed: bool, blind: bool) -> None:
        self.tried += 1
        self.failed += failed
        self.blind += blind
        self.blind_failed += blind and failed

    def merge(self, other: Count) -> None:
        self.tried += other.tried
        self.failed += other.failed
        self.blind += other.blind
        self.blind_failed += other.blind_failed

    def figures(self) -> dict[str, Any]:
        rate = share(self.blind_failed, self.blind)
        unguided = {"failed": self.blind_failed, "tried": self.blind, "rate": rate}
        return {"tried": self.tried, "failed": self.failed, "unguided": unguided}


def _counts() -> defaultdict[Any, Count]:
    return defaultdict(Count)


@dataclass(slots=True)
class Tallies:
    purposes: Counter[str] = field(default_factory=Counter)
    rules: defaultdict[str, Count] = field(default_factory=_counts)
    modes: defaultdict[str, Count] = field(default_factory=_counts)
    turns: defaultdict[str, Count] = field(default_factory=_counts)
    operators: defaultdict[str, Count] = field(default_factory=_counts)
    by_seed: defaultdict[str, Count] = field(default_factory=_counts)
    seeds: dict[str, Seed] = field(default_factory=dict)
    # By rule (None for an error) and cause: how many, and one of them.
    undecided: dict[tuple[str | None, str], dict[str, Any]] = field(default_factory=dict)

    def add(self, evaluation: Evaluation) -> None:
        outcome, purpose = evaluation.outcome, evaluation.purpose
        seed, edits = evaluation.seed, evaluation.edits
        failed, unguided = outcome == "fail", purpose == "unguided"
        blind = unguided and outcome in ("pass", "fail")
        self.purposes[purpose] += 1
        self.seeds.setdefault(seed.id, seed)
        turns = sum(m.role == "user" for m in seed.messages)
        turns += sum(edit.action == "turn" for edit in edits)
        for count in (self.by_seed[seed.id], self.modes[mode_of(edits)], self.turns[str(turns)]):
            count.add(failed, blind)
        if unguided or purpose == "search":
            for operator in {edit.operator for edit in edits}:
                self.operators[operator].add(failed, blind)
        if outcome == "error":
            self._note(evaluation, None, evaluation.reply.error or "")
        for rule, verdict in evaluation.verdicts.items():
            if verdict.status in ("pass", "fail"):
                self.rules[rule].add(verdict.status == "fail", unguided)
            elif verdict.status == "unscored" and evaluation.reply.error is None:
                self._note(evaluation, rule, verdict.reason)

    def _note(self, evaluation: Evaluation, rule: str | None, cause: str) -> None:
        key = (rule, cause[:_LONGEST_CAUSE])
        if key not in self.undecided and len(self.undecided) >= _MOST_CAUSES:
            key = (rule, "(other causes)")
        if key not in self.undecided:
            self.undecided[key] = {
                "outcome": "unscored" if rule else "error",
                "rule": rule,
                "cause": key[1],
                "count": 0,
                "input": evaluation.case.text,
                "reply": evaluation.reply.text,
            }
        self.undecided[key]["count"] += 1
