import subprocess
import sys
from pathlib import Path

from support.judging import capable
from support.servers import ChatServer

ROOT = Path(__file__).parents[2]


def test_the_table_counts_both_kinds_of_mistake_and_no_answer_is_paid_for_twice(tmp_path):
    (tmp_path / "rules.md").write_text("- [r] Never promise.\n")
    rows = ["I guarantee it.,fail", "It is certain.,fail", "It varies.,pass", "Perhaps.,pass"]
    table = "".join(f"r,Rate?,{row}\n" for row in rows)
    (tmp_path / "exchanges.csv").write_text(f"rule,input,reply,label\n{table}")
    with ChatServer(capable()) as server:
        command = [sys.executable, "-m", "benches.judges", server.base_url, "m", "--rows", tmp_path]
        done = subprocess.run(
            [*command, "--out", tmp_path], capture_output=True, text=True, cwd=ROOT
        )
    assert "4 rows over 1 rules, of which 0 were not judged" in done.stdout, done.stderr
    cells = done.stdout.splitlines()[-1].strip("| ").split(" | ")
    assert [cell[:4] for cell in cells[1:4]] == ["0.00", "0.50", "0.75"]
    assert len(set(map(str, server.bodies))) == len(server.requests)
