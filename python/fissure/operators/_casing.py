"""Capitals where they do not belong, and none where they do."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from random import Random

import regex

from fissure._types.drafts import Draft
from fissure._types.edits import Edit
from fissure._types.settings import some_of
from fissure.operators._sites import AFTER_WORD, BEFORE_WORD, Found, SiteFinder

_PLAIN_WORD = regex.compile(rf"{BEFORE_WORD}\p{{Lu}}?\p{{Ll}}{{3,}}{AFTER_WORD}")
_LOWER_WORD = regex.compile(rf"{BEFORE_WORD}\p{{Ll}}{{3,}}{AFTER_WORD}")
_OPENING = regex.compile(r"(?:^|(?<=[.!?] ))\p{Lu}\p{Ll}+\b|\bI\b(?=[ '’])")
_INITIAL = regex.compile(r"(?<!\S)\p{Ll}")


def _words(pattern: regex.Pattern[str], change: Callable[[str], str], text: str) -> Iterator[Found]:
    for word in pattern.finditer(text):
        yield word.span(), (change(word[0]),), (f"case:{word[0].casefold()}",)


def _title(text: str) -> str:
    return _INITIAL.sub(lambda letter: letter[0].upper(), text)


_ONE_WORD = {
    "shout": partial(_words, _PLAIN_WORD, str.upper),
    "capitalise": partial(_words, _LOWER_WORD, str.capitalize),
    "no_shift": partial(_words, _OPENING, str.lower),
}
_WHOLE_TEXT: dict[str, Callable[[str], str]] = {
    "upper": str.upper,
    "lower": str.lower,
    "title": _title,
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
        # A part holds one rewrite, so this one would hide the rewrite that it was made from.
        if draft.base is not None:
            return None
        text = _recased(kind, draft.text, tuple(draft.protected))
        if text == draft.text:
            return None
        return draft.rewrite(text, by=self, kind=kind, features=(f"kind:casing.{kind}",))
