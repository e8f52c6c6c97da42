import shlex
from pathlib import Path

import yaml
from support.pages import blocks, run
from support.suite_commands import stored

import fissure
from fissure._cli.main import main


def status(capfd, line):
    line, _, file = line.partition(" > ")
    capfd.readouterr()
    code = main(shlex.split(line)[1:])
    if file:
        Path(file).write_text(capfd.readouterr().out)
    return code


def test_the_whole_harness_reaches_bugs_a_report_and_a_gate(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    harness, commands, config = (
        blocks("embedding.md", language, "A whole harness")[0]
        for language in ("python", "sh", "yaml")
    )

    bugs = run(harness)["search"].bugs

    assert len(harness.splitlines()) <= 30
    assert bugs and {bug.status for bug in bugs} == {"confirmed"}
    assert [status(capfd, line) for line in commands.splitlines()] == [0, 0]
    assert all(bug.id in Path("report.html").read_text() for bug in bugs)
    Path("fissure.yaml").write_text(config)
    Path("app.py").write_text("def route(text): return 'card_arrival' * ('card' in text.lower())")
    assert status(capfd, "fissure replay fissure.yaml suite.jsonl") == 1
    Path("app.py").write_text("def route(text): return 'card_arrival'")
    assert status(capfd, "fissure replay fissure.yaml suite.jsonl") == 0
    assert status(capfd, "fissure diff harness.fissure harness.fissure") == 0
    assert status(capfd, f"fissure dismiss harness.fissure {bugs[0].id} --reason meant") == 0
    assert bugs[0].id not in {bug.id for bug in stored("harness.fissure").bugs}


def test_the_guide_to_ask_and_tell_finds_shrinks_and_restores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, *rest = blocks("embedding.md", "python")
    names = run(first)
    found = names["search"].findings[0]
    failure = fissure.Candidate(0, found.case, found.edits, found.rule)

    names = run(*rest, **names, failure=failure)

    smallest = names["shrink"].smallest
    assert "card" not in smallest.text.lower()
    assert [edit.original for edit in smallest.edits] == ["card"]
    assert names["in_flight"] == names["search"].pending != []
    assert names["restored"].pending == []
    assert names["second"].ask()[0].id == 20


def test_the_ci_recipe_lets_known_bugs_through_and_blocks_a_regression(
    tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    jobs = yaml.safe_load(blocks("ci.md", "yaml")[0])["jobs"]
    replay, search, report = (
        step["run"].replace("$GITHUB_RUN_NUMBER", "7")
        for job in jobs.values()
        for step in job["steps"]
        if step.get("run", "").startswith("fissure ")
    )
    export, renew = blocks("ci.md", "sh")[0].splitlines()
    Path("word").write_text("card")
    Path("recipe_app.py").write_text(
        "from pathlib import Path\n"
        "def answer(text): return 'ok' if Path('word').read_text() in text else 'lost'"
    )
    Path("fissure.yaml").write_text(
        "seeds: [Where is my new card]\ntarget: recipe_app.py:answer\nbudget: 60\n"
        "operators: [typos]\nrules: [{type: equals, value: ok}]"
    )

    lines = search, report, export, renew, replay
    assert [status(capfd, line) for line in lines] == [1, 0, 0, 1, 0]
    assert "leaked" not in "".join(capfd.readouterr())
    Path("word").write_text("banana")
    assert status(capfd, replay) == 1
    assert status(capfd, renew) == 1
    assert status(capfd, replay) == 0
    assert "guards nothing" in " ".join("".join(capfd.readouterr()).split())
    Path("word").write_text("")
    assert status(capfd, renew) == 0
    Path("word").write_text("card")
    assert status(capfd, replay) == 1
