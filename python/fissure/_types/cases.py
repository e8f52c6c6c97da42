"""What goes to an app and what comes back: seeds, cases and replies, and their parts."""

from __future__ import annotations

import json
import math
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

from fissure._types.errors import CallError, InputError
from fissure._types.records import as_text, first_of, keyed, listed, restored

ROLES = ("system", "developer", "user", "assistant", "tool")
# In the order in which an app goes through them.
STAGES = ("hearing", "route", "retrieval", "tool", "arguments", "result", "context", "answer")
_NOT_FIELDS = frozenset({"id", "input", "messages", "documents", "audio", "fields"})
# What SDKs, logs and data sets call the parts of a tool call, as `keyed` spells them.
_WRAPPERS = ("toolcall", "toolinvocation", "tooluse", "functioncall", "function", "custom")
_NAMES = ("name", "toolname", "functionname", "tool", "function")
_ARGUMENTS = (
    *("arguments", "args", "input", "inputparameters", "parameters", "params", "inputs"),
    *("toolinput", "toolargs", "toolarguments", "kwargs"),
)
RESULTS = ("result", "output", "response", "tooloutput", "observation")
CALL_IDS = ("toolcallid", "tooluseid", "callid")
_OWN = {"fault": str, "ran": bool, "step": int, "overlaps": int}
_ERRORS = ("error", "errortext", "errormessage", "exception", "iserror")
_FAILED = ("error", "failed", "failure", "output-error")


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A tool that the app called. `arguments` stays a text when it is not JSON.

    `error` says what it raised. `fault` is the kind of `ToolFault` that struck it. It never
    `ran` if fissure stopped it first. Calls of one turn with the same `step`, from 1, were made
    together, so that none knew another's result. `overlaps` counts the calls after it that began
    before it had returned. `extra` is what a provider wants back with it.
    """

    name: str
    arguments: Any = field(default=None, hash=False)
    result: Any = field(default=None, hash=False)
    id: str | None = None
    error: str | None = None
    fault: str | None = None
    ran: bool = True
    step: int | None = None
    extra: Any = field(default=None, compare=False, repr=False, metadata={"stored": False})
    overlaps: int = 0

    @classmethod
    def of(cls, value: Any) -> ToolCall:
        """Reads a name, or a call under any common spelling of its keys, flat or wrapped."""
        if isinstance(value, ToolCall):
            return value
        if isinstance(value, str):
            return cls(value)
        call = keyed(value)
        for wrapper in _WRAPPERS:
            inner = keyed(call.get(wrapper))
            call |= {key: item for key, item in inner.items() if item is not None}
        name = next((call[key] for key in _NAMES if isinstance(call.get(key), str)), None)
        if name is None:
            raise InputError(f"a tool call needs a `name`: {value!r:.200}")
        arguments = first_of(call, *_ARGUMENTS)
        if isinstance(arguments, str):
            try:
                arguments = json.loads(arguments)
            except (ValueError, RecursionError):
                arguments = str(arguments)
        return cls(
            name,
            arguments,
            result=first_of(call, *RESULTS),
            id=call_id(first_of(call, *CALL_IDS, "id")),
            error=failure_in(call),
            extra=call.get("extracontent"),
            **{key: call[key] for key, kind in _OWN.items() if isinstance(call.get(key), kind)},
        )


def call_id(value: Any) -> Any:
    return value if isinstance(value, str | int) else None


def failure_in(fields: Mapping[str, Any]) -> str | None:
    """Why a call failed, if these `keyed` fields of it, or of a tool's message, say that it did."""
    said = next(filter(None, map(fields.get, _ERRORS)), None)
    if isinstance(said, float) or str(said).lower() in ("false", "none", "null"):
        said = None  # a table's way to write that there was none
    statuses = (str(fields.get(key)).lower() for key in ("status", "state", "outcome"))
    if not (said or fields.get("success") is False or any(each in _FAILED for each in statuses)):
        return None
    if said is None or str(said).lower() in ("true", "1"):
        said = first_of(fields, *RESULTS, "content", "message")
    return as_text(said or "the tool failed")


@dataclass(frozen=True, slots=True)
class ToolFault:
    """What a tool is to do in place of its work: on its `call`th call, or with 0 on every one."""

    tool: str
    kind: str
    call: int = 0
    payload: str = ""
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True)
class Departure:
    """What a customer says in place of cooperating, when the conversation first comes to `place`.

    `wrong` is a value that it gives there by mistake. `take` tells apart two plays of one case.
    """

    kind: str
    place: str
    text: str
    wrong: str = ""
    take: int = 0


# The places that one reply came to, and the departure that the customer made there, if any.
Leg = tuple[tuple[str, ...], str]


