"""Texts, numbers and other plain values, read as the annotation says and as the user meant."""

from __future__ import annotations

from typing import Any, Literal, get_args, get_origin

from fissure._config.settings import Setting
from fissure._types.errors import suggest

_WANTED = {int: "a whole number", float: "a number", bool: "true or false", str: "a text"}


def read_plain(annotation: Any, setting: Setting) -> Any:
    raw = setting.raw
    if annotation is str:
        return setting.text()
    if get_origin(annotation) is Literal:
        choices = {str(choice).lower(): choice for choice in get_args(annotation)}
        text = setting.text()
        if text.lower() not in choices:
            refusal = setting.expected(f"one of {', '.join(choices)}")
            hint = suggest(text, choices)
            raise type(refusal)(f"{refusal} {hint}") if hint.startswith("Did") else refusal
        return text if text in get_args(annotation) else choices[text.lower()]
    if annotation in (int, float) and isinstance(raw, bool):
        raise setting.expected(_WANTED[annotation])
    if annotation is int and isinstance(raw, float) and "." in (setting.written or ""):
        raise setting.expected("a whole number with no separators")  # 2.000 may be two thousand
    if type(raw) is annotation and annotation is not float:
        return raw
    return _validated(
        annotation, setting.text() if isinstance(raw, str) else setting.plain(), setting
    )


def _validated(annotation: Any, value: Any, setting: Setting) -> Any:
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    if getattr(annotation, "_is_protocol", False):
        if isinstance(value, str | int | float | list | dict | None):
            raise setting.error(f"a {annotation.__name__} can be given only from Python.")
        return value
    # The wrapper lets one configuration apply to every type, pydantic's own models included.
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    try:
        return TypeAdapter(list[annotation], config=config).validate_python([value])[0]
    except ValidationError as error:
        if annotation in (int, float, bool):
            raise setting.expected(_WANTED[annotation]) from None
        first = error.errors()[0]
        inner = "".join(f"`{key}`: " for key in first["loc"][1:])
        raise setting.error(f"{inner}{first['msg']}.") from None
