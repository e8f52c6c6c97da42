"""Slips of the finger."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random

from fissure._types.drafts import Draft, Listing, Site, Word
from fissure._types.edits import Edit
from fissure.operators._sites import check_kinds

_NEIGHBOURS = {
    "q": "wa", "w": "qes", "e": "wrd", "r": "etf", "t": "ryg", "y": "tuh", "u": "yij",
    "i": "uok", "o": "ipl", "p": "ol", "a": "qsz", "s": "adwx", "d": "sfec", "f": "dgrv",
    "g": "fhtb", "h": "gjyn", "j": "hkum", "k": "jli", "l": "kop", "z": "xa", "x": "zcs",
    "c": "xvd", "v": "cbf", "b": "vng", "n": "bmh", "m": "nj",
}  # fmt: skip


# First and last letters stay: readers rely on them, so the meaning survives.
def _neighbour(word: str) -> list[str]:
    return [
        word[:at] + (key.upper() if word[at].isupper() else key) + word[at + 1 :]
        for at in range(1, len(word) - 1)
        for key in _NEIGHBOURS.get(word[at].lower(), "")
    ]


def _swap(word: str) -> list[str]:
    return [word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(1, len(word) - 2)]


def _drop(word: str) -> list[str]:
    return [word[:at] + word[at + 1 :] for at in range(1, len(word) - 1)]


def _double(word: str) -> list[str]:
    return [word[: at + 1] + word[at:] for at in range(1, len(word))]


# Each slip, and the shortest word that stays readable after it ("lst" could be three words).
_SLIPS: dict[str, tuple[Callable[[str], list[str]], int]] = {
    "neighbour": (_neighbour, 4),
    "swap": (_swap, 4),
    "drop": (_drop, 5),
    "double": (_double, 4),
}
_LONGEST_WORD = 64


@lru_cache(maxsize=16384)
def _misspellings(kind: str, word: str) -> tuple[str, ...]:
    # Only alphabets with case: elsewhere a character may be a word, or part of a grapheme.
    if len(word) > _LONGEST_WORD or not word.isalpha() or not all(map(str.islower, word.lower())):
        return ()
    return tuple(slip for slip in dict.fromkeys(_SLIPS[kind][0](word)) if slip != word)


def _site(kind: str, word: Word) -> Site:
    """It spans the whole word, so that no second edit can damage that further."""
    causes = (f"word:{word.text.casefold()}",)
    return (kind, word.start, word.end, _misspellings(kind, word.text), causes)


@dataclass(kw_only=True)
class Typos(Listing):
    """Misspells one word: a neighbouring key, or a letter swapped, dropped or doubled."""

    kinds: Sequence[str] = tuple(_SLIPS)

    name = "typos"

    def __post_init__(self) -> None:
        check_kinds(self.name, self.kinds, _SLIPS)

    def limit(self, draft: Draft) -> int:
        # A short text has too little context to carry two damaged words.
        return 2 if len(draft.words) >= 10 else 1

    def sites(self, draft: Draft) -> Sequence[Sequence[Site]]:
        return [
            [_site(kind, word) for word in draft.editable_words(_SLIPS[kind][1])]
            for kind in self.kinds
        ]

    def _draw(self, draft: Draft, rng: Random) -> Edit | None:
        kind = rng.choice(self.kinds)
        words = draft.editable_words(_SLIPS[kind][1])
        if not words:
            return None
        site = *_, choices, _ = _site(kind, rng.choice(words))
        return self.edit_at(draft, site, rng.choice(choices)) if choices else None
