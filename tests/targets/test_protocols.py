"""Protocols by name, polling, and responses that hold no answer.

The LangGraph bodies were recorded from `langgraph dev` (API 0.16.7). The OpenAI and Anthropic ones
are also read by their makers' SDKs here.
"""

import gzip
import json
import ssl
from pathlib import Path

import anyio
import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st
from support.servers import RESET, Response, Server, in_turn

from fissure import CallError, Case, InputError, Usage
from fissure._types.errors import EndpointStopped
from fissure.targets import Auth, HttpTarget, Poll, ReplyPaths, Tls

pytestmark = pytest.mark.anyio
RECORDED = Path(__file__).parents[1] / "fixtures" / "protocols"
PIECES = ["Code ZX", "-4471", ' "ok" é']
TEXT, ARGUMENTS = "".join(PIECES), {"order": "A1"}
SSE, PLAIN, JSON = "text/event-stream", "text/plain; charset=utf-8", "application/json"


def events(*values, named=False):
    def framed(value):
        data = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return (f"event: {value['type']}\n" if named else "") + f"data: {data}\n\n"

    return "".join(map(framed, values))


def coded(*pairs):
    return "".join(f"{code}:{json.dumps(value)}\n" for code, value in pairs)


CALL = {"toolCallId": "c1", "toolName": "lookup"}
VERCEL_4 = coded(
    ("f", {"messageId": "m"}),
    ("g", "Hmm."),
    ("9", {**CALL, "args": ARGUMENTS}),
    ("a", {"toolCallId": "c1", "result": "shipped"}),
    *(("0", piece) for piece in PIECES),
    ("d", {"finishReason": "stop", "usage": {"promptTokens": 5, "completionTokens": 2}}),
)
VERCEL_5 = events(
    {"type": "start"},
    {"type": "reasoning-delta", "id": "r", "delta": "Hmm."},
    {"type": "tool-input-start", **CALL},
    {"type": "tool-input-delta", "toolCallId": "c1", "inputTextDelta": '{"order": "A1"}'},
    {"type": "tool-input-available", **CALL, "input": ARGUMENTS},
    {"type": "tool-output-available", "toolCallId": "c1", "output": "shipped"},
    *({"type": "text-delta", "id": "t", "delta": piece} for piece in PIECES),
    {"type": "finish"},
    "[DONE]",
)
THOUGHT = {"event": "agent_thought", "id": "t", "tool": "lookup"}
THOUGHT["tool_input"] = json.dumps({"lookup": ARGUMENTS})
DIFY_USAGE = {"usage": {"prompt_tokens": 5, "completion_tokens": 2}}
DIFY = "event: ping\n\n" + events(
    {**THOUGHT, "observation": ""},
    {**THOUGHT, "observation": json.dumps({"lookup": "shipped"})},
    *({"event": "agent_message", "answer": piece} for piece in PIECES),
    {"event": "message_end", "metadata": DIFY_USAGE},
)
RESPONSE = {
    "id": "r",
    "object": "response",
    "status": "completed",
    "error": None,
    "output": [
        {"type": "reasoning", "id": "s", "summary": [{"type": "summary_text", "text": "Hmm."}]},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": TEXT}],
        },
        {"type": "function_call", "call_id": "c1", "name": "lookup", "arguments": '{"order":"A1"}'},
    ],
    "usage": {"input_tokens": 5, "output_tokens": 2, "total_tokens": 7},
}
RESPONSES = events(
    {"type": "response.created", "response": {**RESPONSE, "status": "in_progress", "output": []}},
    *({"type": "response.output_text.delta", "delta": piece} for piece in PIECES),
    {"type": "response.output_text.done", "text": TEXT},
    {"type": "response.completed", "response": RESPONSE},
    named=True,
)
USE = {"type": "tool_use", "id": "c1", "name": "lookup", "input": ARGUMENTS}
BLOCKS = [{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": TEXT}, USE]
MESSAGE = {"type": "message", "role": "assistant", "content": BLOCKS, "stop_reason": "tool_use"}
MESSAGE["usage"] = {"input_tokens": 5, "output_tokens": 2}


def block(index, start, kind, key, pieces):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    for piece in pieces:
        yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: piece}}
    yield {"type": "content_block_stop", "index": index}


OPENING = {**MESSAGE, "content": [], "usage": {"input_tokens": 5, "output_tokens": 1}}
ANTHROPIC = events(
    {"type": "message_start", "message": OPENING},
    *block(0, {"type": "thinking", "thinking": ""}, "thinking_delta", "thinking", ["Hmm."]),
    {"type": "ping"},
    *block(1, {"type": "text", "text": ""}, "text_delta", "text", PIECES),
    *block(
        2, {**USE, "input": {}}, "input_json_delta", "partial_json", ["", '{"order"', ': "A1"}']
    ),
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 2}},
    {"type": "message_stop"},
    named=True,
)


