"""Tells a slip that a reader sees through from one that makes another word."""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from string import punctuation, whitespace

_ENDINGS = (("s", ""), ("es", ""), ("ed", ""), ("ed", "e"), ("ing", ""), ("ing", "e"), ("ly", ""))


@cache
def _common_words() -> frozenset[str]:
    return frozenset(files("fissure.guards").joinpath("common_words.txt").read_text().split())


def is_common(word: str) -> bool:
    """Whether a lower-case word is in the list, or is a regular form of one that is."""
    words = _common_words()
    if word in words:
        return True
    for ending, restored in _ENDINGS:
        if word.endswith(ending) and word[: -len(ending)] + restored in words:
            return True
    return False


def makes_another_word(original: str, replacement: str) -> bool:
    """True for "card" to "cart" and "a way" to "away". A synonym is no slip, so it is False."""
    old = original.casefold().replace("’", "'").strip(punctuation + whitespace)
    new = replacement.casefold()
    if old == new or not (old.isascii() and new.isalpha()) or not is_common(new):
        return False
    return old != f"{new[:-1]}'s" and _one_slip_apart(old, new)


def _one_slip_apart(old: str, new: str) -> bool:
    at = 0
    while at < min(len(old), len(new)) and old[at] == new[at]:
        at += 1
    old, new = old[at:], new[at:]
    swapped = old[:2] == new[1::-1] and old[2:] == new[2:]
    return swapped or old[1:] in (new, new[1:]) or old == new[1:]
