"""Thresholds and weights that were fitted to a team's labels, applied to its judges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fissure._calls.threads import call_function
from fissure._types.cases import Case, Reply
from fissure._types.errors import InputError
from fissure._types.rules import Judge, Rule, Verdict
from fissure._types.traits import RuleTraits

if TYPE_CHECKING:
    from fissure._pretrained.fits import Fit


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
        originals = [
            replace(self.originals.get(rule.id, rule), text=rule.text, _tried=rule._tried)
            for rule in rules
        ]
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
    from fissure._pretrained import fits  # it loads pydantic and numpy

    rules = uncalibrated(rules)
    entries = fits.read_calibration(Path(path))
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


def is_fitted(rule: Rule) -> bool:
    """Whether labels gave it a threshold that a reply can fail. An audit alone does not."""
    fit = rule.judge.fits.get(rule.id) if isinstance(rule.judge, CalibratedJudge) else None
    return bool(fit and fit.threshold)


def uncalibrated(rules: Sequence[Rule]) -> list[Rule]:
    """Undoes `calibrated`."""
    return [
        rule.judge.originals.get(rule.id, rule) if isinstance(rule.judge, CalibratedJudge) else rule
        for rule in rules
    ]
