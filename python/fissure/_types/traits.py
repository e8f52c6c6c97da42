"""Finding the endpoints that a plugin holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, is_dataclass

from fissure._types.endpoints import Limits


def endpoints_in(plugin: object) -> list[Limits]:
    """Every endpoint reachable through dataclass fields and containers, each once."""
    found: list[Limits] = []
    seen: set[int] = set()
    waiting = [plugin]
    while waiting:
        item = waiting.pop(0)
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, Limits):
            found.append(item)
        if is_dataclass(item) and not isinstance(item, type):
            waiting += (getattr(item, field.name, None) for field in fields(item))
        elif isinstance(item, Mapping):
            waiting += item.values()
        elif isinstance(item, list | tuple):
            waiting += item
    return found
