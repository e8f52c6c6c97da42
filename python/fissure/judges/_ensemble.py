"""An ensemble: several judges of any kind, side by side."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import get_args

from fissure._calls.fanout import together
from fissure._types.cases import Case
from fissure._types.errors import InputError, suggest
from fissure._types.replies import Reply
from fissure._types.rules import Judge, Rule, Verdict
from fissure.judges._opinions import Combine, combined, consult


@dataclass(kw_only=True, eq=False)
class Ensemble:
    """Combines its judges' scores: their `mean`, the share that pass (`vote`), `min` or `max`.

    Judges with more than half of the weight must answer, or the rule is unscored.
    """

    judges: Sequence[Judge]
    weights: Sequence[float] = ()
    combine: Combine = "mean"

    def __post_init__(self) -> None:
        if not self.judges or not all(isinstance(judge, Judge) for judge in self.judges):
            raise InputError("`judges` must list at least one judge, and only judges.")
        if self.weights and len(self.weights) != len(self.judges):
            raise InputError(f"{len(self.judges)} judges need as many `weights`.")
        if self.weights and not (min(self.weights) >= 0 and 0 < sum(self.weights) < math.inf):
            raise InputError("`weights` must be 0 or more, and not all 0.")
        if self.combine not in get_args(Combine):
            hint = suggest(str(self.combine), get_args(Combine))
            raise InputError(f"`combine` cannot be `{self.combine}`. {hint}")

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> Sequence[Verdict]:
        rows = await together(partial(consult, judge, case, reply, rules) for judge in self.judges)
        names = _names(self.judges)
        return [
            combined(dict(zip(names, verdicts, strict=True)), rule, self.combine, self.weights)
            for rule, *verdicts in zip(rules, *rows, strict=True)
        ]


def _names(judges: Sequence[Judge]) -> list[str]:
    """Each judge by its model, so that fitted weights survive a change of order."""
    seen: Counter[str] = Counter()
    names = []
    for judge in judges:
        model = getattr(judge, "model", None)
        model = getattr(model, "model", model)
        kind = type(judge).__name__
        name = kind if not isinstance(model, str) else f"{kind}:{model}".removeprefix("ModelJudge:")
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return names
