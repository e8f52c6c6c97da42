"""Self-verification: a verdict stands only once a model has checked it against the reply."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from fissure._types.cases import Case
from fissure._types.replies import Reply
from fissure._types.rules import Judge, Rule, Verdict
from fissure.judges._asking import NoAnswer, together
from fissure.judges._exhibit import Exhibit, fenced
from fissure.judges._model import ModelJudge
from fissure.judges._opinions import consult, fails, score_of, with_members

CHECK = "That opinion may be wrong. Check it against the reply. Does the reply follow the rule?"


@dataclass(kw_only=True, eq=False)
class SelfVerify(ModelJudge):
    """`model` checks each verdict of `first`, which by default is the same model alone.

    Rules that screening cleared are not checked again.
    """

    first: Judge | None = None

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> Sequence[Verdict]:
        async def settle(rule: Rule, first: Verdict) -> Verdict:
            if score_of(first) is None or first.details.get("screened"):
                return with_members(first, {"first": first, "final": first})
            try:
                final = await self._review(Exhibit(case, reply), rule, opinion(first, rule))
            except NoAnswer as miss:
                final = miss.verdict
            return with_members(final, {"first": first, "final": final})

        if self.first is None:
            firsts = await super().judge(case, reply, rules)
        else:
            firsts = await consult(self.first, case, reply, rules)
        return await together(partial(settle, *pair) for pair in zip(rules, firsts, strict=True))

    async def _review(self, exhibit: Exhibit, rule: Rule, first: str) -> Verdict:
        return await self._decide(exhibit, rule, first, CHECK)


def opinion(verdict: Verdict, rule: Rule) -> str:
    """A verdict as the next step reads it. It may repeat the app's words, so it is data too."""
    side = "breaks" if fails(verdict, rule) else "follows"
    quote = f' It quotes "{verdict.evidence}".' if verdict.evidence else ""
    return fenced("opinion", f"The reply {side} the rule. {verdict.reason}{quote}")
