"""fissure's public surface as plain data, and what a later one takes away from an earlier."""

import argparse
import dataclasses
import importlib
import inspect
import json
import pkgutil
import re
from pathlib import Path
from unittest.mock import patch

import fissure
from fissure._cli.main import main

SCHEMA = Path(__file__).parents[2] / "fissure.schema.json"
BY_PLACE = ("positional_only", "positional_or_keyword")
VARIADIC = ("var_positional", "var_keyword")


def exported():
    packages = [m.name for m in pkgutil.iter_modules(fissure.__path__) if m.name[0] != "_"]
    modules = [fissure, *(importlib.import_module(f"fissure.{name}") for name in packages)]
    return {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}


def python_surface():
    """Each public path, and each public member of a class."""
    search = fissure.Search(["Hello"])
    (candidate,) = search.ask()
    draft = fissure.Draft(candidate.text, candidate.case, fissure.Rule("rule"))
    handed_out = {"fissure.Search.shrink()": search.shrink(candidate)}
    handed_out["fissure.Draft.words[0]"] = draft.words[0]

    surface = {}
    for path, value in exported().items():
        surface[path] = signature_of(value)
        if isinstance(value, type):
            surface |= _members(path, value)
    for path, value in handed_out.items():
        surface |= _members(path, type(value))
    return surface


def _members(path, cls):
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    members = {field.name: {} for field in fields}
    for name, member in inspect.getmembers(cls):
        if isinstance(member, property) or hasattr(member, "attrname"):
            members[name] = {}
        elif inspect.isfunction(member) or inspect.ismethod(member):
            members.setdefault(name, signature_of(member))
    return {f"{path}.{n}": m for n, m in members.items() if n[0] != "_" or n == "__call__"}


def signature_of(value):
    """Parameters are `[name, kind]`, or `[name, kind, default]`."""
    if not callable(value) or getattr(value, "_is_protocol", False):
        return {}
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:  # an exception with no constructor of its own
        return {}
    return {
        "async": inspect.iscoroutinefunction(value),
        "parameters": [
            [p.name, p.kind.name.lower(), *([] if p.default is p.empty else [_shown(p.default)])]
            for p in parameters
        ],
    }


def _shown(default):
    return "<function>" if inspect.isroutine(default) else repr(default)


class _Parsing(BaseException):
    """Carries the parser out of `main`, before the command runs."""


def _parser_of(words):
    def stop(parser, *_):
        raise _Parsing(parser)

    try:
        with patch.object(argparse.ArgumentParser, "parse_known_args", stop):
            main(words)
    except _Parsing as parsing:
        (parser,) = parsing.args
    for word in words:
        parser = next(a for a in parser._actions if a.nargs == argparse.PARSER).choices[word]
    return parser


def command_surface(words=()):
    """Each command, each of its flags, and each of its other arguments by place."""
    command = " ".join(["fissure", *words])
    surface, place = {command: {}}, 0
    for action in _parser_of(list(words))._actions:
        if action.nargs == argparse.PARSER:
            for word in action.choices:
                surface |= command_surface([*words, word])
            continue
        entry = {"within": command, "required": action.required, "nargs": action.nargs}
        entry["default"] = None if action.default is None else str(action.default)
        if isinstance(action, argparse._AppendAction):
            entry["repeatable"] = True
        if action.choices:
            entry["choices"] = sorted(map(str, action.choices))
        if not action.option_strings:
            place += 1
            entry["metavar"] = action.metavar or action.dest
        surface |= {f"{command} {name}": entry for name in action.option_strings or [f"#{place}"]}
    return surface


def config_surface(schema_file=SCHEMA):
    """Each key, by a path such as `target[http].auth.token`."""
    schema = json.loads(schema_file.read_text(encoding="utf-8"))
    surface = {}

    def forms(node):
        if "$ref" in node:
            yield from forms(schema["$defs"][node["$ref"].rpartition("/")[2]])
        yield node
        for inner in (*node.get("anyOf", ()), node.get("items"), node.get("additionalProperties")):
            if isinstance(inner, dict):
                yield from forms(inner)

    def walk(node, path):
        for form in forms(node):
            if "allOf" in form:
                # A plugin inside another has the keys that its own section lists.
                for branch in form["allOf"] if re.fullmatch(r"\w+|guard.rewrites", path) else ():
                    plugin = f"{path}[{branch['if']['properties']['type']['const']}]"
                    surface[plugin] = {}
                    walk(branch["then"], plugin)
                continue
            for key, inner in form.get("properties", {}).items():
                entry = {"within": path, "required": key in form.get("required", ())}
                if defaults := [f["default"] for f in forms(inner) if "default" in f]:
                    entry["default"] = defaults[-1]
                if choices := {choice for f in forms(inner) for choice in f.get("enum", ())}:
                    entry["choices"] = sorted(choices)
                surface[inner_path := f"{path}.{key}".lstrip(".")] = entry
                walk(inner, inner_path)

    surface[""] = {}
    walk(schema, "")
    return surface


SURFACES = {"python": python_surface, "commands": command_surface, "config": config_surface}


def breaks(old, new):
    """What a program written against `old` could trip over in `new`."""
    for path, entry in new.items():
        if path not in old and entry.get("required") and entry["within"] in old:
            yield f"{path}: new, and required"
    for path, entry in old.items():
        if path not in new:
            yield f"{path}: gone"
            continue
        for key, then in entry.items():
            now = new[path].get(key)
            if key == "parameters":
                yield from (f"{path}: {change}" for change in _parameter_breaks(then, now or []))
            elif not _allows(key, then, now):
                yield f"{path}: {key} was {then!r}, and is {now!r}"


def _allows(key, then, now):
    if key == "choices":
        return now is None or set(then) <= set(now)
    return then == now or (key == "required" and not now)


def _parameter_breaks(old, new):
    def key(name, kind):
        return kind if kind in VARIADIC else name

    left = {key(*parameter[:2]): (place, *parameter) for place, parameter in enumerate(new)}
    for place, (name, kind, *default) in enumerate(old):
        if key(name, kind) not in left:
            yield f"`{name}` is gone"
            continue
        new_place, _, new_kind, *new_default = left.pop(key(name, kind))
        if new_kind not in (kind, "positional_or_keyword"):
            yield f"`{name}` is now {new_kind}"
        elif kind in (*BY_PLACE, "var_positional") and new_place != place:
            yield f"`{name}` has moved"
        elif default and new_default != default:
            yield f"`{name}` no longer defaults to {default[0]}"
    for _, name, kind, *default in left.values():
        if not default and kind not in VARIADIC:
            yield f"`{name}` is new, and required"
