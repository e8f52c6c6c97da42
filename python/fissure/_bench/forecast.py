"""What doubling a finished run's budget would find."""

from __future__ import annotations

import math
from bisect import bisect_right

from fissure._bench.task import Curve
from fissure._run.runfile import RunFile
from fissure._stats.intervals import Estimate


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
    believed = {(f.seed_id, f.rule) for f in run.findings() if f.counts}
    curve: dict[tuple[str, str], int] = {}
    variants = 0
    for evaluation in run.evaluations():
        if evaluation.purpose in ("search", "unguided"):
            variants += 1
            for rule in evaluation.verdicts:
                pair = evaluation.seed.id, rule
                if evaluation.status(rule) == "fail" and pair in believed:
                    curve.setdefault(pair, variants)
    unbroken = max(0, len(run.seeds) * len(run.rules()) - len(believed))
    return len(believed), forecast(list(curve.values()), variants, unbroken)
