"""Any HTTP endpoint as the app under test."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from uuid import uuid4

import anyio
import httpx

from fissure._calls.chat.completions import is_filter_error, refusal_in, require_failing_statuses
from fissure._calls.http.access import Tls
from fissure._calls.http.auth import Auth, Signer
from fissure._calls.http.events import EventReader, Format
from fissure._calls.http.transport import MAX_REPLY_BYTES, Response, Transport, Watch, failure
from fissure._types.cases import Case, Conversation, Reply
from fissure._types.endpoints import Limits, Unset
from fissure._types.errors import CallError, InputError, require_known, suggest
from fissure._types.secrets import MASK, Secrets, excerpt, known_secrets, masking
from fissure.targets._nonanswers import JsonPath, is_unfinished, status_of
from fissure.targets._protocols import PROTOCOLS, ProtocolName
from fissure.targets._requests import (
    CAPTURED,
    FIELD,
    HttpRequest,
    RequestBuilder,
    shown,
    without_sound,
)
from fissure.targets._responses import ReplyPaths, ReplyReader, Stream
from fissure.targets._tools import Proxied
from fissure.targets._traces import Traces

_COOKIES = "fissure.cookies"
_HEADER = "header:"
_CARRIERS = frozenset({"input", "messages", "audio", "audio_base64"})


@dataclass(kw_only=True, eq=False)
class Poll(HttpRequest):
    """The request that fetches an answer, sent `every` so many seconds until there is one.

    `capture` keeps values from the first response, such as a job's id. `until` and `failed` are
    JMESPaths into each later one. With no `url`, the first response's `Location` is followed.
    """

    url: str = ""
    capture: Mapping[str, str] = field(default_factory=dict)
    until: str | None = None
    failed: str | None = None
    every: float = 0.5

    def __post_init__(self) -> None:
        if not self.every > 0:
            raise InputError(f"`every` must be above 0, not {self.every}.")


@dataclass(kw_only=True, eq=False)
class HttpTarget(HttpRequest, Proxied):
    """Sends each case as one request, and reads the reply from the response.

    `capture` names values to keep from responses, each a JMESPath or `header:NAME`, for later
    requests to use as `{{conversation.NAME}}`. `start` is a request that opens each conversation.
    Either makes the target `stateful`, unless that is set. `protocol` names a known form of
    response. With `poll`, the answer comes from a second request, within the same `timeout`.
    `traces` hears the app's spans. Each server under `mcp` gets a proxy for the app to call.
    """

    reply: ReplyPaths = field(default_factory=ReplyPaths)
    stream: Stream | Format | None = None
    guardrail_statuses: Sequence[int] = ()
    auth: Auth | None = None
    tls: Tls | None = None
    proxy: str | None = field(default=None, repr=False)
    max_reply_bytes: int = MAX_REPLY_BYTES
    stateful: bool | None = None
    capture: Mapping[str, str] = field(default_factory=dict)
    start: HttpRequest | None = None
    setup: Callable[..., Any] | None = None
    teardown: Callable[..., Any] | None = None
    protocol: ProtocolName | None = None
    poll: Poll | None = None
    traces: Traces | None = None
    concurrency: int = Unset(Limits.concurrency)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_failing_statuses(self.guardrail_statuses)
        if isinstance(self.concurrency, Unset):
            self.concurrency = 1 if self.mcp else Limits.concurrency
        self._secrets = Secrets.of(self)
        self._transports: dict[RequestBuilder, Transport] = {}
        self._request = self._connected(RequestBuilder(self))
        if not self._request.names & _CARRIERS:
            raise InputError(
                "The request never carries the input. Put {{input}} or {{messages}} in it, "
                'as in  body: {message: "{{input}}"}'
            )
        if self.start:
            self._start = self._beside(self.start, "start.", "POST")
        self._of_receipt = _Captures(self.poll.capture if self.poll else {}, "poll.capture")
        if poll := self.poll:
            here = replace(poll, url=poll.url or str(self._request.address))
            self._poll = self._beside(here, "poll.")
            self._until, self._failed = (
                JsonPath(path, f"poll.{key}") if path else None
                for key, path in (("until", poll.until), ("failed", poll.failed))
            )
        self.seed_fields = _named(FIELD, *self._transports)
        for name in sorted(_named(CAPTURED, *self._transports)):
            # A set-up hook may put values of its own in the conversation's state.
            if name not in {*self.capture, *self._of_receipt} and self.setup is None:
                hint = suggest(name, self.capture)
                raise InputError(f"{{{{{CAPTURED}{name}}}}} is not under `capture`. {hint}")
        self._captures = _Captures(self.capture, "capture")
        if self.protocol is not None:
            require_known("there is no protocol", self.protocol, PROTOCOLS)
        stream = self.stream if isinstance(self.stream, Stream) else Stream(format=self.stream)
        self._reader = ReplyReader(self.reply, stream, self.protocol)
        self._signer = Signer(self.auth, self.tls, self.proxy) if self.auth else None
        if self.stateful is None:
            self.stateful = bool(self.capture or self.start)

    def _connected(self, builder: RequestBuilder) -> RequestBuilder:
        self._secrets.take(builder.secrets)
        transport = Transport(builder.address, self.tls, self.proxy, self.max_reply_bytes)
        self._transports[builder] = transport
        return builder

    def _beside(self, other: HttpRequest, where: str, method: str | None = None) -> RequestBuilder:
        """On the same server, a request that opens or polls shares the headers of the main one."""
        if self._is_on_its_server(RequestBuilder(other, where).address):
            shared = {k: v for k, v in self.headers.items() if k.lower() != "content-type"}
            other = replace(other, headers={**shared, **other.headers})
        return self._connected(RequestBuilder(other, where, method=method))

    def _is_on_its_server(self, url: httpx.URL) -> bool:
        ours = self._request.address
        return (url.scheme, url.netloc) == (ours.scheme, ours.netloc)

    async def ready(self) -> None:
        if self.traces:
            await self.traces.ready()
        await super().ready()

    @property
    def open(self) -> Callable[[Case], Awaitable[Reply]] | None:
        """Sends `start`, where there is one."""
        return (lambda case: self._proxied(partial(self._open, case))) if self.start else None

    async def _open(self, case: Case) -> Reply:
        case, state = _in_conversation(case)
        with masking(self._secrets):
            response = await self._exchange(self._start, case)
            if not response.ok:
                raise response.failure()
            self._captures.take(response, state)
        return Reply()

    async def send(self, case: Case) -> Reply:
        def send(headers: Mapping[str, str]) -> Awaitable[Reply]:
            return self._proxied(partial(self._send, case, headers))

        with masking(self._secrets):
            return await (self.traces.during(send) if self.traces else send({}))

    async def _send(self, case: Case, headers: Mapping[str, str]) -> Reply:
        if case.turns > 1 and not self.stateful and "messages" not in self._request.names:
            raise CallError(
                "the request has no place for earlier turns: send {{messages}}, "
                "or set  stateful: true  if the app remembers them",
                acted=False,
            )
        case, state = _in_conversation(case)
        events = self._reader.events()
        watch = None if self.poll else events.watch
        response = await self._exchange(self._request, case, watch, headers=headers)
        if self.poll and response.ok:
            self._captures.take(response, state)
            for name in self._of_receipt:
                state.pop(name, None)
            self._of_receipt.take(response, state, required=True)
            response, events = await self._polled(self.poll, response, case)
        if not response.ok:
            status, body = response.status, response.text
            if status in self.guardrail_statuses or is_filter_error(status, body):
                return self._reader.refusal(body)
            raise response.failure()
        if refusal_in(response.value) == 429:  # a gateway's limit, sent as a success
            raise failure(429, response.headers, response.text)
        reply, values = self._reader.read(response, events)
        # Going on without a value would quietly start a new conversation at each turn.
        self._captures.take(response, state, values, required=True)
        return reply

    async def _polled(
        self, poll: Poll, receipt: Response, case: Case
    ) -> tuple[Response, EventReader]:
        """A poll that goes wrong is sent again by itself: the input must not be submitted twice."""
        place = None if poll.url else self._location(receipt)
        last = "nothing"
        # A little ahead of the call's own deadline, whose message would say less.
        with anyio.move_on_after(0.95 * self.timeout):
            while True:
                events, wait = self._reader.events(), poll.every
                try:
                    response = await self._exchange(self._poll, case, events.watch, place)
                    if not response.ok and response.status not in self.guardrail_statuses:
                        raise response.failure()
                except CallError as error:
                    error.acted, error.refused, last = True, False, str(error)
                    if not error.retry:
                        raise
                    wait = max(wait, error.retry_after or 0)
                else:
                    if events.format or not response.ok or self._is_ready(response):
                        return response, events
                    last = excerpt(response.text) or f"HTTP {response.status}"
                await anyio.sleep(wait)
        advice = "" if self._until else " If that is a whole answer, set `poll.until`."
        raise CallError(
            f"no answer within {self.timeout:g} s (`timeout`). The last poll gave {last}{advice}"
        )

    def _is_ready(self, response: Response) -> bool:
        data = response.value
        if self._failed.find(data) if self._failed else status_of(data) == "failed":
            raise CallError(f"the job failed: {excerpt(response.text)}")
        if self._until:
            return bool(self._until.find(data))
        if response.status in (202, 204) or is_unfinished(data):
            return False
        if data is None:
            return bool(response.body) and not status_of({"status": response.text[:40]})
        return self._reader.has_answer(data)

    def _location(self, receipt: Response) -> httpx.URL:
        """Credentials go with each poll, so it stays on the server that the user named."""
        ours = self._request.address
        with suppress(httpx.InvalidURL):
            place = ours.join(receipt.headers.get("location", ""))
            if place != ours and self._is_on_its_server(place):
                return place
        raise CallError("the first response has no `Location` on this server. Set `poll.url`.")

    def preview(self, case: Case) -> str:
        case, state = _in_conversation(without_sound(case), copy=True)
        texts = [self._shown(self._start, case)] if self.start else []
        if self.start or self.setup or case.turns > 1:
            state |= {name: f"<{name}>" for name in _named(CAPTURED, self._request) - {*state}}
        texts.append(self._shown(self._request, case))
        if self.poll and self.poll.url:
            state |= {name: f"<{name}>" for name in (*self.capture, *self._of_receipt)}
            texts.append(self._shown(self._poll, case))
        return "\n\n".join(texts)

    def _shown(self, builder: RequestBuilder, case: Case) -> str:
        request = builder.build(case)
        if self.auth and self.auth.type != "python":
            request.headers["authorization"] = MASK
        return shown(request, self._secrets)

    async def _exchange(
        self,
        builder: RequestBuilder,
        case: Case,
        watch: Watch | None = None,
        place: httpx.URL | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        request, (_, state) = builder.build(case), _in_conversation(case)
        request.url = place or request.url
        request.headers.update(headers)
        if state.get(_COOKIES):
            _send_cookies(request, state)
        credentials = await self._signer.sign(request) if self._signer else 0
        response = await self._transports[builder].send(request, watch)
        if "set-cookie" in response.headers:
            _keep_cookies(request, response, state)
        if self._signer is None:
            return response
        if response.status not in (401, 403) or response.status in self.guardrail_statuses:
            self._signer.accepted()
        elif self._signer.refused(credentials):
            said = f"HTTP {response.status}, so credentials are renewed: {excerpt(response.text)}"
            raise CallError(said, retry=True, retry_after=0, acted=False)
        return response


def _named(prefix: str, *builders: RequestBuilder) -> set[str]:
    """The rest of each placeholder that begins with `prefix`."""
    return {n.removeprefix(prefix) for each in builders for n in each.names if n.startswith(prefix)}


class _Captures(dict[str, JsonPath | str]):
    """By name, the path or the header at which a response has a value to keep."""

    def __init__(self, capture: Mapping[str, str], where: str) -> None:
        for name, source in capture.items():
            header = source.removeprefix(_HEADER)
            self[name] = JsonPath(source, f"{where}.{name}") if header == source else header.strip()

    def take(
        self, response: Response, state: dict[str, Any], values: Any = None, required: bool = False
    ) -> None:
        """Puts them in `state`. A stream's JSON `values` are searched from the last."""
        values = values or ([] if response.value is None else [response.value])
        for name, source in self.items():
            if isinstance(source, JsonPath):
                found = next((v for v in map(source.find, reversed(values)) if v is not None), None)
            else:
                found = response.headers.get(source)
            if found is not None and found != state.get(name):
                state[name] = found
                known_secrets().find_in(found, name)
        for name, source in self.items():
            if required and name not in state:
                if isinstance(source, JsonPath):
                    raise source.missing(values)
                found = excerpt(", ".join(response.headers))
                raise CallError(f"`capture.{name}`: no header `{source}`. Found: {found}")


