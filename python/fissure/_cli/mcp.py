"""`fissure mcp`: an MCP server that is always there, for an agent that spawns one or starts first.

It passes each request to the proxy of the run under way. With no run, it asks the real server.
"""

from __future__ import annotations

import argparse
from typing import Any

import anyio

from fissure._calls.listening import address_of
from fissure._calls.mcp.client import Connection, Question
from fissure._calls.mcp.servers import McpServer
from fissure._calls.meter import metered
from fissure._cli.options import add_shared
from fissure._config.bind.plugins import read
from fissure._config.bind.setting import Setting
from fissure._config.load import load_config
from fissure._files.structured import read_yaml
from fissure._types.errors import InputError, require_known

_LONGEST_CALL = 3600.0


def configure_mcp(parser: argparse.ArgumentParser) -> None:
    add_shared(parser, "config")
    parser.add_argument("name", metavar="NAME", help="a server under the target's `mcp`")
    parser.add_argument("--listen", metavar="PORT", help="serve streamable HTTP, and not stdio")


def mcp_command(args: argparse.Namespace) -> int:
    # The rest of the config may need variables that the agent lacks, or import the agent itself.
    context = load_config(args.config).context
    section = Setting(read_yaml(args.config), file=args.config).at("target").at("mcp")
    servers = section.entries() if section.keys[-1:] == ("mcp",) else {}
    require_known(f"{args.config}: the target's `mcp` has no server", args.name, servers)
    server = read(McpServer, servers[args.name], context)
    if server.listen is None:
        raise servers[args.name].error("`listen` is missing. Add  listen: 8765")
    if args.listen and address_of(args.listen)[1] == address_of(server.listen)[1]:
        raise InputError("--listen takes another port than the run's proxy, under `listen`.")
    anyio.run(_serve, Connection(args.name, server, _LONGEST_CALL), args.listen)
    return 0


async def _serve(real: Connection, listen: str | None) -> None:
    from mcp.server.stdio import stdio_server

    from fissure._calls.mcp.proxy import front, served

    host, port = address_of(real.server.listen or "")
    host = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    proxy = Connection(real.name, McpServer(url=f"http://{host}:{port}/mcp"), _LONGEST_CALL)

    async def chosen() -> Connection:
        try:
            async with await anyio.connect_tcp(host.strip("[]"), port):
                return proxy
        except OSError:
            return real

    async def answer(question: Question, _: object) -> Any:
        return await (await chosen()).ask(question)

    async with metered(None):
        server = await front(await chosen(), answer)
        if listen:
            async with served(server, address_of(listen)):
                await anyio.sleep_forever()
        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())
