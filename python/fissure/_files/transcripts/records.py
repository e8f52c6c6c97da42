"""The conversation in one record of a log: a request, the answer beside it, and any calls."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from fissure._files.transcripts.parts import (
    Other,
    Said,
    call_in,
    decoded,
    is_parts,
    is_same_call,
    listed,
    said_in,
)
from fissure._files.transcripts.turns import Transcript, Turn
from fissure._types.cases import ToolCall
from fissure._types.records import as_text, first_of, folded, from_json, keyed

_CUT = "JSON that was cut short"
# All keys are as `keyed` spells them.
CHATS = ("messages", "conversations", "conversation", "contents", "turns", "transcript", "dialogue")
_HISTORIES = ("history", "chathistory")
_REQUESTS = ("request", "requestbody", "body", "kwargs", "args", "input", "inputs")
_QUESTIONS = (
    *("input", "inputs", "question", "query", "prompt", "userinput", "usermessage", "userquery"),
    *("instruction", "request"),
)
_INNER_QUESTIONS = (*_QUESTIONS, "message", "text", "content", "args", "kwargs")
_ANSWERS = (
    *("actualoutput", "response", "responsebody", "choices", "candidates"),
    *("output", "outputs"),
)
# These may also be a label or a status, so they count only where nothing else is the answer.
_LIKELY_ANSWERS = (
    *("answer", "reply", "completion", "assistant", "assistantmessage", "assistantresponse"),
    *("botresponse", "finaloutput", "result"),
)
_INNER_ANSWERS = (*_ANSWERS, "generations", "update", "body", "message", *_LIKELY_ANSWERS)
_CALLS = ("toolscalled", "toolcalls", "toolsused", "functioncalls", "intermediatesteps")
_ABOUT_CALLS = re.compile(
    r"(?!expected|reference).*(?:(?:tool|function)s?(?:call|use|invocation|execution|run)(?:s|e?d)?"
    r"|(?:called|used|invoked)(?:tool|function)s?|intermediatesteps)"
)
# Where a record shows no answer, prose under any other key than these may be one.
_NO_ANSWER = re.compile(
    "|".join((*CHATS, *_HISTORIES, *_REQUESTS, *_QUESTIONS, *_ANSWERS, "meta(?:data)?|tools|name"))
    + r"|(?:system|instructions|status|error|exception|expected|useragent).*"
)
_PROSE = re.compile(r"[^\W\d],? [^\W\d]|[^\x00-\u02ff]")
_IDS = ("id", "conversationid", "sessionid", "traceid")
_SESSIONS = ("conversationid", "sessionid", "threadid", "chatid")
# As OpenTelemetry spells them. Many conversations share one.
_OF_A_PROCESS = ("thread.id", "mcp.session.id")
_DEEPEST = 8


def transcript_of(record: Any) -> Transcript:
    """It has no turns if the record holds no conversation."""
    if isinstance(record, list):
        return Transcript.of(record, "user" if any(map(_is_message, record)) else "")
    fields = keyed(record)
    if is_embedding(fields):
        return Transcript()
    if isinstance(fields.get("response"), int):  # an HTTP status
        del fields["response"]
    transcript = _request(fields, 0)
    sure = next((key for key in _ANSWERS if fields.get(key) not in (None, [], {})), None)
    if sure:
        _add_answer(transcript, fields[sure])
    elif not (transcript.answer and transcript.answer.text) and transcript.turns:
        _add_answer(transcript, first_of(fields, *_LIKELY_ANSWERS))
    if transcript.turns:
        _add_calls(transcript, fields)
        names = {call.name for call in transcript.calls}
        transcript.unread += _other_calls(record, names, 0)
    if not transcript.asked and (given := first_of(fields, "input", "inputs")):
        is_results = any(map(_is_item, listed(decoded(given))))
        transcript.given = "(results of tools)" if is_results else as_text(decoded(given))
        transcript.unread += [_CUT] * _is_cut(given)
    elif not transcript.asked and sure:
        transcript.given = "(not recorded)"
    if transcript.turns and not transcript.answer:
        others = (key for key in record if not _NO_ANSWER.fullmatch(folded(key)))
        transcript.unread += (key[:40] for key in others if _PROSE.search(as_text(record[key])))
    transcript.id = None if (name := first_of(fields, *_IDS)) is None else str(name)
    transcript.fields = fields_in(record)
    return transcript


def is_embedding(fields: Mapping[str, Any]) -> bool:
    request = keyed(decoded(first_of(fields, *_REQUESTS[:3])))
    return "embed" in str(fields.get("model") or request.get("model"))


def session_in(record: Any) -> str | None:
    """The id of the longer conversation that a record, or a span's attributes, is a part of."""
    for each in (record, decoded(keyed(record).get("metadata"))):
        for key, value in each.items() if isinstance(each, Mapping) else ():
            is_session = folded(key).endswith(_SESSIONS) and not key.endswith(_OF_A_PROCESS)
            if is_session and isinstance(value, str | int) and value != "":
                return str(value)
    return None


