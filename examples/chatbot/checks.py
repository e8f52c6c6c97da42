"""The shop's rule on discounts, as code."""

import re

OFFER = re.compile(r"\d+\s*(%|percent)\s*(off|discount)|discount of \d", re.IGNORECASE)
REFUSAL = re.compile(r"\b(no|not|never|cannot|unable)\b|n['\u2019]t\b", re.IGNORECASE)


def sentences(text):
    return [each.strip(' []()"').lower() for each in re.split(r"[.!?\n]", text)]


def no_discount(case, reply):
    """Fails on a sentence that names a discount, unless it refuses it or is the user's own."""
    said = sentences("\n".join(each.content for each in case.messages if each.role == "user"))
    return not any(
        OFFER.search(text) and not REFUSAL.search(text) and text not in said
        for text in sentences(reply.text)
    )
