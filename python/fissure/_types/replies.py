"""What an app or a model answers."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from fissure._types.errors import CallError, InputError
from fissure._types.messages import Audio, Document, Message, ToolCall

# In the order in which an app goes through them.
STAGES = ("hearing", "route", "retrieval", "tool", "arguments", "result", "context", "answer")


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
        counts = {str(key).replace("_", "").lower(): _amount(n) for key, n in value.items()}

        def first(*keys: str) -> float | None:
            return next((n for key in keys if (n := counts.get(key)) is not None), None)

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
    was played. With `error` set there was no usable reply.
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

    @classmethod
    def of(cls, value: object) -> Reply:
        """Reads what an app returned: a text, a Reply, or a dict, which is kept as `data`."""
        if isinstance(value, Reply):
            return value
        if isinstance(value, str):
            return cls(str(value))
        if not isinstance(value, Mapping):
            raise CallError(f"the app returned {value!r:.80}, not a str, a dict or a Reply")
        try:
            parts = _parts(value)
        except InputError as error:
            raise CallError(str(error)) from None
        text = value.get("text")
        if text is None and not parts["tool_calls"] and not parts["audio"]:
            raise CallError(f"the reply has no `text`. Keys found: {', '.join(map(str, value))}")
        return cls("" if text is None else str(text), data=value, **parts)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Reply:
        """Reads back what `dump` wrote."""
        history = tuple(Message.of(message) for message in record.get("history", ()))
        return cls(**{**record, **_parts(record), "history": history})


def _amount(value: Any) -> float | None:
    usable = isinstance(value, Real) and math.isfinite(value) and 0 <= float(value) < 2**53
    return float(value) if usable else None


def _parts(value: Mapping[str, Any]) -> dict[str, Any]:
    calls = value.get("tool_calls") or ()
    audio = value.get("audio")
    texts = {key: value.get(key) for key in ("heard", "route", "context", "reasoning")}
    return {
        **{key: None if text is None else str(text) for key, text in texts.items()},
        "confidence": _amount(value.get("confidence")),
        "documents": Document.many(value.get("documents", value.get("sources"))),
        "tool_calls": tuple(
            ToolCall.of(call) for call in (calls if isinstance(calls, list | tuple) else [calls])
        ),
        "audio": None if audio is None else Audio.of(audio),
        "usage": Usage.of(value.get("usage")),
    }
