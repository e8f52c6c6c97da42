"""Making a plugin from its settings: each keyword is read as its annotation says.

How each annotation is written in a config:

- `str`, `int`, `float`, `bool`, `Literal`, other types that pydantic reads: the value.
- `Path`: a path relative to the config. A default of `Path()` is the config's folder.
- `Callable`: `app.py:function`.
- `Model`, `Judge`: a name, or `{type: …}`.
- a dataclass, `Mapping`: nested keys.
- `Sequence`: a list, or one item.

Pydantic reads the values. The walk down to them is ours, since it needs each one's line and its
text as typed, makes plugins on the way, and serves `Search`, which starts without pydantic.
"""

from __future__ import annotations

import dataclasses
import inspect
import os
from collections import abc
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from pathlib import Path
from types import NoneType
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from fissure._config.bind.importing import Importer
from fissure._config.bind.setting import PlacedError, Setting, read_plain
from fissure._files.text import MEGABYTE, read_text
from fissure._plugins import Role, find_plugin, plugin_names
from fissure._types.endpoints import Limits, Model, Prompt
from fissure._types.errors import InputError, suggest
from fissure._types.rules import Judge
from fissure._types.settings import alternatives
from fissure._types.traits import is_model

Shape = Literal["endpoint", "function", "record", "mapping", "list", "any", "plain"]
REQUIRED = inspect.Parameter.empty
ANY_OTHER = "**"
_SAMPLES = {"base_url": "http://127.0.0.1:8000/v1", "call": "app.py:answer"}
_SECTIONS: dict[Any, Role] = {Model: "models", Judge: "judges"}
_METHODS = {"models": "complete", "judges": "judge"}
_LISTS = list, set, frozenset, abc.Sequence, abc.Collection, abc.Iterable
LIMIT_KEYS = frozenset(field.name for field in fields(Limits))


class Keyword(NamedTuple):
    annotation: Any
    default: Any


def keywords_of(factory: Callable[..., Any]) -> dict[str, Keyword]:
    """By name, with `ANY_OTHER` for a `**keywords` parameter."""
    try:
        annotated: Any = factory
        if isinstance(factory, type) and not dataclasses.is_dataclass(factory):
            annotated = inspect.getattr_static(factory, "__init__")
        hints = get_type_hints(annotated, include_extras=True)
    except NameError as error:
        raise InputError(f"the annotations of {factory!r} do not resolve: {error}.") from None
    keywords = {}
    for name, parameter in inspect.signature(factory).parameters.items():
        hint = hints.get(name, Any)
        hint = hint.type if isinstance(hint, dataclasses.InitVar) else hint
        if parameter.kind is parameter.VAR_KEYWORD:
            keywords[ANY_OTHER] = Keyword(hint, None)
        elif parameter.kind is not parameter.VAR_POSITIONAL and not name.startswith("_"):
            keywords[name] = Keyword(hint, parameter.default)
    return keywords


def shape_of(annotation: Any) -> Shape:
    """How a value of this type is read. `plain` ones are left to pydantic."""
    origin = get_origin(annotation) or annotation
    if annotation in (Any, object):
        return "any"
    if annotation in (Model, Judge):
        return "endpoint"
    if origin is abc.Callable:
        return "function"
    if dataclasses.is_dataclass(origin):
        return "record"
    if origin in (dict, abc.Mapping, abc.MutableMapping):
        return "mapping"
    is_open = origin is tuple and get_args(annotation)[1:] == (...,)
    return "list" if is_open or origin in _LISTS else "plain"


def item_of(annotation: Any) -> Any:
    """The type of a list's items, or of a mapping's values."""
    arguments = get_args(annotation) or (Any, Any)
    return arguments[1 if shape_of(annotation) == "mapping" else 0]


class Context:
    """What the plugins of one config share: its folder, its imports, its named models and judges.

    A named one is made on first use, and only once, so that its users share its limits. `made`
    keeps the keywords that each plugin was made with, by the plugin's `id`. `for_harness` says that
    someone else sends and scores the cases. `warnings` are about the files that were read.
    """

    def __init__(self, folder: Path, root: Setting, for_harness: bool) -> None:
        self.folder, self.for_harness = folder, for_harness
        self.importer = Importer(folder)
        self.made: dict[int, tuple[Any, dict[str, Any]]] = {}
        self.warnings: list[str] = []
        self._declared = {role: _by_name(root.get(role), role) for role in _METHODS}
        self._named: dict[tuple[Role, str], Any] = {}

    def code(self, setting: Setting) -> Any:
        """What `app.py:answer` names. An object from Python stands for itself."""
        if not isinstance(setting.raw, str):
            return setting.raw
        with setting.blamed():
            return self.importer.find(setting.text())

    def names(self, role: Role) -> list[str]:
        return list(self._declared[role])

    def named(self, role: Role, name: str) -> Any:
        """The model or judge that the config declares under this name."""
        declared = self._declared[role]
        if name not in declared:
            raise InputError(f"there is no `{name}` under `{role}`. {suggest(name, declared)}")
        if (role, name) not in self._named:
            self._named[role, name] = None
            try:
                self._named[role, name] = _endpoint(role, declared[name], self)
            except BaseException:
                del self._named[role, name]
                raise
        if self._named[role, name] is None:
            raise InputError(f"`{name}` refers to itself, directly or through others.")
        return self._named[role, name]


