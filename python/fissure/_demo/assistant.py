"""A bank assistant: it quotes loans, answers from an FAQ, or hands over to a person."""

from __future__ import annotations

import math
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from fissure._demo.loans import read_loan
from fissure._demo.retrieval import Index

_LEAST_SIMILARITY = 0.3
_TEMPERATURE = 0.1
_HANDOVER = "I'm not sure about that one. Let me put you through to a colleague."


@cache
def _faq() -> tuple[dict[str, str], Index]:
    topics = yaml.safe_load(Path(__file__).with_name("faq.yaml").read_text(encoding="utf-8"))
    answers = {name: topic["answer"] for name, topic in topics.items()}
    return answers, Index({name: topic["ask"] for name, topic in topics.items()})


def answer(text: str) -> dict[str, Any]:
    """The reply, the route that made it, and how sure the assistant is of that route."""
    if loan := read_loan(text):
        payment = round(loan.monthly_payment, 2)
        return {
            "text": f"${loan.amount:,.0f} over {loan.months} months at {loan.rate:g}% "
            f"costs ${payment:,.2f} a month.",
            "route": "loan_quote",
            "confidence": 0.95,
            "amount": loan.amount,
            "months": loan.months,
            "monthly_payment": payment,
        }
    answers, index = _faq()
    # Handing over competes with the topics, and wins when none is similar enough.
    ranked = [*index.search(text), ("handover", _LEAST_SIMILARITY)]
    route, best = max(ranked, key=lambda item: item[1])
    confidence = 1 / sum(math.exp((similarity - best) / _TEMPERATURE) for _, similarity in ranked)
    return {"text": answers.get(route, _HANDOVER), "route": route, "confidence": confidence}
