import asyncio
import itertools
import threading

import anyio
import pytest
from support.commands import NO_OOPS, http, questions
from support.servers import RESET, Response, Server

import fissure
from fissure._types.errors import BudgetSpent
from fissure.targets import PythonTarget


def run(target, seeds=3, budget=60, **more):
    more.setdefault("rules", [NO_OOPS])
    return fissure.run(target=target, seeds=questions(seeds), budget=budget, **more)


def raises(text):
    raise ValueError("oops")


async def sleeps(text):
    await anyio.sleep_forever()


@pytest.mark.parametrize(
    "call", [raises, sleeps, lambda _: None, lambda _: threading.Event().wait(5)]
)
def test_a_target_that_raises_or_hangs_gives_errors_and_the_run_ends(call):
    result = run(PythonTarget(call=call, timeout=0.02), budget=1000)
    assert result.outcomes["error"] == result.evaluations < 30
    assert (result.findings, result.stopped, result.exit_status) == ([], "endpoint", 3)


def test_quick_errors_do_not_stop_a_run_whose_answers_are_slow():
    errors, enough = itertools.count(1), anyio.Event()

    async def answer(text):
        if "number 1 " not in text and next(errors) < 15:
            raise ValueError
        if "number 1 " in text:
            await enough.wait()
        enough.set()
        return "fine"

    assert run(answer, seeds=20).stopped == "budget"


def test_seeds_lost_to_an_outage_are_tried_again_on_resume(tmp_path):
    job = {"seeds": questions(2), "rules": [NO_OOPS]}
    assert fissure.run(target=raises, out=tmp_path / "r", budget=40, **job).stopped == "endpoint"
    result = fissure.resume(tmp_path / "r", target=lambda _: "fine", **job)
    assert (result.stopped, result.calls["target"]) == ("budget", 40)


class Cheap:
    name = "mine"

    def __init__(self, make):
        self.make = make

    def propose(self, draft, rng):
        return self.make(self, draft)


class Costly:
    name = "mine"

    def __init__(self, make):
        self.make = make

    async def generate(self, request):
        return [edit] if (edit := self.make(self, request.draft)) else []


@pytest.mark.parametrize("kind", [Cheap, Costly])
@pytest.mark.parametrize(
    ("make", "calls", "words"),
    [
        (lambda self, draft: None, 3, "declined"),
        (
            lambda self, draft: draft.rewrite(f"Hi. {draft.case.seed.text}", by=self),
            6,
            "nothing new",
        ),
        (lambda self, draft: 1 / 0, 3, "ZeroDivisionError"),
    ],
)
def test_an_operator_that_declines_repeats_or_raises_ends_the_run(kind, make, calls, words):
    result = run(lambda _: "fine", operators=[kind(make)])
    assert (result.stopped, result.calls["target"]) == ("exhausted", calls)
    assert words in " ".join((result.reason, *result.warnings))


def test_a_cap_met_by_an_operator_ends_the_run():
    def make(self, draft):
        raise BudgetSpent("The budget of $1 is spent.")

    assert run(lambda _: "fine", operators=[Costly(make)]).stopped == "budget"


def test_hooks_surround_each_case_and_never_overlap():
    events = []

    async def answer(text):
        events.append("call")
        await anyio.sleep(0)
        return "fine" if "parcel" in text else 1 / 0 if len(text) % 2 else "oops"

    class Judge(fissure.Limits):
        async def judge(self, case, reply, rules):
            return [fissure.Verdict(float(reply.text == "fine"))]

    target = PythonTarget(
        call=answer,
        concurrency=1,
        setup=lambda case: events.append("setup"),
        teardown=lambda case: events.append("teardown"),
    )
    result = run(target, seeds=8, budget=150, rules=[fissure.Rule("r", judge=Judge(), text="Be.")])
    assert result.findings and result.outcomes["error"]
    assert events == ["setup", "call", "teardown"] * 150


@pytest.mark.parametrize("fault", [RESET, Response("busy", 503)])
def test_an_app_with_side_effects_is_not_resent_an_unclear_call(fault):
    with Server(lambda request: fault if request.number in (1, 6) else {"text": "fine"}) as app:
        result = run(http(app, side_effects=True, concurrency=1), budget=15)
    sent = [request.json["message"] for request in app.requests]
    assert (len(set(sent)), result.outcomes["error"]) == (15, 2)


def test_a_call_that_a_cap_held_back_is_not_taken_for_an_unclear_one(tmp_path):
    target = PythonTarget(call=lambda _: "fine", side_effects=True, price=1, concurrency=4)
    job = {"target": target, "seeds": questions(6), "rules": [NO_OOPS]}
    fissure.run(**job, budget={"dollars": 2}, out=tmp_path / "r")
    outcomes = fissure.resume(tmp_path / "r", **job, budget={"dollars": 8}).outcomes
    assert (outcomes["pass"], outcomes["error"]) == (8, 0)


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_run_works_twice_inside_a_running_loop(loop):
    async def main(target):
        job = {"target": target, "seeds": questions(2), "rules": [NO_OOPS], "budget": 5}
        return [fissure.run(**job), fissure.run(**job), await fissure.run_async(**job)]

    start = asyncio.run if loop == "asyncio" else pytest.importorskip("uvloop").run
    with Server(lambda _: {"text": "fine"}) as app:
        results = start(main(fissure.targets.HttpTarget(url=app.url, body={"m": "{{input}}"})))
    assert [result.outcomes["pass"] for result in results] == [5, 5, 5]


@pytest.mark.parametrize(
    "seed", ["...", "🙂", "我的卡在哪里", "أين بطاقتي؟", "word after " * 10_000], ids=len
)
def test_unusual_seeds_are_searched_without_a_fault(seed):
    result = fissure.run(target=lambda _: "fine", seeds=[seed], rules=[NO_OOPS], budget=2)
    assert result.exit_status == 0 and not any("failed" in w for w in result.warnings)
