"""What was fitted, to which rule and judge, and how well it did; and the file that holds it.

What is fitted, by the labels of the rarer class:

- under 5: nothing. An earlier fit is kept, or else the file records the audit.
- 5 or more: a threshold.
- 15 or more, for a judge with parts (an ensemble, the NLI judge): a weight for each part, by ridge
  logistic regression.

The config's dismissed findings are added as passes. Labels that the judge ranks the wrong way round
(an AUROC under 0.3, or clearly under 0.5) are refused as reversed.

It reports on the `test` split or, with none, by five-fold cross-validation, beside the judge as it
was. The file is versioned JSON, holds no text from your rows, and keeps the rules that you did not
label this time. In Python, `fissure.judges.calibrated(rules, path)` applies it.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass, field, replace
from numbers import Real
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter, ValidationError

from fissure._files.structured import read_json
from fissure._files.writing import write_file
from fissure._stats.agreement import Confusion
from fissure._types.errors import InputError
from fissure._types.records import hashed
from fissure._types.rules import Rule, Verdict
from fissure._types.traits import settings_of

VERSION = 1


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


@dataclass(frozen=True, slots=True)
class Entry:
    """One rule's calibration.

    Both tables count held-out rows. `found` has those that a search found, which favour the
    judge's mistakes, and `sampled` those that were chosen without regard to its verdict.
    """

    rule_digest: str
    judge_digest: str
    fit: Fit
    sampled: Confusion
    found: Confusion

    def __post_init__(self) -> None:
        if not 0 <= (self.fit.threshold or 0) <= 1:
            raise ValueError("`threshold` runs from 0 to 1")
        if min(*astuple(self.sampled), *astuple(self.found)) < 0:
            raise ValueError("a count cannot be negative")

    @classmethod
    def of(cls, rule: Rule, fit: Fit, sampled: Confusion, found: Confusion) -> Entry:
        return cls(
            _digest([rule.text, float(rule.threshold)]),
            digest_of_judge(rule.judge),
            fit,
            sampled,
            found,
        )

    def differs_from(self, rule: Rule) -> str | None:
        """The part of `rule` that is not what was calibrated, if any."""
        texts = rule.text, rule.stored_text
        if all(self.rule_digest != _digest([text, float(rule.threshold)]) for text in texts):
            return "text or threshold"
        return "judge" if self.judge_digest != digest_of_judge(rule.judge) else None

    def audit_record(self) -> dict[str, dict[str, int]]:
        return {"sampled": asdict(self.sampled), "found": asdict(self.found)}


_ENTRIES = TypeAdapter(dict[str, Entry], config=ConfigDict(extra="forbid", allow_inf_nan=False))


def read_calibration(path: Path) -> dict[str, Entry]:
    """The file's entries, by rule id."""
    data = read_json(path)
    version = data.get("version") if isinstance(data, dict) else None
    if not isinstance(version, int) or data.get("kind") != "calibration":
        raise InputError(f"{path}: not a calibration file. `fissure judge calibrate` writes one.")
    if version > VERSION:
        raise InputError(f"{path}: written by a newer fissure. Upgrade to read it.")
    try:
        return _ENTRIES.validate_python(data.get("rules"))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, ("rules", *first["loc"])))
        raise InputError(f"{path}: `{place}`: {first['msg']}.") from None


def write_calibration(path: Path, entries: Mapping[str, Entry]) -> None:
    rules = {rule: asdict(entry) for rule, entry in entries.items()}
    text = json.dumps({"kind": "calibration", "version": VERSION, "rules": rules}, indent=2)
    write_file(path, f"{text}\n".encode())


def digest_of_judge(judge: object) -> str:
    return _digest(judge)


def _digest(value: object) -> str:
    return hashed(json.dumps(settings_of(value), sort_keys=True), 8)
