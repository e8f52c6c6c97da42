"""`fissure check`."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from textwrap import shorten

import anyio
from rich.console import Console
from rich.text import Text

from fissure._cli.setup.checking import Checkup, Forecast, check
from fissure._cli.terminal import console, json_only
from fissure._config.load import load_job
from fissure._reports.wording import clock, for_shell, shown
from fissure._types.cases import Case, Seed
from fissure._types.records import plain

_Row = tuple[str, ...]
_LONGEST_CELL, _LONGEST_EARLIER = 200, 50


def configure_check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config", nargs="?", type=Path, default=Path("fissure.yaml"), metavar="CONFIG"
    )
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object; all else goes to standard error"
    )


def check_command(args: argparse.Namespace) -> int:
    with json_only(args.json) as emit:
        checkup = anyio.run(check, load_job(args.config))
        screen = console(stderr=args.json)
        _print(screen, checkup)
        if checkup.problems:
            screen.print("Not ready: mend the problems above.", style="bold red")
        else:
            command = shown(f"fissure run {for_shell(args.config)}")
            screen.print(f"Ready. Next:  {command}", style="bold green", soft_wrap=True)
        emit(checkup.summary())
    return 3 if checkup.problems else 0


def _print(screen: Console, checkup: Checkup) -> None:
    read = plain(replace(checkup.reply, data=None, history=()))
    if "latency" in read:
        read["latency"] = f"{read['latency']:.3g} s"
    sections: dict[str, Iterable[_Row]] = {
        f"Seeds: {len(checkup.job.seeds):,}": map(_seed_row, checkup.first_seeds),
        "Variants": (
            (v.seed_id, _said(v.case), " + ".join(edit.operator for edit in v.edits))
            for v in checkup.variants
        ),
        "Calls made": [
            *(
                (use.role, f"{use.replies}/{use.calls} answered", use.model or "")
                for use in checkup.meter.uses.values()
            ),
            *[("trials", f"{checkup.trial_calls:,}", "kept for the run")]
            * bool(checkup.trial_calls),
        ],
        f"Read from the reply to seed {checkup.seed.id}": ((k, str(v)) for k, v in read.items()),
        "Verdicts": ((rule, str(v.status), v.reason) for rule, v in checkup.verdicts.items()),
        "Conversations": ((name, p.status, p.reason) for name, p in checkup.proofs.items()),
        "A whole run, judging by these calls": _forecast_rows(checkup.forecast),
    }
    for title, rows in sections.items():
        if cells := [list(map(_cell, row)) for row in rows]:
            screen.print(shown(title), style="bold")
            width = max(len(row[0]) for row in cells)
            for first, second, *notes in cells:
                note = "  ".join(f"({note})" for note in notes if note)
                line = Text.assemble(f"  {first:{width}}  {second}  ", (note, "dim"))
                line.rstrip()
                screen.print(line, soft_wrap=True)
            screen.print()
    for warning in checkup.warnings:
        screen.print(f"Warning: {shown(warning)}", style="yellow", soft_wrap=True)
    for problem in checkup.problems:
        screen.print(f"Problem: {shown(problem)}", style="red", soft_wrap=True)


def _cell(text: str) -> str:
    text = shown(text).replace("\n", " ")
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"


def _said(case: Case) -> str:
    """Earlier turns are cut short, to leave room for the last."""
    turns = [message.content for message in case.messages if message.role == "user"]
    earlier = (shorten(turn, _LONGEST_EARLIER, placeholder="…") for turn in turns[-3:-1])
    return " → ".join((*earlier, case.text))


def _seed_row(seed: Seed) -> _Row:
    turns = Case.of(seed).turns
    facts = [
        *([f"{turns} turns"] if turns > 1 else []),
        *([f"{len(seed.documents)} documents"] if seed.documents else []),
        *(["audio"] if seed.audio else []),
        *(f"{name}: {value}" for name, value in seed.fields.items()),
    ]
    return seed.id, _said(Case.of(seed)), ", ".join(facts)


def _forecast_rows(likely: Forecast | None) -> Iterator[_Row]:
    if likely is None:
        return
    yield "calls", ", ".join(f"{count:,} {role}" for role, count in likely.calls.items())
    if likely.tokens is not None:
        yield "tokens", f"about {likely.tokens:,}"
    unknown = "unknown: an endpoint has no `price`, or reports no usage"
    dollars = likely.dollars
    yield "cost", unknown if dollars is None else f"about ${dollars:,.{2 if dollars >= 1 else 4}f}"
    yield "time", f"about {clock(max(likely.seconds, 1))}"
