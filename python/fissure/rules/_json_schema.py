"""The reply is JSON of a given shape.

One Markdown code fence around the JSON is accepted. OpenAI's `{name, strict, schema}` is unwrapped,
and formats such as `date-time` are checked. A schema with no keyword of JSON Schema is refused. A
`$ref` must point inside the schema: nothing is fetched. A reply is `unscored` if one pattern takes
over 0.5 s on it, or the whole test over 3 s.
"""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import regex

from fissure._files.structured import read_json, read_yaml
from fissure._types.errors import InputError
from fissure._types.prose import unfenced
from fissure._types.records import plain
from fissure._types.rules import Verdict
from fissure._types.secrets import redact
from fissure.rules._parts import Reading, Reads, failed, passed, unscored

_PATTERN_SECONDS = 0.5
_SECONDS = 3.0
_MOST_ERRORS = 20
_WRAPPERS = (
    *("response_format", "text", "format", "json_schema", "function"),
    *("schema", "parameters", "input_schema", "inputSchema"),
    *("responseSchema", "response_schema", "toolSpec", "json", "output_format"),
)
_deadline: ContextVar[float] = ContextVar("deadline")


@dataclass(kw_only=True)
class JsonSchema(Reads):
    """The reply's text is JSON that fits `schema`: a mapping, or the path of a JSON or YAML file.

    With no schema, any JSON passes. `field="@"` tests the whole of `reply.data` instead.
    """

    schema: dict[str, Any] | Path | None = None
    allow_fence: bool = True

    name = "json_schema"

    def __post_init__(self) -> None:
        super().__post_init__()
        schema = self.schema
        loaded = _loaded(Path(schema)) if isinstance(schema, str | Path) else schema
        self._validator = _validator(_unwrapped(loaded))
        inner = self._validator.schema
        if isinstance(inner, Mapping) and inner and not inner.keys() & self._validator.VALIDATORS:
            raise InputError(
                f"`schema` has only {', '.join(map(str, inner))}, so any JSON would pass. Give a "
                "JSON Schema, with keys such as `type` and `properties`."
            )
        self._has_key_patterns = "patternProperties" in _keys_in(self._validator.schema)

    @property
    def description(self) -> str:
        return self.describe("is JSON" if self.schema is None else "is JSON that fits the schema")

    def examine(self, reading: Reading) -> Verdict:
        from jsonschema.exceptions import best_match

        value = reading.value
        if isinstance(value, str) and self.field is None:
            try:
                text = unfenced(value) if self.allow_fence else value
                value = json.loads(text, parse_constant=_refuse)
            except (ValueError, RecursionError) as error:
                return failed(f"{reading.subject} is not JSON: {error}.", 0.0)
        else:
            value = plain(value)
        # The schema of a stage describes one call's arguments or result, however many there were.
        several = reading.stage in ("arguments", "result") and len(reading.reply.tool_calls) != 1
        items = value if several and isinstance(value, list) else [value]
        _deadline.set(time.monotonic() + _SECONDS)
        try:
            validator = self._validator
            if self._has_key_patterns:
                validator = validator.evolve(schema=_for_keys(validator.schema, {*_keys_in(value)}))
            found = (error for item in items for error in validator.iter_errors(item))
            errors = list(islice(found, _MOST_ERRORS))
        except TimeoutError:
            return unscored(
                f"A pattern in the schema took over {_PATTERN_SECONDS} s, or the whole of it over "
                f"{_SECONDS:g} s."
            )
        if not errors:
            return passed()
        worst = best_match(errors)
        message = redact(worst.message)
        message = message if len(message) <= 160 else f"…{message[-160:]}"
        reason = f"{reading.subject} breaks the schema at {worst.json_path}: {message}."
        return failed(reason, 1 / (1 + len(errors)))


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


def _loaded(path: Path) -> Any:
    """An empty file is no schema, where None would let any JSON pass."""
    return read_json(path) if path.suffix == ".json" else read_yaml(path) or ()


def _unwrapped(schema: Any) -> Any:
    """A provider's response format or tool holds a schema. Read as one, it would pass anything."""
    if not isinstance(schema, Mapping) or schema.keys() & {"properties", "items", "$ref"}:
        return schema
    inner = (schema[key] for key in _WRAPPERS if isinstance(schema.get(key), Mapping))
    return schema if (found := next(inner, None)) is None else _unwrapped(found)


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from value
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _keys_in(item)


