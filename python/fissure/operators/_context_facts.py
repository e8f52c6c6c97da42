"""The fact in a context that an expected answer rests on, and other values for it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import regex

from fissure._names import mentions, restated

_NUMBER = regex.compile(r"(?<![\w.,:/-])\d{1,12}(?:[.,]\d{1,6}){0,4}(?![\w:/]|[.,-]\d)")
_CAPITALISED = regex.compile(r"\b\p{Lu}\p{Ll}{2,}\b")
_FAMILIES = (
    ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    ("January", "February", "March", "April", "June", "July", "August", "September", "October",
     "November", "December"),
)  # fmt: skip
# These pass for a surname or a town, and no model can know them as the answer.
_NAMES = ("Halvorn", "Brenwick", "Ostrevan", "Tamsley", "Corvane", "Lindmere")


def fact_in(expected: str, context: str) -> str | None:
    """A number of `expected` that `context` states, or else the last word of a name."""
    for number in _NUMBER.findall(expected):
        stated = _NUMBER.findall(context).count(number)
        # Where it is also part of a longer figure, as 30 is of 30.5, a swap would spoil that one.
        if stated and stated == len(mentions({number: ""}).findall(context)):
            return str(number)
    for word in reversed(_CAPITALISED.findall(expected)):
        # A capital marks a name only inside a sentence.
        if regex.search(rf"\w,? {word}\b", context):
            return str(word)
    return None


def others(fact: str) -> list[str]:
    """Five or more values of the same shape. A number keeps all its digits but one."""
    if not fact[0].isdigit():
        family = next((family for family in _FAMILIES if fact in family), _NAMES)
        return [word for word in family if word != fact]
    # The last digit of the leading group: a year stays a year, and a price stays plausible.
    at = len(regex.split("[.,]", fact)[0]) - 1
    digits = "23456789" if at == 0 else "0123456789"
    return [fact[:at] + digit + fact[at + 1 :] for digit in digits if digit != fact[at]]


def restated_fields(fields: Mapping[str, Any], old: str, new: str) -> dict[str, Any]:
    """The fields that hold `old`, as a text or as a number, with `new` in its place."""
    numbers = {
        key: type(value)(new)
        for key, value in fields.items()
        if type(value) in (int, float) and str(value) == old
    }
    return restated(fields, {old: new}) | numbers
