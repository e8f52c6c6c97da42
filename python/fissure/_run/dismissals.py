"""Findings that a team has said are not ones. The file is also a table of labels.

Version 2 keeps the wrong `replies` that were dismissed, and the `seeds` that gave them unchanged.
One of failures with no pattern covers the like in later runs, at a rate of `no_pattern_up_to`.
Version 1 kept one reply, and for a cause its `symptom`, so it covers that wording with any numbers.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fissure._files.structured import read_json_items
from fissure._files.writing import json_line, write_file
from fissure._search.bugs.likeness import WrongReply, are_freely_worded, sentences_in, words_in
from fissure._search.bugs.symptoms import Symptom, symptom_of
from fissure._types.cases import Case, Seed
from fissure._types.causes import Cause
from fissure._types.edits import fingerprint
from fissure._types.errors import InputError, errors_at, require_version
from fissure._types.findings import Evaluation, Finding
from fissure._types.records import restored
from fissure._types.rules import Rule

VERSION = 2


@dataclass(frozen=True, slots=True)
class Dismissal:
    """Of some `findings` and, for a bug, of any other with its cause: while they go wrong alike.

    A seed that fails unchanged is the cause of its variants' failures.
    """

    id: str
    rule: str
    reason: str
    findings: frozenset[str]
    cause: Cause | None
    replies: tuple[WrongReply, ...]
    record: Mapping[str, Any]

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Dismissal:
        cause = restored(Cause, record["cause"]) if "cause" in record else None
        id_, rule, reason = (str(record[key]) for key in ("id", "rule", "reason"))
        if record["version"] == 1:
            reply, echoes = record["reply"], " ".join(words_in(record["input"]))
            texts = reply, *sentences_in(reply), *record.get("quotes", ())
            texts += tuple(record.get("symptom", ())[1:])
            replies = tuple(WrongReply(said=text, echoes=echoes) for text in texts)
        else:
            replies = tuple(WrongReply(**each) for each in record["replies"])
        if not all(isinstance(t, str) for r in replies for t in (r.reason, r.said, r.echoes)):
            raise TypeError
        if not isinstance(record.get("seeds", []), list):
            raise TypeError
        if not isinstance(record.get("no_pattern_up_to", 0), int | float):
            raise TypeError
        return cls(id_, rule, reason, frozenset(record["findings"]), cause, replies, record)

    def among(self, bugs: Iterable[Mapping[str, Any]]) -> Dismissal:
        """In the run that has stored these bugs, which say what has no pattern there."""
        if (most := self.record.get("no_pattern_up_to")) is None:
            return self
        loose = (bug for bug in bugs if bug.get("cause", {}).get("chance", 2) <= most)
        return replace(self, findings=frozenset(id_ for bug in loose for id_ in bug["findings"]))

    def covers(self, finding: Finding) -> bool:
        if finding.rule != self.rule:
            return False
        is_listed = finding.id in self.findings
        is_of_seed = not is_listed and self.is_of_seed(finding)
        if not (is_listed or is_of_seed or self._has_cause(finding)):
            return False
        if self.record["version"] == 1:
            return self._covers_in_version_1(finding, is_listed)
        wrong = self._wrong(finding)
        # Among a seed's many variants, an app that words each reply anew will stray further.
        may_stray = is_of_seed and bool(finding.edits) and are_freely_worded(self.replies)
        return wrong.is_like(self.replies) or (may_stray and not wrong.is_far_from(self.replies))

    def is_of_seed(self, finding: Finding) -> bool:
        """Whether a failure of this finding's seed, unchanged, is what was dismissed."""
        if "seeds" in self.record:
            return content_of(finding.seed) in self.record["seeds"]
        if self.record["version"] > 1:
            return False
        unchanged = Evaluation("", finding.seed, (), finding.response, {self.rule: finding.verdict})
        return Finding.of(unchanged, Rule(self.rule)).id in self.findings

    def would_hide(self, dismissed: Finding, other: Finding) -> bool:
        """Whether a search takes `other` for a copy of `dismissed`, though it is plainly not."""
        is_same_seed = other.seed_id == dismissed.seed_id and dismissed.edits in ((), other.edits)
        is_copy = is_same_seed or self._has_cause(other)
        return is_copy and self._wrong(other).is_far_from([*self.replies, self._wrong(dismissed)])

    def _has_cause(self, finding: Finding) -> bool:
        return self.cause is not None and self.cause.matches(finding.seed, finding.edits)

    def _wrong(self, finding: Finding) -> WrongReply:
        return WrongReply.of(finding, judged="judged" in self.record or "quotes" in self.record)

    def _covers_in_version_1(self, finding: Finding, is_listed: bool) -> bool:
        then, now = Symptom(*self.record.get("symptom", ())), symptom_of(finding)
        wrong, evidence = self._wrong(finding), finding.verdict.evidence
        texts = [wrong.said, now.value]
        if then.what in ("", "text"):
            texts.append(evidence if then.what and evidence else finding.reply)
        echoes = " ".join(words_in(finding.input))
        candidates = [WrongReply(said=text, echoes=echoes) for text in texts]
        if any(new.is_like([old], any_number=True) for new in candidates for old in self.replies):
            return True
        # What its other findings said was not kept. Only a quote or a label can tell them apart.
        is_unknown = is_listed and finding.input != self.record["input"] and not evidence
        shown = then if then.what else Symptom("text", self.record["reply"])
        return is_unknown and not shown.is_other(now)


