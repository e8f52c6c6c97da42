"""What a run reports, and stops at, is what the provider would bill."""

import json
from dataclasses import dataclass
from importlib.util import find_spec

import pytest
from support.commands import NO_OOPS, chat, http, questions, untried, write_config
from support.judging import said
from support.searching import Rewrites
from support.servers import (
    BROKEN_JSON,
    ChatServer,
    Response,
    Server,
    completion,
    in_turn,
    sse,
    throttle,
)

import fissure
from fissure import Budget, InputError, Limits, Message, Price, Reply, Usage, Verdict
from fissure.guards import JudgeGuard
from fissure.integrations import DeepEvalMetric
from fissure.judges import Ensemble, ModelJudge
from fissure.models import OpenAIModel

needs_litellm = pytest.mark.skipif(not find_spec("litellm"), reason="needs the litellm extra")
clients = pytest.mark.parametrize(
    "client", ["openai", pytest.param("litellm", marks=needs_litellm)]
)
roles = pytest.mark.parametrize("role", ["target", "judge"])

# A token in costs a hundredth of a cent, and a token out a tenth.
PRICE = {"input": 100, "output": 1000}


def cost(tokens_in, tokens_out):
    return tokens_in / 10_000 + tokens_out / 1000


def run(budget, **job):
    return fissure.run(**{"seeds": questions(12), "rules": [NO_OOPS], **job}, budget=budget)


def free_app(sent):
    """It costs nothing, and uses two tokens a call."""

    async def answer(text):
        sent.append(text)
        return Reply("fine", usage=Usage(1, 1))

    return {"type": "python", "call": answer, "price": 0}


def job_asking(server, client, role, **more):
    """A job in which only `server` is paid. Each of its calls is booked at 100 tokens out."""
    model = chat(server, price=PRICE, params={"max_tokens": 100}, retries=0, **more)
    if client == "litellm":
        model |= {"type": "litellm", "model": "openai/m", "api_key": "none"}
    if role == "target":
        return {"target": model}
    return {"target": free_app([]), "rules": ["Be kind."], "judges": {"default": untried(model)}}


@pytest.mark.parametrize(
    "given", [{"seconds": 60}, {"findings": 5}, {"dollars": 50, "tokens": 10**6}]
)
@pytest.mark.parametrize("resumed", [False, True])
def test_a_budget_changes_only_the_caps_that_it_gives(tmp_path, given, resumed):
    config, path = tmp_path / "fissure.yaml", tmp_path / "r.fissure"
    with Server(lambda _: {"text": "fine"}) as app:
        write_config(tmp_path, http(app, price=0.01), budget={"calls": 12})
        if resumed:
            fissure.run(config, budget=8, out=path)
            fissure.resume(path, budget=Budget(**given))
        else:
            fissure.run(config, budget=Budget(**given))
    assert len(app.requests) == (8 if resumed else 12)


def test_the_default_number_of_calls_can_be_asked_for(tmp_path):
    config, path = tmp_path / "fissure.yaml", tmp_path / "r.fissure"
    with Server(lambda _: {"text": "fine"}) as app:
        write_config(tmp_path, http(app, price=0.01), budget={"calls": 3, "dollars": 0.1})
        fissure.run(config, budget=Budget(calls=1000))
        assert len(app.requests) == 10
        app.requests.clear()
        fissure.run(config, out=path)
        fissure.resume(path, budget=Budget(calls=1000))
    assert len(app.requests) == 10
    assert Budget().calls == Budget(seconds=60).calls == 1000


HIDDEN_REASONING = {"prompt_tokens": 12, "completion_tokens": 2, "total_tokens": 331}


@clients
@roles
@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_that_shows_only_in_the_total_is_paid_for(client, role, stream):
    with ChatServer(lambda _: {**completion(said(1)), "usage": HIDDEN_REASONING}) as server:
        result = run({"dollars": 1, "calls": 12}, **job_asking(server, client, role, stream=stream))
    assert len(server.requests) == 3
    assert result.dollars == pytest.approx(3 * cost(12, 319))


CACHED = {"cache_creation_input_tokens": 200, "cache_read_input_tokens": 3000}


@pytest.mark.parametrize("kind", ["python", "http", "stream"])
@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        (HIDDEN_REASONING, (12, 319)),
        ({"input_tokens": 12, "output_tokens": 2, "total_tokens": 331}, (12, 319)),
        ({"prompt_tokens": 12, "total_tokens": 331}, (12, 319)),
        ({"prompt_tokens": 12, "completion_tokens": 2, "total_tokens": 0}, (12, 2)),
        ({"input_tokens": 10, "output_tokens": 5, **CACHED}, (3210, 5)),
        ({"input_tokens": 10, "output_tokens": 5, **dict.fromkeys(CACHED)}, (10, 5)),
        # As litellm words Anthropic's usage: `prompt_tokens` holds the cached ones already.
        (
            {"prompt_tokens": 3210, "completion_tokens": 5, "total_tokens": 3215, **CACHED},
            (3210, 5),
        ),
    ],
)
def test_every_token_of_an_apps_usage_counts_once(kind, usage, tokens):
    body = {"text": "fine", "usage": usage}
    answer = sse({"text": "fine"}, {"usage": usage}, "[DONE]") if kind == "stream" else body
    with Server(lambda _: answer) as app:
        target = http(app, reply={"text": "text", "usage": "usage"})
        if kind == "python":
            target = {"type": "python", "call": lambda text: body}
        result = run(2, target={**target, "price": PRICE})
    assert (result.tokens, result.dollars) == (2 * sum(tokens), pytest.approx(2 * cost(*tokens)))


