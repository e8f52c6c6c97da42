"""Messages as chat APIs and their logs write them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from fissure._types.messages import Message

_ROLES = {"user": "user", "human": "user", "assistant": "assistant", "model": "assistant"}
_TEXT_PARTS = (None, "text", "input_text", "output_text")
_REQUEST = ("request", "body", "request_body", "kwargs", "input")
_RESPONSE = ("choices", "response", "body", "response_body", "output", "message")
_DEEPEST = 6


class Exchange(NamedTuple):
    """What the user and the app said, without system prompts and tool traffic."""

    messages: list[Message]
    reply: str = ""


def decoded(value: Any) -> Any:
    """Logs often hold JSON as a text inside JSON."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


@lru_cache(maxsize=4096)
def _folded(key: str) -> str:
    return "".join(filter(str.isalnum, key.lower()))


def keyed(value: Any) -> dict[str, Any]:
    """An object's entries by folded key: `traceId` and `trace_id` are `traceid`. Else nothing."""
    if not isinstance(value, Mapping):
        return {}
    return {_folded(str(key)): item for key, item in value.items()}


def _under(record: Mapping[str, Any], names: tuple[str, ...]) -> Iterator[Any]:
    return (decoded(record[key]) for key in map(_folded, names) if key in record)


def text_of(content: Any) -> str:
    """The text parts of a message's content. Images, reasoning and tool results are left out."""
    # Flat attributes hold a list of parts as JSON. Any other JSON is what the user typed.
    parts = decoded(content)
    if isinstance(content, str):
        listed = parts and isinstance(parts, list) and all("type" in keyed(p) for p in parts)
        if not listed:
            return content
    texts = []
    for part in parts if isinstance(parts, list) else [parts]:
        if (fields := keyed(part)) and fields.get("type") in _TEXT_PARTS:
            part = fields.get("text", fields.get("content"))
        if isinstance(part, str | int | float):
            texts.append(str(part))
    return "\n".join(texts)


def messages_of(value: Any, default_role: str = "") -> list[Message]:
    messages = []
    for item in value if isinstance(value, list) else [value]:
        fields = keyed(decoded(item))
        role = _ROLES.get(str(fields.get("role") or default_role).strip().lower())
        if role and (text := text_of(fields.get("content") or fields.get("parts"))).strip():
            messages.append(Message(role, text))
    return messages


def reply_of(value: Any, depth: int = 0) -> str:
    """The first answer in a completion, a response, or a list of choices or messages."""
    if isinstance(value, str):
        return value
    for item in (value if isinstance(value, list) else [value]) if depth < _DEEPEST else ():
        for message in messages_of(item, "assistant"):
            if message.role == "assistant":
                return message.content
        for inner in _under(keyed(item), _RESPONSE):
            if reply := reply_of(inner, depth + 1):
                return reply
    return ""


def chat_exchange(record: Mapping[str, Any]) -> Exchange | None:
    """A Chat Completions or Responses request, and the answer beside it. `record` is `keyed`."""
    if not (messages := _requested(record, 0)):
        return None
    answers = _under(record, ("response", "response_body", "choices", "output"))
    return Exchange(messages, next(filter(None, map(reply_of, answers)), ""))


def _requested(record: Mapping[str, Any], depth: int) -> list[Message]:
    for listed in _under(record, ("messages", "input")):
        if isinstance(listed, list) and (messages := messages_of(listed)):
            return messages
    text, model = record.get("input"), record.get("model")
    if isinstance(text, str) and model and "embed" not in str(model):
        return [Message("user", text)]
    for inner in _under(record, _REQUEST) if depth < _DEEPEST else ():
        if messages := _requested(keyed(inner), depth + 1):
            return messages
    return []
