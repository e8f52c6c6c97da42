"""The viewer's server. It listens on loopback, and a write needs the token that it printed.

The token stays in the browser's storage for this port, and no page holds it. So a program that
can read the pages still cannot write.
"""

from __future__ import annotations

import argparse
import json
import secrets
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock, Thread
from typing import Any

import anyio

from fissure._calls.listening import body_of, listening
from fissure._cli.view.index import Watched
from fissure._cli.view.pages import PAGES, Page
from fissure._cli.view.triage import Done, Triage
from fissure._reports.page import asset, rendered
from fissure._run.suites.suitefile import is_run_file
from fissure._types.errors import EndpointStopped, InputError, import_extra
from fissure._types.records import hashed

_ACTIONS = ("dismiss", "restore", "export", "keep", "label")
_ASSETS = {"report.css": "text/css", "view.css": "text/css", "view.js": "text/javascript"}
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "connect-src 'self'; img-src data:; media-src data:; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
_Answer = tuple[int, str, str]


def configure_view(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUN", help="the older first, to compare them")
    add("--port", type=int, default=0, metavar="N", help="by default the system chooses")
    add("--no-browser", action="store_true", help="only print the address")
    add("--suite", type=Path, help="where cases go (suite.jsonl, beside the config)")
    add("--labels", type=Path, help="where labels go (beside the run, as NAME.labels.csv)")


def view_command(args: argparse.Namespace) -> int:
    for module in ("starlette", "uvicorn"):
        import_extra(module, "view")
    if args.port not in range(2**16):
        raise InputError(f"--port runs from 0 to 65535, and this is {args.port}.")
    for path in filter(is_run_file, filter(None, (args.suite, args.labels))):
        raise InputError(f"{path} is a run file. Name a suite or a table to write to.")
    viewer = Viewer([Triage(Watched(path), args.suite, args.labels) for path in args.runs])
    with suppress(KeyboardInterrupt):
        anyio.run(viewer.serve, args.port, not args.no_browser)
    return 0


class Viewer:
    def __init__(self, runs: list[Triage]) -> None:
        self._runs, self._token, self._writing = runs, secrets.token_urlsafe(18), Lock()
        self._undoing: dict[str, Callable[[], object]] = {}

    async def serve(self, port: int, opens: bool) -> None:
        from starlette.routing import request_response

        try:
            async with listening(request_response(self._answer), "127.0.0.1", port) as port:
                address = f"http://127.0.0.1:{port}/?token={self._token}"
                print(f"{address}\nPress Ctrl-C to stop.", flush=True)
                if opens:
                    Thread(target=webbrowser.open, args=[address], daemon=True).start()
                await anyio.sleep_forever()
        except EndpointStopped:
            raise InputError(f"Port {port} is taken. With --port 0 the system chooses.") from None

    async def _answer(self, request: Any) -> Any:
        from starlette.responses import Response

        name, token = request.url.path[1:], request.headers.get("x-token", "").encode()
        if request.method == "GET":
            answer = await anyio.to_thread.run_sync(self._read, name, dict(request.query_params))
        elif request.method == "POST" and secrets.compare_digest(token, self._token.encode()):
            answer = await anyio.to_thread.run_sync(self._write, name, await body_of(request))
        else:
            said = "To write, open the address that `fissure view` printed, with its token."
            answer = 403, "application/json", json.dumps({"said": said})
        return Response(answer[2], answer[0], _HEADERS, answer[1])

    def _read(self, name: str, query: dict[str, str]) -> _Answer:
        if name in _ASSETS:
            return 200, _ASSETS[name], asset(name)
        try:
            version = self._version()
            if name == "version":
                return 200, "text/plain", version
            if name and name not in PAGES:
                raise InputError("There is no such page.")
            return 200, "text/html", Page(self._runs, query).html(name or "run", version)
        except InputError as error:
            return 404, "text/html", rendered("view_missing.html", said=str(error))

    def _version(self) -> str:
        """It changes with any file that a page shows."""
        return hashed(" ".join(run.watched.version(run.suite, run.labels) for run in self._runs))

    def _write(self, name: str, body: bytes | None) -> _Answer:
        try:
            given = json.loads(body or b"")
            triage = self._runs[int(given.pop("run", -1))]
            if not all(isinstance(each, str) for each in given.values()):
                raise ValueError
            with self._writing:
                done = getattr(triage, name)(**given) if name in _ACTIONS else self._undo(**given)
        except InputError as error:
            return 409, "application/json", json.dumps({"said": str(error)})
        except (ValueError, TypeError, LookupError, AttributeError):
            return 400, "application/json", json.dumps({"said": "This is no action of the viewer."})
        receipt = secrets.token_hex(8) if done.undo else None
        self._undoing |= {receipt: done.undo} if receipt and done.undo else {}
        return 200, "application/json", json.dumps({"said": done.said, "receipt": receipt})

    def _undo(self, receipt: str) -> Done:
        if not (undo := self._undoing.pop(receipt, None)):
            raise InputError("That has been undone already, or was done before a restart.")
        undo()
        return Done("Undone.")
