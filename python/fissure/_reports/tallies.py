"""Counting a run's evaluations in one pass and bounded memory, by rule, operator and seed field."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

from fissure._files.sheets import cell_text
from fissure._stats.intervals import share
from fissure._types.cases import Seed
from fissure._types.edits import Edits, Mode, mode_of
from fissure._types.errors import require_known
from fissure._types.findings import Evaluation

NONE = "(none)"
_MOST_FIELDS, _MOST_VALUES, _LONGEST_VALUE = 12, 200, 80
_MOST_CAUSES, _LONGEST_CAUSE, _MOST_BLIND = 20, 300, 1000


def values_of(seed: Seed, name: str) -> list[str]:
    """A list, such as tags, puts the seed in a slice for each item."""
    value = seed.fields.get(name)
    items = value if isinstance(value, list | tuple) else [value]
    texts = (cell_text(item).strip()[:_LONGEST_VALUE] for item in items)
    return list(dict.fromkeys(filter(None, texts))) or [NONE]


def slice_fields(seeds: Sequence[Seed], wanted: Sequence[str] = ()) -> list[str]:
    """The wanted fields, or else those that put seeds in groups: not ids or expected answers."""
    names = dict.fromkeys(name for seed in seeds for name in seed.fields)
    for name in wanted:
        require_known("No seed has a field", name, names)
    return list(dict.fromkeys(wanted)) or [n for n in names if _groups(seeds, n)][:_MOST_FIELDS]


def _groups(seeds: Sequence[Seed], name: str) -> bool:
    values = [value for seed in seeds for value in values_of(seed, name)]
    given = [value for value in values if value != NONE]
    return len(set(values)) > 1 and len(set(given)) < min(len(given), _MOST_VALUES)


def field_label(name: str) -> str:
    """A seed field must not be taken for one of the slices that every run has."""
    return f"field {name}" if name in ("mode", "turns", "rule", "category") else name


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


class Blind(NamedTuple):
    """A blind draw. `failed` has each rule that passed or failed on it."""

    mode: Mode
    seed: Seed
    edits: Edits
    failed: dict[str, bool]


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
    first_blind: list[Blind] = field(default_factory=list)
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
        if blind and len(self.first_blind) < _MOST_BLIND:
            statuses = {rule: verdict.status for rule, verdict in evaluation.verdicts.items()}
            decided = {rule: s == "fail" for rule, s in statuses.items() if s in ("pass", "fail")}
            self.first_blind.append(Blind(blind, seed, edits, decided))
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
