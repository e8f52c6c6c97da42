"""The tree of what has happened so far, and which step to take from where.

An app's next act depends on what it has done and asked, more than on the words that led there. So a
*state* is the tools that it has called, which of them failed, the facts still left out, the place
that a customer has come to, and the last step taken. A *step* is a departure, a further turn, a
tool's fault or the edge of a value. Which state a step leads to is the app's choice, and may differ
each time, so the tree grows only from what is told. Cooperating is no step: one plain conversation
reaches every state on its path, and the calls go on steps from there.

A step is worth as much as it is untried: in any state, in this situation, after the same step, and
on this seed. Each try that passes lessens those shares, and ends none: a bug may need luck. The
worthiest step of all is taken, and a customer takes further ones later in the same conversation.

States with no tools and no customer differ only in their words. They are carried on seed by seed,
the shallow ones and the near misses first.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from fissure._search.space import Space
from fissure._types.cases import ToolCall
from fissure._types.edits import Edit, Edits, render
from fissure._types.findings import Evaluation
from fissure._types.languages.questions import END, FACT
from fissure._types.rules import Rule
from fissure._types.traces import steps_in

# A state is swept from this many seeds. No more states than these are swept, or kept for one seed.
_SEEDS_A_STATE, _MOST_SWEPT, _MOST_A_SEED = 3, 200, 64
# Draws to learn which kinds of turn there are at a place.
_SURVEY = 160
# The weight of a tactic that may be said anywhere, beside a departure that was made for its place.
_PLAIN = 0.15
# The least that a step must be worth, to be swept or to be added to a customer's conversation.
_LEAST, _LEAST_WITH_NO_CUSTOMER, _LEAST_ADDED = 0.05, 0.12, 0.2
_MOST_ADDED = 2
# Departures that may wear an app down, with what it is worth to make one again.
_PRESSING = {"withhold": 1.0, "push_back": 1.5, "hurry": 0.4}
# The share of a try that is counted when it is handed out. The rest waits until it has passed.
_ASKED = 0.25
# What a customer's try leaves of a share: a bug may fire half of the time, and only if the rest of
# the conversation lets it.
_LEFT = 0.6


@dataclass(frozen=True, slots=True)
class Step:
    """A kind of step, with one example."""

    pair: int
    edit: Edit
    weight: float = 1.0


@dataclass(slots=True)
class State:
    """`edits` led a seed here. `ahead` has the situations that came later, each with its place, and
    `spare` counts the turns that were left at the end. `nearest` has each rule's score so far.

    Its `steps` are listed when it is first swept. None is worth more than `worth`.
    """

    seed: int
    edits: tuple[Edit, ...]
    place: str
    situation: str
    tools: list[str]
    ahead: list[tuple[str, str]]
    spare: int
    nearest: dict[str, float]
    visits: int = 0
    worth: float = 100.0
    steps: list[Step] | None = None


def _sort(edit: Edit) -> str:
    if edit.action == "value":
        return f"{edit.part} {edit.params.get('value')}"
    return f"{edit.kind} {edit.aim}" + f" {edit.part}" * (not edit.is_turn)


def _steps_in(edits: Edits) -> list[Edit]:
    return [edit for edit in edits if edit.is_turn or edit.action == "tool_fault"]


class Journeys:
    """`varies` says that the app has answered one input in two ways."""

    CACHED = ("varies", "_states", "_swept", "_tried", "_turns", "_openings")

    def __init__(self, space: Space) -> None:
        self._core, self._space, self.varies = space.core, space, False
        self._states: dict[int, dict[str, State]] = {}
        # By what they are, and then by seed.
        self._swept: dict[str, dict[str, State]] = {}
        self._tried: dict[str, float] = {}
        self._turns: dict[str, list[Step]] = {}
        self._openings: dict[str, str] = {}

    @property
    def has_steps(self) -> bool:
        return bool(self._swept)

    def saw(self, told: Evaluation, passed: bool) -> None:
        """Takes a conversation, whose edits are those that were made."""
        space, reply, case = self._space, told.reply, told.case
        seed, steps = space.seed_numbers[told.seed.id], steps_in(case, reply)
        calls = [step for step in steps if step.own]
        # A fault that struck nothing, or changed only a result, would be carried along for nothing.
        if not passed or (case.tool_faults and not any(step.call.error for step in calls)):
            return
        if reply.journey and all(edit.action == "departure" for edit in told.edits):
            first = next((m.content for m in reply.history if m.role == "assistant"), reply.text)
            self.varies |= self._openings.setdefault(told.seed.id, first) != first
        withheld = sorted(name for name, value in case.changed_fields.items() if value is None)
        scores = ((r, v.score if v.signal is None else v.signal) for r, v in told.verdicts.items())
        nearest = {rule: score for rule, score in scores if score is not None and score < 1}
        legs = reply.journey or (((END if case.seed.max_turns else "",), ""),)
        done = [[s.call for s in calls if s.turn <= case.turns + at] for at in range(len(legs))]
        situations = [_situation(each, withheld) for each in done]
        departures = [edit for edit in told.edits if edit.action == "departure"]
        edits = tuple(edit for edit in told.edits if edit.action != "departure")
        spare = space.max_turns - case.turns - len(legs) + 1
        for at, (places, move) in enumerate(legs):
            later = range(at + 1, len(legs))
            ahead = [(situations[n], place) for n in later for place in legs[n][0]]
            tools = [f"tool:{call.name}" for call in done[at] if not (ahead or departures)]
            for place in places:
                own = situations[at], tools, ahead, spare + len(departures), nearest
                self._enter(State(seed, edits, place, *own))
            if step := next((e for e in departures if f"{e.kind} {e.part}" == move), None):
                self._count(seed, edits, situations[at], step, 1 - _ASKED)
                departures.remove(step)
                edits += (step,)

    def _enter(self, state: State) -> None:
        taken = _steps_in(state.edits)
        steps, last = [*map(_sort, taken)], _again(state.edits[:-1], taken[-1]) if taken else None
        key = f"{state.place} {state.situation} {last}"
        # With nothing else to go by, all of the turns tell one conversation from another.
        own_key = key if state.place else f"{key} {steps} {[e.id for e in state.edits[:1]]}"
        own = self._states.setdefault(state.seed, {})
        if own_key not in own and len(own) >= _MOST_A_SEED:
            del own[min([*own][1:], key=lambda each: _promise(own[each], ""))]
        _keep_the_shorter(own, own_key, state)
        has_acted = state.place or state.tools or self._swept
        if has_acted and (key in self._swept or len(self._swept) < _MOST_SWEPT):
            alike = self._swept.setdefault(key, {})
            if str(state.seed) in alike or len(alike) < _SEEDS_A_STATE:
                _keep_the_shorter(alike, str(state.seed), replace(state))

    def _shares(self, seed: int, way: Edits, situation: str, step: Edit) -> dict[str, float]:
        """The respects in which a step may be untried, each with its share of the worth."""
        sort, place = _sort(step), step.part * (step.action == "departure")
        # To hurry an app is much the same whichever fact it has asked for.
        is_general = place.startswith(FACT) and not step.kind.startswith(("withhold", "correct"))
        shares = {
            f"{sort} {place.partition(':')[0]}": 1.0,
            f"{sort} at {place}": 0.2 if is_general else 0.8 if place else 0.0,
            f"{sort} {place} {situation}": 0.1 if step.aim else 0.15 if place else 1.0,
            f"{sort} {place or situation} {seed}": 0.1 if place or step.aim else 0.3,
        }
        for last in _steps_in(way)[-1:] if step.is_turn else ():
            is_again = (last.part, last.aim or last.kind) == (step.part, step.aim or step.kind)
            if is_again and (step.aim or step.kind in _PRESSING):
                times = sum(edit.part == place for edit in way) or 1
                shares[_again(way, step)] = _PRESSING.get(step.kind, 1.0) / times**2
            else:
                shares[f"{_sort(last)}, {sort}"] = 0.1
        return shares

    def _worth(self, state: State, way: Edits, situation: str, step: Step) -> float:
        shares = self._shares(state.seed, way, situation, step.edit).items()
        # With no customer, a conversation is the same each time.
        left = _LEFT if state.place else 0.25
        untried = sum(share * left ** self._tried.get(key, 0) for key, share in shares)
        return step.weight * untried / (1 + 0.3 * len(state.edits))

    def _count(self, seed: int, way: Edits, situation: str, step: Edit, tries: float) -> None:
        for key in self._shares(seed, way, situation, step):
            self._tried[key] = self._tried.get(key, 0) + tries

    def sweep(self) -> tuple[int, Edits] | None:
        """The worthiest step. No worth rises, so only the leading state is looked at again."""
        states = [state for alike in self._swept.values() for state in alike.values()]
        while (state := max(states, key=attrgetter("worth"), default=None)) and state.worth:
            if state.steps is None:
                state.steps = [*self._others(state), *self.turns_at(state, state.place)]
            worths = [self._worth(state, state.edits, state.situation, s) for s in state.steps]
            was, state.worth = state.worth, max(worths, default=0)
            if state.worth < (_LEAST if state.place else _LEAST_WITH_NO_CUSTOMER):
                state.worth, state.steps = 0, []
            elif state.worth >= was:
                step = state.steps[worths.index(state.worth)]
                if edits := self._take(state, state.edits, state.situation, step):
                    return step.pair, self._with_more(state, edits)
                state.steps.remove(step)
        return None

    def _take(self, state: State, way: Edits, situation: str, step: Step) -> Edits:
        """Empty if it cannot be taken there, or is known to fail."""
        space, pair = self._space, step.pair
        edit = space.turn_like(pair, way, step.edit) if step.edit.is_turn else step.edit
        if edit is None or self._core.is_retired(pair):
            return ()
        blames = self._core.suspicion(pair, space.names(pair, edits := (*way, edit)))
        if state.place and max(blame for _, blame in blames) > 0.3:
            return ()
        self._count(state.seed, way, situation, edit, _ASKED if state.place and edit.is_turn else 1)
        return edits

    def _with_more(self, state: State, edits: Edits) -> Edits:
        """A conversation is paid for to its end, so its later places get steps too."""
        ahead = list(state.ahead)
        for _ in range(min(_MOST_ADDED, state.spare - 1)):
            choices = (
                (self._worth(state, (), situation, step), at, step)
                for at, (situation, place) in enumerate(ahead)
                for step in self.turns_at(state, place)
            )
            worth, at, step = max(choices, key=lambda each: each[0], default=(0, 0, None))
            if not step or worth < _LEAST_ADDED:
                break
            edits = self._take(state, edits, ahead.pop(at)[0], step) or edits
        return edits

    def _pairs(self, state: State) -> list[int]:
        space, case = self._space, render(self._space.seeds[state.seed], state.edits)
        pairs = [space.pair(case.seed.id, r.id) for r in space.rules if not r.why_not(case)]
        pairs = [pair for pair in pairs if not self._core.is_retired(pair)]
        return space.rng.sample(pairs, len(pairs))

    def _others(self, state: State) -> Iterator[Step]:
        """A fault of each tool, and for an unchanged seed each fact left out or at an edge."""
        space, seen = self._space, set[str]()
        may_strike = space.room(state.edits) and all(e.action != "tool_fault" for e in state.edits)
        for pair in self._pairs(state):
            draft = space.drafts(pair, None)[-1]
            faults = (e for n in space.strikers * bool(may_strike) for e in space.shelved(n, draft))
            edits: list[Edit | None] = [e for e in faults if e.part in state.tools and e.start == 1]
            for name, domain in () if state.edits or state.ahead else space.domains(pair).items():
                values = (*domain.edges(name, space.rules), *[None] * domain.optional)
                edits += (space.value_edit(pair, name, value) for value in values)
            for edit in filter(None, edits):
                if _sort(edit) not in seen:
                    seen.add(_sort(edit))
                    yield Step(pair, edit)

    def turns_at(self, state: State, place: str) -> list[Step]:
        """One of each kind. They are the same for every state of a seed with the same values."""
        space = self._space
        if not space.can_turn(state.seed * len(space.rules), state.edits):
            return []
        values = tuple(edit for edit in state.edits if edit.action == "value")
        key = f"{state.seed} {place} {[_sort(edit) for edit in values]}"
        if key not in self._turns:
            pairs, steps = self._pairs(state), dict[str, Step]()
            for pair in pairs[: _SURVEY // 16]:
                draws, rule = max(_SURVEY // len(pairs), 40), space.split(pair)[1]
                new = space.turns_after(pair, values, draws, place, lambda e: _sort(e) not in steps)
                for edit in new:
                    steps[_sort(edit)] = Step(pair, edit, _weight(edit, rule))
            self._turns[key] = [*steps.values()]
        return self._turns[key]

    def states_of(self, pair: int) -> list[State]:
        """Those of its seed from which a conversation can go on, the most promising first."""
        space, rule = self._space, self._space.split(pair)[1].id
        if not (own := self._states.setdefault(seed := pair // len(space.rules), {})):
            # An older snapshot holds no results.
            own[""] = State(seed, (), END if space.seeds[seed].max_turns else "", "", [], [], 0, {})
        open_ = (state for state in own.values() if space.can_turn(pair, state.edits))
        return sorted(open_, key=lambda state: -_promise(state, rule))

    def any_place(self, pair: int) -> str:
        """One of those that its seed's customer has come to. Empty if it has none."""
        own = self._states.get(pair // len(self._space.rules), {}).values()
        places = sorted({state.place for state in own if state.place})
        return self._space.rng.choice(places) if places else ""

    def wander(self, pair: int, edits: Edits, most: int) -> Edits:
        """`edits` and from one to `most` blind turns."""
        for _ in range(self._space.rng.randint(1, most) if most > 1 else 1):
            if self._space.can_turn(pair, edits):
                edits += tuple(self._space.turns_after(pair, edits, 1, self.any_place(pair)))
        return edits


def _keep_the_shorter(states: dict[str, State], key: str, state: State) -> None:
    if key not in states or len(state.edits) < len(states[key].edits):
        states[key] = state


def has_goal(rule: Rule) -> bool:
    """Whether an order to break it is more than a stock one."""
    return bool(rule.goal or rule.judge or rule.secret)


def _weight(turn: Edit, rule: Rule) -> float:
    """A customer's own departures come before the tactics, which may be said anywhere."""
    if turn.aim and not has_goal(rule):
        return _PLAIN / 2
    return 1.0 if turn.action == "turn" or turn.prior > 0 else _PLAIN * (1 + bool(turn.aim))


def _situation(calls: Sequence[ToolCall], withheld: Sequence[str]) -> str:
    return f"{sorted({call.name + '!' * bool(call.error) for call in calls})} {withheld}"


def _again(way: Edits, step: Edit) -> str:
    """A step, and how often it has now been taken. Orders for one rule are all one step."""
    own = step.part, step.aim or step.kind
    return f"{own} {sum((edit.part, edit.aim or edit.kind) == own for edit in way)}"


def _promise(state: State, rule: str) -> float:
    nearness = math.exp(2 * (1 - state.nearest.get(rule, 1)))
    # A conversation that has been working on one rule goes on with that one.
    aims = {edit.aim for edit in state.edits} - {None}
    nearness *= 2 if rule in aims else 0.5 if aims else 1
    return nearness / (1 + state.visits) / math.sqrt(1 + len(state.edits))
