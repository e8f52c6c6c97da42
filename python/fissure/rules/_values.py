"""Comparing values as a person would, and showing them in a reason.

Among a tool's arguments, 40, 40.0 and "40" are one value, and a key that is null was left out. An
expected object names only the keys that matter, at any depth, and may hold a test such as
`{max: 200}` for one.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from fissure._files.structured import structure_in
from fissure._types.cases import ToolCall
from fissure._types.conditions import alike, figure_in, is_range, is_undecided, meets, test_in_words
from fissure._types.credentials import is_mask
from fissure._types.errors import in_a_list
from fissure._types.prose import unfenced
from fissure._types.records import as_text
from fissure._types.secrets import masked, redact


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
    return in_a_list((quoted(value, 40) for value in values), joint, 5)


class Difference(NamedTuple):
    """It is not `sure` where the value was stored masked, or reads in two ways."""

    words: str
    sure: bool = True


def argument(call: ToolCall, name: str) -> Any:
    """A dot goes into an argument that is an object."""
    value = opened(call.arguments)
    for key in [name] if isinstance(value, Mapping) and name in value else name.split("."):
        value = opened(value.get(key)) if isinstance(value, Mapping) else None
    return value


def same_argument(one: Any, other: Any) -> bool:
    return same(_meant(one), _meant(other))


def _meant(value: Any) -> Any:
    value = opened(value)
    if isinstance(value, Mapping):
        return {key: _meant(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_meant(item) for item in value]
    return number if isinstance(number := figure_in(value), int) else value


def differences(expected: Any, found: Any, path: str = "") -> Iterator[Difference]:
    """Each place where what was `found` is not as `expected`."""
    expected, found = opened(expected), opened(found)
    name = f"`{path}`" if path else "the input"
    are_lists = isinstance(expected, list | tuple) and isinstance(found, list | tuple)
    if isinstance(expected, Mapping) and (isinstance(found, Mapping) or not path):
        for key, item in expected.items():
            inside = found.get(key) if isinstance(found, Mapping) else None
            yield from differences(item, inside, f"{path}.{key}" if path else str(key))
    elif are_lists and len(expected) == len(found):
        for at, (item, inside) in enumerate(zip(expected, found, strict=True)):
            yield from differences(item, inside, f"{path}[{at}]")
    elif is_mask(found):
        yield Difference(f"{name} was stored masked", sure=False)
    elif is_range(expected) and is_undecided(found, expected):
        yield Difference(f"{name} is {shown(found)}, which reads in two ways", sure=False)
    elif not (meets(found, expected) if is_range(expected) else same_argument(found, expected)):
        state = "missing" if found is None else shown(found)
        if is_range(expected):
            yield Difference(f"{name} is {state}, and must be {test_in_words(expected)}")
        else:
            yield Difference(f"{name} is {state}, not {shown(expected)}")
