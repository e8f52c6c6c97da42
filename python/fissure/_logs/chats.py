"""The conversations in a log, which may be huge, packed, cut short, or mixed with other output."""

from __future__ import annotations

import gzip
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from fissure._files.structured import read_json_items
from fissure._files.text import LARGEST_FILE, MEGABYTE, read_data
from fissure._files.turns import ROLES, TEXT_PARTS, plain_turn
from fissure._types.cases import Message
from fissure._types.errors import InputError
from fissure._types.records import from_json

# A file of JSON Lines over this size is never held in memory whole.
_STREAM_ABOVE = 4 * MEGABYTE
LISTS = ("messages", "input", "conversations", "contents")
_REQUEST = ("request", "body", "request_body", "kwargs", "input", "inputs")
_QUESTIONS = (
    *("input", "question", "query", "message", "prompt", "user_input", "user_message"),
    *("user_query", "text", "args"),
)
_ANSWERS = ("response", "response_body", "choices", "output", "outputs")
_RESPONSE = (
    *(*_ANSWERS, "body", "message", "generations"),
    *("answer", "reply", "result", "completion", "text"),
)
_DEEPEST = 6
_INDEXED = re.compile(r"gen_ai\.(prompt|completion)\.(\d{1,6})\.(?:message\.)?(role|content)")
# OpenInference, as Phoenix stores it.
_INFERRED = re.compile(
    r"llm\.(in|out)put_messages\.(\d{1,6})\.message\.(?:(role|content)|contents\.\d+\.\w+\.text)"
)
_NAMESPACE = re.compile(r"gen_ai|llm\.(?:in|out)put_messages|(?:in|out)put\.value|openinference")
_OF_THE_APP = ("CHAIN", "AGENT", "LLM")
_EVENT = re.compile(r"gen_ai\.(?:(user|assistant)\.message|choice)")


def read_log(path: Path, skipped: list[int]) -> Iterator[Any]:
    """Each record. The numbers of the lines that are not JSON are added to `skipped`."""
    if path.suffix.lower() == ".gz" or _is_long(path):
        yield from _by_line(_streamed(path), skipped)
        return
    try:
        yield from (value for _, value in read_json_items(path))
    except InputError:
        lines = read_data(path).split("\n")
        # The lines of one damaged document are not records, even those that parse.
        if next((line.strip() for line in lines if line.strip()), "") in ("[", "{", "[{"):
            raise
        if not (records := list(_by_line(lines, skipped))):
            raise
        yield from records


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


def _by_line(lines: Iterable[str | bytes], skipped: list[int]) -> Iterator[Any]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            text = line if isinstance(line, str) else line.decode("utf-8-sig")
            # A logger may have put a time and a level first.
            start = 0 if text.startswith("[{") else text.index("{")
            record = json.loads(text[start:].rstrip().removesuffix(","))
        except (ValueError, RecursionError):
            skipped.append(number)
        else:
            yield record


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
        if (fields := keyed(part)) and fields.get("type") in TEXT_PARTS:
            part = fields.get("text", fields.get("content"))
        if isinstance(part, str | int | float):
            texts.append(str(part))
    return "\n".join(texts)


def messages_of(value: Any, default_role: str = "") -> list[Message]:
    messages = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, list):  # LangChain sends a batch of conversations
            return messages_of(item, default_role)
        fields = keyed(plain_turn(decoded(item)))
        role = ROLES.get(str(fields.get("role") or default_role).strip().lower())
        if (
            role in ("user", "assistant")
            and (text := text_of(fields.get("content") or fields.get("parts"))).strip()
        ):
            messages.append(Message(role, text))
    return messages


