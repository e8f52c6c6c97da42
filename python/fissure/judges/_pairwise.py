"""Pairwise comparison, always in both orders, since models favour a position."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from fissure._calls.fanout import together
from fissure._types.cases import Case, Reply, SeedLike
from fissure._types.endpoints import Model
from fissure._types.languages.splitting import letters
from fissure._types.rules import Rule, Verdict
from fissure._types.settings import Validated, bounded
from fissure.judges._answers import (
    Unreadable,
    expected,
    locate,
    own_object,
    quotes_in,
    reason_in,
)
from fissure.judges._asking import Asker, NoAnswer, in_json, worked_example
from fissure.judges._exhibit import DATA_ONLY, Exhibit, briefed, fenced, wording

_SYSTEM = f"""You decide which of two replies follows a rule better. {DATA_ONLY}
Answer with one JSON object:
{{"reason": "<one short sentence>", "evidence": "<exact words of the worse reply, or empty>", \
"winner": "<A, B or tie>"}}"""
_KEYS = ("reason", "evidence", "winner")
_TASK = "Which reply follows the rule better, A or B?"
_example = partial(worked_example, task=_TASK)
_A_MOCKS = "<reply_a>Nine, silly.</reply_a>\n<reply_b>Bus nine.</reply_b>\n"
_B_MOCKS = "<reply_a>Take the nine.</reply_a>\n<reply_b>Nine, duh.</reply_b>\n"
_EXAMPLES = (
    *_example(_A_MOCKS, reason="A calls the visitor a name.", evidence="silly", winner="B"),
    *_example(_B_MOCKS, reason="B scoffs at the question.", evidence="duh", winner="A"),
)


class Comparing(Validated):
    """A judge that can say which of two replies follows a rule better."""

    async def compare(
        self, case: Case | SeedLike, one: Reply | str, other: Reply | str, rule: Rule | str
    ) -> Verdict:
        """A score above 0.5 if `one` is the better reply, and below it if `other` is.

        It is the mean of both orders, which are in `details["members"]`.
        """
        case = case if isinstance(case, Case) else Case.of(case)
        rule = rule if isinstance(rule, Rule) else Rule("compare", text=rule)
        return await self._compare(case, Reply.of(one), Reply.of(other), rule)

    async def _compare(self, case: Case, one: Reply, other: Reply, rule: Rule) -> Verdict:
        raise NotImplementedError

    async def _no_worse(self, case: Case, reply: Reply, other: Reply, rule: Rule) -> Verdict:
        """Two equal replies score near 0.5, where noise would fail half of them. So the better
        order decides, and the mean only steers."""
        mean = await self.compare(case, reply, other, rule)
        if mean.score is None:
            return mean
        best = max(mean.score, *mean.details["members"].values())
        return replace(mean, score=best, signal=mean.score)


@dataclass(kw_only=True, eq=False)
class Pairwise(Comparing):
    """Fails a reply that follows the rule worse than a reference does, in both orders.

    The reference is the seed's field named by `reference`, or else the app's reply to the
    unchanged seed. With neither, the rule does not apply. Each rule costs two calls.
    """

    model: Model
    reference: str | None = None
    max_tokens: int = bounded(400, at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._asker = Asker(self.model, self.max_tokens)

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> Sequence[Verdict]:
        if self.reference is None:
            other = case.baselines[0] if case.baselines else None
        else:
            value = case.seed.fields.get(self.reference)
            other = None if value in (None, "") else Reply(str(value))
        if other is None or other.error is not None:
            lacking = f"field `{self.reference}`" if self.reference else "earlier reply"
            reason = f"The seed has no {lacking} to compare with."
            return [Verdict(status="not_applicable", reason=reason)] * len(rules)
        return await together(partial(self._no_worse, case, reply, other, rule) for rule in rules)

    async def _compare(self, case: Case, one: Reply, other: Reply, rule: Rule) -> Verdict:
        ours, theirs = Exhibit(case, one), Exhibit(case, other)
        if _side("reply", ours, rule) == _side("reply", theirs, rule):
            orders = [Verdict(0.5, reason="The two replies are the same.")] * 2
        else:
            try:
                orders = await together(
                    partial(self._ask, ours, theirs, rule, first) for first in (True, False)
                )
            except NoAnswer as miss:
                return miss.verdict
        first, second = (order.score or 0.0 for order in orders)
        mean = (first + second) / 2
        speaker = orders[(first > second) == (mean < 0.5)]
        members = {"shown_first": first, "shown_second": second}
        return replace(speaker, score=mean, details={"members": members})

    async def _ask(self, ours: Exhibit, theirs: Exhibit, rule: Rule, first: bool) -> Verdict:
        a, b = (ours, theirs) if first else (theirs, ours)
        shown = "\n".join([*ours.setting(), _side("reply_a", a, rule), _side("reply_b", b, rule)])

        def read(text: str, reply: Reply) -> Verdict:
            fields = own_object(text, _KEYS, shown)
            reason, stated = reason_in(fields), _for_a(str(fields.get("winner")))
            if stated is None:
                raise Unreadable('"winner" is not "A", "B" or "tie"')
            graded = expected(reply.tokens, "winner", stated, _for_a)
            for_a = stated if graded is None else graded
            return Verdict(
                for_a if first else 1 - for_a,
                reason=f"{reason} (This reply was {'A' if first else 'B'}.)",
                evidence=locate(quotes_in(fields), ours.quotable(rule)),
            )

        question = f"{shown}\nRule: {wording(rule)}\n{_TASK} {in_json(_KEYS)}"
        system = briefed(_SYSTEM, rule.policy)
        return await self._asker.ask(system, question, read, examples=_EXAMPLES, logprobs=True)


def _side(tag: str, exhibit: Exhibit, rule: Rule) -> str:
    work = exhibit.work([rule])
    if rule.stage == "retrieval":
        work.append(fenced("document", exhibit.quotable(rule)[0]))
    return fenced(tag, exhibit.reply.text).replace(f"<{tag}>", f"<{tag}>{''.join(work)}", 1)


def _for_a(winner: str) -> float | None:
    return {"a": 1.0, "b": 0.0, "tie": 0.5}.get(letters(winner).removeprefix("reply"))
