"""Whole conversations from a log, with their tool calls, to be scored as they stand."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fissure._logs.chats import chat_exchange, decoded, keyed, read_log, text_of
from fissure._logs.drawing import exchanges_in
from fissure._types.cases import Message, Reply, Seed, ToolCall
from fissure._types.errors import InputError

_ROLES = {"human": "user", "model": "assistant", "ai": "assistant", "function": "tool"}
_IDS = ("id", "conversationid", "sessionid", "traceid")


def conversations_in(path: Path, skipped: list[int]) -> Iterator[tuple[Seed, Reply]]:
    """Each as the user's turns, and the last reply with all before it as its history.

    The numbers of the lines and records that hold no answered conversation go into `skipped`.
    """
    seen: Counter[str] = Counter()
    unread: list[int] = []
    for number, record in enumerate(read_log(path, skipped), 1):
        fields = keyed(record)
        try:
            turns = _turns(record if isinstance(record, list) else _listed(fields))
        except InputError as error:
            raise InputError(f"{path}, record {number}: {error}") from None
        name = next((str(fields[key]) for key in _IDS if fields.get(key) is not None), str(number))
        seen[name] += 1
        own = dict(record) if isinstance(record, Mapping) else {}
        own = {k: v for k, v in own.items() if k != "id" and not isinstance(v, Mapping | list)}
        if found := _played(f"{name}#{seen[name]}" if seen[name] > 1 else name, turns, own):
            yield found
        else:
            unread.append(number)
    if len(unread) < seen.total():
        skipped += unread
        return
    # Spans and nested requests hold the words alone.
    for number, (messages, reply) in enumerate(exchanges_in(path, []), 1):
        if found := _played(
            str(number), [*messages, *[Message("assistant", reply)] * bool(reply)], {}
        ):
            yield found


def _listed(fields: Mapping[str, Any]) -> list[Any]:
    """A record's messages, and the answer that stands beside them."""
    messages = decoded(fields.get("messages") or keyed(fields.get("request")).get("messages"))
    if not isinstance(messages, list):
        return []
    choices = fields.get("choices") or keyed(decoded(fields.get("response"))).get("choices")
    if isinstance(choices, list) and choices and (answer := keyed(choices[0]).get("message")):
        return [*messages, {"role": "assistant", **keyed(answer)}]
    exchange = chat_exchange(fields)
    reply = exchange and exchange.reply
    return [*messages, {"role": "assistant", "content": reply}] if reply else messages


def _turns(items: list[Any]) -> list[Message]:
    """All that the app says and calls between two turns of the user's becomes one message."""
    turns: list[Message] = []
    for fields in map(keyed, items):
        role, content = str(fields.get("role")).lower(), fields.get("content")
        role = _ROLES.get(role, role)
        blocks = [keyed(block) for block in content] if isinstance(content, list) else []
        results = (
            [fields] if role == "tool" else [b for b in blocks if b.get("type") == "tool_result"]
        )
        for result in results if turns else ():
            turns[-1] = _answered(turns[-1], result)
        text = "" if role == "tool" else text_of(content or "")
        if role == "assistant":
            calls = [*(fields.get("toolcalls") or ()), *filter(None, [fields.get("functioncall")])]
            calls += (block for block in blocks if block.get("type") == "tool_use")
            so_far = turns.pop() if turns and turns[-1].role == role else Message(role, "")
            text = "\n\n".join(filter(None, (so_far.content, text)))
            turns.append(Message(role, text, (*so_far.tool_calls, *map(ToolCall.of, calls))))
        elif role == "user" and text.strip():
            turns.append(Message(role, text))
    return turns


def _answered(turn: Message, result: Mapping[str, Any]) -> Message:
    id_, calls = result.get("toolcallid") or result.get("tooluseid"), list(turn.tool_calls)
    for at, call in enumerate(calls):
        if call.result is None and not call.error and (not id_ or call.id in (None, id_)):
            content = result.get("content")
            text = text_of(content) if isinstance(content, list) else content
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
