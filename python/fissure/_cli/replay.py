"""`fissure replay`."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from rich.text import Text

from fissure._cli.options import CAPS, add_shared, capped, require_apart
from fissure._cli.terminal import console, json_only, say, warn, watching
from fissure._config.load import load_job
from fissure._reports.example import print_finding
from fissure._reports.verdicts import cost, in_a_sentence
from fissure._reports.wording import counted, for_shell, shown
from fissure._run.suites.gate import LEAST_REPEATS, Baseline, read_baseline
from fissure._run.suites.replaying import Replayed, renewal_advice, replay
from fissure._run.suites.suitefile import cases_and_warnings, is_run_file
from fissure._types.errors import InputError
from fissure._types.findings import in_turns
from fissure._types.results import overall
from fissure._types.rules import SEVERITIES

_MOST_LINES = 12
_STYLES = {"fail": "red", "no_verdict": "yellow", "fixed": "yellow"}
_VERDICTS = {
    0: ("Passed.", "bold green"),
    1: ("Failed.", "bold red"),
    3: ("Inconclusive.", "bold yellow"),
    130: ("Interrupted.", "bold yellow"),
}


def configure_replay(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_shared(parser, "config")
    add("suite", type=Path, metavar="SUITE", help="a suite, or a run file for its findings")
    add_shared(parser, "--only", help="just this case; repeatable")
    add("--repeats", type=int, default=1, metavar="N", help="times to send each case (1)")
    since = "fail only on a worsening since this replay (its --out or --json)"
    add("--baseline", type=Path, metavar="FILE", help=since)
    add("--fail-on", choices=SEVERITIES, default="low", help="the least severity that fails (low)")
    leaks = "a prompt of the app's, to check for leaked cases; repeatable"
    add("--prompt", type=Path, action="append", default=[], metavar="FILE", help=leaks)
    add_shared(parser, "--out", help="keep the replay in this run file")
    add_shared(parser, "--overwrite", *CAPS, "--json", "--top")


def replay_command(args: argparse.Namespace) -> int:
    if args.config.suffix in (".jsonl", ".fissure") and args.suite.suffix in (".yaml", ".yml"):
        swapped = for_shell("fissure", "replay", args.suite, args.config)
        raise InputError(f"The config comes first:  {swapped}")
    if not args.suite.exists():
        make = for_shell("fissure", "export", "RUN", "--out", args.suite)
        raise InputError(f"{args.suite}: no such file. Make it from a run with  {make}")
    cases, warnings = cases_and_warnings(args.suite, args.only, to_replay=True)
    if not cases:
        why = " ".join(warnings) or "`fissure export` adds some."
        raise InputError(f"{args.suite} holds no case to replay. {why}")
    require_apart(args.out, [args.suite], "the file being replayed")
    if args.baseline and args.json and _is_emptied_for_output(args.baseline):
        # To stop here would leave the user with no baseline at all.
        warnings.append(
            f"`>` emptied {args.baseline} before it could be read, so nothing was compared. "
            "This replay is the new baseline."
        )
        args.baseline = None
    baseline = read_baseline(args.baseline) if args.baseline else None
    with json_only(args.json) as emit:
        job = capped(load_job(args.config), args)
        with watching() as watch:
            replayed = replay(
                job,
                cases,
                repeats=args.repeats,
                baseline=baseline,
                renewal=renewal(args.config, args.suite, baseline, args.repeats),
                fail_on=args.fail_on,
                prompts=args.prompt,
                warnings=warnings,
                out=args.out,
                overwrite=args.overwrite,
                watch=watch,
            )
        _print(replayed, max(args.top, 0), baseline is not None)
        emit(replayed.result.summary())
    return replayed.exit_status


def _is_emptied_for_output(path: Path) -> bool:
    try:
        return os.path.samestat(found := path.stat(), os.fstat(1)) and not found.st_size
    except OSError:
        return False


def renewal(config: Path, suite: Path, baseline: Baseline | None, repeats: int) -> str:
    """The command that writes the baseline anew, in its form and with repeats enough.

    A search that served as one is kept.
    """
    if baseline is None:
        return ""
    had = min((counts.tried for counts in baseline.tallies), default=0)
    words = "fissure", "replay", config, suite, "--repeats", max(repeats, had, LEAST_REPEATS)
    if not baseline.is_replay:
        new = for_shell(baseline.path.with_suffix(".baseline.json"))
        return f"{for_shell(*words, '--json')} > {new}  # and use that as --baseline"
    if is_run_file(baseline.path):
        return for_shell(*words, "--out", baseline.path, "--overwrite")
    return f"{for_shell(*words, '--json')} > {for_shell(baseline.path)}"


def _print(replayed: Replayed, top: int, has_baseline: bool) -> None:
    out, result, figures = console(), replayed.result, replayed.result.studies["replay"]
    failed = [outcome for outcome in replayed.outcomes if outcome.status == "fail"]
    failed.sort(key=lambda outcome: -SEVERITIES.index(outcome.findings[0].severity))
    # One case of each bug comes before a second of any.
    failed = in_turns(failed, lambda o: (o.findings[0].rule, o.case.origin.get("title")))
    for number, outcome in enumerate(failed[:top], 1):
        print_finding(out, number, outcome.findings[0], str(outcome.case.origin.get("title", "")))
    out.print()
    for row in figures["rows"][:_MOST_LINES]:
        status = (f"{row['status'].replace('_', ' '):<10}", _STYLES.get(row["status"], "dim"))
        detail = " ".join(row["detail"].split())[:300]
        out.print(Text.assemble(status, shown(f"  {row['id']}  {detail}")), soft_wrap=True)
    if (more := len(figures["rows"]) - _MOST_LINES) > 0:
        out.print(f"… and {more:,} more. --json lists them all.", style="dim")
    warn(result.warnings)
    stop = "" if result.stopped == "complete" else f" {shown(result.reason)}"
    out.print(f"{cost(result)}{stop}")
    fixed, is_open = figures["counts"]["fixed"], figures["counts"]["no_verdict"]
    if has_baseline and (failed or not is_open) and result.stopped == "complete":
        where = counted(len(failed), "failing case"), f"{counted(fixed, 'case')} fixed"
        out.print(in_a_sentence(overall(bool(failed), fixed > len(failed)), *where))
    verdict, style = _VERDICTS[replayed.exit_status]
    say(f"{verdict} {figures['summary']}", style)
    if "renew" in figures:
        say(renewal_advice(figures["renew"]), "yellow")
    elif "if_mended" in figures:
        say(figures["if_mended"])
