"""From a case to the HTTP request that carries it, and to what a dry run shows of that.

Values are put into the parsed structure in one pass, and escaped for their place, so braces, quotes
and newlines in a seed stay text. A placeholder that stands alone keeps its type: `"{{messages}}"`
is a list. An unknown one, or a field that no seed has, is an error before the first call. `\\{{`
gives literal braces.
"""

from __future__ import annotations

import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from fissure._calls.chat.completions import chat_messages
from fissure._calls.http.access import CONTROL, checked_headers, checked_url
from fissure._calls.http.transport import build_request, json_bytes
from fissure._types.cases import Audio, Case
from fissure._types.errors import CallError, InputError, suggest
from fissure._types.records import as_text
from fissure._types.secrets import MASK, Secrets, is_secret, masking, redact

_PLACEHOLDER = re.compile(r"\\(\{\{)|\{\{\s*([^{}]*?)\s*\}\}")
FIELD, CAPTURED = "seed.fields.", "conversation."
_ABSENT: Any = object()
"""A value that the conversation has not given yet. The key that holds it is left out."""
_ORIGIN = re.compile(r"[^/?]*//[^/?]+[/?]")
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{"])')
_USUAL = {"host", "user-agent", "accept", "accept-encoding", "content-length"}


def sound_of(case: Case) -> Audio:
    if case.audio is None or case.audio.data is None:
        raise CallError(f"the request needs audio, and seed `{case.seed.id}` has none", acted=False)
    return case.audio


def _documents(case: Case) -> list[Any]:
    """In the form that the seed gave them: texts, or objects."""
    if any(document.id is not None or document.fields for document in case.seed.documents):
        return [{**d.fields, "id": d.id, "text": d.text} for d in case.documents]
    return [document.text for document in case.documents]


_VALUES: dict[str, Callable[[Case], Any]] = {
    "input": lambda case: case.text,
    "messages": lambda case: chat_messages(case.messages),
    "documents": _documents,
    "seed.id": lambda case: case.seed.id,
    "case_id": lambda case: case.conversation and case.conversation.id,
    "user_id": lambda case: case.conversation and case.conversation.user,
    "audio": sound_of,
    "audio_base64": lambda case: b64encode(sound_of(case).data or b"").decode(),
}


def _value(name: str, case: Case) -> Any:
    if name in _VALUES:
        return _VALUES[name](case)
    if name.startswith(CAPTURED):
        state = case.conversation.state if case.conversation else {}
        return state.get(name.removeprefix(CAPTURED), _ABSENT)
    key = name.removeprefix(FIELD)
    if key not in case.seed.fields:
        hint = suggest(key, map(str, case.seed.fields))
        raise CallError(f"seed `{case.seed.id}` has no field `{key}`. {hint}", acted=False)
    return case.seed.fields[key]


def _names_in(node: Any, where: str) -> set[str]:
    """The placeholders in the strings of a JSON-like structure. A misused one is refused."""
    if isinstance(node, Mapping):
        if any("{{" in str(key) for key in node):
            raise InputError(f"`{where}`: placeholders go in values, not in keys.")
        return {name for key, item in node.items() for name in _names_in(item, f"{where}.{key}")}
    if isinstance(node, list | tuple):
        return {name for at, item in enumerate(node) for name in _names_in(item, f"{where}[{at}]")}
    if not isinstance(node, str):
        return set()
    names = [name for braces, name in _PLACEHOLDER.findall(node) if not braces]
    for name in names:
        if name not in _VALUES and (not name.startswith((FIELD, CAPTURED)) or name.endswith(".")):
            hint = suggest(name, [*_VALUES, f"{FIELD}NAME", f"{CAPTURED}NAME"])
            raise InputError(f"`{where}`: no placeholder `{{{{{name}}}}}`. {hint}")
    if "audio" in names and not _PLACEHOLDER.fullmatch(node):
        raise InputError(f"`{where}`: {{{{audio}}}} is a file, and must stand alone.")
    return set(names)


def _filled(node: Any, case: Case) -> Any:
    if isinstance(node, Mapping):
        entries = ((str(key), _filled(item, case)) for key, item in node.items())
        return {key: value for key, value in entries if value is not _ABSENT}
    if isinstance(node, list | tuple):
        return [value for item in node if (value := _filled(item, case)) is not _ABSENT]
    if not isinstance(node, str):
        return node
    alone = _PLACEHOLDER.fullmatch(node)
    return _value(alone[2], case) if alone and alone[2] else _in_text(node, case)


def _in_text(text: str, case: Case, escape: Callable[[str], str] = str) -> Any:
    values = {name: _value(name, case) for _, name in _PLACEHOLDER.findall(text) if name}
    if any(value is _ABSENT for value in values.values()):
        return _ABSENT
    values["documents"] = "\n\n".join(document.text for document in case.documents)
    return _PLACEHOLDER.sub(lambda match: match[1] or escape(_flat(values[match[2]])), text)


def _flat(value: Any) -> str:
    """A value where only text fits."""
    return "" if value is None else as_text(value)


@dataclass(kw_only=True, eq=False)
class HttpRequest:
    """A request with placeholders. It has at most one of `body` (JSON), `form` and `multipart`."""

    url: str
    method: str | None = None
    headers: Mapping[str, str | int | float] = field(default_factory=dict, repr=False)
    query: Mapping[str, Any] = field(default_factory=dict, repr=False)
    body: Any = field(default=None, repr=False)
    form: Mapping[str, Any] | None = field(default=None, repr=False)
    multipart: Mapping[str, Any] | None = field(default=None, repr=False)


class RequestBuilder:
    """An `HttpRequest`, checked and parsed. `address` is its URL, less any placeholders."""

    def __init__(self, request: HttpRequest, where: str = "", *, method: str | None = None) -> None:
        given = [key for key in ("body", "form", "multipart") if getattr(request, key) is not None]
        if len(given) > 1:
            raise InputError(f"Give `{where}{given[0]}` or `{where}{given[1]}`, not both.")
        self._kind = given[0] if given else None
        self._method = (request.method or method or ("POST" if given else "GET")).upper()
        if not (self._method.isascii() and self._method.isalpha()):
            raise InputError(f"`{where}method`: {request.method!r} is not an HTTP method.")
        self._url = request.url.strip()
        self._url_names = _names_in(self._url, f"{where}url")
        if self._url_names and not _ORIGIN.match(self._url.partition("{{")[0]):
            raise InputError(
                f"`{where}url` must start with http:// or https:// and a host. "
                "Placeholders go in the path or the query."
            )
        self.address = checked_url(_PLACEHOLDER.sub(r"\1", self._url), f"{where}url")
        content = getattr(request, self._kind) if self._kind else None
        if isinstance(content, str):
            content = _parsed(content, f"{where}body")
            self._kind = "text" if isinstance(content, str) else "body"
        self.secrets = Secrets.of(content)
        self._headers, self._query = checked_headers(request.headers), request.query
        self._content = content
        outside = self._url_names | _names_in(self._headers, f"{where}headers")
        outside |= _names_in(self._query, f"{where}query")
        self.names = outside | _names_in(content, f"{where}{given[0] if given else 'body'}")
        if "audio" in (outside if self._kind == "multipart" else self.names):
            raise InputError("{{audio}} is a file for `multipart`. Elsewhere use {{audio_base64}}.")

    def build(self, case: Case) -> httpx.Request:
        headers = {k: _flat(value).strip() for k, value in _filled(self._headers, case).items()}
        for name, value in headers.items():
            if CONTROL.search(value):
                raise CallError(f"the header `{name}` cannot carry a line break", acted=False)
        try:
            body = self._body(_filled(self._content, case), headers)
            return build_request(self._method, self._location(case), headers, **body)
        except (httpx.InvalidURL, UnicodeError) as error:
            raise CallError(f"the case does not fit in the request: {error}", acted=False) from None

    def _location(self, case: Case) -> httpx.URL:
        url = self.address
        if self._url_names:
            filled = _in_text(self._url, case, _in_url)
            if filled is _ABSENT:
                raise CallError("`url` needs a value that is not captured yet", acted=False)
            url = httpx.URL(filled)
        if query := _encoded(_filled(self._query, case)):
            url = url.copy_with(query=b"&".join(filter(None, (url.query, query))))
        return url

    def _body(self, content: Any, headers: dict[str, str]) -> dict[str, Any]:
        if self._kind is None or content is _ABSENT:
            return {}
        if self._kind == "multipart":
            headers.pop("content-type", None)  # it must name the boundary
            return {"files": [(name, _part(value)) for name, value in _pairs(content)]}
        if self._kind == "form":
            headers.setdefault("content-type", "application/x-www-form-urlencoded")
            return {"content": _encoded(content)}
        if isinstance(content, str) and "json" not in headers.get("content-type", ""):
            headers.setdefault("content-type", "text/plain; charset=utf-8")
            return {"content": _bytes(content)}
        headers.setdefault("content-type", "application/json")
        return {"content": json_bytes(content)}


def _parsed(body: str, where: str) -> Any:
    """JSON written as a text is parsed first, so that what is filled in gets escaped."""
    if not _JSON_START.match(body):
        return body
    try:
        return json.loads(body)
    except ValueError as error:
        raise InputError(
            f'`{where}` is not valid JSON ({error}). Put placeholders in quotes: "{{{{input}}}}".'
        ) from None


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _in_url(text: str) -> str:
    # Left bare, these two would be read as steps in the path.
    return "%2E" * len(text) if text in (".", "..") else quote(_bytes(text), safe="")


def _pairs(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """A list of plain values repeats its key. Anything deeper goes as one JSON text."""
    for name, value in values.items():
        repeats = isinstance(value, list) and not any(isinstance(v, dict | list) for v in value)
        for item in value if repeats else [value]:
            yield name, item


def _encoded(values: Mapping[str, Any]) -> bytes:
    pairs = [(name, _bytes(_flat(value))) for name, value in _pairs(values)]
    return urlencode(pairs, quote_via=quote).encode()


def _part(value: Any) -> tuple[Any, ...]:
    if isinstance(value, Audio):
        return f"audio.{audio_format(value)}", value.data, value.mime
    return None, _bytes(_flat(value))


def audio_format(audio: Audio) -> str:
    kind = audio.mime.partition(";")[0].rpartition("/")[2].removeprefix("x-")
    return {"mpeg": "mp3", "wave": "wav"}.get(kind, kind)


def without_sound(case: Case) -> Case:
    """The case with a stand-in for its sound, which a dry run neither makes nor shows."""
    return replace(case, audio=replace(case.audio, data=b"[sound]")) if case.audio else case


def shown(request: httpx.Request, secrets: Secrets) -> str:
    lines = [f"{request.method} {request.url.copy_with(userinfo=b'')}"]
    for name, value in request.headers.items():
        if name not in _USUAL:
            lines.append(f"{name}: {MASK if is_secret(name) else value}")
    body = request.read().decode(errors="replace")
    if "json" in request.headers.get("content-type", ""):
        with suppress(ValueError):
            body = json.dumps(json.loads(body), indent=2, ensure_ascii=False)
    return printable("\n".join([*lines, "", body]).rstrip(), secrets)


def printable(text: str, secrets: Secrets) -> str:
    with masking(secrets):
        return redact(text).encode(errors="backslashreplace").decode()
