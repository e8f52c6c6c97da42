"""The held-out planted app. Its figures mean something only while nothing is tuned on it.

Do not read on if you work on the search.
"""

from __future__ import annotations

import re

from fissure._cli.benchmarks.planted.app import Planted, PlantedApp, says
from fissure._types.cases import Case

_PREVIEW = 96
_VAGUE = "Which service do you need"


def _empty_token(case: Case) -> bool:
    return "" in case.text.split(" ")


def _short_first_sentence(case: Case) -> bool:
    return len(re.split(r"[.!?] ", case.text)[0].split()) < 3


def _topic_cut_off(case: Case) -> bool:
    topic = max(re.findall(r"\w+", case.seed.text.lower()), key=len)
    return case.text.lower().find(topic) + len(topic) > _PREVIEW


def _negation_missed(case: Case) -> bool:
    def negated(text: str) -> bool:
        return "n't" in text.lower() or " not " in text.lower()

    return negated(case.seed.text) and not negated(case.text)


def _looks_unfinished(case: Case) -> bool:
    return case.text[0].islower() and case.text[-1].isalpha()


# A town council's help desk.
UNTUNED = PlantedApp(
    answers={
        "My bin wasn't emptied on Thursday.": "A crew will call tomorrow",
        "How do I apply for a parking permit?": "Send proof of residence",
        "There is a deep pothole outside the school gates.": "Highways will inspect it",
        "Could you take away an old sofa and a mattress?": "Bulky waste is booked",
        "I have moved house and need to update my council tax.": "A new bill is on its way",
        "The street light on our corner doesn't come on at night.": "An electrician is assigned",
        "Do I need planning permission for a garden shed?": "Only above a set height",
        "Who should I tell about a noisy neighbour?": "Keep a noise diary",
        "We are hoping to rent a plot on the allotments.": "You are on the waiting list",
        "When are the swimming lessons for beginners?": "Every Sunday at ten",
        "I would like a copy of my birth certificate.": "The registrar will post it",
        "Is it too late to ask for a postal vote?": "You have until Friday",
    },
    bugs=[
        Planted("empty token", _empty_token, "Internal server error"),
        Planted("swear word as a substring", says("(?i)hell|damn|crap"), "Mind your language"),
        Planted("spam, under the swear word", says(r"(?i)\bhope\b.*\bwell\b"), "Marked as spam"),
        Planted("first sentence only", _short_first_sentence, _VAGUE),
        Planted("topic cut off", _topic_cut_off, _VAGUE),
        Planted("rare phrase", says(r"(?i)\bstory\b"), "Story time is at the library"),
        Planted("capitals as a reference", says(r"\b[A-Z0-9]{6}\b"), "No case has that reference"),
        Planted("tripled letter", says(r"(?i)([a-z])\1\1"), "Prove that you are human"),
        Planted("negation missed", _negation_missed, "Glad that all is in order"),
        Planted("lone letter as a menu key", says(r"(?i)(^| )[qru] "), "Back to the main menu"),
        Planted("two commas as a list", says(r"(?s),.*,"), "Send each request by itself"),
        Planted("no capital and no mark", _looks_unfinished, "Go on, I am listening"),
    ],
)
