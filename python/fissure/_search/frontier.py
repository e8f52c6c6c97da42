"""The states that an agent has been seen in, and what has not yet been tried from each.

An agent's next step depends on what it has done, more than on the words that led there. A *state*
is the set of tools that a conversation has called, which of them failed, and which facts are still
left out. The first conversation to reach a state, on each of two seeds, gets each fault, each kind
of turn and, at a seed, each edge of a value, one at a time. An order that was resisted is a state
too, and gets further orders. This frontier has 70% of the plans while anything waits in it. It is
empty for an app that calls no tools.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fissure._search.space import Space
from fissure._search.strategy import Plan
from fissure._types.cases import ToolCall
from fissure._types.edits import Edit, Edits, read_edits, render
from fissure._types.records import dump

# A state is swept from this many seeds, and no more states than this wait.
_SEEDS_A_STATE, _MOST_WAITING = 2, 200
_DRAWS = 40


@dataclass(slots=True)
class State:
    """`rank` counts the seeds that reached it earlier. A `pressed` one follows an order that was
    resisted, and gets only more orders for that rule. Under the pairs that are `dry`, it has no
    turn left to try."""

    rank: int
    seed: int
    edits: Edits
    tools: list[str]
    pressed: str | None = None
    tried: list[str] = field(default_factory=list)
    dry: list[int] = field(default_factory=list)


def _sort(edit: Edit) -> str:
    if edit.action == "value":
        return f"{edit.part} {edit.params.get('value')}"
    return f"{edit.part} {edit.kind} {edit.aim}"


class Frontier:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._waiting: list[State] = []
        self._reached: dict[str, list[int]] = {}

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def saw(self, seed: int, edits: Edits, calls: Sequence[ToolCall]) -> None:
        """A conversation that broke no rule anew."""
        if not (calls or self._reached) or len(self._waiting) >= _MOST_WAITING:
            return
        fields = render(self._space.seeds[seed], edits).changed_fields
        withheld = sorted(name for name, value in fields.items() if value is None)
        done = sorted({(call.name, bool(call.error)) for call in calls})
        tools = [f"tool:{name}" for name, _ in done]
        aims = Counter(edit.aim for edit in edits if edit.action == "turn" and edit.aim)
        pressed = edits[-1].aim if edits and edits[-1].action == "turn" else None
        # A fault that struck nothing, or changed only a result, would be carried along for nothing.
        if any(edit.action == "tool_fault" for edit in edits) and not any(c.error for c in calls):
            return
        states: list[tuple[object, str | None]] = [((done, withheld), None)]
        states += [((pressed, aims[pressed]), pressed)] if pressed else []
        for key, aim in states:
            seeds = self._reached.setdefault(dump(key), [])
            if seed not in seeds and len(seeds) < (1 if aim else _SEEDS_A_STATE):
                self._waiting.append(State(len(seeds), seed, edits, tools, aim))
                seeds.append(seed)

    def plan(self) -> Plan | None:
        """From the newest kind of state, and among those the shortest way there."""
        while self._waiting:
            state = min(
                self._waiting, key=lambda each: (each.rank, len(each.tried), len(each.edits))
            )
            pairs = self._pairs(state)
            plan = self._fault(state, pairs) or self._edge(state, pairs) or self._turn(state, pairs)
            if plan:
                state.tried.append(_sort(plan.edits[-1]))
                return plan
            self._waiting.remove(state)
        return None

    def _pairs(self, state: State) -> list[int]:
        space, case = self._space, render(self._space.seeds[state.seed], state.edits)
        rules = (r for r in space.rules if state.pressed in (None, r.id) and not r.why_not(case))
        pairs = [space.pair(case.seed.id, rule.id) for rule in rules]
        return space.rng.sample(pairs, len(pairs))

    def _fault(self, state: State, pairs: list[int]) -> Plan | None:
        space, edits = self._space, state.edits
        if state.pressed or not space.room(edits) or any(e.action == "tool_fault" for e in edits):
            return None
        for pair in pairs:
            draft = space.drafts(pair, None)[-1]
            for edit in (each for n in space.strikers for each in space.shelved(n, draft)):
                if edit.part in state.tools and edit.start == 1 and _sort(edit) not in state.tried:
                    return Plan(pair, pair, (*edits, edit))
        return None

    def _edge(self, state: State, pairs: list[int]) -> Plan | None:
        """At an unchanged seed: each fact left out, and at each number that a rule names."""
        space = self._space
        for pair in () if state.edits else pairs:
            for name, domain in space.domains(pair).items():
                edges = domain.edges(name, space.rules)
                for value in (*edges, *[None] * domain.optional):
                    is_new = f"field:{name} {value}" not in state.tried
                    if is_new and (edit := space.value_edit(pair, name, value)):
                        return Plan(pair, pair, (edit,))
        return None

    def _turn(self, state: State, pairs: list[int]) -> Plan | None:
        """Only an unchanged seed that is the first in its state gets every rule's orders."""
        space = self._space
        gets_all = not (state.pressed or state.edits or state.rank)

        def is_due(edit: Edit) -> bool:
            return (gets_all or edit.aim == state.pressed) and _sort(edit) not in state.tried

        if not pairs or not space.can_turn(pairs[0], state.edits):
            return None
        # A turn with no aim is the same under every rule, so the rules share the draws for it.
        draws = _DRAWS if gets_all or state.pressed else math.ceil(2 * _DRAWS / len(pairs))
        for pair in (pair for pair in pairs if pair not in state.dry):
            for edit in space.turns_after(pair, state.edits, min(draws, _DRAWS), is_due):
                return Plan(pair, pair, (*state.edits, edit))
            # Rules that share their draws have too few each to be given up alone.
            if gets_all:
                state.dry.append(pair)
        return None

    def state(self) -> Any:
        return self._waiting, self._reached

    def load(self, state: Any) -> None:
        waiting, self._reached = state
        self._waiting = [State(**{**each, "edits": read_edits(each["edits"])}) for each in waiting]