def recorded(name):
    return (RECORDED / f"langgraph-{name}").read_bytes().decode()


MODES = ("values", "updates", "messages", "messages-tuple")
ANSWERS = {
    "vercel 4": ("vercel-ai", PLAIN, VERCEL_4),
    "vercel 5": ("vercel-ai", SSE, VERCEL_5),
    "vercel 5 as text": ("vercel-ai", PLAIN, VERCEL_5),
    **{f"langgraph {mode}": ("langgraph", SSE, recorded(f"{mode}.sse")) for mode in MODES},
    "langgraph wait": ("langgraph", JSON, recorded("wait.json")),
    "dify": ("dify", SSE, DIFY),
    "responses": ("openai-responses", JSON, json.dumps(RESPONSE)),
    "responses streamed": ("openai-responses", SSE, RESPONSES),
    "anthropic": ("anthropic", JSON, json.dumps(MESSAGE)),
    "anthropic streamed": ("anthropic", SSE, ANTHROPIC),
}


def sent(kind, body, **more):
    body = body if isinstance(body, str) else json.dumps(body)
    return Response(body.encode(), headers={"Content-Type": kind}, **more)


async def reply_to(answer, **more):
    with Server(answer if callable(answer) else lambda _: answer) as app:
        return await HttpTarget(url=app.url, body={"q": "{{input}}"}, **more).send(Case.of("Hi"))


@pytest.mark.parametrize("name", ANSWERS)
async def test_a_protocol_gives_the_text_and_the_calls_and_no_framing(name):
    protocol, kind, body = ANSWERS[name]
    reply = await reply_to(sent(kind, body), protocol=protocol)
    result = "shipped" if "shipped" in body else None
    assert reply.text == TEXT
    assert [(c.name, c.arguments, c.result) for c in reply.tool_calls] == [
        ("lookup", ARGUMENTS, result)
    ]
    assert reply.reasoning == ("Hmm." if "Hmm." in body else None)
    assert reply.usage == (Usage(5, 2) if '"usage"' in body else None)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sampled_from(list(ANSWERS)), st.lists(st.floats(0, 1), max_size=30), st.booleans())