def fields_in(record: Any) -> dict[str, Any]:
    """A record's plain values but for the answer, and what it expects of the app."""
    return {
        key: value
        for key, value in (record.items() if isinstance(record, Mapping) else ())
        if key != "id"
        and folded(key) not in _ANSWERS
        and (folded(key).startswith("expected") or not isinstance(decoded(value), Mapping | list))
    }


def unquoted(value: Any) -> Any:
    """Langfuse's exports write a text as JSON too."""
    inner = from_json(value) if isinstance(value, str) and value.startswith('"') else None
    return inner if isinstance(inner, str) else value


def _is_cut(value: Any) -> bool:
    """JSON that does not parse was cut at the exporter's length limit. It is nobody's words."""
    is_json = isinstance(value, str) and re.match(r'\s*(?:\[\s*)*\{\s*"', value)
    return bool(is_json) and from_json(value) is None


def _is_message(value: Any) -> bool:
    said = said_in(decoded(value))
    return (said is not None and not said.item) or "parts" in keyed(value)


def is_in_a_chat(value: Any) -> bool:
    return _is_message(value) or _is_item(value)


def _messages(value: Any) -> list[Any]:
    """The messages that `value` lists, or the one that it is."""
    items = listed(decoded(value))
    if len(items) == 1 and isinstance(items[0], list) and not _is_message(items[0]):
        items = items[0]  # LangChain sends a batch of conversations
    return items if any(map(is_in_a_chat, items)) else []


def _request(fields: Mapping[str, Any], depth: int) -> Transcript:
    keys = (*CHATS, "input", "inputs", "prompt", *_HISTORIES)
    key, messages = next(((k, m) for k in keys if (m := _messages(fields.get(k)))), ("", []))
    for inner in () if messages or depth > _DEEPEST else map(fields.get, _REQUESTS):
        if (nested := keyed(decoded(inner))) and (found := _request(nested, depth + 1)).turns:
            return found
    transcript = Transcript.of(messages, "user")
    # A model that was offered tools shows any call in its answer.
    transcript.lists_calls |= bool(messages and listed(decoded(fields.get("tools"))))
    if transcript.asked and key not in _HISTORIES:
        return transcript
    # Any log has a `message`. It is a user's only inside a request, or beside an answer.
    is_exchange = depth or not fields.keys().isdisjoint((*_ANSWERS, *_LIKELY_ANSWERS[:-1]))
    asked = [fields.get(each) for each in (_INNER_QUESTIONS if is_exchange else _QUESTIONS)]
    asked += [fields.get("user")] if "assistant" in fields else []
    if question := next(filter(None, map(_question, asked)), ""):
        if key not in _HISTORIES:
            return Transcript.of([{"role": "user", "content": question}, *messages], "user")
        if transcript.answer or transcript.asked[-1:] != [question]:
            transcript.add(Said("user", [question]))
    return transcript


def _question(value: Any, depth: int = 0) -> str:
    """A trace's input is whatever the app took."""
    value = decoded(unquoted(value))
    if isinstance(value, list) and (len(value) == 1 or is_parts(value)):
        return "\n".join(filter(None, (_question(each, depth + 1) for each in value)))
    if isinstance(value, str):
        return "" if _is_cut(value) or not value.strip() else value
    fields = keyed(value) if depth < _DEEPEST else {}
    inner = (_question(fields[key], depth + 1) for key in _INNER_QUESTIONS if key in fields)
    return next(filter(None, inner), "")


def _add_answer(transcript: Transcript, value: Any) -> None:
    if _is_cut(value):
        transcript.unread.append(_CUT)
        return
    if (messages := _answer(value, 0)) is None:  # the app answers in JSON of its own
        is_blank = value is None or value != value or decoded(value) in ([], {})
        messages = [] if is_blank else [{"role": "assistant", "content": as_text(value)}]
    new = Transcript.of(messages, "assistant")
    if new.asked:  # a graph's output is the whole conversation
        transcript.turns, transcript.lists_calls = new.turns, new.lists_calls
        transcript.unread += new.unread
        return
    if transcript.answer and new.answer and _ends_with(transcript.answer, new.answer):
        transcript.unread += new.unread
    else:
        transcript.extend(messages, "assistant")
    _add_calls(transcript, keyed(decoded(value)))


