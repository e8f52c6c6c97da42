"""`export --passing` guards each rule's edges, and not only the seeds."""

import json

import pytest
from support.suite_commands import command, config_for

APP = """
import os, re
seen = set()
def answer(text):
    days, change = int(re.search(r"\\d+", text)[0]), os.environ.get("CHANGE")
    is_new, _ = text not in seen, seen.add(text)
    if change == "capitals" and text != text.capitalize():
        return "MAYBE"
    if change == "flaky" and "  " in text and is_new:
        return "MAYBE"
    return "REFUND" if days <= {"sooner": 29, "later": 31}.get(change, 30) else "DENY"
"""
ROWS = [{"when": {"days": {"max": 30}}, "value": "REFUND"}, {"value": "DENY"}]


@pytest.fixture
def exported(tmp_path, capfd):
    config = config_for(
        tmp_path,
        APP,
        seeds=[
            {"input": f"My {n} came {d} days ago.", "days": d} for n, d in [("pan", 5), ("mug", 90)]
        ],
        rules=[{"type": "table", "rows": ROWS}],
        operators=[
            "casing",
            "spacing",
            {"type": "values", "fields": {"days": {"min": 2, "max": 365}}},
        ],
        budget=120,
    )

    def export(random_seed=0):
        run, suite = tmp_path / f"{random_seed}.fissure", tmp_path / "suite.jsonl"
        if not run.exists():
            command(capfd, "run", config, "--out", run, "--random-seed", random_seed)
        assert command(capfd, "export", run, "--out", suite, "--passing")[0] == 0
        lines = suite.read_text().splitlines()
        return [case for case in map(json.loads, lines) if case["origin"]["source"] == "passing"]

    export.config = config
    return export


def test_variants_catch_regressions_that_the_seeds_miss(exported, tmp_path, capfd, monkeypatch):
    cases = exported()
    for name, kept in ("all", cases), ("seeds", [case for case in cases if "edits" not in case]):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, kept)))
    statuses = {}
    for change in ("none", "sooner", "later", "capitals"):
        monkeypatch.setenv("CHANGE", change)
        suites = (tmp_path / f"{name}.jsonl" for name in ("seeds", "all"))
        statuses[change] = [command(capfd, "replay", exported.config, s)[0] for s in suites]
    assert statuses == {"none": [0, 0], "sooner": [0, 1], "later": [0, 1], "capitals": [0, 1]}


def test_the_choice_is_the_same_again_stays_small_and_shuns_a_flaky_cause(exported, monkeypatch):
    monkeypatch.setenv("CHANGE", "flaky")
    first = exported()
    assert 8 < len(first) <= 28 and not any("  " in case["input"] for case in first)
    assert exported() == first
    assert len(exported(random_seed=1)) <= 28
