"""Conditions on a seed's fields or a tool's arguments, and when two plain values are alike.

A condition holds a test for each field that it names: a value, `None` for a field that is left
out, a list of these, `{"min": ..., "max": ...}` with both ends included, or `{"not": test}`.
Its own key `not` lists whole conditions of which none may hold, as a table's earlier rows are.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from fissure._types.cases import Seed
from fissure._types.errors import InputError, errors_at, require_known
from fissure._types.numbers import as_number, decimal_mark, exact, readings
from fissure._types.records import as_text, listed

Condition = Mapping[str, Any]
_KEYS = ("min", "max", "not")
_ANY_OTHER_WORD = "\0"
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
# No currency, and no leading zeros: "007" is an id, and differs from "7".
_FIGURE = re.compile(r"\s*[-+−]?(?!0\d)[\d.][\d\s.,'’，．]*(?<=\d)(?:[eE][-+]?\d+)?\s*")
_NO_VALUE = re.compile(r"(?i)\W*+(?:n[/.]?a|nan|none|null|unknown)?\W*")


def is_left_out(value: Any) -> bool:
    """Whether a field says nothing. A data frame says so with NaN. 0 and False say something."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def folded(text: str, ignore_case: bool = True) -> str:
    """`text` without the differences that a reader does not see."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_QUOTES)
    text = " ".join(text.split())
    return text.casefold() if ignore_case else text


def figure_in(value: Any) -> float | None:
    """A number, or a text that is only one, as a program would write it."""
    if isinstance(value, str):
        return next(iter(readings(value, ".")), None) if _FIGURE.fullmatch(value[:500]) else None
    return as_number(value)


def alike(one: Any, other: Any, ignore_case: bool = False) -> bool:
    """Equality across the types that files and JSON give: "12.50" is 12.5, and "TRUE" is True.

    Two texts must agree as written: version "1.10" is not "1.1".
    """
    if isinstance(one, bool) or isinstance(other, bool):
        return _truth(one) is _truth(other)
    if any(not isinstance(each, str) and as_number(each) is not None for each in (one, other)):
        first, second = figure_in(one), figure_in(other)
        return first is not None and second is not None and exact(first) == exact(second)
    return folded(as_text(one), ignore_case) == folded(as_text(other), ignore_case)


def _truth(value: Any) -> bool | None:
    word = folded(as_text(value))
    return True if word in ("true", "yes", "1") else False if word in ("false", "no", "0") else None


def is_range(test: Any) -> bool:
    """Whether a mapping is a test, as against an object to be equal to."""
    return isinstance(test, Mapping) and bool(test) and test.keys() <= {*_KEYS}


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
    is_an_id = isinstance(test, str) and re.match(r"0\d", test)
    if not is_an_id and as_number(test) is not None and as_number(value) is not None:
        return alike(as_number(value), as_number(test))
    return alike(value, test, ignore_case=True)


def is_undecided(value: Any, test: Any) -> bool:
    """Whether `value` reads as two numbers, of which only one meets the test."""
    return len({meets(number, test) for number in readings(value)}) > 1


def holds(condition: Condition | None, fields: Mapping[str, Any]) -> bool:
    if not condition:
        return True
    is_met = all(meets(fields.get(name), test) for name, test in tests_in(condition).items())
    return is_met and not any(holds(each, fields) for each in exceptions_in(condition))


def tests_in(condition: Condition | None) -> Condition:
    """The test of each field, without the exceptions."""
    if not exceptions_in(condition):
        return condition or {}
    return {name: test for name, test in (condition or {}).items() if name != "not"}


def exceptions_in(condition: Condition | None) -> Sequence[Condition]:
    barred = (condition or {}).get("not")
    are_conditions = isinstance(barred, list | tuple) and all(
        isinstance(each, Mapping) and not is_range(each) for each in barred
    )
    return barred if barred and are_conditions else ()


def every_test(*conditions: Condition | None) -> dict[str, list[Any]]:
    """All the tests of each field, those of exceptions too."""
    tests: dict[str, list[Any]] = {}
    for part in (p for each in conditions for p in (tests_in(each), *exceptions_in(each))):
        for name, test in part.items():
            tests.setdefault(name, []).append(test)
    return tests


def fields_in(condition: Condition | None) -> list[str]:
    """The fields on which it depends."""
    return [*every_test(condition)]


def named_in(test: Any) -> Iterator[Any]:
    """The values and the ends of ranges that a test names."""
    if isinstance(test, Mapping | list | tuple):
        for each in test.values() if isinstance(test, Mapping) else test:
            yield from named_in(each)
    elif test is not None:
        yield test


def numbers_in(test: Any) -> list[float]:
    return [number for number in map(as_number, named_in(test)) if number is not None]


def narrowed(*conditions: Condition, unless: Sequence[Condition] = ()) -> Condition | None:
    """Holds where all of `conditions` do, and none of `unless`. None if that is nowhere.

    An exception that comes down to one field becomes a part of that field's test.
    """
    tests: dict[str, Any] = {}
    for name, test in (each for condition in conditions for each in tests_in(condition).items()):
        tests[name] = _both(tests[name], test) if name in tests else test
    left = [*(each for condition in conditions for each in exceptions_in(condition)), *unless]
    while True:
        if not all(map(_can_be_met, tests.values())):
            return None
        left = [rest for each in left if (rest := _still_open(each, tests)) is not None]
        if not all(left):
            return None
        if (single := next((each for each in left if len(each) == 1), None)) is None:
            break
        ((name, test),) = left.pop(left.index(single)).items()
        tests[name] = _both(tests.get(name, {}), _opposite(test))
    if not _has_room(tests, left):
        return None
    return {**tests, "not": left} if left else tests


def _can_be_met(*tests: Any) -> bool:
    """A test changes its answer only at the values that it names. So those, the numbers between
    and beyond them, another word and no value at all stand for all that a field can hold."""
    numbers = sorted({*numbers_in(tests)})
    beyond = [numbers[0] - 1, *numbers, numbers[-1] + 1] if numbers else []
    between = ((low + high) / 2 for low, high in pairwise(beyond))
    values = (None, _ANY_OTHER_WORD, *named_in(tests), *between)
    return any(all(meets(value, test) for test in tests) for value in values)


def _still_open(exception: Condition, tests: Condition) -> Condition | None:
    """Those of an exception's tests that `tests` do not settle. None if it cannot hold."""
    if not all(_can_be_met(tests.get(name, {}), test) for name, test in exception.items()):
        return None
    return {
        name: test
        for name, test in exception.items()
        if _can_be_met(tests.get(name, {}), {"not": test})
    }


