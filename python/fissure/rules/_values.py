"""Finding values in a reply, and comparing them as a person would."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from fissure._files.structured import structure_in
from fissure._types.cases import Reply
from fissure._types.conditions import alike
from fissure._types.records import as_text, from_json, search
from fissure._types.secrets import masked, redact

FENCE = re.compile(r"```(?:([\w+#-]*)[ \t]*\r?\n)?(.*?)```", re.DOTALL)


def field_of(reply: Reply, path: str) -> Any:
    """What `path` finds in the reply's data, or else in its text read as JSON. None if nothing."""
    found = search(path, reply.data)
    return search(path, from_json(unfenced(reply.text))) if found is None else found


def unfenced(text: str) -> str:
    """The inside of a text that is one Markdown code block. Any other text stays whole."""
    block = FENCE.fullmatch(text.strip())
    return block[2] if block and "```" not in block[2] else text


def as_list(value: Any) -> list[Any]:
    """A list as it is, a list from a table's cell, or else the one value."""
    if isinstance(value, str) and isinstance(parsed := opened(value), list):
        return parsed
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


def same(one: Any, other: Any, ignore_case: bool = False) -> bool:
    """Whether two values are `alike` at every depth. A text may hold a list or an object."""
    one, other = (v.tolist() if hasattr(v, "tolist") else v for v in (one, other))
    if isinstance(one, str) and isinstance(other, str):
        if one == other:
            return True
        one = opened(one)
    if not isinstance(one, Mapping | list | tuple):
        one, other = other, one
    if not isinstance(one, Mapping | list | tuple):
        return alike(one, other, ignore_case)
    other = structure_in(unfenced(other)) if isinstance(other, str) else other
    if isinstance(one, Mapping):
        fits = isinstance(other, Mapping) and one.keys() == other.keys()
        return fits and all(same(one[key], other[key], ignore_case) for key in one)
    fits = isinstance(other, list | tuple) and len(one) == len(other)
    return fits and all(same(a, b, ignore_case) for a, b in zip(one, other, strict=True))


def opened(value: Any) -> Any:
    """The list or object that a text or an array holds, or else the value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        return value if (parsed := structure_in(value)) is None else parsed
    return value.tolist() if hasattr(value, "tolist") else value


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
