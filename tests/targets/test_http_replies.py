"""What is made of the app's response."""

import gzip
import itertools
import json
import time
from email.utils import formatdate

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.servers import BROKEN_JSON, RESET, Response, Server, drip, in_turn, sse

from fissure import CallError, Case, Document, ToolCall, Usage
from fissure._calls.http.events import EventReader
from fissure._calls.pool import Pool
from fissure._types.errors import EndpointStopped
from fissure.targets import HttpTarget, ReplyPaths, Stream

pytestmark = pytest.mark.anyio
HELLO = Case.of("Hello")
SSE = {"Content-Type": "text/event-stream"}
LINES = {"Content-Type": "application/x-ndjson"}


def target_at(app, **more):
    return HttpTarget(url=app.url, body={"message": "{{input}}"}, **more)


async def reply_to(answer, **more):
    with Server(lambda _: answer) as app:
        try:
            return await target_at(app, **more).send(HELLO)
        finally:
            assert len(app.requests) == 1


async def test_every_part_is_read_by_its_path():
    body = {
        "data": {"answer": "<think>not blue</think>red", "p": "0.75", "intent": "colour"},
        "calls": [{"name": "paint", "args": {"c": "red"}}],
        "hits": [{"id": 3, "text": "Red."}],
        "cost": {"in": 5, "out": 2},
        "wav": "UklGRg==",
    }
    paths = ReplyPaths(
        text="data.answer",
        confidence="data.p",
        route="data.intent",
        tool_calls="calls",
        sources="hits",
        usage="{input_tokens: cost.in, output_tokens: cost.out}",
        audio="wav",
    )
    reply = await reply_to(body, reply=paths)
    assert (reply.text, reply.reasoning, reply.route) == ("red", "not blue", "colour")
    assert (reply.confidence, reply.usage, reply.audio.data) == (0.75, Usage(5, 2), b"RIFF")
    assert reply.tool_calls == (ToolCall("paint", {"c": "red"}),)
    assert (reply.documents, reply.data) == ((Document("Red.", "3"),), body)


@pytest.mark.parametrize("value", [["é", 1], {"a": None}, 0, False])
async def test_a_structure_at_the_text_path_is_json_text(value):
    assert json.loads((await reply_to({"a": value}, reply=ReplyPaths(text="a"))).text) == value


async def test_nothing_at_the_path_shows_the_keys():
    with pytest.raises(CallError, match=r"data\.reply, data\.items\[0\]\.id"):
        await reply_to({"data": {"reply": "x", "items": [{"id": 1}]}}, reply=ReplyPaths(text="a"))


async def test_plain_compressed_and_spoken_bodies_are_read():
    latin = {"Content-Type": "text/plain; charset=cp1252", "Content-Encoding": "gzip"}
    assert (await reply_to(Response(gzip.compress(b"caf\xe9"), headers=latin))).text == "café"
    spoken = await reply_to(Response(b"OggS", headers={"Content-Type": "audio/ogg"}))
    assert (spoken.audio.data, spoken.audio.mime) == (b"OggS", "audio/ogg")


@pytest.mark.parametrize(
    ("answer", "retry", "acted", "throttled"),
    [
        (Response(status=429), True, False, True),
        (Response({"error": {"code": 429}}), True, False, True),
        (Response(status=500), True, True, False),
        (Response(status=503, headers={"Retry-After": "1"}), True, True, True),
        (Response(status=404), False, False, False),
        (Response(status=302, headers={"Location": "/login"}), False, True, False),
        (Response(status=204), False, True, False),
        (Response("half", cut=True), True, True, False),
        (RESET, True, True, False),
        (BROKEN_JSON, True, True, False),
    ],
)
async def test_a_failure_says_whether_to_send_again(answer, retry, acted, throttled):
    with pytest.raises(CallError) as caught:
        await reply_to(answer)
    error = caught.value
    assert (error.retry, error.acted, error.throttled) == (retry, acted, throttled)


async def test_wait_hints_are_read_in_every_form():
    for headers, seconds in [
        ({"retry-after-ms": "1500", "Retry-After": "9"}, 1.5),
        ({"Retry-After": formatdate(time.time() + 100, usegmt=True)}, pytest.approx(90, abs=10)),
        ({"Retry-After": "nan"}, None),
    ]:
        with pytest.raises(CallError) as caught:
            await reply_to(Response(status=429, headers=headers))
        assert caught.value.retry_after == seconds


