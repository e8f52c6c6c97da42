"""What the words alone say about whether a text keeps to its sources. The lists are English."""

from __future__ import annotations

from itertools import groupby

import regex

from fissure._types.languages.splitting import sentences, words_in

_NUMBER = regex.compile(r"\d+(?:[.,]\d+)*")
_STEM = 5
_GRAMMAR = """a an the and or but if of at by for with to from in on is are was were be been being
    it its this that these those as has have had do does did so than then there they them their he
    she his her which who s t"""
_OPENERS = "hello hi hey thanks sorry sure certainly course ok okay yes yeah anything hope you"
_COURTESY = """dear thank your welcome please apologies great good question questions asking else
    more other any further help helps happy glad assist let know can could would like need feel free
    ask today day nice how what d m ll re"""
_ABSTENTION = """not don doesn cannot couldn unable find answer information enough about afraid
    unfortunately documents provided say"""
_FIRST_PERSON = frozenset({"i", "me", "my", "mine", "we", "our"})
_EMPTY = frozenset(_GRAMMAR.split())
# A sentence is small talk only if it has one of these, and no word from outside the lists.
_CHATTY = _FIRST_PERSON | frozenset(_OPENERS.split())
_NO_CLAIM = _EMPTY | _CHATTY | frozenset(f"{_COURTESY} {_ABSTENTION}".split())


def claims(text: str) -> list[str]:
    """The sentences of `text`, less the greetings, offers of help and admissions of ignorance."""
    return [
        sentence
        for sentence in sentences(text)
        if (words := set(_words(sentence))) and not (words <= _NO_CLAIM and words & _CHATTY)
    ]


def word_overlap(text: str, source: str) -> float:
    """The share of the words of `text` that `source` has too."""
    return _share_in(_words(text), set(_words(source)))


def word_signals(text: str, source: str) -> dict[str, float]:
    """Scores from 0 (the text departs from the source) to 1 (it keeps to it)."""
    words, known = _words(text), set(_words(source))
    stems = [word[:_STEM] for word in words if word not in _EMPTY]
    known_stems = {word[:_STEM] for word in known}
    runs = groupby(words, key=lambda word: word[:_STEM] in known_stems)
    longest_addition = max((len(list(run)) for is_known, run in runs if not is_known), default=0)
    return {
        "word_overlap": _share_in(words, known),
        "content_overlap": _share_in(stems, known_stems),
        "few_new_words": max(0.0, 1 - len(set(stems) - known_stems) / 6),
        "no_new_phrase": 1 / (1 + longest_addition / 3),
        "numbers": _share_in(_numbers(text), set(_numbers(source))),
    }


def _words(text: str) -> list[str]:
    return words_in(text.replace("_", " "))


def _numbers(text: str) -> list[str]:
    return [number.replace(",", "") for number in _NUMBER.findall(text)]


def _share_in(items: list[str], known: set[str]) -> float:
    return sum(item in known for item in items) / len(items) if items else 1.0
