"""The moves on offer for each base text, kept between rollouts."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from fissure._core import Core, Moves
from fissure._search.moves import Move, Room
from fissure._search.space import Space
from fissure._types.drafts import Draft
from fissure._types.edits import Edit

# Proposals drawn at a text's first rollout, and at each later one.
FIRST_DRAWS, LATER_DRAWS = 48, 24
# An operator rests after this many proposals in a row that were nothing new.
_PATIENCE = 5
_MEMORY = 0.99
# A full offer starts afresh. What was learned stays: it is keyed by feature.
_MOST_MOVES = 1024
_MOST_IN_ALL = 80_000


class Offer:
    """`core` mirrors `moves`, index for index."""

    def __init__(self, pair: int) -> None:
        self.pair = pair
        self.moves: list[Move] = []
        self.core = Moves()
        self.seen: set[tuple[object, ...]] = set()
        # For each rule that has been aimed at, each operator's run of stale proposals.
        self.stale: dict[int, list[int]] = {}
        # Moves that the guard has allowed, each with the rule that it was asked under.
        self.allowed: set[tuple[int, int]] = set()


def _identity(edit: Edit) -> tuple[object, ...]:
    if edit.action == "replace":
        return edit.part, edit.start, edit.end, edit.payload, edit.aim, edit.prior
    return edit.part, edit.kind, edit.start, edit.end, edit.payload, edit.aim, edit.strength


class Offers:
    """Proposing costs far more than choosing, so each rollout draws a few and chooses among all.

    Most moves are never chosen, so the guard sees a move only once it has been.
    """

    def __init__(self, core: Core, space: Space) -> None:
        self._core, self._space = core, space
        self._offers: OrderedDict[tuple[int, Edit | None], Offer] = OrderedDict()
        self._rules = {rule.id: number for number, rule in enumerate(space.rules)}
        self._total = 0
        # How often each operator's moves were chosen of late. It gets that share of the draws.
        self._favour = [1.0] * (len(space.operators) + 1)

    def choose(self, pair: int, base: Edit | None, room: Room, heat: float) -> list[Move]:
        """Allowed moves that fit in `room`. A new base text is chosen alone."""
        offer = self._top_up(pair, base, thorough=heat > 0)
        drafts = self._space.drafts(pair, base)
        while True:
            chosen = self._core.roll_out(pair, offer.core, room, heat)
            for index in chosen:
                if (index, pair) not in offer.allowed:
                    move = offer.moves[index]
                    draft = next((d for d in drafts if d.part == move.edit.part), drafts[-1])
                    if not self._space.allows(move.edit, draft):
                        move.limit = 0
                        offer.core.withdraw(index)
                        break
                    offer.allowed.add((index, pair))
            else:
                moves = [offer.moves[index] for index in chosen]
                self._favour = [_MEMORY * favour for favour in self._favour]
                for move in moves:
                    self._favour[move.place[3]] += 1
                return moves

    def _top_up(self, pair: int, base: Edit | None, thorough: bool) -> Offer:
        space = self._space
        seed, rule = divmod(pair, len(space.rules))
        offer = self._offers.pop((seed, base), None)
        if offer is None or len(offer.moves) >= _MOST_MOVES:
            self._total -= len(offer.moves) if offer else 0
            offer = Offer(pair)
        self._offers[seed, base] = offer
        draws = LATER_DRAWS if offer.moves else FIRST_DRAWS
        if thorough or rule not in offer.stale:
            offer.stale[rule] = [0] * len(space.operators)
        stale, drafts = offer.stale[rule], space.drafts(pair, base)
        cheap = [number for number in space.editors if number not in space.costly]
        favour = sum(self._favour[number] for number in cheap) + 1e-9
        for number in cheap:
            for _ in range(1 + int(draws * self._favour[number] / favour)):
                if stale[number] >= _PATIENCE:
                    break
                draft = drafts[0] if len(drafts) == 1 else space.rng.choice(drafts)
                edit = space.propose(number, draft)
                is_new = edit is not None and self._consider(offer, edit, draft)
                stale[number] = 0 if is_new else stale[number] + 1
        if base is None and space.requests.shelves:
            for number in (*space.costly, space.offered):
                if number not in space.turners:
                    for edit in space.shelved(number, drafts[-1]):
                        self._consider(offer, edit, drafts[-1])
        while self._total > _MOST_IN_ALL:
            self._total -= len(self._offers.popitem(last=False)[1].moves)
        return offer

    def _consider(self, offer: Offer, edit: Edit, draft: Draft) -> bool:
        if _identity(edit) in offer.seen or edit.action == "turn":
            return False
        self._add(offer, self._space.move(edit, draft))
        return True

    def _add(self, offer: Offer, move: Move) -> None:
        aim = self._rules.get(move.edit.aim or "")
        offer.core.add(move.place, move.limit, move.whole, aim, move.edit.prior, move.features)
        offer.moves.append(move)
        offer.seen.add(_identity(move.edit))
        self._total += 1

    def state(self) -> Any:
        return self._favour, [
            (offer.pair, base, list(offer.stale.items()), [(m.edit, m.limit) for m in offer.moves])
            for (_, base), offer in self._offers.items()
        ]

    def load(self, state: Any) -> None:
        self._favour, offers = state
        for pair, record, stale, moves in offers:
            base = Edit.from_record(record) if record else None
            offer = self._offers[pair // len(self._space.rules), base] = Offer(pair)
            offer.stale = dict(stale)
            for edit, limit in moves:
                move = self._space.move(Edit.from_record(edit), self._space.drafts(pair, base)[-1])
                move.limit = limit
                self._add(offer, move)
