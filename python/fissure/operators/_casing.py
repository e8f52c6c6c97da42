"""Capitals where they do not belong, and none where they do."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random

import regex

from fissure._types.drafts import Draft
from fissure._types.edits import Edit
from fissure.operators._sites import AFTER_WORD, BEFORE_WORD, Found, SiteFinder, check_kinds

_PLAIN_WORD = regex.compile(rf"{BEFORE_WORD}\p{{Lu}}?\p{{Ll}}{{3,}}{AFTER_WORD}")
_OPENING = regex.compile(r"(?:^|(?<=[.!?] ))\p{Lu}\p{Ll}+\b|\bI\b(?=[ '’])")
_INITIAL = regex.compile(r"(?<!\S)\p{Ll}")


def _shout(text: str) -> Iterator[Found]:
    for word in _PLAIN_WORD.finditer(text):
        yield word.span(), (word[0].upper(),), (f"case:{word[0].casefold()}",)


def _capitalise(text: str) -> Iterator[Found]:
    for word in _PLAIN_WORD.finditer(text):
        if word[0].islower():
            yield word.span(), (word[0].capitalize(),), (f"case:{word[0].casefold()}",)


def _no_shift(text: str) -> Iterator[Found]:
    for word in _OPENING.finditer(text):
        yield word.span(), (word[0].lower(),), (f"case:{word[0].casefold()}",)


def _title(text: str) -> str:
    return _INITIAL.sub(lambda letter: letter[0].upper(), text)


_ONE_WORD = {"shout": _shout, "capitalise": _capitalise, "no_shift": _no_shift}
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

    kinds: Sequence[str] = (*_WHOLE_TEXT, *_ONE_WORD)

    name = "casing"
    finders = _ONE_WORD
    limit = 1

    def __post_init__(self) -> None:
        check_kinds(self.name, self.kinds, (*_WHOLE_TEXT, *_ONE_WORD))

    def rewrites(self, draft: Draft) -> Iterator[Edit]:
        return filter(None, (self._recase(draft, k) for k in self.kinds if k in _WHOLE_TEXT))

    def _draw(self, draft: Draft, rng: Random) -> Edit | None:
        kind = rng.choice(self.kinds)
        return super()._draw(draft, rng) if kind in _ONE_WORD else self._recase(draft, kind)

    def _recase(self, draft: Draft, kind: str) -> Edit | None:
        # A part holds one rewrite, so this one would hide the rewrite that it was made from.
        if draft.base is not None:
            return None
        text = _recased(kind, draft.text, tuple(draft.protected))
        if text == draft.text:
            return None
        return draft.rewrite(text, by=self, kind=kind, features=(f"kind:casing.{kind}",))
