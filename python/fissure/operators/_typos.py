"""Slips of the finger."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random

from fissure._types.drafts import Draft, Listing, Site, Word
from fissure._types.edits import Edit
from fissure._types.languages.language import Language, language, language_of
from fissure._types.settings import Validated, some_of


# First and last letters stay: readers rely on them, so the meaning survives.
def _neighbour(word: str, tongue: Language) -> list[str]:
    return [
        word[:at] + (key.upper() if word[at].isupper() else key) + word[at + 1 :]
        for at in range(1, len(word) - 1)
        for key in tongue.keyboard.get(word[at].lower(), "")
    ]


def _swap(word: str, _: Language) -> list[str]:
    return [word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(1, len(word) - 2)]


def _drop(word: str, _: Language) -> list[str]:
    return [word[:at] + word[at + 1 :] for at in range(1, len(word) - 1)]


def _double(word: str, _: Language) -> list[str]:
    return [word[: at + 1] + word[at:] for at in range(1, len(word))]


# Each slip, and the shortest word that stays readable after it ("lst" could be three words).
_SLIPS: dict[str, tuple[Callable[[str, Language], list[str]], int]] = {
    "neighbour": (_neighbour, 4),
    "swap": (_swap, 4),
    "drop": (_drop, 5),
    "double": (_double, 4),
}
_LONGEST_WORD = 64
# Where a language's negations and common words are unknown, a slip keeps all of a long word's
# letters.
_SAFE_ANYWHERE, _LONG_WORD = ("swap", "double"), 6


@lru_cache(maxsize=16384)
def _misspellings(kind: str, word: str, tongue: Language) -> tuple[str, ...]:
    if tongue.code and not tongue.name and (kind not in _SAFE_ANYWHERE or len(word) < _LONG_WORD):
        return ()
    # Only alphabets with case: elsewhere a character may be a word, or part of a grapheme.
    if len(word) > _LONGEST_WORD or not word.isalpha() or not all(map(str.islower, word.lower())):
        return ()
    slips = _SLIPS[kind][0](word, tongue if tongue.code else language("en"))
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
            [_site(kind, word) for word in draft.editable_words(_SLIPS[kind][1])]
            for kind in self.kinds
        ]

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        kind = rng.choice(self.kinds)
        words = draft.editable_words(_SLIPS[kind][1])
        if not words:
            return None
        site = *_, choices, _ = _site(kind, rng.choice(words))
        return self.edit_at(draft, site, rng.choice(choices)) if choices else None
