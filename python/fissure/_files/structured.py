"""YAML, JSON and JSON Lines, within limits, and with the places that errors need.

How YAML is read:

- `value: no`, `0123`, `1.10`, `12:30`, `2024-01-02`: the text as typed.
- a number where a text is wanted: the text as typed.
- `yes`, `no`, `on`, `off` for a switch: true or false.
- the same in free-form JSON, such as `body`: refused: write `false` or `"no"`.
- `{{input}}` with no quotes, or `${NAME}` with none inside `{…}`: refused: add quotes.
- `order #123` with no quotes: refused, since YAML would drop `#123`.
- `2,000` or `2.000` for a count: refused.
- a tab for indentation, curly quotes around a value, a key set twice, an unknown key: refused.
"""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from fissure._files.text import MEGABYTE, read_data
from fissure._types.errors import InputError
from fissure._types.records import from_json

LARGEST_YAML = 10 * MEGABYTE
DEEPEST = 64
MOST_ALIASED_VALUES = 100_000
_TOO_DEEP = f"nested deeper than the limit of {DEEPEST} levels."

# YAML 1.2 less its octals, so that `no`, `0123`, `12:30` and dates all stay text.
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,99})")
_FLOAT = re.compile(r"-?((0|[1-9][0-9]{0,99})(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
# In `order #123`, YAML would drop the number.
_NUMBER_SIGN = re.compile(r" #[0-9]")
_CORE_TAGS = {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")
}
_HINTS = (
    (r"^ *\t", "Indent with spaces, not tabs."),
    (r"[“”„‘’]", 'Use straight quotes ("), not curly ones.'),
    (r"^ *\xa0|:\xa0", "Replace the no-break spaces with plain ones."),
    (r"""(:|-|,|\[)\s+[^"']*(\{\{|\$\{)""", "Put quotes around a value with {{…}} or ${…}."),
    (r'".*\\', "Put a value with backslashes in single quotes."),
    (r": .*: |: [*@`%]", "Put quotes around a value that holds `: ` or starts with a symbol."),
)
_ANY_HINT = "Check the indentation (line up the keys of one entry), brackets and quotes."
_JSON_HINTS = (
    ("“”„‘’'", " Use straight double quotes."),
    ("/#", " JSON has no comments."),
    ("]}", " Is there a comma too many before this bracket?"),
)
# A text in quotes, and the space before a next one.
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(\s+(?=['"]))?""", re.DOTALL)
_LONGEST_CELL = 2_000_000


class Placed:
    """By key or index, `lines` has each value's line, and `written` how a bare scalar was typed."""

    def __init__(self) -> None:
        self.lines: dict[Any, int] = {}
        self.written: dict[Any, str] = {}


class PlacedDict(Placed, dict[str, Any]):
    """A YAML mapping."""


class PlacedList(Placed, list[Any]):
    """A YAML sequence."""


def read_yaml(path: str | Path, *, encoding: str | None = None) -> Any:
    """The file's one document, made of `PlacedDict`, `PlacedList` and scalars. Keys are texts."""
    text = read_data(path, encoding=encoding, limit=LARGEST_YAML)
    if odd := re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text):
        line = text.count("\n", 0, odd.start()) + 1
        raise InputError(f"{path}, line {line}: YAML cannot hold the character {odd[0]!r}.")
    # YAML would take the key and its value for one text.
    if odd := re.search(r"(?m)^[ -]*\w+:\xa0", text):
        line = text.count("\n", 0, odd.start()) + 1
        raise InputError(f"{path}, line {line}: a no-break space follows `:`. Type a plain one.")
    events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    try:
        return _Builder(events, str(path), text.split("\n")).document()
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the line, which may hold a secret.
        marks: list[Any] = [error.problem_mark, error.context_mark]
        at = [mark.line for mark in marks if mark] or [0]
        if "nesting" in str(error.problem):  # libyaml's own limit, met while it looks ahead
            raise InputError(f"{path}, line {at[0] + 1}: {_TOO_DEEP}") from None
        lines = [line for number in at for line in text.split("\n")[number : number + 1]]
        hints = (hint for line in lines for sign, hint in _HINTS if re.search(sign, line[:500]))
        began = f" ({error.context} from line {at[-1] + 1})" if at[-1] != at[0] else ""
        hint = next(hints, _ANY_HINT)
        problem = f"not valid YAML: {error.problem}{began}. {hint}"
        raise InputError(f"{path}, line {at[0] + 1}: {problem}") from None


class _Builder:
    """Builds from parser events, so that limits apply before the rest of the file is read."""

    def __init__(self, events: Iterator[Any], name: str, lines: list[str]) -> None:
        self._events, self._name, self._lines = events, name, lines
        self._anchors: dict[str, tuple[Any, str | None]] = {}
        self._aliased = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value, _ = self._value(event, 0)
                if found is not None and value is not None:
                    raise self._error(event, "a second document starts here. Remove the `---`.")
                found = found if value is None else value
        return found

    def _error(self, event: Any, cause: str) -> InputError:
        return InputError(f"{self._name}, line {event.start_mark.line + 1}: {cause}")

    def _value(self, event: Any, depth: int) -> tuple[Any, str | None]:
        """The value that starts at `event` and, for an unquoted scalar, its text."""
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if depth > DEEPEST:
            raise self._error(event, _TOO_DEEP)
        if event.tag and event.tag not in _CORE_TAGS:
            raise self._error(event, "tags are not read. Put quotes around a text with `!` first.")
        value: Any
        written = None
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(event, depth)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = PlacedList()
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                value.append(self._placed(value, len(value), item, item, depth))
        elif event.style or (event.tag or "").endswith("str"):
            value = event.value
        else:
            value, written = bare_scalar(event.value), event.value
            end = event.end_mark
            source = self._lines[end.line] if end.line < len(self._lines) else ""
            if isinstance(value, str) and _NUMBER_SIGN.match(source, end.column):
                raise self._error(event, "` #` starts a comment. Put quotes around the text.")
        if event.anchor:
            self._anchors[event.anchor] = value, written
        return value, written

    def _alias(self, event: Any, depth: int) -> tuple[Any, str | None]:
        if event.anchor not in self._anchors:
            advice = "Put quotes around a text with `*` first."
            raise self._error(event, f"this alias has no anchor before it. {advice}")
        value, written = self._anchors[event.anchor]
        sizes = _level_sizes(value)
        self._aliased += sum(sizes)
        if self._aliased > MOST_ALIASED_VALUES:
            raise self._error(event, f"aliases repeat over {MOST_ALIASED_VALUES:,} values.")
        if depth + len(sizes) - 1 > DEEPEST:
            raise self._error(event, _TOO_DEEP)
        return value, written

    def _placed(self, parent: Placed, key: Any, at: Any, event: Any, depth: int) -> Any:
        value, written = self._value(event, depth + 1)
        parent.lines[key] = at.start_mark.line + 1
        if written is not None:
            parent.written[key] = written
        return value

    def _mapping(self, start: Any, depth: int) -> PlacedDict:
        mapping = PlacedDict()
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, 'put quotes around a template, as in "{{input}}".')
            if (key := event.value) in mapping:
                raise self._error(event, f"`{key}` is already set on line {mapping.lines[key]}.")
            mapping[key] = self._placed(mapping, key, event, next(self._events), depth)
        merged = mapping.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, PlacedDict):
                raise self._error(start, "`<<` merges a mapping, or a list of them.")
            for key in [key for key in other if key not in mapping]:
                mapping[key], mapping.lines[key] = other[key], other.lines[key]
                if key in other.written:
                    mapping.written[key] = other.written[key]
        return mapping


def bare_scalar(text: str) -> Any:
    """What `text` means in YAML when it has no quotes."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


def read_json(path: str | Path) -> Any:
    return parse_json(read_data(path), str(path))


def read_json_items(path: str | Path, *, encoding: str | None = None) -> list[tuple[int, Any]]:
    """Each value of JSON Lines, or each item of the file's one array, with its first line."""
    text = read_data(path, encoding=encoding)
    values = _json_values(text, str(path), 0)
    if len(values) == 1 and isinstance(values[0][1], list):
        return _json_values(text.rstrip()[:-1], str(path), text.index("[") + 1)
    return values


def parse_json(text: str, name: str) -> Any:
    """The one JSON value in `text`. Errors begin with `name`."""
    values = _json_values(text, name, 0)
    if len(values) != 1:
        raise InputError(f"{name}: expected one JSON value, and found {len(values)}.")
    return values[0][1]


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"the key `{key}` occurs twice in one object")
        mapping[key] = value
    return mapping


