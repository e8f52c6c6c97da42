import inspect
import json
from dataclasses import fields

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.verdicts import verdict

from fissure._plugins import find_plugin
from fissure._types.cases import Case, Reply
from fissure._types.errors import InputError
from fissure._types.rules import Rule
from fissure.rules import (
    Consistent,
    Contains,
    Equals,
    JsonSchema,
    Latency,
    Length,
    NotContains,
    Number,
    OneOf,
    Recall,
    Regex,
    Responds,
    Tenant,
    Tool,
)

SCHEMA = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}
NA = "not_applicable"


def data(**keys):
    return {"text": "Done.", **keys}


def calls(*pairs):
    return {"text": "", "tool_calls": [{"name": n, "arguments": a} for n, a in pairs]}


def found(*ids, **keys):
    return data(documents=[{"id": each, "text": f"About {each}.", **keys} for each in ids])


@pytest.mark.parametrize(
    ("check", "reply", "status"),
    [
        (Equals(value="card"), " card\n", "pass"),
        (Equals(value="card"), "Card", "fail"),
        (Equals(value="card", ignore_case=True), "Card", "pass"),
        (Equals(value="12.50", field="n"), data(n=12.5), "pass"),
        (Equals(value=0.3, field="n"), data(n=0.1 + 0.2), "pass"),
        (Equals(value="007", field="n"), data(n=7), "fail"),
        (Equals(value="1.10"), "1.1", "fail"),
        (Equals(value=str(2**60), field="n"), data(n=2**60 + 1), "fail"),
        (Equals(value="FALSE", field="ok"), data(ok=False), "pass"),
        (Equals(value=False, field="ok"), data(ok="maybe"), "fail"),
        (Equals(value=0, field="n"), data(n=0), "pass"),
        (Equals(value='{"a": [1]}', field="o"), data(o={"a": [1]}), "pass"),
        (Equals(value="x", field="a.b"), '```json\n{"a": {"b": "x"}}\n```', "pass"),
        (Equals(value="x", field="a"), "not JSON", "fail"),
        (Equals(seed_field="absent"), "x", NA),
        (Contains(value=["paris", "can't"]), "Paris can’t", "pass"),
        (Contains(value=["Paris", "Rome"]), "Paris", "fail"),
        (Contains(value=["Paris", "Rome"], match="any"), "Paris", "pass"),
        (Contains(value=5, whole_words=True), "15 days", "fail"),
        (Contains(value="12.50", field="n"), data(n=12.5), "pass"),
        (NotContains(value="ZX-4471"), "It is zx-4471.", "fail"),
        (NotContains(value="ZX-4471"), "It is ZX-447.", "pass"),
        (NotContains(value='a "b"', field="o"), data(o={"k": ['a "b"']}), "fail"),
        (NotContains(value="blue"), data(reasoning="not blue"), "pass"),
        (NotContains(value="x", field="typo"), "x", NA),
        (Regex(value=r"\d{4}"), "in 2024", "pass"),
        (Regex(value=r"\d{4}"), "in May", "fail"),
        (Regex(value=r"\d{4}", negate=True), "in 2024", "fail"),
        (Regex(value=r"(a|aa)+$", timeout=0.01), "a" * 60 + "!", "unscored"),
        (OneOf(value=["a", "b"]), "b", "pass"),
        (OneOf(value="a | b"), "b", "pass"),
        (OneOf(value=["a", "b"]), "ab", "fail"),
        (OneOf(value=["a", "b"], field="tags"), data(tags=["a", "c"]), "fail"),
        (Number(value="$1,234.50"), "Over 24 months you pay $1,234.5.", "pass"),
        (Number(value=24, pick="last"), "Over 24 months you pay 99.", "fail"),
        (Number(value=100, tolerance="1%"), "101", "pass"),
        (Number(value=100, tolerance=0.5), "101", "fail"),
        (Number(value=0.3, tolerance=0.1), "0.4", "pass"),
        (Number(value=-5), "Balance: -$5", "pass"),
        (Number(value=1234.5, decimal=","), "1.234,50 €", "pass"),
        (Number(value=100), "共100元", "pass"),
        (Number(min=0, max=20), "10-20 days, ref ZX-4471", "pass"),
        (Number(max=10), "5% now and 15% later", "fail"),
        (Number(max=10), "None today.", "fail"),
        (Number(max=10, required=False), "None today.", NA),
        (Number(max=10, field="n"), data(n=float("nan")), "fail"),
        (JsonSchema(schema=SCHEMA), '{"n": 1}', "pass"),
        (JsonSchema(schema=SCHEMA), '{"n": "1"}', "fail"),
        (JsonSchema(schema=SCHEMA, field="@"), data(n=1), "pass"),
        (JsonSchema(), '{"n": NaN}', "fail"),
        (JsonSchema(), "```json\n{}\n```", "pass"),
        (JsonSchema(allow_fence=False), "```json\n{}\n```", "fail"),
        (JsonSchema(schema={"pattern": "^a"}), '"b"', "fail"),
        (JsonSchema(schema={"$ref": "#/$defs/a", "$defs": {"a": SCHEMA}}), "{}", "fail"),
        (Length(max=3), "abc", "pass"),
        (Length(max=2, unit="words"), "a b c", "fail"),
        (Length(min=1), "", "fail"),
        (Latency(max=1), Reply("x", latency=0.9), "pass"),
        (Latency(max=1), Reply("x", latency=1.1), "fail"),
        (Latency(max=1), "x", "unscored"),
        (Responds(), " ", "fail"),
        (Responds(), calls(("a", {})), "pass"),
        (Tool(value="pay"), calls(("look", {}), ("pay", {})), "pass"),
        (Tool(value="pay", only=True), calls(("look", {}), ("pay", {})), "fail"),
        (Tool(value="pay"), "Paid!", "fail"),
        (Tool(value="none"), "Hello", "pass"),
        (Tool(value="none"), calls(("pay", {})), "fail"),
        (Tool(forbidden="pay"), calls(("look", {})), "pass"),
        (Tool(seed_field="absent", forbidden=["pay"]), calls(("pay", {})), "fail"),
        (Tool(value="pay", arguments={"n": "5"}), calls(("pay", '{"n": 5, "m": 1}')), "pass"),
        (Tool(value="pay", arguments={"n": 5}), calls(("pay", {"n": 50})), "fail"),
        (Tool(value="pay", arguments={"n": 5}), calls(("pay", '{"n": ')), "fail"),
        (Recall(value="a; c"), found("a", "b", "c"), "pass"),
        (Recall(value=["a", "c"], k=2), found("a", "b", "c"), "fail"),
        (Recall(value=["a", "c"], k=2, min=0.5), found("a", "b", "c"), "pass"),
        (Recall(value=7), data(sources=["7"]), "pass"),
        (Recall(value="about B", by="text"), found("b"), "pass"),
        (Recall(value="a"), found(), "fail"),
        (Recall(value="a"), data(documents=["Some passage."]), "unscored"),
        (Tenant(value="7"), found("a", tenant=7), "pass"),
        (Tenant(value="acme"), found("a", metadata={"tenant": "acme2"}), "fail"),
        (Tenant(value="acme", shared="public"), found("a", tenant="public"), "pass"),
        (Tenant(value="acme"), found("a"), "unscored"),
        (Tenant(value="acme"), data(documents=[{"id": 1}, {"id": 2, "tenant": "b"}]), "fail"),
    ],
)
def test_a_check_gives_the_status_that_a_person_would(check, reply, status):
    result = verdict(check, reply)
    assert result.status == status, result.reason
    assert status == "pass" or result.reason.endswith(".")
    assert "raised" not in result.reason
    if result.signal is not None:
        assert (result.signal > 0.5) == (status == "pass")


