"""What doubling a finished run's budget would find."""

from __future__ import annotations

import math
from bisect import bisect_right

from fissure._bench.task import Curve
from fissure._run.runfile import RunFile
from fissure._stats.intervals import Estimate
from fissure._types.errors import InputError


def forecast(curve: Curve, calls: int, unbroken: int) -> Estimate:
    """New distinct failures in the next `calls` variants, after a first `calls` gave `curve`.

    Pairs differ widely in how easily they break, so each doubling tends to yield a steady multiple
    of the one before. That multiple is read from the last two, and shrunk towards 1.
    """
    quarter, half = bisect_right(curve, calls / 4), bisect_right(curve, calls / 2)
    earlier, latest = half - quarter, len(curve) - half
    multiple = min(2.0, ((latest + 3) / (earlier + 3)) ** 0.7)
    expected = (latest + 0.5) * multiple
    # There are only so many pairs left, and they are the harder ones.
    expected *= unbroken / (unbroken + expected / 2)
    spread = 2 * math.sqrt(3 * expected + (0.25 * expected) ** 2) + 1
    return Estimate(
        min(expected, unbroken), max(0.0, expected - spread), min(expected + spread, unbroken)
    )


def forecast_run(run: RunFile) -> tuple[int, Estimate]:
    """The run's distinct failures, and the forecast. Only calls spent on variants are counted."""
    believed = {(f.seed_id, f.rule) for f in run.findings() if f.counts and not f.study}
    # A pair that failed before any variant did was not found by the search, so says nothing of it.
    first: dict[tuple[str, str], int | None] = {}
    variants = 0
    for evaluation in run.evaluations():
        searched = evaluation.purpose in ("search", "unguided")
        variants += searched
        for rule in evaluation.verdicts:
            pair = evaluation.seed.id, rule
            if evaluation.status(rule) == "fail" and pair in believed:
                first.setdefault(pair, variants if searched else None)
    unbroken = max(0, len(run.seeds) * len(run.rules()) - len(believed))
    if not unbroken or run.result().stopped == "exhausted":
        return len(believed), Estimate(0.0, 0.0, 0.0)
    if variants < len(run.seeds):
        raise InputError(
            f"The run tried {variants:,} variants of {len(run.seeds):,} seeds, too few for a "
            "forecast. Give it more with  fissure resume RUN --calls N"
        )
    curve = [at for at in first.values() if at is not None]
    return len(believed), forecast(curve, variants, unbroken)
