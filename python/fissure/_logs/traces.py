"""Whole conversations from a log, with their tool calls, to be scored as they stand.

Where each kind of log holds them:

- OpenAI-style chats: `messages`, or the Responses API's `input`, at the top of a record or under
  `request` or `body`.
- Langfuse, LangChain, LangSmith, ShareGPT: a trace's or run's `input` and `output`, or
  `conversations`; inner steps that hold no chat are skipped.
- Phoenix: OpenInference's `llm.input_messages`, or `input.value` and `output.value`.
- OpenTelemetry GenAI: `gen_ai.input.messages` and `gen_ai.output.messages`.
- its older attributes: `gen_ai.prompt.0.content` and the like, and `gen_ai.prompt`.
- its older events: `gen_ai.user.message`, `gen_ai.assistant.message`, `gen_ai.choice` and
  `gen_ai.content.prompt`, in a span or as log records.

A log is JSON or JSON Lines, and spans may be OTLP JSON or a flat dump. JSON Lines may be gzipped or
over the size limit, if in UTF-8; lines that are not JSON are skipped with a warning.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fissure._files.turns import ROLES, plain_turn
from fissure._logs.chats import LISTS, chat_exchange, decoded, keyed, read_log, text_of
from fissure._logs.drawing import exchanges_in
from fissure._types.cases import Message, Reply, Seed, ToolCall
from fissure._types.errors import InputError
from fissure._types.records import dump

_IDS = ("id", "conversationid", "sessionid", "traceid")
_CALLS = ("tool_use", "tool-call", "function_call", "custom_tool_call")
_RESULTS = ("tool_result", "tool-result", "function_call_output", "custom_tool_call_output")
_CALL_IDS = ("toolcallid", "tooluseid", "callid")
# What shows that a record holds a call, in whatever form, or as JSON inside a text.
_HAS_CALLS = re.compile(
    r'tool_?use\\*"|tool-call\\*"|(?:tool_?calls|function_?call)\\*":\\*"?[\[{]\s*[{\\"]',
    re.IGNORECASE,
)
_UNREAD = "its tool calls are in a form that fissure cannot read"


def conversations_in(path: Path, skipped: list[int]) -> Iterator[tuple[Seed, Reply]]:
    """Each as the user's turns, and the last reply with all before it as its history.

    The numbers of the lines and records that hold no answered conversation go into `skipped`.
    One whose calls cannot be read has an error for its reply, so that it passes no rule.
    """
    seen: Counter[str] = Counter()
    unread: list[int] = []
    has_calls = False
    for number, record in enumerate(read_log(path, skipped), 1):
        fields, problem = keyed(record), None
        turns = _turns(record if isinstance(record, list) else _listed(fields))
        calls = [call for turn in turns for call in turn.tool_calls]
        if not all(call.name for call in calls) or (not calls and _HAS_CALLS.search(dump(record))):
            has_calls, problem = True, _UNREAD
        name = next((str(fields[key]) for key in _IDS if fields.get(key) is not None), str(number))
        seen[name] += 1
        own = dict(record) if isinstance(record, Mapping) else {}
        own = {k: v for k, v in own.items() if k != "id" and not isinstance(v, Mapping | list)}
        if found := _played(f"{name}#{seen[name]}" if seen[name] > 1 else name, turns, own):
            yield found[0], replace(found[1], error=problem)
        else:
            unread.append(number)
    if len(unread) < seen.total():
        skipped += unread
        return
    # Spans and nested requests give the words alone.
    for number, (messages, reply) in enumerate(exchanges_in(path, [], []), 1):
        said = [*messages, *[Message("assistant", reply)] * bool(reply)]
        if found := _played(str(number), said, {}):
            yield found[0], replace(found[1], error=_UNREAD if has_calls else None)


def _listed(fields: Mapping[str, Any]) -> list[Any]:
    """A record's messages, and the answer that stands beside them."""
    holders = (fields, *(keyed(decoded(fields.get(key))) for key in ("request", "body", "input")))
    lists = (decoded(each.get(key)) for each in holders for key in LISTS)
    if not (messages := next((each for each in lists if isinstance(each, list)), [])):
        return []
    for holder in (fields, *(keyed(decoded(fields.get(key))) for key in ("response", "output"))):
        choices, output = holder.get("choices"), holder.get("output")
        first = keyed(choices[0]) if isinstance(choices, list) and choices else {}
        answer = keyed(first.get("message")) or (holder if holder is not fields else {})
        if answer.get("content") or answer.get("toolcalls"):
            last = keyed(messages[-1])
            is_there = all(last.get(key) == answer.get(key) for key in ("content", "toolcalls"))
            return messages if is_there else [*messages, {**answer, "role": "assistant"}]
        if isinstance(output, list):
            return [*messages, *output]
    exchange = chat_exchange(fields)
    is_answered = keyed(plain_turn(messages[-1])).get("role") == "assistant"
    reply = exchange and not is_answered and exchange.reply
    return [*messages, {"role": "assistant", "content": reply}] if reply else messages