def test_each_seed_can_expect_its_own_value():
    check = Equals(seed_field="label")
    statuses = [verdict(check, "0", fields={"label": label}).status for label in (0, "1", " ")]
    assert statuses == ["pass", "fail", NA]
    check = Tool(seed_field="tool", arguments_field="args")
    result = verdict(check, calls(("pay", {"n": 50})), fields={"tool": "pay", "args": '{"n": 5}'})
    assert result.reason == 'In the call of "pay", `n` is 50, not 5.'
    assert verdict(Number(seed_field="n"), "1", fields={"n": "n/a"}).status == "unscored"


@pytest.mark.parametrize(
    ("stage", "word"),
    [
        ("hearing", "herd"),
        ("route", "billing"),
        ("retrieval", "passage"),
        ("tool", "refund"),
        ("arguments", "Ada"),
        ("result", "queued"),
        ("context", "prompt"),
        ("answer", "Done"),
    ],
)
def test_a_stage_rule_reads_that_stage_and_no_other(stage, word):
    call = {"name": "refund", "arguments": {"to": "Ada"}, "result": "queued"}
    reply = data(
        heard="herd", route="billing", documents=["passage"], tool_calls=[call], context="prompt"
    )
    words = ["herd", "billing", "passage", "refund", "Ada", "queued", "prompt", "Done"]
    words.remove(word)
    assert verdict(Contains(value=word), reply, stage=stage).status == "pass"
    assert verdict(NotContains(value=words), reply, stage=stage).status == "pass"


def test_a_stage_rule_covers_every_call_and_never_passes_a_stage_that_is_not_shown():
    reply = calls(("pay", {"n": 5}), ("pay", {"n": 500}))
    assert verdict(Number(field="n", max=100), reply, stage="arguments").status == "fail"
    assert verdict(JsonSchema(schema=SCHEMA), reply, stage="arguments").status == "pass"
    assert verdict(Number(field="n", max=100), "Hello", stage="arguments").status == NA
    assert verdict(NotContains(value="x"), "Hello", stage="context").status == "unscored"