def _by_name(setting: Setting | None, role: str) -> dict[str, Setting]:
    if setting is None:
        return {}
    if hasattr(setting.raw, _METHODS[role]):
        return {"default": setting}
    if setting.is_mapping and isinstance(setting.raw.get("type"), str):
        raise setting.error(f"give each one a name:  {role}: {{default: {{type: ...}}}}")
    return setting.entries()


def build_plugin(role: Role, setting: Setting, context: Context) -> Any:
    """The plugin that a name describes, or a mapping of `type` and the plugin's keywords."""
    with setting.blamed():
        factory = find_plugin(role, type_of(setting, plugin_names(role)))
    return bind(factory, setting, context, others=["type"])


def build_own(code: Any, setting: Setting, context: Context, *, makes_it: bool) -> Any:
    """The user's plugin. Code that `makes_it` takes the entry's other keys, and an object none."""
    if makes_it:
        return bind(code, setting, context, others=["type", "call"])
    if setting.is_mapping:
        setting.allow_only(["type", "call"])
    return code


def _judge(setting: Setting, context: Context) -> Any:
    """An entry may also give just a `model`, a model's own type, or a judge's class or object."""
    of_a_model = find_plugin("judges", "model")
    if "model" in setting.raw and "type" not in setting.raw:
        return bind(of_a_model, setting, context)
    kind = type_of(setting, [*plugin_names("judges"), *plugin_names("models")])
    if kind in plugin_names("models"):
        factory = find_plugin("models", kind)
        own = judge_keywords(keywords_of(factory))
        model = bind(factory, setting, context, others=["type", *own])
        return bind(of_a_model, setting, context, others=setting.raw.keys() - own, model=model)
    call = setting.get("call") if kind == "python" else None
    if call and hasattr(code := context.code(call), "judge"):
        return build_own(code, setting, context, makes_it=isinstance(code, type))
    return build_plugin("judges", setting, context)


def type_of(setting: Setting, known: Collection[str]) -> str:
    """The `type` of an entry, which may be all that there is to it."""
    if setting.is_mapping and "type" not in setting.raw:
        near = [key for key in setting.raw if suggest(str(key).lower(), ["type"]).startswith("Did")]
        hint = f"Is `{near[0]}` meant to be that?" if near else f"Known: {', '.join(known)}."
        if not near and len(setting.raw) == 1:
            hint = f"In a list, only an entry's first key has a `-` before it. {hint}"
        raise setting.error(f"`type` is missing. {hint}")
    at = setting.child("type") if setting.is_mapping else setting
    name = at.text()
    if name not in known and (name := name.strip().lower()) not in known:
        raise at.error(f"unknown type `{name}`. {suggest(name, known)}")
    return name


def judge_keywords(model_keywords: Collection[str]) -> dict[str, Keyword]:
    """The keys that go to the judge, where one entry describes both it and its model."""
    return {
        key: keyword
        for key, keyword in keywords_of(find_plugin("judges", "model")).items()
        if key != "model" and not (key in LIMIT_KEYS and key in model_keywords)
    }


def read_keywords(
    keywords: Mapping[str, Keyword], setting: Setting, context: Context, others: Collection[str]
) -> dict[str, Any]:
    """The values that `setting` gives for `keywords`. The keys in `others` are someone else's."""
    entries = setting.entries() if setting.is_mapping else {}
    if entries and ANY_OTHER not in keywords:
        setting.allow_only({*keywords, *others})
    return {
        key: read((keywords.get(key) or keywords[ANY_OTHER]).annotation, entry, context)
        for key, entry in entries.items()
        if key not in others
    }


def bind(
    factory: Callable[..., Any],
    setting: Setting,
    context: Context,
    /,
    *,
    others: Collection[str] = (),
    **given: Any,
) -> Any:
    """Calls `factory` with the keywords in `setting`, and those `given`."""
    with setting.blamed():
        keywords = keywords_of(factory)
        values = {**read_keywords(keywords, setting, context, others), **given}
        for key, (annotation, default) in keywords.items():
            if key not in values and isinstance(default, Path) and default == Path():
                values[key] = context.folder
            if key in values or default is not REQUIRED:
                continue
            role = _SECTIONS[annotation] if shape_of(annotation) == "endpoint" else None
            if role is None or "default" not in context.names(role):
                hint = f" Give one here, or a `default` under `{role}`." if role else ""
                hint = hint or f" Add  {key}: {_SAMPLES.get(key, '...')}"
                raise setting.error(f"`{key}` is missing.{hint}")
            values[key] = context.named(role, "default")
        try:
            plugin = factory(**values)
        except InputError:
            raise
        except (ValueError, OSError) as error:  # how other people's plugins refuse a value
            raise InputError(str(error)) from error
    context.made[id(plugin)] = (plugin, values)
    return plugin


