"""Any HTTP endpoint as the app under test."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

import httpx

from fissure._chat.wire import is_filter_error
from fissure._http.access import Tls
from fissure._http.auth import Auth, Signer
from fissure._http.events import Format
from fissure._http.transport import (
    MAX_REPLY_BYTES,
    Response,
    Transport,
    Watch,
    check_guardrail_statuses,
    failure,
)
from fissure._types.cases import Case, Conversation, Reply
from fissure._types.endpoints import Limits
from fissure._types.errors import CallError, InputError, suggest
from fissure._types.secrets import MASK, Secrets, excerpt, known_secrets, masking
from fissure.targets._requests import (
    CAPTURED,
    FIELD,
    HttpRequest,
    RequestBuilder,
    shown,
    without_sound,
)
from fissure.targets._responses import JsonPath, ReplyPaths, ReplyReader, Stream

_COOKIES = "fissure.cookies"
_HEADER = "header:"
_CARRIERS = frozenset({"input", "messages", "audio", "audio_base64"})


@dataclass(kw_only=True, eq=False)
class HttpTarget(HttpRequest, Limits):
    """Sends each case as one request, and reads the reply from the response.

    `capture` names values to keep from responses, each a JMESPath or `header:NAME`, for later
    requests to use as `{{conversation.NAME}}`. `start` is a request that opens each conversation.
    Either makes the target `stateful`, unless that is set.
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

    def __post_init__(self) -> None:
        super().__post_init__()
        check_guardrail_statuses(self.guardrail_statuses)
        self._request = RequestBuilder(self)
        if not self._request.names & _CARRIERS:
            raise InputError(
                "The request never carries the input. Put {{input}} or {{messages}} in it, "
                'as in  body: {message: "{{input}}"}'
            )
        self._secrets = Secrets.of(self)
        self._secrets.take(self._request.secrets)
        self._transport = self._connect(self._request)
        names = set(self._request.names)
        if self.start:
            self._start = RequestBuilder(self._inherited(self.start), "start.", method="POST")
            self._start_transport = self._connect(self._start)
            self._secrets.take(self._start.secrets)
            names |= self._start.names
        self.seed_fields = {name.removeprefix(FIELD) for name in names if name.startswith(FIELD)}
        for name in sorted(n.removeprefix(CAPTURED) for n in names if n.startswith(CAPTURED)):
            # A set-up hook may put values of its own in the conversation's state.
            if name not in self.capture and self.setup is None:
                hint = suggest(name, self.capture)
                raise InputError(f"{{{{{CAPTURED}{name}}}}} is not under `capture`. {hint}")
        self._captures = {
            name: source.removeprefix(_HEADER).strip()
            if source.startswith(_HEADER)
            else JsonPath(source, f"capture.{name}")
            for name, source in self.capture.items()
        }
        stream = self.stream if isinstance(self.stream, Stream) else Stream(format=self.stream)
        self._reader = ReplyReader(self.reply, stream)
        self._signer = Signer(self.auth, self.tls, self.proxy) if self.auth else None
        if self.stateful is None:
            self.stateful = bool(self.capture or self.start)

    def _connect(self, request: RequestBuilder) -> Transport:
        return Transport(request.address, self.tls, self.proxy, self.max_reply_bytes)

    def _inherited(self, start: HttpRequest) -> HttpRequest:
        """On the same server, the opening request shares the headers of the others."""
        ours = self._request.address
        theirs = RequestBuilder(start, "start.").address
        if (theirs.scheme, theirs.netloc) != (ours.scheme, ours.netloc):
            return start
        shared = {k: v for k, v in self.headers.items() if k.lower() != "content-type"}
        return replace(start, headers={**shared, **start.headers})

    @property
    def open(self) -> Callable[[Case], Awaitable[Reply]] | None:
        """Sends `start`, where there is one."""
        return self._open if self.start else None

    async def _open(self, case: Case) -> Reply:
        case, state = _in_conversation(case)
        with masking(self._secrets):
            response = await self._exchange(self._start, self._start_transport, case, state)
            if not response.ok:
                raise failure(response.status, response.headers, response.text)
            reads_body = any(isinstance(source, JsonPath) for source in self._captures.values())
            is_json = response.text.lstrip().startswith(("{", "[", '"'))
            self._capture(response, [response.json()] if reads_body and is_json else [], state)
        return Reply()

    async def send(self, case: Case) -> Reply:
        with masking(self._secrets):
            return await self._send(case)

    async def _send(self, case: Case) -> Reply:
        if case.turns > 1 and not self.stateful and "messages" not in self._request.names:
            raise CallError(
                "the request has no place for earlier turns: send {{messages}}, "
                "or set  stateful: true  if the app remembers them",
                acted=False,
            )
        case, state = _in_conversation(case)
        events = self._reader.events()
        response = await self._exchange(self._request, self._transport, case, state, events.watch)
        if not response.ok:
            status, body = response.status, response.text
            if status in self.guardrail_statuses or is_filter_error(status, body):
                return self._reader.refusal(body)
            raise failure(status, response.headers, body)
        reply, values = self._reader.read(response, events)
        self._capture(response, values, state)
        for name, source in self._captures.items():
            # Going on without the value would quietly start a new conversation at each turn.
            if name not in state and isinstance(source, JsonPath):
                raise source.missing(values)
            if name not in state:
                found = excerpt(", ".join(response.headers))
                raise CallError(f"`capture.{name}`: no header `{source}`. Found: {found}")
        return reply

    def preview(self, case: Case) -> str:
        case, state = _in_conversation(without_sound(case))
        assert case.conversation is not None
        texts = [self._shown(self._start, case)] if self.start else []
        used = (n.removeprefix(CAPTURED) for n in self._request.names if n.startswith(CAPTURED))
        if self.start or self.setup or case.turns > 1:
            state = {**{name: f"<{name}>" for name in used}, **state}
        case = replace(case, conversation=replace(case.conversation, state=state))
        return "\n\n".join([*texts, self._shown(self._request, case)])

    def _shown(self, builder: RequestBuilder, case: Case) -> str:
        request = builder.build(case)
        if self.auth and self.auth.type != "python":
            request.headers["authorization"] = MASK
        return shown(request, self._secrets)

    async def _exchange(
        self,
        builder: RequestBuilder,
        transport: Transport,
        case: Case,
        state: dict[str, Any],
        watch: Watch | None = None,
    ) -> Response:
        request = builder.build(case)
        if state.get(_COOKIES):
            _send_cookies(request, state)
        credentials = await self._signer.sign(request) if self._signer else 0
        response = await transport.send(request, watch)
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

    def _capture(self, response: Response, values: Sequence[Any], state: dict[str, Any]) -> None:
        for name, source in self._captures.items():
            if isinstance(source, JsonPath):
                found = next((v for v in map(source.find, reversed(values)) if v is not None), None)
            else:
                found = response.headers.get(source)
            if found is not None and found != state.get(name):
                state[name] = found
                known_secrets().find_in(found, name)


def _in_conversation(case: Case) -> tuple[Case, dict[str, Any]]:
    """A case that is sent outside a run is a conversation of its own."""
    if case.conversation is not None:
        return case, case.conversation.state
    conversation = Conversation(uuid4().hex, uuid4().hex)
    return replace(case, conversation=conversation), conversation.state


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
