import threading
import time

import anyio
import numpy as np
import pytest
from support.verdicts import verdict

from fissure._calls.meter import acting_as, current_role
from fissure._types.cases import Case, Reply
from fissure._types.errors import BudgetSpent, InputError
from fissure._types.rules import Rule, Verdict, first_stage
from fissure.rules import (
    Contains,
    Equals,
    Length,
    NotContains,
    Recall,
    Responds,
    Tool,
    as_rules,
    function,
    rule_for,
    score,
)

CASE = Case.of("Where is my card?")


class Judge:
    def __init__(self, answer):
        self.answer, self.asked = answer, []

    async def judge(self, case, reply, rules):
        self.asked.append(([rule.id for rule in rules], current_role.get()))
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


@pytest.mark.parametrize(
    ("result", "threshold", "status"),
    [
        (True, 1, "pass"),
        (False, 0, "fail"),
        (np.bool_(False), 0, "fail"),
        (0.5, 0.5, "pass"),
        (0.8, 0.9, "fail"),
        (np.float32(0.25), 0.5, "fail"),
        (Verdict(np.float32(0.75)), 0.5, "pass"),
        (Verdict(0.75), 0.8, "fail"),
        (Verdict(0.1, "pass"), 0.5, "pass"),
        (Verdict(status="not_applicable"), 0.5, "not_applicable"),
        *((bad, 0.5, "unscored") for bad in (None, float("nan"), 9, -1, "yes", np.ones(2))),
    ],
)
def test_a_functions_result_is_resolved_against_the_threshold(result, threshold, status):
    assert verdict(lambda case, reply: result, "x", threshold=threshold).status == status


def test_a_check_that_raises_or_hangs_is_unscored_with_the_reason():
    raised = verdict(lambda case, reply: reply.data["x"], "x")
    assert raised.status == "unscored" and "TypeError" in raised.reason
    release = threading.Event()
    hung = verdict(function(call=lambda case, reply: release.wait(), timeout=0.02), "x")
    release.set()
    assert hung.status == "unscored" and "0.02 s" in hung.reason


@pytest.mark.anyio
async def test_a_sync_check_gets_one_call_at_a_time():
    inside, seen = [], []

    def check(case, reply):
        inside.append(1)
        time.sleep(0.005)
        seen.append(len(inside))
        return bool(inside.pop())

    async with anyio.create_task_group() as tasks:
        for _ in range(6):
            tasks.start_soon(score, as_rules([check]), CASE, Reply("x"))
    assert seen == [1] * 6


@pytest.mark.anyio
async def test_each_judge_is_asked_once_for_all_its_rules_and_order_is_kept():
    shared, other = Judge([Verdict(0.2), Verdict(0.9)]), Judge(RuntimeError("down"))
    rules = [
        Rule("a", judge=shared),
        Rule("b", judge=other),
        Rule("c", Responds()),
        Rule("d", judge=shared),
    ]
    with acting_as("target"):
        verdicts = await score(rules, CASE, Reply("x"))
    statuses = [(name, each.status) for name, each in verdicts.items()]
    assert statuses == [("a", "fail"), ("b", "unscored"), ("c", "pass"), ("d", "pass")]
    assert shared.asked == [(["a", "d"], "judge")]


@pytest.mark.anyio
@pytest.mark.parametrize("answer", [None, [], [None], [Verdict(1.0), Verdict(1.0)]])
async def test_a_judge_with_no_usable_answer_is_unscored(answer):
    verdicts = await score([Rule("a", judge=Judge(answer))], CASE, Reply("x"))
    assert verdicts["a"].status == "unscored"


@pytest.mark.anyio
async def test_a_judge_that_hangs_is_unscored():
    class Hangs:
        timeout = 0.01

        async def judge(self, case, reply, rules):
            await anyio.sleep_forever()

    assert (await score([Rule("a", judge=Hangs())], CASE, Reply("x")))["a"].status == "unscored"


