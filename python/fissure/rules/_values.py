"""Finding values in a reply, and comparing them as a person would."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from numbers import Real
from typing import Any

from fissure._files.cells import structure_in
from fissure._types.cases import Reply
from fissure._types.jsonpaths import search
from fissure._types.records import as_text, from_json
from fissure._types.secrets import masked, redact

_FENCE = re.compile(r"```(?:([\w+#-]*)[ \t]*\r?\n)?(.*?)```", re.DOTALL)
# No leading zeros: "007" is an id, and differs from "7".
_NUMERAL = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)")
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def field_of(reply: Reply, path: str) -> Any:
    """What `path` finds in the reply's data, or else in its text read as JSON. None if nothing."""
    found = search(path, reply.data)
    return search(path, from_json(unfenced(reply.text))) if found is None else found


def unfenced(text: str) -> str:
    """The inside of a text that is one Markdown code block. Any other text stays whole."""
    block = _FENCE.fullmatch(text.strip())
    return block[2] if block and "```" not in block[2] else text


def code_blocks(text: str) -> list[tuple[str, str]]:
    """Each with the language that it names, if any."""
    return [(language.lower(), code) for language, code in _FENCE.findall(text)]


def as_float(value: Any) -> float | None:
    """A finite number, from one or from its digits."""
    if isinstance(value, bool) or not isinstance(value, Real | Decimal | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_list(value: Any) -> list[Any]:
    """A list as it is, a list from a table's cell, or else the one value."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        parsed = structure_in(value)
        return parsed if isinstance(parsed, list) else [value]
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


def folded(text: str, ignore_case: bool = True) -> str:
    """`text` without the differences that a reader does not see."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_QUOTES)
    text = " ".join(text.split())
    return text.casefold() if ignore_case else text


def same(one: Any, other: Any, ignore_case: bool = False) -> bool:
    """Equality across the types that files and JSON give: "12.50" is 12.5, and "TRUE" is True."""
    one, other = (v.tolist() if hasattr(v, "tolist") else v for v in (one, other))
    if isinstance(one, str) and isinstance(other, str):
        if one == other:
            return True
        # Two texts are numbers only if they agree as written: version "1.10" is not "1.1".
        if one.lstrip()[:1] not in ("{", "[") or (parsed := structure_in(one)) is None:
            return folded(one, ignore_case) == folded(other, ignore_case)
        one = parsed
    if isinstance(one, str):
        one, other = other, one
    if isinstance(one, Mapping | list | tuple):
        other = structure_in(unfenced(other)) if isinstance(other, str) else other
        if isinstance(one, Mapping):
            alike = isinstance(other, Mapping) and one.keys() == other.keys()
            return alike and all(same(one[key], other[key], ignore_case) for key in one)
        alike = isinstance(other, list | tuple) and len(one) == len(other)
        return alike and all(same(a, b, ignore_case) for a, b in zip(one, other, strict=True))
    if isinstance(one, bool) or isinstance(other, bool):
        return _truth(one) is _truth(other)
    if isinstance(one, Real | Decimal):
        number = _decimal(one)
        return number is not None and number == _decimal(other)
    return folded(as_text(one), ignore_case) == folded(as_text(other), ignore_case)


def _truth(value: Any) -> bool | None:
    word = folded(as_text(value))
    return True if word in ("true", "yes", "1") else False if word in ("false", "no", "0") else None


def _decimal(value: Any) -> Decimal | None:
    """Exact for long ids, and blind to the last bits of a float."""
    if isinstance(value, str) and not _NUMERAL.fullmatch(value.strip()):
        return None
    try:
        return Decimal(f"{value:.15g}" if isinstance(value, float) else str(value))
    except InvalidOperation:
        return None


def shown(value: Any, most: int = 60) -> str:
    """A value for a reason. Masking comes first: half a secret would stay."""
    return quoted(redact(value) if isinstance(value, str) else masked(value), most)


def quoted(value: Any, most: int = 60) -> str:
    """A value in quotes, on one short line. A rule's digest covers its description, unmasked."""
    text = " ".join(as_text(value)[: most * 20].split())
    text = text if len(text) <= most else f"{text[: most - 1]}…"
    return f'"{text}"' if isinstance(value, str) else text


def listed(values: list[Any], joint: str = "and") -> str:
    names = [quoted(value, 40) for value in values[:5]]
    if len(values) > 5:
        names.append(f"{len(values) - 5} more")
    return f"{', '.join(names[:-1])} {joint} {names[-1]}" if len(names) > 1 else "".join(names)
