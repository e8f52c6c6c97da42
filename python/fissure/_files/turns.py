"""A chat's turns as other tools write them: LangChain, ShareGPT, Phoenix and Gemini."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from fissure._types.records import as_text, from_json

ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "gpt", "chatgpt", "model", "bot", "agent"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation"), "tool"),
    "system": "system",
    "developer": "developer",
}
TEXT_PARTS = (None, "text", "input_text", "output_text")
_CALLS = ("tool_use", "toolUse", "functionCall")
_RESULTS = ("tool_result", "toolResult", "functionResponse")


def plain_turn(item: Any) -> Any:
    """With OpenAI's `role` and `content`. What is no turn comes back as it is."""
    if not isinstance(item, Mapping):
        return item
    fields = {str(key).removeprefix("message."): value for key, value in item.items()}
    for key in ("data", "kwargs", "message"):
        if isinstance(inner := fields.get(key), Mapping) and {"content", "role"} & inner.keys():
            fields = {**{k: v for k, v in fields.items() if k != key}, **inner}
    # LangChain's own serialisation names the class.
    kind = item["id"][-1] if "lc" in item and isinstance(item.get("id"), list) else None
    names = (fields.get("role"), fields.get("from"), kind, fields.get("type"))
    words = (str(name).strip().lower().partition("message")[0] for name in names)
    if (role := next((ROLES[word] for word in words if word in ROLES), None)) is None:
        return item
    contents = (fields.get(key) for key in ("content", "value", "parts", "contents"))
    return {**fields, "role": role, "content": next((c for c in contents if c is not None), None)}


def text_turn(item: Any, left_out: Counter[str]) -> Any:
    """With its parts as one text and its tool calls. `left_out` counts the other kinds of part."""
    if isinstance(item, Mapping) and item.get("from") == "function_call":
        call = from_json(as_text(item.get("value")))
        return {"role": "assistant", "content": "", "tool_calls": [call]}
    turn = plain_turn(item)
    if not isinstance(turn, Mapping) or not isinstance(content := turn.get("content"), list):
        return turn
    parts = [{"text": part} if isinstance(part, str) else part for part in content]
    known = {"type", "text", *_CALLS, *_RESULTS}
    if not all(isinstance(p, Mapping) for p in parts) or not any(known & p.keys() for p in parts):
        return turn
    texts, calls, results = [], [], []
    for part in parts:
        kind = part.get("type") or (None if "text" in part else next(iter(part), None))
        if kind in TEXT_PARTS:
            texts.append(str(part.get("text", "")))
        elif kind in _CALLS:
            calls.append(part.get(kind, part))
        elif kind in _RESULTS:
            results.append(as_text(part.get("content", part.get(kind))))
        else:
            left_out[str(kind)] += 1
    if results and not texts:
        return {"role": "tool", "content": "\n".join(results)}
    left_out.update(["tool_result"] * len(results))
    return {**turn, "content": "\n".join(texts), **({"tool_calls": calls} if calls else {})}
