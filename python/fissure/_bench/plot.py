"""Discovery curves as a picture."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from fissure._bench.comparison import Comparison
from fissure._stats.intervals import mean_with_interval
from fissure._types.errors import import_extra

_POINTS = 60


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
            budget = min(b for s, b in comparison.curves if s == strategy and b >= top)
            curves = comparison.curves[strategy, budget]
            found = [[bisect_right(curve, at) for curve in curves] for at in calls]
            width = 2.5 if strategy == "mcts" else 1.2
            (line,) = axes.plot(calls, [*map(fmean, found)], label=strategy, linewidth=width)
            if comparison.repeats > 1:
                _, low, high = zip(*map(mean_with_interval, found), strict=True)
                axes.fill_between(calls, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
        axes.set_title(comparison.name, parse_math=False)
        axes.set(xlabel="calls", ylabel="distinct failures", xlim=(0, top))
        axes.set_ylim(bottom=0)
        axes.spines[["top", "right"]].set_visible(False)
        if place == 1:
            axes.legend(frameon=False, fontsize="small")
    figure.savefig(path, dpi=100)
