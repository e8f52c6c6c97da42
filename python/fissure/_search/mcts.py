"""The default strategy: select a node, expand it, roll out to full depth, and pay for one call.

With cheap edits alone, the effect model already keeps what works. The tree is for steps that are
costly or ordered:

- A situation is the first step below a rule: changed values, or a written request. The rule's
  `when` says which facts must change, so no call is aimed where it cannot apply. Each range is cut
  into cells of several sizes, evenly and by magnitude, and the cells are aspects: novelty then
  spreads the values out, alone and in pairs, and away from ranges known to fail.
- A model's rewrite is a node that many cheap rollouts build on. More are requested after 8, 32,
  128… variants of a seed.

Conversations have a tree of their own states (`journeys.py`), whose worthiest steps get 70% of the
plans. Of the rest, about two in three carry on a conversation of the chosen seed, by the turn that
novelty and the learned effects favour.
"""

from __future__ import annotations

import json
from dataclasses import replace
from functools import lru_cache
from sys import intern
from typing import Any

from fissure._core import Core, Moves
from fissure._search.journeys import has_goal
from fissure._search.moves import Move, Room
from fissure._search.situating import Situating
from fissure._search.space import Space
from fissure._search.strategy import Plan, Strategy
from fissure._types.edits import NO_LIMIT, Edit, Edits, base_of, read_edits, render
from fissure._types.records import dump

# After this many repeats in a row at a root, rollouts are blind and of any length.
_BLIND_AFTER = 12
_HEAT_PER_MISS = 0.1
_TURN_DRAWS = 12
_ONE_TURN, _SWEEPS = 0.45, 0.7


@lru_cache(maxsize=8192)
def _parse(step: str) -> Edits:
    return read_edits(json.loads(step))


class Mcts(Strategy):
    """A node adds a situation or one edit to its parent."""

    def __init__(self, core: Core, space: Space) -> None:
        super().__init__(core, space)
        # The step to each node below the roots, as JSON: a third of the size of the objects.
        # Most steps recur, so each text is held once.
        self.steps: list[str] = []
        self._roots = len(space.seeds) * len(space.rules)
        self._situating = Situating(core, space)
        self.sweeps = _SWEEPS
        self._untried: dict[int, list[Edit]] = {}

    def plan(self) -> Plan | None:
        journeys = self.journeys
        may_sweep = journeys.has_steps and self.space.rng.random() < self.sweeps
        if may_sweep and (step := journeys.sweep()):
            return Plan(step[0], *step)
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
        parent, misses = self.core.describe(node)
        may_vary = space.editors and misses < _BLIND_AFTER and space.rng.random() < _ONE_TURN
        if space.turners and not may_vary and (plan := self._carry_on(pair, misses)):
            return plan
        prefix = self._prefix(node)
        plan = Plan(pair, node, prefix, len(prefix), features=space.names(pair, prefix))
        at_root = parent is None
        if at_root and not self._situate(plan, misses):
            return plan
        if at_root and misses >= _BLIND_AFTER:
            count = space.rng.randint(1, space.max_edits)
            return Plan(pair, node, space.stack(pair, plan.edits, count))
        return self._roll_out(plan, misses)

    def _carry_on(self, pair: int, misses: int) -> Plan | None:
        """A further turn from one of the seed's states. None leaves it to the seed's own turn."""
        space, (seed, rule) = self.space, self.space.split(pair)
        if (
            seed.max_turns
            and self.sweeps
            and not has_goal(rule)
            and (step := self.journeys.sweep())
        ):
            return Plan(step[0], *step)
        states = (
            state
            for state in self.journeys.states_of(pair)
            if not (rule.when and rule.why_not(render(seed, state.edits)))
        )
        if not (state := next(states, None)) or (space.editors and misses % 2):
            return None
        turns, menu = space.next_turns(pair, state.edits, _TURN_DRAWS, state.place), Moves()
        for move in turns:
            menu.add(move.places, NO_LIMIT, True, None, move.edit.prior, move.features)
        features = space.names(pair, state.edits)
        room: Room = 1, [], features, True, b""
        chosen = self.core.roll_out(pair, menu, room, misses * _HEAT_PER_MISS)
        # One that waits for a model's turns keeps its place.
        state.visits += bool(chosen) or not space.requests.awaited_for(seed.id)
        if not chosen:
            return Plan(pair, pair)
        plan = Plan(pair, pair, state.edits, len(state.edits), features=features)
        self._extend(plan, [turns[chosen[0]]])
        return plan if state.place else replace(self._roll_out(plan, misses), step=0)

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
        if space.room(plan.edits[: plan.prefix + 1]) > 0:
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

    def supplied(self, seed: int, edits: Edits) -> None:
        self._untried.setdefault(seed, []).extend(e for e in edits if e.action == "rewrite")

    def state(self) -> Any:
        return self.steps, [*self._untried.items()]

    def load(self, state: Any) -> None:
        steps, untried = state
        self.steps = list(map(intern, steps))
        self._untried = {seed: [*read_edits(edits)] for seed, edits in untried}
