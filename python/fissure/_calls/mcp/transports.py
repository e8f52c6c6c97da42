"""The two ways to an MCP server, each with a limit on the size of a message.

The SDK's own stdio transport reads a line of any length, and spares the children of a server that
has ended. So on POSIX fissure runs the process itself, and ends its whole group. What the server
writes to standard error is kept only in memory, for the message if it dies.
"""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.client.stdio import StdioServerParameters, get_default_environment, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.os.posix.utilities import terminate_posix_process_tree
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from fissure._calls.http.access import checked_url, proxy_for
from fissure._calls.http.transport import MAX_REPLY_BYTES
from fissure._calls.mcp.servers import McpServer
from fissure._types.secrets import redact

_TOO_LARGE = f"sent a message of over {MAX_REPLY_BYTES:,} bytes"
_SECONDS_TO_END, _LAST_BYTES = 0.7, 4000
_CLOSED = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


def transport_to(server: McpServer, broke: Callable[[str], None]) -> Any:
    """`broke` is told what the server did, where the SDK would say only that it is gone."""
    if server.url:
        return _over_http(server, broke)
    if sys.platform != "win32":
        return _over_stdio(server, broke)
    given = {"args": [*server.args], "env": {**server.env}, "cwd": server.cwd}
    return stdio_client(StdioServerParameters(command=server.program, **given), None)


@asynccontextmanager
async def _over_stdio(server: McpServer, broke: Callable[[str], None]) -> AsyncIterator[Any]:
    command = [str(server.program), *server.args]
    env = get_default_environment() | {**server.env}
    process: Any = await anyio.open_process(
        command, env=env, cwd=server.cwd, start_new_session=True
    )
    heard, incoming = anyio.create_memory_object_stream[Any]()
    outgoing, unsent = anyio.create_memory_object_stream[Any]()
    complaints, complained = bytearray(), anyio.Event()

    async def read() -> None:
        lines = BufferedByteReceiveStream(process.stdout)
        with heard, suppress(*_CLOSED):
            try:
                while True:
                    line = await lines.receive_until(b"\n", MAX_REPLY_BYTES)
                    with suppress(ValueError):  # Many servers also print other things.
                        message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                        await heard.send(SessionMessage(message))
            except anyio.DelimiterNotFound:
                broke(_TOO_LARGE)
            except anyio.IncompleteRead:
                with anyio.move_on_after(_SECONDS_TO_END):
                    await process.wait()
                    await complained.wait()
                last = " ".join(redact(complaints.decode(errors="replace")).split())[-300:]
                broke(f"ended with status {process.returncode}{last and ': '}{last}")

    async def write() -> None:
        with suppress(*_CLOSED):
            async for each in unsent:
                line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                await process.stdin.send(f"{line}\n".encode())

    async def read_complaints() -> None:
        async for piece in process.stderr:
            complaints[:] = (complaints + piece)[-_LAST_BYTES:]
        complained.set()

    try:
        async with anyio.create_task_group() as tasks:
            for work in (read, write, read_complaints):
                tasks.start_soon(work)
            with unsent:
                yield incoming, outgoing
            tasks.cancel_scope.cancel()
    finally:
        await _end(process)


async def _end(process: Any) -> None:
    """As the protocol asks: its input is closed, and then come SIGTERM and SIGKILL."""
    try:
        with anyio.move_on_after(_SECONDS_TO_END, shield=True), suppress(*_CLOSED):
            await process.stdin.aclose()
            await process.wait()
        with anyio.move_on_after(2 * _SECONDS_TO_END, shield=True):
            await terminate_posix_process_tree(process, _SECONDS_TO_END)
            await process.aclose()
    except BaseException:  # A second Ctrl-C leaves no time for that.
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        raise


@asynccontextmanager
async def _over_http(server: McpServer, broke: Callable[[str], None]) -> AsyncIterator[Any]:
    async def examine(response: Any) -> None:
        if response.request.method != "POST":
            return
        if response.status_code in (401, 403, 429) or response.status_code >= 500:
            broke(f"answered with HTTP {response.status_code}")
        response.aiter_bytes = lambda pieces=response.aiter_bytes: limited(pieces())

    async def limited(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        size = 0
        async for piece in pieces:
            if (size := size + len(piece)) > MAX_REPLY_BYTES:
                broke(_TOO_LARGE)
                raise httpx2.ReadError(_TOO_LARGE)
            yield piece

    proxy = proxy_for(checked_url(str(server.url), "url"), None)
    client = httpx2.AsyncClient(
        headers={"accept-encoding": "identity", **server.headers},
        timeout=None,
        mounts={"all://": httpx2.AsyncHTTPTransport(proxy=proxy and str(proxy))},
        trust_env=False,
        event_hooks={"response": [examine]},
    )
    options = {"max_sse_event_size": 2 * MAX_REPLY_BYTES, "keep_open_on_network_error": True}
    async with client, streamable_http_client(server.url, http_client=client, **options) as streams:
        yield streams
