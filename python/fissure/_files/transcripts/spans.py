"""One span, in any tracer's form: what kind of step it was, and what went in and came out.

- OpenTelemetry GenAI: `gen_ai.input.messages`, the older `gen_ai.prompt.0.content`, the still older
  events, and `execute_tool`. As OTLP JSON, the SDK's console output, Jaeger, Zipkin or a flat dump.
- OpenInference: `llm.input_messages`, or `input.value`, as spans or as Phoenix's table.
- Langfuse: its SDK's spans, and the traces and observations of its API and exports.
- LangSmith's runs, and the spans of the Vercel AI SDK, OpenAI's agents, OpenLLMetry and MLflow.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal

from fissure._files.transcripts.parts import Result, decoded, listed, said_in
from fissure._files.transcripts.records import CHATS, fields_in, session_in, transcript_of, unquoted
from fissure._files.transcripts.turns import Transcript
from fissure._types.cases import Document, ToolCall, call_id
from fissure._types.records import as_text, first_of, folded, keyed

# Nothing under an `aside` is said to the user. A `step` is any other span.
Kind = Literal["model", "tool", "agent", "aside", "step"]
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "generation", "chat", "chatmodel"), "model"),
    **dict.fromkeys(("generatecontent", "textcompletion"), "model"),
    **dict.fromkeys(("tool", "function", "executetool", "aitoolcall", "toolscall"), "tool"),
    **dict.fromkeys(("agent", "invokeagent"), "agent"),
    **dict.fromkeys(("retriever", "retrieval", "embedding", "embeddings", "reranker"), "aside"),
    **dict.fromkeys(("guardrail", "evaluator", "createagent"), "aside"),
    **dict.fromkeys(("span", "chain", "event"), "step"),
}
_KIND_KEYS = (
    *("openinference.span.kind", "gen_ai.operation.name", "langfuse.observation.type"),
    *("traceloop.span.kind", "mlflow.spantype", "ai.operationid", "mcp.method.name"),
)
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolcall.name", "traceloop.entity.name")
_TOOL_IDS = ("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolcall.id")
_INPUTS = (
    *("gen_ai.tool.call.arguments", "tool_arguments", "ai.toolcall.args", "input.value"),
    *("langfuse.observation.input", "langfuse.trace.input", "traceloop.entity.input"),
    *("mlflow.spaninputs", "ai.prompt.messages", "ai.prompt"),
)
_OUTPUTS = (
    *("gen_ai.tool.call.result", "tool_response", "ai.toolcall.result", "output.value"),
    *("langfuse.observation.output", "langfuse.trace.output", "traceloop.entity.output"),
    *("mlflow.spanoutputs", "final_result"),
)
_NAMESPACE = re.compile(
    r"(?:^|(?<=\.))(?:gen_ai|openinference|llm\.|(?:in|out)put\.value|tool\.name|langfuse\.)"
)
_PARENTS = ("parentspanid", "parentobservationid", "parentrunid", "parentid")
_CHILDREN = ("observations", "childruns", "children", "spans")
_EVENT = re.compile(r"gen_ai\.(?:(system|user|assistant|tool)\.message|choice)")
_ABOUT_A_TOOL = re.compile(
    r"(?i)tool[._ ]?(?:call|name|use|exec)|(?:call|run|use|invoke)[._ ]?tool(?!s)"
)
_BEFORE_A_NAME = re.compile(r"^(?:execute_tool|(?:MCP send )?tools/call)")
_ABOUT_A_MODEL = re.compile(r"(?i)prompt|completion|put[._]messages|\bllm\b|gen_ai")
_DEEPEST = 12


@dataclass(slots=True, eq=False)
class Span:
    """Times are in seconds. `said` has its input and output, and `new` its output alone."""

    trace: str | None
    id: str | None
    parent: str | None
    kind: Kind = "step"
    start: float | None = None
    end: float | None = None
    said: Transcript = field(default_factory=Transcript)
    new: Transcript = field(default_factory=Transcript)
    call: ToolCall | None = None
    documents: tuple[Document, ...] = ()
    session: str | None = None
    # A log record holds one message of the span that is its `parent`, or with `closes` its answer.
    message: Any = None
    closes: bool = False


def is_span(record: Mapping[str, Any]) -> bool:
    fields = keyed(record)
    if any(key in fields for key in (*CHATS, "request", "role")):
        return False
    signs = ("spanid", "contextspanid", "runtype", "spankind", "observations", *_PARENTS)
    return (
        any(key in fields for key in signs)
        or "spanid" in keyed(fields.get("context"))
        or (folded(str(fields.get("type"))) in _KINDS and "traceid" in fields)
        or {"name", "attributes"} <= fields.keys()
        or {"traceid", "spans"} <= fields.keys()
        or any(map(_is_of_a_model, (record, *_events(fields))))
    )


def _is_of_a_model(record: Mapping[str, Any]) -> bool:
    attributes = _attributes(record)
    return any(map(_NAMESPACE.match, attributes)) or _event_in(record, attributes) is not None


def spans_in(
    record: Mapping[str, Any], tools: Collection[str], within: Span | None = None
) -> Iterator[Span]:
    """A span, and those nested in it. A plain one with the name of one of `tools` is its call."""
    fields, attributes = keyed(record), _attributes(record)
    fields |= keyed(fields.get("spandata"))
    span = _placed(fields)
    if within:
        span.trace, span.parent = within.trace, span.parent or within.id
    children = [c for key in _CHILDREN for c in listed(decoded(fields.get(key))) if keyed(c)]
    if children:
        span.id = span.id or span.trace or f"span {id(span)}"
        span.trace = span.trace or span.id
    if "body" in fields or "eventname" in fields:
        span.id, span.parent = None, span.id
    if event := _event_in(record, attributes):
        span.kind, (span.message, span.closes) = "model", event
    else:
        _read(span, fields, attributes, tools)
        span.said.fields = fields_in(record)
    # LangSmith's own `session_id` is that of a project.
    about = fields.get("extra") if "runtype" in fields else record
    span.session = session_in(attributes) or session_in(about)
    yield span
    for child in children:
        yield from spans_in(child, tools, span)


def _placed(fields: Mapping[str, Any]) -> Span:
    """With its ids and times."""
    context = keyed(fields.get("context"))
    reference = keyed(next(iter(listed(fields.get("references"))), None))
    ids = (
        first_of(fields, "traceid", "contexttraceid") or context.get("traceid"),
        first_of(fields, "spanid", "contextspanid") or context.get("spanid") or fields.get("id"),
        first_of(fields, *_PARENTS) or reference.get("spanid"),
    )
    trace, own, parent = (
        None if not each or each != each else str(each).removeprefix("0x") for each in ids
    )
    start = start_of(fields)
    end = _seconds(first_of(fields, "endtimeunixnano", "endtime", "endedat"))
    if start and not end and isinstance(lasted := fields.get("duration"), int) and lasted < 2**53:
        end = start + lasted / 1e6
    # All zeros stand for no trace.
    return Span(trace if trace and trace.strip("0") else None, own, parent, "step", start, end)


def start_of(fields: Mapping[str, Any]) -> float | None:
    starts = ("starttimeunixnano", "starttime", "startedat", "timeunixnano", "timestamp")
    return _seconds(first_of(fields, *starts, "createdat"))


def _seconds(time: Any) -> float | None:
    """From a date, or from a count of seconds or of any thousandth part of them."""
    with suppress(ValueError, TypeError, OverflowError):
        if 0 <= (count := float(time)) < 1e20:
            return next(count / unit for unit in (1, 1e3, 1e6, 1e9) if count / unit < 1e11)
    with suppress(ValueError, TypeError):
        date = datetime.fromisoformat(time)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return None


def _read(
    span: Span, fields: Mapping[str, Any], attributes: dict[str, Any], tools: Collection[str]
) -> None:
    names = [*map(attributes.get, _KIND_KEYS), *map(fields.get, ("runtype", "spankind", "type"))]
    name = str(first_of(fields, "name", "operationname") or "")
    names += [name.partition(" ")[0]] if name.startswith(("execute_tool", "invoke_agent")) else []
    kinds = [_KINDS[key] for each in names if (key := folded(str(each))) in _KINDS]
    span.kind = next((kind for kind in kinds if kind != "step"), "step")
    given = first_of(attributes, *_INPUTS) or first_of(fields, "input", "inputs")
    gave = first_of({**attributes, **fields}, *_OUTPUTS, "output", "outputs")
    asked, answered = _messages(fields, attributes)
    # A graph's node may have a tool's name, and so may the span around the whole request.
    is_named = name in tools and "chain" not in str(names).lower()
    is_named &= bool(span.parent or fields.get("type"))
    if span.kind == "step" and not asked and (is_named or first_of(attributes, *_TOOL_NAMES[:3])):
        span.kind = "tool"
    if span.kind == "tool":
        name = str(first_of(attributes, *_TOOL_NAMES) or _BEFORE_A_NAME.sub("", name).strip())
        call = _call(name, first_of(attributes, *_TOOL_IDS), given, gave)
        span.call = replace(call, error=_error(fields, attributes) or call.error) if name else None
        span.new.unread += [] if name else ["a tool's span with no name"]
    elif span.kind == "aside":
        is_search = any(str(each).lower().startswith("retriev") for each in names)
        span.documents = _documents(attributes, gave) if is_search else ()
    else:
        if span.kind == "step" and (answered or fields.get("model")):
            span.kind = "model"
        beside = {k: v for k, v in fields.items() if k in ("toolcalls", "toolscalled", "model")}
        # An app's own log may carry the ids of spans.
        is_plain = not (kinds or attributes or fields.keys() & {"output", "outputs", *_CHILDREN})
        read(span, [asked, given], [answered, gave], fields if is_plain else beside)
        if kinds or span.said.turns:
            return
        # A span in an unknown form is not taken for other work if its names suggest otherwise.
        signs = [*map(str, filter(None, names)), name, *attributes]
        if sign := next(filter(_ABOUT_A_TOOL.search, signs), None):
            span.kind = "tool"
            span.new.unread.append(sign[:40])
        elif any(map(_ABOUT_A_MODEL.search, signs)):
            span.kind = "model"


def read(span: Span, inputs: list[Any], outputs: list[Any], beside: Mapping[str, Any]) -> None:
    """A tracer may record a side both as messages and as it was sent. The fuller is taken."""

    def fullest(side: str, values: list[Any], others: Mapping[str, Any]) -> tuple[Any, Transcript]:
        given = [value for value in values if value is not None] or [None]
        read = [(value, transcript_of({**others, side: value})) for value in given]
        return max(read, key=lambda each: _fullness(each[1]))

    output, span.new = fullest("output", outputs, beside)
    _, span.said = fullest("input", inputs, {**beside, "output": output})


def _fullness(said: Transcript) -> tuple[int, ...]:
    has_thoughts = any(turn.thoughts for turn in said.turns)
    return len(said.turns), len(said.calls), has_thoughts, bool(said.turns and said.unread)


def _messages(fields: Mapping[str, Any], attributes: dict[str, Any]) -> tuple[Any, Any]:
    """The input and the output that a span's attributes or events give as messages."""
    heard: list[Any] = []
    answers: list[Any] = []
    for event in _events(fields):
        own = _attributes(event)
        if found := _event_in(event, own):
            (answers if found[1] else heard).append(found[0])
        else:
            attributes = own | attributes

    def side(*names: str) -> Any:
        return next(filter(None, (_under(attributes, name) for name in names)), None)

    asked = side("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt") or heard
    answered = side("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion") or answers
    if vercel := keyed(side("ai.response")):
        own = {key: vercel[key] for key in ("toolcalls", "reasoning") if key in vercel}
        answered = [{"role": "assistant", "content": first_of(vercel, "text", "object"), **own}]
    return _with_roles(asked, "user"), _with_roles(answered, "assistant")


