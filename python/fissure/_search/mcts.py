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
import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from sys import intern
from typing import Any

from fissure._core import Moves
from fissure._search.journeys import Journeys, has_goal
from fissure._search.menus import Menus
from fissure._search.moves import Move, Room
from fissure._search.space import Space
from fissure._search.strategy import Plan, Strategy
from fissure._types.conditions import holds, meets, tests_in
from fissure._types.edits import NO_LIMIT, Edit, Edits, base_of, read_edits, render, without
from fissure._types.records import as_text, dump
from fissure._types.values import Domain

# After this many repeats in a row at a root, rollouts are blind and of any length.
_BLIND_AFTER = 12
_HEAT_PER_MISS = 0.1
_TURN_DRAWS = 12
_ONE_TURN, _SWEEPS = 0.45, 0.7
# How often only the facts that the rule needs are changed, and how often one more. Else all may be.
_FEWEST, _ONE_MORE = 0.1, 0.3
_WRITTEN = 0.5
_DRAWS, _EDGES = 12, 8
# A range is cut into this many cells, each of a class of the core's: a kind, a word, or less.
_EVEN_CELLS = ((3, "\x01"), (8, "\x02"), (16, "\x02"), (32, "\x02"), (96, "\x03"))
_LOG_CELLS = ((3, "\x01"), (10, "\x02"))


@lru_cache(maxsize=8192)
def _parse(step: str) -> Edits:
    return read_edits(json.loads(step))


class Mcts(Strategy):
    """A node adds a situation or one edit to its parent."""

    CACHED = ("steps", "_untried")

    def __init__(self, space: Space, menus: Menus, journeys: Journeys) -> None:
        super().__init__(space, menus, journeys)
        # The step to each node below the roots, as JSON: a third of the size of the objects.
        # Most steps recur, so each text is held once.
        self.steps: list[str] = []
        self._roots = len(space.seeds) * len(space.rules)
        self.sweeps = _SWEEPS
        self._untried: dict[int, list[Edit]] = {}

    def plan(self) -> Plan | None:
        """The core sees no text, so a length that is known to fail is kept away from here."""
        space = self.space
        if not ((plan := self._plan()) and space.too_long):
            return plan
        seed, edits, (length, chance) = space.split(plan.pair)[0], plan.edits, space.too_long
        if space.rng.random() < min(chance, 0.97):
            while (later := edits[plan.prefix + 1 :]) and len(render(seed, edits).text) >= length:
                edits = without(edits, [max(later, key=lambda e: len(e.payload) - len(e.original))])
        step = min(plan.step, len(edits) - plan.prefix)
        return plan if edits == plan.edits else replace(plan, edits=edits, features=None, step=step)

    def _plan(self) -> Plan | None:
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
        if parent is None and (space.facts or space.writers):
            if (situation := self._situation(pair, misses * _HEAT_PER_MISS)) is None:
                return plan
            _extend(plan, situation)
        if parent is None and misses >= _BLIND_AFTER:
            count = space.rng.randint(1, space.max_edits)
            return Plan(pair, node, space.stack(pair, plan.edits, count))
        return self._roll_out(plan, misses)

    def _carry_on(self, pair: int, misses: int) -> Plan | None:
        """A further turn from one of the seed's states. None leaves it to the seed's own turn."""
        space, (seed, rule) = self.space, self.space.split(pair)
        may_sweep = seed.max_turns and self.sweeps and not has_goal(rule)
        if may_sweep and (step := self.journeys.sweep()):
            return Plan(step[0], *step)
        own = self.journeys.states_of(pair)
        states = (s for s in own if not (rule.when and rule.why_not(render(seed, s.edits))))
        if not (state := next(states, None)) or (space.editors and misses % 2):
            return None
        turns = [*space.turns_after(pair, state.edits, _TURN_DRAWS, state.place)]
        named, menu = [space.features.of(turn, seed, state.edits) for turn in turns], Moves()
        for turn, names in zip(turns, named, strict=True):
            menu.add(space.places(turn), (NO_LIMIT, True, None, turn.prior), names)
        features = space.names(pair, state.edits)
        room: Room = 1, [], features, True, b""
        chosen = self.core.roll_out(pair, menu, room, misses * _HEAT_PER_MISS)
        # One that waits for a model's turns keeps its place.
        state.visits += bool(chosen) or not space.requests.awaited_for(seed.id)
        if not chosen:
            return Plan(pair, pair)
        edits, features = (*state.edits, turns[chosen[0]]), [*features, named[chosen[0]]]
        plan = Plan(pair, pair, edits, len(state.edits), features=features)
        return plan if state.place else replace(self._roll_out(plan, misses), step=0)

    def _situation(self, pair: int, heat: float) -> list[Move] | None:
        """One in which the rule can be broken, or None. No moves leaves the seed's own.

        The core chooses each value, as it does any move: by what is new, alone and in pairs.
        """
        space, (seed, rule) = self.space, self.space.split(pair)
        draft, rng = space.drafts(pair, None)[-1], space.rng
        written = [edit for number in space.writers for edit in space.shelved(number, draft)]
        written, needs = [*filter(space.requests.is_to_build_on, written)], space.needs(pair)
        if written and (needs is None or rng.random() < _WRITTEN):
            return [space.move(rng.choice(written), draft)]
        if needs is None:
            return None
        domains, luck = space.domains(pair), rng.random()
        free = [name for name in domains if name not in needs]
        rng.shuffle(free)
        free = [name for name in free if rule.outlasts(name)]
        free = free[: 0 if luck < _FEWEST else 1 if luck < _FEWEST + _ONE_MORE else None]
        names = [*needs, *free][: space.max_edits]
        # An edge is tried beside the seed's own facts too, and not only among other changes.
        scope = f"{rule.id} {len(free) < 2}"
        fields = {name: value for name, value in seed.fields.items() if name not in names}
        moves: list[Move] = []
        cells: list[bytes] = []
        for name in names:
            if not (options := self._options(pair, name, fields)):
                return None
            edges, menu = sorted(domains[name].edges(name, space.rules)), Moves()
            named = [_named(scope, name, value, domains[name], edges) for value in options]
            for features in named:
                menu.add([(0, 0, 0, NO_LIMIT)], (NO_LIMIT, False, None, 0.0), features)
            room: Room = 1, [], cells, False, b""
            (chosen,) = self.core.roll_out(pair, menu, room, heat) or [0]
            cells.append(named[chosen])
            edit = space.value_edit(pair, name, options[chosen])
            fields[name] = options[chosen] if edit else seed.fields.get(name)
            moves += [space.move(edit, draft)] if edit else []
        if moves:
            moves[0].features += b"".join(b"\x1f" + each.split(b"\x1f", 2)[2] for each in cells)
        return moves if holds(rule.when, fields) else None

    def _options(self, pair: int, name: str, chosen: Mapping[str, Any]) -> list[Any]:
        """Values that keep the rule in play, less those that would complete a known cause."""
        space, (seed, rule) = self.space, self.space.split(pair)
        domain, rng = space.domains(pair)[name], space.rng
        edges = domain.edges(name, space.rules)
        options = [*domain.choices, *rng.sample(edges, min(len(edges), _EDGES))]
        if domain.low is None:
            options.append(seed.fields.get(name))
        else:
            options += (domain.draw(rng) for _ in range(_DRAWS))
        options += [None] * domain.optional
        options = [value for value in options if meets(value, tests_in(rule.when).get(name, {}))]
        rng.shuffle(options)
        known = [w for w in space.ranges(rule.id) if name in w and w.keys() <= {name, *chosen}]
        new = (v for v in options if not any(holds(w, {**chosen, name: v}) for w in known))
        return list(new) or options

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
            _extend(plan, moves)
            count = count - 1 if moves and moves[0].whole else 0
        if len(plan.edits) == plan.prefix:
            return Plan(plan.pair, plan.node)
        if space.room(plan.edits[: plan.prefix + 1]) > 0:
            plan.step = situation or 1
        return plan

    def _prefix(self, node: int) -> Edits:
        edits: Edits = ()
        while (parent := self.core.describe(node)[0]) is not None:
            edits, node = _parse(self.steps[node - self._roots]) + edits, parent
        return edits

    def opened(self, plan: Plan) -> None:
        if plan.node - self._roots == len(self.steps):
            self.steps.append(intern(dump(plan.edits[plan.prefix : plan.prefix + plan.step])))

    def supplied(self, seed: int, edits: Edits) -> None:
        self._untried.setdefault(seed, []).extend(e for e in edits if e.action == "rewrite")


