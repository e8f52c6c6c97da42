"""Where each known protocol puts its messages, and what it says around them.

A part that is not known leaves the reply without a verdict from rules about tools.

`langgraph` is `/runs/wait` or a stream, `dify` a chat, agent or workflow app, and `rasa` the REST
channel. LangGraph was checked against a real server, OpenAI's Responses API and Anthropic's
Messages API against their SDKs, and the others against their source and docs.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from typing import Any, Literal

from fissure._calls.chat.completions import join_tool_calls
from fissure._files.transcripts.parts import listed
from fissure._files.transcripts.turns import Transcript
from fissure._types.cases import Usage
from fissure._types.records import as_text, first_of, from_json, keyed

# Each event's name, and its JSON.
Events = Sequence[tuple[str, Any]]

_VERCEL_CODES = {
    "0": "text-delta",
    "g": "reasoning-delta",
    "f": "start-step",
    "9": "tool-input-available",
    "a": "tool-output-available",
}
_VERCEL_STATES = {
    "tool-input-start": "input-streaming",
    "tool-input-available": "input-available",
    "tool-input-error": "output-error",
    "tool-approval-request": "approval-requested",
    "tool-output-available": "output-available",
    "tool-output-error": "output-error",
    "tool-output-denied": "output-denied",
}
_VERCEL_QUIET = (
    *("start", "finish", "done", "abort", "error", "message-metadata", "file"),
    *("text-", "reasoning-", "source-", "data-", "tool-input-delta", "tool-approval-response"),
)
ProtocolName = Literal["vercel-ai", "langgraph", "dify", "rasa", "openai-responses", "anthropic"]


def _objects(values: Any) -> list[dict[str, Any]]:
    return [value for value in listed(values) if isinstance(value, dict)]


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _values(events: Events) -> list[dict[str, Any]]:
    return _objects([value for _, value in events])


def vercel(events: Events) -> Transcript:
    """The AI SDK's data stream (4) and UI message stream (5 and later)."""
    parts: list[dict[str, Any]] = []
    marks_steps = False
    for name, value in events:
        chunk = value if isinstance(value, dict) else {"delta": value}
        kind = str(chunk.get("type") or "") if name == "message" else _VERCEL_CODES.get(name, "")
        if kind in ("text-delta", "reasoning-delta"):
            parts.append({"type": kind.removesuffix("-delta"), "text": chunk.get("delta")})
        elif kind == "start-step":
            parts.append({"type": "step-start"})
            marks_steps = True
        elif kind == "reset-step":
            # The step is tried again. Its words are taken back, but a tool that ran has run.
            start = max((n for n, p in enumerate(parts, 1) if p["type"] == "step-start"), default=0)
            ended = ("output-available", "output-error")
            ran = [part for part in parts[start:] if part.get("state") in ended]
            parts[start:] = [*ran, {"type": "step-start"}]
        elif state := _VERCEL_STATES.get(kind):
            same = [p for p in parts if "state" in p and p["toolCallId"] == chunk.get("toolCallId")]
            is_new = kind.startswith("tool-input") and same and same[-1]["state"].startswith("out")
            if is_new or not same:
                parts.append({"toolCallId": None})
                same = parts[-1:]
            same[-1].update(chunk, type="dynamic-tool", state=state)
            # In a stream that marks no steps, a call that follows a result may have known it.
            parts += [{"type": "step-start"}] * (state.startswith("out") and not marks_steps)
        elif kind and not kind.startswith(_VERCEL_QUIET):
            parts.append({"type": f"the chunk {kind}"})
    return Transcript.saying(parts)


def anthropic(events: Events) -> Transcript:
    blocks: dict[str, dict[str, Any]] = {}
    pieces: dict[tuple[str, str], list[str]] = {}
    for event in _values(events):
        at = str(event.get("index"))
        for number, block in enumerate(_objects(_object(event.get("message")).get("content"))):
            blocks[str(number)] = dict(block)
        if block := _object(event.get("content_block")):
            blocks[at] = dict(block)
        for key, piece in _object(event.get("delta")).items():
            if key in ("text", "thinking", "partial_json") and piece:
                blocks.setdefault(at, {"type": "tool_use" if key == "partial_json" else key})
                pieces.setdefault((at, key), []).append(as_text(piece))
    for (at, key), some in pieces.items():
        if key == "partial_json":
            blocks[at]["input"] = "".join(some)
        else:
            blocks[at][key] = as_text(blocks[at].get(key) or "") + "".join(some)
    return Transcript.saying(list(blocks.values()))


