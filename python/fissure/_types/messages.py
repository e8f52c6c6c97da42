"""The parts that cases and replies are made of."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fissure._types.errors import InputError

_ROLES = ("system", "developer", "user", "assistant", "tool")


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A tool that the app called. `arguments` stays a text when it is not JSON."""

    name: str
    arguments: Any = field(default=None, hash=False)
    result: Any = field(default=None, hash=False)
    id: str | None = None

    @classmethod
    def of(cls, value: Any) -> ToolCall:
        """Reads a name, a flat dict, or OpenAI's `{"function": {...}}`."""
        if isinstance(value, ToolCall):
            return value
        if isinstance(value, str):
            return cls(value)
        call = value.get("function", value) if isinstance(value, Mapping) else None
        if not isinstance(call, Mapping) or not isinstance(call.get("name"), str):
            raise InputError(f"a tool call needs a `name`: {value!r:.200}")
        arguments = call.get("arguments", call.get("args", call.get("input")))
        if isinstance(arguments, str):
            try:
                arguments = json.loads(arguments)
            except (ValueError, RecursionError):
                arguments = str(arguments)
        return cls(call["name"], arguments, value.get("result"), value.get("id"))


@dataclass(frozen=True, slots=True)
class ToolFault:
    """What a tool is to do in place of its work: on its `call`th call, or with 0 on every one."""

    tool: str
    kind: str
    call: int = 0
    payload: str = ""
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True)
class Message:
    """One turn of a conversation."""

    role: str
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None

    @classmethod
    def of(cls, value: Any) -> Message:
        """Reads a user's text, or a dict with `role` and `content`."""
        if isinstance(value, Message):
            return value
        if isinstance(value, str):
            return cls("user", value)
        if not isinstance(value, Mapping) or value.get("role") not in _ROLES:
            raise InputError(
                f"a turn is a text, or has `content` and a `role` ({', '.join(_ROLES)}): "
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
        if isinstance(value, list | tuple):
            return tuple(cls.of(item) for item in value)
        return () if value is None or value == "" else (cls.of(value),)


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
            effects = tuple(AudioEffect(**effect) for effect in value.get("effects", ()))
            return cls(value.get("path"), effects, value.get("mime", "audio/wav"))
        return cls(str(value))
