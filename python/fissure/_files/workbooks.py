"""xlsx workbooks as rows of text."""

from __future__ import annotations

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fissure._files.cells import cell_text, unescaped
from fissure._files.text import MEGABYTE, read_bytes
from fissure._types.errors import InputError, suggest

Grid = list[tuple[int, list[str]]]
LARGEST_UNPACKED = 200 * MEGABYTE
_LONGEST_CELL = 32_767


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
    return grid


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
    return f"{value:.15g}"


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
