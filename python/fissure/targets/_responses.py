"""From an app's response to a reply, by JMESPath."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from fissure._chat.wire import filtered_reply, join_tool_calls, paid_for, split_reasoning
from fissure._http.events import DONE, Event, EventReader, Format
from fissure._http.transport import Response
from fissure._types.cases import Audio, Reply
from fissure._types.errors import CallError
from fissure._types.jsonpaths import compile_path
from fissure._types.records import as_text
from fissure._types.secrets import excerpt

_MAGIC = {b"OggS": "audio/ogg", b"fLaC": "audio/flac", b"ID3": "audio/mpeg", b"\xff": "audio/mpeg"}


@dataclass(frozen=True, kw_only=True)
class ReplyPaths:
    """Where each part of a reply is in the body, or in each event of a stream, as JMESPath."""

    text: str | None = None
    tool_calls: str | None = None
    sources: str | None = None
    confidence: str | None = None
    usage: str | None = None
    route: str | None = None
    context: str | None = None
    heard: str | None = None
    reasoning: str | None = None
    audio: str | None = None


@dataclass(frozen=True, kw_only=True)
class Stream:
    """How a streamed reply is put together.

    `end` is the data or the name of the event that closes it, and `end_when` a JMESPath that is
    true of that event. With either set, a stream that stops before it is an error. `event` takes
    text only from events of that name. With `text="last"`, each event holds all the text so far.
    """

    format: Format | None = None
    end: str | None = None
    end_when: str | None = None
    event: str | None = None
    text: Literal["append", "last"] = "append"


class JsonPath:
    """A JMESPath that knows its config key, for error messages."""

    def __init__(self, expression: str, where: str) -> None:
        self._name = f"`{where}: {expression}`"
        self._compiled = compile_path(expression, where)

    def find(self, data: Any) -> Any:
        try:
            return self._compiled.search(data)
        except (ValueError, TypeError, RecursionError) as error:
            raise CallError(f"{self._name} fails on the reply: {excerpt(str(error))}") from None

    def missing(self, values: Sequence[Any]) -> CallError:
        keys = dict.fromkeys(key for value in values for key in _keys(value, "", 4))
        found = f"Keys found: {', '.join(keys)}" if keys else f"It holds: {as_text(values)[1:-1]}"
        return CallError(f"{self._name} finds nothing in the reply. {excerpt(found, 400)}")


def _keys(value: Any, path: str, depth: int) -> list[str]:
    if depth and isinstance(value, Mapping) and value:
        steps = ((f"{path}.{key}".removeprefix("."), item) for key, item in value.items())
        return [key for step, item in steps for key in _keys(item, step, depth - 1)]
    if depth and isinstance(value, list) and value:
        return _keys(value[0], f"{path}[0]", depth - 1)
    return [f"{path} (null)" if value is None else path] if path else []


class ReplyReader:
    def __init__(self, paths: ReplyPaths, stream: Stream) -> None:
        given = {part: path for part, path in asdict(paths).items() if path is not None}
        self._paths = {part: JsonPath(path, f"reply.{part}") for part, path in given.items()}
        self._needs_json = bool(given)
        self._text = self._paths.pop("text", JsonPath("text", "reply.text"))
        self._text_is_body = paths.text is None
        self._stream = stream
        self._end_when = JsonPath(stream.end_when, "stream.end_when") if stream.end_when else None
        self._has_end_mark = bool(stream.end or stream.end_when)

    def events(self) -> EventReader:
        return EventReader(self._is_last, self._stream.format)

    def _is_last(self, event: Event) -> bool:
        if self._end_when and self._end_when.find(event.value):
            return True
        data = event.data.strip()
        return self._stream.end in (data, event.name) or (data == DONE and not self._end_when)

    def read(self, response: Response, stream: EventReader) -> tuple[Reply, Sequence[Any]]:
        """The reply, and the JSON values that it was read from."""
        kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        if stream.format:
            return self._read_stream(stream)
        if not response.body:
            raise CallError(f"HTTP {response.status} with an empty body")
        if kind.startswith("audio/") or response.body[8:16] == b"WAVEfmt ":
            mime = kind if kind.startswith("audio/") else "audio/wav"
            return Reply(audio=Audio(mime=mime, data=response.body)), []
        if not self._needs_json and "json" not in kind:
            return self._reply({"text": response.text}, None, []), []
        data = response.json()
        parts = {part: path.find(data) for part, path in self._paths.items()}
        parts["text"] = (
            data if self._text_is_body and isinstance(data, str) else self._text.find(data)
        )
        if parts.get("audio") is not None:
            parts["audio"] = _sound([parts["audio"]])
        return self._reply(parts, data, [data]), [data]

    def refusal(self, body: str) -> Reply:
        """A guardrail's reply, which may or may not have the shape of the others."""
        reply = filtered_reply(body)
        with suppress(CallError):
            if (text := self._text.find(reply.data)) is not None:
                return replace(reply, text=as_text(text))
        return reply

    def _read_stream(self, stream: EventReader) -> tuple[Reply, Sequence[Any]]:
        stream.finish()
        events = list(stream.events)
        if stream.last and isinstance(stream.last.value, dict):
            events.append(stream.last)
        for event in events:
            if event.name == "error" or _is_error(event.value):
                raise CallError(f"the stream failed: {excerpt(event.data)}", retry=True)
            meant_as_json = stream.format == "jsonl" or event.data.lstrip().startswith('{"')
            if event.value is None and meant_as_json:
                raise CallError(f"an event is not valid JSON: {excerpt(event.data)}", retry=True)
        if stream.last is None and self._has_end_mark:
            raise CallError("the stream was cut short, before its last event", retry=True)
        # An app that has marked the end of one stream is expected to mark them all.
        self._has_end_mark = stream.last is not None
        values = [event.value for event in events if event.value is not None]
        parts: dict[str, Any] = {}
        for part, path in self._paths.items():
            if found := [item for value in values if (item := path.find(value)) is not None]:
                parts[part] = _joined(part, found)
        wanted = (e for e in events if self._stream.event in (None, e.name) and e.name != "ping")
        if texts := [as_text(text) for e in wanted if (text := self._text_of(e)) is not None]:
            parts["text"] = texts[-1] if self._stream.text == "last" else "".join(texts)
        return self._reply(parts, values, values), values

    def _text_of(self, event: Event) -> Any:
        if self._text_is_body and not isinstance(event.value, dict):
            return event.value if isinstance(event.value, str) else event.data
        return None if event.value is None else self._text.find(event.value)

    def _reply(self, parts: dict[str, Any], data: Any, values: Sequence[Any]) -> Reply:
        if parts.get("text") is None and not parts.get("tool_calls") and not parts.get("audio"):
            raise self._text.missing(values)
        for part in ("text", "route", "context", "heard", "reasoning"):
            if parts.get(part) is not None:
                parts[part] = as_text(parts[part])
        if isinstance(parts.get("confidence"), str):
            with suppress(ValueError):
                parts["confidence"] = float(parts["confidence"])
        reply = Reply.of(parts)
        text, reasoning = split_reasoning(reply.text, must_open=True)
        if reasoning is not None and not text and not reply.tool_calls:
            raise paid_for(CallError("the reply holds reasoning and no answer"), reply.usage)
        return replace(reply, text=text, reasoning=reply.reasoning or reasoning, data=data)


def _is_error(value: Any) -> bool:
    return isinstance(value, dict) and bool(value.get("error") or value.get("type") == "error")


def _joined(part: str, found: list[Any]) -> Any:
    """One part of a reply, from what each event said of it."""
    if part == "audio":
        return _sound(found)
    if part == "reasoning":
        return "".join(map(as_text, found))
    if part not in ("tool_calls", "sources"):
        return found[-1]
    items = [item for some in found for item in (some if isinstance(some, list) else [some])]
    if part == "tool_calls":
        return join_tool_calls(items)
    return list({as_text(item): item for item in items}.values())


def _sound(pieces: Sequence[Any]) -> Audio:
    """Base64, bare or as a data URL."""
    try:
        texts = ("".join(piece.rpartition("base64,")[2].split()) for piece in pieces)
        data = b"".join(base64.b64decode(text, validate=True) for text in texts)
    except (ValueError, AttributeError):
        raise CallError(f"`reply.audio` is not base64: {excerpt(as_text(pieces[0]), 60)}") from None
    mime = next((mime for magic, mime in _MAGIC.items() if data.startswith(magic)), "audio/wav")
    return Audio(mime=mime, data=data)
