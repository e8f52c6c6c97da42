"""What a few trial calls used, and what a whole run is likely to."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field

from fissure._calls.meter import REFUSED, Lost, Role, Settle
from fissure._types.drafts import CostlyOperator
from fissure._types.endpoints import Limits
from fissure._types.job import Job
from fissure._types.replies import Usage


@dataclass
class Use:
    """One endpoint in one role. The amounts are sums over `replies`, and None where unknown."""

    role: Role
    limits: Limits
    calls: int = 0
    replies: int = 0
    seconds: float = 0.0
    tokens: int | None = 0
    dollars: float | None = 0.0

    def add(self, used: Usage | None, seconds: float) -> None:
        price, dollars = self.limits.known_price(), used.dollars if used else None
        tokens = used.input_tokens + used.output_tokens if used else 0
        if price and (tokens or not price.per_token):
            dollars = price.of(used or Usage())
        self.replies += 1
        self.seconds += seconds
        self.tokens = self.tokens + tokens if tokens and self.tokens is not None else None
        self.dollars = None if dollars is None or self.dollars is None else self.dollars + dollars


@dataclass
class Tally:
    """A meter with no cap."""

    uses: dict[tuple[Role, int], Use] = field(default_factory=dict)

    async def reserve(self, role: Role, limits: Limits, estimate: Usage) -> Settle:
        use = self.uses.setdefault((role, id(limits)), Use(role, limits))
        use.calls += 1
        started = time.perf_counter()

        def settle(used: Usage | None) -> None:
            if used is not REFUSED and not isinstance(used, Lost):
                use.add(used, time.perf_counter() - started)

        return settle

    def note(self, message: str) -> None:
        """Retries show in `calls`."""

    def has_called(self, limits: Limits) -> bool:
        return any(use.limits is limits for use in self.uses.values())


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
    costly = sum(isinstance(operator, CostlyOperator) for operator in job.operators or ())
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
