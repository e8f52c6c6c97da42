"""Which tools the app called, and with what."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from fissure._types.cases import Case, Reply, ToolCall
from fissure._types.conditions import in_words, is_left_out, meets, test_in_words
from fissure._types.errors import InputError, require_one_of
from fissure._types.records import from_json
from fissure._types.rules import Verdict
from fissure._types.traces import Step, steps_in
from fissure.rules._parts import Expects, failed, not_applicable, passed, unscored
from fissure.rules._sequences import failed_at, was_refused
from fissure.rules._values import as_list, listed, same, shown


@dataclass(kw_only=True)
class Tool(Expects):
    """The app calls the expected tools (`none` for no tool), and no `forbidden` one.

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
    inline = True

    def __post_init__(self) -> None:
        self.require_expectation(optional=True)
        self.require_items()
        self._forbidden = as_list(self.forbidden) if self.forbidden else []
        self.uses_confidence = self.value is not None or self.seed_field is not None
        has_arguments = bool(self.arguments or self.arguments_field)
        require_one_of(self, calls=("any", "every"))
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
        if has_arguments and _means_none(as_list(self.value)):
            raise InputError("`value: none` expects no call, so it takes no arguments.")
        if both := [name for name in as_list(self.value) if name in self._forbidden]:
            raise InputError(f"{listed(both)} is both expected and forbidden.")

    @property
    def description(self) -> str:
        promises = []
        if self.uses_confidence:
            what = "no tool" if _means_none(as_list(self.value)) else self.expectation()
            how = " with the expected arguments" if self.stage == "arguments" else ""
            if self.calls == "every":
                how = f" only where {in_words(self.arguments)}" if self.arguments else f" only{how}"
            promises.append(f"calls {what}{how}")
        if self._forbidden:
            promises.append(f"never calls {listed(self._forbidden, 'or')}")
        return f"The app {' and '.join(promises)}."

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        called = list(dict.fromkeys(call.name for call in reply.tool_calls))
        steps = [step for step in steps_in(case, reply) if step.own]
        for step in (step for step in steps if step.call.name in self._forbidden):
            return failed_at(step, f"the app called {shown(step.call.name)}, which is forbidden.")
        wanted = [_name_of(item) for item in self.expected_items(case)]
        if not wanted:
            return passed() if self._forbidden else self.nothing_expected()
        if self.calls == "every":
            made = (step for step in steps if not was_refused(step.call))
            return self._arguments(case, [step for step in made if step.call.name in wanted])
        if any(step.call.fault for step in steps):
            reason = "A tool was made to fail, so other calls may be right."
            return passed() if self._forbidden else not_applicable(reason)
        none = _means_none(wanted)
        missing = [] if none else [name for name in wanted if name not in called]
        if missing or ((none or self.only) and any(name not in wanted for name in called)):
            expected = "no tool" if none else f"{'only ' if self.only else ''}{listed(wanted)}"
            reason = f"The app called {listed(called) or 'no tool'}; expected {expected}."
            return _at("tool", failed(reason))
        last = steps[len(steps) - len(reply.tool_calls) :]
        return (
            passed() if none else self._arguments(case, [s for s in last if s.call.name in wanted])
        )

    def _arguments(self, case: Case, steps: list[Step]) -> Verdict:
        if not steps:
            return not_applicable(f"The app never called {self.expectation('or')}.")
        given = case.seed.fields.get(self.arguments_field) if self.arguments_field else None
        own = {} if is_left_out(given) else from_json(given) if isinstance(given, str) else given
        if not isinstance(own, Mapping):
            return unscored(f"The seed's `{self.arguments_field}` is not a JSON object.")
        expected = {**(self.arguments or {}), **own}
        wrong, step = (max if self.calls == "every" else min)(
            ((_differences(expected, step.call.arguments), step) for step in steps),
            key=lambda pair: len(pair[0]),
        )
        if not wrong:
            return passed()
        name, what = shown(step.call.name), "; ".join(wrong[:3])
        if self.calls == "every":
            return failed_at(step, f"in {name}, {what}.", "arguments")
        verdict = failed(
            f"In the call of {name}, {what}.", max(0.0, 1 - len(wrong) / len(expected))
        )
        return replace(verdict, details={"stage": "arguments", **step.place})


def _name_of(expected: Any) -> str:
    """A data set may list each tool as a call, `{"name": ...}`."""
    return ToolCall.of(expected).name if isinstance(expected, Mapping) else str(expected).strip()


def _means_none(names: list[Any]) -> bool:
    return len(names) == 1 and isinstance(names[0], str) and names[0].casefold() == "none"


def _differences(expected: Mapping[str, Any], actual: Any, prefix: str = "") -> list[str]:
    actual = actual if isinstance(actual, Mapping) else {}
    wrong = []
    for key, value in expected.items():
        found = actual.get(key)
        if isinstance(value, Mapping) and isinstance(found, Mapping):
            wrong += _differences(value, found, f"{prefix}{key}.")
        elif isinstance(value, Mapping) and value and value.keys() <= {"min", "max", "not"}:
            if not meets(found, value):
                state = shown(found) if key in actual else "missing"
                wrong.append(f"`{prefix}{key}` is {state}, and must be {test_in_words(value)}")
        elif not same(found, value):
            state = shown(found) if key in actual else "missing"
            wrong.append(f"`{prefix}{key}` is {state}, not {shown(value)}")
    return wrong


def _at(stage: str, verdict: Verdict) -> Verdict:
    return replace(verdict, details={"stage": stage})