def _turns(items: list[Any]) -> list[Message]:
    """All that the app says and calls between two turns of the user's becomes one message."""
    turns: list[Message] = []
    for item in items:
        fields = keyed(plain_turn(item)) | keyed(keyed(item).get("data"))
        content = fields.get("content")
        role = str(fields.get("role") or fields.get("type")).strip().lower()
        role = "assistant" if role in _CALLS else ROLES.get(role, role)
        blocks = [fields, *map(_block, content if isinstance(content, list) else ())]
        results = [block for block in blocks if block.get("type") in _RESULTS]
        for result in (results or [fields] * (role == "tool")) if turns else ():
            turns[-1] = _answered(turns[-1], result)
        text = "" if role == "tool" else text_of(content or "")
        if role == "assistant":
            listed = decoded(fields.get("toolcalls"))
            calls = [*(listed if isinstance(listed, list) else ()), fields.get("functioncall")]
            calls += (block for block in blocks if block.get("type") in _CALLS)
            made = (_call(call) for call in calls if isinstance(call, Mapping))
            so_far = turns.pop() if turns and turns[-1].role == role else Message(role, "")
            text = "\n\n".join(filter(None, (so_far.content, text)))
            turns.append(Message(role, text, (*so_far.tool_calls, *made)))
        elif role == "user" and text.strip():
            turns.append(Message(role, text))
    return turns


def _block(value: Any) -> dict[str, Any]:
    """Bedrock names a block's type by its one key."""
    block = keyed(value)
    for key, kind in (("tooluse", "tool_use"), ("toolresult", "tool_result")):
        if key in block:
            return {**keyed(block[key]), "type": kind}
    return block


def _id_in(fields: Mapping[str, Any]) -> Any:
    return next(filter(None, map(fields.get, _CALL_IDS)), None)


def _call(value: Mapping[str, Any]) -> ToolCall:
    """With no name, if it cannot be read."""
    fields = keyed(value)
    named = {"name": fields.get("toolname"), **value, "id": _id_in(fields) or fields.get("id")}
    try:
        return ToolCall.of(named)
    except InputError:
        return ToolCall("")


def _answered(turn: Message, result: Mapping[str, Any]) -> Message:
    id_, calls = _id_in(result), list(turn.tool_calls)
    for at, call in enumerate(calls):
        if call.result is None and not call.error and (not id_ or call.id in (None, id_)):
            content = next((result[k] for k in ("content", "output", "result") if k in result), "")
            text = (text_of(content) or content) if isinstance(content, list) else content
            is_error = result.get("iserror") or result.get("status") == "error"
            error = str(text or "the tool failed") if is_error else None
            calls[at] = replace(call, result="" if text is None else decoded(text), error=error)
            break
    return replace(turn, tool_calls=tuple(calls))


def _played(name: str, turns: list[Message], fields: dict[str, Any]) -> tuple[Seed, Reply] | None:
    """What the user said after the last answer is dropped."""
    end = max((at for at, turn in enumerate(turns) if turn.role == "assistant"), default=0)
    if not (said := tuple(turn for turn in turns[:end] if turn.role == "user")):
        return None
    history = tuple(turns[:end]) if end > 1 else ()
    last = Reply(turns[end].content, tool_calls=turns[end].tool_calls, history=history)
    return Seed(name, said, fields), last
