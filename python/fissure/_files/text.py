"""A file's bytes as text: size limit, encoding, byte-order mark and line ends."""

from __future__ import annotations

import re
from pathlib import Path

from fissure._types.errors import InputError, suggest

MEGABYTE = 2**20
LARGEST_FILE = 100 * MEGABYTE

_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1254", "cp1257", "cp932"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive, such as a workbook or a Word file",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF",
    b"{\\rtf": "rich text (RTF)",
    b"SQLite format 3": "an SQLite database",
}
_PARQUET = (
    "this is a Parquet file. Convert it with  "
    "pandas.read_parquet(FILE).to_json('seeds.jsonl', orient='records', lines=True)"
)


def read_bytes(path: Path, *, limit: int = LARGEST_FILE) -> bytes:
    """The whole file, refused unread if it is over `limit` bytes."""
    try:
        if path.stat().st_size <= limit:
            with path.open("rb") as file:
                data = file.read(limit + 1)  # a pipe or a device reports no size
            if len(data) <= limit:
                return data
    except FileNotFoundError:
        raise InputError(f"{path}: no such file.{_near(path)}") from None
    except OSError as error:
        cause = "this is a folder, not a file" if path.is_dir() else error.strerror
        raise InputError(f"{path}: {cause}.") from None
    raise InputError(f"{path}: the file is over the limit of {limit / MEGABYTE:g} MB.")


def read_text(path: str | Path, *, encoding: str | None = None, limit: int = LARGEST_FILE) -> str:
    """The file's text, with no byte-order mark and every line ending in `\\n`.

    The UTFs and the commonest Windows code pages are recognised. Other encodings must be named.
    """
    path = Path(path)
    text = _decode(read_bytes(path, limit=limit), path, encoding)
    text = re.sub(r"\r\r?\n?", lambda end: "\n\n" if end[0] == "\r\r" else "\n", text)
    # Files that were joined end to end have a mark at the start of each part.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")


def read_data(path: str | Path, *, encoding: str | None = None, limit: int = LARGEST_FILE) -> str:
    """As `read_text`, less a code fence around the whole, as data copied from a chat has."""
    text = read_text(path, encoding=encoding, limit=limit)
    opening = re.match(r"```\w*(?=\n)", text)
    if opening and text.rstrip().endswith("\n```"):
        return text.rstrip()[opening.end() : -3]
    return text


def _decode(data: bytes, path: Path, encoding: str | None) -> str:
    import chardet

    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        raise InputError(f"{path}: {_PARQUET}")
    for start, kind in _NOT_TEXT.items():
        if data.startswith(start):
            raise InputError(f"{path}: this is {kind}. Save it as plain text in UTF-8.")
    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    # A byte-order mark outranks the user's word.
    marked = (found["encoding"] or "").lower() in ("utf-8-sig", "utf-16", "utf-32")
    name = (found["encoding"] if marked else encoding or found["encoding"]) or "utf-8"
    try:
        text = data.decode(name)
    except LookupError:
        raise InputError(f"{path}: there is no text encoding named `{name}`.") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(name, "replace").count("\n") + 1
        raise InputError(
            f"{path}, line {line}: this is not valid {name}. The file is damaged, or mixes "
            "encodings: save it again as UTF-8."
        ) from None
    if text.count("\0", 0, 4096) > 16:
        raise InputError(f"{path}: this is a binary file, not text.")
    return text


def _near(path: Path) -> str:
    try:
        hint = suggest(path.name, (entry.name for entry in path.parent.iterdir()))
    except OSError:
        return ""
    return f" {hint}" if hint.startswith("Did") else ""
