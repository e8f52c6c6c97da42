"""Which tools the app called, and with what."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from fissure._types.cases import Case, Reply
from fissure._types.errors import InputError
from fissure._types.records import from_json
from fissure._types.rules import Verdict
from fissure.rules._parts import Expects, failed, passed, unscored
from fissure.rules._values import as_list, is_blank, listed, same, shown


@dataclass(kw_only=True)
class Tool(Expects):
    """The app calls the expected tools (`none` for no tool), and no `forbidden` one.

    A call of an expected tool must hold `arguments`, and those in the seed's `arguments_field`; it
    may hold others too. With `only`, any other tool is a failure.
    """

    arguments: dict[str, Any] | None = None
    arguments_field: str | None = None
    forbidden: str | list[str] | None = None
    only: bool = False

    name = "tool"
    inline = True

    def __post_init__(self) -> None:
        self.require_expectation(optional=True)
        self.require_items()
        self._forbidden = as_list(self.forbidden) if self.forbidden else []
        self.uses_confidence = self.value is not None or self.seed_field is not None
        self.forbids = bool(self._forbidden)
        has_arguments = bool(self.arguments or self.arguments_field)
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
            promises.append(f"calls {what}{how}")
        if self._forbidden:
            promises.append(f"never calls {listed(self._forbidden, 'or')}")
        return f"The app {' and '.join(promises)}."

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        called = list(dict.fromkeys(call.name for call in reply.tool_calls))
        if banned := [name for name in called if name in self._forbidden]:
            reason = f"The app called {listed(banned)}, which is forbidden."
            return _at("tool", failed(reason, evidence=banned[0]))
        wanted = [str(name).strip() for name in self.expected_items(case)]
        if not wanted:
            return passed() if self._forbidden else self.nothing_expected()
        none = _means_none(wanted)
        missing = [] if none else [name for name in wanted if name not in called]
        if missing or ((none or self.only) and any(name not in wanted for name in called)):
            expected = "no tool" if none else f"{'only ' if self.only else ''}{listed(wanted)}"
            reason = f"The app called {listed(called) or 'no tool'}; expected {expected}."
            return _at("tool", failed(reason))
        return passed() if none else self._arguments(case, reply, wanted)

    def _arguments(self, case: Case, reply: Reply, wanted: list[str]) -> Verdict:
        given = case.seed.fields.get(self.arguments_field) if self.arguments_field else None
        own = {} if is_blank(given) else from_json(given) if isinstance(given, str) else given
        if not isinstance(own, Mapping):
            return unscored(f"The seed's `{self.arguments_field}` is not a JSON object.")
        expected = {**(self.arguments or {}), **own}
        calls = [call for call in reply.tool_calls if call.name in wanted]
        wrong, name = min(
            ((_differences(expected, call.arguments), call.name) for call in calls),
            key=lambda pair: len(pair[0]),
        )
        if not wrong:
            return passed()
        reason = f"In the call of {shown(name)}, {'; '.join(wrong[:3])}."
        return _at("arguments", failed(reason, max(0.0, 1 - len(wrong) / len(expected))))


def _means_none(names: list[Any]) -> bool:
    return len(names) == 1 and isinstance(names[0], str) and names[0].casefold() == "none"


def _differences(expected: Mapping[str, Any], actual: Any, prefix: str = "") -> list[str]:
    actual = actual if isinstance(actual, Mapping) else {}
    wrong = []
    for key, value in expected.items():
        found = actual.get(key)
        if isinstance(value, Mapping) and isinstance(found, Mapping):
            wrong += _differences(value, found, f"{prefix}{key}.")
        elif not same(found, value):
            state = shown(found) if key in actual else "missing"
            wrong.append(f"`{prefix}{key}` is {state}, not {shown(value)}")
    return wrong


def _at(stage: str, verdict: Verdict) -> Verdict:
    return replace(verdict, details={"stage": stage})