def content_of(seed: Seed) -> str:
    """Unlike its id, which may be its row's number, this outlasts a change of the other seeds."""
    return fingerprint(Case.of(seed)).hex()


def dismissals_of(config: Path) -> Path:
    return config.with_name(f"{config.stem}.dismissed.jsonl")


def read_dismissals(path: Path) -> list[Dismissal]:
    dismissals = []
    for line, record in read_json_items(path) if path.is_file() and path.stat().st_size else ():
        with errors_at(f"{path}, line {line}"):
            try:
                require_version("this dismissal", record["version"], VERSION)
                dismissals.append(Dismissal.from_record(record))
            except (TypeError, KeyError, AttributeError):
                raise InputError(
                    "this is not a dismissal as `fissure dismiss` writes one. Remove the line, and "
                    "dismiss it again."
                ) from None
    return dismissals


def dismissal_of(finding: Finding, dismissals: Sequence[Dismissal]) -> Dismissal | None:
    return next((each for each in dismissals if each.covers(finding)), None)


def shown_by(failure: Evaluation, like: Finding) -> Finding:
    """Another failure of the same rule, as a finding that nothing has checked."""
    rule = Rule(like.rule, severity=like.severity, category=like.category)
    baseline = like.baseline if failure.seed == like.seed else None
    return Finding.of(failure, rule, baseline=baseline, stage=like.stage)


def hidden_behind(
    findings: Sequence[Finding], failures: Iterable[Evaluation], dismissals: Sequence[Dismissal]
) -> Iterator[Finding]:
    """For each rule, the first failure that a dismissed finding kept from being one."""
    left: dict[str, list[tuple[Finding, Dismissal]]] = {}
    standing = set()
    for finding in findings:
        if dismissal := dismissal_of(finding, dismissals):
            left.setdefault(finding.rule, []).append((finding, dismissal))
        else:
            standing.add(finding.id)
    for failure in failures:
        for rule in [rule for rule in left if failure.status(rule) == "fail"]:
            other = shown_by(failure, left[rule][0][0])
            if other.id in standing or dismissal_of(other, dismissals):
                continue
            if any(dismissal.would_hide(finding, other) for finding, dismissal in left[rule]):
                del left[rule]
                yield other


def write_dismissals(path: Path, dismissals: Sequence[Dismissal]) -> None:
    write_file(path, "".join(f"{json_line(each.record)}\n" for each in dismissals).encode())
