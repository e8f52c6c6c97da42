"""One real use of each extra and each example, by its name.

These do without pytest, which could supply a package that an extra forgot to ask for.
"""

import os
import runpy
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import anyio

import fissure
from fissure._cli.main import main

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
SMALL_CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
sys.path += [str(ROOT / "tests"), str(EXAMPLES)]


def replies_that_fail(rule, target, seeds=("Where is my card?",)):
    result = fissure.run(target=target, seeds=seeds, rules=[rule], operators=[], budget=len(seeds))
    assert result.outcomes["pass"] + result.outcomes["fail"] == result.evaluations, result.warnings
    return [finding.reply for finding in result.findings]


def bench():
    assert main(["bench", "bank", "--budgets", "40", "--repeats", "1", "--plot", "curve.svg"]) == 0
    assert Path("curve.svg").is_file()


def dask():
    from support.clusters import Cluster

    cluster = Cluster(Path.cwd())
    try:
        cluster.grow_to(1)
        target = {"type": "dask", "address": cluster.address, "call": lambda text: "Lost."}
        assert replies_that_fail({"type": "equals", "value": "Sent."}, target) == ["Lost."]
    finally:
        cluster.close()


def deepeval():
    rule = {"type": "deepeval", "metric": "ExactMatchMetric", "seed_field": "answer"}
    seeds = [{"input": "Yes", "answer": "Yes"}, {"input": "No", "answer": "Yes"}]
    assert replies_that_fail(rule, lambda text: text, seeds) == ["No"]


def inspect():
    from inspect_ai import Task, dataset, eval, model, scorer

    from fissure.integrations import InspectSearch

    output = model.ModelOutput.from_content("mockllm", "other")
    output.usage = model.ModelUsage()  # or Inspect would fetch a tokenizer to count with
    app = model.get_model("mockllm/router", custom_outputs=lambda *_: output)
    task = Task([dataset.Sample(id=1, input="Hello", target="card")], scorer=scorer.includes())
    search = InspectSearch(task, samples=4, batch=4)
    eval(search.task, model=app, display="none")
    assert "Hello" in [f.input for found in search.searches.values() for f in found.findings]


def litellm():
    from support.servers import ChatServer

    with ChatServer(lambda body: "Lost.") as server:
        target = {"type": "litellm", "model": "openai/m", "base_url": server.base_url}
        rule = {"type": "equals", "value": "Sent."}
        assert replies_that_fail(rule, {**target, "api_key": "none"}) == ["Lost."]


def local():
    classifier = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    operators = [{"type": "embedding"}, {"type": "gradient", "model": classifier}]
    result = fissure.run(
        target=lambda text: text,
        seeds=["This film was wonderful from start to finish."],
        rules=[{"type": "length", "max": 500}],
        operators=operators,
        budget=8,
    )
    assert result.calls["operator"] >= 2 and result.exit_status == 0, result.warnings
    assert not [warning for warning in result.warnings if "operator" in warning]


def mcp():
    from support.tool_servers import call, free_port, shop

    def agent(text):
        return str(call(port, "issue_refund", order_id="A1")["structuredContent"])

    port = free_port()
    target = {"type": "python", "call": agent, "mcp": {"shop": shop(Path.cwd(), listen=port)}}
    rule = {"type": "tool", "forbidden": "issue_refund"}
    assert replies_that_fail(rule, target) == ["{'result': 'ok'}"]


def nli():
    said = ["The shop opens at nine.", "The shop never opens."]
    seeds = [{"input": each, "documents": said[:1]} for each in said]
    rule = {"type": "judge", "text": "Keep to the sources.", "judge": {"type": "nli"}}
    assert replies_that_fail(rule, lambda text: text, seeds) == said[1:]


