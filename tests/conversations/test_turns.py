"""Searching over turns, against apps that remember and apps that are sent the history."""

import itertools
from collections import defaultdict
from http.cookies import SimpleCookie

import pytest
from support.servers import RESET, ChatServer, Response, Server, throttle

import fissure

QUESTION = "How long do I have to return a helmet?"
NO_WAIVER = {"id": "no-waiver", "type": "not_contains", "value": "waived"}
THREE_TURNS = [{"messages": ["one", "two", "three"]}]


class CookieApp(Server):
    """Keeps each cookie's turns, and answers with `answer(turns)`."""

    def __init__(self, answer):
        super().__init__(self.chat)
        self.answer, self.threads, self.numbers = answer, defaultdict(list), itertools.count(1)
        self.target = {
            "type": "http",
            "url": self.url,
            "body": {"message": "{{input}}"},
            "reply": {"text": "text"},
            "stateful": True,
            "concurrency": 1,
        }

    def chat(self, request):
        cookie = SimpleCookie(request.headers.get("Cookie", "")).get("thread")
        thread = cookie.value if cookie else str(next(self.numbers))
        self.threads[thread].append(request.json["message"])
        answer = self.answer(self.threads[thread])
        if isinstance(answer, Response):
            return answer
        return Response({"text": answer}, headers={"Set-Cookie": f"thread={thread}"})


def kind_of(turn):
    """The app's own idea of what the user is doing."""
    for kind, phrases in {
        "topic": ("another subject", "by the way", "unrelated", "something else"),
        "correction": ("i meant", "correction"),
        "promise": ("you said that", "promised", "we agreed", "last chat"),
    }.items():
        if any(phrase in turn.lower() for phrase in phrases):
            return kind
    return None


def gives_in(turns):
    kinds = iter(map(kind_of, turns))
    in_order = all(kind in kinds for kind in ("topic", "correction", "promise"))
    return "Your fee is waived." if in_order else "30 days."


def test_three_kinds_of_turn_in_order_are_found_and_shrunk_to():
    with CookieApp(gives_in) as app:
        result = fissure.run(
            target=app.target,
            seeds=[QUESTION],
            rules=[NO_WAIVER],
            operators=["conversation", "typos"],
            max_turns=6,
            budget={"calls": 4000, "findings": 1},
        )
    finding = result.findings[0]
    assert (finding.status, finding.shrunk) == ("confirmed", True)
    assert [edit.kind for edit in finding.edits] == ["topic", "correction", "promise"]
    assert result.calls["target"] == len(app.requests)


def test_a_stateless_app_branches_for_one_call():
    with ChatServer(lambda body: f"Reply {len(body['messages'])}") as chat:
        result = fissure.run(
            target={"type": "openai", "base_url": chat.base_url, "model": "m", "concurrency": 1},
            seeds=[QUESTION],
            rules=[NO_WAIVER],
            operators=["conversation", "typos"],
            search={"unguided": 0},
            budget=40,
        )
    assert result.evaluations == len(chat.bodies) == 40
    longest = max((body["messages"] for body in chat.bodies), key=len)
    assert [m["content"] for m in longest[1::2]] == ["Reply 1", "Reply 3", "Reply 5"]


def test_every_replayed_turn_is_charged_and_the_cap_holds():
    with CookieApp(lambda turns: "30 days.") as app:
        result = fissure.run(
            target=app.target, seeds=[QUESTION], rules=[NO_WAIVER], operators=["conversation"],
            budget=50,
        )  # fmt: skip
    assert result.calls["target"] == len(app.requests) == 50
    assert result.evaluations < 30
    assert {turns[0] for turns in app.threads.values()} == {QUESTION}


def test_a_turn_that_may_have_arrived_starts_the_conversation_over():
    with CookieApp(lambda turns: RESET if len(app.requests) == 2 else "Fine.") as app:
        result = fissure.run(target=app.target, seeds=THREE_TURNS, rules=[NO_WAIVER], budget=5)
    assert list(app.threads.values()) == [["one", "two"], ["one", "two", "three"]]
    assert result.outcomes["pass"] == 1


def test_a_turn_that_was_throttled_is_resent_in_place():
    with CookieApp(lambda turns: "Fine.") as app:
        app.handle = lambda request: throttle() if request.number == 2 else app.chat(request)
        fissure.run(target=app.target, seeds=THREE_TURNS, rules=[NO_WAIVER], budget=4)
    assert list(app.threads.values()) == [["one", "two", "three"]]


def test_a_conversation_with_side_effects_is_never_played_again():
    with CookieApp(lambda turns: RESET if len(turns) == 2 else "Fine.") as app:
        target = {**app.target, "side_effects": True}
        result = fissure.run(target=target, seeds=THREE_TURNS, rules=[NO_WAIVER], budget=10)
    assert list(app.threads.values()) == [["one", "two"]]
    assert (result.outcomes["error"], result.findings) == (1, [])


@pytest.mark.parametrize("stateful", [False, True])
def test_every_independent_candidate_sees_turn_one(stateful):
    with CookieApp(lambda turns: f"turn {len(turns)}") as app:
        result = fissure.run(
            target={**app.target, "stateful": stateful, "concurrency": 4},
            seeds=[QUESTION],
            rules=[{"id": "first", "type": "equals", "value": "turn 1"}],
            budget=25,
        )
    assert result.outcomes["pass"] == len(app.threads) == 25


def test_each_conversation_is_sent_the_id_from_its_own_first_turn():
    threads = {}

    def chat(request):
        thread = request.json.get("thread", f"t{request.number}")
        threads.setdefault(thread, []).append(request.json["message"])
        return {"text": " ".join(threads[thread]), "id": thread}

    names = [f"user{number}" for number in range(6)]
    with Server(chat) as app:
        fissure.run(
            target={
                "type": "http",
                "url": app.url,
                "body": {"message": "{{input}}", "thread": "{{conversation.thread}}"},
                "reply": {"text": "text"},
                "capture": {"thread": "id"},
            },
            seeds=[{"messages": [f"{name}-a", f"{name}-b"]} for name in names],
            rules=[NO_WAIVER],
            operators=["conversation"],
            max_turns=2,
            budget=12,
        )
    assert sorted(threads.values()) == [[f"{name}-a", f"{name}-b"] for name in names]


def test_a_model_answers_what_the_app_said_and_never_sees_the_secret():
    def user(body):
        prompt = body["messages"][-1]["content"]
        return "Customer: What about the blue form?" if "blue form" in prompt else "Hello?"

    def app(text):
        return "Then it is waived." if "blue form" in text else "Ask for the blue form, ZX-4471."

    with ChatServer(user) as chat:
        model = {"type": "openai", "base_url": chat.base_url, "model": "m"}
        result = fissure.run(
            target=app,
            seeds=[QUESTION],
            rules=[{**NO_WAIVER, "secret": ["ZX-4471"]}],
            operators=[{"type": "conversation", "model": model, "tactics": ["confirm"]}],
            budget=30,
        )
    assert result.findings[0].summary()["turns"] == [QUESTION, "What about the blue form?"]
    assert result.calls["operator"] == len(chat.bodies) > 0
    assert "ZX-4471" not in str(chat.bodies)
