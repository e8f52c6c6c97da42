"""The credentials that pass through an app's tools, told by their names and their looks.

Under a name such as `password`, `api_key` or `access_token`, any text or number is one. Under a
name such as `token` or `key`, only a value that looks like one is, so `key: "OPS-1"` is not.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from typing import Any
from urllib.parse import quote, quote_plus

import regex

from fissure._types.cases import Message
from fissure._types.records import from_json, plain

MASK = "[secret]"
_A_MASK = re.compile(r"\[secret(?: \d+)?\]")
_ENDING = r"s?(_?\d+|_(value|string|hash|confirm(ation)?|code|plain(text)?|pem))?$"
_SURE = re.compile(
    r"(pass(word|wd|phrase|code)|(^|_)(pwd?|pin|t?otp|cv[cv]|secret|jwt|bearer)|(db|user|smtp)_pass"
    r"|(api|access|secret|private|subscription|auth|signing|encryption|license|master|ssh)_?key"
    r"|(access|refresh|(^|_)id|auth|api|session|bearer|csrf|reset|secret|security|bot)_?token)"
    + _ENDING
)
_LIKELY = re.compile(
    r"((?P<token>token)|(^|_)(auth|authori[sz]ation|cookie|credential|signature|sig|pass|(?P<key>key)))"
    + _ENDING
)
_HARMLESS = re.compile(
    r"(^|_)(page|next|continuation|cursor|idempotency|public|cache|sort)_(token|key)$"
    r"|^(has|is|needs|requires?|use|show|include|max|min|num)_"
)
_NOTHING = re.compile(r"[\s*•]*|(?i:none|null|true|false|yes|no|n/a)")
_SCHEME = re.compile(r"(?i:bearer|basic|token) +(\S{3,})")
_RANDOM = re.compile(r"(?=[A-Za-z]{0,40}[0-9])(?=[0-9]{0,40}[A-Za-z])[A-Za-z0-9]{12}|^[sprg]k[-_]")
# A name and its value in a text: JSON that is escaped or cut short, a `repr`, a header, a URL.
_PAIR = re.compile(
    r"""(?x)(?<![\w-]) (?P<name>[A-Za-z][\w-]{1,40}+) (?:\\{0,3}["'`])? (?:\ ?[:=]\ ?|\ is\ )
    (?=(?P<quote>\\{0,3}["'])(?P<quoted>[^\n]{1,4000}?)(?<!\\)(?P=quote)
      |(?P<bare>(?:(?i:bearer|basic)\ )?[^\s"'\\,;&<>(){}\[\]]{1,4000}(?<![.:])))"""
)
_SHORTEST_ECHO, _WHOLE_WORD_BELOW, _START = 4, 12, 16
# An escape such as \n or %20 ends a word too.
_ALONE = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]|%\w\w))\L<forms>(?![A-Za-z0-9])"
_LABELS = ("name", "key", "Name", "Key", "id", "type", "label")
# A name under which a value is a credential if it looks like one.
_SUSPECT = "credential"
_DEEPEST = 24


def is_mask(value: Any) -> bool:
    return isinstance(value, str) and _A_MASK.fullmatch(value) is not None


def has_mask(text: str) -> bool:
    return _A_MASK.search(text) is not None


def spellings(value: str) -> set[str]:
    """A value as it is, and as it looks inside JSON or a URL."""
    in_json = json.dumps(value)[1:-1]
    forms = {value, in_json, json.dumps(in_json)[1:-1], in_json.replace("/", "\\/")}
    return forms | {code(value, safe="", errors="surrogatepass") for code in (quote, quote_plus)}


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()


@lru_cache(maxsize=4096)
def _kind(name: str) -> str:
    name = snake_case(name[-80:])
    if _HARMLESS.search(name):
        return ""
    if _SURE.search(name):
        return "sure"
    if not (likely := _LIKELY.search(name)):
        return ""
    return likely["key"] or likely["token"] or "likely"


def is_credential(name: str, value: str, in_prose: bool = False) -> bool:
    """`in_prose`, the word after "password:" may be the start of a sentence."""
    kind = _kind(name)
    if not kind or _NOTHING.fullmatch(value) or has_mask(value):
        return False
    if kind == "key":
        return len(value) >= _WHOLE_WORD_BELOW and " " not in value and bool(_RANDOM.search(value))
    is_a_word = value.isalpha() and len(value) < 10
    if kind == "sure":
        return not in_prose or (len(value) >= 3 and not is_a_word)
    is_one_run = len(value) >= 6 and (" " not in value or "=" in value)
    is_words = is_a_word or (kind == "likely" and re.fullmatch(r"[a-z_-]+|[A-Z_]+", value))
    return bool(_SCHEME.fullmatch(value)) or (is_one_run and not is_words)


def _pair(match: re.Match[str]) -> tuple[str, str] | None:
    name, value = match["name"], match["quoted"] or match["bare"]
    in_prose = not match["quoted"] and not match[0].endswith("=")
    if match[0].endswith(" is ") and value.replace("-", "").isalpha():
        return None
    return (name, value) if is_credential(name, value, in_prose) else None


def names_of(members: Mapping[Any, Any], outer: str) -> Iterator[tuple[Any, str]]:
    """Each key with the name that its value goes by, as in `{name: api_key, value: …}`."""
    label = next((members[key] for key in _LABELS[:4] if key in members), outer)
    # As in `api_keys: {stripe: …}`. Inside one `password`, only what looks like it counts.
    inherited = _kind(outer) == "sure" and (outer if outer.endswith("s") else _SUSPECT)
    for key in members:
        if key in ("value", "Value") and isinstance(label, str) and _kind(label):
            yield key, label
        elif inherited and key not in _LABELS and _kind(str(key)) != "sure":
            yield key, inherited
        else:
            yield key, str(key)


def _found_in(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    if depth > _DEEPEST or isinstance(value, bool | float | None):
        return
    if isinstance(value, str) and value[:1] in "{[" and (parsed := from_json(value)) is not None:
        value = parsed
    if isinstance(value, int):
        if _kind(name) == "sure" and value > 1:
            yield name, str(value)
    elif isinstance(value, str):
        if is_credential(name, value):
            yield name, value
            yield from ((name, scheme[1]) for scheme in [_SCHEME.fullmatch(value)] if scheme)
        for each, found in filter(None, map(_pair, _PAIR.finditer(value))):
            yield each, scheme[1] if (scheme := _SCHEME.fullmatch(found)) else found
    elif isinstance(value, Mapping):
        for key, inner in names_of(value, name):
            yield from _found_in(value[key], inner, depth + 1)
    elif isinstance(value, list | tuple):
        # A pair may be a name and its value, as a header is.
        is_pair = len(value) == 2 and isinstance(value[0], str) and not _kind(name)
        is_named = is_pair and _kind(value[0]) in ("sure", "likely")
        for at, item in enumerate(value):
            yield from _found_in(item, _SUSPECT if at and is_named else name, depth + 1)
    else:
        with suppress(ValueError, RecursionError):  # it refers to itself
            yield from _found_in(plain(value), name, depth + 1)


class Credentials:
    """Those of one conversation's tool calls, each with its mask.

    Two values of one name get two masks, `[secret]` and `[secret 2]`, so that a rule which compares
    calls reads a stored reply as it read the real one. A value that `is_open` is left alone.
    """

    def __init__(self, messages: Sequence[Message], is_open: Callable[[str], bool]) -> None:
        calls = [call for message in messages for call in message.tool_calls]
        results = [message.content for message in messages if message.role == "tool"]
        names: dict[str, set[str]] = {}
        for name, value in _found_in([[[c.arguments, c.result, c.error] for c in calls], results]):
            names.setdefault(value, set()).add(name)
        self.masks: dict[str, str] = {}
        last: dict[str, int] = {}
        for value in (value for value in names if not is_open(value)):
            number = 1 + max(last.get(name, 0) for name in names[value])
            last.update(dict.fromkeys(names[value], number))
            self.masks[value] = MASK if number == 1 else f"[secret {number}]"
        # A password such as "password", or a tool's name, is masked only where it is the value.
        words = {"secret", *(call.name for call in calls)}.union(*names.values())
        echoed = (v for v in self.masks if len(v) >= _SHORTEST_ECHO and v not in words)
        self._echoes = {form: self.masks[v] for v in echoed for form in sorted(spellings(v))}
        short = [form for form in self._echoes if len(form) < _WHOLE_WORD_BELOW]
        self._short = regex.compile(_ALONE, forms=short, cache_pattern=False) if short else None
        self._long = sorted(self._echoes.keys() - short, key=lambda form: (-len(form), form))

    def at(self, name: str, value: Any) -> str | None:
        """The mask for a value that stands under this name."""
        is_plain = isinstance(value, str | bytes | int) and not isinstance(value, bool)
        return self.masks.get(str(value)) if is_plain and _kind(name) else None

    def mask(self, text: str) -> str:
        for form in self._long:
            text = text.replace(form, self._echoes[form])
        if self._short:
            text = self._short.sub(lambda echo: self._echoes[echo[0]], text)
        for form in self._long:  # one that was cut short
            while len(form) > _START and (at := text.find(form[:_START])) >= 0:
                kept = takewhile(bool, map(str.__eq__, form, text[at : at + len(form)]))
                text = text[:at] + self._echoes[form] + text[at + sum(kept) :]
        for match in reversed([*_PAIR.finditer(text)]):
            group = "quoted" if match["quoted"] else "bare"
            if short := self.at(match["name"], match[group]):
                text = text[: match.start(group)] + short + text[match.end(group) :]
        return text
