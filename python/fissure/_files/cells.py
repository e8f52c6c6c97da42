"""Lists and mappings that a table holds in one cell."""

from __future__ import annotations

import ast
import re
from typing import Any

from fissure._types.records import from_json

_TEXT = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)
_LONGEST = 2_000_000


def structure_in(cell: str) -> Any:
    """What a cell holds in JSON, or as pandas and numpy print it. None if it is neither."""
    if (value := from_json(cell)) is not None or len(cell) > _LONGEST:
        return value
    # numpy puts no commas between items, and Python would join them into one text.
    spaced = re.sub(
        rf"({_TEXT.pattern})(\s+(?=['\"]))?", _with_comma, cell.strip(), flags=re.DOTALL
    )
    try:
        value = ast.literal_eval(spaced)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None
    return value if isinstance(value, list | dict) else None


def _with_comma(match: re.Match[str]) -> str:
    return match[1] + ", " * bool(match[2])
