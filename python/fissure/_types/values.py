"""The values that a seed's fact may take."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from random import Random
from typing import Any

from fissure._types.conditions import Condition, every_test, meets, numbers_in
from fissure._types.numbers import NUMBER_WORDS, as_number, figures, spelled_numbers
from fissure._types.records import as_text, listed
from fissure._types.rules import Rule

_MOST_DECIMALS = 6


@lru_cache(maxsize=256)
def _numbers_said(text: str) -> tuple[float, ...]:
    """The likeliest reading of each."""
    found = {each.start: each for each in reversed(figures(text))}
    found |= {each.start: each for each in spelled_numbers(text, NUMBER_WORDS)}
    return tuple(found[start].value for start in sorted(found))


def limits_named(name: str, when: Condition | None, text: str) -> Sequence[float]:
    """The numbers that a rule's condition compares a field with, or else all those in its text."""
    return numbers_in(every_test(when).get(name)) if when else _numbers_said(text)


@lru_cache(maxsize=1024)
def _decimals(number: str) -> int:
    return min(next((each.decimals for each in figures(number)), 0), _MOST_DECIMALS)


@dataclass(frozen=True, slots=True)
class Domain:
    """The values that a field may take: numbers from `low` to `high`, or `choices`."""

    low: float | None = None
    high: float | None = None
    choices: tuple[Any, ...] = ()
    optional: bool = False
    decimals: int = 0

    @property
    def step(self) -> float:
        return 10.0**-self.decimals if self.decimals else 1

    def rounded(self, number: float) -> float:
        return as_number(round(number, self.decimals)) or 0

    def for_seed(self, value: Any) -> Domain:
        """As fine as the seed's value, or as an end of the range."""
        numbers = map(as_text, (value, self.low, self.high))
        return replace(self, decimals=max(map(_decimals, numbers)))

    def within(self, test: Any) -> Domain:
        """Narrowed to what can meet a test. A range may still hold values that do not."""
        choices = tuple(choice for choice in self.choices if meets(choice, test))
        low, high, optional = self.low, self.high, self.optional and meets(None, test)
        if low is not None and high is not None:
            named = numbers_in(test)
            if not any(isinstance(each, Mapping) for each in listed(test)):
                choices = tuple(n for n in named if low <= n <= high)
            elif ends := [n for n in self._around(named) if meets(n, test)]:
                return replace(self, low=min(ends), high=max(ends), optional=optional)
        return Domain(choices=choices, optional=optional, decimals=self.decimals)

    def edges(self, name: str, rules: Iterable[Rule]) -> list[float]:
        """The ends of the range, and the numbers that rules name, each with its neighbours."""
        if self.low is None:
            return []
        return self._around(n for rule in rules for n in limits_named(name, rule.when, rule.text))

    def _around(self, named: Iterable[float]) -> list[float]:
        assert self.low is not None and self.high is not None
        near = (self.rounded(n + steps * self.step) for n in named for steps in (0, -1, 1))
        return [
            n for n in dict.fromkeys((self.low, self.high, *near)) if self.low <= n <= self.high
        ]

    def draw(self, rng: Random) -> float:
        """From the range, evenly or by orders of magnitude."""
        assert self.low is not None and self.high is not None
        width = (self.high - self.low) / self.step
        steps = rng.random() * width if rng.random() < 0.7 else (width + 1) ** rng.random() - 1
        return self.rounded(self.low + steps * self.step)
