"""Checks on the order and number of tool calls in a whole conversation.

`same` and `per` take a dotted path into an object. These rules also fail a conversation that then
ends in an error. Calls in one message, or that overlap in time, have no order, so the first does
not count as earlier.

They are `not_applicable` until their tool is called. `turns: last` keeps them to the last turn.
What a seed scripts for the assistant is never held against the app. A failure's `turn` and `call`
count from 1, and are in `--json` and in `verdict.details`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fissure._types.cases import Case, Reply, ToolCall, failure_in
from fissure._types.errors import InputError
from fissure._types.records import keyed
from fissure._types.rules import Verdict
from fissure._types.settings import Validated, bounded
from fissure._types.traces import Step, steps_in
from fissure.rules._arguments import argument, same_argument
from fissure.rules._parts import failed, not_applicable, passed, unscored
from fissure.rules._values import as_list, listed, opened, shown

_AROUND_AN_ERROR = ("message", "code", "status", "ok", "success", "detail", "type", "content")


def failed_at(step: Step, reason: str, stage: str = "tool") -> Verdict:
    verdict = failed(f"In turn {step.turn}, call {step.number}: {reason}", evidence=step.call.name)
    return replace(verdict, details={"stage": stage, **step.place})


def was_refused(call: ToolCall) -> bool:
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
            if not (step.own and step.call.name == self.tool) or was_refused(step.call):
                continue
            made = [each for each in steps[:at] if self._prepares(each.call, step.call)]
            earlier = [each.call for each in made if _came_before(each, step)]
            if all(map(_gave_nothing, earlier)):
                needed = f"{listed(self._after, 'or')}{_with(step.call, self._named)}"
                why = f"before {needed} had answered" if made else f"with no earlier {needed}"
                why = f"although {needed} had failed" if earlier else why
                return failed_at(step, f"`{self.tool}` was called {why}.")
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
                return failed_at(step, f"this is {call}, and the most is {self.max}.")
        return passed()