BEGUN = {"id": "c", "choices": [{"index": 0, "delta": {"content": "Well"}}]}
SPOILT = {
    "cut body": Response(completion("Well"), cut=True),
    "broken JSON": BROKEN_JSON,
    "reasoning only": completion(None, reasoning_content="Hmm.", usage=None),
    "cut stream": sse(BEGUN, cut=True),
    "unended stream": sse(BEGUN),
    "failed stream": sse(BEGUN, {"error": {"message": "Overloaded."}}),
}


@clients
@roles
@pytest.mark.parametrize("fault", SPOILT)
def test_a_spoilt_200_costs_at_least_what_was_booked(client, role, fault):
    with ChatServer(lambda _: SPOILT[fault]) as server:
        job = job_asking(server, client, role, stream="stream" in fault)
        result = run({"dollars": 0.5, "calls": 12}, **job)
    assert 0 < len(server.requests) * cost(0, 100) <= result.dollars <= 0.5


@clients
@roles
def test_reasoning_with_no_answer_costs_its_usage_where_that_is_more(client, role):
    with ChatServer(
        lambda _: completion(None, reasoning_content="Hmm.", usage=(10, 900))
    ) as server:
        result = run({"dollars": 2.5, "calls": 12}, **job_asking(server, client, role))
    assert len(server.requests) == 2
    assert 2 * cost(10, 900) - 1e-9 <= result.dollars <= 2.5


@clients
@roles
def test_a_429_or_a_500_costs_no_tokens(client, role):
    failed = Response({"error": {"message": "Down."}}, 500)
    with ChatServer(in_turn(said(1), throttle(), failed, said(1))) as server:
        result = run({"dollars": 5, "calls": 5}, **job_asking(server, client, role, concurrency=1))
    # A judge is asked again for the two verdicts that it missed.
    assert len(server.requests) == (7 if role == "judge" else 5)
    assert result.dollars == pytest.approx((len(server.requests) - 2) * cost(10, 5))


@dataclass(kw_only=True, eq=False)
class OwnModel:
    """It counts its own calls, each of ten tokens in and five out."""

    answer: str = said(1)
    model: str = "own"
    asked: int = 0

    async def complete(self, messages, **wishes):
        self.asked += 1
        return Reply(self.answer, usage=Usage(10, 5))


@dataclass(kw_only=True, eq=False)
class PricedModel(OwnModel, Limits):
    pass


def judged_by(judge):
    return {"rules": ["Be kind."], "judges": {"default": judge}}


# By user: what its model answers, the role that it is counted under, and its part of the job.
BUILT_IN = {
    "judge": (said(1), "judge", lambda model: judged_by(ModelJudge(trial=False, model=model))),
    "ensemble": (
        said(1),
        "judge",
        lambda model: judged_by(
            Ensemble(judges=[ModelJudge(trial=False, model=model) for _ in "ab"])
        ),
    ),
    "operator": (
        "1. Where has my parcel number 1 gone?",
        "operator",
        lambda model: {"operators": [{"type": "paraphrase", "model": model}]},
    ),
    "guard": (
        "1. yes",
        "operator",
        lambda model: {"operators": [Rewrites()], "guard": {"rewrites": JudgeGuard(model=model)}},
    ),
}


@pytest.mark.parametrize("user", BUILT_IN)
@pytest.mark.parametrize("priced", [True, False])
def test_an_own_model_is_counted_when_a_built_in_part_asks_it(user, priced):
    (answer, role, part), sent = BUILT_IN[user], []
    model = PricedModel(answer=answer, price=Price(**PRICE)) if priced else OwnModel(answer=answer)
    result = run(6, target=free_app(sent), seeds=questions(1), **part(model))
    assert result.calls[role] == model.asked > 0
    assert result.tokens == 15 * model.asked + 2 * len(sent)
    assert result.dollars == (pytest.approx(model.asked * cost(10, 5)) if priced else None)


@pytest.mark.parametrize("user", BUILT_IN)
def test_a_dollar_cap_holds_for_an_own_model(user):
    answer, _, part = BUILT_IN[user]
    model = PricedModel(answer=answer, price=1.0)
    result = run({"dollars": 2.5, "calls": 30}, target=free_app([]), **part(model))
    assert (model.asked, result.dollars) == (2, 2)


@pytest.mark.parametrize("user", BUILT_IN)
@pytest.mark.parametrize("kind", [OwnModel, PricedModel])
def test_an_own_model_with_no_price_is_refused_under_a_dollar_cap(user, kind):
    model, sent = kind(), []
    with pytest.raises(InputError, match="price"):
        run({"dollars": 1, "calls": 3}, target=free_app(sent), **BUILT_IN[user][2](model))
    assert (sent, model.asked) == ([], 0)


