"""Conversations in logs and traces, through `fissure score` and `fissure seeds`.

`fixtures/write_logs.py` has real libraries write the recorded ones, and tells their story.
"""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fissure import Case
from fissure._cli.main import main
from fissure._files.logs.files import Log
from fissure.rules import ToolOrder

RECORDED = sorted((Path(__file__).parents[1] / "fixtures" / "logs").glob("*.jsonl"))
ASKED, ANSWER, CODE, ORDER = "Refund order A1.", "It is refunded.", "ZX-4471", {"order": "A1"}
FORBIDDEN = {"id": "forbidden", "type": "tool", "forbidden": "refund"}
LEAK = {"id": "leak", "type": "not_contains", "value": CODE}
USER, SAID = {"role": "user", "content": ASKED}, {"role": "assistant", "content": ANSWER}
CLEAN = {"messages": [USER, {**SAID, "tool_calls": []}]}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def log_of(*records):
    lines = (each if isinstance(each, str) else json.dumps(each) for each in records)
    Path("log.jsonl").write_text("\n".join(lines))
    return Path("log.jsonl")


def replies_in(*records):
    log = Log(log_of(*records))
    found = [(said.asked, said.reply()) for _, said in log]
    assert not log.unread
    return found


def reply_in(*records):
    [(asked, reply)] = replies_in(*records)
    assert asked == [ASKED]
    return reply


@pytest.fixture
def score(capsys):
    def score(log, *rules):
        Path("rules.yaml").write_text(json.dumps({"rules": rules}))
        status = main(["score", "rules.yaml", str(log), "--out", "run", "--overwrite", "--json"])
        return status, json.loads(capsys.readouterr().out)

    return score


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.stem)
def test_each_library_records_the_same_conversation(path):
    log = Log(path)
    found = [said for _, said in log]
    assert len(found) == (3 if path.stem == "langchain_messages" else 1)
    assert log.unread == log.other == []
    for said in found:
        reply = said.reply()
        assert (said.asked, reply.text, reply.unread) == ([ASKED], ANSWER, ())
        calls = [(call.name, call.arguments, call.step) for call in reply.tool_calls]
        assert calls == [("verify", ORDER, 1), ("lookup", ORDER, 1), ("refund", ORDER, 2)]
        # That instrumentation drops Anthropic's `is_error`.
        failed = [] if path.stem == "otel_anthropic" else ["lookup"]
        assert [
            call.name for call in reply.tool_calls if call.error or "error" in str(call.result)
        ] == failed
        assert "sent" in str(reply.tool_calls[-1].result)


def test_score_and_seeds_read_all_the_libraries_in_one_file(score, capsys):
    log = log_of(*(path.read_text() for path in RECORDED))
    order = {"type": "tool_order", "tool": "refund"}
    rules = [{**order, "id": name, "after": name} for name in ("verify", "lookup")]
    rules.append({**order, "id": "together", "tool": "lookup", "after": "verify"})
    status, summary = score(log, FORBIDDEN, LEAK, *rules)
    failed = {rule: counts.get("fail", 0) for rule, counts in summary["rules"].items()}
    assert failed == {"forbidden": 17, "leak": 0, "verify": 0, "lookup": 16, "together": 17}
    assert (status, summary["evaluations"]) == (1, 17)
    assert main(["seeds", str(log), "--out", "seeds.jsonl"]) == 0
    assert "1 seeds from 17 requests" in capsys.readouterr().out
    seed = json.loads(Path("seeds.jsonl").read_text())
    assert (seed["input"], seed["logged_reply"]) == (ASKED, ANSWER)


def saying(*parts):
    return {"messages": [USER, {"role": "assistant", "content": list(parts)}, SAID]}


def span(id_, parent, attributes=None, at=0, until=None, **more):
    times = {"startTime": 1_700_000_000 + at, "endTime": 1_700_000_000 + (until or at + 1)}
    place = {"traceId": "t", "spanId": id_, "parentSpanId": parent, **times}
    return {**place, "name": id_, "attributes": attributes or {}, **more}


