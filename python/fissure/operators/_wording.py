"""Other ways to write the same words: contractions, text-speak, UK and US spelling."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import regex

from fissure.operators._sites import (
    AFTER_WORD,
    BEFORE_WORD,
    Found,
    SiteFinder,
    is_english,
    is_shouted,
)

_NEGATED = ("do", "does", "did", "is", "are", "was", "were", "has", "have", "had")
_CONTRACTIONS = {
    **{f"{verb} not": f"{verb}n't" for verb in (*_NEGATED, "could", "would", "should")},
    "cannot": "can't", "will not": "won't", "I am": "I'm", "I will": "I'll", "I would": "I'd",
    "you are": "you're", "we are": "we're", "they are": "they're", "it will": "it'll",
    "it is": "it's", "that is": "that's", "there is": "there's", "what is": "what's",
    "where is": "where's", "who is": "who's", "I have been": "I've been",
}  # fmt: skip
_EXPANSIONS = {short: long for long, short in _CONTRACTIONS.items()} | {"I've": "I have"}
# "Why don't you" does not expand in place, and the 's of "it's been" is "has".
_EXPANDABLE = (
    r"(?!(?<=n['’]t) (?:I|you|we|they|he|she|it|my|the|there|this|that)\b)"
    r"(?!(?<=['’][sd]) (?:been|got|had|gone|\w+ed)\b)"
)
# No digits ("b4"): an edit may not add a number.
_TEXT_SPEAK = {
    "you": "u", "your": "ur", "are": "r", "please": "pls", "thanks": "thx", "thank you": "ty",
    "because": "cuz", "people": "ppl", "about": "abt", "though": "tho", "through": "thru",
    "want to": "wanna", "have to": "hafta", "let me": "lemme", "give me": "gimme", "okay": "ok",
    "really": "rly", "probably": "prob", "something": "smth", "message": "msg", "what": "wat",
    "information": "info", "account": "acct", "number": "num", "minutes": "mins", "hours": "hrs",
    "and": "&", "with": "w/", "should": "shud", "would": "wud", "could": "cud", "amount": "amt",
    "appointment": "appt", "address": "addr", "password": "pwd", "payment": "pymt",
    "as soon as possible": "asap", "by the way": "btw", "right now": "rn", "picture": "pic",
}  # fmt: skip
_ISE = (
    "apolog", "author", "unauthor", "categor", "custom", "final", "maxim", "minim", "optim",
    "organ", "personal", "priorit", "real", "recogn", "unrecogn", "summar", "synchron", "util",
)  # fmt: skip
_OUR = ("behavi", "col", "fav", "flav", "harb", "hon", "hum", "lab", "neighb", "rum")
_UK_TO_US = {
    **{f"{stem}is{end}": f"{stem}iz{end}" for stem in _ISE for end in ("e", "ed", "ing", "ation")},
    **{f"{stem}our{end}": f"{stem}or{end}" for stem in _OUR for end in ("", "s", "ed", "ite")},
    **{
        f"{stem}l{end}": f"{stem}{end}"
        for stem in ("cancel", "travel", "label", "model", "signal", "dial")
        for end in ("ed", "ing")
    },
    "centre": "center", "theatre": "theater", "litre": "liter", "kilometre": "kilometer",
    "defence": "defense", "offence": "offense", "catalogue": "catalog", "grey": "gray",
    "analyse": "analyze", "enrol": "enroll", "enrolment": "enrollment", "fulfil": "fulfill",
    "instalment": "installment", "instalments": "installments", "jewellery": "jewelry",
    "enquiry": "inquiry", "enquire": "inquire", "traveller": "traveler", "ageing": "aging",
}  # fmt: skip
# One way only: an American "check" is seldom a cheque.
_UK_ONLY = {
    "cheque": "check", "cheques": "checks", "programme": "program", "licence": "license",
    "tyre": "tire", "metre": "meter", "whilst": "while",
}  # fmt: skip
_SPELLINGS = _UK_TO_US | {us: uk for uk, us in _UK_TO_US.items()} | _UK_ONLY
_ASCII_WORD = regex.compile(r"[a-z]+")


@lru_cache(maxsize=16)
def _plain_words(text: str) -> frozenset[str]:
    return frozenset(_ASCII_WORD.findall(text.casefold()))


class _Phrasebook:
    """Finds the phrases of a table, where `followed_by` holds, and keeps their capitals."""

    def __init__(self, table: Mapping[str, str], followed_by: str = "") -> None:
        self._table = {phrase.casefold(): other for phrase, other in table.items()}
        self._followed_by = followed_by
        # Most texts have none of these, and the long pattern need not be run, or even compiled.
        self._openings = {_ASCII_WORD.findall(phrase)[0] for phrase in self._table}

    @cached_property
    def _pattern(self) -> regex.Pattern[str]:
        phrases = "|".join(sorted(self._table, key=len, reverse=True)).replace("'", "['’]")
        return regex.compile(
            f"{BEFORE_WORD}(?:{phrases}){AFTER_WORD}{self._followed_by}", regex.IGNORECASE
        )

    def __call__(self, text: str) -> Iterator[Found]:
        if self._openings.isdisjoint(_plain_words(text)) or not is_english(text):
            return
        for found in self._pattern.finditer(text):
            phrase = found[0].casefold().replace("’", "'")
            other = self._table.get(phrase)
            if other is None:  # A look-alike, such as a dotless i, matched.
                continue
            if is_shouted(text):
                other = other.upper()
            elif found[0][0].isupper():
                other = other[0].upper() + other[1:]
            yield found.span(), (other,), (f"word:{phrase}",)


_FINDERS = {
    # "Tell me where it is" cannot end in "it's".
    "contract": _Phrasebook(_CONTRACTIONS, r"(?= \w)"),
    "expand": _Phrasebook(_EXPANSIONS, _EXPANDABLE),
    "text_speak": _Phrasebook(_TEXT_SPEAK),
    "spelling": _Phrasebook(_SPELLINGS),
}


@dataclass(kw_only=True)
class Wording(SiteFinder):
    """Puts an equivalent for one English word or phrase, from fixed tables."""

    kinds: Sequence[str] = tuple(_FINDERS)

    name = "wording"
    finders = _FINDERS
    limit = 2
    # "Colour" to "color" looks like a typo that makes another word.
    changes = ("words",)