def read(annotation: Any, setting: Setting, context: Context) -> Any:
    """The value of `setting` as the type that `annotation` names."""
    options = alternatives(annotation)
    if setting.raw is None and NoneType in options:
        return None
    refusals: list[PlacedError] = []
    ranked = sorted((o for o in options if o is not NoneType), key=lambda o: -_fit(o, setting))
    for option in ranked:
        # A poorer fit would hide the real mistake, as "a list of one" can stand for anything.
        if refusals and _fit(option, setting) < 1:
            break
        try:
            return _read_one(option, setting, context)
        except PlacedError as error:
            refusals.append(error)
    raise refusals[0]


def _fit(option: Any, setting: Setting) -> int:
    """How well one side of a union suits the value as it was written."""
    shape, raw = shape_of(option), setting.raw
    if setting.is_mapping:
        return 2 * (shape in ("record", "mapping", "endpoint", "any"))
    if setting.is_list:
        return 2 * (shape in ("list", "any") or get_origin(option) is tuple)
    if get_origin(option) is Literal:
        return 4 if raw in get_args(option) else 1
    if option is str and isinstance(raw, float) and setting.is_sought:
        return 4 if setting.written not in (None, str(raw)) else 1  # 1.10 is not 1.1
    if type(raw) is option or (option is float and type(raw) is int):
        return 3
    if shape == "record":
        return 3 * isinstance(raw, get_origin(option) or option)
    if shape == "function":
        return 3 if callable(raw) else 1
    if option in (bool, int, float):
        return 1
    return 0 if shape in ("list", "mapping") else 2


def _prompt(setting: Setting, context: Context) -> str:
    if setting.is_mapping:
        with setting.blamed():
            path = bind(_file, setting, context)
            if not (text := read_text(path, limit=MEGABYTE).strip()):
                raise InputError(f"{path} is empty.")
        return text
    text = read_plain(str, setting)
    if os.path.isfile(context.folder / text.strip()):  # noqa: PTH113 - it may be too long
        raise setting.error(
            f"the model would be sent the name `{text.strip()}`. To send what that file holds, "
            f"write  {setting.keys[-1]}: {{path: {text.strip()}}}"
        )
    return str(text)


def _file(path: Path) -> Path:
    return path


def _read_one(annotation: Any, setting: Setting, context: Context) -> Any:
    shape, raw = shape_of(annotation), setting.raw
    origin = get_origin(annotation) or annotation
    if shape == "any":
        return setting.plain()
    if shape == "endpoint":
        return _endpoint(_SECTIONS[annotation], setting, context)
    if shape == "function":
        if not callable(function := context.code(setting)):
            found = type(function).__name__
            raise setting.error(f"this is a `{found}`. Name a function, as in  app.py:answer")
        return function
    if shape == "record":
        if isinstance(raw, origin):
            return raw
        setting.entries()
        return bind(origin, setting, context)
    if shape == "mapping":
        entries, item = setting.entries(), item_of(annotation)
        if get_args(annotation)[:1] == (int,):
            entries = {read_plain(int, Setting(key, e.keys)): e for key, e in entries.items()}
        return {key: read(item, entry, context) for key, entry in entries.items()}
    if shape == "list":
        items = [read(item_of(annotation), item, context) for item in setting.items()]
        return origin(items) if origin in (list, set, frozenset) else tuple(items)
    if annotation == Prompt:
        return _prompt(setting, context)
    if annotation is Path:
        name = raw if isinstance(raw, Path) else setting.text().replace("\\", "/")
        return context.folder / Path(name).expanduser()
    return read_plain(annotation, setting)


def _endpoint(role: Role, setting: Setting, context: Context) -> Any:
    if hasattr(setting.raw, _METHODS[role]):
        return setting.raw
    if setting.is_mapping:
        with setting.blamed():
            is_judge = role == "judges"
            return _judge(setting, context) if is_judge else build_plugin(role, setting, context)
    if role == "judges" and is_model(setting.raw):
        return find_plugin("judges", "model")(model=setting.raw)
    if not isinstance(setting.raw, str | int):
        raise setting.expected(f"a name under `{role}`, or {{type: ...}}")
    with setting.blamed():
        return context.named(role, setting.text())
