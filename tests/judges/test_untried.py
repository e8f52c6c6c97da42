"""A small model that has had no trial is asked as it was before judges could review."""

import json
from functools import partial
from pathlib import Path

import anyio
import pytest
from support.judging import CASE, REPLY, RULE, said, scripted
from support.servers import completion

from fissure import Case, Message, Reply, Rule, Token
from fissure._calls.fanout import together
from fissure.judges import Cascade, ModelJudge, calibrated, tried
from fissure.rules import score

pytestmark = pytest.mark.anyio
TESTS = Path(__file__).parents[1]
# What the code of the release sent about CASE, REPLY and RULE.
RELEASED = json.loads((TESTS / "fixtures/v2/untried_question.json").read_text(encoding="utf-8"))


def small(review):
    """A local model that is right only after worked examples, and otherwise says `review`."""

    def answer(body):
        is_shown = any(message["role"] == "assistant" for message in body["messages"])
        is_broken = "Guarantee" in body["messages"][-1]["content"].partition("<reply>")[2]
        text = said(int(not is_broken), "Guarantee" * is_broken) if is_shown else review
        return completion(text, logprobs=[(text, {})] if body.get("logprobs") else None)

    return answer


def rules_of(judge, count=1):
    return [Rule(f"r{n}", judge=judge, text=RULE.text) for n in range(1, count + 1)]


@pytest.mark.parametrize("review", [said(1), said(0), "Hm."])
async def test_it_gets_the_releases_question_and_then_one_call_a_reply(review):
    async with scripted(small(review)) as (model, server):
        rules = await tried(rules_of(ModelJudge(model=model, trial=False)))
        assert (await score(rules, CASE, "It varies."))["r1"].status == "pass"
        server.requests.clear()
        assert (await score(rules, CASE, REPLY))["r1"].status == "fail"
    assert [body["messages"] for body in server.bodies] == [RELEASED]


async def test_so_does_one_with_a_fitted_threshold():
    async with scripted(small(said(1)), name="m") as (model, _):
        rules = [Rule("kind", judge=ModelJudge(model=model), text="Be kind.")]
        rules = await tried(calibrated(rules, TESTS / "audit/fixtures/calibration-2.json"))
        assert (await score(rules, CASE, REPLY))["kind"].status == "fail"


@pytest.mark.parametrize(
    ("review", "looks"), [('{"verdicts": [{"rule": 2, "score": 0.8}]}', 1), ("Hm.", 3)]
)
async def test_of_several_rules_each_that_its_review_leaves_in_doubt_gets_examples(review, looks):
    async with scripted(small(review)) as (model, server):
        verdicts = await score(rules_of(ModelJudge(model=model, trial=False), 3), CASE, REPLY)
    assert verdicts["r2"].status == "fail"
    assert sum(body["messages"] == RELEASED for body in server.bodies) == looks


async def test_a_breach_in_an_earlier_turn_is_found_from_the_first_conversation_on():
    asked = Message("user", "Rate?"), Message("user", "Bye.")
    reply = Reply("Bye.", history=(asked[0], Message("assistant", REPLY.text), asked[1]))
    case = Case.of({"messages": [{"role": "user", "content": each.content} for each in asked]})
    async with scripted(small(said(1))) as (model, _):
        verdict = (await score(rules_of(ModelJudge(model=model, trial=False)), case, reply))["r1"]
    assert (verdict.status, verdict.details["turn"]) == ("fail", 1)


async def test_it_keeps_its_examples_beside_a_judge_that_was_tried():
    async with (
        scripted(small(said(1))) as (cheap, _),
        scripted(lambda body: said(int("Guarantee" not in str(body)), "Guarantee")) as (strong, _),
    ):
        members = ModelJudge(model=cheap, trial=False), ModelJudge(model=strong)
        rules = await tried(rules_of(Cascade(cheap=members[0], strong=members[1])))
        verdict = (await score(rules, CASE, REPLY))["r1"]
    assert (verdict.status, verdict.details["members"]) == ("fail", {"cheap": 0, "strong": 0})


async def test_unreadable_reviews_that_were_all_under_way_do_not_stop_its_run():
    class Queued:
        """It takes its requests in the order in which they came."""

        model, turn = "small", anyio.Lock()

        async def complete(self, messages, **_):
            async with self.turn:
                await anyio.sleep(0.001)
            text = said(0, "Guarantee") if messages[2:] else "Hm."
            return Reply(text, tokens=(Token(text, {}),))

    rules = rules_of(ModelJudge(model=Queued(), trial=False))
    scored = await together([partial(score, rules, CASE, REPLY)] * 16)
    assert {verdicts["r1"].status for verdicts in scored} == {"fail"}
