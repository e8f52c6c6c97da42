"""`fissure resume`."""

from __future__ import annotations

import argparse
from pathlib import Path

from fissure._cli.run import retesting
from fissure._cli.running import add_cap_options, add_output_options, caps_of, see_through
from fissure._cli.terminal import console
from fissure._config import load_job
from fissure._reports.wording import shown
from fissure._run.opening import config_of
from fissure._run.runfile import RunFile
from fissure._run.runner import Run


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--config", type=Path, help="the run's config, if it has moved")
    parser.add_argument(
        "--allow-changed-target",
        action="store_true",
        help="go on although the target's model, prompt or request has changed",
    )
    add_cap_options(parser)
    add_output_options(parser)


def main(args: argparse.Namespace) -> int:
    def reopen() -> Run:
        with RunFile.open(args.run) as run:
            retests, finished = run.meta("retests"), run.meta("studies", {})
            config = args.config or config_of(run)
        console(stderr=True).print(shown(f"Resuming with the config {config}"), soft_wrap=True)
        job = load_job(config)
        if retests and retests["study"] not in finished:
            job = retesting(job, Path(retests["run"]))
        return Run.resume(job, args.run, caps_of(args), args.allow_changed_target)

    return see_through(args, reopen)