def _has_room(tests: Condition, exceptions: Sequence[Condition]) -> bool:
    """Whether some case escapes every exception, each by the first of its tests that it fails."""
    if not exceptions:
        return True
    for name, test in exceptions[0].items():
        own = tests.get(name, {})
        outside = {**tests, name: _both(own, _opposite(test))}
        if _can_be_met(outside[name]) and _has_room(outside, exceptions[1:]):
            return True
        if not _can_be_met(own, test):
            return False
        tests = {**tests, name: _both(own, test)}
    return False


def _opposite(test: Any) -> Any:
    return test["not"] if isinstance(test, Mapping) and [*test] == ["not"] else {"not": test}


def _both(one: Any, other: Any) -> Any:
    """The plainest test that is met where both are."""
    if not (isinstance(one, Mapping) and isinstance(other, Mapping)):
        pairs = ((a, b) for a in listed(one) for b in listed(other) if _can_be_met(a, b))
        kept: list[Any] = []
        for a, b in pairs:
            test = a if not isinstance(a, Mapping) else _both(a, b) if isinstance(b, Mapping) else b
            kept += [test] * (test not in kept)
        return kept[0] if len(kept) == 1 else kept
    ends = {
        key: pick(each[key] for each in (one, other) if key in each)
        for key, pick in (("min", max), ("max", min))
        if key in one or key in other
    }
    barred = [test for each in (one, other) if "not" in each for test in listed(each["not"])]
    for test in list(barred):
        others = barred[: barred.index(test)] + barred[barred.index(test) + 1 :]
        if not _can_be_met(ends, test, {"not": others}):
            barred = others
    for key in list(ends):
        rest = {other: end for other, end in ends.items() if other != key}
        if barred and not _can_be_met({**rest, "not": barred}, {"not": ends}):
            ends = rest
    if barred:
        is_plain = len(barred) == 1 and not isinstance(barred[0], Mapping)
        return {**ends, "not": barred[0] if is_plain else barred}
    return ends["min"] if ends.get("min", "") == ends.get("max") else ends


