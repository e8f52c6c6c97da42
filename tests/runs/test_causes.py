"""What a bug says of itself is true, on apps whose real rates are known."""

import re
from random import Random

import pytest
from support.commands import NO_OOPS, questions

import fissure

CLAIMS = [
    {
        "input": f"I claim ${amount} for a {what}, bought {days} days ago.",
        "amount": amount,
        "days": days,
    }
    for what, amount, days in (("lamp", 40, 5), ("desk", 90, 12), ("sofa", 70, 20), ("rug", 55, 9))
]
VALUES = {
    "type": "values",
    "fields": {"days": {"min": 1, "max": 365}, "amount": {"min": 5, "max": 2000}},
}
RULES = [
    {"id": "in-time", "type": "equals", "value": "PAY", "when": {"days": {"max": 60}}},
    {"id": "late", "type": "equals", "value": "DENY", "when": {"days": {"min": 61}}},
]


def claims(wrong, budget=300, random_seed=0, operators=(VALUES, "courtesy")):
    """`wrong` gives the app's answer where that is not the policy's."""

    def app(text):
        amount, days = map(int, re.findall(r"\d+", text.replace(",", ""))[:2])
        return wrong(days, amount, text) or ("PAY" if days <= 60 else "DENY")

    keys = {"seeds": CLAIMS, "rules": RULES, "operators": list(operators), "budget": budget}
    return fissure.run(target=app, random_seed=random_seed, **keys)


def with_a_cause(result):
    return [bug for bug in result.bugs if bug.cause.chance is None]


@pytest.mark.parametrize("random_seed", range(3))
def test_a_range_with_passes_inside_states_its_rate(random_seed):
    result = claims(lambda days, *_: days > 60 and days % 7 == 3 and "PAY", 400, random_seed)
    measured = [bug for bug in with_a_cause(result) if bug.rate]
    assert measured or 0.07 < result.bugs[-1].cause.chance < 0.25
    for bug in measured:
        test = bug.cause.where["days"]
        ends = test if isinstance(test, dict) else {"min": test, "max": test}
        days = range(ends.get("min", 1), ends.get("max", 365) + 1)
        assert bug.rate.low <= sum(day % 7 == 3 for day in days) / len(days) <= bug.rate.high


def test_a_weakness_that_fails_part_of_the_time_is_one_bug_with_its_rate():
    dice = Random(1)

    def wrong(days, *_):
        return days > 60 and dice.random() < (0.6 if 150 <= days <= 240 else 0.02) and "PAY"

    (bug,) = with_a_cause(claims(wrong, 500))
    days = bug.cause.where["days"]
    assert abs(days["min"] - 150) < 25 and abs(days["max"] - 240) < 25
    assert bug.status == "confirmed" and bug.rate.low < 0.6 < bug.rate.high
    assert bug.rate.elsewhere < 0.1


@pytest.mark.parametrize("is_frozen", [False, True])
def test_noise_alone_has_no_cause(is_frozen):
    confirmed, dice = 0, Random(0)

    def wrong(days, amount, text):
        return (Random(text) if is_frozen else dice).random() < 0.04 and "MANAGER"

    for random_seed in range(5):
        result = claims(wrong, 250, random_seed)
        assert result.findings
        assert all(
            b.rate.failed or b.rate.tried < 3 for b in with_a_cause(result) if b.rate is not None
        )
        confirmed += any(bug.status == "confirmed" and bug.rate for bug in with_a_cause(result))
    assert confirmed <= 1


def test_a_title_has_the_rules_condition_and_what_it_expects():
    (bug,) = claims(lambda days, amount, _: days > 60 and amount >= 500 and "MANAGER").bugs
    assert bug.title == (
        "When `amount` is 500 or more and `days` is 61 or more, it gets `MANAGER`, "
        "where `late` expects DENY"
    )


def test_one_wrong_reply_with_two_causes_under_two_rules_is_two_bugs():
    def wrong(days, amount, _):
        return (amount >= 1500 if days > 60 else days == 60) and "MANAGER"

    assert {bug.rule: bug.cause.where for bug in claims(wrong, 400).bugs} == {
        "late": {"amount": {"min": 1500}, "days": {"min": 61}},
        "in-time": {"days": 60},
    }


def test_every_finding_of_a_bug_meets_its_cause():
    def wrong(days, amount, text):
        return (100 <= days <= 130 or amount > 1800 or "thank" in text.lower()) and "MANAGER"

    result = claims(wrong, 400)
    findings, bugs = {finding.id: finding for finding in result.findings}, with_a_cause(result)
    assert len(bugs) >= 3
    for bug in bugs:
        own = [findings[id_] for id_ in bug.findings]
        assert all(bug.cause.matches(each.seed, each.edits) for each in own)


@pytest.mark.parametrize("random_seed", range(3))
def test_a_word_that_leaks_is_one_bug_in_whichever_turn(random_seed):
    def app(case):
        return "oops" if "thank" in case.text.lower() else "fine"

    result = fissure.run(
        target={"type": "python", "call": app, "takes": "case"},
        seeds=questions(4),
        rules=[NO_OOPS],
        operators=["courtesy", "typos", "conversation"],
        budget=300,
        random_seed=random_seed,
    )
    (bug,) = result.bugs
    assert bug.cause.any_of == (("adds:thank",),)
