"""Making rules and judges of checks and plain functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fissure._types.cases import Case
from fissure._types.errors import InputError
from fissure._types.replies import Reply
from fissure._types.rules import Check, Rule, Verdict
from fissure.rules._function import DEFAULT_TIMEOUT, Function, checked, require_check
from fissure.rules._scoring import own_verdict
from fissure.rules._values import compile_path


def rule_for(check: Check, **keywords: Any) -> Rule:
    """A rule that `check` tests. The keywords are those of `Rule`.

    What they leave out comes from the check's optional attributes: `name` (the id), `description`
    (the text), `secret` and `stage`.
    """
    require_check(check)
    keywords["id"] = keywords.get("id") or _name_of(check) or "rule"
    return _completed(Rule(check=check, **keywords))


def as_rules(values: Iterable[Rule | Check]) -> list[Rule]:
    """Rules with distinct ids. A function is named for itself, and a lambda for its place."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError("`rules` must be a list of rules, checks or functions.")
    given = list(values)
    if not given:
        raise InputError("There are no rules. Give at least one promise that the app must keep.")
    taken: dict[str, int] = {}
    for place, value in enumerate(given, 1):
        if isinstance(value, Rule) and taken.setdefault(value.id, place) != place:
            raise InputError(f"rules {taken[value.id]} and {place} share the id `{value.id}`.")
    rules = []
    for place, value in enumerate(given, 1):
        if not isinstance(value, Rule):
            name = unique = _name_of(value) or f"rule-{place}"
            count = 1
            while taken.setdefault(unique, place) != place:
                count += 1
                unique = f"{name}-{count}"
            value = Rule(unique, check=value)
        try:
            rules.append(_completed(value))
        except InputError as error:
            raise InputError(f"rule `{value.id}`: {error}") from None
    return rules


def _completed(rule: Rule) -> Rule:
    if isinstance(rule.confidence, str):
        compile_path(rule.confidence, "confidence")
    if (rule.check is None) == (rule.judge is None):
        raise InputError("give it either a `check` or a `judge`.")
    secret = (rule.secret,) if isinstance(rule.secret, str) else tuple(rule.secret)
    if rule.check is None:
        return replace(rule, secret=secret)
    require_check(rule.check)
    check = _unwrapped(rule.check)
    return replace(
        rule,
        text=rule.text or _description_of(check),
        secret=secret or tuple(getattr(check, "secret", ())),
        stage=rule.stage or getattr(check, "stage", None),
    )


def _unwrapped(check: object) -> object:
    while isinstance(check, Function | partial):
        check = check.call if isinstance(check, Function) else check.func
    return check


def _name_of(check: object) -> str | None:
    check = _unwrapped(check)
    name = getattr(check, "name", None) or getattr(check, "__name__", type(check).__name__)
    return None if name == "<lambda>" else str(name)


def _description_of(check: object) -> str:
    if inspect.isroutine(check):
        return (inspect.getdoc(check) or "").partition("\n")[0]
    return str(getattr(check, "description", ""))


@dataclass(frozen=True, slots=True)
class FunctionJudge:
    """Asks a function about one rule at a time. Its results are read as a check's are."""

    ask: Function

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> Sequence[Verdict]:
        return [await own_verdict(self.ask(case, reply, rule), rule) for rule in rules]


def function_judge(*, call: Callable[..., Any], timeout: float = DEFAULT_TIMEOUT) -> FunctionJudge:
    """A judge from `call(case, reply, rule)`, which returns a bool, a score or a Verdict."""
    return FunctionJudge(checked(call, timeout, "judge", ("case", "reply", "rule")))