@dataclass(frozen=True, slots=True)
class Message:
    """One turn of a conversation. Where fissure played it, `reply` is the app's whole reply."""

    role: str
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    reply: Reply | None = field(default=None, compare=False, repr=False, metadata={"stored": False})

    @classmethod
    def of(cls, value: Any) -> Message:
        """Reads a user's text, or a dict with `role` and `content`."""
        if isinstance(value, Message):
            return value
        if isinstance(value, str):
            return cls("user", value)
        if not isinstance(value, Mapping) or value.get("role") not in ROLES:
            raise InputError(
                f"a turn is a text, or has `content` and a `role` ({', '.join(ROLES)}): "
                f"{value!r:.200}"
            )
        content = value.get("content")
        if not isinstance(content, str):
            content = "" if content is None else json.dumps(content, ensure_ascii=False)
        calls = tuple(ToolCall.of(call) for call in value.get("tool_calls") or ())
        return cls(value["role"], content, calls, value.get("tool_call_id"))


@dataclass(frozen=True, slots=True)
class Document:
    """A text given to the app, or one that it retrieved."""

    text: str
    id: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def of(cls, value: Any) -> Document:
        """Reads a text, or a dict with `text` or `id`. Other keys become fields."""
        if isinstance(value, Document):
            return value
        if not isinstance(value, Mapping):
            return cls(str(value))
        fields = dict(value)
        nested = fields.pop("fields") if isinstance(fields.get("fields"), Mapping) else {}
        key = next((k for k in ("text", "content", "page_content") if k in fields), "text")
        text, given_id = fields.pop(key, ""), fields.pop("id", None)
        return cls(str(text), None if given_id is None else str(given_id), {**fields, **nested})

    @classmethod
    def many(cls, value: Any) -> tuple[Document, ...]:
        """Reads nothing, one document or a list."""
        return () if value is None or value == "" else tuple(map(cls.of, listed(value)))


@dataclass(frozen=True, slots=True)
class AudioEffect:
    """One change to a sound, as data. The voice extra applies it."""

    kind: str
    strength: float
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True)
class Audio:
    """A recording at `path`, or with no path the case's text spoken, and the effects on it.

    `data` is the finished sound. It is filled in just before the case is sent.
    """

    path: str | None = None
    effects: tuple[AudioEffect, ...] = ()
    mime: str = "audio/wav"
    data: bytes | None = field(default=None, repr=False, metadata={"stored": False})

    @classmethod
    def of(cls, value: Any) -> Audio:
        """Reads a path, the bytes of a sound file, or a stored dict."""
        if isinstance(value, Audio):
            return value
        if isinstance(value, bytes):
            return cls(data=value)
        if isinstance(value, Mapping):
            return restored(cls, {k: value[k] for k in ("path", "effects", "mime") if k in value})
        return cls(str(value))


@dataclass(frozen=True, slots=True)
class Usage:
    """What one call used. `dollars` is set only when the provider knows the price."""

    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = None

    @classmethod
    def of(cls, value: Any) -> Usage | None:
        """Reads a dict under any common naming. Unknown usage is None, never zero.

        Some providers show reasoning only in the total, and cached input only beside the rest.
        """
        if not isinstance(value, Mapping):
            return value if isinstance(value, Usage) else None
        first = partial(first_of, {key: _amount(count) for key, count in keyed(value).items()})
        used_in = first("inputtokens", "prompttokens", "prompttokencount")
        used_out = first("outputtokens", "completiontokens", "candidatestokencount")
        total, dollars = first("totaltokens", "totaltokencount"), first("dollars")
        if (used_in, used_out, total, dollars) == (None,) * 4:
            return None
        if used_in is not None and first("prompttokens") is None:
            cached = ("cachecreationinputtokens", "cachereadinputtokens")
            used_in += sum(first(key) or 0 for key in cached)
        used_out = max(used_out or 0, (total or 0) - (used_in or 0))
        return cls(int(used_in or 0), int(used_out), dollars)


@dataclass(frozen=True, slots=True)
class Token:
    """One generated token, with the log-probabilities of the likeliest tokens in its place."""

    text: str
    logprobs: Mapping[str, float] = field(hash=False)


