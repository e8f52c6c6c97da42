"""The OpenAI chat format, which litellm speaks too: messages out, replies in."""

from __future__ import annotations

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

from fissure._types.cases import Message, Reply, Token, ToolCall, Usage
from fissure._types.errors import CallError, InputError
from fissure._types.records import as_text, from_json
from fissure._types.secrets import excerpt

_FILTERED = re.compile(
    r"\b(?:content_filter|content_policy_violation|ResponsibleAIPolicyViolation|invalid_prompt)\b"
)
_MODERATED = re.compile(
    r"moderation\b|flagged_input|input was flagged|content[ _]policy", re.IGNORECASE
)
_STOPPED_BY_FILTER = re.compile(
    r"content[_-]filter|safety|prohibited_content|blocklist|spii|refusal|guardrail", re.IGNORECASE
)
_TEXT_PARTS, _THOUGHT_PARTS = ("text", "output_text"), ("thinking", "reasoning")
_OPENING = re.compile(r"\s*<(think|thinking)>")
_IDS = ("tool_call_id", "toolCallId", "call_id", "id")
_NAMES = ("name", "toolName")
_ARGUMENTS = ("arguments", "args", "input", "argsTextDelta", "inputTextDelta")
_RESULTS = ("result", "output")
_NOT_RUN = "(This test does not run tools.)"
_NO_LOGPROB = -9999.0
# Later words are mostly a choice of phrasing.
_DECIDING_TOKENS = 4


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
        for number, call in enumerate(message.tool_calls):
            call_id = call.id or f"call_{place}_{number}"
            arguments = as_text({} if call.arguments is None else call.arguments)
            function = {"name": call.name, "arguments": arguments}
            turn.setdefault("tool_calls", []).append(
                {"id": call_id, "type": "function", "function": function}
                | ({"extra_content": call.extra} if call.extra else {})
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
    return [*steps, Message("assistant", message.content)]


def split_reasoning(text: str, *, must_open: bool = False) -> tuple[str, str | None]:
    """The answer, and the reasoning before it. An unclosed block leaves no answer.

    Some chat templates write the opening tag themselves, so the model's text only closes it.
    """
    if opening := _OPENING.match(text):
        reasoning, _, answer = text[opening.end() :].partition(f"</{opening[1]}>")
        return answer.lstrip(), reasoning.strip()
    reasoning, closing, answer = text.partition("</think>")
    if must_open or not closing or "<think>" in reasoning:
        return text, None
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return text, None  # the tag is quoted inside a JSON string
    return answer.lstrip(), reasoning.strip()


def is_filter_error(status: int, body: str) -> bool:
    if body.lstrip().startswith("<"):  # a web page, whose links may say anything
        return False
    is_moderated = status == 403 and _MODERATED.search(body)
    return bool(is_moderated or (status in (400, 403) and _FILTERED.search(body)))


def split_parts(content: Any) -> tuple[Any, str | None]:
    """The text and the reasoning in a list of typed parts. Any other value is left as it is."""
    if not isinstance(content, list) or not all(isinstance(p, Mapping | str) for p in content):
        return content, None
    parts = [{"text": part} if isinstance(part, str) else part for part in content]
    kinds = {part.get("type") for part in parts if isinstance(part.get("type"), str)}
    if kinds.isdisjoint((*_TEXT_PARTS, *_THOUGHT_PARTS, "tool_use", "redacted_thinking")):
        return content, None
    texts = [p.get("text") for p in parts if p.get("type", "text") in _TEXT_PARTS]
    thoughts = (p.get(p["type"], p.get("text")) for p in parts if p.get("type") in _THOUGHT_PARTS)
    reasoning = "".join(as_text(split_parts(each)[0]) for each in thoughts if each)
    return "".join(as_text(text) for text in texts if text is not None), reasoning or None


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


def read_completion(body: Any) -> Reply:
    try:
        return _read(body)
    except CallError as error:
        raise paid_for(error, Usage.of(body.get("usage"))) from None
    except (LookupError, TypeError, AttributeError, InputError):
        shown = excerpt(as_text(body))
        failed = isinstance(body, Mapping) and bool(body.get("error"))
        raise CallError(f"the reply is not a chat completion: {shown}", retry=failed) from None


def _read(body: Mapping[str, Any]) -> Reply:
    choice = body["choices"][0]
    finish = choice.get("finish_reason")
    # litellm turns the reasons that it does not know, errors among them, into `stop`.
    native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
    if body.get("error") or choice.get("error") or "error" in (finish, str(native).lower()):
        said = excerpt(as_text(body.get("error") or choice))
        raise CallError(f"the model failed while answering: {said}", retry=True)
    message = choice.get("message") or {}
    content, thought = split_parts(message.get("content"))
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if "type" not in part)
    filtered = any(_STOPPED_BY_FILTER.match(str(each)) for each in (finish, native))
    if not content:
        spoken = (message.get("audio") or {}).get("transcript")
        content = message.get("refusal") or spoken or content
    calls = tuple(ToolCall.of(call) for call in message.get("tool_calls") or ())
    if message.get("function_call"):
        calls += (ToolCall.of(message["function_call"]),)
    if content is None and not calls and finish != "length" and not filtered:
        raise CallError("the reply has no content and no tool call")
    text, reasoning = split_reasoning("" if content is None else as_text(content))
    reasoning = message.get("reasoning_content") or message.get("reasoning") or reasoning or thought
    logprobs = choice.get("logprobs")
    return Reply(
        text,
        # Log-probabilities are many times the size of the text, and `data` is stored.
        data={**body, "choices": [{**choice, "logprobs": None}]} if logprobs else body,
        tool_calls=calls,
        reasoning=as_text(reasoning) if reasoning else None,
        finish_reason=None if finish is None else str(finish),
        filtered=filtered or bool(message.get("refusal")),
        usage=Usage.of(body.get("usage")),
        tokens=(tokens := _tokens(logprobs)),
        confidence=_confidence(tokens) if reasoning is None else None,
    )