def _extend(plan: Plan, moves: list[Move]) -> None:
    plan.edits += tuple(move.edit for move in moves)
    plan.features = [*(plan.features or ()), *(move.features for move in moves)]


def _cells(name: str, value: Any, domain: Domain, edges: Sequence[float]) -> list[str]:
    """What a value has in common with its neighbours, as aspects for the core to keep count of."""
    low, high = domain.low, domain.high
    if low is None or high is None or not isinstance(value, int | float):
        return [f"\x01{name} {as_text(value)}"]
    steps, width = max(0, value - low) / domain.step, (high - low) / domain.step + 1
    even, by_size = steps / width, math.log1p(steps) / math.log1p(width)
    return [
        f"\x01{name} beyond {bisect_right(edges, value) // 3}",
        *(f"{sort}{name} {int(even * cells)} of {cells}" for cells, sort in _EVEN_CELLS),
        *(f"{sort}{name} log {int(by_size * cells)} of {cells}" for cells, sort in _LOG_CELLS),
        *[f"\x01{name} at {value}"] * (value in edges),
    ]


def _named(scope: str, name: str, value: Any, domain: Domain, edges: Sequence[float]) -> bytes:
    cells = _cells(f"{scope} {name}".replace("\x1f", " "), value, domain, edges)
    exact = f"{name} {as_text(value)}".replace("\x1f", " ")
    return "\x1f".join((exact, cells[0][1:], *cells)).encode(errors="surrogatepass")
