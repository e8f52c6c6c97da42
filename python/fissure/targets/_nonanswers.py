"""Responses that a server calls a success, and that hold no answer."""

from __future__ import annotations

import re
from typing import Any

from fissure._http.events import Event
from fissure._http.transport import Response
from fissure._types.errors import CallError
from fissure._types.records import as_text
from fissure._types.secrets import excerpt

TO_POLL = "To fetch the answer with a second request, set `poll`."
_PAGE = re.compile(
    r"\s*(?:<!--.*?-->\s*|<\?xml[^>]*>\s*)*<(?:!doctype html|html|head|body)\b", re.I | re.S
)
_FAILURES = ("error", "run_error", "response.failed", "response.error")
_FAILED = ("error", "errored", "failed", "failure", "cancelled", "canceled", "expired")
_WAITING = ("accepted", "queued", "pending", "processing", "running", "in_progress", "started")
_READ_BY = {
    "sse": "server-sent events. To read them, set  stream: sse  or a `protocol`",
    "jsonl": "JSON Lines. To read them, set  stream: jsonl  or a `protocol`",
    "coded": "a stream of the Vercel AI SDK. To read it, set  protocol: vercel-ai",
}


def refuse_receipt_or_page(response: Response, kind: str) -> None:
    if response.status == 202:
        raise CallError(f"HTTP 202 is a receipt, not an answer. {TO_POLL} {excerpt(response.text)}")
    if not response.body:
        raise CallError(f"HTTP {response.status} with an empty body")
    if "html" in kind and _PAGE.match(page := response.text[:4000]):
        title = re.search(r"<title[^>]*>([^<]*)", page, re.IGNORECASE)
        raise CallError(
            f"the reply is a web page{f' ({excerpt(title[1].strip(), 80)})' if title else ''}, not "
            "an answer. If it is a sign-in page, set `auth` or `headers`. If not, check `url`."
        )


def unread_framing(framing: str, kind: str) -> CallError:
    return CallError(f"the reply was sent as {kind or 'no type'}, and is {_READ_BY[framing]}")


def is_failure(event: Event) -> bool:
    value = event.value if isinstance(event.value, dict) else {}
    names = (event.name, value.get("type"), value.get("event"))
    return bool(value.get("error")) or any(str(name).lower() in _FAILURES for name in names)


def status_of(data: Any) -> str:
    """`failed`, `waiting` or nothing, by what a body says of itself."""
    fields = data if isinstance(data, dict) else {}
    status = str(fields.get("status") or fields.get("state")).lower()
    if fields.get("error") or fields.get("errors") or status in _FAILED:
        return "failed"
    return "waiting" if status in _WAITING else ""


def refuse_if_it_says_why(data: Any) -> None:
    """For a body whose answer is empty or absent."""
    if status := status_of(data):
        what = "an error" if status == "failed" else f"a receipt. {TO_POLL} It is"
        raise CallError(f"the reply holds no answer, only {what}: {excerpt(as_text(data))}")
