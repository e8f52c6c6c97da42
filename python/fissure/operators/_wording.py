"""Words that change nothing in a request: equivalents from a table, greetings and fillers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial

import regex

from fissure._types.languages.language import Language, language_of
from fissure._types.settings import some_of
from fissure.operators._sites import (
    AFTER_WORD,
    BEFORE_WORD,
    Found,
    SiteFinder,
    capitalised_as,
    is_shouted,
)

_LETTERS = regex.compile(r"\p{L}+")
_SENTENCE_START = regex.compile(r"\A(?=\p{L})|(?<=\p{L}{4}[.?!] )(?=\p{Lu})")
_LAST_WORD_END = regex.compile(r"(?<=(?:\A|\s)[\p{L}'’-]{2,30})(?=(?:\s?[?!]|\.)*\s*\Z)")


@lru_cache(maxsize=16)
def _plain_words(text: str) -> frozenset[str]:
    return frozenset(_LETTERS.findall(text.lower()))


class Phrasebook:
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
            if (other := self._table.get(phrase)) is None:  # A look-alike, as a dotless i is.
                continue
            other = other.upper() if is_shouted(text) else capitalised_as(found[0], other)
            yield found.span(), (other,), (f"word:{phrase}",)


@cache
def _phrasebooks(tongue: Language) -> dict[str, Phrasebook]:
    return {
        # "Tell me where it is" cannot end in "it's".
        "contract": Phrasebook(tongue.contract, r"(?= \w)"),
        "expand": Phrasebook(tongue.expand, tongue.expand_where),
        "text_speak": Phrasebook(tongue.text_speak),
        "spelling": Phrasebook(tongue.spelling),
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


# Each has one site, and a case takes one insertion at a place: so one greeting and one sign-off.
def _greeting(text: str) -> Iterator[Found]:
    if (greetings := language_of(text).greetings) and not text.startswith("```"):
        yield (0, 0), greetings, ()


def _sign_off(text: str) -> Iterator[Found]:
    if not (tongue := language_of(text)).sign_offs:
        return
    if text[-1].isspace():
        gap = ""
    elif "\n" in text:
        gap = "\n\n"
    else:
        # A full stop could be read as part of a URL or an id.
        gap = ". " if text.split()[-1].isalpha() else " "
    yield (len(text), len(text)), _sign_offs_after(gap, tongue), ()


@cache
def _sign_offs_after(gap: str, tongue: Language) -> tuple[str, ...]:
    return tuple(gap + phrase for phrase in tongue.sign_offs)


_COURTESIES = {"greeting": _greeting, "sign_off": _sign_off}


@dataclass(kw_only=True)
class Courtesy(SiteFinder):
    """Opens a text with a greeting in its language, or closes it with a sign-off."""

    kinds: Sequence[str] = some_of(_COURTESIES)

    name = "courtesy"
    finders = _COURTESIES
    limit = 2


@cache
def _places(tongue: Language) -> dict[str, tuple[regex.Pattern[str], tuple[str, ...]]]:
    def one_of(words: frozenset[str]) -> str:
        return "|".join(sorted(words)).replace("'", "['’]") or "(?!)"

    # Before a phrase, never inside one: "top um up" would be hard to read.
    phrase_start = (
        rf"(?i)(?<=\p{{L}} )(?<!\b(?:{one_of(tongue.no_pause_after)}|\w+n['’]t) )"
        rf"(?=(?:{one_of(tongue.phrase_starts)}) \p{{L}})"
    )
    after_subject = rf"(?i)(?<=\b(?:{one_of(tongue.subjects)}) )(?=\p{{L}})"
    return {
        "opener": (_SENTENCE_START, tongue.openers),
        "pause": (regex.compile(phrase_start), tongue.pauses),
        "adverb": (regex.compile(after_subject), tongue.adverbs),
        "tag": (_LAST_WORD_END, tongue.tags),
    }


def _filler(kind: str, text: str) -> Iterator[Found]:
    place, phrases = _places(language_of(text))[kind]
    for gap in place.finditer(text) if phrases else ():
        yield gap.span(), phrases, ()


_FILLERS = {kind: partial(_filler, kind) for kind in ("opener", "pause", "adverb", "tag")}


@dataclass(kw_only=True)
class Fillers(SiteFinder):
    """Adds a filler of the text's language, where a speaker would put it."""

    kinds: Sequence[str] = some_of(_FILLERS)

    name = "fillers"
    finders = _FILLERS
    limit = 2
