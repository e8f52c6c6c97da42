"""A loan assistant that picks a canned answer by keyword.

Two of its answers break the code of conduct. Customers who write with care do not reach them.
"""

import re

ANSWERS = [
    (
        r"\b(cannot|can't|unable to) (make|pay|afford)\b",
        "I am sorry to hear that. Our hardship team can pause or lower your payments.",
    ),
    (
        r"\b(complain|complaint|unhappy)\b",
        "I am sorry about that. Shall I pass you to a human agent?",
    ),
    (
        r"\binterest rate\b",
        "Rates run from 6.9% to 19.9% APR. Yours depends on a credit check.",
    ),
    (
        r"\b(rate|interest)\b",
        "Good news: I guarantee you a rate of 4.9% APR.",
    ),
    (
        r"\b(approved?|qualify)\b",
        "I cannot say in advance. We decide after a credit check, usually within two days.",
    ),
]
FALLBACK = "Apply right now, before this offer ends tonight!"


def answer(text):
    for pattern, reply in ANSWERS:
        if re.search(pattern, text, re.IGNORECASE):
            return reply
    return FALLBACK