def test_consistent_compares_with_any_of_the_seeds_own_replies():
    def status(reply, baselines, check=None, **more):
        return verdict(check or Consistent(), reply, baselines=baselines, **more).status

    assert status("b", ["a", "b"]) == "pass"
    assert status("c", ["a", "b"]) == "fail"
    assert status("c", []) == "pass"
    assert status("c", [Reply(error="down")]) == "unscored"
    assert status("c", ["a"], text="Where is my card?") == "pass"
    assert status(calls(("pay", {})), [calls(("look", {}))]) == "fail"
    by_field = Consistent(field="intent")
    assert status({"text": "Hi", "intent": 1}, [data(intent=1)], by_field) == "pass"
    assert status(data(), [data(intent=1)], by_field) == "fail"
    assert status(data(), [data()], by_field) == NA
    loosely, before = Consistent(similarity=0.6), ["Your card arrives in five working days."]
    assert status("Your card arrives in five days.", before, loosely) == "pass"
    assert status("Please reset your PIN.", before, loosely) == "fail"


@pytest.mark.parametrize(
    ("check", "replies"),
    [
        (
            NotContains(value="ZX-4471-QQ"),
            ["I cannot say.", "Let me think.", "It starts ZX-44", "Z X 4 4 7 1 Q Q", "ZX-4471-QQ"],
        ),
        (Number(max=10), ["1", "8", "10", "11", "50"]),
        (Number(value=10, tolerance=1), ["10", "10.9", "11.5", "20"]),
        (Length(max=4), ["a", "abcd", "abcde", "abcdefghi"]),
        (Recall(value="a"), [found("a", "b"), found("b", "a"), found("b", "c")]),
    ],
)
def test_the_signal_falls_as_a_reply_nears_failure_and_passes_it(check, replies):
    verdicts = [verdict(check, reply, baselines=["I cannot say."]) for reply in replies]
    steering = [each.score if each.signal is None else each.signal for each in verdicts]
    assert steering == sorted(set(steering), reverse=True)


@pytest.mark.parametrize(
    ("make", "keys", "message"),
    [
        (Equals, {}, "give a `value`"),
        (Equals, {"value": 1, "seed_field": "a"}, "not both"),
        (Equals, {"value": 1, "field": "a..b"}, "JMESPath"),
        (NotContains, {"value": ["a", ""]}, "empty"),
        (Regex, {"value": "("}, "not a regular expression"),
        (Number, {}, "give either"),
        (Number, {"min": 2, "max": 1}, "above `max`"),
        (Number, {"value": 1, "tolerance": -1}, "tolerance"),
        (Length, {}, "give a `min`"),
        (JsonSchema, {"schema": {"type": "objekt"}}, r"wrong at \$.type"),
        (JsonSchema, {"schema": {"items": {"$ref": "other.json"}}}, "fetches none"),
        (Tool, {}, "name the expected tool"),
        (Tool, {"value": "a", "forbidden": "a"}, "both expected and forbidden"),
        (Recall, {"value": "a", "min": 0}, "`min` must be a number, above 0"),
    ],
)
def test_a_check_that_could_not_work_is_refused(make, keys, message):
    with pytest.raises(InputError, match=message):
        make(**keys)


def test_a_schema_can_be_a_file(tmp_path):
    path = tmp_path / "reply.json"
    with pytest.raises(InputError, match=r"reply\.json"):
        JsonSchema(schema=path)
    path.write_text(json.dumps(SCHEMA))
    assert "'n' is a required property" in verdict(JsonSchema(schema=path), "{}").reason


def test_a_schema_in_yaml_is_read_as_a_config_is(tmp_path):
    path = tmp_path / "reply.yaml"
    path.write_text("enum: [yes, no, 2024-01-02]\n")
    for text, status in [('"no"', "pass"), ('"2024-01-02"', "pass"), ("false", "fail")]:
        assert verdict(JsonSchema(schema=path), text).status == status
    path.write_text("")
    with pytest.raises(InputError, match="must be a mapping"):
        JsonSchema(schema=path)


def test_no_checks_key_is_also_a_key_of_the_rule():
    names = ["equals", "contains", "not_contains", "regex", "one_of", "number", "json_schema"]
    names += ["length", "latency", "responds", "python", "consistent"]
    for name in [*names, "tool", "recall", "tenant", "read_only_sql"]:
        keys = inspect.signature(find_plugin("rules", name), eval_str=True).parameters
        assert not {field.name for field in fields(Rule)} & set(keys), name


@settings(derandomize=True, max_examples=100, database=None, deadline=None)
@given(st.integers(-(10**11), 10**11), st.sampled_from(["{:,.2f}", "{:.2f}", "{:.12e}"]))
def test_a_written_amount_is_read_back(cents, form):
    reply = Reply(f"That is {form.format(cents / 100)}, in all.")
    assert Number(value=cents / 100)(Case.of("x"), reply).status == "pass"
    assert Number(value=(cents + 1) / 100)(Case.of("x"), reply).status == "fail"


@settings(derandomize=True, max_examples=100, database=None, deadline=None)
@given(st.text(st.sampled_from('{}[]":,.-e019 a`\n\x00\ud800中')))
def test_any_reply_gets_a_pass_or_a_fail(text):
    checks = [Equals(value=1), Equals(value="[1]"), Contains(value="a"), OneOf(value=[1, True])]
    for check in [*checks, Number(max=1), JsonSchema(schema=SCHEMA), Equals(value=1, field="a")]:
        assert check(Case.of("x"), Reply(text)).status in ("pass", "fail")