@pytest.mark.anyio
async def test_a_stop_passes_through_checks_and_judges():
    def check(case, reply):
        raise BudgetSpent("spent")

    grouped = ExceptionGroup("", [ValueError(), BudgetSpent("spent")])
    for rule in (Rule("a", check), Rule("b", judge=Judge(grouped))):
        with pytest.raises(BudgetSpent):
            await score([rule], CASE, Reply("x"))


@pytest.mark.anyio
async def test_only_responds_sees_an_error():
    rules = as_rules([NotContains(value="x"), Responds(), Rule("j", judge=Judge([]))])
    verdicts = await score(rules, CASE, Reply(error="timed out"))
    assert {name: each.status for name, each in verdicts.items()} == {"responds": "fail"}


def test_confidence_steers_and_never_decides():
    def signal(check, sure, **rule):
        return verdict(check, {"text": "a", "confidence": sure, "p": "0.7"}, **rule).signal

    assert verdict(Equals(value="a"), {"text": "a", "confidence": 1e-9}).status == "pass"
    assert signal(Equals(value="a"), 1e-9) == 1e-9
    assert signal(Equals(value="b"), 0.75) == 0.25
    assert 0.25 < signal(Equals(value="b"), 0.1) < 0.5
    assert signal(Equals(value="a"), 87) is None
    assert signal(Equals(value="a"), 0.2, confidence=False) is None
    assert signal(Equals(value="a"), 0.2, confidence="p") == 0.7
    assert signal(lambda case, reply: True, 0.2) == 0.2
    assert signal(lambda case, reply: 0.9, 0.2) is None
    assert signal(lambda case, reply: Verdict(1.0, signal=0.6), 0.2, confidence="p") == 0.6
    assert signal(Length(max=9), 0.2) == signal(Length(max=9), 0.9)


@pytest.mark.anyio
async def test_the_first_stage_that_went_wrong_is_named_behind_a_good_answer():
    rules = as_rules(
        [Contains(value="Paris"), Tool(value="look", arguments={"q": 1}), Recall(value="d1")]
    )

    async def stage(text="Paris", name="look", q=1, document="d1", rules=rules):
        calls = [{"name": name, "arguments": {"q": q}}]
        reply = Reply.of({"text": text, "tool_calls": calls, "documents": [{"id": document}]})
        return first_stage(rules, await score(rules, CASE, reply))

    assert await stage() is None
    assert await stage(text="Rome") == "answer"
    assert await stage(text="Rome", q=2) == "arguments"
    assert await stage(name="book") == "tool"
    assert await stage(name="book", document="d2") == "retrieval"
    assert await stage(text="Rome", rules=rules[:1]) is None


def test_rules_get_distinct_ids():
    def polite(case, reply):
        """Says please."""

    rules = as_rules([polite, lambda c, r: 1, polite, Responds(), Rule("responds", polite)])
    assert [rule.id for rule in rules] == ["polite", "rule-2", "polite-2", "responds-2", "responds"]
    assert rules[0].text == "Says please."


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([], "no rules"),
        (Responds(), "must be a list"),
        ([Rule("a", Responds()), Rule("a", Responds())], "rules 1 and 2 share the id `a`"),
        ([Rule("a")], "either a `check` or a `judge`"),
        ([lambda reply: True], r"called with \(case, reply\)"),
        ([Responds], "Give an instance"),
        (["Be polite."], "not 'Be polite.'"),
        ([Rule("a", Responds(), confidence="a..b")], "JMESPath"),
    ],
)
def test_unusable_rules_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        as_rules(values)


def test_a_check_fills_only_what_the_rule_leaves_out():
    rule = rule_for(NotContains(value=["ZX-4471", 99]), id="leak")
    assert rule.secret == ("ZX-4471", "99") and "does not contain" in rule.text
    assert as_rules([Rule("leak", NotContains(value="ZX"))])[0].secret == ("ZX",)
    rule = rule_for(Recall(value="d1"), id="r", text="Mine.", stage="context")
    assert (rule.text, rule.stage) == ("Mine.", "context")
