"""The `table` rule: the first row that matches applies, and each row is a rule."""

import re
from itertools import product
from random import Random

import pytest

import fissure
from fissure import Case, InputError, Seed
from fissure._config.load import load_config

EXPENSES = {
    "type": "table",
    "field": "decision",
    "rows": [
        {"id": "ask", "when": {"amount": None}, "value": "ASK"},
        {"id": "alcohol", "when": {"item": ["wine", "beer"]}, "value": "DENY"},
        {"id": "large", "when": {"amount": {"min": 501}}, "value": "MANAGER"},
        {"id": "otherwise", "value": "APPROVE"},
    ],
}
SEEDS = [
    {"input": f"I claim ${amount} for {item}.", "amount": amount, "item": item}
    for amount, item in [(40, "lunch"), (120, "books"), (75, "wine")]
]
AMOUNTS = {"min": 1, "max": 90_000, "optional": True}
VALUES = {"type": "values", "fields": {"amount": AMOUNTS, "item": ["lunch", "books", "wine"]}}


def expenses(limit):
    def app(text):
        if not (amount := re.search(r"\d[\d,]*", text)):
            return '{"decision": "ASK"}'
        is_large = int(amount[0].replace(",", "")) >= limit
        decision = "DENY" if "wine" in text else "MANAGER" if is_large else "APPROVE"
        return f'{{"decision": "{decision}"}}'

    return app


def run(app, tmp_path, table=EXPENSES):
    out = tmp_path / "r.fissure"
    return fissure.run(
        target=app, seeds=SEEDS, rules=[table], operators=[VALUES], budget=150, out=out
    )


def rules_of(tmp_path, entry):
    config = tmp_path / "fissure.yaml"
    config.write_text(f"seeds: [hello]\ntarget: builtins:str\nrules:\n  - {entry}\n")
    return load_config(config).rules()


def test_an_app_that_keeps_the_table_has_no_bug_and_every_row_is_tested(tmp_path):
    result = run(expenses(501), tmp_path)
    assert not result.findings
    assert {rule: counts["pass"] > 0 for rule, counts in result.rules.items()} == dict.fromkeys(
        ["ask", "alcohol", "large", "otherwise"], True
    )


def test_a_slip_at_an_earlier_rows_limit_is_a_bug_of_the_last_row(tmp_path):
    (bug,) = run(expenses(500), tmp_path).bugs
    assert bug.rule == "otherwise"
    assert "`amount` is 500" in bug.title and "`otherwise` expects APPROVE" in bug.title


def test_exactly_the_first_row_that_matches_applies_in_random_tables(tmp_path):
    tests = {
        "null": lambda v: v is None,
        "{not: null}": lambda v: v is not None,
        "2": lambda v: v == 2,
        "[1, 3]": lambda v: v in (1, 3),
        "{not: [1, 2]}": lambda v: v not in (1, 2),
        "{min: 2}": lambda v: v is not None and v >= 2,
        "{max: 2}": lambda v: v is not None and v <= 2,
        "{min: 1, max: 3, not: 2}": lambda v: v is not None and 1 <= v <= 3 and v != 2,
        "[null, {min: 3}]": lambda v: v is None or v >= 3,
    }
    values = [None, 0, 1, 1.5, 2, 2.5, 3, 4]
    cases = [dict(zip("ab", each, strict=True)) for each in product(values, values)]
    rng, refused = Random(0), 0
    for _ in range(120):
        rows = [
            {name: rng.choice([*tests]) for name in rng.sample("ab", rng.randint(1, 2))}
            for _ in range(rng.randint(1, 4))
        ] + [{}]
        firsts = [
            next(n for n, row in enumerate(rows) if all(tests[row[k]](case[k]) for k in row))
            for case in cases
        ]
        written = str([{"when": row, "value": "X"} for row in rows]).replace("'", "")
        entry = f"{{type: table, rows: {written}}}"
        if dead := sorted({*range(len(rows))} - {*firsts}):
            refused += 1
            with pytest.raises(InputError, match=rf"rows\[{dead[0]}\]: this row can never apply"):
                rules_of(tmp_path, entry)
            continue
        rules = rules_of(tmp_path, entry)
        for fields, first in zip(cases, firsts, strict=True):
            case = Case.of(Seed.of({"input": "hello", **fields}))
            assert [n for n, rule in enumerate(rules) if not rule.why_not(case)] == [first], entry
    assert 10 < refused < 100


def test_a_row_may_have_another_check_and_takes_the_tables_keys_that_fit_it(tmp_path):
    first, second = rules_of(
        tmp_path,
        "{type: table, id: fee, field: said, when: {kind: loan}, rows: ["
        "{when: {days: {max: 3}}, type: one_of, value: [A, B]}, {type: responds}]}",
    )
    assert (first.id, first.text) == ("fee-1", 'Field `said` is one of "A" or "B".')
    assert second.id == "fee-2" and second.when["kind"] == "loan"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{type: table, field: x}", "a table needs a list of `rows`"),
        ("{type: table, rows: [DENY]}", r"rows\[0\]: expected a row"),
        ("{type: table, feild: x, rows: [{value: A}]}", "unknown key `feild`.*`field`"),
        ("{type: table, rows: [{value: A, wen: {a: 1}}]}", r"rows\[0\]: unknown key `wen`"),
        ("{type: table, rows: [{when: {a: 1}}]}", r"rows\[0\].*`value`"),
        ("{type: table, rows: [{value: A}, {when: {a: 1}, value: B}]}", "Move it up"),
        ("{type: table, rows: [{id: a, when: {a: 1}, value: A}, {id: a, value: B}]}", "already"),
    ],
)
def test_a_mistake_in_a_table_is_refused_with_its_place(tmp_path, entry, message):
    with pytest.raises(InputError, match=f"line 4.*{message}"):
        rules_of(tmp_path, entry)
