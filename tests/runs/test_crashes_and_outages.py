"""A crash that repeats on some inputs is a bug in the app. An outage is not."""

import itertools
import json
import random

import anyio
import pytest
from support.commands import NO_OOPS, questions
from support.servers import Response, Server
from support.suite_commands import config_for

import fissure
from fissure._cli.main import main

QUOTED = ["I can't find my parcel, where's it gone?", "It's late and I don't know why."]


def run(target, **more):
    settings = {"seeds": questions(20), "rules": [NO_OOPS], "budget": 120, **more}
    return fissure.run(target=target, **settings)


def raising_on(is_bad):
    def app(text):
        if is_bad(text):
            raise ValueError("cannot cope")
        return "fine"

    return app


@pytest.mark.parametrize("bad", [(0, 1, 2), (4, 11, 19)])
@pytest.mark.parametrize("concurrency", [1, 8])
def test_seeds_that_always_crash_are_one_bug(bad, concurrency):
    app = raising_on({questions(20)[at] for at in bad}.__contains__)

    async def target(text):
        await anyio.lowlevel.checkpoint()
        return app(text)

    result = run({"type": "python", "call": target, "concurrency": concurrency})
    (bug,) = result.bugs
    assert (result.exit_status, bug.rule, bug.status) == (1, "responds", "confirmed")
    assert len(bug.seeds_failed) == 3 and "cannot cope" in bug.example.verdict.reason


def test_a_crash_on_a_curly_quote_is_narrowed_down_and_reported(tmp_path, capsys):
    result = run(raising_on(lambda text: "’" in text), seeds=QUOTED, out=tmp_path / "r")
    (bug,) = result.bugs
    assert (result.exit_status, bug.status, len(bug.example.edits)) == (1, "confirmed", 1)
    assert "’" in bug.example.input and bug.title.endswith("makes the app fail with an error")
    for form in ("md", "html", "junit", "json", "csv"):
        main(["report", str(tmp_path / "r"), "--format", form, "--out", str(tmp_path / form)])
        assert "cannot cope" in (tmp_path / form).read_text()


@pytest.mark.parametrize(("status", "exit_status"), [(500, 1), (422, 3)])
def test_a_server_error_is_a_crash_and_a_refusal_is_not(status, exit_status):
    def answer(request):
        is_bad = json.loads(request.body)["q"] == questions(20)[3]
        return Response("no", status) if is_bad else Response("fine")

    with Server(answer) as server:
        target = {"type": "http", "url": server.url, "body": {"q": "{{input}}"}, "retries": 0}
        assert run(target).exit_status == exit_status


@pytest.mark.parametrize(
    "is_down",
    [
        *(lambda n, every=every: n % every == 1 for every in (2, 3, 4, 20)),
        *(lambda n, every=every: n % every > 0 for every in (3, 4)),
        *(lambda n, long=long: 30 <= n < 30 + long for long in range(1, 10)),
        lambda n: n >= 119,
        *(lambda n, p=p: random.Random(n).random() < p for p in (0.05, 0.2, 0.5)),
    ],
)
def test_an_outage_of_any_pattern_is_no_finding(is_down):
    calls = itertools.count()
    result = run(raising_on(lambda _: is_down(next(calls))))
    assert result.findings == [] and result.calls["target"] <= 120
    assert result.exit_status == (0 if result.outcomes["error"] <= 12 else 3)


def test_an_app_with_side_effects_is_not_sent_the_case_again():
    sent = []
    app = raising_on(lambda text: sent.append(text) or text == questions(20)[3])
    run({"type": "python", "call": app, "side_effects": True})
    assert sent.count(questions(20)[3]) == 1


@pytest.mark.parametrize(("dead", "exit_status"), [(1, 0), (3, 3)])
def test_an_app_with_side_effects_may_lose_only_a_few_seeds(dead, exit_status):
    app = raising_on(questions(20)[5 : 5 + dead].__contains__)
    assert run({"type": "python", "call": app, "side_effects": True}).exit_status == exit_status


@pytest.mark.parametrize(
    ("crashes_on", "keys"),
    [
        ("number 15 ", {"seeds": questions(20), "budget": 20}),
        ("’", {"seeds": QUOTED, "budget": 10}),
    ],
)
def test_a_crash_that_the_budget_cut_short_is_settled_by_a_resume(tmp_path, crashes_on, keys):
    app = f"def answer(text):\n    assert {crashes_on!r} not in text\n    return 'fine'"
    assert fissure.run(config_for(tmp_path, app, **keys), out=tmp_path / "r").exit_status == 3
    assert fissure.resume(tmp_path / "r").incomplete
    assert [bug.rule for bug in fissure.resume(tmp_path / "r", budget=80).bugs] == ["responds"]


def test_other_calls_leave_room_to_examine_one_that_is_being_retried():
    async def app(text):
        await anyio.lowlevel.checkpoint()
        if "’" in text:
            raise fissure.CallError("cannot cope", retry=True, retry_after=0.02)
        return "fine"

    result = run({"type": "python", "call": app, "concurrency": 4}, seeds=QUOTED, budget=50)
    assert [bug.rule for bug in result.bugs] == ["responds"]


def test_a_crash_on_two_calls_in_three_of_some_inputs_is_a_flaky_bug():
    calls = itertools.count(1)
    (bug,) = run(raising_on(lambda text: "’" in text and next(calls) % 3), seeds=QUOTED).bugs
    assert (bug.rule, bug.status) == ("responds", "flaky") and "’" in bug.example.input