def responses(events: Events) -> Transcript:
    """The last event holds the whole response, though some servers leave its output out."""
    values = _values(events)
    done = [each.get("item") for each in values if each.get("type") == "response.output_item.done"]
    whole = _object(values[-1].get("response")).get("output") if values else None
    said = Transcript.of(listed(whole) or done, "assistant")
    kinds = ("response.output_text.delta", "response.refusal.delta")
    deltas = [as_text(each.get("delta") or "") for each in values if each.get("type") in kinds]
    if deltas and not said.apps_turn().texts:
        said.apps_turn().texts.append("".join(deltas))
    return said


def this_turn(messages: Any) -> list[dict[str, Any]]:
    """What follows the user's last message in a graph's state."""
    items = _objects(messages)
    is_users = [each.get("type") == "human" or each.get("role") == "user" for each in items]
    return items[max(compress(count(1), is_users), default=0) :]


def graph_state(messages: Any) -> Transcript:
    """Of all that a graph's nodes wrote in this turn, the user is shown the last."""
    said = Transcript.of(messages := this_turn(messages))
    if used := [usage for each in messages if (usage := Usage.of(each.get("usage_metadata")))]:
        said.usage = Usage(sum(u.input_tokens for u in used), sum(u.output_tokens for u in used))
    if said.answer:
        del said.answer.texts[:-1]
    return said


def langgraph(events: Events) -> Transcript:
    """The stream modes `values`, `updates`, `messages` and `messages-tuple`."""
    if states := [_object(value) for name, value in events if name == "values"]:
        return graph_state(states[-1].get("messages"))
    chunks: dict[str, list[dict[str, Any]]] = {}
    is_streamed = True
    for name, value in events:
        mode = name.partition("|")[0]
        if mode == "messages":
            for chunk in _objects(listed(value)[:1]):
                chunks.setdefault(str(chunk.get("id") or chunk.get("type")), []).append(chunk)
            continue
        whole = value if mode in ("messages/partial", "messages/complete") else []
        if mode == "updates":
            updates = (each for node in _object(value).values() for each in _objects(node))
            whole = [message for each in updates for message in this_turn(each.get("messages"))]
        for message in this_turn(whole):
            chunks[str(message.get("id") or len(chunks))], is_streamed = [message], False
    messages = [_from_chunks(some) for some in chunks.values()]
    messages = [message for message in messages if this_turn([message])]
    return Transcript.of(messages) if is_streamed else graph_state(messages)


