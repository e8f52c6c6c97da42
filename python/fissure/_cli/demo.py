"""`fissure demo`."""

from __future__ import annotations

import argparse
from pathlib import Path

from fissure._cli.running import add_output_options, see_through
from fissure._cli.terminal import console
from fissure._config import load_job
from fissure._demo import CONFIG
from fissure._run.runner import Run


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="RUN", help="keep the run in this file")
    parser.add_argument("--overwrite", action="store_true", help="replace RUN if it exists")
    add_output_options(parser)


def main(args: argparse.Namespace) -> int:
    console(stderr=True).print(
        "Searching a small bank assistant (an FAQ and a loan calculator). It answers every seed "
        "correctly as written."
    )
    return see_through(
        args, lambda: Run.start(load_job(CONFIG), args.out, overwrite=args.overwrite)
    )
