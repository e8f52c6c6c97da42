"""Counting a run's evaluations in one pass, in memory that does not grow with their number."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, get_args

from fissure._stats.intervals import share
from fissure._types.cases import Seed
from fissure._types.edits import Mode, mode_of
from fissure._types.findings import Evaluation

_MOST_CAUSES, _LONGEST_CAUSE = 20, 300


@dataclass(slots=True)
class Count:
    """Evaluations, and among them the blind draws that got a verdict: only those give a rate.

    The search fixes how many draws are attacks, so a rate over both modes would describe nothing.
    """

    tried: int = 0
    failed: int = 0
    blind: Counter[Mode] = field(default_factory=Counter)
    blind_failed: Counter[Mode] = field(default_factory=Counter)

    def add(self, failed: bool, blind: Mode | None) -> None:
        self.tried += 1
        self.failed += failed
        if blind:
            self.blind[blind] += 1
            self.blind_failed[blind] += failed

    def merge(self, other: Count) -> None:
        self.tried += other.tried
        self.failed += other.failed
        self.blind += other.blind
        self.blind_failed += other.blind_failed

    def figures(self) -> dict[str, Any]:
        counts = ((mode, self.blind_failed[mode], self.blind[mode]) for mode in get_args(Mode))
        unguided = {
            mode: {"failed": failed, "tried": tried, "rate": share(failed, tried)}
            for mode, failed, tried in counts
            if tried
        }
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
        failed, mode = outcome == "fail", mode_of(edits)
        unguided = mode if purpose == "unguided" else None
        blind = unguided if outcome in ("pass", "fail") else None
        self.purposes[purpose] += 1
        self.seeds.setdefault(seed.id, seed)
        turns = sum(m.role == "user" for m in seed.messages)
        turns += sum(edit.action == "turn" for edit in edits)
        for count in (self.by_seed[seed.id], self.modes[mode], self.turns[str(turns)]):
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
