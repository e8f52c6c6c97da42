"""A text's sentences, words and letters, in any script."""

from __future__ import annotations

from functools import cache

import regex

from fissure._types.folding import UNSPACED

# A full stop after an initial or a title ("J. Smith", "Dr. Lee") ends nothing.
_SENTENCE_END = regex.compile(
    r"(?<=[.!?؟।][\"')\]”]?)(?<!\b(?:\p{L}|Mrs?|Ms|Dr|St|No|vs)\.)(?<!^[ \t]*\d{1,2}\.)\s+"
    r"|(?<=[。！？])|\n+",
    regex.MULTILINE,
)


def sentences(text: str) -> list[str]:
    """The sentences and lines of `text`, each a literal part of it."""
    return [part for piece in _SENTENCE_END.split(text) if (part := piece.strip())]


def words_in(text: str, also: str = "(?!)") -> list[str]:
    """Without case. In a script that has no spaces, each character is one.

    What the pattern `also` matches between words, such as an emoji, counts too.
    """
    return _word(also).findall(text.casefold())


@cache
def _word(also: str) -> regex.Pattern[str]:
    # ASCII comes first, since looking up a character's script is slow.
    return regex.compile(rf"(?V1)(?:[a-z0-9_]++|[\w--[{UNSPACED}]])++|[{UNSPACED}]|{also}")


def letters(text: str) -> str:
    """What is left of a text when case, spacing and punctuation do not count."""
    return "".join(filter(str.isalnum, text)).casefold()
