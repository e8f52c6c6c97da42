"""OpenTelemetry's GenAI conventions, in each form that instrumentations have used."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from fissure._logs.chats import Exchange, decoded, keyed, messages_of, reply_of
from fissure._types.messages import Message

_INDEXED = re.compile(r"gen_ai\.(prompt|completion)\.(\d{1,6})\.(?:message\.)?(role|content)")
_EVENT = re.compile(r"gen_ai\.(?:(user|assistant)\.message|choice)")


def _plain(value: Any) -> Any:
    """OTLP wraps each value in its type, and writes a mapping as a list of keys and values."""
    if isinstance(value, list):
        items = [keyed(item) for item in value]
        if items and all(isinstance(item.get("key"), str) for item in items):
            return {item["key"]: _plain(item.get("value")) for item in items}
        return [_plain(item) for item in value]
    if len(fields := keyed(value)) == 1:
        [(kind, inner)] = fields.items()
        if kind in ("arrayvalue", "kvlistvalue"):
            return _plain(keyed(inner).get("values", []))
        if kind in ("stringvalue", "intvalue", "doublevalue", "boolvalue"):
            return inner
    return value


def _flat(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, item in value.items() if isinstance(value, Mapping) else ():
        name = prefix + str(key).strip().lower()
        yield name, item
        yield from _flat(item, f"{name}.")


def _attributes(record: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted name, whether the exporter nested them, listed them or put them at the top."""
    found = {
        name[at:]: item
        for key, value in record.items()
        if "gen_ai" in str(key).lower()
        for name, item in _flat({key: value})
        if (at := name.find("gen_ai")) >= 0
    }
    fields = keyed(record)
    for key in ("attributes", "spanattributes", "tags", "fields"):
        found.update(_flat(_plain(decoded(fields.get(key)))))
    return found


def _in_attributes(attributes: Mapping[str, Any]) -> Exchange:
    indexed: dict[str, dict[int, dict[str, Any]]] = {"prompt": {}, "completion": {}}
    for name, value in attributes.items():
        if match := _INDEXED.fullmatch(name):
            indexed[match[1]].setdefault(int(match[2]), {})[match[3]] = value

    def side(current: str, older: str) -> Any:
        listed = [message for _, message in sorted(indexed[older].items())]
        return decoded(attributes.get(current) or listed or attributes.get(f"gen_ai.{older}"))

    said = side("gen_ai.input.messages", "prompt")
    # JSON that does not parse was cut at the exporter's length limit. It is nobody's words.
    if isinstance(said, str) and said.lstrip()[:1] not in ("[", "{"):
        said = {"content": said}
    reply = side("gen_ai.output.messages", "completion")
    cut = isinstance(reply, str) and reply.startswith("[{")
    messages = messages_of(keyed(said).get("messages", said), "user")
    return Exchange(messages, "" if cut else reply_of(reply))


def _in_event(event: Mapping[str, Any], attributes: Mapping[str, Any]) -> Exchange | None:
    """The one message or answer of an event such as `gen_ai.user.message`."""
    fields = keyed(event)
    names = [*map(fields.get, ("eventname", "name")), *map(attributes.get, ("event.name", "event"))]
    match = next(filter(None, (_EVENT.fullmatch(str(name)) for name in names)), None)
    if match is None:
        return None
    body = decoded(_plain(fields.get("body")) or attributes.get("gen_ai.event.content"))
    body = {"content": body} if isinstance(body, str) else body or attributes
    if match[1] is None:
        return Exchange([], reply_of(body))
    return Exchange(messages_of({**keyed(body), "role": match[1]}))


class Spans:
    """Reads spans and log records. Message events that come as records are joined by their span."""

    def __init__(self) -> None:
        self._open: dict[str, list[Message]] = {}

    def read(self, record: Mapping[str, Any]) -> list[Exchange] | None:
        """The exchanges that `record` completes, or None if it holds no GenAI content."""
        attributes, fields = _attributes(record), keyed(record)
        if (event := _in_event(record, attributes)) is not None:
            span = f"{fields.get('traceid')} {fields.get('spanid')}"
            self._open.setdefault(span, []).extend(event.messages)
            return [Exchange(self._open.pop(span), event.reply)] if event.reply else []
        own = _in_attributes(attributes)
        messages: list[Message] = []
        reply = own.reply
        events = decoded(fields.get("events") or fields.get("logs"))
        for item in events if isinstance(events, list) else ():
            if isinstance(item, Mapping):
                inner = _attributes(item)
                part = _in_event(item, inner) or _in_attributes(inner)
                messages += part.messages
                reply = reply or part.reply
        messages = own.messages or messages
        return [Exchange(messages, reply)] if messages else None

    def unanswered(self) -> list[Exchange]:
        return [Exchange(messages) for messages in self._open.values()]
