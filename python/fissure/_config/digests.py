"""What a plugin is, as plain data: for digests, and for the seed fields that it reads.

A run keeps a digest of each rule, and refuses to resume if one changed. It covers the rule's
settings, its judge's model and its Python function's source. It leaves out addresses, credentials,
limits, and code that the function calls.
"""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any

from fissure._config.bind.plugins import LIMIT_KEYS, Context
from fissure._files.text import read_bytes
from fissure._types.endpoints import Limits, UnsetShare, UnsetText
from fissure._types.job import Job
from fissure._types.records import hashed, short_digest
from fissure._types.rules import Rule
from fissure._types.secrets import is_secret
from fissure._types.traits import TargetTraits, is_built_in, is_model

# How an endpoint is reached may change between a run and its resume.
_CONNECTION = re.compile(r"(.*_)?(url|base|headers|proxy|tls|ca|cert|host|port|endpoint|device)")
_FIELD_IN_TEXT = re.compile(r"""\bfields(?:(?:\[|\.get\()["']([^"'\n]+)["']|\.(\w+)\b(?!\())""")
_DEEPEST = 24
# Stored digests leave these keys out, and hold the names of classes. Neither may ever change.
_LEFT_OUT = re.compile(
    r"(^|_)((api|access|secret|private|subscription|functions|app|auth)_?key|pass(word|wd|phrase)"
    r"|secret|token|authorization|auth|bearer|cookie|credentials?|signature)$"
)
_ASKED = ("model", "system", "params", "body", "form", "multipart", "query", "start")


def digest_of(rule: Rule, context: Context) -> str:
    definition = json.dumps(_define(rule, context, 0), sort_keys=True)
    return hashed(definition, 12)


def _is_left_out(key: str) -> bool:
    return bool(_LEFT_OUT.search(re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", key).lower()))


def target_digests(job: Job) -> dict[str, str]:
    """A digest of each setting that says what the app is asked, and under `code`, of its Python."""
    app = job.app

    def asked(value: Any, *keys: str) -> Any:
        if isinstance(value, Mapping):
            return sorted(
                (str(key), asked(item, *keys, str(key)))
                for key, item in value.items()
                if not is_secret(*keys, str(key)) and not (keys == ("params",) and _reaches(key))
            )
        if isinstance(value, list | tuple):
            return [asked(item, *keys) for item in value]
        if isinstance(value, str):
            return job.secrets.mask(value)
        if keys == ("start",):  # a request of its own
            return [asked(getattr(TargetTraits.of(value), key), key) for key in _ASKED[:-1]]
        return value if isinstance(value, int | float) else None

    settings = {key: getattr(app, key) for key in _ASKED}
    digests = {key: short_digest(asked(value, key)) for key, value in settings.items() if value}
    if app.toolbox:
        digests["tools"] = short_digest(app.toolbox.own)
    code = app.call or job.target
    bound = (code.args, code.keywords) if isinstance(code, partial) else ()
    while isinstance(code, partial):
        code = code.func
    if not is_built_in(code) and not isinstance(code, str | Path):
        code = code if inspect.isroutine(code) else type(code)
        file = Path(getattr(inspect.getmodule(code), "__file__", None) or "")
        whole = read_bytes(file).hex() if file.is_file() else ""
        name = getattr(code, "__qualname__", "")
        digests["code"] = short_digest((name, whole or _source(code), asked(bound)))
    return digests


def _reaches(key: object) -> bool:
    return key in LIMIT_KEYS or bool(_CONNECTION.fullmatch(str(key)))


def fields_named_by(plugins: object, context: Context) -> set[str]:
    """The seed fields under `when`, `fields` and `*_field` keys, in `{{seed.fields.x}}` and in
    code, as `fields["x"]`."""

    def names(value: Any, key: str) -> Iterator[str]:
        if isinstance(value, dict):
            for inner, item in value.items():
                yield from [inner] * (key in ("when", "fields"))
                yield from names(item, inner)
        elif isinstance(value, list):
            for item in value:
                yield from names(item, key)
        elif isinstance(value, str) and re.fullmatch(r"(\w+_)?fields?", key):
            yield value
        elif isinstance(value, str):
            yield from (quoted or bare for quoted, bare in _FIELD_IN_TEXT.findall(value))

    return set(names(_define(plugins, context, 0, whole=True), ""))


def _define(value: Any, context: Context, depth: int, *, whole: bool = False) -> Any:
    """Unless `whole`, credentials, addresses and limits are left out."""
    inner = partial(_define, context=context, depth=depth + 1, whole=whole)
    if isinstance(value, str | int | float | None):
        return value
    if depth > _DEEPEST:
        return None
    if isinstance(value, Mapping):
        return {
            str(key): inner(item)
            for key, item in value.items()
            if whole or not _is_left_out(str(key))
        }
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((inner(item) for item in value), key=str)
    if isinstance(value, Path):
        return blake2b(read_bytes(value)).hexdigest() if value.is_file() else value.name
    if isinstance(value, re.Pattern):
        return str(value.pattern)
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if inspect.isroutine(value) or isinstance(value, type):
        return _source(value)
    if isinstance(value, Rule):
        value = replace(value, text=value.stored_text)
    settings = _settings(value, context)
    if not whole and not isinstance(value, Rule):
        endpoint = isinstance(value, Limits) or is_model(value)
        settings = {
            key: item
            for key, item in settings.items()
            if not (key != "secret" and _is_left_out(key))
            and not _CONNECTION.fullmatch(key)
            and not (endpoint and key in LIMIT_KEYS)
        }
    return [_source(type(value)), {key: inner(item) for key, item in settings.items()}]


def _settings(plugin: Any, context: Context) -> Mapping[str, Any]:
    if id(plugin) in context.made:
        return context.made[id(plugin)][1]
    # A user's mutable object may hold counters and caches, which are no part of its definition.
    params = getattr(plugin, "__dataclass_params__", None)
    if not is_dataclass(plugin) or not (is_built_in(type(plugin)) or (params and params.frozen)):
        return {}
    given = ((f, getattr(plugin, f.name)) for f in fields(plugin) if f.init and f.compare)
    # Without defaults, so that a new option in a later release changes no digest.
    return {f.name: v for f, v in given if _kind(v) is not _kind(f.default) or v != f.default}


def _kind(value: object) -> type:
    return type(value).__mro__[isinstance(value, UnsetShare | UnsetText)]


def _source(code: Any) -> str:
    name = str(getattr(code, "__qualname__", ""))
    if is_built_in(code):
        return name
    try:
        return inspect.getsource(code).strip()
    except (OSError, TypeError):  # typed at a prompt, or compiled
        body = getattr(code, "__code__", None)
        if body is None:
            return name
        constants = [item for item in body.co_consts if isinstance(item, str | int | float | None)]
        return f"{name} {body.co_code.hex()} {body.co_names} {constants}"
