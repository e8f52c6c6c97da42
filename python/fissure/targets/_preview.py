"""A request as a dry run shows it."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace

import httpx

from fissure._http.settings import is_secret_name
from fissure._types.cases import Case
from fissure._types.secrets import redact

_USUAL = {"host", "user-agent", "accept", "accept-encoding", "content-length"}


def without_sound(case: Case) -> Case:
    """The case with a stand-in for its sound, which a dry run neither makes nor shows."""
    return replace(case, audio=replace(case.audio, data=b"[sound]")) if case.audio else case


def shown(request: httpx.Request) -> str:
    lines = [f"{request.method} {request.url.copy_with(userinfo=b'')}"]
    for name, value in request.headers.items():
        if name not in _USUAL:
            lines.append(f"{name}: {'[secret]' if is_secret_name(name) else value}")
    body = request.read().decode(errors="replace")
    if "json" in request.headers.get("content-type", ""):
        with suppress(ValueError):
            body = json.dumps(json.loads(body), indent=2, ensure_ascii=False)
    return printable("\n".join([*lines, "", body]).rstrip())


def printable(text: str) -> str:
    return redact(text).encode(errors="backslashreplace").decode()
