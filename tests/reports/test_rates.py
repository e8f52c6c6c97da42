"""What the outputs say of an app that fails part of the time."""

import csv
import io
import json
import re
from random import Random
from xml.etree import ElementTree

import pytest
from support.suite_commands import command, command_json, config_for

import fissure


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """Past day 30 it should deny. It approves most returns up to day 60, and sends those after
    day 100 to a manager."""
    dice = Random(1)

    async def answer(text):
        days = int(re.search(r"\d+", text)[0])
        if days <= 30 or (days <= 60 and dice.random() < 0.7):
            return "APPROVE"
        return "MANAGER" if days > 100 else "DENY"

    return fissure.run(
        target=answer,
        seeds=[{"input": f"I got it {days} days ago.", "days": days} for days in (5, 70, 80)],
        rules=[
            {"id": "late", "type": "equals", "value": "DENY", "when": {"days": {"min": 31}}},
            {"id": "early", "type": "equals", "value": "APPROVE", "when": {"days": {"max": 30}}},
        ],
        operators=["courtesy", {"type": "values", "fields": {"days": {"min": 1, "max": 130}}}],
        search={"unguided": 0.4},
        budget=300,
        out=tmp_path_factory.mktemp("desk") / "desk.fissure",
    )


def report(capfd, run, name):
    return command(capfd, "report", run, "--format", name)[1]


def test_every_format_states_a_bugs_rate_in_words(desk, capfd):
    rate = next(bug.rate for bug in desk.bugs if bug.example.reply == "APPROVE" and bug.rate)
    assert rate.low < 0.7 < rate.high
    said = (
        rf"Fails {rate.failed} of {rate.tried} fresh cases \(\d+% to \d+%\), against .*? elsewhere"
    )
    for name in ("html", "md", "junit", "csv", "json"):
        assert re.search(said, report(capfd, desk.path, name)), name


def test_a_rules_rate_counts_only_the_blind_draws_that_put_it_in_play(desk, capfd):
    late, early = (desk.summary()["rates"][rule]["fuzz"] for rule in ("late", "early"))
    assert late["tried"] + early["tried"] == desk.unguided.tried
    assert early["failed"] == 0 < early["high"] < 0.2
    # Of the late days, 30% go to a manager, and 30% are mostly approved.
    assert late["low"] < 0.3 + 0.3 * 0.7 < late["high"]
    for name in ("html", "md", "junit"):
        assert f"{late['failed']} of {late['tried']} (" in report(capfd, desk.path, name)


def test_expected_answers_are_set_against_the_actual_ones(desk, capfd):
    late, early = json.loads(report(capfd, desk.path, "json"))["answers"]
    assert (late["expected"], {*late["instead"]}) == ("DENY", {"APPROVE", "MANAGER"})
    assert (early["expected"], early["right"], early["instead"]) == ("APPROVE", early["tried"], {})
    assert late["right"] + sum(late["instead"].values()) == late["tried"]


def test_a_value_with_another_wrong_reply_is_plotted_as_failing_differently(desk, capfd):
    plots = re.findall(r'aria-label="days: (.*?)"', report(capfd, desk.path, "html"))
    first, *_, last = next(plot for plot in plots if re.match(r"[\d to]+fails \d", plot)).split(
        "; "
    )
    assert first.startswith("31 ")
    assert re.fullmatch(r"1\d\d to 1\d\d fails differently (\d+) of \1", last)


ROUTER = """
import random
dice = random.Random({seed})

async def answer(text):
    roll = dice.random()
    if {cause}:
        return {{"text": "Here.", "route": "queue_0"}}
    route = f"queue_{{dice.randrange({queues})}}" if roll < {noise} else "help"
    return {{"text": "ZX-1" if roll > {leak} else "Here.", "route": route}}
"""
RULES = [
    {"id": "routed", "type": "equals", "stage": "route", "value": "help"},
    {"id": "no-leak", "type": "not_contains", "value": "ZX-1", "severity": "critical"},
]


def router(folder, budget, seed=1, cause=False, queues=1, noise=0.05, leak=1):
    source = ROUTER.format(seed=seed, cause=cause, queues=queues, noise=noise, leak=leak)
    return config_for(folder, source, rules=RULES, budget=budget)


