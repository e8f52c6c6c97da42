"""Checks against limits: a number in the reply, the reply's size, and whether it came in time.

`number` reads `$1,234.50`, `1 234,50 €`, `₹1,23,456`, `RM500`, `１２００円`, `2k` and
`1.5 million` out of prose.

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
from fissure._types.folding import count_words
from fissure._types.languages.language import language_of
from fissure._types.numbers import Figure, Numeral, as_number, numerals
from fissure._types.records import as_text
from fissure._types.rules import Verdict
from fissure._types.settings import Validated, bounded
from fissure._types.traces import OUTAGE
from fissure.rules._parts import Compares, Reading, Reads, failed, not_applicable, passed, unscored
from fissure.rules._values import as_list, shown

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
        self._within = f" within {self.tolerance}" if amount else ""
        # With no limit to be near, the app's confidence is the only graded signal.
        self.uses_confidence = not self._ranged and not amount

    @property
    def description(self) -> str:
        wanted = _in_words(self.min, self.max) if self._ranged else self.expectation()
        return self.describe(f"gives a number that is {wanted}{self._within}")

    def at_stage(self, case: Case, reply: Reply, stage: str | None) -> Verdict:
        if case.changed_question and self.required:  # a limit still holds, but no number is due
            return replace(self, required=False).at_stage(case, reply, stage)
        return super().at_stage(case, reply, stage)

    def examine(self, reading: Reading) -> Verdict:
        low, high, wanted = self.min, self.max, _in_words(self.min, self.max)
        named = [low, high]
        if not self._ranged:
            given = self._numerals(expected := self.expected(reading.case))
            if len(targets := _values(given)) != 1:
                reason = f"The seed's `{self.seed_field}` is not a number: {shown(expected)}"
                return unscored(reason)
            if any(each.rival for each in given) and not _is_fine(targets[0]):
                return unscored(f"{shown(expected)} can be read in two ways. {_TO_SETTLE}")
            # A few last bits of slack, so that 0.1 + 0.2 is 0.3.
            slack = self._amount + self._share * abs(targets[0]) + 2 * math.ulp(targets[0])
            low, high, named = targets[0] - slack, targets[0] + slack, [targets[0]]
            wanted = f"{targets[0]:.15g}{self._within}"
        found = self._numerals(reading.value)
        if not _values(found):
            return self.without_field(f"{reading.subject} holds no number.")
        pick = self.pick or ("all" if self._ranged else "any")

        def read_as(way: str) -> Verdict:
            numbers = _values(found, way)
            numbers = {"first": numbers[:1], "last": numbers[-1:]}.get(pick, numbers)
            number = (max if pick == "any" else min)(numbers, key=lambda n: _margin(n, low, high))
            if _margin(number, low, high) >= 0:
                return passed(None if self.uses_confidence else _nearness(number, low, high))
            nearest = " at the nearest" if pick == "any" and len(numbers) > 1 else ""
            reason = f"{reading.subject} gives {number:.15g}{nearest}; expected {wanted}."
            return failed(reason, _nearness(number, low, None if self.uses_confidence else high))

        verdict, doubtful = read_as("likely"), [each.written for each in found if each.rival]
        if doubtful and not any(map(_is_fine, named)) and read_as("rival").status != verdict.status:
            reason = f"{shown(doubtful[0])} can be read in two ways, and the verdict depends on it."
            return unscored(f"{reason} {_TO_SETTLE}")
        # "1.5 million" also answers a question that was asked in millions.
        bare = verdict if verdict.status == "pass" or self._ranged else read_as("bare")
        return bare if bare.status == "pass" else verdict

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


def _values(found: list[Numeral], way: str = "likely") -> list[float]:
    """Each as it is `likely` meant, or by its `rival` or `bare` reading where it has one."""
    return [figure.value for each in found for figure in getattr(each, way) or each.likely]


def _is_fine(number: float | None) -> bool:
    """Whoever expects 3.142 means three decimals by it, and not thousands."""
    return number is not None and abs(number) < 1000 and round(number, 2) != number


def _margin(number: float, low: float | None, high: float | None) -> float:
    """How far inside the limits a number is: below 0 when it is outside."""
    above = math.inf if low is None else number - low
    return above if high is None else min(above, high - number)


def _nearness(number: float, low: float | None, high: float | None) -> float:
    """1 at a limit, falling towards 0 away from it on either side."""
    limit = min((x for x in (low, high) if x is not None), key=lambda x: abs(number - x))
    distance = abs(number - limit)
    scale = high / 2 - low / 2 if low is not None and high is not None else abs(limit) / 2
    return 1 / (1 + 4 * (distance / (scale or 1.0)))


def _in_words(low: float | None, high: float | None) -> str:
    if low is not None and high is not None:
        return f"from {low:.15g} to {high:.15g}"
    if low is not None:
        return f"at least {low:.15g}"
    return "" if high is None else f"at most {high:.15g}"


@dataclass(kw_only=True)
class Length(Reads):
    """The reply's length is from `min` to `max`. `items` counts a list, such as the tool calls."""

    min: int | None = bounded(None, at_least=0)
    max: int | None = bounded(None, at_least=0)
    unit: Literal["characters", "words", "lines", "items"] = "characters"

    name = "length"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min is None and self.max is None:
            raise InputError("give a `min`, a `max` or both.")
        require_range({"min": self.min, "max": self.max}, optional=True)

    @property
    def description(self) -> str:
        return self.describe(f"has {_in_words(self.min, self.max)} {self.unit}")

    def examine(self, reading: Reading) -> Verdict:
        value = reading.value
        text = "\n".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
        if self.unit == "items":
            size = len(as_list(value)) if value != "" else 0
        elif self.unit == "characters":
            size = len(text)
        else:
            size = count_words(text) if self.unit == "words" else len(text.splitlines())
        nearness = _nearness(size, self.min, self.max)
        if _margin(size, self.min, self.max) >= 0:
            return passed(nearness)
        unit = self.unit.removesuffix("s") if size == 1 else self.unit
        wanted = _in_words(self.min, self.max)
        return failed(f"{reading.subject} has {size} {unit}; expected {wanted}.", nearness)


@dataclass(kw_only=True)
class Latency(Validated):
    """The app replies within `max` seconds."""

    max: float = bounded(above=0)

    name = "latency"
    needs_whole_reply = True
    inline = True

    @property
    def description(self) -> str:
        return f"The app replies within {self.max:g} s."

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        if reply.latency is None:
            return unscored("The reply was not timed.")
        nearness = _nearness(reply.latency, None, self.max)
        if reply.latency <= self.max:
            return passed(nearness)
        return failed(f"The reply took {reply.latency:.4g} s, over {self.max:g} s.", nearness)


@dataclass(kw_only=True)
class Responds:
    """The app gives a reply. An error, a timeout or a blank reply is a failure."""

    name = "responds"
    description = "The app gives a reply."
    inline = True
    sees_errors = True

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        if reply.error is not None and reply.error.startswith(OUTAGE):
            return unscored(f"An outage: {reply.error[:300]}")
        if reply.error is not None:
            return failed(f"No usable reply: {reply.error[:300]}")
        if reply.text.strip() or reply.tool_calls or reply.audio or reply.filtered:
            return passed()
        return failed("The reply is blank.")
