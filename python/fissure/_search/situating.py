"""The step below a rule: a situation in which it can be broken, and that has not been tried."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any

from fissure._core import Core, Moves
from fissure._search.moves import Move, Room
from fissure._search.space import Space
from fissure._types.conditions import Condition, holds, meets, tests_in
from fissure._types.edits import NO_LIMIT
from fissure._types.records import as_text
from fissure._types.values import Domain

# How often only the facts that the rule needs are changed, and how often one more. Else all may be.
_FEWEST, _ONE_MORE = 0.1, 0.3
_WRITTEN = 0.5
_DRAWS, _EDGES = 12, 8
# A range is cut into this many cells, each of a class of the core's: a kind, a word, or less.
_EVEN_CELLS = ((3, "\x01"), (8, "\x02"), (16, "\x02"), (32, "\x02"), (96, "\x03"))
_LOG_CELLS = ((3, "\x01"), (10, "\x02"))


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


class Situating:
    """The core chooses each value, as it does any move: by what is new, alone and in pairs."""

    def __init__(self, core: Core, space: Space) -> None:
        self._core, self._space = core, space

    def choose(self, pair: int, heat: float) -> list[Move] | None:
        """No moves leaves the seed's own situation. None if the rule applies in none at hand."""
        space, (seed, rule) = self._space, self._space.split(pair)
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
                menu.add([(0, 0, 0, NO_LIMIT)], NO_LIMIT, False, None, 0.0, features)
            room: Room = 1, [], cells, False, b""
            (chosen,) = self._core.roll_out(pair, menu, room, heat) or [0]
            cells.append(named[chosen])
            edit = space.value_edit(pair, name, options[chosen])
            fields[name] = options[chosen] if edit else seed.fields.get(name)
            moves += [space.move(edit, draft)] if edit else []
        if moves:
            moves[0].features += b"".join(b"\x1f" + each.split(b"\x1f", 2)[2] for each in cells)
        return moves if holds(rule.when, fields) else None

    def _options(self, pair: int, name: str, chosen: Mapping[str, Any]) -> list[Any]:
        """Values that keep the rule in play, less those that would complete a known cause."""
        space, (seed, rule) = self._space, self._space.split(pair)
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
        known: list[Condition] = [
            where
            for where in space.ranges(rule.id)
            if name in where and where.keys() <= {name, *chosen}
        ]
        new = (v for v in options if not any(holds(w, {**chosen, name: v}) for w in known))
        return list(new) or options


def _named(scope: str, name: str, value: Any, domain: Domain, edges: Sequence[float]) -> bytes:
    cells = _cells(f"{scope} {name}".replace("\x1f", " "), value, domain, edges)
    exact = f"{name} {as_text(value)}".replace("\x1f", " ")
    return "\x1f".join((exact, cells[0][1:], *cells)).encode(errors="surrogatepass")
