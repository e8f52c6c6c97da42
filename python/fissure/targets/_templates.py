"""`{{placeholders}}` in a request.

A template is split once, when the target is made. Values are put into the parsed structure and are
never scanned, so braces, quotes and newlines in a seed stay text.
"""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from fissure._chat.wire import as_text, chat_messages
from fissure._types.cases import Case
from fissure._types.errors import CallError, InputError, suggest
from fissure._types.messages import Audio

_PLACEHOLDER = re.compile(r"\\(\{\{)|\{\{\s*([^{}]*?)\s*\}\}")
FIELD, CAPTURED = "seed.fields.", "conversation."
ABSENT: Any = object()
"""A value that the conversation has not given yet. The key that holds it is left out."""


def sound_of(case: Case) -> Audio:
    if case.audio is None or case.audio.data is None:
        raise CallError(f"the request needs audio, and seed `{case.seed.id}` has none", acted=False)
    return case.audio


def _documents(case: Case) -> list[Any]:
    """In the form that the seed gave them: texts, or objects."""
    if any(document.id is not None or document.fields for document in case.seed.documents):
        return [{**d.fields, "id": d.id, "text": d.text} for d in case.documents]
    return [document.text for document in case.documents]


_VALUES: dict[str, Callable[[Case], Any]] = {
    "input": lambda case: case.text,
    "messages": lambda case: chat_messages(case.messages),
    "documents": _documents,
    "seed.id": lambda case: case.seed.id,
    "case_id": lambda case: case.conversation and case.conversation.id,
    "user_id": lambda case: case.conversation and case.conversation.user,
    "audio": sound_of,
    "audio_base64": lambda case: b64encode(sound_of(case).data or b"").decode(),
}


def _value(name: str, case: Case) -> Any:
    if name in _VALUES:
        return _VALUES[name](case)
    if name.startswith(CAPTURED):
        state = case.conversation.state if case.conversation else {}
        return state.get(name.removeprefix(CAPTURED), ABSENT)
    key = name.removeprefix(FIELD)
    if key not in case.seed.fields:
        hint = suggest(key, map(str, case.seed.fields))
        raise CallError(f"seed `{case.seed.id}` has no field `{key}`. {hint}", acted=False)
    return case.seed.fields[key]


@dataclass(frozen=True, slots=True)
class Text:
    """A string of a template: literal parts, with one placeholder between each two."""

    literals: tuple[str, ...]
    names: tuple[str, ...]

    def fill(self, case: Case) -> Any:
        """A placeholder that stands alone keeps its type: a list stays a list."""
        if self.literals == ("", ""):
            return _value(self.names[0], case)
        return self.join(case, lambda text: text)

    def join(self, case: Case, escape: Callable[[str], str]) -> Any:
        parts = [self.literals[0]]
        for name, literal in zip(self.names, self.literals[1:], strict=True):
            value = _value(name, case)
            if value is ABSENT:
                return ABSENT
            if name == "documents":
                value = "\n\n".join(document.text for document in case.documents)
            parts += (escape(flat(value)), literal)
        return "".join(parts)


def flat(value: Any) -> str:
    """A value where only text fits."""
    return "" if value is None else as_text(value)


def split(text: str, where: str) -> Text:
    literals, names, at = [""], [], 0
    for match in _PLACEHOLDER.finditer(text):
        literals[-1] += text[at : match.start()] + (match[1] or "")
        at = match.end()
        if match[1]:
            continue
        name = match[2]
        if name not in _VALUES and (not name.startswith((FIELD, CAPTURED)) or name.endswith(".")):
            hint = suggest(name, [*_VALUES, f"{FIELD}NAME", f"{CAPTURED}NAME"])
            raise InputError(f"`{where}`: no placeholder `{{{{{name}}}}}`. {hint}")
        names.append(name)
        literals.append("")
    literals[-1] += text[at:]
    return Text(tuple(literals), tuple(names))


class Template:
    """Any JSON-like structure whose strings may hold placeholders. `names` lists them."""

    def __init__(self, structure: Any, where: str) -> None:
        self.names: set[str] = set()
        self._root = self._parse(structure, where)

    def fill(self, case: Case) -> Any:
        return _fill(self._root, case)

    def _parse(self, node: Any, where: str) -> Any:
        if isinstance(node, str):
            text = split(node, where)
            if "audio" in text.names and text.literals != ("", ""):
                raise InputError(f"`{where}`: {{{{audio}}}} is a file, and must stand alone.")
            self.names.update(text.names)
            return text if text.names else text.literals[0]
        if isinstance(node, Mapping):
            if any("{{" in str(key) for key in node):
                raise InputError(f"`{where}`: placeholders go in values, not in keys.")
            return {str(key): self._parse(item, f"{where}.{key}") for key, item in node.items()}
        if isinstance(node, list | tuple):
            return [self._parse(item, f"{where}[{place}]") for place, item in enumerate(node)]
        return node


def _fill(node: Any, case: Case) -> Any:
    if isinstance(node, Text):
        return node.fill(case)
    if isinstance(node, dict):
        return {k: value for k, item in node.items() if (value := _fill(item, case)) is not ABSENT}
    if isinstance(node, list):
        return [value for item in node if (value := _fill(item, case)) is not ABSENT]
    return node
