"""Checking, before any call, that the seeds have the fields that the config names."""

from __future__ import annotations

from collections.abc import Sequence

from fissure._config.settings import Setting
from fissure._types.cases import Seed
from fissure._types.errors import suggest
from fissure._types.rules import Rule

# A rule may be meant for some seeds only. A gap in no more than this share looks like a slip.
_STRAGGLERS = 0.25


def check_rule_fields(rules: Sequence[tuple[Rule, Setting]], seeds: Sequence[Seed]) -> list[str]:
    """Refuses a field that no seed has, and warns of gaps that look unintended."""
    warnings = []
    untested = {seed.id for seed in seeds}
    for rule, entry in rules:
        _without("arguments_field", rule, entry, seeds)
        without = _without("seed_field", rule, entry, seeds)
        untested &= set(without)
        if 0 < len(without) <= _STRAGGLERS * len(seeds):
            warnings.append(
                f"rule `{rule.id}`: {len(without)} of {len(seeds)} seeds have no "
                f"`{_named('seed_field', rule)}`, the first being `{without[0]}`."
            )
    if untested:
        first = next(seed.id for seed in seeds if seed.id in untested)
        warnings.append(
            f"{len(untested)} of {len(seeds)} seeds have no value for any rule's `seed_field`, "
            f"the first being `{first}`."
        )
    return warnings


def check_target_fields(target: object, section: Setting, seeds: Sequence[Seed]) -> None:
    """Refuses a `{{seed.fields.NAME}}` that no seed could fill."""
    known = {field for seed in seeds for field in seed.fields}
    if unknown := sorted(set(getattr(target, "seed_fields", ())) - known):
        raise section.error(f"no seed has the field `{unknown[0]}`. {suggest(unknown[0], known)}")


def _named(key: str, rule: Rule) -> object:
    return getattr(rule.check or rule.judge, key, None)


def _without(key: str, rule: Rule, entry: Setting, seeds: Sequence[Seed]) -> list[str]:
    """The ids of the seeds that lack the field which `key` names. It must not be all of them."""
    name = _named(key, rule)
    if not isinstance(name, str):
        return []
    without = [seed.id for seed in seeds if seed.fields.get(name) in (None, "")]
    if len(without) == len(seeds):
        known = {field for seed in seeds for field in seed.fields}
        hint = "Its column is empty." if name in known else suggest(name, known)
        at = entry.get(key) if entry.is_mapping else None
        raise (at or entry).error(f"no seed has the field `{name}`. {hint}")
    return without
