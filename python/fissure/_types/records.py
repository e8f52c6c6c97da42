"""JSON: dataclasses as run files, snapshots and suites hold them, and finding a part of a value."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Mapping
from functools import cache, lru_cache
from hashlib import blake2b
from types import NoneType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from fissure._types.errors import InputError
from fissure._types.languages.splitting import letters

T = TypeVar("T")
_hints = cache(get_type_hints)


@cache
def _stored_fields(kind: type) -> tuple[tuple[str, Any], ...]:
    return tuple(
        (f.name, f.default if f.default_factory is dataclasses.MISSING else f.default_factory())
        for f in dataclasses.fields(kind)
        if f.metadata.get("stored", True)
    )


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {
            name: item
            for name, default in _stored_fields(type(value))
            if (item := getattr(value, name)) is not default
            and (type(item) is not type(default) or item != default)
        }
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value)


# ASCII output carries half a surrogate pair or a NUL through SQLite unharmed.
_encoder = json.JSONEncoder(separators=(",", ":"), default=_plain, skipkeys=True)


def dump(value: Any) -> str:
    """Compact ASCII JSON. Fields at their default are left out, so defaults never change."""
    return _encoder.encode(value)


def plain(value: Any) -> Any:
    """`value` as the dicts, lists and scalars that `dump` would write."""
    return json.loads(dump(value))


def restored(kind: type[T], stored: Any, **given: Any) -> T:
    """Reads back what `dump` wrote of a dataclass, a container, or either in the other.

    `given` are fields to take in place of the stored ones. A class with `from_record` reads itself.
    Pydantic would change what it reads, as 1 to 1.0, and with that the digests.
    """
    value: T = _restored(kind, stored, given)
    return value


def _restored(kind: Any, stored: Any, given: Mapping[str, Any] = {}) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if hasattr(kind, "from_record"):
        return kind.from_record(stored)
    if hasattr(kind, "__dataclass_fields__"):
        hints, own = _hints(kind), {**stored}.keys() - given.keys()
        return kind(**{key: _restored(hints.get(key), stored[key]) for key in own}, **given)
    if parts[1:] == (NoneType,) and origin not in (dict, tuple):
        return None if stored is None else _restored(parts[0], stored)
    if origin in (dict, Mapping) and parts[1] is not Any:
        return {key: _restored(parts[1], item) for key, item in {**stored}.items()}
    if origin is tuple and parts[1:] != (...,):
        return tuple(_restored(*each) for each in zip(parts, stored, strict=True))
    if origin in (tuple, list, set, frozenset):
        return origin(_restored(parts[0], item) for item in stored)
    return stored


def hashed(data: str | bytes, size: int = 6) -> str:
    """`size` bytes, in hex. Stored ids are made of these, so no caller's size may change."""
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return blake2b(raw, digest_size=size).hexdigest()


def short_digest(value: object) -> str:
    return hashed(dump(value), 5)


def strict_json(value: Any, indent: int | None = None) -> str:
    """For other programs to read: NaN and Infinity, which are not JSON, become null."""
    return json.dumps(json.loads(dump(value), parse_constant=lambda _: None), indent=indent)


def from_json(text: str) -> Any:
    """The JSON value that `text` holds, or None."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


@lru_cache(maxsize=4096)
def folded(key: str) -> str:
    return letters(key)


def keyed(value: Any) -> dict[str, Any]:
    """An object's entries by folded key: `traceId` and `trace_id` are `traceid`. Else nothing.

    An SDK's pydantic object counts as the mapping of its fields.
    """
    if value is None:
        return {}
    if not isinstance(value, dict):
        if hasattr(value, "model_dump") and not isinstance(value, type):
            value = value.model_dump()
        if not isinstance(value, Mapping):
            return {}
    return {folded(str(key)): item for key, item in value.items()}


def first_of(fields: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first of `keys` that has one."""
    for key in keys:
        if (item := fields.get(key)) is not None:
            return item
    return None


def listed(value: Any) -> list[Any]:
    """One value stands for a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def leaves(value: Any, deepest: float = math.inf) -> list[Any]:
    """Every key and single value inside `value`, down to `deepest` levels."""
    if isinstance(value, Mapping):
        value = [each for entry in value.items() for each in entry]
    if isinstance(value, list | tuple | set | frozenset) and deepest:
        return [leaf for item in value for leaf in leaves(item, deepest - 1)]
    return [value]


def if_any(**entries: Any) -> dict[str, Any]:
    """Those of a record's entries that are not empty."""
    return {key: item for key, item in entries.items() if item}


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, int | float | list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    return str(value)


@lru_cache(maxsize=256)
def compile_path(path: str, key: str = "field") -> Any:
    """JMESPath, by which a config names a part of a reply."""
    import jmespath

    try:
        return jmespath.compile(path)
    except jmespath.exceptions.JMESPathError as error:
        hint = "\nLeave out the `$.`." if path.startswith("$") else ""
        raise InputError(
            f"`{key}: {path}` is not JMESPath, such as data.items[0].id. {error}{hint}"
        ) from None


def search(path: str, data: Any) -> Any:
    """Raises ValueError where a function of the path meets a value of the wrong type."""
    return None if data is None else compile_path(path).search(data)
