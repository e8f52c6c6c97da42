"""The summary that ends a run."""

import re

import pytest

APP = """
def answer(text):
    lost = [word for word in WORDS if word in text.lower()]
    return {"text": "Hello.", "route": "help" if lost else text.lower().split()[-1][:3]}

WORDS = "apple bread chair dance eagle flame grape house igloo jelly koala lemon".split()
"""
CONFIG = """
seeds: [%s]
target: app.py:answer
rules:
  - {id: routed, type: equals, stage: route, value: help}
  - {id: greets, type: contains, value: Hello}
  - {id: idle, type: tool_count, tool: refund, max: 1}
operators: [typos]
budget: 200
"""


@pytest.fixture(autouse=True)
def project(tmp_path):
    words = re.search('"(apple.*)"', APP)[1].split()
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "fissure.yaml").write_text(CONFIG % ", ".join(f"my {word}" for word in words))


def test_it_fits_one_screen_from_the_verdict_to_the_next_command(command):
    done = command("run --out r.fissure")

    lines = done.out.splitlines()
    assert len(lines) <= 24
    assert int(re.match(r"(\d+) bugs", lines[0])[1]) > 8
    assert lines[2].startswith("1. ")
    assert [
        re.match(r"Blind draws|[^:]*", line)[0] for line in lines[-7:] if "Warning" not in line
    ] == [
        "Broken",
        "Not tested",
        "Held",
        "Blind draws",
        "Cost",
        "Next",
    ]
    assert "0 bugs (searching)" in done.err


def test_no_title_is_cut(command):
    done = command("run --top 1 --json", COLUMNS="50")

    titles = re.findall(r"(?m)^\d+\. (.*?)(?:  \(|$)", done.err)
    assert titles[3:] and titles == [bug["title"] for bug in done.json["bugs"]][: len(titles)]


def test_the_rest_is_behind_flags(command):
    done = command("run --verbose --json")
    verbose, bugs = done.err, len(done.json["bugs"])

    assert verbose.count("   input ") == bugs
    assert re.search(r"rule +provoked +passed", verbose)
    assert command("run --top 7").out.count("   input ") == 7


def test_a_rule_that_few_replies_could_break_is_set_apart(command, tmp_path):
    (tmp_path / "fissure.yaml").write_text("""
seeds: [{input: my apple, vip: 1}, my bread, my chair, my dance, my eagle, my flame]
target: app.py:answer
rules:
  - {id: greets, type: contains, value: Hello}
  - {id: vip, type: contains, value: Hello, when: {vip: 1}}
operators: [typos]
budget: 9
""")
    done = command("run --out r.fissure")

    assert re.search(r"(?m)^Held, but barely tested: vip .*raise the budget", done.out)
    assert re.search(r"(?m)^Held: greets \(provoked 9 times\)$", done.out)
    command("report r.fissure --out r.html")
    assert (tmp_path / "r.html").read_text(encoding="utf-8").count("too few to rely on") == 1
