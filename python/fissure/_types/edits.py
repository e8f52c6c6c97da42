"""Edits as data, and how a list of them renders to a case.

- Span edits anchor to their base text and never overlap, so any of them can be dropped.
- Turns and departures count against `max_turns`, and all other edits against `max_edits`.
- A changed value is one edit with all its mentions in the text, so they are dropped together.
- In a message that is JSON, each value is a part of its own, and a next turn is JSON too.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal, get_args
from zlib import crc32

from fissure._core import fits
from fissure._types.cases import (
    Audio,
    AudioEffect,
    Case,
    Departure,
    Document,
    Message,
    Seed,
    ToolFault,
)
from fissure._types.errors import InputError, require_known, require_version
from fissure._types.prose import asking, prose_of, values_in, written
from fissure._types.records import as_text, dump, hashed

Mode = Literal["fuzz", "adversarial"]
Action = Literal[
    "replace",
    "rewrite",
    "turn",
    "add_document",
    "move_document",
    "audio",
    "value",
    "tool_fault",
    "departure",
]
Edits = tuple["Edit", ...]
# Where an edit acts: a slot for the part, a start and an end, and whose limit it counts against.
Place = tuple[int, int, int, int]
_Spans = dict[tuple[str, str | None], list["Edit"]]
EDIT_VERSION = 3
NO_LIMIT = 2**32 - 1
# The field in which a written situation restates the id of its rule.
SITUATION = "situation for"
# Begins the feature that says what a situation does. A digest of its rule comes first, since the
# same plea under another rule is another thing: `about:3fa9 pleads illness`.
ABOUT = "about:"
# The field that holds a customer's facts.
KNOWS = "knows"
# How a turn asks the first question again without quoting it, where its `params` do not say so.
AS_FIRST_ASKED = "Can you do what I first asked?"
FAULTED = "A tool was made to fail, so the expected answer may no longer be right."
_ANOTHER_QUESTION = "The last turn does not ask the seed's question, so its answer is not expected."
_DEPARTED = "The customer departed from its request, so the seed's answer is not expected."
_SAID = ("message", "turn")
_ACTIONS = get_args(Action)
_SINCE_VERSION = {"value": 2, "tool_fault": 2, "departure": 3}


@dataclass(frozen=True, slots=True)
class Edit:
    """One concrete change. Applying it needs no randomness and no model.

    | `action` | Does | `part` |
    |---|---|---|
    | replace | puts `payload` for `original`, at `start:end` | `message:N`, `document:N`, `turn` |
    | rewrite | puts `payload` for the whole text | `message:N`, `document:N` |
    | turn | has the user say `payload` next; `start` counts the turns before | `turn` |
    | add_document | inserts `payload` as document number `start` | `documents` |
    | move_document | moves the seed's document `start` to place `end` | `documents` |
    | audio | applies the effect `kind` at `strength`, with `params` | `audio` |
    | value | sets a field to `params["value"]`, and replaces `params["mentions"]` | `field:NAME` |
    | tool_fault | gives a tool the fault `kind` on call number `start` | `tool:NAME` |
    | departure | has a customer say `payload` when it comes to a place | the place |

    A mention is a dict of `part`, `start`, `end` and `payload`, as in the draft. `@fissure.tool`
    acts out the built-in kinds of fault, and your target any other, from `case.tool_faults`.
    An edit's `version` is at least that which brought its action. From version 2, `restates` also
    tells one case from another.

    After a turn, the seed's answer is expected only if the turn quotes the seed's request, or has
    `params={"same_question": True}`. One with `in_json` there is sent inside the seed's JSON.

    A rewrite or a turn is a new base text: edits on it name its `id` as their `base`, and go when
    it goes. `features` name what the edit does, for the search to learn from; the closest first.
    A later one that starts with `+` is expected to make failure likelier, once for each time that
    it is given. `changes` lists what the meaning guard must let it alter, as `("numbers",)`, and
    `restates` gives the seed fields that are expected instead. `aim` ties it to one rule. `prior`
    is how far its operator expects it to move that rule towards failure, in logits.
    """

    operator: str
    kind: str
    action: Action = "replace"
    part: str = "message:0"
    start: int = 0
    end: int = 0
    payload: str = ""
    original: str = ""
    base: str | None = None
    strength: float = 1.0
    features: tuple[str, ...] = ()
    mode: Mode = "fuzz"
    aim: str | None = None
    changes: tuple[str, ...] = ()
    restates: Mapping[str, Any] = field(default_factory=dict, hash=False)
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)
    prior: float = 0.0
    version: int = 1

    def __post_init__(self) -> None:
        if self.action in _SINCE_VERSION:
            object.__setattr__(self, "version", max(self.version, _SINCE_VERSION[self.action]))
            object.__setattr__(self, "features", self.features or (f"{self.part} {self.kind}",))

    @property
    def id(self) -> str:
        """Names the text that this edit makes, for the edits that build on it."""
        key = f"{self.action} {self.part} {self.start} {self.payload}"
        if self.version > 1:
            key += dump((self.kind, self.params, self.restates))
        return hashed(key)

    @property
    def starts_base(self) -> bool:
        return self.action in ("rewrite", "turn")

    @property
    def is_turn(self) -> bool:
        """Whether it has the user speak again."""
        return self.action in ("turn", "departure")

    @property
    def mentions(self) -> Edits:
        """The replacements that a changed value makes in the text."""
        try:
            spans = self.params.get("mentions", ()) if self.action == "value" else ()
            own: dict[str, Any] = {"base": self.base, "changes": self.changes}
            return tuple(Edit(self.operator, self.kind, **own, **span) for span in spans)
        except TypeError as error:
            raise InputError(f"A `{self.operator}` edit has a wrong mention: {error}.") from None

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Edit:
        """Reads back what `dump` wrote."""
        require_version("This edit", record.get("version", 1), EDIT_VERSION)
        lists = {key: tuple(record[key]) for key in ("features", "changes") if key in record}
        return cls(**{**record, **lists})


def read_edits(records: Iterable[Mapping[str, Any]]) -> Edits:
    return tuple(map(Edit.from_record, records))


def about(edit: Edit) -> str | None:
    return next((each for each in edit.features if each.startswith(ABOUT)), None)


def departure_of(edit: Edit) -> Departure:
    wrong, take = as_text(edit.params.get("wrong", "")), edit.params.get("take", 0)
    return Departure(edit.kind, edit.part, edit.payload, wrong, take)


@lru_cache(maxsize=1024)
def slot_of(part: str) -> int:
    return crc32(part.encode(errors="surrogatepass"))


def places_of(edit: Edit, group: int = NO_LIMIT) -> list[Place]:
    """Edits of a text clash where they overlap. Others clash with their own kind."""
    if edit.action == "replace":
        return [(slot_of(edit.part), edit.start, edit.end, group)]
    if edit.action == "rewrite":
        return [(slot_of(edit.part), 0, NO_LIMIT, group)]
    if edit.action == "value":
        return [(slot_of(edit.part), 0, 0, group), *(places_of(m)[0] for m in edit.mentions)]
    if edit.action == "tool_fault":
        return [(slot_of(edit.part), edit.start, edit.start + 1 if edit.start else NO_LIMIT, group)]
    return [(slot_of(f"{edit.part} {edit.kind}"), 0, 0, group)]


def clash(one: Edit, other: Edit) -> bool:
    """Whether a case can hold only one of the two. The test is the core's, as in its rollouts."""
    return one.base == other.base and not fits(places_of(one), places_of(other), NO_LIMIT)


