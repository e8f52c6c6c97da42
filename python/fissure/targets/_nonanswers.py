"""Responses that a server calls a success and that hold no answer, and saying what they do hold."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fissure._calls.http.events import Event
from fissure._calls.http.transport import Response
from fissure._types.errors import CallError
from fissure._types.languages.splitting import letters
from fissure._types.records import as_text, compile_path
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


def refuse_page(response: Response, kind: str) -> None:
    if not response.body:
        raise CallError(f"HTTP {response.status} with an empty body")
    if "html" in kind and _PAGE.match(page := response.text[:4000]):
        title = re.search(r"<title[^>]*>([^<]*)", page, re.IGNORECASE)
        raise CallError(
            f"the reply is a web page{f' ({excerpt(title[1].strip(), 80)})' if title else ''}, not "
            "an answer. If it is a sign-in page, set `auth` or `headers`. If not, check `url`."
        )


def is_failure(event: Event) -> bool:
    value = event.value if isinstance(event.value, dict) else {}
    names = [str(name) for name in (event.name, value.get("type"), value.get("event")) if name]
    if any(map(_FAILURE.fullmatch, names)):
        return True
    says_so = value.get("error") or value.get("errors") or _FAILED.fullmatch(_word(value))
    return bool(says_so) and not any(map(_OF_A_STEP.search, names))


def _word(fields: dict[str, Any]) -> str:
    status = fields.get("status") or fields.get("state")
    return letters(status) if isinstance(status, str) else ""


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


class JsonPath:
    """A JMESPath at the config's key `where`. One that is `built_in` finds nothing in odd data."""

    def __init__(self, expression: str, where: str, built_in: bool = False) -> None:
        self._name = f"`{where}`" if built_in else f"`{where}: {expression}`"
        self._compiled, self._built_in = compile_path(expression, where), built_in
        # `type == 'text' && delta` is false for every other event, and that is no value.
        self._filters = built_in or "&&" in expression

    def find(self, data: Any) -> Any:
        try:
            found = self._compiled.search(data)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            if self._built_in:
                return None
            raise CallError(f"{self._name} fails on the reply: {excerpt(str(error))}") from None
        is_nothing = (self._filters and found is False) or (self._built_in and found == [])
        return None if is_nothing else found

    def missing(self, values: Sequence[Any], advice: str = "") -> CallError:
        keys = dict.fromkeys(key for value in values for key in _keys(value, "", 4))
        found = f"Keys found: {', '.join(keys)}" if keys else f"It holds: {as_text(values)[1:-1]}"
        return CallError(f"{self._name} finds nothing in the reply. {advice}{excerpt(found, 400)}")


def _keys(value: Any, path: str, depth: int) -> list[str]:
    if depth and isinstance(value, Mapping) and value:
        steps = ((f"{path}.{key}".removeprefix("."), item) for key, item in value.items())
        return [key for step, item in steps for key in _keys(item, step, depth - 1)]
    if depth and isinstance(value, list) and value:
        return _keys(value[0], f"{path}[0]", depth - 1)
    return [f"{path} (null)" if value is None else path] if path else []
