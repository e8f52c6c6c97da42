"""Other ways to write the same words: contractions, text-speak and other spellings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial

import regex

from fissure._types.languages.language import Language, language_of
from fissure._types.settings import some_of
from fissure.operators._sites import AFTER_WORD, BEFORE_WORD, Found, SiteFinder, is_shouted

_LETTERS = regex.compile(r"\p{L}+")


@lru_cache(maxsize=16)
def _plain_words(text: str) -> frozenset[str]:
    return frozenset(_LETTERS.findall(text.lower()))


class _Phrasebook:
    """Finds the phrases of a table, where `followed_by` holds, and keeps their capitals."""

    def __init__(self, table: Mapping[str, str], followed_by: str = "") -> None:
        self._table = {phrase.lower(): other for phrase, other in table.items()}
        self._followed_by = followed_by
        # Most texts have none of these, and the long pattern need not be run, or even compiled.
        self._openings = {_LETTERS.findall(phrase)[0] for phrase in self._table}

    @cached_property
    def _pattern(self) -> regex.Pattern[str]:
        phrases = "|".join(sorted(self._table, key=len, reverse=True)).replace("'", "['’]")
        return regex.compile(
            f"{BEFORE_WORD}(?:{phrases}){AFTER_WORD}{self._followed_by}", regex.IGNORECASE
        )

    def __call__(self, text: str) -> Iterator[Found]:
        if self._openings.isdisjoint(_plain_words(text)):
            return
        for found in self._pattern.finditer(text):
            phrase = found[0].lower().replace("’", "'")
            other = self._table.get(phrase)
            if other is None:  # A look-alike, such as a dotless i, matched.
                continue
            if is_shouted(text):
                other = other.upper()
            elif found[0][0].isupper():
                other = other[0].upper() + other[1:]
            yield found.span(), (other,), (f"word:{phrase}",)


@cache
def _phrasebooks(tongue: Language) -> dict[str, _Phrasebook]:
    return {
        # "Tell me where it is" cannot end in "it's".
        "contract": _Phrasebook(tongue.contract, r"(?= \w)"),
        "expand": _Phrasebook(tongue.expand, tongue.expand_where),
        "text_speak": _Phrasebook(tongue.text_speak),
        "spelling": _Phrasebook(tongue.spelling),
    }


def _find(kind: str, text: str) -> Iterator[Found]:
    return _phrasebooks(language_of(text))[kind](text)


_FINDERS = {kind: partial(_find, kind) for kind in ("contract", "expand", "text_speak", "spelling")}


@dataclass(kw_only=True)
class Wording(SiteFinder):
    """Puts an equivalent for one word or phrase, from its language's tables."""

    kinds: Sequence[str] = some_of(_FINDERS)

    name = "wording"
    finders = _FINDERS
    limit = 2
    # "Colour" to "color" looks like a typo that makes another word.
    changes = ("words",)
