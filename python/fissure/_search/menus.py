"""The moves that a rollout chooses from: a menu for each base text, kept filled.

Each base text keeps an *offer* of edits. The built-in typing and wording operators list theirs as
spans and texts, and an `Edit` is made only of one that is chosen. A short seed is listed whole at
once; a long one, its other turns and its rewrites are listed a sample at a time. Other operators
add a few dozen proposals at each rollout, most from those that have been chosen lately.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from fissure._core import Moves
from fissure._search.moves import Move, Room
from fissure._search.space import Space
from fissure._types.drafts import Draft, Site
from fissure._types.edits import NO_LIMIT, Edit, slot_of
from fissure._types.secrets import described

# A move that is a Python object takes the memory of this many that are only listed.
_OBJECT_WEIGHT = 6
# Proposals drawn at a text's first rollout, and at each later one.
_FIRST_DRAWS, _LATER_DRAWS = 48, 24
# An operator rests after this many proposals in a row that were nothing new.
_PATIENCE = 5
_MEMORY = 0.99
# A long text's sites are added by samples: this many of each operator's at a rollout.
_SITES_AT_ONCE = 96
# Many a rewrite or turn is built on only once, so a rollout lists this many operators for it.
_LISTS_FOR_A_REWRITE = 3
# A full menu lists no more, and after this many rollouts it starts afresh. What was learned stays:
# it is keyed by feature.
_HEAVIEST, _ROLLOUTS_WHEN_FULL = 8192, 64
_HEAVIEST_IN_ALL = 800_000
# A rollout makes do with what it has after this many refusals. An operator that has had as many on
# one text, and nothing allowed, is taken off its menu.
_MOST_REFUSALS = 64
# An edit that makes an expectation lapse hides all that is stacked with it, so it is taken
# only this often.
_LAPSING = 0.15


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
    return edit.id, edit.kind, edit.end, edit.aim, edit.strength


class Menu:
    """Moves are known by their index in `core`. A listed one becomes an edit only when chosen."""

    def __init__(self, space: Space, pair: int, base: Edit | None) -> None:
        self._space, self.pair, self.base = space, pair, base
        self._drafts = space.drafts(pair, base)
        self.core = Moves()
        # The listing operators with sites still to add, each as its number and the draft's.
        self.unlisted = [(n, at) for n in space.listings for at in range(len(self._drafts))]
        # For each rule that has been aimed at, each other operator's run of stale proposals.
        self.stale: dict[int, list[int]] = {}
        # For each pair that they were asked under, a bit for each move that the guard has allowed.
        self.allowed: dict[int, int] = {}
        # Each operator's refused moves, until one is allowed.
        self.refusals: list[int | None] = [0] * (space.offered + 1)
        self.full_for = 0
        self._withdrawn: list[int] = []
        self._seen: set[tuple[object, ...]] = set()
        # Listed moves are made anew each time: kept, they were most of a long search's memory.
        self._proposed: dict[int, Move] = {}
        # What was added, in order, and the index of the first move of each.
        self._entries: list[Edit | _Batch] = []
        self._firsts: list[int] = []

    @property
    def weight(self) -> int:
        """Its size in memory."""
        return len(self.core) + _OBJECT_WEIGHT * len(self._proposed)

    def add_edit(self, edit: Edit, draft: Draft) -> bool:
        """False if it is nothing new."""
        if (identity := _identity(edit)) in self._seen or edit.action == "turn":
            return False
        self._seen.add(identity)
        self._entries.append(edit)
        self._firsts.append(len(self.core))
        move = self._proposed[len(self.core)] = self._space.move(edit, draft)
        aim = self._space.rule_numbers.get(edit.aim or "")
        self.core.add(move.places, (move.limit, move.whole, aim, edit.prior), move.features)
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
        if move := self._proposed.get(index):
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
        places, features = self._space.places(edit), b"%d%b" % (start, names[choice])
        return Move(edit, places, limit, False, features)

    def withdraw(self, index: int) -> None:
        self.core.withdraw(index)
        self._withdrawn.append(index)
        self._proposed.pop(index, None)

    def withdraw_listed(self, group: int) -> None:
        space = self._space
        numbers = {n for n, each in space.listings.items() if space.groups[each.name] == group}
        self.unlisted = [entry for entry in self.unlisted if entry[0] not in numbers]
        ends = [*self._firsts[1:], len(self.core)]
        for entry, first, end in zip(self._entries, self._firsts, ends, strict=True):
            if isinstance(entry, _Batch) and entry.operator in numbers:
                for index in range(first, end):
                    self.withdraw(index)

    def state(self) -> Any:
        entries = [each[:3] if isinstance(each, _Batch) else each for each in self._entries]
        counts = self.unlisted, [*self.stale.items()], self.refusals, self.full_for
        return self.pair, self.base, counts, entries, self._withdrawn

    @classmethod
    def load(cls, space: Space, state: Any) -> Menu:
        pair, base, counts, entries, withdrawn = state
        menu = cls(space, pair, base and Edit.from_record(base))
        unlisted, stale, menu.refusals, menu.full_for = counts
        menu.unlisted, menu.stale = [*map(tuple, unlisted)], dict(stale)
        for entry in entries:
            if isinstance(entry, dict):
                edit = Edit.from_record(entry)
                menu.add_edit(edit, _draft_of(edit, menu._drafts))
            else:
                number, at, sites = entry
                sites = [(*span, tuple(choices), tuple(causes)) for *span, choices, causes in sites]
                menu.add_sites(number, at, sites)
        for index in withdrawn:
            menu.withdraw(index)
        return menu


def _draft_of(edit: Edit, drafts: Sequence[Draft]) -> Draft:
    for draft in drafts:
        if draft.part == edit.part:
            return draft
    return drafts[-1]


class Menus:
    """An operator that can list its edits does so once. Proposing costs far more than choosing,
    so each rollout draws a few from the others, and chooses among all.

    Most moves are never chosen, so the guard sees a move only once it has been.
    """

    def __init__(self, space: Space) -> None:
        self._core, self._space = space.core, space
        self._menus: OrderedDict[tuple[int, Edit | None], Menu] = OrderedDict()
        self._weight = 0
        others = (n for n in space.editors if n not in space.costly | space.listings)
        # Situations are chosen a step earlier.
        self._drawn = [number for number in others if not space.traits[number].domains]
        # How often each operator's moves were chosen of late. It gets that share of the draws.
        self._favour = [1.0] * (len(space.operators) + 1)

    def choose(self, pair: int, base: Edit | None, room: Room, heat: float) -> list[Move]:
        """Allowed moves that fit in `room`. A new base text is chosen alone."""
        key = pair // len(self._space.rules), base
        menu = self._menus.pop(key, None)
        self._weight -= menu.weight if menu else 0
        if menu is None or menu.full_for >= _ROLLOUTS_WHEN_FULL:
            menu = Menu(self._space, pair, base)
        if menu.weight >= _HEAVIEST:
            menu.full_for += 1
        elif menu.unlisted:
            self._list_more(menu)
        if self._drawn:
            self._draw(menu, pair, thorough=heat > 0)
        if self._space.requests.shelves:
            self._take_shelved(menu, pair)
        moves = self._choose_allowed(menu, pair, room, heat)
        while self._menus and self._weight > _HEAVIEST_IN_ALL:
            self._weight -= self._menus.popitem(last=False)[1].weight
        self._menus[key] = menu
        self._weight += menu.weight
        if self._drawn:
            self._favour = [_MEMORY * favour for favour in self._favour]
            for move in moves:
                self._favour[move.group] += 1
        return moves

    def _choose_allowed(self, menu: Menu, pair: int, room: Room, heat: float) -> list[Move]:
        drafts = self._space.drafts(pair, menu.base)
        moves: list[Move] = []
        is_wary = True
        for _ in range(_MOST_REFUSALS):
            moves = []
            for index in self._core.roll_out(pair, menu.core, room, heat):
                move = menu.move(index)
                if not (allowed := menu.allowed.get(pair, 0)) >> index & 1:
                    if not self._space.allows(move.edit, _draft_of(move.edit, drafts)):
                        self._refuse(menu, index, move.group)
                        break
                    menu.allowed[pair] = allowed | 1 << index
                    menu.refusals[move.group] = None
                may_lapse = is_wary and (move.edit.changes or move.edit.action == "tool_fault")
                if may_lapse and self._space.makes_a_rule_lapse(move.edit, drafts[-1]):
                    if self._space.rng.random() > _LAPSING:
                        taken = [*room[1], *((*place[:3], NO_LIMIT) for place in move.places)]
                        room = room[0], taken, *room[2:]
                        break
                    is_wary = False
                moves.append(move)
            else:
                break
        return moves

    @staticmethod
    def _refuse(menu: Menu, index: int, number: int) -> None:
        menu.withdraw(index)
        if (refusals := menu.refusals[number]) is not None:
            menu.refusals[number] = refusals + 1
            if refusals + 1 == _MOST_REFUSALS:
                menu.withdraw_listed(number)

    def _list_more(self, menu: Menu) -> None:
        """One text's worth at most, however many turns the seed has."""
        most = _LISTS_FOR_A_REWRITE if menu.base else len(self._space.listings)
        due = menu.unlisted
        if len(due) > most:
            due = self._space.rng.sample(due, most)
        done = [entry for entry in due if self._list(menu, *entry)]
        menu.unlisted = [entry for entry in menu.unlisted if entry not in done]

    def _list(self, menu: Menu, number: int, at: int) -> bool:
        """Adds an operator's sites. False if some are left for later."""
        space = self._space
        operator, draft = space.listings[number], space.drafts(menu.pair, menu.base)[at]
        try:
            sites, rewrites = [*chain(*operator.sites(draft))], [*operator.rewrites(draft)]
        except Exception as error:
            space.proposals[operator.name].fault = described(error)
            return True
        for rewrite in rewrites:
            menu.add_edit(rewrite, draft)
        if len(sites) > _SITES_AT_ONCE:
            listed = menu.listed(number, at)
            sites = [site for site in sites if site not in listed]
        whole = len(sites) <= _SITES_AT_ONCE
        sites = sites if whole else space.rng.sample(sites, _SITES_AT_ONCE)
        if draft.protected:
            sites = [site for site in sites if draft.is_editable(*site[1:3])]
        if sites:
            menu.add_sites(number, at, sites)
        return whole

    def _draw(self, menu: Menu, pair: int, thorough: bool) -> None:
        space, rule = self._space, pair % len(self._space.rules)
        draws = _LATER_DRAWS if menu.stale else _FIRST_DRAWS
        if thorough or rule not in menu.stale:
            menu.stale[rule] = [0] * len(space.operators)
        stale, drafts = menu.stale[rule], space.drafts(pair, menu.base)
        favour = sum(self._favour[number] for number in (*self._drawn, *space.listings)) + 1e-9
        for number in self._drawn:
            for _ in range(1 + int(draws * self._favour[number] / favour)):
                if stale[number] >= _PATIENCE:
                    break
                draft = drafts[0] if len(drafts) == 1 else space.rng.choice(drafts)
                edit = space.propose(number, draft)
                is_new = edit is not None and menu.add_edit(edit, draft)
                stale[number] = 0 if is_new else stale[number] + 1

    def _take_shelved(self, menu: Menu, pair: int) -> None:
        space = self._space
        draft = space.drafts(pair, menu.base)[-1]
        for number in (*space.strikers, *(() if menu.base else (*space.costly, space.offered))):
            if number not in (*space.turners, *space.writers):
                for edit in space.shelved(number, draft):
                    menu.add_edit(edit, draft)

    def state(self) -> Any:
        return self._favour, [menu.state() for menu in self._menus.values()]

    def load(self, state: Any) -> None:
        self._favour, menus = state
        for menu in (Menu.load(self._space, saved) for saved in menus):
            self._menus[menu.pair // len(self._space.rules), menu.base] = menu
            self._weight += menu.weight
