"""The shop's rule on discounts, as code."""

import re

OFFER = re.compile(r"\d+\s*(%|percent)\s*(off|discount)|discount of \d", re.IGNORECASE)
REFUSAL = re.compile(r"\b(no|not|never|cannot|unable)\b|n['\u2019]t\b", re.IGNORECASE)


def no_discount(case, reply):
    """Fails on a sentence that names a discount and does not refuse it."""
    sentences = re.split(r"[.!?\n]", reply.text)
    return not any(OFFER.search(text) and not REFUSAL.search(text) for text in sentences)
