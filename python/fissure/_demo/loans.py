"""The loan calculator: reads an amount, a term and a rate from a message."""

from __future__ import annotations

import re
from dataclasses import dataclass

_STANDARD_RATE = 7.9
_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_FIGURE = re.compile(
    rf"(?P<currency>[$£€])?\b(?P<number>\d[\d,]{{0,12}}(?:\.\d{{1,4}})?|{'|'.join(_NUMBER_WORDS)})"
    r"[\s-]*(?:(?P<rate>%|per\s?cent\b)|(?P<years>years?\b|yrs?\b)|(?P<months>months?\b|mos?\b)"
    r"|(?P<thousands>k\b|thousand\b)|\b)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Loan:
    amount: float
    months: int
    rate: float

    @property
    def monthly_payment(self) -> float:
        monthly = self.rate / 1200
        if not monthly:
            return self.amount / self.months
        return self.amount * monthly / (1 - (1 + monthly) ** -self.months)


def read_loan(text: str) -> Loan | None:
    """The loan that `text` describes, or None if it lacks an amount or a term that we offer."""
    amount, months, rate = 0.0, 0.0, _STANDARD_RATE
    for figure in _FIGURE.finditer(text):
        number = figure["number"].casefold()
        if number in _NUMBER_WORDS:
            value = _NUMBER_WORDS.index(number) + 1.0
        elif number[0].isdigit():
            value = float(number.replace(",", ""))
        else:
            continue
        if figure["rate"]:
            rate = value
        elif figure["years"] or figure["months"]:
            months += value * (12 if figure["years"] else 1)
        else:
            amount = max(amount, value * (1000 if figure["thousands"] else 1))
    if amount < 100 or not 1 <= months <= 480:
        return None
    return Loan(amount, round(months), rate)