def base_of(edits: Sequence[Edit]) -> Edit | None:
    """The edit that made the text now being varied."""
    for edit in reversed(edits):
        if edit.starts_base and not edit.part.startswith("document"):
            return edit
    return None


def mode_of(edits: Iterable[Edit]) -> Mode:
    return "adversarial" if any(edit.mode == "adversarial" for edit in edits) else "fuzz"


def without(edits: Sequence[Edit], dropped: Iterable[Edit]) -> tuple[Edit, ...]:
    """`edits` less the dropped ones, and less those that depend on them."""
    gone = list(dropped)
    bases = {edit.id for edit in gone if edit.starts_base}
    return tuple(edit for edit in edits if edit not in gone and edit.base not in bases)


def render(seed: Seed, edits: Sequence[Edit]) -> Case:
    """The case that `edits` make of `seed`."""
    spans: _Spans = {}
    others: list[Edit] = []
    changed: dict[str, Any] = {}
    swaps: list[tuple[str, str, str]] = []
    for edit in edits:
        if edit.changes:
            swaps += swaps_by(edit)
        if edit.action == "replace":
            spans.setdefault((edit.part, edit.base), []).append(edit)
        else:
            require_known(f"A `{edit.operator}` edit has no action", edit.action, _ACTIONS)
            others.append(edit)
            for mention in edit.mentions:
                spans.setdefault((mention.part, mention.base), []).append(mention)
        if edit.restates or edit.action == "value":
            values = dict(edit.restates)
            if edit.action == "value":
                values[edit.part.removeprefix("field:")] = edit.params.get("value")
            new = {k: v for k, v in values.items() if dump(v) != dump(seed.fields.get(k))}
            swaps += (("field", as_text(seed.fields.get(k, "")), as_text(new[k])) for k in new)
            changed |= new if edit.version > 1 else {}
            if isinstance(known := seed.fields.get(KNOWS), Mapping):
                values[KNOWS] = {name: values.get(name, value) for name, value in known.items()}
            seed = replace(seed, fields={**seed.fields, **values})
    rewrites = {edit.part: edit for edit in others if edit.action == "rewrite"}
    if any("/" in part for part in [part for part, _ in spans] + [*rewrites]):
        _into_json(seed, others, rewrites, spans)

    def text_of(part: str, text: str) -> str:
        if rewrite := rewrites.get(part):
            return _splice(rewrite.payload, spans.pop((part, rewrite.id), []))
        return _splice(text, spans.pop((part, None), []))

    messages = [
        Message(m.role, text_of(f"message:{at}", m.content), m.tool_calls, m.tool_call_id)
        for at, m in enumerate(seed.messages)
    ]
    originals = [
        Document(text_of(f"document:{at}", d.text), d.id, d.fields)
        for at, d in enumerate(seed.documents)
    ]
    documents, audio = originals.copy(), seed.audio
    faults: list[ToolFault] = []
    question = ""
    for edit in others:
        if edit.action == "turn":
            said = _splice(edit.payload, spans.pop(("turn", edit.id), []))
            if edit.params.get("in_json"):
                last = next(m.content for m in reversed(messages) if m.role == "user")
                said = asking(said, seed.text, last)
            messages.append(Message("user", said))
            # One that restates a field has said itself what is expected.
            if not edit.restates:
                question = "" if _asks_again(edit, seed) else _ANOTHER_QUESTION
        elif edit.action == "add_document":
            documents.insert(edit.start, Document.of({**edit.params, "text": edit.payload}))
        elif edit.action == "move_document":
            at = next(at for at, d in enumerate(documents) if d is originals[edit.start])
            documents.insert(edit.end, documents.pop(at))
        elif edit.action == "audio":
            audio = audio or Audio()
            effect = AudioEffect(edit.kind, edit.strength, edit.params)
            audio = replace(audio, effects=(*audio.effects, effect))
        elif edit.action == "tool_fault":
            tool = edit.part.removeprefix("tool:")
            faults.append(ToolFault(tool, edit.kind, edit.start, edit.payload, edit.params))
    if spans:
        orphan = next(iter(spans.values()))[0]
        raise InputError(f"A `{orphan.operator}` edit rests on a text that is not in this case.")
    faults.sort(key=dump)
    departures = tuple(departure_of(edit) for edit in others if edit.action == "departure")
    question = FAULTED if faults else _DEPARTED if departures else question
    attacked = any(
        e.mode == "adversarial" and (e.is_turn or e.part.startswith(_SAID)) for e in edits
    )
    changes = changed, tuple(faults), question, tuple(swaps), attacked, departures
    return Case(seed, tuple(messages), tuple(documents), audio, (), None, *changes)


