"""Findings that a team has said are not ones. The file is also a table of labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fissure._bugs.symptoms import Symptom, symptom_of
from fissure._files.structured import read_json_items
from fissure._files.writing import json_line, write_file
from fissure._types.causes import Cause
from fissure._types.errors import InputError
from fissure._types.findings import Finding

VERSION = 1


@dataclass(frozen=True, slots=True)
class Dismissal:
    """Of some `findings` and, for a bug, of any other with its cause and symptom."""

    id: str
    rule: str
    reason: str
    findings: frozenset[str]
    cause: Cause | None
    symptom: Symptom
    record: Mapping[str, Any]

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Dismissal:
        cause = Cause.from_record(record["cause"]) if "cause" in record else None
        id_, rule, reason = (str(record[key]) for key in ("id", "rule", "reason"))
        findings, symptom = frozenset(record["findings"]), Symptom(*record.get("symptom", ()))
        return cls(id_, rule, reason, findings, cause, symptom, record)

    def covers(self, finding: Finding) -> bool:
        if finding.rule != self.rule or finding.id in self.findings:
            return finding.rule == self.rule
        if self.cause is None or self.symptom.is_other(symptom_of(finding)):
            return False
        # One that has not been narrowed down may fail for another of its edits.
        return finding.shrunk and self.cause.matches(finding.seed, finding.edits)

    def doubt_about(self, finding: Finding) -> str | None:
        """A warning, where a judge now objects to other words than those that were dismissed."""
        quote = finding.verdict.evidence
        if quote in self.record.get("quotes", [quote]):
            return None
        return (
            f'A dismissed finding of `{self.rule}` now quotes other words: "{quote:.200}". '
            f"If they do break it:  fissure dismiss RUN {self.id} --undo"
        )


def dismissals_of(config: Path) -> Path:
    return config.with_name(f"{config.stem}.dismissed.jsonl")


def read_dismissals(path: Path) -> list[Dismissal]:
    dismissals = []
    for line, record in read_json_items(path) if path.is_file() and path.stat().st_size else ():
        try:
            if record["version"] > VERSION:
                raise InputError("written by a newer fissure. Upgrade to read it.")
            dismissals.append(Dismissal.from_record(record))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        except (TypeError, KeyError, AttributeError):
            raise InputError(
                f"{path}, line {line}: this is not a dismissal as `fissure dismiss` writes one. "
                "Remove the line, and dismiss it again."
            ) from None
    return dismissals


def write_dismissals(path: Path, dismissals: Sequence[Dismissal]) -> None:
    write_file(path, "".join(f"{json_line(each.record)}\n" for each in dismissals).encode())
