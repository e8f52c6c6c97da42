"""Text in a spreadsheet cell: kept from running as a formula, and restored on reading."""

from __future__ import annotations

import json
import re
from typing import Any

# Office's own escape, `_x001B_`, for what XML cannot hold and what readers would alter.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufeff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})"
)
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_FORMULA = re.compile(r"'*(\s*[=+\-@]|\t)")


def cell_text(value: Any) -> str:
    """Any value as the text of one cell."""
    if isinstance(value, dict | list | tuple):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else _UNSAFE.sub(lambda m: f"_x{ord(m[0]):04X}_", str(value))


def unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text) if "_x" in text else text


def csv_cell(value: Any) -> str:
    """As `cell_text`, with an apostrophe before a text that a spreadsheet would evaluate."""
    text = cell_text(value)
    return f"'{text}" if _FORMULA.match(text) and not isinstance(value, int | float) else text


def from_csv_cell(text: str) -> str:
    """Undoes `csv_cell`."""
    return unescaped(text[1:] if text.startswith("'") and _FORMULA.match(text) else text)
