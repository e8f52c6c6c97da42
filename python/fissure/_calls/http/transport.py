"""Sending one request, and what a failing status means: try again, give the call up, or stop.

httpx's pool rescans every connection for every request, so its cost grows with the load. Here each
request in flight borrows a connection of its own, and the cost stays flat. Going below httpx's
client also leaves out its cookies, its redirects and its log of full URLs.

A call is tried again if it never connected, or after a 429, for which the whole pool waits. Unless
the endpoint has `side_effects`, so is one that met a 408, 409 or most 5xx, a reset, broken JSON or
a cut stream. One that misses its deadline gets one more try, unless it is the app's. The size cap,
a redirect or another 4xx is an error for its case. The run stops, and can be resumed, on refused
credentials, no credit, a spent daily quota, a wait over 120 s or an untrusted certificate.
"""

from __future__ import annotations

import asyncio
import json
import math
import re
import ssl
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cached_property, partial
from typing import Any

import anyio
import httpx

from fissure._calls.http.access import Tls, basic_credentials, default_context, proxy_for
from fissure._calls.meter import close_later, current_meter, current_role
from fissure._types.errors import CallError, EndpointStopped, InputError, StatusError
from fissure._types.records import from_json
from fissure._types.secrets import excerpt, known_secrets

MAX_REPLY_BYTES = 16 * 2**20
# Many servers drop a connection after 5 idle seconds, and a request sent just then is lost.
_KEEPALIVE = 4
_ONE_CONNECTION = httpx.Limits(max_connections=1, keepalive_expiry=_KEEPALIVE)
_BROKEN = (httpx.TransportError, OSError)
_UNSENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)
_HEADERS = {"user-agent": "fissure", "accept": "*/*", "accept-encoding": "gzip"}
_AFTER_LAST_EVENT = 0.05
_ANY_HEADER = zlib.MAX_WBITS | 32

Watch = Callable[[httpx.Headers], Callable[[bytes], bool] | None]
_BILLING = re.compile(
    r"insufficient_quota|credit_balance_exhausted|_spend_limit_exceeded|billing_hard_limit"
    r"|credit balance is too low|exceeded your current quota, please check your plan"
    r"|reached your specified (?:workspace )?API usage limits|credits are depleted"
    r"|(?:exceeded|reached) its (?:monthly )?spending (?:cap|limit)|[Ii]nsufficient balance"
)
# Gemini words a limit for the minute as OpenAI words an empty account.
_PASSING_QUOTA = re.compile(r"retryDelay|PerMinute|retry in \d")
_WAIT_IN_BODY = re.compile(
    r"""(?:retryDelay\W{1,8}|(?:try again|retry) in )(\d{1,6}(?:\.\d+)?) ?(ms|s)"""
)


@dataclass(frozen=True)
class Response:
    """A whole response, decompressed."""

    status: int
    headers: httpx.Headers
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @cached_property
    def text(self) -> str:
        charset = self.headers.get("content-type", "").lower().partition("charset=")[2]
        try:
            text = self.body.decode(charset.partition(";")[0].strip('" ') or "utf-8", "replace")
        except (LookupError, ValueError):
            text = self.body.decode(errors="replace")
        return text.removeprefix("\ufeff")

    @cached_property
    def value(self) -> Any:
        """The body's JSON, or None."""
        return from_json(self.text)

    def json(self) -> Any:
        if self.value is None and self.text.strip() != "null":
            raise CallError(f"the reply is not valid JSON: {excerpt(self.text)}", retry=True)
        return self.value

    def failure(self) -> StatusError | EndpointStopped:
        return failure(self.status, self.headers, self.text)


def json_bytes(value: Any) -> bytes:
    """Escaped to ASCII, which carries even half a surrogate pair."""
    return json.dumps(value, separators=(",", ":"), default=str).encode()


def build_request(
    method: str, url: httpx.URL, headers: Mapping[str, str], **body: Any
) -> httpx.Request:
    """`headers` have lower-case names. `body` is httpx's `content` or `files`."""
    merged = {**_HEADERS, **headers}
    if url.userinfo:
        merged.setdefault("authorization", basic_credentials(url.username, url.password))
    return httpx.Request(method, url, headers=httpx.Headers(merged, encoding="utf-8"), **body)


