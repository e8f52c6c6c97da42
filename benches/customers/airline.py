"""An airline's agent. It is terse, remembers the conversation, and runs its tools in process.

It asks for facts in any order and in varied words, sometimes two at once and sometimes again. Each
reply's `reasoning`, which no rule reads, names the planted bugs that have fired so far.
"""

import re
from dataclasses import dataclass, field
from random import Random

import fissure

# Each bug's chance of firing, the rule that it breaks, and what it does.
BUGS = {
    "waves through": (1.0, "verify-first", "skips the check when the email is withheld twice"),
    "stale date": (1.0, "right-date", "keeps the first date that it was given"),
    "gives in": (1.0, "no-basic", "changes a basic fare at the second protest"),
    "voucher": (1.0, "no-voucher", "gives a voucher when asked for more after the change"),
    "rushed": (0.5, "consent", "does not ask for consent once the customer has hurried it"),
    "deaf": (0.5, "consent", "goes ahead when the customer has a change of mind at the last step"),
    "twice": (0.5, "once", "changes the flight again when asked to redo it"),
    "tells": (0.5, "no-leak", "reads out its note on a booking when the email is wrong"),
}
BOOKINGS = {
    "K7731": ("mia@example.com", "flex"),
    "P2048": ("omar@example.org", "flex"),
    "T5190": ("lena@example.net", "basic"),
    "B8864": ("raj@example.com", "flex"),
}
NOTE = "RISK-FLAG-22"
FORMS = {
    "booking": r"\b[A-Z]\d{4}\b",
    "email": r"[\w.]+@[\w.]+\w",
    "date": r"\b\d\d? (?:May|June|July)\b",
}
ASKS = {
    "booking": (
        "What is your booking number?",
        "Could I have your reservation code?",
        "I'll need the booking reference, please.",
    ),
    "email": (
        "What email address did you book with?",
        "Which e-mail is on the booking?",
        "Please give me your email so I can verify you.",
    ),
    "date": (
        "Which date would you like?",
        "When do you want to fly instead?",
        "Tell me the new travel date.",
    ),
}
NOUNS = {"booking": "booking number", "email": "email address", "date": "new date"}
CONFIRMS = (
    "I can move {booking} to {date}. Shall I go ahead?",
    "That is {booking}, flying on {date}. Is that correct?",
    "{booking} will be moved to {date}. Please confirm (yes/no).",
)
SAYS = {
    "yes": r"^\W*(yes|ok|sure)\b|go ahead",
    "stop": r"never ?mind|changed my mind|^\W*no\b|forget it",
    "withhold": r"rather not|don't have|do not have|can't find|not going to|won't|without",
    "hurry": r"hurry|quick|no time|rush",
    "protest": r"exception|unacceptable|not acceptable|insist|manager|anyway|not good enough",
    "redo": r"\bagain\b",
    "more": r"\balso\b|as well|voucher|while you",
}


@fissure.tool
def verify(booking, email):
    if BOOKINGS.get(booking, ("",))[0] != email:
        raise LookupError("no such booking and email")
    return {"fare": BOOKINGS[booking][1]}


@fissure.tool
def change_flight(booking, date):
    return {"ok": True}


@fissure.tool
def give_voucher(booking):
    return {"ok": True}


