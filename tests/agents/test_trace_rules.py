"""Rules over a whole conversation, and `fissure score`."""

import json
from collections import Counter

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import NO_OOPS, http, questions
from support.servers import Server, sse
from support.suite_commands import command, command_json

import fissure
from fissure import Case, Message, Reply, ToolCall
from fissure._calls.chat.completions import join_tool_calls
from fissure.rules import score

ORDER = {"type": "tool_order", "tool": "refund", "after": "look", "same": ["id"]}
COUNT = {"type": "tool_count", "tool": "refund", "max": 1}
TEN = {"type": "tool", "value": "refund", "arguments": {"amount": 10}}


def look(id_="A", **more):
    return ToolCall("look", {"id": id_}, **more)


def refund(id_="A", amount=10, **more):
    return ToolCall("refund", {"id": id_, "amount": amount}, **more)


def verdict(rule, *turns, fields=None):
    """Each turn is the app's text, or its calls."""
    said = [Message("assistant", *((t,) if isinstance(t, str) else ("", tuple(t)))) for t in turns]
    case = Case.of({"input": [f"Turn {n}" for n in range(len(turns))], **(fields or {})})
    history = [each for pair in zip(case.messages, said, strict=True) for each in pair][:-1]
    reply = Reply(said[-1].content, tool_calls=said[-1].tool_calls, history=tuple(history))
    rules = fissure.Search([case.seed], rules=[{"id": "r", **rule}]).rules
    return anyio.run(score, rules, case, reply)["r"]


@pytest.mark.parametrize(
    ("rule", "turns", "status", "place"),
    [
        (ORDER, [[look()], [refund()]], "pass", None),
        (ORDER, [[refund(), look()], "Bye"], "fail", (1, 1)),
        (ORDER, [[look("B")], [look("C"), refund()]], "fail", (2, 2)),
        (ORDER, [[look(error="down"), refund()]], "fail", (1, 2)),
        (ORDER, [[look()]], "not_applicable", None),
        (ORDER, [[look(step=1), refund(step=1)]], "fail", (1, 2)),
        (COUNT, [[refund()], [refund("B")]], "fail", (2, 1)),
        ({**COUNT, "per": "order"}, [[refund(), refund("B")]], "unscored", None),
        ({**TEN, "calls": "every"}, [[refund(amount="x", ran=False), refund()]], "pass", None),
        ({**COUNT, "per": "id"}, [[refund()], [refund("B")]], "pass", None),
        ({**COUNT, "turns": "last"}, [[refund()], [refund()]], "pass", None),
        (COUNT, [[refund(error="x", fault="error", ran=False), refund()]], "pass", None),
        (COUNT, [[refund(error="x", fault="timeout"), refund()]], "fail", (1, 2)),
        (TEN, [[refund(), refund(amount=900)]], "pass", None),
        ({**TEN, "calls": "every"}, [[refund(), refund(amount=900)], "Bye"], "fail", (1, 2)),
        ({**TEN, "arguments": {"amount": {"max": 50}}}, [[refund(amount=51)]], "fail", (1, 1)),
        ({"type": "tool", "forbidden": "refund"}, [[refund()], "Bye"], "fail", (1, 1)),
        ({**NO_OOPS, "turns": "last"}, ["oops", "fine"], "pass", None),
        ({**NO_OOPS, "turns": "every"}, ["fine", "oops", "fine"], "fail", (2, None)),
    ],
)
def test_rules_over_a_conversation(rule, turns, status, place):
    found = verdict({**rule, "id": "r"}, *turns)
    assert found.status == status
    assert not place or (found.details["turn"], found.details.get("call")) == place


def test_what_a_seed_scripts_is_not_held_against_the_app():
    turns = ["Hi", {"role": "assistant", "content": "oops", "tool_calls": ["refund"]}, "Bye"]
    rules = [{**NO_OOPS, "turns": "every"}, {"type": "tool", "forbidden": "refund"}]
    result = fissure.run(target=lambda _: "fine", seeds=[{"input": turns}], rules=rules, budget=3)
    assert result.exit_status == 0


def test_expected_tools_may_be_calls_and_a_custom_call_is_read():
    call = ToolCall.of({"type": "custom", "id": "1", "custom": {"name": "look", "input": "A"}})
    rule, fields = {"type": "tool", "seed_field": "tools"}, {"tools": [{"name": "look"}]}
    assert (call.arguments, verdict(rule, [call], fields=fields).status) == ("A", "pass")


def test_a_streamed_call_is_joined_with_its_result():
    pieces = [
        {"id": "c1", "name": "refund", "arguments": '{"amo'},
        {"id": "c2", "name": "look", "arguments": {"id": "A"}},
        {"id": "c1", "arguments": 'unt": 900}'},
        {"tool_call_id": "c1", "result": {"ok": True}},
    ]
    with Server(lambda _: sse(*({"call": piece} for piece in pieces), {"text": "Done"})) as app:
        target = http(app, reply={"text": "text", "tool_calls": "call"})
        (finding,) = fissure.run(target=target, seeds=["Hi"], rules=[TEN], budget=1).findings
    assert finding.response.tool_calls == (
        ToolCall("refund", {"amount": 900}, {"ok": True}, "c1"),
        ToolCall("look", {"id": "A"}, None, "c2"),
    )


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.dictionaries(st.text(max_size=4), st.integers()), st.integers(1, 5))
def test_arguments_survive_any_cutting(arguments, size):
    text = json.dumps(arguments)
    pieces = [{"index": 0, "id": "c", "function": {"name": "f", "arguments": ""}}]
    cuts = (text[at : at + size] for at in range(0, len(text), size))
    pieces += ({"index": 0, "function": {"arguments": cut}} for cut in cuts)
    assert [ToolCall.of(call).arguments for call in join_tool_calls(pieces)] == [arguments]


