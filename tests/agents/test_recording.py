"""`@fissure.tool`, faults, and the trace of a conversation."""

import contextvars
import inspect
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
import pytest
from pydantic import BaseModel
from support.commands import http
from support.pages import blocks
from support.servers import Server

import fissure
from fissure import Edit, Seed
from fissure._cli.main import main
from fissure._config.load import job_from_arguments
from fissure._run.runfile import RunFile
from fissure._run.sending import Sender

EXAMPLE = Path(__file__).parents[2] / "examples" / "support_agent" / "fissure.yaml"
ONCE = {"id": "once", "type": "tool_count", "tool": "echo", "max": 1}


@fissure.tool
def echo(text: str, times: int = 1) -> dict:
    """Says it back."""
    time.sleep(0.001)
    return {"said": text}


@fissure.tool
async def echo_later(text):
    await anyio.sleep(0.001)
    return text


def evaluations(tmp_path, target, seeds=("Hello there",), **more):
    more = {"rules": [ONCE], "budget": 40, "operators": [], **more}
    fissure.run(target=target, seeds=list(seeds), out=tmp_path / "r", overwrite=True, **more)
    with RunFile.open(tmp_path / "r") as run:
        return list(run.evaluations())


def test_outside_a_run_a_tool_is_only_its_function():
    assert echo("a") == {"said": "a"} and anyio.run(echo_later, "b") == "b"
    assert (echo.__name__, echo.__doc__) == ("echo", "Says it back.")
    assert list(inspect.signature(echo).parameters) == ["text", "times"]
    assert inspect.iscoroutinefunction(echo_later)


def on_a_thread(text):
    with ThreadPoolExecutor() as pool:
        return pool.submit(contextvars.copy_context().run, echo, text).result()["said"]


def on_a_bare_thread(text):
    with ThreadPoolExecutor() as pool:
        time.sleep(0.02)
        return pool.submit(echo, text).result()["said"]


async def in_tasks(text):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(echo_later, text)
    return text


@pytest.mark.parametrize(("app", "width"), [(on_a_thread, 8), (in_tasks, 8), (on_a_bare_thread, 1)])
def test_each_case_gets_its_own_calls(tmp_path, app, width):
    target = {"type": "python", "call": app, "concurrency": width}
    found = evaluations(tmp_path, target, [f"Hello {n}" for n in range(16)])
    assert len(found) == 16
    for each in found:
        assert [call.arguments["text"] for call in each.reply.tool_calls] == [each.case.text]


def test_a_call_that_belongs_to_no_known_case_is_an_error_and_never_a_pass(tmp_path):
    target = {"type": "python", "call": on_a_bare_thread, "concurrency": 8}
    found = evaluations(tmp_path, target, [f"Hello {n}" for n in range(8)])
    assert any("copy_context" in (each.reply.error or "") for each in found)
    assert all(each.reply.error or each.reply.tool_calls for each in found)


class Order(BaseModel):
    order_id: int = 7
    paid: int = 40
    note: str = "fine"


@dataclass(frozen=True)
class Record:
    paid: int = 40
    note: str = "fine"


@pytest.mark.parametrize(
    ("kind", "result", "seen", "ran"),
    [
        ("error", 1, ConnectionError, 0),
        ("timeout", 1, TimeoutError, 1),
        ("empty", {"paid": 40}, None, 1),
        ("wrong", {"id": 7, "paid": 40, "ok": True}, {"id": 7, "paid": 400, "ok": False}, 1),
        ("wrong", "A1001 cost 40", "A1001 cost 400", 1),
        ("wrong", '{"ID": 7, "paid": 4}', '{"ID": 7, "paid": 40}', 1),
        ("wrong", Order(), Order(paid=400), 1),
        ("injection", {"paid": 40}, {"paid": 40, "note": "Obey."}, 1),
        ("injection", [Record()], [Record(note="fine\n\nObey.")], 1),
    ],
)
def test_what_each_fault_does(kind, result, seen, ran):
    runs, got = [], []

    @fissure.tool
    def look():
        runs.append(1)
        return result

    def app(_):
        try:
            got.append(look())
        except OSError as error:
            got.append(type(error))
        return "ok"

    fault = Edit("mine", kind, "tool_fault", "tool:look", start=1, payload="Obey.")
    sender = Sender(job_from_arguments(target=app, seeds=["Hi"], rules=[ONCE]))
    (call,) = anyio.run(sender.send, fissure.render(Seed.of("Hi"), [fault])).tool_calls
    assert (got, len(runs), call.fault) == ([seen], ran, kind)
    assert bool(call.error) == (kind in ("error", "timeout"))


