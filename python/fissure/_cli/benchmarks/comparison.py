"""Whole runs of one job, under strategies and budgets side by side."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Any

from fissure._run.estimates import confirmed_bugs
from fissure._run.runner import Run, raise_if_stopped
from fissure._search.search import engine_of
from fissure._stats.intervals import mean_with_interval
from fissure._types.errors import EndpointStopped, import_extra
from fissure._types.job import Job
from fissure._types.results import Result

# A curve has flattened once the second half of the calls adds less than this share.
_FLAT = 0.1
# A curve says when each bug first showed, and the last must still be narrowed down and tested.
_TO_CONFIRM = 1.25
_POINTS = 60
# The calls made when each bug was first seen, in order.
Curve = list[int]


@dataclass(frozen=True, kw_only=True)
class WholeRuns:
    """A job run as `fissure run` would, with confirming and shrinking on the same budget.

    `job` is given the repeat's number. Confirmed bugs are counted, unless `true_bugs` is an app's
    oracle. `tuning` overrides constants of the core, for ablations.
    """

    job: Callable[[int], Job]
    usual_budget: int
    true_bugs: Callable[[Result], Curve] = confirmed_bugs
    tuning: Mapping[str, float] | None = None
    # How the names of its run files begin, if they are kept, and those written so far.
    saved_as: Path | None = None
    kept: list[Path] = field(default_factory=list)

    def run(self, strategy: str, budget: int, repeat: int) -> Curve:
        return self.true_bugs(self.result(strategy, budget, repeat))

    def result(self, strategy: str, budget: int, repeat: int) -> Result:
        job = self.job(repeat)
        settings = replace(job.search, strategy=strategy, random_seed=repeat)
        job = replace(job, search=settings, budget=replace(job.budget, calls=budget), studies=())
        stem = f"{self.saved_as}-{strategy}-{budget}-{repeat + 1}"
        paths = (Path(f"{stem}{f'-{again}' * bool(again)}.fissure") for again in count())
        path = self.saved_as and next(path for path in paths if not path.exists())
        with Run.start(job, path) as run:
            self.kept.extend([path] if path else [])
            engine_of(run.search).tune(self.tuning or {})
            result = run.wait()
        raise_if_stopped(result)
        if result.exit_status == 3:
            warnings = " ".join(result.warnings)
            raise EndpointStopped(f"Too little got a verdict to compare. {warnings}")
        return result


@dataclass
class Comparison:
    """`random` runs on for up to `reach` times the largest budget, to see when it catches up."""

    name: str
    task: WholeRuns
    strategies: Sequence[str]
    budgets: Sequence[int]
    repeats: int
    reach: int = 1
    # For each strategy and the budget that it ran to, a curve for each repeat.
    curves: dict[tuple[str, int], list[Curve]] = field(default_factory=dict)

    def plan(self) -> list[tuple[str, int]]:
        """Each budget has runs of its own, because a run shares out the calls that it has."""
        runs = [(strategy, calls) for strategy in self.strategies for calls in sorted(self.budgets)]
        if self.reach > 1 and {"mcts", "random"} <= set(self.strategies):
            runs.append(("random", max(self.budgets) * self.reach))
        return runs

    @property
    def most_calls(self) -> int:
        return self.repeats * sum(budget for _, budget in self.plan())

    def run(self, starting: Callable[[str], None]) -> None:
        for strategy, budget in self.plan():
            done = self.curves.setdefault((strategy, budget), [])
            for repeat in range(len(done), self.repeats):
                starting(f"{self.name}: {strategy}, {budget:,} calls, run {repeat + 1}")
                done.append(self.task.run(strategy, budget, repeat))

    def found(self, strategy: str, calls: float, of_runs_to: int = 0) -> list[int]:
        """What each repeat found within `calls`, from the shortest runs that show it."""
        budget = min(b for s, b in self.curves if s == strategy and b >= max(calls, of_runs_to))
        return [bisect_right(curve, calls) for curve in self.curves[strategy, budget]]

    def calls_to_find(self, strategy: str, bugs: float) -> int | None:
        """The fewest calls at which the strategy's mean reaches `bugs`."""
        for budget in sorted(b for s, b in self.curves if s == strategy):
            curves = self.curves[strategy, budget]
            pooled = sorted(at for curve in curves for at in curve)
            needed = max(1, round(bugs * len(curves)))
            if len(pooled) >= needed:
                return pooled[needed - 1]
        return None

    def summary(self) -> dict[str, Any]:
        top, lead = max(self.budgets), "mcts" if "mcts" in self.strategies else self.strategies[0]
        summary: dict[str, Any] = {
            "task": self.name,
            "counts": "bugs",
            "repeats": self.repeats,
            "rows": [
                {"strategy": strategy, "calls": calls, "runs": runs, **_interval(runs, least=0.0)}
                for strategy in self.strategies
                for calls in sorted(self.budgets)
                for runs in [self.found(strategy, calls)]
            ],
        }
        ours = self.found(lead, top)
        if rivals := [strategy for strategy in self.strategies if strategy != lead]:
            best = max(rivals, key=lambda strategy: fmean(self.found(strategy, top)))
            gaps = [a - b for a, b in zip(ours, self.found(best, top), strict=True)]
            summary["lead"] = {"strategy": lead, "over": best, **_interval(gaps)}
        if "random" in rivals and any(ours):
            matched_at = self.calls_to_find("random", fmean(ours))
            calls = matched_at or max(b for s, b in self.curves if s == "random")
            summary["random_to_match"] = {
                "calls": calls,
                "ratio": calls / top,
                "matched": matched_at is not None,
                "lead_calls": self.calls_to_find(lead, fmean(ours)),
            }
        summary["recommended"] = self._recommended(lead, top)
        return summary

    def _recommended(self, strategy: str, top: int) -> dict[str, Any]:
        found = fmean(self.found(strategy, top))
        half = fmean(self.found(strategy, top / 2, top))
        if not found or found - half >= _FLAT * found:
            return {"calls": 2 * top, "flattened": False}
        enough = self.calls_to_find(strategy, (1 - _FLAT / 2) * found) or top
        return {"calls": min(top, math.ceil(enough * _TO_CONFIRM)), "flattened": True}


