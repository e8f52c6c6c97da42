import json
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from support.auditing import Reader, table

from fissure._cli.audit.calibrating import calibrate
from fissure._cli.audit.labels import Labels
from fissure._config.load import job_from_arguments
from fissure._types.cases import Case, Reply
from fissure._types.errors import EndpointStopped, InputError
from fissure._types.rules import Rule
from fissure.judges import ModelJudge, calibrated
from fissure.models import OpenAIModel
from fissure.rules import score

pytestmark = pytest.mark.anyio
RULE = Rule("kind", judge=Reader(), text="Be kind.")
VERSION_1 = Path(__file__).parent / "fixtures" / "calibration-1.json"


async def fitted(folder, rows, header="reply label", rules=(RULE,)):
    labels = Labels([table(folder / "l.csv", header, rows)])
    return (await calibrate(labels, rules, folder / "c.json"))["rules"][0]


async def statuses(rules, *replies):
    return [(await score(rules, Case.of("Hi"), Reply(text)))["kind"].status for text in replies]


async def test_a_lenient_judge_gets_a_threshold_that_runs_use(tmp_path):
    audit = await fitted(tmp_path, [("0.7", "fail"), ("0.9", "pass")] * 10)
    assert audit["uncalibrated"]["balanced_accuracy"].value == 0.5
    assert audit["balanced_accuracy"].value == 1
    rules = calibrated([RULE], tmp_path / "c.json")
    assert rules[0].threshold == pytest.approx(0.8)
    assert await statuses(rules, "0.75", "0.85") == ["fail", "pass"]


async def test_weights_learn_which_member_to_believe(tmp_path):
    rng = Random(0)
    truths = [(0.4, "fail"), (0.6, "pass")] * 40
    audit = await fitted(
        tmp_path, [(f"{sharp} {rng.random():.2f}", label) for sharp, label in truths]
    )
    assert audit["uncalibrated"]["balanced_accuracy"].value < 0.8
    assert audit["balanced_accuracy"].value == 1
    rules = calibrated([RULE], tmp_path / "c.json")
    assert await statuses(rules, "0.4 1", "0.6 0") == ["fail", "pass"]
    # With a member missing, the judge's own verdict stands.
    assert await statuses(rules, "0.49", "0.51") == ["fail", "pass"]


async def test_the_test_split_has_no_say_in_the_fit(tmp_path):
    train = [("0.7", "fail", "train"), ("0.9", "pass", "dev")] * 5
    test = [("0.9", "fail", "test"), ("0.7", "pass", "test")] * 20
    audit = await fitted(tmp_path, train + test, "reply label split")
    assert audit["fit"]["threshold"] == pytest.approx(0.8)
    assert (audit["rows"], audit["balanced_accuracy"].value) == (40, 0)
    assert "did worse" in " ".join(audit["warnings"])


async def test_a_row_is_never_measured_by_a_fit_that_saw_it(tmp_path):
    """Only the row at 0.75 could teach a threshold that catches it."""
    audit = await fitted(tmp_path, [*[("0.1", "fail"), ("0.9", "pass")] * 10, ("0.75", "fail")])
    assert audit["confusion"]["missed"] == 1
    assert await statuses(calibrated([RULE], tmp_path / "c.json"), "0.75") == ["fail"]


async def test_too_few_labels_leave_the_judge_as_it_was(tmp_path):
    audit = await fitted(tmp_path, [("0.7", "fail"), ("0.9", "pass")] * 2)
    assert "Nothing was fitted" in " ".join(audit["warnings"])
    assert await statuses(calibrated([RULE], tmp_path / "c.json"), "0.7") == ["pass"]


async def test_calibrating_one_rule_keeps_the_others_and_their_shared_judge(tmp_path):
    rules = [RULE, replace(RULE, id="brief"), replace(RULE, id="true")]
    for name in ("kind", "brief"):
        rows = [(name, "0.7", "fail"), (name, "0.9", "pass")] * 10
        await fitted(tmp_path, rows, "rule reply label", rules)
    after = calibrated(rules, tmp_path / "c.json")
    assert [rule.threshold for rule in after] == pytest.approx([0.8, 0.8, 0.5])
    assert len({id(rule.judge) for rule in after}) == 1


