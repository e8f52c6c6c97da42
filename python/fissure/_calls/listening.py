"""Listening for HTTP, and keeping a listener or the connection to a server open until a run ends.

`listen` is a port on 127.0.0.1, or `HOST:PORT`. A web page must not reach a listener, so another
`Origin` than its own is refused. On loopback so is any `Host` but this machine's, which stops DNS
rebinding. A body may have 16 MiB, before and after it is decompressed.
"""

from __future__ import annotations

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import partial
from ipaddress import ip_address
from typing import Any, Generic, TypeVar
from urllib.parse import urlsplit

import anyio
from anyio.lowlevel import RunVar

from fissure._calls.http.transport import MAX_REPLY_BYTES, TooLarge, Unpacker
from fissure._calls.meter import Meter, close_later, current_meter
from fissure._types.errors import EndpointStopped, InputError

T = TypeVar("T")
_Opener = Callable[[], AbstractAsyncContextManager[T]]
_kept: RunVar[dict[Hashable, Kept[Any]]] = RunVar("kept")
_OWN_NAMES = ("localhost", "127.0.0.1", "::1", "host.docker.internal")
_SHORTEST_SETTLING = 0.05
# With no handler, Python would print these libraries' tracebacks, unmasked.
for _library in ("mcp", "uvicorn"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Kept(Generic[T]):
    """A task of its own holds it open, since the calls that use it come and go."""

    value: T

    def __init__(self, opener: _Opener[T], before: Kept[T] | None) -> None:
        self.scope, self.tried = anyio.CancelScope(), anyio.Event()
        self.error: Exception | None = EndpointStopped("The run has ended.")
        self._task = asyncio.create_task(self._hold(opener, before))
        close_later(self.close)

    async def _hold(self, opener: _Opener[T], before: Kept[T] | None) -> None:
        try:
            if before:
                await before.close()
            with self.scope:
                async with opener() as self.value:
                    self.error = None
                    self.tried.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self.error = error
        finally:
            self.scope.cancel()
            self.tried.set()

    async def close(self) -> None:
        self.scope.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([self._task])


async def kept(key: Hashable, opener: _Opener[T]) -> Kept[T]:
    """The run's one for `key`. It is opened at its first use, and again once it has closed."""
    if (table := _kept.get(None)) is None:
        _kept.set(table := {})
    key = (current_meter.get(), key)
    if (found := table.get(key)) is None or found.scope.cancel_called:
        found = table[key] = Kept(opener, found)
    await found.tried.wait()
    if found.error:
        raise found.error
    return found


def address_of(listen: int | str) -> tuple[str, int]:
    with suppress(ValueError):
        url = urlsplit(f"//127.0.0.1:{listen}" if str(listen).isdecimal() else f"//{listen}")
        if url.hostname and url.port and not url.path:
            return url.hostname.replace("localhost", "127.0.0.1"), url.port
    raise InputError(f"`listen` is a port, or HOST:PORT such as 0.0.0.0:4318, not `{listen}`.")


@asynccontextmanager
async def listening(app: Any, host: str, port: int) -> AsyncIterator[int]:
    """Serves an ASGI `app` inside the block, and gives its port. With 0 the system chooses."""
    import uvicorn

    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        bound = socket.create_server((host, port), family=family)
    except OSError as error:
        raise EndpointStopped(
            f"fissure cannot listen on {host}:{port}: {str(error.strerror).partition(' (')[0]}. "
            "Stop the run or collector that has it, or choose another `listen`."
        ) from None
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    own, port = bound.getsockname()[:2]
    quiet = {"log_config": None, "lifespan": "off", "ws": "none", "timeout_graceful_shutdown": 0.2}
    server = uvicorn.Server(uvicorn.Config(partial(_guarded, app, own), interface="asgi3", **quiet))
    server.capture_signals = nullcontext  # Ctrl-C is the run's to handle.

    async def serve() -> None:
        with bound, anyio.CancelScope(shield=True):
            await server.serve([bound])

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(serve)
        try:
            yield port
        finally:
            server.should_exit = True


async def _guarded(app: Any, own: str, scope: Any, receive: Any, send: Any) -> None:
    from starlette.requests import Request
    from starlette.responses import PlainTextResponse

    headers = Request(scope).headers
    host, origin = headers.get("host", ""), headers.get("origin")
    name = host.lower().removesuffix(f":{host.rpartition(':')[2]}").strip("[]")
    is_own = name in (*_OWN_NAMES, own)
    if origin is None:
        is_welcome = is_own or not ip_address(own).is_loopback
    else:
        is_welcome = is_own and origin == f"http://{host}"
    refusal = PlainTextResponse("This host or origin is not served.", 403)
    await (app if is_welcome else refusal)(scope, receive, send)


async def body_of(request: Any) -> bytes | None:
    """Of a starlette request. None if it is too large, and a `CallError` if it is damaged."""
    unpacker = Unpacker(request.headers, MAX_REPLY_BYTES)
    try:
        pieces = [unpacker.unpack(piece) async for piece in request.stream()]
    except TooLarge:
        return None
    unpacker.end()
    return b"".join(pieces)


class Settling:
    """The `seconds` for which to go on listening once a turn seems to be over.

    They halve with each turn, until something comes late. From then on they are the `longest`.
    """

    def __init__(self, longest: float) -> None:
        self.seconds = self.longest = longest
        self._least = min(longest, _SHORTEST_SETTLING)
        self._meter = current_meter.get() or Meter()

    def turn_ended(self, quiet_since: float) -> None:
        self.seconds = max(self._least, self.seconds / 2)
        self._meter.listen_until = max(self._meter.listen_until, quiet_since + self.longest)

    def came_late(self) -> None:
        self.seconds = self._least = self.longest

    def missed(self, why: str) -> None:
        """Something came after its turn had been scored, so the run cannot be green."""
        self.came_late()
        self._meter.late = why
