"""One value that a user gave, with its place, read as its annotation says and as they meant."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from fissure._files.structured import bare_scalar
from fissure._types.errors import InputError, first_fault, suggest
from fissure._types.secrets import Secrets, is_secret, known_secrets

REFERENCE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\})?")
# A rule looks for these values, so findings must show them, whatever they are called.
SHOWN_KEYS = ("value", "values", "secret")
YES_OR_NO = {"yes": True, "on": True, "no": False, "off": False}
_CURLY_QUOTED = re.compile(r"[“”„‘’].*[“”‘’]|[“„][^“”]*", re.DOTALL)
_WANTED = {int: "a whole number", float: "a number", bool: "true or false", str: "a text"}


def _substituted(text: str, secrets: Secrets, canaries: Collection[str]) -> str:
    """`text` with its variables filled in. Those with a credential's name join `secrets`."""

    def fill(match: re.Match[str]) -> str:
        name, default = match.groups()
        if match[0] == "$${":
            return "${"
        if name is None:
            raise InputError(
                "`${` starts a variable, as in ${NAME}. For the text itself, write $${"
            )
        value = os.environ.get(name)
        if not value and default is not None:
            return default
        if value is None:
            raise InputError(
                f"the environment variable {name} is not set. "
                f"Set it or, for the text itself, write $${{{name}}}."
            )
        if is_secret(name, in_config=True):
            value = value.strip()  # a key read from a file often brings its line end
            if name not in canaries:
                secrets.add(value, name)
        return value

    return REFERENCE.sub(fill, text)


class PlacedError(InputError):
    """An error that already says where it is."""


@dataclass(frozen=True, slots=True)
class Setting:
    """`raw` as it was parsed or passed. `written` is its text, if it was an unquoted scalar.

    Only a setting from a `file` reads the environment. `canaries` are the variables that rules look
    for, which are not masked even if their names look secret.
    """

    raw: Any
    keys: tuple[str | int, ...] = ()
    file: Path | None = None
    line: int = 1
    written: str | None = None
    canaries: frozenset[str] = frozenset()
    secrets: Secrets = field(default_factory=known_secrets)

    @property
    def place(self) -> str:
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.keys)
        parts = [f"{self.file}, line {self.line}" if self.file else "", path.removeprefix(".")]
        return ", ".join(filter(None, parts))

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.raw, Mapping)

    @property
    def is_list(self) -> bool:
        return isinstance(self.raw, list | tuple)

    @property
    def is_sought(self) -> bool:
        """Whether this is what a rule looks for."""
        own = self.keys[4:5] if self.keys[2:3] == ("rows",) else self.keys[1:3]
        return self.keys[:1] == ("rules",) and any(key in SHOWN_KEYS for key in own)

    def error(self, cause: str) -> PlacedError:
        return PlacedError(self.secrets.mask(f"{self.place}: {cause}" if self.place else cause))

    def expected(self, wanted: str) -> PlacedError:
        """Shows the value as it was typed, never as the environment filled it in."""
        if self.raw is None:
            return self.error(f"has no value. Give {wanted}, in quotes if it starts with #.")
        if self.is_mapping or self.is_list:
            found = "keys and values" if self.is_mapping else "a list"
            hint = " Put quotes around a text with brackets or `: `." * ("text" in wanted)
            return self.error(f"expected {wanted}, not {found}.{hint}")
        text = self.written or str(self.raw)
        hidden = is_secret(*self.keys) or "headers" in self.keys or len(text) > 40 or ":" in text
        return self.error(f"expected {wanted}." if hidden else f"expected {wanted}, not `{text}`.")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives an `InputError` raised inside this place, at the line of the key that it names."""
        try:
            yield
        except PlacedError:
            raise
        except InputError as error:
            cause = str(error).removeprefix(f"{self.keys[-1]}: " if self.keys else "")
            named = re.search(r"`(\w+)`", cause)
            line = self.at(named[1]).line if named else self.line
            raise replace(self, line=line).error(cause) from error.__cause__

    def child(self, key: Any) -> Setting:
        return replace(
            self,
            raw=self.raw[key],
            keys=(*self.keys, key),
            line=getattr(self.raw, "lines", {}).get(key, self.line),
            written=getattr(self.raw, "written", {}).get(key),
        )

    def get(self, key: str) -> Setting | None:
        """The value of `key`, unless it is absent or empty."""
        return None if self.raw.get(key) is None else self.child(key)

    def at(self, key: str) -> Setting:
        """Where to blame `key`: at its value, or here if it was not written."""
        return (self.is_mapping and self.get(key)) or self

    def entries(self) -> dict[str, Setting]:
        if not self.is_mapping:
            raise self.expected("keys and values")
        return {key: self.child(key) for key in self.raw}

    def items(self) -> list[Setting]:
        """A list's items. One value stands for a list of one."""
        return [self.child(at) for at in range(len(self.raw))] if self.is_list else [self]

    def allow_only(self, known: Collection[str]) -> None:
        for key, setting in self.entries().items():
            if key in known:
                continue
            at = replace(self, line=setting.line)
            if setting.written == "" and not suggest(key, known).startswith("Did"):
                # Not a key at all, but the rest of a value, which may be a secret.
                raise at.error(
                    "a key with no value. Put quotes around a text with commas, write numbers "
                    "without them, and put a space after each colon."
                )
            name = re.split(r"[:=]", str(key))[0]
            hint = suggest(name.lower(), known)
            above = list(self.raw)[: list(self.raw).index(key)]
            if bare := [each for each in above if self.raw[each] is None and each in known]:
                hint = f"If it belongs to `{bare[-1]}`, indent it by two more spaces. {hint}"
            raise at.error(f"unknown key `{name}`. {hint}")

    def text(self) -> str:
        """The value as a text, spelled as it was typed."""
        if not isinstance(self.raw, str | int | float):
            raise self.expected("a text")
        text = self.written or str(self.raw)
        if self.written and _CURLY_QUOTED.fullmatch(text):
            raise self.error('curly quotes are not YAML quotes. Use straight ones (").')
        if self.file:
            with self.blamed():
                text = _substituted(text, self.secrets, self.canaries)
        if self.is_sought:
            self.secrets.seek([text])
        elif self.keys[-2:] != ("tls", "key"):  # that is a path
            self.secrets.find_in(text, *self.keys)
        return text

    def plain(self) -> Any:
        """The value where any JSON will do."""
        if self.is_mapping:
            return {key: setting.plain() for key, setting in self.entries().items()}
        if self.is_list:
            return [setting.plain() for setting in self.items()]
        if not isinstance(self.raw, str):
            respelled = isinstance(self.raw, float) and self.written not in (None, str(self.raw))
            return self.written if respelled and self.is_sought else self.raw
        text = self.text()
        if self.written is None or self.is_sought:
            return text
        if (meant := YES_OR_NO.get(self.written.lower())) is not None:
            raise self.error(f'write {str(meant).lower()}, or "{text}" in quotes for the word.')
        whole_variable = REFERENCE.fullmatch(self.written) and not is_secret(*self.keys)
        return bare_scalar(text) if whole_variable and text else text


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
    return _validated(annotation, setting)


def _validated(annotation: Any, setting: Setting) -> Any:
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    value = setting.text() if isinstance(setting.raw, str) else setting.plain()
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
        raise setting.error(first_fault(error, skip=1)) from None