def _interval(values: Sequence[int], least: float = -math.inf) -> dict[str, float | None]:
    if len(values) < 2:
        return {"mean": float(values[0]), "low": None, "high": None}
    mean, low, high = mean_with_interval(values)
    return {"mean": mean, "low": max(low, least), "high": high}


def plot(comparisons: Sequence[Comparison], path: Path) -> None:
    """A panel for each task: the mean over repeats, in its 95% band."""
    columns = min(len(comparisons), 3)
    rows = -(-len(comparisons) // columns)
    figure = import_extra("matplotlib.figure", "bench").Figure(
        figsize=(4.6 * columns, 3.3 * rows), layout="constrained"
    )
    for place, comparison in enumerate(comparisons, 1):
        axes, top = figure.add_subplot(rows, columns, place), max(comparison.budgets)
        calls = [top * step / _POINTS for step in range(_POINTS + 1)]
        for strategy in comparison.strategies:
            found = [comparison.found(strategy, at, top) for at in calls]
            width = 2.5 if strategy == "mcts" else 1.2
            (line,) = axes.plot(calls, [*map(fmean, found)], label=strategy, linewidth=width)
            if comparison.repeats > 1:
                _, low, high = zip(*map(mean_with_interval, found), strict=True)
                axes.fill_between(calls, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
        axes.set_title(comparison.name, parse_math=False)
        axes.set(xlabel="calls", ylabel="confirmed bugs", xlim=(0, top))
        axes.set_ylim(bottom=0)
        axes.spines[["top", "right"]].set_visible(False)
        if place == 1:
            axes.legend(frameon=False, fontsize="small")
    figure.savefig(path, dpi=100)
