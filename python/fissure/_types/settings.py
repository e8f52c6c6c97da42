"""Refusing a built-in plugin's wrong keywords, by what its fields declare.

A config's values are read by their annotations, but a Python program's arrive as they are.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection
from dataclasses import MISSING, field, fields
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from fissure._types.endpoints import Model
from fissure._types.errors import InputError, require_known
from fissure._types.rules import Judge
from fissure._types.traits import is_built_in, is_model

_Test = Callable[[str, Any], None]
_BOUNDS = {
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
}


class Validated:
    """A dataclass that tests its fields: those made below, and any `Literal`, model or judge."""

    def __post_init__(self) -> None:
        own: type = next(filter(is_built_in, type(self).__mro__))
        for key, test, is_optional in _tests_of(own):
            if (value := getattr(self, key)) is not None or not is_optional:
                test(key, value)


def bounded(default: Any = MISSING, **bounds: float) -> Any:
    """A number `at_least`, `above`, `at_most` or `below` others: whole, if its default is."""

    def test(key: str, value: Any) -> None:
        kind, what = (Integral, "a whole number") if type(default) is int else (Real, "a number")
        if not isinstance(value, kind) or not all(_BOUNDS[b](value, bounds[b]) for b in bounds):
            wanted = " and ".join(f"{b.replace('_', ' ')} {end}" for b, end in bounds.items())
            raise InputError(f"`{key}` must be {what}, {wanted}, not {value!r}.")

    return field(default=default, metadata={"test": test})


def some_of(known: Collection[str]) -> Any:
    """A list of one or more of `known`, and by default all."""

    def test(key: str, value: Any) -> None:
        if isinstance(value, str) or not value:
            raise InputError(f"`{key}` is a list of at least one of {', '.join(known)}.")
        for item in value:
            require_known(f"`{key}` cannot hold", item, known)

    return field(default=tuple(known), metadata={"test": test})


def texts(*default: str) -> Any:
    """A list of texts, none of them blank. It may be empty only if its default is."""

    def test(key: str, value: Any) -> None:
        is_list = not isinstance(value, str) and (value or not default)
        if not is_list or not all(isinstance(text, str) and text.strip() for text in value):
            raise InputError(f"`{key}` must be a list of texts, not {value!r:.80}.")

    return field(default=default, metadata={"test": test})


def alternatives(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


@cache
def _tests_of(plugin: Any) -> list[tuple[str, _Test, bool]]:
    hints, tests = get_type_hints(plugin), []
    for each in (each for each in fields(plugin) if each.init):
        options = alternatives(hints[each.name])
        only = [option for option in options if option is not NoneType]
        if test := each.metadata.get("test") or (len(only) == 1 and _test_for(only[0])):
            tests.append((each.name, test, NoneType in options))
    return tests


def _test_for(hint: Any) -> _Test | None:
    if get_origin(hint) is Literal:
        return lambda key, value: require_known(f"`{key}` cannot be", value, get_args(hint))
    return _require_model if hint is Model else _require_judge if hint is Judge else None


def _require_model(key: str, value: Any) -> None:
    if not is_model(value):
        raise InputError(f"`{key}` must be a model, such as `OpenAIModel(...)`, not {value!r:.80}.")


def _require_judge(key: str, value: Any) -> None:
    if not isinstance(value, Judge):
        raise InputError(f"`{key}` must be a judge, such as `ModelJudge(...)`, not {value!r:.80}.")
