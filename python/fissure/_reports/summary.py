"""The closing summary of a run."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fissure._cli.progress import clock
from fissure._cli.terminal import safe
from fissure._reports.markup import Piece, lines_of
from fissure._reports.wording import counted
from fissure._stats.intervals import wilson
from fissure._types.findings import Finding, Result
from fissure._types.replies import Reply

_STYLES = {"same": "", "removed": "red strike", "added": "bold green underline"}
_BRACKETS = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}"}
_LONGEST_REPLY = 240
_MOST_ROWS = 12


def print_summary(console: Console, result: Result, top: int) -> None:
    findings = [finding for finding in result.findings if finding.counts]
    for number, finding in enumerate(_most_different(findings)[:top], 1):
        print_finding(console, number, finding)
    if len(findings) > top:
        console.print(f"\n… and {len(findings) - top:,} more. --top N shows more.", style="dim")
    console.print()
    console.print(_rule_table(result))
    for name, study in result.studies.items():
        _print_study(console, name, study)
    console.print()
    for warning in result.warnings:
        console.print(f"Warning: {safe(warning)}", style="yellow", soft_wrap=True)
    for line in _totals(result):
        console.print(safe(line), soft_wrap=True)
    verdict, style = _verdict(result, findings)
    console.print(verdict, style=style, soft_wrap=True)
    if result.path:
        path = safe(shlex.quote(str(result.path)))
        if result.stopped in ("interrupted", "endpoint"):
            console.print(
                f"Everything is saved. Go on with:  fissure resume {path}", soft_wrap=True
            )
        else:
            console.print(
                f"Read it all with:  fissure report {path} --out report.html", soft_wrap=True
            )


def _most_different(findings: Sequence[Finding]) -> list[Finding]:
    """Within each status, rules and seeds take turns."""
    turns: Counter[tuple[str, ...]] = Counter()
    statuses = list(dict.fromkeys(finding.status for finding in findings))
    keyed = []
    for finding in findings:
        rule, seed = (finding.status, finding.rule, finding.mode), (finding.seed_id,)
        keyed.append((statuses.index(finding.status), turns[seed], turns[rule]))
        turns.update((rule, seed))
    return [findings[at] for at in sorted(range(len(findings)), key=keyed.__getitem__)]


def print_finding(console: Console, number: int, finding: Finding) -> None:
    repeats = finding.reproduced
    facts = [
        f"seed {finding.seed_id}",
        f"{finding.status} {repeats.failed}/{repeats.tried}" if repeats.tried else finding.status,
        finding.severity,
        *(["adversarial"] if finding.mode == "adversarial" else []),
        *([f"stage: {finding.stage}"] if finding.stage else []),
        " + ".join(edit.operator for edit in finding.edits) or "no edits",
    ]
    console.print()
    console.print(
        Text.assemble(
            (f"{number}. {safe(finding.rule)}", "bold"), (safe(f"  {', '.join(facts)}"), "dim")
        )
    )
    rows = Table.grid(padding=(0, 2))
    rows.add_column(style="dim", no_wrap=True)
    rows.add_column(overflow="fold")
    lines = list(lines_of(finding))
    if len(lines) > _MOST_ROWS:
        rows.add_row("", f"… {len(lines) - _MOST_ROWS:,} earlier lines are in the report")
    for line in lines[-_MOST_ROWS:]:
        rows.add_row(
            line.label, _marked(line.pieces, console.color_system is None or console.no_color)
        )
    if finding.baseline:
        rows.add_row("before", _shown(finding.baseline))
    rows.add_row("after" if finding.baseline else "reply", _shown(finding.response))
    if finding.verdict.reason:
        rows.add_row("why", _clipped(finding.verdict.reason))
    console.print(Padding(rows, (0, 0, 0, 3), expand=False))


def _marked(pieces: Sequence[Piece], plain: bool) -> Text:
    text, last = Text(), "same"
    for mark, piece in pieces:
        # Not every terminal strikes text through, and none does in what is copied from it.
        if (last, mark) == ("removed", "added") and not plain:
            text.append("→", "dim")
        last = mark
        piece = safe(piece if mark == "same" or piece.strip() else piece.replace(" ", "␣"))
        text.append(_BRACKETS[mark].format(piece) if plain else piece, _STYLES[mark])
    return text


def _shown(reply: Reply) -> Text:
    calls = " ".join(f"[calls {call.name}]" for call in reply.tool_calls)
    return _clipped(f"(error) {reply.error}" if reply.error else f"{reply.text} {calls}")


def _clipped(text: str) -> Text:
    text = safe(" ".join(text.split()))
    return Text(text if len(text) <= _LONGEST_REPLY else f"{text[:_LONGEST_REPLY]}…")


def _rule_table(result: Result) -> Table:
    found = Counter(finding.rule for finding in result.findings if finding.counts)
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("rule", overflow="fold")
    for heading in ("passed", "failed", "n/a", "unscored", "findings"):
        table.add_column(heading, justify="right")
    for rule, counts in result.rules.items():
        cells = (f"{count:,}" for count in (*counts.values(), found[rule]))
        table.add_row(Text(safe(rule)), *cells, style="red" if found[rule] else None)
    return table


def _print_study(console: Console, name: str, study: Mapping[str, Any]) -> None:
    console.print()
    console.print(Text.assemble((safe(f"{name}: "), "bold"), safe(str(study.get("summary", "")))))
    if rows := study.get("rows"):
        table = Table(box=None, pad_edge=False, header_style="dim")
        for key in rows[0]:
            table.add_column(Text(safe(key)))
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
        )
    yield result.reason


def _verdict(result: Result, findings: Sequence[Finding]) -> tuple[str, str]:
    statuses = Counter(finding.status.replace("_", " ") for finding in result.findings)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    if findings:
        seeds = len({finding.seed_id for finding in findings if not finding.study})
        where = f" on {seeds:,} of {counted(result.seeds, 'seed')}" if seeds else ""
        return f"Findings{where}: {counts}.", "bold red"
    aside = f" ({counts})" if counts else ""
    if result.exit_status == 0:
        said = f"No findings in what was tried{aside}. Other inputs may still fail."
        if result.warnings:
            return f"{said} Mind the warnings above.", "bold yellow"
        return said, "bold green"
    why = result.incomplete or "Too little got a verdict to say more."
    return f"Inconclusive: no findings{aside}. {safe(why)}", "bold yellow"