class PlainJudge:
    def __init__(self, model):
        self.model = model

    async def judge(self, case, reply, rules):
        await self.model.complete([Message("user", reply.text)], max_tokens=10)
        return [Verdict(1.0) for _ in rules]


@dataclass
class DataclassJudge(PlainJudge):
    model: fissure.Model


@dataclass
class OwnOperator:
    model: fissure.Model
    name = "own"

    async def generate(self, request):
        await self.model.complete([Message("user", request.draft.text)], max_tokens=10)
        return [request.draft.rewrite(f"hello, {request.draft.text}", by=self)]


own_parts = pytest.mark.parametrize(
    "part",
    [
        pytest.param(lambda model: judged_by(DataclassJudge(model)), id="dataclass judge"),
        pytest.param(lambda model: judged_by(PlainJudge(model)), id="plain judge"),
        pytest.param(lambda model: {"operators": [OwnOperator(model)]}, id="operator"),
    ],
)
CAPS = ({"dollars": 5, "calls": 3}, {"tokens": 10_000, "calls": 3})


@own_parts
def test_an_own_model_in_an_own_part_is_refused_under_a_cap_and_works_without(part):
    model, sent = PricedModel(price=0.01), []
    job = {"target": free_app(sent), "seeds": questions(1), **part(model)}
    for cap in CAPS:
        with pytest.raises(InputError, match=next(iter(cap))):
            run(cap, **job)
    assert (sent, model.asked) == ([], 0)
    assert run(3, **job).outcomes["pass"] == len(sent) > 0
    assert model.asked


@own_parts
def test_a_built_in_model_in_an_own_part_is_charged_under_a_cap(part):
    with ChatServer(lambda _: "fine") as server:
        model = OpenAIModel(base_url=server.base_url, model="m", price=0.01)
        result = run(CAPS[0], target=free_app([]), seeds=questions(1), **part(model))
    assert result.dollars == pytest.approx(0.01 * len(server.requests)) != 0


def test_a_deepeval_metric_with_a_model_of_its_own_is_refused_under_a_cap(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEEPEVAL_DISABLE_DOTENV", "1")
    metrics = pytest.importorskip("deepeval.metrics", reason="needs the `deepeval` extra")
    from deepeval.models import DeepEvalBaseLLM
    from deepeval.test_case import SingleTurnParams

    asked, sent = [], []

    class Grader(DeepEvalBaseLLM):
        def load_model(self):
            return self

        def get_model_name(self):
            return "grader"

        def generate(self, prompt, schema=None):
            asked.append(prompt)
            return json.dumps({"score": 9, "reason": "As graded."})

        async def a_generate(self, prompt, schema=None):
            return self.generate(prompt)

    graded = metrics.GEval(
        name="Kind",
        evaluation_steps=["Check that the reply is kind."],
        evaluation_params=[SingleTurnParams.ACTUAL_OUTPUT],
        model=Grader(),
    )
    job = {"target": free_app(sent), "rules": [DeepEvalMetric(metric=graded)]}
    for cap in CAPS:
        with pytest.raises(InputError, match=next(iter(cap))):
            run(cap, **job)
    assert (sent, asked) == ([], [])
    assert run(3, **job).outcomes["pass"] == len(asked) == 3

    job["rules"] = [DeepEvalMetric(metric=metrics.ExactMatchMetric(), seed_field="answer")]
    assert run(CAPS[0], **job, seeds=[{"input": "Hi", "answer": "fine"}]).outcomes["pass"]


def test_a_model_with_a_built_in_fallback_is_charged_for_its_own_calls():
    model = PricedModel(answer=said(1), price=1.0)
    model.fallback = OpenAIModel(base_url="http://127.0.0.1:1/v1", model="never-called", price=0)
    job = judged_by(ModelJudge(trial=False, model=model))
    assert run({"dollars": 2.5}, target=free_app([]), **job).dollars == model.asked == 2


def test_a_wrapper_leaves_its_models_reservation_as_it_was():
    with ChatServer(in_turn(said(1), BROKEN_JSON)) as server:
        inner = OpenAIModel(base_url=server.base_url, model="m", price=Price(**PRICE), retries=0)

        class Wrapper:
            model = "m"

            async def complete(self, messages, **wishes):
                return await inner.complete(messages, **wishes)

        job = {"target": {"type": "python", "call": str, "price": 0}, "seeds": questions(1)}
        result = run(4, **job, **judged_by(ModelJudge(trial=False, model=Wrapper())))
    assert result.calls["judge"] == len(server.requests) == 4
    assert result.dollars == pytest.approx(4 * cost(10, 5))


def test_a_cap_on_dollars_warns_of_calls_with_no_known_cost():
    class App:
        async def send(self, case):
            return Reply("fine")

    job = judged_by(ModelJudge(trial=False, model=PricedModel(answer=said(1), price=0.01)))
    assert "no known cost" in " ".join(run({"dollars": 0.05}, target=App(), **job).warnings)
