"""Thresholds and weights that were fitted to a team's labels, applied to its judges."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

from fissure._calls.threads import call_function
from fissure._types.cases import Case
from fissure._types.errors import InputError
from fissure._types.replies import Reply
from fissure._types.rules import Judge, Rule, Verdict
from fissure._types.traits import RuleTraits


@dataclass(frozen=True, slots=True)
class Fit:
    """A rule's fitted decision. With no `threshold`, nothing was fitted.

    With `weights`, the rule's score is a logistic function of its members' scores.
    """

    threshold: float | None = None
    weights: Mapping[str, float] = field(default_factory=dict)
    bias: float = 0.0

    def apply(self, verdict: Verdict, old_threshold: float) -> Verdict:
        """`verdict` decided afresh. One that lacks a weighted member stays the judge's own."""
        if verdict.status in ("not_applicable", "unscored"):
            return verdict
        if verdict.score is None or self.threshold is None:
            return verdict
        score, members = verdict.score, members_of(verdict)
        if not members.keys() >= self.weights.keys():
            status = verdict.status or ("fail" if score < old_threshold else "pass")
            return replace(verdict, status=status)
        if self.weights:
            odds = self.bias + sum(weight * members[name] for name, weight in self.weights.items())
            score = (1 + math.tanh(odds / 2)) / 2
        return replace(
            verdict,
            score=score,
            status="fail" if score < self.threshold else "pass",
            details={**verdict.details, "uncalibrated_score": verdict.score},
        )


def members_of(verdict: Verdict) -> dict[str, float]:
    """The scores of those of a judge's parts that gave one."""
    members = verdict.details.get("members")
    named = members.items() if isinstance(members, Mapping) else ()
    return {str(name): float(s) for name, s in named if isinstance(s, Real) and math.isfinite(s)}


@dataclass(eq=False)
class CalibratedJudge:
    """Stands in for `inner` on all of its rules, so that they are still judged together.

    `originals` are the rules as they were when the fits were made, which is how `inner` sees them.
    The run file keeps `record`, for its reports.
    """

    inner: Judge
    originals: dict[str, Rule] = field(default_factory=dict, repr=False)
    fits: dict[str, Fit] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def timeout(self) -> float | None:
        return RuleTraits.of(self.inner).timeout

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> list[Verdict]:
        originals = [replace(self.originals.get(rule.id, rule), text=rule.text) for rule in rules]
        verdicts = list(await call_function(self.inner.judge, case, reply, originals))
        for at, (rule, verdict) in enumerate(zip(originals, verdicts, strict=True)):
            if fit := self.fits.get(rule.id):
                given = verdict if isinstance(verdict, Verdict) else Verdict(float(verdict))
                verdicts[at] = fit.apply(given, rule.threshold)
        return verdicts


def calibrated(rules: Sequence[Rule], path: str | Path) -> list[Rule]:
    """`rules` with the thresholds and weights of a file that `fissure judge calibrate` wrote.

    Rules that the file does not name stay as they are. Raises `InputError` if one that it names
    has changed since, or its judge has: the figures would describe something else.
    """
    from fissure._judging import calibration_file as stored  # it loads pydantic and numpy

    rules = uncalibrated(rules)
    entries = stored.read_calibration(Path(path))
    judged = [rule for rule in rules if rule.judge is not None and rule.check is None]
    again = "Run `fissure judge calibrate` again on your labels, or go without the calibration."
    if entries.keys().isdisjoint(rule.id for rule in judged):
        raise InputError(
            f"{path}: none of its rules ({', '.join(entries)}) has a judge here. {again}"
        )
    wrappers: dict[int, CalibratedJudge] = {}
    changed: dict[str, Rule] = {}
    for rule in judged:
        assert rule.judge is not None
        wrapper = wrappers.setdefault(id(rule.judge), CalibratedJudge(rule.judge))
        wrapper.originals[rule.id] = rule
        changed[rule.id] = replace(rule, judge=wrapper)
        if (entry := entries.get(rule.id)) is None:
            continue
        if difference := entry.differs_from(rule):
            raise InputError(f"{path}: the {difference} of rule `{rule.id}` has changed. {again}")
        wrapper.fits[rule.id] = entry.fit
        wrapper.record.setdefault("audits", {})[rule.id] = entry.audit_record()
        if entry.fit.threshold is not None:
            changed[rule.id] = replace(rule, judge=wrapper, threshold=entry.fit.threshold)
    return [
        changed[rule.id] if rule.id in changed and wrappers[id(rule.judge)].fits else rule
        for rule in rules
    ]


def uncalibrated(rules: Sequence[Rule]) -> list[Rule]:
    """Undoes `calibrated`."""
    return [
        rule.judge.originals.get(rule.id, rule) if isinstance(rule.judge, CalibratedJudge) else rule
        for rule in rules
    ]