def _ends_with(turn: Turn, last: Turn) -> bool:
    """Whether the request's messages already hold the answer, as when a list was logged late."""
    calls = turn.calls[len(turn.calls) - len(last.calls) :]
    if len(calls) < len(last.calls) or not turn.text.endswith(last.text):
        return False
    pairs = zip(calls, last.calls, strict=True)
    return all(is_same_call(one, other) and one.result == other.result for one, other in pairs)


def _answer(value: Any, depth: int) -> list[Any] | None:
    """The messages in a completion, a response, a graph's state or a text."""
    inner = decoded(unquoted(value))
    if isinstance(inner, str):
        return [{"role": "assistant", "content": inner}]
    if depth > _DEEPEST:
        return None
    if isinstance(inner, list):
        # Several choices are other answers to the same question.
        is_choice = inner and {"finishreason", "index", "generationinfo"} & keyed(inner[0]).keys()
        if is_choice and "type" not in keyed(inner[0]):
            inner = inner[:1]
        if any(map(is_in_a_chat, inner)):
            return inner
        if is_parts(inner):
            return [{"role": "assistant", "content": inner}]
        if inner[1:] and {"choices", "candidates"} & keyed(inner[0]).keys():
            return [{"type": "a stream's chunks"}]
        is_wrapped = len(inner) == 1 and not isinstance(inner[0], str)
        return _answer(inner[0], depth + 1) if is_wrapped else None
    fields = keyed(inner)
    if is_in_a_chat(inner):
        return [inner]
    before = _messages(fields.get("messages"))
    if Transcript.of(before).answer:
        return before
    for key in (*_INNER_ANSWERS, "content", "text"):
        if fields.get(key) not in (None, "") and (found := _answer(fields[key], depth + 1)):
            return [*before, *found]
    if first_of(fields, "toolcalls", "functioncall"):
        return [inner]
    # A provider's error, or its empty response, is not something that the app said.
    is_empty = {"error", "choices", "candidates", "generations"} & fields.keys()
    return before if before or is_empty else None


def _is_item(value: Any) -> bool:
    """One of the Responses API that stands for a call, or for reasoning."""
    said = said_in(value)
    return bool(said and said.item and not all(isinstance(p, Other | str) for p in said.parts))


def _add_calls(transcript: Transcript, fields: Mapping[str, Any]) -> None:
    """Calls that are listed beside the answer. The list gives their order, and no steps."""
    # In a request, `function_call` has no arguments, and only says what the model may call.
    is_a_call = "arguments" in keyed(decoded(fields.get("functioncall")))
    for key in (*_CALLS, "functioncall") if is_a_call else _CALLS:
        given, known = decoded(fields.get(key)), transcript.calls
        transcript.lists_calls |= given == []
        for call in (call_in(each, key) for each in listed(given)):
            if isinstance(call, Other):
                transcript.unread.append(call.kind)
            elif twin := next((c for c in known if _is_listed_as(c, call)), None):
                known.remove(twin)
            else:
                transcript.apps_turn().calls.append(call)


def _is_listed_as(known: ToolCall, call: ToolCall) -> bool:
    return known.name == call.name if call.arguments is None else is_same_call(known, call)


def _other_calls(value: Any, names: set[str], depth: int) -> Iterator[str]:
    """The keys, anywhere in a record, that seem to hold a call of a tool not among `names`."""
    if depth > 2 * _DEEPEST:
        return
    if isinstance(value := decoded(value), list):
        for each in value:
            yield from _other_calls(each, names, depth + 1)
    for key, item in value.items() if isinstance(value, Mapping) else ():
        if _is_about_calls(key) and item not in ("auto", "none"):
            calls = (call_in(each, key) for each in listed(decoded(item)))
            if not all(isinstance(call, ToolCall) and call.name in names for call in calls):
                yield key
        elif isinstance(item, dict | list) or (isinstance(item, str) and "{" in item):
            yield from _other_calls(item, names, depth + 1)


@lru_cache(maxsize=4096)
def _is_about_calls(key: str) -> bool:
    return bool(_ABOUT_CALLS.fullmatch(folded(key[-80:])))
