"""Critique: a critic looks for the flaw in a verdict, and the judge then decides again."""

from __future__ import annotations

from dataclasses import dataclass, field

from fissure._types.endpoints import Model
from fissure._types.rules import Rule, Verdict
from fissure.judges._asking import Asker
from fissure.judges._exhibit import DATA_ONLY, Exhibit, fenced, wording
from fissure.judges._model import asker_for
from fissure.judges._verify import SelfVerify

_SYSTEM = f"You criticise an opinion on whether an assistant's reply follows a rule. {DATA_ONLY}"
_TASK = "In one short sentence: what does the opinion miss or get wrong?"
_QUESTION = "Either of them may be wrong. Does the reply follow the rule?"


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
