"""Where a cheap operator can act on a text, found once and then drawn from many times."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from random import Random
from typing import NamedTuple

import regex

from fissure._types.drafts import Draft, Named
from fissure._types.edits import Edit
from fissure._types.errors import InputError, suggest

# Around a whole word. Marks and joiners count as part of it, so no grapheme is split.
BEFORE_WORD = r"(?<![\w'’@/\\-])"
AFTER_WORD = r"(?![\w'’@/\\-])"

_LETTER = regex.compile(r"\p{L}")
_FUNCTION_WORD = regex.compile(
    r"\b(?:the|my|is|are|i|you|your|it|of|to|and|for|with|what|how|why|when|where|who|which|can"
    r"|does|have|has|this|that|not|please|about|from|there|they|we|at|on|be|need)\b",
    regex.IGNORECASE,
)


class Site(NamedTuple):
    """A span, and the texts that may take its place. With no `causes`, the new text is one."""

    start: int
    end: int
    choices: Sequence[str]
    causes: tuple[str, ...] = ()


Finder = Callable[[str], Iterable[Site]]


class Sites:
    """The sites of one operator's kinds. The kind is drawn first, so that rare ones get a turn."""

    def __init__(self, name: str, finders: Mapping[str, Finder], kinds: Collection[str]) -> None:
        self._finders = tuple(
            (kind, f"kind:{name}.{kind}", finder)
            for kind, finder in finders.items()
            if kind in kinds
        )

    def draw(self, draft: Draft, rng: Random, *, by: Named) -> Edit | None:
        found = _find(self._finders, draft.text)
        if not found:
            return None
        kind, general, sites = rng.choice(found)
        start, end, choices, causes = rng.choice(sites)
        if draft.protected and not draft.is_editable(start, end):
            return None
        text = rng.choice(choices)
        if not causes:
            causes = (f"text:{text.strip(' ,.!').casefold() or text}",)
        if start == end and is_shouted(draft.text):
            text = text.upper()
        return draft.replace(start, end, text, by=by, kind=kind, features=(*causes, general))


@lru_cache(maxsize=8192)
def _find(
    finders: tuple[tuple[str, str, Finder], ...], text: str
) -> list[tuple[str, str, list[Site]]]:
    found = ((kind, general, list(finder(text))) for kind, general, finder in finders)
    return [entry for entry in found if entry[2]]


def check_kinds(name: str, kinds: Sequence[str], known: Collection[str]) -> None:
    if isinstance(kinds, str) or not kinds:
        raise InputError(f"{name}: `kinds` is a list of at least one of {', '.join(known)}.")
    for kind in kinds:
        if kind not in known:
            raise InputError(f"{name}: no kind `{kind}`. {suggest(str(kind), known)}")


@lru_cache(maxsize=2048)
def is_shouted(text: str) -> bool:
    return sum(map(str.isupper, text)) > max(4, 3 * sum(map(str.islower, text)))


@lru_cache(maxsize=2048)
def is_english(text: str) -> bool:
    """A guess, which keeps English phrases out of other languages."""
    sample = text[:2000]
    letters = _LETTER.findall(sample)
    if not letters or sum(map(str.isascii, letters)) < 0.95 * len(letters):
        return False
    return len(sample.split()) <= 3 or _FUNCTION_WORD.search(sample) is not None
