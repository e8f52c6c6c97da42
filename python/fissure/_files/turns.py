"""A chat's turns as other tools write them: LangChain, ShareGPT, Phoenix and Gemini."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "gpt", "chatgpt", "model", "bot", "agent"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation"), "tool"),
    "system": "system",
    "developer": "developer",
}
TEXT_PARTS = (None, "text", "input_text", "output_text")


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