_decoder = json.JSONDecoder(object_pairs_hook=_distinct_keys)
_NEXT_VALUE = re.compile(r"[^\s,]")


def _json_values(text: str, name: str, end: int) -> list[tuple[int, Any]]:
    values: list[tuple[int, Any]] = []
    line, counted = 1, 0
    while start := _NEXT_VALUE.search(text, end):
        line += text.count("\n", counted, start.start())
        counted = start.start()
        try:
            value, end = _decoder.raw_decode(text, counted)
            if len(_level_sizes(value)) - 1 > DEEPEST:
                raise RecursionError
        except json.JSONDecodeError as error:
            began = f" (in the value that starts on line {line})" if error.lineno != line else ""
            found = text[error.pos : error.pos + 1] or " "
            hint = next((hint for signs, hint in _JSON_HINTS if found in signs), "")
            raise InputError(
                f"{name}, line {error.lineno}, column {error.colno}: not valid JSON: "
                f"{error.msg.removesuffix(' at')}{began}.{hint}"
            ) from None
        except RecursionError:
            raise InputError(f"{name}, line {line}: {_TOO_DEEP}") from None
        except ValueError as error:
            raise InputError(f"{name}, line {line}: {error}.") from None
        values.append((line, value))
    return values


def _level_sizes(value: Any) -> list[int]:
    """How many values stand at each depth, from the value itself down."""
    sizes, level = [], [value]
    while level:
        sizes.append(len(level))
        nested = (item for item in level if isinstance(item, dict | list))
        level = [v for item in nested for v in (item.values() if isinstance(item, dict) else item)]
    return sizes


def structure_in(cell: str) -> Any:
    """What a table's cell holds in JSON, or as pandas and numpy print it. None if it is neither."""
    if (value := from_json(cell)) is not None or len(cell) > _LONGEST_CELL:
        return value
    # numpy puts no commas between items, and Python would join them into one text.
    spaced = _QUOTED.sub(lambda text: text[1] + ", " * bool(text[2]), cell.strip())
    try:
        value = ast.literal_eval(spaced)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None
    return value if isinstance(value, list | dict) else None
