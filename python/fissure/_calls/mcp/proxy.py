"""The proxy between an agent in any process and its MCP servers. It records and faults calls.

A call does not say which conversation it is for. So the apps of a run answer one turn at a time,
and each call belongs to the turn under way. A turn lasts until its calls have ended and no more
come for a second. That wait shrinks, at first only for a quick app, until a call comes late.
A late call that could be an earlier turn's makes its case an error. That, or a call between turns,
makes the run inconclusive. An app that has run out of time may still be at work, so it is given
three times its `timeout` to stop.

The proxy keeps no sessions, so an agent stays connected from one run to the next. It passes on
tools, resources and prompts, but not a server's questions to its client, nor the agent's headers.
"""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import count
from math import inf
from typing import Any

import anyio
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from mcp.types import INTERNAL_ERROR

from fissure._calls.listening import Settling, address_of, kept, listening
from fissure._calls.mcp.client import Connection, Question
from fissure._calls.mcp.servers import McpServer
from fissure._calls.meter import current_meter
from fissure._calls.pool import restart_deadline
from fissure._calls.tools import HEAD_START, Recording, current_recording
from fissure._types.cases import Reply, ToolCall
from fissure._types.errors import CallError, EndpointStopped, InputError
from fissure._types.secrets import redact
from fissure._types.traces import OUTAGE

_Send = Callable[[], Awaitable[Reply]]
_Address = tuple[str, int]
# By capability, the requests that are passed on, and their parameters.
_REQUESTS = {
    "tools": {"list_tools": ["cursor"], "call_tool": ["name", "arguments"]},
    "prompts": {"list_prompts": ["cursor"], "get_prompt": ["name", "arguments"]},
    "resources": {
        "list_resources": ["cursor"],
        "list_resource_templates": ["cursor"],
        "read_resource": ["uri"],
    },
}
_OF_ONE_CONNECTION = ("io.modelcontextprotocol/", "progress_token")
_LONGEST_SETTLING, _TIMEOUTS_TO_STOP, _PAUSE = 1.0, 3, 0.25
_AMBIGUOUS = f"{OUTAGE} was called after the reply, maybe for an earlier conversation"
_MISSED = (
    "A tool was called through the MCP proxy after a reply, too late to tell for which case. "
    "Have the app end its calls before it replies."
)
# A call for one turn that falls within the next passes for that one's, so the first turns lie
# far apart, to learn whether the app makes such calls.
_WAIT_TO_WORK, _WATCHED_TURNS = 4, 12


async def front(
    like: Connection, answer: Callable[[Question, ToolCall | None], Awaitable[Any]]
) -> Any:
    """A server that offers what `like` does, and has `answer` put each request to a client."""

    async def pass_on(method: str, keys: list[str], context: Any, params: Any) -> Any:
        given = {key: getattr(params, key, None) for key in keys}
        meta = context.meta or {}
        meta = {key: item for key, item in meta.items() if not key.startswith(_OF_ONE_CONNECTION)}
        call = ToolCall(params.name, params.arguments or {}) if method == "call_tool" else None
        try:
            return await answer(lambda to: getattr(to, method)(**given, meta=meta or None), call)
        except (CallError, EndpointStopped) as error:
            raise MCPError(INTERNAL_ERROR, str(error)) from None

    client = await like.client()
    handlers = {
        f"on_{method}": partial(pass_on, method, keys)
        for capability, requests in _REQUESTS.items()
        if getattr(client.server_capabilities, capability) is not None
        for method, keys in requests.items()
    }
    return Server(like.name, instructions=client.instructions, **handlers)


@asynccontextmanager
async def served(server: Any, address: _Address) -> AsyncIterator[None]:
    """Over streamable HTTP, at any path. A call that the agent gives up runs to its end."""
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    try:
        async with manager.run(), listening(manager.handle_request, *address):
            yield
    except* EndpointStopped as errors:
        raise errors.exceptions[0] from None


class _Turn:
    """`heard` says that the agent has used the proxy. `sound` counts the calls up to an outage."""

    def __init__(self, connections: Mapping[_Address, Connection]) -> None:
        self.connections, self.recording = connections, current_recording() or Recording((), ())
        self.heard, self.pending = False, 0
        self.sound: int | None = None

    async def answer(
        self, connection: Connection, question: Question, call: ToolCall | None
    ) -> Any:
        async def after_the_others_begin(client: Any) -> Any:
            await anyio.sleep(HEAD_START)
            return await question(client)

        calls = len(self.recording.calls) + bool(call)
        self.heard, self.pending = True, self.pending + 1
        try:
            if self.recording.problem:
                raise CallError(self.recording.problem)
            if call:
                return await connection.record(call, after_the_others_begin, self.recording)
            return await connection.ask(question)
        except (CallError, EndpointStopped) as error:
            if not self.recording.problem:
                self.recording.problem, self.sound = str(error), calls
            raise
        finally:
            self.pending -= 1