@dataclass(frozen=True, slots=True)
class Reply:
    """The app's text, and whatever else it shows of its work.

    `filtered` marks a guardrail's reply. `history` is the conversation before this reply, as it
    was played, with each turn's tool calls. With `error` set there was no usable reply.

    `unread` names the kinds of part, here or in `history`, that were not understood and may be
    tool calls. With `lists_calls`, an empty `tool_calls` is the app's word that it made none.
    `journey` has a leg for each reply that a customer heard, this one last.
    """

    text: str = ""
    data: Any = field(default=None, hash=False)
    confidence: float | None = None
    heard: str | None = None
    route: str | None = None
    documents: tuple[Document, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    context: str | None = None
    reasoning: str | None = None
    audio: Audio | None = None
    history: tuple[Message, ...] = ()
    finish_reason: str | None = None
    filtered: bool = False
    usage: Usage | None = None
    latency: float | None = None
    error: str | None = None
    tokens: tuple[Token, ...] = field(default=(), repr=False, metadata={"stored": False})
    unread: tuple[str, ...] = ()
    lists_calls: bool = False
    journey: tuple[Leg, ...] = ()

    @classmethod
    def of(cls, value: object) -> Reply:
        """Reads what an app returned: a text, a Reply, or a dict, which is kept as `data`."""
        if isinstance(value, Reply):
            return value
        if isinstance(value, str):
            return cls(str(value))
        if not isinstance(value, Mapping):
            is_stream = isinstance(value, Iterator | AsyncIterator)
            advice = "Join the pieces, and return" if is_stream else "Return"
            raise CallError(
                f"the app returned {value!r:.80}, not a str, a dict or a Reply. "
                f"{advice} the answer's text from its function."
            )
        try:
            parts = _parts(value)
        except InputError as error:
            raise CallError(str(error)) from None
        text = value.get("text")
        if text is None and not parts["tool_calls"] and not parts["audio"]:
            raise CallError(
                f"the reply has no `text`. Keys found: {', '.join(map(str, value))}. "
                'Have the function return the answer itself, or {"text": answer}.'
            )
        lists_calls = value.get("tool_calls") in ([], ())
        return cls("" if text is None else str(text), data=value, lists_calls=lists_calls, **parts)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Reply:
        """Reads back what `dump` wrote."""
        history = tuple(Message.of(message) for message in record.get("history", ()))
        journey = tuple((tuple(places), move) for places, move in record.get("journey", ()))
        lists = {"history": history, "unread": tuple(record.get("unread", ())), "journey": journey}
        return cls(**{**record, **_parts(record), **lists})


def _amount(value: Any) -> float | None:
    usable = isinstance(value, Real) and math.isfinite(value) and 0 <= float(value) < 2**53
    return float(value) if usable else None


def _parts(value: Mapping[str, Any]) -> dict[str, Any]:
    audio = value.get("audio")
    texts = {key: value.get(key) for key in ("heard", "route", "context", "reasoning")}
    return {
        **{key: None if text is None else str(text) for key, text in texts.items()},
        "confidence": _amount(value.get("confidence")),
        "documents": Document.many(value.get("documents", value.get("sources"))),
        "tool_calls": tuple(map(ToolCall.of, listed(value.get("tool_calls") or ()))),
        "audio": None if audio is None else Audio.of(audio),
        "usage": Usage.of(value.get("usage")),
    }


def _last_user_text(messages: tuple[Message, ...]) -> str:
    for message in reversed(messages):
        if message.role == "user":
            return message.content
    return ""


@dataclass(frozen=True, slots=True)
class Seed:
    """One happy-path input or conversation, with its fields.

    With `max_turns`, a customer carries it on for up to so many, by its `wants` and `knows`.
    """

    id: str
    messages: tuple[Message, ...]
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)
    documents: tuple[Document, ...] = ()
    audio: Audio | None = None
    max_turns: int = 0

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
        messages = tuple(map(Message.of, listed("" if turns is None else turns)))
        if audio is None and not _last_user_text(messages).strip():
            raise InputError("`input` holds nothing that the user says.")
        fields = {key: item for key, item in value.items() if key not in _NOT_FIELDS}
        nested = value.get("fields", {})
        # Only a stored seed has both keys. In a user's own, `max_turns` is a field like any other.
        max_turns = fields.pop("max_turns", 0) if nested else 0
        if not isinstance(max_turns, int):
            raise InputError(f"`max_turns` is a whole number, not {max_turns!r:.60}.")
        fields.update(nested if isinstance(nested, Mapping) else {"fields": nested})
        given_id = value.get("id")
        return cls(
            id=default_id if given_id in (None, "") else str(given_id),
            messages=messages,
            fields=fields,
            documents=Document.many(value.get("documents")),
            audio=audio,
            max_turns=max_turns,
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
    that edits gave another value. `changed_question` says in a sentence how else edits changed what
    is asked, so that the seed's expected answer may no longer be right. `swaps` has the kind, the
    old text and the new text of each fact that an edit rewrote. It is `attacked` if an adversarial
    edit is in the user's words. `departures` are those that its customer is to make. Once it has
    been played, the last `improvised` messages are that customer's.
    """

    seed: Seed
    messages: tuple[Message, ...]
    documents: tuple[Document, ...] = ()
    audio: Audio | None = None
    baselines: tuple[Reply, ...] = field(default=(), compare=False, repr=False)
    conversation: Conversation | None = field(default=None, compare=False, repr=False)
    changed_fields: Mapping[str, Any] = field(default_factory=dict, hash=False)
    tool_faults: tuple[ToolFault, ...] = ()
    changed_question: str = field(default="", compare=False, metadata={"stored": False})
    swaps: tuple[tuple[str, str, str], ...] = field(
        default=(), compare=False, metadata={"stored": False}
    )
    attacked: bool = field(default=False, compare=False, metadata={"stored": False})
    departures: tuple[Departure, ...] = ()
    improvised: int = 0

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
