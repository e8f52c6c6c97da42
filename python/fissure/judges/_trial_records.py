"""What trials came to, kept so that none is paid for twice."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fissure._files.structured import read_json
from fissure._files.writing import write_file
from fissure._pretrained.calibration import digest_of, question_of, uncalibrated
from fissure._types.errors import InputError, some
from fissure._types.records import dump, hashed, plain
from fissure._types.rules import Rule
from fissure._types.secrets import masked
from fissure._types.traits import endpoints_in
from fissure.judges._exhibit import wording
from fissure.judges._review import Reviews
from fissure.judges._small import FirstQuestion
from fissure.judges._specimens import Specimen

VERSION = 2


@dataclass(frozen=True, slots=True)
class TrialRecord:
    """`questions` says how each chat judge is to be asked, if there were breaches to choose by.

    `replies` are what the judge was tried on, and `missed` the places of those that it got wrong.
    `asked` is a digest of the questions' wording and the policy, which version 1 lacks.
    """

    rule: str
    questions: tuple[Reviews | FirstQuestion | None, ...] = ()
    why_not: str = ""
    replies: tuple[Specimen, ...] = ()
    missed: tuple[int, ...] = ()
    asked: str = ""

    @classmethod
    def of(
        cls,
        rule: Rule,
        questions: Sequence[Reviews | FirstQuestion | None],
        results: Sequence[tuple[Specimen, bool]],
        why_not: str = "",
    ) -> TrialRecord:
        replies = tuple(specimen for specimen, _ in results)
        missed = tuple(at for at, (_, right) in enumerate(results) if not right)
        return cls(rule.id, tuple(questions), why_not, replies, missed, question_of(rule))

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> TrialRecord:
        questions = tuple(
            each and (Reviews if "faults" in each else FirstQuestion)(**each)
            for each in record.get("questions", ())
        )
        replies = tuple(Specimen(*each) for each in record.get("replies", ()))
        return cls(**{**record, "questions": questions, "replies": replies})


def _key_of(rule: Rule, judges: Sequence[object]) -> str:
    """Another server may have another model under the same name, so the address counts."""
    (rule,) = uncalibrated([rule])
    places = [getattr(endpoint, "base_url", "") for endpoint in endpoints_in(judges)]
    threshold = rule.threshold if rule.has_own_threshold else None
    return hashed(dump([wording(rule), threshold, digest_of(rule.judge), places]), 8)


class Records:
    """Those of a file, unless outdated, and those that a run has `kept`, which it ends with."""

    def __init__(self, path: Path | None, kept: dict[str, Any]) -> None:
        self._path, self._kept, self._filed = path, kept, _read(path)

    def kept(self, rule: Rule) -> TrialRecord | None:
        return TrialRecord.from_record(self._kept[rule.id]) if rule.id in self._kept else None

    def filed(self, rule: Rule, judges: Sequence[object]) -> TrialRecord | None:
        record = self._filed.get(_key_of(rule, judges))
        return record if record and record.asked == question_of(rule) else None

    def outdated(self, judged: Sequence[tuple[Rule, Sequence[object]]]) -> list[str]:
        ids = [r.id for r, js in judged if _key_of(r, js) in self._filed and not self.filed(r, js)]
        why = "are outdated, since the policy or the judge's questions have changed"
        name = self._path and self._path.name
        return [f"{name}: the trials of {some(ids)} {why}. A new run makes them again."] * bool(ids)

    def hint(self, rule: Rule) -> str:
        record = self.kept(rule)
        if self._path and record and record.why_not and record in _read(self._path).values():
            return f" {self._path.name} holds the trial; delete it to try again."
        return ""

    def put(self, rule: Rule, record: TrialRecord, judges: Sequence[object] = ()) -> None:
        """With its `judges`, it goes into the file too."""
        self._kept[rule.id] = masked(plain(record))
        if self._path and judges:
            # The run goes on in a folder that cannot be written, and pays again next time.
            with suppress(InputError):
                trials = plain({**_read(self._path), _key_of(rule, judges): self._kept[rule.id]})
                whole = {"kind": "trials", "version": VERSION, "trials": trials}
                write_file(self._path, f"{json.dumps(whole, indent=1)}\n".encode())


def _read(path: Path | None) -> dict[str, TrialRecord]:
    if path is None or not path.is_file():
        return {}
    try:
        data = read_json(path)
        if data["version"] > VERSION:
            raise InputError(f"{path}: written by a newer fissure. Upgrade to read it.")
        return {key: TrialRecord.from_record(each) for key, each in data["trials"].items()}
    except (TypeError, KeyError, AttributeError):
        raise InputError(
            f"{path}: these are not trials as fissure writes them. Delete the file, and the judges "
            "are tried again."
        ) from None
