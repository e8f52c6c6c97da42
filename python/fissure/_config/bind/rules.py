"""The entries under `rules`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from fissure._config.bind.plugins import (
    ANY_OTHER,
    REQUIRED,
    Context,
    Keyword,
    bind,
    keywords_of,
    read_keywords,
    type_of,
)
from fissure._config.bind.setting import YES_OR_NO, Setting
from fissure._files.structured import PlacedDict
from fissure._plugins import find_plugin, plugin_names
from fissure._types.conditions import Condition, exceptions_in, narrowed, require_condition
from fissure._types.errors import InputError
from fissure._types.rules import Judge, Rule, named_apart
from fissure._types.traits import RuleTraits
from fissure.rules import as_rules, read_conduct, rule_for

RULE_KEYWORDS = {
    key: Keyword(keyword.annotation, None if key == "id" else keyword.default)
    for key, keyword in keywords_of(Rule).items()
    if key not in ("check", "judge")
}
_JUDGE = {"judge": Keyword(Judge, None)}
OWN_TYPES = {
    "judge": {**RULE_KEYWORDS, **_JUDGE, "text": Keyword(str, REQUIRED)},
    "conduct": {
        **{key: keyword for key, keyword in RULE_KEYWORDS.items() if key not in ("id", "text")},
        **_JUDGE,
        "path": Keyword(Path, REQUIRED),
    },
    "table": {
        "rows": Keyword(Sequence[Mapping[str, Any]], REQUIRED),
        ANY_OTHER: Keyword(Any, None),
    },
}
_SAMPLE_ROW = "{id: large, when: {amount: {min: 501}}, value: MANAGER}"


def read_rules(section: Setting, context: Context) -> list[tuple[Rule, Setting]]:
    """Each rule with its entry. Given ids must be distinct, and made-up ones are made so."""
    if section.is_mapping and "type" not in section.raw and not context.for_harness:
        raise section.expected("a list, with `- ` before each rule")
    found: list[tuple[Rule, bool, Setting]] = []
    for entry in section.items():
        if entry.is_mapping and str(entry.raw.get("type")).strip().lower() == "table":
            found += _table(entry, context)
        else:
            own = (_aims_of if context.for_harness else _rules_of)(entry, context)
            found += ((rule, named, entry) for rule, named in own)
    taken: dict[str, Setting] = {}
    for rule, named, entry in found:
        if named and (first := taken.setdefault(rule.id, entry)) is not entry:
            where = f"on line {first.line}" if first.file else f"in {first.place}"
            raise entry.error(f"the id `{rule.id}` is already used {where}.")
    if not found:
        raise section.error("there are none. Give at least one promise that the app must keep.")
    rules = named_apart([(rule, named) for rule, named, _ in found])
    return [(rule, entry) for rule, (*_, entry) in zip(rules, found, strict=True)]


def _aims_of(entry: Setting, context: Context) -> list[tuple[Rule, bool]]:
    """A harness does its own scoring, so an id is enough, and so is a `Rule` with no check."""
    raw = entry.raw
    if isinstance(raw, Rule):
        with suppress(InputError):
            raw = as_rules([raw])[0]
        return [(raw, True)]
    if isinstance(raw, str):
        return [(Rule(raw, text=raw if " " in raw.strip() else ""), True)]
    if entry.is_mapping and "id" in raw and "type" not in raw:
        return [(Rule(**_own_keywords(RULE_KEYWORDS, entry, context, ())), True)]
    return _rules_of(entry, context)


def _rules_of(entry: Setting, context: Context) -> list[tuple[Rule, bool]]:
    """The rules that one entry stands for, each with whether the user chose its id."""
    raw = entry.raw
    with entry.blamed():
        if isinstance(raw, Rule):
            return [(_whole(raw, entry, context), True)]
        if not isinstance(raw, str) and not entry.is_mapping:
            if entry.file:
                raise entry.expected("a rule, such as {type: not_contains, value: ZX-4471}")
            rule, place = rule_for(raw), entry.keys[-1]
            if rule.id == "rule" and isinstance(place, int):
                rule = replace(rule, id=f"rule-{place + 1}")
            return [(rule, False)]
        if isinstance(raw, str) and " " in raw.strip():
            return [(_judged({"text": entry.text()}, entry, context), False)]
        named = entry.is_mapping and entry.get("id") is not None
        kind = type_of(entry, [*plugin_names("rules"), *OWN_TYPES])
        if kind not in OWN_TYPES:
            return [(_checked(kind, entry, context), named)]
        values = _own_keywords(OWN_TYPES[kind], entry, context, ["type"])
        if kind == "judge":
            return [(_judged(values, entry, context), named)]
        judge = values.pop("judge", None) or _default_judge(entry, context)
        rules = read_conduct(values.pop("path"), judge, warn=context.warnings.append, **values)
        return [(_whole(rule, entry, context), True) for rule in rules]


def _table(table: Setting, context: Context) -> Iterator[tuple[Rule, bool, Setting]]:
    """Each row as a rule, which applies where the row matches and no earlier one does."""
    if not ((rows := table.get("rows")) and rows.is_list and rows.raw):
        raise table.at("rows").error(f"a table needs a list of `rows`, such as  {_SAMPLE_ROW}")
    entries = [_row(table, row) for row in rows.items()]
    kinds = {entry.raw["type"] for entry in entries}
    table.allow_only({"type", "rows", *(key for kind in kinds for key in _keywords_of_rule(kind))})
    with table.blamed():
        shared = table.at("when").plain() if table.get("when") else {}
        require_condition(shared)
    name = table.at("id").text() if table.get("id") else "row"
    earlier: list[Condition] = []
    for number, entry in enumerate(entries, 1):
        ((rule, named),) = _rules_of(entry, context)
        if exceptions_in(own := rule.when or {}):
            raise entry.at("when").error("a row's exceptions are the rows above it.")
        if (when := narrowed(shared, own, unless=earlier)) is None:
            why = "the rows above it match all that it does. Move it up, or remove it"
            why = why if narrowed(shared, own) is not None else "no case can meet its `when`"
            raise entry.error(f"this row can never apply: {why}.")
        earlier.append(own)
        rule = replace(rule, id=rule.id if named else f"{name}-{number}", when=when or None)
        yield rule, named, entry


def _row(table: Setting, row: Setting) -> Setting:
    """A row as a rule's whole entry, with those of the table's keys that its type takes."""
    if not row.is_mapping:
        raise row.expected(f"a row, such as  {_SAMPLE_ROW}")
    if "type" in row.raw:
        kind = type_of(row, [*plugin_names("rules"), "judge"])
    else:
        expects = {*row.raw, *table.raw} & {"value", "seed_field"}
        kind = "judge" if "text" in row.raw and not expects else "equals"
    shared = (table.raw.keys() & _keywords_of_rule(kind).keys()) - {"id", "when"}
    merged = PlacedDict()
    for key, source in {**dict.fromkeys(shared, table), **dict.fromkeys(row.raw, row)}.items():
        value = source.child(key)
        merged[key], merged.lines[key] = value.raw, value.line
        if value.written is not None:
            merged.written[key] = value.written
    merged["type"] = kind
    return replace(row, raw=merged)


def _keywords_of_rule(kind: str) -> dict[str, Keyword]:
    return OWN_TYPES.get(kind) or RULE_KEYWORDS | keywords_of(find_plugin("rules", kind))


def _own_keywords(
    keywords: dict[str, Keyword], entry: Setting, context: Context, others: Sequence[str]
) -> dict[str, Any]:
    values = read_keywords(keywords, entry, context, others)
    for key, keyword in keywords.items():
        if keyword.default is REQUIRED and not values.get(key):
            raise entry.error(f"`{key}` is missing.")
    if "confidence" in values:
        word = (entry.child("confidence").written or "").lower()
        values["confidence"] = YES_OR_NO.get(word, values["confidence"])
    return values


def _checked(kind: str, entry: Setting, context: Context) -> Rule:
    factory = find_plugin("rules", kind)
    of_check = keywords_of(factory)
    own = {key: keyword for key, keyword in RULE_KEYWORDS.items() if key not in of_check}
    check = bind(factory, entry, context, others=["type", *own])
    values = _own_keywords(own, entry, context, [k for k in entry.raw if k not in own])
    if not values.get("id") and kind != "python":
        values["id"] = _slug(f"{kind} {RuleTraits.of(check).seed_field or ''}")
    return rule_for(check, **values)


def _judged(values: dict[str, Any], entry: Setting, context: Context) -> Rule:
    values["id"] = values.get("id") or _slug(values["text"]) or "judge"
    return _whole(Rule(**values), entry, context)


def _whole(rule: Rule, entry: Setting, context: Context) -> Rule:
    """A rule in words takes the default judge. Only a harness's may be left with none."""
    if rule.check is None and rule.judge is None and rule.text:
        if (judge := _default_judge(entry, context)) is None:
            return rule
        rule = replace(rule, judge=judge)
    return as_rules([rule])[0]


def _default_judge(entry: Setting, context: Context) -> Any:
    names = context.names("judges")
    if "default" in names:
        return context.named("judges", "default")
    if context.for_harness:
        return None
    choice = f"Choose one with  judge: {names[0]}  or add" if names else "Add"
    raise entry.error(
        f"a rule in words needs a judge. {choice}\n"
        "  judges: {default: {type: openai, base_url: ..., model: ...}}"
    )


def _slug(text: str) -> str:
    return "-".join(re.findall(r"\w+", text.lower())[:6])[:60]
