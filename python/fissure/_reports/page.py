"""The HTML report: one file that loads nothing, and whose size is bounded."""

from __future__ import annotations

import importlib
import math
import re
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from inspect import getmembers, isfunction
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from fissure._reports import example, verdicts, wording
from fissure._reports.contents import Report
from fissure._reports.example import lines_of
from fissure._reports.tallies import slices_of
from fissure._reports.verdicts import (
    reasons_not_judged,
    with_a_cause,
    with_no_pattern,
)
from fissure._reports.wording import (
    FEWEST_FOR_A_RATE,
    cell,
    shown,
)
from fissure._search.holding import warnings_on
from fissure._types.errors import InputError
from fissure._types.findings import Finding, in_turns
from fissure._types.results import Bug

# With the tables, which are cut at `_MOST_ROWS`, these keep any page under 10 MB.
_FINDING_BYTES, _AUDIO_BYTES = 4_500_000, 2_500_000
_MOST_FINDINGS, _MOST_ROWS, _LONGEST = 1500, 100, 2000
# This many bugs have their example shown open.
_FEW = 3
_WIDTH, _HEIGHT = 440, 170


def asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _finalized(value: Any) -> Any:
    """Every value on the page passes here, and is then escaped."""
    if isinstance(value, Markup):
        return value
    return f"{value:,}" if type(value) is int else shown(cell(value), _LONGEST)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_finalized,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # A template may use as a filter any function of these, so all outputs have the same words.
    for module in (wording, example, verdicts):
        functions = getmembers(module, isfunction)
        environment.filters.update({n: f for n, f in functions if f.__module__ == module.__name__})
    environment.filters.update(
        up_to=lambda text, most: escape(shown(text, most)),
        prose=_prose,
        reasons=lambda result: [*reasons_not_judged(result), *warnings_on(result.untested)],
    )
    environment.globals.update(most_rows=_MOST_ROWS, fewest=FEWEST_FOR_A_RATE)
    return environment


def rendered(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def _prose(text: str) -> Markup:
    """A message that has names in backticks, with those set as code."""
    parts = enumerate(re.split(r"`([\w@.\-\[\]]+)`", shown(text, _LONGEST)))
    return Markup().join(Markup("<code>{}</code>").format(p) if at % 2 else p for at, p in parts)


class _Section(NamedTuple):
    """A bug, or with none the failures that did not come again. `cards` are those with room.

    `mode` is that of its example, or `chance` if it has no pattern.
    """

    bug: Bug | None
    mode: str
    findings: Sequence[str]
    cards: list[Markup]


class _Clips:
    """Hands out the sound before and after the edits, while there is room."""

    def __init__(self) -> None:
        self.room, self.left_out = _AUDIO_BYTES, 0

    def of(self, finding: Finding) -> list[Markup]:
        # A voice target also speaks the cases that have no edit to their sound.
        if finding.case.audio is None and finding.response.heard is None:
            return []
        clips = None
        try:
            if self.room > 0:
                clips = importlib.import_module("fissure.voice").clips(finding)
        except ImportError:
            self.room = 0
        except InputError:
            pass
        encoded = [Markup(b64encode(clip).decode()) for clip in clips or ()]
        self.room -= sum(map(len, encoded))
        if self.room < 0 or not encoded:
            self.left_out += 1
            return []
        return encoded


def card(report: Report, finding: Finding, is_open: bool, sounds: Sequence[Markup] = ()) -> Markup:
    slices = slices_of(finding, report.fields).items()
    html = rendered(
        "finding.html",
        f=finding,
        is_open=is_open,
        sweeps=[sweep for sweep in report.sweeps if sweep.bug.example.id == finding.id],
        lines=list(lines_of(finding)),
        clips=sounds,
        command=report.command(finding),
        slices="\n".join(f"{by}: {row}" for by, rows in slices if by != "mode" for row in rows),
    )
    return Markup(html)


def _sections(report: Report, clips: _Clips) -> list[_Section]:
    bugs, findings = report.result.bugs, {f.id: f for f in report.result.findings}
    entries = [_Section(bug, bug.example.mode, bug.findings, []) for bug in with_a_cause(bugs)]
    entries += (_Section(bug, "chance", bug.findings, []) for bug in with_no_pattern(bugs))
    entries.append(_Section(None, "", [id_ for id_, f in findings.items() if not f.counts], []))
    opened = {bug.example.id for bug in bugs[:_FEW]}
    place = {id_: at for at, entry in enumerate(entries) for id_ in entry.findings}
    room = _FINDING_BYTES
    # Each bug's example takes the room before any bug's second finding.
    for id_ in in_turns(place, place.get)[:_MOST_FINDINGS]:
        if room > 0:
            made = card(report, findings[id_], id_ in opened, sounds := clips.of(findings[id_]))
            entries[place[id_]].cards.append(made)
            room -= len(made.encode()) - sum(map(len, sounds))
    return [entry for entry in entries if entry.cards or entry.bug]


def as_html(report: Report) -> str:
    clips = _Clips()
    sections = _sections(report, clips)
    style, script = asset("report.css"), asset("report.js")
    style_hash, script_hash = (
        b64encode(sha256(text.encode()).digest()).decode() for text in (style, script)
    )
    policy = (
        f"default-src 'none'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'; "
        "img-src data:; media-src data:; base-uri 'none'; form-action 'none'"
    )
    return rendered(
        "report.html",
        report=report,
        result=report.result,
        about=report.about,
        sections=sections,
        listed=sum(len(section.cards) for section in sections),
        clips_left_out=clips.left_out,
        chart=bugs_by_calls(report.bug_curve),
        policy=Markup(policy),
        style=Markup(style),
        script=Markup(script),
    )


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
