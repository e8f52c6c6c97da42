"""Where the report's plots put their marks."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from markupsafe import Markup

from fissure._search.bugs.likeness import Kind
from fissure._types.conditions import holds, is_left_out, meets
from fissure._types.findings import Evaluation
from fissure._types.numbers import as_number
from fissure._types.records import as_text
from fissure._types.results import Bug

_WIDTH, _HEIGHT = 440, 170
_MOST_BARS, _MOST_CHOICES = 8, 12


def _ticks(top: int) -> list[int]:
    """Round numbers from 0 to at least `top`."""
    unit = 10 ** max(0, math.floor(math.log10(max(top, 1) / 5)))
    step = next(unit * n for n in (1, 2, 5, 10) if top <= 5 * unit * n)
    return list(range(0, max(top, 1) + step, step))


def bugs_by_calls(curve: Sequence[tuple[int, int]]) -> dict[str, Any]:
    calls, found = max(at for at, _ in curve) or 1, _ticks(curve[-1][1])

    def x(at: int) -> str:
        return f"{_WIDTH * at / calls:.1f}"

    def y(count: int) -> str:
        return f"{_HEIGHT * (1 - count / found[-1]):.1f}"

    steps = "".join(f"H{x(at)}V{y(count)}" for at, count in curve)
    return {
        "path": Markup(f"M0 {_HEIGHT}{steps}"),
        "xs": [(x(at), at) for at in _ticks(calls) if at <= calls],
        "ys": [(y(count), count) for count in found],
    }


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
        runs = [
            [*run] for side in sides for _, run in groupby(side, lambda n: {*self._outcomes[n]})
        ]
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