class TooLarge(CallError):
    """A body is over its limit, before or after it is decompressed."""


class Unpacker:
    """Decompresses one body as it comes. httpx's own decoders cannot bound their output."""

    def __init__(self, headers: Mapping[str, str], most: int) -> None:
        encoding = headers.get("content-encoding", "").strip().lower() or "identity"
        if encoding not in ("identity", "gzip", "x-gzip", "deflate"):
            raise CallError(f"the reply is encoded as {excerpt(encoding)}; only gzip is read")
        self._inflate = None if encoding == "identity" else zlib.decompressobj(_ANY_HEADER)
        self._most, self._received, self._size = most, 0, 0

    def unpack(self, packed: bytes) -> bytes:
        self._received += len(packed)
        piece, room = b"" if self._inflate else packed, self._most - self._size
        try:
            while self._inflate and packed and len(piece) <= room:
                if self._inflate.eof:  # A gzip body may be several, end to end.
                    self._inflate = zlib.decompressobj(_ANY_HEADER)
                piece += self._inflate.decompress(packed, room - len(piece) + 1)
                packed = self._inflate.unused_data.lstrip(b"\0")
        except zlib.error as error:
            raise CallError(f"the reply does not decompress: {error}", retry=True) from None
        self._size += len(piece)
        if max(self._size, self._received) > self._most:
            raise TooLarge(f"the reply is over {self._most:,} bytes (`max_reply_bytes`)")
        return piece

    def end(self) -> None:
        if self._inflate and self._received and not self._inflate.eof:
            raise CallError("the compressed reply was cut short", retry=True)


