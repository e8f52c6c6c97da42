"""`fissure bench`."""

from __future__ import annotations

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from fissure._cli.benchmarks.catalogue import INSIDES, PLANTED, REAL, SYNTHETIC, load_task
from fissure._cli.benchmarks.comparison import COUNTED, Comparison, plot
from fissure._cli.benchmarks.task import Task, WholeRuns
from fissure._cli.terminal import console, json_only
from fissure._config import load_job
from fissure._reports.wording import counted, for_shell, shown
from fissure._run.forecast import forecast_run
from fissure._run.runfile import RunFile
from fissure._search.engine import STRATEGIES
from fissure._types.errors import InputError, Stop, import_extra, require_known

_MADE_UP = (*PLANTED, *SYNTHETIC)


def _count(text: str) -> int:
    if not text.strip().isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"`{text}` is not a whole number above 0")
    return int(text)


def configure_bench(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tasks",
        nargs="*",
        metavar="TASK",
        help=f"a config of yours; a real task ({', '.join(REAL)}); or a synthetic one "
        f"({', '.join(_MADE_UP)}), which are the default",
    )
    parser.add_argument(
        "--strategies",
        type=lambda text: [name.strip() for name in text.split(",")],
        default=["mcts", "random"],
        metavar="A,B",
        help=f"any of {', '.join(STRATEGIES)}, or all; on minilm also {', '.join(INSIDES)}",
    )
    parser.add_argument(
        "--budgets",
        type=lambda text: sorted(set(map(_count, text.split(",")))),
        metavar="N,M",
        help="calls (17 a planted bug, 10 a seed, or the config's)",
    )
    parser.add_argument("--repeats", type=_count, default=3, metavar="N", help="runs of each (3)")
    parser.add_argument(
        "--reach",
        type=_count,
        metavar="N",
        help="let `random` go on to N times the budget, to match `mcts` (6; 1 on a config)",
    )
    parser.add_argument("--in-flight", type=_count, metavar="N", help="on a bundled task (1)")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="holds banking77 and squad_dev")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the curves, as PNG or SVG")
    parser.add_argument(
        "--forecast", type=Path, metavar="RUN", help="what twice its budget would find"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FOLDER", help="for a config's run files (runs/bench-TIME)"
    )
    parser.add_argument("--yes", action="store_true", help="make the paid calls without asking")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def bench_command(args: argparse.Namespace) -> int:
    with json_only(args.json) as emit:
        out, log = console(stderr=args.json), console(stderr=True)
        if args.forecast:
            emit(_forecast(args.forecast, out))
            return 0
        if args.plot:
            import_extra("matplotlib", "bench")
            if args.plot.suffix not in (".png", ".svg", ".pdf") or not args.plot.parent.is_dir():
                raise InputError(f"{args.plot}: give a .png, .svg or .pdf in a folder that exists.")
        comparisons = [_comparison(name, args, log) for name in args.tasks or _MADE_UP]
        _agree_on_cost(comparisons, args.yes, log)
        summaries = []
        for comparison in comparisons:
            _run(comparison, log)
            summaries.append({**comparison.summary(), "synthetic": comparison.name in _MADE_UP})
            summaries[-1]["run_files"] = list(map(str, _kept(comparison)))
            _print(out, summaries[-1])
        if args.plot:
            plot(comparisons, args.plot)
        emit({"version": 1, "tasks": summaries})
    return 0


def _run(comparison: Comparison, log: Console) -> None:
    """Runs that were paid for are shown, even if the rest never come."""
    try:
        comparison.run(lambda line: log.print(shown(line), style="dim"))
    except (KeyboardInterrupt, Stop):
        for (strategy, budget), curves in comparison.curves.items():
            if found := ", ".join(str(len(curve)) for curve in curves):
                log.print(f"Finished runs of {strategy}, {budget:,} calls, found: {found}.")
        raise
    finally:
        if kept := _kept(comparison):
            command = for_shell("fissure", "report", kept[0], "--out", "report.html")
            runs = f"{counted(len(kept), 'run file')} in {kept[0].parent}"
            log.print(shown(f"Saved {runs}. Read one's bugs with:  {command}"), soft_wrap=True)


def _kept(comparison: Comparison) -> list[Path]:
    return comparison.task.kept if isinstance(comparison.task, WholeRuns) else []


def _is_bundled(name: str) -> bool:
    return name in _MADE_UP or name in REAL or not (Path(name).suffix or Path(name).is_file())


