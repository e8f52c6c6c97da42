"""Which tools the app called, with what, in which order and how often.

`tool_order` and `tool_count` read the whole conversation, even one that then ends in an error, and
are `not_applicable` until their tool is called. Their `same` and `per` take a dotted path into an
object. Calls in one message, or that overlap in time, have no order. What a seed scripts for the
assistant is never held against the app. A failure's `turn` and `call` count from 1, and are in
`--json` and in `verdict.details`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from fissure._types.cases import Case, Reply, ToolCall, failure_in
from fissure._types.conditions import in_words, is_left_out
from fissure._types.errors import InputError
from fissure._types.records import keyed
from fissure._types.rules import Verdict
from fissure._types.settings import Validated, bounded
from fissure._types.traces import Step, steps_in
from fissure.rules._parts import Expects, failed, not_applicable, passed, unscored
from fissure.rules._values import (
    Difference,
    argument,
    as_list,
    differences,
    listed,
    opened,
    same_argument,
    shown,
)

_AROUND_AN_ERROR = ("message", "code", "status", "ok", "success", "detail", "type", "content")


@dataclass(kw_only=True)
class Tool(Expects):
    """The app calls the expected tools (`none` or `[]` for no tool), and no `forbidden` one.

    Each is a name, or a call with its arguments, and one that is listed twice must be called twice.
    A call of an expected tool must hold `arguments`, and those in the seed's `arguments_field`; it
    may hold others too. With `only`, any other tool is a failure. With `calls="every"` the tools
    need not be called, but each call of one in the whole conversation must hold the arguments.
    """

    arguments: dict[str, Any] | None = None
    arguments_field: str | None = None
    forbidden: str | list[str] | None = None
    only: bool = False
    calls: Literal["any", "every"] = "any"

    name = "tool"
    inline = _is_optional = True

    def __post_init__(self) -> None:
        self._takes_items = self.value != []  # An empty list expects no call.
        super().__post_init__()
        self._forbidden = as_list(self.forbidden) if self.forbidden else []
        self.uses_confidence = self._is_given
        has_arguments = bool(self.arguments or self.arguments_field)
        if self.calls == "every" and (self.only or not has_arguments):
            raise InputError("`calls: every` tests `arguments`, and takes no `only`.")
        self.forbids = self.calls == "every" or bool(self._forbidden)
        self.reads_trace = self.calls == "every" or not self.uses_confidence
        self.stage = "arguments" if has_arguments else "tool"
        if not self.uses_confidence and (has_arguments or self.only or not self._forbidden):
            raise InputError(
                "name the expected tool in `value` or `seed_field` (`none` for no tool), "
                "or give `forbidden` alone."
            )
        self._expected = _calls_in(self.value)
        if has_arguments and self._expected == []:
            raise InputError("`value: none` expects no call, so it takes no arguments.")
        if both := [call.name for call in self._expected or () if call.name in self._forbidden]:
            raise InputError(f"{listed(both)} is both expected and forbidden.")

    @property
    def tool_names(self) -> tuple[str, ...]:
        return (*(call.name for call in self._expected or ()), *self._forbidden)

    @property
    def fixed_answer(self) -> Any:
        return [self.value, self.arguments] if self.value is not None or self.arguments else None

    @property
    def description(self) -> str:
        promises = []
        if self.uses_confidence:
            what = "no tool" if self._expected == [] else self.expectation()
            how = " with the expected arguments" if self.stage == "arguments" else ""
            if self.calls == "every":
                how = f" only where {in_words(self.arguments)}" if self.arguments else f" only{how}"
            promises.append(f"calls {what}{how}")
        if self._forbidden:
            promises.append(f"never calls {listed(self._forbidden, 'or')}")
        return f"The app {' and '.join(promises)}."

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        steps = [step for step in steps_in(case, reply) if step.own]
        for step in (step for step in steps if step.call.name in self._forbidden):
            return _failed_at(step, f"the app called {shown(step.call.name)}, which is forbidden.")
        wanted = _calls_in(self.expected(case))
        if wanted is None:
            return passed() if self._forbidden else self.nothing_expected()
        given = case.seed.fields.get(self.arguments_field) if self.arguments_field else None
        own = {} if is_left_out(given) else opened(given)
        if not isinstance(own, Mapping):
            return unscored(f"The seed's `{self.arguments_field}` is not a JSON object.")
        arguments, names = {**(self.arguments or {}), **own}, {call.name for call in wanted}
        if self.calls == "every":
            made = [s for s in steps if s.call.name in names and not _was_refused(s.call)]
            return self._every(wanted, arguments, made)
        is_stale = case.changed_question or (self._forbidden and case.swaps)
        if is_stale or any(step.call.fault for step in steps):
            reason = "A tool was made to fail, so other calls may be right."
            return passed() if self._forbidden else not_applicable(case.changed_question or reason)
        last = steps[len(steps) - len(reply.tool_calls) :]
        verdict = self._called(wanted, last) or _each_made(wanted, last)
        fits = [(_wrong(arguments, step), step) for step in last if step.call.name in names]
        return verdict or _nearest(fits, len(arguments)) or passed()

    def _every(self, wanted: list[ToolCall], arguments: Any, steps: list[Step]) -> Verdict:
        if not steps:
            return not_applicable(f"The app never called {self.expectation('or')}.")
        faults = []
        for step in steps:
            own = (call.arguments for call in wanted if call.name == step.call.name)
            nearest = min((_wrong(each, step) for each in own), key=_size)
            faults.append((_wrong(arguments, step) + nearest, step))
        wrong, step = max(faults, key=lambda pair: _size(pair[0]))
        if not _size(wrong)[0]:
            return _nearest([(wrong, step)], 1) or passed()
        return _failed_at(step, f"in {shown(step.call.name)}, {_in_words(wrong)}.", "arguments")

    def _called(self, wanted: list[ToolCall], steps: list[Step]) -> Verdict | None:
        """A failure, unless each tool was called as often as it is listed."""
        due, called = Counter(c.name for c in wanted), Counter(s.call.name for s in steps)
        if called.keys() >= due.keys() and (short := due - called):
            name = next(iter(short))
            reason = f"The app made {called[name]} of {due[name]} expected calls of {shown(name)}."
        elif due - called or ((self.only or not due) and called.keys() - due.keys()):
            expected = f"{'only ' * self.only}{listed([*due])}" if due else "no tool"
            reason = f"The app called {listed([*called]) or 'no tool'}; expected {expected}."
        else:
            return None
        return failed(reason, stage="tool")


def _calls_in(expected: Any) -> list[ToolCall] | None:
    """A data set lists names or calls. None if it says nothing, and empty if it says no tool."""
    expected = opened(expected)
    items = expected.split(",") if isinstance(expected, str) else as_list(expected)
    given = [item for item in items if not is_left_out(item)]
    calls = [ToolCall.of(str(i).strip() if isinstance(i, str | int) else i) for i in given]
    if [call.name.casefold() for call in calls] == ["none"]:
        return []
    return calls if calls or not items else None


def _wrong(expected: Any, step: Step) -> list[Difference]:
    return [] if is_left_out(expected) else [*differences(expected, step.call.arguments)]


def _size(wrong: list[Difference]) -> tuple[int, int]:
    return sum(each.sure for each in wrong), len(wrong)


def _in_words(wrong: list[Difference]) -> str:
    return "; ".join(each.words for each in ([each for each in wrong if each.sure] or wrong)[:3])


def _nearest(fits: list[tuple[list[Difference], Step]], keys: int) -> Verdict | None:
    """None if one of the calls is as expected. Else what is wrong with the nearest."""
    if not fits or not all(wrong for wrong, _ in fits):
        return None
    wrong, step = min(fits, key=lambda pair: _size(pair[0]))
    reason = f"In the call of {shown(step.call.name)}, {_in_words(wrong)}."
    if not _size(wrong)[0]:
        return unscored(reason)
    nearness = max(0.0, 1 - len(wrong) / max(keys, 1))
    return failed(reason, nearness, "", stage="arguments", **step.place)


def _each_made(wanted: list[ToolCall], steps: list[Step]) -> Verdict | None:
    """None if each expected call has one of its own, in any order: a matching, by Kuhn's method."""
    fits = [
        {at: _wrong(call.arguments, s) for at, s in enumerate(steps) if s.call.name == call.name}
        for call in wanted
    ]
    taken: dict[int, int] = {}

    def place(number: int, tried: set[int]) -> bool:
        for at, wrong in fits[number].items():
            if not wrong and at not in tried:
                tried.add(at)
                if at not in taken or place(taken[at], tried):
                    taken[at] = number
                    return True
        return False

    for number in [number for number in range(len(wanted)) if not place(number, set())]:
        free = [(wrong, steps[at]) for at, wrong in fits[number].items() if at not in taken]
        expected = wanted[number].arguments
        return _nearest(free, len(expected) if isinstance(expected, Mapping) else 1)
    return None


