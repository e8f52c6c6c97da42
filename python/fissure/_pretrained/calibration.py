"""Thresholds and weights that were fitted to a team's labels: their file, and judging by them.

The file is versioned JSON, and holds no text from the labelled rows.
"""

from __future__ import annotations

import json
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from fissure._calls.threads import call_function
from fissure._files.structured import read_json
from fissure._files.writing import write_file
from fissure._stats.agreement import Confusion
from fissure._types.cases import Case, Reply
from fissure._types.errors import InputError, first_fault, require_version, some
from fissure._types.records import hashed
from fissure._types.rules import Judge, Rule, Verdict
from fissure._types.traits import RuleTraits, is_built_in, is_model, parts_of, settings_of

VERSION = 2
# Raised with each change to what a chat judge is asked, which outdates trials and calibrations.
_QUESTIONS = 2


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
        takes_side = verdict.status not in ("not_applicable", "unscored")
        if not takes_side or verdict.score is None or self.threshold is None:
            return verdict
        score, members = verdict.score, members_of(verdict)
        if not members.keys() >= self.weights.keys():
            status = verdict.status or ("fail" if score < old_threshold else "pass")
            return replace(verdict, status=status)
        if self.weights:
            odds = self.bias + sum(weight * members[name] for name, weight in self.weights.items())
            score = (1 + math.tanh(odds / 2)) / 2
        details = {**verdict.details, "uncalibrated_score": verdict.score}
        status = "fail" if score < self.threshold else "pass"
        return replace(verdict, score=score, status=status, details=details)


def members_of(verdict: Verdict) -> dict[str, float]:
    """The scores of those of a judge's parts that gave one."""
    members = verdict.details.get("members")
    named = members.items() if isinstance(members, Mapping) else ()
    return {str(name): float(s) for name, s in named if isinstance(s, Real) and math.isfinite(s)}


@dataclass(frozen=True, slots=True)
class Entry:
    """One rule's calibration.

    Both tables count held-out rows. `found` has those that a search found, which favour the
    judge's mistakes, and `sampled` those that were chosen without regard to its verdict.
    `question` is a digest of what a chat judge was asked, which version 1 lacks.
    """

    rule_digest: str
    judge_digest: str
    fit: Fit
    sampled: Confusion
    found: Confusion
    question: str = ""

    def __post_init__(self) -> None:
        if not 0 <= (self.fit.threshold or 0) <= 1:
            raise ValueError("`threshold` runs from 0 to 1")
        if min(*astuple(self.sampled), *astuple(self.found)) < 0:
            raise ValueError("a count cannot be negative")

    @classmethod
    def of(cls, rule: Rule, fit: Fit, sampled: Confusion, found: Confusion) -> Entry:
        worded = digest_of([rule.text, float(rule.threshold)])
        return cls(worded, digest_of(rule.judge), fit, sampled, found, question_of(rule))

    def differs_from(self, rule: Rule) -> str | None:
        """The part of `rule` that is not what was calibrated, if any."""
        texts = rule.text, rule.stored_text
        if all(self.rule_digest != digest_of([text, float(rule.threshold)]) for text in texts):
            return "text or threshold"
        return "judge" if self.judge_digest != digest_of(rule.judge) else None


_ENTRIES = TypeAdapter(
    dict[str, dict[str, Entry]], config=ConfigDict(extra="forbid", allow_inf_nan=False)
)


def read_calibration(path: Path) -> dict[str, Entry]:
    """The file's entries, by rule id."""
    data = read_json(path)
    version = data.get("version") if isinstance(data, dict) else None
    if not isinstance(version, int) or data.get("kind") != "calibration":
        raise InputError(f"{path}: not a calibration file. `fissure judge calibrate` writes one.")
    require_version(path, version, VERSION)
    try:
        return _ENTRIES.validate_python({"rules": data.get("rules")})["rules"]
    except ValidationError as error:
        raise InputError(f"{path}: {first_fault(error)}") from None


def write_calibration(path: Path, entries: Mapping[str, Entry]) -> None:
    rules = {rule: asdict(entry) for rule, entry in entries.items()}
    text = json.dumps({"kind": "calibration", "version": VERSION, "rules": rules}, indent=2)
    write_file(path, f"{text}\n".encode())


def question_of(rule: Rule) -> str:
    """What a built-in chat judge's answers rest on, beside the rule and its own settings."""
    asks = any(is_model(part) and is_built_in(holder) for holder, part in parts_of(rule.judge))
    return digest_of([_QUESTIONS, rule._policy.text]) if asks else ""


def digest_of(value: object) -> str:
    return hashed(json.dumps(settings_of(value), sort_keys=True), 8)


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

    def reviews(self, rule: Rule) -> bool:
        return replace(rule, judge=self.inner).is_reviewed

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


def calibrated(
    rules: Sequence[Rule], path: str | Path, *, warn: Callable[[str], object] = warnings.warn
) -> list[Rule]:
    """`rules` with the thresholds and weights of a file that `fissure judge calibrate` wrote.

    Rules that the file does not name stay as they are. Raises `InputError` if one that it names
    has changed since, or its judge has: the figures would describe something else. `warn`
    is told if only the policy has changed, or the questions that fissure asks.
    """
    rules = uncalibrated(rules)
    entries = read_calibration(Path(path))
    judged = [rule for rule in rules if rule.judge is not None and rule.check is None]
    again = "Run `fissure judge calibrate` again on your labels, or go without the calibration."
    if entries.keys().isdisjoint(rule.id for rule in judged):
        raise InputError(
            f"{path}: none of its rules ({', '.join(entries)}) has a judge here. {again}"
        )
    wrappers: dict[int, CalibratedJudge] = {}
    changed, outdated = dict[str, Rule](), list[str]()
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
        audit = {"sampled": asdict(entry.sampled), "found": asdict(entry.found)}
        wrapper.record.setdefault("audits", {})[rule.id] = audit
        if entry.fit.threshold is not None:
            changed[rule.id] = replace(rule, judge=wrapper, threshold=entry.fit.threshold)
        if entry.question != question_of(rule):
            outdated.append(rule.id)
    if outdated:
        why = "since the policy or the judge's questions have changed"
        warn(f"{Path(path).name}: the calibration of {some(outdated)} is outdated, {why}. {again}")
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
