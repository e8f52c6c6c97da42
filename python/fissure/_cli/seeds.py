"""`fissure seeds`."""

from __future__ import annotations

import argparse
from pathlib import Path

from fissure._cli.terminal import console
from fissure._logs import draw_seeds, write_seeds
from fissure._logs.drawing import SUFFIXES
from fissure._reports.wording import shown
from fissure._types.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("logs", nargs="+", type=Path, metavar="LOG", help="chat logs or OpenTelemetry spans")
    add("--out", type=Path, required=True, metavar="SEEDS", help="a .jsonl or .csv file")
    add("--size", type=int, default=50, metavar="N", help="the most seeds to keep (50)")
    add("--turns", type=int, metavar="N", help="cut conversations after the user's first N turns")
    add("--overwrite", action="store_true", help="replace SEEDS if it exists")


def main(args: argparse.Namespace) -> int:
    for name in ("size", "turns"):
        if (value := getattr(args, name)) is not None and value < 1:
            raise InputError(f"--{name} must be 1 or more, not {value}.")
    if args.out.suffix.lower() not in SUFFIXES:
        raise InputError(f"--out must end in {' or '.join(SUFFIXES)}, and {args.out} does not.")
    if args.out.resolve() in [log.resolve() for log in args.logs]:
        raise InputError(f"--out would replace {args.out}, one of the logs.")
    if args.out.exists() and not args.overwrite:
        raise InputError(f"{args.out} exists. Choose another name, or pass --overwrite.")
    drawn = draw_seeds(args.logs, args.size, args.turns)
    write_seeds(drawn.seeds, args.out)
    for warning in drawn.warnings:
        console(stderr=True).print(f"Warning: {shown(warning)}", style="yellow", soft_wrap=True)
    masked = drawn.masked
    console().print(
        f"{shown(str(args.out))}: {len(drawn.seeds):,} seeds from {drawn.requests:,} requests, "
        f"{drawn.distinct:,} of them distinct.\n"
        f"Masked: emails {masked['email']:,}, phone numbers {masked['phone']:,}, card numbers "
        f"{masked['card']:,}. Names and addresses are not: read the file before you share it.",
        soft_wrap=True,
    )
    return 0
