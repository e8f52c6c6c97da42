"""One kept-alive connection to a server, with no proxy between.

httpcore speaks HTTP here as it does under httpx. What is left out is its pool and anyio's socket
layer, whose locks, checkpoints and separate writes are much of the cost of a small request.
"""

from __future__ import annotations

import asyncio
import ssl
from collections import deque
from collections.abc import AsyncIterator
from typing import Any

import httpcore
import httpx

_MOST_BUFFERED = 4


class _Socket(asyncio.Protocol, httpcore.AsyncNetworkStream):
    """Deadlines come by cancellation, so every `timeout` is unused."""

    def __init__(self) -> None:
        self.transport: Any = None
        self._outgoing: list[bytes] = []
        self._incoming: deque[bytes] = deque()
        self._arrival = asyncio.Event()
        self._closed = False
        self._error: Exception | None = None

    def data_received(self, data: bytes) -> None:
        self._incoming.append(data)
        self._arrival.set()
        if len(self._incoming) >= _MOST_BUFFERED:
            self.transport.pause_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed, self._error = True, exc
        self._arrival.set()

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        # Held until the response is awaited, so that headers and body leave together.
        self._outgoing.append(buffer)

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._outgoing and not self.transport.is_closing():
            self.transport.write(b"".join(self._outgoing))
        self._outgoing.clear()
        while not self._incoming:
            if self._error:
                raise httpcore.ReadError from self._error
            if self._closed:
                return b""
            if not self.transport.is_closing():
                self.transport.resume_reading()
            self._arrival.clear()
            await self._arrival.wait()
        return self._incoming.popleft()

    async def aclose(self) -> None:
        self.transport.abort()

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> _Socket:
        try:
            self.transport = await asyncio.get_running_loop().start_tls(
                self.transport, self, ssl_context, server_hostname=server_hostname
            )
        except OSError as error:
            raise httpcore.ConnectError from error
        return self

    def get_extra_info(self, info: str) -> Any:
        if info == "is_readable":  # on an idle connection: the server has hung up
            return self._closed or bool(self._incoming) or self.transport.is_closing()
        return None


class _Network(httpcore.AsyncNetworkBackend):
    async def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> _Socket:
        try:
            transport, socket = await asyncio.get_running_loop().create_connection(
                _Socket, host, port
            )
        except OSError as error:
            raise httpcore.ConnectError from error
        socket.transport = transport
        return socket


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: httpcore.Response) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._response.aiter_stream()

    async def aclose(self) -> None:
        await self._response.aclose()


class DirectConnection(httpx.AsyncBaseTransport):
    """Serves one request at a time, and connects again when it must. Raises httpcore's errors."""

    def __init__(self, context: ssl.SSLContext | None, keepalive: float) -> None:
        self._context = context
        self._keepalive = keepalive
        self._open: httpcore.AsyncHTTPConnection | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        address = httpcore.URL(
            scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
        )
        origin, connection = address.origin, self._open
        if (
            connection is None
            or connection.is_closed()
            or connection.has_expired()
            or not (connection.is_available() and connection.can_handle_request(origin))
        ):
            await self.aclose()
            connection = self._open = httpcore.AsyncHTTPConnection(
                origin, self._context, self._keepalive, network_backend=_Network()
            )
        sent = httpcore.Request(
            request.method, address, headers=request.headers.raw, content=request.read()
        )
        response = await connection.handle_async_request(sent)
        return httpx.Response(response.status, headers=response.headers, stream=_Body(response))

    async def aclose(self) -> None:
        connection, self._open = self._open, None
        if connection is not None:
            await connection.aclose()
