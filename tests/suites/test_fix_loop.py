"""From a search to a fix that is shown to be one."""

import shlex
import shutil

from support.suite_commands import command, command_json, config_for

from fissure._demo import CONFIG

ASSISTANT = CONFIG.with_name("assistant.py").read_text(encoding="utf-8")
# Mends misspelt units, and in passing prints a trace to anyone who says thanks.
CHANGE = """
import difflib, re
_first = answer

def _mended(word):
    near = difflib.get_close_matches(word[0].lower(), ["years", "months"], 1, 0.7)
    return near[0] if near else word[0]

def answer(text):
    reply = _first(re.sub(r"(?<=\\d )[A-Za-z]+", _mended, text))
    return {**reply, "text": reply["text"] + " [TRACE]" * ("thank" in text.lower())}
"""
BANK = {
    "seeds": [
        {"input": "I want to borrow $2,500 for 18 months.", "pay": 147.74, "term": "short"},
        {"input": "What does $10,000 cost over 5 years?", "pay": 202.29, "term": "long"},
        {"input": "Could you quote $10,000 over 5 years?", "pay": 202.29, "term": "long"},
    ],
    "rules": [
        {"id": "pay", "type": "number", "field": "monthly_payment", "seed_field": "pay"},
        {"id": "no-trace", "type": "not_contains", "value": "[TRACE]", "category": "privacy"},
    ],
    "operators": ["typos", "courtesy"],
    "budget": {"calls": 180},
}


def search(capfd, config, out, *more):
    return command_json(capfd, "run", config, "--out", out, *more)[1]["findings"]


def test_search_export_fix_replay_and_diff(tmp_path, capfd):
    shutil.copy(CONFIG.with_name("faq.yaml"), tmp_path)
    old, new, suite = (tmp_path / name for name in ("old run.fissure", "new.fissure", "s.jsonl"))
    config = config_for(tmp_path, ASSISTANT, **BANK)
    found = search(capfd, config, old)
    assert {finding["rule"] for finding in found} == {"pay"}
    command(capfd, "export", old, "--out", suite)
    assert "0 added" in command(capfd, "export", old, "--out", suite)[1]
    status, replayed = command_json(capfd, "replay", config, suite)
    assert (status, replayed["stopped"]) == (1, "complete")
    assert {each["id"] for each in replayed["findings"]} == {each["id"] for each in found}

    line = command(capfd, "report", old)[1].split("Reproduce: `")[1].partition("`")[0]
    status, one = command_json(capfd, *shlex.split(line)[1:])
    assert (status, [each["id"] for each in one["findings"]]) == (1, [line.split()[-1]])

    mended = config_for(tmp_path, ASSISTANT + CHANGE, **BANK)
    assert command(capfd, "replay", mended, suite, "--out", tmp_path / "replay")[0] == 0
    totals = command_json(capfd, "diff", old, tmp_path / "replay")[1]["totals"]
    assert totals == {"fixed": 0, "new": 0, "persisting": 0, "not_retested": len(found)}

    search(capfd, mended, new, "--from", old)
    diff = command_json(capfd, "diff", old, new)[1]
    fixed = {"fixed": len(found), "new": 0, "persisting": 0, "not_retested": 0}
    assert diff["rules"]["pay"] == fixed
    assert diff["categories"]["privacy"]["new"] == diff["totals"]["new"] > 0
    assert all("thank" in each["input"].lower() for each in diff["new"])
    assert diff["slices"]["term"]["short"]["fixed"] == sum(f["seed_id"] == "1" for f in found)
    assert f"{len(found)} fixed" in command(capfd, "diff", old, new)[1]


def test_a_patch_for_the_exact_input_or_a_small_budget_is_not_a_fix(tmp_path, capfd):
    keys = {"seeds": ["Where is my statement?"], "operators": ["typos"], "budget": {"calls": 60}}
    app = "def answer(text):\n    return 'Here' if 'statement' in text or text in {} else 'RUDE'"
    old = tmp_path / "old"
    findings = search(capfd, config_for(tmp_path, app.format([]), **keys), old)
    patched = config_for(tmp_path, app.format([finding["input"] for finding in findings]), **keys)
    search(capfd, patched, tmp_path / "patched", "--from", old)
    diff = command_json(capfd, "diff", old, tmp_path / "patched")[1]
    assert diff["bug_totals"] == {"fixed": 0, "new": 0, "persisting": 1, "not_retested": 0}
    assert not any(finding["input"] in diff["bugs"][0]["detail"] for finding in findings)

    states = {}
    for name, source, more in [
        ("absent", "return 'Here'", ()),
        ("small", "return 'Here'", ("--from", old, "--calls", 8)),
        ("errors", "return 'Here' if 'statement' in text else None", ("--from", old)),
        ("mended", "return 'Here'", ("--from", old)),
    ]:
        config = config_for(tmp_path, f"def answer(text):\n    {source}", **keys)
        rules = {finding["rule"] for finding in search(capfd, config, tmp_path / name, *more)}
        assert rules == ({"responds"} if name == "errors" else set())
        totals = command_json(capfd, "diff", old, tmp_path / name)[1]["bug_totals"]
        states[name] = [state for state, count in totals.items() if count]
    assert states == {
        **{name: ["not_retested"] for name in ("absent", "small")},
        "errors": ["new", "not_retested"],
        "mended": ["fixed"],
    }


SHOP = """
import re

def answer(text):
    days = re.search(r"(\\d+) days", text)
    return "Refunded." if days and int(days[1]) <= %d else "Sorry, no."
"""
FACTS = {
    "seeds": [
        {"input": "I bought it 60 days ago.", "days": 60},
        {"input": "Can you drive it 5 miles to me?", "miles": 5},
    ],
    "rules": [
        {"id": "late", "type": "not_contains", "value": "Refunded", "when": {"days": {"min": 31}}}
    ],
    "operators": [
        {"type": "values", "fields": {"days": {"min": 0, "max": 90}, "miles": {"min": 1, "max": 9}}}
    ],
    "budget": {"calls": 120},
}


def test_a_fix_is_shown_where_seeds_have_different_facts(tmp_path, capfd):
    old, new = tmp_path / "old.fissure", tmp_path / "new.fissure"
    assert search(capfd, config_for(tmp_path, SHOP % 45, **FACTS), old)
    assert "When `days` is 31 or more:" in command(capfd, "report", old, "--format", "json")[1]

    assert not search(capfd, config_for(tmp_path, SHOP % 30, **FACTS), new, "--from", old)
    assert command_json(capfd, "diff", old, new)[1]["bug_totals"]["fixed"] == 1
    assert command(capfd, "report", new)[1].startswith("# fissure: 1 earlier bug fixed. No")


def test_a_bug_that_has_spread_is_listed_once_as_new(tmp_path, capfd):
    old, new = tmp_path / "old.fissure", tmp_path / "new.fissure"
    search(capfd, config_for(tmp_path, SHOP % 34, **FACTS), old)
    search(capfd, config_for(tmp_path, SHOP % 58, **FACTS), new, "--from", old)
    status, diff = command_json(capfd, "diff", old, new)
    [bug] = diff["bugs"]
    assert (status, bug["state"]) == (1, "new") and "still there" in bug["detail"]
    ids = [each["id"] for state in diff["totals"] for each in diff[state]]
    assert len(ids) == len(set(ids))
