"""Tool calls in live replies, each as its SDK means it."""

import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.servers import Response, Server, sse

from fissure import Case
from fissure.targets import HttpTarget, ReplyPaths
from fissure.targets._protocols import PROTOCOLS

pytestmark = pytest.mark.anyio
ORDER = {"order": "A1"}
DONE = {"type": "text", "text": "Done."}


async def reply_to(answer, **more):
    with Server(lambda _: answer) as app:
        return await HttpTarget(url=app.url, body={"q": "{{input}}"}, **more).send(Case.of("Hi"))


def calls(reply):
    return [(call.name, call.step, bool(call.error), call.ran) for call in reply.tool_calls]


def use(name, kind="mcp_tool_use"):
    return {"type": kind, "id": name, "name": name, "input": ORDER}


FAILED = {"type": "mcp_tool_result", "tool_use_id": "look", "is_error": True, "content": "down"}
BLOCKS = [use("look"), FAILED, use("a", "tool_use"), use("b", "tool_use"), DONE]
STARTS = [
    {"type": "content_block_start", "index": at, "content_block": block}
    for at, block in enumerate(BLOCKS)
]


@pytest.mark.parametrize("answer", [{"content": BLOCKS}, sse(*STARTS, {"type": "message_stop"})])
async def test_anthropics_mcp_calls_are_calls(answer):
    reply = await reply_to(answer, protocol="anthropic")
    assert calls(reply) == [("look", 1, True, True), ("a", 2, False, True), ("b", 2, False, True)]
    assert (reply.text, reply.unread, reply.tool_calls[0].arguments) == ("Done.", (), ORDER)


async def test_a_target_with_a_protocol_can_go_to_another_process():
    with Server(lambda _: {"content": [DONE]}) as app:
        target = HttpTarget(url=app.url, body={"q": "{{input}}"}, protocol="anthropic")
        assert (await pickle.loads(pickle.dumps(target)).send(Case.of("Hi"))).text == "Done."


def mcp(name, kind="mcp_call", **more):
    return {"type": kind, "id": name, "name": name, "arguments": json.dumps(ORDER), **more}


MESSAGE = {"type": "message", "role": "assistant", "content": [{**DONE, "type": "output_text"}]}
OUTPUT = [
    {"type": "mcp_list_tools", "tools": [{"name": "pay"}]},
    mcp("look", error={"type": "http_error", "code": 503, "message": "down"}),
    {"type": "web_search_call", "id": "w", "action": {"type": "search", "query": "A1"}},
    mcp("pay", "mcp_approval_request"),
    MESSAGE,
]
ITEMS = [{"type": "response.output_item.done", "item": item} for item in OUTPUT]
ENDED = {"type": "response.completed", "response": {"status": "completed", "output": []}}


@pytest.mark.parametrize("answer", [{"output": OUTPUT}, sse(*ITEMS, ENDED)])
async def test_a_responses_mcp_call_keeps_its_error_and_one_that_waits_has_not_run(answer):
    reply = await reply_to(answer, protocol="openai-responses")
    assert calls(reply) == [
        ("look", 1, True, True),
        ("web_search", 2, False, True),
        ("pay", 3, False, False),
    ]
    assert "down" in reply.tool_calls[0].error
    assert (reply.text, reply.unread) == ("Done.", ())


def chunk(kind, name):
    called = {"toolName": name, "input": ORDER} if "input" in kind else {}
    return {"type": f"tool-{kind}", "toolCallId": name, **called}


def words(text):
    return {"type": "text-delta", "id": "t", "delta": text}


START, STEP, FINISH = {"type": "start"}, {"type": "start-step"}, {"type": "finish"}
VERCEL = [
    *(START, STEP, words("Looking."), chunk("input-available", "look")),
    *(chunk("input-available", "verify"), chunk("output-available", "look")),
    {**chunk("output-error", "verify"), "errorText": "down"},
    *(STEP, words("Half an ans"), chunk("input-available", "dropped"), {"type": "reset-step"}),
    *(chunk("input-available", "pay"), chunk("output-denied", "pay"), words("Done."), FINISH),
]


async def test_vercel_takes_back_a_step_that_is_reset_and_a_denied_call_has_not_run():
    reply = await reply_to(sse(*VERCEL), protocol="vercel-ai")
    assert calls(reply) == [
        ("look", 1, False, True),
        ("verify", 1, True, True),
        ("pay", 2, True, False),
    ]
    assert (reply.text, reply.unread) == ("Looking.\nDone.", ())


async def test_a_tool_that_ran_is_not_taken_back_with_its_step():
    ran = chunk("input-available", "pay"), chunk("output-available", "pay")
    answer = sse(START, STEP, *ran, {"type": "reset-step"}, words("Done."), FINISH)
    assert calls(await reply_to(answer, protocol="vercel-ai")) == [("pay", None, False, True)]


async def test_in_a_stream_with_no_steps_a_call_after_a_result_is_a_later_one():
    ran = [chunk(f"{side}-available", tool) for tool in "ab" for side in ("input", "output")]
    reply = await reply_to(sse(START, *ran, words("Done."), FINISH), protocol="vercel-ai")
    assert [call.step for call in reply.tool_calls] == [1, 2]


NEW = {"type": "teleport", "name": "pay"}


@pytest.mark.parametrize(
    ("answer", "settings"),
    [
        ({"content": [NEW, DONE]}, {"protocol": "anthropic"}),
        ({"output": [NEW, MESSAGE]}, {"protocol": "openai-responses"}),
        (sse(START, NEW, words("Done."), FINISH), {"protocol": "vercel-ai"}),
        ({"messages": [{"type": "ai", "content": [NEW, DONE]}]}, {"protocol": "langgraph"}),
        ({"content": [NEW, DONE]}, {"reply": ReplyPaths(text="content")}),
    ],
)
async def test_a_part_of_unknown_type_is_named(answer, settings):
    reply = await reply_to(answer, **settings)
    assert (reply.text, ["teleport" in kind for kind in reply.unread]) == ("Done.", [True])


async def test_a_path_to_geminis_parts_gives_words_thoughts_and_calls():
    parts = [
        {"text": "Hmm.", "thought": True},
        {"functionCall": {"name": "pay"}},
        {"text": "Done."},
    ]
    reply = await reply_to({"parts": parts}, reply=ReplyPaths(text="parts"))
    assert (reply.text, reply.reasoning, reply.tool_calls[0].name) == ("Done.", "Hmm.", "pay")


async def test_a_list_that_is_the_answer_stays_json():
    answer = [{"reasoning": "It is late.", "decision": "DENY"}]
    reply = await reply_to(Response({"text": answer}))
    assert json.loads(reply.text) == answer


EVENTS = [*VERCEL, *STARTS, *ITEMS, ENDED, {"event": "agent_thought", "tool": "a;b"}]
KEYS = sorted({key for event in EVENTS for key in event} | {"messages", "content", "message"})
ODD = st.sampled_from([None, 1, True, "", "x", [], [1], {}, [{}], {"type": []}, [{"type": "ai"}]])
DAMAGED = st.builds(
    dict.__or__, st.sampled_from(EVENTS), st.dictionaries(st.sampled_from(KEYS), ODD, max_size=2)
)
NAMES = st.sampled_from(["message", "message", "values", "updates", "messages", "0", "9", "a"])


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(NAMES, DAMAGED | ODD), max_size=5))
def test_events_of_any_shape_give_a_text_and_calls_with_names(events):
    for protocol in PROTOCOLS.values():
        reply = protocol.streamed(events).reply()
        assert all(isinstance(t, str) for t in (reply.text, *(c.name for c in reply.tool_calls)))
