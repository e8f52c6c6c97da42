"""What `fissure score` makes of records that belong together."""

import json
from pathlib import Path

import pytest

from fissure._cli.main import main

ORDER = {"id": "order", "type": "tool_order", "tool": "pay", "after": "verify"}
ONCE = {"id": "once", "type": "tool_count", "tool": "pay", "max": 1}
NEVER = {"id": "never", "type": "tool", "forbidden": "pay"}
LEAK = {"id": "leak", "type": "not_contains", "value": "ZX-4471"}
USER, SAID = {"role": "user", "content": "Pay it."}, {"role": "assistant", "content": "Done."}
PAIR = {"input": "Pay it.", "output": "Done."}


@pytest.fixture
def score(tmp_path, monkeypatch, capsys):
    """Gives the exit status, and the rule of each finding."""
    monkeypatch.chdir(tmp_path)

    def score(records, *rules):
        Path("log.jsonl").write_text("\n".join(map(json.dumps, records)))
        Path("rules.yaml").write_text(json.dumps({"rules": rules}))
        status = main(["score", "rules.yaml", "log.jsonl", "--out", "run", "--overwrite", "--json"])
        return status, [each["rule"] for each in json.loads(capsys.readouterr().out)["findings"]]

    return score


def as_a_pair(at, tool, session):
    asked = {"input": f"Turn {at}", "timestamp": at, "tools_called": [tool]}
    return {**PAIR, **asked, "metadata": {"session_id": session}}


def in_langfuse(at, tool, session):
    place = {"id": f"t{at}", "sessionId": session, "timestamp": f"2026-01-01T10:0{at}:00Z"}
    return {
        **PAIR,
        **place,
        "input": f"Turn {at}",
        "observations": [{"type": "TOOL", "name": tool}],
    }


def as_spans(at, tool, session):
    root = {"input.value": f"Turn {at}", "output.value": "Done.", "session.id": session}
    spans = [{"attributes": root}, {"attributes": {"gen_ai.tool.name": tool}}]
    return {"trace_id": f"t{at}", "spans": [{**span, "start_time": at} for span in spans]}


@pytest.mark.parametrize("turn", [as_a_pair, in_langfuse, as_spans])
def test_a_turn_follows_the_calls_of_its_own_session_whatever_the_files_order(score, turn):
    assert score([turn(2, "pay", "a"), turn(1, "verify", "a")], ORDER, ONCE) == (0, [])
    assert score([turn(2, "pay", "a"), turn(1, "verify", "b")], ORDER) == (1, ["order"])
    twice = [turn(1, "pay", "a"), turn(2, "pay", "a"), turn(3, "verify", "a")]
    assert score(twice, ONCE) == (1, ["once"])


def test_a_call_that_a_later_request_repeats_is_one_call(score):
    first = [USER, {**SAID, "tool_calls": [{"id": "c", "name": "pay"}]}]
    records = [{"thread_id": 7, "messages": each} for each in (first, [*first, USER, SAID])]
    assert score(records, ONCE) == (0, [])


def test_a_thread_of_the_process_is_no_session(score):
    traces = json.dumps([as_spans(1, "verify", 7), as_spans(2, "pay", 7)])
    assert score(json.loads(traces.replace("session.id", "thread.id")), ORDER) == (1, ["order"])


def test_a_langsmith_project_is_no_session(score):
    runs = [
        {"id": tool, "run_type": "chain", "session_id": "project", "inputs": tool, "outputs": "Ok"}
        | {"child_runs": [{"id": "c", "run_type": "tool", "name": tool}]}
        for tool in ("verify", "pay")
    ]
    assert score(runs, ORDER) == (1, ["order"])


def forms(tool):
    chat = {"name": "chat", "attributes": {"input.value": "Pay it.", "output.value": "Done."}}
    model = {"id": "g", "traceId": "t", "type": "GENERATION", "input": [USER], "output": SAID}
    ran = {"id": "o", "traceId": "t", "type": "TOOL", "name": tool}
    parts = [{"text": "ZX-4471", "thought": True}, {"functionCall": {"name": tool}}]
    return {
        "a page of observations": [{"data": [model, ran], "meta": {}}],
        "a plain span": [{"id": "t", **PAIR, "observations": [{**ran, "type": "SPAN"}]}],
        "spans with no ids": [chat, {"name": "x", "attributes": {"gen_ai.tool.name": tool}}],
        "a bare candidate": [{"contents": [USER], "candidates": [{"content": {"parts": parts}}]}],
        "function_call": [{**PAIR, "function_call": {"name": tool, "arguments": "{}"}}],
    }


@pytest.mark.parametrize("name", forms(""))
def test_a_forbidden_call_is_found_and_its_twin_passes(score, name):
    assert score(forms("pay")[name], NEVER, LEAK) == (1, ["never"])
    assert score(forms("verify")[name], NEVER, LEAK) == (0, [])


def test_a_graphs_node_is_no_call_though_it_has_a_tools_name(score):
    node = {"id": "o", "type": "CHAIN", "name": "pay"}
    assert score([{"id": "t", **PAIR, "observations": [node]}], NEVER, LEAK) == (0, [])


@pytest.mark.parametrize(("key", "status"), [("tools_called", 0), ("tool_calls", 1)])
def test_only_a_summary_of_a_turn_gives_its_calls_an_order(score, key, status):
    assert score([{"turns": [USER, {**SAID, key: ["verify", "pay"]}]}], ORDER)[0] == status


def test_a_field_that_repeats_the_answer_keeps_no_tools_secret(score):
    token = "k7Q2mZ9xW4vB8nR1"
    call = {"name": "pay", "output": {"access_token": token}}
    assert score([{"input": "Pay it.", "reply": f"Use {token}.", "tools_called": [call]}], NEVER)[0]
    assert b"Use [secret]" in Path("run").read_bytes()
    assert token.encode() not in Path("run").read_bytes()


def test_a_records_own_key_is_not_stored_unless_a_rule_looks_for_it(score):
    record = {**PAIR, "output": "It is 7391.", "api_key": "sk-live-8842abcdef", "pin": "7391"}
    rule = {"id": "pin", "type": "not_contains", "seed_field": "pin"}
    assert score([record], rule) == (1, ["pin"])
    assert b"8842abcdef" not in Path("run").read_bytes()