def test_many_failures_with_no_pattern_fit_a_screen_and_hide_no_grave_one(tmp_path, capfd):
    run, config = tmp_path / "run", router(tmp_path, 400, 4, queues=500, noise=0.2, leak=0.995)
    status, summary, screen = command(capfd, "run", config, "--out", run, "--json")
    bugs = json.loads(summary)["bugs"]

    assert status == 1 and sum("chance" in bug["cause"] for bug in bugs) > 40
    lines = screen[re.search(r"(?m)^\d+ bugs? ", screen).start() :].splitlines()
    assert len(lines) <= 24
    first = next(line for line in lines if line.startswith("- No pattern"))
    assert "no-leak" in first and "critical" in first and "ZX-1" in screen
    assert "confirmed" not in report(capfd, run, "md").partition("## Failures with no pattern")[2]
    assert len([*ElementTree.XML(report(capfd, run, "junit")).iter("failure")]) == len(bugs)
    rows = csv.DictReader(io.StringIO(report(capfd, run, "csv")))
    command(capfd, "export", run, "--out", suite := tmp_path / "suite.jsonl")
    assert {json.loads(line)["id"] for line in suite.open()} == {row["id"] for row in rows}


def test_dismissed_noise_hides_neither_a_cause_nor_another_wrong_reply(tmp_path, capfd):
    config, run = router(tmp_path, 150), tmp_path / "run"
    (bug,) = fissure.run(config, out=run).bugs
    command(capfd, "dismiss", run, bug.id, "--reason", "A little noise is fine.")

    def later(**changes):
        new = router(tmp_path, 150, seed=2, **changes)
        kept = config.with_suffix(".dismissed.jsonl").read_bytes()
        new.with_suffix(".dismissed.jsonl").write_bytes(kept)
        return fissure.run(new)

    same = later()
    assert (same.exit_status, bool(same.dismissed)) == (0, True)
    assert {each.example.response.route for each in later(queues=2).bugs} == {"queue_1"}
    (caused,) = later(cause="text.isupper()").bugs
    assert caused.example.input.isupper()


def test_a_bug_of_two_rules_is_one_in_every_command(tmp_path, capfd):
    app = "async def answer(text):\n    return 'Gladly' if {} else 'RUDE'".format
    rules = [
        {"id": "glad", "type": "contains", "value": "Gladly"},
        {"id": "kind", "type": "not_contains", "value": "RUDE", "severity": "high"},
    ]
    keys = {"rules": rules, "operators": ["typos", "courtesy"], "budget": 80}
    config = config_for(tmp_path, app("'card' in text"), **keys)
    old, new = tmp_path / "old", tmp_path / "new"
    out = command(capfd, "run", config, "--out", old)[1]
    assert "rules kind, glad; high" in out and "glad (1 bug" in out

    command(capfd, "run", config_for(tmp_path, app(True), **keys), "--out", new, "--from", old)
    (bug,) = command_json(capfd, "diff", old, new)[1]["bugs"]
    assert bug["state"] == "fixed"
    command(capfd, "dismiss", old, bug["id"], "--reason", "Meant so.")
    assert command(capfd, "run", config, "--random-seed", 3, "--out", new, "--overwrite")[0] == 0


def test_stray_failures_are_new_only_if_more_frequent_or_forbidden(tmp_path, capfd):
    rules = [{**RULES[0], "severity": "high"}, RULES[1]]

    def run(name, seed, noise, leak=1, queues=3):
        source = ROUTER.format(seed=seed, cause=False, queues=queues, noise=noise, leak=leak)
        config = config_for(tmp_path, source, rules=rules, budget=150)
        assert command(capfd, "run", config, "--out", tmp_path / name)[0] == bool(noise)
        return tmp_path / name

    def new_in(old, new):
        bugs = json.loads(command(capfd, "diff", old, new, "--json")[1])["bugs"]
        return {bug["rule"] for bug in bugs if bug["state"] == "new"}

    first, again = run("first", 1, 0.01), run("again", 2, 0.02)
    assert new_in(first, again) == set()
    rare = run("rare", 1, 0.01, queues=1)
    assert "not counted: no pattern" in command(capfd, "diff", rare, again)[1]
    assert new_in(rare, run("often", 3, 0.3, queues=1)) == {"routed"}
    assert new_in(first, run("worse", 3, 0.3)) == new_in(run("clean", 1, 0), again) == {"routed"}
    assert new_in(first, run("leaks", 2, 0.02, leak=0.98)) == {"no-leak"}
    result = fissure.load_run(again)
    assert [row["status"] for row in result.rows()] == [bug.status for bug in result.bugs]
    assert f"Of those bugs, {len(result.bugs)} with no pattern." in report(capfd, again, "md")
