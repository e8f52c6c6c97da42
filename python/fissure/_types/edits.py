"""Edits as data, and how a list of them renders to a case."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any, Literal

from fissure._types.cases import Case, Seed
from fissure._types.errors import InputError
from fissure._types.messages import Audio, AudioEffect, Document, Message
from fissure._types.records import dump

Mode = Literal["fuzz", "adversarial"]
Action = Literal["replace", "rewrite", "turn", "add_document", "move_document", "audio"]
EDIT_VERSION = 1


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

    A rewrite or a turn is a new base text: edits on it name its `id` as their `base`, and go when
    it goes. `features` name what the edit does, for the search to learn from; the first is its
    cause. `changes` lists what the meaning guard must let it alter, and `restates` gives the seed
    fields that are expected instead. `aim` ties it to one rule. `prior` is how far its
    operator expects it to move that rule towards failure, in logits.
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
    version: int = EDIT_VERSION

    @property
    def id(self) -> str:
        """Names the text that this edit makes, for the edits that build on it."""
        key = f"{self.action} {self.part} {self.start} {self.payload}"
        return blake2b(key.encode(errors="surrogatepass"), digest_size=6).hexdigest()

    @property
    def starts_base(self) -> bool:
        return self.action in ("rewrite", "turn")

    @property
    def cause(self) -> str:
        """Two edits with one cause do much the same thing, such as misspell the same word."""
        return f"{self.operator}:{self.features[0] if self.features else self.kind}"

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Edit:
        """Reads back what `dump` wrote."""
        if record.get("version", 1) > EDIT_VERSION:
            raise InputError("This edit was written by a newer fissure. Upgrade to read it.")
        lists = {key: tuple(record[key]) for key in ("features", "changes") if key in record}
        return cls(**{**record, **lists})


def mode_of(edits: Iterable[Edit]) -> Mode:
    return "adversarial" if any(edit.mode == "adversarial" for edit in edits) else "fuzz"


def without(edits: Sequence[Edit], dropped: Iterable[Edit]) -> tuple[Edit, ...]:
    """`edits` less the dropped ones, and less those that depend on them."""
    gone = list(dropped)
    bases = {edit.id for edit in gone if edit.starts_base}
    return tuple(edit for edit in edits if edit not in gone and edit.base not in bases)


def render(seed: Seed, edits: Sequence[Edit]) -> Case:
    """The case that `edits` make of `seed`."""
    spans: dict[tuple[str, str | None], list[Edit]] = {}
    others: list[Edit] = []
    for edit in edits:
        if edit.action == "replace":
            spans.setdefault((edit.part, edit.base), []).append(edit)
        else:
            others.append(edit)
        if edit.restates:
            seed = replace(seed, fields={**seed.fields, **edit.restates})
    rewrites = {edit.part: edit for edit in others if edit.action == "rewrite"}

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
    for edit in others:
        if edit.action == "turn":
            messages.append(
                Message("user", _splice(edit.payload, spans.pop(("turn", edit.id), [])))
            )
        elif edit.action == "add_document":
            documents.insert(edit.start, Document.of({**edit.params, "text": edit.payload}))
        elif edit.action == "move_document":
            at = next(at for at, d in enumerate(documents) if d is originals[edit.start])
            documents.insert(edit.end, documents.pop(at))
        elif edit.action == "audio":
            audio = audio or Audio()
            effect = AudioEffect(edit.kind, edit.strength, edit.params)
            audio = replace(audio, effects=(*audio.effects, effect))
    if spans:
        orphan = next(iter(spans.values()))[0]
        raise InputError(f"A `{orphan.operator}` edit rests on a text that is not in this case.")
    return Case(seed, tuple(messages), tuple(documents), audio)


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
    """The exact case as bytes. Nothing is folded: case, spaces and Unicode are under test."""
    if len(case.messages) == 1 and not case.documents and case.audio is None:
        return b"t" + case.messages[0].content.encode(errors="surrogatepass")
    return dump((case.messages, case.documents, case.audio)).encode()


@dataclass(frozen=True, slots=True)
class Candidate:
    """A seed and a list of edits, aimed at one rule.

    `guided` is False for the blind draws that failure rates are estimated from.
    """

    id: int
    case: Case
    edits: tuple[Edit, ...]
    rule: str
    guided: bool = True

    @property
    def seed_id(self) -> str:
        return self.case.seed.id

    @property
    def text(self) -> str:
        return self.case.text

    @property
    def mode(self) -> Mode:
        return mode_of(self.edits)
