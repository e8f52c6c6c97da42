"""CSV and xlsx as rows of text, whose cells never run as formulas."""

from __future__ import annotations

import csv
import datetime
import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from fissure._files.text import LARGEST_FILE, MEGABYTE, read_bytes, read_data
from fissure._types.errors import InputError, suggest
from fissure._types.numbers import StoredNumber
from fissure._types.records import as_text

# Office's own escape, `_x001B_`, for what XML cannot hold and what readers would alter.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufeff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})"
)
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_FORMULA = re.compile(r"'*(\s*[=+\-@]|\t)")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]{1,3}(\d+)"')
HEADER_WITHIN = 30
# Decoded text never holds half a surrogate pair, so this delimiter splits nothing.
_WHOLE_LINE = "\ud800"
Grid = list[tuple[int, list[str]]]
LARGEST_UNPACKED = 200 * MEGABYTE
_LONGEST_CELL = 32_767


def cell_text(value: Any) -> str:
    """Any value as the text of one cell."""
    if isinstance(value, dict | list | tuple):
        value = as_text(value)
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


def read_delimited(
    path: Path, fit: Callable[[list[str]], int], *, encoding: str | None, delimiter: str | None
) -> Grid:
    """The rows that hold something, split at the delimiter that gives the best header."""
    text = read_data(path, encoding=encoding)
    csv.field_size_limit(max(csv.field_size_limit(), LARGEST_FILE))
    if declared := re.match(r'"?sep=(.)"?(?=\n)', text, re.IGNORECASE):
        text, delimiter = text[declared.end() :], delimiter or declared[1]
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"{path}: `delimiter` is one character or `tab`, not {delimiter!r}.")
    headers = [(mark, *row) for mark in delimiter or ",;\t|" for row in enumerate(_top(text, mark))]
    if not headers:
        return []
    delimiter, _, header = max(headers, key=lambda found: (fit(found[2]), -found[1]))
    if len(header) == 1:  # nothing had to be quoted, so a comma is part of the text
        delimiter = _WHOLE_LINE
    spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    try:
        return _rows(text, path, delimiter, spaced, quoted=True)
    except InputError:
        with suppress(InputError):  # spaces after a line's closing quote
            return _rows(re.sub(r'(?m)" +$', '"', text), path, delimiter, spaced, quoted=True)
        if delimiter != "\t":
            raise
        # Many programs write tab-separated text with no quoting at all.
        grid = _rows(text, path, delimiter, spaced, quoted=False)
        if any(len(cells) != len(header) for _, cells in grid):
            raise
        return grid


def _top(text: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    reader = csv.reader(io.StringIO(text[:200_000]), delimiter=delimiter)
    with suppress(csv.Error):
        rows.extend(islice((row for row in reader if "".join(row).strip()), HEADER_WITHIN))
    return rows


def _rows(text: str, path: Path, delimiter: str, spaced: bool, *, quoted: bool) -> Grid:
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        skipinitialspace=spaced,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
    )
    grid: Grid = []
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                grid.append((line, cells))
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path}, line {line}: a quote opens a cell and does not close at its end. Put the "
            'whole cell in quotes, and double each quote inside it ("").'
        ) from None
    return grid


def read_sheets(path: Path, sheet: str | None) -> dict[str, Grid]:
    """The named sheet, or every visible one, as numbered rows. Empty rows are left out."""
    import openpyxl

    data = read_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_UNPACKED:
                raise InputError(f"{path}: unpacks to over {LARGEST_UNPACKED // MEGABYTE} MB.")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            values, formulas = (
                openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=cached)
                for cached in (True, False)
            )
            names = [page.title for page in values.worksheets if page.sheet_state == "visible"]
            if sheet is not None:
                names = [n for n in values.sheetnames if n.strip().lower() == sheet.strip().lower()]
                if not names:
                    hint = suggest(sheet, values.sheetnames)
                    raise InputError(f"{path}: no sheet `{sheet}`. {hint}")
            return {name: _grid(values[name], formulas[name], path) for name in names}
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise
        raise InputError(
            f"{path}: not a readable xlsx workbook ({error}). "
            "Save it again as .xlsx with no password, or as CSV."
        ) from None


def _grid(values: Any, formulas: Any, path: Path) -> Grid:
    # The size that a sheet declares is often wrong.
    values.reset_dimensions()
    formulas.reset_dimensions()
    grid: Grid = []
    for number, (row, sources) in enumerate(zip(values.rows, formulas.rows, strict=True), 1):
        for cell, source in zip(row, sources, strict=True):
            if source.data_type == "f" and cell.value is None and cell.data_type != "str":
                raise InputError(
                    f"{path}, sheet {values.title}, cell {source.coordinate}: a formula with no "
                    "saved result. Save the file from a spreadsheet program, or make the cell text."
                )
        texts = [_shown(cell) for cell in row]
        if any(text.strip() for text in texts):
            grid.append((number, texts))
    _fill_merged(grid, values)
    return grid


def _fill_merged(grid: Grid, sheet: Any) -> None:
    """A cell that is merged down belongs to each of its rows, and only the first one stores it."""
    from openpyxl.utils import column_index_from_string

    # openpyxl reads merged ranges only when it loads every cell with its style.
    with sheet._get_source() as source:
        merged = _MERGED.findall(source.read())
    numbers = [number for number, _ in grid]
    for letters, first, last in merged:
        column = column_index_from_string(letters.decode())
        rows = grid[bisect_left(numbers, int(first)) : bisect_right(numbers, int(last))]
        # A heading that spans two rows is no value of the second.
        if rows and rows[0][0] == int(first) != numbers[0]:
            for _, cells in rows:
                cells += [""] * (column - len(cells))
                cells[column - 1] = rows[0][1][column - 1]


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return unescaped(value or "")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if not isinstance(value, int | float):
        return str(value)
    if value == int(value) and abs(value) < 1e18:
        padded = re.fullmatch("0+", cell.number_format or "")
        return str(int(value)).zfill(len(padded[0]) if padded else 0)
    return StoredNumber(f"{value:.15g}")


def workbook_bytes(rows: Iterable[Sequence[Any]], path: Path) -> bytes:
    """One sheet, whose first row is its header. Texts are typed as text, so none is a formula."""
    import openpyxl
    from openpyxl.utils import get_column_letter

    book = openpyxl.Workbook()
    page = book.worksheets[0]
    page.freeze_panes = "A2"
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            cell = page.cell(number, column)
            page.column_dimensions[get_column_letter(column)].width = 30
            if type(value) in (int, float) and abs(value) < 1e15:
                cell.value = value
            elif text := cell_text(value):
                if len(text) > _LONGEST_CELL:
                    raise InputError(
                        f"{path}, row {number}: a cell holds at most {_LONGEST_CELL:,} "
                        "characters. Write a .csv file instead."
                    )
                cell.value, cell.data_type, cell.number_format = text, "s", "@"
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()
