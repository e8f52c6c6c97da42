"""Words that people add and that say nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex

from fissure.operators._sites import Found, SiteFinder, is_english

_OPENERS = (
    "So, ", "Well, ", "Um, ", "Hmm, ", "Okay so ", "Right, ", "Alright, ", "Look, ", "Listen, ",
    "Anyway, ", "Basically, ", "Actually, ", "Honestly, ", "I mean, ", "You see, ", "By the way, ",
    "So yeah, ", "Let me see... ", "Here's the thing: ", "The thing is, ", "To be honest, ",
    "Long story short, ", "Just so we're clear, ", "To put it simply, ", "Okay, here goes. ",
    "Bear with me here. ", "Let me get straight to the point. ", "I'll try to keep this short. ",
)  # fmt: skip
_PAUSES = (
    "um ", "uh ", "er ", "erm ", "umm... ", "hmm, ", "like, ", "you know, ", "I mean, ", "well, ",
)  # fmt: skip
_ADVERBS = ("actually ", "basically ", "honestly ", "really ")
_TAGS = (
    ", by the way", ", btw", ", actually", ", basically", ", honestly", ", you know", ", anyway",
    ", if that makes sense", ", if you see what I mean", ", if you know what I mean", " lol",
)  # fmt: skip

_SENTENCE_START = regex.compile(r"\A(?=\p{L})|(?<=\p{L}{4}[.?!] )(?=\p{Lu})")
# Before a phrase, never inside one: "top um up" would be hard to read.
_PHRASE_START = regex.compile(
    r"(?<=\p{L} )(?<!\b(?:not|no|half|such|\w+n['’]t) )"
    r"(?=(?:my|the|a|an|your|this|some|for|with|about|from|because|if) \p{L})",
    regex.IGNORECASE,
)
_AFTER_SUBJECT = regex.compile(r"(?<=\b(?:I|we|I['’]m|I['’]ve) )(?=\p{L})", regex.IGNORECASE)
_LAST_WORD_END = regex.compile(r"(?<=(?:\A|\s)[\p{L}'’-]{2,30})(?=[.?!]*\s*\Z)")


def _at(place: regex.Pattern[str], phrases: tuple[str, ...], text: str) -> Iterator[Found]:
    if is_english(text):
        for gap in place.finditer(text):
            yield gap.span(), phrases, ()


def _opener(text: str) -> Iterator[Found]:
    return _at(_SENTENCE_START, _OPENERS, text)


def _pause(text: str) -> Iterator[Found]:
    return _at(_PHRASE_START, _PAUSES, text)


def _adverb(text: str) -> Iterator[Found]:
    return _at(_AFTER_SUBJECT, _ADVERBS, text)


def _tag(text: str) -> Iterator[Found]:
    return _at(_LAST_WORD_END, _TAGS, text)


_FINDERS = {"opener": _opener, "pause": _pause, "adverb": _adverb, "tag": _tag}


@dataclass(kw_only=True)
class Fillers(SiteFinder):
    """Adds a filler to an English text, where a speaker would put it."""

    kinds: Sequence[str] = tuple(_FINDERS)

    name = "fillers"
    finders = _FINDERS
    limit = 2