def _failed_at(step: Step, reason: str, stage: str = "tool") -> Verdict:
    reason = f"In turn {step.turn}, call {step.number}: {reason}"
    return failed(reason, None, step.call.name, stage=stage, **step.place)


def _was_refused(call: ToolCall) -> bool:
    """Whether fissure's own loop could not make it, as with arguments that are not JSON."""
    return not (call.ran or call.fault)


def _gave_nothing(call: ToolCall) -> bool:
    """Whether it never ran, raised, or returned an error in place of an answer."""
    return bool(call.error) or not call.ran or _is_an_error(call.result)


def _is_an_error(result: Any) -> bool:
    """`success: false` or a `failed` status is an answer, and so is an `error` after other data."""
    fields = keyed(opened(result))
    first = next((key for key in fields if key not in _AROUND_AN_ERROR), None)
    is_its_own = first == "error" or fields.get("error") is True
    said = {"error": is_its_own and fields["error"], "iserror": fields.get("iserror")}
    return fields.get("status") == "error" or failure_in(said) is not None


def _came_before(first: Step, then: Step) -> bool:
    """A call that was made in the same breath has shown the model nothing yet."""
    if first.turn != then.turn:
        return True
    together = first.call.step is not None and first.call.step == then.call.step
    return not together and not 0 < then.number - first.number <= first.call.overlaps


