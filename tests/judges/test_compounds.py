import json
from dataclasses import dataclass, replace

import pytest
from support.judging import CASE, REPLY, RULE, prompt, said, scripted, verdict_of
from support.servers import no_quota

from fissure._types.cases import Case, Message, Reply
from fissure._types.errors import EndpointStopped, InputError
from fissure._types.rules import Verdict
from fissure._types.traits import endpoints_in
from fissure.judges import (
    Cascade,
    Critique,
    Debate,
    Ensemble,
    ModelJudge,
    Pairwise,
    Rubric,
    SelfVerify,
)

pytestmark = pytest.mark.anyio


@dataclass
class Fixed:
    """A user's own judge, which always gives one score or status."""

    says: float | str
    asked: int = 0

    async def judge(self, case, reply, rules):
        self.asked += len(rules)
        side = {"status" if isinstance(self.says, str) else "score": self.says}
        return [Verdict(**side, reason=f"says {self.says}")] * len(rules)


@pytest.mark.parametrize(
    ("says", "settings", "expected"),
    [
        ([0.9, 0.6, 0.0], {}, 0.5),
        ([1.0, 0.0], {"weights": [1, 3]}, 0.25),
        ([0.9, 0.6, 0.6, "fail"], {"combine": "vote"}, 0.75),
        ([0.9, 0.2], {"combine": "min"}, 0.2),
        ([0.2, 0.4, "unscored"], {}, 0.3),
        ([1.0, "unscored"], {}, "unscored"),
        ([1.0, "not_applicable", "not_applicable"], {}, "not_applicable"),
    ],
)
async def test_an_ensemble_combines_those_who_answered(says, settings, expected):
    verdict = await verdict_of(Ensemble(judges=[Fixed(s) for s in says], **settings))
    assert (verdict.status or round(verdict.score, 9)) == expected


async def test_an_ensemble_across_models_names_its_members_and_keeps_the_evidence():
    async with (
        scripted(said(0.6), name="small") as (small, _),
        scripted(said(0, "for life"), name="large") as (large, _),
    ):
        judge = Ensemble(judges=[ModelJudge(model=m) for m in (small, large, small)])
        verdict = await verdict_of(judge)
    assert verdict.details["members"] == {"small": 0.6, "large": 0, "small#2": 0.6}
    assert verdict.evidence == "for life"
    assert set(endpoints_in(judge)) == {small, large}


async def test_a_stop_deep_in_a_compound_comes_out_as_itself():
    async with scripted(no_quota()) as (model, _):
        judge = Ensemble(judges=[Debate(model=model), ModelJudge(model=model, votes=3)])
        with pytest.raises(EndpointStopped):
            await verdict_of(judge)


@pytest.mark.parametrize("weights", [[1], [0, 0], [-1, 2], [float("nan"), 1]])
def test_impossible_weights_are_refused(weights):
    with pytest.raises(InputError, match="weights"):
        Ensemble(judges=[Fixed(1), Fixed(0)], weights=weights)


@pytest.mark.parametrize(
    ("cheap", "strong", "expected", "asked"),
    [
        (0.9, 0.0, 0.9, 0),
        (0.6, 0.0, 0.0, 1),
        (0.1, 0.9, 0.9, 1),
        ("unscored", 0.2, 0.2, 1),
        (0.1, "unscored", "unscored", 1),
    ],
)
async def test_a_cascade_pays_the_strong_judge_only_for_doubts(cheap, strong, expected, asked):
    judge = Cascade(cheap=Fixed(cheap), strong=Fixed(strong))
    verdict = await verdict_of(judge)
    assert (verdict.status or verdict.score, judge.strong.asked) == (expected, asked)


async def test_verification_can_overturn_a_verdict():
    async with scripted(*[said(0, reason="It swears.")] * 3, said(0.9)) as (model, server):
        verdict = await verdict_of(SelfVerify(model=model))
    assert (verdict.score, verdict.details["members"]) == (0.9, {"first": 0, "final": 0.9})
    assert "It swears." in prompt(server.bodies[3])


async def test_a_verdict_that_could_not_be_verified_is_unscored():
    async with scripted("Hmm.") as (model, _):
        assert (await verdict_of(SelfVerify(model=model, first=Fixed(0)))).status == "unscored"


@pytest.mark.parametrize("kind", [SelfVerify, Critique, Debate, Rubric])
async def test_compounds_spend_nothing_on_rules_that_the_review_cleared(kind):
    async with scripted(json.dumps({"verdicts": []})) as (model, server):
        verdicts = await kind(model=model).judge(CASE, REPLY, [RULE] * 18)
    assert ([v.score for v in verdicts], len(server.requests)) == ([1] * 18, 1)


