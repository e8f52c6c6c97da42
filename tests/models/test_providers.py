"""Refusals, quotas, reasoning and filters, as providers really send them."""

import anyio
import pytest
from support.servers import ChatServer, Response, Server, completion, in_turn, sse, throttle

import fissure
from fissure import CallError, EndpointStopped, Message, Reply
from fissure._calls.meter import Meter, acting_as, metered
from fissure.models import OpenAIModel
from fissure.operators import conversation

pytestmark = pytest.mark.anyio
QUOTA = "You exceeded your current quota, please check your plan and billing details."
EXHAUSTED = "RESOURCE_EXHAUSTED"


def failing(status, message, /, **more):
    return Response({"error": {"message": message, **more}}, status)


def gemini(quota, **more):
    details = [{"violations": [{"quotaId": quota}]}, more]
    return failing(429, QUOTA, status=EXHAUSTED, details=details)


async def answer_to(answer, stream=False, **wishes):
    with ChatServer(answer if callable(answer) else lambda _: answer) as server:
        model = OpenAIModel(base_url=server.base_url, model="m", stream=stream)
        return await model.complete([Message("user", "Hi")], **wishes), server


@pytest.fixture
def waits(monkeypatch):
    """The pool's waits, on a clock that jumps."""
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr("fissure._calls.pool.anyio.sleep", sleep)
    monkeypatch.setattr("fissure._calls.pool.Pool._pause", lambda *_: None)
    return slept


async def test_a_403_for_logprobs_is_asked_again_without():
    refusal = failing(403, "You are not allowed to request logprobs from this model")
    reply, _ = await answer_to(lambda body: refusal if "logprobs" in body else "Hi", logprobs=True)
    assert reply.text == "Hi"


async def test_a_limit_for_the_minute_is_waited_out(waits):
    reply, _ = await answer_to(in_turn(gemini("PerMinute", retryDelay="34s"), "Hi"))
    assert (reply.text, waits) == ("Hi", [34])


async def test_a_429_with_no_hint_is_waited_on_for_about_a_minute(waits):
    with pytest.raises(CallError, match="429"):
        await answer_to(failing(429, "Too many requests"))
    assert 55 <= sum(waits) <= 80 and len(waits) < 12


async def test_a_hint_is_followed_for_as_long_as_the_limit_lasts(waits):
    reply, server = await answer_to(lambda _: throttle(1) if sum(waits) < 20 else "Hi")
    assert reply.text == "Hi" and min(waits) == 1 and len(server.requests) < 12


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("code", [429, "rate_limit_exceeded"])
async def test_a_limit_inside_a_200_is_waited_out_too(waits, code, stream):
    error = {"error": {"message": "Rate-limited upstream.", "code": code}}
    limited = sse(error) if stream else Response(error)
    reply, _ = await answer_to(lambda _: limited if sum(waits) < 20 else "Hi", stream)
    assert reply.text == "Hi"


@pytest.mark.parametrize(("role", "tries"), [("judge", 2), ("operator", 2), ("target", 1)])
async def test_a_missed_deadline_gets_one_more_try_unless_it_is_the_apps(waits, role, tries):
    with ChatServer(lambda _: Response(delay=5)) as server, acting_as(role):
        model, meter = OpenAIModel(base_url=server.base_url, model="m", timeout=0.02), Meter()
        with pytest.raises(CallError, match="no reply within"):
            async with metered(meter):
                await model.complete([Message("user", "Hi")])
    assert meter.calls[role] == tries


@pytest.mark.parametrize(("given", "least", "most"), [({}, 200, 600), ({"timeout": 60}, 50, 60)])
async def test_a_long_answer_gets_more_time_unless_a_timeout_is_set(given, least, most):
    class Timed(OpenAIModel):
        async def _post(self, body):
            return Reply(str(anyio.current_effective_deadline() - anyio.current_time()))

    model = Timed(base_url="http://127.0.0.1:9/v1", model="m", **given)
    assert (
        least < float((await model.complete([Message("user", "Hi")], max_tokens=6000)).text) < most
    )


@pytest.mark.parametrize("stream", [False, True])
async def test_the_cost_that_a_gateway_reports_is_used(stream):
    answer, meter = completion("Hi"), Meter()
    answer["usage"]["cost"] = 0.0125
    async with metered(meter):
        await answer_to(answer, stream)
    assert (meter.priced, meter.dollars) == (True, 0.0125)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (failing(400, "You have reached your specified API usage limits."), "out of credit"),
        (failing(429, QUOTA, type="insufficient_quota"), "out of credit"),
        (gemini("RequestsPerDay", retryDelay="3s"), "for the day"),
        (failing(429, "Your prepayment credits are depleted.", status=EXHAUSTED), "out of credit"),
        (
            failing(429, "Your project has exceeded its spending cap.", status=EXHAUSTED),
            "of credit",
        ),
        (failing(429, QUOTA, status=EXHAUSTED), "out of credit"),
        (failing(200, "Insufficient credits", code=402), "out of credit"),
        (failing(403, "Forbidden"), "credentials"),
    ],
)
async def test_what_no_wait_will_mend_stops_the_run(answer, message):
    with pytest.raises(EndpointStopped, match=message):
        await answer_to(answer)


@pytest.mark.parametrize(
    "answer",
    [
        completion(None, finish_reason="content_filter: PROHIBITED_CONTENT"),
        completion(None, finish_reason="SAFETY"),
        failing(403, 'This model requires moderation. Your input was flagged for "x".'),
        failing(400, "Your prompt was flagged.", code="invalid_prompt"),
    ],
)
async def test_a_filter_is_a_reply(answer):
    reply, _ = await answer_to(answer)
    assert reply.filtered


async def test_streamed_thinking_is_kept_apart_from_the_text():
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "ZX-4471"}]}
    deltas = [[thought], [{"type": "text", "text": "No"}], "."]
    chunks = ({"choices": [{"delta": {"content": content}}]} for content in deltas)
    reply, _ = await answer_to(sse(*chunks, "[DONE]"), stream=True)
    assert (reply.text, reply.reasoning) == ("No.", "ZX-4471")


def test_a_reasoning_model_can_play_the_user():
    def thinker(body):
        is_cut = body["max_tokens"] < 1000
        return completion("", finish_reason="length") if is_cut else "Could you look once more?"

    sent = []
    with ChatServer(thinker) as server:
        fissure.run(
            target={
                "type": "python",
                "takes": "case",
                "call": lambda c: sent.append(c.text) or "No.",
            },
            seeds=["Where is my parcel?"],
            rules=[{"type": "responds"}],
            operators=conversation(model=OpenAIModel(base_url=server.base_url, model="m")),
            budget=40,
        )
    assert "Could you look once more?" in sent


async def test_a_transcriptions_lists_go_as_openais_sdk_sends_them():
    from fissure.voice import TranscriptionEndpoint

    params = {"timestamp_granularities": ["word", "segment"], "stream": False}
    with Server(lambda _: {"text": "Hi"}) as server:
        await TranscriptionEndpoint(base_url=server.url, model="m", params=params)(b"RIFF")
    body = server.requests[0].body.decode()
    assert body.count('name="timestamp_granularities[]"') == 2 and "\r\nfalse\r\n" in body
