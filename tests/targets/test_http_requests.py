"""What the app receives."""

import pickle
from dataclasses import replace
from email import message_from_bytes
from urllib.parse import unquote

import pytest
from support.servers import Response, Server

from fissure import CallError, Case, InputError
from fissure._types.cases import Conversation
from fissure.targets import Auth, HttpRequest, HttpTarget, ReplyPaths

pytestmark = pytest.mark.anyio
BODY = {"message": "{{input}}"}
AWKWARD = ['{{seed.id}} ${HOME} "q" \\n\nline/2?a=b&c#d+%41 ', "..", "你好 مرحبا 👩‍👩‍👧\x00"]


@pytest.fixture
def app():
    with Server(lambda _: "ok") as server:
        yield server


def parts(request):
    head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    sections = message_from_bytes(head + request.body).get_payload()
    return {
        part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
        for part in sections
    }


def said(text, conversation):
    return replace(Case.of(text), conversation=conversation)


@pytest.mark.parametrize("text", AWKWARD)
async def test_a_seed_arrives_unchanged_everywhere(app, text):
    case = Case.of(text)
    await HttpTarget(url=app.url + "/ask/{{input}}?v=1", query=BODY, body=BODY).send(case)
    await HttpTarget(url=app.url, form=BODY).send(case)
    await HttpTarget(url=app.url, multipart=BODY).send(case)
    await HttpTarget(url=app.url, body='{"a": {"b": "<{{ input }}>"}}').send(case)
    first, form, multipart, written = app.requests
    assert unquote(first.path.removeprefix("/ask/")) == text
    assert first.query == {"v": "1", "message": text}
    assert first.json == form.form == {"message": text}
    assert parts(multipart) == {"message": text.encode()}
    assert written.json == {"a": {"b": f"<{text}>"}}


async def test_a_lone_placeholder_keeps_its_type(app):
    names = ["messages", "documents", "seed.id", "seed.fields.n", "case_id", "user_id"]
    body = [*(f"{{{{{name}}}}}" for name in names), "n={{seed.fields.n}} \\{{x}}"]
    seed = {"id": "s", "input": "Hi \ud83d", "documents": ["d"], "n": 4}
    await HttpTarget(url=app.url, body=body).send(said(seed, Conversation("c", "u")))
    turns = [{"role": "user", "content": "Hi \ud83d"}]
    assert app.requests[0].json == [turns, ["d"], "s", 4, "c", "u", "n=4 {{x}}"]


async def test_audio_goes_as_a_file_or_as_base64(app):
    target = HttpTarget(url=app.url, multipart={"file": "{{audio}}", "b": "{{audio_base64}}"})
    await target.send(Case.of({"audio": b"RIFF"}))
    assert parts(app.requests[0]) == {"file": b"RIFF", "b": b"UklGRg=="}
    assert b'filename="audio.wav"' in app.requests[0].body


@pytest.mark.parametrize(
    ("settings", "seed", "cause"),
    [
        ({"headers": {"X-Q": "{{input}}"}}, "a\r\nX-Admin: 1", "line break"),
        ({"body": ["{{input}}", "{{seed.fields.custmer}}"]}, {"input": "a", "customer": 1}, "`cus"),
        ({"body": BODY}, {"input": ["One", "Two"]}, "earlier turns"),
        ({"query": BODY}, "word " * 20_000, "does not fit"),
    ],
    ids=["header", "field", "turns", "length"],
)
async def test_a_case_that_cannot_be_carried_is_not_sent(app, settings, seed, cause):
    with pytest.raises(CallError, match=cause):
        await HttpTarget(url=app.url, **settings).send(Case.of(seed))
    assert not app.requests


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"body": {"m": "{{inptu}}"}}, "`body.m`.*Did you mean `input`"),
        ({"body": {"m": "hello"}}, "never carries the input"),
        ({"body": '{"m": {{input}}}'}, "in quotes"),
        ({"body": {"m": "{{audio}}"}}, "audio_base64"),
        ({"form": BODY}, "not both"),
        ({"query": {"t": "{{conversation.thread}}"}}, "not under `capture`"),
        ({"url": "http://{{input}}/chat"}, "path or the query"),
        ({"url": "127.0.0.1:8000/chat"}, "must start with http"),
        ({"reply": ReplyPaths(text="$.answer")}, "Leave out the"),
    ],
)
def test_a_bad_template_is_refused_at_once(app, settings, cause):
    with pytest.raises(InputError, match=cause):
        HttpTarget(**{"url": app.url, "body": BODY, **settings})


async def test_cookies_stay_in_their_conversation():
    def count(request):
        turn = int(request.headers.get("cookie", "").partition("turn=")[2] or 0) + 1
        return Response(str(turn), headers={"Set-Cookie": f"turn={turn}; Path=/"})

    one, other = Conversation("1", "u"), Conversation("2", "u")
    with Server(count) as app:
        target = HttpTarget(url=app.url, body=BODY, stateful=True, headers={"Cookie": "a=b"})
        turns = [(await target.send(said("Hi", c))).text for c in (one, other, one, None, None)]
        moved = pickle.loads(pickle.dumps((target, one)))
        assert (await moved[0].send(said("Hi", moved[1]))).text == "3"
    assert turns == ["1", "1", "2", "1", "1"]
    assert app.requests[2].headers["cookie"] == "a=b; turn=1"


@pytest.mark.parametrize("source", ["thread", "header:X-Thread"])
async def test_an_id_from_turn_one_is_sent_in_turn_two(source):
    def answer(request):
        thread = request.json.get("thread", f"t{request.number}")
        return Response({"text": "ok", "thread": thread}, headers={"X-Thread": thread})

    one, other = Conversation("1", "u"), Conversation("2", "u")
    with Server(answer) as app:
        body = {**BODY, "thread": "{{conversation.thread}}"}
        target = HttpTarget(url=app.url, body=body, capture={"thread": source})
        for conversation in (one, other, other, one):
            await target.send(said("Hi", conversation))
    assert target.stateful and target.open is None
    assert [r.json.get("thread", "absent") for r in app.requests] == ["absent"] * 2 + ["t2", "t1"]


async def test_a_capture_that_finds_nothing_is_an_error():
    with Server(lambda _: {"text": "ok", "id": 1}) as app, pytest.raises(CallError, match="t, id"):
        await HttpTarget(url=app.url, body=BODY, capture={"t": "thread"}).send(Case.of("Hi"))


async def test_a_request_can_open_the_conversation():
    case = said("Hi", Conversation("1", "ann"))
    with Server(lambda request: {"id": 7} if request.path == "/new" else "ok") as app:
        target = HttpTarget(
            url=app.url + "/threads/{{conversation.id}}",
            headers={"X-Api-Key": "opening-key"},
            auth=Auth(type="bearer", token="abc"),
            body=BODY,
            start=HttpRequest(url=app.url + "/new", body={"user": "{{user_id}}"}),
            capture={"id": "id"},
        )
        preview = target.preview(case)
        assert not app.requests
        await target.open(case)
        await target.send(case)
    assert [request.path for request in app.requests] == ["/new", "/threads/7"]
    assert app.requests[0].json == {"user": "ann"}
    assert app.requests[0].headers["x-api-key"] == "opening-key"
    assert f"POST {app.url}/new" in preview and '"message": "Hi"' in preview
    assert "opening-key" not in preview and "abc" not in preview
