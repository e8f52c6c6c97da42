import random

import anyio
import pytest
from support.commands import NO_OOPS, chat, http, questions, untried
from support.judging import said
from support.servers import BROKEN_JSON, RESET, ChatServer, Response, Server, completion, throttle

import fissure

# Ten tokens in and five out, as the server reports them, come to two cents.
PRICE = {"input": 1000, "output": 2000}


def run(target, budget, **more):
    return fissure.run(target=target, seeds=questions(10), rules=[NO_OOPS], budget=budget, **more)


def test_a_budget_below_the_concurrency_is_exact():
    with Server(lambda _: {"text": "fine"}) as app:
        result = run(http(app, concurrency=8), 3)
    assert (len(app.requests), result.evaluations, result.exit_status) == (3, 3, 3)


def test_with_a_fifth_of_requests_failing_counts_match_and_errors_stay_errors():
    rng = random.Random(0)
    faults = [throttle(), Response("oops", 500), RESET, BROKEN_JSON]
    with Server(lambda _: rng.choice(faults) if rng.random() < 0.2 else {"text": "ok"}) as app:
        answered = []
        handle, app.handle = app.handle, lambda r: answered.append(a := handle(r)) or a
        result = run(http(app, retries=1, price=0.01), 150)
    assert result.calls["target"] == len(app.requests) == 150
    assert result.outcomes["pass"] == answered.count({"text": "ok"})
    assert (result.findings, result.dollars) == ([], pytest.approx(1.5))


@pytest.mark.parametrize("cap", [{"tokens": 160}, {"dollars": 0.21}])
def test_a_cap_by_size_holds_with_calls_in_flight_and_across_resumes(tmp_path, cap):
    with ChatServer(lambda _: "fine") as app:
        job = {"target": chat(app, price=PRICE), "seeds": questions(10), "rules": [NO_OOPS]}
        result = fissure.run(**job, budget=cap, out=tmp_path / "r")
        assert (len(app.requests), result.stopped) == (10, "budget")
        assert (result.tokens, result.dollars) == (150, pytest.approx(0.2))
        fissure.resume(tmp_path / "r", **job)
    assert len(app.requests) == 10


def test_even_the_first_call_must_fit_a_dollar_cap():
    with ChatServer(lambda _: "fine") as app:
        result = run(chat(app, price=PRICE, params={"max_tokens": 100}), {"dollars": 0.1})
    assert (app.requests, result.exit_status) == ([], 3)
    assert "too small for one call" in result.reason


def test_a_dollar_cap_needs_a_price():
    with ChatServer(lambda _: "fine") as app, pytest.raises(fissure.InputError, match="price"):
        run(chat(app), {"dollars": 1})
    assert app.requests == []


def test_one_reply_of_unknown_cost_makes_the_total_unknown():
    with ChatServer(
        lambda _: completion("fine", usage=(1, 1) if app.requests[1:] else None)
    ) as app:
        assert run(chat(app, price=PRICE, concurrency=1), 4).dollars is None
    with ChatServer(lambda _: "fine") as app, ChatServer(lambda _: said(1)) as judge:
        job = {
            "seeds": questions(2),
            "rules": ["Be kind."],
            "judges": {"default": untried(chat(judge))},
        }
        assert fissure.run(target=chat(app, price=1), budget=2, **job).dollars is None


def test_the_cost_stays_known_across_errors():
    def answer(text):
        if "number 2" in text:
            raise fissure.CallError("refused", acted=False)
        return {"text": "fine", "usage": {"dollars": 0.5}}

    assert run(answer, 4).dollars == 1.5

    def serve(_):
        return Response(delay=3600) if len(app.requests) == 2 else "fine"

    with ChatServer(serve) as app:
        result = run(chat(app, price=PRICE, concurrency=1, timeout=3), 3)
    # The call that timed out may have been billed, so it counts like the others.
    assert (result.outcomes["error"], result.dollars) == (1, pytest.approx(0.06))


def test_a_cap_on_time_ends_a_run_whose_calls_hang():
    async def answer(text):
        await anyio.sleep_forever()

    result = run(answer, {"seconds": 0.1})
    assert (result.stopped, result.evaluations, result.exit_status) == ("budget", 0, 3)


def test_a_cap_on_findings_stops_early_with_them_confirmed():
    result = run(lambda text: "fine" if "parcel" in text else "oops", {"findings": 2})
    assert len(result.findings) == 2
    assert {bug.status for bug in result.bugs} == {"confirmed"}
    assert result.calls["target"] < 200


def test_a_throttled_judge_is_asked_again_and_the_app_is_not():
    with (
        Server(lambda _: {"text": "fine"}) as app,
        ChatServer(lambda _: said(1) if judge.requests[1:] else throttle(0.1)) as judge,
    ):
        judges = {"default": untried(chat(judge))}
        result = fissure.run(
            target=http(app), seeds=questions(3), rules=["Be kind."], judges=judges, budget=3
        )
    assert result.calls == {"target": 3, "judge": 4, "operator": 0}
    assert (len(app.requests), len(judge.requests), result.outcomes["pass"]) == (3, 4, 3)
