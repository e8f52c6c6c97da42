"""The moves on offer for one base text."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fissure._core import Moves
from fissure._search.moves import Move, slot_of
from fissure._search.space import Space
from fissure._types.drafts import Draft
from fissure._types.edits import Edit
from fissure._types.sites import Site

# A move that is a Python object takes the memory of this many that are only listed.
_OBJECT_WEIGHT = 6


class _Batch(NamedTuple):
    """Sites of one operator on one draft, and the index of each one's first move."""

    operator: int
    draft: int
    sites: Sequence[Site]
    limit: int
    firsts: list[int]


def _identity(edit: Edit) -> tuple[object, ...]:
    if edit.action == "replace":
        return edit.part, edit.start, edit.end, edit.payload, edit.aim, edit.prior
    return edit.part, edit.kind, edit.start, edit.end, edit.payload, edit.aim, edit.strength


class Offer:
    """Moves are known by their index in `core`. A listed one becomes an edit only when chosen."""

    def __init__(self, space: Space, pair: int, base: Edit | None) -> None:
        self._space, self.pair, self.base = space, pair, base
        self._drafts = space.drafts(pair, base)
        self.core = Moves()
        # The listing operators with sites still to add, each as its number and the draft's.
        self.unlisted = [(n, at) for n in space.listings for at in range(len(self._drafts))]
        # For each rule that has been aimed at, each other operator's run of stale proposals.
        self.stale: dict[int, list[int]] = {}
        # Moves that the guard has allowed, each with the pair that it was asked under.
        self.allowed: set[tuple[int, int]] = set()
        # Each operator's refused moves, until one is allowed.
        self.refusals: list[int | None] = [0] * (space.offered + 1)
        self.full_for = 0
        self._withdrawn: list[int] = []
        self._seen: set[tuple[object, ...]] = set()
        self._made: dict[int, Move] = {}
        # What was added, in order, and the index of the first move of each.
        self._entries: list[Edit | _Batch] = []
        self._firsts: list[int] = []

    @property
    def weight(self) -> int:
        """Its size in memory."""
        return len(self.core) + _OBJECT_WEIGHT * len(self._made)

    def add_edit(self, edit: Edit, draft: Draft) -> bool:
        """False if it is nothing new."""
        if (identity := _identity(edit)) in self._seen or edit.action == "turn":
            return False
        self._seen.add(identity)
        self._entries.append(edit)
        self._firsts.append(len(self.core))
        move = self._made[len(self.core)] = self._space.move(edit, draft)
        aim = self._space.rule_numbers.get(edit.aim or "")
        self.core.add(move.place, move.limit, move.whole, aim, edit.prior, move.features)
        return True

    def add_sites(self, number: int, at: int, sites: Sequence[Site]) -> None:
        space, draft = self._space, self._drafts[at]
        name, text, names = space.operators[number].name, draft.text, space.features.at_site
        spans = [
            (start, end, names(name, kind, text[start:end], choices, causes))
            for kind, start, end, choices, causes in sites
        ]
        limit = space.limit(number, draft)
        firsts = self.core.add_sites(slot_of(draft.part), space.groups[name], limit, spans)
        self._entries.append(_Batch(number, at, sites, limit, firsts))
        self._firsts.append(firsts[0])

    def listed(self, number: int, at: int) -> set[Site]:
        batches = (entry for entry in self._entries if isinstance(entry, _Batch))
        return {site for batch in batches if batch[:2] == (number, at) for site in batch.sites}

    def move(self, index: int) -> Move:
        if move := self._made.get(index):
            return move
        batch = self._entries[bisect_right(self._firsts, index) - 1]
        assert isinstance(batch, _Batch)
        number, at, sites, limit, firsts = batch
        draft, operator = self._drafts[at], self._space.listings[number]
        found = bisect_right(firsts, index) - 1
        site, choice = sites[found], index - firsts[found]
        kind, start, _, choices, causes = site
        edit = operator.edit_at(draft, site, choices[choice])
        names = self._space.features.at_site(operator.name, kind, edit.original, choices, causes)
        place, features = (
            self._space.place(edit),
            b"%d%b" % (start, names[choice]),
        )
        move = self._made[index] = Move(edit, place, limit, False, features)
        return move

    def withdraw(self, index: int) -> None:
        self.core.withdraw(index)
        self._withdrawn.append(index)
        self._made.pop(index, None)

    def withdraw_listed(self, group: int) -> None:
        space = self._space
        numbers = {
            n for n, listing in space.listings.items() if space.groups[listing.name] == group
        }
        self.unlisted = [entry for entry in self.unlisted if entry[0] not in numbers]
        ends = [*self._firsts[1:], len(self.core)]
        for entry, first, end in zip(self._entries, self._firsts, ends, strict=True):
            if isinstance(entry, _Batch) and entry.operator in numbers:
                for index in range(first, end):
                    self.withdraw(index)

    def state(self) -> Any:
        return {
            "pair": self.pair,
            "base": self.base,
            "unlisted": self.unlisted,
            "stale": list(self.stale.items()),
            "refusals": self.refusals,
            "full_for": self.full_for,
            "entries": [e[:3] if isinstance(e, _Batch) else e for e in self._entries],
            "made": list(self._made),
            "withdrawn": self._withdrawn,
        }

    @classmethod
    def load(cls, space: Space, state: Mapping[str, Any]) -> Offer:
        offer = cls(space, state["pair"], state["base"] and Edit.from_record(state["base"]))
        offer.unlisted = [(number, at) for number, at in state["unlisted"]]
        offer.stale = dict(state["stale"])
        offer.refusals, offer.full_for = state["refusals"], state["full_for"]
        for entry in state["entries"]:
            if isinstance(entry, dict):
                edit = Edit.from_record(entry)
                offer.add_edit(edit, draft_of(edit, offer._drafts))
            else:
                number, at, sites = entry
                sites = [(*span, tuple(choices), tuple(causes)) for *span, choices, causes in sites]
                offer.add_sites(number, at, sites)
        for index in state["made"]:
            offer.move(index)
        for index in state["withdrawn"]:
            offer.withdraw(index)
        return offer


def draft_of(edit: Edit, drafts: Sequence[Draft]) -> Draft:
    for draft in drafts:
        if draft.part == edit.part:
            return draft
    return drafts[-1]