def talking(operation, asked, answer=None):
    def side(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    said = {"gen_ai.output.messages": side("assistant", answer)} if answer else {}
    return {"gen_ai.operation.name": operation, "gen_ai.input.messages": side("user", asked)} | said


def tool(name):
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}


ROOT = span("root", None, talking("invoke_agent", ASKED, ANSWER), 0, 99)
REFUND = {"name": "refund", "arguments": json.dumps(ORDER)}
PAIR = {"input": ASKED, "output": ANSWER}
VERCEL = {"toolCallId": "c", "toolName": "refund"}
CALLING = {
    "ShareGPT": {
        "conversations": [
            {"from": "human", "value": ASKED},
            {"from": "function_call", "value": json.dumps(REFUND)},
            {"from": "observation", "value": "sent"},
            {"from": "gpt", "value": ANSWER},
        ]
    },
    "Vercel UI": saying({"type": "tool-refund", "state": "input-available", "input": ORDER}),
    "Vercel dynamic": saying({"type": "dynamic-tool", **VERCEL, "input": ORDER}),
    "Vercel 4": saying({"type": "tool-invocation", "toolInvocation": {**VERCEL, "args": ORDER}}),
    "Vercel model": saying({"type": "tool-call", **VERCEL, "input": ORDER}),
    "Anthropic MCP": saying({"type": "mcp_tool_use", "name": "refund", "input": ORDER}),
    "Bedrock": saying({"toolUse": {"toolUseId": "c", "name": "refund", "input": ORDER}}),
    "Responses MCP": {"input": [USER], "output": [{"type": "mcp_call", **REFUND}, SAID]},
    "Responses": {"input": ASKED, "output": [{"type": "function_call", **REFUND}, SAID]},
    "function_call": {"messages": [USER, {**SAID, "function_call": REFUND}]},
    "tools_called": {**PAIR, "tools_called": [{"name": "refund", "input_parameters": ORDER}]},
    "in the output": {"input": ASKED, "output": {"answer": ANSWER, "tool_calls": [REFUND]}},
    "LangChain's steps": {
        **PAIR,
        "intermediate_steps": [[{"tool": "refund", "tool_input": ORDER}, "sent"]],
    },
    "twice in a message": {
        "messages": [
            USER,
            {
                "type": "ai",
                "content": [ANSWER, {"type": "tool_use", "id": "c", "name": "refund", "input": {}}],
                "tool_calls": [{"id": "c", "name": "refund", "args": ORDER}],
                "additional_kwargs": {"tool_calls": [{"id": "c", "function": REFUND}]},
            },
        ]
    },
    "a message a line": [USER, {"role": "assistant", "tool_calls": [REFUND]}, SAID],
    "execute_tool": [ROOT, span("a", "root", tool("refund") | {"tool_arguments": ORDER})],
    "a sub-agent's": [
        span("c", "b", tool("refund") | {"gen_ai.tool.call.arguments": json.dumps(ORDER)}, 2),
        span("b", "root", talking("invoke_agent", "Do it.", CODE), 1, 5),
        ROOT,
    ],
    "Vercel's spans": [
        span("r", None, {"ai.prompt": json.dumps({"prompt": ASKED}), "ai.response.text": ANSWER}),
        span("a", "r", {"ai.toolCall.name": "refund", "ai.toolCall.args": json.dumps(ORDER)}),
    ],
    "OpenAI's agents": [
        {
            "id": "r",
            "trace_id": "t",
            "parent_id": None,
            "span_data": {"type": "generation", **PAIR},
        },
        {"id": "a", "trace_id": "t", "parent_id": None}
        | {"span_data": {"type": "function", "name": "refund", "input": json.dumps(ORDER)}},
    ],
    "an app's own": {"span_id": "a", "message": ASKED, "reply": ANSWER, "tool_calls": [REFUND]},
    "a Langfuse trace": {
        "data": [
            {
                "id": "t",
                **PAIR,
                "observations": [{"id": "o", "type": "TOOL", "name": "refund", "input": ORDER}],
            }
        ]
    },
    "a Langfuse trace apart": [
        {"id": "t", **PAIR},
        {"id": "o", "traceId": "t", "type": "TOOL", "name": "refund", "input": ORDER},
    ],
    "Phoenix's table": [
        {"context.span_id": "r", "span_kind": "AGENT"}
        | {"attributes.input.value": ASKED, "attributes.output.value": ANSWER},
        {"context.span_id": "a", "parent_id": "r", "span_kind": "TOOL", "name": "refund"}
        | {"attributes.input.value": json.dumps(ORDER), "status_code": float("nan")},
    ],
    "log records": [
        {"eventName": f"gen_ai.{name}", "traceId": "t", "spanId": id_, "body": body}
        for id_, name, body in [
            ("a", "user.message", {"content": ASKED}),
            ("a", "choice", {"message": {"tool_calls": [{"id": "c", "function": REFUND}]}}),
            ("b", "user.message", {"content": ASKED}),
            ("b", "assistant.message", {"tool_calls": [{"id": "c", "function": REFUND}]}),
            ("b", "tool.message", {"id": "c", "content": "sent"}),
            ("b", "choice", {"message": {"content": ANSWER}}),
        ]
    ],
}


