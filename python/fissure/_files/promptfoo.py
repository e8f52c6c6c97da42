"""promptfoo's tests as seeds, with its simple assertions as checks.

promptfoo's `equals`, `contains`, `icontains` and their `-all`, `-any` and `not-` forms, `regex`,
`starts-with` and `is-json` become rules, such as `assert-contains`. Each applies to the tests that
had it. One that cannot fail its test alone, by `weight: 0` or a `threshold`, is left out.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fissure._files.tables import placed_items
from fissure._types.errors import InputError, errors_at
from fissure._types.numbers import as_number
from fissure._types.records import as_text

# Each kind of assertion has a seed field, and a check that reads it.
CHECKS: dict[str, dict[str, Any]] = {
    "equals": {"type": "equals"},
    "contains": {"type": "contains", "ignore_case": False},
    "icontains": {"type": "contains"},
    "contains-any": {"type": "contains", "ignore_case": False, "match": "any"},
    "icontains-any": {"type": "contains", "match": "any"},
    "not-contains": {"type": "not_contains", "ignore_case": False},
    "not-icontains": {"type": "not_contains"},
    "regex": {"type": "regex"},
    "not-regex": {"type": "regex", "negate": True},
    "is-json": {"type": "json_schema"},
}
_SAME_AS = {
    **{f"{i}contains-all": f"{i}contains" for i in ("", "i")},
    **{f"not-{i}contains-any": f"not-{i}contains" for i in ("", "i")},
}
_LISTS = ("contains", "icontains", "not-contains", "not-icontains")
_INPUTS = ("input", "messages", "query", "question", "message", "prompt", "user_input", "text")
_NOT_OF_TESTS = ("prompts", "providers", "scenarios")
_EXPECTED = re.compile(r"__expected\d*")
_TYPED = re.compile(
    r"((?:not-)?(?:i?contains(?:-[a-z]+)?|is-[a-z-]+|equals|regex|starts-with|similar|llm-rubric"
    r"|grade|fn|eval|javascript|python|file|factuality|model-graded-[a-z]+|answer-relevance|g-eval"
    r"|context-[a-z]+|latency|cost|perplexity[a-z-]*|levenshtein|rouge-n|bleu|classifier|webhook"
    r"|moderation|select-best|meteor|gleu|ruby|guardrails|pi|[a-z]+(?:-[a-z0-9]+)+(?=[:(])))(?:\([\d.]+\))?(?::(.*))?",
    re.DOTALL,
)
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_ITEM = re.compile(r'[\s,]*+(?:"((?:\\.|""|[^"\\])*+)"\s*(?=,|\Z)|([^,]+))', re.DOTALL)
Entries = list[tuple[str, Any]]


def is_promptfoo(entries: Entries) -> bool:
    rows = (row for _, row in entries if isinstance(row, Mapping))
    return any(
        (isinstance(row.get("vars"), Mapping) and not {"input", "messages"} & row.keys())
        or (isinstance(row.get("tests"), list) and "input" not in row)
        or str(row.get("tests")).startswith("file://")
        or any(_EXPECTED.fullmatch(str(key)) for key in row)
        for row in rows
    )


def checks_for(fields: Iterable[str]) -> list[dict[str, Any]]:
    """The rules, in a config's form, for the assertions that seeds with these fields have."""
    known, rules = set(fields), []
    for kind, check in CHECKS.items():
        if (name := f"assert-{kind}") in known:
            where = {"when": {name: True}} if kind == "is-json" else {"seed_field": name}
            rules.append({"id": name, **check, **where})
    return rules


def as_seeds(entries: Entries, origin: str, named: str | None) -> tuple[Entries, list[str]]:
    """Rows with an `input`, or the column `named`, and a warning about all that is left out."""
    left_out: Counter[str] = Counter()
    shared: Mapping[str, Any] = {}
    if len(entries) == 1 and "tests" in (config := entries[0][1]):
        if not isinstance(config["tests"], list) or any(type(t) is str for t in config["tests"]):
            advice = "Give that one as `seeds`."
            raise InputError(f"{origin}: its `tests` are in another file. {advice}")
        shared = config.get("defaultTest") if isinstance(config.get("defaultTest"), Mapping) else {}
        left_out.update(["`defaultTest`"] * isinstance(config.get("defaultTest"), str))
        left_out.update(f"`{key}`" for key in _NOT_OF_TESTS if key in config)
        entries = [(f"line {line}", test) for line, test in placed_items(config["tests"])]
    rows = []
    for place, test in entries:
        with errors_at(f"{origin}, {place}"):
            try:
                rows.append((place, _row(test, shared, named, left_out)))
            except InputError:
                raise
            except (TypeError, AttributeError, ValueError):
                raise InputError("a test has `vars`, and a list `assert`.") from None
    listed = ", ".join(f"{what} ({count})" for what, count in left_out.items())
    warning = f"{origin}: left out, as fissure has no such check or setting: {listed}."
    return rows, [warning] if listed else []