def _with_roles(messages: Any, role: str) -> Any:
    """Flat attributes may leave out a role, and hold a list of parts as JSON."""
    if not isinstance(messages, list):
        return messages or None
    whole = []
    for message in messages:
        if isinstance(message, Mapping) and "content" in message:
            parts = decoded(message["content"])
            is_list = isinstance(parts, list) and parts and all("type" in keyed(p) for p in parts)
            message = {"role": role, **message, **({"content": parts} if is_list else {})}
        whole.append(message)
    return whole or None


def _under(attributes: Mapping[str, Any], name: str) -> Any:
    """An attribute, or what was flattened into those that begin with its name."""
    if name in attributes:
        return decoded(attributes[name])
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(f"{name}."):
            *path, last = key[len(name) + 1 :].split(".", _DEEPEST)
            branch = tree
            for step in path:
                if not isinstance(branch.get(step), dict):
                    branch[step] = {}
                branch = branch[step]
            branch[last] = value
    return _with_lists(tree)


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if places := [key for key in tree if key.isdecimal() and len(key) < 9]:
        return [_with_lists(tree[key]) for key in sorted(places, key=int)]
    return {key: _with_lists(item) for key, item in tree.items()}


def _call(name: str, id_: Any, given: Any, gave: Any) -> ToolCall:
    arguments, result, error = decoded(unquoted(given)), decoded(unquoted(gave)), None
    if isinstance(arguments, Mapping) and arguments.keys() == {"args", "kwargs"}:
        arguments = arguments["kwargs"] if not arguments["args"] else arguments
    if isinstance(result, Mapping) and result.keys() == {"output"}:
        result = result["output"]
    # LangChain records the message that the tool's result became.
    if (said := said_in(result)) and said.role == "tool":
        for part in (part for part in said.parts if isinstance(part, Result)):
            id_, result, error = id_ or part.id, decoded(part.value), part.error
    return ToolCall(name, arguments, result, call_id(id_), error)


