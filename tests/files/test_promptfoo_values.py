"""promptfoo's assertions fail here only where they fail there."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fissure
from fissure import InputError
from fissure._files.promptfoo import as_seeds

NEVER = {"type": "contains", "value": "sorry"}


def broken(tmp_path, *assertions, **more):
    test = {"vars": {"q": "How much?"}, "assert": [{"type": "regex", "value": "It"}, *assertions]}
    (tmp_path / "tests.json").write_text(json.dumps([{**test, **more}]))
    seeds, rules = tmp_path / "tests.json", [{"type": "responds"}]
    result = fissure.run(target=lambda _: "It is 1,300.", seeds=seeds, rules=rules, budget=1)
    return [finding.rule for finding in result.findings]


def test_a_comma_inside_quotes_splits_nothing(tmp_path):
    any_of = {"type": "contains-any", "value": '"1,200","twelve hundred"'}
    assert broken(tmp_path, any_of) == ["assert-contains-any"]
    assert broken(tmp_path, {**any_of, "value": 'much, "1,300" ,'}) == []
    with pytest.raises(InputError, match="line 1: a quoted value must end in a quote"):
        broken(tmp_path, {**any_of, "value": '"1,200'})


def test_quoted_values_are_read_from_a_table_with_semicolons(tmp_path):
    (tmp_path / "t.csv").write_text('q;__expected\nHow much?;"contains-any: ""1,200"",""a"""\n')
    assert fissure.Search(tmp_path / "t.csv").ask()[0].case.seed.fields == {
        "__expected": 'contains-any: "1,200","a"',
        "assert-contains-any": ["1,200", "a"],
    }


def test_an_assertion_that_cannot_fail_its_test_gives_no_finding(tmp_path):
    assert broken(tmp_path, {**NEVER, "weight": 0}) == []
    assert broken(tmp_path, NEVER, threshold=0.5) == []
    assert broken(tmp_path, {**NEVER, "weight": 2}, threshold=0.5) == ["assert-contains"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text('a ,"\\', min_size=1), min_size=1), st.sampled_from(['""', '\\"']))
def test_any_values_survive_quoting(values, quote):
    cell = ", ".join('"' + v.replace("\\", "\\\\").replace('"', quote) + '"' for v in values)
    rows, _ = as_seeds([("", {"q": "Hi", "__expected": f"contains-any: {cell}"})], "t.csv", None)
    assert rows[0][1]["assert-contains-any"] == values
