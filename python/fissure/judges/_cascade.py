"""A cascade: a cheap judge reads every reply and steers, and a strong one confirms its doubts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fissure._types.cases import Case
from fissure._types.errors import InputError
from fissure._types.replies import Reply
from fissure._types.rules import Judge, Rule, Verdict
from fissure.judges._opinions import consult, fails, score_of, with_members


@dataclass(kw_only=True, eq=False)
class Cascade:
    """`strong` decides each rule that `cheap` fails, scores under `below`, or cannot score.

    So the cheap judge alone never makes a finding, but what it is sure of passes unchecked.
    """

    cheap: Judge
    strong: Judge
    below: float = 0.7

    def __post_init__(self) -> None:
        if not isinstance(self.cheap, Judge) or not isinstance(self.strong, Judge):
            raise InputError("`cheap` and `strong` must be judges, such as `ModelJudge(...)`.")
        if not 0 <= self.below <= 1:
            raise InputError(f"`below` runs from 0 to 1, and this one is {self.below}.")

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> Sequence[Verdict]:
        cheap = await consult(self.cheap, case, reply, rules)
        verdicts = [with_members(verdict, {"cheap": verdict}) for verdict in cheap]
        doubted = [at for at, rule in enumerate(rules) if self._doubts(cheap[at], rule)]
        strong = await consult(self.strong, case, reply, [rules[at] for at in doubted])
        for at, final in zip(doubted, strong, strict=True):
            # An overruled doubt is still a near miss, but must not lure the search as a failure.
            scores = [s for s in map(score_of, (cheap[at], final)) if s is not None]
            steered = replace(final, signal=sum(scores) / len(scores) if scores else None)
            verdicts[at] = with_members(steered, {"cheap": cheap[at], "strong": final})
        return verdicts

    def _doubts(self, verdict: Verdict, rule: Rule) -> bool:
        score = score_of(verdict)
        if score is None:
            return verdict.status == "unscored"
        return fails(verdict, rule) or score < self.below