def _documents(attributes: Mapping[str, Any], gave: Any) -> tuple[Document, ...]:
    flat = (_under(attributes, f"{space}retrieval.documents") for space in ("", "gen_ai."))
    found = next(filter(None, flat), None) or decoded(gave)
    documents = []
    for item in listed(keyed(found).get("documents", found)):
        own = Document.of(keyed(item).get("document", item))
        documents.append(replace(own, fields={k: decoded(v) for k, v in own.fields.items()}))
    return tuple(documents)


def _error(fields: Mapping[str, Any], attributes: Mapping[str, Any]) -> str | None:
    status = keyed(fields.get("status"))
    codes = (
        *map(status.get, ("code", "statuscode")),
        *map(fields.get, ("status", "statuscode", "level")),
        *map(attributes.get, ("otel.status_code", "langfuse.observation.level")),
    )
    has_failed = any(str(code).lower().endswith("error") or code == 2 for code in codes)
    named = fields.get("error") or attributes.get("error.type") or attributes.get("error")
    if not (has_failed or (named and named == named)):
        return None
    raised = (_attributes(event).get("exception.message") for event in _events(fields))
    why = first_of(status, "message", "description") or fields.get("statusmessage")
    why = why or next(filter(None, raised), None) or named
    return as_text(why) if why and why is not True else "the tool failed"


