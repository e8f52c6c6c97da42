"""Reading what a harness passes to `Search`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from fissure._plugins import find_plugin
from fissure._search.space import AnyOperator
from fissure._types.drafts import CostlyOperator, Operator
from fissure._types.errors import InputError
from fissure._types.rules import Rule, Verdict
from fissure.operators import DEFAULT_OPERATORS

RuleLike = Rule | str | Mapping[str, Any]
VerdictLike = Verdict | bool | float | None


def as_operators(values: Iterable[AnyOperator | str] | None) -> list[AnyOperator]:
    operators: list[AnyOperator] = []
    if isinstance(values, str):
        raise InputError(f"`operators` is a list: write [{values!r}].")
    for value in DEFAULT_OPERATORS if values is None else values:
        try:
            operator = find_plugin("operators", value)() if isinstance(value, str) else value
        except TypeError as error:
            raise InputError(f"`{value}` needs options, so pass it as an object: {error}") from None
        if isinstance(operator, type) or not isinstance(operator, Operator | CostlyOperator):
            raise InputError(
                f"{value!r} is not an operator: that is an object with a `name`, and either "
                "`propose(draft, rng)` or `async generate(request)`."
            )
        operators.append(operator)
    return operators


def as_aims(values: Iterable[RuleLike] | None) -> list[Rule]:
    """The search needs only what operators read of a rule: the harness does the scoring."""
    rules = []
    for value in ["rule"] if values is None else values:
        if isinstance(value, Mapping) and "id" in value:
            words = {key: value[key] for key in ("text", "goal", "threshold") if key in value}
            secret = value.get(
                "secret", value.get("value") if value.get("type") == "not_contains" else None
            )
            secret = [secret] if isinstance(secret, str) else secret or ()
            rules.append(Rule(str(value["id"]), secret=tuple(secret), **words))
        elif isinstance(value, Rule):
            rules.append(value)
        elif isinstance(name := getattr(value, "__name__", value), str):
            rules.append(Rule(name))
        else:
            raise InputError(f"A rule is an id, a Rule, or a dict with an `id`, not {value!r}.")
    if not rules or len({rule.id for rule in rules}) < len(rules):
        raise InputError("`rules` needs at least one rule, each with an id of its own.")
    return rules


def as_verdict(value: Any, rule: Rule) -> Verdict:
    """A verdict whose status is settled."""
    if value is None:
        return Verdict(status="unscored")
    if not isinstance(value, Verdict):
        value = value.item() if hasattr(value, "item") else value
        if isinstance(value, bool):
            return Verdict(status="pass" if value else "fail")
        if not isinstance(value, Real):
            raise InputError(f"A verdict is a bool, a score or a Verdict, not {value!r}.")
        value = Verdict(float(value))
    if value.status is not None:
        return value  # type: ignore[no-any-return]
    status = "fail" if value.score < rule.threshold else "pass"
    return Verdict(value.score, status, value.reason, value.evidence, value.signal)  # type: ignore[arg-type]


def as_verdicts(
    values: Sequence[VerdictLike] | Mapping[str, VerdictLike], rules: Sequence[Rule]
) -> list[Verdict]:
    if isinstance(values, Mapping):
        if unknown := set(values) - {rule.id for rule in rules}:
            raise InputError(f"`verdicts` names no rule of this search: {sorted(unknown)}.")
        values = [values.get(rule.id) for rule in rules]
    if len(values) != len(rules):
        raise InputError(f"`verdicts` needs one for each of {len(rules)} rules, not {len(values)}.")
    return [as_verdict(value, rule) for value, rule in zip(values, rules, strict=True)]
