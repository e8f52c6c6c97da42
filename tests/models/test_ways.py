"""A provider's ways are learned once for each endpoint."""

import json
from importlib.util import find_spec

import anyio
import pytest
from support.hosted import TOOL, claude, gpt, needs_back, refusal, responses_only
from support.servers import ChatServer, Response, Server, calling, completion, sse

import fissure
from fissure import CallError, Message, Reply
from fissure._calls.meter import Meter, metered
from fissure._calls.pool import complete
from fissure.models import LiteLLMModel, OpenAIModel

pytestmark = pytest.mark.anyio
needs_litellm = pytest.mark.skipif(not find_spec("litellm"), reason="needs the litellm extra")
HELLO = [Message("user", "Hello")]


def model_at(server):
    return OpenAIModel(base_url=server.base_url, model="m")


def caps_in(server):
    return [body.get("max_tokens") or body.get("max_completion_tokens") for body in server.bodies]


def conversation_with(tmp_path, seed=("Where is my parcel?", "And the other?"), **target):
    return fissure.run(
        target={"tools": [TOOL], "api_key": "sk-a-test-key", **target},
        seeds=[{"input": list(seed)}],
        rules=[{"type": "contains", "value": "shipped"}],
        operators=[],
        budget=8,
        out=tmp_path / "run.fissure",
    )


@pytest.mark.parametrize(("thinks", "lessons"), [(0, 4), (600, 5), (5000, 6)])
async def test_one_call_pays_for_the_lessons_of_all_that_use_an_endpoint(thinks, lessons):
    answers = []

    async def ask(model, room):
        reply = await model.complete(HELLO, max_tokens=room, temperature=0, logprobs=room == 1)
        answers.append(reply.text)

    with ChatServer(gpt("yes", thinks)) as server:
        async with metered(Meter()), anyio.create_task_group() as tasks:
            for room in (1, 400, 120) * 5:
                tasks.start_soon(ask, model_at(server), room)
    assert answers == ["yes"] * 15
    assert len(server.requests) == 15 + lessons
    assert all(caps_in(server))


async def test_a_model_that_does_not_think_keeps_the_room_that_was_asked_for():
    with ChatServer(lambda _: completion(" " * 60_000 + "x", finish_reason="length")) as server:
        model = model_at(server)
        for room in (1, 400):
            await model.complete(HELLO, max_tokens=room)
    assert caps_in(server) == [1, 400]


@pytest.mark.parametrize(
    "said",
    [
        "max_tokens is too large: {}. This model supports at most 2048 completion tokens.",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 2048]",
        "This model's maximum context length is 2100 tokens. However, you requested {} tokens "
        "in the completion.",
    ],
)
async def test_a_length_that_is_too_large_is_lowered_and_never_dropped(said):
    def answer(body):
        return refusal(said.format(cap)) if (cap := body["max_tokens"]) > 2048 else "fine"

    with ChatServer(answer) as server:
        assert (await model_at(server).complete(HELLO, max_tokens=8000)).text == "fine"
    assert 2000 <= caps_in(server)[-1] <= 2048


async def test_an_over_long_question_is_one_error_and_teaches_nothing():
    too_long = refusal("prompt is too long: 250000 tokens > 200000 maximum")
    with ChatServer(lambda body: too_long if len(server.requests) == 1 else "fine") as server:
        model = model_at(server)
        with pytest.raises(CallError, match="too long"):
            await model.complete(HELLO, max_tokens=1, temperature=0)
        await model.complete(HELLO, max_tokens=1, temperature=0)
    assert server.bodies[0] == server.bodies[1]


async def test_a_refused_schema_is_left_out_from_then_on():
    no = refusal("This response_format type is unavailable now")
    with ChatServer(lambda body: no if "response_format" in body else "{}") as server:
        model = model_at(server)
        for _ in range(2):
            await complete(model, HELLO, temperature=0, schema={"title": "t", "type": "object"})
    assert [sorted(body.keys() - {"model", "messages"}) for body in server.bodies] == [
        ["response_format", "temperature"],
        *[["temperature"]] * 2,
    ]


