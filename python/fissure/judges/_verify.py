"""Judges that review a first verdict: by checking it against the reply, or through a critic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from fissure._calls.fanout import together
from fissure._types.cases import Case
from fissure._types.endpoints import Model
from fissure._types.replies import Reply
from fissure._types.rules import Judge, Rule, Verdict
from fissure.judges._asking import Asker, NoAnswer
from fissure.judges._exhibit import DATA_ONLY, Exhibit, fenced, wording
from fissure.judges._model import ModelJudge, asker_for
from fissure.judges._opinions import consult, fails, score_of, with_members

CHECK = "That opinion may be wrong. Check it against the reply. Does the reply follow the rule?"
_SYSTEM = f"You criticise an opinion on whether an assistant's reply follows a rule. {DATA_ONLY}"
_TASK = "In one short sentence: what does the opinion miss or get wrong?"
_QUESTION = "Either of them may be wrong. Does the reply follow the rule?"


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


@dataclass(kw_only=True, eq=False)
class Critique(SelfVerify):
    """`critic` objects to each verdict of `first`, and `model` decides. Both default to `model`."""

    critic: Model | None = None
    _critic: Asker = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._critic = asker_for(self.critic or self.model, self.max_tokens)

    async def _review(self, exhibit: Exhibit, rule: Rule, first: str) -> Verdict:
        question = f"{exhibit.shown([rule])}\nRule: {wording(rule)}\n{first}\n{_TASK}"
        objection = fenced("critique", await self._critic.remark(_SYSTEM, question))
        return await self._decide(exhibit, rule, f"{first}\n{objection}", _QUESTION)
