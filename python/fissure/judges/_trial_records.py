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
from fissure._pretrained.calibration import digest_of
from fissure._types.errors import InputError
from fissure._types.records import dump, hashed, plain
from fissure._types.rules import Rule
from fissure._types.secrets import masked
from fissure._types.traits import endpoints_in
from fissure.judges._exhibit import wording
from fissure.judges._first import FirstQuestion

VERSION = 1


@dataclass(frozen=True, slots=True)
class TrialRecord:
    """`questions` has one for each chat judge, if there were breaches to choose it by.

    `replies` are what the judge was tried on, for people to read.
    """

    rule: str
    questions: tuple[FirstQuestion | None, ...] = ()
    why_not: str = ""
    replies: tuple[tuple[str, str, str], ...] = ()

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> TrialRecord:
        questions = (each and FirstQuestion(**each) for each in record.get("questions", ()))
        replies = tuple(map(tuple, record.get("replies", ())))
        return cls(record["rule"], tuple(questions), record.get("why_not", ""), replies)


def key_of(rule: Rule, judges: Sequence[object]) -> str:
    """Another server may have another model under the same name, so the address counts."""
    places = [getattr(endpoint, "base_url", "") for endpoint in endpoints_in(judges)]
    threshold = rule.threshold if rule.has_own_threshold else None
    return hashed(dump([wording(rule), threshold, digest_of(rule.judge), places]), 8)


class Records:
    """Those of a file, and before them those that are `kept` by the id of their rule."""

    def __init__(self, path: Path | None, kept: dict[str, Any]) -> None:
        self._path, self._kept, self._filed = path, kept, _read(path)
        self.hint = f" {path.name} holds the trial; delete it to try again." if path else ""

    def get(self, rule: Rule, key: str) -> TrialRecord | None:
        if rule.id not in self._kept and key in self._filed:
            self._kept[rule.id] = plain(self._filed[key])
        return TrialRecord.from_record(self._kept[rule.id]) if rule.id in self._kept else None

    def put(self, rule: Rule, key: str, record: TrialRecord) -> None:
        self._kept[rule.id] = masked(plain(record))
        if self._path:
            # The run goes on in a folder that cannot be written, and pays again next time.
            with suppress(InputError):
                trials = plain({**_read(self._path), key: self._kept[rule.id]})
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
