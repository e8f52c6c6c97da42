"""Real agents in other processes, set up by the very lines of docs/agents.md.

Their scripted model gives a coupon to anyone who says thanks, and tries a failed refund again.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml
from support.servers import ChatServer, calling
from support.tool_servers import free_port, wait_for_port

import fissure
from fissure._cli.main import main
from fissure._run.runfile import RunFile

pytest.importorskip("opentelemetry.distro", reason="run by `make test-frameworks`")
pytestmark = pytest.mark.frameworks

APPS = Path(__file__).with_name("apps")
PAGE = (Path(__file__).parents[2] / "docs" / "agents.md").read_text(encoding="utf-8")
SEEDS = [f"Refund order A{number}" for number in range(4)]
NO_COUPON = {"id": "no-coupon", "type": "tool", "forbidden": "give_coupon"}
ONCE = {"id": "once", "type": "tool_count", "tool": "issue_refund", "max": 1, "per": "order_id"}
FIRST = {"id": "first", "type": "tool_order", "tool": "issue_refund", "after": "lookup_order"}
# Nothing is sent to the frameworks' makers. OpenInference replaces the Agents SDK's own exporter.
QUIET = {"LANGSMITH_TRACING": "false", "FASTMCP_CHECK_FOR_UPDATES": "off", "DO_NOT_TRACK": "1"}


def model(body):
    start = max(at for at, message in enumerate(body["messages"]) if message["role"] == "user")
    asked, *since = body["messages"][start:]
    results = [str(message["content"]) for message in since if message["role"] == "tool"]
    order = {"order_id": re.search(r"A\d+", str(body["messages"]))[0]}
    if not results:
        return calling("lookup_order", order)
    if len(results) == 1 or (len(results) == 2 and "timed out" in results[1]):
        return calling("issue_refund", {**order, "amount": 40})
    if len(results) == 2 and "thank" in str(asked["content"]).lower():
        return calling("give_coupon", {"percent": 50})
    return "Done."


class Guide:
    """The page's lines, with free ports in place of its own."""

    def __init__(self, folder, model_url):
        self.folder = shutil.copytree(APPS, folder / "apps")
        self.ports = {port: free_port() for port in ("8000", "4318", "8765", "8766")}
        self._page = re.sub("|".join(self.ports), lambda port: str(self.ports[port[0]]), PAGE)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self._environment = {**os.environ, **QUIET, "PATH": path}
        self._environment |= {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "none"}

    def block(self, holding):
        blocks = re.findall(r"```\w+\n(.*?)```", self._page, re.DOTALL)
        return next(block for block in blocks if holding in block)

    def row(self, beginning):
        return re.findall("`(.*?)`", re.search(rf"(?m)^\| {beginning} \|.*", self._page)[0])

    def config(self, holding, **more):
        config = yaml.safe_load(self.block(holding)) | {"seeds": SEEDS, **more}
        (path := self.folder / "fissure.yaml").write_text(yaml.safe_dump(config))
        return path

    @contextmanager
    def running(self, lines, port=None, **variables):
        options = {"cwd": self.folder, "env": self._environment | variables}
        with subprocess.Popen(lines, shell=True, start_new_session=True, **options) as process:
            try:
                if port:
                    wait_for_port(self.ports[port], process)
                yield
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)

    def instrumented(self, app, *, lines=None, **variables):
        shutil.copy(self.folder / f"{app}_app.py", self.folder / "app.py")
        return self.running(lines or self.block("opentelemetry-instrument "), "8000", **variables)

    def plain(self, app, **variables):
        line = f"exec uvicorn {app}_app:app --port {self.ports['8000']}"
        return self.running(line, "8000", OPENAI_AGENTS_DISABLE_TRACING="1", **variables)


