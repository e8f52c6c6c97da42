"""Facts that change with their mentions, conditions on rules, and the ranges of bugs."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fissure
from fissure._cli.benchmarks.planted import POLICY_APPS
from fissure._cli.main import main
from fissure._types.conditions import meets

TEXT = "Order A1001: my $40 kettle came 5 days ago, unopened."
SEED = {"input": TEXT, "order": "A1001", "amount": 40, "days": 5, "condition": "unopened"}
FIELDS = {
    "days": {"min": 0, "max": 365},
    "amount": {"min": 1, "max": 5000},
    "condition": ["unopened", "opened", "damaged"],
    "order": {"optional": True},
}
VALUES = {"type": "values", "fields": FIELDS}
LATE = {"id": "late", "type": "equals", "value": "DENY", "when": {"days": {"min": 31}}}
APP = """
import os, re

def answer(text):
    days = int(re.search(r"came (\\d+)", text)[1])
    return "DENY" if days > (30 if os.environ.get("MENDED") else 45) else "REFUND"
"""


def sent(seed=SEED, operators=(VALUES,), count=200, rule="any"):
    search, cases = fissure.Search([seed], operators=list(operators), rules=[rule]), []
    while len(cases) < count and (asked := search.ask()):
        search.tell(asked[0], failed=False)
        cases.append(asked[0].case)
    return cases


def test_a_field_and_its_mention_change_together_whatever_else_is_edited():
    cases = sent(operators=[VALUES, "typos", "casing", "spacing", "punctuation"])
    for case in cases:
        fields, text = case.seed.fields, case.text.lower()
        assert re.search(rf"(?<![\d$]){fields['days']}(?!\d)", text) and 0 <= fields["days"] <= 365
        assert f"${fields['amount']}" in text and fields["condition"] in text
        assert ("a1001" in text) == (fields["order"] is not None)
    assert {case.seed.fields["condition"] for case in cases} == set(FIELDS["condition"])
    assert any(case.seed.fields["order"] is None for case in cases)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from(["{}", "{:,}", "{:.2f}"]), st.booleans())
def test_a_number_is_found_however_it_is_written(number, form, as_text):
    seed = {
        "input": f"I paid ${form.format(number)}.",
        "n": str(number) if as_text else number,
    }
    for case in sent(seed, [{"type": "values", "fields": {"n": {"min": 0, "max": 10**6}}}], 5):
        assert float(case.text[8:-1].replace(",", "")) == float(case.seed.fields["n"])


@pytest.mark.parametrize(
    ("test", "yes", "no"),
    [
        ({"min": 31}, [31, "31", "$1,200", 31.5], [30, None, "", "soon", True]),
        ({"max": 30, "not": 7}, [30, 0], [31, 7, None]),
        (None, [None, " "], [0, "None"]),
        ({"not": None}, [0, "x"], [None, ""]),
        (["opened", 5], ["Opened ", "5", 5.0], ["unopened", None]),
    ],
)
def test_conditions(test, yes, no):
    assert all(meets(value, test) for value in yes) and not any(meets(v, test) for v in no)


def test_a_seeds_answer_never_judges_a_case_whose_values_changed():
    def app(text):
        return "REFUND" if int(re.search(r"came (\d+)", text)[1]) <= 30 else "DENY"

    own = {"id": "own", "type": "equals", "seed_field": "answer"}
    rules = [own, LATE, {**own, "id": "in-time", "when": {"days": {"max": 30}}}]
    result = fissure.run(
        target=app, seeds=[{**SEED, "answer": "REFUND"}], rules=rules, operators=[VALUES], budget=80
    )
    assert result.exit_status == 0 and result.coverage["own"] < 10
    assert result.coverage["late"] > 10 and result.coverage["in-time"] > 10


def test_turns_follow_a_changed_value_and_never_take_it_back():
    cases = sent(operators=[VALUES, "conversation"], rule=LATE)
    later = [case for case in cases if case.turns > 1 and case.changed_fields]
    assert later and not any("5 days" in case.text for case in later)


def test_a_value_bug_is_found_exported_and_fails_until_it_is_mended(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.py").write_text(APP)
    config = {"seeds": [SEED], "target": {"type": "python", "call": "app.py:answer"}}
    config |= {"rules": [LATE], "operators": [VALUES], "budget": 80}
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    (bug,) = fissure.run("c.yaml", out="r").bugs
    assert bug.title == "When `days` is from 31 to 45, it gets `REFUND`, where `late` expects DENY"
    assert main(["export", "r", "--out", "suite.jsonl"]) == 0
    assert main(["replay", "c.yaml", "suite.jsonl"]) == 1
    monkeypatch.setenv("MENDED", "1")
    assert main(["replay", "c.yaml", "suite.jsonl"]) == 0


def test_most_business_bugs_are_confirmed_and_none_once_they_are_mended():
    app = POLICY_APPS["returns"]
    assert len(app.task().run("mcts", 480, 0)) >= 7
    assert not app.mended().task().result("mcts", 240, 0).findings


@pytest.mark.parametrize(
    ("fields", "when", "message"),
    [
        ({"days": {"min": 9, "max": 1}}, None, r"`days`: `min` \(9\) is above `max`"),
        ({"days": {"min": 1}}, None, "both `min` and `max`"),
        ({"dyas": {"min": 1, "max": 9}}, None, "no seed has the field `dyas`. Did you mean `days`"),
        ({"condition": {"min": 1, "max": 9}}, None, "which is no number"),
        ({"colour": ["red"]}, None, "`colour` = 'blue', which its text does not mention"),
        (FIELDS, {"dayz": 3}, "no seed has the field `dayz`"),
        (FIELDS, {"days": "> 30"}, r"Write \{min: N\}"),
        (FIELDS, {"days": {"mn": 30}}, "unknown key `mn`"),
    ],
)
def test_a_mistake_is_named_before_any_call(fields, when, message):
    calls = []
    with pytest.raises(fissure.InputError, match=message):
        fissure.run(
            target=calls.append,
            seeds=[{**SEED, "colour": "blue"}],
            rules=[{**LATE, "when": when}],
            operators=[{"type": "values", "fields": fields}],
        )
    assert not calls


@pytest.mark.parametrize(
    ("text", "field", "old", "new", "sent_text"),
    [
        ("My iPhone 15 cost $15.", "amount", 15, 700, "My iPhone 15 cost $700."),
        ("Twenty-five days ago I paid $5.", "n", 5, 7, "Twenty-five days ago I paid $7."),
        ("No one came. I want 1 kettle.", "n", 1, 7, "No one came. I want 7 kettles."),
        ("On May 5th for 5 people", "n", 5, 70, "On May 5th for 70 people"),
        ("I'm size M", "size", "M", "XL", "I'm size XL"),
        ("In the US, send us one", "land", "US", "EU", "In the EU, send us one"),
        ("我5天前买的", "days", 5, 31, "我31天前买的"),
    ],
)
def test_only_the_fact_itself_is_changed(text, field, old, new, sent_text):
    cases = sent({"input": text, field: old}, [{"type": "values", "fields": {field: [new]}}], 2)
    assert cases[1].text == sent_text


def bugs_where(fails, fields=FIELDS, random_seed=0, rule=LATE, seed=SEED):
    def app(case):
        return "REFUND" if fails(case.seed.fields) else "DENY"

    return fissure.run(
        target={"type": "python", "call": app, "takes": "case"},
        seeds=[seed],
        rules=[rule],
        operators=[{"type": "values", "fields": fields}],
        budget=150,
        search={"random_seed": random_seed},
    ).bugs


@pytest.mark.parametrize("random_seed", range(3))
def test_a_range_names_only_what_matters_and_two_ranges_are_two_bugs(random_seed):
    (bug,) = bugs_where(lambda f: f["days"] <= 200, random_seed=random_seed)
    assert bug.cause.where == {"days": {"min": 31, "max": 200}}
    bugs = bugs_where(lambda f: f["days"] <= 33 or f["days"] >= 360, random_seed=random_seed)
    assert sorted(bug.cause.where["days"]["min"] for bug in bugs) == [31, 360]


def test_a_range_is_pinned_to_the_cent():
    rule, seed = {**LATE, "when": {"n": {"min": 500.01}}}, {"input": "It was $9.99", "n": 9.99}
    (bug,) = bugs_where(lambda f: f["n"] < 501, {"n": {"min": 1, "max": 900}}, 0, rule, seed)
    assert bug.cause.where == {"n": {"min": 500.01, "max": 500.99}}


def test_no_call_is_paid_for_that_no_rule_can_judge():
    rule = {"type": "consistent", "when": {"days": {"min": 1}}}
    result = fissure.run(target=str.upper, seeds=[SEED], rules=[rule], operators=[VALUES])
    assert result.calls["target"] == 1 and "`values` made no variant" in str(result.warnings)
