import subprocess
import sys
from pathlib import Path

from support.judging import said
from support.servers import ChatServer

BENCH = Path(__file__).parents[2] / "benches" / "judges.py"


def test_a_judge_that_passes_everything_scores_one_half_and_pays_for_shared_calls(data, tmp_path):
    folder = data("begin_wow").parent
    with ChatServer(lambda _: said(1, winner="A", criteria=["One.", "Two."])) as server:
        command = [sys.executable, BENCH, server.base_url, "large", folder, "--rows", "4"]
        command += ["--cheap", server.base_url, "small", "--out", tmp_path]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = [line.strip("| ").split(" | ") for line in report.splitlines()]
    judged = {row[0]: (row[1][:4], row[6]) for row in rows if len(row) == 9}
    assert judged["single"] == judged["cascade"] == ("0.50", "1.0")
    assert judged["debate"] == judged["critique"] == judged["rubric"] == ("0.50", "3.0")
    assert judged["ensemble of methods"] == ("0.50", "7.0")
    assert "Same winner in both orders: 0 of 2" in report
    assert len(set(map(str, server.bodies))) == len(server.requests)