def _tokens(logprobs: Any) -> tuple[Token, ...]:
    """Log-probabilities only steer, so malformed ones cost the tokens and not the reply."""
    tokens = []
    try:
        for entry in logprobs["content"]:
            likely: dict[str, float] = {}
            for option in (entry, *(entry.get("top_logprobs") or ())):
                value = option.get("logprob")
                if value is not None and math.isfinite(value) and value > _NO_LOGPROB:
                    likely.setdefault(option["token"], float(value))
            tokens.append(Token(str(entry["token"]), likely))
    except (LookupError, TypeError, AttributeError):
        return ()
    return tuple(tokens)


def _confidence(tokens: Sequence[Token]) -> float | None:
    """At the closest call among the first few words, the chosen one's odds against its best rival.

    It runs from a half to 1. Other spellings of the same word are no rivals.
    """
    margins = []
    for token in [token for token in tokens if _word(token.text)][:_DECIDING_TOKENS]:
        chances: dict[str, float] = defaultdict(float)
        for text, logprob in token.logprobs.items():
            chances[_word(text)] += math.exp(min(logprob, 0.0))
        said = _word(token.text)
        same = [
            word for word in chances if word and (said.startswith(word) or word.startswith(said))
        ]
        own = sum(chances[word] for word in same)
        rivals = [chance for word, chance in chances.items() if word and word not in same]
        if own and len(token.logprobs) > 1:
            margins.append(max(0.5, own / (own + max(rivals, default=0.0))))
    return min(margins, default=None)


def _word(token: str) -> str:
    return "".join(filter(str.isalnum, token)).casefold()