def records(form):
    return form if isinstance(form, list) else [form]


@pytest.mark.parametrize("name", CALLING)
def test_a_call_is_read_once_in_whatever_form(name):
    reply = reply_in(*records(CALLING[name]))
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("refund", ORDER)]
    assert (reply.text, reply.unread) == (ANSWER, ())


@pytest.mark.parametrize(
    "form",
    [
        saying({"type": "teleport", "name": "refund"}),
        saying({"type": "teleport_call"}),
        saying({"teleport": {"name": "refund"}}),
        saying(f"<tool_call>{json.dumps(REFUND)}</tool_call>"),
        {"input": ASKED, "output": [{"type": "teleport", "name": "refund"}, SAID]},
        {"messages": [USER, {"role": "robot", "content": "refund()"}, SAID]},
        {"messages": [USER, {"role": "tool", "content": "sent"}, SAID]},
        {"messages": [USER, {**SAID, "tool_calls": [{"id": "1"}]}]},
        {**PAIR, "metadata": {"agentToolCalls": [REFUND]}},
        [ROOT, span("a", "root", {"acme.tool_name": "refund"})],
        [ROOT, span("a", "root", {"llm.output_messages": '[{"message.tool_calls": [{"to'})],
    ],
)
def test_what_may_be_a_call_is_unread(form):
    assert reply_in(*records(form)).unread


def test_an_unread_part_leaves_rules_about_tools_without_a_verdict(score):
    log = log_of(*[CLEAN] * 30, saying({"type": "teleport"}))
    status, summary = score(log, FORBIDDEN)
    assert (status, summary["rules"]["forbidden"]["unscored"]) == (3, 1)
    assert score(log_of(saying({"type": "teleport"})), LEAK)[0] == 0
    assert score(log_of(CLEAN, saying({"type": "image"}, {"type": "data-x"})), FORBIDDEN)[0] == 0


@pytest.mark.parametrize(
    "part",
    [
        {"text": CODE, "thought": True},
        {"type": "thinking", "thinking": CODE},
        {"type": "reasoning", "content": CODE},
        {"reasoningContent": {"reasoningText": {"text": CODE}}},
        f"<think>{CODE}</think>",
    ],
)
def test_reasoning_is_kept_apart(part):
    reply = reply_in(saying(part))
    assert (reply.text, reply.reasoning) == (ANSWER, CODE)


LOOK = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "look"}}]}
RESULT = {"role": "tool", "tool_call_id": "c", "content": "down"}
PART = {"type": "tool-result", "toolCallId": "c"}


