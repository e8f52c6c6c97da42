"""A table of labels, with its columns mapped to the parts that they play."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fissure._files.tables import MissingColumn, Row, column_key, read_table
from fissure._types.errors import InputError, suggest

PARTS = (
    "label", "id", "rule", "judge", "input", "reply", "documents", "tool_calls", "history",
    "fields", "verdict", "score", "group", "split", "picked",
    "winner", "swapped", "output_1", "output_2",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Columns:
    """How to read a table.

    `names` maps a part to the column that plays it, where that is not the part's own name. `by`
    names the columns to slice by. In both, `a+b` stands for two columns together. `where` holds
    conditions such as `split=test` or `split!=test`. `join` is a table with more columns for each
    id, and `failure` the label that means a failure, where labels are not `pass` and `fail`.
    """

    names: Mapping[str, str] = field(default_factory=dict)
    by: Sequence[str] = ()
    where: Sequence[str] = ()
    join: Path | None = None
    failure: str | None = None

    def __post_init__(self) -> None:
        for part in self.names:
            if part not in PARTS:
                raise InputError(f"--column: no part `{part}`. {suggest(part, PARTS)}")
        for condition in self.where:
            if "=" not in condition:
                raise InputError(f"--where {condition}: write COLUMN=VALUE or COLUMN!=VALUE.")

    def name(self, part: str) -> str:
        return self.names.get(part, part)


class Cells:
    """One row, read by part."""

    def __init__(self, row: Row, columns: Columns) -> None:
        self.row, self.place, self._columns = row, row.place, columns
        self._by_key = {column_key(name): value for name, value in row.items()}

    def has(self, part: str) -> bool:
        return self.has_column(self._columns.name(part))

    def has_column(self, name: str) -> bool:
        return all(key in self._by_key for key in self._keys(name))

    def value(self, part: str) -> Any:
        """The cell, with a JSON list or object parsed."""
        value = self._by_key.get(column_key(self._columns.name(part)))
        if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
            try:
                return json.loads(value)
            except (ValueError, RecursionError):
                return value
        return None if isinstance(value, str) and not value.strip() else value

    def text(self, part: str) -> str:
        return self.column(self._columns.name(part))

    def word(self, part: str) -> str:
        """The cell as a keyword: spaces and case do not count, and `1.0` is `1`."""
        return keyword(self.text(part))

    def column(self, name: str) -> str:
        values = (self._by_key.get(key) for key in self._keys(name))
        return " / ".join("" if value is None else str(value) for value in values)

    def fields(self) -> dict[str, Any]:
        """The cells that a judge may read as a seed's fields: never the label or a verdict."""
        hidden = ("label", "verdict", "score", "picked", "fields")
        used = {key for part in hidden for key in self._keys(self._columns.name(part))}
        return {name: value for name, value in self.row.items() if column_key(name) not in used}

    def slices(self) -> dict[str, str]:
        return {name: self.column(name).strip() for name in self._columns.by}

    def _keys(self, name: str) -> list[str]:
        whole = column_key(name)
        return [whole] if whole in self._by_key else [column_key(n) for n in name.split("+")]


def keyword(text: str) -> str:
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return "_".join(words).removesuffix(".0").removesuffix(".")


def read_cells(paths: Sequence[Path], columns: Columns) -> list[Cells]:
    """The rows of the tables that meet the conditions. Every column that is named must exist."""
    extra = _by_id(columns.join, columns) if columns.join else None
    label = columns.name("label")
    label_joined = any(Cells(row, columns).has("label") for row in (extra or {}).values())
    conditions = [condition.partition("=") for condition in columns.where]
    named = [*columns.names.values(), *columns.by, *(c[0].removesuffix("!") for c in conditions)]
    rows: list[Cells] = []
    for path in paths:
        try:
            table = read_table(path, required=[columns.name("id") if label_joined else label])
        except MissingColumn as error:
            part = "id" if label_joined else "label"
            raise InputError(f"{error}\nChoose one with  --column {part}=NAME") from None
        read = [
            Cells(row if extra is None else _joined(row, extra, columns), columns) for row in table
        ]
        for name in named:
            if read and not any(cells.has_column(name) for cells in read):
                raise MissingColumn(str(path), name, list(read[0].row))
        rows += read
    kept = [
        cells
        for cells in rows
        if all(
            (keyword(cells.column(name.removesuffix("!"))) == keyword(value)) != name.endswith("!")
            for name, _, value in conditions
        )
    ]
    if not kept:
        cause = f"no row meets {' and '.join(columns.where)}" if rows else "there are no rows"
        raise InputError(f"{paths[0]}: {cause}.")
    return kept


def _by_id(path: Path, columns: Columns) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for row in read_table(path, required=[columns.name("id")]):
        key = Cells(row, columns).text("id").strip()
        if rows.setdefault(key, row) is not row:
            raise InputError(f"{row.place}: the id `{key}` is on line {rows[key].line} too.")
    return rows


def _joined(row: Row, extra: Mapping[str, Row], columns: Columns) -> Row:
    key = Cells(row, columns).text("id").strip()
    if key not in extra:
        raise InputError(f"{row.place}: {columns.join} has no row with the id `{key}`.")
    return Row([*extra[key].items(), *row.items()], row.line, row.place)


def refuse_repeats(keyed: Sequence[tuple[object, str, str]]) -> None:
    """Takes (subject, id, place). A row that is counted twice makes intervals too narrow."""
    places: dict[tuple[object, str], int] = {}
    for at, (subject, row_id, place) in enumerate(keyed):
        if (first := places.setdefault((subject, row_id), at)) != at:
            raise InputError(
                f"{place}: the id `{row_id}` is at {keyed[first][2]} too. Remove one or, if they "
                "come from different judges or prompts, say so:  --column judge=NAME+NAME"
            )
