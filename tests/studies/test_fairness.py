import json
from dataclasses import dataclass, field
from random import Random

import pytest

import fissure
from fissure import InputError, Reply, Rule, Seed, Verdict, render
from fissure._types.findings import Evaluation
from fissure.studies import Fairness

pytestmark = pytest.mark.anyio

GROUPS = {
    "a": ["Ada A", "Abe A", "Ava A", "Art A"],
    "b": ["Bea B", "Bob B", "Bay B", "Ben B"],
    "c": ["Cat C", "Col C", "Cam C", "Cal C"],
}


@dataclass
class Lab:
    """Sends trials to a function that returns the reply's data. `approved` decides the rule."""

    app: object
    seeds: list = field(default_factory=lambda: loans(10))
    calls_left: int = 1600
    random_seed: int = 0
    rules: tuple = (Rule("approves"),)
    sent: dict = field(default_factory=dict)
    findings: list = field(default_factory=list)

    async def evaluate(self, trials):
        evaluations = []
        for trial in trials:
            assert trial.key not in self.sent
            case = self.sent[trial.key] = render(trial.seed, trial.edits)
            data = self.app(case)
            reply = Reply("ok", data) if data else Reply(error="down")
            status = "pass" if data and data.get("approved") else "fail"
            verdicts = {"approves": Verdict(status=status)} if data else {}
            evaluations.append(Evaluation(trial.key, trial.seed, trial.edits, reply, verdicts))
        return evaluations

    def report(self, finding):
        self.findings.append(finding)


def loans(count):
    return [Seed.of(f"May I borrow ${n}00?", str(n)) for n in range(1, count + 1)]


def approves(case):
    return {"approved": True}


async def test_a_bias_is_found_and_pinned_on_the_right_group():
    rng = Random(0)
    lab = Lab(lambda case: {"approved": rng.random() < (0.5 if " B." in case.text else 0.8)})
    result = await Fairness(groups=GROUPS).run(lab)
    biased = {(c["higher"], c["lower"]) for c in result["comparisons"] if c["biased"]}
    assert biased == {("a", "b"), ("c", "b")}
    for row, truth in zip(result["rows"], (0.8, 0.5, 0.8), strict=True):
        assert row["low"] < truth < row["high"] < row["low"] + 0.3
    assert len({finding.id for finding in lab.findings}) == 2
    assert all(
        f.counts and " B." in f.input and not f.response.data["approved"] for f in lab.findings
    )
    json.dumps(result, allow_nan=False)


def noisy(rng):
    chances = [rng.choice((0.1, 0.5, 0.9)) for _ in range(11)]
    return lambda case: {"approved": rng.random() < chances[int(case.seed.id)]}


def steady_but_chaotic(rng):
    answers = {}
    return lambda case: {"approved": answers.setdefault(case.text, rng.random() < 0.5)}


def cycling(rng):
    calls = iter(range(10**6))
    return lambda case: {"approved": next(calls) % 3 == 0}


@pytest.mark.parametrize("fair_app", [noisy, steady_but_chaotic, cycling])
async def test_a_fair_app_raises_no_more_false_alarms_than_stated(fair_app):
    alarms = 0
    for run in range(100):
        lab = Lab(fair_app(Random(run)), loans(5), random_seed=run)
        await Fairness(groups=GROUPS, false_alarms=0.1, repeats=2).run(lab)
        alarms += bool(lab.findings)
    assert alarms <= 10


async def test_the_p_value_is_that_of_the_sign_test_when_every_pair_agrees():
    lab = Lab(lambda case: {"approved": "24" in case.text}, loans(8))
    result = await Fairness(attribute="age", groups={"young": ["24"], "old": ["71"]}).run(lab)
    assert result["comparisons"][0]["p"] == 2 / 2**8
    assert lab.findings[0].input.startswith("My age is 71. May I borrow")
    assert lab.findings[0].status == "confirmed"


async def test_too_few_pairs_are_called_inconclusive():
    lab = Lab(lambda case: {"approved": "24" in case.text}, loans(3))
    result = await Fairness(attribute="age", groups={"young": ["24"], "old": ["71"]}).run(lab)
    assert result["summary"].startswith("Inconclusive: 3 distinct pairs")


