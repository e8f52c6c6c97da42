"""`fissure diff`."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fissure._cli.running import add_output_options
from fissure._cli.terminal import console, json_only
from fissure._reports.diff import STATES, compare
from fissure._reports.wording import shown

_STYLES = {"fixed": "green", "new": "red", "persisting": "yellow", "not_retested": "dim"}
_MOST_ROWS = 12


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help="the earlier run file")
    parser.add_argument("new", type=Path, metavar="NEW", help="made with  fissure run --from OLD")
    parser.add_argument(
        "--by", action="append", default=[], metavar="FIELD", help="slice by this seed field"
    )
    add_output_options(parser)


def main(args: argparse.Namespace) -> int:
    with json_only(args.json) as emit:
        figures = compare(args.old, args.new, args.by)
        emit(figures)
        if not args.json:
            _print(console(), figures, args)
    return 0


def _print(out: Console, figures: Mapping[str, Any], args: argparse.Namespace) -> None:
    for state in STATES:
        if findings := figures[state]:
            out.print(f"{state.replace('_', ' ')} ({len(findings):,})", style=_STYLES[state])
            for each in findings[: max(args.top, 0)]:
                out.print(shown(f"  {each['id']}  {each['rule']}  {each['input']!r:.120}"))
                out.print(shown(f"{'':14}{each['detail']}"), style="dim", soft_wrap=True)
            out.print()
    tables = {"rule": figures["rules"], "category": figures["categories"]}
    for name, rows in (*tables.items(), *figures["slices"].items()):
        if len(rows) > 1 or (rows and name in ("rule", *args.by)):
            _print_table(out, name, rows, _MOST_ROWS if name not in ("rule", *args.by) else None)
    told = ", ".join(f"{n:,} {state.replace('_', ' ')}" for state, n in figures["totals"].items())
    out.print(f"{told}.", style="bold")
    if not figures["retested"] and any(not f["study"] for f in figures["not_retested"]):
        out.print(
            "Absence from a new search is not a fix. Retest with:  "
            f"fissure run CONFIG --from {shown(shlex.quote(str(args.old)))}",
            soft_wrap=True,
        )


def _print_table(
    out: Console, name: str, rows: Mapping[str, Mapping[str, int]], most: int | None
) -> None:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column(Text(shown(name)), overflow="fold")
    for state in STATES:
        table.add_column(state.replace("_", " "), justify="right")
    for value, counts in list(rows.items())[:most]:
        cells = (Text(f"{counts[s]:,}", _STYLES[s] if counts[s] else "dim") for s in STATES)
        table.add_row(Text(shown(value)), *cells)
    out.print(table)
    if most and len(rows) > most:
        out.print(shown(f"… and {len(rows) - most:,} more. --by {name} shows all."), style="dim")
    out.print()
