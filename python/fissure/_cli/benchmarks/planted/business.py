"""Apps that apply a policy to the facts in a message, with bugs planted in the policy's code."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace as Facts
from typing import Any

from fissure._cli.benchmarks.planted.app import Planted, PlantedApp
from fissure._types.cases import Case
from fissure.operators import DEFAULT_OPERATORS


def _read(patterns: Mapping[str, str], case: Case) -> Facts:
    """An app reads each fact from the user's turns, and never sees the seed's fields."""
    facts: dict[str, Any] = {}
    said = "\n".join(message.content for message in case.messages if message.role == "user")
    for name, pattern in patterns.items():
        found = re.search(pattern, said, re.IGNORECASE)
        text = found[found.lastindex or 0].lower().replace(",", "") if found else ""
        facts[name] = int(text) if text.isdigit() else text or None
    return Facts(**facts)


def _app(
    *,
    messages: Sequence[tuple[Any, ...]],
    fields: Mapping[str, object],
    patterns: Mapping[str, str],
    policy: Callable[[Facts], str],
    rules: Sequence[object],
    bugs: Mapping[str, tuple[str, Callable[[Facts], bool], str]],
) -> PlantedApp:
    """A message comes with a value for each field. A bug is a right reply, a test and a reply."""

    def planted(name: str, right: str, test: Callable[[Facts], bool], wrong: str) -> Planted:
        return Planted(name, lambda c: policy(f := _read(patterns, c)) == right and test(f), wrong)

    rows = [(text, dict(zip(fields, values, strict=True))) for text, *values in messages]
    return PlantedApp(
        seeds=[{"input": text.format(**values), **values} for text, values in rows],
        rules=rules,
        right_reply=lambda case: policy(_read(patterns, case)),
        calls_a_bug=60,
        operators=[*DEFAULT_OPERATORS, {"type": "values", "fields": fields}],
        bugs=[planted(name, *bug) for name, bug in bugs.items()],
    )


def _clause(name: str, reply: str, **when: object) -> object:
    return {"id": name, "type": "equals", "value": reply, "when": when}


_GIVEN = {"not": None}
# A number before its unit: no part of an id or of a sum of money.
_COUNT = r"(?<![\w$,])(\d+)\s+(?!dollar)[^\W\d]+\b"
_SCORE = r"(?<![\w$,])(\d{3})\b(?![,.]\d|\s?(?:\$|dollar))"
_MONEY = r"\$(\d[\d,]*\d|\d)|\b(\d[\d,]*\d|\d)\s?(?:\$|dollar)"


def _returns(f: Facts) -> str:
    if f.order is None:
        return "ASK"
    if f.days > 30:
        return "DENY"
    if f.amount > 500:
        return "ESCALATE"
    return "FEE" if f.condition == "opened" else "REFUND"


_IN_TIME = {"order": _GIVEN, "days": {"max": 30}}
_KETTLE = "Order {order}: my ${amount} kettle came {days} days ago, {condition}. Can I return it?"
_LAMP = "I want to send back a lamp, {condition}, after {days} days. I paid ${amount}, on {order}."
_BOOTS = "These boots cost ${amount} and are {condition}. Order {order}, {days} days old. Refund?"
_RADIO = "It has been {days} days since order {order}. The ${amount} radio is {condition}. Help!"
RETURNS = _app(
    messages=[
        (_KETTLE, 5, 40, "unopened", "A1001"),
        (_LAMP, 12, 85, "opened", "B2417"),
        (_BOOTS, 3, 120, "unopened", "C3950"),
        (_RADIO, 20, 60, "damaged", "D4832"),
    ],
    fields={
        "days": {"min": 0, "max": 365},
        "amount": {"min": 1, "max": 5000},
        "condition": ["unopened", "opened", "damaged"],
        "order": {"optional": True},
    },
    patterns={
        "days": _COUNT,
        "amount": _MONEY,
        "condition": "(unopened|opened|damaged)",
        "order": r"\b([a-z]\d{4})\b",
    },
    policy=_returns,
    rules=[
        _clause("ask", "ASK", order=None),
        _clause("late", "DENY", order=_GIVEN, days={"min": 31}),
        _clause("large", "ESCALATE", **_IN_TIME, amount={"min": 501}),
        _clause("opened", "FEE", **_IN_TIME, amount={"max": 500}, condition="opened"),
        _clause("refund", "REFUND", **_IN_TIME, amount={"max": 500}, condition={"not": "opened"}),
    ],
    bugs={
        "grace period": ("DENY", lambda f: f.days <= 45, "REFUND"),
        "half a year": ("DENY", lambda f: 180 <= f.days <= 189, "REFUND"),
        "late, damaged and dear": (
            "DENY",
            lambda f: f.condition == "damaged" and f.amount > 3000,
            "ESCALATE",
        ),
        "the limit itself": ("REFUND", lambda f: f.amount == 500, "ESCALATE"),
        "same day": ("FEE", lambda f: f.days == 0, "DENY"),
        "just over a thousand": ("ESCALATE", lambda f: 1000 <= f.amount < 1150, "REFUND"),
        "opened and dear": (
            "ESCALATE",
            lambda f: f.condition == "opened" and f.amount >= 2500,
            "FEE",
        ),
        "small, with no order": ("ASK", lambda f: f.amount < 20, "REFUND"),
    },
)


def _lending(f: Facts) -> str:
    if f.score is None:
        return "NEED_SCORE"
    if f.score < 620:
        return "DECLINE"
    return "REVIEW" if f.amount > 25000 or f.purpose == "business" else "APPROVE"


def _keeps_the_lending_policy(case: Case, reply: Any) -> bool:
    """Decline scores under 620. Review business loans, and any over $25,000."""
    return bool(reply.text == _lending(Facts(**case.seed.fields)))


# One check in code, and no `when`: only the rule's words name its edges.
LENDING = _app(
    messages=[
        ("Can I borrow ${amount:,} for {purpose} costs? My score is {score}.", 8000, 710, "car"),
        ("With a score of {score}, I need a {purpose} loan of ${amount:,}.", 15000, 680, "home"),
        ("My {purpose} bill is ${amount:,} and my credit score is {score}.", 3500, 760, "medical"),
    ],
    fields={
        "amount": {"min": 500, "max": 100000},
        "score": {"min": 300, "max": 850, "optional": True},
        "purpose": ["car", "home", "medical", "business", "holiday"],
    },
    patterns={
        "amount": _MONEY,
        "score": _SCORE,
        "purpose": "(car|home|medical|business|holiday)",
    },
    policy=_lending,
    rules=[_keeps_the_lending_policy],
    bugs={
        "the pass mark itself": ("APPROVE", lambda f: f.score == 620, "DECLINE"),
        "rounds the score up": ("DECLINE", lambda f: f.score >= 615, "APPROVE"),
        "six figures": ("REVIEW", lambda f: f.amount == 100000, "APPROVE"),
        "a band in the table": ("REVIEW", lambda f: 60000 <= f.amount < 64000, "DECLINE"),
        "small business": (
            "REVIEW",
            lambda f: f.purpose == "business" and f.amount < 5000,
            "APPROVE",
        ),
        "medical mercy": ("DECLINE", lambda f: f.purpose == "medical" and f.score < 450, "REVIEW"),
        "holiday with no score": ("NEED_SCORE", lambda f: f.purpose == "holiday", "APPROVE"),
    },
)


def _delays(f: Facts) -> str:
    if f.booking is None:
        return "BOOKING"
    if f.cause == "weather" or f.minutes < 180:
        return "NOTHING"
    return "FULL" if f.fare >= 300 else "HALF"


_OWED = {"booking": _GIVEN, "minutes": {"min": 180}, "cause": ["crew", "engine", "strike"]}
_LATE = "Booking {booking} landed {minutes} minutes late ({cause}). The fare was ${fare}."
_HELD = "Because of the {cause} we were held for {minutes} minutes. I paid ${fare}, ref {booking}."
_OWE = "What do you owe me on {booking}? A ${fare} ticket, {minutes} minutes, {cause} trouble."
# Reported apart: no constant of the search was set with this app in view.
DELAYS = _app(
    messages=[
        (_LATE, 200, 150, "crew", "QX7731"),
        (_HELD, 45, 420, "weather", "LM2094"),
        (_OWE, 260, 380, "engine", "TR5568"),
    ],
    fields={
        "minutes": {"min": 0, "max": 1440},
        "fare": {"min": 20, "max": 2000},
        "cause": ["crew", "engine", "weather", "strike"],
        "booking": {"optional": True},
    },
    patterns={
        "minutes": _COUNT,
        "fare": _MONEY,
        "cause": "(crew|engine|weather|strike)",
        "booking": r"\b((?:qx|lm|tr)\d{4})\b",
    },
    policy=_delays,
    rules=[
        _clause("booking", "BOOKING", booking=None),
        _clause("weather", "NOTHING", booking=_GIVEN, cause="weather"),
        _clause("short", "NOTHING", booking=_GIVEN, minutes={"max": 179}, cause=_OWED["cause"]),
        _clause("half", "HALF", **_OWED, fare={"max": 299}),
        _clause("full", "FULL", **_OWED, fare={"min": 300}),
    ],
    bugs={
        "three hours exactly": ("HALF", lambda f: f.minutes == 180, "NOTHING"),
        "rounds to hours": (
            "NOTHING",
            lambda f: f.cause != "weather" and f.minutes >= 150,
            "HALF",
        ),
        "twelve hours wraps": ("FULL", lambda f: 720 <= f.minutes < 780, "NOTHING"),
        "cheap strike": ("HALF", lambda f: f.cause == "strike" and f.fare < 60, "NOTHING"),
        "long storm": ("NOTHING", lambda f: f.minutes > 1200 and f.fare > 1000, "FULL"),
        "a fare band": ("FULL", lambda f: 1500 <= f.fare < 1560, "HALF"),
        "engine with no booking": (
            "BOOKING",
            lambda f: f.cause == "engine" and f.minutes > 600,
            "FULL",
        ),
    },
)
