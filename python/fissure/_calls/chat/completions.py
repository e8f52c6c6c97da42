"""A chat completion, whole or streamed, as a reply: with its usage, its ending and its tokens."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fissure._calls.chat.wire import REASONING_BLOCKS, Returned, paid_for, reasoning_in
from fissure._files.transcripts.parts import listed, split_reasoning
from fissure._files.transcripts.streams import join_tool_calls
from fissure._files.transcripts.turns import Transcript
from fissure._types.cases import Reply, Token, Usage
from fissure._types.errors import CallError
from fissure._types.records import as_text
from fissure._types.secrets import excerpt

_STOPPED_BY_FILTER = re.compile(
    r"content[_-]filter|safety|prohibited_content|blocklist|spii|refusal|guardrail", re.IGNORECASE
)
_NO_LOGPROB = -9999.0
# Later words are mostly a choice of phrasing.
_DECIDING_TOKENS = 4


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
    if reported.get("is_byok"):  # `cost` is then only the gateway's fee
        cost = None
    return Usage.of({"dollars": cost, **reported})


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


def join_chunks(chunks: Sequence[Any], *, ended: bool) -> dict[str, Any]:
    """The completion that a stream's chunks add up to. `ended` says that its end mark came."""
    texts: dict[str, list[str]] = {}
    blocks: dict[str, list[dict[str, Any]]] = {}
    content: list[Any] = []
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
                content += listed(delta.get("content"))
                for key in ("refusal", "reasoning", "reasoning_content"):
                    if delta.get(key):
                        texts.setdefault(key, []).append(as_text(delta[key]))
                for key in REASONING_BLOCKS:
                    for piece in delta.get(key) or ():
                        _add_piece(blocks.setdefault(key, []), piece)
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
    message: dict[str, Any] = {key: "".join(parts) for key, parts in texts.items()}
    message |= {**blocks, "content": content}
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
