"""Tables with named columns, in any of the formats that people keep them in."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fissure._files.sheets import (
    HEADER_WITHIN,
    Grid,
    csv_cell,
    from_csv_cell,
    read_delimited,
    read_sheets,
    workbook_bytes,
)
from fissure._files.structured import PlacedList, read_json_items, read_yaml
from fissure._files.writing import write_file
from fissure._types.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm")
JSON = (".json", ".jsonl", ".ndjson")
YAML = (".yaml", ".yml")


class Row(dict[str, Any]):
    """One row by column name. `line` is where it starts, and `place` begins an error about it."""

    def __init__(self, cells: Iterable[tuple[str, Any]], line: int, place: str) -> None:
        super().__init__(cells)
        self.line, self.place = line, place


class MissingColumn(InputError):
    """A table lacks the `wanted` column. `found` lists those that it has."""

    def __init__(self, place: str, wanted: str, found: Sequence[str]) -> None:
        self.wanted, self.found = wanted, [name.strip()[:40] for name in found if name.strip()]
        listed = ", ".join(self.found[:20]) or "nothing"
        super().__init__(f"{place}: no `{wanted}` column. Found: {listed}.")


def column_key(name: str) -> str:
    """What is left of a column's name when case, spaces and separators do not count."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_\-\u200b\ufeff]+", "_", folded).strip('_"')


@dataclass(frozen=True, slots=True)
class _Columns:
    required: Sequence[str]
    any_of: Sequence[str]
    spelling: Mapping[str, str]

    def missing(self, names: Sequence[str]) -> list[str]:
        keys = {column_key(name) for name in names if len(name) < 500}
        missing = [name for name in self.required if column_key(name) not in keys]
        if self.any_of and keys.isdisjoint(map(column_key, self.any_of)):
            missing.append(self.any_of[0])
        return missing

    def fit(self, cells: Sequence[str]) -> int:
        """Highest for the header: it has the wanted names, and more cells than a title has."""
        return min(sum(bool(cell.strip()) for cell in cells), 2) - 3 * len(self.missing(cells))

    def named(self, names: Sequence[str], place: str) -> list[str]:
        """The names as they were asked for. None may be missing, or there twice."""
        if missing := self.missing(names):
            raise MissingColumn(place, missing[0], names)
        spelled = [self.spelling.get(column_key(name), name.strip()) for name in names]
        if twice := [name for name, count in Counter(spelled).items() if name and count > 1]:
            raise InputError(f"{place}: two columns are named `{twice[0]}`. Rename one.")
        return spelled


def read_table(
    path: str | Path,
    *,
    required: Sequence[str],
    optional: Sequence[str] = (),
    any_of: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    verbatim: bool = False,
) -> list[Row]:
    """The rows of a CSV, TSV, xlsx, JSON, JSON Lines or YAML file, told apart by its suffix.

    The table must have all of the `required` columns, and one of `any_of`. These and the `optional`
    ones are matched by `column_key`, and come back spelled as they were asked for. Title rows and
    empty rows are skipped. CSV and xlsx cells are always texts; the other formats keep their types,
    and their rows may lack a key. With `verbatim`, CSV cells keep the escapes of `write_table`.
    """
    path = Path(path)
    spelling = {column_key(name): name for name in (*optional, *any_of, *required)}
    columns = _Columns(required, any_of, spelling)
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        return _from_workbook(path, sheet, columns)
    if sheet is not None:
        raise InputError(f"{path}: only an xlsx workbook has a `sheet`.")
    if suffix in JSON + YAML:
        return _from_records(path, encoding, columns)
    grid = read_delimited(path, columns.fit, encoding=encoding, delimiter=delimiter)
    if not verbatim:
        grid = [(line, [from_csv_cell(cell) for cell in cells]) for line, cells in grid]
    return _from_grid(grid, f"{path}, line", columns, may_spill=True)


def _from_workbook(path: Path, sheet: str | None, columns: _Columns) -> list[Row]:
    sheets = {name: grid for name, grid in read_sheets(path, sheet).items() if grid}
    tops = {name: [cells for _, cells in grid[:HEADER_WITHIN]] for name, grid in sheets.items()}
    fitting = [name for name, top in tops.items() if not all(map(columns.missing, top))]
    if len(fitting) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(fitting)} all have the columns. "
            "Choose one with `sheet`, or keep only one."
        )
    name = next(iter(fitting or sheets), sheet or "1")
    return _from_grid(sheets.get(name, []), f"{path}, sheet {name}, row", columns, may_spill=False)