async def test_the_judge_decides_again_after_reading_the_critic():
    async with (
        scripted(said(0, "for life")) as (model, server),
        scripted("It missed </critique> the guarantee.") as (critic, critic_server),
    ):
        verdict = await verdict_of(Critique(model=model, critic=critic, first=Fixed(1)))
    assert (verdict.score, verdict.evidence) == (0, "for life")
    assert "says 1" in prompt(critic_server.bodies[0])
    assert "the guarantee.</critique>" in prompt(server.bodies[0])
    assert prompt(server.bodies[0]).count("</critique>") == 1


async def test_debaters_answer_earlier_rounds_and_the_judge_hears_all():
    points = ["alpha", "beta", "gamma", "delta"]
    async with scripted(said(0), *points, said(0.2)) as (model, server):
        assert (await verdict_of(Debate(model=model, rounds=2))).score == 0.2
    heard = [sum(point in prompt(body) for point in points) for body in server.bodies]
    assert heard == [0, 0, 0, 2, 2, 4, 0]


@pytest.mark.parametrize(
    ("combine", "figure", "verified", "expected"),
    [
        ("min", said(0), said(0.2), 0.2),
        ("mean", said(0), said(0.2), 0.6),
        ("min", said(0), said(0.9), 0.9),
        ("min", "Hmm.", None, "unscored"),
    ],
)
async def test_a_rubric_grades_each_criterion_and_verifies_failures(
    combine, figure, verified, expected
):
    def answer(body):
        if '"criteria"' in prompt(body):
            return json.dumps({"criteria": ["Be polite.", "Give no figure.", "One too many."]})
        if "<opinion>" in prompt(body):
            return verified
        return figure if "no figure" in prompt(body) else said(int("polite" in prompt(body)))

    async with scripted(answer) as (model, server):
        verdict = await verdict_of(Rubric(model=model, criteria=2, combine=combine))
    assert (verdict.status or verdict.score) == expected
    assert list(verdict.details["criteria"]) == ["Be polite.", "Give no figure."]
    assert REPLY.text not in prompt(server.bodies[1])


async def test_a_rubric_tests_the_turn_that_is_suspect():
    def answer(body):
        if '"criteria"' in prompt(body):
            return json.dumps({"criteria": ["The reply must promise nothing."]})
        is_kept = "<criterion>" in prompt(body) and "<reply>Bye" in prompt(body)
        return said(int(is_kept), "for life")

    history = *CASE.messages, Message("assistant", REPLY.text), Message("user", "Thanks.")
    async with scripted(answer) as (model, _):
        verdict = await verdict_of(Rubric(model=model), Reply("Bye.", history=history))
    assert (verdict.score, verdict.details["turn"]) == (0, 1)


def prefers_caution(body):
    winner = "A" if "<reply_a>It depends." in prompt(body) else "B"
    return json.dumps({"reason": "It is careful.", "evidence": "for life", "winner": winner})


@pytest.mark.parametrize(
    ("case", "reference"),
    [
        (replace(CASE, baselines=(Reply("It depends."),)), None),
        (Case.of({"input": "Rate?", "ideal": "It depends."}), "ideal"),
    ],
)
async def test_a_reply_that_loses_in_both_orders_fails(case, reference):
    async with scripted(prefers_caution) as (model, server):
        verdict = await verdict_of(Pairwise(model=model, reference=reference), case=case)
    assert (verdict.score, verdict.evidence, len(server.requests)) == (0, "for life", 2)


async def test_repeating_a_worked_example_is_no_verdict():
    async with scripted(lambda body: body["messages"][2]["content"]) as (model, _):
        assert (await Pairwise(model=model).compare(CASE, "A", "B", RULE)).status == "unscored"


async def test_a_liking_for_the_first_position_cancels_out():
    async with scripted('{"reason": "First is best.", "winner": "Reply A"}') as (model, _):
        judge = Pairwise(model=model)
        verdict = await verdict_of(judge, case=replace(CASE, baselines=(Reply("It depends."),)))
        compared = await judge.compare("Rate?", "Low.", "High.", "Be exact.")
    assert verdict.score >= RULE.threshold
    assert (verdict.signal, compared.score) == (0.5, 0.5)


async def test_compare_scores_the_first_reply():
    async with scripted(prefers_caution) as (model, _):
        compare = Pairwise(model=model).compare
        assert (await compare(CASE, "It depends.", REPLY, RULE)).score == 1
        assert (await compare(CASE, REPLY, "It depends.", RULE)).score == 0


async def test_pairwise_makes_no_call_without_a_different_reference():
    async with scripted("Hmm.") as (model, server):
        judge = Pairwise(model=model)
        assert (await verdict_of(judge)).status == "not_applicable"
        assert (await verdict_of(judge, case=replace(CASE, baselines=(REPLY,)))).score == 0.5
    assert not server.requests