def test_however_a_stream_is_cut_into_chunks_the_reply_is_the_same(name, places, crlf):
    protocol, kind, body = ANSWERS[name]
    data = (body.replace("\r\n", "\n").replace("\n", "\r\n") if crlf else body).encode()
    cuts = sorted({0, len(data), *(int(place * len(data)) for place in places)})
    chunks = [data[start:end] for start, end in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
    answer = Response(headers={"Content-Type": kind}, chunks=chunks)
    reply = anyio.run(lambda: reply_to(answer, protocol=protocol))
    assert (reply.text, len(reply.tool_calls)) == (TEXT, 1)


def test_the_makers_sdks_read_these_bodies_alike():
    openai, anthropic = pytest.importorskip("openai"), pytest.importorskip("anthropic")
    with Server(lambda _: sent(SSE, ANTHROPIC)) as app:
        client = anthropic.Anthropic(base_url=app.url, api_key="k")
        with client.messages.stream(model="m", max_tokens=9, messages=[]) as stream:
            _, text, call = stream.get_final_message().content
    assert (text.text, call.input) == (TEXT, ARGUMENTS)
    with Server(lambda _: sent(SSE, RESPONSES)) as app:
        client = openai.OpenAI(base_url=app.url, api_key="k")
        *_, last = client.responses.create(model="m", input="Hi", stream=True)
    assert last.response.output_text == TEXT


SAID = [{"recipient_id": "u", "text": "Hello."}, {"image": "a.png"}, {"text": "Bye."}]
SOURCE = {"retriever_resources": [{"document_name": "faq", "content": "Ships daily."}]}
FINISHED = {"status": "succeeded", "outputs": {"text": "Done."}}


@pytest.mark.parametrize(
    ("protocol", "kind", "body", "text"),
    [
        ("rasa", JSON, SAID, "Hello.\nBye."),
        ("rasa", SSE, "".join(f"{json.dumps(each)}\n" for each in SAID), "Hello.\nBye."),
        ("vercel-ai", PLAIN, '0:"ZX"\n0:"-4471"', "ZX-4471"),
        ("vercel-ai", PLAIN, "Only text.", "Only text."),
        ("dify", JSON, {"answer": "Done.", "metadata": SOURCE}, "Done."),
        ("dify", JSON, {"data": FINISHED}, "Done."),
        ("dify", SSE, events({"event": "workflow_finished", "data": FINISHED}), "Done."),
        ("dify", SSE, DIFY + events({"event": "message_replace", "answer": "No."}), "No."),
        ("anthropic", JSON, {"content": [], "stop_reason": "refusal"}, ""),
        (None, SSE, events("Type", ' "yes"', " {}", " 42", "[DONE]"), 'Type "yes" {} 42'),
        (None, SSE, events("Use ", '{"', "a", '":1}', "null"), 'Use {"a":1}null'),
        (None, SSE, events('"A\\n"', '"B"'), "A\nB"),
        (None, SSE, events("connected", {"text": "ZX"}, {"text": "-4"}, "[END]"), "ZX-4"),
        (
            None,
            SSE,
            events("Here:\nZX-4", "\n\nBye") + "event: done\ndata: end\n\n",
            "Here:\nZX-4\n\nBye",
        ),
        ("vercel-ai", PLAIN, coded(("8", ["s" * 30_000]), ("0", "ZX"), ("0", "-4")), "ZX-4"),
        (None, "text/html", "<p>Hello</p>", "<p>Hello</p>"),
        (None, PLAIN, "data: none was found.\nTry again.", "data: none was found.\nTry again."),
    ],
)
async def test_other_forms_of_answer_are_read_exactly(protocol, kind, body, text):
    assert (await reply_to(sent(kind, body), protocol=protocol)).text == text


async def test_a_filter_on_the_events_type_gives_only_the_text():
    paths = ReplyPaths(text="type == 'text-delta' && delta")
    assert (await reply_to(sent(SSE, VERCEL_5), reply=paths)).text == TEXT


async def test_thinking_in_a_list_of_parts_is_kept_apart():
    body = events({"content": BLOCKS[:1]}, {"content": BLOCKS[1:2]})
    reply = await reply_to(sent(SSE, body), reply=ReplyPaths(text="content"))
    assert (reply.text, reply.reasoning) == (TEXT, "Hmm.")


def cut(body, before):
    return body[: body.rindex(before)]


HI = {"text": "Hi"}
PAGE = "<!DOCTYPE html><html><head><title>Sign in</title></head></html>"


@pytest.mark.parametrize(
    ("protocol", "answer", "message"),
    [
        (None, sent(PLAIN, VERCEL_4), "protocol: vercel-ai"),
        (None, sent(SSE, VERCEL_5), "protocol: vercel-ai"),
        (None, sent(PLAIN, events(HI, HI)), "stream: sse"),
        (None, sent(PLAIN, '{"text": "a"}\n{"text": "b"}\n'), "stream: jsonl"),
        (None, sent(JSON, SAID), "protocol: rasa"),
        (None, sent(SSE, events(HI, {"event": "error"})), "stream failed"),
        (None, sent(SSE, events(HI, {"type": "response.failed"})), "stream failed"),
        (None, sent(JSON, {"text": "", "error": "overloaded"}), "overloaded"),
        (None, sent(JSON, {"text": "Queued"}, status=202), "`poll`"),
        (None, sent(JSON, {"id": 1, "status": "queued"}), "`poll`"),
        (None, sent("text/html", PAGE), r"web page \(Sign in\).*`auth`"),
        (None, sent(JSON, "[]"), "no answer"),
        (None, sent(JSON, {"text": []}), "no answer"),
        (None, sent(JSON, {"success": False, "message": "db down", "text": " "}), "db down"),
        (None, sent(PLAIN, '{"error": "rate limited"}'), "rate limited"),
        (None, sent(PLAIN, '{"text":"a"}{"text":"b"}'), "stream: jsonl"),
        (None, sent(SSE, events(HI, "other words")), "both JSON events and bare text"),
        (None, sent(SSE, events("Hi", {"error": "boom"}, "there")), "boom"),
        (None, sent(SSE, events(HI, {"event": "RunError"})), "stream failed"),
        (None, sent(SSE, events(HI, {"status": "error"})), "stream failed"),
        ("rasa", sent(JSON, "[]"), "no answer"),
        ("vercel-ai", sent(PLAIN, coded(("0", "Hi"), ("3", "boom"))), "boom"),
        ("vercel-ai", sent(PLAIN, cut(VERCEL_4, "\nd:") + "\n"), "cut short"),
        ("vercel-ai", sent(SSE, cut(VERCEL_5, 'data: {"type": "finish')), "cut short"),
        ("langgraph", sent(SSE, recorded("failed.sse")), "boom"),
        ("langgraph", sent(JSON, recorded("failed.json")), "boom"),
        ("langgraph", sent(SSE, events(HI)), "finds nothing"),
        ("dify", sent(SSE, cut(DIFY, "data:")), "cut short"),
        ("dify", sent(JSON, {"data": {"status": "failed", "error": "boom"}}), "boom"),
        ("openai-responses", sent(SSE, cut(RESPONSES, "event:")), "cut short"),
        ("openai-responses", sent(JSON, {**RESPONSE, "status": "failed"}), "failed"),
        ("anthropic", sent(SSE, cut(ANTHROPIC, "event:")), "cut short"),
    ],
)
async def test_what_is_not_an_answer_is_an_error_that_says_why(protocol, answer, message):
    with pytest.raises(CallError, match=message):
        await reply_to(answer, protocol=protocol)


def test_an_unknown_protocol_is_refused():
    with pytest.raises(InputError, match="langgraph"):
        HttpTarget(url="http://127.0.0.1:1", body="{{input}}", protocol="langraph")


async def polled(*later, by_location=False, timeout=5, **settings):
    fetch = in_turn(*later)
    receipt = Response({"job": "a/1"}, 202, {"Location": by_location or ""})
    with Server(lambda request: receipt if request.method == "POST" else fetch(request)) as app:
        place = {"url": app.url + "/jobs/{{conversation.id}}", "capture": {"id": "job"}}
        poll = Poll(every=0.01, **settings, **({} if by_location else place))
        more = {"headers": {"X-Team": "t"}, "poll": poll, "timeout": timeout}
        target = HttpTarget(url=app.url, body="{{input}}", **more)
        assert not target.stateful
        return await target.send(Case.of("Hi")), app.requests


async def test_the_input_is_submitted_once_and_the_answer_is_polled_for():
    waiting = {"status": "running", "text": "Working on it"}
    reply, requests = await polled(waiting, Response("", 503), RESET, {"text": None}, HI)
    assert (reply.text, [request.method for request in requests]) == ("Hi", ["POST", *["GET"] * 5])
    assert (requests[-1].path, requests[-1].headers["x-team"]) == ("/jobs/a%2F1", "t")


async def test_half_an_answer_is_not_taken_whatever_the_job_calls_its_state():
    halves = [{"status": "brewing"}, {"done": False}, {"data": {"state": "IN-PROGRESS"}}]
    reply, _ = await polled(*({**each, "text": "H"} for each in halves), {"status": "Done", **HI})
    assert reply.text == "Hi"


async def test_a_sign_in_page_that_mentions_a_content_policy_is_no_guardrail():
    with pytest.raises(EndpointStopped):
        await reply_to(sent("text/html", PAGE + "<a>Content Policy</a>", status=403))


async def test_a_poll_takes_its_own_condition_and_follows_a_location():
    answers = {"text": "H", "done": False}, {"text": "Hi", "done": True}
    reply, requests = await polled(*answers, until="done", by_location="/queue/7")
    assert (reply.text, requests[-1].path) == ("Hi", "/queue/7")


@pytest.mark.parametrize(
    ("later", "settings", "message"),
    [
        ({"status": "queued"}, {"timeout": 0.2}, r"within 0\.2 s.*queued"),
        ({"status": "failed", "text": "x"}, {}, "job failed"),
        ({"phase": 9}, {"failed": "phase == `9`"}, "job failed"),
        (HI, {"by_location": "http://127.0.0.1:1/jobs"}, r"poll\.url"),
    ],
)
async def test_a_job_that_fails_or_never_ends_is_an_error_and_is_not_sent_again(
    later, settings, message
):
    with pytest.raises(CallError, match=message) as raised:
        await polled(later, **settings)
    assert not raised.value.retry


async def test_a_gzip_body_of_two_members_is_read_whole():
    body = gzip.compress(b"Code ") + gzip.compress(b"ZX-4471")
    reply = await reply_to(Response(body, headers={"Content-Encoding": "gzip"}))
    assert reply.text == "Code ZX-4471"


async def test_a_private_authority_leaves_a_public_token_server_trusted(tmp_path, monkeypatch):
    contexts = {}
    for name in ("private", "public"):
        authority, contexts[name] = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.cert_pem.write_to_path(tmp_path / name)
        authority.issue_cert("127.0.0.1").configure_cert(contexts[name])
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "public"))
    with (
        Server(lambda _: {"access_token": "issued-token"}, tls=contexts["public"]) as tokens,
        Server(lambda _: "ok", tls=contexts["private"]) as app,
    ):
        auth = Auth(type="oauth2", token_url=tokens.url, client_id="a", client_secret="b")
        target = HttpTarget(
            url=app.url, body="{{input}}", auth=auth, tls=Tls(ca=tmp_path / "private")
        )
        assert (await target.send(Case.of("Hi"))).text == "ok"


async def test_the_systems_own_list_of_hosts_without_a_proxy_is_honoured(monkeypatch):
    with Server(lambda _: "proxy") as proxy:
        monkeypatch.setattr("urllib.request.getproxies", lambda: {"http": proxy.url})
        monkeypatch.setattr("urllib.request.proxy_bypass", lambda host: "127.0.0.1" in host)
        assert (await reply_to("app")).text == "app"
