"""`fissure run`."""

from __future__ import annotations

import argparse
import time
from dataclasses import replace
from pathlib import Path

from fissure._cli.running import add_cap_options, add_output_options, caps_of, see_through
from fissure._config import load_job
from fissure._run.runner import Run
from fissure._types.job import Job


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config", nargs="?", type=Path, default=Path("fissure.yaml"), metavar="CONFIG"
    )
    parser.add_argument("--out", type=Path, metavar="RUN", help="the run file (runs/TIME.fissure)")
    parser.add_argument("--overwrite", action="store_true", help="replace RUN if it exists")
    parser.add_argument("--random-seed", type=int, metavar="N", help="in place of the config's")
    add_cap_options(parser)
    add_output_options(parser)


def job_of(args: argparse.Namespace) -> Job:
    job = load_job(args.config)
    if args.random_seed is not None:
        job = replace(job, search=replace(job.search, random_seed=args.random_seed))
    return replace(job, budget=replace(job.budget, **caps_of(args)))


def _new_path() -> Path:
    stamp = time.strftime("%Y-%m-%d-%H%M%S")
    names = (f"{stamp}-{n}" if n else stamp for n in range(1000))
    return next(path for name in names if not (path := Path(f"runs/{name}.fissure")).exists())


def main(args: argparse.Namespace) -> int:
    out = args.out or _new_path()
    return see_through(args, lambda: Run.start(job_of(args), out, overwrite=args.overwrite))
