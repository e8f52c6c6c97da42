"""From an app's response to a reply, by JMESPath.

Each key under `reply` points to:

- `text`: the answer; a list of a message's parts gives its words, reasoning and calls, and any
  other list or object becomes JSON text. Default: a plain body, or the key `text`.
- `tool_calls`: calls with `name`, `arguments` and optionally `result`, or in OpenAI's format.
- `sources`: retrieved documents: texts, or objects with `text` or `id`.
- `confidence`: a number from 0 to 1, which steers the search.
- `usage`: `input_tokens` and `output_tokens`, or `prompt_tokens` and `completion_tokens`.
- `route`, `context`, `heard`: the chosen route, the prompt that was built, the transcript.
- `reasoning`: reasoning, kept apart from the answer. A leading `<think>` block goes here too.
- `audio`: base64 sound. A body that is itself audio needs no path.

JMESPath can rename: `usage: "{input_tokens: cost.in, output_tokens: cost.out}"`. A reply with no
text, tool call or sound is an error that lists the keys found. So is what a server calls a success
and is no answer: a 202 receipt, a web page, an error beside an empty answer, or a stream's unread
framing. Each message names the setting that would read it.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal

from fissure._calls.chat.completions import filtered_reply, join_tool_calls, paid_for
from fissure._calls.http.events import DONE, Event, EventReader, Format, framing_of
from fissure._calls.http.transport import Response
from fissure._files.transcripts.parts import is_parts, split_reasoning
from fissure._files.transcripts.turns import Transcript
from fissure._types.cases import Audio, Reply
from fissure._types.errors import CallError
from fissure._types.records import as_text
from fissure._types.secrets import excerpt
from fissure.targets._nonanswers import (
    TO_POLL,
    JsonPath,
    is_failure,
    is_only_an_error,
    refuse_if_it_says_why,
    refuse_page,
)
from fissure.targets._protocols import PROTOCOLS, Protocol

# What servers send between events, and the names of events that are no part of the text.
_MARK = re.compile(r"\[[A-Z_ ]+\]|(?i:done|end|connected|keep-?alive|ping|heartbeat)")
_ASIDE = re.compile(r"(?i)ping|start|open|done|end|close|complete|finish|sources|meta(?:data)?")
_READ_BY = {
    "sse": "server-sent events. To read them, set  stream: sse  or a `protocol`",
    "jsonl": "JSON Lines. To read them, set  stream: jsonl  or a `protocol`",
    "coded": "a stream of the Vercel AI SDK. To read it, set  protocol: vercel-ai",
}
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


_NONE = Protocol(plain_text=True)
_PARTS = {each.name for each in fields(ReplyPaths)} - {"text"} | {"filtered", "finish_reason"}


class ReplyReader:
    """A path under `reply` takes the place of the protocol's own for that part."""

    def __init__(self, paths: ReplyPaths, stream: Stream, protocol: str | None = None) -> None:
        given = {part: path for part, path in asdict(paths).items() if path is not None}
        self._given = {part: JsonPath(path, f"reply.{part}") for part, path in given.items()}
        self._name, self._is_known = protocol, protocol is not None
        known = self._protocol
        self._in_body, self._in_event = (
            {part: JsonPath(path, f"protocol: {protocol}", True) for part, path in table.items()}
            for table in (known.body, known.events)
        )
        self._in_body |= self._given
        self._needs_json = bool(given) or not known.plain_text
        self._text_is_body = not (protocol or "text" in given)
        where = f"protocol: {protocol}" if protocol else "reply.text"
        self._text = self._in_body.setdefault("text", JsonPath("text", where, self._is_known))
        self._stream = stream
        self._end_when = JsonPath(stream.end_when, "stream.end_when") if stream.end_when else None
        self._has_end_mark = bool(stream.end or stream.end_when)

    @property
    def _protocol(self) -> Protocol:
        """By name, so that a target can be pickled."""
        return PROTOCOLS.get(self._name or "", _NONE)

    def events(self) -> EventReader:
        return EventReader(self._is_last, self._stream.format, lenient=self._is_known)

    def _is_last(self, event: Event) -> bool:
        if (self._end_when and self._end_when.find(event.value)) or self._in(event, "last"):
            return True
        data = event.data.strip()
        return self._stream.end in (data, event.name) or (data == DONE and not self._end_when)

    def _in(self, event: Event, part: str) -> Any:
        if part in self._given:
            return None if event.value is None else self._given[part].find(event.value)
        path = self._in_event.get(part)
        return path and path.find({"event": event.name, "data": event.value})

    def read(self, response: Response, stream: EventReader) -> tuple[Reply, Sequence[Any]]:
        """The reply, and the JSON values that it was read from."""
        kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        if response.status == 202 and "event-stream" not in kind:
            receipt = excerpt(response.text)
            raise CallError(f"HTTP 202 is a receipt, not an answer. {TO_POLL} {receipt}")
        if stream.format:
            return self._read_stream(stream)
        refuse_page(response, kind)
        if kind.startswith("audio/") or response.body[8:16] == b"WAVEfmt ":
            mime = kind if kind.startswith("audio/") else "audio/wav"
            return Reply(audio=Audio(mime=mime, data=response.body)), []
        text = response.text
        if ("json" not in kind or response.value is None) and (framing := framing_of(text)):
            if not self._is_known:
                what = _READ_BY[framing]
                raise CallError(f"the reply was sent as {kind or 'no type'}, and is {what}")
            stream.feed(text.encode(errors="replace"))
            return self._read_stream(stream)
        if not (self._needs_json or "json" in kind or is_only_an_error(response.value)):
            return self._reply({"text": text}, None, []), []
        if (data := response.json()) in ([], {}, None):
            raise CallError(f"the reply holds no answer, only {text.strip()}")
        return self._reply(self._parts_of(data), data, [data]), [data]

    def _parts_of(self, data: Any) -> dict[str, Any]:
        parts = {part: path.find(data) for part, path in self._in_body.items()}
        if error := parts.pop("error", None):
            raise CallError(f"the app reports an error: {excerpt(as_text(error))}")
        if self._text_is_body and isinstance(data, str):
            parts["text"] = data
        if parts.get("audio") is not None:
            parts["audio"] = _sound([parts["audio"]])
        if self._is_known and parts.get("tool_calls"):
            parts["tool_calls"] = _joined("tool_calls", [parts["tool_calls"]])
        return self._with(parts, self._protocol.said(data)) if self._protocol.said else parts

    def _with(self, parts: dict[str, Any], said: Transcript) -> dict[str, Any]:
        """The parts that a protocol's messages give, but for those that the user has a path to."""
        own = _parts_in(said)
        if "tool_calls" in self._given:
            own.pop("unread")
        return parts | {k: v for k, v in own.items() if k not in self._given and v is not None}

    def has_answer(self, data: Any) -> bool:
        said = self._protocol.said and not self._given and self._protocol.said(data).reply()
        paths = (self._text, self._in_body.get("tool_calls"))
        is_found = any(path and path.find(data) not in (None, "", []) for path in paths)
        return is_found or bool(said and (said.text or said.tool_calls))

    def refusal(self, body: str) -> Reply:
        """A guardrail's reply, which may or may not have the shape of the others."""
        reply = filtered_reply(body)
        with suppress(CallError):
            said = self._with({}, self._protocol.said(reply.data)) if self._protocol.said else {}
            if (text := said.get("text", self._text.find(reply.data))) is not None:
                return replace(reply, text=as_text(text))
        return reply

    def _read_stream(self, stream: EventReader) -> tuple[Reply, Sequence[Any]]:
        stream.finish()
        events = list(stream.events)
        if stream.last and isinstance(stream.last.value, dict):
            events.append(stream.last)
        if may_be_plain := self._text_is_body and stream.format == "sse":
            events = self._without_marks(events)
        is_plain = may_be_plain and any(map(_is_token, events))
        self._require_whole(events, stream, is_plain)
        values = [event.value for event in events if event.value is not None]
        parts: dict[str, Any] = {}
        for part in (*self._given, *self._in_event):
            if part in _PARTS and (found := _found(self._in(event, part) for event in events)):
                parts[part] = _joined(part, found)
        if "text" in self._given or not self._is_known:
            parts["text"] = self._text_in(events, is_plain)
        if wholes := _found(self._in(event, "whole") for event in events):
            whole = self._parts_of(wholes[-1])
            parts |= {part: value for part, value in whole.items() if value is not None}
        if self._is_known:
            parts = self._with(parts, self._protocol.streamed([(e.name, e.value) for e in events]))
        return self._reply(parts, values, values), values

    def _text_in(self, events: list[Event], is_plain: bool) -> Any:
        """A stream's text, or its parts if it has any."""
        pieces: list[Any] = []
        for event in (e for e in events if self._stream.event in (None, e.name)):
            is_text = isinstance(event.value, dict) and "text" in event.value
            is_aside = self._text_is_body and _ASIDE.fullmatch(event.name) and not is_text
            if event.name != "ping" and (self._stream.event or not is_aside):
                pieces.append(self._text_of(event, is_plain and event is not events[-1], is_plain))
        pieces = _found(pieces)[-1:] if self._stream.text == "last" else _found(pieces)
        if not any(map(is_parts, pieces)):
            return "".join(map(as_text, pieces)) if pieces else None
        return [p for each in pieces for p in (each if type(each) is list else [as_text(each)])]

    def _without_marks(self, events: list[Event]) -> list[Event]:
        """Bare words among JSON events are the server's own, and must not make JSON the text."""
        tokens = list(filter(_is_token, events))
        values = [event.value for event in events if event.name == "message"]
        has_text = any(isinstance(v, dict) and self._text.find(v) is not None for v in values)
        if odd := next((each for each in tokens if not _MARK.fullmatch(each.data.strip())), None):
            if has_text:
                raise CallError(
                    f"the stream holds both JSON events and bare text: {excerpt(odd.data, 60)}. "
                    "To read only the JSON, set  reply: {text: text}"
                )
        elif has_text or any(isinstance(value, str) for value in values):
            return [event for event in events if not _is_token(event)]
        return events

    def _require_whole(self, events: list[Event], stream: EventReader, is_plain: bool) -> None:
        for event in events:
            if is_failure(event) or self._in(event, "error"):
                raise CallError(f"the stream failed: {excerpt(event.data)}", retry=True)
            meant_as_json = stream.format == "jsonl" or event.data.lstrip().startswith('{"')
            if event.value is None and meant_as_json and not is_plain:
                raise CallError(f"an event is not valid JSON: {excerpt(event.data)}", retry=True)
        is_open = any(self._in(event, "begins") for event in events) or self._has_end_mark
        if stream.last is None and is_open and not any(self._in(e, "ends") for e in events):
            raise CallError("the stream was cut short, before its last event", retry=True)
        # An app that has marked the end of one stream is expected to mark them all.
        self._has_end_mark = stream.last is not None

    def _text_of(self, event: Event, is_inside: bool, is_plain: bool) -> Any:
        """Among plain tokens, one that happens to be JSON is text too, unless it closes them."""
        if not self._text_is_body:
            return self._in(event, "text")
        if not (isinstance(event.value, dict) and event.value):
            if is_plain or not isinstance(event.value, dict | str):
                return event.data
            return event.value if isinstance(event.value, str) else None
        if is_inside and event.name == "message" and not self._given:
            return event.data
        return self._text.find(event.value)

    def _reply(self, parts: dict[str, Any], data: Any, values: Sequence[Any]) -> Reply:
        if is_parts(content := parts.get("text")):
            own = _parts_in(Transcript.saying(content))
            parts = own | {k: v for k, v in parts.items() if v} | {"text": own["text"] or ""}
        filtered = bool(parts.get("filtered"))
        if (text := parts.get("text")) is None and filtered:
            text = parts["text"] = ""
        is_blank = text in (None, [], {}) or not str(text).strip()
        if is_blank and not (parts.get("tool_calls") or parts.get("audio")):
            refuse_if_it_says_why(data)
            if text in ([], {}) and "text" not in self._given:
                raise CallError(f"the reply holds no answer, only {excerpt(as_text(data))}")
            if text is None:
                raise self._text.missing(values, "" if self._is_known else _advice(data))
        for part in ("text", "route", "context", "heard", "reasoning"):
            if parts.get(part) is not None:
                parts[part] = as_text(parts[part])
        if isinstance(parts.get("confidence"), str):
            with suppress(ValueError):
                parts["confidence"] = float(parts["confidence"])
        reply = Reply.of(parts)
        text, reasoning = split_reasoning(reply.text, must_open=True)
        reasoning = reply.reasoning or reasoning
        if reasoning is not None and not (text or reply.tool_calls or reply.audio or filtered):
            raise paid_for(CallError("the reply holds reasoning and no answer"), reply.usage)
        more = {key: parts[key] for key in ("finish_reason", "unread") if key in parts}
        return replace(reply, text=text, reasoning=reasoning, data=data, filtered=filtered, **more)


