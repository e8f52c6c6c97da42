"""Counting a run's evaluations in one pass and bounded memory, for its tables and plots."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any, NamedTuple, get_args

from fissure._files.sheets import cell_text
from fissure._reports.wording import reply_text
from fissure._run.runfile import RuleRecord
from fissure._search.bugs.likeness import Kind
from fissure._stats.intervals import share
from fissure._types.cases import Seed
from fissure._types.conditions import holds, is_left_out, meets
from fissure._types.edits import Mode, mode_of
from fissure._types.errors import require_known
from fissure._types.findings import Evaluation, Finding
from fissure._types.numbers import as_number
from fissure._types.records import as_text, listed
from fissure._types.results import Bug

NONE = "(none)"
# By the mode of a blind draw, or None for any other evaluation, and whether it failed.
Count = Counter[tuple[Mode | None, bool]]
_MOST_FIELDS, _MOST_VALUES, _LONGEST_VALUE = 12, 200, 80
_MOST_CAUSES, _LONGEST_CAUSE, _MOST_ANSWERS = 20, 300, 4
_MOST_BARS, _MOST_CHOICES = 8, 12


def _values_of(seed: Seed, name: str) -> list[str]:
    """A list, such as tags, puts the seed in a slice for each item."""
    texts = (cell_text(item).strip()[:_LONGEST_VALUE] for item in listed(seed.fields.get(name)))
    return list(dict.fromkeys(filter(None, texts))) or [NONE]


def slice_fields(seeds: Sequence[Seed], wanted: Sequence[str] = ()) -> list[str]:
    """The wanted fields, or else those that put seeds in groups: not ids or expected answers."""
    names = dict.fromkeys(name for seed in seeds for name in seed.fields)
    for name in wanted:
        require_known("No seed has a field", name, names)
    return list(dict.fromkeys(wanted)) or [n for n in names if _groups(seeds, n)][:_MOST_FIELDS]


def _groups(seeds: Sequence[Seed], name: str) -> bool:
    values = [value for seed in seeds for value in _values_of(seed, name)]
    given = [value for value in values if value != NONE]
    return len(set(values)) > 1 and len(set(given)) < min(len(given), _MOST_VALUES)


def field_label(name: str) -> str:
    """A seed field must not be taken for one of the slices that every run has."""
    return f"field {name}" if name in ("mode", "turns", "rule", "category") else name


def slices_of(finding: Finding, fields: Sequence[str]) -> dict[str, list[str]]:
    return _slices(finding.seed, finding.mode, finding.case.turns, fields)


def _slices(seed: Seed, mode: Mode, turns: int, fields: Sequence[str]) -> dict[str, list[str]]:
    """For each way to slice a run, the rows that such a case is counted in."""
    of_seed = {field_label(name): _values_of(seed, name) for name in fields}
    return {"mode": [mode], "turns": [str(turns)], **of_seed}


def as_rate(failed: int, tried: int) -> dict[str, Any]:
    return {"failed": failed, "tried": tried, "rate": share(failed, tried)}


def figures_of(seen: Count) -> dict[str, Any]:
    """Only blind draws that got a verdict give a rate, and each mode has its own."""
    counts = ((m, seen[m, True], seen[m, True] + seen[m, False]) for m in get_args(Mode))
    unguided = {mode: as_rate(failed, tried) for mode, failed, tried in counts if tried}
    failures = sum(count for (_, failed), count in seen.items() if failed)
    return {"tried": seen.total(), "failed": failures, "unguided": unguided}


class Tallies:
    def __init__(self, fields: Sequence[str]) -> None:
        self._fields, self.purposes = fields, Counter[str]()
        self.operators: dict[str, Count] = defaultdict(Counter)
        self._seeds: dict[str, Seed] = {}
        # By the seed's id, the mode and the number of turns, which decide the slices.
        self._alike: dict[tuple[str, Mode, int], Count] = defaultdict(Counter)
        # By rule (None for an error) and cause: how many, and one of them.
        self.undecided: dict[tuple[str | None, str], dict[str, Any]] = {}

    def slices(self) -> dict[str, dict[str, Count]]:
        names = "mode", "turns", *map(field_label, self._fields)
        slices: dict[str, dict[str, Count]] = {name: defaultdict(Counter) for name in names}
        for (seed_id, mode, turns), count in self._alike.items():
            for name, rows in _slices(self._seeds[seed_id], mode, turns, self._fields).items():
                for row in rows:
                    slices[name][row] += count
        return slices

    def add(self, evaluation: Evaluation) -> None:
        outcome, purpose = evaluation.outcome, evaluation.purpose
        seed, edits = evaluation.seed, evaluation.edits
        failed, mode = outcome == "fail", mode_of(edits)
        blind = mode if purpose == "unguided" and outcome in ("pass", "fail") else None
        self.purposes[purpose] += 1
        self._seeds.setdefault(seed.id, seed)
        turns = sum(m.role == "user" for m in seed.messages)
        turns += sum(edit.action == "turn" for edit in edits)
        self._alike[seed.id, mode, turns][blind, failed] += 1
        if purpose in ("unguided", "search"):
            for operator in {edit.operator for edit in edits}:
                self.operators[operator][blind, failed] += 1
        if outcome == "error":
            self._note(evaluation, None, evaluation.reply.error or "")
        for rule, verdict in evaluation.verdicts.items():
            if verdict.status == "unscored" and evaluation.reply.error is None:
                self._note(evaluation, rule, verdict.reason)

    def _note(self, evaluation: Evaluation, rule: str | None, cause: str) -> None:
        key = (rule, cause[:_LONGEST_CAUSE])
        if key not in self.undecided and len(self.undecided) >= _MOST_CAUSES:
            key = (rule, "(other causes)")
        row = {"outcome": "unscored" if rule else "error", "rule": rule, "cause": key[1]}
        first = {"count": 0, "input": evaluation.case.text, "reply": evaluation.reply.text}
        self.undecided.setdefault(key, row | first)["count"] += 1


class Answers:
    """For each answer that a rule expects, what the app gave. None stands for the right one."""

    def __init__(self, rules: Sequence[RuleRecord]) -> None:
        self._rules = [rule for rule in rules if rule.expects or rule.expects_field]
        self._given: defaultdict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)

    def add(self, sent: Evaluation, fields: Mapping[str, Any]) -> None:
        for rule in (rule for rule in self._rules if sent.status(rule.id) in ("pass", "fail")):
            expected = rule.expects or cell_text(fields.get(rule.expects_field or ""))
            verdict, reply = sent.verdicts[rule.id], sent.reply
            parts = {"route": reply.route, "tool": ", ".join(c.name for c in reply.tool_calls)}
            answer = parts.get(rule.stage or "", verdict.evidence or reply_text(reply)) or NONE
            given = self._given[rule.id, expected[:_LONGEST_VALUE]]
            given[answer[:_LONGEST_VALUE] if verdict.status == "fail" else None] += 1

    def rows(self) -> list[dict[str, Any]]:
        """The most often wrong first, each with its commonest wrong answers."""
        rows: list[dict[str, Any]] = []
        for (rule, expected), given in self._given.items():
            wrong = Counter({answer: count for answer, count in given.items() if answer})
            instead = dict(wrong.most_common(_MOST_ANSWERS))
            counts = {"tried": given.total(), "right": given[None], "instead": instead}
            others = wrong.total() - sum(instead.values())
            rows.append({"rule": rule, "expected": expected, **counts, "others": others})
        return sorted(rows, key=lambda row: row["right"] / row["tried"])


def _split(numbers: list[float], size: float) -> list[list[float]]:
    """Into even parts of about that size."""
    count = math.ceil(len(numbers) / size)
    cuts = (at * len(numbers) // count for at in range(count + 1))
    return [numbers[start:end] for start, end in pairwise(cuts)]


class Bar(NamedTuple):
    """Some values of a field. `otherwise` counts the failures with another wrong reply."""

    label: str
    inside: bool
    failed: int
    otherwise: int
    tried: int

    @property
    def words(self) -> str:
        counts = ("fails", self.failed), ("fails differently", self.otherwise)
        said = (f"{how} {count:,} of {self.tried:,}" for how, count in counts if count)
        return ", ".join(said) or f"passes {self.tried:,} of {self.tried:,}"


class Sweep:
    """How a bug's rate moves with one field, over the cases that have the rest of its cause."""

    def __init__(self, bug: Bug, field: str, kind: Kind) -> None:
        self.bug, self.field, self._kind = bug, field, kind
        self._others = {name: test for name, test in bug.cause.where.items() if name != field}
        self._wording = replace(bug.cause, where={}) if bug.cause.any_of else None
        self._outcomes: defaultdict[float | str, Counter[str]] = defaultdict(Counter)

    def add(self, sent: Evaluation, fields: Mapping[str, Any]) -> None:
        verdicts = (sent.verdicts[rule] for rule in self.bug.rules if rule in sent.verdicts)
        decided = {verdict.status: verdict for verdict in verdicts}
        if decided.keys().isdisjoint(("pass", "fail")) or not holds(self._others, fields):
            return
        if self._wording and not self._wording.matches(sent.seed, sent.edits):
            return
        outcome = "passed"
        if failure := decided.get("fail"):
            outcome = "failed" if self._kind.is_in(sent.reply, failure) else "otherwise"
        value = fields.get(self.field)
        text = "" if is_left_out(value) else as_text(value)
        self._outcomes[text if (number := as_number(value)) is None else number][outcome] += 1

    def bars(self) -> list[Bar]:
        """Numbers in order, cut at the cause's ends, and then each choice."""
        numbers = sorted(value for value in self._outcomes if not isinstance(value, str))
        choices = sorted(value for value in self._outcomes if isinstance(value, str))
        choices.sort(key=lambda choice: not self._is_inside(choice))
        sides = [[*side] for _, side in groupby(numbers, self._is_inside)]
        # Where few runs of values agree, those are the whole story. Noise needs pooling.
        alike = (groupby(side, lambda number: {*self._outcomes[number]}) for side in sides)
        runs = [[*run] for side in alike for _, run in side]
        if len(runs) > _MOST_BARS:
            runs = [part for side in sides for part in _split(side, len(numbers) / _MOST_BARS)]
        return [*map(self._bar, runs), *(self._bar([each]) for each in choices[:_MOST_CHOICES])]

    def _is_inside(self, value: float | str) -> bool:
        return meets(value, self.bug.cause.where[self.field])

    def _bar(self, values: Sequence[float | str]) -> Bar:
        counts = sum((self._outcomes[value] for value in values), Counter[str]())
        label = " to ".join(dict.fromkeys(as_text(values[at]) or "left out" for at in (0, -1)))
        inside = self._is_inside(values[0])
        return Bar(label, inside, counts["failed"], counts["otherwise"], counts.total())
