"""Comparing a tool's arguments: with another call's, and with those that a rule expects.

40, 40.0 and "40" are one value, and a key that is null is one that was left out. An expected object
names only the keys that matter, at any depth, and may hold a test such as `{max: 200}` for one.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from fissure._types.cases import ToolCall
from fissure._types.conditions import figure_in, is_range, is_undecided, meets, test_in_words
from fissure._types.credentials import is_mask
from fissure.rules._values import opened, same, shown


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
    if isinstance(expected, Mapping) and (isinstance(found, Mapping) or not path):
        for key, item in expected.items():
            inside = found.get(key) if isinstance(found, Mapping) else None
            yield from differences(item, inside, f"{path}.{key}" if path else str(key))
    elif _are_lists(expected, found) and len(expected) == len(found):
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


def _are_lists(*values: Any) -> bool:
    return all(isinstance(value, list | tuple) for value in values)
