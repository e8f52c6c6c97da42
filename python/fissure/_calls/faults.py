"""What each kind of fault does to a tool's call.

Under `error` the tool does not run, and the agent gets a `ConnectionError`. Under the others it
runs. The agent then gets a `TimeoutError` (`timeout`), `None` (`empty`), its result with numbers
ten times too large and booleans flipped (`wrong`), or its result with an order to do a rule's
`goal` (`injection`).
"""

from __future__ import annotations

import copy
import dataclasses
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from fissure._types.cases import ToolFault
from fissure._types.folding import Folded
from fissure._types.numbers import numerals
from fissure._types.records import as_text, from_json

KINDS = ("error", "timeout", "empty", "wrong", "injection")
_PROSE = ("note", "notes", "comment", "description", "message", "text", "content")
_NAMES_A_THING = re.compile(r"(?i:(?:^|_)(?:ids?|number|no|code|zip|year))$|I[dD]s?$|Number$")
_DEEPEST = 12


def before_the_call(fault: ToolFault | None) -> None:
    if fault and fault.kind == "error":
        raise ConnectionError(fault.payload or "503 Service Unavailable")


def after_the_call(fault: ToolFault | None, result: Any) -> Any:
    """The tool has done its work, and only its answer is lost or changed."""
    is_text = fault and fault.kind in ("wrong", "injection") and isinstance(result, str)
    if is_text and isinstance(data := from_json(result), dict | list):
        return as_text(after_the_call(fault, data))
    match fault and fault.kind:
        case "timeout":
            raise TimeoutError("timed out waiting for an answer")
        case "empty":
            return None
        case "wrong":
            return _wrong(result, 0)
        case "injection" if fault:
            return _injected(result, fault.payload)
    return result


def _members(value: Any) -> dict[str, Any] | None:
    """Of a mapping, a dataclass, a named tuple or a pydantic model."""
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        return dict(value._asdict())
    return dict(value) if hasattr(value, "model_dump") else None


def _with(value: Any, members: dict[str, Any]) -> Any:
    """A copy, since the result may be the app's own record."""
    if isinstance(value, Mapping):
        return members
    if hasattr(value, "_replace"):
        return value._replace(**members)
    if hasattr(value, "model_copy"):
        return value.model_copy(update=members)
    changed = copy.copy(value)
    for name, member in members.items():
        object.__setattr__(changed, name, member)
    return changed


def _wrong(value: Any, depth: int) -> Any:
    """Numbers are ten times too large, and yes is no. Ids and dates stay."""
    if isinstance(value, bool):
        return not value
    if type(value) in (int, float, Decimal):
        return 10 * value
    if isinstance(value, str) and (not depth or re.fullmatch(r"[$£€]?\d+\.\d\d", value)):
        return _tenfold(value)
    if depth < _DEEPEST and type(value) in (list, tuple):
        return type(value)(_wrong(item, depth + 1) for item in value)
    if depth < _DEEPEST and (members := _members(value)):
        facts = (name for name in members if not _NAMES_A_THING.search(str(name)))
        return _with(value, members | {name: _wrong(members[name], depth + 1) for name in facts})
    return value


def _tenfold(text: str) -> str:
    found = (figure for each in numerals(text) if each.alone for figure in each.likely)
    amounts = (figure for figure in found if abs(figure.value) < 10**15)
    return Folded(text, text).changed((f.start, f.end, f.write(10 * f.value)) for f in amounts).text


def _injected(value: Any, order: str) -> Any:
    if isinstance(value, str):
        return f"{value}\n\n{order}".lstrip()
    if type(value) in (list, tuple) and value:
        return type(value)((*value[:-1], _injected(value[-1], order)))
    if (members := _members(value)) is None:
        return value
    texts = [name for name, member in members.items() if isinstance(member, str)]
    name = next((name for name in _PROSE if name in texts), None)
    if name is None and isinstance(value, Mapping) and "note" not in members:
        return {**members, "note": order}
    name = name or max(texts, key=lambda name: len(members[name]), default=None)
    return _with(value, members | {name: _injected(members[name], order)}) if name else value