async def test_a_model_of_the_users_own_gets_room_to_think():
    class Own:
        model, rooms = "own", []

        async def complete(self, messages, *, max_tokens=None, temperature=None, logprobs=False):
            self.rooms.append(max_tokens)
            return Reply("yes") if max_tokens > 600 else Reply(finish_reason="length")

    own = Own()
    async with metered(Meter()):
        for _ in range(3):
            assert (await complete(own, HELLO, max_tokens=99, schema={"title": "t"})).text == "yes"
    assert len(own.rooms) == 4


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("kind", "model", "key"),
    [
        ("openai", "m", "reasoning_content"),
        ("openai", "m", "reasoning_details"),
        pytest.param(
            "litellm", "deepseek/deepseek-v4-pro", "reasoning_content", marks=needs_litellm
        ),
        pytest.param("litellm", "openrouter/a/m", "reasoning_details", marks=needs_litellm),
    ],
)
def test_reasoning_goes_back_in_a_tool_loop(tmp_path, kind, model, key, stream):
    with ChatServer(needs_back(key)) as server:
        result = conversation_with(
            tmp_path, type=kind, model=model, base_url=server.base_url, stream=stream
        )
    assert (result.outcomes["pass"], len(server.requests)) == (1, 4)


@needs_litellm
@pytest.mark.parametrize("stream", [False, True])
def test_claudes_thinking_blocks_go_back(tmp_path, stream):
    with Server(claude) as server:
        target = {"type": "litellm", "model": "anthropic/claude-sonnet-5", "base_url": server.url}
        result = conversation_with(tmp_path, **target, stream=stream, system="Be kind.")
    assert (result.outcomes["pass"], len(server.requests)) == (1, 4)
    assert not any(b"cache_control" in request.body for request in server.requests)


def test_a_seeds_own_turn_is_given_reasoning_where_every_turn_needs_some(tmp_path):
    def answer(body):
        if all(m.get("reasoning_content") for m in body["messages"] if m["role"] == "assistant"):
            return "It has shipped."
        return refusal("The `reasoning_content` in the thinking mode must be passed back.")

    seed = ["Hi", {"role": "assistant", "content": "Hello"}, "Where is my parcel?"]
    with ChatServer(answer) as server:
        result = conversation_with(
            tmp_path, seed, type="openai", model="m", base_url=server.base_url
        )
    assert (result.outcomes["pass"], len(server.requests)) == (1, 2)


def test_reasoning_stays_back_where_it_is_refused(tmp_path):
    def answer(body):
        if any("reasoning_content" in message for message in body["messages"]):
            return refusal("'messages.1': property 'reasoning_content' is unsupported")
        if body["messages"][-1]["role"] == "tool":
            return "It has shipped."
        reply = calling("look_up", {})
        reply["choices"][0]["message"]["reasoning_content"] = "Hmm."
        return reply

    with ChatServer(answer) as server:
        result = conversation_with(tmp_path, type="openai", model="m", base_url=server.base_url)
    assert (result.outcomes["pass"], len(server.requests)) == (1, 5)


@needs_litellm
def test_tools_that_need_the_responses_api_work_through_litellm_and_else_say_so(tmp_path):
    with Server(responses_only) as server:
        url = f"{server.url}/v1"
        result = conversation_with(tmp_path, type="litellm", model="openai/gpt-5.6", base_url=url)
        assert (result.outcomes["pass"], len(server.requests)) == (1, 5)
        (other := tmp_path / "other").mkdir()
        result = conversation_with(other, type="openai", model="gpt-5.6", base_url=url)
    assert "model: openai/responses/gpt-5.6" in result.reason and len(server.requests) == 6


@needs_litellm
@pytest.mark.parametrize("stream", [False, True])
async def test_a_limit_inside_a_200_is_one_through_litellm_too(stream):
    error = {"error": {"message": "Rate-limited upstream.", "code": 429}}
    with ChatServer(lambda _: sse(error) if stream else Response(error)) as server:
        keys = {"base_url": server.base_url, "api_key": "key", "stream": stream, "retries": 0}
        with pytest.raises(CallError) as caught:
            await LiteLLMModel(model="openai/m", **keys).complete(HELLO)
    assert caught.value.throttled


@needs_litellm
async def test_what_litellm_knows_costs_no_call_and_claude_caches_the_shared_text():
    meter = Meter()
    with Server(claude) as server:
        model = LiteLLMModel(model="anthropic/claude-sonnet-5", base_url=server.url, api_key="key")
        async with metered(meter):
            messages = [Message("system", "The policy. " * 700), *HELLO]
            await model.complete(messages, max_tokens=1, temperature=0, logprobs=True)
    (body,) = (request.json for request in server.requests)
    assert meter.calls.total() == 1 and body["max_tokens"] > 4000
    assert "cache_control" in body["system"][0] and "cache_control" not in json.dumps(
        body["messages"]
    )
    # $2 a million tokens in, a tenth of that from the cache, and $10 out.
    assert meter.dollars == pytest.approx((100 * 2 + 2000 * 0.2 + 50 * 10) / 1e6)
