"""`fissure report` and `diff`: reading runs."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.text import Text

from fissure._cli.audit.trust import judge_trust
from fissure._cli.options import add_shared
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
_MOST_ROWS = 12


def configure_report(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_shared(parser, "run")
    add("--format", choices=FORMATS, help="by default from FILE's suffix, or md with no FILE")
    add("--out", type=Path, metavar="FILE", help="in place of standard output")
    add_shared(parser, "--by")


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
    else:
        write_file(out, data)
        say(f"Wrote {out}. {report.headline}", stderr=True)
    return 0


def configure_diff(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help="the earlier run file")
    parser.add_argument("new", type=Path, metavar="NEW", help="made with  fissure run --from OLD")
    add_shared(parser, "--by", "--json", "--top")


def diff_command(args: argparse.Namespace) -> int:
    with json_only(args.json) as emit:
        figures = compare(args.old, args.new, args.by)
        emit(figures)
        if not args.json:
            _print(figures, args)
    return 1 if figures["bug_totals"]["new"] else 0


def _print(figures: Mapping[str, Any], args: argparse.Namespace) -> None:
    top = max(args.top, 0)
    for state in STATES:
        if bugs := [bug for bug in figures["bugs"] if bug["state"] == state]:
            # Only the first few are shown, and one with no pattern may be the gravest.
            bugs.sort(key=lambda bug: -SEVERITIES.index(bug["severity"]))
            say(f"{in_words(state)} ({len(bugs):,})", _STYLES[state])
            for bug in bugs[:top]:
                say(f"  {bug['id']}  {', '.join(bug['rules'])}  {bug['title']}")
                say(f"{'':14}{bug['detail']}", "dim")
            if more := len(bugs[top:]):
                say(f"  … and {more:,} more. --top N shows more.", "dim")
            say("")
    if strays := figures["strays"]:
        say(f"not counted: no pattern, and not shown to be more frequent ({len(strays):,})", "dim")
        for bug in sorted(strays, key=lambda bug: -len(bug["findings"]))[:top]:
            say(f"  {bug['id']}  {bug['rule']}  {bug['title']}", "dim")
        say("")
    say("Their findings:", "dim")
    tables = {"rule": figures["rules"], "category": figures["categories"]}
    for name, rows in (*tables.items(), *figures["slices"].items()):
        is_wanted = name in ("rule", *args.by)
        if len(rows) > 1 or (rows and is_wanted):
            _print_table(name, rows, len(rows) if is_wanted else _MOST_ROWS)
    told = ", ".join(f"{n:,} {state.replace('_', ' ')}" for state, n in figures["totals"].items())
    say(f"Findings: {told}.")
    told = ", ".join(f"{n:,} {in_words(state)}" for state, n in figures["bug_totals"].items())
    say(f"Bugs: {told}.")
    say(verdict_on_runs(figures), "bold")
    if not figures["retested"] and any(not f["study"] for f in figures["not_retested"]):
        retest = for_shell("fissure", "run", "CONFIG", "--from", args.old)
        say(f"Absence from a new search is not a fix. Retest with:  {retest}")


def _print_table(name: str, rows: Mapping[str, Mapping[str, int]], most: int) -> None:
    table = plain_table(name, *map(in_words, STATES))
    for value, counts in list(rows.items())[:most]:
        cells = (Text(f"{counts[s]:,}", _STYLES[s] if counts[s] else "dim") for s in STATES)
        table.add_row(Text(shown(value)), *cells)
    console().print(table)
    if len(rows) > most:
        say(f"… and {len(rows) - most:,} more. --by {name} shows all.", "dim")
    say("")
