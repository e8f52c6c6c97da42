"""What keyboards, phones and pasting do to a text: typos, capitals, marks, spaces and emoji."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from random import Random

import regex

from fissure._types.drafts import Draft, Listing, Site, Word
from fissure._types.edits import Edit
from fissure._types.languages.language import Language, language, language_of
from fissure._types.settings import Validated, some_of
from fissure.operators._sites import AFTER_WORD, BEFORE_WORD, Finder, Found, SiteFinder, at_each

# Each slip, and the shortest word that stays readable after it ("lst" could be three words).
_SLIPS = {"neighbour": 4, "swap": 4, "drop": 5, "double": 4}
_LONGEST_WORD = 64
# Where a language's negations and common words are unknown, a slip keeps all of a long word's
# letters.
_SAFE_ANYWHERE, _LONG_WORD = ("swap", "double"), 6


def _slips(kind: str, word: str, keyboard: Mapping[str, str]) -> Iterator[str]:
    """First and last letters stay: readers rely on them, so the meaning survives."""
    for at in range(1, len(word)):
        head, letter, tail = word[:at], word[at], word[at + 1 :]
        if kind == "neighbour" and tail:
            for key in keyboard.get(letter.lower(), ""):
                yield head + (key.upper() if letter.isupper() else key) + tail
        elif kind == "swap" and tail[1:]:
            yield head + tail[0] + letter + tail[1:]
        elif kind == "drop" and tail:
            yield head + tail
        elif kind == "double":
            yield head + letter + letter + tail


@lru_cache(maxsize=16384)
def _misspellings(kind: str, word: str, tongue: Language) -> tuple[str, ...]:
    if tongue.code and not tongue.name and (kind not in _SAFE_ANYWHERE or len(word) < _LONG_WORD):
        return ()
    # Only alphabets with case: elsewhere a character may be a word, or part of a grapheme.
    if len(word) > _LONGEST_WORD or not word.isalpha() or not all(map(str.islower, word.lower())):
        return ()
    slips = _slips(kind, word, (tongue if tongue.code else language("en")).keyboard)
    return tuple(slip for slip in dict.fromkeys(slips) if slip != word)


def _site(kind: str, word: Word) -> Site:
    """It spans the whole word, so that no second edit can damage that further."""
    features, tongue = (f"word:{word.text.casefold()}",), language_of(word.draft.text)
    return (kind, word.start, word.end, _misspellings(kind, word.text, tongue), features)


@dataclass(kw_only=True)
class Typos(Listing, Validated):
    """Misspells one word: a neighbouring key, or a letter swapped, dropped or doubled."""

    kinds: Sequence[str] = some_of(_SLIPS)

    name = "typos"

    def limit(self, draft: Draft) -> int:
        # A short text has too little context to carry two damaged words.
        return 2 if len(draft.words) >= 10 else 1

    def sites(self, draft: Draft) -> Sequence[Sequence[Site]]:
        return [
            [_site(kind, word) for word in draft.editable_words(_SLIPS[kind])]
            for kind in self.kinds
        ]

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        kind = rng.choice(self.kinds)
        if not (words := draft.editable_words(_SLIPS[kind])):
            return None
        site = *_, choices, _ = _site(kind, rng.choice(words))
        return self.edit_at(draft, site, rng.choice(choices)) if choices else None


_PLAIN_WORD = regex.compile(rf"{BEFORE_WORD}\p{{Lu}}?\p{{Ll}}{{3,}}{AFTER_WORD}")
_LOWER_WORD = regex.compile(rf"{BEFORE_WORD}\p{{Ll}}{{3,}}{AFTER_WORD}")
_OPENING = regex.compile(r"(?:^|(?<=[.!?] ))\p{Lu}\p{Ll}+\b|\bI\b(?=[ '’])")
_INITIAL = regex.compile(r"(?<!\S)\p{Ll}")
_ONE_WORD = {
    "shout": at_each(_PLAIN_WORD.finditer, lambda word: (word[0].upper(),), "case:"),
    "capitalise": at_each(_LOWER_WORD.finditer, lambda word: (word[0].capitalize(),), "case:"),
    "no_shift": at_each(_OPENING.finditer, lambda word: (word[0].lower(),), "case:"),
}
_WHOLE_TEXT: dict[str, Callable[[str], str]] = {
    "upper": str.upper,
    "lower": str.lower,
    "title": partial(_INITIAL.sub, lambda letter: letter[0].upper()),
}


@lru_cache(maxsize=2048)
def _recased(kind: str, text: str, protected: tuple[tuple[int, int], ...]) -> str:
    change, pieces, at = _WHOLE_TEXT[kind], [], 0
    for start, end in sorted(protected):
        if end > at:
            pieces += [change(text[at:start]), text[max(at, start) : end]]
            at = end
    return "".join(pieces) + change(text[at:])


@dataclass(kw_only=True)
class Casing(SiteFinder):
    """Changes the case of one word, or of the whole text."""

    kinds: Sequence[str] = some_of((*_WHOLE_TEXT, *_ONE_WORD))

    name = "casing"
    finders = _ONE_WORD
    limit = 1

    def rewrites(self, draft: Draft) -> Iterator[Edit]:
        return filter(None, (self._recase(draft, k) for k in self.kinds if k in _WHOLE_TEXT))

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        kind = rng.choice(self.kinds)
        return super().propose(draft, rng) if kind in _ONE_WORD else self._recase(draft, kind)

    def _recase(self, draft: Draft, kind: str) -> Edit | None:
        text = _recased(kind, draft.text, tuple(draft.protected))
        # A part holds one rewrite, so this one would hide the rewrite that it was made from.
        if draft.base is not None or text == draft.text:
            return None
        return draft.rewrite(text, by=self, kind=kind, features=(f"kind:casing.{kind}",))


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
_BARE = str.maketrans("", "", "'’")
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


def _droppable(text: str) -> Iterator[regex.Match[str]]:
    return chain(_LAST_MARK.finditer(text), _commas(text))


def _detachable(text: str) -> Iterator[regex.Match[str]]:
    return chain(_sentence_ends(text), _commas(text))


_MARKS = {
    "drop": at_each(_droppable, lambda _: ("",), "drop:"),
    "repeat": at_each(_sentence_ends, lambda mark: _REPEATS[mark[0]]),
    "detach": at_each(_detachable, lambda mark: (f" {mark[0]}",), "detach:"),
    "trail": at_each(_UNFINISHED.finditer, lambda _: (".", "...", "!", "!!")),
    "apostrophe": at_each(_CONTRACTION.finditer, lambda m: (m[0].translate(_BARE),), "word:"),
    "hyphen": at_each(_HYPHENATED.finditer, lambda word: (f"{word[1]} {word[2]}",), "word:"),
}


@dataclass(kw_only=True)
class Punctuation(SiteFinder):
    """Drops, repeats or detaches a mark. It never makes a question of a statement."""

    kinds: Sequence[str] = some_of(_MARKS)

    name = "punctuation"
    finders = _MARKS
    limit = 2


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
    "double": at_each(_GAP.finditer, lambda _: ("  ", "   "), "space:double"),
    "line_break": at_each(_GAP.finditer, lambda _: ("\n", "\r\n"), "space:line_break"),
    "no_break": at_each(_GAP.finditer, lambda _: ("\N{NO-BREAK SPACE}",), "space:no_break"),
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
