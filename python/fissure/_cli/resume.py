"""`fissure resume`."""

from __future__ import annotations

import argparse
from pathlib import Path

from fissure._cli.run import retesting
from fissure._cli.running import add_cap_options, add_output_options, caps_of, see_through
from fissure._config import load_job
from fissure._run.runfile import RunFile, config_of
from fissure._run.runner import Run


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--config", type=Path, help="the run's config, if it has moved")
    add_cap_options(parser)
    add_output_options(parser)


def main(args: argparse.Namespace) -> int:
    def reopen() -> Run:
        job = load_job(args.config or config_of(args.run))
        with RunFile.open(args.run) as run:
            retests, finished = run.meta("retests"), run.meta("studies", {})
        if retests and retests["study"] not in finished:
            job = retesting(job, Path(retests["run"]))
        return Run.resume(job, args.run, caps_of(args))

    return see_through(args, reopen)