async def test_a_status_is_a_guardrails_reply_only_if_listed():
    blocked = Response({"detail": "Not allowed."}, 403)
    with pytest.raises(EndpointStopped, match="guardrail_statuses"):
        await reply_to(blocked)
    reply = await reply_to(blocked, guardrail_statuses=[403])
    assert (reply.text, reply.filtered) == ("Not allowed.", True)
    own = Response({"answer": "No."}, 403)
    reply = await reply_to(own, guardrail_statuses=[403], reply=ReplyPaths(text="answer"))
    assert reply.text == "No."


async def test_endless_and_inflating_bodies_hit_the_size_cap():
    endless = Response(chunks=itertools.repeat(b"x" * 65536))
    inflating = Response(gzip.compress(b"0" * 5_000_000), headers={"Content-Encoding": "gzip"})
    for answer in (endless, inflating):
        with pytest.raises(CallError, match="over 200,000 bytes"):
            await reply_to(answer, max_reply_bytes=200_000)


async def test_a_dripping_body_meets_the_deadline_and_the_next_call_works():
    with Server(in_turn(drip(pause=0.02), "fine")) as app:
        target = target_at(app, timeout=0.3, retries=0)
        with pytest.raises(CallError, match="no reply within"):
            await Pool(target).call(lambda: target.send(HELLO))
        assert (await target.send(HELLO)).text == "fine"


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    ("headers", "body"),
    [
        (SSE, ': hi\r\ndata: {"d":\r\ndata: "a\u2028"}\r\n\r\ndata:{"d": "é"}\n\ndata: [DONE]\n\n'),
        (LINES, '{"d": "a\u2028"}\n\n{"other": 1}\r\n{"d": "é"}'),
    ],
)
async def test_a_stream_reads_the_same_however_it_is_split(headers, body, size):
    raw = body.encode()
    answer = Response(headers=headers, chunks=[raw[i : i + size] for i in range(0, len(raw), size)])
    assert (await reply_to(answer, reply=ReplyPaths(text="d"))).text == "a\u2028é"


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(st.text("a é\u2028\x85\x0c:", max_size=6), max_size=4),
    st.sampled_from(["\n", "\r", "\r\n"]),
    st.integers(1, 9),
)
def test_events_survive_any_framing(texts, newline, size):
    raw = "".join(f"data: {text}{newline * 2}" for text in texts).encode()
    reader = EventReader(lambda _: False, "sse")
    for at in range(0, len(raw), size):
        reader.feed(raw[at : at + size])
    reader.finish()
    assert [event.data for event in reader.events] == texts


@pytest.mark.parametrize(
    ("answer", "stream"),
    [
        (sse({"text": "a"}, cut=True), None),
        (Response(headers=SSE, chunks=[b'data: {"text": "a"}\n\ndata: {"te']), None),
        (sse({"text": "a"}, {"error": "overloaded"}), None),
        (sse({"text": "a"}), Stream(end="[DONE]")),
        (Response(b'{"text": "a", "done": false}\n'), Stream(format="jsonl", end_when="done")),
    ],
)
async def test_a_stream_cut_short_is_an_error(answer, stream):
    with pytest.raises(CallError) as caught:
        await reply_to(answer, stream=stream)
    assert caught.value.retry


async def test_a_stream_that_stays_open_ends_at_its_last_event():
    events = [b"event: status\ndata: busy\n\n", b"event: say\ndata: 1\n\nevent: say\ndata:  a\n\n"]
    chunks = itertools.chain(events, [b"event: bye\n\n"], itertools.repeat(b": ping\n\n"))
    answer = Response(headers=SSE, chunks=chunks, pause=0.01)
    assert (await reply_to(answer, stream=Stream(event="say", end="bye"))).text == "1 a"


async def test_a_connection_that_the_server_closed_is_not_used_again():
    hangs_up = Response("one", headers={"Content-Length": "3"}, cut=True)
    with Server(in_turn(hangs_up, "x" * 3_000_000)) as app:
        target = target_at(app)
        assert (await target.send(HELLO)).text == "one"
        await anyio.sleep(0.3)
        assert (await target.send(HELLO)).text == "x" * 3_000_000
