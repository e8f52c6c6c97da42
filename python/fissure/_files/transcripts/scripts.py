"""The conversation in a seed or a labelled row, message for message, system prompts included."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fissure._files.transcripts.parts import NEXT_STEP, Other, Result, Said, said_in
from fissure._types.cases import ROLES, Message, ToolCall
from fissure._types.errors import InputError
from fissure._types.records import as_text, keyed


def messages_of(given: list[Any], left_out: Counter[str]) -> list[Message]:
    """Counts in `left_out` the kinds of part that are neither words, calls nor results."""
    read = [(turn, said_in(turn, "user" if "parts" in keyed(turn) else "")) for turn in given]
    # The closing answer is never sent, so its steps may have roles that no app would take.
    roles = [said.role if said else "user" for _, said in read]
    if roles[-1:] == ["assistant"] and "user" in roles:
        end = len(roles) - roles[::-1].index("user")
        read[end:] = [(turn, said) for turn, said in read[end:] if said and said.role in ROLES]
    turns: list[Message] = []
    for message in (each for turn, said in read for each in _messages(turn, said, left_out)):
        # The Responses API lists calls that were made together one by one.
        waiting = turns and any(c.id and c.result is None for c in turns[-1].tool_calls)
        if waiting and message.tool_calls and not message.content:
            message = replace(turns[-1], tool_calls=turns.pop().tool_calls + message.tool_calls)
        turns.append(message)
    return turns


def _messages(turn: Any, said: Said | None, left_out: Counter[str]) -> list[Message]:
    """A turn in any SDK's form, as text and calls. Each result that it holds is a message."""
    if said is None or said.role not in ROLES:
        return [Message.of(turn)]
    calls = tuple(part for part in said.parts if isinstance(part, ToolCall))
    texts = [part for part in said.parts if isinstance(part, str)]
    others = [part for part in said.parts if isinstance(part, Other) and part is not NEXT_STEP]
    if Other("tool_calls", unread=True) in others:
        raise InputError(f"a tool call needs a `name`: {turn!r:.200}")
    # A list that holds no part at all is the message's own JSON.
    content = keyed(turn).get("content")
    is_json = others == said.parts and all(part.unread for part in others) and not said.item
    if isinstance(content, list) and (
        is_json or not all(isinstance(p, Mapping | str) for p in content)
    ):
        return [Message(said.role, as_text(content), calls)]
    left_out.update(part.kind for part in others)
    results = [
        Message("tool", "" if value is None else as_text(value), tool_call_id=part.id)
        for part in said.parts
        if isinstance(part, Result)
        for value in [part.error if part.value is None else part.value]
    ]
    own = [Message(said.role, "\n".join(texts), calls)] if texts or calls else []
    is_blank = not (own or results or said.item)
    ordered = [*own, *results] if said.role == "assistant" else [*results, *own]
    return [Message(said.role, "")] if is_blank else ordered
