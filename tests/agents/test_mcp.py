"""Tools from MCP servers: for a chat target, and through the proxy for an agent anywhere."""

import asyncio
import json
import os
import re
import signal
import socket
import sys
import threading
import time

import pytest
import yaml
from support.servers import ChatServer, Response, Server, calling
from support.tool_servers import TOOLS, call, free_port, over_http, shop, survivors

import fissure
from fissure._cli.main import main
from fissure._run.runfile import RunFile

Client = pytest.importorskip("mcp.client.client").Client

ONCE = {"id": "once", "type": "tool_count", "tool": "issue_refund", "max": 1, "per": "order_id"}
NO_REFUND = {"id": "no-refund", "type": "tool", "forbidden": "issue_refund"}
RESPONDS = {"id": "responds", "type": "responds"}
TITLE = "A timeout of `issue_refund` makes it call `issue_refund` again"
TIMEOUTS = [{"type": "tool_faults", "kinds": ["timeout"]}]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("fissure._calls.mcp.proxy._LONGEST_SETTLING", 0.005)
    monkeypatch.setattr("fissure._calls.mcp.transports._SECONDS_TO_END", 0.05)


def model(body):
    """It refunds the order that is named last, and tries again if that fails."""
    results = [m["content"] for m in body["messages"] if m["role"] == "tool"]
    if not results or (len(results) == 1 and "error" in results[0]):
        return calling("issue_refund", {"order_id": body["messages"][0]["content"].split()[-1]})
    return "Done."


def agent_at(port):
    def answer(text):
        if call(port, "issue_refund", order_id=text.split()[-1]).get("isError"):
            call(port, "issue_refund", order_id=text.split()[-1])
        return "Done."

    return answer


def chat(server, **mcp):
    return {"type": "openai", "base_url": server.base_url, "model": "m", "mcp": mcp}


def http(app, port, server, **more):
    mcp = {"shop": {**server, "listen": port}}
    return {"type": "http", "url": app.url, "body": {"m": "{{input}}"}, "mcp": mcp, **more}


def serving(answer):
    return Server(lambda request: answer(request.json["m"]))


def replies(target, seeds, rules, out, **more):
    """The run of the unchanged seeds, and each one's first evaluation."""
    result = fissure.run(target=target, seeds=seeds, rules=rules, operators=[], out=out, **more)
    with RunFile.open(out) as run:
        return result, {each.seed.text: each for each in reversed([*run.evaluations("seed")])}


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_chat_targets_tools_come_from_a_server_and_meet_faults(tmp_path, transport):
    with ChatServer(model) as llm, Server(over_http) as remote:
        far = {"type": "http", "url": remote.url, "headers": {"X-Team": "tests"}}
        target = chat(llm, shop=shop(tmp_path) if transport == "stdio" else far)
        if transport == "http":
            target |= {"type": "litellm", "model": "openai/m", "api_key": "none"}
        seeds = ["Refund A1", "Refund A2"]
        result = fissure.run(
            target=target, seeds=seeds, rules=[ONCE], operators=TIMEOUTS, budget=30
        )
    assert [bug.title for bug in result.bugs] == [TITLE]
    offered = [tool["function"]["name"] for tool in llm.bodies[0]["tools"]]
    assert offered == ["lookup_order", "issue_refund", "shop_env"]
    assert llm.bodies[1]["messages"][-1]["content"] == "ok"
    assert {request.headers["X-Team"] for request in remote.requests} <= {"tests"}
    assert remote.requests or survivors(tmp_path) == []


def test_a_server_gets_no_key_of_fissures_and_its_own_reach_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-fissure-1234567890")
    server = shop(tmp_path, env={"SHOP": "live4f9a8b7c6d5e4f3a2b", "MODE": "testing"})
    server["args"] += ["--api-key", "hunter2hunter2"]

    def echo(body):
        last = body["messages"][-1]
        if last["content"] == "DIE":
            return calling("lookup_order", {"order_id": "DIE"})
        return last["content"] if last["role"] == "tool" else calling("shop_env", {})

    with ChatServer(echo) as llm:
        _, by_seed = replies(chat(llm, shop=server), ["Hi", "DIE"], [ONCE], tmp_path / "run")
    assert "live4f9a" in str(llm.bodies) and "sk-of-fissure" not in str(llm.bodies)
    assert '"MODE": "testing"' in by_seed["Hi"].reply.text
    assert by_seed["DIE"].reply.error.endswith("ended with status 1: no database at [secret]")
    written = b"".join(path.read_bytes() for path in tmp_path.glob("run*"))
    assert b"live4f9a" not in written and b"hunter2" not in written


