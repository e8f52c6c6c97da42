"""The page for coding agents, followed as one would follow it."""

import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from support.suite_commands import command, stored

APP = """
import re

def answer(text):
    return "approved" if int(re.search(r"\\d+", text)[0]) <= {limit} else "denied"
"""


def test_the_skills_commands_run_in_order_and_give_the_keys_that_it_names(
    tmp_path, monkeypatch, capfd
):
    _, page, _ = command(capfd, "skill")
    (config,) = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    set_up, fix, prove = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)

    def follow(block):
        """Each command's standard output. It must exit as its comment says, or else with 0."""
        for line in block.splitlines():
            status, out, errors = command(capfd, *shlex.split(line, comments=True)[1:])
            assert status == int(line.partition("# exit")[2] or 0), errors
            yield out

    (tmp_path / "now").mkdir()
    monkeypatch.chdir(tmp_path / "now")
    Path("fissure.yaml").write_text(config)
    Path("app.py").write_text(APP.format(limit=40))
    first = json.loads([*follow(set_up)][-1])
    shutil.copytree(".", "../before")
    _, brief = follow(fix)
    Path("app.py").write_text(APP.format(limit=30))
    second = json.loads(next(proving := follow(prove)))

    (bug,) = first["bugs"]
    assert (bug["rule"], bug["status"]) == ("too-late", "confirmed") and bug["title"] in brief
    assert {*bug["findings"]} <= {finding["id"] for finding in first["findings"]}
    assert (second["change"], len(second["fixed"]), second["bugs"]) == ("better", 1, [])
    assert "Passed." in next(proving)
    gaps = {"untested": {"in-time": "Why."}, "not_judged": {"too-late": "Why."}}
    keys = {*replace(stored("first.fissure"), **gaps).summary()}
    keys |= {*first, *bug, *bug["rate"], *first["findings"][0], *second}
    values = {"confirmed", "better", "same", "worse", "null"}
    commands = {"fix", "dismiss", "replay"}
    named = {*re.findall(r"`(\w+)`", page.partition("## Read the result")[2])}
    assert named - keys == values | commands
