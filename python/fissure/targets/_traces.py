"""Hearing an app's spans by OTLP over HTTP, as protobuf or JSON, to see its calls and retrievals.

Each request has a `traceparent` of its own, and spans of other traces are dropped. A trace is whole
when its top span has come, and the parent of every other, and then nothing more for a while: at
first half of `wait`, which covers another service's batch, and then less unless a call or a
retrieval ever came that late. If one comes after its case was scored, the run is inconclusive.

A trace that is not whole within `wait` leaves its case unscored for judges, for your own functions,
and for rules about tools or retrieval. A forbidden call that was seen stands.
"""

from __future__ import annotations

import json
import secrets
import time
from base64 import b64decode
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import anyio

from fissure._calls.listening import Settling, address_of, body_of, kept, listening
from fissure._calls.pool import restart_deadline
from fissure._calls.tools import as_recorded, with_heard
from fissure._files.transcripts.parts import listed
from fissure._files.transcripts.spans import Span, spans_in
from fissure._files.transcripts.traces import calls_in
from fissure._types.cases import Reply
from fissure._types.errors import CallError, import_extra
from fissure._types.records import keyed
from fissure._types.settings import Validated, bounded
from fissure._types.traces import NO_SPANS

_PROTOBUF = "opentelemetry.proto.collector.trace.v1.trace_service_pb2"
_EMPTY_ANSWERS = {"application/x-protobuf": "", "application/json": "{}"}
_IDS = ("traceid", "spanid", "parentspanid")
_HOW_TO_EXPORT = "Nor did any other: have the app export them by OTLP over HTTP to `traces.listen`."
_MOST_SPANS, _LOOK_EVERY = 10_000, 0.02


