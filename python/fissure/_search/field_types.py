"""The types of seeds' fields that JSON does not keep, so that a snapshot gives them back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from fissure._types.numbers import StoredNumber


def _written(moment: datetime) -> str:
    return f"{moment.isoformat()} {getattr(moment.tzinfo, 'key', None) or ''}"


def _read(text: str) -> datetime:
    moment, _, zone = text.partition(" ")
    read = datetime.fromisoformat(moment)
    return read.astimezone(ZoneInfo(zone)) if zone else read


_Codec = tuple[type, Callable[[Any], Any], Callable[[Any], Any]]
_CODECS: dict[str, _Codec] = {
    "datetime": (datetime, _written, _read),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (
        timedelta,
        lambda d: d // timedelta.resolution,
        lambda n: n * timedelta.resolution,
    ),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, str, Fraction),
    "cell": (StoredNumber, str, StoredNumber),
    "uuid": (UUID, str, UUID),
    "path": (Path, str, Path),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}
_HOLDERS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


def tagged(value: Any, lost: set[str]) -> Any:
    """A plain value as it is, and any other as [its type, its JSON]. `lost` gains unknown types."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Mapping):
        return ["dict", [[tagged(k, lost), tagged(v, lost)] for k, v in value.items()]]
    if type(value) in _HOLDERS.values():
        return [type(value).__name__, [tagged(item, lost) for item in value]]
    for name, (kind, write, _) in _CODECS.items():
        if isinstance(value, kind):
            return [name, write(value)]
    if not isinstance(value, Real):
        lost.add(type(value).__name__)
    return ["json", value]


def untagged(stored: Any) -> Any:
    if not isinstance(stored, list):
        return stored
    name, value = stored
    if name == "dict":
        return {untagged(key): untagged(item) for key, item in value}
    if name in _HOLDERS:
        return _HOLDERS[name](map(untagged, value))
    return _CODECS[name][2](value) if name in _CODECS else value
