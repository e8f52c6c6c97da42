"""What a strategy is, and the plain ones that `mcts` is measured against.

A strategy plans the next candidate, and hears what came of it. All share the operators, limits,
guard and cache. Each of these takes a uniform pair, an unbroken one while any remain. Their
failures are isolated and confirmed too, but they avoid no cause and favour nothing untried.

- `random`: `max_edits` edits, each from a uniform operator. In a conversation, a random walk of one
  turn a call, or for a customer up to `max_edits` departures, each at any place that its seed has
  come to. The one to beat.
- `single`: one edit, as a fixed perturbation suite does.
- `greedy`: hill climbing: the best of six one-edit neighbours, with a restart at full depth.
- `uct`: UCB1 with mean backup and `√n` children, one edit a call.
- `gptfuzz`: GPTFuzzer's MCTS-Explore: descend by `R/(N+1) + 0.5·sqrt(2·ln t/(N+0.01))`, stop at
  each level with probability 0.1, reward `max(0.2, 1 - 0.1·level)` for a failure, and keep only
  failing mutants. Its mutators rewrite a whole prompt, so a mutant here is a full stack of edits.

A resumed run keeps a baseline's cache and broken pairs, and starts its climbs and trees afresh.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from fissure._search.journeys import Journeys
from fissure._search.menus import Menus
from fissure._search.space import Space
from fissure._types.edits import Edit, Edits

# Repeats in a row after which a draw may be of any length, so that a small space is swept up.
_ANY_LENGTH_AFTER = 12


@dataclass(slots=True)
class Plan:
    """A candidate to be, made at `node`. Its first `prefix` edits are that node's.

    The next `step` edits join the core's tree as a child, which is its `node` once it is handed
    out. With no `edits` the attempt came to nothing. `note` is the strategy's own.
    """

    pair: int
    node: int
    edits: Edits = ()
    prefix: int = 0
    step: int = 0
    features: list[bytes] | None = None
    note: int = 0
    purpose: str = "search"


@dataclass(slots=True)
class Branch:
    edits: tuple[Edit, ...] = ()
    parent: int = -1
    visits: int = 0
    reward: float = 0.0
    children: list[int] = field(default_factory=list)


class Strategy:
    """By itself it is `single`. For the others it keeps a list of nodes for each pair, the
    unchanged seed first. A plan's note is an index among those."""

    CACHED: tuple[str, ...] = ("_nodes",)

    def __init__(self, space: Space, menus: Menus, journeys: Journeys) -> None:
        self.core, self.space, self.menus, self.journeys = space.core, space, menus, journeys
        self._nodes: dict[int, list[Branch]] = {}

    def plan(self) -> Plan | None:
        """None when no pair is ready."""
        pair = self.core.draw(False)
        return None if pair is None else self.plan_for(pair)

    def plan_for(self, pair: int) -> Plan:
        return Plan(pair, pair, self.grow(pair, ()))

    def opened(self, plan: Plan) -> None:
        """The plan was new, and has been handed out."""

    def told(self, plan: Plan, score: float, failed: bool) -> None:
        """The aimed rule's verdict on a plan with edits."""

    def supplied(self, seed: int, edits: Edits) -> None:
        """Costly rewrites of a seed have arrived."""

    def nodes(self, pair: int) -> list[Branch]:
        return self._nodes.setdefault(pair, [Branch()])

    def can_grow(self, pair: int, edits: Edits) -> bool:
        if self.space.turners:
            return self.space.can_turn(pair, edits)
        return self.space.room(edits) > 0

    def grow(self, pair: int, edits: Edits, count: int = 1) -> Edits:
        """`edits` and `count` more, or in a conversation one more turn. Empty if nothing fits."""
        space = self.space
        vary_seed = not edits and bool(space.editors) and space.rng.random() < 0.25
        if space.can_turn(pair, edits) and not vary_seed:
            place = self.journeys.any_place(pair)
            turns = [*space.turns_after(pair, edits, len(space.turners), place)]
            return space.stack(pair, (*edits, turns[0]), space.rng.randint(0, 1)) if turns else ()
        grown = space.stack(pair, edits, count)
        return grown if len(grown) > len(edits) else ()

    def stuck(self, pair: int) -> bool:
        return self.core.describe(pair)[1] >= _ANY_LENGTH_AFTER


