"""A number near a value, or within a range.

It reads `$1,234.50`, `1 234,50 €`, `₹1,23,456`, `RM500`, `１２００円`, `2k` and `1.5 million`
out of prose.

It skips a list's numbering, citations and names such as `B12`, and does not read numbers in
words. Unless it is money, `1.5 million` is also the `value` 1.5. `1.500` can be read in two ways,
and so can `1,500` in a language with a decimal comma. If the reply's other numbers leave that open,
and the verdict depends on it, the reply is `unscored` until you set `decimal` to `"."` or `","`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from fissure._types.cases import Case, Reply
from fissure._types.conditions import require_range
from fissure._types.endpoints import UnsetText
from fissure._types.errors import InputError
from fissure._types.languages.language import language_of
from fissure._types.numbers import Figure, Numeral, as_number, numerals
from fissure._types.rules import Verdict
from fissure.rules._parts import (
    Compares,
    Reading,
    failed,
    nearness_to_limit,
    not_applicable,
    passed,
    unscored,
)
from fissure.rules._values import shown

_TO_SETTLE = 'Say which mark stands before decimals, as in  decimal: ","'


@dataclass(kw_only=True)
class Number(Compares):
    """A number in the reply is `value` within `tolerance`, or lies from `min` to `max`.

    `tolerance` is an amount, or a share such as "1%". Where a text holds several numbers, `pick`
    says which count: by default `any` may be the value, and `all` must be in the range.
    """

    tolerance: float | str = 0.0
    min: float | None = None
    max: float | None = None
    pick: Literal["any", "all", "first", "last"] | None = None
    decimal: Literal[".", ","] = UnsetText(".")  # type: ignore[assignment]
    required: bool = True

    name = "number"
    _is_optional = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._ranged = self.min is not None or self.max is not None
        if self._ranged == self._is_given:
            raise InputError("give either a `value` or `seed_field`, or a `min` or `max`.")
        require_range({"min": self.min, "max": self.max}, optional=True)
        if self.value is not None and len(_values(self._numerals(self.value))) != 1:
            raise InputError(f"`value` must be one number, not {shown(self.value)}.")
        tolerance = str(self.tolerance).strip()
        amount = as_number(tolerance)
        if amount is None or amount < 0:
            raise InputError(f'`tolerance` is 0 or more, or a share such as "1%", not {tolerance}.')
        if amount and self._ranged:
            raise InputError("`tolerance` goes with `value` or `seed_field`, not with a range.")
        self._share, self._amount = (amount / 100, 0.0) if "%" in tolerance else (0.0, amount)
        # With no limit to be near, the app's confidence is the only graded signal.
        self.uses_confidence = not self._ranged and not amount

    @property
    def description(self) -> str:
        wanted = in_words(self.min, self.max) if self._ranged else self.expectation()
        return self.describe(f"gives a number that is {wanted}{self._within}")

    @property
    def _within(self) -> str:
        return f" within {self.tolerance}" if self._share or self._amount else ""

    def at_stage(self, case: Case, reply: Reply, stage: str | None) -> Verdict:
        if case.changed_question and self.required:  # a limit still holds, but no number is due
            return replace(self, required=False).at_stage(case, reply, stage)
        return super().at_stage(case, reply, stage)

    def examine(self, reading: Reading) -> Verdict:
        low, high, wanted = self.min, self.max, in_words(self.min, self.max)
        named = [low, high]
        if not self._ranged:
            expected = self.expected(reading.case)
            if len(targets := _values(self._numerals(expected))) != 1:
                return unscored(
                    f"The seed's `{self.seed_field}` is not a number: {shown(expected)}"
                )
            if any(each.rival for each in self._numerals(expected)) and not _is_fine(targets[0]):
                return unscored(f"{shown(expected)} can be read in two ways. {_TO_SETTLE}")
            # A few last bits of slack, so that 0.1 + 0.2 is 0.3.
            slack = self._amount + self._share * abs(targets[0]) + 2 * math.ulp(targets[0])
            low, high, named = targets[0] - slack, targets[0] + slack, [targets[0]]
            wanted = f"{targets[0]:.15g}{self._within}"
        found = self._numerals(reading.value)
        if not (numbers := _values(found)):
            return self.without_field(f"{reading.subject} holds no number.")
        verdict = self._verdict(reading, numbers, low, high, wanted)
        doubtful = [each.written for each in found if each.rival]
        if doubtful and not any(map(_is_fine, named)):
            rivals = [figure.value for each in found for figure in each.rival or each.likely]
            if self._verdict(reading, rivals, low, high, wanted).status != verdict.status:
                return unscored(
                    f"{shown(doubtful[0])} can be read in two ways, and the verdict depends on it. "
                    + _TO_SETTLE
                )
        if verdict.status == "fail" and not self._ranged and any(each.bare for each in found):
            # "1.5 million" also answers a question that was asked in millions.
            bare = [figure.value for each in found for figure in each.bare or each.likely]
            other = self._verdict(reading, bare, low, high, wanted)
            return other if other.status == "pass" else verdict
        return verdict

    def _verdict(
        self,
        reading: Reading,
        numbers: list[float],
        low: float | None,
        high: float | None,
        wanted: str,
    ) -> Verdict:
        pick = self.pick or ("all" if self._ranged else "any")
        numbers = {"first": numbers[:1], "last": numbers[-1:]}.get(pick, numbers)
        number = (max if pick == "any" else min)(numbers, key=lambda n: margin(n, low, high))
        if margin(number, low, high) >= 0:
            return passed(None if self.uses_confidence else nearness_to_limit(number, low, high))
        nearest = " at the nearest" if pick == "any" and len(numbers) > 1 else ""
        reason = f"{reading.subject} gives {number:.15g}{nearest}; expected {wanted}."
        limits = (low, None) if self.uses_confidence else (low, high)
        return failed(reason, nearness_to_limit(number, *limits))

    def without_field(self, reason: str) -> Verdict:
        return failed(reason) if self.required else not_applicable(reason)

    def _numerals(self, value: Any) -> list[Numeral]:
        if isinstance(value, dict):
            value = list(value.values())
        if isinstance(value, list | tuple):
            return [numeral for item in value for numeral in self._numerals(item)]
        if isinstance(value, str):
            decimal = None if isinstance(self.decimal, UnsetText) else self.decimal
            return numerals(value, decimal, lambda text: language_of(text).code)
        return [] if (number := as_number(value)) is None else [Numeral("", (Figure(number),))]


def _values(found: list[Numeral]) -> list[float]:
    return [figure.value for numeral in found for figure in numeral.likely]


def _is_fine(number: float | None) -> bool:
    """Whoever expects 3.142 means three decimals by it, and not thousands."""
    return number is not None and abs(number) < 1000 and round(number, 2) != number


def margin(number: float, low: float | None, high: float | None) -> float:
    """How far inside the limits a number is: below 0 when it is outside."""
    return min(
        math.inf if low is None else number - low, math.inf if high is None else high - number
    )


def in_words(low: float | None, high: float | None) -> str:
    if low is not None and high is not None:
        return f"from {low:.15g} to {high:.15g}"
    if low is not None:
        return f"at least {low:.15g}"
    return "" if high is None else f"at most {high:.15g}"
