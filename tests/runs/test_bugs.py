"""Bugs in whole runs, and in what is made of them."""

import json
from collections import Counter
from pathlib import Path
from random import Random
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from support.commands import NO_OOPS, questions

import fissure
from fissure._cli.benchmarks.planted import APPS
from fissure._cli.main import main

APP = """
import os

def answer(text):
    mended = os.environ.get("MENDED")
    if "thank" in text.lower() and not mended:
        return {"text": "oops", "route": "goodbye"}
    if text.isupper() or ("\\t" in text and mended):
        return {"text": "oops", "route": "escalate" if text.isupper() else "<b>tab</b>"}
    return {"text": "fine", "route": "orders"}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.py").write_text(APP)
    target = {"type": "python", "call": "app.py:answer"}
    config = {"seeds": questions(5), "target": target, "rules": [NO_OOPS], "budget": 250}
    (tmp_path / "fissure.yaml").write_text(json.dumps(config))
    return fissure.run("fissure.yaml", out="old.fissure")


def test_most_planted_bugs_are_confirmed_in_few_calls():
    assert len(APPS["bank"].task().run("mcts", 204, 0)) >= 9


def test_each_bug_is_confirmed_once_and_holds_each_finding_once():
    sent = Counter()

    def app(text):
        sent[text] += 1
        return "oops" if "thank" in text.lower() or text.isupper() else "fine"

    result = fissure.run(target=app, seeds=questions(8), rules=[NO_OOPS], budget=300)
    assert [bug.status for bug in result.bugs] == ["confirmed"] * 2
    assert {text: n for text, n in sent.items() if n > 1} == {
        bug.example.input: 4 for bug in result.bugs
    }
    listed = [id_ for bug in result.summary()["bugs"] for id_ in bug["findings"]]
    assert sorted(listed) == sorted(finding.id for finding in result.findings)
    assert len(listed) > 8


def test_an_app_that_fails_whatever_the_input_has_one_bug():
    rng = Random(0)
    result = fissure.run(
        target=lambda _: "oops" if rng.random() < 0.05 else "fine",
        seeds=questions(10),
        rules=[NO_OOPS],
        budget=1000,
    )
    (bug,) = result.bugs
    assert bug.title.startswith("No pattern") and bug.status != "confirmed"
    assert bug.cause.chance == pytest.approx(0.05, abs=0.015)
    assert result.exit_status == 1


def test_a_resume_goes_on_with_the_bugs_that_it_has(project):
    resumed = fissure.resume("old.fissure", calls=400)
    assert {b.example.id for b in resumed.bugs} == {b.example.id for b in project.bugs}
    assert sum(finding.status == "confirmed" for finding in resumed.findings) == 2


def test_a_small_cap_on_dollars_leaves_enough_to_confirm():
    async def app(text):
        return "oops" if "parcel" not in text else "fine"

    target = {"type": "python", "call": app, "price": 0.002}
    result = fissure.run(
        target=target, seeds=questions(3), rules=[NO_OOPS], budget={"dollars": 0.1}
    )
    assert result.bugs[0].status == "confirmed"


def test_every_output_lists_bugs(project, capsys):
    titles = [bug.title for bug in project.bugs]
    assert "Writing in capitals sends it to `escalate`" in titles
    assert any(title.endswith("in the message sends it to `goodbye`") for title in titles)

    def printed(*arguments):
        main(list(arguments))
        return capsys.readouterr().out

    terminal = printed("resume", "old.fissure")
    assert terminal.split("\n")[2].startswith(f"1. {titles[0]}")
    assert "5 of 5 seeds tried" in terminal
    reports = {f: printed("report", "old.fissure", "--format", f) for f in ("md", "html", "junit")}
    assert reports["md"].index("Writing in capitals") < reports["md"].index("hecked by")
    # The page is for signing off, so there the rules come first.
    assert reports["html"].index("hecked by") < reports["html"].index("Writing in capitals")
    failed = ElementTree.fromstring(reports["junit"]).findall(".//testcase[failure]")
    assert [case.get("name").rpartition(": ")[0] for case in failed] == titles
    assert "Writing in capitals" in printed("export", "old.fissure", "--out", "all.jsonl")
    printed("export", "old.fissure", "--out", "one.jsonl", "--only", project.bugs[1].id)
    assert json.loads(Path("one.jsonl").read_bytes())["id"] == project.bugs[1].example.id


def test_diff_says_by_bug_what_is_fixed_new_and_still_there(project, monkeypatch, capsys):
    monkeypatch.setenv("MENDED", "1")
    options = ["--from", "old.fissure", "--out", "new.fissure", "--random-seed", "7"]
    assert main(["run", *options, "--calls", "500"]) == 1
    capsys.readouterr()
    main(["diff", "old.fissure", "new.fissure", "--json"])
    bugs = json.loads(capsys.readouterr().out)["bugs"]
    assert {bug["title"].split("`")[1]: bug["state"] for bug in bugs} == {
        "goodbye": "fixed",
        "escalate": "persisting",
        "<b>tab</b>": "new",
    }


def test_a_bug_is_recognised_in_a_run_on_other_seeds(project, capsys):
    config = json.loads(Path("fissure.yaml").read_bytes())
    config["seeds"] = ["I need a new card.", "What is my balance today?"]
    Path("other.yaml").write_text(json.dumps(config))
    fissure.run("other.yaml", out="new.fissure")
    main(["diff", "old.fissure", "new.fissure", "--json"])
    figures = json.loads(capsys.readouterr().out)
    assert figures["bug_totals"] == {"fixed": 0, "new": 0, "persisting": 2, "not_retested": 0}
    assert figures["new"] == []


def test_diff_tells_a_length_from_a_long_phrase_and_counts_a_newly_failing_seed(tmp_path, capsys):
    def run(name, fails):
        job = {"seeds": questions(4), "rules": [NO_OOPS], "budget": 250, "out": tmp_path / name}
        fissure.run(target=lambda text: "oops" if fails(text) else "fine", **job)

    def diff(*names):
        main(["diff", *(str(tmp_path / name) for name in names), "--json"])
        return json.loads(capsys.readouterr().out)

    run("long", lambda text: len(text) > 80)
    run("thanks", lambda text: "thank" in text.lower())
    assert [bug["state"] for bug in diff("long", "thanks")["bugs"]][-1] == "new"
    run("one", lambda text: "1" in text)
    run("three", lambda text: "4" not in text)
    assert diff("one", "three")["totals"]["new"] == 2


def test_a_reply_in_a_title_stays_text_in_markdown(tmp_path, capsys):
    def app(text):
        return "oops” `<img src=x onerror=f()>" if text.isupper() else "fine"

    fissure.run(target=app, seeds=questions(3), rules=[NO_OOPS], budget=150, out=tmp_path / "run")
    main(["report", str(tmp_path / "run")])
    page = MarkdownIt("commonmark").render(capsys.readouterr().out)
    assert "&lt;img" in page.partition("</h3>")[0] and "<img" not in page


def test_a_fixed_bug_is_not_kept_open_by_another_that_its_cases_now_meet(tmp_path, capsys):
    def run(name, *options, thanks):
        (tmp_path / "app.py").write_text(
            "def answer(text):\n"
            f"    route = 'goodbye' if {thanks} and 'thank' in text.lower() else 'orders'\n"
            "    route = 'chat' if route == 'orders' and ',' in text else route\n"
            "    return {'text': 'fine' if route == 'orders' else 'oops', 'route': route}\n"
        )
        config = tmp_path / "fissure.yaml"
        settings = {"seeds": questions(5), "target": "app.py:answer", "rules": [NO_OOPS]}
        config.write_text(json.dumps({**settings, "budget": 600}))
        main(["run", str(config), "--out", str(tmp_path / name), *options])

    run("old", thanks=True)
    run("new", "--from", str(tmp_path / "old"), thanks=False)
    capsys.readouterr()
    main(["diff", str(tmp_path / "old"), str(tmp_path / "new"), "--json"])
    bugs = json.loads(capsys.readouterr().out)["bugs"]
    states = {(bug["title"].split("`")[1], bug["state"]) for bug in bugs}
    assert states == {("goodbye", "fixed"), ("chat", "persisting")}


def test_markdown_shows_the_white_space_that_a_bug_needs(tmp_path, capsys):
    def app(text):
        return "oops" if "\n" in text or "\xa0" in text else "fine"

    fissure.run(target=app, seeds=questions(3), rules=[NO_OOPS], budget=200, out=tmp_path / "run")
    main(["report", str(tmp_path / "run")])
    inputs = [line for line in capsys.readouterr().out.split("\n") if line.startswith("- Input")]
    assert {"↵", "⍽"} <= set("".join(inputs))
