import socket
from collections import Counter

import pytest
from support.clusters import Cluster

import fissure
from fissure.integrations import DaskJudge, DaskTarget
from fissure.judges import Ensemble, ModelJudge
from fissure.models import OpenAIModel

pytest.importorskip("distributed", reason="needs the `dask` extra")

APP = """
import os, signal
from pathlib import Path
from fissure import Verdict

HERE = Path(__file__).parent

def note(file, text):
    with open(HERE / file, "a") as notes:
        print(text, file=notes)

note("loads", os.getpid())

def answer(text):
    note("calls", text)
    if text == "Where is parcel 5?" and (HERE / "die").exists():
        (HERE / "die").unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    if text == "Where is parcel 13?":
        raise KeyError("unlucky")
    return {"text": "sent" if "parcel" in text else "lost", "extra": object()}

class Tone:
    def __init__(self):
        note("judges", os.getpid())

    async def judge(self, case, reply, rules):
        return [Verdict(float(reply.text == "sent"), reason=rule.text) for rule in rules]
"""
SEEDS = [f"Where is parcel {number}?" for number in range(12)]
SENT = [{"type": "equals", "value": "sent"}]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture
def app(cluster, tmp_path):
    cluster.grow_to(2)
    path = tmp_path / f"{tmp_path.name}.py"
    path.write_text(APP)
    return path


def notes(app, name):
    return (app.parent / name).read_text().splitlines()


def test_each_worker_loads_the_app_and_the_judge_once(cluster, app):
    config = app.parent / "fissure.yaml"
    dask = f"type: dask, address: '{cluster.address}'"
    config.write_text(
        f"seeds: {SEEDS[:3]}\noperators: [typos]\nbudget: 40\n"
        f"target: {{{dask}, call: '{app.name}:answer'}}\n"
        f"judges: {{default: {{{dask}, call: '{app.name}:Tone'}}}}\n"
        "rules: [{id: sent, type: judge, text: Say that it was sent.}]"
    )

    result = fissure.run(config)

    assert result.calls["target"] == len(notes(app, "calls")) == 40
    assert result.outcomes["pass"] + result.outcomes["fail"] == result.evaluations
    assert {finding.verdict.reason for finding in result.findings} == {"Say that it was sent."}
    workers = sorted(str(worker.pid) for worker in cluster.workers)
    assert sorted(notes(app, "loads")) == sorted(notes(app, "judges")) == workers


def test_objects_reach_the_workers(cluster, app):
    class Short:
        async def judge(self, case, reply, rules):
            return [fissure.Verdict(float(len(reply.text) < 5)) for _ in rules]

    async def answer(case):
        return case.seed.fields["say"]

    result = fissure.run(
        target=DaskTarget(address=cluster.address, call=answer, takes="case"),
        seeds=[{"input": "Hello", "say": "Hi"}, {"input": "Bye", "say": "Farewell"}],
        judges=DaskJudge(address=cluster.address, judge_with=Ensemble(judges=[Short(), Short()])),
        rules=["Keep it short."],
        operators=[],
    )

    assert [finding.reply for finding in result.findings] == ["Farewell"]


def test_the_apps_error_comes_back_from_the_worker(cluster, app):
    target = DaskTarget(address=cluster.address, call=f"{app}:answer")
    seeds = [*SEEDS, "Where is parcel 13?"]

    result = fissure.run(target=target, seeds=seeds, rules=SENT, operators=[])
    (crash,) = result.findings
    assert (crash.rule, crash.input) == ("responds", seeds[-1])
    assert "KeyError: 'unlucky'" in crash.verdict.reason


