"""What carries a text's meaning: its facts by class, and words that one slip turns into others."""

from __future__ import annotations

import re
from functools import cache
from string import punctuation, whitespace
from typing import NamedTuple

from fissure._names import people_in
from fissure._types.languages.language import Language, is_common, language, language_of

Fact = tuple[str, str]

_MONTHS = "january february march april june july august september october november december"
_MONTH = rf"(?:{_MONTHS.replace(' ', '|')}|may|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
# Every repeat is bounded or starts at a token's edge, so a long text is read in linear time.
_PATTERNS = {
    "code": r"```[\s\S]*?(?:```|\Z)|`[^`\n]{1,500}`|</?[a-z][^<>\n]{0,200}>"
    r"|(?<![\w.])[a-z_][\w.]*\((?!s\))[^()\n]{0,200}\)|(?<![\w-])--[a-z][\w-]*",
    "templates": r"\{\{[^{}]{0,500}\}\}|\{%[^{}]{0,500}%\}|\$?\{[^{}]{0,500}\}|%\(\w+\)[sd]",
    "urls": r"\b(?:[a-z]{2,10}://|www\.)[^\s<>\"]*[^\s<>\".,;:!?)'”]",
    "emails": r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
    "dates": r"\b(?:\d{4}-\d\d-\d\d|\d{1,2}/\d{1,2}/\d{2,4}|\d{1,2}[.-]\d{1,2}[.-]\d{4}"
    rf"|{_DAY} (?:of )?{_MONTH}(?:,? \d{{4}})?|{_MONTH} (?:\d{{4}}|{_DAY}(?:,? \d{{4}})?)"
    r"|\d{1,2}:\d\d(?::\d\d)?(?: ?[ap]m)?|\d{1,2} ?[ap]m)\b",
    "numbers": r"(?:(?<!\w)[-+−])?[$£€¥₹]?(?<![a-z\d_])\d++(?:[.,]\d++)*+"
    r"(?:st|nd|rd|th|k|m|bn)?(?![a-z_]|-[a-z]*\d)(?: ?[%$£€¥₹])?",
    # Anything with a digit or an underscore in it; handles; paths; file and host names.
    "ids": r"(?<![a-z\d_-])(?=[a-z-]*[\d_])[a-z\d_]++(?:-[a-z\d_]++)*+|(?<!\w)[#@]\w[\w-]*"
    r"|(?<!\S)(?:[a-z]:\\|~?/)[\w./\\-]*\w"
    r"|(?<![\w.-])[\w-]{2,}+(?-i:(?:\.[a-z]{2,4}\b)+)(?:/[\w/-]*)?",
}
_LITERAL = re.compile("|".join(f"(?P<{k}>{v})" for k, v in _PATTERNS.items()), re.IGNORECASE)
_MAY_HOLD_LITERAL = re.compile(r"[\d`<({@#_/\\]|\.\w|--")
_WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)*")
_MID_SENTENCE_CAPITAL = re.compile(r"(?<=[^\W\d_]\s)(?!May\b)[A-ZÀ-Þ][a-zß-ÿ]{2,}\b(?!['’]t)")
_ENTRY = re.compile(r"(?<=: )[A-ZÀ-Þ][a-zß-ÿ]{2,}(?=[;,\n]|\Z)")

_UNIT = re.compile(r"(?<=\d) (?!a\b|I\b)([A-Za-zµΩ]{1,3})\b(?!['’])")
_INITIALS = re.compile(r"(?<![A-Z]{2} )\b([A-Z]{2,3})\b(?! [A-Z]{2}|['’][A-Z])")
# After a word that introduces one, or with an initial before a surname, as no word begins.
_HANDLE = re.compile(
    r"(?:(?i:\b(?:user ?(?:name|id)?|log-?in|handle|account name|alias|nickname|password"
    r"|(?:account|profile|password|access) (?:for|of))"
    r"(?: is)?:? ['\"‘“]?)|\b(?=[bcdfgjkmnpqrtvwxz][bcdfgjkmpqstvwxz][a-z]{2})(?!p[sf]|[dtz]w))"
    r"([A-Za-z]{3,32})\b"
)

