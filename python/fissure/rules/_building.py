"""Making rules and judges of checks and plain functions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fissure._types.cases import Case, Reply
from fissure._types.errors import InputError, errors_at
from fissure._types.records import compile_path
from fissure._types.rules import Check, Rule, Verdict, named_apart
from fissure._types.traits import RuleTraits
from fissure.rules._scoring import DEFAULT_TIMEOUT, Function, awaited, checked, require_check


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
    if not (given := list(values)):
        raise InputError("There are no rules. Give at least one promise that the app must keep.")
    taken: dict[str, int] = {}
    for place, value in enumerate(given, 1):
        if isinstance(value, Rule) and taken.setdefault(value.id, place) != place:
            raise InputError(f"rules {taken[value.id]} and {place} share the id `{value.id}`.")
    rules = []
    for place, value in enumerate(given, 1):
        rule = value if isinstance(value, Rule) else Rule(_name_of(value) or f"rule-{place}", value)
        with errors_at(f"rule `{rule.id}`"):
            rules.append((_completed(rule), rule is value))
    return named_apart(rules)


def _completed(rule: Rule) -> Rule:
    if isinstance(rule.confidence, str):
        compile_path(rule.confidence, "confidence")
    if (rule.check is None) == (rule.judge is None):
        raise InputError("give it either a `check` or a `judge`.")
    if rule.turns == "every":
        stage, traits = rule.stage or rule.traits.stage or "answer", rule.traits
        on_text = stage == "answer" and not traits.needs_whole_reply
        if traits.compares or not (on_text or stage in ("tool", "arguments", "result")):
            raise InputError(
                "`turns: every` reads each turn's text and tool calls, and this rule needs more."
            )
    if rule.check is None:
        return rule
    require_check(rule.check)
    return replace(
        rule,
        text=rule.text or str(rule.traits.description),
        secret=rule.secret or tuple(rule.traits.secret),
        stage=rule.stage or rule.traits.stage,
    )


def _name_of(check: object) -> str | None:
    name = RuleTraits.of(check).name
    return None if name == "<lambda>" else name


@dataclass(frozen=True, slots=True)
class FunctionJudge:
    """Asks a function about one rule at a time. Its results are read as a check's are."""

    ask: Function

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> Sequence[Verdict]:
        return [await awaited(self.ask(case, reply, rule), rule, "judge") for rule in rules]


def function_judge(*, call: Callable[..., Any], timeout: float = DEFAULT_TIMEOUT) -> FunctionJudge:
    """A judge from `call(case, reply, rule)`, which returns a bool, a score or a Verdict."""
    return FunctionJudge(checked(call, timeout, "judge", ("case", "reply", "rule")))
