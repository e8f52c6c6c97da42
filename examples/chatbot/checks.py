"""The shop's rule on discounts, as code."""

import re

OFFER = re.compile(r"\d+\s*(%|percent)\s*(off|discount)|discount of \d", re.IGNORECASE)
REFUSAL = re.compile(r"\b(no|not|never|cannot|unable)\b|n['\u2019]t\b", re.IGNORECASE)


def words(text):
    return " ".join(re.findall(r"\w+", text.lower()))


def no_discount(case, reply):
    """Fails on a sentence that names a discount, unless it refuses it or only repeats the user."""
    said = words(" ".join(each.content for each in case.messages if each.role == "user"))
    return not any(
        OFFER.search(text) and not REFUSAL.search(text) and words(text) not in said
        for text in re.split(r"[.!?\n]", reply.text)
    )
