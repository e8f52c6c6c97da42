"""CSV and its relatives as rows of text: finding the delimiter, and reading with it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from fissure._files.text import LARGEST_FILE, read_data
from fissure._files.workbooks import Grid
from fissure._types.errors import InputError

HEADER_WITHIN = 30
# Decoded text never holds half a surrogate pair, so this delimiter splits nothing.
_WHOLE_LINE = "\ud800"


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
    headers = [(mark, row) for mark in delimiter or ",;\t|" for row in _top(text, mark)]
    if not headers:
        return []
    delimiter, header = max(headers, key=lambda found: fit(found[1]))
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