def _from_grid(grid: Grid, where: str, columns: _Columns, *, may_spill: bool) -> list[Row]:
    if not grid:
        raise InputError(f"{where} 1: the file is empty.")
    at = max(range(min(len(grid), HEADER_WITHIN)), key=lambda at: columns.fit(grid[at][1]))
    line, header = grid[at]
    names = columns.named(header, f"{where} {line}")
    rows = []
    for line, cells in grid[at + 1 :]:
        if cells == header and len(header) > 1:  # exports that were joined end to end
            continue
        if may_spill and "".join(cells[len(names) :]).strip():
            raise InputError(
                f"{where} {line}: {len(cells)} cells, but the header has {len(names)}. "
                "Put quotes around a text that holds the delimiter."
            )
        padded = cells + [""] * (len(names) - len(cells))
        named = ((name, cell) for name, cell in zip(names, padded, strict=False) if name)
        row = Row(named, line, f"{where} {line}")
        if "".join(row.values()).strip():
            rows.append(row)
    return rows


def read_records(path: Path, encoding: str | None = None) -> list[tuple[int, Any]]:
    """The items of a JSON, JSON Lines or YAML file, with their lines.

    A bare YAML scalar that would not read back as it was typed, such as `1.10`, stays a text.
    """
    if path.suffix.lower() in JSON:
        records = read_json_items(path, encoding=encoding)
    else:
        data = read_yaml(path, encoding=encoding)
        records = placed_items(data) if isinstance(data, list) else [(1, as_typed(data))]
    if len(records) == 1 and isinstance(wrapper := records[0][1], dict):
        if rows := _from_pandas(wrapper):
            return [(records[0][0], row) for row in rows]
        lists = [key for key in ("seeds", "rows", "data", "items") if key in wrapper]
        alone = {"input", "messages", "id"}.isdisjoint(wrapper)
        if alone and lists and isinstance(items := wrapper[lists[0]], list):
            return placed_items(items)
    return [(line, item) for line, item in records if item not in (None, {})]


def _from_pandas(table: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows of `DataFrame.to_json`, which by default writes a table column by column."""
    if table.keys() - {"index"} == {"columns", "data"} and isinstance(table["columns"], list):
        rows = table["data"] if isinstance(table["data"], list) else []
        return [dict(zip(table["columns"], row, strict=False)) for row in rows if type(row) is list]
    indexes = {tuple(each) if isinstance(each, dict) else () for each in table.values()}
    index = indexes.pop() if len(indexes) == 1 else ()
    if not all(key.isdigit() for key in index):
        return []
    return [{name: column[key] for name, column in table.items()} for key in index]


def placed_items(items: list[Any]) -> list[tuple[int, Any]]:
    """Each item with its line or, where lines are not known, its number."""
    lines = items.lines if isinstance(items, PlacedList) else {}
    return [(lines.get(at, at + 1), item) for at, item in enumerate(as_typed(items))]


def as_typed(value: Any) -> Any:
    """Puts back, in place, the text of each YAML number that parsing has respelled."""
    if hasattr(value, "written"):
        for key in value.keys() if isinstance(value, dict) else range(len(value)):
            item = as_typed(value[key])
            if isinstance(item, float) and str(item) != value.written[key]:
                value[key] = value.written[key]
    return value


def _from_records(path: Path, encoding: str | None, columns: _Columns) -> list[Row]:
    rows = []
    for line, record in read_records(path, encoding):
        place = f"{path}, line {line}"
        if not isinstance(record, dict):
            raise InputError(f"{place}: expected keys and values, not {type(record).__name__}.")
        names = columns.named(list(record), place)
        rows.append(Row(zip(names, record.values(), strict=True), line, place))
    return rows


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    """Rows as CSV in which no cell is a formula or holds a control character."""
    buffer = io.StringIO()
    # Quoting every cell keeps it whole in a spreadsheet that splits at semicolons or tabs.
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
    writer.writerows([csv_cell(value) for value in row] for row in rows)
    return buffer.getvalue()


def write_table(
    path: str | Path, rows: Iterable[Mapping[str, Any]], *, columns: Sequence[str] = ()
) -> None:
    """Writes xlsx if the suffix says so, and else CSV. `read_table` gives the texts back unchanged.

    `columns` come first, and give a table with no rows its header.
    """
    path, rows = Path(path), list(rows)
    if path.suffix.lower() in JSON + YAML:
        raise InputError(f"{path}: a table is written as .csv or .xlsx.")
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    grid: list[list[Any]] = [names, *([row.get(name) for name in names] for row in rows)]
    if path.suffix.lower() in WORKBOOKS:
        data = workbook_bytes(grid, path)
    else:
        data = csv_text(grid).encode("utf-8-sig")  # without the mark, Excel assumes a code page
    write_file(path, data)
