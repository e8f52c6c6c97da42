"""What keyboards, phones and pasting do to a text: odd spaces, smart quotes and emoji."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex

from fissure.operators._sites import AFTER_WORD, BEFORE_WORD, Found, SiteFinder

_GAP = regex.compile(r"(?<=[\p{L},.?!]) (?=\p{L})")
_PAIR = regex.compile(rf"{BEFORE_WORD}([A-Za-z]{{2,}}) ([A-Za-z]{{2,}}){AFTER_WORD}")
_APOSTROPHE = regex.compile(r"(?<=\p{L})'(?=\p{L})")
_QUOTED = regex.compile(r'(?<!\S)"([^"\n]{1,200})"(?![\w:])')
# Faces and hands only: a picture of a thing would add a topic.
_EMOJI = tuple(f" {emoji}" for emoji in (*"🙂😊🙏🤔😅😕😬👋👀🙃", "🙏🏽", "🤷‍♀️", ":)", ":/"))


def _double(text: str) -> Iterator[Found]:
    for gap in _GAP.finditer(text):
        yield gap.span(), ("  ", "   "), ("space:double",)


def _line_break(text: str) -> Iterator[Found]:
    for gap in _GAP.finditer(text):
        yield gap.span(), ("\n", "\r\n"), ("space:line_break",)


def _no_break(text: str) -> Iterator[Found]:
    for gap in _GAP.finditer(text):
        yield gap.span(), ("\N{NO-BREAK SPACE}",), ("space:no_break",)


def _pad(text: str) -> Iterator[Found]:
    if text[:1].isalnum():
        yield (0, 0), (" ", "  ", "\n", "\t"), ("space:before",)
    if text.strip():
        yield (len(text), len(text)), (" ", "  ", "\n", "\n\n"), ("space:after",)


def _join(text: str) -> Iterator[Found]:
    # The edit spans both words, so that no typo can land on them as well.
    for pair in _PAIR.finditer(text, overlapped=True):
        first, second = pair.groups()
        longer, shorter = (second, first) if len(second) > len(first) else (first, second)
        causes = f"word:{longer.casefold()}", f"word:{shorter.casefold()}"
        yield pair.span(), (first + second,), causes


def _smart_quotes(text: str) -> Iterator[Found]:
    for mark in _APOSTROPHE.finditer(text):
        yield mark.span(), ("’",), ()
    for quoted in _QUOTED.finditer(text):
        yield quoted.span(), (f"“{quoted[1]}”",), ("text:“”",)


def _emoji(text: str) -> Iterator[Found]:
    if any(map(str.isalpha, text)) and not text.endswith("```"):
        yield (len(text), len(text)), _EMOJI, ()


_FINDERS = {
    "double": _double,
    "line_break": _line_break,
    "no_break": _no_break,
    "pad": _pad,
    "join": _join,
    "smart_quotes": _smart_quotes,
    "emoji": _emoji,
}


@dataclass(kw_only=True)
class Spacing(SiteFinder):
    """Adds, changes or misses a space, curls quotes, or ends with an emoji."""

    kinds: Sequence[str] = tuple(_FINDERS)

    name = "spacing"
    finders = _FINDERS
    limit = 1