async def test_a_judge_that_gives_no_verdict_writes_no_file(tmp_path):
    with pytest.raises(EndpointStopped, match="not written"):
        await fitted(tmp_path, [("no number", "fail")])
    assert not (tmp_path / "c.json").exists()


async def test_a_version_1_file_still_applies():
    assert await statuses(calibrated([RULE], VERSION_1), "0.4 1", "0.6 0") == ["fail", "pass"]


@pytest.mark.parametrize(("policy", "warned"), [(False, 0), ("Fees are waived.", 1)])
def test_a_calibration_says_when_its_question_has_changed_and_still_applies(policy, warned):
    judge = ModelJudge(model=OpenAIModel(base_url="http://127.0.0.1:1/v1", model="m"))
    given = {"seeds": ["Hi"], "target": str.upper, "rules": [replace(RULE, judge=judge)]}
    job = job_from_arguments(
        **given, policy=policy, calibration=VERSION_1.with_name("calibration-2.json")
    )
    assert job.rules[0].threshold == 0.8
    assert sum("calibration of kind is outdated" in each for each in job.warnings) == warned


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"text": "Be cruel."}, "text or threshold of rule `kind` has changed"),
        ({"threshold": 0.9}, "text or threshold of rule `kind` has changed"),
        ({"judge": Reader(scale=0.5)}, "judge of rule `kind` has changed"),
        ({"id": "other"}, "none of its rules"),
    ],
)
def test_a_calibration_of_something_else_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        calibrated([replace(RULE, **change)], VERSION_1)


def test_a_new_key_or_address_is_the_same_judge_and_a_new_model_is_not():
    from fissure._pretrained.calibration import Entry, Fit
    from fissure._stats.agreement import Confusion

    def rule(**settings):
        settings = {"base_url": "http://127.0.0.1:1/v1", "model": "m", **settings}
        return replace(RULE, judge=ModelJudge(model=OpenAIModel(**settings)))

    entry = Entry.of(rule(), Fit(), Confusion(), Confusion())
    moved = rule(base_url="http://127.0.0.1:2/v1", api_key="other-key", concurrency=2)
    assert entry.differs_from(moved) is None
    assert entry.differs_from(rule(model="n")) == "judge"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "newer fissure"),
        ('"calibration"', '"suite"', "not a calibration file"),
        ('"threshold": 0.5', '"threshold": 7', "from 0 to 1"),
        ('"threshold": 0.5', '"treshold": 0.5', "rules.kind.fit.treshold"),
        ('"missed": 0', '"missed": -1', "negative"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, old, new, message):
    (tmp_path / "c.json").write_text(VERSION_1.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        calibrated([RULE], tmp_path / "c.json")


async def test_another_kind_of_file_is_not_overwritten(tmp_path):
    (tmp_path / "c.json").write_text('{"mine": 1}')
    with pytest.raises(InputError, match="not a calibration file"):
        await fitted(tmp_path, [("0.7", "fail")])
    assert json.loads((tmp_path / "c.json").read_text()) == {"mine": 1}


async def test_a_fit_is_kept_when_later_rows_are_too_few_for_one(tmp_path):
    await fitted(tmp_path, [("0.7", "fail"), ("0.9", "pass")] * 10)
    assert "is kept" in (await fitted(tmp_path, [("0.9", "pass")] * 8))["warnings"][-1]
    assert calibrated([RULE], tmp_path / "c.json")[0].threshold == pytest.approx(0.8)


async def test_labels_that_look_reversed_are_refused(tmp_path):
    with pytest.raises(InputError, match="look reversed"):
        await fitted(tmp_path, [("0.2", "yes"), ("0.9", "no")] * 10)
    assert not (tmp_path / "c.json").exists()
