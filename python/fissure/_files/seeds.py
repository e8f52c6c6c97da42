"""Seeds from a file or a list: columns mapped, twins merged, and the text left exactly as it is.

Seed text is exact: nothing is trimmed or normalised, except that line ends become `\\n`.

What a file may hold, and what comes of it:

- Any encoding that `read_text` knows: read.
- Title rows (the header must be within the first 30), empty rows, a repeated header, `sep=;`, a
  code fence around it all: skipped.
- Commas with no quotes in a one-column file: part of the text.
- Seeds that are the same in all but their id: merged, with a warning.
- One id on two different seeds: an error that names both lines.
- A row with an empty `input`, more cells than the header, or an unclosed quote: an error.
- A seed whose messages have over 1,000,000 characters, or a file over 100 MB: an error.

Other tools' files:

- a fine-tuning set (OpenAI, ShareGPT, Gemini): the turns up to the user's last. The assistant's
  closing answer becomes the field `answer`, and the names of its tool calls `expected_tools`. Parts
  that are not text are left out.
- a RAGAS table: `user_input` is the input. Map `documents` if you want its contexts sent.
- promptfoo tests, as CSV or YAML: a seed for each test. If it has several variables, name the
  message with `input`.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fissure._files.promptfoo import Entries, as_seeds, is_promptfoo
from fissure._files.structured import parse_json, structure_in
from fissure._files.tables import JSON, YAML, MissingColumn, column_key, read_records, read_table
from fissure._files.text import read_data, read_text
from fissure._files.transcripts.parts import split_reasoning
from fissure._files.transcripts.turns import messages_of
from fissure._types.cases import Message, Seed
from fissure._types.conditions import is_left_out
from fissure._types.drafts import CustomerOperator
from fissure._types.edits import KNOWS
from fissure._types.errors import InputError, errors_at, suggest
from fissure._types.languages.questions import WANTS
from fissure._types.records import dump

_PLAIN = ("", ".txt", ".text")
_CONTENT = ("input", "messages", "audio")
_PARTS = (*_CONTENT, "id", "documents", "fields")
# What RAGAS, ShareGPT, Gemini and older fine-tuning sets call the user's side.
_OTHER_NAMES = {
    "user_input": "input",
    "conversations": "messages",
    "contents": "messages",
    "prompt": "input",
}
_LIKE_JSON = re.compile(r"""\s*(?:\[\s*["'{\]]|\{\s*["'])""")
_MOST_TWINS_LISTED = 5
# The search keeps about 200 bytes for each character that it may edit.
LONGEST_SEED = 1_000_000


@dataclass(frozen=True, slots=True, kw_only=True)
class SeedFile:
    """A file of seeds. `input`, `id`, `messages`, `documents` and `audio` name its columns."""

    path: Path
    input: str | None = None
    id: str | None = None
    messages: str | None = None
    documents: str | None = None
    audio: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None

    @property
    def mapped(self) -> dict[str, str]:
        return {part: name for part in _PARTS if (name := getattr(self, part, None))}


def read_seeds(source: SeedFile) -> tuple[list[Seed], list[str]]:
    """The file's seeds, and warnings about them."""
    path, mapped = source.path, source.mapped
    entries: Entries
    if path.suffix.lower() in JSON + YAML and source.sheet is None:
        entries = [(f"line {line}", item) for line, item in read_records(path, source.encoding)]
    elif path.suffix.lower() in _PLAIN and (lines := _plain_lines(source)) is not None:
        entries = lines
    else:
        entries = _table_entries(source)
    notes: list[str] = []
    if is_promptfoo(entries):
        entries, notes = as_seeds(entries, str(path), source.input or source.messages)
    keys = {column_key(str(key)): key for _, r in entries if isinstance(r, Mapping) for key in r}
    for part, name in mapped.items():
        if keys and column_key(name) not in keys and part != "input":
            hint = suggest(name, map(str, keys.values()))
            raise InputError(f"{path}: no row has `{name}`, which `{part}` names. {hint}")
    seeds, warnings = collect_seeds(entries, str(path), path.parent, mapped)
    return seeds, [*notes, *warnings]


def _plain_lines(source: SeedFile) -> list[tuple[str, str]] | None:
    """One seed a line, or None if the file is a table, as a spreadsheet's "text" export is."""
    if source.mapped or source.delimiter or source.sheet:
        return None
    text = read_data(source.path, encoding=source.encoding)
    lines = [(f"line {at}", line) for at, line in enumerate(text.split("\n"), 1) if line.strip()]
    first = lines[0][1] if lines else ""
    if column_key(first) == "input":
        return lines[1:]
    is_header = any("input" in map(column_key, first.split(mark)) for mark in "\t,;")
    return None if is_header else lines


def _table_entries(source: SeedFile, other: str = "") -> Entries:
    """`other` is a column by which another tool's table is known."""
    mapped = source.mapped
    names_content = not mapped.keys().isdisjoint(_CONTENT)
    try:
        rows = read_table(
            source.path,
            required=list(mapped.values()),
            any_of=() if names_content else (other,) if other else _CONTENT,
            sheet=source.sheet,
            encoding=source.encoding,
            delimiter=source.delimiter,
            verbatim=True,
        )
    except MissingColumn as error:
        known = (n for n in error.found if column_key(n) in _OTHER_NAMES or n.startswith("__exp"))
        if not (other or names_content) and (other := next(known, "")):
            return _table_entries(source, other)
        # With no column to go by, another tool's header may have been split at the wrong mark.
        for mark in "" if other or names_content or source.delimiter else ";\t":
            with suppress(InputError):
                return _table_entries(replace(source, delimiter=mark))
        part = next((part for part, name in mapped.items() if name == error.wanted), "input")
        example = next((name for name in error.found if column_key(name) != "id"), "NAME")
        raise InputError(
            f"{error}\nChoose one with  seeds: {{path: {source.path.name}, {part}: {example}}}"
            "  or add a header row."
        ) from None
    return [(row.place.removeprefix(f"{source.path}, "), row) for row in rows]


def collect_seeds(
    entries: Iterable[tuple[str, Any]],
    origin: str,
    folder: Path,
    mapped: Mapping[str, str] | None = None,
    as_given: bool = False,
) -> tuple[list[Seed], list[str]]:
    """Seeds and warnings from (place, text or dict) pairs. Files are looked for in `folder`.

    With `as_given`, twins stay apart and a recording's name is left alone, since a harness refers
    to its seeds by id, and finds its own files.
    """
    placed: list[tuple[str, Seed]] = []
    left_out: Counter[str] = Counter()
    for place, value in entries:
        with errors_at(f"{origin}, {place}"):
            seed = _seed(value, folder, mapped or {}, as_given, left_out)
            if (length := sum(len(message.content) for message in seed.messages)) > LONGEST_SEED:
                raise InputError(
                    f"its messages have {length:,} characters, and the limit is {LONGEST_SEED:,}. "
                    "Shorten it, or give a long text as one of its `documents`."
                )
            placed.append((place, seed))
    if not placed:
        raise InputError(f"{origin}: no seeds. Give at least one input that the app handles well.")
    given_ids = {seed.id for _, seed in placed}
    seeds: list[Seed] = []
    twins: list[str] = []
    by_id: dict[str, tuple[str, object]] = {}
    by_content: dict[object, str] = {}
    for number, (place, seed) in enumerate(placed, 1):
        if not seed.id:
            free = f"row-{number}" if str(number) in given_ids else str(number)
            seed = replace(seed, id=free)
        fields = sorted(seed.fields.items(), key=lambda item: str(item[0]))
        content = (dump((seed.messages, seed.documents, fields)), seed.audio)
        first, first_content = by_id.setdefault(seed.id, (place, content))
        if first_content != content or (as_given and first != place):
            raise InputError(f"{origin}: {first} and {place} share the id `{seed.id}`.")
        if content in by_content and not as_given:
            twins.append(f"{place} repeats {by_content[content]}")
        else:
            by_content[content] = place
            seeds.append(seed)
    if len(twins) > _MOST_TWINS_LISTED:
        twins[_MOST_TWINS_LISTED:] = [f"and {len(twins) - _MOST_TWINS_LISTED} more"]
    warnings = [f"{origin}: identical seeds were merged ({'; '.join(twins)})."] * bool(twins)
    if listed := ", ".join(f"`{kind}` ({count})" for kind, count in left_out.items()):
        warnings.append(f"{origin}: parts of messages that are not text were left out: {listed}.")
    return seeds, warnings


def _seed(
    value: Any, folder: Path, mapped: Mapping[str, str], as_given: bool, left_out: Counter[str]
) -> Seed:
    if isinstance(value, str | int | float | list | tuple):
        value, mapped = {"input": value}, {}
    if not isinstance(value, Mapping):
        return Seed.of(value)
    parts, fields = _split(value, mapped)
    if as_given and "input" in value and not mapped:  # A harness's `ID` is a field, as it is spelt.
        parts = {key: item for key, item in value.items() if key in _PARTS}
        fields = {key: item for key, item in value.items() if key not in _PARTS}
    others = (name for name in fields if column_key(name) in _OTHER_NAMES)
    if not parts.keys() & _CONTENT and (name := next(others, None)):
        parts[_OTHER_NAMES[column_key(name)]] = fields.pop(name)
    if not parts.keys() & _CONTENT:
        cause = f"no `input`. Found: {', '.join(map(str, value))}."
        if len(value) == 1 and hasattr(value, "written"):
            cause += " Put quotes around a text that holds `: `."
        raise InputError(cause)
    parts = {part: item for part, item in parts.items() if not is_left_out(item)}
    if not parts.keys() & _CONTENT:
        raise InputError(f"`{mapped.get('input', 'input')}` is empty. Fill it in, or remove it.")
    if isinstance(parts.get("input"), int | float):
        parts["input"] = json.dumps(parts["input"])
    for part in ("messages", "documents", "fields"):
        if isinstance(cell := parts.get(part), str) and _LIKE_JSON.match(cell):
            found = structure_in(cell)
            parts[part] = parse_json(cell, f"`{part}`") if found is None else found
    if isinstance(cell := parts.get("input"), str) and cell.startswith("[{'content': "):
        parts["input"] = structure_in(cell) or cell  # a conversation, as RAGAS writes it
    for part in ("input", "messages"):
        if isinstance(parts.get(part), list):
            parts[part], fields = _without_answer(parts[part], fields, left_out)
    if "id" in parts:
        parts["id"] = str(parts["id"]).strip()
    if isinstance(audio := parts.get("audio"), str | Path) and not as_given:
        parts["audio"] = str(_beside(folder, audio, "audio"))
    if isinstance(documents := parts.get("documents"), list | Mapping):
        listed = documents if isinstance(documents, list) else [documents]
        parts["documents"] = [_document(document, folder, as_given) for document in listed]
    nested = parts.get("fields", {})
    parts["fields"] = {**fields, **(nested if isinstance(nested, Mapping) else {"fields": nested})}
    try:
        return Seed.of(parts, "")
    except TypeError as error:
        raise InputError(f"not a seed: {error}.") from None


def _without_answer(
    given: list[Any], fields: dict[str, Any], left_out: Counter[str]
) -> tuple[list[Message], dict[str, Any]]:
    """What follows the user's last turn is what the app should do, and is never sent to it."""
    turns = messages_of(given, left_out)
    end = max((at for at, turn in enumerate(turns, 1) if turn.role == "user"), default=len(turns))
    if end == len(turns) or turns[-1].role != "assistant":
        return turns, fields
    answer = split_reasoning(turns[-1].content, must_open=True)[0]
    tools = [call.name for turn in turns[end:] for call in turn.tool_calls]
    found = {"expected_answer" if "answer" in fields else "answer": answer, "expected_tools": tools}
    return turns[:end], {name: value for name, value in found.items() if value} | fields


def _split(
    row: Mapping[str, Any], mapped: Mapping[str, str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The seed's own parts, and its other columns."""
    part_of = {part: part for part in _PARTS if part not in mapped}
    if "input" in mapped:
        part_of.pop("messages", None)
    part_of.update({column_key(name): part for part, name in mapped.items()})
    parts: dict[str, Any] = {}
    fields: dict[str, Any] = {}
    for name, item in row.items():
        part = part_of.get(column_key(str(name)))
        if part in parts:
            raise InputError(f"two columns are named `{mapped.get(part, part)}`. Rename one.")
        if part:
            parts[part] = item
        else:
            fields[str(name).strip()] = item
    if "input" in mapped and "input" not in parts:
        raise InputError(f"no `{mapped['input']}`. Found: {', '.join(map(str, row))}.")
    return parts, fields


def _beside(folder: Path, name: str | Path, what: str) -> Path:
    path = folder / str(name).strip().replace("\\", "/")
    try:
        if path.is_file():
            return path.resolve()
    except OSError:  # not even a possible name
        raise InputError(f"`{what}` must name a file.") from None
    raise InputError(f"the {what} file {path} does not exist.")


def _document(document: Any, folder: Path, as_given: bool) -> Any:
    """A document that has a `path` and no text of its own is read from that file."""
    if not isinstance(document, Mapping) or "path" not in document:
        return document
    is_a_label = as_given and not (folder / str(document["path"])).is_file()
    if is_a_label or document.keys() & {"text", "content", "page_content"}:
        return document
    text = read_text(_beside(folder, document["path"], "document"))
    return {"id": document["path"], **document, "text": text}


def respelled(seeds: Sequence[Seed], names: Iterable[str]) -> list[Seed]:
    """The seeds, with each field that differs from one of `names` by `column_key` renamed to it."""
    spellings: dict[str, list[str]] = {}
    for name in sorted(set(names)):
        spellings.setdefault(column_key(name), []).append(name)
    columns = {name for seed in seeds for name in seed.fields}
    renamed = {name: spellings.get(column_key(name), [name]) for name in columns}

    def fields_of(seed: Seed) -> dict[str, Any]:
        return {
            new: item
            for name, item in seed.fields.items()
            for new in (renamed[name] if {*renamed[name]} - {*seed.fields} else [name])
            if new == name or new not in seed.fields
        }

    return [replace(seed, fields=fields_of(seed)) for seed in seeds]


def as_customers(
    seeds: Sequence[Seed], named: Collection[str], operators: Sequence[object], max_turns: int
) -> list[Seed]:
    """Under `conversation`, gives a customer to each seed that `wants` or `knows` something.

    What it knows becomes a field too, where the config has `named` that.
    """
    if not any(isinstance(operator, CustomerOperator) for operator in operators):
        return list(seeds)

    def as_customer(seed: Seed) -> Seed:
        known = _known(seed)
        if seed.audio or (not known and is_left_out(seed.fields.get(WANTS))):
            return seed
        own = {name: value for name, value in known.items() if name in named}
        fields = {**own, **seed.fields, **({KNOWS: known} if known else {})}
        return replace(seed, fields=fields, max_turns=max_turns)

    return [as_customer(seed) for seed in respelled(seeds, (KNOWS, WANTS))]


def _known(seed: Seed) -> dict[str, Any]:
    """A cell holds JSON, or `name: value` on each line or between semicolons."""
    known = given = seed.fields.get(KNOWS)
    if is_left_out(given):
        return {}
    if isinstance(given, str) and (known := structure_in(given)) is None:
        pairs = [each.partition(":") for each in re.split(r"[;\n]", given) if each.strip()]
        is_whole = all(name.strip() and value.strip() for name, _, value in pairs)
        is_whole = is_whole and not given.lstrip().startswith(("{", "["))
        known = {name.strip(): value.strip() for name, _, value in pairs} if is_whole else None
    if not isinstance(known, Mapping):
        raise InputError(
            f"seed `{seed.id}`: `knows` names each fact, and this is {given!r:.80}. "
            'Write it as  {"booking number": "K7731", "email": "mia@example.com"}'
        )
    return {str(name): value for name, value in known.items()}
