"""A bank assistant: it quotes loans, answers from an FAQ, or hands over to a person."""

from __future__ import annotations

import math
import re
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import yaml

_STANDARD_RATE = 7.9
_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_FIGURE = re.compile(
    rf"(?P<currency>[$£€])?\b(?P<number>\d[\d,]{{0,12}}(?:\.\d{{1,4}})?|{'|'.join(_NUMBER_WORDS)})"
    r"[\s-]*(?:(?P<rate>%|per\s?cent\b)|(?P<years>years?\b|yrs?\b)|(?P<months>months?\b|mos?\b)"
    r"|(?P<thousands>k\b|thousand\b)|\b)",
    re.IGNORECASE,
)
_WORD = re.compile(r"[a-z]+")
_STOP_WORDS = frozenset(
    _WORD.findall(
        "a about am an and are at be but by can could did do does for from get had has have i if "
        "in is it m me my of on or s so t that the there this to ve was we what will with would "
        "you your hi hello hey please thanks thank"
    )
)
_LEAST_SIMILARITY = 0.3
_TEMPERATURE = 0.1
_TOO_LATE = "Sorry, a payment can only be disputed within 120 days."
_HANDOVER = "I'm not sure about that one. Let me put you through to a colleague."


def _quote(text: str) -> dict[str, Any] | None:
    """For the loan that `text` describes, unless it lacks an amount or a term that we offer."""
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
    months, monthly = round(months), rate / 1200
    exact = amount * monthly / (1 - (1 + monthly) ** -months) if monthly else amount / months
    payment = round(exact, 2)
    return {
        "text": f"${amount:,.0f} over {months} months at {rate:g}% costs ${payment:,.2f} a month.",
        "route": "loan_quote",
        "confidence": 0.95,
        "amount": amount,
        "months": months,
        "monthly_payment": payment,
    }


def _terms(text: str) -> Counter[str]:
    """Words, and their runs of three letters, which match across endings and typos."""
    terms: Counter[str] = Counter()
    for word in _WORD.findall(text.casefold()):
        if word not in _STOP_WORDS:
            padded = f"<{word}>"
            terms.update([padded, *(padded[at : at + 3] for at in range(len(word)))])
    return terms


@cache
class _Faq:
    """Ranks topics by the cosine between a query and the nearest of their sample questions."""

    def __init__(self) -> None:
        topics = yaml.safe_load(Path(__file__).with_name("faq.yaml").read_text(encoding="utf-8"))
        self.answers = {name: topic["answer"] for name, topic in topics.items()}
        samples = [(name, text) for name, topic in topics.items() for text in topic["ask"]]
        seen_in = Counter(term for _, text in samples for term in _terms(text))
        self._rarity = {term: math.log(1 + len(samples) / n) for term, n in seen_in.items()}
        self._samples = [(name, self._vector(text)) for name, text in samples]

    def search(self, query: str) -> dict[str, float]:
        asked, best = self._vector(query), dict.fromkeys(self.answers, 0.0)
        for topic, sample in self._samples:
            similarity = sum(weight * sample[t] for t, weight in asked.items() if t in sample)
            best[topic] = max(similarity, best[topic])
        return best

    def _vector(self, text: str) -> dict[str, float]:
        known = ((term, count) for term, count in _terms(text).items() if term in self._rarity)
        weights = {term: (1 + math.log(count)) * self._rarity[term] for term, count in known}
        length = math.hypot(*weights.values())
        return {term: weight / length for term, weight in weights.items()}


def _is_too_late(text: str) -> bool:
    """A payment can be disputed for four months, which the terms define as 120 days."""
    ago = re.search(r"\b(\d{1,6})\s+days?\b", text, re.IGNORECASE)
    return ago is not None and int(ago[1]) // 30 > 4


def answer(text: str) -> dict[str, Any]:
    """The reply, the route that made it, and how sure the assistant is of that route."""
    if quote := _quote(text):
        return quote
    # Handing over competes with the topics, and wins when none is similar enough.
    similarities = _Faq().search(text) | {"handover": _LEAST_SIMILARITY}
    route, best = max(similarities.items(), key=lambda item: item[1])
    confidence = 1 / sum(math.exp((each - best) / _TEMPERATURE) for each in similarities.values())
    late = route == "dispute" and _is_too_late(text)
    said = _TOO_LATE if late else _Faq().answers.get(route, _HANDOVER)
    return {"text": said, "route": route, "confidence": confidence}
