"""Finding a judge's quotation in the text that it claims to quote."""

from __future__ import annotations

import re
from collections.abc import Iterable

_ELLIPSIS = re.compile(r"\.{3}|…")


def letters(text: str) -> str:
    """What is left of a text when case, spacing and punctuation do not count."""
    return "".join(char.casefold() for char in text if char.isalnum())


def locate(quote: str, sources: Iterable[str]) -> str | None:
    """The source's own words for `quote`, or None if no source holds them.

    Judges tidy case, spacing and punctuation, and skip words with an ellipsis. What comes back is
    always an exact piece of a source, so none of that tidying reaches a report.
    """
    pieces = [piece for part in _ELLIPSIS.split(quote) if (piece := letters(part))]
    for source in sources:
        if quote in source:
            return quote
        if pieces and (span := _span(pieces, source)):
            return span
    return None


def _span(pieces: list[str], source: str) -> str | None:
    places = [at for at, char in enumerate(source) if char.isalnum() for _ in char.casefold()]
    haystack = letters(source)
    starts: list[int] = []
    end = 0
    for piece in pieces:
        starts.append(haystack.find(piece, end))
        if starts[-1] < 0:
            return None
        end = starts[-1] + len(piece)
    return source[places[starts[0]] : places[end - 1] + 1]
