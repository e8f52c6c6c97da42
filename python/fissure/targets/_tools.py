"""The tools that fissure runs for a chat target, and the MCP proxy for an app that runs its own.

fissure runs each tool that the model calls, and asks again until it answers in words. Every request
to the model counts under `calls`. All that the model says in a turn is the reply's text. Tools
under `params` are offered to the model and never run.

A model that goes on calling for `max_steps` requests, or makes over 64 calls at once, gives an
error, with the calls kept. If it calls an unknown tool or gives arguments that do not fit, or the
tool raises or times out, the call has an `error`, which the model is told.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import anyio

from fissure._calls.mcp.client import Connection
from fissure._calls.mcp.servers import McpServer
from fissure._calls.threads import call_function
from fissure._calls.tools import Recording
from fissure._types.cases import Reply, ToolCall
from fissure._types.endpoints import Limits
from fissure._types.errors import EndpointStopped, InputError, Stop, suggest


@dataclass(frozen=True, kw_only=True)
class ChatTool:
    """A function to `call`, or a `name` and what it always `returns`.

    A function gives its own name, description and JSON Schema of `parameters`, unless these do.
    """

    call: Callable[..., Any] | None = None
    name: str | None = None
    description: str | None = None
    parameters: Mapping[str, Any] | None = None
    returns: Any = None

    def __post_init__(self) -> None:
        if (self.call is None) == (self.returns is None):
            raise InputError("a tool has either a function to `call`, or what it `returns`.")
        object.__setattr__(self, "name", self.name or getattr(self.call, "__name__", ""))
        if not re.fullmatch(r"[\w-]{1,64}", self.name or "", re.ASCII):
            raise InputError("a tool needs a `name` of letters, digits, `_` and `-`.")


class Toolbox:
    """`own` defines the tools that were given. `definitions` gains the servers' once `ready`."""

    def __init__(
        self, tools: Sequence[Any], servers: Mapping[str, McpServer], max_steps: int, timeout: float
    ) -> None:
        self.max_steps, self._timeout = max_steps, timeout
        self._connections = [Connection(name, each, timeout) for name, each in servers.items()]
        self._served: dict[str, tuple[Connection, str]] = {}
        self._tools: dict[str, ChatTool] = {}
        for given in tools:
            tool = given if isinstance(given, ChatTool) else ChatTool(call=given)
            if self._tools.setdefault(str(tool.name), tool) is not tool:
                raise InputError(f"two tools are named `{tool.name}`.")
        self.definitions = self.own = [_definition(tool) for tool in self._tools.values()]
        self.has_code = bool(servers) or any(tool.call for tool in self._tools.values())

    async def ready(self) -> None:
        for connection in self._connections:
            await connection.client()
        self.definitions, self._served = list(self.own), {}
        for connection, tool in ((c, tool) for c in self._connections for tool in c.tools):
            # MCP allows dots in a name, and chat APIs do not.
            name = re.sub(r"[^\w-]", "_", tool.name, flags=re.ASCII)[:64]
            if name in self._tools or name in self._served:
                raise EndpointStopped(f"`{connection.name}` has a second tool named `{name}`.")
            self._served[name] = connection, tool.name
            self.definitions.append(_function(name, tool.description, tool.input_schema))

    async def run(self, call: ToolCall, recording: Recording) -> None:
        """Any failure but a server's outage is the call's error, for the model to read."""
        tool, arguments = self._tools.get(call.name), call.arguments or {}
        known = [*self._tools, *self._served]
        if call.name not in known or not isinstance(arguments, Mapping):
            unknown = f"there is no tool `{call.name}`. {suggest(call.name, known)}"
            error = "the arguments are not a JSON object" if call.name in known else unknown
            recording.calls.append(replace(call, error=error, ran=False))
            return
        if tool is None:
            connection, name = self._served[call.name]
            await connection.record(call, lambda to: to.call_tool(name, arguments), recording)
            return
        try:
            with recording.calling(call) as returned, anyio.fail_after(self._timeout):
                returned(await _result(tool, arguments))
        except Exception as error:
            if isinstance(error, Stop):
                raise
            is_misfit = getattr(error, "title", None) == getattr(tool.call, "__name__", "")
            if is_misfit:  # pydantic has refused the arguments
                recording.calls[-1] = replace(recording.calls[-1], ran=False)


async def _result(tool: ChatTool, arguments: Mapping[str, Any]) -> Any:
    """As pydantic reads them, so `"3"` is an `int` and an object its model."""
    from pydantic import PydanticUserError, validate_call

    if (function := tool.call) is None:
        return tool.returns
    with suppress(PydanticUserError, NameError, TypeError):
        function = validate_call(function)
    return await call_function(partial(function, **arguments))


def _definition(tool: ChatTool) -> dict[str, Any]:
    parameters = tool.parameters
    if parameters is None and tool.call:
        from pydantic import PydanticUserError, TypeAdapter

        with suppress(PydanticUserError, NameError):
            parameters = TypeAdapter[Any](cast(Any, tool.call)).json_schema()
        if not parameters or parameters.get("type") != "object":
            raise InputError(f"the types of `{tool.name}` make no JSON Schema. Give `parameters`.")
    described = tool.description or (inspect.getdoc(tool.call) if tool.call else None)
    return _function(str(tool.name), described, parameters)


def _function(name: str, described: str | None, schema: Mapping[str, Any] | None) -> dict[str, Any]:
    parameters = dict(schema or {"type": "object", "properties": {}})
    function = {"name": name, "description": described or "", "parameters": parameters}
    return {"type": "function", "function": function}


@dataclass(kw_only=True, eq=False)
class Proxied(Limits):
    mcp: Mapping[str, McpServer] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mcp:
            from fissure._calls.mcp.proxy import Proxies

            has_hooks = any(getattr(self, hook, None) for hook in ("setup", "teardown", "save"))
            self._proxies = Proxies(self.mcp, self.timeout, has_hooks)

    async def ready(self) -> None:
        if self.mcp:
            await self._proxies.ready()

    async def _proxied(self, send: Callable[[], Awaitable[Reply]]) -> Reply:
        return await (self._proxies.during(send) if self.mcp else send())
