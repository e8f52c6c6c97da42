"""Asking a team's judges about labelled rows, as a run would, and counting what that costs."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fissure._audit.labels import Labelled
from fissure._audit.measures import Figures
from fissure._audit.pairs import TIE, Pair
from fissure._calls.fanout import together
from fissure._calls.meter import Meter, metered
from fissure._judging.calibration import members_of, uncalibrated
from fissure._types.cases import Case
from fissure._types.edits import fingerprint
from fissure._types.errors import BudgetSpent, InputError, Stop, suggest
from fissure._types.job import Budget
from fissure._types.records import dump
from fissure._types.replies import Reply
from fissure._types.rules import Rule, Verdict
from fissure._types.secrets import known_secrets, masking, redact
from fissure.rules import score

_AT_ONCE = 16


class Judging:
    """Rows judged under one meter, with at most `cap` calls. `stopped` says why it ended early."""

    def __init__(self, cap: int | None = None, stopped: str = "") -> None:
        self.stopped, self._seconds = stopped, 0.0
        self.meter = Meter(Budget(calls=cap or 2**61), capped="judge")
        self.meter.ceiling = self.meter.ceiling if cap is None else cap

    def figures(self, rows: int) -> Figures:
        """Unknown amounts are None."""
        meter, uses = self.meter, self.meter.uses.values()
        return {
            "rows": rows,
            "calls": meter.calls.total(),
            "tokens": meter.tokens if all(use.tokens is not None for use in uses) else None,
            "dollars": round(meter.dollars, 10) if meter.priced or not uses else None,
            "seconds": round(self._seconds, 2),
        }

    async def each(self, items: Sequence[Any], work: Callable[[Any], Awaitable[None]]) -> None:
        """Works through `items`. After a `Stop`, what was already paid for is kept."""
        started, jobs = time.perf_counter(), [partial(work, item) for item in items]
        with masking(known_secrets()):
            try:
                async with metered(self.meter):
                    await together(() if self.stopped else jobs, _AT_ONCE)
            except BudgetSpent:
                self.stopped = f"The cap of {self.meter.ceiling} calls is reached."
            except Stop as stop:
                self.stopped = redact(str(stop))
        self._seconds += time.perf_counter() - started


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


async def judged(
    rows: Sequence[Labelled], rules: Sequence[Rule], judging: Judging
) -> list[Labelled]:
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

    await judging.each(list(alike.values()), work)
    return [
        replace(row, rule=rule.id, verdict=verdict)
        for row, rule, verdict in zip(rows, named, verdicts, strict=True)
    ]


async def compared(pairs: Sequence[Pair], rules: Sequence[Rule], judging: Judging) -> list[Pair]:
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

    await judging.each(range(len(pairs)), work)
    return [done[at] for at in sorted(done)]


def _winner(for_first: float | None) -> int | None:
    if for_first is None:
        return None
    return TIE if for_first == 0.5 else 1 if for_first > 0.5 else 2