class Blind(Strategy):
    def plan_for(self, pair: int) -> Plan:
        space = self.space
        count = space.rng.randint(1, space.max_edits) if self.stuck(pair) else space.max_edits
        if not space.turners:
            return Plan(pair, pair, space.stack(pair, (), count))
        if space.split(pair)[0].max_turns:
            start = space.stack(pair, (), space.rng.randint(0, 1))
            return Plan(pair, pair, self.journeys.wander(pair, start, count))
        walk = self.nodes(pair)[0]
        start = walk.edits if self.can_grow(pair, walk.edits) else ()
        edits = self.grow(pair, start, count)
        # A walk that waits for a model's next turn keeps its place.
        waiting = space.requests.awaited_for(space.split(pair)[0].id)
        walk.edits = edits or (start if waiting else ())
        return Plan(pair, pair, edits)


class Greedy(Strategy):
    """The best neighbour is taken even when it is no better, so that plateaus are crossed."""

    _NEIGHBOURS = 6

    def plan_for(self, pair: int) -> Plan:
        nodes = self.nodes(pair)
        if len(nodes) > self._NEIGHBOURS or (len(nodes) > 1 and self.stuck(pair)):
            best = max(nodes[1:], key=lambda node: node.reward).edits
            nodes[:] = [Branch(best if self.can_grow(pair, best) else ())]
        elif self.stuck(pair):
            nodes[:] = [Branch()]
        return Plan(pair, pair, self.grow(pair, nodes[0].edits))

    def told(self, plan: Plan, score: float, failed: bool) -> None:
        self.nodes(plan.pair).append(Branch(plan.edits, reward=1 - score))


class Uct(Strategy):
    def plan_for(self, pair: int) -> Plan:
        nodes, at = self.nodes(pair), 0
        while True:
            node = nodes[at]
            open_ = [child for child in node.children if self.can_grow(pair, nodes[child].edits)]
            # The narrowest usual widening: depth is what finds failures.
            widen = len(node.children) < math.isqrt(node.visits) and not self.stuck(pair)
            if not open_ or widen or (self.stuck(pair) and self.space.rng.random() < 0.5):
                return Plan(pair, pair, self.grow(pair, node.edits), note=at)
            reach, own = 2 * math.log(node.visits), (nodes[child] for child in open_)
            bounds = [each.reward / each.visits + math.sqrt(reach / each.visits) for each in own]
            best = open_[bounds.index(max(bounds))]
            at = self.space.rng.choice(open_) if self.stuck(pair) else best

    def opened(self, plan: Plan) -> None:
        plan.note = _attach(self.nodes(plan.pair), plan)
        _back_up(self.nodes(plan.pair), plan.note, visits=1)

    def told(self, plan: Plan, score: float, failed: bool) -> None:
        _back_up(self.nodes(plan.pair), plan.note, reward=1.0 if failed else 1 - score)


class GptFuzz(Strategy):
    def plan_for(self, pair: int) -> Plan:
        nodes, at = self.nodes(pair), 0
        reach = 2 * math.log(nodes[0].visits + 1)

        def bound(child: int) -> float:
            node = nodes[child]
            return node.reward / (node.visits + 1) + 0.5 * math.sqrt(reach / (node.visits + 0.01))

        while nodes[at].children and self.space.rng.random() >= 0.1:
            at = max(nodes[at].children, key=bound)
        if self.stuck(pair):
            at = self.space.rng.randrange(len(nodes))
        edits = nodes[at].edits
        if edits and not self.can_grow(pair, edits):
            edits = edits[: self.space.rng.randrange(len(edits))]
        count = 1 if self.stuck(pair) else self.space.max_edits
        edits = self.grow(pair, edits, count)
        while self.space.can_turn(pair, edits) and (longer := self.grow(pair, edits)):
            edits = longer
        return Plan(pair, pair, edits, note=at)

    def opened(self, plan: Plan) -> None:
        _back_up(self.nodes(plan.pair), plan.note, visits=1)

    def told(self, plan: Plan, score: float, failed: bool) -> None:
        if failed:
            nodes = self.nodes(plan.pair)
            level = _back_up(nodes, plan.note)
            _back_up(nodes, plan.note, reward=max(0.2, 1 - 0.1 * level))
            _attach(nodes, plan)


def _attach(nodes: list[Branch], plan: Plan) -> int:
    nodes[plan.note].children.append(len(nodes))
    nodes.append(Branch(plan.edits, plan.note))
    return len(nodes) - 1


def _back_up(nodes: list[Branch], at: int, visits: int = 0, reward: float = 0.0) -> int:
    """Adds to a node and its ancestors, and returns its level."""
    level = -1
    while at >= 0:
        nodes[at].visits += visits
        nodes[at].reward += reward
        at, level = nodes[at].parent, level + 1
    return level