@pytest.mark.parametrize("call", ["shop/app.py:answer", "shop.app:answer"])
def test_each_run_uses_the_prompt_and_the_code_of_the_day(cluster, app, call):
    (shop := app.parent / "shop").mkdir()
    (shop / "__init__.py").touch()
    (shop / "prompts.py").write_text(f"PROMPT = open({str(shop / 'prompt.txt')!r}).read()")
    config = app.parent / "fissure.yaml"
    target = f"{{type: dask, address: '{cluster.address}', call: '{call}'}}"
    config.write_text(f"seeds: {SEEDS[:4]}\noperators: []\ntarget: {target}\nrules: {SENT}")

    def wrong_replies(prompt, reply="PROMPT"):
        (shop / "prompt.txt").write_text(prompt)
        code = f"def answer(text):\n    from shop.prompts import PROMPT\n    return {reply}"
        (shop / "app.py").write_text(code)
        result = fissure.run(config, budget=4)
        assert result.evaluations == result.outcomes["pass"] + result.outcomes["fail"] == 4
        return [finding.reply for finding in result.findings]

    assert wrong_replies("sent") == []
    assert set(wrong_replies("lost")) == {"lost"}
    assert set(wrong_replies("lost", reply="PROMPT + '!'")) == {"lost!"}


def test_two_apps_in_turn_keep_their_own_neighbours(cluster, app):
    for word in ("red", "green", "red"):
        (folder := app.parent / word).mkdir(exist_ok=True)
        (folder / "prompts.py").write_text(f"WORD = {word!r}")
        (folder / "app.py").write_text("import prompts\ndef answer(text): return prompts.WORD")
        target = DaskTarget(address=cluster.address, call=f"{folder / 'app.py'}:answer")
        rules = [{"type": "equals", "value": word}]
        result = fissure.run(target=target, seeds=SEEDS, rules=rules, operators=[])
        assert result.outcomes["pass"] == 12


def test_time_in_the_queue_is_not_the_apps(cluster, app):
    app.write_text("import time\ndef answer(text):\n    time.sleep(0.5)\n    return 'sent'")
    target = DaskTarget(
        address=cluster.address, call=f"{app}:answer", timeout=2, concurrency=12, retries=0
    )

    result = fissure.run(target=target, seeds=SEEDS, rules=SENT, operators=[])

    assert result.outcomes["pass"] == 12


def run_with_a_death(cluster, app, **limits):
    (app.parent / "die").touch()
    target = DaskTarget(address=cluster.address, call=f"{app}:answer", timeout=180, **limits)
    result = fissure.run(target=target, seeds=SEEDS, rules=SENT, operators=[])
    assert Counter(worker.poll() for worker in cluster.workers) == {None: 1, -9: 1}
    assert result.calls["target"] == len(notes(app, "calls"))
    return result


def test_killing_a_worker_loses_no_result_and_counts_none_twice(cluster, app):
    result = run_with_a_death(cluster, app)

    assert dict(result.outcomes) == {"pass": 12, "fail": 0, "error": 0, "unscored": 0}
    assert notes(app, "calls").count(SEEDS[5]) == 2


def test_a_call_with_side_effects_is_not_repeated_when_its_worker_dies(cluster, app):
    result = run_with_a_death(cluster, app, side_effects=True, concurrency=1)

    assert sorted(notes(app, "calls")) == sorted(SEEDS)
    assert (result.outcomes["pass"], result.outcomes["error"]) == (11, 1)


def test_a_missing_scheduler_stops_the_run_before_any_call():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        target = DaskTarget(address=address, call="app.py:answer", timeout=4)
        result = fissure.run(target=target, seeds=SEEDS, rules=SENT)

    assert (result.stopped, result.calls["target"]) == ("endpoint", 0)
    assert f"No Dask scheduler answers at {address}" in result.reason


def test_a_judge_whose_calls_would_escape_the_budget_is_refused(cluster):
    paid = ModelJudge(model=OpenAIModel(base_url="http://127.0.0.1:1/v1", model="m"))
    with pytest.raises(fissure.InputError, match="escape the budget"):
        DaskJudge(address=cluster.address, judge_with=paid)
