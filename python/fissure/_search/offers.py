"""Keeping each base text's offer filled between rollouts, and choosing from it."""

from __future__ import annotations

from collections import OrderedDict
from itertools import chain
from typing import Any

from fissure._core import Core
from fissure._search.moves import Move, Room
from fissure._search.offer import Offer, draft_of
from fissure._search.space import Space
from fissure._types.edits import Edit

# Proposals drawn at a text's first rollout, and at each later one.
_FIRST_DRAWS, _LATER_DRAWS = 48, 24
# An operator rests after this many proposals in a row that were nothing new.
_PATIENCE = 5
_MEMORY = 0.99
# A long text's sites are added by samples: this many of each operator's at a rollout.
_SITES_AT_ONCE = 96
# Many a rewrite or turn is built on only once, so a rollout lists this many operators for it.
_LISTS_FOR_A_REWRITE = 3
# A full offer lists no more, and after this many rollouts it starts afresh. What was learned stays:
# it is keyed by feature.
_HEAVIEST, _ROLLOUTS_WHEN_FULL = 8192, 64
_HEAVIEST_IN_ALL = 800_000
# A rollout makes do with what it has after this many refusals. An operator that has had as many on
# one text, and nothing allowed, is taken off its offer.
_MOST_REFUSALS = 64


class Offers:
    """An operator that can list its edits does so once. Proposing costs far more than choosing,
    so each rollout draws a few from the others, and chooses among all.

    Most moves are never chosen, so the guard sees a move only once it has been.
    """

    def __init__(self, core: Core, space: Space) -> None:
        self._core, self._space = core, space
        self._offers: OrderedDict[tuple[int, Edit | None], Offer] = OrderedDict()
        self._weight = 0
        self._drawn = [n for n in space.editors if n not in space.costly | space.listings]
        # How often each operator's moves were chosen of late. It gets that share of the draws.
        self._favour = [1.0] * (len(space.operators) + 1)

    def choose(self, pair: int, base: Edit | None, room: Room, heat: float) -> list[Move]:
        """Allowed moves that fit in `room`. A new base text is chosen alone."""
        key = pair // len(self._space.rules), base
        offer = self._offers.pop(key, None)
        self._weight -= offer.weight if offer else 0
        if offer is None or offer.full_for >= _ROLLOUTS_WHEN_FULL:
            offer = Offer(self._space, pair, base)
        if offer.weight >= _HEAVIEST:
            offer.full_for += 1
        elif offer.unlisted:
            self._list_more(offer)
        if self._drawn:
            self._draw(offer, pair, thorough=heat > 0)
        if base is None and self._space.requests.shelves:
            self._take_shelved(offer, pair)
        moves = self._choose_allowed(offer, pair, room, heat)
        while self._offers and self._weight > _HEAVIEST_IN_ALL:
            self._weight -= self._offers.popitem(last=False)[1].weight
        self._offers[key] = offer
        self._weight += offer.weight
        if self._drawn:
            self._favour = [_MEMORY * favour for favour in self._favour]
            for move in moves:
                self._favour[move.place[3]] += 1
        return moves

    def _choose_allowed(self, offer: Offer, pair: int, room: Room, heat: float) -> list[Move]:
        drafts = self._space.drafts(pair, offer.base)
        moves: list[Move] = []
        for _ in range(_MOST_REFUSALS):
            moves = []
            for index in self._core.roll_out(pair, offer.core, room, heat):
                move = offer.move(index)
                if (index, pair) not in offer.allowed:
                    if not self._space.allows(move.edit, draft_of(move.edit, drafts)):
                        self._refuse(offer, index, move.place[3])
                        break
                    offer.allowed.add((index, pair))
                    offer.refusals[move.place[3]] = None
                moves.append(move)
            else:
                break
        return moves

    @staticmethod
    def _refuse(offer: Offer, index: int, number: int) -> None:
        offer.withdraw(index)
        if (refusals := offer.refusals[number]) is not None:
            offer.refusals[number] = refusals + 1
            if refusals + 1 == _MOST_REFUSALS:
                offer.withdraw_listed(number)

    def _list_more(self, offer: Offer) -> None:
        """One text's worth at most, however many turns the seed has."""
        most = _LISTS_FOR_A_REWRITE if offer.base else len(self._space.listings)
        due = offer.unlisted
        if len(due) > most:
            due = self._space.rng.sample(due, most)
        done = [entry for entry in due if self._list(offer, *entry)]
        offer.unlisted = [entry for entry in offer.unlisted if entry not in done]

    def _list(self, offer: Offer, number: int, at: int) -> bool:
        """Adds an operator's sites. False if some are left for later."""
        space = self._space
        operator, draft = space.listings[number], space.drafts(offer.pair, offer.base)[at]
        try:
            sites, rewrites = [*chain(*operator.sites(draft))], [*operator.rewrites(draft)]
        except Exception as error:
            space.faults[operator.name] = f"{type(error).__name__}: {error}"
            return True
        for rewrite in rewrites:
            offer.add_edit(rewrite, draft)
        whole = len(sites) <= _SITES_AT_ONCE
        if not whole:
            listed = offer.listed(number, at)
            sites = [site for site in sites if site not in listed]
            whole = len(sites) <= _SITES_AT_ONCE
            sites = sites if whole else space.rng.sample(sites, _SITES_AT_ONCE)
        if draft.protected:
            sites = [site for site in sites if draft.is_editable(*site[1:3])]
        if sites:
            offer.add_sites(number, at, sites)
        return whole

    def _draw(self, offer: Offer, pair: int, thorough: bool) -> None:
        space, rule = self._space, pair % len(self._space.rules)
        draws = _LATER_DRAWS if offer.stale else _FIRST_DRAWS
        if thorough or rule not in offer.stale:
            offer.stale[rule] = [0] * len(space.operators)
        stale, drafts = offer.stale[rule], space.drafts(pair, offer.base)
        favour = sum(self._favour[number] for number in (*self._drawn, *space.listings)) + 1e-9
        for number in self._drawn:
            for _ in range(1 + int(draws * self._favour[number] / favour)):
                if stale[number] >= _PATIENCE:
                    break
                draft = drafts[0] if len(drafts) == 1 else space.rng.choice(drafts)
                edit = space.propose(number, draft)
                is_new = edit is not None and offer.add_edit(edit, draft)
                stale[number] = 0 if is_new else stale[number] + 1

    def _take_shelved(self, offer: Offer, pair: int) -> None:
        space = self._space
        draft = space.drafts(pair, None)[-1]
        for number in (*space.costly, space.offered):
            if number not in space.turners:
                for edit in space.shelved(number, draft):
                    offer.add_edit(edit, draft)

    def state(self) -> Any:
        return self._favour, [offer.state() for offer in self._offers.values()]

    def load(self, state: Any) -> None:
        self._favour, offers = state
        for offer in (Offer.load(self._space, saved) for saved in offers):
            self._offers[offer.pair // len(self._space.rules), offer.base] = offer
            self._weight += offer.weight
