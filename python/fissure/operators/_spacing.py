"""What keyboards, phones and pasting do to a text: odd spaces, smart quotes and emoji."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

import regex

from fissure._types.drafts import Draft
from fissure._types.edits import Edit
from fissure.operators._sites import AFTER_WORD, BEFORE_WORD, Site, Sites, check_kinds

_GAP = regex.compile(r"(?<=[\p{L},.?!]) (?=\p{L})")
_PAIR = regex.compile(rf"{BEFORE_WORD}([A-Za-z]{{2,}}) ([A-Za-z]{{2,}}){AFTER_WORD}")
_APOSTROPHE = regex.compile(r"(?<=\p{L})'(?=\p{L})")
_QUOTED = regex.compile(r'(?<!\S)"([^"\n]{1,200})"(?![\w:])')
# Faces and hands only: a picture of a thing would add a topic.
_EMOJI = tuple(f" {emoji}" for emoji in (*"🙂😊🙏🤔😅😕😬👋👀🙃", "🙏🏽", "🤷‍♀️", ":)", ":/"))


def _double(text: str) -> Iterator[Site]:
    for gap in _GAP.finditer(text):
        yield Site(*gap.span(), ("  ", "   "), ("space:double",))


def _line_break(text: str) -> Iterator[Site]:
    for gap in _GAP.finditer(text):
        yield Site(*gap.span(), ("\n", "\r\n"), ("space:line_break",))


def _no_break(text: str) -> Iterator[Site]:
    for gap in _GAP.finditer(text):
        yield Site(*gap.span(), ("\N{NO-BREAK SPACE}",), ("space:no_break",))


def _pad(text: str) -> Iterator[Site]:
    if text[:1].isalnum():
        yield Site(0, 0, (" ", "  ", "\n", "\t"), ("space:before",))
    if text.strip():
        yield Site(len(text), len(text), (" ", "  ", "\n", "\n\n"), ("space:after",))


def _join(text: str) -> Iterator[Site]:
    # The edit spans both words, so that no typo can land on them as well.
    for pair in _PAIR.finditer(text, overlapped=True):
        words = sorted(pair.groups(), key=len, reverse=True)
        causes = tuple(dict.fromkeys(f"word:{word.casefold()}" for word in words))
        yield Site(*pair.span(), (pair[1] + pair[2],), causes)


def _smart_quotes(text: str) -> Iterator[Site]:
    for mark in _APOSTROPHE.finditer(text):
        yield Site(*mark.span(), ("’",))
    for quoted in _QUOTED.finditer(text):
        yield Site(*quoted.span(), (f"“{quoted[1]}”",), ("text:“”",))


def _emoji(text: str) -> Iterator[Site]:
    if any(map(str.isalpha, text)) and not text.endswith("```"):
        yield Site(len(text), len(text), _EMOJI)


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
class Spacing:
    """Adds, changes or misses a space, curls quotes, or ends with an emoji."""

    kinds: Sequence[str] = tuple(_FINDERS)

    name = "spacing"
    limit = 1

    def __post_init__(self) -> None:
        check_kinds(self.name, self.kinds, _FINDERS)
        self._sites = Sites(self.name, _FINDERS, self.kinds)

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        return self._sites.draw(draft, rng, by=self)
