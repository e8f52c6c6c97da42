"""`fissure export`."""

from __future__ import annotations

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import get_args

from fissure._cli.options import add_shared
from fissure._cli.terminal import say, warn
from fissure._files.logs.drawing import draw_seeds
from fissure._files.seeds import SeedFile, read_seeds
from fissure._files.writing import locked
from fissure._reports.wording import counted
from fissure._run.suites.passing import passing_cases, still_wanted
from fissure._run.suites.suitefile import (
    SuiteCase,
    Waiver,
    case_from_production,
    cases_and_warnings,
    grown,
    is_run_file,
    read_date,
    read_suite,
    require_ids,
    write_suite,
)
from fissure._types.cases import Seed
from fissure._types.edits import Mode
from fissure._types.errors import InputError

_MOST_LOGGED = 500
_PATIENCE = 60


def configure_export(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", type=Path, metavar="RUN", help="a run file, or another suite to merge")
    add("--out", type=Path, required=True, metavar="SUITE", help="made if it does not exist")
    add_shared(parser, "--only", help="just this finding, or this bug's best; repeatable")
    add("--passing", action="store_true", help="also add the seeds and some variants that passed")
    add = parser.add_argument_group("adding a failure from production").add_argument
    add("--text", action="append", default=[], help="what the user said; repeat for each turn")
    add("--log", type=Path, metavar="FILE", help="a chat log or OpenTelemetry spans")
    add("--seeds", type=Path, metavar="FILE", help="inputs with their fields, as in a seed file")
    add("--rule", help="the id of the rule that was broken")
    add("--field", action="append", default=[], metavar="NAME=VALUE", help="a seed field")
    add("--mode", choices=get_args(Mode), default="fuzz")
    add = parser.add_argument_group("letting a case fail for a while").add_argument
    add("--waive", action="append", default=[], metavar="ID", help="repeatable")
    add("--reason", help="why it may fail")
    add("--until", metavar="YYYY-MM-DD", help="the last day on which it may")
    add("--unwaive", action="append", default=[], metavar="ID", help="end a waiver now")


def export_command(args: argparse.Namespace) -> int:
    if not (args.run or args.text or args.log or args.seeds or args.waive or args.unwaive):
        raise InputError("Nothing to export. Give a run file, --text, --log, --seeds or --waive.")
    if is_run_file(args.out):
        raise InputError(f"{args.out} is a run file. --out names the suite, such as suite.jsonl.")
    waiver = _waiver(args)
    if args.passing and not (args.run and is_run_file(args.run)):
        raise InputError("--passing adds cases that passed in a run. Name the run file.")
    if args.only and not args.run:
        raise InputError("--only chooses among the findings of a run. Name the run file.")
    offered, notes = cases_and_warnings(args.run, args.only) if args.run else ([], [])
    seeds, variants = passing_cases(args.run) if args.passing else ([], [])
    offered += seeds + _from_production(args)
    with locked(args.out, _PATIENCE):
        suite = read_suite(args.out) if args.out.exists() else []
        offered += (variants := still_wanted(variants, suite))
        cases = grown(suite, offered)
        added = cases[len(suite) :]
        require_ids(args.waive + args.unwaive, [case.id for case in cases], args.out)
        waivers = {**dict.fromkeys(args.unwaive), **dict.fromkeys(args.waive, waiver)}
        cases = [replace(case, waiver=waivers.get(case.id, case.waiver)) for case in cases]
        if cases != suite or not args.out.exists():
            write_suite(args.out, cases)
    if args.passing:
        notes.append(
            f"{counted(len(seeds), 'seed')} passed unchanged, and "
            f"{counted(len(variants), 'variant')} that passed will guard the rules' edges."
        )
    if args.text or args.log or args.seeds:
        notes += (f"Added {case.id}: {case.case.text!r:.100}" for case in added[:20])
    bugs = Counter((c.origin["bug"], c.origin.get("title")) for c in added if "bug" in c.origin)
    notes[:0] = (
        f"{title} ({counted(count, 'case')})" for (_, title), count in bugs.most_common(20)
    )
    notes.append(
        f"{args.out}: {len(added):,} added, {len(offered) - len(added):,} already there, "
        f"{len(cases):,} in all, {sum(case.waived for case in cases):,} waived."
    )
    say("\n".join(notes))
    return 0


def _from_production(args: argparse.Namespace) -> list[SuiteCase]:
    if not (args.text or args.log or args.seeds):
        if args.rule or args.field:
            raise InputError("--rule and --field describe what --text, --log or --seeds gives.")
        return []
    if not (rule := (args.rule or "").strip()):
        raise InputError("Name the rule that was broken, as the config has it:  --rule ID")
    fields = {}
    for pair in args.field:
        name, equals, fields[name] = pair.partition("=")
        if not (name and equals):
            raise InputError(f"--field takes NAME=VALUE, not `{pair}`.")
    given: list[tuple[Seed, Path | None]] = []
    if args.text:
        given.append((Seed.of({"input": args.text}), None))
    if args.log:
        given += ((seed, args.log) for seed in _logged(args.log))
    if args.seeds:
        given += ((seed, args.seeds) for seed in read_seeds(SeedFile(path=args.seeds))[0])
    return [
        case_from_production(replace(seed, fields={**seed.fields, **fields}), rule, args.mode, log)
        for seed, log in given
    ]


def _logged(log: Path) -> list[Seed]:
    """Each distinct conversation, with emails, phone and card numbers masked."""
    drawn = draw_seeds([log], _MOST_LOGGED)
    if drawn.distinct > _MOST_LOGGED:
        raise InputError(
            f"{log} holds {drawn.distinct:,} conversations, and each would become a case. Keep "
            f"those that failed, at most {_MOST_LOGGED}, or draw seeds with  fissure seeds."
        )
    warn(drawn.warnings, stderr=True)
    return [replace(Seed.of(record), fields={}) for record in drawn.seeds]


def _waiver(args: argparse.Namespace) -> Waiver | None:
    given = (args.waive, (args.reason or "").strip(), args.until)
    if not any(given):
        return None
    if not all(given):
        raise InputError('A waiver needs all three:  --waive ID --reason "..." --until 2030-01-31')
    waiver = Waiver(args.reason.strip(), read_date(args.until))
    if waiver.expired:
        raise InputError(f"--until {waiver.until} has already passed.")
    return waiver
