"""Conditions made of conditions: where two both hold, and where one holds and others do not.

A test changes its answer only at the values that it names. So those values, the numbers between
and beyond them, another word and no value at all stand for everything that a field can hold.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from fissure._types.conditions import Condition, exceptions_in, meets, named_in, tests_in
from fissure._types.numbers import as_number

_ANY_OTHER_WORD = "\0"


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
    named = [*named_in(tests)]
    numbers = sorted({number for number in map(as_number, named) if number is not None})
    beyond = [numbers[0] - 1, *numbers, numbers[-1] + 1] if numbers else []
    between = ((low + high) / 2 for low, high in pairwise(beyond))
    values = (None, _ANY_OTHER_WORD, *named, *between)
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


def _listed(test: Any) -> list[Any]:
    return list(test) if isinstance(test, list | tuple) else [test]


def _opposite(test: Any) -> Any:
    return test["not"] if isinstance(test, Mapping) and [*test] == ["not"] else {"not": test}


def _both(one: Any, other: Any) -> Any:
    """The plainest test that is met where both are."""
    if not (isinstance(one, Mapping) and isinstance(other, Mapping)):
        pairs = ((a, b) for a in _listed(one) for b in _listed(other) if _can_be_met(a, b))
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
    barred = [test for each in (one, other) if "not" in each for test in _listed(each["not"])]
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
