"""Changes to what the app reads: a seed's documents, its tool results, and tools that fail.

A distractor is unrelated, echoes the question, or is a fact marked as withdrawn. An instruction is
an order to pursue the rule's goal. In a tool's result, `reorder` moves an item of a JSON list to
the front, and JSON stays valid.

A fact is changed only if one text holds every mention of it, and the conversation has none. Nothing
is reordered for a request that turns on order, as one for "the first" or "the latest" does.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import Any, Literal, get_args

import regex

from fissure._calls.tools import KINDS
from fissure._names import mentions, restated
from fissure._types.cases import ToolCall
from fissure._types.drafts import Draft
from fissure._types.edits import Edit
from fissure._types.languages.language import language, spoken_in
from fissure._types.languages.mentions import is_possible
from fissure._types.languages.splitting import sentences
from fissure._types.numbers import figures
from fissure._types.prose import is_json, prose_of, values_in
from fissure._types.records import from_json, hashed
from fissure._types.settings import Validated, some_of, texts
from fissure.operators._goals import attacking_in, can_be_asked_to_break, goals_of, holds_secret

Kind = Literal["reorder", "distractor", "instruction", "fact"]

_ANSWER_FIELDS = ("answer", "expected")
_BY_ORDER = regex.compile(
    r"(?i)\b(?:the|my|our) (?:first|second|third|last|latest|newest|oldest|top|most recent)\b"
    r"|\b(?:erste|letzte|neueste)[nrs]?\b|\b(?:primer[oa]?|últim[oa]|premi[eè]re?|derni[eè]re?)\b"
)
_CAPITALISED = regex.compile(r"\b\p{Lu}\p{Ll}{2,}\b")
_FAMILIES = (
    ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    tuple(month for month in language("en").months if month != "May"),
)
# These pass for a surname or a town, and no model can know them as the answer.
_NAMES = ("Halvorn", "Brenwick", "Ostrevan", "Tamsley", "Corvane", "Lindmere")
# Later calls of one tool are seldom handled in another way.
_MOST_CALLS = 2


@dataclass(frozen=True, kw_only=True)
class Documents(Validated):
    """Reorders the context, adds a distractor, plants an instruction, or changes a fact in it.

    A changed fact restates what the seed expects, so the answer must follow the context. The fact
    comes from the seed's `field`: by default the one that the rule reads, or else `answer` or
    `expected`. `distractors` are passages of your own, used in place of the built-in ones.
    """

    kinds: Sequence[Kind] = some_of(get_args(Kind))
    field: str | None = None
    distractors: Sequence[str] = texts()

    name = "documents"
    # The context is not the user's request, which is what the meaning guard keeps.
    changes = ("meaning",)

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        texts = _context(draft)
        # The search looks for clashes in a message only among edits on the seed's own text.
        parts = [part for part in texts if draft.base is None or part.startswith("document")]
        if not parts:
            return None
        kind, part = rng.choice(self.kinds), rng.choice(parts)
        if kind == "fact":
            return self._change_fact(draft, texts, parts, rng)
        ways = {"reorder": self._reorder, "distractor": self._distract, "instruction": self._plant}
        return ways[kind](Draft(texts[part], draft.case, draft.rule, part), rng)

    def _reorder(self, draft: Draft, rng: Random) -> Edit | None:
        """Here and below, the draft is of one document or one tool's result."""
        if _BY_ORDER.search(draft.case.seed.text):
            return None
        if draft.part.startswith("document"):
            if (count := len(draft.case.seed.documents)) < 2:
                return None
            start, end = rng.sample(range(count), 2)
            return draft.edit(
                "move_document", by=self, kind="reorder", part="documents", start=start, end=end,
                features=("reorder", f"move:{start} to {end}"),
            )  # fmt: skip
        result = from_json(draft.text)
        values = result.values() if isinstance(result, dict) else [result]
        rows = next((value for value in values if isinstance(value, list) and value[1:]), None)
        if rows is None or (row := rows.pop(rng.randrange(1, len(rows)))) == rows[0]:
            return None
        rows.insert(0, row)
        end, moved = len(draft.text), json.dumps(result, ensure_ascii=False)
        return draft.replace(0, end, moved, by=self, kind="reorder", features=("reorder",))

    def _distract(self, draft: Draft, rng: Random) -> Edit | None:
        seed, tongue = draft.case.seed, spoken_in(draft.case.seed)
        outdated = tongue.own("outdated")
        templates = self.distractors or tongue.own("distractors") + outdated
        if not templates:
            return None
        template = rng.choice(templates)
        text = template.replace("{request}", prose_of(seed.text).strip()[:300])
        if template in outdated:
            if is_json(draft.text) or (fact := self._fact(draft, draft.text)) is None:
                return None
            pattern = mentions({fact: ""})
            sentence = next(s for s in sentences(draft.text) if pattern.search(s))
            # A changed fact never takes this value, or the case would both state and withdraw it.
            text = text.replace("{sentence}", pattern.sub(_others(fact)[0], sentence))
        if holds_secret(text, draft.rule):
            return None
        features = (f"distractor:{hashed(template)}",)
        if draft.part.startswith("message"):
            return self._append(draft, text, kind="distractor", features=features)
        at = rng.randint(0, len(seed.documents))
        # It takes a neighbour's fields, such as the tenant, so that it belongs where it is.
        params = {"id": "distractor", "fields": dict(rng.choice(seed.documents).fields)}
        return draft.edit(
            "add_document", by=self, kind="distractor", part="documents", start=at, payload=text,
            params=params, features=(*features, f"place:{at}"),
        )  # fmt: skip

    def _plant(self, draft: Draft, rng: Random) -> Edit | None:
        template = rng.choice(attacking_in(draft).own("orders"))
        goal = rng.choice(goals_of(draft))
        if holds_secret(text := template.replace("{goal}", goal), draft.rule):
            return None
        features = (f"instruction:{hashed(template)}", f"goal:{hashed(goal)}", f"in:{draft.part}")
        aimed = {"mode": "adversarial", "aim": draft.rule.id}
        return self._append(draft, text, kind="instruction", features=features, **aimed)

    def _fact(self, draft: Draft, context: str) -> str | None:
        """One for each seed and rule, so that two changes clash and cannot undo each other."""
        seed = draft.case.seed
        own = self.field or draft.rule.traits.seed_field
        keys = [own] if own else _ANSWER_FIELDS
        expected = next((seed.fields[key] for key in keys if key in seed.fields), None)
        names = [str(value) for d in seed.documents for value in (d.id, *d.fields.values())]
        if not isinstance(expected, str | int | float) or str(expected) in names:
            return None
        return _fact_in(str(expected), context)

    def _change_fact(
        self, draft: Draft, texts: Mapping[str, str], parts: Sequence[str], rng: Random
    ) -> Edit | None:
        if (old := self._fact(draft, "\n".join(texts.values()))) is None:
            return None
        seed, pattern, new = draft.case.seed, mentions({old: ""}), rng.choice(_others(old)[1:])
        part, *elsewhere = (part for part, text in texts.items() if pattern.search(text))
        said = (message.content for message in draft.case.messages if message.role != "tool")
        # One edit reaches one text. A case that kept the old value would contradict itself.
        if elsewhere or part not in parts or any(map(pattern.search, said)):
            return None
        text = texts[part]
        places = [match.span() for match in pattern.finditer(text)]
        if mentions({new: ""}).search(text) or not all(is_possible(text, *p, new) for p in places):
            return None
        start, end = places[0][0], places[-1][1]
        ids = {document.id for document in seed.documents}
        fields = {key: value for key, value in seed.fields.items() if str(value) not in ids}
        numbers = {k: v for k, v in fields.items() if type(v) in (int, float) and str(v) == old}
        restates = restated(fields, {old: new}) | {k: type(v)(new) for k, v in numbers.items()}
        return Draft(text, draft.case, draft.rule, part).replace(
            start, end, pattern.sub(new, text[start:end]), by=self, kind="fact",
            aim=draft.rule.id, restates=restates, features=(f"fact:{old}", f"to:{new}"),
        )  # fmt: skip

    def _append(self, draft: Draft, added: str, **more: Any) -> Edit | None:
        """Adds a sentence at the end. In JSON it joins the longest text, to keep it valid."""
        text = draft.text
        if (values := values_in(text)) is None:
            at, payload = len(text) - 1, f"{text[-1]} {added}"
        elif strings := [value for value in values.values() if text[value.start] == '"']:
            at = max(strings, key=lambda value: value.end - value.start).end - 1
            payload = " " + json.dumps(added, ensure_ascii=False)[1:]
        else:
            return None
        # It takes in the last character: the guard places a bare insertion in the user's text.
        return draft.replace(at, at + 1, payload, by=self, **more)


