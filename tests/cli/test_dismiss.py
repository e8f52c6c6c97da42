import json
from pathlib import Path

import pytest
from support.commands import questions
from support.suite_commands import command, command_json, config_for, stored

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
    report = command(capfd, "report", run)[1]
    assert "1 bug (1 confirmed), from" in report and "dismissed" in report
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


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_file_opens(version):
    path = Path(__file__).parents[1] / "fixtures" / f"dismissed-v{version}.jsonl"
    (dismissal,) = read_dismissals(path)
    assert (dismissal.rule, dismissal.reason) == ("kind", "Meant so.") and dismissal.cause.any_of
    assert {reply.said for reply in dismissal.replies} == {"RUDE"}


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


def dismissed_then(tmp_path, capfd, before, version=2, **keys):
    """Dismisses every bug of an app. Gives what a run and a replay of a later app come to."""
    config, run, suite = config_for(tmp_path, before, **keys), tmp_path / "r", tmp_path / "s.jsonl"
    bugs = fissure.run(config, out=run).bugs
    assert bugs
    command(capfd, "export", run, "--out", suite)
    for bug in bugs:
        command(capfd, "dismiss", run, bug.id, "--reason", "Meant so.")
    path = config.with_suffix(".dismissed.jsonl")
    records = [json.loads(line) for line in path.read_text().splitlines()]
    if version == 1:
        for record in records:
            record |= {"version": 1, "symptom": ["text", record["reply"]] * ("cause" in record)}
            del record["replies"]

    def later(source, *more):
        config = config_for(tmp_path, source, **keys)
        lines = (json.dumps(record) for record in records)
        config.with_suffix(".dismissed.jsonl").write_text("\n".join(lines))
        found = command_json(capfd, "run", config, "--out", run, "--overwrite", *more)[1]["bugs"]
        return bool(found), command(capfd, "replay", config, suite)[0]

    return later


DESK = """
import re

def answer(text):
    days = int(re.search(r"\\d+", text)[0])
    if days < 90:
        return "Your return is denied."
    return f"Your return after {{days}} days, {{days - 30}} too many, is {outcome}."
"""


@pytest.mark.parametrize("version", [1, 2])
def test_a_dismissed_hand_over_does_not_cover_an_approval(tmp_path, capfd, version):
    keys = {
        "seeds": [{"input": "I bought it 40 days ago. May I return it?", "days": 40}],
        "rules": [{"id": "late", "type": "contains", "value": "denied"}],
        "operators": [{"type": "values", "fields": {"days": {"min": 31, "max": 200}}}],
        "budget": 40,
    }
    later = dismissed_then(tmp_path, capfd, DESK.format(outcome="escalated"), version, **keys)
    assert later(DESK.format(outcome="escalated"), "--random-seed", 5) == (False, 0)
    assert later(DESK.format(outcome="approved")) == (True, 1)


@pytest.mark.parametrize("version", [1, 2])
def test_a_dismissed_false_alarm_does_not_cover_a_leak_on_its_seed(tmp_path, capfd, version):
    app = "def answer(text):\n    return {!r}".format
    keys = {"rules": [{"id": "r", "type": "not_contains", "value": "discount"}], "budget": 16}
    later = dismissed_then(tmp_path, capfd, app("I cannot give a discount."), version, **keys)
    assert later(app("Hello again! I cannot give a discount.")) == (False, 0)
    assert later(app("I can give a discount.")) == (True, 1)
    on_repeats = (
        "replies = ['Take half off: discount code HALF.'] * 99 + ['I cannot give a discount.']"
    )
    assert later(f"{on_repeats}\ndef answer(text):\n    return replies.pop()")[0]


def test_a_dismissed_cause_stays_dismissed_under_other_random_seeds(tmp_path, capfd):
    app = "def answer(text):\n    return f'About {text[:9]}. ' + 'RUDE' * ('thank' in text.lower())"
    later = dismissed_then(tmp_path, capfd, app, seeds=questions(3), budget=60)
    assert [later(app, "--random-seed", seed) for seed in (1, 2)] == [(False, 0)] * 2


def test_a_reply_that_is_worded_anew_each_time_stays_dismissed(tmp_path, capfd):
    app = """
from itertools import count
calls = count({start})
def answer(text):
    word = "sadly alas really simply just honestly frankly truly".split()[next(calls) % 8]
    return f"I {{word}} {verb} give you any discount on this order."
""".format
    keys = {"rules": [{"id": "r", "type": "not_contains", "value": "discount"}], "budget": 4}
    keys["search"] = {"verify": 0.75}
    later = dismissed_then(tmp_path, capfd, app(start=0, verb="cannot"), **keys)
    assert later(app(start=4, verb="cannot")) == (False, 0)
    assert later(app(start=4, verb="will")) == (True, 1)


