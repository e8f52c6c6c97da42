"""A JMESPath into a response, whose errors say what is there instead."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from fissure._types.errors import CallError
from fissure._types.records import as_text, compile_path
from fissure._types.secrets import excerpt


class JsonPath:
    """`where` is its config key. A protocol's own is `built_in`, and finds nothing in odd data."""

    def __init__(self, expression: str, where: str, built_in: bool = False) -> None:
        self._name = f"`{where}`" if built_in else f"`{where}: {expression}`"
        self._compiled, self._built_in = compile_path(expression, where), built_in
        # `type == 'text' && delta` is false for every other event, and that is no value.
        self._filters = built_in or "&&" in expression

    def find(self, data: Any) -> Any:
        try:
            found = self._compiled.search(data)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            if self._built_in:
                return None
            raise CallError(f"{self._name} fails on the reply: {excerpt(str(error))}") from None
        return (
            None
            if (self._filters and found is False) or (self._built_in and found == [])
            else found
        )

    def missing(self, values: Sequence[Any], advice: str = "") -> CallError:
        keys = dict.fromkeys(key for value in values for key in _keys(value, "", 4))
        found = f"Keys found: {', '.join(keys)}" if keys else f"It holds: {as_text(values)[1:-1]}"
        return CallError(f"{self._name} finds nothing in the reply. {advice}{excerpt(found, 400)}")


def _keys(value: Any, path: str, depth: int) -> list[str]:
    if depth and isinstance(value, Mapping) and value:
        steps = ((f"{path}.{key}".removeprefix("."), item) for key, item in value.items())
        return [key for step, item in steps for key in _keys(item, step, depth - 1)]
    if depth and isinstance(value, list) and value:
        return _keys(value[0], f"{path}[0]", depth - 1)
    return [f"{path} (null)" if value is None else path] if path else []
