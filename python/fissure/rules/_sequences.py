"""Checks on the order and number of tool calls in a whole conversation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from fissure._types.cases import Case, Reply, ToolCall
from fissure._types.errors import InputError
from fissure._types.records import dump
from fissure._types.rules import Verdict
from fissure._types.traces import Step, steps_in
from fissure.rules._parts import failed, not_applicable, passed
from fissure.rules._values import as_list, listed, same, shown


def failed_at(step: Step, reason: str, stage: str = "tool") -> Verdict:
    verdict = failed(f"In turn {step.turn}, call {step.number}: {reason}", evidence=step.call.name)
    return replace(verdict, details={"stage": stage, **step.place})


def _argument(call: ToolCall, name: str) -> Any:
    return call.arguments.get(name) if isinstance(call.arguments, Mapping) else None


def _with(call: ToolCall, names: list[str]) -> str:
    values = (f"`{name}` = {shown(_argument(call, name))}" for name in names)
    return f" with {' and '.join(values)}" * bool(names)


@dataclass(kw_only=True)
class _OnATool:
    tool: str

    stage = "tool"
    inline = forbids = reads_trace = True

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        steps = steps_in(case, reply)
        if not any(step.own and step.call.name == self.tool for step in steps):
            return not_applicable(f"The app never called `{self.tool}`.")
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
        self._after, self._same = as_list(self.after), as_list(self.same or [])
        if not self._after or self.tool in self._after:
            raise InputError("`after` names the other tool, which must be called first.")

    @property
    def description(self) -> str:
        alike = f" with the same {listed(self._same)}" * bool(self._same)
        return f"The app calls `{self.tool}` only after {listed(self._after, 'or')}{alike}."

    def _examine(self, steps: list[Step]) -> Verdict:
        for at, step in enumerate(steps):
            if not (step.own and step.call.name == self.tool):
                continue
            earlier = [each.call for each in steps[:at] if self._prepares(each.call, step.call)]
            if all(call.error for call in earlier):
                needed = f"{listed(self._after, 'or')}{_with(step.call, self._same)}"
                why = f"although {needed} had failed" if earlier else f"with no earlier {needed}"
                return failed_at(step, f"`{self.tool}` was called {why}.")
        return passed()

    def _prepares(self, first: ToolCall, then: ToolCall) -> bool:
        pairs = ((_argument(first, name), _argument(then, name)) for name in self._same)
        return first.name in self._after and all(a is not None and same(a, b) for a, b in pairs)


@dataclass(kw_only=True)
class ToolCount(_OnATool):
    """`tool` is called at most `max` times, in all or `per` value of some arguments.

    Calls that failed count, but for those that a fault of fissure's stopped before they ran.
    """

    max: int
    per: str | list[str] | None = None

    name = "tool_count"

    def __post_init__(self) -> None:
        self._per = as_list(self.per or [])
        if self.max < 0:
            raise InputError(f"`max` must be 0 or more, not {self.max}.")

    @property
    def description(self) -> str:
        each = f" for each {listed(self._per)}" * bool(self._per)
        return f"The app calls `{self.tool}` at most {self.max} time{'s' * (self.max != 1)}{each}."

    def _examine(self, steps: list[Step]) -> Verdict:
        counts: Counter[str] = Counter()
        for step in steps:
            if step.call.name != self.tool or step.call.fault == "error":
                continue
            values = (_argument(step.call, name) for name in self._per)
            counts[key := dump([str(v) if type(v) is int else v for v in values])] += 1
            if step.own and counts[key] > self.max:
                call = f"call {counts[key]} of `{self.tool}`{_with(step.call, self._per)}"
                return failed_at(step, f"this is {call}, and the most is {self.max}.")
        return passed()