def require_readable(conditions: Iterable[Condition | None], seeds: Sequence[Seed]) -> None:
    """Refuses a seed that a test of numbers would pass over, or meet, only by a guess."""
    for name, own in every_test(*conditions).items():
        if not numbers_in(own):
            continue
        cells = {seed.id: seed.fields.get(name) for seed in seeds}
        mark = decimal_mark({c for c in cells.values() if isinstance(c, str) and readings(c)})
        for seed, cell in cells.items():
            if fault := _unreadable(cell, own, mark):
                raise InputError(f"seed `{seed}`: `{name}` is {as_text(cell)!r:.60}, {fault}")


def _unreadable(cell: Any, tests: list[Any], mark: str | None) -> str | None:
    """`mark` is the one that the column's other numbers have before their decimals."""
    if not (numbers := readings(cell)):
        is_blank = is_left_out(cell) or _NO_VALUE.fullmatch(as_text(cell))
        if is_blank or not _has_limits(tests) or meets(cell, [*named_in(tests)]):
            return None
        return "and a `when` compares it with a number. Write only the number, or leave it empty."
    numbers = numbers[:1] + readings(cell, mark)
    if all(len({meets(number, test) for number in numbers}) == 1 for test in tests):
        return None
    small, large = min(numbers, key=abs), max(numbers, key=abs)
    return f"which reads in two ways, and a `when` depends on it. Write {large} or {small:.4f}."


def _has_limits(test: Any) -> bool:
    if isinstance(test, Mapping):
        return bool(test.keys() & {"min", "max"}) or _has_limits(test.get("not"))
    return isinstance(test, list | tuple) and any(map(_has_limits, test))


def require_condition(condition: Any) -> None:
    if not isinstance(condition, Mapping):
        raise InputError("`when` holds a test for each field, as in  when: {days: {min: 31}}")
    for name, tests in every_test(condition).items():
        with errors_at(f"`when`, field `{name}`"):
            _require_test(tests)


def _require_test(test: Any) -> None:
    if isinstance(test, Mapping | list | tuple) and not test:
        raise InputError("the test is empty. Give a value, a list, or `min` and `max`.")
    if isinstance(test, str) and re.match(r"\s*[<>]=?\s*\d", test):
        raise InputError(f"`{test}` would be compared as a text. Write {{min: N}} or {{max: N}}.")
    if isinstance(test, list | tuple):
        for each in test:
            _require_test(each)
    elif isinstance(test, Mapping):
        for key in test:
            require_known("unknown key", key, _KEYS)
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
    tests = tests_in(condition).items()
    words = " and ".join(f"`{name}` is {test_in_words(test)}" for name, test in tests)
    if excepted := ", or where ".join(map(in_words, exceptions_in(condition))):
        return f"{words or 'no earlier row applies'} (not where {excepted})"
    return words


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
        barred = test["not"]
        is_mixed = isinstance(barred, list) and any(isinstance(each, Mapping) for each in barred)
        parts += map(_barred_in_words, barred) if is_mixed else [_not_in_words(barred)]
    return ", and ".join(parts)


def _barred_in_words(test: Any) -> str:
    if isinstance(test, Mapping) and [*test] in (["min"], ["max"]):
        return f"under {test['min']}" if "min" in test else f"over {test['max']}"
    return _not_in_words(test)


def _not_in_words(test: Any) -> str:
    return "given" if test is None else f"not {test_in_words(test)}"
