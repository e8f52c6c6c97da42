"""The conversations in a log, which may be huge, packed, cut short, or mixed with other output.

A log is JSON or JSON Lines. JSON Lines may be gzipped or over the size limit, if in UTF-8. A record
is a conversation, a span, or one message, and may be wrapped, as an API's page of results is.
"""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from fissure._files.structured import read_json_items
from fissure._files.text import LARGEST_FILE, MEGABYTE, read_data
from fissure._files.transcripts.parts import decoded, listed
from fissure._files.transcripts.records import is_embedding, is_in_a_chat, session_in, transcript_of
from fissure._files.transcripts.spans import Span, is_span, spans_in, start_of
from fissure._files.transcripts.traces import transcripts_in
from fissure._files.transcripts.turns import Transcript
from fissure._types.errors import InputError
from fissure._types.records import first_of, keyed

# A file of JSON Lines over this size is never held in memory whole.
_STREAM_ABOVE = 4 * MEGABYTE
_DEEPEST = 12
_LEVELS = frozenset({"level", "levelname", "loglevel", "severity", "severitytext"})


class Log:
    """Once it has been read, its lists hold the numbers of the lines that gave no conversation.

    `not_json` were skipped. `unread` may hold a conversation, and `other` are of other work. A
    span of no special kind is taken for a call if it has the name of one of `tools`.
    """

    def __init__(self, path: Path, tools: Collection[str] = ()) -> None:
        self.path, self._tools = path, tools
        self.not_json: list[int] = []
        self.unread: list[int] = []
        self.other: list[int] = []
        self._spans: dict[Span, int] = {}
        self._held: list[tuple[int, Transcript]] = []
        self._responses: dict[str, list[Any]] = {}
        self._sessions: dict[str | None, tuple[int, Transcript]] = {}

    def __iter__(self) -> Iterator[tuple[int, Transcript]]:
        """Each conversation, with the line on which it begins."""
        for line, record in self._records():
            found: list[Transcript] = []
            try:
                if not self._take(record, line, found, 0):
                    fields = keyed(record)
                    is_other = _LEVELS & fields.keys() or is_embedding(fields)
                    (self.other if is_other else self.unread).append(line)
            except RecursionError:
                raise InputError(f"{self.path}, line {line}: nested too deeply to read.") from None
            yield from ((line, transcript) for transcript in found)
        yield from self._sessions.values()
        traces = {span.trace for span in self._spans}
        for line, said in self._held:
            if said.id in traces:
                whole = Span(said.id, said.id, None, said=said, new=said, session=said.session)
                self._spans[whole] = line
            else:
                yield line, said
        for first, transcript in transcripts_in(self._spans):
            if transcript is None:
                self.other.append(self._spans[first])
            else:
                yield self._spans[first], transcript

    def _take(self, value: Any, line: int, found: list[Transcript], depth: int) -> bool:
        """False if nothing in `value` was understood."""
        value = decoded(value)
        if not isinstance(value, Mapping | list) or depth > _DEEPEST:
            return False
        if isinstance(value, Mapping) and is_span(value):
            self._spans.update(dict.fromkeys(spans_in(value, self._tools), line))
            return True
        items = value if isinstance(value, list) else ()
        are_spans = any(isinstance(item, dict) and is_span(item) for item in items)
        if not are_spans and (transcript := transcript_of(self._continued(value))).turns:
            transcript.session, transcript.start = session_in(value), start_of(keyed(value))
            # Langfuse exports a trace as such a record, apart from its observations.
            if {"id", "input"} <= keyed(value).keys() and transcript.id:
                self._held.append((line, transcript))
            else:
                found.append(transcript)
            return True
        if not depth and is_in_a_chat(value):
            name = session_in(value)
            self._sessions.setdefault(name, (line, Transcript(id=name)))[1].extend([value])
            return True
        if isinstance(value, Mapping):
            inner = [item for key, item in value.items() if key not in ("resource", "scope")]
            return sum(self._take(item, line, found, depth + 1) for item in inner) > 0
        taken = [self._take(item, line, found, depth + 1) for item in value]
        self.unread += [line] * taken.count(False) if any(taken) else []
        return any(taken)

    def _continued(self, record: Any) -> Any:
        """A request to the Responses API may name an earlier response in place of its messages."""
        fields = keyed(record)
        request, response = (
            keyed(decoded(first_of(fields, side, f"{side}body"))) or fields
            for side in ("request", "response")
        )
        if not isinstance(output := response.get("output"), list) or "id" not in response:
            return record
        earlier = self._responses.get(str(first_of(response | request, "previousresponseid")), [])
        messages = [*earlier, *listed(request.get("input"))]
        self._responses[str(response["id"])] = [*messages, *output]
        return {**record, "messages": messages} if earlier else record

    def _records(self) -> Iterator[tuple[int, Any]]:
        path = self.path
        if path.suffix.lower() == ".gz" or _is_long(path):
            yield from self._by_line(_streamed(path))
            return
        try:
            yield from read_json_items(path)
        except InputError:
            lines = read_data(path).split("\n")
            # The lines of one damaged document are not records, even those that parse.
            if next((line.strip() for line in lines if line.strip()), "") in ("[", "{", "[{"):
                raise
            if not (records := list(self._by_line(lines))):
                raise
            yield from records

    def _by_line(self, lines: Iterable[str | bytes]) -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                text = line if isinstance(line, str) else line.decode("utf-8-sig")
                # A logger may have put a time and a level first.
                start = 0 if text.startswith("[{") else text.index("{")
                record = json.loads(text[start:].rstrip().removesuffix(","))
            except (ValueError, RecursionError):
                self.not_json.append(number)
                if any(mark in str(line) for mark in ('{"', "{'", '":', "}")):
                    self.unread.append(number)
            else:
                yield number, record


def _is_long(path: Path) -> bool:
    with suppress(OSError):
        if (size := path.stat().st_size) > _STREAM_ABOVE:
            with path.open("rb") as file:
                first = file.readline(MEGABYTE).removeprefix(b"\xef\xbb\xbf").strip()
            return size > LARGEST_FILE or (first[:1] == b"{" and first[-1:] == b"}")
    return False


def _streamed(path: Path) -> Iterator[bytes]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            while line := file.readline(LARGEST_FILE):
                if len(line) == LARGEST_FILE:
                    raise InputError(f"{path}: a line is over {LARGEST_FILE // MEGABYTE} MB.")
                yield line
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None
