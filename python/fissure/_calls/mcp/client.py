"""Asking an MCP server, which is started or connected to once for a run.

A tool's own error goes to the agent. A server that dies, takes longer than its `timeout` or sends
over 16 MiB is an outage: the case is an error, never a pass or a finding, and the server is started
again. One that does not start stops the run, which can be resumed.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from math import inf
from typing import Any

import anyio

from fissure._calls.http.transport import causes_of
from fissure._calls.listening import kept
from fissure._calls.mcp.servers import McpServer, secrets_of
from fissure._calls.tools import Recording
from fissure._types.cases import ToolCall
from fissure._types.errors import CallError, EndpointStopped
from fissure._types.records import as_text, from_json
from fissure._types.secrets import described, known_secrets
from fissure._types.traces import OUTAGE

Question = Callable[[Any], Awaitable[Any]]
# A server may have to be fetched or compiled first.
_LEAST_TO_START = 15.0


class ToolError(Exception):
    """A tool's own word that it failed."""


class Connection:
    """`tools` are as the server listed them when it was last started."""

    def __init__(self, name: str, server: McpServer, timeout: float) -> None:
        self.name, self.server, self.timeout = name, server, server.timeout or timeout
        self.tools: list[Any] = []
        self._problem: str | None = None

    async def client(self) -> Any:
        return (await kept(self, self._connected)).value

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Any]:
        from mcp import Client

        from fissure._calls.mcp.transports import transport_to

        known_secrets().take(secrets_of(self.server))
        self._problem, seconds = None, max(self.timeout, _LEAST_TO_START)
        client = Client(transport_to(self.server, self._broke), validate_tool_results=False)
        try:
            with anyio.fail_after(seconds) as start:
                async with client:
                    self.tools = await _tools_of(client)
                    start.deadline, self._problem = inf, None
                    yield client
        except Exception as error:
            why = self._why(error, seconds)
            raise EndpointStopped(f"Could not start {OUTAGE} `{self.name}`. It {why}") from None

    def _broke(self, problem: str) -> None:
        self._problem = self._problem or problem

    def _why(self, error: BaseException, seconds: float) -> str:
        if isinstance(error, BaseExceptionGroup):
            return self._why(error.exceptions[0], seconds)
        if isinstance(error, TimeoutError):
            return self._problem or f"gave no answer within {seconds:g} s (`timeout`)"
        cause = next((each for each in reversed(causes_of(error)) if str(each)), error)
        return self._problem or f"could not be asked: {described(cause)}"

    async def ask(self, question: Question) -> Any:
        """Raises `CallError` for an outage, and `MCPError` if the server refuses the request."""
        from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

        held = await kept(self, self._connected)
        try:
            with anyio.fail_after(self.timeout):
                return await question(held.value)
        except Exception as error:
            is_lost = isinstance(error, ConnectionClosedError | SessionNotFoundError)
            if isinstance(error, MCPError) and not (is_lost or self._problem):
                raise
            held.scope.cancel()
            raise CallError(f"{OUTAGE} `{self.name}` {self._why(error, self.timeout)}") from None

    async def record(self, call: ToolCall, question: Question, recording: Recording) -> Any:
        """Makes a call under the recording's faults, and gives the result for the agent."""
        from mcp.shared.exceptions import MCPError
        from mcp.types import CallToolResult

        try:
            with recording.calling(call) as returned:
                given = returned(value := _value_of(result := await self.ask(question)))
        except ToolError:
            return result
        except (MCPError, ConnectionError, TimeoutError) as error:
            return CallToolResult(content=[{"type": "text", "text": str(error)}], is_error=True)
        if given is value:
            return result
        # An agent's client checks structured content against the tool's schema.
        data = type(value)() if given is None else given
        data = {"result": data} if _is_wrapped(result.structured_content) else data
        return CallToolResult(
            content=[{"type": "text", "text": "" if given is None else as_text(given)}],
            structured_content=None if result.structured_content is None else data,
        )


async def _tools_of(client: Any) -> list[Any]:
    tools, cursor = [], None
    while client.server_capabilities.tools is not None:
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools


def _value_of(result: Any) -> Any:
    """What a tool returned: its structured content, or else its text."""
    parts = (getattr(part, "resource", part) for part in result.content)
    text = "\n".join(getattr(part, "text", f"[{type(part).__name__}]") for part in parts)
    if result.is_error:
        raise ToolError(text)
    if (data := result.structured_content) is not None:
        return data["result"] if _is_wrapped(data) else data
    return data if isinstance(data := from_json(text), dict | list) else text


def _is_wrapped(data: Any) -> bool:
    """The SDKs put any value but an object under this key."""
    return isinstance(data, dict) and data.keys() == {"result"}
