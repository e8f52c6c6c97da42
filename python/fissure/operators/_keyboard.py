"""What keyboards, phones and pasting do between the words: marks, spaces, quotes and emoji."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import regex

from fissure._types.languages.language import language_of
from fissure._types.settings import some_of
from fissure.operators._sites import AFTER_WORD, BEFORE_WORD, Finder, Found, SiteFinder

_LAST_MARK = regex.compile(r"(?<=[\p{L}\p{N})])[.?!。？！؟](?=\s*\Z)")
_ENDS_SENTENCE = regex.compile(r"(?<=\w\w)[.?!](?=\s|\Z)")
# Outside English, the point of "15. Mai" makes an ordinal.
_ENDS_IN_A_WORD = regex.compile(r"(?<=\p{L}{4})[.?!](?=\s|\Z)|(?<=\w\w)[.?!](?=\s*\Z)")
_COMMA = regex.compile(r"(?<=\b([\p{L}'’]{0,40}\p{L})),(?= \p{L})")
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
_GAP = regex.compile(r"(?<=[\p{L},.?!]) (?=\p{L})")
_PAIR = regex.compile(rf"{BEFORE_WORD}([A-Za-z]{{2,}}) ([A-Za-z]{{2,}}){AFTER_WORD}")
_APOSTROPHE = regex.compile(r"(?<=\p{L})'(?=\p{L})")
_QUOTED = regex.compile(r'(?<!\S)"([^"\n]{1,200})"(?![\w:])')
# Faces and hands only: a picture of a thing would add a topic.
_EMOJI = tuple(f" {emoji}" for emoji in (*"🙂😊🙏🤔😅😕😬👋👀🙃", "🙏🏽", "🤷‍♀️", ":)", ":/"))


def _sentence_ends(text: str) -> Iterator[regex.Match[str]]:
    return (_ENDS_SENTENCE if language_of(text).code == "en" else _ENDS_IN_A_WORD).finditer(text)


def _commas(text: str) -> Iterator[regex.Match[str]]:
    """The comma of "No, cancel it" carries the meaning, so the negations must be known."""
    negations = language_of(text).negations
    for mark in _COMMA.finditer(text) if negations else ():
        if (word := mark[1].lower()) not in negations and not word.endswith(("n't", "n’t")):
            yield mark


def _drop(text: str) -> Iterator[Found]:
    for mark in (*_LAST_MARK.finditer(text), *_commas(text)):
        yield mark.span(), ("",), (f"drop:{mark[0]}",)


def _repeat(text: str) -> Iterator[Found]:
    for mark in _sentence_ends(text):
        yield mark.span(), _REPEATS[mark[0]], ()


def _detach(text: str) -> Iterator[Found]:
    for mark in (*_sentence_ends(text), *_commas(text)):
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


_MARKS = {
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

    kinds: Sequence[str] = some_of(_MARKS)

    name = "punctuation"
    finders = _MARKS
    limit = 2


def _gaps(spaces: tuple[str, ...], feature: str, text: str) -> Iterator[Found]:
    for gap in _GAP.finditer(text):
        yield gap.span(), spaces, (feature,)


def _pad(text: str) -> Iterator[Found]:
    if text[:1].isalnum():
        yield (0, 0), (" ", "  ", "\n", "\t"), ("space:before",)
    if text.strip():
        yield (len(text), len(text)), (" ", "  ", "\n", "\n\n"), ("space:after",)


def _join(text: str) -> Iterator[Found]:
    # The edit spans both words, so that no typo can land on them as well.
    tongue = language_of(text)
    for pair in _PAIR.finditer(text, overlapped=True) if tongue.name or not tongue.code else ():
        first, second = pair.groups()
        longer, shorter = (second, first) if len(second) > len(first) else (first, second)
        features = f"word:{longer.casefold()}", f"word:{shorter.casefold()}"
        yield pair.span(), (first + second,), features


def _smart_quotes(text: str) -> Iterator[Found]:
    for mark in _APOSTROPHE.finditer(text):
        yield mark.span(), ("’",), ()
    for quoted in _QUOTED.finditer(text):
        yield quoted.span(), (f"“{quoted[1]}”",), ("text:“”",)


def _emoji(text: str) -> Iterator[Found]:
    if any(map(str.isalpha, text)) and not text.endswith("```"):
        yield (len(text), len(text)), _EMOJI, ()


_SPACES: dict[str, Finder] = {
    "double": partial(_gaps, ("  ", "   "), "space:double"),
    "line_break": partial(_gaps, ("\n", "\r\n"), "space:line_break"),
    "no_break": partial(_gaps, ("\N{NO-BREAK SPACE}",), "space:no_break"),
    "pad": _pad,
    "join": _join,
    "smart_quotes": _smart_quotes,
    "emoji": _emoji,
}


@dataclass(kw_only=True)
class Spacing(SiteFinder):
    """Adds, changes or misses a space, curls quotes, or ends with an emoji."""

    kinds: Sequence[str] = some_of(_SPACES)

    name = "spacing"
    finders = _SPACES
    limit = 1
