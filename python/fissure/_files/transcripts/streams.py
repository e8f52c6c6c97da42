"""A stream's events, put together as the messages that its SDK would make of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fissure._files.transcripts.parts import listed
from fissure._files.transcripts.turns import Transcript
from fissure._types.cases import Usage, failure_in
from fissure._types.records import as_text, first_of, from_json, keyed

# Each event's name, and its JSON.
Events = Sequence[tuple[str, Any]]

_IDS = ("tool_call_id", "toolCallId", "call_id", "id")
_NAMES = ("name", "toolName")
_ARGUMENTS = ("arguments", "args", "input", "argsTextDelta", "inputTextDelta")
_RESULTS = ("result", "output")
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


def _objects(values: Any) -> list[dict[str, Any]]:
    return [value for value in listed(values) if isinstance(value, dict)]


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _assistant(parts: list[Any]) -> Transcript:
    return Transcript.of([{"role": "assistant", "content": parts}])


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
            ran = [
                p for p in parts[start:] if p.get("state") in ("output-available", "output-error")
            ]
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
    return _assistant(parts)


def anthropic(events: Events) -> Transcript:
    blocks: dict[str, dict[str, Any]] = {}
    pieces: dict[tuple[str, str], list[str]] = {}
    for event in _objects([value for _, value in events]):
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
    return _assistant(list(blocks.values()))


def responses(events: Events) -> Transcript:
    """The last event holds the whole response, though some servers leave its output out."""
    values = _objects([value for _, value in events])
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
    said = (
        n for n, m in enumerate(items, 1) if m.get("type") == "human" or m.get("role") == "user"
    )
    return items[max(said, default=0) :]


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
    for event in _objects([value for _, value in events]):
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
    said = Transcript.of(
        [{"role": "assistant", "content": _dify_calls(t)} for t in thoughts.values()]
    )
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
    texts = (each.get("text") for each in _objects([value for _, value in events]))
    return Transcript.of([{"role": "assistant", "content": text} for text in texts if text])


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
    return [_without(call, "pieces") if isinstance(call, dict) else call for call in calls]


def _without(call: dict[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in call.items() if name != key}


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
