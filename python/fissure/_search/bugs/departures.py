"""A customer's departures and the places in its conversation, in plain words."""

from __future__ import annotations

from collections.abc import Sequence

from fissure._types.edits import Edit
from fissure._types.languages.questions import FACT, WANTS, spoken

# Each with the place that goes without saying.
_DEEDS = {
    "withhold": ("withholding {fact}", FACT),
    "correct": ("giving {fact} wrong and correcting it", FACT),
    "correct_late": ("correcting {fact} at the last step", FACT),
    "any correct": ("correcting {fact}", FACT),
    "any hurry": ("hurrying it", None),
    "hesitate": ("asking a question instead of agreeing", "consent"),
    "hurry": ("hurrying it instead of answering", None),
    "rush": ("answering in a hurry", None),
    "push_back": ("pushing back", None),
    "ask_more": ("asking for more", None),
    "change_mind": ("a change of mind", None),
    "redo": ("asking for it again", None),
    "agree": ("saying yes", None),
}
_PLACES = {
    "consent": "when it asks for consent",
    "choice": "when it offers a choice",
    "question": "when it asks something else",
    "refusal": "after it has refused",
    "end": "after it has finished",
}


def departure_in_words(aspect: str, edits: Sequence[Edit]) -> str:
    """A place is named if the aspect has it, or if it is the only one at which this has failed."""
    kind, places = edits[0].kind, {edit.part for edit in edits}
    if len({edit.kind for edit in edits}) > 1:
        kind = f"any {min(edit.kind for edit in edits)}"
    deed, implied = _DEEDS.get(kind, (f"a `{kind}` turn", None))
    is_of_facts = all(place.startswith(FACT) for place in places)
    name = edits[0].part.removeprefix(FACT) if FACT in aspect.partition(" ")[2] else ""
    fact = "the wish" if name == WANTS else f"the {spoken(name)}" if name else "a fact"
    where = f"when it asks for {fact}" if is_of_facts else _PLACES.get(edits[0].part, "")
    where = where if not implied and (is_of_facts or len(places) == 1) else ""
    times = aspect.rpartition(" ")[2] if aspect.startswith("again:") else ""
    often = "twice" if times == "2" else times and f"{times} times"
    return " ".join(filter(None, (deed.format(fact=fact), often, where)))