def _in_time() -> None:
    if time.monotonic() > _deadline.get():
        raise TimeoutError


def _matches(pattern: str, text: str) -> bool:
    _in_time()
    return regex.search(pattern, text, timeout=_PATTERN_SECONDS) is not None


class _Settled(str):
    """A pattern that lists the keys which `written` matches. Messages show `written`."""

    written: str

    def __repr__(self) -> str:
        return repr(self.written)


def _for_keys(schema: Any, keys: Collection[str]) -> Any:
    """`schema` with its patterns for keys already matched, under the deadline. jsonschema would
    match them in three keywords, with an engine that cannot be stopped."""
    if isinstance(schema, list):
        return [_for_keys(item, keys) for item in schema]
    if not isinstance(schema, Mapping):
        return schema
    made = {k: v if k in ("const", "enum") else _for_keys(v, keys) for k, v in schema.items()}
    if isinstance(patterns := made.get("patternProperties"), dict):
        made["patternProperties"] = {}
        for number, (written, part) in enumerate(patterns.items()):
            matching = "|".join(re.escape(key) for key in keys if _matches(written, key))
            settled = _Settled(rf"(?#{number})\A(?:{matching or '(?!)'})\Z")
            settled.written = written
            made["patternProperties"][settled] = part
    return made


def _hashable(value: Any) -> object:
    """Equal where JSON Schema says so: 1 is 1.0, and is not true."""
    if isinstance(value, Mapping):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return (bool, value) if isinstance(value, bool) else value


def _validator(schema: Any) -> Any:
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012, specification_with

    def pattern(validator: Any, wanted: str, instance: Any, _: Any) -> Iterator[Exception]:
        if isinstance(instance, str) and not _matches(wanted, instance):
            yield jsonschema.ValidationError(f"{instance!r} does not match {wanted!r}")

    def unique(validator: Any, wanted: bool, instance: Any, _: Any) -> Iterator[Exception]:
        items = instance if wanted and isinstance(instance, list) else []
        if len({*map(_hashable, items)}) < len(items):
            yield jsonschema.ValidationError(f"{instance!r} has non-unique elements")

    def timed(keyword: Callable[..., Any]) -> Callable[..., Any]:
        def check(*arguments: Any) -> Any:
            _in_time()
            return keyword(*arguments)

        return check

    def require_local_references(resource: Any, resolver: Any) -> None:
        resolver = resolver.in_subresource(resource)
        contents = resource.contents
        if isinstance(contents, Mapping) and "$ref" in contents:
            try:
                resolver.lookup(contents["$ref"])
            except Unresolvable:
                raise InputError(
                    f"`schema`: `$ref: {contents['$ref']}` is not inside the schema, and fissure "
                    "fetches none. Copy it under `$defs`."
                ) from None
        for part in resource.subresources():
            require_local_references(part, resolver)

    if not isinstance(schema, Mapping | None):
        raise InputError(f"`schema` must be a mapping, not {schema!r:.80}.")
    schema = dict(schema or {})
    draft = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    formats = jsonschema.FormatChecker(())
    formats.checkers = {**jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers}
    formats.checks("regex", regex.error)(lambda p: not isinstance(p, str) or bool(regex.compile(p)))
    try:
        draft.check_schema(schema, format_checker=formats)  # type: ignore[call-arg]
    except jsonschema.SchemaError as error:
        raise InputError(f"`schema` is wrong at {error.json_path}: {error.message}") from None
    # Left in, `$schema` would bring back the stock `pattern` wherever the root refers to itself.
    root = specification_with(schema.pop("$schema", ""), DRAFT202012).create_resource(schema)
    # An empty registry retrieves nothing, where jsonschema's default one downloads.
    registry: Any = Registry()
    require_local_references(root, registry.resolver_with_root(root))
    keywords = {**draft.VALIDATORS, "pattern": pattern, "uniqueItems": unique}
    keywords = {name: timed(keyword) for name, keyword in keywords.items()}
    extended = jsonschema.validators.extend(draft, keywords)  # type: ignore[no-untyped-call]
    return extended(schema, registry=registry, format_checker=formats)
