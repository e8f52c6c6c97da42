"""JMESPath, by which a config names a part of a reply."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from fissure._types.errors import InputError


@lru_cache(maxsize=256)
def compile_path(path: str, key: str = "field") -> Any:
    import jmespath

    try:
        return jmespath.compile(path)
    except jmespath.exceptions.JMESPathError as error:
        hint = "\nLeave out the `$.`." if path.startswith("$") else ""
        raise InputError(
            f"`{key}: {path}` is not JMESPath, such as data.items[0].id. {error}{hint}"
        ) from None


def search(path: str, data: Any) -> Any:
    """Raises ValueError where a function of the path meets a value of the wrong type."""
    return None if data is None else compile_path(path).search(data)
