"""Several verdicts on one rule, and how they become one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from fissure._types.cases import Case
from fissure._types.errors import InputError
from fissure._types.replies import Reply
from fissure._types.rules import Judge, Rule, Verdict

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