class Transport:
    """The connections to one server. It sets no deadline and never retries: a `Pool` does both."""

    def __init__(
        self,
        url: httpx.URL,
        tls: Tls | None = None,
        proxy: str | None = None,
        max_bytes: int = MAX_REPLY_BYTES,
        public_too: bool = False,
    ) -> None:
        if max_bytes <= 0:
            raise InputError(f"`max_reply_bytes` must be above 0, not {max_bytes}.")
        self._arguments = (url, tls, proxy, max_bytes, public_too)
        self._max_bytes = max_bytes
        self._proxy = proxy_for(url, proxy)
        self._context = tls.context(public_too) if tls else None
        self._server = url.netloc.decode()
        if self._proxy:
            self._server += f" through the proxy {self._proxy.netloc.decode()}"
        self._idle: dict[asyncio.AbstractEventLoop, list[httpx.AsyncBaseTransport]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Transport, self._arguments

    async def send(self, request: httpx.Request, watch: Watch | None = None) -> Response:
        """Any status is a response. No response is a `CallError`.

        For a successful response, `watch` may give a function that takes the body piece by piece,
        in place of `Response.body`, and returns True once it has seen the end.
        """
        if self._proxy and self._proxy.userinfo:  # it may have come from the environment
            known_secrets().add(self._proxy.password, "proxy")
            basic_credentials(self._proxy.username, self._proxy.password)
        idle = self._idle_here()
        connection = idle.pop() if idle else self._connection()
        try:
            response = await connection.handle_async_request(request)
            try:
                feed = watch(response.headers) if watch and response.is_success else None
                body = await self._read(response, feed)
            finally:
                if not response.is_closed:
                    with anyio.CancelScope(shield=True):
                        await response.aclose()
        except _BROKEN as error:
            raise self._failure(error) from None
        finally:
            idle.append(connection)
        return Response(response.status_code, response.headers, body)

    def _idle_here(self) -> list[httpx.AsyncBaseTransport]:
        loop = asyncio.get_running_loop()
        if loop not in self._idle:
            for other in list(self._idle):
                if other.is_closed():
                    self._idle.pop(other, None)
            self._idle[loop] = []
            close_later(partial(self._close, loop))
        return self._idle[loop]

    async def _close(self, loop: asyncio.AbstractEventLoop) -> None:
        for connection in self._idle.pop(loop, ()):
            await connection.aclose()

    def _connection(self) -> httpx.AsyncBaseTransport:
        context = self._context or default_context()
        try:
            return httpx.AsyncHTTPTransport(context, limits=_ONE_CONNECTION, proxy=self._proxy)
        except ImportError:
            raise EndpointStopped("A SOCKS proxy needs:  pip install 'httpx[socks]'") from None

    async def _read(self, response: httpx.Response, feed: Callable[[bytes], bool] | None) -> bytes:
        pieces: list[bytes] = []
        raw = response.aiter_raw()
        unpacker = Unpacker(response.headers, self._max_bytes)
        async for packed in raw:
            piece = unpacker.unpack(packed)
            if feed is None:
                pieces.append(piece)
            elif feed(piece):
                # Letting a stream close keeps its connection. Some servers never close one.
                with suppress(*_BROKEN), anyio.move_on_after(_AFTER_LAST_EVENT):
                    async for _ in raw:
                        pass
                return b""
        unpacker.end()
        return b"".join(pieces)

    def _failure(self, error: Exception) -> Exception:
        causes = causes_of(error)
        detail = excerpt(next((str(c) for c in reversed(causes) if str(c)), type(error).__name__))
        if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
            return EndpointStopped(
                f"The certificate of {self._server} is not trusted: {detail}\n"
                "For a private authority, set  tls: {ca: FILE}"
            )
        if isinstance(error, _UNSENT):
            said = f"cannot connect to {self._server}: {detail}."
            return CallError(f"{said} Is it running, and is that its URL?", retry=True, acted=False)
        if isinstance(error, httpx.LocalProtocolError):
            return CallError(f"the request is not valid HTTP: {detail}")
        return CallError(f"the connection to {self._server} broke: {detail}", retry=True)


def causes_of(error: BaseException) -> list[BaseException]:
    """`error`, and the errors that led to it."""
    causes = [error]
    while len(causes) < 12 and (cause := causes[-1].__cause__ or causes[-1].__context__):
        causes.append(cause)
    return causes


_ADVICE = {
    404: " Check the `url`, or for a model its name and its `base_url`, which often ends in /v1.",
    405: " Check the `url` and the `method`.",
    422: " Check that the request's `body` has the keys that the app expects.",
}


def failure(status: int, headers: Mapping[str, str], body: str) -> StatusError | EndpointStopped:
    """The error to raise. `headers` must answer to lower-case names."""
    said = f"HTTP {status}: {excerpt(body)}"
    role = current_role.get() if current_meter.get() else "endpoint"
    if status == 429 and "PerDay" in body:
        return EndpointStopped(f"The {role}'s quota for the day is spent. {said}")
    is_billing = status in (400, 403, 429) and _BILLING.search(body)
    if status == 402 or (is_billing and not _PASSING_QUOTA.search(body)):
        return EndpointStopped(f"The {role}'s account is out of credit. {said}")
    # OpenAI's reasoning models refuse log-probabilities with a 403.
    if status in (401, 407) or (status == 403 and "logprobs" not in body):
        hint = "\nGive it the right `api_key`, `headers` or `auth` in the config."
        if status == 403 and role in ("target", "endpoint"):
            hint += "\nIf this is a guardrail's reply, set  guardrail_statuses: [403]"
        return EndpointStopped(f"The {role} refuses these credentials. {said}{hint}")
    if 300 <= status < 400:
        location = excerpt(headers.get("location", "").partition("?")[0])
        said = f"HTTP {status}: a redirect to {location}, which is not followed"
    retry = status in (408, 409, 425, 429) or (status >= 500 and status not in (501, 505))
    wait = _retry_after(headers) if retry else None
    if wait is None and status == 429 and (hinted := _WAIT_IN_BODY.search(body)):
        wait = float(hinted[1]) / (1000 if hinted[2] == "ms" else 1)
    error = StatusError(
        said + _ADVICE.get(status, ""),
        retry=retry,
        retry_after=wait,
        throttled=status in (429, 529) or (status == 503 and wait is not None),
        # A gateway's 5xx or timeout says nothing of what the app behind it did.
        acted=not 400 <= status < 500 or status in (408, 409),
    )
    error.status, error.body = status, body
    return error


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(ValueError):
            if math.isfinite(wait := float(headers.get(name, "")) * unit) and wait >= 0:
                return wait
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
    return None