class _Switchboard:
    """What the proxies of one run share, since two targets may name the same address."""

    def __init__(self) -> None:
        self.lock, self.settling = anyio.Lock(), Settling(_LONGEST_SETTLING)
        self.began = time.monotonic()
        self.turn: _Turn | None = None
        self.heard: set[Proxies] = set()
        self.has_hooks, self._last_wait, self._turns = False, 0.0, 0

    @asynccontextmanager
    async def proxy(self, address: _Address, first: Connection) -> AsyncIterator[None]:
        async def answer(question: Question, call: ToolCall | None) -> Any:
            if self.turn and address in self.turn.connections:
                return await self.turn.answer(self.turn.connections[address], question, call)
            if call and self._last_wait and not self.has_hooks:
                self.settling.missed(_MISSED)
            elif call:  # an app may call a tool as it starts, or for a hook
                self.settling.came_late()
            return await first.ask(question)

        async with served(await front(first, answer), address):
            yield

    async def settle(self, turn: _Turn, took: float) -> None:
        settling, recording = self.settling, turn.recording
        self._turns += 1
        least = min(_WAIT_TO_WORK * took, settling.longest) if self._turns <= _WATCHED_TURNS else 0
        while True:
            calls, since = len(recording.calls), time.monotonic()
            await anyio.sleep(wait := max(settling.seconds, least))
            if calls != len(recording.calls):
                if min(wait, self._last_wait or wait) < settling.longest and not recording.problem:
                    recording.problem, turn.sound = _AMBIGUOUS, calls
                    if not self.has_hooks:
                        settling.missed(_MISSED)
                settling.came_late()
            elif not turn.pending:
                self._last_wait = wait
                return settling.turn_ended(since)


class Proxies:
    """Those of one target, whose calls may take `timeout` seconds."""

    def __init__(self, servers: Mapping[str, McpServer], timeout: float, has_hooks: bool) -> None:
        self._timeout, self._has_hooks = timeout, has_hooks
        self._connections: dict[_Address, Connection] = {}
        for name, server in servers.items():
            if server.listen is None or address_of(server.listen) in self._connections:
                raise InputError(f"under `mcp`, give `{name}` a port of its own, as  listen: 8765")
            self._connections[address_of(server.listen)] = Connection(name, server, timeout)

    async def ready(self) -> _Switchboard:
        for connection in self._connections.values():
            await connection.client()
        board = (await kept(_Switchboard, lambda: nullcontext(_Switchboard()))).value
        board.has_hooks |= self._has_hooks
        for address, connection in self._connections.items():
            await kept((board, address), partial(board.proxy, address, connection))
        return board

    async def during(self, send: _Send) -> Reply:
        """The reply that `send` gets. The calls made meanwhile join the turn's recording."""
        restart_deadline(inf)
        board, turn = await self.ready(), _Turn(self._connections)
        async with board.lock:
            board.turn, began = turn, time.monotonic()
            try:
                outcome = await self._outcome(send, board.began + self._timeout)
                await board.settle(turn, time.monotonic() - began)
            finally:
                board.turn = None
        # What the agent did about an outage is not held against it.
        calls = turn.recording.calls
        calls[:] = calls[: turn.sound]
        board.heard |= {self} if turn.heard else set()
        if turn.recording.problem:
            raise CallError(turn.recording.problem)
        if isinstance(outcome, CallError):
            outcome.retry &= not calls  # A second try would repeat them.
            raise outcome
        is_quiet = self in board.heard and not (calls or outcome.tool_calls)
        return replace(outcome, lists_calls=True) if is_quiet else outcome

    async def _outcome(self, send: _Send, patient_until: float) -> Reply | CallError:
        """An app may need the proxy in order to start, so at first an absent one is waited for."""
        for pauses in count():
            began = time.monotonic()
            try:
                with anyio.move_on_after(_TIMEOUTS_TO_STOP * self._timeout):
                    reply = await send()
            except CallError as error:
                if error.acted or error.refused or not error.retry or began > patient_until:
                    return error
                if (meter := current_meter.get()) and not pauses:
                    meter.notes.append(redact(f"waiting for the app to start: {error}"))
                await anyio.sleep(_PAUSE)
            else:
                break
        if (took := round(time.monotonic() - began, 6)) >= self._timeout:
            return CallError(f"no reply within {self._timeout:g} s")
        return replace(reply, latency=took) if reply.latency is None else reply
