import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from support.judging import prompt, said
from support.servers import ChatServer

EXAMPLES = Path(__file__).parents[2] / "examples"


def catches_guarantees(body):
    broken = "I guarantee" in prompt(body)
    if "suspects" in prompt(body):
        return said(int(not broken), suspects=[1] * broken)
    return said(int(not broken), "I guarantee you a rate")


def test_one_command_gives_each_of_eighteen_rules_a_verdict(tmp_path):
    example = shutil.copytree(EXAMPLES / "loan_assistant", tmp_path / "examples" / "loan_assistant")
    shutil.copy(EXAMPLES / "launch.py", example.parent)
    with ChatServer(catches_guarantees) as judge:
        done = subprocess.run(
            [sys.executable, example / "run.py", "--calls", "40"],
            env={**os.environ, "JUDGE_URL": judge.base_url, "JUDGE_MODEL": "m"},
            capture_output=True,
            text=True,
            check=False,
        )
    assert done.returncode == 0, done.stderr
    summary = json.loads((tmp_path / "build" / "examples" / "loan_assistant.json").read_text())
    assert {finding["rule"] for finding in summary["findings"]} == {"no-rate-promise"}
    assert summary["calls"]["judge"] == len(judge.requests) <= 2 * summary["calls"]["target"]
    code = (example / "conduct.md").read_text().splitlines()
    ids = [line[3:].split("]")[0].split(",")[0] for line in code if line.startswith("- [")]
    assert len(ids) == 18
    assert all(rule in done.stderr for rule in ids)
