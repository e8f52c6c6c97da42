"""The closing summary of a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fissure._reports.markup import Piece, lines_of
from fissure._reports.wording import (
    beside_rates,
    by_status,
    clock,
    counted,
    facts_of,
    facts_of_bug,
    for_shell,
    has_trace,
    headline,
    provoked,
    reply_text,
    shown,
    spelled_spaces,
    transcript,
    verdict_of,
)
from fissure._stats.intervals import wilson
from fissure._types.findings import Bug, Finding, Result

_STYLES = {"same": "", "removed": "red strike", "added": "bold green underline"}
_BRACKETS = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}"}
_LONGEST_REPLY = 240
_MOST_ROWS = 12


def print_summary(console: Console, result: Result, top: int) -> None:
    for number, bug in enumerate(result.bugs[:top], 1):
        _print_bug(console, number, bug)
    if rest := result.bugs[top:]:
        console.print()
        for number, bug in enumerate(rest[:_MOST_ROWS] if top else (), top + 1):
            title = (f"{number}. {shown(bug.title)}", "bold")
            console.print(Text.assemble(title, (f"  {bug.status}", "dim")))
        more = f"… and {len(rest) - _MOST_ROWS:,} more. " * (top > 0 and len(rest) > _MOST_ROWS)
        console.print(f"{more}--top N shows examples of the first N bugs.", style="dim")
    console.print()
    console.print(_rule_table(result))
    for name, study in result.studies.items():
        _print_study(console, name, study)
    console.print()
    said_last = result.incomplete if verdict_of(result) == "inconclusive" else None
    for warning in (each for each in result.warnings if each != said_last):
        console.print(f"Warning: {shown(warning)}", style="yellow", soft_wrap=True)
    for line in _totals(result):
        console.print(shown(line), soft_wrap=True)
    verdict, style = _verdict(result)
    console.print(verdict, style=style, soft_wrap=True)
    if result.path:
        path = shown(for_shell(result.path))
        if result.stopped in ("interrupted", "endpoint"):
            console.print(
                f"Everything is saved. Go on with:  fissure resume {path}", soft_wrap=True
            )
        else:
            console.print(
                f"Read it all with:  fissure report {path} --out report.html", soft_wrap=True
            )


def _print_bug(console: Console, number: int, bug: Bug) -> None:
    console.print()
    console.print(Text(f"{number}. {shown(bug.title)}", "bold"))
    console.print(Text(shown(f"   {facts_of_bug(bug)}; id {bug.id}"), "dim"))
    more = counted(len(bug.findings) - 1, "more finding")
    _print_case(console, bug.example, f"{more}, in the report" * (len(bug.findings) > 1))


def print_finding(console: Console, number: int, finding: Finding, once: str = "") -> None:
    """`once` is the title of the bug that the case was found for."""
    console.print()
    console.print(
        Text.assemble(
            (f"{number}. {shown(finding.rule)}", "bold"), (shown(f"  {facts_of(finding)}"), "dim")
        )
    )
    if once:
        console.print(Text(shown(f"   Found as: {once}"), "dim"))
    _print_case(console, finding)


def _print_case(console: Console, finding: Finding, also: str = "") -> None:
    rows = Table.grid(padding=(0, 2))
    rows.add_column(style="dim", no_wrap=True)
    rows.add_column(overflow="fold")
    lines, said = list(lines_of(finding)), list(transcript(finding)) if has_trace(finding) else []
    lines = [line for line in lines if not said or not line.label.startswith(("turn", "input"))]
    if len(lines) > _MOST_ROWS:
        rows.add_row("", f"… {len(lines) - _MOST_ROWS:,} earlier lines are in the report")
    for line in lines[-_MOST_ROWS:]:
        rows.add_row(
            line.label, _marked(line.pieces, console.color_system is None or console.no_color)
        )
    end = max((at for at, each in enumerate(said, 2) if each.offends), default=len(said))
    for who, text, offends in said[:end][-_MOST_ROWS:]:
        rows.add_row(f"{who}{' ✗' * offends}", _clipped(text), style="red" if offends else None)
    if finding.baseline and not said:
        rows.add_row("before", _clipped(reply_text(finding.baseline)))
    if not said or finding.response.error:
        label = "after" if finding.baseline else "reply"
        rows.add_row(label, _clipped(reply_text(finding.response)))
    if finding.verdict.reason:
        rows.add_row("why", _clipped(finding.verdict.reason))
    if also:
        rows.add_row("also", also)
    console.print(Padding(rows, (0, 0, 0, 3), expand=False))


def _marked(pieces: Sequence[Piece], plain: bool) -> Text:
    text, last = Text(), "same"
    for mark, piece in pieces:
        # Not every terminal strikes text through, and none does in what is copied from it.
        if (last, mark) == ("removed", "added") and not plain:
            text.append("→", "dim")
        last = mark
        piece = shown(piece if mark == "same" or piece.strip() else spelled_spaces(piece))
        text.append(_BRACKETS[mark].format(piece) if plain else piece, _STYLES[mark])
    return text


def _clipped(text: str) -> Text:
    text = shown(" ".join(text.split()))
    return Text(text if len(text) <= _LONGEST_REPLY else f"{text[:_LONGEST_REPLY]}…")


def _rule_table(result: Result) -> Table:
    found = Counter(finding.rule for finding in result.findings if finding.counts)
    bugs = Counter(bug.rule for bug in result.bugs)
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("rule", overflow="fold")
    for heading in ("provoked", "passed", "failed", "n/a", "unscored", "findings", "bugs"):
        table.add_column(heading, justify="right")
    for rule, counts in result.rules.items():
        cells = (f"{count:,}" for count in (*counts.values(), found[rule], bugs[rule]))
        times = result.coverage.get(rule)
        style = "red" if found[rule] else "yellow" if times == 0 else None
        table.add_row(Text(shown(rule)), provoked(times), *cells, style=style)
    return table


def _print_study(console: Console, name: str, study: Mapping[str, Any]) -> None:
    console.print()
    console.print(Text.assemble((shown(f"{name}: "), "bold"), shown(str(study.get("summary", "")))))
    if rows := study.get("rows"):
        table = Table(box=None, pad_edge=False, header_style="dim")
        for key in rows[0]:
            table.add_column(Text(shown(key)))
        for row in rows[:_MOST_ROWS]:
            table.add_row(*(_clipped(_cell(row.get(key))) for key in rows[0]))
        console.print(table)
        if len(rows) > _MOST_ROWS:
            console.print(f"… and {len(rows) - _MOST_ROWS:,} more rows in the report.", style="dim")


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return " to ".join(map(_cell, value)) if len(value) == 2 else ", ".join(map(_cell, value))
    return "" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)


def _totals(result: Result) -> Iterator[str]:
    calls = " and ".join(f"{n:,} {role}" for role, n in result.calls.items() if n) or "0"
    cost = "" if result.dollars is None else f", ${result.dollars:.4g}"
    outcomes = ", ".join(f"{count:,} {name}" for name, count in result.outcomes.items())
    seeds = counted(result.seeds, "seed")
    yield f"{seeds}, {calls} calls in {clock(result.seconds)}{cost}: {outcomes}."
    if tried := result.unguided.tried:
        low, high = wilson(result.unguided.failed, tried)
        yield (
            f"Of {counted(tried, 'honest variant')} drawn blind, {result.unguided.failed:,} "
            f"failed (95% interval {low:.0%} to {high:.0%}). Searched ones give no rate."
            f"{beside_rates(result)}"
        )
    yield result.reason


def _verdict(result: Result) -> tuple[str, str]:
    verdict, said = verdict_of(result), headline(result)
    if result.bugs:
        said = said.replace(", from", f" ({by_status(result.bugs)}), from", 1)
    if flukes := sum(not finding.counts for finding in result.findings):
        said += f" {counted(flukes, 'other failure')} did not come again."
    if verdict == "findings":
        return said, "bold red"
    if verdict == "inconclusive":
        why = result.incomplete or "Too little got a verdict to say more."
        return f"{said} {shown(why)}", "bold yellow"
    if result.warnings:
        return f"{said} Other inputs may still fail. Mind the warnings above.", "bold yellow"
    return f"{said} Other inputs may still fail.", "bold green"