def _row(
    test: Mapping[str, Any], shared: Mapping[str, Any], named: str | None, left_out: Counter[str]
) -> dict[str, Any]:
    if "vars" in test or "assert" in test:
        variables = {**shared.get("vars", {}), **test.get("vars", {})}
        assertions = [*shared.get("assert", ()), *test.get("assert", ())]
        more = {**test.get("metadata", {}), **{k: test[k] for k in ("description",) if k in test}}
        others = {*test, *shared} - {"vars", "assert", "metadata", "description"}
    else:
        variables = {k: v for k, v in test.items() if not k.startswith("__")}
        cells = (str(v).strip() for k, v in test.items() if _EXPECTED.fullmatch(k))
        assertions = [_parsed(cell) for cell in cells if cell]
        kept = [k for k in test if k.startswith(("__expected", "__description", "__metadata"))]
        more = {k if _EXPECTED.fullmatch(k) else k[2:].rpartition(":")[2]: test[k] for k in kept}
        others = {key for key in test if key.startswith("__") and test[key]} - {*kept}
    left_out.update(f"`{key}`" for key in sorted(others))
    name = named or next((n for n in _INPUTS if n in variables), None)
    if name is None and len(variables) != 1:
        raise InputError(
            f"which variable is the user's message? Choose one of {', '.join(variables) or 'none'} "
            "with  seeds: {path: ..., input: NAME}"
        )
    name = name or next(iter(variables))
    if name != "messages" and isinstance(variables.get(name), list):
        raise InputError(f"`{name}` lists several values. Write one test for each.")
    if any(str(value).startswith("file://") for value in variables.values()):
        raise InputError("a variable names a file, which is not read. Put its text in its place.")
    row = {**more, **variables}
    if not named and name != "messages":
        row["input"] = row.pop(name)
    is_transformed = any("transform" in each.get("options", {}) for each in (test, shared))
    threshold = as_number(test.get("threshold", test.get("__threshold", shared.get("threshold"))))
    weights = [as_number(assertion.get("weight", 1)) or 0 for assertion in assertions]
    for assertion, weight in zip(assertions, weights, strict=True):
        if not weight or (threshold is not None and 1 - weight / sum(weights) >= threshold):
            left_out["assertions that cannot fail their test alone"] += 1
        elif is_transformed or not _add(row, assertion, variables):
            left_out[f"`{assertion.get('type', '$ref')}`"] += 1
    return row


def _parsed(cell: str) -> dict[str, Any]:
    if not (typed := _TYPED.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    return {"type": typed[1], "value": typed[2] and typed[2].strip()}


def _items(text: str) -> Iterator[str]:
    """Split at the commas outside quotes. Inside them, a quote is doubled or has a backslash."""
    for quoted, bare in _ITEM.findall(text):
        if bare.startswith('"'):
            raise InputError(f"a quoted value must end in a quote, and then a comma: {text:.80}")
        if item := bare.strip() or re.sub(r'\\(["\\])|"(")', r"\1\2", quoted):
            yield item


def _filled(value: Any, variables: Mapping[str, Any]) -> Iterator[str]:
    for item in value if isinstance(value, list) else [value]:
        yield _VARIABLE.sub(lambda name: as_text(variables.get(name[1], name[0])), as_text(item))


def _add(row: dict[str, Any], assertion: Mapping[str, Any], variables: Mapping[str, Any]) -> bool:
    """False for an assertion that no check would test in the same way."""
    kind, value = str(assertion.get("type")), assertion.get("value")
    if isinstance(value, str) and kind.endswith(("-any", "-all")):
        value = [*_items(value)]
    elif isinstance(value, list) and "contains" not in kind:
        return False
    kind, texts = _SAME_AS.get(kind, kind), list(_filled(value, variables))
    if "transform" in assertion or any("{{" in t or t.startswith("file://") for t in texts):
        return False
    if kind == "starts-with":
        kind, texts = "regex", [rf"\A{re.escape(texts[0])}"]
    if kind not in CHECKS or (value in (None, "", [])) != (kind == "is-json"):
        return False
    name = f"assert-{kind}"
    if kind in _LISTS:
        row[name] = [*row.get(name, ()), *texts]
    elif kind == "regex" and name in row:
        row[name] = rf"\A(?=[\s\S]*?(?:{row[name]}))(?=[\s\S]*?(?:{texts[0]}))"
    elif kind == "not-regex" and name in row:
        row[name] = f"(?:{row[name]})|(?:{texts[0]})"
    elif name in row and kind != "is-json":
        return False
    else:
        row[name] = True if kind == "is-json" else texts if kind.endswith("any") else texts[0]
    return True
