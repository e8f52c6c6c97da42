"""Operators that can list all their edits, so that the search need not draw them one by one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from random import Random

from fissure._types.drafts import Draft
from fissure._types.edits import Edit
from fissure._types.traits import edit_defaults

# A kind of edit, a span's start and end, the texts that may take its place, and their causes. With
# no causes, the new text is one. A text has hundreds, and the collector passes over plain tuples.
Site = tuple[str, int, int, tuple[str, ...], tuple[str, ...]]


def site_features(operator: str, kind: str, causes: tuple[str, ...], text: str) -> tuple[str, ...]:
    causes = causes or (f"text:{text.strip(' ,.!').casefold() or text}",)
    return *causes, f"kind:{operator}.{kind}"


class Listing:
    """An operator whose `sites` and `rewrites` are all that it can propose, whatever the rule."""

    name: str

    def sites(self, draft: Draft) -> Sequence[Sequence[Site]]:
        """The sites of each kind that applies. Some may be protected."""
        raise NotImplementedError

    def rewrites(self, draft: Draft) -> Iterable[Edit]:
        return ()

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        return self._draw(draft, rng)

    def _draw(self, draft: Draft, rng: Random) -> Edit | None:
        """The kind is drawn first, so that rare ones get a turn."""
        found = self.sites(draft)
        if not found:
            return None
        site = _, start, end, choices, _ = rng.choice(rng.choice(found))
        if draft.protected and not draft.is_editable(start, end):
            return None
        return self.edit_at(draft, site, rng.choice(choices))

    def edit_at(self, draft: Draft, site: Site, text: str) -> Edit:
        kind, start, end, _, causes = site
        defaults = edit_defaults(self)
        return Edit(
            self.name,
            kind,
            part=draft.part,
            start=start,
            end=end,
            payload=text,
            original=draft.text[start:end],
            base=draft.base,
            features=site_features(self.name, kind, causes, text),
            mode=defaults["mode"],
            changes=defaults["changes"],
        )


def as_listing(operator: object) -> Listing | None:
    """None for a subclass with a `propose` of its own, which its list would not reflect."""
    if isinstance(operator, Listing) and type(operator).propose is Listing.propose:
        return operator
    return None
