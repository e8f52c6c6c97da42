"""Where the report's plots put their marks."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

from fissure._reports.wording import others_of
from fissure._types.conditions import meets
from fissure._types.findings import Bug, Finding, Probe, Result
from fissure._types.numbers import as_number
from fissure._types.records import as_text

_WIDTH, _HEIGHT = 440, 170
_MOST_POINTS, _LONGEST_LABEL = 8, 24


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


class Flip(NamedTuple):
    """Values of one field, and whether each failed. `whole` says them all."""

    field: str
    points: list[tuple[str, bool]]
    whole: str


def flips(bug: Bug, result: Result) -> Iterator[Flip]:
    """For each field that decides the bug. Numbers are in order, and not to scale.

    Its other findings give the values that shaped its range: those that failed inside it, and
    those that passed outside.
    """
    for name, test in bug.cause.where.items():
        others = (probe for other in others_of(bug, result) for probe in _tried(other, name))
        probes = [probe for probe in others if probe[2] == meets(probe[1], test)]
        probes += _tried(bug.example, name)
        tried = [(value, failed) for _, value, failed in probes]
        tried.sort(key=lambda each: -math.inf if (n := as_number(each[0])) is None else n)
        points = list({"left out" if v is None else as_text(v): bad for v, bad in tried}.items())
        if len(points) > 1:
            said = (f"{label} {'fails' if bad else 'passes'}" for label, bad in points)
            kept = [(_short(label), bad) for label, bad in _near_flips(points)]
            yield Flip(name, kept, ", ".join(said))


def _tried(finding: Finding, name: str) -> list[Probe]:
    own = name, finding.case.seed.fields.get(name), True
    return [*(probe for probe in finding.probes if probe[0] == name), own]


def _near_flips(points: Sequence[tuple[str, bool]]) -> list[tuple[str, bool]]:
    last = len(points) - 1
    edges = [at + 0.5 for at in range(last) if points[at][1] != points[at + 1][1]] + [
        -0.5,
        last + 0.5,
    ]
    nearest = sorted(range(len(points)), key=lambda at: min(abs(at - edge) for edge in edges))
    return [points[at] for at in sorted(nearest[:_MOST_POINTS])]


def _short(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
