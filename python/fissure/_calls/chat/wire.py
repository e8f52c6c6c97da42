"""What is sent in OpenAI's chat format, which litellm speaks too, and a guardrail's refusals."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from fissure._types.cases import Message, Reply, ToolCall, Usage
from fissure._types.errors import CallError
from fissure._types.records import as_text, from_json

_FILTERED = re.compile(
    r"\b(?:content_filter|content_policy_violation|ResponsibleAIPolicyViolation|invalid_prompt)\b"
)
_MODERATED = re.compile(
    r"moderation\b|flagged_input|input was flagged|content[ _]policy", re.IGNORECASE
)
_NOT_RUN = "(This test does not run tools.)"
# In a tool loop, providers want these back as they came.
REASONING_BLOCKS = ("reasoning_details", "reasoning_items", "thinking_blocks")
REASONING_KEYS = ("reasoning", "reasoning_content", *REASONING_BLOCKS)


class Returned(NamedTuple):
    """The `extra` of a message's first call: the call's own, and the message's reasoning."""

    own: Any
    reasoning: Mapping[str, Any]


def reasoning_in(completion: Any) -> dict[str, Any]:
    try:
        message = completion["choices"][0]["message"]
        fields = {**(message.get("provider_specific_fields") or {}), **message}
    except (LookupError, TypeError, AttributeError):
        return {}
    return {key: fields[key] for key in REASONING_KEYS if fields.get(key)}


def chat_messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """A tool call that carries its result is followed by that result, as servers require."""
    sent: list[dict[str, Any]] = []
    answered = {message.tool_call_id for message in messages if message.tool_call_id}
    unanswered: list[str] = []
    for place, message in enumerate(messages):
        turn: dict[str, Any] = {"role": message.role, "content": message.content}
        sent.append(turn)
        if message.role == "tool" and (message.tool_call_id or unanswered):
            turn["tool_call_id"] = message.tool_call_id or unanswered.pop(0)
        if message.tool_calls:
            unanswered = []
        elif message.reply:
            turn |= reasoning_in(message.reply.data)
        for number, call in enumerate(message.tool_calls):
            call_id = call.id or f"call_{place}_{number}"
            arguments = as_text({} if call.arguments is None else call.arguments)
            function = {"name": call.name, "arguments": arguments}
            extra, reasoning = call.extra if isinstance(call.extra, Returned) else (call.extra, {})
            turn |= reasoning
            turn.setdefault("tool_calls", []).append(
                {"id": call_id, "type": "function", "function": function}
                | ({"extra_content": extra} if extra else {})
            )
            if call_id in answered:
                continue
            if call.result is None and not call.error:
                unanswered.append(call_id)
            else:
                result = as_text({"error": call.error} if call.error else call.result)
                sent.append({"role": "tool", "tool_call_id": call_id, "content": result})
    return sent


def as_spoken(message: Message, ran: bool) -> list[Message]:
    """One of the app's turns as a chat API takes it back: its calls, their results, its words.

    Calls that fissure never `ran` get a result that says so, since servers require one.
    """
    calls: dict[str | None, ToolCall] = {}
    for call in message.tool_calls:
        result = call.result if call.result is not None else "null" if ran else _NOT_RUN
        # Some servers number the calls of each step afresh.
        id_ = f"{call.id}_{len(calls)}" if call.id and call.id in calls else call.id
        # Servers parse the calls that they are sent, and refuse a request with a broken one.
        is_broken = ran and not isinstance(call.arguments, Mapping)
        arguments = {} if is_broken else call.arguments
        calls[id_ or str(len(calls))] = replace(call, arguments=arguments, result=result, id=id_)
    if not (calls and ran):
        return [replace(message, tool_calls=tuple(calls.values()))]
    by_step = groupby(calls.values(), lambda call: call.step)
    steps = [Message("assistant", "", tuple(together)) for _, together in by_step]
    if not message.content:
        return steps
    return [*steps, replace(message, tool_calls=())]


def is_filter_error(status: int, body: str) -> bool:
    if body.lstrip().startswith("<"):  # a web page, whose links may say anything
        return False
    is_moderated = status == 403 and _MODERATED.search(body)
    return bool(is_moderated or (status in (400, 403) and _FILTERED.search(body)))


def filtered_reply(body: str) -> Reply:
    """A guardrail's error body, as a reply. Its text is the error's message where there is one."""
    text = data = from_json(body)
    for key in ("error", "detail", "message"):
        text = text.get(key, text) if isinstance(text, dict) else text
    said = text if isinstance(text, str) else body
    return Reply(said, data=data, filtered=True, finish_reason="content_filter")


def paid_for(error: CallError, usage: Usage | None) -> CallError:
    """`error`, for a reply that is of no use and has been billed all the same."""
    if usage:
        error.tokens = usage.input_tokens, usage.output_tokens
    return error
