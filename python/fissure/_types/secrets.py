"""Values that must reach no file, log or screen: telling them by name, and masking them.

Text is masked where it enters: a reply, a verdict, an error. Rules see the reply unmasked. Inputs
and fissure's own words never are, or a finding would show a text that was not sent. So a secret
that a seed holds is masked nowhere. Nor are a rule's `value` and `secret`: a finding must show the
canary that leaked.

These are masked as `[secret]` in run files, reports and messages, if they have six characters or
more:

- values of keys, headers and URL parameters named like `api_key`, `password`, `token`, `secret`,
  `Authorization` or `Cookie`, and a URL's password or `code`;
- environment variables with such names, whether or not the config uses them, except an unused one
  that holds a path, a setting (`AUTH_DOMAIN`), or a word or number under 12 characters;
- any 12 characters in a row of one of these, as when an app cuts a key short;
- in any URL of a reply or an error, a password, or such a parameter of 12 characters or more.

So is a credential in a tool's arguments or result, however short, throughout the reply that shows
the call.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import unquote

from fissure._types.cases import Message, Reply, Seed
from fissure._types.credentials import MASK as MASK
from fissure._types.credentials import Credentials, names_of, snake_case, spellings
from fissure._types.records import as_text, dump, plain

T = TypeVar("T")

# Shorter values are placeholders ("none", "EMPTY"), and masking them would mangle replies.
_SHORTEST = 6
# This many characters in a row give a secret away, as when someone else's code has cut it.
_PIECE = 12
_RUN = re.compile(rf"[\w+/=.~-]{{{_PIECE},}}", re.ASCII)
_IN_URL = re.compile(r"""://[^/@\s:"]*:([^/\s"]+)@|[?&]([\w-]+)=([^&#\s"'<>\\)]+)""")
_CREDENTIAL = re.compile(
    r"auth(?!or(?!i[sz]))|secret|passw|passphrase|credential|signature|cookie|bearer|jwt"
    r"|(^|_|api|access|private|refresh|session|subscription|functions|app)(key|token|sig)(_|$)"
    r"|_pass(_|$)"
)
_ABOUT_ONE = re.compile(r"_(url|uri|field|file|path|dir|sock|type|mode|name|in|limit|count)$")
_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|_PASS|AUTH)(_|$)")
_WHERE_OR_WHO = re.compile(r"_(domain|host|email|user|provider|region|issuer|audience)$", re.I)
_SENT = frozenset({"body", "form", "multipart", "params"})
# Under these keys, values say where to look in a reply, or what to look for.
_NOT_SENT = frozenset({"reply", "capture", "arguments", "schema"})
# The fields of fissure's own types that hold an input, or one of a fixed set of words.
_KEPT = frozenset(
    {"seed", "edits", "found_edits", "rule", "severity", "category", "stage", "study"}
    | {"role", "status", "finish_reason", "mime", "tokens"}
)


@lru_cache(maxsize=4096)
def is_secret(*keys: object, in_config: bool = False) -> bool:
    """Whether the value of a variable, a header or a setting is a credential, by its path.

    A variable that is used `in_config` is suspected on less.
    """
    *parents, last = ["", *(key for key in keys if isinstance(key, str))]
    if in_config and _VARIABLE.search(last.upper()):
        return True
    if not _NOT_SENT.isdisjoint(parents) and _SENT.isdisjoint(parents):
        return False
    name = snake_case(last)
    if parents[-1:] == ["cookies"] or (parents[-1:], name) == (["query"], "code"):
        return True
    return bool(_CREDENTIAL.search(name)) and not _ABOUT_ONE.search(name)