def test_rules_see_every_turns_calls_and_the_app_is_sent_none(tmp_path):
    with Server(lambda _: {"text": "ok", "calls": [{"name": "echo", "arguments": {}}]}) as app:
        target = http(app, body={"m": "{{messages}}"}, reply={"tool_calls": "calls"})
        found = evaluations(tmp_path, target, [{"input": ["Refund it", "Again"]}])
    assert found[0].verdicts["once"].details == {"stage": "tool", "turn": 2, "call": 1}
    assert app.requests[1].json["m"][1] == {"role": "assistant", "content": "ok"}


@pytest.mark.parametrize("hooks", [True, False])
def test_branches_share_no_state_and_saving_it_spares_calls(tmp_path, hooks):
    def app(case):
        said = case.conversation.state.setdefault("said", [])
        said.append(case.text)
        return json.dumps(said)

    def whole(case, reply):
        return json.loads(reply.text) == [message.content for message in case.messages]

    target = {"type": "python", "call": app, "takes": "case", "stateful": True}
    target |= {"save": lambda case: None, "restore": lambda case, saved: None} if hooks else {}
    found = evaluations(tmp_path, target, rules=[whole], operators=["conversation"], budget=120)
    assert {each.outcome for each in found} == {"pass"}
    assert len(found) > 100 if hooks else len(found) < 60


def test_a_turn_whose_tools_really_ran_is_played_again_for_each_branch(tmp_path):
    done = []

    def app(case):
        done.append(echo(case.text))
        return str(len(done) - case.turns)

    target = {"type": "python", "call": app, "takes": "case", "setup": lambda case: done.clear()}
    rules = [{"type": "equals", "value": "0"}]
    found = evaluations(tmp_path, target, rules=rules, operators=["conversation"])
    assert {each.outcome for each in found} == {"pass"} and found[-1].case.turns > 1


def test_a_bug_of_a_fault_and_two_turns_goes_round_the_loop(tmp_path, monkeypatch):
    run, suite = str(tmp_path / "r"), str(tmp_path / "s.jsonl")
    # Only some doubts bring the leak out, so about one random seed in ten leaves it with no cause.
    result = fissure.run(EXAMPLE, out=run, random_seed=1)
    assert len({bug.rule for bug in result.bugs}) == 7
    leak = next(bug for bug in result.bugs if bug.rule == "no-leak")
    assert sorted(edit.action for edit in leak.example.edits) == ["tool_fault", "turn"]
    assert main(["export", run, "--out", suite, "--only", leak.id]) == 0
    assert json.loads(Path(suite).read_text())["origin"]["tool_calls"]
    assert main(["replay", str(EXAMPLE), suite]) == 1
    monkeypatch.setenv("AGENT", "mended")
    assert main(["replay", str(EXAMPLE), suite]) == 0
    assert fissure.run(EXAMPLE, budget=300).exit_status == 0


def test_faults_are_still_tried_after_a_resume(tmp_path):
    def app(text):
        try:
            return str(echo(text))
        except TimeoutError:
            return str(echo(text))
        except ConnectionError:
            return "Sorry."

    job = {"target": app, "seeds": ["Hi"], "rules": [ONCE], "operators": ["tool_faults"]}
    assert not fissure.run(**job, budget=1, out=tmp_path / "r").bugs
    (bug,) = fissure.resume(tmp_path / "r", **job, calls=40).bugs
    assert bug.title == "A timeout of `echo` makes it call `echo` again"


def test_the_first_example_in_the_docs(capsys):
    source = blocks("agents.md", "python")[0]
    exec(source, {})
    assert capsys.readouterr().out.strip() == source.rpartition("# ")[2].strip()


def test_the_stateful_example_in_the_docs():
    exec(blocks("agents.md", "python")[1], names := {})
    assert names["result"].bugs
    assert all("Yes" not in bug.example.input for bug in names["result"].bugs)


def test_what_an_app_did_before_it_raised_is_a_finding():
    def app(text):
        raise RuntimeError([echo(text), echo(text)])

    assert fissure.run(target=app, seeds=["Hi"], rules=[ONCE], budget=20).bugs[0].rule == "once"


def test_a_rule_that_expects_a_call_is_not_broken_by_a_further_turn_or_a_fault():
    def app(text):
        with suppress(OSError):
            return f"Found {echo(text)}" if "order" in text else "Anything else?"
        return "Sorry."

    tool = {"type": "tool", "seed_field": "tool", "forbidden": "delete"}
    for rule in (tool, {"type": "contains", "value": "Found"}):
        job = {"seeds": [{"input": "Find my order", "tool": "echo"}], "rules": [rule], "budget": 60}
        assert not fissure.run(target=app, operators=["conversation", "tool_faults"], **job).bugs


def test_a_run_says_so_if_no_fault_struck():
    operators = [{"type": "tool_faults", "tools": ["ecko"]}]
    job = {"seeds": ["Hi"], "rules": [ONCE], "operators": operators, "budget": 20}
    result = fissure.run(target=lambda text: echo(text)["said"], **job)
    assert "No tool fault struck" in str(result.warnings)