def _in_conversation(case: Case, copy: bool = False) -> tuple[Case, dict[str, Any]]:
    """A case that is sent outside a run is a conversation of its own."""
    if (own := case.conversation) and not copy:
        return case, own.state
    own = replace(own, state=dict(own.state)) if own else Conversation(uuid4().hex, uuid4().hex)
    return replace(case, conversation=own), own.state


def _jar(state: Mapping[str, Any]) -> httpx.Cookies:
    cookies = httpx.Cookies()
    for cookie in state.get(_COOKIES, ()):
        cookies.jar.set_cookie(cookie)
    return cookies


def _send_cookies(request: httpx.Request, state: Mapping[str, Any]) -> None:
    configured = request.headers.pop("cookie", "")
    _jar(state).set_cookie_header(request)
    pairs = f"{configured};{request.headers.get('cookie', '')}".split(";")
    latest = {pair.partition("=")[0].strip(): pair.strip() for pair in pairs if pair.strip()}
    if latest:
        request.headers["cookie"] = "; ".join(latest.values())


def _keep_cookies(request: httpx.Request, response: Response, state: dict[str, Any]) -> None:
    cookies = _jar(state)
    headers = [pair for pair in response.headers.raw if pair[0].lower() == b"set-cookie"]
    cookies.extract_cookies(httpx.Response(response.status, headers=headers, request=request))
    # A jar holds a lock, and could not travel to another process.
    state[_COOKIES] = list(cookies.jar)
