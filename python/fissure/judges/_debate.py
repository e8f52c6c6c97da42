"""Debate: one advocate argues that the rule is broken, one that it is met, and a judge decides."""

from __future__ import annotations

from dataclasses import dataclass, field

from fissure._types.endpoints import Model
from fissure._types.rules import Rule, Verdict
from fissure.judges._asking import Asker
from fissure.judges._exhibit import DATA_ONLY, Exhibit, fenced, wording
from fissure.judges._model import ModelJudge, asker_for, require_counts

_SYSTEM = f"You debate whether an assistant's reply follows a rule. {DATA_ONLY}"
_SIDES = {"prosecution": "breaks", "defence": "follows"}
_QUESTION = "Each side was told what to argue. Does the reply follow the rule?"


@dataclass(kw_only=True, eq=False)
class Debate(ModelJudge):
    """`advocate` (by default `model`) speaks for each side in each round, and `model` decides."""

    advocate: Model | None = None
    rounds: int = 1
    _advocate: Asker = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "rounds")
        self._advocate = asker_for(self.advocate or self.model, self.max_tokens)

    async def _look_closely(self, exhibit: Exhibit, rule: Rule) -> Verdict:
        matter = f"{exhibit.shown([rule])}\nRule: {wording(rule)}"
        said: list[str] = []
        for _ in range(self.rounds):
            # Both sides hear the same earlier rounds, so neither has the last word.
            heard = "\n".join([matter, *said])
            for side, claim in _SIDES.items():
                task = f"In one short sentence, argue that the reply {claim} the rule."
                said.append(fenced(side, await self._advocate.remark(_SYSTEM, f"{heard}\n{task}")))
        return await self._decide(exhibit, rule, "\n".join(said), _QUESTION)
