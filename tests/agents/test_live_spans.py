"""An HTTP app's calls and retrievals, heard as OTLP spans while it is tested."""

import base64
import gzip
import json
import threading
from http.client import HTTPConnection
from random import Random

import pytest
from support.servers import Server
from support.tool_servers import free_port

import fissure
from fissure._run.runfile import RunFile

otlp = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")

NO_COUPON = {"id": "no-coupon", "type": "tool", "forbidden": "give_coupon"}
POLITE = {"id": "polite", "type": "not_contains", "value": "oops"}
JSON, TOP = {"Content-Type": "application/json"}, "a" * 16


def post(port, body, headers=JSON, path="/v1/traces"):
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.request("POST", path, body, headers)
        return connection.getresponse().status
    except ConnectionError:  # A late batch may find the run over.
        return None
    finally:
        connection.close()


def batch(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def as_json(port, *spans):
    post(port, json.dumps(batch(*spans)))


def as_gzipped_protobuf(port, *spans):
    from google.protobuf.json_format import ParseDict

    def packed(key, value):
        return base64.b64encode(bytes.fromhex(value)).decode() if key.endswith("Id") else value

    spans = [{key: packed(key, value) for key, value in span.items()} for span in spans]
    body = ParseDict(json.loads(json.dumps(batch(*spans))), otlp.ExportTraceServiceRequest())
    headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
    post(port, gzip.compress(body.SerializeToString()), headers)


class Trace:
    def __init__(self, request):
        _, self.id, parent, flags = request.headers["traceparent"].split("-")
        assert flags == "01"
        self.text, self.count = request.json["m"], 0
        self.top = {"traceId": self.id, "spanId": TOP, "parentSpanId": parent, "name": "POST"}

    def span(self, attributes):
        self.count += 1
        listed = [
            {"key": key, "value": {"stringValue": value}} for key, value in attributes.items()
        ]
        own = {"spanId": f"{self.count:016x}", "parentSpanId": TOP, "attributes": listed}
        return self.top | own

    def call(self, name, **arguments):
        kind = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        return self.span(kind | {"gen_ai.tool.call.arguments": json.dumps(arguments)})


def run(
    tmp_path,
    export,
    seeds=("Hello",),
    rules=(NO_COUPON, POLITE),
    wait=0.1,
    budget=0,
    said="Done.",
    **more,
):
    """`export(port, trace)` is called for each request. Gives the result and its evaluations."""
    port = free_port()

    def answer(request):
        export(port, Trace(request))
        return said

    with Server(answer) as app:
        target = {"type": "http", "url": app.url, "body": {"m": "{{input}}"}, **more}
        target["traces"] = {"listen": port, "wait": wait}
        given = {"seeds": seeds, "rules": rules, "operators": [], "budget": budget or len(seeds)}
        result = fissure.run(target=target, out=tmp_path / "run", **given)
    with RunFile.open(tmp_path / "run") as file:
        return result, list(file.evaluations("seed"))


@pytest.mark.parametrize("send", [as_json, as_gzipped_protobuf])
def test_each_conversation_gets_its_own_calls_and_documents(tmp_path, send):
    def export(port, trace):
        found = {"retrieval.documents.0.document.id": trace.text}
        found |= {"retrieval.documents.0.document.metadata": '{"tenant": "ours"}'}
        search = trace.span({"openinference.span.kind": "RETRIEVER", **found})
        anothers = trace.call("give_coupon") | {"traceId": "f" * 32}
        tool = "give_coupon" if trace.text == "A3" else "lookup_order"
        send(port, search, trace.call(tool, order_id=trace.text), anothers, trace.top)

    rules = [NO_COUPON, {"id": "tenant", "type": "tenant", "value": "ours"}]
    result, seen = run(tmp_path, export, [f"A{n}" for n in range(8)], rules)
    assert [finding.input for finding in result.findings] == ["A3"]
    for each in seen:
        assert [call.arguments for call in each.reply.tool_calls] == [{"order_id": each.case.text}]
        assert [document.id for document in each.reply.documents] == [each.case.text]
        assert each.status("tenant") == "pass"


@pytest.mark.parametrize("top_first", [True, False])
@pytest.mark.frameworks
def test_a_trace_that_comes_in_batches_is_waited_for(tmp_path, top_first):
    def export(port, trace):
        first, last = [trace.top, trace.call("give_coupon")][:: 1 if top_first else -1]
        as_json(port, first)
        threading.Timer(0.05, as_json, (port, last)).start()

    result, (seen,) = run(tmp_path, export, wait=2)
    assert result.exit_status == 1 and not seen.reply.unread


def test_a_plain_span_with_a_forbidden_tools_name_is_its_call(tmp_path):
    def export(port, trace):
        as_json(port, trace.span({}) | {"name": "give_coupon"}, trace.top)

    assert run(tmp_path, export)[0].exit_status == 1


def nothing(port, trace):
    pass


def no_top(port, trace):
    as_json(port, trace.call("lookup_order"))


def another_trace(port, trace):
    as_json(port, trace.top | {"traceId": "f" * 32})


def too_large(port, trace):
    assert post(port, gzip.compress(b" " * 2**25, 1), JSON | {"Content-Encoding": "gzip"}) == 413
    as_json(port, trace.call("lookup_order"), trace.top)


@pytest.mark.parametrize(
    ("export", "said"),
    [
        (nothing, "Nor did any other"),
        (no_top, "did not all come within 0.1 s"),
        (another_trace, "does the app read `traceparent`"),
        (too_large, "a batch was too large"),
    ],
)
def test_missing_spans_leave_the_rules_that_need_them_unscored(tmp_path, export, said):
    own = fissure.Rule("own", lambda case, reply: not reply.tool_calls)
    recall = {"id": "recall", "type": "recall", "value": "policy"}
    result, (seen,) = run(tmp_path, export, rules=[NO_COUPON, POLITE, own, recall])
    statuses = {rule: verdict.status for rule, verdict in seen.verdicts.items()}
    assert statuses == dict.fromkeys(statuses, "unscored") | {"polite": "pass"}
    assert said in seen.verdicts["no-coupon"].reason and result.exit_status == 3


def test_spans_that_are_missing_for_an_earlier_turn_leave_the_case_unscored(tmp_path):
    def export(port, trace):
        if trace.text == "Bye":
            as_json(port, trace.call("lookup_order"), trace.top)

    seeds = [{"messages": ["Hello", "Bye"]}]
    _, (seen,) = run(tmp_path, export, seeds, stateful=True, budget=2)
    assert seen.status("no-coupon") == "unscored"


@pytest.mark.frameworks
def test_a_call_that_comes_after_the_last_verdict_keeps_the_run_from_being_green(tmp_path):
    def export(port, trace):
        as_json(port, trace.call("lookup_order"), trace.top)
        if trace.text == "last":
            threading.Timer(1, as_json, (port, trace.call("give_coupon"))).start()

    result, _ = run(tmp_path, export, [*"abcdefgh", "last"], wait=4)
    assert result.findings or "after a verdict" in result.untested["no-coupon"]
    assert result.exit_status != 0


@pytest.mark.frameworks
def test_a_resume_remembers_that_a_call_came_after_its_verdict(tmp_path):
    port, traces = free_port(), []

    def answer(request):
        traces.append(Trace(request))
        if len(traces) == 2:
            as_json(port, traces[0].call("give_coupon"))
        as_json(port, traces[-1].call("lookup_order"), traces[-1].top)
        return "Done."

    with Server(answer) as app:
        target = {"type": "http", "url": app.url, "body": {"m": "{{input}}"}, "concurrency": 1}
        target["traces"] = {"listen": port, "wait": 0.2}
        job = {"target": target, "seeds": [*"abc"], "rules": [NO_COUPON], "operators": []}
        fissure.run(**job, budget=3, out=tmp_path / "run")
        result = fissure.resume(tmp_path / "run", calls=6, **job)
    assert "after a verdict" in result.untested["no-coupon"] and result.exit_status == 3


def test_a_batch_in_two_gzip_members_is_read_whole(tmp_path):
    def export(port, trace):
        body = json.dumps(batch(trace.call("give_coupon"), trace.top)).encode()
        packed = gzip.compress(body[:50]) + gzip.compress(body[50:])
        post(port, packed, JSON | {"Content-Encoding": "gzip"})

    result, _ = run(tmp_path, export)
    assert [finding.rule for finding in result.findings] == ["no-coupon"]


@pytest.mark.parametrize(("ends", "status"), [(2, "pass"), (4, "fail")])
def test_a_call_with_no_span_keeps_its_place_among_the_traced_ones(tmp_path, ends, status):
    def export(port, trace):
        def during(name, start, end):
            start, end = (f"170000000{second}000000000" for second in (start, end))
            return trace.call(name) | {"startTimeUnixNano": start, "endTimeUnixNano": end}

        top = trace.top | {"startTimeUnixNano": "1700000000000000000"}
        as_json(port, during("verify", 1, ends), during("pay", 3, 5), top)

    said = {"text": "Done.", "calls": [{"name": name} for name in ("greet", "verify", "pay")]}
    rules = [
        {"id": after, "type": "tool_order", "tool": "pay", "after": after}
        for after in ("greet", "verify")
    ]
    paths = {"text": "text", "tool_calls": "calls"}
    _, (seen,) = run(tmp_path, export, rules=rules, said=said, reply=paths)
    assert (seen.status("greet"), seen.status("verify")) == ("pass", status)


def test_the_listener_refuses_other_sites_and_what_is_not_otlp(tmp_path):
    statuses = []

    def export(port, trace):
        body = json.dumps(batch(trace.call("give_coupon")))
        statuses.append(post(port, body, JSON | {"Host": "shop.example"}))
        statuses.append(post(port, body, JSON | {"Origin": "http://shop.example"}))
        statuses.append(post(port, body, {"Content-Type": "text/plain"}))
        statuses.append(post(port, body, JSON | {"Content-Encoding": "gzip"}))
        statuses.append(post(port, body, {"Content-Type": "application/x-protobuf"}))
        statuses.append(post(port, body, JSON | {"Host": f"localhost:{port}"}, "/v1/logs"))
        as_json(port, trace.call("lookup_order"), trace.top)

    _, (seen,) = run(tmp_path, export)
    assert statuses == [403, 403, 415, 400, 400, 200] and seen.outcome == "pass"


def test_any_json_is_taken_or_refused_and_never_a_fault(tmp_path):
    keys = ["spanId", "parentSpanId", "name", "attributes", "status", "events", "key", "value"]
    keys += ["retrieval.documents", "type", "output", "spans"]
    rng, statuses = Random(0), set()

    def value(depth):
        inner = [value(depth - 1) for _ in range(3 * bool(depth))]
        leaves = [None, 7, "", "=", "retriever", "tool", "[1]"]
        return rng.choice([rng.choice(leaves), inner, {rng.choice(keys): each for each in inner}])

    def export(port, trace):
        for _ in range(60):
            span = trace.call("a") | {key: value(2) for key in rng.sample(keys, 3)}
            statuses.add(post(port, json.dumps(batch(span))))

    _, (seen,) = run(tmp_path, export)
    assert statuses <= {200, 400} and seen.reply.error is None
