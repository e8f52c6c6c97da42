import json
import subprocess
import sys

import pytest
from support.commands import DEADLINE, chat, http, names_in, write_config
from support.servers import ChatServer, Server, no_quota


@pytest.mark.parametrize(
    ("body", "check", "status", "outcome"),
    [
        ("return 'fine'", "return True", 0, "pass"),
        ("return 'fine'", "return False", 1, "fail"),
        ("raise KeyError('x')", "return True", 3, "error"),
        ("return 'fine'", "raise KeyError('x')", 3, "unscored"),
    ],
)
def test_exit_status_and_json_say_what_happened(tmp_path, command, body, check, status, outcome):
    code = f"import os\nprint('loading')\ndef app(text):\n os.write(1, b'noise'); {body}\n"
    (tmp_path / "app.py").write_text(f"{code}def rule(case, reply):\n {check}\n")
    write_config(tmp_path, "app.py:app", rules=[{"type": "python", "call": "app.py:rule"}])
    run = command("run fissure.yaml --calls 12 --json")
    assert run.status == status
    assert run.json["outcomes"][outcome] == run.json["evaluations"] > 0


def test_a_hung_function_does_not_keep_the_process_alive_nor_late_printing_spoil_json(tmp_path):
    (tmp_path / "app.py").write_text(
        "import atexit, time\natexit.register(print, 'bye')\ndef app(text):\n time.sleep(3600)\n"
    )
    write_config(tmp_path, {"type": "python", "call": "app.py:app", "timeout": 0.05}, budget=3)
    arguments = [sys.executable, "-m", "fissure", "run", "--json"]
    run = subprocess.run(arguments, cwd=tmp_path, capture_output=True, timeout=DEADLINE)
    assert (run.returncode, json.loads(run.stdout)["outcomes"]["error"]) == (3, 3)


def test_a_run_file_is_never_replaced_unasked(tmp_path, command):
    with Server(lambda _: {"text": "fine"}) as app:
        write_config(tmp_path, http(app), budget=4)
        assert command("run --out r.fissure").status == 0
        before = (tmp_path / "r.fissure").read_bytes()
        assert command("run --out r.fissure").status == 2
        assert command("run --out fissure.yaml --overwrite").status == 2
        assert command("run --out r.fissure --from r.fissure --overwrite").status == 2
        assert (tmp_path / "r.fissure").read_bytes() == before and len(app.requests) == 4
        assert command("run --out r.fissure --overwrite").status == 0
    assert names_in(tmp_path) == ["fissure.yaml", "r.fissure"]


def test_awkward_text_is_exact_in_json_and_inert_on_the_terminal(tmp_path, command):
    reply = "oops \ud83d \x00 \x1b[2J [bold]x[/red] </script>"
    seed = 'Is {{input}} "quoted" \\ here\nor not?'
    with Server(lambda _: {"text": reply}) as app:
        write_config(tmp_path, http(app), seeds=[seed], budget=4)
        run = command("run --json")
    assert run.json["findings"][0]["reply"] == reply
    assert app.requests[0].json["message"] == seed
    assert "[bold]x[/red]" in run.err and not {"\x1b", "\x00"} & set(run.err)


def test_a_dry_run_prints_requests_and_calls_nothing(tmp_path, command):
    (tmp_path / "hooks.py").write_text("def hook(case):\n open('hooked', 'w').close()\n")
    with Server(lambda _: {"text": "fine"}) as app, ChatServer(lambda _: "1. Hi?") as model:
        hooks = dict.fromkeys(("setup", "teardown"), "hooks.py:hook")
        write_config(
            tmp_path,
            http(app, headers={"X-Api-Key": "${APP_KEY}"}, **hooks),
            rules=["Never be rude."],
            judges={"default": chat(model)},
            operators=["typos", {"type": "paraphrase", "model": chat(model)}],
        )
        run = command("run --dry-run --out r.fissure", APP_KEY="hunter2222")
        listed = command("run --dry-run --top 2 --json", APP_KEY="hunter2222").json["requests"]
    assert (run.status, app.requests, model.requests) == (0, [], [])
    assert f"POST {app.url}" in run.out and "parcel number 1" in run.out
    assert "hunter2222" not in run.out
    assert [bool(request["operators"]) for request in listed] == [False, False, True, True]
    assert set(names_in(tmp_path)) <= {"fissure.yaml", "hooks.py", "__pycache__"}


def test_from_retests_old_findings_first_and_goes_on_after_a_resume(tmp_path, command):
    broke = []

    def answer(request):
        if broke:
            return no_quota()
        return {"text": "fine" if "parcel" in request.json["message"] else "oops"}

    with Server(answer) as app:
        write_config(tmp_path, http(app, concurrency=1), operators=["typos"], budget=80)
        old = {finding["input"] for finding in command("run --out a --json").json["findings"]}
        app.requests.clear()
        broke.append(True)
        stopped = command("run --out b --from a --random-seed 7")
        assert "`retest` did not finish" in stopped.out, stopped.err
        broke.clear()
        new = command("resume b --json")
    assert new.status == 1, new.err
    assert old and old == {request.json["message"] for request in app.requests[1 : len(old) + 1]}
    assert "retest" in new.json["studies"]


def test_a_piped_summary_has_no_trailing_spaces(tmp_path, command):
    with Server(lambda _: {"text": "oops"}) as app:
        write_config(tmp_path, http(app), budget=12)
        out = command("run").out
    assert "   reply  oops\n" in out and " \n" not in out
