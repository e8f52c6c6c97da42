import shlex
from pathlib import Path

import yaml
from support.pages import blocks, run

from fissure._cli.main import main


def test_the_guide_to_ask_and_tell_finds_shrinks_and_restores():
    names = run(*blocks("embedding.md", "python"))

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

    def status(line):
        line, _, file = line.partition(" > ")
        capfd.readouterr()
        code = main(shlex.split(line)[1:])
        if file:
            Path(file).write_text(capfd.readouterr().out)
        return code

    assert [status(line) for line in (search, report, export, renew, replay)] == [1, 0, 0, 1, 0]
    Path("word").write_text("")
    assert status(renew) == 0
    Path("word").write_text("card")
    assert status(replay) == 1
