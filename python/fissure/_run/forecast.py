"""What as many calls again would find."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence

from fissure._run.runfile import RunFile
from fissure._stats.intervals import Estimate
from fissure._types.errors import InputError
from fissure._types.findings import Result, first_seen


def confirmed_bugs(result: Result) -> list[int]:
    """The calls that had been made when each first showed."""
    return first_seen((bug for bug in result.bugs if bug.status == "confirmed"), result.findings)


def forecast(curve: Sequence[int], calls: int, unbroken: float = math.inf) -> Estimate:
    """New bugs or broken pairs in the next `calls`, after a first `calls` gave `curve`.

    They differ widely in how easily they are found, so each doubling tends to yield a steady
    multiple of the one before. That multiple is read from the last two, and shrunk towards 1.
    """
    quarter, half = bisect_right(curve, calls / 4), bisect_right(curve, calls / 2)
    earlier, latest = half - quarter, len(curve) - half
    multiple = min(2.0, ((latest + 3) / (earlier + 3)) ** 0.7)
    expected = (latest + 0.5) * multiple
    # There are only so many pairs left, and they are the harder ones.
    expected /= 1 + expected / (2 * unbroken) if unbroken else math.inf
    spread = 2 * math.sqrt(3 * expected + (0.25 * expected) ** 2) + 1
    return Estimate(
        min(expected, unbroken), max(0.0, expected - spread), min(expected + spread, unbroken)
    )


def forecast_run(run: RunFile, result: Result) -> tuple[int, Estimate]:
    """The run's confirmed bugs, or under `aim: seeds` its broken pairs, and the forecast."""
    if run.settings().aim == "seeds":
        return _forecast_pairs(run, result)
    curve, calls = confirmed_bugs(result), result.calls["target"] - len(run.seeds)
    if result.stopped == "exhausted":
        return len(curve), Estimate(0.0, 0.0, 0.0)
    _require_variants(calls, run)
    searched = [at - len(run.seeds) for at in curve if at > len(run.seeds)]
    return len(curve), forecast(searched, calls)


def _require_variants(variants: int, run: RunFile) -> None:
    if variants < len(run.seeds):
        raise InputError(
            f"The run tried {max(variants, 0):,} variants of {len(run.seeds):,} seeds, too few "
            "for a forecast. Give it more with  fissure resume RUN --calls N"
        )


def _forecast_pairs(run: RunFile, result: Result) -> tuple[int, Estimate]:
    """Only calls spent on variants are counted."""
    believed = {(f.seed_id, f.rule) for f in result.findings if f.counts and not f.study}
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
    if not unbroken or result.stopped == "exhausted":
        return len(believed), Estimate(0.0, 0.0, 0.0)
    _require_variants(variants, run)
    curve = [at for at in first.values() if at is not None]
    return len(believed), forecast(curve, variants, unbroken)
