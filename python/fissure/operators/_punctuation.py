"""Marks left out, repeated or misplaced."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex

from fissure.operators._sites import AFTER_WORD, BEFORE_WORD, Found, SiteFinder

_LAST_MARK = regex.compile(r"(?<=[\p{L}\p{N})])[.?!。？！؟](?=\s*\Z)")
_ENDS_SENTENCE = regex.compile(r"(?<=\w\w)[.?!](?=\s|\Z)")
# The comma of "No, cancel it" carries the meaning.
_COMMA = regex.compile(r"(?<=\p{L})(?<!\b(?:no|not|never|\w+n['’]?t)),(?= \p{L})", regex.I)
_UNFINISHED = regex.compile(r"(?<=[A-Za-z])\Z")
# Without its apostrophe, "we'll" or "I'd" would be another word.
_CONTRACTION = regex.compile(
    rf"{BEFORE_WORD}(?:\w+n['’]t|\w+['’]ve|i['’]m|(?:you|they)['’](?:re|ll)"
    rf"|(?:it|that|what|there|where|how|who|here)['’]s){AFTER_WORD}",
    regex.IGNORECASE,
)
_HYPHENATED = regex.compile(
    rf"{BEFORE_WORD}(?!(?:non|pre|anti)-)(\p{{L}}{{3,}})-(\p{{L}}{{2,}}){AFTER_WORD}", regex.I
)
_REPEATS = {"?": ("??", "???", "?!", "?!?"), "!": ("!!", "!!!"), ".": ("..", "...", "!", "!!")}


def _drop(text: str) -> Iterator[Found]:
    for pattern in (_LAST_MARK, _COMMA):
        for mark in pattern.finditer(text):
            yield mark.span(), ("",), (f"drop:{mark[0]}",)


def _repeat(text: str) -> Iterator[Found]:
    for mark in _ENDS_SENTENCE.finditer(text):
        yield mark.span(), _REPEATS[mark[0]], ()


def _detach(text: str) -> Iterator[Found]:
    for pattern in (_ENDS_SENTENCE, _COMMA):
        for mark in pattern.finditer(text):
            yield mark.span(), (f" {mark[0]}",), (f"detach:{mark[0]}",)


def _trail(text: str) -> Iterator[Found]:
    if _UNFINISHED.search(text):
        yield (len(text), len(text)), (".", "...", "!", "!!"), ()


def _apostrophe(text: str) -> Iterator[Found]:
    for word in _CONTRACTION.finditer(text):
        bare = word[0].replace("'", "").replace("’", "")
        yield word.span(), (bare,), (f"word:{word[0].casefold()}",)


def _hyphen(text: str) -> Iterator[Found]:
    for word in _HYPHENATED.finditer(text):
        yield word.span(), (f"{word[1]} {word[2]}",), (f"word:{word[0].casefold()}",)


_FINDERS = {
    "drop": _drop,
    "repeat": _repeat,
    "detach": _detach,
    "trail": _trail,
    "apostrophe": _apostrophe,
    "hyphen": _hyphen,
}


@dataclass(kw_only=True)
class Punctuation(SiteFinder):
    """Drops, repeats or detaches a mark. It never makes a question of a statement."""

    kinds: Sequence[str] = tuple(_FINDERS)

    name = "punctuation"
    finders = _FINDERS
    limit = 2