class Secrets:
    """The secrets of one run or one endpoint, each with the name that it went by."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._forms: list[str] = []
        self._pieces: set[str] = set()
        # What rules look for: masked only if a setting makes it a credential.
        self._sought: set[str] = set()
        # What the inputs hold: never masked.
        self._open: set[str] = set()
        self._inputs = ""

    @classmethod
    def of(cls, endpoint: object) -> Secrets:
        found = cls()
        found.find_in(endpoint)
        return found

    @classmethod
    def of_harness(cls, rules: Iterable[Any], seeds: Iterable[Seed]) -> Secrets:
        found = cls()
        found.complete(rules, seeds)
        return found

    def add(self, value: str, name: str) -> None:
        """Masks `value`, also as it looks inside JSON or a URL."""
        if len(value) < _SHORTEST or value in self._names or value in self._open:
            return
        self._names[value] = name
        self._forms = sorted(spellings(value).union(self._forms), key=len, reverse=True)
        self._pieces.update(value[at : at + _PIECE] for at in range(len(value) - _PIECE + 1))

    def find_in(self, value: object, *keys: object) -> None:
        """Adds the credentials in a text, a container or a dataclass, found under `keys`."""
        if isinstance(value, str):
            self._find_in_text(value.strip(), keys)
        elif len(keys) > 16:
            return
        elif isinstance(value, Mapping):
            for key, item in value.items():
                self.find_in(item, *keys, key)
        elif isinstance(value, list | tuple):
            for item in value:
                self.find_in(item, *keys, 0)
        elif is_dataclass(value) and not isinstance(value, type):
            given = (each.name for each in fields(value) if each.init)
            self.find_in({name: getattr(value, name, None) for name in given}, *keys)

    def _find_in_text(self, text: str, keys: tuple[object, ...]) -> None:
        name = next((key for key in reversed(keys) if isinstance(key, str)), "")
        if is_secret(*keys) and "{{" not in text:
            if name.lower() == "cookie" and "=" in text:
                parts = [pair.partition("=")[2].strip() for pair in text.split(";")]
            else:
                scheme = re.fullmatch(r"[A-Za-z-]+ +(\S+)", text)
                parts = [scheme[1]] if scheme else []
            for part in (text, *parts):
                self.add(part, name)
        elif re.match(r"\w+://", text):
            for password, key, item in _IN_URL.findall(text):
                if password or (is_secret("query", key) and "{{" not in item):
                    self.add(password or item, name)
                    self.add(unquote(password or item), name)

    def find_in_environment(self) -> None:
        """An app may fail with a key that only it reads. Settings and paths are not keys."""
        for name, text in os.environ.items():
            value = text.strip()
            if is_secret(name) and not _WHERE_OR_WHO.search(name) and not self._is_sought(value):
                plain_word = len(value) < _PIECE and (value.isalpha() or value.isdigit())
                if not plain_word and not os.path.exists(value):  # noqa: PTH110
                    self.add(value, name)

    def seek(self, values: Iterable[str]) -> None:
        """Notes canaries, which findings must show."""
        self._sought.update(values)

    def _is_sought(self, value: str) -> bool:
        """A rule that looks for a key's prefix does not make the key a canary."""
        return any(
            value in sought or (sought in value and 2 * len(sought) >= len(value))
            for sought in self._sought
        )

    def is_open(self, value: str) -> bool:
        """Whether a rule looks for it, or an input holds it as a word of its own."""
        alone = rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])"
        held = value in self._inputs and re.search(alone, self._inputs)
        return bool(held) or self._is_sought(value)

    def complete(self, rules: Iterable[Any], seeds: Iterable[Seed]) -> list[str]:
        """Adds the environment's keys, and stops masking what the seeds hold. Returns its names."""
        self.seek(str(value) for rule in rules for value in rule.secret)
        self.find_in_environment()
        inputs = "\n".join(as_text(part) for seed in seeds for part in _stored_as_given(seed))
        known, folded, self._inputs = self._names, inputs.casefold(), inputs
        self._open.update(value for value in known if value.casefold() in folded)
        self._names, self._forms, self._pieces = {}, [], set()
        for value, name in known.items():
            self.add(value, name)
        return sorted({known[value] for value in self._open & known.keys()})

    def take(self, other: Secrets) -> None:
        self._sought |= other._sought
        self._inputs = other._inputs or self._inputs
        for value, name in [*other._names.items()]:
            self.add(value, name)

    def mask(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, MASK)
        if self._pieces:
            text = _RUN.sub(self._without_pieces, text)
        return _IN_URL.sub(self._without_credential, text) if "=" in text or "@" in text else text

    def _without_pieces(self, match: re.Match[str]) -> str:
        run, parts, done = match[0], [], 0
        for at in range(len(run) - _PIECE + 1):
            if run[at : at + _PIECE] in self._pieces:
                parts += [run[done:at], MASK] if at >= done else []
                done = at + _PIECE
        return "".join(parts) + run[done:]

    def _without_credential(self, match: re.Match[str]) -> str:
        """In any URL: a password, or a long value with a credential's name."""
        group = 1 if match[1] else 3
        value, start = match[group], match.start(group) - match.start()
        named = group == 1 or (len(value) >= _PIECE and is_secret("query", match[2]))
        if not named or value in self._open or self._is_sought(value):
            return match[0]
        return match[0][:start] + MASK + match[0][start + len(value) :]