def _comparison(name: str, args: argparse.Namespace, log: Console) -> Comparison:
    listed = (STRATEGIES if each == "all" else [each] for each in args.strategies)
    strategies = list(dict.fromkeys(strategy for names in listed for strategy in names))
    known = [*STRATEGIES, *(INSIDES if name == "minilm" else ())]
    for strategy in strategies:
        require_known(f"`{name}` has no strategy", strategy, known)
    task: Task | WholeRuns
    if _is_bundled(name):
        task = load_task(name, args.data)
    else:
        job = load_job(name)
        # Findings are what is measured, so they cannot be capped. Caps on spending hold.
        job = replace(job, budget=replace(job.budget, findings=None))
        if caps := [cap for cap in ("tokens", "dollars", "seconds") if getattr(job.budget, cap)]:
            log.print(
                f"{shown(name)}: each run also stops at the config's cap on {' or '.join(caps)}. "
                "If that comes before its calls are spent, the curve is falsely flat from there."
            )
        folder = args.out or Path("runs", time.strftime("bench-%Y-%m-%d-%H%M%S"))
        saved = folder / Path(name).stem
        task = WholeRuns(job=lambda _: job, usual_budget=job.budget.calls, saved_as=saved)
    if args.in_flight and name in PLANTED:
        task = PLANTED[name].task(args.in_flight)
    elif args.in_flight:
        if not isinstance(task, Task):
            raise InputError(f"`{name}` has a concurrency of its own, so --in-flight cannot apply.")
        task = replace(task, in_flight=args.in_flight)
    reach = args.reach or (6 if task.anytime else 1)
    return Comparison(
        name, task, strategies, args.budgets or [task.usual_budget], args.repeats, reach
    )


def _agree_on_cost(comparisons: list[Comparison], agreed: bool, log: Console) -> None:
    paid = sum(each.most_calls for each in comparisons if not _is_bundled(each.name))
    if not paid:
        calls = sum(each.most_calls for each in comparisons)
        log.print(f"No paid calls: up to {calls:,} calls to apps that run on this machine.")
        return
    log.print(f"This makes up to {paid:,} paid calls to your target, and has each reply judged.")
    if agreed:
        return
    if not sys.stdin.isatty():
        raise InputError("Nothing was sent. Add --yes to make those calls.")
    if log.input("Go ahead? (y/n) ").strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was sent.")


def _estimate(row: dict[str, Any], sign: str = "") -> str:
    band = "" if row["low"] is None else f" [{row['low']:{sign}.1f}, {row['high']:{sign}.1f}]"
    return f"{row['mean']:{sign}.1f}{band}"


def _print(out: Console, summary: dict[str, Any]) -> None:
    runs = counted(summary["repeats"], "run")
    kind = ", synthetic" if summary["synthetic"] else ""
    out.print(f"\n{shown(summary['task'])} ({runs}{kind})", style="bold")
    table = Table(
        "strategy", "calls", f"{COUNTED[summary['counts']]} [95%]", box=None, pad_edge=False
    )
    for row in summary["rows"]:
        table.add_row(row["strategy"], f"{row['calls']:,}", _estimate(row))
    out.print(table)
    if lead := summary.get("lead"):
        out.print(f"{lead['strategy']} less {lead['over']}, paired: {_estimate(lead, '+')}.")
    if match := summary.get("random_to_match"):
        calls, lead = match["calls"], summary["lead"]["strategy"]
        told = f"To match, random needs {calls:,} calls ({match['ratio']:.1f}× the budget)."
        if not match["matched"]:
            told = f"random had not matched that in {calls:,} calls, and was not run further"
            told += " (see --reach)."
        out.print(f"{told} {lead} had found that many by call {match['lead_calls']:,}.")
    if summary["repeats"] == 2:
        out.print("Two runs say little about the spread. For firmer intervals, raise --repeats.")
    advice = summary["recommended"]
    why = "the curve is flat from there" if advice["flattened"] else "the curve has not flattened"
    if not any(row["mean"] for row in summary["rows"]):
        why = "nothing was found (a run first sends each seed unchanged)"
    out.print(f"Recommended budget: {advice['calls']:,} calls, as {why}.")


def _forecast(path: Path, out: Console) -> dict[str, Any]:
    with RunFile.open(path) as run:
        result = run.result()
        (found, more), calls = forecast_run(run, result), result.calls["target"]
        counts = "bugs" if run.settings().aim == "bugs" else "failures"
    out.print(
        f"{calls:,} calls found {found:,} {COUNTED[counts]}. As many again would find "
        f"about {more.value:.{int(more.value < 1)}f} more ({more.low:.0f} to {more.high:.0f})."
    )
    gain = {"mean": more.value, "low": more.low, "high": more.high}
    return {"version": 1, "calls": calls, "counts": counts, "found": found, "doubling_adds": gain}