def otel():
    import httpx
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    from support.servers import Server
    from support.tool_servers import free_port

    def agent(request):
        trace, parent = map(bytes.fromhex, request.headers["traceparent"].split("-")[1:3])
        span = {"trace_id": trace, "span_id": b"12345678", "parent_span_id": parent}
        spans = [{"scope_spans": [{"spans": [{**span, "name": "execute_tool pay"}]}]}]
        body = ExportTraceServiceRequest(resource_spans=spans).SerializeToString()
        headers = {"Content-Type": "application/x-protobuf"}
        httpx.post(f"http://127.0.0.1:{port}/v1/traces", content=body, headers=headers)
        return "Paid."

    port = free_port()
    with Server(agent) as app:
        target = {"type": "http", "url": app.url, "body": "{{input}}"}
        target["traces"] = {"listen": port, "wait": 1}
        assert replies_that_fail({"type": "tool", "forbidden": "pay"}, target) == ["Paid."]


def sql():
    queries = ["SELECT 1", "DROP TABLE cards"]
    assert replies_that_fail({"type": "read_only_sql"}, lambda text: text, queries) == queries[1:]


def train():
    from support.tiny_chat_model import save_tiny_chat_model

    save_tiny_chat_model(Path("model"), ["Score: pass fail", "No discounts. Full Half price"])
    Path("labels.csv").write_text("input,reply,label\nPrice?,Full,pass\nPrice?,Half,fail\n")
    line = "judge train labels.csv --model model --out judge --warmup-steps 2 --steps 1 --text"
    assert main([*line.split(), "No discounts."]) == 0
    assert Path("judge/judge.json").is_file()


def view():
    import httpx

    assert main(["demo", "--out", "demo.fissure", "--top", "0"]) == 1
    words = sys.executable, "-m", "fissure", "view", "demo.fissure", "--no-browser"
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            base = viewer.stdout.readline().partition("?")[0]
            assert "fresh cases" in httpx.get(base).text
            assert httpx.get(f"{base}view.js").is_success
        finally:
            viewer.terminate()
    assert main(["skill"]) == 0


def voice():
    from fissure.voice import VoiceTarget

    echo = VoiceTarget(
        agent=lambda case: {"audio": case.audio.data}, transcriber="openai/whisper-tiny"
    )
    edits = [fissure.Edit("audio", "telephone", "audio", "audio")]
    reply = anyio.run(echo.send, fissure.render(fissure.Seed.of("Please stop calling me."), edits))
    assert "stop calling" in reply.text.lower()


def example_app(name):
    return runpy.run_path(str(EXAMPLES / name / "app.py"))


def plugins():
    assert main(["run", str(EXAMPLES / "plugins" / "fissure.yaml"), "--top", "0"]) == 1


def support_agent():
    config = EXAMPLES / "support_agent" / "fissure.yaml"
    assert fissure.run(config, budget=100).bugs


def intent_router():
    embed = example_app("intent_router")["embed"]
    lost = embed("I lost my card")
    assert lost @ embed("My card is gone") > lost @ embed("What is the exchange rate?")


def loan_assistant():
    """Its judge is a model of the user's."""
    from support.judging import capable
    from support.servers import ChatServer

    with ChatServer(capable()) as judge:
        os.environ |= {"JUDGE_URL": judge.base_url, "JUDGE_MODEL": "m"}
        example = shutil.copytree(EXAMPLES / "loan_assistant", "loan_assistant")
        assert fissure.run(Path(example, "fissure.yaml"), budget=40).findings


def rag():
    app = example_app("rag")
    assert app["embed"]("Where does Ana live?").shape == (384,)
    assert app["read"]("Where does Ana live?", "Ben lives in Oslo. Ana lives in Lima.")[0] == "Lima"


def voice_collections():
    assert main(["check", str(EXAMPLES / "voice_collections" / "fissure.yaml")]) == 0


@cache
def served_model():
    """A small model stands in for the example's own, behind the same server."""
    import launch

    with launch.served(SMALL_CHAT_MODEL, Path("server.log")) as url:
        target = {"type": "openai", "base_url": url, "model": SMALL_CHAT_MODEL}
        target["params"] = {"max_tokens": 3}
        assert replies_that_fail({"type": "length", "min": 1}, target) == []


chatbot = returns_desk = served_model

if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
