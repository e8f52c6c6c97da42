"""`fissure check`."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from textwrap import shorten

import anyio
from rich.text import Text

from fissure._cli.options import add_shared
from fissure._cli.setup.checking import Checkup, check
from fissure._cli.setup.costs import Cost
from fissure._cli.terminal import console, json_only, say, warn
from fissure._config.load import load_job
from fissure._reports.wording import clock, counted, for_shell, money, shown
from fissure._types.cases import Case, Seed
from fissure._types.errors import cut_short
from fissure._types.records import plain

_Row = tuple[str, ...]
_LONGEST_CELL, _LONGEST_EARLIER = 200, 50


def configure_check(parser: argparse.ArgumentParser) -> None:
    add_shared(parser, "config", nargs="?", default=Path("fissure.yaml"))
    add_shared(parser, "--against", help="check this one's target too")
    add_shared(parser, "--json")


def check_command(args: argparse.Namespace) -> int:
    with json_only(args.json) as emit:
        checkup = anyio.run(check, load_job(args.config, args.against))
        _print(checkup)
        if checkup.problems:
            say("Not ready: mend the problems above.", "bold red")
        else:
            against = ("--against", args.against) if args.against else ()
            say(f"Ready. Next:  {for_shell('fissure', 'run', args.config, *against)}", "bold green")
        emit(checkup.summary())
    return 3 if checkup.problems else 0


def _print(checkup: Checkup) -> None:
    read = plain(replace(checkup.reply, data=None, history=(), journey=()))
    if "latency" in read:
        read["latency"] = f"{read['latency']:.3g} s"
    sections: dict[str, Iterable[_Row]] = {
        f"Seeds: {len(checkup.job.seeds):,}": map(_seed_row, checkup.first_seeds),
        "Variants": (
            (v.seed_id, _said(v.case), " + ".join(edit.operator for edit in v.edits))
            for v in checkup.variants
        ),
        "Calls made": [
            *((c.role, f"{c.replies}/{c.calls} answered", c.model or "") for c in checkup.spent),
            *(("trials", _amounts(c), c.model or "", "kept for the run") for c in checkup.trials),
        ],
        f"Read from the reply to seed {checkup.seed.id}": ((k, str(v)) for k, v in read.items()),
        "Verdicts": ((rule, str(v.status), v.reason) for rule, v in checkup.verdicts.items()),
        "Conversations": ((name, p.status, p.reason) for name, p in checkup.proofs.items()),
        "The policy, or system prompt, goes to these too. To keep it back:  policy: false": (
            (each["role"], each["model"], each["host"]) for each in checkup.shown_the_policy
        ),
        "A whole run, judging by these calls": _forecast_rows(checkup),
    }
    for title, rows in sections.items():
        if cells := [list(map(_cell, row)) for row in rows]:
            say(title, "bold")
            width = max(len(row[0]) for row in cells)
            for first, second, *notes in cells:
                note = "  ".join(f"({note})" for note in notes if note)
                line = Text.assemble(f"  {first:{width}}  {second}  ", (note, "dim"))
                line.rstrip()
                console().print(line, soft_wrap=True)
            say("")
    warn(checkup.warnings)
    for problem in checkup.problems:
        say(f"Problem: {problem}", "red")


def _cell(text: str) -> str:
    return cut_short(shown(text).replace("\n", " "), _LONGEST_CELL)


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


def _forecast_rows(checkup: Checkup) -> Iterator[_Row]:
    if (likely := checkup.forecast) is None:
        return
    yield from ((cost.role, _amounts(cost), cost.model or "") for cost in likely.endpoints)
    unknown = "unknown: an endpoint has no `price`, or reports no usage"
    besides = "besides the trials above" * bool(checkup.trials)
    yield "cost", unknown if likely.dollars is None else f"about {money(likely.dollars)}", besides
    yield "time", f"about {clock(max(likely.seconds, 1))}"


def _amounts(cost: Cost) -> str:
    tokens = f", {cost.tokens:,} tokens" if cost.tokens else ""
    dollars = "" if cost.dollars is None else f", {money(cost.dollars)}"
    return f"{counted(int(cost.calls), 'call')}{tokens}{dollars}"
