"""What the apps that call tools by themselves share: the MCP proxy that they can be pointed at."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from fissure._calls.mcp.servers import McpServer
from fissure._types.cases import Reply
from fissure._types.endpoints import Limits


@dataclass(kw_only=True, eq=False)
class Proxied(Limits):
    mcp: Mapping[str, McpServer] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mcp:
            from fissure._calls.mcp.proxy import Proxies

            self._proxies = Proxies(self.mcp, self.timeout)

    async def ready(self) -> None:
        if self.mcp:
            await self._proxies.ready()

    async def _proxied(self, send: Callable[[], Awaitable[Reply]]) -> Reply:
        return await (self._proxies.during(send) if self.mcp else send())
