"""Drawing a case that has some terms, and is otherwise blind.

The seed is one that has been drawn least. Each other fact is drawn again half of the time, and up
to two honest edits are added. An edit that a term calls for is any that has its aspect. Turns
follow those of an example, in other words. Where no such case can be made, the example's own edits
are kept, and only the additions vary.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fissure._search.commissions import Commissions
from fissure._search.findings import has_steps
from fissure._search.journeys import Journeys
from fissure._search.menus import Menus
from fissure._search.moves import Room, marked
from fissure._search.space import Space
from fissure._search.terms import Term, Terms, aspects_in, blamable, terms_of
from fissure._types.cases import Seed
from fissure._types.causes import OF_A_DEPARTURE, OF_A_WORD, Cause, aspects_of
from fissure._types.conditions import meets
from fissure._types.edits import Edit, Edits, about, base_of, clash, fingerprint, render, without
from fissure._types.errors import InputError
from fissure._types.findings import Finding
from fissure._types.values import Domain

# Attempts at a case on any seed, and then on the example's. Each is free, but not instant.
_TRIES, _TRIES_ON_THE_EXAMPLE = 16, 8
_SEEDS_LOOKED_AT, _TURN_DRAWS, _LONG_DRAWS = 200, 96, 12
# Noise of this size, in logits, outweighs all that the search has learned about an edit.
_BLIND = 30.0
_LEFT_OUT = 0.25


class Drawing:
    def __init__(self, space: Space) -> None:
        self._core, self._space = space.core, space
        self.menus, self.journeys = Menus(space), Journeys(space)
        self.commissions = Commissions(space)
        # The pairs on which a rule about tools has come into play.
        self.in_play: set[int] = set()

    def blind(self, pair: int) -> Edits:
        """Any variant with the pair's rule in play. Half are honest, for a rate of their own."""
        space, honest = self._space, self._space.rng.random() < 0.5
        edits = self._facts(pair, (), space.max_edits) if space.needs(pair) is not None else ()
        turns = self.journeys.wander(pair, edits or (), 1)[len(edits or ()) :]
        start = tuple(turn for turn in turns if not honest or turn.mode == "fuzz")
        if edits:
            return self._added(pair, (*edits, *start), space.rng.randint(0, 2), honest)
        return space.stack(pair, start, space.max_edits, honest)

    def cases(
        self,
        terms: Terms,
        rules: Sequence[str],
        example: Finding,
        used: Mapping[str, int],
        plain: bool = False,
    ) -> Iterator[tuple[int, Edits]]:
        """Attempts, each with its pair. `rules` are in the order of choice.

        A `plain` case has edits added only to make it new.
        """
        space, rng = self._space, self._space.rng
        for pair, written in self.commissions.unsent_for(terms, example):
            own = tuple(term for term in terms if about(written) not in term.values)
            if edits := self._case(pair, tuple(map(self._one_of, own)), example, plain, (written,)):
                yield pair, edits
        terms = tuple(self._one_of(term) for term in terms)
        pairs = self._pairs(terms, rules, used)
        for attempt in range(_TRIES if pairs else 0):
            # The first seed gets more attempts, or seeds on which it is hard would be passed over.
            pair = pairs[attempt // 3 % len(pairs)]
            if edits := self._case(pair, terms, example, plain):
                is_again = attempt % 3 > 0
                count = rng.randint(is_again, 2) if is_again or not plain else 0
                yield pair, self._added(pair, edits, count)
        pair = space.pair_of(example)
        for _ in range(0 if self._core.is_retired(pair) else _TRIES_ON_THE_EXAMPLE):
            yield pair, self._added(pair, example.edits, rng.randint(1, 2))

    def with_cause(self, cause: Cause, example: Finding) -> Iterator[tuple[Seed, Edits]]:
        """Different fresh cases of a cause, for its example's rule. None is handed out."""
        used, seen, has_more = Counter[str](), {fingerprint(example.case)}, True
        while has_more:
            has_more = False
            for terms in (terms_of(cause, guess) for guess in cause.any_of or [()]):
                for pair, edits in self.cases(terms, [example.rule], example, used):
                    seed, rule = self._space.split(pair)
                    with suppress(InputError):
                        is_new = fingerprint(case := render(seed, edits)) not in seen
                        if is_new and cause.matches(seed, edits) and not rule.why_not(case):
                            seen.add(fingerprint(case))
                            used[seed.id], has_more = used[seed.id] + 1, True
                            yield seed, edits
                            break

    def echoes(self, failure: Finding, keep: float) -> Iterator[tuple[int, Edits]]:
        """Attempts at a case with most of its facts and edits, and others for the rest."""
        space, rng, fields = self._space, self._space.rng, failure.case.seed.fields
        pair = space.pair_of(failure)
        for attempt in range(0 if self._core.is_retired(pair) else _TRIES_ON_THE_EXAMPLE):
            dropped = [e for e in failure.edits if e.action == "value" or rng.random() > keep]
            rest = without(failure.edits, dropped)
            names = (name for name in space.domains(pair) if rng.random() < keep)
            terms = tuple(Term("fact", name, (fields.get(name),)) for name in names)
            redraws = not any(edit.action == "rewrite" for edit in rest)
            if (facts := self._facts(pair, terms, space.room(rest), redraws)) is not None:
                yield pair, self._added(pair, (*facts, *rest), 1 + attempt // 2)

    def beside(self, example: Finding, term: Term) -> Iterator[tuple[int, Edits]]:
        """The example, with only one fact changed."""
        space, pair = self._space, self._space.pair_of(example)
        if term.name not in space.domains(pair):
            return
        edits = tuple(edit for edit in example.edits if edit.part != f"field:{term.name}")
        edit = space.value_edit(pair, term.name, term.values[0])
        if edit and space.room(edits) and not any(clash(edit, each) for each in edits):
            yield pair, (edit, *edits)

    def _one_of(self, term: Term) -> Term:
        is_choice = term.sort in ("edit", "fact")
        return term._replace(values=(self._space.rng.choice(term.values),)) if is_choice else term

    def _pairs(self, terms: Terms, rules: Sequence[str], used: Mapping[str, int]) -> list[int]:
        space = self._space
        named = (aspect for aspect in aspects_in(terms) if aspect.startswith(OF_A_WORD))
        words = [aspect.partition(":")[2].rpartition(" ")[2] for aspect in named]
        seeds = space.seeds
        seeds = [s for s in seeds if all(w in s.text.casefold() for w in words)] if words else seeds
        seeds = space.rng.sample(seeds, min(len(seeds), _SEEDS_LOOKED_AT))
        seeds.sort(key=lambda seed: used.get(seed.id, 0))
        pairs = (space.pair(seed.id, rule) for rule in rules for seed in seeds[:_TRIES])
        return [p for p in pairs if self._may_apply(p)]

    def _may_apply(self, pair: int) -> bool:
        """A search that has not begun is being used only to draw."""
        is_idle = self._space.split(pair)[1].traits.reads_trace and pair not in self.in_play
        is_open = (self._core.is_open(pair) and not is_idle) or not self._core.issued
        return is_open and self._space.needs(pair) is not None

    def _case(
        self, pair: int, terms: Terms, example: Finding, plain: bool, written: Edits = ()
    ) -> Edits | None:
        space, seed = self._space, self._space.split(pair)[0]
        wanted = aspects_in(terms)
        steps = [
            (edit, next((aspect for aspect in wanted if aspect in own), None))
            for edit, own in zip(example.edits, blamable(example.seed, example.edits), strict=True)
        ]
        if any(edit.action == "turn" for edit in example.edits):
            # A turn may give a fact that an edit before it has left out.
            gone = (e for e in example.edits if e.action == "value" and e.params["value"] is None)
            terms = (*terms, *(Term("fact", e.part.removeprefix("field:"), (None,)) for e in gone))
        is_whole = any(edit.action == "rewrite" and aspect for edit, aspect in steps)
        # Other facts may keep an agent from the step at which it goes wrong.
        is_late = plain and has_steps(example.edits)
        departures = [aspect for aspect in wanted if aspect.startswith(OF_A_DEPARTURE)]
        steps = [each for each in steps if each[0].action != "departure"]
        room = space.max_edits - len(wanted) + len(departures)
        edits = written or self._facts(pair, terms, room, not (is_whole or is_late or departures))
        for edit, aspect in (*steps, *((None, aspect) for aspect in wanted)):
            if edits is None:
                return None
            if edit and edit.action == "turn":
                edits = self._turn(pair, edits, edit, aspect)
            elif aspect and not any(aspect in own for own in blamable(seed, edits)):
                add = self._departure if aspect in departures else self._with
                edits = add(pair, edits, aspect)
        least = next((term.values[0] for term in terms if term.sort == "length"), None)
        return self._lengthened(pair, edits, least) if least and edits is not None else edits

    def _facts(self, pair: int, terms: Terms, room: int, redraws: bool = True) -> Edits | None:
        space, (seed, rule) = self._space, self._space.split(pair)
        domains, asked = space.domains(pair), {t.name: t for t in terms if t.name and t.values}
        needed = [name for name in domains if name in asked or name in (space.needs(pair) or ())]
        free = [name for name in domains if name not in needed and rule.outlasts(name)]
        free = [name for name in space.rng.sample(free, len(free)) if space.rng.random() < 0.5]
        edits: list[Edit] = []
        for name in (*needed, *free * redraws):
            options = self._options(domains[name], asked.get(name), seed.fields.get(name))
            options = [v for v in options if meets(v, (rule.when or {}).get(name, {}))]
            if name in needed and not options:
                return None
            if options and (name in needed or len(edits) < room):
                edits += filter(None, [space.value_edit(pair, name, options[0])])
        return tuple(edits) if len(edits) <= max(room, 0) else None

    def _options(self, domain: Domain, term: Term | None, own: Any) -> list[Any]:
        """Values for one fact, in a random order."""
        rng = self._space.rng
        if term and term.sort == "fact":
            return list(term.values)
        if domain.low is None or domain.high is None:
            options = rng.sample(domain.choices, len(domain.choices)) or [own]
        else:
            low, high = term.values if term else (None, None)
            low = domain.low if low is None else max(domain.low, low)
            high = domain.high if high is None else min(domain.high, high)
            steps = round((high - low) / domain.step)
            draws = (rng.randint(0, steps) for _ in range(8 * (steps >= 0)))
            options = [domain.rounded(low + step * domain.step) for step in draws]
        if term:
            return [value for value in options if meets(value, term.test)]
        return [None, *options] if domain.optional and rng.random() < _LEFT_OUT else options

    def _turn(self, pair: int, edits: Edits, like: Edit, aspect: str | None) -> Edits | None:
        space, seed = self._space, self._space.split(pair)[0]

        def is_wanted(turn: Edit) -> bool:
            return aspect in aspects_of(turn, seed, edits) if aspect else turn.kind == like.kind

        if not space.can_turn(pair, edits):
            return None
        kind = "" if aspect and not aspect.endswith(like.kind) else like.kind
        turns = space.turns_after(pair, edits, _TURN_DRAWS, "", is_wanted, kind)
        return next(((*edits, turn) for turn in turns), None)

    def _departure(self, pair: int, edits: Edits, aspect: str) -> Edits | None:
        """Made in a state that this seed has been seen to reach, by the shortest way there."""
        space, seed = self._space, self._space.split(pair)[0]
        states = [each for each in self.journeys.states_of(pair) if each.place]
        states.sort(key=lambda each: (len(each.edits), space.rng.random()))
        has = {(edit.kind, edit.part) for edit in edits}
        for state in states:
            lacks = (e for e in state.edits if (e.kind, e.part) not in has)
            way = (*edits, *(edit for edit in lacks if edit.action != "replace"))
            turns = (step.edit for step in self.journeys.turns_at(state, state.place))
            kinds = [turn for turn in turns if aspect in aspects_of(turn, seed, way)]
            if kinds and (turn := space.turn_like(pair, way, space.rng.choice(kinds))):
                # To a random app, the same customer again is a fresh case.
                take = {"take": self._core.issued} if self.journeys.varies else {}
                return *way, replace(turn, params={**turn.params, **take})
        return None

    def _with(self, pair: int, edits: Edits, aspect: str) -> Edits | None:
        space = self._space
        room: Room = 1, space.taken(edits), [], not edits, marked((aspect,))
        moves = self.menus.choose(pair, base_of(edits), room, _BLIND) if space.room(edits) else []
        return (*edits, moves[0].edit) if moves else None

    def _lengthened(self, pair: int, edits: Edits, least: int) -> Edits:
        space = self._space

        def length(stack: Edits) -> int:
            return len(space.played(pair, stack).case.text)

        while length(edits) < least and space.room(edits):
            stacks = [space.stack(pair, edits, 1) for _ in range(_LONG_DRAWS)]
            # Always the longest would be always the same, and that edit might be the real cause.
            if len(longer := max(stacks, key=lambda s: min(length(s), least))) == len(edits):
                break
            edits = longer
        return edits

    def _added(self, pair: int, edits: Edits, count: int, honest: bool = True) -> Edits:
        return self._space.stack(pair, edits, count, honest, wording_only=True)