def _found(items: Iterable[Any]) -> list[Any]:
    return [item for item in items if item is not None]


def _parts_in(said: Transcript) -> dict[str, Any]:
    reply = said.reply()
    return {
        "text": reply.text if said.answer and said.answer.texts else None,
        "reasoning": reply.reasoning or None,
        "tool_calls": reply.tool_calls if reply.tool_calls or reply.lists_calls else None,
        "unread": reply.unread,
        "usage": said.usage,
    }


def _is_token(event: Event) -> bool:
    """Whether an event shows that its stream is of bare text, and not of JSON."""
    is_json = isinstance(event.value, dict | str) or event.data.lstrip().startswith('{"')
    return event.name == "message" and bool(event.data) and not is_json


def _advice(data: Any) -> str:
    """How to read a text that the paths do not find."""
    texts = [k for k, v in data.items() if isinstance(v, str)] if isinstance(data, dict) else []
    if len(texts) == 1 and texts[0].isidentifier():
        return f"Say where the answer is, as in  reply: {{text: {texts[0]}}}  on the target. "
    events = [("message", value) for value in data[:50]] if type(data) is list else []
    for name, protocol in PROTOCOLS.items():
        said = protocol.said and protocol.said(data), protocol.streamed(events)
        path = "text" in protocol.body and JsonPath(protocol.body["text"], "", True)
        if any(each and each.reply().text for each in said) or (path and path.find(data)):
            return f"It may take  protocol: {name}  to read it. "
    return "Say where the answer is, with  reply: {text: KEY}  on the target. "


def _joined(part: str, found: list[Any]) -> Any:
    """One part of a reply, from what each event said of it."""
    if part == "audio":
        return _sound(found)
    if part == "reasoning":
        return "".join(map(as_text, found))
    if part == "filtered":
        return any(found)
    if part == "usage" and all(isinstance(each, dict) for each in found):
        return {key: n for each in found for key, n in each.items() if n is not None}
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