def _from_chunks(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    if len(chunks) == 1:
        return chunks[0]
    calls = [c for each in chunks for c in listed(each.get("tool_call_chunks"))]
    calls = join_tool_calls(calls) or [c for each in chunks for c in listed(each.get("tool_calls"))]
    content = [part for each in chunks for part in listed(each.get("content"))]
    # Pieces of a call are among the content too, in the provider's own form.
    kinds = ("input_json_delta", "tool_call_chunk", "function_call") if calls else ()
    content = [part for part in content if _object(part).get("type") not in kinds]
    known = {key: chunks[0].get(key) for key in ("type", "role", "name", "tool_call_id", "status")}
    return {**known, "content": content, "tool_calls": calls}


def dify(events: Events) -> Transcript:
    """A thought is sent again once its tools have run."""
    texts: list[Any] = []
    thoughts: dict[str, dict[str, Any]] = {}
    for event in _values(events):
        kind, data = event.get("event"), _object(event.get("data"))
        if kind in ("message_replace", "text_replace"):
            texts = []
        if kind in ("message", "agent_message", "message_replace", "text_chunk", "text_replace"):
            texts.append(event.get("answer") or data.get("text") or "")
        elif kind == "workflow_finished" and not any(texts) and data.get("outputs"):
            outputs = data["outputs"]
            texts = [first_of(_object(outputs), "answer", "text", "result") or outputs]
        elif kind == "agent_thought" and event.get("tool"):
            thoughts[str(event.get("id"))] = event
    said = Transcript.saying(*map(_dify_calls, thoughts.values()))
    said.apps_turn().texts += ["".join(map(as_text, texts))] if texts else []
    return said


def _dify_calls(thought: Mapping[str, Any]) -> list[dict[str, Any]]:
    """One thought names its tools as `a;b`, with their inputs and results in JSON by name."""
    inputs, results = (from_json(as_text(thought.get(k))) for k in ("tool_input", "observation"))
    return [
        {
            "type": "tool_call",
            "id": f"{thought.get('id')}/{name}",
            "name": name,
            "arguments": inputs.get(name, inputs) if isinstance(inputs, dict) else inputs or {},
            "result": _object(results).get(name) or thought.get("observation") or None,
        }
        for name in as_text(thought["tool"]).split(";")
    ]


def rasa(events: Events) -> Transcript:
    return Transcript.saying(*filter(None, (each.get("text") for each in _values(events))))


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """`said` reads the messages of a whole response, and `streamed` those of a stream.

    `body` has JMESPaths into a whole response for the other parts of a reply, and for `error` and
    `filtered`. `events` has those into each `{event, data}`, where `whole` is a whole response. A
    stream with an event of which `begins` is true must have one that `ends`, or the `last`, at
    which reading stops.
    """

    said: Callable[[Any], Transcript] | None = None
    streamed: Callable[[Events], Transcript] = lambda _: Transcript()
    body: Mapping[str, str] = field(default_factory=dict)
    events: Mapping[str, str] = field(default_factory=dict)
    plain_text: bool = False


def _graphs_body(body: Any) -> Transcript:
    fields = keyed(body)
    return graph_state(
        fields.get("messages") or keyed(fields.get("values")).get("messages") or body
    )


_DIFY_OUTPUT = "data.outputs.answer || data.outputs.text || data.outputs.result || data.outputs"

PROTOCOLS: dict[str, Protocol] = {
    "vercel-ai": Protocol(
        streamed=vercel,
        plain_text=True,
        body={"text": "text"},
        events={
            "sources": """event == 'h' && data.{id: url, text: title || ''}
                || contains(['source-url', 'source-document'], data.type)
                    && data.{id: url || sourceId, text: title || ''}""",
            "usage": "event == 'd' && data.usage",
            "error": """event == '3' && data || data.type == 'abort' && 'aborted'
                || data.finishReason == 'error' && data""",
            "filtered": "data.finishReason == 'content-filter'",
            "begins": "event == 'f' || data.type == 'start'",
            "ends": """event == 'd' || data.type == 'finish'
                || event == 'e' && data.finishReason != 'tool-calls' && !(data.isContinued)""",
        },
    ),
    "langgraph": Protocol(
        said=_graphs_body,
        streamed=langgraph,
        body={"error": "__error__"},
        events={"whole": "event == 'values' && data"},
    ),
    "dify": Protocol(
        streamed=dify,
        body={
            "text": f"not_null(answer, {_DIFY_OUTPUT})",
            "sources": "metadata.retriever_resources[].{id: document_name, text: content}",
            "usage": "metadata.usage || data.{total_tokens: total_tokens}",
            "error": "contains(['failed', 'stopped'], data.status) && (data.error || data.status)",
        },
        events={
            "filtered": "data.event == 'message_replace'",
            "sources": "data.metadata.retriever_resources[].{id: document_name, text: content}",
            "usage": "data.event == 'message_end' && data.metadata.usage",
            "error": """data.event == 'workflow_finished'
                && contains(['failed', 'stopped'], data.data.status)
                && (data.data.error || data.data.status)""",
            "begins": "data.event",
            "ends": "contains(['message_end', 'workflow_finished'], data.event)",
        },
    ),
    "rasa": Protocol(
        said=lambda body: rasa([("", each) for each in listed(body)]),
        streamed=rasa,
    ),
    "openai-responses": Protocol(
        said=lambda body: Transcript.of(listed(keyed(body).get("output")), "assistant"),
        streamed=responses,
        body={
            "sources": "output[?type == 'file_search_call'].results[].{id: filename, text: text}",
            "usage": "usage",
            "finish_reason": "incomplete_details.reason == 'max_output_tokens' && 'length'",
            "filtered": """incomplete_details.reason == 'content_filter'
                || output[].content[].refusal""",
            "error": """error
                || contains(['failed', 'cancelled', 'queued', 'in_progress'], status) && status""",
        },
        events={
            "whole": """contains(['response.completed', 'response.incomplete'], data.type)
                && data.response""",
            "begins": "data.type",
            "last": "contains(['response.completed', 'response.incomplete'], data.type)",
        },
    ),
    "anthropic": Protocol(
        said=lambda body: Transcript.of([{"content": keyed(body).get("content")}], "assistant"),
        streamed=anthropic,
        body={
            "usage": "usage",
            "finish_reason": "stop_reason == 'max_tokens' && 'length'",
            "filtered": "stop_reason == 'refusal'",
        },
        events={
            "usage": "data.message.usage || data.usage",
            "finish_reason": "data.delta.stop_reason == 'max_tokens' && 'length'",
            "filtered": "data.delta.stop_reason == 'refusal'",
            "begins": "data.type",
            "last": "data.type == 'message_stop'",
        },
    ),
}