def join_tool_calls(pieces: Iterable[Any]) -> list[Any]:
    """Whole calls from streamed pieces, which name their call by `index` or by id."""
    calls: list[Any] = []
    growing: dict[object, dict[str, Any]] = {}
    for piece in pieces:
        if not isinstance(piece, Mapping):
            calls.append(piece)
            continue
        inner = piece.get("function") or piece.get("custom") or {}
        part = {**piece, **inner} if isinstance(inner, Mapping) else dict(piece)
        id_, name, index = _first(part, _IDS), _first(part, _NAMES), part.get("index")
        call = growing.get(("id", str(id_))) if id_ else None
        if call is None and isinstance(index, int):
            call = growing.get(index)
            call = None if call and id_ and call["id"] not in (None, id_) else call
        elif call is None and not (id_ or name) and calls and isinstance(calls[-1], dict):
            call = calls[-1]
        # Some apps number the calls of each step afresh.
        if call is None or (name and not _goes_on(call, name, part)):
            calls.append(call := {"id": None, "name": None, "arguments": None, "pieces": 0})
        call["id"], call["name"] = call["id"] or id_, call["name"] or name
        growing |= {("id", str(call["id"])): call, index if isinstance(index, int) else "": call}
        new, old = _first(part, _ARGUMENTS), call["arguments"]
        call["pieces"] += 1
        call["extra_content"] = part.get("extra_content") or call.get("extra_content")
        if isinstance(new, str) and isinstance(old, str) and not (_whole(new) and _whole(old)):
            call["arguments"] = old + new
        elif new or old is None:
            call["arguments"] = new
        for key, names in (("result", _RESULTS), ("error", ("error", "is_error"))):
            call[key] = value if (value := _first(part, names)) is not None else call.get(key)
    return [_without(call, "pieces") if isinstance(call, dict) else call for call in calls]


def _without(call: dict[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in call.items() if name != key}


def _whole(arguments: Any) -> Any:
    """The arguments, if they are complete and not empty."""
    value = from_json(arguments) if isinstance(arguments, str) else arguments
    return value if isinstance(value, Mapping) else None


def _goes_on(call: Mapping[str, Any], name: object, piece: Mapping[str, Any]) -> bool:
    """False for another call that has the same id. A call may end with itself once more, whole."""
    old, given = _whole(call["arguments"]), _first(piece, _ARGUMENTS)
    if call["name"] not in (None, name) or (call.get("result") is not None and given is not None):
        return False
    if not (old and _whole(given)):
        return True
    return old == _whole(given) and (call["pieces"] > 1 or _first(piece, _RESULTS) is not None)


def _first(piece: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((piece[key] for key in keys if piece.get(key) is not None), None)


def join_chunks(chunks: Sequence[Any], *, ended: bool) -> dict[str, Any]:
    """The completion that a stream's chunks add up to. `ended` says that its end mark came."""
    texts: dict[str, list[str]] = {}
    calls: list[Any] = []
    tokens: list[Any] = []
    finish = usage = None
    for chunk in chunks:
        try:
            if chunk.get("error") or "error" in (chunk.get("object"), chunk.get("type")):
                raise CallError(f"the stream failed: {excerpt(as_text(chunk))}", retry=True)
            usage = chunk.get("usage") or usage
            for choice in chunk.get("choices") or ():
                if choice.get("index"):
                    continue
                delta = dict(choice.get("delta") or {})
                delta["content"], thought = split_parts(delta.get("content"))
                delta["reasoning"] = delta.get("reasoning") or thought
                for key in ("content", "refusal", "reasoning", "reasoning_content"):
                    if delta.get(key):
                        texts.setdefault(key, []).append(as_text(delta[key]))
                calls += delta.get("tool_calls") or ()
                tokens += (choice.get("logprobs") or {}).get("content") or ()
                finish = choice.get("finish_reason") or finish
        except (TypeError, AttributeError):
            shown = excerpt(as_text(chunk))
            raise CallError(f"the stream holds a broken chunk: {shown}", retry=True) from None
    if finish is None and not ended:
        raise CallError("the stream was cut short", retry=True)
    message: dict[str, Any] = {key: "".join(parts) for key, parts in texts.items()}
    choice = {"message": {**message, "tool_calls": join_tool_calls(calls)}, "finish_reason": finish}
    if tokens:
        choice["logprobs"] = {"content": tokens}
    return {"choices": [choice], "usage": usage}