# After these, "one" is a pronoun, and "may" a month.
_BEFORE_PRONOUN = frozenset(("new", "old", "another", "other", "the", "this", "that", "which"))
_BEFORE_MONTH = frozenset(("in", "since", "until", "last", "next", "of", "by", "from"))


class Literal(NamedTuple):
    start: int
    end: int
    kind: str


def literals(text: str) -> list[Literal]:
    if not _MAY_HOLD_LITERAL.search(text):
        return []
    return [Literal(*found.span(), str(found.lastgroup)) for found in _LITERAL.finditer(text)]


def tongue_of(text: str) -> Language:
    """English stands in for a language that has no file."""
    tongue = language_of(text)
    return tongue if tongue.name else language("en")


@cache
def _word_facts(tongue: Language) -> dict[str, Fact]:
    return {
        **{word.casefold(): ("negations", "not") for word in tongue.negations},
        **{word.casefold(): ("numbers", word) for word in tongue.numbers},
        **{word.casefold(): ("dates", word) for word in tongue.dates},
    }


def spellings(text: str) -> list[Literal]:
    """Words whose letters or capitals are their meaning: units, initials and user names."""

    def common(match: re.Match[str]) -> bool:
        return is_common(match[1].lower(), language("en"))

    found = [m for m in _UNIT.finditer(text) if not common(m) or len(m[1]) == 1]
    if not text.isupper():
        found += (m for m in _INITIALS.finditer(text) if len(m[1]) == 2 or common(m))
    found += (m for m in _HANDLE.finditer(text) if not common(m))
    return [Literal(*match.span(1), "ids") for match in found]


def facts(text: str, tongue: Language) -> list[Fact]:
    """Each fact as its class and its value: the literals in order, then the words in order."""
    found: list[Fact] = []
    if spans := literals(text):
        found = [(kind, text[start:end]) for start, end, kind in spans]
        text = _LITERAL.sub(" ", text)
    previous, known = "", _word_facts(tongue)
    for word in _WORD.findall(text.casefold().replace("’", "'")):
        if word in known:
            if word != "one" or previous not in _BEFORE_PRONOUN:
                found.append(known[word])
        elif word.endswith("n't") or (word[1:2] == "'" and word[:2] in known):  # as in "n'est"
            found.append(("negations", "not"))
        elif word == "may" and previous in _BEFORE_MONTH:
            found.append(("dates", word))
        previous = word
    return found


def names(text: str) -> list[tuple[int, int]]:
    """Known people anywhere, a capitalised word that fills in a form, and others by their place."""
    entries = (each.span() for each in _ENTRY.finditer(text))
    return sorted({*_capitalised(text), *entries, *people_in(text)})


def _capitalised(text: str) -> list[tuple[int, int]]:
    """Uncommon words with a capital inside a sentence. Where most have one, it marks no name."""
    words, tongue = list(_MID_SENTENCE_CAPITAL.finditer(text)), tongue_of(text)
    if tongue.before_names:
        named: list[re.Match[str]] = []
        for word in words:
            before = text[max(0, word.start() - 20) : word.start()].split()[-1].lower()
            is_surname = named and named[-1].end() + 1 == word.start()
            named += [word] * bool(before in tongue.before_names or is_surname)
        words = named
    elif 3 * len(words) > len(text.split()):
        return []
    lowered = ((word, word[0].lower()) for word in words)
    known = _word_facts(tongue)
    return [word.span() for word, low in lowered if low not in known and not is_common(low, tongue)]


def makes_another_word(original: str, replacement: str, tongue: Language) -> bool:
    """True for "card" to "cart" and "a way" to "away". A synonym is no slip, so it is False."""
    old = original.lower().replace("’", "'").strip(punctuation + whitespace)
    new = replacement.lower()
    if old == new or not new.isalpha() or not is_common(new, tongue):
        return False
    return old != f"{new[:-1]}'s" and _one_slip_apart(old, new)


def _one_slip_apart(old: str, new: str) -> bool:
    at = 0
    while at < min(len(old), len(new)) and old[at] == new[at]:
        at += 1
    old, new = old[at:], new[at:]
    swapped = old[:2] == new[1::-1] and old[2:] == new[2:]
    return swapped or old[1:] in (new, new[1:]) or old == new[1:]
