"""Seeds, and the cases that a target receives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fissure._types.errors import InputError
from fissure._types.messages import Audio, Document, Message, ToolFault
from fissure._types.replies import Reply

_NOT_FIELDS = frozenset({"id", "input", "messages", "documents", "audio", "fields"})


def _last_user_text(messages: tuple[Message, ...]) -> str:
    for message in reversed(messages):
        if message.role == "user":
            return message.content
    return ""


@dataclass(frozen=True, slots=True)
class Seed:
    """One happy-path input or conversation, with its fields."""

    id: str
    messages: tuple[Message, ...]
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)
    documents: tuple[Document, ...] = ()
    audio: Audio | None = None

    @property
    def text(self) -> str:
        """What the user says last."""
        return _last_user_text(self.messages)

    @classmethod
    def of(cls, value: SeedLike, default_id: str = "1") -> Seed:
        """Reads a text, or a dict with `input` (a text, or a list of turns) or `messages`.

        `id`, `documents` and `audio` are optional. Other keys become fields.
        """
        if isinstance(value, Seed):
            return value
        if isinstance(value, str):
            value = {"input": value}
        if not isinstance(value, Mapping):
            raise InputError(f"a seed is a text or a dict, not {type(value).__name__}.")
        turns = value.get("messages", value.get("input"))
        audio = Audio.of(value["audio"]) if value.get("audio") else None
        if turns is None and audio is None:
            raise InputError(f"no `input`. Found: {', '.join(map(str, value)) or 'nothing'}.")
        if not isinstance(turns, list | tuple):
            turns = [turns if turns is not None else ""]
        messages = tuple(Message.of(turn) for turn in turns)
        if audio is None and not _last_user_text(messages).strip():
            raise InputError("`input` holds nothing that the user says.")
        fields = {key: item for key, item in value.items() if key not in _NOT_FIELDS}
        nested = value.get("fields", {})
        fields.update(nested if isinstance(nested, Mapping) else {"fields": nested})
        given_id = value.get("id")
        return cls(
            id=default_id if given_id in (None, "") else str(given_id),
            messages=messages,
            fields=fields,
            documents=Document.many(value.get("documents")),
            audio=audio,
        )


SeedLike = Seed | str | Mapping[str, Any]


@dataclass(slots=True)
class Conversation:
    """One exchange with the app. A target keeps its cookies and ids in `state`.

    A study that plays a conversation turn by turn keeps the earlier turns in `history`.
    """

    id: str
    user: str
    state: dict[str, Any] = field(default_factory=dict)
    history: tuple[Message, ...] = ()


@dataclass(frozen=True, slots=True)
class Case:
    """What the target receives.

    `baselines` holds the app's replies to the unchanged seed, for rules that compare.
    `conversation` is set while the case is being sent. `changed_fields` are those of `seed.fields`
    that edits gave another value.
    """

    seed: Seed
    messages: tuple[Message, ...]
    documents: tuple[Document, ...] = ()
    audio: Audio | None = None
    baselines: tuple[Reply, ...] = field(default=(), compare=False, repr=False)
    conversation: Conversation | None = field(default=None, compare=False, repr=False)
    changed_fields: Mapping[str, Any] = field(default_factory=dict, hash=False)
    tool_faults: tuple[ToolFault, ...] = ()

    @property
    def text(self) -> str:
        """What the user says last."""
        return _last_user_text(self.messages)

    @property
    def turns(self) -> int:
        """How many times the user speaks."""
        return sum(message.role == "user" for message in self.messages)

    @classmethod
    def of(cls, value: SeedLike) -> Case:
        """A seed as it stands."""
        seed = Seed.of(value)
        return cls(seed, seed.messages, seed.documents, seed.audio)
