"""Values that must reach no file, log or screen."""

from __future__ import annotations

import json
from urllib.parse import quote, quote_plus

# Shorter values are placeholders ("none", "EMPTY"), and masking them would mangle replies.
_SHORTEST = 6
_forms: list[str] = []


def keep_secret(value: str) -> None:
    """Masks `value` from now on, also as it looks inside JSON or a URL."""
    if len(value) >= _SHORTEST:
        in_json = json.dumps(value)[1:-1]
        forms = {value, in_json, json.dumps(in_json)[1:-1], in_json.replace("/", "\\/")}
        forms |= {quote(value, safe=""), quote_plus(value)}
        _forms[:] = sorted(forms.union(_forms), key=len, reverse=True)


def redact(text: str) -> str:
    """`text` with every known secret masked."""
    for form in _forms:
        text = text.replace(form, "[secret]")
    return text
