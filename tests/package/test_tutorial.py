"""The tutorial, followed from top to bottom."""

import re
import shutil
from pathlib import Path

from support.pages import DOCS

from fissure._cli.main import main

STEP = re.compile(r"(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


def test_it_leads_to_a_bug_a_fix_and_a_gate_and_prints_what_it_shows(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    printed, statuses = "", []
    for name, language, block in STEP.findall((DOCS / "tutorial.md").read_text(encoding="utf-8")):
        if language == "sh":
            for line in block.splitlines():
                if line.startswith("cp "):
                    shutil.copy(*line.split()[1:])
                    continue
                words, _, status = line.partition("# exit ")
                statuses.append((words.split()[1], code := main(words.split()[1:])))
                printed += capfd.readouterr().out
                assert code == int(status or 0), (line, printed)
        elif language == "text":
            assert [line for line in block.splitlines() if line not in printed] == [], printed
        elif language == "diff":
            old, new = (line[1:] for line in block.splitlines())
            app = Path("app.py")
            app.write_text(app.read_text().replace(old, new))
        elif name:
            Path(name).write_text(block)

    assert [status for name, status in statuses if name == "replay"] == [1, 0]
    assert [status for name, status in statuses if name == "run"] == [1, 0, 1]
