"""A file's bytes as text: size limit, encoding, byte-order mark and line ends."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from fissure._types.errors import InputError, suggest

MEGABYTE = 2**20
LARGEST_FILE = 100 * MEGABYTE

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive, such as a workbook or a Word file",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF",
    b"{\\rtf": "rich text (RTF)",
    b"SQLite format 3": "an SQLite database",
}
# Any bytes decode as cp1252, so other code pages are told by what Western text never holds: runs
# of accented letters, an accented capital after a small letter, or a symbol inside a word.
_NOT_WESTERN = re.compile(
    r"[\xc0-\xff]{4}|[a-z][\xc0-\xd6\xd8-\xdeŠŽŸŒ]|[A-Za-z][\xa1-\xac\xaf-\xb3\xb5\xb6\xb8-\xbfƒ†‡ˆ‰‚„][a-z]"
    r"|[\xa1-\xffƒ‚„†‡ˆ‰]{6}|[\xc2\xc3][\xa1-\xaa\xac-\xba\xbc-\xbf]|â€|\ufffd"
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

    UTF-8, UTF-16, UTF-32 and cp1252 are recognised. Other encodings must be named.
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
    for start, kind in _NOT_TEXT.items():
        if data.startswith(start):
            raise InputError(f"{path}: this is {kind}. Save it as plain text in UTF-8.")
    known = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    known = known or encoding or _wide_encoding(data[:4096])
    if not known and data.count(0, 0, 4096) > 16:
        raise InputError(f"{path}: this is a binary file, not text.")
    try:
        return data.decode(known or "utf-8")
    except LookupError:
        raise InputError(f"{path}: there is no text encoding named `{known}`.") from None
    except UnicodeDecodeError as error:
        before = data[: error.start].decode(known or "utf-8", "replace")
    place = f"{path}, line {before.count(chr(10)) + 1}"
    if known or not before.isascii():
        raise InputError(
            f"{place}: this is not valid {known or 'utf-8'}. The file is damaged or mixes "
            "encodings: save it again as UTF-8."
        )
    text = data.decode("cp1252", "replace")
    if _NOT_WESTERN.search(text):
        from charset_normalizer import from_bytes

        best = from_bytes(data[:MEGABYTE]).best()
        guess = f" (perhaps {best.encoding})" if best else ""
        raise InputError(
            f"{place}: the encoding is neither UTF-8 nor Western European{guess}. "
            "Save the file as UTF-8 or, for seeds, name its `encoding`."
        )
    return text


def _wide_encoding(head: bytes) -> str | None:
    """UTF-16 with no mark, told by the zero bytes on one side of its ASCII characters."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 10 and min(even, odd) < max(even, odd) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _near(path: Path) -> str:
    try:
        hint = suggest(path.name, (entry.name for entry in path.parent.iterdir()))
    except OSError:
        return ""
    return f" {hint}" if hint.startswith("Did") else ""
