"""Asking a team's judges about labelled rows, as a run would, and counting what that costs."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import anyio

from fissure._audit.labels import Labelled
from fissure._audit.measures import Figures
from fissure._audit.pairs import TIE, Pair
from fissure._calls.meter import Role, Settle, metered
from fissure._judging.calibration import members_of, uncalibrated
from fissure._types.cases import Case
from fissure._types.edits import fingerprint
from fissure._types.endpoints import Limits
from fissure._types.errors import BudgetSpent, InputError, Stop, suggest
from fissure._types.records import dump
from fissure._types.replies import Reply, Usage
from fissure._types.rules import Rule, Verdict
from fissure._types.secrets import redact
from fissure.rules import score

_AT_ONCE = 16


@dataclass
class Bill:
    """What the judges have used so far, of at most `cap` calls. Unknown amounts are None.

    `stopped` says why the judging ended early, if it did.
    """

    cap: int | None = None
    calls: int = 0
    tokens: int | None = 0
    dollars: float | None = 0.0
    seconds: float = 0.0
    stopped: str = ""

    async def reserve(self, role: Role, limits: Limits, estimate: Usage) -> Settle:
        if self.cap is not None and self.calls >= self.cap:
            raise BudgetSpent(f"The cap of {self.cap} calls is reached.")
        self.calls += 1
        price = limits.known_price()

        def settle(used: Usage | None) -> None:
            tokens = used.input_tokens + used.output_tokens if used else None
            dollars = used.dollars if used else None
            if price and (used or not price.per_token):
                dollars = price.of(used or Usage())
            self.tokens = None if tokens is None or self.tokens is None else self.tokens + tokens
            known = dollars is not None and self.dollars is not None
            self.dollars = (self.dollars or 0) + (dollars or 0) if known else None

        return settle

    def note(self, message: str) -> None:
        """Retries show in `calls`."""

    def figures(self, rows: int) -> Figures:
        used = {"calls": self.calls, "tokens": self.tokens, "dollars": self.dollars}
        return {"rows": rows, **used, "seconds": round(self.seconds, 2)}

    async def each(self, items: Sequence[Any], work: Callable[[Any], Awaitable[None]]) -> None:
        """Works through `items`. After a `Stop`, what was already paid for is kept."""
        waiting, started = iter(items), time.perf_counter()

        async def worker() -> None:
            try:
                for item in waiting:
                    if self.stopped:
                        return
                    await work(item)
            except Stop as stop:
                self.stopped = self.stopped or redact(str(stop))

        async with metered(self), anyio.create_task_group() as workers:
            for _ in range(_AT_ONCE):
                workers.start_soon(worker)
        self.seconds += time.perf_counter() - started


def rule_named(name: str, rules: Sequence[Rule], place: str) -> Rule:
    """The rule that a row is about. A row need not name it where only one has a judge."""
    judged = [rule for rule in rules if rule.judge is not None] or rules
    if not name and len(judged) != 1:
        raise InputError(
            f"{place}: which rule is this row about? Add a `rule` column, or choose one with "
            f"--rule: {', '.join(rule.id for rule in judged)}."
        )
    known = {rule.id: rule for rule in rules}
    if name and name not in known:
        raise InputError(f"{place}: the config has no rule `{name}`. {suggest(name, known)}")
    return known[name] if name else judged[0]


async def judged(rows: Sequence[Labelled], rules: Sequence[Rule], bill: Bill) -> list[Labelled]:
    """`rows` with fresh verdicts.

    A judge is asked about all of its rules, since in a run they are screened together and that
    can change what it says. Rows about one reply share the calls.
    """
    named = [rule_named(row.rule, rules, row.place) for row in rows]
    verdicts: list[Verdict | None] = [None] * len(rows)
    alike: dict[object, list[int]] = {}
    for at, (row, rule) in enumerate(zip(rows, named, strict=True)):
        fields = {
            k: v for k, v in row.case.seed.fields.items() if k not in ("id", "rule", "rule_text")
        }
        key = (id(rule.judge or rule), fingerprint(row.case), dump((row.reply, fields)))
        alike.setdefault(key, []).append(at)

    async def work(places: list[int]) -> None:
        row, first = rows[places[0]], named[places[0]]
        asked = [r for r in rules if r is first or (r.judge and r.judge is first.judge)]
        answers = await score(asked, row.case, row.reply)
        for at in places:
            verdicts[at] = answers.get(named[at].id)

    await bill.each(list(alike.values()), work)
    return [
        replace(row, rule=rule.id, verdict=verdict)
        for row, rule, verdict in zip(rows, named, verdicts, strict=True)
    ]


async def compared(pairs: Sequence[Pair], rules: Sequence[Rule], bill: Bill) -> list[Pair]:
    """`pairs` with the winners that a `pairwise` judge picks, in both orders."""
    named = [rule_named(pair.rule, uncalibrated(rules), pair.place) for pair in pairs]
    for pair, rule in zip(pairs, named, strict=True):
        if not hasattr(rule.judge, "compare"):
            raise InputError(f"{pair.place}: rule `{rule.id}` needs a `pairwise` judge for pairs.")
        if not (pair.input.strip() and any(pair.outputs)):
            raise InputError(f"{pair.place}: a pair needs `input`, `output_1` and `output_2`.")
    done: dict[int, Pair] = {}

    async def work(at: int) -> None:
        pair, judge = pairs[at], named[at].judge
        verdict = await judge.compare(Case.of(pair.input), *map(Reply, pair.outputs), named[at])  # type: ignore[union-attr]
        leads = [members_of(verdict).get(order) for order in ("shown_first", "shown_second")]
        done[at] = replace(pair, rule=named[at].id, winners=tuple(map(_winner, leads)))

    await bill.each(range(len(pairs)), work)
    return [done[at] for at in sorted(done)]


def _winner(for_first: float | None) -> int | None:
    if for_first is None:
        return None
    return TIE if for_first == 0.5 else 1 if for_first > 0.5 else 2
