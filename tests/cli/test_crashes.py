import os
import random
import signal
import threading
import time
from collections import Counter

import pytest
from support.commands import DEADLINE, chat, http, names_in, questions, untried, write_config
from support.judging import prompt, said
from support.servers import ChatServer, Response, Server, no_quota, throttle

import fissure
from fissure._run.runfile import RunFile

FINE = {"text": "fine"}


def messages(app):
    return [request.json["message"] for request in app.requests]


def evaluations(path):
    with RunFile.open(path) as run:
        return {evaluation.key: evaluation.reply.text for evaluation in run.evaluations()}


def test_kill_at_twenty_random_moments_loses_nothing_and_keeps_the_cap(tmp_path, started, command):
    rng, cap, width, kills = random.Random(0), 300, 4, 20
    due, moment = threading.Event(), [0]

    def answer(request):
        if request.number >= moment[0]:
            due.set()
        wrong = "parcel" not in request.json["message"].lower()
        return {"text": f"{'oops' if wrong else 'fine'} {request.number}"}

    recorded = {}
    with Server(answer) as app:
        write_config(
            tmp_path,
            http(app, concurrency=width),
            seeds=questions(8),
            operators=["typos"],
            budget=cap,
        )
        for kill in range(kills):
            moment[0] = len(app.requests) + rng.randint(1, 9)
            due.clear()
            with started("resume r.fissure" if kill else "run --out r.fissure") as victim:
                assert due.wait(DEADLINE)
                time.sleep(rng.uniform(0, 0.003))
                os.kill(victim.pid, signal.SIGKILL)
            assert victim.status == -signal.SIGKILL
            if kill % 2:  # otherwise the resume itself recovers the log
                now = evaluations(tmp_path / "r.fissure")
                assert now.items() >= recorded.items()
                recorded = now
        summary = command("resume r.fissure --json").json
    final = evaluations(tmp_path / "r.fissure")
    assert final.items() >= recorded.items()
    assert len(set(final.values())) == len(final) == summary["evaluations"]
    assert len(app.requests) <= summary["calls"]["target"] == cap
    assert cap - len(final) <= kills * width
    assert any(finding["status"] == "confirmed" for finding in summary["findings"])


def test_a_run_file_can_be_resumed_from_the_moment_it_exists(tmp_path, started, command):
    with Server(lambda _: FINE) as app:
        write_config(tmp_path, http(app), seeds=questions(2000), budget=40)
        with started("run --out r.fissure") as victim:
            end = time.monotonic() + DEADLINE
            while not (tmp_path / "r.fissure").exists() and time.monotonic() < end:
                time.sleep(0.001)
            os.kill(victim.pid, signal.SIGKILL)
        assert command("resume r.fissure --json").json["calls"]["target"] == 40


@pytest.mark.parametrize("side_effects", [False, True])
def test_resume_repeats_only_the_call_in_flight(tmp_path, started, command, side_effects):
    seeds, judging, release = questions(3), threading.Semaphore(0), threading.Event()

    def answer(request):
        if request.json["message"] == seeds[1] and not release.is_set():
            judging.release()
            release.wait(DEADLINE)
        return FINE

    def judge(body):
        judging.release()
        release.wait(DEADLINE)
        return said(1)

    with Server(answer) as app, ChatServer(judge) as model:
        write_config(
            tmp_path,
            http(app, side_effects=side_effects),
            rules=["Never be rude."],
            judges={"default": untried(chat(model))},
            budget=3,
        )
        with started("run --out r.fissure") as victim:
            assert all(judging.acquire(timeout=DEADLINE) for _ in seeds)
            os.kill(victim.pid, signal.SIGKILL)
        release.set()
        # No call is left, and the two replies on disk are judged all the same.
        assert command("resume r.fissure --json").json["outcomes"]["pass"] == 2
        outcomes = command("resume r.fissure --calls 4 --json").json["outcomes"]
    sent = Counter(messages(app))
    assert [sent[seed] for seed in seeds] == [1, 1 if side_effects else 2, 1]
    assert outcomes["error"] == side_effects