@dataclass(kw_only=True, eq=False)
class Traces(Validated):
    """Where the app's OTLP exporter sends, and the seconds to `wait` for a reply's spans."""

    listen: int | str = 4318
    wait: float = bounded(12.0, above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        for module in (_PROTOBUF, "starlette", "uvicorn"):
            import_extra(module, "otel")
        self._address = address_of(self.listen)
        # The run's rules name these. A plain span with such a name is taken for a call.
        self.tools: set[str] = set()

    async def ready(self) -> None:
        await self._receiver()

    async def _receiver(self) -> _Receiver:
        receiver = (await kept((Traces, self._address), self._receiving)).value
        receiver.tools |= self.tools
        return receiver

    @asynccontextmanager
    async def _receiving(self) -> AsyncIterator[_Receiver]:
        from starlette.routing import request_response

        receiver = _Receiver(self.wait)
        async with listening(request_response(receiver.answer), *self._address):
            yield receiver

    async def during(self, send: Callable[[Mapping[str, str]], Awaitable[Reply]]) -> Reply:
        """The reply that `send` gets with the trace's headers, and what its spans add to it."""
        receiver, trace, began = await self._receiver(), _Trace(), time.monotonic()
        receiver.open[trace.id] = trace
        try:
            reply = await send({"traceparent": f"00-{trace.id}-{trace.parent}-01"})
            took = round(time.monotonic() - began, 6) if reply.latency is None else reply.latency
            restart_deadline(inf)
            missing = await receiver.wait_for(trace, self.wait)
        finally:
            del receiver.open[trace.id]
        seen = calls_in(list(trace.spans.values()))
        heard = [replace(call, result=as_recorded(call.result)) for call in seen.tool_calls]
        reply = with_heard(reply, heard)
        return replace(
            reply,
            documents=reply.documents or seen.documents,
            unread=(*reply.unread, *seen.unread, *filter(None, [missing])),
            lists_calls=(reply.lists_calls or seen.lists_calls) and not reply.tool_calls,
            latency=took,
        )


class _Trace:
    def __init__(self) -> None:
        self.id, self.parent = secrets.token_hex(16), secrets.token_hex(8)
        self.spans: dict[str | None, Span] = {}
        self.lost_some = False

    def is_whole(self) -> bool:
        known = {None, self.parent, *self.spans}
        return bool(self.spans) and all(span.parent in known for span in self.spans.values())


def _acts(spans: Iterable[Span]) -> set[str | None]:
    """The ids of those that may change a verdict."""
    return {s.id for s in spans if s.call or s.documents or s.new.calls or s.new.unread}


class _Receiver:
    """One for each address of a run."""

    def __init__(self, wait: float) -> None:
        self.open: dict[str, _Trace] = {}
        self.tools: set[str] = set()
        self._late: set[str] = set()
        self._scored: dict[str, set[str | None]] = {}
        self._settling, self._has_heard = Settling(wait / 2), False

    async def wait_for(self, trace: _Trace, seconds: float) -> str | None:
        """Why its spans are not all there, if they are not."""
        replied = changed = time.monotonic()
        count, is_whole, acts, settling = 0, False, set[str | None](), self._settling
        while not trace.lost_some:
            now = time.monotonic()
            if count != len(trace.spans):
                before, acts = acts, _acts(trace.spans.values())
                if is_whole and acts != before:
                    settling.came_late()
                count, is_whole, changed = len(trace.spans), trace.is_whole(), now
            if is_whole and now >= changed + settling.seconds:
                settling.turn_ended(changed)
                self._scored[trace.id] = acts
                return None
            if now > replied + seconds and (not is_whole or changed > replied + seconds):
                break
            await anyio.sleep(_LOOK_EVERY)
        if trace.lost_some:
            return f"{NO_SPANS} may be incomplete: there were too many, or a batch was too large."
        if trace.spans:
            return f"{NO_SPANS} did not all come within {seconds:g} s (`traces.wait`)."
        hint = "Others did: does the app read `traceparent`?" if self._has_heard else _HOW_TO_EXPORT
        return f"{NO_SPANS} did not come within {seconds:g} s (`traces.wait`). {hint}"

    async def answer(self, request: Any) -> Any:
        from google.protobuf.message import Error
        from starlette.responses import Response

        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if request.method != "POST" or kind not in _EMPTY_ANSWERS:
            return Response("This takes OTLP, as protobuf or JSON.", 415)
        try:
            if (body := await body_of(request)) is None:
                for trace in self.open.values():
                    trace.lost_some = True
                return Response("The batch is too large.", 413)
            # An app's exporter may send its metrics and logs to the same place.
            if not request.url.path.endswith(("/metrics", "/logs")):
                for record in _records_in(body, kind):
                    self._take(record)
        except (ValueError, RecursionError, Error, CallError):
            return Response("This is not OTLP.", 400)
        return Response(_EMPTY_ANSWERS[kind], media_type=kind)

    def _take(self, record: Mapping[str, Any]) -> None:
        ids = {key: _in_hex(value) for key, value in keyed(record).items() if key in _IDS}
        name, self._has_heard = ids.get("traceid", ""), True
        if name not in self.open and name not in self._scored:
            return
        span = next(spans_in(keyed(record) | ids, self.tools))
        if trace := self.open.get(name):
            trace.lost_some |= len(trace.spans) >= _MOST_SPANS
            trace.spans |= {} if trace.lost_some else {span.id: span}
        elif _acts([span]) - self._scored[name]:
            self._late.add(name)
            self._settling.missed(
                f"Spans with calls or retrievals came after a verdict, in {len(self._late):,} of "
                "the traces. Have every service export sooner, as with OTEL_BSP_SCHEDULE_DELAY=100."
            )


def _records_in(body: bytes, kind: str) -> list[Any]:
    from google.protobuf.json_format import MessageToDict

    request = import_extra(_PROTOBUF, "otel").ExportTraceServiceRequest
    records = [json.loads(body) if "json" in kind else MessageToDict(request.FromString(body))]
    for key in ("resourcespans", "scopespans", "spans"):
        records = [inner for each in records for inner in listed(keyed(each).get(key))]
    return records


def _in_hex(id_: Any) -> str:
    """OTLP's JSON has ids in hex, and protobuf's own JSON in base64. All zeros stand for none."""
    text = str(id_ or "")
    text = b64decode(text).hex() if text.endswith("=") else text.lower()
    return text if text.strip("0") else ""
