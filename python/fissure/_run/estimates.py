"""What a run's results say beyond themselves: how often each rule is broken, and what as many
calls again would find."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from fissure._stats.intervals import Estimate, wilson
from fissure._types.edits import mode_of
from fissure._types.errors import InputError
from fissure._types.findings import Evaluation
from fissure._types.results import Result, first_seen


def rates_of(draws: Iterable[Evaluation]) -> dict[str, dict[str, dict[str, Any]]]:
    """By rule and mode, over the draws that put the rule in play, with 95% intervals.

    The search seeks failures out, so only its blind draws can say.
    It fixes how many draws are attacks, so a rate over both modes would describe nobody.
    """
    counts = Counter(
        (rule, mode_of(draw.edits), verdict.status)
        for draw in draws
        for rule, verdict in draw.verdicts.items()
    )
    rates: dict[str, dict[str, dict[str, Any]]] = {}
    for rule, mode in sorted({key[:2] for key in counts if key[2] in ("pass", "fail")}):
        failed = counts[rule, mode, "fail"]
        tried = failed + counts[rule, mode, "pass"]
        low, high = wilson(failed, tried)
        figures = {"failed": failed, "tried": tried, "low": round(low, 4), "high": round(high, 4)}
        rates.setdefault(rule, {})[mode] = figures
    return rates


def confirmed_bugs(result: Result) -> list[int]:
    """The calls that had been made when each first showed."""
    return first_seen((bug for bug in result.bugs if bug.status == "confirmed"), result.findings)


def forecast(curve: Sequence[int], calls: int) -> Estimate:
    """New bugs in the next `calls`, after a first `calls` gave `curve`.

    They differ widely in how easily they are found, so each doubling tends to yield a steady
    multiple of the one before. That multiple is read from the last two, and shrunk towards 1.
    """
    quarter, half = bisect_right(curve, calls / 4), bisect_right(curve, calls / 2)
    earlier, latest = half - quarter, len(curve) - half
    expected = (latest + 0.5) * min(2.0, ((latest + 3) / (earlier + 3)) ** 0.7)
    spread = 2 * math.sqrt(3 * expected + (0.25 * expected) ** 2) + 1
    return Estimate(expected, max(0.0, expected - spread), expected + spread)


def forecast_run(result: Result) -> tuple[int, Estimate]:
    """The run's confirmed bugs, and the forecast. Only calls spent on variants are counted."""
    curve, seeds = confirmed_bugs(result), result.seeds
    if result.stopped == "exhausted":
        return len(curve), Estimate(0.0, 0.0, 0.0)
    if (variants := result.calls["target"] - seeds) < seeds:
        raise InputError(
            f"The run tried {max(variants, 0):,} variants of {seeds:,} seeds, too few for a "
            "forecast. Give it more with  fissure resume RUN --calls N"
        )
    return len(curve), forecast([at - seeds for at in curve if at > seeds], variants)
