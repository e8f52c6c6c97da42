"""Slips of the finger."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from fissure._types.drafts import Draft
from fissure._types.edits import Edit
from fissure.operators._sites import check_kinds

_NEIGHBOURS = {
    "q": "wa", "w": "qes", "e": "wrd", "r": "etf", "t": "ryg", "y": "tuh", "u": "yij",
    "i": "uok", "o": "ipl", "p": "ol", "a": "qsz", "s": "adwx", "d": "sfec", "f": "dgrv",
    "g": "fhtb", "h": "gjyn", "j": "hkum", "k": "jli", "l": "kop", "z": "xa", "x": "zcs",
    "c": "xvd", "v": "cbf", "b": "vng", "n": "bmh", "m": "nj",
}  # fmt: skip


# First and last letters stay: readers rely on them, so the meaning survives.
def _neighbour(word: str, rng: Random) -> str:
    at = rng.randrange(1, len(word) - 1)
    key = rng.choice(_NEIGHBOURS.get(word[at].lower(), word[at]))
    return word[:at] + (key.upper() if word[at].isupper() else key) + word[at + 1 :]


def _swap(word: str, rng: Random) -> str:
    at = rng.randrange(1, len(word) - 2)
    return word[:at] + word[at + 1] + word[at] + word[at + 2 :]


def _drop(word: str, rng: Random) -> str:
    at = rng.randrange(1, len(word) - 1)
    return word[:at] + word[at + 1 :]


def _double(word: str, rng: Random) -> str:
    at = rng.randrange(1, len(word))
    return word[: at + 1] + word[at:]


# Each slip, and the shortest word that stays readable after it ("lst" could be three words).
_SLIPS: dict[str, tuple[Callable[[str, Random], str], int]] = {
    "neighbour": (_neighbour, 4),
    "swap": (_swap, 4),
    "drop": (_drop, 5),
    "double": (_double, 4),
}


@dataclass(kw_only=True)
class Typos:
    """Misspells one word: a neighbouring key, or a letter swapped, dropped or doubled."""

    kinds: Sequence[str] = tuple(_SLIPS)

    name = "typos"

    def __post_init__(self) -> None:
        check_kinds(self.name, self.kinds, _SLIPS)

    def limit(self, draft: Draft) -> int:
        # A short text has too little context to carry two damaged words.
        return 2 if len(draft.words) >= 10 else 1

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        kind = rng.choice(self.kinds)
        slip, shortest = _SLIPS[kind]
        words = draft.editable_words(shortest)
        if not words:
            return None
        word = rng.choice(words)
        # Only alphabets with case: elsewhere a character may be a word, or part of a grapheme.
        if not word.text.isalpha() or not all(map(str.islower, word.text.lower())):
            return None
        misspelt = slip(word.text, rng)
        if misspelt == word.text:
            return None
        # The edit spans the whole word, so that no second edit can damage it further.
        features = (f"word:{word.text.casefold()}", f"kind:typos.{kind}")
        return word.replaced_by(misspelt, by=self, kind=kind, features=features)
