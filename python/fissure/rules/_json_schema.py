"""The reply is JSON of a given shape."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import regex

from fissure._types.errors import InputError
from fissure._types.records import plain
from fissure._types.rules import Verdict
from fissure.rules._parts import Reading, Reads
from fissure.rules._signals import failed, passed, unscored
from fissure.rules._values import unfenced

_PATTERN_SECONDS = 0.5
_MOST_ERRORS = 20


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
        self._validator = _validator(
            _loaded(Path(schema)) if isinstance(schema, str | Path) else schema
        )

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
        try:
            found = (error for item in items for error in self._validator.iter_errors(item))
            errors = list(islice(found, _MOST_ERRORS))
        except TimeoutError:
            return unscored(f"A pattern in the schema took over {_PATTERN_SECONDS} s.")
        if not errors:
            return passed()
        worst = best_match(errors)
        message = worst.message if len(worst.message) <= 160 else f"…{worst.message[-160:]}"
        reason = f"{reading.subject} breaks the schema at {worst.json_path}: {message}."
        return failed(reason, 1 / (1 + len(errors)))


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


def _loaded(path: Path) -> Any:
    import yaml

    try:
        content = path.read_bytes()
        return json.loads(content) if path.suffix == ".json" else yaml.safe_load(content) or ()
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path}: cannot read the schema: {error}") from None


def _validator(schema: Any) -> Any:
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012, specification_with

    def pattern(validator: Any, wanted: str, instance: Any, _: Any) -> Iterator[Exception]:
        if isinstance(instance, str) and not regex.search(
            wanted, instance, timeout=_PATTERN_SECONDS
        ):
            yield jsonschema.ValidationError(f"{instance!r} does not match {wanted!r}")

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
    try:
        draft.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise InputError(f"`schema` is wrong at {error.json_path}: {error.message}") from None
    # Left in, `$schema` would bring back the stock `pattern` wherever the root refers to itself.
    root = specification_with(schema.pop("$schema", ""), DRAFT202012).create_resource(schema)
    # An empty registry retrieves nothing, where jsonschema's default one downloads.
    registry: Any = Registry()
    require_local_references(root, registry.resolver_with_root(root))
    timed = jsonschema.validators.extend(draft, {"pattern": pattern})  # type: ignore[no-untyped-call]
    return timed(schema, registry=registry, format_checker=draft.FORMAT_CHECKER)
