"""The default strategy: select a node, expand it, roll out to full depth, and pay for one call.

With cheap edits alone, the effect model already keeps what works. The tree is for steps that are
costly or ordered:

- A situation is the first step below a rule: changed values, or a written request. The rule's
  `when` says which facts must change, so no call is aimed where it cannot apply. Each range is cut
  into cells of several sizes, evenly and by magnitude, and the cells are aspects: novelty then
  spreads the values out, alone and in pairs, and away from ranges known to fail.
- A model's rewrite is a node that many cheap rollouts build on. More are requested after 8, 32,
  128… variants of a seed.
- A conversation adds one turn a node, so a child follows a reply that is already paid for. Its tree
  widens more slowly (`n` is divided by twice `max_turns`), and each turn has a feature for the turn
  before it, so that order is learned. With other operators on too, about a third of the calls vary
  the seed's own turn instead.
"""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from sys import intern
from typing import Any

from fissure._core import Core, Moves
from fissure._search.frontier import Frontier
from fissure._search.moves import Move, Room
from fissure._search.situating import Situating
from fissure._search.space import Space
from fissure._search.strategy import Plan, Strategy
from fissure._types.cases import ToolCall
from fissure._types.edits import NO_LIMIT, Edit, Edits, base_of, read_edits
from fissure._types.records import dump

# After this many repeats in a row at a root, rollouts are blind and of any length.
_BLIND_AFTER = 12
_HEAT_PER_MISS = 0.1
_TURN_DRAWS = 12
_ONE_TURN = 0.35
# The share of the plans that the frontier gets, while it has any.
_SWEEPS = 0.7


@lru_cache(maxsize=8192)
def _parse(step: str) -> Edits:
    return read_edits(json.loads(step))


class Mcts(Strategy):
    """A node adds a situation or one edit to its parent. In a conversation it adds a turn and the
    edits on it, so that its children follow a reply that has already been paid for."""

    def __init__(self, core: Core, space: Space) -> None:
        super().__init__(core, space)
        # The step to each node below the roots, as JSON: a third of the size of the objects.
        # Most steps recur, so each text is held once.
        self.steps: list[str] = []
        self._roots = len(space.seeds) * len(space.rules)
        self._situating = Situating(core, space)
        self._frontier, self.sweeps = Frontier(space), _SWEEPS
        self._untried: dict[int, list[Edit]] = {}
        if space.turners:
            # Depth is what a conversation has to menu, so its tree widens slowly.
            core.tune("patience", 2 * space.max_turns)
            core.tune("margin", -math.inf)

    def plan(self) -> Plan | None:
        frontier = self._frontier
        if frontier.is_waiting and self.space.rng.random() < self.sweeps:
            plan = frontier.plan()
            if plan and not self.core.is_retired(plan.pair):
                return plan
        selected = self.core.select()
        if selected is None:
            return None
        pair, node = selected
        space = self.space
        untried = self._untried.get(pair // len(space.rules), [])
        aims = None, space.split(pair)[1].id
        applies = space.needs(pair) == []
        due = (e for e in reversed(untried) if e.aim in aims and (applies or e.restates))
        if rewrite := next(due, None):
            # A rewrite that was paid for gets its node, whatever the model thinks of it.
            untried.remove(rewrite)
            features = space.names(pair, (rewrite,))
            return self._roll_out(Plan(pair, pair, (rewrite,), features=features), 0)
        if node != pair and space.turners and space.editors and space.rng.random() < _ONE_TURN:
            # A conversation's tree seldom returns to its root, so the seed's own turn is varied
            # apart from it, for as long as that makes new cases.
            misses = self.core.describe(pair)[1]
            if misses < _BLIND_AFTER:
                plan = Plan(pair, pair)
                if self._situate(plan, misses):
                    return replace(self._roll_out(plan, misses), step=0)
        parent, misses = self.core.describe(node)
        prefix = self._prefix(node)
        plan = Plan(pair, node, prefix, len(prefix), features=space.names(pair, prefix))
        at_root = parent is None
        if at_root and not self._situate(plan, misses):
            return plan
        vary_seed = at_root and bool(space.editors) and space.rng.random() < 0.25
        if space.can_turn(pair, prefix) and not vary_seed:
            turns, menu = space.next_turns(pair, plan.edits, _TURN_DRAWS), Moves()
            for move in turns:
                menu.add(move.places, NO_LIMIT, True, None, move.edit.prior, move.features)
            room: Room = 1, [], plan.features or [], True, b""
            chosen = self.core.roll_out(pair, menu, room, misses * _HEAT_PER_MISS)
            if not chosen and len(plan.edits) == plan.prefix:
                return Plan(pair, node)
            self._extend(plan, [turns[at] for at in chosen[:1]])
        elif at_root and misses >= _BLIND_AFTER:
            count = space.rng.randint(1, space.max_edits)
            return Plan(pair, node, space.stack(pair, plan.edits, count))
        return self._roll_out(plan, misses)

    def _situate(self, plan: Plan, misses: int) -> bool:
        """Begins a plan with a situation in which its rule applies. False if there is none."""
        if not self.space.has_situations:
            return True
        moves = self._situating.choose(plan.pair, misses * _HEAT_PER_MISS)
        self._extend(plan, moves or [])
        return moves is not None

    def _roll_out(self, plan: Plan, misses: int) -> Plan:
        space = self.space
        count, situation = space.room(plan.edits), len(plan.edits) - plan.prefix
        if plan.edits and plan.edits[-1].action == "turn":
            # Not all the room, and not always: later turns need some too.
            count = min(count, space.rng.randint(0, 3))
        while count:
            taken = space.taken(plan.edits)
            heat = misses * _HEAT_PER_MISS
            room = count, taken, plan.features or [], not plan.edits, b""
            moves = self.menus.choose(plan.pair, base_of(plan.edits), room, heat)
            self._extend(plan, moves)
            count = count - 1 if moves and moves[0].whole else 0
        if len(plan.edits) == plan.prefix:
            return Plan(plan.pair, plan.node)
        if space.turners:
            plan.step = len(plan.edits) - plan.prefix
            plan.last = not space.can_turn(plan.pair, plan.edits)
        elif space.room(plan.edits[: plan.prefix + 1]) > 0:
            plan.step = situation or 1
        return plan

    @staticmethod
    def _extend(plan: Plan, moves: list[Move]) -> None:
        plan.edits += tuple(move.edit for move in moves)
        plan.features = [*(plan.features or ()), *(move.features for move in moves)]

    def _prefix(self, node: int) -> Edits:
        edits: Edits = ()
        while (parent := self.core.describe(node)[0]) is not None:
            edits, node = _parse(self.steps[node - self._roots]) + edits, parent
        return edits

    def opened(self, plan: Plan, node: int) -> None:
        if node - self._roots == len(self.steps):
            self.steps.append(intern(dump(plan.edits[plan.prefix : plan.prefix + plan.step])))

    def saw(self, plan: Plan, calls: Sequence[ToolCall]) -> None:
        self._frontier.saw(plan.pair // len(self.space.rules), plan.edits, calls)

    def supplied(self, seed: int, edits: Edits) -> None:
        self._untried.setdefault(seed, []).extend(e for e in edits if e.action == "rewrite")

    def state(self) -> Any:
        return self.steps, [*self._untried.items()], self._frontier.state()

    def load(self, state: Any) -> None:
        steps, untried, frontier = state
        self.steps = list(map(intern, steps))
        self._frontier.load(frontier)
        self._untried = {seed: [*read_edits(edits)] for seed, edits in untried}
