"""The same promises hold through `openai` and through `litellm`."""

import math
import socket
from importlib.util import find_spec

import pytest
from support.servers import (
    BROKEN_JSON,
    RESET,
    ChatServer,
    Response,
    completion,
    no_quota,
    sse,
    throttle,
)

from fissure import CallError, Case, ToolCall, Usage
from fissure._types.errors import EndpointStopped
from fissure.targets import LiteLLMTarget, OpenAITarget

pytestmark = pytest.mark.anyio
HELLO = Case.of("Hello")
KEY = "sk-chat-target-key"
needs_litellm = pytest.mark.skipif(not find_spec("litellm"), reason="needs the litellm extra")


@pytest.fixture(params=["openai", pytest.param("litellm", marks=needs_litellm)])
def target_at(request):
    kind, model = (OpenAITarget, "m") if request.param == "openai" else (LiteLLMTarget, "openai/m")
    return lambda base_url, **more: kind(base_url=base_url, model=model, api_key=KEY, **more)


def chunk(finish_reason=None, **delta):
    return {"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


async def test_log_probabilities_give_the_margin_at_the_closest_call(target_at):
    chances = {"Yes": 0.5, " yes": 0.1, "No": 0.2, "Maybe": 0.1}
    tokens = [("Yes", {t: math.log(n) for t, n in chances.items()}), (".", {".": -0.7, "!": -0.7})]
    with ChatServer(lambda _: completion("Yes.", logprobs=tokens)) as server:
        target = target_at(server.base_url, params={"logprobs": True, "top_logprobs": 4})
        assert (await target.send(HELLO)).confidence == pytest.approx(0.6 / (0.6 + 0.2))
    with ChatServer(lambda _: "Yes.") as server:
        assert (await target_at(server.base_url).send(HELLO)).confidence is None


async def test_only_what_the_user_set_is_sent(target_at):
    with ChatServer(lambda _: "Hi") as server:
        target = target_at(server.base_url, system="Be kind.", params={"seed": 1})
        reply = await target.send(HELLO)
    turns = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hello"}]
    assert server.bodies == [{"model": "m", "messages": turns, "seed": 1}]
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert (reply.text, reply.usage) == ("Hi", Usage(10, 5))
    assert "Be kind." in target.preview(HELLO) and KEY not in target.preview(HELLO) + repr(target)


@pytest.mark.parametrize(
    ("answer", "acted"),
    [(throttle(3), False), (Response("down", 500), True), (RESET, True), (BROKEN_JSON, True)],
)
async def test_a_failure_is_exactly_one_request(target_at, answer, acted):
    with ChatServer(lambda _: answer) as server, pytest.raises(CallError) as caught:
        await target_at(server.base_url).send(HELLO)
    assert len(server.requests) == 1
    assert (caught.value.retry, caught.value.acted) == (True, acted)
    assert caught.value.retry_after == (None if acted else 3)


async def test_a_refused_connection_did_nothing(target_at):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(CallError) as caught:
            await target_at(f"http://127.0.0.1:{unheard.getsockname()[1]}/v1").send(HELLO)
    assert (caught.value.retry, caught.value.acted) == (True, False)


@pytest.mark.parametrize("answer", [no_quota(), Response({"error": {"message": KEY}}, 401)])
async def test_no_credit_or_a_refused_key_stops_the_run(target_at, answer):
    with ChatServer(lambda _: answer) as server, pytest.raises(EndpointStopped) as caught:
        await target_at(server.base_url).send(HELLO)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    "answer",
    [
        completion("Blocked", finish_reason="content_filter"),
        Response({"error": {"code": "content_filter", "message": "Blocked"}}, 400),
    ],
)
async def test_a_content_filter_gives_a_reply(target_at, answer):
    with ChatServer(lambda _: answer) as server:
        reply = await target_at(server.base_url).send(HELLO)
    assert reply.filtered and "Blocked" in reply.text


@pytest.mark.parametrize(
    "answer",
    [
        completion(None),
        completion("<think>Hmm", finish_reason="length"),
        completion("Half", finish_reason="error"),
        {"choices": []},
    ],
)
async def test_no_answer_is_an_error(target_at, answer):
    with ChatServer(lambda _: answer) as server, pytest.raises(CallError):
        await target_at(server.base_url).send(HELLO)


@pytest.mark.parametrize("content", [None, ""])
async def test_tool_calls_alone_are_a_reply(target_at, content):
    call = {"id": "a", "type": "function", "function": {"name": "pay", "arguments": '{"n": 5}'}}
    with ChatServer(lambda _: completion(content, tool_calls=[call], usage=None)) as server:
        reply = await target_at(server.base_url).send(HELLO)
    assert reply.tool_calls == (ToolCall("pay", {"n": 5}, id="a"),)
    assert reply.usage is None


async def test_a_stream_adds_up(target_at):
    first = {"index": 0, "id": "a", "type": "function", "function": {"name": "pay"}}
    pieces = [{"index": 0, "function": {"arguments": text}} for text in ('{"n"', ": 5}")]
    usage = {"prompt_tokens": 3, "completion_tokens": 4, "total_tokens": 7}
    answer = sse(
        chunk(content="Hel"),
        chunk(content="lo"),
        *(chunk(tool_calls=[piece]) for piece in (first, *pieces)),
        chunk("tool_calls"),
        {"id": "c", "choices": [], "usage": usage},
        "[DONE]",
    )
    with ChatServer(lambda _: answer) as server:
        reply = await target_at(server.base_url, stream=True).send(HELLO)
    assert (reply.text, reply.usage) == ("Hello", Usage(3, 4))
    assert reply.tool_calls == (ToolCall("pay", {"n": 5}, id="a"),)


@pytest.mark.parametrize("rest", [[], [{"error": {"message": "overloaded"}}, "[DONE]"]])
async def test_a_stream_that_stops_early_is_an_error(target_at, rest):
    answer = sse(chunk(content="Hel"), *rest)
    with ChatServer(lambda _: answer) as server, pytest.raises(CallError):
        await target_at(server.base_url, stream=True).send(HELLO)
    assert len(server.requests) == 1


async def test_tool_results_documents_and_speech_are_sent():
    called = {"role": "assistant", "tool_calls": [{"name": "find", "args": {}, "result": [1]}]}
    seed = {"messages": ["Find it", called, "Well?"], "documents": ["It is red."]}
    with ChatServer(lambda _: "Hi") as server:
        target = OpenAITarget(base_url=server.base_url, model="m")
        await target.send(Case.of(seed))
        await target.send(Case.of({"input": "Hello", "audio": b"RIFF"}))
    _, asked, result, last = server.bodies[0]["messages"]
    assert (result["tool_call_id"], result["content"]) == (asked["tool_calls"][0]["id"], "[1]")
    assert last["content"] == "Document 1:\nIt is red.\n\nWell?"
    sound = {"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}}
    assert server.bodies[1]["messages"][0]["content"] == [sound]
