"""However a run stops, and whatever becomes of its files, nothing is lost or mixed up."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from support.commands import (
    DEADLINE,
    NO_OOPS,
    chat,
    http,
    names_in,
    questions,
    untried,
    write_config,
)
from support.judging import prompt, said
from support.servers import RESET, ChatServer, Response, Server
from support.suite_commands import command as in_process
from support.suite_commands import config_for

import fissure
from fissure.studies import Trial

FINE = {"text": "fine"}
FISSURE = [sys.executable, "-m", "fissure"]
HOOKS = """
def note(word):
    with open("hooks.log", "a") as log:
        print(word, file=log)

def setup(case):
    note("setup")

def teardown(case):
    note("teardown")
"""


@pytest.mark.parametrize(
    ("verb", "stop"), [("run", signal.SIGINT), ("run", signal.SIGTERM), ("resume", signal.SIGTERM)]
)
def test_sigterm_is_as_ctrl_c(tmp_path, started, command, verb, stop):
    hanging = threading.Event()

    def answer(request):
        if request.number == 6:
            hanging.set()
            return Response(FINE, delay=3600)
        return FINE

    (tmp_path / "hooks.py").write_text(HOOKS)
    hooks = {"setup": "hooks.py:setup", "teardown": "hooks.py:teardown"}
    with Server(answer) as app:
        write_config(tmp_path, http(app, concurrency=1, timeout=3600, **hooks))
        line = "run --out runs/r.fissure"
        if verb == "resume":
            command(f"{line} --calls 2")
            line = "resume runs/r.fissure"
        with started(f"{line} --calls 10 --json") as run:
            assert hanging.wait(DEADLINE)
            os.kill(run.pid, stop)
        assert run.status == 130
        assert (run.json["stopped"], run.json["evaluations"]) == ("interrupted", 5)
        assert "fissure resume runs/r.fissure" in run.err
        assert (tmp_path / "hooks.log").read_text().split() == ["setup", "teardown"] * 6
        assert names_in(tmp_path / "runs") == ["r.fissure"]
        shutil.copy(tmp_path / "runs" / "r.fissure", tmp_path / "copy.fissure")
        assert command("resume copy.fissure --json").json["evaluations"] == 9


TERMINATED = """
import asyncio, os, signal, fissure

def run():
    sent = []

    async def app(text):
        sent.append(text)
        if len(sent) == 3:
            os.kill(os.getpid(), signal.SIGTERM)
            await asyncio.sleep(3600)
        return "fine"

    target = {"type": "python", "call": app, "concurrency": 1}
    result = fissure.run(target=target, seeds=["Where is it?"], rules=["responds"], budget=9)
    print(result.stopped, result.evaluations, signal.getsignal(signal.SIGTERM).name)