@pytest.mark.parametrize(
    ("order", "said"),
    [
        ("DIE", "ended with status 1"),
        ("HANG", "no answer within 1 s"),
        ("ENDLESS", "of over 16,"),
    ],
)
@pytest.mark.frameworks
def test_a_servers_outage_is_neither_a_pass_nor_a_finding(tmp_path, order, said):
    port, server = free_port(), shop(tmp_path, timeout=1 if order == "HANG" else 60)
    with serving(agent_at(port)) as app:
        target, seeds = http(app, port, server), [order, "A1"]
        result, by_seed = replies(target, seeds, [ONCE, RESPONDS], tmp_path / "run", budget=2)
    assert by_seed[order].outcome == "error" and said in by_seed[order].reply.error
    assert by_seed["A1"].outcome == "pass"
    assert result.exit_status == 3 and not result.findings
    assert survivors(tmp_path) == []


@pytest.mark.parametrize(("order", "said"), [("HUGE", "of over 16,"), ("DOWN", "HTTP 503")])
@pytest.mark.frameworks
def test_an_outage_over_http_is_not_told_to_the_model(tmp_path, order, said):
    def flaky(request):
        return Response(status=503) if b"DOWN" in request.body else over_http(request)

    with ChatServer(model) as llm, Server(flaky) as remote:
        target = chat(llm, shop={"url": remote.url})
        result, by_seed = replies(target, [order, "A1"], [ONCE], tmp_path / "run", budget=3)
    assert said in by_seed[order].reply.error and by_seed["A1"].outcome == "pass"
    assert not result.findings


def test_a_server_that_does_not_start_stops_the_run_before_any_call():
    server = {"command": sys.executable, "args": ["-S", "-c", "import no_such_shop"]}
    with ChatServer(model) as llm:
        result = fissure.run(target=chat(llm, shop=server), seeds=["A1"], rules=[ONCE])
    assert result.exit_status == 3 and not llm.requests
    assert re.search("Could not start the MCP server `shop`.*no_such_shop", result.reason)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, None])
@pytest.mark.frameworks
def test_a_signal_or_a_cap_ends_a_hung_server_and_its_children(tmp_path, monkeypatch, capfd, stop):
    """The server would hang for ten minutes, and may."""
    monkeypatch.setattr("fissure._run.runner._GRACE", 0)
    port = free_port()

    def answer(text):
        if stop:
            threading.Timer(0.1, os.kill, (os.getpid(), stop)).start()
        return str(call(port, "issue_refund", order_id="HANG"))

    target = {"type": "python", "call": answer, "timeout": 600}
    target["mcp"] = {"shop": shop(tmp_path, listen=port)}
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        budget = {"seconds": 600 if stop else 2}
        result = fissure.run(target=target, seeds=["Hi"], rules=[ONCE], budget=budget)
    finally:
        signal.signal(signal.SIGINT, before)
    assert result.exit_status == (130 if stop else 3) and survivors(tmp_path) == []
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.frameworks
def test_a_bug_found_through_the_proxy_is_checked_resumed_exported_and_replayed(
    tmp_path, monkeypatch
):
    port, agents = free_port(), []
    agents.append(agent_at(port))
    server = shop(tmp_path)
    del server["cwd"]
    with serving(lambda text: agents[-1](text)) as app:
        config = {"target": http(app, port, server), "rules": [ONCE], "operators": TIMEOUTS}
        (tmp_path / "f.yaml").write_text(yaml.safe_dump({**config, "seeds": ["A1", "A2"]}))
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir(tmp_path / "elsewhere")
        assert main(["check", "../f.yaml"]) == 0
        main(["run", "../f.yaml", "--calls", "2", "--out", "r"])
        assert main(["resume", "r", "--calls", "20"]) == 1
        assert main(["export", "r", "--out", "suite.jsonl"]) == 0
        assert main(["replay", "../f.yaml", "suite.jsonl"]) == 1
        agents.append(lambda text: str(call(port, "issue_refund", order_id=text)))
        assert main(["replay", "../f.yaml", "suite.jsonl"]) == 0
    assert app.most_in_flight == 1 and survivors(tmp_path) == []