def test_ctrl_c_stops_at_once_with_everything_saved(tmp_path, started, command):
    hanging = threading.Event()

    def answer(request):
        if request.number == 6:
            hanging.set()
            return Response(FINE, delay=3600)
        return FINE

    with Server(answer) as app:
        write_config(tmp_path, http(app, concurrency=1, timeout=3600), budget=10)
        with started("run --out r.fissure --json") as run:
            assert hanging.wait(DEADLINE)
            os.kill(run.pid, signal.SIGINT)
            pressed = time.monotonic()
        assert time.monotonic() - pressed < 2
        assert (run.status, run.json["stopped"], run.json["evaluations"]) == (130, "interrupted", 5)
        assert "fissure resume r.fissure" in run.err
        assert command("resume r.fissure --json").json["evaluations"] == 9
    assert len(app.requests) == 10


def test_a_second_process_is_kept_off_a_live_run(tmp_path, started):
    busy, release = threading.Event(), threading.Event()

    def answer(_):
        busy.set()
        release.wait(DEADLINE)
        return FINE

    config, path = tmp_path / "fissure.yaml", tmp_path / "r.fissure"
    with Server(answer) as app:
        write_config(tmp_path, http(app), budget=5)
        with started("run --out r.fissure") as first:
            assert busy.wait(DEADLINE)
            with pytest.raises(fissure.InputError, match="in use"):
                fissure.resume(path, config)
            with pytest.raises(fissure.InputError, match="in use"):
                fissure.run(config, out=path, overwrite=True)
            release.set()
    assert (first.status, len(app.requests)) == (0, 5)


def test_a_full_disk_is_a_clear_error_and_the_run_resumes(tmp_path, command):
    with Server(lambda _: FINE) as app:
        write_config(tmp_path, http(app), budget=100)
        never = command("run --out r.fissure", largest_file=5_000)
        assert (never.status, names_in(tmp_path)) == (3, ["fissure.yaml"])
        full = command("run --out r.fissure", largest_file=200_000)
        assert full.status == 3
        assert "Free some disk space" in full.err and "Traceback" not in full.err
        assert 0 < len(app.requests) < 100
        assert command("resume r.fissure --json").json["calls"]["target"] == 100
    assert len(app.requests) <= 100


@pytest.mark.parametrize("refusal", [no_quota(), throttle(86400)])
def test_a_quota_stops_the_run_and_says_how_to_resume(tmp_path, command, refusal):
    with Server(lambda request: refusal if request.number == 7 else FINE) as app:
        write_config(tmp_path, http(app, concurrency=1), budget=10)
        run = command("run --out r.fissure --json")
        assert (run.status, run.json["stopped"]) == (3, "endpoint")
        assert len(evaluations(tmp_path / "r.fissure")) == 6
        assert "fissure resume r.fissure" in run.err
        resumed = command("resume r.fissure --json")
    assert (resumed.status, resumed.json["calls"]["target"], len(app.requests)) == (0, 10, 10)
    assert messages(app)[7] == messages(app)[6]


def test_an_echoed_key_reaches_no_file_or_screen(tmp_path, started, command):
    key, hanging = "sk-9f8e7d6c5b4a", threading.Event()

    def answer(request):
        header = request.headers["Authorization"]
        if request.number == 12:
            hanging.set()
            return Response(FINE, delay=3600)
        status = 401 if request.number > 14 else 500 if request.number == 2 else 200
        return Response({"text": f"oops {header}", header: header}, status)

    def nowhere():
        return all(key.encode() not in path.read_bytes() for path in tmp_path.iterdir())

    with Server(answer) as app, ChatServer(lambda b: said(1, reason=prompt(b))) as model:
        target = http(app, concurrency=1, headers={"Authorization": "Bearer ${APP_TOKEN}"})
        rules = [{"type": "not_contains", "value": "oops"}, "Never be rude."]
        write_config(tmp_path, target, rules=rules, judges={"default": untried(chat(model))})
        with started("run --out r.fissure", APP_TOKEN=key) as victim:
            assert hanging.wait(DEADLINE)
            os.kill(victim.pid, signal.SIGKILL)
        assert (tmp_path / "r.fissure-wal").exists() and nowhere()
        resumed = command("resume r.fissure --json", APP_TOKEN=key)
    assert resumed.json["stopped"] == "endpoint" and nowhere()
    assert resumed.json["findings"][0]["reply"] == "oops [secret]"
    assert key not in victim.err + resumed.out + resumed.err
