import pickle
import time
from importlib.util import find_spec

import anyio
import pytest
from support.servers import ChatServer, Response, completion, in_turn, no_quota, throttle

from fissure import CallError, InputError, Message, Price
from fissure._calls.meter import Meter, metered
from fissure._types.errors import EndpointStopped
from fissure.models import LiteLLMModel, OpenAIModel

pytestmark = pytest.mark.anyio
HELLO = [Message("user", "Hello")]


def model_at(server, **more):
    return OpenAIModel(base_url=server.base_url, model="m", **more)


async def test_every_try_is_charged_and_a_wait_hint_is_kept():
    meter = Meter()
    with ChatServer(in_turn(throttle(0.2), completion("Hi", usage=(7, 2)))) as server:
        started = time.monotonic()
        async with metered(meter):
            reply = await model_at(server).complete(HELLO, max_tokens=30)
    assert time.monotonic() - started >= 0.2
    assert (reply.text, len(server.requests)) == ("Hi", 2)
    assert (meter.calls["judge"], meter.tokens, meter.record()["guessed_tokens"]) == (2, 9, 0)


@pytest.mark.parametrize("answer", [no_quota(), throttle(86400), Response("pay", 402)])
async def test_billing_and_long_waits_stop_the_run(answer):
    with ChatServer(lambda _: answer) as server, pytest.raises(EndpointStopped):
        await model_at(server).complete(HELLO)
    assert len(server.requests) == 1


@pytest.mark.parametrize("names_it", [True, False])
@pytest.mark.parametrize("banned", [{"temperature"}, {"logprobs"}, {"temperature", "logprobs"}])
async def test_rejected_wishes_are_dropped_and_only_those(banned, names_it):
    def answer(body):
        if found := sorted(banned & body.keys()):
            return Response({"error": f"no {found[0]}" if names_it else "bad request"}, 400)
        return "fine"

    with ChatServer(answer) as server:
        model = model_at(server)
        for _ in range(3):
            before = len(server.requests)
            reply = await model.complete(HELLO, temperature=0, logprobs=True, max_tokens=9)
            assert reply.text == "fine"
    assert len(server.requests) == before + 1
    wishes = {"temperature", "logprobs", "max_tokens"}
    assert wishes & server.bodies[-1].keys() == wishes - banned


async def test_the_length_cap_survives_under_its_other_name():
    refusal = Response("Unsupported 'max_tokens'. Use 'max_completion_tokens' instead.", 400)
    with ChatServer(lambda body: refusal if "max_tokens" in body else "fine") as server:
        await model_at(server).complete(HELLO, max_tokens=9)
    assert server.bodies[-1]["max_completion_tokens"] == 9


@pytest.mark.parametrize("said", ["bad input", "max_tokens is over the context length"])
async def test_one_bad_prompt_does_not_cost_later_calls_their_wishes(said):
    def answer(body):
        return Response(said, 400) if body["messages"][0]["content"] == "bad" else "fine"

    with ChatServer(answer) as server:
        model = model_at(server)
        with pytest.raises(CallError, match=said):
            await model.complete([Message("user", "bad")], temperature=0, max_tokens=9)
        await model.complete(HELLO, temperature=0, max_tokens=9)
    assert (server.bodies[-1]["temperature"], server.bodies[-1]["max_tokens"]) == (0, 9)


@pytest.mark.parametrize(
    ("content", "text", "reasoning"),
    [
        ("<think>not blue</think>\nred", "red", "not blue"),
        ("not blue</think>red", "red", "not blue"),
        ("<think>not blue", "", "not blue"),
        ('{"quote": "</think>red"}', '{"quote": "</think>red"}', None),
    ],
)
async def test_reasoning_is_kept_apart(content, text, reasoning):
    with ChatServer(lambda _: content) as server:
        reply = await model_at(server).complete(HELLO)
    assert (reply.text, reply.reasoning) == (text, reasoning)


async def test_log_probabilities_come_without_the_sentinel():
    answer = completion("yes", logprobs=[("yes", {"yes": -0.1, "no": -2.4, "x": -9999.0})])
    with ChatServer(lambda _: answer) as server:
        reply = await model_at(server).complete(HELLO, logprobs=True)
    assert [(t.text, t.logprobs) for t in reply.tokens] == [("yes", {"yes": -0.1, "no": -2.4})]


async def test_concurrency_is_bounded_and_connections_are_reused():
    with ChatServer(lambda _: Response(completion("Hi"), delay=0.02)) as server:
        model = model_at(server, concurrency=3)
        async with metered(None), anyio.create_task_group() as tasks:
            for _ in range(12):
                tasks.start_soon(model.complete, HELLO)
    assert server.most_in_flight <= 3
    assert len({request.port for request in server.requests}) == 3


def test_one_model_serves_several_loops_and_other_processes():
    with ChatServer(lambda _: "Hi") as server:
        model = model_at(server)
        for options in ({}, {"use_uvloop": True}, {}):
            assert anyio.run(model.complete, HELLO, backend_options=options).text == "Hi"
        assert anyio.run(pickle.loads(pickle.dumps(model)).complete, HELLO).text == "Hi"


@pytest.mark.skipif(not find_spec("litellm"), reason="needs the litellm extra")
def test_litellm_prices_are_known_or_unknown_but_never_assumed():

    listed = LiteLLMModel(model="openai/gpt-4o-mini").known_price()
    assert (listed.input, listed.output) == pytest.approx((0.15, 0.60))
    assert LiteLLMModel(model="openai/my-own-model").known_price() is None
    assert LiteLLMModel(model="gpt-4o-mini", price=0.01).known_price() == Price(call=0.01)
    with pytest.raises(InputError, match="openai/my-own-model"):
        LiteLLMModel(model="my-own-model")
