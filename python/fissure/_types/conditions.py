"""Conditions on a seed's fields: where a rule applies, and where a bug lies.

A condition holds a test for each field that it names: a value, `None` for a field that is left
out, a list of these, `{"min": ..., "max": ...}` with both ends included, or `{"not": test}`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from fissure._types.errors import InputError, suggest
from fissure._types.numbers import as_number as as_number
from fissure._types.records import as_text

Condition = Mapping[str, Any]
_KEYS = ("min", "max", "not")


def is_left_out(value: Any) -> bool:
    """Whether a field says nothing. A data frame says so with NaN. 0 and False say something."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def meets(value: Any, test: Any) -> bool:
    if isinstance(test, list | tuple):
        return any(meets(value, each) for each in test)
    if isinstance(test, Mapping):
        if "not" in test and meets(value, test["not"]):
            return False
        if not test.keys() & {"min", "max"}:
            return True
        number = as_number(value)
        return number is not None and test.get("min", number) <= number <= test.get("max", number)
    if test is None or is_left_out(value):
        return test is None and is_left_out(value)
    if (number := as_number(test)) is not None:
        return as_number(value) == number
    return as_text(value).strip().casefold() == as_text(test).strip().casefold()


def holds(condition: Condition | None, fields: Mapping[str, Any]) -> bool:
    return not condition or all(meets(fields.get(name), test) for name, test in condition.items())


def named_in(test: Any) -> Iterator[Any]:
    """The values and the ends of ranges that a test names."""
    if isinstance(test, Mapping | list | tuple):
        for each in test.values() if isinstance(test, Mapping) else test:
            yield from named_in(each)
    elif test is not None:
        yield test


def require_condition(condition: Any) -> None:
    if not isinstance(condition, Mapping):
        raise InputError("`when` holds a test for each field, as in  when: {days: {min: 31}}")
    for name, test in condition.items():
        try:
            _require_test(test)
        except InputError as error:
            raise InputError(f"`when`, field `{name}`: {error}") from None


def _require_test(test: Any) -> None:
    if isinstance(test, Mapping | list | tuple) and not test:
        raise InputError("the test is empty. Give a value, a list, or `min` and `max`.")
    if isinstance(test, str) and re.match(r"\s*[<>]=?\s*\d", test):
        raise InputError(f"`{test}` would be compared as a text. Write {{min: N}} or {{max: N}}.")
    if isinstance(test, list | tuple):
        for each in test:
            _require_test(each)
    elif isinstance(test, Mapping):
        if unknown := [key for key in test if key not in _KEYS]:
            raise InputError(f"unknown key `{unknown[0]}`. {suggest(str(unknown[0]), _KEYS)}")
        require_range(test)
        _require_test(test.get("not"))


def require_range(ends: Mapping[str, Any], optional: bool = False) -> None:
    ends = {key: end for key, end in ends.items() if end is not None or not optional}
    for key in ends.keys() & {"min", "max"}:
        if isinstance(ends[key], str) or as_number(ends[key]) is None:
            raise InputError(f"`{key}` must be a number, not {ends[key]!r}.")
    if ends.get("min", -math.inf) > ends.get("max", math.inf):
        raise InputError(f"`min` ({ends['min']}) is above `max` ({ends['max']}).")


def in_words(condition: Condition) -> str:
    """As in "`days` is from 31 to 45 and `order` is left out"."""
    return " and ".join(f"`{name}` is {test_in_words(test)}" for name, test in condition.items())


def test_in_words(test: Any) -> str:
    if isinstance(test, list | tuple):
        return " or ".join(map(test_in_words, test))
    if not isinstance(test, Mapping):
        is_word = isinstance(test, str) and as_number(test) is None
        return "left out" if test is None else f"“{test}”" if is_word else as_text(test)
    parts = []
    if "min" in test and "max" in test:
        parts.append(f"from {test['min']} to {test['max']}")
    elif "min" in test or "max" in test:
        parts.append(f"{test['min']} or more" if "min" in test else f"{test['max']} or less")
    if "not" in test:
        parts.append("given" if test["not"] is None else f"not {test_in_words(test['not'])}")
    return ", and ".join(parts)