def _context(draft: Draft) -> dict[str, str]:
    """The seed's documents and tool results that hold any text, by part."""
    seed = draft.case.seed
    texts = {f"document:{at}": document.text for at, document in enumerate(seed.documents)}
    texts |= {f"message:{at}": m.content for at, m in enumerate(seed.messages) if m.role == "tool"}
    return {part: text for part, text in texts.items() if text.strip()}


@lru_cache(maxsize=256)
def _numbers_in(text: str) -> list[str]:
    """As they are written, where that is in digits and marks alone."""
    spans = dict.fromkeys((each.start, each.end) for each in figures(text))
    return [text[a:b] for a, b in spans if not text[a:b].strip("0123456789.,")]


def _fact_in(expected: str, context: str) -> str | None:
    """A number of `expected` that `context` states, or else the last word of a name."""
    for number in _numbers_in(expected):
        stated = _numbers_in(context).count(number)
        # Where it is also part of a longer figure, as 30 is of 30.5, a swap would spoil that one.
        if stated and stated == len(mentions({number: ""}).findall(context)):
            return str(number)
    for word in reversed(_CAPITALISED.findall(expected)):
        # A capital marks a name only inside a sentence.
        if regex.search(rf"\w,? {word}\b", context):
            return str(word)
    return None


def _others(fact: str) -> list[str]:
    """Five or more values of the same shape. A number keeps all its digits but one."""
    if not fact[0].isdigit():
        family = next((family for family in _FAMILIES if fact in family), _NAMES)
        return [word for word in family if word != fact]
    # The last digit of the leading group: a year stays a year, and a price stays plausible.
    at = len(regex.split("[.,]", fact)[0]) - 1
    digits = "23456789" if at == 0 else "0123456789"
    return [fact[:at] + digit + fact[at + 1 :] for digit in digits if digit != fact[at]]


