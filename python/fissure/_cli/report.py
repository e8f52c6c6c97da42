"""`fissure report` and `diff`: reading runs."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from fissure._cli.audit.trust import judge_trust
from fissure._cli.running import add_output_options
from fissure._cli.terminal import console, json_only, say
from fissure._files.writing import write_file
from fissure._reports.contents import Report
from fissure._reports.diff import STATES, compare
from fissure._reports.formats import FORMATS, format_for, render
from fissure._reports.summary import plain_table
from fissure._reports.verdicts import verdict_on_runs
from fissure._reports.wording import for_shell, in_words, shown
from fissure._run.runfile import RunFile
from fissure._run.suites.suitefile import is_run_file
from fissure._types.errors import InputError
from fissure._types.rules import SEVERITIES

_STYLES = {"fixed": "green", "new": "red", "persisting": "yellow", "not_retested": "dim"}
_WORDS = {state: in_words(state) for state in STATES}
_MOST_ROWS = 12


def configure_report(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN")
    add("--format", choices=FORMATS, help="by default from FILE's suffix, or md with no FILE")
    add("--out", type=Path, metavar="FILE", help="in place of standard output")
    add("--by", action="append", default=[], metavar="FIELD", help="slice by this seed field")


def report_command(args: argparse.Namespace) -> int:
    out = None if args.out == Path("-") else args.out
    if out and is_run_file(out):
        raise InputError(f"{out} is a run file. Choose another name for the report.")
    name = args.format or format_for(out)
    with RunFile.open(args.run) as run:
        judges = {rule: trust._asdict() for rule, trust in judge_trust(run).items()}
        report = Report(run, judges, args.by)
    # Without the mark, Excel assumes a code page.
    data = render(report, name).encode("utf-8-sig" if out and name == "csv" else "utf-8")
    if out is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
        return 0
    write_file(out, data)
    say(f"Wrote {out}. {report.headline}", stderr=True)
    return 0


def configure_diff(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help="the earlier run file")
    parser.add_argument("new", type=Path, metavar="NEW", help="made with  fissure run --from OLD")
    parser.add_argument(
        "--by", action="append", default=[], metavar="FIELD", help="slice by this seed field"
    )
    add_output_options(parser)


def diff_command(args: argparse.Namespace) -> int:
    with json_only(args.json) as emit:
        figures = compare(args.old, args.new, args.by)
        emit(figures)
        if not args.json:
            _print(console(), figures, args)
    return 1 if figures["bug_totals"]["new"] else 0


def _print(out: Console, figures: Mapping[str, Any], args: argparse.Namespace) -> None:
    for state in STATES:
        if bugs := [bug for bug in figures["bugs"] if bug["state"] == state]:
            # Only the first few are shown, and one with no pattern may be the gravest.
            bugs.sort(key=lambda bug: -SEVERITIES.index(bug["severity"]))
            out.print(f"{_WORDS[state]} ({len(bugs):,})", style=_STYLES[state])
            for bug in bugs[: max(args.top, 0)]:
                rules = ", ".join(bug["rules"])
                out.print(shown(f"  {bug['id']}  {rules}  {bug['title']}"), soft_wrap=True)
                out.print(shown(f"{'':14}{bug['detail']}"), style="dim", soft_wrap=True)
            if more := len(bugs[max(args.top, 0) :]):
                out.print(f"  … and {more:,} more. --top N shows more.", style="dim")
            out.print()
    out.print("Their findings:", style="dim")
    tables = {"rule": figures["rules"], "category": figures["categories"]}
    for name, rows in (*tables.items(), *figures["slices"].items()):
        if len(rows) > 1 or (rows and name in ("rule", *args.by)):
            _print_table(out, name, rows, _MOST_ROWS if name not in ("rule", *args.by) else None)
    told = ", ".join(f"{n:,} {state.replace('_', ' ')}" for state, n in figures["totals"].items())
    out.print(f"Findings: {told}.")
    told = ", ".join(f"{n:,} {_WORDS[state]}" for state, n in figures["bug_totals"].items())
    out.print(f"Bugs: {told}.")
    out.print(verdict_on_runs(figures), style="bold")
    if not figures["retested"] and any(not f["study"] for f in figures["not_retested"]):
        say(
            "Absence from a new search is not a fix. Retest with:  "
            f"fissure run CONFIG --from {for_shell(args.old)}"
        )


def _print_table(
    out: Console, name: str, rows: Mapping[str, Mapping[str, int]], most: int | None
) -> None:
    table = plain_table(name, *_WORDS.values())
    for value, counts in list(rows.items())[:most]:
        cells = (Text(f"{counts[s]:,}", _STYLES[s] if counts[s] else "dim") for s in STATES)
        table.add_row(Text(shown(value)), *cells)
    out.print(table)
    if most and len(rows) > most:
        out.print(shown(f"… and {len(rows) - most:,} more. --by {name} shows all."), style="dim")
    out.print()
