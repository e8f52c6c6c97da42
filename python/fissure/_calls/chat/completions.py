"""OpenAI's chat format, which litellm speaks too: what is sent, and a completion as a reply."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from fissure._files.transcripts.parts import listed, split_reasoning
from fissure._files.transcripts.turns import Transcript
from fissure._types.cases import Message, Reply, Token, ToolCall, Usage, failure_in
from fissure._types.errors import CallError, InputError
from fissure._types.languages.splitting import letters
from fissure._types.records import as_text, first_of, from_json, keyed
from fissure._types.secrets import excerpt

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
_STOPPED_BY_FILTER = re.compile(
    r"content[_-]filter|safety|prohibited_content|blocklist|spii|refusal|guardrail", re.IGNORECASE
)
_IDS = ("tool_call_id", "toolCallId", "call_id", "id")
_NAMES = ("name", "toolName")
_ARGUMENTS = ("arguments", "args", "input", "argsTextDelta", "inputTextDelta")
_RESULTS = ("result", "output")
_NO_LOGPROB = -9999.0
# Later words are mostly a choice of phrasing.
_DECIDING_TOKENS = 4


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


def require_failing_statuses(statuses: Sequence[int]) -> None:
    for status in statuses:
        if not isinstance(status, int) or not 300 <= status < 600:
            raise InputError(f"`guardrail_statuses` lists statuses from 300 to 599, not {status}.")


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


def read_completion(body: Any) -> Reply:
    try:
        return _read(body)
    except CallError as error:
        raise paid_for(error, _usage(body.get("usage"))) from None
    except (LookupError, TypeError, AttributeError):
        shown = excerpt(as_text(body))
        failed = isinstance(body, Mapping) and bool(body.get("error"))
        raise CallError(f"the reply is not a chat completion: {shown}", retry=failed) from None


def _read(body: Mapping[str, Any]) -> Reply:
    choice = body["choices"][0]
    finish = choice.get("finish_reason")
    # litellm turns the reasons that it does not know, errors among them, into `stop`.
    native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
    if body.get("error") or choice.get("error") or "error" in (finish, str(native).lower()):
        why = excerpt(as_text(body.get("error") or choice))
        raise CallError(f"the model failed while answering: {why}", retry=True)
    message = choice.get("message") or {}
    said = Transcript.of([{**message, "role": "assistant"}])
    filtered = any(_STOPPED_BY_FILTER.match(str(each)) for each in (finish, native))
    if "tool_calls" in said.unread:
        raise LookupError("a call has no name")
    if not (said.apps_turn().texts or said.calls) and finish != "length" and not filtered:
        raise CallError("the reply has no content and no tool call")
    reply = said.reply()
    was_split = "<think" in as_text(message.get("content"))
    text, thought = (reply.text, None) if was_split else split_reasoning(reply.text)
    reasoning = reply.reasoning or thought
    logprobs, calls = choice.get("logprobs"), reply.tool_calls
    if calls and (returned := reasoning_in(body)):
        calls = (replace(calls[0], extra=Returned(calls[0].extra, returned)), *calls[1:])
    return replace(
        reply,
        text=text,
        tool_calls=calls,
        # A server that runs tools of its own has this key too, and shows no call there.
        lists_calls=False,
        # Log-probabilities are many times the size of the text, and `data` is stored.
        data={**body, "choices": [{**choice, "logprobs": None}]} if logprobs else body,
        reasoning=reasoning,
        finish_reason=None if finish is None else str(finish),
        filtered=filtered or bool(message.get("refusal")),
        usage=_usage(body.get("usage")),
        tokens=(tokens := _tokens(logprobs)),
        confidence=_confidence(tokens) if reasoning is None else None,
    )


def _usage(reported: Any) -> Usage | None:
    """With its cost, where a gateway such as OpenRouter tells that."""
    if not isinstance(reported, Mapping):
        return None
    cost = reported.get("cost")
    cost = cost.get("total_cost") if isinstance(cost, Mapping) else cost
    # With the user's own key at the provider, `cost` is only the gateway's fee.
    return Usage.of({"dollars": None if reported.get("is_byok") else cost, **reported})


def refusal_in(chunk: Any) -> int | None:
    """The status that an error stands for, where a gateway has sent it in a successful response."""
    error = chunk.get("error") if isinstance(chunk, Mapping) else None
    if not isinstance(error, Mapping):
        return None
    labels = " ".join(str(error.get(key)) for key in ("code", "status", "type"))
    if status := re.search(r"\b(?:4\d\d|529)\b", labels):
        return int(status[0])
    return 429 if re.search(r"rate_limit|RESOURCE_EXHAUSTED|insufficient_quota", labels) else None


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
    for token in [token for token in tokens if letters(token.text)][:_DECIDING_TOKENS]:
        chances: dict[str, float] = defaultdict(float)
        for text, logprob in token.logprobs.items():
            chances[letters(text)] += math.exp(min(logprob, 0.0))
        said = letters(token.text)
        same = [w for w in chances if w and (said.startswith(w) or w.startswith(said))]
        own = sum(chances[word] for word in same)
        rivals = [chance for word, chance in chances.items() if word and word not in same]
        if own and len(token.logprobs) > 1:
            margins.append(max(0.5, own / (own + max(rivals, default=0.0))))
    return min(margins, default=None)


def join_chunks(chunks: Sequence[Any], *, ended: bool) -> dict[str, Any]:
    """The completion that a stream's chunks add up to. `ended` says that its end mark came."""
    message: dict[str, Any] = {"content": []}
    texts: dict[str, list[str]] = defaultdict(list)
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
                delta = choice.get("delta") or {}
                message["content"] += listed(delta.get("content"))
                for key in ("refusal", "reasoning", "reasoning_content"):
                    if delta.get(key):
                        texts[key].append(as_text(delta[key]))
                for key in REASONING_BLOCKS:
                    for piece in delta.get(key) or ():
                        _add_piece(message.setdefault(key, []), piece)
                if old := delta.get("function_call"):
                    calls.append({"function": old})
                calls += delta.get("tool_calls") or ()
                tokens += (choice.get("logprobs") or {}).get("content") or ()
                finish = choice.get("finish_reason") or finish
        except (TypeError, AttributeError):
            shown = excerpt(as_text(chunk))
            raise CallError(f"the stream holds a broken chunk: {shown}", retry=True) from None
    if finish is None and not ended:
        raise CallError("the stream was cut short", retry=True)
    message |= {key: "".join(parts) for key, parts in texts.items()}
    choice = {"message": {**message, "tool_calls": join_tool_calls(calls)}, "finish_reason": finish}
    if tokens:
        choice["logprobs"] = {"content": tokens}
    return {"choices": [choice], "usage": usage}


