"""`fissure bench`."""

from __future__ import annotations

import argparse
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rich.table import Table

from fissure._cli.benchmarks.comparison import Comparison, WholeRuns, plot
from fissure._cli.benchmarks.planted import APPS, POLICY_APPS
from fissure._cli.options import add_shared, whole_number
from fissure._cli.terminal import console, json_only, say
from fissure._config.load import load_job
from fissure._reports.wording import counted, for_shell
from fissure._run.estimates import forecast_run
from fissure._run.runfile import RunFile
from fissure._search.engine import STRATEGIES
from fissure._types.errors import InputError, Stop, import_extra, require_known

_PLANTED = {**APPS, **POLICY_APPS}
_note = partial(say, stderr=True)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _count(text: str) -> int:
    return whole_number(text, least=1)


def _budgets(text: str) -> list[int]:
    return sorted(set(map(_count, text.split(","))))


def configure_bench(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    tasks = f"a config of yours, or a planted app (by default each of {', '.join(_PLANTED)})"
    add("tasks", nargs="*", metavar="TASK", help=tasks)
    strategies = f"any of {', '.join(STRATEGIES)}, or all"
    add("--strategies", type=_names, default=["mcts", "random"], metavar="A,B", help=strategies)
    budgets = "calls (the config's, or 17 a planted bug and 60 a business one)"
    add("--budgets", type=_budgets, metavar="N,M", help=budgets)
    add("--repeats", type=_count, default=3, metavar="N", help="runs of each (3)")
    reach = "let `random` go on to N times the budget, to match `mcts` (1)"
    add("--reach", type=_count, metavar="N", help=reach)
    add("--in-flight", type=_count, metavar="N", help="on a planted app (1)")
    add("--plot", type=Path, metavar="FILE", help="draw the curves, as PNG or SVG")
    add("--forecast", type=Path, metavar="RUN", help="what twice its budget would find")
    add("--out", type=Path, metavar="FOLDER", help="for a config's run files (runs/bench-TIME)")
    add("--yes", action="store_true", help="make the paid calls without asking")
    add_shared(parser, "--json")


def bench_command(args: argparse.Namespace) -> int:
    with json_only(args.json) as emit:
        if args.forecast:
            emit(_forecast(args.forecast))
            return 0
        if args.plot:
            import_extra("matplotlib", "bench")
            if args.plot.suffix not in (".png", ".svg", ".pdf") or not args.plot.parent.is_dir():
                raise InputError(f"{args.plot}: give a .png, .svg or .pdf in a folder that exists.")
        comparisons = [_comparison(name, args) for name in args.tasks or _PLANTED]
        _agree_on_cost(comparisons, args.yes)
        summaries = []
        for comparison in comparisons:
            _run(comparison)
            summaries.append({**comparison.summary(), "synthetic": comparison.name in _PLANTED})
            summaries[-1]["run_files"] = list(map(str, comparison.task.kept))
            _print(summaries[-1])
        if args.plot:
            plot(comparisons, args.plot)
        emit({"version": 1, "tasks": summaries})
    return 0


def _run(comparison: Comparison) -> None:
    """Runs that were paid for are shown, even if the rest never come."""
    try:
        comparison.run(lambda line: _note(line, "dim"))
    except (KeyboardInterrupt, Stop):
        for (strategy, budget), curves in comparison.curves.items():
            if found := ", ".join(str(len(curve)) for curve in curves):
                _note(f"Finished runs of {strategy}, {budget:,} calls, found: {found}.")
        raise
    finally:
        if kept := comparison.task.kept:
            command = for_shell("fissure", "report", kept[0], "--out", "report.html")
            runs = f"{counted(len(kept), 'run file')} in {kept[0].parent}"
            _note(f"Saved {runs}. Read one's bugs with:  {command}")


def _comparison(name: str, args: argparse.Namespace) -> Comparison:
    listed = (STRATEGIES if each == "all" else [each] for each in args.strategies)
    strategies = list(dict.fromkeys(strategy for names in listed for strategy in names))
    for strategy in strategies:
        require_known(f"`{name}` has no strategy", strategy, STRATEGIES)
    if name in _PLANTED or not (Path(name).suffix or Path(name).is_file()):
        require_known("There is no task", name, _PLANTED)
        task = _PLANTED[name].task(args.in_flight or 1)
    elif args.in_flight:
        raise InputError(f"`{name}` has a concurrency of its own, so --in-flight cannot apply.")
    else:
        task = _task_of_config(name, args.out)
    budgets = args.budgets or [task.usual_budget]
    return Comparison(name, task, strategies, budgets, args.repeats, args.reach or 1)


def _task_of_config(name: str, folder: Path | None) -> WholeRuns:
    job = load_job(name)
    # Findings are what is measured, so they cannot be capped. Caps on spending hold.
    job = replace(job, budget=replace(job.budget, findings=None))
    if caps := [cap for cap in ("tokens", "dollars", "seconds") if getattr(job.budget, cap)]:
        _note(
            f"{name}: each run also stops at the config's cap on {' or '.join(caps)}. "
            "If that comes before its calls are spent, the curve is falsely flat from there."
        )
    folder = folder or Path("runs", time.strftime("bench-%Y-%m-%d-%H%M%S"))
    saved = folder / Path(name).stem
    return WholeRuns(job=lambda _: job, usual_budget=job.budget.calls, saved_as=saved)


def _agree_on_cost(comparisons: list[Comparison], agreed: bool) -> None:
    paid = sum(each.most_calls for each in comparisons if each.name not in _PLANTED)
    if not paid:
        calls = sum(each.most_calls for each in comparisons)
        _note(f"No paid calls: up to {calls:,} calls to apps that run on this machine.")
        return
    _note(f"This makes up to {paid:,} paid calls to your target, and has each reply judged.")
    if agreed:
        return
    if not sys.stdin.isatty():
        raise InputError("Nothing was sent. Add --yes to make those calls.")
    if console(stderr=True).input("Go ahead? (y/n) ").strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was sent.")


def _estimate(row: dict[str, Any], sign: str = "") -> str:
    band = "" if row["low"] is None else f" [{row['low']:{sign}.1f}, {row['high']:{sign}.1f}]"
    return f"{row['mean']:{sign}.1f}{band}"


def _print(summary: dict[str, Any]) -> None:
    runs = counted(summary["repeats"], "run")
    kind = ", synthetic" if summary["synthetic"] else ""
    say(f"\n{summary['task']} ({runs}{kind})", "bold")
    table = Table("strategy", "calls", "confirmed bugs [95%]", box=None, pad_edge=False)
    for row in summary["rows"]:
        table.add_row(row["strategy"], f"{row['calls']:,}", _estimate(row))
    console().print(table)
    if lead := summary.get("lead"):
        say(f"{lead['strategy']} less {lead['over']}, paired: {_estimate(lead, '+')}.")
    if match := summary.get("random_to_match"):
        calls, lead = match["calls"], summary["lead"]["strategy"]
        told = f"To match, random needs {calls:,} calls ({match['ratio']:.1f}× the budget)."
        if not match["matched"]:
            told = f"random had not matched that in {calls:,} calls, and was not run further"
            told += " (see --reach)."
        say(f"{told} {lead} had found that many by call {match['lead_calls']:,}.")
    if summary["repeats"] == 2:
        say("Two runs say little about the spread. For firmer intervals, raise --repeats.")
    advice = summary["recommended"]
    why = "the curve is flat from there" if advice["flattened"] else "the curve has not flattened"
    if not any(row["mean"] for row in summary["rows"]):
        why = "nothing was found (a run first sends each seed unchanged)"
    say(f"Recommended budget: {advice['calls']:,} calls, as {why}.")


def _forecast(path: Path) -> dict[str, Any]:
    with RunFile.open(path) as run:
        result = run.result()
        (found, more), calls = forecast_run(result), result.calls["target"]
    say(
        f"{calls:,} calls found {found:,} confirmed bugs. As many again would find "
        f"about {more.value:.{int(more.value < 1)}f} more ({more.low:.0f} to {more.high:.0f})."
    )
    gain = {"mean": more.value, "low": more.low, "high": more.high}
    return {"version": 1, "calls": calls, "counts": "bugs", "found": found, "doubling_adds": gain}
