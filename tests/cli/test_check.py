from collections import defaultdict

import pytest
from support.commands import NO_OOPS, chat, http, questions, untried, write_config
from support.judging import said
from support.servers import ChatServer, Response, Server, completion


def test_each_endpoint_is_called_once_and_the_cost_is_forecast(tmp_path, command):
    with (
        ChatServer(lambda _: completion("It is on its way.", usage=(100, 20))) as app,
        ChatServer(lambda _: said(1)) as judge,
        ChatServer(lambda _: "1. Where has my parcel number 1 gone?") as writer,
    ):
        write_config(
            tmp_path,
            chat(app, "llama-3", price={"input": 1, "output": 5}),
            rules=[NO_OOPS, {"id": "polite", "type": "judge", "text": "Never be rude."}],
            judges={"default": untried(chat(judge, "qwen", price=0.001))},
            operators=["typos", {"type": "paraphrase", "model": chat(writer, "phi", price=0)}],
            budget=1000,
        )
        checked = command("check fissure.yaml --json")
    assert checked.status == 0
    assert [len(server.requests) for server in (app, judge, writer)] == [1, 1, 1]
    assert checked.json["reply"]["text"] == "It is on its way."
    assert {v["status"] for v in checked.json["verdicts"].values()} == {"pass"}
    assert checked.json["forecast"]["dollars"] == pytest.approx(1000 * (0.0002 + 0.001), 0.01)
    assert "unaudited" in checked.json["warnings"][0]
    assert questions(1)[0] in checked.err and "about $1.20" in checked.err


def test_weak_spots_are_named(tmp_path, command):
    seeds = [{"input": text, "written_by": "Llama-2-7b"} for text in questions(5)]
    with ChatServer(lambda b: "Hi." if len(b["messages"]) == 1 else said("n/a")) as app:
        write_config(
            tmp_path,
            chat(app, "llama-3"),
            seeds=seeds,
            rules=["Never quote a rate."],
            judges={"default": untried(chat(app, "llama-3.1"))},
            operators=[{"type": "paraphrase", "model": chat(app, "tinyllama")}],
            budget=6,
        )
        out = command("check").out
    for words in (
        "judge `llama-3.1`",
        "seed writer `Llama-2-7b`",
        "model `tinyllama`",
        "never applied",
        "6 calls leave little",
    ):
        assert words in out


@pytest.mark.parametrize(
    ("answer", "words"), [({"answer": "hi"}, "answer"), (Response("no", 401), "credentials")]
)
def test_a_target_that_cannot_be_read_fails_the_check(tmp_path, command, answer, words):
    with Server(lambda _: answer) as app:
        write_config(tmp_path, http(app))
        checked = command("check --json")
    assert checked.status == 3 and words in checked.json["problems"][0]


@pytest.mark.parametrize(
    ("shared", "says", "expected"),
    [
        (False, " ".join, ("proved", "proved", 0)),
        (False, len, ("proved", "proved", 0)),
        (True, " ".join, ("proved", "failed", 3)),
        (True, len, ("undecided", "undecided", 0)),
        (False, bool, ("undecided", "undecided", 0)),
    ],
)
def test_memory_and_isolation_are_proved_only_by_evidence(
    tmp_path, command, shared, says, expected
):
    threads = defaultdict(list)

    def answer(request):
        thread = threads[shared or request.json["thread"]]
        thread.append(request.json["message"])
        return {"text": str(says(thread))}

    with Server(answer) as app:
        body = {"message": "{{input}}", "thread": "{{case_id}}"}
        write_config(tmp_path, http(app, body=body, stateful=True))
        checked = command("check --json")
    proofs = (checked.json[name]["status"] for name in ("memory", "isolation"))
    assert (*proofs, checked.status) == expected


@pytest.mark.parametrize(("answers", "warned"), [(["Hi.", "Hello."], True), (["Hi."] * 2, False)])
def test_a_random_app_is_named_and_a_placeholder_is_filled_in(tmp_path, command, answers, warned):
    replies = iter(answers)
    with Server(lambda _: {"text": next(replies)}) as app:
        seeds = ["I am {name}. Where is my parcel?"]
        write_config(tmp_path, http(app), seeds=seeds, rules=["consistent"], studies=["fairness"])
        warnings = " ".join(command("check --json").json["warnings"])
    assert ("two different answers" in warnings) == warned
    assert not any(b"{name}" in request.body for request in app.requests)


def test_a_comparison_of_an_app_with_itself_is_named_before_it_is_paid_for(tmp_path, command):
    with Server(lambda _: {"text": "Hi."}) as app:
        write_config(tmp_path, http(app), budget=20)
        warnings = command("check --against fissure.yaml --json").json["warnings"]
    assert any("compares an app with itself" in warning for warning in warnings)
