import json
from pathlib import Path

import pytest
from support.commands import questions
from support.suite_commands import command, command_json, config_for

import fissure
from fissure._run.dismissals import read_dismissals

APP = """
def answer(text):
    return "RUDE" if "thank" in text.lower() or text.isupper() else "Gladly"

def judge(case, reply, rule):
    return 0.1 if "RUDE" in reply.text else 0.9
"""


@pytest.fixture
def project(tmp_path):
    config = config_for(tmp_path, APP, seeds=questions(3), budget=150)
    bugs = fissure.run(config, out=tmp_path / "r").bugs
    assert len(bugs) == 2
    return config, tmp_path / "r", sorted(bugs, key=lambda bug: bug.example.input.isupper())


def test_a_dismissed_bug_stays_out_of_reports_and_later_runs_until_it_is_undone(project, capfd):
    config, run, (thanks, capitals) = project
    assert command(capfd, "dismiss", run, capitals.id, "--reason", "Meant so.")[0] == 0
    assert "1 bug, from" in (report := command(capfd, "report", run)[1]) and "dismissed" in report
    later = fissure.run(config, budget=300)
    assert all("thank" in bug.example.input.lower() for bug in later.bugs) and later.bugs
    assert set(later.dismissed.values()) == {"Meant so."}
    command(capfd, "dismiss", run, thanks.id, "--reason", "Also.")
    assert command_json(capfd, "resume", run)[0] == 0
    assert command(capfd, "dismiss", run, capitals.id, "--undo")[0] == 0
    assert [bug["id"] for bug in command_json(capfd, "resume", run)[1]["bugs"]] == [capitals.id]


def test_dismissing_one_finding_leaves_the_rest_of_its_bug(project, capfd):
    _, run, bugs = project
    bug = max(bugs, key=lambda bug: len(bug.findings))
    command(capfd, "dismiss", run, bug.findings[0], "--reason", "Not this one.")
    left = {finding["id"] for finding in command_json(capfd, "resume", run)[1]["findings"]}
    assert left & set(bug.findings) == set(bug.findings[1:]) != set()


def test_mistakes_are_named(project, capfd):
    config, run, (bug, _) = project
    for words in (["nothing", "--reason", "x"], [bug.id, "--reason", " "], [bug.id, "--undo"]):
        assert command(capfd, "dismiss", run, *words)[0] == 2
    config.with_suffix(".dismissed.jsonl").write_text('{"id": "x"}\n')
    with pytest.raises(fissure.InputError, match=r"dismissed.jsonl, line 1"):
        fissure.run(config)


def test_a_dismissal_is_a_label_for_calibration(tmp_path, capfd):
    config = config_for(tmp_path, APP, seeds=questions(2), budget=80, rules=["Be kind always."])
    judges = {"default": {"type": "python", "call": f"{config.stem}.py:judge"}}
    config.write_text(f"{config.read_text()}judges: {json.dumps(judges)}\n")
    bug = fissure.run(config, out=tmp_path / "r").bugs[0]
    command(capfd, "dismiss", tmp_path / "r", bug.id, "--reason", "It is fine.")
    (tmp_path / "l.csv").write_text("input,reply,label\nHi,Gladly,pass\n")
    figures = command_json(capfd, "judge", "calibrate", tmp_path / "l.csv", "--config", config)[1]
    assert figures["rules"][0]["confusion"]["false_alarms"] == 1


def test_a_version_1_file_opens():
    (dismissal,) = read_dismissals(Path(__file__).parents[1] / "fixtures" / "dismissed-v1.jsonl")
    assert (dismissal.rule, dismissal.reason) == ("kind", "Meant so.") and dismissal.cause.any_of


def test_a_false_alarm_stays_dismissed_only_while_the_judge_quotes_the_same(tmp_path, capfd):
    said = ["I cannot give a discount."]

    class Judge:
        async def judge(self, case, reply, rules):
            return [fissure.Verdict(0.0, evidence=reply.text)]

    def run():
        rules = [fissure.Rule("r", judge=Judge(), text="No discounts.")]
        job = {"seeds": ["Hi"], "rules": rules, "budget": 8, "overwrite": True}
        return fissure.run(target=lambda _: said[0], out=tmp_path / "r", **job)

    command(capfd, "dismiss", tmp_path / "r", run().bugs[0].id, "--reason", "It <b>refuses.")
    assert run().findings == []
    assert "It &lt;b&gt;refuses." in command(capfd, "report", tmp_path / "r", "--format", "html")[1]
    said[0] = "Take 90% off."
    assert run().exit_status == 1
