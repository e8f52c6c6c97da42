"""`fissure run`, `resume`, `score` and `demo`: four ways to open a run and see it through."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fissure._cli.options import CAPS, SUMMARY, add_shared, capped, caps_of, require_apart
from fissure._cli.setup.checking import previews
from fissure._cli.terminal import console, json_only, say, watching
from fissure._config.load import load_job
from fissure._demo import CONFIG
from fissure._reports.summary import print_summary
from fissure._run.opening import config_of
from fissure._run.runfile import RunFile
from fissure._run.runner import Run
from fissure._types.endpoints import Unset
from fissure._types.errors import InputError
from fissure._types.job import Job


def configure_run(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_shared(parser, "config", nargs="?", default=Path("fissure.yaml"))
    add_shared(parser, "--out", "--overwrite")
    add("--random-seed", type=int, metavar="N", help="in place of the config's")
    retest = "first retest this run's findings and their neighbourhoods"
    add("--from", dest="earlier", type=Path, metavar="OLD", help=retest)
    add_shared(parser, "--against", help="find where the target is worse than this one's")
    add("--dry-run", action="store_true", help="print requests (--top of each kind), and send none")
    add_shared(parser, *CAPS, *SUMMARY)


def _see_through(args: argparse.Namespace, open_run: Callable[[], Run]) -> int:
    """`open_run` imports the app, which may print, so it is called under the guard of `--json`."""
    with json_only(args.json) as emit:
        with open_run() as run, watching() as watch:
            result = run.wait(watch)
        top = None if isinstance(args.top, Unset) else max(args.top, 0)
        print_summary(console(), result, top, args.verbose, vars(args).get("earlier"))
        emit(result.summary())
    return result.exit_status


def _job_of(args: argparse.Namespace) -> Job:
    job = capped(load_job(args.config, args.against), args)
    if args.random_seed is None:
        return job
    return replace(job, search=replace(job.search, random_seed=args.random_seed))


def _retesting(job: Job, earlier: Path) -> Job:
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
    require_apart(out, [args.earlier], "the run to retest")

    def start() -> Run:
        job = _retesting(_job_of(args), args.earlier) if args.earlier else _job_of(args)
        return Run.start(job, out, overwrite=args.overwrite, retests=args.earlier)

    return _see_through(args, start)


def _dry_run(args: argparse.Namespace) -> int:
    with json_only(args.json) as emit:
        requests = previews(_job_of(args), max(args.top, 1))
        for request in requests:
            made_by = " + ".join(request["operators"]) or "unchanged"
            say(f"# seed {request['seed_id']}, {made_by}", "dim")
            say(f"{request['request']}\n")
        say("Nothing was sent. Edits that need a model are not shown.")
        emit({"version": 1, "dry_run": True, "requests": requests})
    return 0


def configure_resume(parser: argparse.ArgumentParser) -> None:
    add_shared(parser, "run", "--config")
    add_shared(parser, "--against", help="the same for the old target's")
    changed = "go on although the target's model, prompt or request has changed"
    parser.add_argument("--allow-changed-target", action="store_true", help=changed)
    add_shared(parser, *CAPS, *SUMMARY)


def resume_command(args: argparse.Namespace) -> int:
    def reopen() -> Run:
        with RunFile.open(args.run) as run:
            retests, finished = run.meta("retests"), run.meta("studies", {})
            config, old = args.config or config_of(run), args.against or run.config("old_config")
            customers = any(seed.max_turns for seed in run.seeds)
        say(f"Resuming with the config {config}", stderr=True)
        job = load_job(config, old, customers)
        if retests and retests["study"] not in finished:
            job = _retesting(job, Path(retests["run"]))
        return Run.resume(job, args.run, caps_of(args), args.allow_changed_target)

    return _see_through(args, reopen)


def configure_score(parser: argparse.ArgumentParser) -> None:
    add_shared(parser, "config")
    parser.add_argument("source", type=Path, metavar="SOURCE", help="a run file or a chat log")
    add_shared(parser, "--out", "--overwrite", *CAPS, *SUMMARY)


def score_command(args: argparse.Namespace) -> int:
    from fissure._run.suites.rescoring import scoring_job

    out = args.out or _new_path()
    require_apart(out, [args.source], "which is to be scored")

    def start() -> Run:
        job = capped(scoring_job(args.config, args.source), args)
        return Run.start(job, out, overwrite=args.overwrite, search=False)

    return _see_through(args, start)


def configure_demo(parser: argparse.ArgumentParser) -> None:
    add_shared(parser, "--out", help="keep the run in this file")
    add_shared(parser, "--overwrite", *SUMMARY)


def demo_command(args: argparse.Namespace) -> int:
    app = "a small bank assistant (an FAQ and a loan calculator)"
    say(f"Searching {app}. It answers every seed correctly as written.", stderr=True)
    job = load_job(CONFIG)
    return _see_through(args, lambda: Run.start(job, args.out, overwrite=args.overwrite))