run()
run()
"""


def test_sigterm_gives_a_python_caller_the_result_so_far(tmp_path):
    arguments = [sys.executable, "-c", TERMINATED]
    run = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, timeout=DEADLINE)
    assert (run.returncode, run.stdout) == (0, "interrupted 2 SIG_DFL\n" * 2), run.stderr


def test_a_run_on_any_thread_leaves_the_hosts_handler_as_it_was():
    def handler(*_):
        pass

    run = partial(
        fissure.run, target=lambda text: "fine", seeds=questions(1), rules=[NO_OOPS], budget=2
    )
    before = signal.signal(signal.SIGTERM, handler)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert run().evaluations == pool.submit(run).result(DEADLINE).evaluations == 2
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, before)


def either(request):
    """An answer that both an `http` and an `openai` target can read."""
    return {**FINE, "choices": [{"message": {"content": "fine"}, "finish_reason": "stop"}]}


def target_at(app, kind):
    if kind == "http":
        return http(app)
    own = {"system": "Sell bicycles.", "params": {"temperature": 0}}
    return {"type": "openai", "base_url": f"{app.url}/v1", "model": "m", **own}


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("openai", "model", "m2"),
        ("openai", "system", "Sell boats."),
        ("openai", "params", {"temperature": 1}),
        ("http", "body", {"message": "{{input}}", "variant": "b"}),
    ],
)
def test_resume_refuses_another_app_unless_allowed(tmp_path, command, kind, key, value):
    with Server(either) as app:
        write_config(tmp_path, target_at(app, kind), budget=3)
        command("run --out r.fissure")
        write_config(tmp_path, {**target_at(app, kind), key: value}, budget=3)
        refused = command("resume r.fissure --calls 5")
        assert (refused.status, len(app.requests)) == (2, 3)
        assert key in refused.err.replace(str(tmp_path), "")
        assert "--allow-changed-target" in refused.err
        allowed = command("resume r.fissure --calls 5 --allow-changed-target --json")
    assert (allowed.status, len(app.requests)) == (0, 5)
    assert any(key in warning for warning in allowed.json["warnings"])


def test_resume_in_python_refuses_another_app_unless_allowed(tmp_path):
    path, job = tmp_path / "r.fissure", {"seeds": questions(1), "rules": [NO_OOPS]}
    with ChatServer(lambda _: "fine") as app:
        fissure.run(target=chat(app), budget=3, out=path, **job)
        job["target"] = chat(app, system="Sell boats.")
        with pytest.raises(fissure.InputError, match=r"\bsystem\b"):
            fissure.resume(path, calls=5, **job)
        result = fissure.resume(path, calls=5, allow_changed_target=True, **job)
    assert len(app.requests) == 5
    assert any("system" in warning for warning in result.warnings)


@pytest.mark.parametrize("kind", ["openai", "http"])
def test_addresses_credentials_and_limits_may_change_and_resume_names_its_config(
    tmp_path, command, kind
):
    changes = {"headers": {"X-Api-Key": "another-one"}, "guardrail_statuses": [422]}
    changes |= {"concurrency": 2, "timeout": 90, "retries": 1, "rate": 1000, "price": 0.01}
    changes |= {"api_key": "another-key"} if kind == "openai" else {}
    with Server(either) as old, Server(either) as new:
        write_config(tmp_path, target_at(old, kind), seeds=questions(1), budget=3)
        command("run --out r.fissure")
        write_config(tmp_path, target_at(new, kind) | changes, seeds=questions(1), budget=3)
        resumed = command("resume r.fissure --calls 5 --json")
    assert (resumed.status, len(old.requests), len(new.requests)) == (0, 3, 2)
    assert resumed.json["warnings"] == []
    assert "fissure.yaml" in resumed.err


def test_changed_python_code_only_warns(tmp_path, command):
    (tmp_path / "app.py").write_text("def answer(text):\n    return 'fine'\n")
    write_config(tmp_path, "app.py:answer", seeds=questions(1), budget=3)
    command("run --out r.fissure")
    assert command("resume r.fissure --calls 4 --json").json["warnings"] == []
    (tmp_path / "app.py").write_text("def answer(text):\n    return 'much better'\n")
    resumed = command("resume r.fissure --calls 5 --json")
    assert (resumed.status, resumed.json["evaluations"]) == (0, 5)
    assert any("changed" in warning for warning in resumed.json["warnings"])


@pytest.mark.parametrize(
    ("outage", "seeds"),
    [(Response("Down.", 503), 8), (RESET, 8), (Response("Down.", 500), 2)],
    ids=["seeds, 503", "seeds, reset", "variants, 500"],
)
def test_resume_judges_what_was_paid_for_while_the_judge_was_down(tmp_path, command, outage, seeds):
    mended, rude = threading.Event(), (4, 7)

    def answer(request):
        return {"text": "Go away." if request.number in rude else f"Welcome, {request.number}."}

    def judge(body):
        if mended.is_set() or "Welcome, 1." in prompt(body) or "Welcome, 2." in prompt(body):
            return said(0, "Go away.") if "Go away." in prompt(body) else said(1)
        return outage

    with Server(answer) as app, ChatServer(judge) as model:
        write_config(
            tmp_path,
            http(app, concurrency=1),
            seeds=questions(seeds),
            rules=[{"id": "kind", "type": "judge", "text": "Never be rude."}, NO_OOPS],
            judges={"default": untried(chat(model, retries=0))},
            budget=8,
        )
        assert command("run --out r.fissure --json").json["outcomes"]["unscored"] == 6
        assert command("resume r.fissure --json").json["outcomes"]["unscored"] == 6
        mended.set()
        resumed = command("resume r.fissure --json")
        asked = len(model.requests)
        again = command("resume r.fissure --json")
    assert (len(app.requests), len(model.requests)) == (8, asked)
    for summary in (resumed.json, again.json, command("report r.fissure --format json").json):
        assert summary["outcomes"] == {"pass": 6, "fail": 2, "error": 0, "unscored": 0}
        assert (summary["evaluations"], summary["calls"]["judge"]) == (8, asked)
        counts = {rule: {s: n for s, n in of.items() if n} for rule, of in summary["rules"].items()}
        assert counts == {"kind": {"pass": 6, "fail": 2}, "no-oops": {"pass": 8}}
        found = {finding["input"] for finding in summary["findings"]}
        failing = {app.requests[number - 1].json["message"] for number in rude}
        # Two variants of one seed may share a finding.
        assert found == failing or (seeds == 2 and set() < found < failing)
        assert not any("unscored" in warning for warning in summary["warnings"])
    assert resumed.status == 1


def test_a_live_run_can_be_reported_on_and_goes_on_unharmed(tmp_path, started, capfd):
    held, release, path = threading.Event(), threading.Event(), tmp_path / "r.fissure"

    def answer(request):
        if request.number == 6:
            held.set()
            release.wait(DEADLINE)
        return {"text": "oops" if request.number == 2 else "fine"}

    def report(name):
        status, out, err = in_process(capfd, "report", path, "--format", name)
        assert status == 0, err
        return out

    with Server(answer) as app:
        write_config(tmp_path, http(app, concurrency=1), seeds=questions(10), budget=10)
        with started("run --out r.fissure --json") as run:
            assert held.wait(DEADLINE)
            live = json.loads(report("json"))
            assert (live["stopped"], live["evaluations"], len(live["findings"])) == (
                "running",
                5,
                1,
            )
            assert "still going" in report("md") and "still going" in report("html")
            status, _, err = in_process(capfd, "resume", path)
            assert status == 2 and "in use" in err
            release.set()
    assert (run.json["evaluations"], len(app.requests)) == (10, 10)
    assert json.loads(report("json"))["stopped"] == "budget"
    assert "still going" not in report("md")
    assert names_in(tmp_path) == ["fissure.yaml", "r.fissure"]


def test_a_killed_run_is_not_reported_as_still_going(tmp_path, started, command):
    busy = threading.Event()
    with Server(lambda _: busy.set() or Response(FINE, delay=3600)) as app:
        write_config(tmp_path, http(app))
        with started("run --out r.fissure") as run:
            assert busy.wait(DEADLINE)
            os.kill(run.pid, signal.SIGKILL)
    assert command("report r.fissure --format json").json["stopped"] == "interrupted"


def test_four_exports_at_once_lose_nothing(tmp_path):
    old = [f"Old case {number}" for number in range(400)]
    new = ["one", "two", "three", "four"]
    suite = tmp_path / "suite.jsonl"
    suite.write_text("".join(json.dumps({"rule": "r", "input": text}) + "\n" for text in old))
    line = [*FISSURE, "export", "--out", suite, "--rule", "r", "--text"]
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(lambda text: subprocess.run([*line, text], check=True, timeout=DEADLINE), new)
        )
    kept = [json.loads(line)["input"] for line in suite.read_text().splitlines()]
    assert (set(new) - set(kept), len(kept)) == (set(), 404)
    assert names_in(tmp_path) == ["suite.jsonl"]


@pytest.fixture
def finished(tmp_path, capfd):
    """A run file with findings, whose config is beside it."""
    source = "def answer(text):\n    return 'fine' if 'parcel' in text else 'RUDE'\n"
    config = config_for(tmp_path, source, seeds=questions(3), operators=["typos"], budget=60)
    assert in_process(capfd, "run", config, "--out", tmp_path / "r.fissure")[0] == 1
    return tmp_path / "r.fissure"


@pytest.mark.parametrize("name", ["old.html", "old.json", "new.html"])
def test_a_report_that_cannot_be_written_leaves_the_folder_as_it_was(tmp_path, command, name):
    # The limit leaves room for the 32 kB that SQLite needs beside a run file, even to read it.
    with Server(lambda _: {"text": "oops " * 400}) as app:
        write_config(tmp_path, http(app), seeds=questions(20), budget=20)
        command("run --out r.fissure")
    for old in ("old.html", "old.json"):
        (tmp_path / old).write_text("The old report.")
    before = names_in(tmp_path)
    failed = command(f"report r.fissure --out {name}", largest_file=40_000)
    assert failed.status in (2, 3) and name in failed.err and "Traceback" not in failed.err
    assert names_in(tmp_path) == before
    assert {path.read_text()[:99] for path in tmp_path.glob("old.*")} == {"The old report."}


# Outside pytest, an error in a finalizer prints a traceback too.
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    "line",
    ["report damaged --format json", "export damaged --out suite", "resume damaged --calls 62"],
)
def test_a_damaged_run_file_is_never_a_crash(tmp_path, finished, capfd, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    whole, crashes, statuses = finished.read_bytes(), {}, set()
    # An odd stride reaches every part of a page: its header, its pointers and its rows.
    used = [at for at in range(0, len(whole), 512) if any(whole[at : at + 512])]
    for at in used[:: len(used) // 40 | 1]:
        for path in (*tmp_path.glob("damaged*"), *tmp_path.glob("suite")):
            path.unlink()
        Path("damaged").write_bytes(whole[:at] + bytes(512) + whole[at + 512 :])
        status, _, err = in_process(capfd, *line.split())
        statuses.add(status)
        if status == 4 or "Traceback" in err:
            crashes[at] = err.strip().splitlines()[-3:]
    assert crashes == {}
    assert 2 in statuses


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    "line", ["report r.fissure", "resume r.fissure", "resume r.fissure --json"]
)
def test_standard_output_on_a_full_disk_is_a_plain_error(tmp_path, finished, line):
    with Path("/dev/full").open("w") as full:
        streams = {"stdout": full, "stderr": subprocess.PIPE, "text": True}
        run = subprocess.run([*FISSURE, *line.split()], cwd=tmp_path, timeout=DEADLINE, **streams)
    # 120 is Python's own status for output that it could not flush on its way out.
    assert run.returncode not in (0, 4, 120), run.stderr
    assert "space" in run.stderr or "full" in run.stderr
    assert "Traceback" not in run.stderr and "Exception ignored" not in run.stderr


@pytest.mark.parametrize(
    "seed",
    [
        "x" * 1_000_001,
        {"input": ["y" * 400_000, {"role": "assistant", "content": "z" * 400_000}, "x" * 400_000]},
    ],
    ids=["one message", "in all"],
)
def test_a_huge_seed_is_refused_at_once_with_the_limit(tmp_path, command, seed):
    with pytest.raises(fissure.InputError, match="1,000,000"):
        fissure.Search(["Hello", seed])
    row = seed if isinstance(seed, dict) else {"input": seed}
    (tmp_path / "seeds.jsonl").write_text(f'{{"input": "Hello"}}\n{json.dumps(row)}\n')
    with Server(lambda _: FINE) as app:
        write_config(tmp_path, http(app), seeds="seeds.jsonl", budget=1)
        run = command("run --out r.fissure")
    assert (run.status, app.requests) == (2, [])
    assert "1,000,000" in run.err and len(run.err) < 1000
    assert names_in(tmp_path) == ["fissure.yaml", "seeds.jsonl"]


def test_a_seed_at_the_limit_is_taken():
    assert len(fissure.Search(["x" * 1_000_000]).ask()[0].text) == 1_000_000


WRAPPINGS = {
    "bare": lambda check: check,
    "type: python": lambda check: {"type": "python", "call": check},
    "partial": partial,
    "both": lambda check: {"type": "python", "call": partial(check)},
}
wrapped = pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)


@wrapped
def test_a_check_that_compares_blames_no_edit_for_a_random_app(wrap):
    def steady(case, reply):
        return not case.baselines or reply.text in [baseline.text for baseline in case.baselines]

    steady.compares, numbers = True, count()
    job = {"seeds": questions(1), "rules": [wrap(steady)], "budget": 60}
    result = fissure.run(target=lambda text: f"Answer {next(numbers)}", **job)
    assert [finding for finding in result.findings if finding.status == "confirmed"] == []
    assert any("differently each time" in warning for warning in result.warnings)


@wrapped
def test_a_check_that_sees_errors_is_shown_them(wrap):
    def answers(case, reply):
        return reply.error is None

    answers.sees_errors = True
    result = fissure.run(target=lambda text: 1 / 0, seeds=["Hi"], rules=[wrap(answers)], budget=1)
    assert [finding.rule for finding in result.findings] == ["answers"]


@wrapped
def test_a_checks_seed_field_must_be_in_some_seed(wrap):
    def labelled(case, reply):
        return True

    labelled.seed_field, seeds = "lable", [{"input": "Hi", "label": "greeting"}]
    with pytest.raises(fissure.InputError, match="no seed has the field `lable`"):
        fissure.run(target=lambda text: "fine", seeds=seeds, rules=[wrap(labelled)], budget=1)


def test_failures_among_a_studys_unscored_replies_are_found_on_resume(tmp_path):
    down, sent = True, []

    class Judge:
        async def judge(self, case, reply, rules):
            if down:
                raise fissure.CallError("down")
            return [fissure.Verdict(float("study" not in case.text))]

    class Plan:
        name = "plan"

        async def run(self, lab):
            seed = fissure.Seed.of("for the study", default_id="s")
            (evaluation,) = await lab.evaluate([Trial("one", seed)])
            lab.suspect(evaluation)
            return {"outcome": evaluation.outcome}

    job = {
        "target": lambda text: sent.append(text) or "fine",
        "seeds": questions(1),
        "studies": [Plan()],
        "rules": [fissure.Rule("kind", text="Be kind.", judge=Judge())],
    }
    assert fissure.run(out=tmp_path / "r", budget=5, **job).exit_status == 3
    down = False
    result = fissure.resume(tmp_path / "r", **job)
    assert (result.exit_status, result.studies["plan"]["outcome"], len(sent)) == (1, "fail", 5)


FORKS = """
import multiprocessing, time, fissure