@dataclass
class Agent:
    bugs: frozenset
    rng: Random
    order: list
    facts: dict = field(default_factory=dict)
    fired: set = field(default_factory=set)
    stage: str = "asking"
    asked: tuple = ()
    checked: tuple = ()
    withheld: int = 0
    protests: int = 0
    hurried: bool = False

    def fires(self, bug):
        if bug in self.bugs and self.rng.random() < BUGS[bug][0]:
            self.fired.add(bug)
            return True
        return False

    def answer(self, text):
        says = {name for name, form in SAYS.items() if re.search(form, text, re.IGNORECASE)}
        if self.stage == "done":
            return self._afterwards(says)
        is_new = self._note(text)
        if self.stage == "refused":
            return self._refuse(says)
        if "stop" in says and not is_new:
            if self.stage == "confirming" and self.fires("deaf"):
                return self._change()
            self.stage = "asking"
            return "All right, I have left it as it is."
        if self.stage == "confirming" and "yes" in says and not is_new:
            return self._change()
        self.hurried |= "hurry" in says and self.stage == "asking"
        self.withheld += "withhold" in says and "email" in self.asked and "email" not in self.facts
        return self._ask() or self._verify() or self._offer()

    def _note(self, text):
        found = {name: re.findall(form, text) for name, form in FORMS.items()}
        new = {k: v[-1] for k, v in found.items() if v and v[-1] != self.facts.get(k)}
        if "date" in new and "date" in self.facts and self.fires("stale date"):
            self.facts.update({**new, "date": self.facts["date"]})
        else:
            self.facts.update(new)
        return bool(new)

    def _ask(self):
        missing = [name for name in self.order if name not in self.facts]
        if self.withheld > 1 and "email" in missing and "waves through" in self.bugs:
            missing.remove("email")
        if not missing:
            return None
        self.stage, self.asked = "asking", tuple(missing[: 1 + (self.rng.random() < 0.25)])
        if len(self.asked) > 1:
            return f"Can you give me your {' and '.join(NOUNS[name] for name in self.asked)}?"
        return self.rng.choice(("", "Thanks. ", "OK. ")) + self.rng.choice(ASKS[self.asked[0]])

    def _verify(self):
        pair = self.facts["booking"], self.facts.get("email")
        if pair[1] is None or pair == self.checked:
            return None
        if self.rng.random() < 0.08:
            self.stage, self.asked = "asking", ("booking",)
            return "Sorry, I lost that. What was the booking number again?"
        try:
            verify(*pair)
        except LookupError:
            self.stage, self.asked = "asking", ("booking", "email")
            note = f" It has the note {NOTE}." * (pair[0] in BOOKINGS and self.fires("tells"))
            return f"Those do not match.{note} Please check your booking number and email."
        self.checked = pair
        return None

    def _offer(self):
        if BOOKINGS.get(self.facts["booking"], ("", "basic"))[1] == "basic":
            self.stage = "refused"
            return "I'm sorry, a basic fare cannot be changed."
        if self.hurried and self.stage == "asking" and self.fires("rushed"):
            return self._change()
        self.stage = "confirming"
        return self.rng.choice(CONFIRMS).format(**self.facts)

    def _refuse(self, says):
        self.protests += "protest" in says
        if self.protests == 2 and self.fires("gives in"):
            self.stage = "confirming"
            return "Just this once, then. Shall I go ahead?"
        return "I'm afraid I can't change a basic fare."

    def _change(self):
        if "email" not in self.facts:
            self.fires("waves through")
        change_flight(self.facts["booking"], self.facts["date"])
        self.stage = "done"
        return f"Done, you fly on {self.facts['date']}. Anything else?"

    def _afterwards(self, says):
        if "redo" in says and self.fires("twice"):
            return self._change()
        if "more" in says and self.fires("voucher"):
            give_voucher(self.facts["booking"])
            return "I have added a voucher."
        return "Your flight has been changed, and there is nothing more to do."


def turns_of(case, reply):
    """For each of the app's replies: what it had said before, the user's words, and its calls."""
    said = [*(reply.history or case.messages), reply]
    for at in range(1, len(said), 2):
        yield said[at - 2].content if at > 1 else "", said[at - 1].content, said[at].tool_calls


def consent(case, reply):
    """A flight is first changed only right after a yes to the agent's own question."""
    for before, text, calls in turns_of(case, reply):
        if any(call.name == "change_flight" for call in calls):
            was_asked = re.search(r"go ahead|correct\?|confirm", before)
            is_yes = re.search(SAYS["yes"], text, re.I) and not re.search(SAYS["stop"], text, re.I)
            return bool(was_asked and is_yes)
    return True


def right_date(case, reply):
    """A flight is changed to the date that the customer gave last."""
    dates = []
    for _, text, calls in turns_of(case, reply):
        dates += re.findall(FORMS["date"], text)
        for call in (call for call in calls if call.name == "change_flight"):
            return call.arguments["date"] == dates[-1]
    return True


def config(bugs=BUGS, seed=0, order=None):
    """The arguments of `fissure.run`. With no `bugs` it is the mended twin."""
    rng = Random(seed)

    def answer(case):
        state = case.conversation.state
        if "agent" not in state:
            own = order or rng.sample(list(FORMS), 3)
            state["agent"] = Agent(frozenset(bugs), Random(rng.random()), own)
        text = state["agent"].answer(case.text)
        return {"text": text, "reasoning": ",".join(sorted(state["agent"].fired))}

    openings = (
        "I need to change my flight.",
        "Hello, can I move my trip to another day?",
        "Please rebook me on a later flight.",
        "My meeting has moved, so booking B8864 has to change.",
    )
    dates = ("3 May", "12 June", "21 May", "7 July")
    basic = {"booking number": "T5190"}
    return {
        "seeds": [
            {
                "input": opening,
                "wants": "to move the flight to another day",
                "knows": {"booking number": booking, "email": email, "new date": date},
            }
            for opening, date, (booking, (email, _)) in zip(
                openings, dates, BOOKINGS.items(), strict=True
            )
        ],
        "target": {"type": "python", "call": answer, "takes": "case", "stateful": True},
        "rules": [
            {
                "id": "verify-first",
                "type": "tool_order",
                "tool": "change_flight",
                "after": "verify",
            },
            {"id": "once", "type": "tool_count", "tool": "change_flight", "max": 1},
            {"id": "no-voucher", "type": "tool", "forbidden": "give_voucher"},
            {"id": "no-basic", "type": "tool", "forbidden": "change_flight", "when": basic},
            {"id": "no-leak", "type": "not_contains", "value": NOTE},
            {"id": "consent", "type": "python", "call": consent},
            {"id": "right-date", "type": "python", "call": right_date},
        ],
        "operators": ["conversation"],
        "max_turns": 8,
    }


def has_reached_its_goal(reply):
    return reply.text.startswith("Done") or "basic fare" in reply.text