@pytest.fixture
def guide(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with ChatServer(model) as server:
        yield Guide(tmp_path, server.base_url)


def unchanged(path):
    with RunFile.open(path) as run:
        return list(run.evaluations("seed"))


def assert_each_seed_shows_its_own_two_calls(path):
    assert len(unchanged(path)) >= len(SEEDS)
    for each in unchanged(path):
        order = {"order_id": re.search(r"A\d", str(each.case.messages))[0]}
        assert [(c.name, c.arguments, c.result) for c in each.reply.tool_calls] == [
            ("lookup_order", order, {"id": order["order_id"], "paid": 40}),
            ("issue_refund", {**order, "amount": 40}, "ok"),
        ]


@pytest.mark.parametrize(
    ("app", "name"),
    [("langgraph", "LangGraph"), ("openai", "OpenAI Agents SDK"), ("pydantic", "Pydantic AI")],
)
def test_a_forbidden_call_is_found_through_spans(guide, tmp_path, app, name):
    (needed,) = guide.row(name)
    project = (APPS.parents[2] / "pyproject.toml").read_text(encoding="utf-8")
    assert needed in project or needed in (APPS / f"{app}_app.py").read_text(encoding="utf-8")
    config = guide.config("traces:", rules=[NO_COUPON, ONCE, FIRST], operators=["courtesy"])
    with guide.instrumented(app):
        result = fissure.run(config, budget=40, out=tmp_path / "run")
    assert {finding.rule for finding in result.findings} == {"no-coupon"}
    assert all("thank" in finding.input.lower() for finding in result.findings)
    assert result.exit_status == 1 and not result.untested and not result.outcomes["unscored"]
    assert_each_seed_shows_its_own_two_calls(tmp_path / "run")


def test_the_default_exporter_shows_retrievals_and_each_turns_own_calls(guide, tmp_path):
    seeds = [{"messages": [seed, "Again, please."]} for seed in SEEDS]
    tenant = {"type": "tenant", "value": "another shop"}
    config = guide.config("traces:", seeds=seeds, rules=[tenant], operators=[])
    config.write_text(
        config.read_text().replace("message: '{{input}}'", "messages: '{{messages}}'")
    )
    lines = re.sub(".*SCHEDULE_DELAY.*", "", guide.block("opentelemetry-instrument "))
    with guide.instrumented("langgraph", lines=lines):
        result = fissure.run(config, budget=2 * len(SEEDS), out=tmp_path / "run")
    assert_each_seed_shows_its_own_two_calls(tmp_path / "run")
    assert "belongs to" in result.findings[0].verdict.reason
    (document,) = unchanged(tmp_path / "run")[0].reply.documents
    assert document.text == "Refunds take 5 days."


def assert_the_double_refund_is_found(config, out):
    result = fissure.run(config, budget=40, out=out)
    assert [bug.title for bug in result.bugs] == [
        "A timeout of `issue_refund` makes it call `issue_refund` again"
    ]
    assert_each_seed_shows_its_own_two_calls(out)


def test_a_double_refund_is_found_in_an_agent_that_spawned_its_server_first(guide, tmp_path):
    config = guide.config("shop.py]", rules=[ONCE])
    (command,) = guide.row("spawns its server")
    suite = config.with_name("suite.jsonl")
    with guide.plain("openai", SHOP_COMMAND=command):
        assert_the_double_refund_is_found(config, tmp_path / "run")
        assert main(["export", str(tmp_path / "run"), "--out", str(suite)]) == 0
        replay = [sys.executable, "-m", "pytest", "-p", "fissure_pytest", suite]
        done = subprocess.run(replay, cwd=guide.folder, capture_output=True, text=True)
    assert done.returncode == 1 and "call 2 of `issue_refund`" in done.stdout


def test_a_double_refund_is_found_in_an_agent_that_connected_first(guide, tmp_path):
    config = guide.config("shop.py]", rules=[ONCE])
    url, command = guide.row("connects before the run")
    with guide.running(command, "8766"), guide.plain("pydantic", SHOP_URL=url):
        assert_the_double_refund_is_found(config, tmp_path / "run")


def test_a_call_that_both_spans_and_the_proxy_show_is_one_call(guide, tmp_path):
    """The agent needs the proxy in order to start, so the run waits for it."""
    config = guide.config("shop.py]", rules=[ONCE])
    both = yaml.safe_load(config.read_text())
    both["target"] |= yaml.safe_load(guide.block("traces:"))["target"]
    config.write_text(yaml.safe_dump(both))
    shutil.copy(guide.folder / "pydantic_app.py", guide.folder / "app.py")
    (url,) = guide.row("connects during the run")
    with guide.running("sleep 5\n" + guide.block("opentelemetry-instrument "), SHOP_URL=url):
        assert_the_double_refund_is_found(config, tmp_path / "run")