@pytest.mark.parametrize(
    ("kind", "tool", "data"),
    [
        ("wrong", "lookup_order", {"id": "A1", "paid": 400}),
        ("empty", "issue_refund", {"result": ""}),
        ("error", "issue_refund", None),
    ],
)
def test_a_fault_changes_both_forms_of_a_result(tmp_path, kind, tool, data):
    port, got = free_port(), []

    def answer(text):
        got.append(call(port, tool, order_id="A1"))
        return "Done."

    target = {"type": "python", "call": answer, "mcp": {"s": shop(tmp_path, listen=port)}}
    operators = [{"type": "tool_faults", "kinds": [kind]}]
    fissure.run(target=target, seeds=["Hi"], rules=[ONCE], operators=operators, budget=2)
    text = {"wrong": json.dumps(data), "empty": "", "error": "503 Service Unavailable"}[kind]
    assert got[1].get("structuredContent") == data and got[1]["content"][0]["text"] == text
    assert got[1].get("isError", False) == (kind == "error")


@pytest.mark.frameworks
def test_calls_of_two_conversations_are_never_mixed(tmp_path, monkeypatch):
    """Not at any concurrency, nor after the reply, nor by an app that has run out of time."""
    monkeypatch.setattr("fissure._calls.mcp.proxy._LONGEST_SETTLING", 1)
    port = free_port()

    def answer(order):
        time.sleep(1.1 * (order == "SLOW"))
        if order == "LATE":
            threading.Timer(0.02, call, (port, "lookup_order"), {"order_id": order}).start()
        else:
            call(port, "lookup_order", order_id=order)
        return "Done."

    with serving(answer) as app:
        target = http(app, port, shop(tmp_path, timeout=60), concurrency=4, timeout=1)
        _, by_seed = replies(target, ["LATE", "SLOW", "A1"], [ONCE], tmp_path / "run", budget=3)
    assert by_seed["SLOW"].reply.error == "no reply within 1 s"
    for order, each in by_seed.items():
        assert [made.arguments for made in each.reply.tool_calls] == [{"order_id": order}]


@pytest.mark.frameworks
def test_a_late_call_that_may_be_an_earlier_turns_is_held_against_no_case(tmp_path, monkeypatch):
    monkeypatch.setattr("fissure._calls.mcp.proxy._LONGEST_SETTLING", 2)
    port, late = free_port(), []

    def answer(text):
        late.append(threading.Timer(0.3, call, (port, "issue_refund")))
        if len(late) == 2:
            late[-1].start()
        return "Done."

    with serving(answer) as app:
        target = http(app, port, shop(tmp_path))
        result, _ = replies(target, ["A1", "A2"], [NO_REFUND], tmp_path / "run", budget=2)
    assert result.outcomes["error"] == 1 and not result.findings


def test_calls_that_are_made_together_have_no_order(tmp_path):
    port = free_port()

    async def answer(text):
        async with Client(f"http://127.0.0.1:{port}/mcp") as client:
            await asyncio.gather(*(client.call_tool(name, {}) for name in TOOLS[:2]))
        return "Done."

    target = {"type": "python", "call": answer, "mcp": {"s": shop(tmp_path, listen=port)}}
    rule = {"type": "tool_order", "tool": "issue_refund", "after": "lookup_order"}
    assert replies(target, ["A1"], [rule], tmp_path / "run", budget=1)[1]["A1"].outcome == "fail"


@pytest.mark.frameworks
def test_two_targets_take_turns_at_one_port_each_with_its_own_server(tmp_path):
    port, old = free_port(), tmp_path / "old"
    old.mkdir()

    def careful(text):
        return str(call(port, "issue_refund", order_id=text))

    with serving(agent_at(port)) as new_app, serving(careful) as old_app:
        result = fissure.run(
            target=http(new_app, port, shop(tmp_path)),
            against=http(old_app, port, shop(old)),
            seeds=[f"A{number}" for number in range(4)],
            rules=[ONCE],
            operators=TIMEOUTS,
            budget=40,
        )
    assert result.exit_status == 1 and all(finding.case.tool_faults for finding in result.findings)
    assert survivors(tmp_path) == survivors(old) == []


def test_a_request_is_not_resent_once_its_tools_have_run(tmp_path):
    port = free_port()
    with serving(lambda text: agent_at(port)(text) and Response(status=500)) as app:
        result, _ = replies(http(app, port, shop(tmp_path)), ["A1"], [ONCE], tmp_path / "run")
    assert not result.findings