def _add_piece(blocks: list[dict[str, Any]], piece: Mapping[str, Any]) -> None:
    """A block of reasoning comes in pieces, and its signature, which ends it, covers them all."""
    key = next((key for key in ("thinking", "text", "summary") if key in piece), "text")
    last = blocks[-1] if blocks else {}
    is_same = all(last.get(name) == piece.get(name) for name in ("type", "index"))
    if not (is_same and isinstance(last.get(key), str)) or last.get("signature"):
        blocks.append(dict(piece))
        return
    text = last[key] + (piece.get(key) or "")
    last |= {name: value for name, value in piece.items() if value} | {key: text}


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
        id_, name, index = first_of(part, *_IDS), first_of(part, *_NAMES), part.get("index")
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
        new, old = first_of(part, *_ARGUMENTS), call["arguments"]
        call["pieces"] += 1
        call["extra_content"] = part.get("extra_content") or call.get("extra_content")
        if isinstance(new, str) and isinstance(old, str) and not (_whole(new) and _whole(old)):
            call["arguments"] = old + new
        elif new or old is None:
            call["arguments"] = new
        call["result"] = call.get("result") if (got := first_of(part, *_RESULTS)) is None else got
        call["error"] = failure_in(keyed(part)) or call.get("error")
    for call in (call for call in calls if isinstance(call, dict)):
        del call["pieces"]
    return calls


def _whole(arguments: Any) -> Any:
    """The arguments, if they are complete and not empty."""
    value = from_json(arguments) if isinstance(arguments, str) else arguments
    return value if isinstance(value, Mapping) else None


def _goes_on(call: Mapping[str, Any], name: object, piece: Mapping[str, Any]) -> bool:
    """False for another call that has the same id. A call may end with itself once more, whole."""
    old, given = _whole(call["arguments"]), first_of(piece, *_ARGUMENTS)
    if call["name"] not in (None, name) or (call.get("result") is not None and given is not None):
        return False
    if not (old and _whole(given)):
        return True
    return old == _whole(given) and (call["pieces"] > 1 or first_of(piece, *_RESULTS) is not None)
