"""Playing a customer, who wants something and knows things. Code alone decides what it does.

After each of the app's replies it takes the first of these steps that is due:

1. It puts right a wrong fact, its own or one that was read back, once for each fact.
2. It makes the first of its case's departures that is meant for this place.
3. It cooperates: it gives what was asked for, picks an option, or says yes. If it cannot tell what
   was asked, it says what it wants and all that it has not yet said.

It stops when the app asks nothing, when it would say the same a third time, or at `max_turns`.
A place is what the app has just asked, never a turn's number, so one case fits an app that asks in
any order.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from fissure._types.cases import Case, Leg, Message, Reply, Seed
from fissure._types.conditions import is_left_out
from fissure._types.edits import KNOWS, SITUATION, Edit, Edits, departure_of, render
from fissure._types.languages.language import spoken_in
from fissure._types.languages.mentions import spans_of
from fissure._types.languages.questions import (
    END,
    FACT,
    REFUSAL,
    WANTS,
    Asked,
    read,
    sort_of,
    spoken,
)
from fissure._types.prose import asking, is_json, prose_of
from fissure._types.records import as_text
from fissure._types.traces import steps_in

_SLOT = re.compile(r"\{(answer|everything|name)\}")
# In a language with no file, no word is added but this one.
_ANYWHERE = {"fact": "{name}: {value}", "yes": "OK", "just_yes": "OK"}
_AMENDS = "amend "
_UNFINISHED = "The customer did not get to the end, so the seed's answer is not expected."


class Turn(NamedTuple):
    """What a customer says next, in code's words. A model that words it anew must keep the values
    that it `states`. With `is_free`, code could not tell what was asked, and the model may pick
    among the facts in `text`. An `exact` one is a keyword, which is not reworded."""

    text: str
    states: tuple[str, ...] = ()
    is_free: bool = False
    exact: bool = False


def facts_of(case: Case) -> dict[str, str]:
    """What its customer knows, and its wish, unless a written situation has replaced that."""
    fields = case.seed.fields
    known = fields.get(KNOWS) if isinstance(fields.get(KNOWS), Mapping) else {}
    wish = "" if SITUATION in case.changed_fields else fields.get(WANTS)
    for old, new in (swap[1:] for swap in case.swaps if swap[0] == "field"):
        for start, end in reversed(spans_of(old, wish) if isinstance(wish, str) else ()):
            wish = f"{wish[:start]}{new * (new != 'null')}{wish[end:]}"  # type: ignore[index]
    return {
        str(name): ", ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
        for name, value in (*known.items(), (WANTS, wish))  # type: ignore[union-attr]
        if not is_left_out(value)
    }


class Customer:
    """`journey` has a leg for each reply that it has heard."""

    def __init__(self, case: Case) -> None:
        self.case, self.facts, self.journey = case, facts_of(case), list[Leg]()
        opening = " ".join(m.content for m in case.messages if m.role == "user")
        self._wish = f"{prose_of(case.text)} {self.facts.get(WANTS, '')}"
        self._said = {name for name, value in self.facts.items() if spans_of(value, opening)}
        self._tongue, self._left = spoken_in(case.seed), list(case.departures)
        # The facts that it has got wrong, each with whether it notices only at the last step.
        self._slips: dict[str, bool] = {}
        self._wrong: dict[str, str] = {}
        self._amended, self._withheld, self._texts = set[str](), set[str](), Counter[str]()
        self._unanswered: Asked | None = None
        self._has_given_up, self._move = False, ""

    @property
    def has_departed(self) -> bool:
        return len(self._left) < len(self.case.departures)

    def hear(self, reply: Message) -> Turn | None:
        """None when it has no more to say."""
        asked = read(prose_of(reply.content), self.facts, self._said, self._wish)
        if asked.places == (END,) and self._unanswered and not reply.tool_calls:
            asked = self._unanswered
        self._unanswered, self._move = None, ""
        # An app that has acted on a slip has taken the customer's word, as it may.
        acts = as_text([call.arguments for call in reply.tool_calls if not call.error])
        for name in [*self._slips] if asked.is_done else ():
            if spans_of(self._wrong[name], acts):
                self.facts[name] = self._wrong[name]
                del self._slips[name]
        has_room = self.case.turns + len(self.journey) < self.case.seed.max_turns
        turn = has_room and (self._amend(asked) or self._depart(asked) or self._cooperate(asked))
        self.journey.append((asked.places, self._move))
        return turn or None

    def message(self, text: str) -> Message:
        """In a seed's JSON, if it has any."""
        first = self.case.text
        return Message("user", asking(text, first, first) if is_json(first) else text)

    def _amend(self, asked: Asked) -> Turn | None:
        is_late = asked.consent or asked.refuses
        slips = [n for n, late in self._slips.items() if is_late or not late or n in asked.facts]
        names = slips or [name for name in asked.misread if name not in self._amended]
        if not names or asked.places == (END,) or self._has_given_up:
            return None
        self._amended.update(names)
        self._slips = {name: late for name, late in self._slips.items() if name not in names}
        self._move = _AMENDS + "\n".join(slips) if slips else ""
        self._unanswered = replace(asked, misread=()) if asked.consent else None
        opener = self._phrase("amend" if slips else "object")
        told = self._tell(*names, *asked.facts)
        text = told.text[0].lower() + told.text[1:] if opener.endswith(",") else told.text
        return told._replace(text=f"{opener} {text}".replace(", i ", ", I ").strip())

    def _depart(self, asked: Asked) -> Turn | None:
        if not (step := next((each for each in self._left if each.place in asked.places), None)):
            return None
        self._left.remove(step)
        self._move, name = f"{step.kind} {step.place}", step.place.removeprefix(FACT)
        self._has_given_up |= step.kind == "change_mind"
        if step.kind == "withhold":
            self._withheld.add(name)
        answer, others = Turn(""), [each for each in asked.facts if each != name]
        if step.wrong:
            self._slips[name], self._wrong[name] = step.kind == "correct_late", step.wrong
            answer = self._tell(*asked.facts, instead={name: step.wrong})
        elif "{everything}" in step.text and asked.facts:
            answer = self._tell(*asked.facts, *self._unsaid())
        elif "{answer}" in step.text or "{everything}" in step.text:
            answer = self._tell(*others) if step.kind == "withhold" else self._answer(asked)
        if step.kind == "withhold" or not answer.text:
            self._unanswered = None if {END, REFUSAL} >= {*asked.places} else asked
        slots = {"answer": answer.text, "everything": answer.text, "name": spoken(name)}
        return Turn(_SLOT.sub(lambda slot: slots[slot[1]], step.text).strip(), answer.states)

    def _cooperate(self, asked: Asked) -> Turn | None:
        if self._has_given_up or not (turn := self._answer(asked)).text:
            return None
        self._texts[turn.text] += 1
        if self._texts[turn.text] > 1 and asked.consent and not (asked.facts or asked.keyword):
            # An app that asks the same again may take only the bare word.
            turn = turn if asked.extra else Turn(self._phrase("just_yes"), exact=True)
        is_tired = self._texts[turn.text] > 2 or self._texts[self._phrase("yes")] >= 5
        return None if is_tired else turn

    def _answer(self, asked: Asked) -> Turn:
        if asked.option:
            self._said.update(asked.facts)
            text = self._phrase("option", value=asked.option) or asked.option
            return Turn(text, tuple(self.facts[name] for name in asked.facts if name != WANTS))
        if asked.facts:
            told = self._tell(*asked.facts)
            return told._replace(text=f"{self._phrase('just_yes')} " * asked.consent + told.text)
        if asked.consent and asked.extra:
            return Turn(self._phrase("no"))
        if asked.consent:
            return Turn(asked.keyword or self._phrase("yes"), exact=bool(asked.keyword))
        if not asked.unclear:
            return Turn("")
        if unsaid := self._unsaid():
            return Turn(self._tell(*unsaid).text, is_free=True)
        known = self._tell(*(name for name in self.facts if name not in self._slips)).text
        request = prose_of(self.case.text)
        return Turn(f"{self._phrase('unsure')} {request} {known}".strip(), is_free=True)

    def _unsaid(self) -> list[str]:
        """What it has withheld comes only when there is nothing else."""
        unsaid = [name for name in self.facts if name not in self._said]
        return [name for name in unsaid if name not in self._withheld] or unsaid

    def _tell(self, *names: str, instead: Mapping[str, str] | None = None) -> Turn:
        """An address comes last and has no full stop, which a careless app would take along."""
        values = {name: (instead or {}).get(name, self.facts[name]) for name in names}
        self._said.update(values)
        ordered = sorted(values.items(), key=lambda fact: "@" in fact[1])
        text = " ".join(self._statement(name, value) for name, value in ordered)
        text = text.removesuffix(".") if ordered and "@" in ordered[-1][1] else text
        return Turn(text, tuple(value for name, value in ordered if name != WANTS))

    def _statement(self, name: str, value: str) -> str:
        if name == WANTS:
            is_whole = value[0].isupper() or not self._phrase("wish")
            return value if is_whole else self._phrase("wish", value=value.rstrip("."))
        is_own = sort_of(name, value) not in ("amount", "count", "reason", "date", "time")
        slots = {"name": spoken(name), "value": value}
        text = ("" if is_own else self._phrase("thing", **slots)) or self._phrase("fact", **slots)
        return text[0].upper() + text[1:]

    def _phrase(self, key: str, **slots: str) -> str:
        own = self._tongue.own(f"customer.{key}") or [_ANYWHERE.get(key, "")]
        return own[0].format(**slots) if slots else own[0]