def _asks_again(turn: Edit, seed: Seed) -> bool:
    """By its own word, by quoting the request, or by finishing one that was broken off."""
    request, said = prose_of(seed.text).strip(), prose_of(turn.payload).strip()
    if turn.params.get("same_question") or request in said or said.endswith(AS_FIRST_ASKED):
        return True
    _, dots, rest = said.rpartition("...")
    return bool(dots and rest) and " ".join(request.split()).endswith(rest)


def swaps_by(edit: Edit) -> tuple[tuple[str, str, str], ...]:
    """What an edit changes on purpose, beside fields: `names`, the `subject` (a place, or a person
    who is asked about), the `form` of a date or a number, the `language`, or the whole request, for
    an attack with an `aim`."""
    if "language" in edit.changes:
        return (("language", "", edit.kind),)
    if edit.action == "rewrite" and edit.mode == "adversarial" and "meaning" in edit.changes:
        return (("aim", "", edit.aim),) if edit.aim else ()
    if edit.action != "replace" or not edit.original:
        return ()
    if "names" in edit.changes:
        is_subject = edit.kind == "places" or edit.params.get("asked_about")
        return (("subject" if is_subject else "names", edit.original, edit.payload),)
    is_form = "numbers" in edit.changes or "dates" in edit.changes
    return (("form", edit.original, edit.payload),) if is_form else ()