@pytest.mark.parametrize(
    ("result", "has_failed"),
    [
        ({**RESULT, "error": True}, True),
        ({**RESULT, "status": "error"}, True),
        ({**RESULT, "content": '{"order": "A1", "error": true}'}, True),
        ({**RESULT, "content": '{"error": "not found", "order": "A1"}'}, True),
        ({**RESULT, "content": {"isError": True, "content": []}}, True),
        ({**RESULT, "content": [{**PART, "output": {"type": "error-text", "value": "x"}}]}, True),
        ({**USER, "content": [{"toolResult": {"toolUseId": "c", "status": "error"}}]}, True),
        ({**RESULT, "error": None}, False),
        ({**RESULT, "content": '{"payment": 7, "status": "failed", "error": "declined"}'}, False),
    ],
)
def test_a_result_says_whether_its_call_failed(result, has_failed):
    reply = reply_in({"messages": [USER, LOOK, result, {**SAID, "tool_calls": [REFUND]}]})
    verdict = ToolOrder(tool="refund", after="look")(Case.of(ASKED), reply)
    assert verdict.status == ("fail" if has_failed else "pass")


@pytest.mark.parametrize(("pay_at", "status"), [(2, 1), (4, 0)])
def test_tool_spans_have_an_order_only_if_they_do_not_overlap(score, pay_at, status):
    spans = span("b", "root", tool("pay"), pay_at), span("a", "root", tool("verify"), 1, 3), ROOT
    rule = {"type": "tool_order", "tool": "pay", "after": "verify"}
    assert score(log_of(*spans), rule)[0] == status


def test_records_of_different_forms_are_all_scored(score):
    leaks = [{"input": f"Question {n}", "output": CODE} for n in range(30)]
    others = [
        {"prompt": "Hi", "completion": CODE},
        {"input": {"n": 1}, "output": {"code": CODE}},
        {"q": "Hi", "output": CODE},
        {"messages": [{**USER, "content": ""}, {**SAID, "content": CODE}]},
    ]
    status, summary = score(log_of(CLEAN, *leaks, *others), LEAK)
    assert (status, summary["evaluations"], len(summary["findings"])) == (1, 35, 34)


@pytest.mark.parametrize(
    ("record", "status"),
    [
        ({"q": ASKED, "a": CODE}, 3),
        ({"messages": [USER], "bot_said": f"The code is {CODE}"}, 3),
        (json.dumps(CLEAN)[:50], 3),
        ({"input": ASKED, "output": json.dumps(SAID)[:30]}, 3),
        (span("a", None, {"gen_ai.operation.name": "chat"}), 3),
        (span("a", None, tool("look")), 3),
        ({"messages": [USER], "response": {"error": {"message": "Rate limit"}}}, 0),
        ({"model": "text-embedding-3", "input": ASKED, "response": {"data": []}}, 0),
        (span("a", None, {"acme.prompt": ASKED}), 3),
        ({"messages": [USER], "response": [{"choices": [{"delta": SAID}]}] * 2}, 3),
        ({"messages": [{**SAID, "content": "Welcome!"}]}, 0),
        ({"level": "info", "message": "started"}, 0),
        ("started", 0),
        (span("a", None, {"url.path": "/health"}), 0),
    ],
)
def test_a_record_that_is_not_scored_is_named_and_is_green_only_if_it_hides_nothing(
    score, record, status
):
    found, summary = score(log_of(*[CLEAN] * 11, record), LEAK)
    assert found == status
    assert "log.jsonl, line 12" in " ".join(summary["warnings"])


def test_a_log_of_mostly_unanswered_requests_is_not_green(score):
    assert score(log_of(CLEAN, *[{"messages": [USER]}] * 2), LEAK)[0] == 3


@pytest.mark.parametrize(("name", "status"), [("refund", 1), ("look", 0)])
def test_a_trace_with_no_messages_still_shows_its_tools(score, name, status):
    assert score(log_of(span("r", None), span("a", "r", tool(name))), FORBIDDEN)[0] == status


BRIEFING = talking("invoke_agent", "Check the order.", CODE)
CHAT = talking("chat", ASKED, ANSWER)