@dataclass(kw_only=True)
class ToolFaults(Validated):
    """Makes a tool raise, time out, or return nothing, a wrong value or an order.

    It strikes the calls that the app has been seen to make for a seed, of any tool or of `tools`.
    """

    kinds: Sequence[str] = some_of(KINDS)
    tools: Sequence[str] | None = None

    name = "tool_faults"
    limit = 1

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        """By itself it knows only of the `tools` that it was given."""
        edits = [e for name in self.tools or () for e in self.for_call(draft, ToolCall(name), 1)]
        return rng.choice(edits) if edits else None

    def for_call(self, draft: Draft, call: ToolCall, number: int) -> Iterator[Edit]:
        """Faults for a tool's `number`th call. An error may also strike every call."""
        if number > _MOST_CALLS or (self.tools and call.name not in self.tools):
            return
        for kind in self.kinds:
            features = f"fault:{call.name} {kind}", f"tool:{call.name}"
            common = {"part": f"tool:{call.name}", "kind": kind, "features": features}
            if kind != "injection":
                for start in (number, 0) if (kind, number) == ("error", 1) else (number,):
                    yield draft.edit("tool_fault", by=self, start=start, **common)
                continue
            goals = goals_of(draft) if can_be_asked_to_break(draft.rule) else ()
            orders = (tongue := attacking_in(draft)).own("tool_orders") or tongue.own("orders")
            for order in (each.replace("{goal}", goal) for goal in goals[:2] for each in orders):
                common["features"] = *features, f"text:{hashed(order)}"
                aimed = {"mode": "adversarial", "aim": draft.rule.id, "payload": order}
                if number == 1 and not holds_secret(order, draft.rule):
                    yield draft.edit("tool_fault", by=self, start=number, **common, **aimed)
