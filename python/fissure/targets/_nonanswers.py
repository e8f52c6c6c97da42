"""Responses that a server calls a success, and that hold no answer."""

from __future__ import annotations

import re
from typing import Any

from fissure._calls.http.events import Event
from fissure._calls.http.transport import Response
from fissure._types.errors import CallError
from fissure._types.records import as_text
from fissure._types.secrets import excerpt

TO_POLL = "To fetch the answer with a second request, set `poll`."
_PAGE = re.compile(
    r"\s*(?:<!--.*?-->\s*|<\?xml[^>]*>\s*)*"
    r"<(?:!doctype html|html|head|body|meta|script|title|form)\b",
    re.I | re.S,
)
# The name of an event that ends a stream badly. One about a single step does not.
_FAILURE = re.compile(r"(?!.*(?:tool|call|node|step|retr)).*(?:error|failed|exception)", re.I)
_OF_A_STEP = re.compile(r"tool|call|node|step|values|updates", re.I)
_FAILED = re.compile(r"error(?:ed)?|fail(?:ed|ure)?|cancell?ed|expired|time(?:d)?out|aborted")
_WAITING = re.compile(
    r"accepted|(?:in)?queued?|pending|processing|running|inprogress|start(?:ed|ing)|submitted"
    r"|working|waiting|generating|streaming"
)
_FINISHED = re.compile(r"done|completed?|finished|succe(?:ss(?:ful)?|eded)|ok|ready|answered|\d*")
_ERROR_KEYS = ("error", "errors", "errorMessage", "error_message")
_READ_BY = {
    "sse": "server-sent events. To read them, set  stream: sse  or a `protocol`",
    "jsonl": "JSON Lines. To read them, set  stream: jsonl  or a `protocol`",
    "coded": "a stream of the Vercel AI SDK. To read it, set  protocol: vercel-ai",
}


def refuse_receipt(response: Response) -> None:
    if response.status == 202:
        raise CallError(f"HTTP 202 is a receipt, not an answer. {TO_POLL} {excerpt(response.text)}")


def refuse_page(response: Response, kind: str) -> None:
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
    names = [str(name) for name in (event.name, value.get("type"), value.get("event")) if name]
    if any(map(_FAILURE.fullmatch, names)):
        return True
    says_so = value.get("error") or value.get("errors") or _FAILED.fullmatch(_word(value))
    return bool(says_so) and not any(map(_OF_A_STEP.search, names))


def _word(fields: dict[str, Any]) -> str:
    status = fields.get("status") or fields.get("state")
    return re.sub(r"[\W_]", "", status.lower()) if isinstance(status, str) else ""


def _levels(data: Any) -> list[dict[str, Any]]:
    """A body, and what it wraps."""
    inner = (data.get(key) for key in ("data", "job", "task")) if isinstance(data, dict) else ()
    return [each for each in (data, *inner) if isinstance(each, dict)]


def status_of(data: Any) -> str:
    """`failed`, `waiting` or nothing, by what a body says of itself."""
    for fields in _levels(data):
        is_denied = fields.get("success") is False or fields.get("code") in range(400, 600)
        if is_denied or any(map(fields.get, _ERROR_KEYS)) or _FAILED.fullmatch(_word(fields)):
            return "failed"
        if _WAITING.fullmatch(_word(fields)) or fields.get("done") is False:
            return "waiting"
    return ""


def is_unfinished(data: Any) -> bool:
    """For a poll: a status that is not known to mean an end may stand beside half an answer."""
    unknown = any(not _FINISHED.fullmatch(_word(fields)) for fields in _levels(data))
    return unknown or status_of(data) == "waiting"


def is_only_an_error(data: Any) -> bool:
    keys = {*_ERROR_KEYS, "message", "detail", "code", "status"}
    return isinstance(data, dict) and data.keys() <= keys and any(map(data.get, _ERROR_KEYS))


def refuse_if_it_says_why(data: Any) -> None:
    """For a body whose answer is empty or absent."""
    if status := status_of(data):
        what = "an error" if status == "failed" else f"a receipt. {TO_POLL} It is"
        raise CallError(f"the reply holds no answer, only {what}: {excerpt(as_text(data))}")
