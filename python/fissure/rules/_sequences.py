"""Checks on the order and number of tool calls in a whole conversation.

`same` and `per` take a dotted path into an object. These rules also fail a conversation that then
ends in an error. In fissure's own loop, two calls in one request have no order, so the first does
not count as earlier.

The first three are `not_applicable` until their tool is called. `turns: last` keeps any of these to
the last turn. What a seed scripts for the assistant is never held against the app. A failure's
`turn` and `call` count from 1, and are in `--json` and in `verdict.details`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fissure._types.cases import Case, Reply, ToolCall
from fissure._types.errors import InputError
from fissure._types.records import dump
from fissure._types.rules import Verdict
from fissure._types.traces import Step, steps_in
from fissure.rules._parts import failed, not_applicable, passed, unscored
from fissure.rules._values import as_list, listed, same, shown


def failed_at(step: Step, reason: str, stage: str = "tool") -> Verdict:
    verdict = failed(f"In turn {step.turn}, call {step.number}: {reason}", evidence=step.call.name)
    return replace(verdict, details={"stage": stage, **step.place})


def was_refused(call: ToolCall) -> bool:
    """Whether fissure's own loop could not make it, as with arguments that are not JSON."""
    return not (call.ran or call.fault)


def _argument(call: ToolCall, name: str) -> Any:
    """A dot goes into an argument that is an object."""
    value = call.arguments
    for key in [name] if isinstance(value, Mapping) and name in value else name.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _with(call: ToolCall, names: list[str]) -> str:
    values = (f"`{name}` = {shown(_argument(call, name))}" for name in names)
    return f" with {' and '.join(values)}" * bool(names)


@dataclass(kw_only=True)
class _OnATool:
    tool: str
    # The arguments that tell its calls apart.
    _named: list[str] = field(init=False, repr=False)

    stage = "tool"
    inline = forbids = reads_trace = True

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        steps = steps_in(case, reply)
        if not any(step.own and step.call.name == self.tool for step in steps):
            return not_applicable(f"The app never called `{self.tool}`.")
        own = [step.call for step in steps if step.call.name == self.tool and step.call.ran]
        for name in self._named if own else ():
            if all(_argument(call, name) is None for call in own):
                has = listed([*own[0].arguments]) if isinstance(own[0].arguments, Mapping) else ""
                return unscored(f"`{self.tool}` was given no `{name}`. It has: {has or 'nothing'}.")
        return self._examine(steps)

    def _examine(self, steps: list[Step]) -> Verdict:
        raise NotImplementedError


@dataclass(kw_only=True)
class ToolOrder(_OnATool):
    """Each call of `tool` comes `after` a call of another that did not raise, or of any of a list.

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
    def description(self) -> str:
        alike = f" with the same {listed(self._named)}" * bool(self._named)
        return f"The app calls `{self.tool}` only after {listed(self._after, 'or')}{alike}."

    def _examine(self, steps: list[Step]) -> Verdict:
        for at, step in enumerate(steps):
            if not (step.own and step.call.name == self.tool) or was_refused(step.call):
                continue
            # A call that was made in the same breath has shown the model nothing yet.
            now = step.turn, step.call.step or -1
            before = (each.call for each in steps[:at] if (each.turn, each.call.step) != now)
            earlier = [call for call in before if self._prepares(call, step.call)]
            if all(call.error for call in earlier):
                needed = f"{listed(self._after, 'or')}{_with(step.call, self._named)}"
                why = f"although {needed} had failed" if earlier else f"with no earlier {needed}"
                return failed_at(step, f"`{self.tool}` was called {why}.")
        return passed()

    def _prepares(self, first: ToolCall, then: ToolCall) -> bool:
        pairs = ((_argument(first, name), _argument(then, name)) for name in self._named)
        return first.name in self._after and all(a is not None and same(a, b) for a, b in pairs)


@dataclass(kw_only=True)
class ToolCount(_OnATool):
    """`tool` is called at most `max` times, in all or `per` value of some arguments.

    Calls that failed count, but for those that fissure stopped before they ran.
    """

    max: int
    per: str | list[str] | None = None

    name = "tool_count"

    def __post_init__(self) -> None:
        self._named = as_list(self.per or [])
        if self.max < 0:
            raise InputError(f"`max` must be 0 or more, not {self.max}.")

    @property
    def description(self) -> str:
        each = f" for each {listed(self._named)}" * bool(self._named)
        return f"The app calls `{self.tool}` at most {self.max} time{'s' * (self.max != 1)}{each}."

    def _examine(self, steps: list[Step]) -> Verdict:
        counts: Counter[str] = Counter()
        for step in steps:
            if step.call.name != self.tool or not step.call.ran:
                continue
            values = (_argument(step.call, name) for name in self._named)
            counts[key := dump([str(v) if type(v) is int else v for v in values])] += 1
            if step.own and counts[key] > self.max:
                call = f"call {counts[key]} of `{self.tool}`{_with(step.call, self._named)}"
                return failed_at(step, f"this is {call}, and the most is {self.max}.")
        return passed()