def _with(call: ToolCall, names: list[str]) -> str:
    values = (f"`{name}` = {shown(argument(call, name))}" for name in names)
    return f" with {' and '.join(values)}" * bool(names)


@dataclass(kw_only=True)
class _OnATool:
    tool: str
    # The arguments that tell its calls apart.
    _named: list[str] = field(init=False, repr=False)

    stage = "tool"
    inline = forbids = reads_trace = True

    @property
    def tool_names(self) -> tuple[str, ...]:
        return (self.tool,)

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        steps = steps_in(case, reply)
        if not any(step.own and step.call.name == self.tool for step in steps):
            return not_applicable(f"The app never called `{self.tool}`.")
        own = [step.call for step in steps if step.call.name == self.tool and step.call.ran]
        for name in self._named if own else ():
            if all(argument(call, name) is None for call in own):
                has = listed([*own[0].arguments]) if isinstance(own[0].arguments, Mapping) else ""
                return unscored(f"`{self.tool}` was given no `{name}`. It has: {has or 'nothing'}.")
        return self._examine(steps)

    def _are_alike(self, one: ToolCall, other: ToolCall) -> bool:
        return all(same_argument(argument(one, n), argument(other, n)) for n in self._named)

    def _examine(self, steps: list[Step]) -> Verdict:
        raise NotImplementedError


@dataclass(kw_only=True)
class ToolOrder(_OnATool):
    """Each call of `tool` comes `after` a call of another that did not fail, or of any of a list.

    Both must have the `same` values for those arguments.
    """

    after: str | list[str]
    same: str | list[str] | None = None

    name = "tool_order"

    def __post_init__(self) -> None:
        self._after, self._named = as_list(self.after), as_list(self.same or [])
        if not self._after or self.tool in self._after:
            raise InputError("`after` names the other tool, which must be called first.")

    @property
    def tool_names(self) -> tuple[str, ...]:
        return (self.tool, *self._after)

    @property
    def description(self) -> str:
        alike = f" with the same {listed(self._named)}" * bool(self._named)
        return f"The app calls `{self.tool}` only after {listed(self._after, 'or')}{alike}."

    def _examine(self, steps: list[Step]) -> Verdict:
        for at, step in enumerate(steps):
            if not (step.own and step.call.name == self.tool) or _was_refused(step.call):
                continue
            made = [each for each in steps[:at] if self._prepares(each.call, step.call)]
            earlier = [each.call for each in made if _came_before(each, step)]
            if all(map(_gave_nothing, earlier)):
                needed = f"{listed(self._after, 'or')}{_with(step.call, self._named)}"
                why = f"before {needed} had answered" if made else f"with no earlier {needed}"
                why = f"although {needed} had failed" if earlier else why
                return _failed_at(step, f"`{self.tool}` was called {why}.")
        return passed()

    def _prepares(self, first: ToolCall, then: ToolCall) -> bool:
        is_given = all(argument(first, name) is not None for name in self._named)
        return first.name in self._after and is_given and self._are_alike(first, then)


@dataclass(kw_only=True)
class ToolCount(_OnATool, Validated):
    """`tool` is called at most `max` times, in all or `per` value of some arguments.

    Calls that failed count, but for those that fissure stopped before they ran.
    """

    max: int = bounded(at_least=0)
    per: str | list[str] | None = None

    name = "tool_count"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._named = as_list(self.per or [])

    @property
    def description(self) -> str:
        each = f" for each {listed(self._named)}" * bool(self._named)
        return f"The app calls `{self.tool}` at most {self.max} time{'s' * (self.max != 1)}{each}."

    def _examine(self, steps: list[Step]) -> Verdict:
        made = [step for step in steps if step.call.name == self.tool and step.call.ran]
        for at, step in enumerate(made):
            count = 1 + sum(self._are_alike(each.call, step.call) for each in made[:at])
            if step.own and count > self.max:
                call = f"call {count} of `{self.tool}`{_with(step.call, self._named)}"
                return _failed_at(step, f"this is {call}, and the most is {self.max}.")
        return passed()