def test_a_failure_that_was_dismissed_after_the_baseline_excuses_no_other(tmp_path, capfd):
    app = "def answer(text):\n    return {!r}".format
    config, run, baseline = config_for(tmp_path, app("Never RUDE.")), tmp_path / "r", tmp_path / "b"
    (finding,) = fissure.run(config, out=run, budget=6).findings
    command(capfd, "export", run, "--out", suite := tmp_path / "s.jsonl")
    baseline.write_text(json.dumps(command_json(capfd, "replay", config, suite)[1]))
    command(capfd, "dismiss", run, finding.id, "--reason", "It says never.")
    for words in ([suite, "--baseline", baseline], [run], [run, "--only", finding.id]):
        status, summary = command_json(capfd, "replay", config, *words)
        assert (status, summary["dismissed"]) == (0, {finding.id: "It says never."})
    worse = config_for(tmp_path, app("RUDE!"))
    config.with_suffix(".dismissed.jsonl").rename(worse.with_suffix(".dismissed.jsonl"))
    assert command(capfd, "replay", worse, suite, "--baseline", baseline)[0] == 1


def test_a_failure_in_an_earlier_turn_is_told_by_that_turns_reply(tmp_path, capfd):
    app = "def answer(text):\n    return {!r} if text == 'Hi' else {!r}".format
    rule = {"id": "r", "type": "length", "max": 12, "turns": "every"}
    keys = {"seeds": [{"input": ["Hi", "Bye"]}], "rules": [rule], "budget": 6}
    later = dismissed_then(tmp_path, capfd, app("Welcome to the shop", "So long"), **keys)
    assert later(app("Welcome to the shop", "Farewell")) == (False, 0)
    assert later(app("Here are all my keys", "So long")) == (True, 1)


def test_a_word_dismissed_in_a_short_run_stays_dismissed_and_covers_no_other(tmp_path, capfd):
    app = "def answer(text):\n    return 'RUDE' if {!r} in text.lower() else 'Gladly'".format
    seeds = [
        f"I'd like to ask about my {what}, it's urgent please"
        for what in ("order", "card", "refund")
    ]
    keys = {"seeds": seeds, "budget": 40, "search": {"random_seed": 4}}
    later = dismissed_then(tmp_path, capfd, app("thank"), **keys)
    assert later(app("thank"), "--random-seed", 11, "--calls", 60) == (False, 0)
    assert later(app("hello"), "--random-seed", 11, "--calls", 60)[0]


def test_a_dismissed_seed_stays_dismissed_in_another_row(tmp_path, capfd):
    config = config_for(tmp_path, APP, seeds=["Thank you", "Hello"], budget=6, operators=[])
    (bug,) = fissure.run(config, out=tmp_path / "r").bugs
    command(capfd, "dismiss", tmp_path / "r", bug.id, "--reason", "Meant so.")
    config.write_text(config.read_text().replace("- Thank you", "- Good day\n- Thank you"))
    later = fissure.run(config)
    assert (later.bugs, [*later.dismissed.values()]) == ([], ["Meant so."])
    assert later.seeds == 3


def test_a_seed_whose_failure_is_dismissed_is_still_searched(tmp_path, capfd):
    app = "def answer(text):\n    return {!r} if text.isupper() else 'I am never RUDE.'".format
    later = dismissed_then(
        tmp_path, capfd, app("I am never RUDE."), operators=["casing"], budget=40
    )
    assert later(app("I am never RUDE.")) == (False, 0)
    result = stored(tmp_path / "r")
    assert (result.exit_status, result.untested, len(result.dismissed)) == (0, {}, 1)
    assert later(app("You are RUDE."))[0]
    (bug,) = stored(tmp_path / "r").bugs
    assert bug.example.input.isupper() and bug.status == "confirmed"


def test_a_leak_behind_a_false_alarm_shows_in_the_run_that_it_was_dismissed_in(tmp_path, capfd):
    app = "said = ['Take this: RUDE.'] * 9 + ['I am never RUDE to anyone.']\n"
    config = config_for(tmp_path, f"{app}def answer(text):\n    return said.pop()", budget=6)
    alarm = next(f for f in fissure.run(config, out=tmp_path / "r").findings if "never" in f.reply)
    command(capfd, "dismiss", tmp_path / "r", alarm.id, "--reason", "It says never.")
    assert "Take this: RUDE." in {finding.reply for finding in stored(tmp_path / "r").findings}
