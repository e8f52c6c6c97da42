"""What `run --from` and `diff` say of a bug, after its app has changed."""

import pytest
from support.suite_commands import command, command_json, config_for

DESK = """
import random, re
dice = random.Random({seed})

async def answer(text):
    days, thanks = int(re.search(r"\\d+", text)[0]), "thank" in text.lower()
    return "APPROVE" if {wrong} else "DENY"
"""
KEYS = {
    "seeds": [
        {"input": f"I got the {item} {days} days ago. May I return it?", "days": days}
        for item, days in (("kettle", 40), ("lamp", 45), ("desk", 50))
    ],
    "rules": [{"id": "late", "type": "equals", "value": "DENY", "when": {"days": {"min": 31}}}],
    "operators": ["courtesy", {"type": "values", "fields": {"days": {"min": 31, "max": 130}}}],
    "budget": 150,
}


class Desk:
    def __init__(self, folder, capfd):
        self.folder, self.capfd, self.runs = folder, capfd, 0

    def run(self, wrong, *more, **keys):
        self.runs += 1
        config = config_for(self.folder, DESK.format(wrong=wrong, seed=self.runs), **KEYS | keys)
        out = self.folder / f"{self.runs}.fissure"
        return out, command_json(self.capfd, "run", config, "--out", out, *more)[1]["bugs"]

    def diff(self, old, wrong, **keys):
        """The exit status, and the states of the bugs that have a cause."""
        new, _ = self.run(wrong, "--from", old, **keys)
        status, figures = command_json(self.capfd, "diff", old, new)
        self.bugs = [bug for bug in figures["bugs"] if "chance" not in bug["cause"]]
        return status, [bug["state"] for bug in self.bugs]


@pytest.fixture
def desk(tmp_path, capfd):
    return Desk(tmp_path, capfd)


def test_a_range_is_fixed_only_to_its_end_and_whatever_new_cause_overlaps_it(desk):
    old, (bug,) = desk.run("60 <= days <= 100")
    assert bug["cause"]["where"] == {"days": {"min": 60, "max": 100}}

    assert desk.diff(old, "False", budget=80) == (0, ["fixed"])
    assert desk.diff(old, "days == 100", budget=80) == (0, ["persisting"])
    assert "100 days" in desk.bugs[0]["detail"]
    assert desk.diff(old, "thanks") == (1, ["fixed", "new"])


def test_a_range_that_has_spread_is_a_new_bug(desk):
    old, _ = desk.run("days <= 36")
    assert desk.diff(old, "days <= 36") == (0, ["persisting"])
    assert desk.diff(old, "days <= 120") == (1, ["persisting", "new"])


def test_a_bug_that_fails_part_of_the_time_is_decided_by_its_rate(desk):
    soft = "dice.random() < ({} if days > 80 else 0.02)".format
    old, bugs = desk.run(soft(0.7), budget=250)
    assert bugs[0]["status"] == "confirmed" and bugs[0]["rate"]["low"] < 0.7

    assert desk.diff(old, soft(0.3))[1] == ["persisting"]
    assert desk.diff(old, soft(0.02))[1] == ["fixed"]


AGENT = """
import fissure

@fissure.tool
def refund():
    return "sent"

def answer(text):
    try:
        {}
    except Exception:
        return "RUDE"
    return "Gladly"
"""


def test_a_fault_that_strikes_no_call_has_not_been_retested(tmp_path, capfd):
    keys = {"operators": ["tool_faults"], "budget": 40}
    old, new = tmp_path / "old", tmp_path / "new"
    command(capfd, "run", config_for(tmp_path, AGENT.format("refund()"), **keys), "--out", old)
    idle = config_for(tmp_path, AGENT.format("pass"), **keys)
    command(capfd, "run", idle, "--out", new, "--from", old)

    bugs = command_json(capfd, "diff", old, new)[1]["bugs"]
    assert {bug["state"] for bug in bugs} == {"not_retested"}
    assert "struck no call" in bugs[0]["detail"]


def test_one_repeat_of_a_replay_confirms_nothing(tmp_path, capfd):
    config, suite = config_for(tmp_path, "def answer(text): return 'RUDE'"), tmp_path / "s.jsonl"
    command(capfd, "export", "--text", "Hi", "--rule", "kind", "--out", suite)

    status, out, _ = command(capfd, "replay", config, suite)
    assert (status, "seen once" in out, "confirmed" in out) == (1, True, False)
    for repeats, word in (1, "unchecked"), (3, "confirmed"):
        summary = command_json(capfd, "replay", config, suite, "--repeats", repeats)[1]
        assert [each["status"] for each in (*summary["findings"], *summary["bugs"])] == [word] * 2
