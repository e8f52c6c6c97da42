"""What a whole run will cost at each endpoint, judging by a few real calls.

How many cases a budget buys, and how often the search turns to a writer, are found by a
*rehearsal*: the real search, in which every case passes and nothing is called. Failures change
the mix a little: narrowing one takes no writer, and a judge looks at it twice.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from random import Random
from string import ascii_lowercase

from fissure._calls.meter import Use
from fissure._run.searching import search_for
from fissure._search.driver import Driver, passes
from fissure._search.search import engine_of
from fissure._types.cases import Case, Reply
from fissure._types.drafts import Request
from fissure._types.edits import SITUATION, Edit
from fissure._types.job import Job
from fissure._types.traits import OperatorTraits, limits_of

# The steps of a check that a run takes once for each case. The others are named for an operator.
TARGET, OLD_TARGET, JUDGING = "target", "old target", "judging"
_MOST_REHEARSED = 1000
_CHARACTERS_A_TOKEN = 4


@dataclass(slots=True)
class Cost:
    """At one endpoint, in one role. An amount is None where it is unknown."""

    role: str
    model: str | None
    calls: float = 0
    replies: float = 0
    tokens: float | None = 0
    dollars: float | None = 0
    seconds: float = 0


@dataclass(frozen=True, slots=True)
class Forecast:
    """For the whole budget of calls. `ends_by` names another cap that would come first."""

    calls: dict[str, int]
    tokens: int | None
    dollars: float | None
    seconds: float
    ends_by: str | None
    endpoints: list[Cost]


def costs_of(uses: Iterable[tuple[str, Use, float]]) -> list[Cost]:
    """Each use comes with its step, and the times that it counts."""
    costs: dict[object, Cost] = {}
    for step, use, times in uses:
        role = OLD_TARGET if (step, use.role) == (OLD_TARGET, "target") else use.role
        key = role, use.model or id(use.endpoint), getattr(use.endpoint, "base_url", None)
        cost = costs.setdefault(key, Cost(role, use.model))
        cost.calls += times * use.calls
        cost.replies += times * use.replies
        cost.tokens = _sum((cost.tokens, use.tokens and times * use.tokens))
        cost.dollars = _sum((cost.dollars, use.dollars and times * use.dollars))
        paced = use.replies / (use.limits.rate or math.inf)
        cost.seconds += times * max(use.seconds / use.limits.concurrency, paced)
    return [cost for cost in costs.values() if cost.calls]


def _sum(amounts: Iterable[float | None]) -> float | None:
    known = [*amounts]
    return None if None in known else sum(filter(None, known))


def forecast(
    job: Job, steps: Mapping[str, list[Use]], case: Case, reply: Reply, yields: Mapping[str, int]
) -> Forecast:
    """The `steps` were taken for `case`. `yields` has the edits that each operator's gave."""
    sides = [steps[side] for side in (TARGET, OLD_TARGET) if side in steps]
    calls = sum(use.replies for uses in sides for use in uses if use.role == "target")
    # Each side's calls for one turn, or for a customer's whole conversation.
    a_turn = calls / (case.turns if job.app.stateful or not case.seed.messages[2:] else 1)
    counts = _rehearsed(job, reply, a_turn, yields)
    longer = (counts["length"] / counts["cases"] - _length(case, reply)) / _CHARACTERS_A_TOKEN
    times = dict.fromkeys((TARGET, OLD_TARGET), counts["calls"] / calls)
    times[JUDGING] = counts["cases"] * len(sides)
    costs = costs_of(
        (step, _as_usual(use, longer * (step in times)), times.get(step, counts[step]))
        for step, uses in steps.items()
        for use in uses
    )
    by_role = Counter[str]()
    for cost in costs:
        cost.calls = cost.replies = round(cost.calls)
        cost.tokens = cost.tokens and round(cost.tokens)
        by_role[cost.role.removeprefix("old ")] += round(cost.calls)
    one_at_a_time = all(use.limits.concurrency == 1 for uses in steps.values() for use in uses)
    seconds = (sum if one_at_a_time else max)([cost.seconds for cost in costs])
    tokens, dollars = _sum(cost.tokens for cost in costs), _sum(cost.dollars for cost in costs)
    shares = {
        name: amount / cap
        for name, amount in (("tokens", tokens), ("dollars", dollars), ("seconds", seconds))
        if amount and (cap := getattr(job.budget, name)) and amount > cap
    }
    return Forecast(
        dict(by_role),
        None if tokens is None else round(tokens),
        dollars and round(dollars, 6),
        round(seconds, 1),
        max(shares, key=shares.__getitem__, default=None),
        costs,
    )


def _as_usual(use: Use, longer: float) -> Use:
    """Without the calls that taught a lesson, and with each request so many tokens `longer`."""
    more, price = longer * use.replies, limits_of(use.endpoint).known_price()
    tokens = use.tokens and max(round(use.tokens + more), use.tokens // 2)
    dollars = use.dollars and max(use.dollars + more * (price.input if price else 0) / 1e6, 0)
    return replace(use, calls=use.replies, tokens=tokens, dollars=dollars)


def _length(case: Case, reply: Reply) -> int:
    """Its characters, if the app answers each further turn at the length of `reply`."""
    further = case.turns - Case.of(case.seed).turns
    return sum(len(message.content) for message in case.messages) + further * len(reply.text)


def _rehearsed(job: Job, reply: Reply, a_turn: float, yields: Mapping[str, int]) -> Counter[str]:
    """The `cases`, their `length` and their `calls`, and each operator's requests by its name."""
    driver, budget = Driver(search_for(replace(job, against=None))), job.budget.calls
    counts, halfway, turns, rng = Counter[str](), Counter[str](), set[object](), Random(0)
    inquiry = engine_of(driver.search).inquiry
    while counts["calls"] < budget and counts["cases"] < _MOST_REHEARSED:
        inquiry.left = (budget - counts["calls"]) * (counts["cases"] + 1) / (counts["calls"] + 1)
        taken, requests = driver.take(), driver.requests()
        for request in requests:
            counts[name := request.operator.name] += 1
            driver.search.supply(request, _stand_ins(request, yields.get(name, 0), rng))
        if not (taken or requests):
            return counts
        for candidate in taken:
            messages = candidate.case.messages
            said = {messages[: at + 1] for at, each in enumerate(messages) if each.role == "user"}
            # An app with no state is not asked again for a turn that it has answered.
            new = said if job.app.stateful else (said - turns or [messages])
            turns |= said
            counts.update(cases=1, length=_length(candidate.case, reply))
            counts["calls"] += round(a_turn * min(len(new), len(candidate.edits) + 1))
            driver.end(candidate, passes(candidate), reply)
        halfway = halfway or Counter(counts if 2 * counts["cases"] >= _MOST_REHEARSED else ())
    # The rest goes on as the second half did.
    times = (budget - counts["calls"]) / (counts["calls"] - halfway["calls"] or math.inf)
    return Counter({name: round(n + times * (n - halfway[name])) for name, n in counts.items()})


def _stand_ins(request: Request, count: int, rng: Random) -> Iterator[Edit | str]:
    draft, operator = request.draft, request.operator
    for _ in range(min(count, request.brief.most) if request.brief else count):
        text = f"{draft.text} {''.join(rng.choices(ascii_lowercase, k=5))}"
        if OperatorTraits.of(operator).situates:
            aim = draft.rule.id
            yield draft.rewrite(text, by=operator, aim=aim, restates={SITUATION: aim}, version=2)
        else:
            yield text
