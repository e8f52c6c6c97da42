import json
from random import Random

import pytest
from support.servers import Response, Server
from support.suite_commands import stored

import fissure
from fissure._cli.benchmarks.comparison import Comparison, WholeRuns
from fissure._cli.main import main
from fissure._config.load import load_job
from fissure._run.estimates import forecast
from fissure._stats.intervals import mean_with_interval

APP = """
from pathlib import Path

def answer(text):
    with Path(__file__).with_name("calls").open("a") as calls:
        calls.write(".")
    return "yes" if "card" in text.split() else "no"
"""
CONFIG = """
seeds: [I lost my card today, Where is my card now, Please freeze my card for me]
target: {type: python, call: "app.py:answer"}
rules: [{type: equals, value: "yes"}]
budget: {calls: 30}
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "fissure.yaml").write_text(CONFIG)
    return tmp_path / "fissure.yaml"


class Steady:
    """`mcts` finds a failure every 10 calls, and `random` one every 30."""

    def run(self, strategy, budget, repeat):
        step = {"mcts": 10, "random": 30}[strategy]
        return list(range(step, budget + 1, step))


@pytest.mark.parametrize(("reach", "calls", "matched"), [(5, 300, True), (2, 200, False)])
def test_the_calls_that_random_needs_are_read_from_its_curve(reach, calls, matched):
    comparison = Comparison("steady", Steady(), ["mcts", "random"], [50, 100], 2, reach)
    comparison.run(lambda _: None)
    summary = comparison.summary()
    assert [row["mean"] for row in summary["rows"]] == [5, 10, 1, 3]
    match = {"calls": calls, "ratio": calls / 100, "matched": matched, "lead_calls": 100}
    assert summary["random_to_match"] == match
    assert summary["recommended"] == {"calls": 200, "flattened": False}


def test_intervals_are_students():
    # From tables: t is 4.303 at 2 degrees of freedom, and 2.262 at 9.
    assert mean_with_interval([1, 2, 3]).high == pytest.approx(2 + 4.303 / 3**0.5)
    assert mean_with_interval([0, 2] * 5).high == pytest.approx(1 + 2.262 / 3, abs=0.003)


def test_paid_calls_are_announced_and_not_made_unasked(config, capsys):
    assert main(["bench", str(config), "--repeats", "2"]) == 2
    assert "up to 120 paid calls" in capsys.readouterr().err
    assert not config.with_name("calls").exists()


def test_a_config_is_benchmarked_within_the_calls_announced(config, capsys):
    assert main(["bench", str(config), "--repeats", "2", "--yes", "--json"]) == 0
    (task,) = json.loads(capsys.readouterr().out)["tasks"]
    assert [(row["strategy"], row["calls"]) for row in task["rows"]] == [
        ("mcts", 30),
        ("random", 30),
    ]
    assert all(0 < row["mean"] <= 3 for row in task["rows"])
    assert len(config.with_name("calls").read_text()) == 120


def test_a_bundled_task_gives_a_table_and_a_plot(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    options = ["--strategies", "all", "--budgets", "40", "--repeats", "2", "--reach", "1"]
    assert main(["bench", "bank", *options, "--plot", str(tmp_path / "curves.png")]) == 0
    printed = capsys.readouterr().out
    assert "synthetic" in printed
    assert all(name in printed for name in ("mcts", "single", "greedy", "uct", "gptfuzz"))
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [(["clinc"], "`clinic`"), (["bank", "--strategies", "mtcs"], "`mcts`")],
)
def test_a_wrong_name_gets_advice(arguments, advice, capsys):
    assert main(["bench", *arguments]) == 2
    assert advice in capsys.readouterr().err


def test_the_forecast_covers_what_doubling_finds():
    rng, inside = Random(0), 0
    for _ in range(200):
        # Each bug is found at a rate of its own, and the rates span orders of magnitude.
        times = sorted(rng.expovariate(rng.lognormvariate(-8, 2)) for _ in range(200))
        first = [round(time) for time in times if time <= 1000]
        guess = forecast(first, 1000)
        inside += guess.low <= sum(1000 < time <= 2000 for time in times) <= guess.high
        assert guess.high - guess.low < 100
    assert inside >= 180


def test_a_forecast_starts_from_the_bugs_that_the_run_confirmed(config, capsys):
    out = config.with_name("run.fissure")
    result = fissure.run(config, budget=150, out=out)
    assert main(["bench", "--forecast", str(out), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["found"] == sum(bug.status == "confirmed" for bug in result.bugs) > 0
    assert printed["calls"] == len(config.with_name("calls").read_text())


def test_a_recommended_budget_leaves_room_to_confirm(config):
    task = WholeRuns(job=lambda _: load_job(config), usual_budget=400)
    curves = {("mcts", 400): [[10, 20, 60]]}
    summary = Comparison("mine", task, ["mcts"], [400], 1, curves=curves).summary()
    assert summary["recommended"] == {"calls": 75, "flattened": True}


def test_a_cap_on_findings_does_not_cut_a_benchmark_short(config, capsys):
    config.write_text(CONFIG.replace("calls: 30", "calls: 30, findings: 1, seconds: 600"))
    assert main(["bench", str(config), "--repeats", "1", "--yes"]) == 0
    assert len(config.with_name("calls").read_text()) == 60
    assert "cap on seconds" in " ".join(capsys.readouterr().err.split())


def test_runs_that_were_paid_for_are_shown_when_the_endpoint_stops(config, capsys):
    def app(request):
        return {"text": "yes"} if len(server.requests) <= 35 else Response("no", status=401)

    with Server(app) as server:
        target = {"type": "http", "url": server.url, "body": {"m": "{{input}}"}}
        config.write_text(
            CONFIG.replace('{type: python, call: "app.py:answer"}', json.dumps(target))
        )
        assert main(["bench", str(config), "--yes"]) == 3
    assert "Finished runs of mcts, 30 calls, found: 0." in capsys.readouterr().err


def test_a_run_that_never_searched_gets_no_forecast(config, capsys):
    out = config.with_name("run.fissure")
    fissure.run(config, budget=3, out=out)
    assert main(["bench", "--forecast", str(out)]) == 2
    assert "too few" in capsys.readouterr().err


def test_paid_runs_are_kept_and_an_unmatched_baseline_is_no_tie(config, capsys):
    out = config.with_name("kept")
    arguments = ["bench", str(config), "--repeats", "2", "--yes", "--out", str(out)]
    assert main(arguments) == 0
    assert "fissure report" in capsys.readouterr().err
    assert [stored(path).calls["target"] for path in out.iterdir()] == [30] * 4

    assert main(["bench", "delays", "--budgets", "200", "--repeats", "1", "--reach", "1"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "was not run further" in said and "1.0×" not in said