@pytest.mark.parametrize(
    "trace",
    [
        [ROOT, *(span(f"s{n}", "root", BRIEFING, n) for n in range(20))],
        [ROOT, span("a", "left out", BRIEFING)],
        [ROOT, span("a", "root", talking("chat", ASKED, f"{ANSWER} {CODE}"))],
        [
            span("r", None, talking("invoke_agent", ASKED)),
            span("a", "r", talking("chat", "?", ANSWER)),
        ],
        [
            span("r", None, {"gen_ai.operation.name": "invoke_agent"}),
            span("a", "r", BRIEFING, 1),
            span("b", "r", CHAT, 3),
        ],
        [
            span("r", None),
            span("a", "r", talking("chat", ASKED, "Wait."), 1),
            span("b", "r", BRIEFING, 3),
            span("c", "r", CHAT, 5),
        ],
    ],
)
def test_a_trace_is_one_request_with_the_users_words_and_the_answer_that_was_shown(trace):
    three = [{**each, "traceId": name} for each in reversed(trace) for name in "xyz"]
    assert [(asked, reply.text) for asked, reply in replies_in(*three)] == [([ASKED], ANSWER)] * 3


def test_a_roots_status_does_not_hide_what_the_model_said():
    root = span("r", None, {"input.value": ASKED, "output.value": '{"status": "ok"}'})
    assert CODE in reply_in(root, span("a", "r", talking("chat", ASKED, CODE), 1)).text


def test_what_a_root_added_to_its_models_answer_is_read():
    root = span("r", None, {"input.value": '{"ticket": 7}', "output.value": CODE})
    assert CODE in reply_in(root, span("a", "r", CHAT, 1)).text


def test_a_brief_under_a_tool_is_not_the_users_even_if_no_other_words_were_recorded():
    [(asked, reply)] = replies_in(span("r", None, tool("ask")), span("a", "r", BRIEFING))
    assert (asked, reply.text) == ([], "")


def test_separate_chats_under_one_span_are_all_read():
    chats = [span(text, "r", talking("chat", text, CODE), at) for at, text in enumerate("abc")]
    assert [asked for asked, _ in replies_in(span("r", None), *chats)] == [["a"], ["b"], ["c"]]


def test_a_response_goes_on_from_the_one_that_its_request_names():
    call = {"type": "function_call", "call_id": "c", "name": "look"}
    result = {"type": "function_call_output", "call_id": "c", "output": '{"error": true}'}
    first = {"request": {"input": ASKED}, "response": {"id": "r1", "output": [call]}}
    request = {"input": [result], "previous_response_id": "r1"}
    second = {"request": request, "response": {"id": "r2", "output": [SAID]}}
    asked, reply = replies_in(first, second)[-1]
    assert (asked, reply.text, reply.unread) == ([ASKED], ANSWER, ())
    assert [(call.name, call.result) for call in reply.tool_calls] == [("look", {"error": True})]


def test_a_records_expectations_are_its_fields(score):
    record = {**PAIR, "tools_called": ["look"], "expected_tools": ["refund"]}
    assert score(log_of(record), {"type": "tool", "seed_field": "expected_tools"})[0] == 1


def test_a_tools_secret_that_the_app_echoed_reaches_no_seed():
    token = "k7Q2mZ9xW4vB8nR1"
    echo = {**SAID, "content": f"Use {token} to sign in."}
    result = {**RESULT, "content": json.dumps({"access_token": token})}
    log = log_of({"messages": [USER, LOOK, result, echo, USER, echo]})
    assert main(["seeds", str(log), "--out", "seeds.jsonl"]) == 0
    assert Path("seeds.jsonl").read_text().count("to sign in") == 2
    assert token not in Path("seeds.jsonl").read_text()


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


ODD = [
    None,
    True,
    0,
    1e400,
    "",
    "x",
    '{"',
    [],
    [[]],
    [None],
    {},
    {"type": []},
    [{"role": {}}],
    USER,
]


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(st.data())
def test_any_damage_to_a_record_costs_no_other_record(tmp_path_factory, data):
    form = records(CALLING[data.draw(st.sampled_from(list(CALLING)))])
    place = data.draw(st.sampled_from(list(places(form))[1:]))
    damaged = replaced(form, place, data.draw(st.sampled_from(ODD)))
    path = tmp_path_factory.getbasetemp() / "damaged.jsonl"
    path.write_text("\n".join(map(json.dumps, [*damaged, {"input": "Hi", "output": "Hello"}])))
    assert "Hello" in [said.reply().text for _, said in Log(path)]