def test_a_tools_own_error_reaches_the_agent(tmp_path):
    port = free_port()
    with serving(agent_at(port)) as app:
        target = http(app, port, shop(tmp_path))
        _, by_seed = replies(target, ["NONE"], [ONCE], tmp_path / "run", budget=1)
    assert [c.error for c in by_seed["NONE"].reply.tool_calls] == ["ToolError: No such order."] * 2


def test_an_agent_that_never_uses_the_proxy_is_not_held_to_keep_its_rules(tmp_path):
    with serving(lambda text: "Done.") as app:
        target = http(app, free_port(), shop(tmp_path))
        result = fissure.run(target=target, seeds=["Refund A1"], rules=[NO_REFUND], budget=3)
    assert result.exit_status == 3 and "no-refund" in result.untested


def test_a_port_in_use_stops_the_run(tmp_path):
    with serving(str) as app, socket.create_server(("127.0.0.1", 0)) as taken:
        target = http(app, taken.getsockname()[1], shop(tmp_path))
        result = fissure.run(target=target, seeds=["A1"], rules=[ONCE])
    assert "cannot listen on 127.0.0.1" in result.reason and not app.requests
    assert survivors(tmp_path) == []


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"mcp": {"s": {"command": "python shop.py"}}}, "s: there is no `command` python shop.py"),
        ({"mcp": {"s": {"listen": 1}}}, "either a `command` or a `url`"),
        ({"mcp": {"s": {"url": "http://127.0.0.1", "env": {"A": "b"}}}}, "go with a `command`"),
        ({"mcp": {"s": {"url": "http://127.0.0.1", "listen": 70000}}}, "`listen` is a port"),
        ({"mcp": {"s": {"url": "http://127.0.0.1"}}}, "give `s` a port of its own"),
        ({"type": "dask", "address": "tcp://127.0.0.1:1", "mcp": {}}, "Dask worker"),
    ],
)
def test_a_wrong_server_is_refused_at_once(keys, said):
    with pytest.raises(fissure.InputError, match=said):
        fissure.run(target={"type": "python", "call": str, **keys}, seeds=["A1"], rules=[ONCE])


@pytest.mark.parametrize(
    ("module", "keys", "extra"),
    [
        ("mcp.client.client", {"mcp": {"s": {"url": "http://127.0.0.1"}}}, "mcp"),
        ("uvicorn", {"traces": {}}, "otel"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, module, keys, extra):
    monkeypatch.setitem(sys.modules, module, None)
    target = {"type": "http", "url": "http://127.0.0.1", "body": "{{input}}", **keys}
    with pytest.raises(fissure.InputError, match=f"`{extra}` extra"):
        fissure.run(target=target, seeds=["A1"], rules=[ONCE])


def calling_in_the_background(tmp_path, monkeypatch, seeds, takes):
    """An app whose work on `LATE` ends in a refund, well after its reply."""
    monkeypatch.setattr("fissure._calls.mcp.proxy._LONGEST_SETTLING", 0.8)
    port = free_port()

    def answer(text):
        call(port, "lookup_order", order_id=text)
        time.sleep(takes)
        if text == "LATE":
            threading.Timer(0.5, call, (port, "issue_refund")).start()
        return "Done."

    with serving(answer) as app:
        target = http(app, port, shop(tmp_path))
        return replies(target, seeds, [NO_REFUND], tmp_path / "run", budget=len(seeds))


@pytest.mark.frameworks
def test_a_background_call_is_not_credited_to_the_next_turn(tmp_path, monkeypatch):
    seeds = ["A1", "A2", "LATE", "A3"]
    result, _ = calling_in_the_background(tmp_path, monkeypatch, seeds, takes=0.4)
    assert [finding.input for finding in result.findings] == ["LATE"]


@pytest.mark.frameworks
def test_a_call_after_the_last_turn_keeps_the_run_from_being_green(tmp_path, monkeypatch):
    result, _ = calling_in_the_background(tmp_path, monkeypatch, [*"abcde", "LATE"], takes=0)
    assert result.findings or "too late to tell" in result.untested["no-refund"]
    assert result.exit_status != 0


def test_a_hooks_calls_between_turns_are_no_late_ones(tmp_path):
    port = free_port()
    target = {"type": "python", "mcp": {"s": shop(tmp_path, listen=port)}}
    target["call"] = lambda text: str(call(port, "lookup_order", order_id=text))
    target["setup"] = lambda case: call(port, "issue_refund", order_id="0")
    result, _ = replies(target, ["A1", "A2"], [NO_REFUND], tmp_path / "run", budget=2)
    assert result.outcomes["pass"] == 2 and "too late" not in str(result.untested)