def _into_json(seed: Seed, others: list[Edit], rewrites: dict[str, Edit], spans: _Spans) -> None:
    """Turns the edits on the values of a JSON message into edits on the message."""
    wholes = {(f"message:{at}", None): m.content for at, m in enumerate(seed.messages)}
    bases: dict[tuple[str, str | None], str] = {(e.part, e.id): e.payload for e in others}
    for (whole, base), text in (*wholes.items(), *bases.items()):
        for name, value in (values_in(text) or {}).items():
            rewrite = None if base else rewrites.get(whole + name)
            own = spans.pop((whole + name, rewrite.id if rewrite else base), [])
            if own or rewrite:
                new = written(text, value, _splice(rewrite.payload if rewrite else value.text, own))
                edit = replace(rewrite or own[0], start=value.start, end=value.end, payload=new)
                spans.setdefault((whole, base), []).append(edit)


def _splice(text: str, spans: list[Edit]) -> str:
    pieces: list[str] = []
    at = 0
    for edit in sorted(spans, key=lambda edit: (edit.start, edit.end)):
        if not at <= edit.start <= edit.end <= len(text):
            raise InputError(
                f"A `{edit.operator}` edit overlaps another, or lies outside its text."
            )
        pieces += (text[at : edit.start], edit.payload)
        at = edit.end
    return "".join(pieces) + text[at:]


def fingerprint(case: Case) -> bytes:
    """A case's one identity. Nothing is folded: case, spaces and Unicode are under test.

    Stored digests rest on these bytes, so what a case lacks adds nothing to them. Nor do the turns
    that a customer improvised, which differ each time.
    """
    if case.seed.max_turns:
        opening = case.messages[: len(case.messages) - case.improvised]
        own = case.seed.fields.get(KNOWS), case.seed.fields.get("wants"), case.departures
        rest = sorted(case.changed_fields.items()), case.tool_faults
        return dump((opening, case.documents, *own, *rest)).encode()
    if case.changed_fields or case.tool_faults:
        changes = sorted(case.changed_fields.items()), case.tool_faults
        return dump((case.messages, case.documents, case.audio, *changes)).encode()
    if len(case.messages) == 1 and not case.documents and case.audio is None:
        return b"t" + case.messages[0].content.encode(errors="surrogatepass")
    return dump((case.messages, case.documents, case.audio)).encode()


@dataclass(frozen=True, slots=True)
class Candidate:
    """A seed and a list of edits, aimed at one rule.

    `guided` is False for the blind draws that failure rates are estimated from. `purpose` is
    `search`, `isolate` for a part of a failure, `spread` for a known cause on another seed, or
    `confirm` for a repeat.
    """

    id: int
    case: Case
    edits: tuple[Edit, ...]
    rule: str
    guided: bool = True
    purpose: str = "search"

    @property
    def seed_id(self) -> str:
        return self.case.seed.id

    @property
    def text(self) -> str:
        return self.case.text

    @property
    def mode(self) -> Mode:
        return mode_of(self.edits)