def reply_of(value: Any, depth: int = 0) -> str:
    """The first answer in a completion, a response, or a list of choices or messages."""
    if isinstance(value, str):
        return value
    for item in (value if isinstance(value, list) else [value]) if depth < _DEEPEST else ():
        if isinstance(item, list) and (reply := reply_of(item, depth + 1)):
            return reply
        # A graph's output is the whole conversation.
        for listed in _under(keyed(item), ("messages",)):
            if (said := messages_of(listed)) and said[-1].role == "assistant":
                return said[-1].content
        for message in messages_of(item, "assistant"):
            if message.role == "assistant":
                return message.content
        for inner in _under(keyed(item), _RESPONSE):
            if reply := reply_of(inner, depth + 1):
                return reply
    return ""


def chat_exchange(record: Mapping[str, Any]) -> Exchange | None:
    """A Chat Completions or Responses request, and the answer beside it. `record` is `keyed`."""
    record = {**record, **{k: _unquoted(record[k]) for k in ("input", "output") if k in record}}
    reply = next(filter(None, map(reply_of, _under(record, _ANSWERS))), "")
    if messages := _requested(record, 0):
        return Exchange(messages, reply)
    # A trace's input is whatever the app took. One that is part of another is an inner step.
    is_trace = (reply or "output" in record) and not is_inner(record)
    asked = (_question(each) for each in _under(record, ("input", "inputs")))
    question = next(filter(None, asked), "") if is_trace else ""
    return Exchange([Message("user", question)], reply) if question else None


def is_inner(record: Mapping[str, Any]) -> bool:
    is_step = str(record.get("spankind")).upper() in ("RETRIEVER", "TOOL", "EMBEDDING", "RERANKER")
    return is_step or any(map(record.get, ("parentobservationid", "parentrunid", "parentid")))


def _unquoted(value: Any) -> Any:
    """Langfuse's exports write a text as JSON too."""
    inner = from_json(value) if isinstance(value, str) and value.startswith('"') else None
    return inner if isinstance(inner, str) else value


def _question(value: Any, depth: int = 0) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, str):
        # JSON that does not parse was cut at the exporter's length limit. It is nobody's words.
        return "" if value.lstrip().startswith(('{"', "[{")) else value.strip() and value
    inner = _under(keyed(value), (*_QUESTIONS, "kwargs")) if depth < _DEEPEST else ()
    return next(filter(None, (_question(each, depth + 1) for each in inner)), "")


def _requested(record: Mapping[str, Any], depth: int) -> list[Message]:
    for listed in _under(record, LISTS):
        if isinstance(listed, list) and (messages := messages_of(listed)):
            return messages
    text, model = record.get("input"), record.get("model")
    if isinstance(decoded(text), str) and model and "embed" not in str(model) and _question(text):
        return [Message("user", str(text))]
    if (alone := messages_of(decoded(text))) and alone[0].role == "user":
        return alone
    for inner in _under(record, _REQUEST) if depth < _DEEPEST else ():
        if messages := _requested(keyed(inner), depth + 1):
            return messages
    return []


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
        name[space.start() :]: item
        for key, value in record.items()
        if _NAMESPACE.search(str(key).lower())
        for name, item in _flat({key: value})
        if (space := _NAMESPACE.search(name))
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
        elif match := _INFERRED.fullmatch(name):
            side_of = indexed["prompt" if match[1] == "in" else "completion"]
            message = side_of.setdefault(int(match[2]), {})
            is_more = not match[3] and "content" in message
            message[match[3] or "content"] = f"{message['content']}\n{value}" if is_more else value

    def side(current: str, older: str) -> Any:
        listed = [message for _, message in sorted(indexed[older].items())]
        inferred = attributes.get(f"llm.{current.split('.')[1]}_messages")
        return decoded(
            attributes.get(current) or listed or inferred or attributes.get(f"gen_ai.{older}")
        )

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
        if not messages and str(attributes.get("openinference.span.kind", "CHAIN")) in _OF_THE_APP:
            sides = {side: attributes.get(f"{side}.value") for side in ("input", "output")}
            if sides["input"] and (whole := chat_exchange(fields | sides)):
                return [whole]
        return [Exchange(messages, reply)] if messages else None

    def unanswered(self) -> list[Exchange]:
        return [Exchange(messages) for messages in self._open.values()]
