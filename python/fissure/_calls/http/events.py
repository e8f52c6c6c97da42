"""Framing a streamed body as events: server-sent events, JSON Lines, or lines with a type code.

Lines are split as bytes, so only CR and LF end one, and a character may span two writes.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import httpx

from fissure._types.errors import CallError
from fissure._types.records import from_json

Format = Literal["sse", "jsonl"]
DONE = "[DONE]"
_JSON_LINES = ("ndjson", "jsonl", "json-lines", "stream+json")
# As in  0:"Hello"  which the AI SDK writes up to version 4.
_CODED = re.compile(r'([0-9a-k]):(["\[{].*)')
_FIELD = re.compile(r"(?:data|event|id|retry)?:|$")


def framing_of(text: str) -> str | None:
    """`sse`, `jsonl` or `coded`, for a stream that its content type did not announce."""
    lines = re.split(r"\r\n?|\n", text.strip(), maxsplit=8)
    lines = lines[: -1 if len(lines) > 8 else None]
    data = sum(line.startswith("data:") for line in lines)
    if (data and all(map(_FIELD.match, lines))) or (data > 1 and _FIELD.match(lines[0])):
        return "sse"
    if lines[0].startswith('{"') and from_json(lines[0].partition('}{"')[0] + "}") is not None:
        return "jsonl"
    if (coded := _CODED.match(lines[0])) and from_json(coded[2]) is not None:
        return "coded"
    are_objects = all(isinstance(from_json(line), dict) for line in lines if line)
    return "jsonl" if lines[1:] and are_objects else None


class Event(NamedTuple):
    """`value` is `data` parsed, or None where it is not JSON."""

    name: str
    data: str
    value: Any


class EventReader:
    """Collects one response's events, up to the one that `is_last` picks.

    With no `format`, the content type decides; it stays None for a body that is not a stream.
    A `lenient` reader lets each line show its own framing, as some servers mislabel theirs.
    """

    def __init__(
        self, is_last: Callable[[Event], bool], format: Format | None = None, lenient: bool = False
    ) -> None:
        self.format, self._lenient = format, lenient
        self.events: list[Event] = []
        self.last: Event | None = None
        self._is_last = is_last
        self._line = bytearray()
        self._data: list[str] = []
        self._name = ""
        self._after_cr = False

    def watch(self, headers: httpx.Headers) -> Callable[[bytes], bool] | None:
        kind = headers.get("content-type", "").lower()
        if self.format is None and "event-stream" in kind:
            self.format = "sse"
        elif self.format is None and any(name in kind for name in _JSON_LINES):
            self.format = "jsonl"
        return self.feed if self.format else None

    def feed(self, piece: bytes) -> bool:
        """True once the last event has come."""
        for part in piece.splitlines(keepends=True):
            second_half = self._after_cr and part == b"\n"
            self._after_cr = part.endswith(b"\r")
            if second_half or self.last:
                continue
            self._line += part.rstrip(b"\r\n")
            if part.endswith((b"\r", b"\n")):
                self._end_line()
        return self.last is not None

    def finish(self) -> None:
        """The body is over. An unterminated event counts only if it is plainly whole."""
        if self.last:
            return
        before = len(self.events)
        if self._line:
            self._end_line()
        self._end_line()
        whole = dict | list | str if self._lenient else dict | list
        if len(self.events) > before and not isinstance(self.events[-1].value, whole):
            raise CallError("the stream was cut short, inside an event", retry=True)

    def _end_line(self) -> None:
        line = self._line.decode("utf-8-sig", "replace")
        self._line.clear()
        if self._lenient and (coded := _CODED.match(line)):
            self._add(coded[1], coded[2])
        elif line.startswith("{") if self._lenient else self.format == "jsonl":
            if line.strip():
                self._add("message", line)
        elif line:
            name, _, value = line.partition(":")
            if name == "data":
                self._data.append(value.removeprefix(" "))
            elif name == "event":
                self._name = value.strip()
            elif not _FIELD.match(line) and self._is_of_bare_text():
                # Many a server puts a token after `data:` with its line breaks as they are.
                self._data.append(line if self._data else f"\n\n{line}")
        elif self._data or self._name:
            self._add(self._name or "message", "\n".join(self._data))
            self._data, self._name = [], ""

    def _is_of_bare_text(self) -> bool:
        latest = self._data or [event.data for event in self.events[-1:]]
        return bool(latest) and not latest[0].lstrip().startswith(("{", "[", '"'))

    def _add(self, name: str, data: str) -> None:
        event = Event(name, data, from_json(data))
        if self._is_last(event):
            self.last = event
        else:
            self.events.append(event)
