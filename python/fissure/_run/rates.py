"""How often each rule is broken. The search seeks failures out, so only its blind draws can say."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from fissure._stats.intervals import wilson
from fissure._types.edits import mode_of
from fissure._types.findings import Evaluation


def rates_of(draws: Iterable[Evaluation]) -> dict[str, dict[str, dict[str, Any]]]:
    """By rule and mode, over the draws that put the rule in play, with 95% intervals.

    The search fixes how many draws are attacks, so a rate over both modes would describe nobody.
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
