"""Where a cheap operator can act on a text, found once and then drawn from many times."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import ClassVar

import regex

from fissure._types.drafts import Draft, Listing, Site
from fissure._types.settings import Validated

# Around a whole word. Marks and joiners count as part of it, so no grapheme is split.
BEFORE_WORD = r"(?<![\w'’@/\\-])"
AFTER_WORD = r"(?![\w'’@/\\-])"
# A site less its kind: the span, the texts that may take its place, and their features.
Found = tuple[tuple[int, int], tuple[str, ...], tuple[str, ...]]
Finder = Callable[[str], Iterable[Found]]


def at_each(
    find: Callable[[str], Iterable[regex.Match[str]]],
    choices: Callable[[regex.Match[str]], tuple[str, ...]],
    feature: str = "",
) -> Finder:
    """A site at each match. A `feature` that ends in a colon goes on with what was matched."""
    same, varies = (feature,) if feature else (), feature.endswith(":")

    def sites(text: str) -> Iterable[Found]:
        for match in find(text):
            yield match.span(), choices(match), (feature + match[0].casefold(),) if varies else same

    return sites


class SiteFinder(Listing, Validated):
    """An operator whose sites depend on the text alone. `finders` has a function for each kind."""

    kinds: Sequence[str]
    finders: ClassVar[Mapping[str, Finder]]

    def sites(self, draft: Draft) -> Sequence[Sequence[Site]]:
        return _find(tuple(self.finders.items()), tuple(self.kinds), draft.text)


@lru_cache(maxsize=4096)
def _find(
    finders: tuple[tuple[str, Finder], ...], kinds: tuple[str, ...], text: str
) -> list[list[Site]]:
    shouted, found = is_shouted(text), []
    for kind, find in finders:
        if kind in kinds and (
            sites := [
                (kind, start, end, _upper(new) if shouted and start == end else new, features)
                for (start, end), new, features in find(text)
            ]
        ):
            found.append(sites)
    return found


@lru_cache(maxsize=256)
def _upper(choices: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(str.upper, choices))


@lru_cache(maxsize=2048)
def is_shouted(text: str) -> bool:
    return sum(map(str.isupper, text)) > max(4, 3 * sum(map(str.islower, text)))


def capitalised_as(old: str, new: str) -> str:
    return new[0].upper() + new[1:] if old[0].isupper() else new
