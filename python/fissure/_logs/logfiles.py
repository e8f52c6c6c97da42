"""A log file as JSON values. A log may be huge, packed, cut short, or mixed with other output."""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fissure._files.structured import read_json_items
from fissure._files.text import LARGEST_FILE, MEGABYTE, read_data
from fissure._types.errors import InputError

# A file of JSON Lines over this size is never held in memory whole.
_STREAM_ABOVE = 4 * MEGABYTE


def read_log(path: Path, skipped: list[int]) -> Iterator[Any]:
    """Each record. The numbers of the lines that are not JSON are added to `skipped`."""
    if path.suffix.lower() == ".gz" or _is_long(path):
        yield from _by_line(_streamed(path), skipped)
        return
    try:
        yield from (value for _, value in read_json_items(path))
    except InputError:
        lines = read_data(path).split("\n")
        # The lines of one damaged document are not records, even those that parse.
        if next((line.strip() for line in lines if line.strip()), "") in ("[", "{", "[{"):
            raise
        if not (records := list(_by_line(lines, skipped))):
            raise
        yield from records


def _is_long(path: Path) -> bool:
    with suppress(OSError):
        if (size := path.stat().st_size) > _STREAM_ABOVE:
            with path.open("rb") as file:
                first = file.readline(MEGABYTE).removeprefix(b"\xef\xbb\xbf").strip()
            return size > LARGEST_FILE or (first[:1] == b"{" and first[-1:] == b"}")
    return False


def _streamed(path: Path) -> Iterator[bytes]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            while line := file.readline(LARGEST_FILE):
                if len(line) == LARGEST_FILE:
                    raise InputError(f"{path}: a line is over {LARGEST_FILE // MEGABYTE} MB.")
                yield line
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None


def _by_line(lines: Iterable[str | bytes], skipped: list[int]) -> Iterator[Any]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            text = line if isinstance(line, str) else line.decode("utf-8-sig")
            # A logger may have put a time and a level first.
            start = 0 if text.startswith("[{") else text.index("{")
            record = json.loads(text[start:].rstrip().removesuffix(","))
        except (ValueError, RecursionError):
            skipped.append(number)
        else:
            yield record