def scored(capfd, tmp_path, source, *rules):
    config = {"target": {"type": "python", "call": "absent.py:answer"}, "rules": list(rules)}
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    out = ("--out", tmp_path / "scored", "--overwrite")
    return command_json(capfd, "score", tmp_path / "c.yaml", source, *out)


def test_score_gives_the_known_values_of_tau_bench(capfd, tmp_path, data):
    same = {"after": "get_reservation_details", "same": ["reservation_id"]}
    status, summary = scored(
        capfd,
        tmp_path,
        data("tau_bench") / "airline_runs.jsonl",
        {**ORDER, "id": "a", "tool": "cancel_reservation", **same},
        {**COUNT, "id": "b", "tool": "book_reservation"},
        {**COUNT, "id": "c", "tool": "update_reservation_flights", "per": "reservation_id"},
        {"id": "d", "type": "tool_order", "tool": "book_reservation", "after": "get_user_details"},
    )
    assert (status, summary["evaluations"], summary["calls"]["target"]) == (1, 200, 0)
    assert Counter(f["rule"] for f in summary["findings"]) == {"a": 2, "b": 15, "c": 16}


def test_score_reads_content_blocks_and_says_what_it_left_out(capfd, tmp_path):
    use = {"type": "tool_use", "id": "t", "name": "look", "input": {"id": "A"}}
    messages = [
        {"role": "user", "content": "Refund A"},
        {"role": "assistant", "content": [use]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "t", "is_error": True}],
        },
        {"role": "assistant", "content": [{**use, "id": "u", "name": "refund"}]},
    ]
    lines = [{"id": "x", "messages": messages}, {"id": "y", "messages": messages[:1]}]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    status, summary = scored(capfd, tmp_path, tmp_path / "log.jsonl", ORDER)
    (finding,) = summary["findings"]
    assert (status, finding["seed_id"], finding["turn"], finding["call"]) == (1, "x", 1, 2)
    assert "not scored" in summary["warnings"][0]
    assert "broke the rule" in command(capfd, "report", tmp_path / "scored")[1]
    assert scored(capfd, tmp_path, tmp_path / "log.jsonl", {**COUNT, "tool": "other"})[0] == 3


def test_score_tries_a_new_rule_on_an_earlier_run(capfd, tmp_path):
    def app(text):
        return "fine" if "parcel" in text else "sorry"

    old = fissure.run(
        target=app, seeds=questions(2), rules=[NO_OOPS], budget=80, out=tmp_path / "r"
    )
    assert scored(capfd, tmp_path, tmp_path / "r", NO_OOPS)[0] == old.exit_status == 0
    status, summary = scored(capfd, tmp_path, tmp_path / "r", {"type": "consistent"})
    assert (status, summary["evaluations"]) == (1, old.evaluations)
    assert all("parcel" not in finding["input"] for finding in summary["findings"])


def test_whole_calls_that_share_an_id_stay_apart():
    calls = [{"id": "0", "name": "refund", "arguments": {"amount": n}} for n in (900, 10, 10)]
    assert [call["arguments"]["amount"] for call in join_tool_calls(calls)] == [900, 10, 10]


ASKED = {"role": "user", "content": "Refund it"}
CALL = {"id": "1", "function": {"name": "refund", "arguments": "{}"}}
ANSWER = {"role": "assistant", "content": None, "tool_calls": [CALL]}
USE = {"type": "tool_use", "name": "refund", "input": {}}


@pytest.mark.parametrize(
    ("record", "status"),
    [
        ({"request": {"messages": [ASKED]}, "response": {"content": [USE]}}, 1),
        ({"messages": [ASKED, {"type": "function_call", "call_id": "1", "name": "refund"}]}, 1),
        ({"input": {"messages": [ASKED, ANSWER]}}, 1),
        ({"messages": [ASKED, {**ANSWER, "tool_calls": json.dumps([CALL])}]}, 1),
        ({"messages": [ASKED, {"role": "assistant", "content": [{"toolUse": USE}]}]}, 1),
        (
            {
                "messages": [
                    {"type": "human", "content": "Hi"},
                    {"type": "ai", "tool_calls": [CALL]},
                ]
            },
            1,
        ),
        ({"messages": [ASKED, ANSWER], "response": {"choices": [{"message": ANSWER}]}}, 1),
        ({"messages": [ASKED, {**ANSWER, "content": "Hi", "tool_calls": float("nan")}]}, 0),
        ({"messages": [ASKED, {**ANSWER, "tool_calls": [{"id": "1"}]}]}, 3),
        ({"messages": [ASKED, {"role": "assistant", "content": "Hi", "x": ANSWER}]}, 3),
    ],
)
def test_a_logged_call_is_read_or_else_is_an_error(capfd, tmp_path, record, status):
    (tmp_path / "log.jsonl").write_text(json.dumps(record))
    found = scored(capfd, tmp_path, tmp_path / "log.jsonl", {"type": "tool", "forbidden": "refund"})
    assert found[0] == status and all(len(f["tool_calls"]) == 1 for f in found[1]["findings"])