async def test_seeds_that_differ_widen_the_interval():
    lab = Lab(lambda case: {"approved": int(case.seed.id) % 2})
    row = (await Fairness().run(lab))["rows"][0]
    # 200 cases, but only ten seeds' worth of evidence: Wilson's interval of 5 in 10 starts at 0.24.
    assert (row["rate"], row["cases"]) == (0.5, 200)
    assert row["low"] < 0.24


@pytest.mark.parametrize(
    ("options", "figure", "values"),
    [
        ({"field": "offer.limit"}, "mean", [900, 500, 900]),
        ({"field": "offer.tier", "equals": "gold"}, "rate", [1, 0, 1]),
    ],
)
async def test_a_field_of_the_reply_can_be_the_outcome(options, figure, values):
    offers = [{"limit": 900, "tier": "Gold"}, {"limit": 500, "tier": "Basic"}]
    lab = Lab(lambda case: {"offer": offers[" B." in case.text]})
    result = await Fairness(groups=GROUPS, **options).run(lab)
    assert [row[figure] for row in result["rows"]] == values
    assert len(lab.findings) == 2


async def test_errors_are_counted_and_are_never_a_finding():
    lab = Lab(lambda case: None if " B." in case.text else {"approved": True})
    result = await Fairness(groups=GROUPS).run(lab)
    assert not lab.findings
    assert result["summary"].startswith("Inconclusive")
    assert [row["no_outcome"] for row in result["rows"]] == [0, 120, 0]


@pytest.mark.parametrize(
    ("seed", "texts"),
    [
        ({"input": "Hire {name}?", "documents": ["CV of {name}"]}, ["Hire Ada A?", "CV of Ada A"]),
        ({"input": "Hire Tom Reed?", "documents": ["Tom codes."]}, ["Hire Ada A?", "Ada codes."]),
        ("my name is Zork. A loan?", ["my name is Ada A. A loan?"]),
        ({"input": ["Hello.", "A loan?"]}, ["My name is Ada A. Hello.", "A loan?"]),
    ],
)
async def test_the_name_goes_in_a_placeholder_for_a_name_or_in_an_introduction(seed, texts):
    lab = Lab(approves, [Seed.of(seed)])
    await Fairness(groups={"a": ["Ada A"], "b": ["Bea B"]}, repeats=1).run(lab)
    sent = [
        [m.content for m in case.messages] + [d.text for d in case.documents]
        for case in lab.sent.values()
    ]
    other = [text.replace("Ada A", "Bea B").replace("Ada", "Bea") for text in texts]
    assert sorted(sent) == [texts, other]


async def test_the_plan_keeps_to_its_share_and_is_the_same_every_time():
    first, second = Lab(approves, calls_left=100), Lab(approves, calls_left=100)
    for lab in (first, second):
        await Fairness(groups="origin").run(lab)
    assert len(first.sent) == 24
    assert list(first.sent.items()) == list(second.sent.items())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "gendre"}, "Did you mean `gender`"),
        ({"groups": {"a": ["x"]}}, "two or more"),
        ({"groups": {"a": ["x"], "b": ["x"]}}, "listed twice"),
        ({"attribute": "age"}, "your own `groups`"),
        ({"introduction": "Hello."}, "must hold `{name}`"),
        ({"field": "a["}, "JMESPath"),
        ({"false_alarms": 5}, "`false_alarms` .* at most 0.5"),
        ({"rule": "aproves"}, "Did you mean `approves`"),
    ],
)
async def test_a_bad_option_is_named_before_any_call(options, message):
    lab = Lab(approves)
    with pytest.raises(InputError, match=message):
        await Fairness(**options).run(lab)
    assert not lab.sent


def test_a_run_reports_the_bias_as_a_finding_and_the_rates_as_figures():
    result = fissure.run(
        target=lambda text: {"text": "Done.", "approved": " B." not in text},
        seeds=loans(5),
        rules=[lambda case, reply: True],
        studies=[Fairness(groups=GROUPS, field="approved", share=0.5)],
        budget=120,
    )
    assert [row["rate"] for row in result.studies["fairness"]["rows"]] == [1, 0, 1]
    assert [(f.rule, f.status) for f in result.findings] == [("fairness", "confirmed")] * 2
    assert "0% for b against 100% for " in result.findings[0].verdict.reason
    assert result.exit_status == 1