def answer(text):
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
    child.start()
    while child.is_alive():
        child.terminate()
        child.join(0.1)
    print(child.exitcode)
    return "fine"

fissure.run(target=answer, seeds=["Hi"], rules=[{"type": "responds"}], budget=1)
"""


def test_an_apps_forked_worker_still_ends_on_sigterm():
    done = subprocess.run([sys.executable, "-c", FORKS], capture_output=True, timeout=DEADLINE)
    assert done.stdout.split() == [b"-15"]


def test_resume_notices_another_opening_request_or_bound_argument(tmp_path):
    with Server(lambda _: FINE) as server:

        def job(model):
            target = http(server, start={"url": server.url, "body": {"model": model}})
            return {"target": target, "seeds": questions(1), "rules": [NO_OOPS]}

        fissure.run(out=tmp_path / "a", budget=2, **job("small"))
        with pytest.raises(fissure.InputError, match="`start` changed"):
            fissure.resume(tmp_path / "a", calls=4, **job("large"))

    def answer(text, model):
        return "fine"

    job = {"seeds": questions(1), "rules": [NO_OOPS]}
    fissure.run(target=partial(answer, model="small"), out=tmp_path / "b", budget=2, **job)
    result = fissure.resume(tmp_path / "b", target=partial(answer, model="large"), calls=4, **job)
    assert "two different apps" in " ".join(result.warnings)
