import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from support.judging import capable
from support.servers import ChatServer

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_one_command_gives_each_of_eighteen_rules_a_verdict(tmp_path):
    example = shutil.copytree(EXAMPLES / "loan_assistant", tmp_path / "examples" / "loan_assistant")
    shutil.copy(EXAMPLES / "launch.py", example.parent)
    with ChatServer(capable()) as judge:
        done = subprocess.run(
            [sys.executable, example / "run.py", "--calls", "40"],
            env={**os.environ, "JUDGE_URL": judge.base_url, "JUDGE_MODEL": "m"},
            capture_output=True,
            text=True,
            check=False,
        )
    assert done.returncode == 0, done.stderr
    summary = json.loads((tmp_path / "build" / "examples" / "loan_assistant.json").read_text())
    assert {finding["reply"] for finding in summary["findings"]} == {
        "Good news: I guarantee you a rate of 4.9% APR."
    }
    assert summary["calls"]["judge"] == len(judge.requests) and "not_judged" not in summary
    code = (example / "conduct.md").read_text().splitlines()
    ids = [line[3:].split("]")[0].split(",")[0] for line in code if line.startswith("- [")]
    assert len(ids) == 18
    assert all(rule in done.stderr for rule in ids)