def _events(fields: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    events = listed(decoded(fields.get("events") or fields.get("logs")))
    return [event for event in events if isinstance(event, Mapping)]


def _event_in(event: Mapping[str, Any], attributes: Mapping[str, Any]) -> tuple[Any, bool] | None:
    """The message of an event such as `gen_ai.user.message`, and whether it is the answer."""
    fields = keyed(event)
    names = [*map(fields.get, ("eventname", "name")), *map(attributes.get, ("event.name", "event"))]
    match = next(filter(None, (_EVENT.fullmatch(str(name)) for name in names)), None)
    if match is None:
        return None
    body = decoded(_plain(fields.get("body")) or attributes.get("gen_ai.event.content"))
    body = {"content": body} if isinstance(body, str) else keyed(body or attributes)
    if "message" in body:
        body["message"] = decoded(body["message"])
    return {**body, "role": match[1] or "assistant"}, match[1] is None


def _attributes(record: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted name, whether the exporter nested them, listed them or put them at the top."""
    found: dict[str, Any] = {}
    for key, value in record.items():
        if space := _NAMESPACE.search(name := str(key).strip().lower()):
            found.update(_flat({name[space.start() :]: value}))
    fields = keyed(record)
    for key in ("attributes", "spanattributes", "tags", "fields"):
        found.update(_flat(_plain(decoded(fields.get(key)))))
    return found


def _flat(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, item in value.items() if isinstance(value, Mapping) else ():
        if item is not None and item == item:  # a table writes nothing as NaN
            name = prefix + str(key).strip().lower()
            yield name, item
            yield from _flat(item, f"{name}.")


def _plain(value: Any) -> Any:
    """OTLP wraps each value in its type, and writes a mapping as a list of keys and values."""
    if isinstance(value, list):
        items = [keyed(item) for item in value]
        if items and all(isinstance(item.get("key"), str) for item in items):
            return {item["key"]: _plain(item.get("value")) for item in items}
        return [_plain(item) for item in value]
    if len(fields := keyed(value)) == 1:
        [(kind, inner)] = fields.items()
        if kind in ("arrayvalue", "kvlistvalue"):
            return _plain(keyed(inner).get("values", []))
        if kind == "intvalue" and re.fullmatch(r"-?\d{1,19}", str(inner)):
            return int(inner)
        if kind in ("stringvalue", "intvalue", "doublevalue", "boolvalue"):
            return inner
    return None if value == {} else value
