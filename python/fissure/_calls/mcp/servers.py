"""An MCP server as a config names it. Nothing here needs the SDK until one is named."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Literal

from fissure._calls.http.access import checked_headers, checked_url
from fissure._calls.listening import address_of
from fissure._types.errors import InputError, import_extra
from fissure._types.secrets import Secrets, is_secret
from fissure._types.settings import Validated, bounded

_LIKE_A_KEY = re.compile(r"(?:\w+ )?((?=.*\d)[\w+=.-][\w+=/.-]{15,})")


@dataclass(frozen=True, kw_only=True)
class McpServer(Validated):
    """A `command` that speaks MCP over stdio, or a `url` of streamable HTTP, as in `mcpServers`.

    The command runs in `cwd`, by default the config's folder. It gets `env`, and of fissure's own
    variables only a few such as PATH and HOME. `timeout` is for each call, by default the
    target's. Where the app is the client, fissure's proxy for this server is at `listen`.
    """

    command: str | None = None
    args: Sequence[str] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: Path = Path()
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    type: Literal["stdio", "http", "streamable-http"] | None = None
    timeout: float | None = bounded(None, above=0)
    listen: int | str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        import_extra("mcp.client.client", "mcp")
        if (self.command is None) == (self.url is None):
            raise InputError("an MCP server has either a `command` or a `url`.")
        if self.headers if self.url is None else self.args or self.env:
            raise InputError("`args` and `env` go with a `command`, and `headers` with a `url`.")
        if self.url is not None:
            checked_url(self.url, "url")
            checked_headers(self.headers)
        elif not self.program:
            raise InputError(f"there is no `command` {self.command}. Its options go in `args`.")
        if self.listen is not None:
            address_of(self.listen)

    @property
    def program(self) -> str | None:
        name = self.command or ""
        path = self.cwd.absolute() / name if re.search(r"[/\\]", name) else name
        return shutil.which(path, path=self.env.get("PATH"))


def secrets_of(server: McpServer) -> Secrets:
    """What a server is given may be a key under any name, so its look counts too."""
    found, words = Secrets.of(server), (word for arg in server.args for word in arg.split("=", 1))
    for option, value in pairwise(words):
        if option.startswith("-"):
            found.find_in(value, option)
    for name, value in (*server.env.items(), *server.headers.items()):
        if (key := _LIKE_A_KEY.fullmatch(value)) or is_secret(name, in_config=True):
            found.add(key[1] if key else value, name)
    return found