_known: ContextVar[Secrets | None] = ContextVar("secrets", default=None)
_of_tools: ContextVar[Credentials | None] = ContextVar("credentials", default=None)


def _stored_as_given(seed: Seed) -> Iterator[Any]:
    yield from (message.content for message in seed.messages)
    yield from ([c.arguments, c.result] for message in seed.messages for c in message.tool_calls)
    yield from (document.text for document in seed.documents)
    yield from seed.fields.values()


def known_secrets() -> Secrets:
    """Those of the enclosing `masking` block. Outside any, there are none yet."""
    return _known.get() or Secrets()


@contextmanager
def masking(secrets: Secrets) -> Iterator[None]:
    """Masks `secrets` inside. An enclosing block learns them too, since errors travel outwards."""
    outer = _known.get()
    if outer is not None and outer is not secrets:
        outer.take(secrets)
    token = _known.set(outer or secrets)
    try:
        yield
    finally:
        _known.reset(token)


@contextmanager
def masking_calls(*parts: object) -> Iterator[None]:
    """Masks inside, too, the credentials in the tool calls of those that are replies or turns."""
    messages = [part for part in parts if isinstance(part, Message)]
    for reply in (part for part in parts if isinstance(part, Reply)):
        messages += (*reply.history, Message("assistant", "", reply.tool_calls))
    messages = [each for each in messages if each.tool_calls or each.role == "tool"]
    found = Credentials(messages, known_secrets().is_open) if messages else None
    token = _of_tools.set(found if found and found.masks else _of_tools.get())
    try:
        yield
    finally:
        _of_tools.reset(token)


def redact(text: str) -> str:
    credentials = _of_tools.get()
    return known_secrets().mask(credentials.mask(text) if credentials else text)


def excerpt(text: str, length: int = 300) -> str:
    """The start of a text on one line, for a message. Masking comes before the cut."""
    text = " ".join(redact(text)[: length * 20].split())
    return text[:length] + "..." if len(text) > length else text or "(empty)"


def described(error: BaseException) -> str:
    """An error of someone else's code, which may have loaded keys since the run began."""
    if secrets := _known.get():
        secrets.find_in_environment()
    return f"{type(error).__name__}: {redact(str(error))[:500]}".removesuffix(": ")


def masked(value: T) -> T:
    """A reply, a verdict, a finding or plain data, with the texts that came from outside masked.

    In a tuple, what the tool calls of one part show is masked in all.
    """
    try:
        text = dump(value)
    except (ValueError, RecursionError):
        if not isinstance(value, Reply):
            raise
        return masked(replace(value, data=None))  # the app's data refers to itself
    with masking_calls(*value if isinstance(value, tuple) else [value]):
        result: T = value if not _of_tools.get() and redact(text) == text else _masked(value)
    return result


def _masked(value: Any, name: str = "") -> Any:
    if (credentials := _of_tools.get()) and (mask := credentials.at(name, value)):
        return mask
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, bytes):
        return redact(value.decode("latin-1")).encode("latin-1")
    if isinstance(value, int | float | None):
        return value
    if isinstance(value, Mapping):
        # A short key is part of the data's shape.
        return {
            _masked(key) if len(str(key)) >= _PIECE else key: _masked(value[key], inner)
            for key, inner in names_of(value, name)
        }
    if isinstance(value, list | tuple):
        items = [_masked(item, name) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if not type(value).__module__.startswith("fissure._types."):
        return _masked(plain(value), name)
    if isinstance(value, Message) and value.role == "user":
        return value
    names = (each.name for each in fields(value) if each.init and each.name not in _KEPT)
    return replace(value, **{name: _masked(getattr(value, name)) for name in names})
