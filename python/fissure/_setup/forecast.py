"""What a whole run is likely to use, judging by a few trial calls."""

from __future__ import annotations

import math
from dataclasses import dataclass

from fissure._calls.meter import Use
from fissure._types.drafts import CostlyOperator
from fissure._types.job import Job


@dataclass(frozen=True, slots=True)
class Forecast:
    """For the whole budget of calls. `ends_by` names another cap that would come first."""

    calls: dict[str, int]
    tokens: int | None
    dollars: float | None
    seconds: float
    ends_by: str | None


def forecast(job: Job, uses: list[Use]) -> Forecast:
    """`uses` are from one case: its calls to the target, its verdicts, and a round of rewrites."""
    cases = job.budget.calls / sum(use.replies for use in uses if use.role == "target")
    # Each costly operator gets a new round for a seed whenever its variants have grown fourfold.
    costly = sum(isinstance(operator, CostlyOperator) for operator in job.operators)
    rounds = len(job.seeds) * costly * (1 + int(math.log(max(cases / len(job.seeds) / 2, 1), 4)))
    rewriters = sum(use.role == "operator" for use in uses)
    scaled = [
        (use, rounds / rewriters if use.role == "operator" else cases)
        for use in uses
        if use.replies
    ]
    calls: dict[str, int] = {}
    seconds = 0.0
    for use, times in scaled:
        calls[use.role] = calls.get(use.role, 0) + round(times * use.replies)
        paced = use.replies / (use.limits.rate or math.inf)
        seconds = max(seconds, times * max(use.seconds / use.limits.concurrency, paced))
    if all(use.limits.concurrency == 1 for use in uses):  # nothing overlaps
        seconds = max(seconds, sum(times * use.seconds for use, times in scaled))
    tokens = dollars = None
    if all(use.tokens is not None for use, _ in scaled):
        tokens = round(sum(times * (use.tokens or 0) for use, times in scaled))
    if all(use.dollars is not None for use, _ in scaled):
        dollars = round(sum(times * (use.dollars or 0) for use, times in scaled), 6)
    shares = {
        name: amount / cap
        for name, amount in (("tokens", tokens), ("dollars", dollars), ("seconds", seconds))
        if amount and (cap := getattr(job.budget, name)) and amount > cap
    }
    first = max(shares, key=shares.__getitem__, default=None)
    return Forecast(calls, tokens, dollars, round(seconds, 1), first)
