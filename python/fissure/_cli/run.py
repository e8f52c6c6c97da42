"""`fissure run`, `resume`, `score` and `demo`: four ways to open a run and see it through."""

from __future__ import annotations

import argparse
import time
from dataclasses import asdict, replace
from pathlib import Path

from fissure._cli.running import add_cap_options, add_output_options, caps_of, see_through
from fissure._cli.setup.checking import previews
from fissure._cli.terminal import console, json_only, say
from fissure._config.load import load_job
from fissure._demo import CONFIG
from fissure._reports.wording import shown
from fissure._run.opening import config_of
from fissure._run.runfile import RunFile
from fissure._run.runner import Run
from fissure._types.errors import InputError
from fissure._types.job import Job


def configure_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config", nargs="?", type=Path, default=Path("fissure.yaml"), metavar="CONFIG"
    )
    parser.add_argument("--out", type=Path, metavar="RUN", help="the run file (runs/TIME.fissure)")
    parser.add_argument("--overwrite", action="store_true", help="replace RUN if it exists")
    parser.add_argument("--random-seed", type=int, metavar="N", help="in place of the config's")
    parser.add_argument(
        "--from",
        dest="earlier",
        type=Path,
        metavar="OLD",
        help="first retest this run's findings and their neighbourhoods",
    )
    parser.add_argument(
        "--against",
        type=Path,
        metavar="CONFIG",
        help="find where the target is worse than this one's",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="print requests (--top of each kind), and send none"
    )
    add_cap_options(parser)
    add_output_options(parser, summary=True)


def job_of(args: argparse.Namespace) -> Job:
    job = load_job(args.config, args.against)
    if args.random_seed is not None:
        job = replace(job, search=replace(job.search, random_seed=args.random_seed))
    return replace(job, budget=replace(job.budget, **caps_of(args)))


def retesting(job: Job, earlier: Path) -> Job:
    from fissure._run.suites.retesting import retest_study

    return replace(job, against=None, studies=(retest_study(earlier, job), *job.studies))


def _new_path() -> Path:
    stamp = time.strftime("%Y-%m-%d-%H%M%S")
    names = (f"{stamp}-{n}" if n else stamp for n in range(1000))
    return next(path for name in names if not (path := Path(f"runs/{name}.fissure")).exists())


def run_command(args: argparse.Namespace) -> int:
    if args.dry_run:
        return _dry_run(args)
    out = args.out or _new_path()
    if args.earlier and args.against:
        raise InputError("--from retests one target, and --against compares two. Choose one.")
    if args.earlier and args.earlier.resolve() == out.resolve():
        raise InputError(f"{out} is the run to retest. Give --out another name.")

    def start() -> Run:
        job = retesting(job_of(args), args.earlier) if args.earlier else job_of(args)
        return Run.start(job, out, overwrite=args.overwrite, retests=args.earlier)

    return see_through(args, start)


def _dry_run(args: argparse.Namespace) -> int:
    with json_only(args.json) as emit:
        requests = previews(job_of(args), max(args.top, 1))
        screen = console(stderr=args.json)
        for request in requests:
            made_by = " + ".join(request.operators) or "unchanged"
            screen.print(shown(f"# seed {request.seed_id}, {made_by}"), style="dim")
            screen.print(shown(request.request), end="\n\n", soft_wrap=True)
        screen.print("Nothing was sent. Edits that need a model are not shown.")
        emit({"version": 1, "dry_run": True, "requests": [asdict(r) for r in requests]})
    return 0


def configure_resume(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--config", type=Path, help="the run's config, if it has moved")
    parser.add_argument(
        "--against", type=Path, metavar="CONFIG", help="the same for the old target's"
    )
    parser.add_argument(
        "--allow-changed-target",
        action="store_true",
        help="go on although the target's model, prompt or request has changed",
    )
    add_cap_options(parser)
    add_output_options(parser, summary=True)


def resume_command(args: argparse.Namespace) -> int:
    def reopen() -> Run:
        with RunFile.open(args.run) as run:
            retests, finished = run.meta("retests"), run.meta("studies", {})
            config, old = args.config or config_of(run), args.against or run.config("old_config")
            customers = any(seed.max_turns for seed in run.seeds)
        say(f"Resuming with the config {config}", stderr=True)
        job = load_job(config, old, customers)
        if retests and retests["study"] not in finished:
            job = retesting(job, Path(retests["run"]))
        return Run.resume(job, args.run, caps_of(args), args.allow_changed_target)

    return see_through(args, reopen)


def configure_score(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG")
    parser.add_argument("source", type=Path, metavar="SOURCE", help="a run file or a chat log")
    parser.add_argument("--out", type=Path, metavar="RUN", help="the run file (runs/TIME.fissure)")
    parser.add_argument("--overwrite", action="store_true", help="replace RUN if it exists")
    add_cap_options(parser)
    add_output_options(parser, summary=True)


def score_command(args: argparse.Namespace) -> int:
    from fissure._run.suites.rescoring import scoring_job

    out = args.out or _new_path()
    if args.source.resolve() == out.resolve():
        raise InputError(f"{out} is what is to be scored. Give --out another name.")

    def start() -> Run:
        job = scoring_job(args.config, args.source)
        job = replace(job, budget=replace(job.budget, **caps_of(args)))
        return Run.start(job, out, overwrite=args.overwrite, search=False)

    return see_through(args, start)


def configure_demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="RUN", help="keep the run in this file")
    parser.add_argument("--overwrite", action="store_true", help="replace RUN if it exists")
    add_output_options(parser, summary=True)


def demo_command(args: argparse.Namespace) -> int:
    console(stderr=True).print(
        "Searching a small bank assistant (an FAQ and a loan calculator). It answers every seed "
        "correctly as written."
    )
    return see_through(
        args, lambda: Run.start(load_job(CONFIG), args.out, overwrite=args.overwrite)
    )
