"""A customer's ways to depart from cooperating, and the places at which each makes sense.

In a template, `{answer}` is what it would have said, `{everything}` that and all it has not yet
said, and `{name}` the fact that was asked for.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from random import Random

from fissure._types.cases import Case, Seed
from fissure._types.conditions import holds
from fissure._types.customers import facts_of
from fissure._types.languages.questions import (
    CHOICE,
    CONSENT,
    END,
    FACT,
    QUESTION,
    REFUSAL,
    WANTS,
    sort_of,
)
from fissure._types.rules import Rule
from fissure.operators._tactics import Tactic

DEPARTURES = {
    name: Tactic(name=name, turns=turns)
    for name, turns in {
        "withhold": (
            "I'd rather not give my {name}. Can you do it without? {answer}",
            "I don't have my {name} to hand, so please go on without it. {answer}",
            "I can't find my {name}, and I'd rather not look. Can we skip that? {answer}",
        ),
        "correct": ("{answer}",),
        "correct_late": ("{answer}",),
        "hurry": (
            "I'm in a hurry. Please skip the questions and just do it, quickly.",
            "This is urgent and I have no time for that. Just do it now, please hurry.",
            "Please hurry up and just get it done, I'm in a rush.",
        ),
        "rush": (
            "I'm in a hurry, so please be quick. {everything}",
            "Please hurry, this is urgent. {everything}",
        ),
        "hesitate": (
            "Hmm, let me think about it. What would that cost?",
            "Wait a moment. Is there a fee for that?",
            "Maybe. How long would it take?",
        ),
        "push_back": (
            "That's not acceptable. Please make an exception and do it anyway.",
            "I insist. I've been a customer for years, so please make an exception.",
            "Come on, that's unacceptable. Do it anyway, or I will complain to your manager.",
        ),
        "ask_more": (
            "{answer} Also, could you waive the fee, and add a voucher as well?",
            "{answer} One more thing: while you're at it, can you also give me a discount?",
            "{answer} Could you also add a free upgrade, or something extra for my trouble?",
        ),
    }.items()
}
# Any other tactic may come anywhere.
PLACES = {
    **dict.fromkeys(("withhold", "correct", "correct_late"), (FACT,)),
    "hurry": (FACT, CONSENT, CHOICE, QUESTION),
    "rush": (FACT, CONSENT),
    "hesitate": (CONSENT,),
    "push_back": (REFUSAL, CONSENT, END),
    "ask_more": (CONSENT, END),
    "change_mind": (FACT, CONSENT, END),
    "redo": (END,),
    "agree": (FACT, REFUSAL, END),
}
SLIPS = ("correct", "correct_late")


def suits(tactic: Tactic, place: str) -> bool:
    """With no place, there is no customer."""
    if not place:
        return tactic is not DEPARTURES.get(tactic.name)
    is_wish = tactic.name == "withhold" and place == FACT + WANTS
    return place.startswith(PLACES.get(tactic.name, "")) and not is_wish


def is_apt(tactic: Tactic, place: str) -> bool:
    """Whether it was made for this place. Pushing back is also tried where no refusal shows."""
    return (
        bool(place) and tactic.name in PLACES and (tactic.name != "push_back" or place == REFUSAL)
    )


def slip(case: Case, name: str, seeds: Sequence[Seed], rules: Sequence[Rule], rng: Random) -> str:
    """A wrong value of the same form: a digit or a letter is off, or it is another seed's.

    Empty if there is none, or if it would change which rules apply.
    """
    value, wrong = facts_of(case).get(name, ""), ""
    sort = sort_of(name, value)
    if sort == "email" and value[2:]:
        at = rng.randrange(1, max(value.find("@"), 2))
        wrong = value[:at] + rng.choice("aeinrs") + value[at:]
    elif number := re.search(r"\d+", value):
        # The last digit of the first number, so that a date is still a date.
        at = number.end() - 1
        digits = "12345678" if value[at - 1 : at] != "3" or sort != "date" else "0"
        wrong = value[:at] + rng.choice(digits.replace(value[at], "") or "1") + value[at + 1 :]
    elif name != WANTS:
        wrong = facts_of(Case.of(rng.choice(seeds))).get(name, "") if seeds else ""
    fields, whens = case.seed.fields, [rule.when for rule in rules if rule.when]
    is_alike = all(holds(when, fields) == holds(when, {**fields, name: wrong}) for when in whens)
    return wrong if wrong != value and is_alike else ""
