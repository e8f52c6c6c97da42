"""JSON that keeps the types of values which have no annotation to be read back by.

A seed's field may be a date, and the engine's work is keyed by numbers and tuples. Such a value is
stored with the name of its type. Only the types in a table of codecs are ever made from it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from numbers import Real
from pathlib import Path
from sys import intern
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


_TICK = timedelta.resolution
# By name: a type, how it is written, and how it is read.
Codecs = Mapping[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]]
_OF_FIELDS: Codecs = {
    "datetime": (datetime, _written, _read),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (timedelta, lambda span: span // _TICK, lambda ticks: ticks * _TICK),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, str, Fraction),
    "cell": (StoredNumber, str, StoredNumber),
    "uuid": (UUID, str, UUID),
    "path": (Path, str, Path),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}
_HOLDERS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


def tagged(value: Any, lost: set[str], codecs: Codecs = _OF_FIELDS) -> Any:
    """A plain value as it is, and any other as [its type, its JSON]. `lost` gains unknown types."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    inner = partial(tagged, lost=lost, codecs=codecs)
    if isinstance(value, Mapping):
        return ["dict", [[inner(key), inner(item)] for key, item in value.items()]]
    if type(value) in _HOLDERS.values():
        return [type(value).__name__, [*map(inner, value)]]
    for name, (kind, write, _) in codecs.items():
        if isinstance(value, kind):
            return [name, write(value)]
    if not isinstance(value, Real):
        lost.add(type(value).__name__)
    return ["json", value]


def untagged(stored: Any, codecs: Codecs = _OF_FIELDS) -> Any:
    if not isinstance(stored, list):
        return intern(stored) if isinstance(stored, str) else stored
    (name, value), inner = stored, partial(untagged, codecs=codecs)
    if name == "dict":
        return {inner(key): inner(item) for key, item in value}
    if name in _HOLDERS:
        return _HOLDERS[name](map(inner, value))
    return codecs[name][2](value) if name in codecs else value
