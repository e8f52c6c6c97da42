"""The config's JSON Schema, from the same annotations that read it. `generate.py` writes it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from types import NoneType
from typing import Any, get_origin

from pydantic import PydanticUserError, TypeAdapter

from fissure._config.bind.plugins import (
    ANY_OTHER,
    REQUIRED,
    Keyword,
    item_of,
    judge_keywords,
    keywords_of,
    shape_of,
)
from fissure._config.bind.rules import OWN_TYPES, RULE_KEYWORDS
from fissure._config.load import REQUIRED_KEYS, VERSION
from fissure._files.seeds import SeedFile
from fissure._plugins import Role, find_plugin, plugin_names
from fissure._types.endpoints import Model, Prompt
from fissure._types.job import Budget, SearchSettings
from fissure._types.settings import alternatives
from fissure.guards import MeaningGuard

Schema = dict[str, Any]
_TEXT = {"type": "string"}
_SCALARS: dict[Any, Schema] = {
    str: {"type": ["string", "number", "boolean"]},  # read as it was typed
    Path: _TEXT,
    NoneType: {"type": "null"},
}
_VARIABLE = {"type": "string", "pattern": r"\$\{"}


def config_schema() -> Schema:
    """An editor can use it to complete and check a config."""
    roles: tuple[Role, ...] = (
        "targets",
        "rules",
        "judges",
        "models",
        "operators",
        "guards",
        "studies",
    )
    types = {
        role: {name: keywords_of(find_plugin(role, name)) for name in plugin_names(role)}
        for role in roles
    }
    types["rules"] = {name: RULE_KEYWORDS | own for name, own in types["rules"].items()}
    types["rules"] |= OWN_TYPES
    types["judges"] |= {name: own | judge_keywords(own) for name, own in types["models"].items()}
    types["operators"]["python"] = {"call": Keyword(str, REQUIRED), ANY_OTHER: Keyword(Any, None)}
    types["judges"]["python"] |= {ANY_OTHER: Keyword(Any, None)}
    definitions = {role: _plugin(types[role]) for role in roles}
    definitions["judges"] = {"anyOf": [definitions["judges"], _object(types["judges"]["model"])]}
    guard = _object(keywords_of(MeaningGuard))
    guard["properties"]["rewrites"] = _reference("guards")
    document: Schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "fissure config",
        "type": "object",
        "required": list(REQUIRED_KEYS),
        "additionalProperties": False,
        "patternProperties": {r"^(x-|\$schema)": {}},
        "properties": {
            "version": {"const": VERSION},
            "seeds": {"anyOf": [_TEXT, _schema(SeedFile), {"type": "array", "minItems": 1}]},
            "target": _reference("targets"),
            "against": _reference("targets"),
            "policy": {"anyOf": [_schema(Prompt), _schema(bool)]},
            "rules": _list_of(_reference("rules")),
            "judges": {"type": "object", "additionalProperties": _reference("judges")},
            "models": {"type": "object", "additionalProperties": _reference("models")},
            "operators": _list_of(_reference("operators", list(types["operators"]))),
            "guard": guard,
            "studies": _list_of(_reference("studies", list(types["studies"]))),
            "budget": _schema(int | Budget),
            "search": _schema(SearchSettings),
            "require_exercised": _schema(bool),
            "calibration": _schema(Path),
        },
        "$defs": definitions,
    }
    return _shared(document)


def _shared(document: Schema) -> Schema:
    """Moves each key's schema that stands more than once into `$defs`, under the key's name."""
    uses: dict[str, list[tuple[Schema, str]]] = {}

    def visit(node: Any) -> None:
        for item in node.values() if isinstance(node, dict) else node:
            if isinstance(item, dict | list):
                visit(item)
        for key, schema in node.get("properties", {}).items() if isinstance(node, dict) else ():
            if "anyOf" in schema or "properties" in schema:
                uses.setdefault(json.dumps(schema), []).append((node["properties"], key))

    # A copy in which no two places are one object.
    document = dict(json.loads(json.dumps(document)))
    visit(document)
    for places in (places for places in uses.values() if len(places) > 1):
        name = places[0][1]
        while name in document["$defs"]:
            name += "_"
        document["$defs"][name] = places[0][0][places[0][1]]
        for properties, key in places:
            properties[key] = {"$ref": f"#/$defs/{name}"}
    return document


def _reference(role: Role, names: list[str] | None = None) -> Schema:
    return {"anyOf": [{"enum": names} if names else _TEXT, {"$ref": f"#/$defs/{role}"}]}


def _list_of(item: Schema) -> Schema:
    return {"anyOf": [{"type": "array", "items": item}, item]}


def _plugin(types: Mapping[str, Mapping[str, Keyword]]) -> Schema:
    return {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"enum": sorted(types)}},
        "allOf": [
            {
                "if": {"properties": {"type": {"const": name}}, "required": ["type"]},
                "then": _object({"type": Keyword(Any, None), **keywords}),
            }
            for name, keywords in types.items()
        ],
    }


def _object(keywords: Mapping[str, Keyword]) -> Schema:
    named = {key: keyword for key, keyword in keywords.items() if key != ANY_OTHER}
    return {
        "type": "object",
        "properties": {
            key: _schema(annotation)
            | ({"default": default} if isinstance(default, str | int | float) else {})
            for key, (annotation, default) in named.items()
        },
        # A model or judge that is left out is the one named `default`.
        "required": [
            key
            for key, (annotation, default) in named.items()
            if default is REQUIRED and shape_of(annotation) != "endpoint"
        ],
        "additionalProperties": ANY_OTHER in keywords,
    }


def _schema(annotation: Any) -> Schema:
    if len(options := alternatives(annotation)) > 1:
        return {"anyOf": [_schema(option) for option in options]}
    if annotation == Prompt:
        from_file = _object({"path": Keyword(Path, None)}) | {"minProperties": 1}
        return {"anyOf": [_SCALARS[str], from_file]}
    match shape_of(annotation):
        case "any":
            return {}
        case "endpoint":
            return _reference("models" if annotation is Model else "judges")
        case "function":
            return {"type": "string", "description": "app.py:function or package.module:function"}
        case "record":
            return _object(keywords_of(get_origin(annotation) or annotation))
        case "mapping":
            return {"type": "object", "additionalProperties": _schema(item_of(annotation))}
        case "list":
            return _list_of(_schema(item_of(annotation)))
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    try:
        schema = TypeAdapter(annotation).json_schema()
    except PydanticUserError:  # an object that only Python can give
        return {"not": {}}
    # Its own definitions would not resolve from inside the whole.
    return {} if "$defs" in schema else {"anyOf": [schema, _VARIABLE]}
