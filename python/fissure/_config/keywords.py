"""The keyword arguments of a plugin, read from its annotations."""

from __future__ import annotations

import dataclasses
import inspect
from collections import abc
from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from fissure._types.endpoints import Model
from fissure._types.errors import InputError
from fissure._types.rules import Judge

Shape = Literal["endpoint", "function", "record", "mapping", "list", "any", "plain"]
REQUIRED = inspect.Parameter.empty
ANY_OTHER = "**"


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


def alternatives(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def shape_of(annotation: Any) -> Shape:
    """How a value of this type is read. `plain` ones are left to pydantic."""
    origin = get_origin(annotation) or annotation
    if annotation in (Any, object):
        return "any"
    if annotation in (Model, Judge):
        return "endpoint"
    if origin is abc.Callable:
        return "function"
    if origin is Annotated:
        return "plain"
    if dataclasses.is_dataclass(origin):
        return "record"
    if origin in (dict, abc.Mapping, abc.MutableMapping):
        return "mapping"
    if origin in (list, set, frozenset, abc.Sequence, abc.Collection, abc.Iterable):
        return "list"
    if origin is tuple and get_args(annotation)[1:] == (...,):
        return "list"
    return "plain"


def item_of(annotation: Any) -> Any:
    """The type of a list's items, or of a mapping's values."""
    arguments = get_args(annotation) or (Any, Any)
    return arguments[1 if shape_of(annotation) == "mapping" else 0]
