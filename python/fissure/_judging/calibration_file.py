"""The calibration file: what was fitted, to which rule and judge, and how well it did."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import MISSING, asdict, astuple, dataclass, fields, is_dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from fissure._files.structured import read_json
from fissure._files.writing import write_file
from fissure._judging.calibration import Fit
from fissure._stats.agreement import Confusion
from fissure._types.endpoints import Limits
from fissure._types.errors import InputError
from fissure._types.rules import Rule

VERSION = 1
# How a judge is reached does not bear on what it says, and may hold a secret.
_PLUMBING = {"api_key", "base_url", "api_base", "url", "headers", *(f.name for f in fields(Limits))}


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
            _digest([rule.text, float(rule.threshold)]), _digest(rule.judge), fit, sampled, found
        )

    def differs_from(self, rule: Rule) -> str | None:
        """The part of `rule` that is not what was calibrated, if any."""
        if self.rule_digest != _digest([rule.text, float(rule.threshold)]):
            return "text or threshold"
        return "judge" if self.judge_digest != _digest(rule.judge) else None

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


def _digest(value: object) -> str:
    return blake2b(
        json.dumps(_described(value), sort_keys=True).encode(), digest_size=8
    ).hexdigest()


def _described(value: Any) -> Any:
    """A judge's settings, the same in any process. Those at their default are left out."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Path):
        return value.name
    if isinstance(value, Mapping):
        return {str(k): _described(item) for k, item in value.items() if k not in _PLUMBING}
    if isinstance(value, list | tuple):
        return [_described(item) for item in value]
    settings = {"model": getattr(value, "model", None)}
    if is_dataclass(value) and not isinstance(value, type):
        for each in fields(value):
            default = each.default if each.default_factory is MISSING else each.default_factory()
            if each.init and _described(item := getattr(value, each.name)) != _described(default):
                settings[each.name] = item
    return [getattr(value, "__name__", type(value).__name__), _described(settings)]
