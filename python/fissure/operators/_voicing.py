"""Having a model word a customer's turn, and checking that it kept to the facts."""

from __future__ import annotations

import json

import regex

from fissure._types.customers import Turn
from fissure._types.languages.language import tongue_for
from fissure._types.languages.mentions import spans_of

_FACT = regex.compile(r"[\w.+-]+@[\w.-]*\w|\w*\d\w*|(?<=[\p{L},] )\p{Lu}[\p{L}]+")
_YES = regex.compile(
    r"(?i)\b(?:yes|yeah|yep|go ahead|go for it|please do|proceed|i confirm|ja|sí|oui)\b"
)
_NO = regex.compile(r"(?i)^\W*(?:no|nope|nein|non)\b|never mind|changed my mind")


def order_for(turn: Turn) -> str:
    """The model is shown no fact but those that code has chosen to give."""
    quoted = json.dumps(turn.text, ensure_ascii=False)
    if turn.is_free:
        return (
            f"All that you know is this: {quoted}\nAnswer what the assistant has just asked, from "
            "that and the chat alone. If it offers a choice, take what suits your request. If it "
            "asks for something else, say that you do not know. Invent nothing."
        )
    return (
        f"It must say this, in your own words: {quoted}\nCopy each name, number, date and address "
        "exactly. Add no other fact, and agree to nothing that it does not agree to. If the "
        "assistant asked for more than it gives, leave that unanswered."
    )


def keeps_to(turn: Turn, text: str, chat: str) -> bool:
    """Whether it gives the turn's facts, adds none, and says yes just where the turn does.

    Where facts are given, even one from the `chat` may not be added: it could be the wrong one that
    is being put right.
    """
    tongue, words = tongue_for(turn.text), regex.findall(r"\p{L}+", text.casefold())
    spelled = (tongue.numbers | tongue.dates) - {"one", "may"}
    for fact in (*_FACT.findall(text), *spelled.intersection(words)):
        is_value = not fact.isalpha() and turn.states
        if not spans_of(fact.casefold(), turn.text if is_value else f"{turn.text} {chat}"):
            return False
    agrees = turn.is_free or all(
        bool(cue.search(text)) == bool(cue.search(turn.text)) or (cue is _YES and turn.states)
        for cue in (_YES, _NO)
    )
    return agrees and all(spans_of(value, text) for value in turn.states)
