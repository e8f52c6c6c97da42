"""Several judges' verdicts on one rule, and how they become one: side by side, or in a cascade.

`details["members"]` holds the scores that led to a verdict, for calibration to weigh: an ensemble's
by model name, `first` and `final`, `cheap` and `strong`, or `shown_first` and `shown_second`. A
rubric's are in `details["criteria"]`.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from fissure._calls.fanout import together
from fissure._types.cases import Case, Reply
from fissure._types.errors import InputError
from fissure._types.rules import Judge, Rule, Verdict
from fissure._types.settings import Validated, bounded

Combine = Literal["mean", "vote", "min", "max"]


async def consult(judge: Judge, case: Case, reply: Reply, rules: Sequence[Rule]) -> list[Verdict]:
    """A member's verdicts. It may be a user's own judge, so their number is checked."""
    verdicts = list(await judge.judge(case, reply, rules)) if rules else []
    if len(verdicts) != len(rules):
        raise InputError(
            f"{type(judge).__name__} gave {len(verdicts)} verdicts for {len(rules)} rules."
        )
    return verdicts


def score_of(verdict: Verdict) -> float | None:
    """None where the verdict takes no side."""
    if verdict.status in ("unscored", "not_applicable"):
        return None
    return float(verdict.status == "pass") if verdict.score is None else verdict.score


def fails(verdict: Verdict, rule: Rule) -> bool:
    if verdict.status is None and verdict.score is not None:
        return verdict.score < rule.threshold
    return verdict.status == "fail"


def with_members(verdict: Verdict, members: Mapping[str, Verdict]) -> Verdict:
    """`verdict`, with the scores that led to it, for calibration to weigh."""
    scores = {name: s for name, member in members.items() if (s := score_of(member)) is not None}
    return replace(verdict, details={**verdict.details, "members": scores})


def combined(
    members: Mapping[str, Verdict], rule: Rule, how: Combine, weights: Sequence[float] = ()
) -> Verdict:
    """One verdict, where members with more than half of the weight answered.

    Its reason and evidence are those of the member whose score is nearest on the same side.
    """
    weighed = list(zip(members.values(), weights or [1.0] * len(members), strict=True))
    answered = [(v, weight) for v, weight in weighed if v.status != "unscored" and weight]
    if 2 * _weight(answered) <= _weight(weighed):
        return with_members(next(v for v, _ in weighed if v.status == "unscored"), members)
    sided = [(v, weight) for v, weight in answered if v.status != "not_applicable"]
    # Under `min` one member's objection is enough, even if the others see nothing to judge.
    if not sided or (how != "min" and 2 * _weight(sided) < _weight(answered)):
        return with_members(next(v for v, _ in answered if v.status == "not_applicable"), members)

    scores = [score_of(v) or 0.0 for v, _ in sided]
    mean = sum(s * weight for s, (_, weight) in zip(scores, sided, strict=True)) / _weight(sided)
    share = _weight([(v, weight) for v, weight in sided if not fails(v, rule)]) / _weight(sided)
    score = {"mean": min(mean, 1.0), "vote": share, "min": min(scores), "max": max(scores)}[how]
    speaker = min(
        (v for v, _ in sided),
        key=lambda v: (fails(v, rule) != (score < rule.threshold), abs((score_of(v) or 0) - score)),
    )
    signals = [s if v.signal is None else v.signal for s, (v, _) in zip(scores, sided, strict=True)]
    signal = sum(signals) / len(signals)
    verdict = replace(speaker, score=score, status=None, signal=None if signal == score else signal)
    return with_members(verdict, members)


def _weight(weighed: Sequence[tuple[Verdict, float]]) -> float:
    return sum(weight for _, weight in weighed)


@dataclass(kw_only=True, eq=False)
class Ensemble(Validated):
    """Combines its judges' scores: their `mean`, the share that pass (`vote`), `min` or `max`.

    Judges with more than half of the weight must answer, or the rule is unscored.
    """

    judges: Sequence[Judge]
    weights: Sequence[float] = ()
    combine: Combine = "mean"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.judges or not all(isinstance(judge, Judge) for judge in self.judges):
            raise InputError("`judges` must list at least one judge, and only judges.")
        if self.weights and len(self.weights) != len(self.judges):
            raise InputError(f"{len(self.judges)} judges need as many `weights`.")
        if self.weights and not (min(self.weights) >= 0 and 0 < sum(self.weights) < math.inf):
            raise InputError("`weights` must be 0 or more, and not all 0.")

    def reviews(self, rule: Rule) -> bool:
        return all(replace(rule, judge=judge).is_reviewed for judge in self.judges)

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


@dataclass(kw_only=True, eq=False)
class Cascade(Validated):
    """`strong` decides each rule that `cheap` fails, scores under `below`, or cannot score.

    So the cheap judge alone never makes a finding, but what it is sure of passes unchecked.
    """

    cheap: Judge
    strong: Judge
    below: float = bounded(0.7, at_least=0, at_most=1)

    def reviews(self, rule: Rule) -> bool:
        return all(replace(rule, judge=judge).is_reviewed for judge in (self.cheap, self.strong))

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
