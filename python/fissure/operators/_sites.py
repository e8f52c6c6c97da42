"""Where a cheap operator can act on a text, found once and then drawn from many times."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import ClassVar

from fissure._types.drafts import Draft, Listing, Site
from fissure._types.errors import InputError, require_known

# Around a whole word. Marks and joiners count as part of it, so no grapheme is split.
BEFORE_WORD = r"(?<![\w'’@/\\-])"
AFTER_WORD = r"(?![\w'’@/\\-])"


# A site less its kind: the span, the texts that may take its place, and their causes.
Found = tuple[tuple[int, int], tuple[str, ...], tuple[str, ...]]
Finder = Callable[[str], Iterable[Found]]


class SiteFinder(Listing):
    """An operator whose sites depend on the text alone. `finders` has a function for each kind."""

    kinds: Sequence[str]
    finders: ClassVar[Mapping[str, Finder]]

    def __post_init__(self) -> None:
        check_kinds(self.name, self.kinds, self.finders)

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
                (kind, start, end, _upper(new) if shouted and start == end else new, causes)
                for (start, end), new, causes in find(text)
            ]
        ):
            found.append(sites)
    return found


@lru_cache(maxsize=256)
def _upper(choices: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(str.upper, choices))


def check_kinds(name: str, kinds: Sequence[str], known: Collection[str]) -> None:
    if isinstance(kinds, str) or not kinds:
        raise InputError(f"{name}: `kinds` is a list of at least one of {', '.join(known)}.")
    for kind in kinds:
        require_known(f"{name}: no kind", kind, known)


@lru_cache(maxsize=2048)
def is_shouted(text: str) -> bool:
    return sum(map(str.isupper, text)) > max(4, 3 * sum(map(str.islower, text)))