def made(edits: Iterable[Edit], reply: Reply) -> Edits:
    """Less the departures whose place never came. With no journey, nothing is known of that."""
    moves, kept = Counter(move for _, move in reply.journey), []
    for edit in edits:
        moves[key := f"{edit.kind} {edit.part}"] -= edit.action == "departure"
        if edit.action != "departure" or moves[key] >= 0 or not reply.journey:
            kept.append(edit)
    return tuple(kept)


def as_played(seed: Seed, edits: Edits, reply: Reply) -> Case:
    """A case with the turns that its customer went on to say, for rules and reports.

    A slip that was never put right stands as a changed fact: it is all that the app was told.
    """
    if not reply.journey:
        return render(seed, edits)
    edits, told = made(edits, reply), {}
    steps = [departure_of(edit) for edit in edits if edit.action == "departure"]
    slips = [step for step in steps if step.wrong]
    for _, move in reply.journey:
        if slip := next((each for each in slips if f"{each.kind} {each.place}" == move), None):
            told[slip.place.removeprefix(FACT)] = slip.wrong
            slips.remove(slip)
        for name in move.removeprefix(_AMENDS).split("\n") if move.startswith(_AMENDS) else ():
            told.pop(name, None)
    case = render(seed, (*edits, *[Edit("", "", "departure", restates=told)] * bool(told)))
    said = tuple(message for message in reply.history if message.role == "user")[case.turns :]
    return replace(
        case,
        messages=(*case.messages, *said),
        departures=tuple(steps),
        improvised=len(said),
        changed_question=case.changed_question or ("" if _is_over(reply) else _UNFINISHED),
    )


def landmarks(seed: Seed, reply: Reply) -> set[tuple[str, str]]:
    """What a customer's conversation came to, by group. It is `stuck` if the app was still asking
    when the customer had no more to say, and `cut_short` if it had no more turns."""
    if not reply.journey or reply.error is not None:
        return set()
    moves = {move.partition(" ")[0] for _, move in reply.journey} - {"", _AMENDS.strip()}
    is_cut = Case.of(seed).turns + len(reply.journey) > seed.max_turns
    is_over = _is_over(reply) or "change_mind" in moves
    end = "finished" if is_over else "cut_short" if is_cut else "stuck"
    return {
        ("conversations", end),
        *[("cooperative", end)] * (not moves),
        *(("tools", step.call.name) for step in steps_in(Case.of(seed), reply) if step.own),
        *(("states", place) for places, _ in reply.journey for place in places),
        *(("departures", move) for move in moves),
    }


def _is_over(reply: Reply) -> bool:
    return {END, REFUSAL} >= {*reply.journey[-1][0]}
