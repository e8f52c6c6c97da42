"""The exceptions, and the words that their messages share. An `InputError` gives exit status 2."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class FissureError(Exception):
    """The root of every error that fissure raises on purpose."""


class InputError(FissureError, ValueError):
    """A config, file or argument is wrong. The message says where, what, and what to do."""


class MissingExtra(InputError, ImportError):
    """A feature needs a package that the base install leaves out."""


class CallError(FissureError):
    """One call gave no usable reply.

    `retry` says that another attempt may work. `throttled` makes the endpoint's whole pool wait.
    `acted=False` says that the app certainly did nothing, so a resend is safe for any app.
    """

    # Set where the endpoint answered with a failing status, for which providers bill no tokens.
    refused = False
    # The tokens in and out, where an unusable reply told them.
    tokens = (0, 0)

    def __init__(
        self,
        message: str,
        *,
        retry: bool = False,
        retry_after: float | None = None,
        throttled: bool = False,
        acted: bool = True,
    ) -> None:
        super().__init__(message)
        self.retry = retry
        self.retry_after = retry_after
        self.throttled = throttled
        self.acted = acted


class StatusError(CallError):
    """A failing status, with the body that came with it."""

    refused = True
    status = 0
    body = ""


class Stop(FissureError):
    """Ends the run with everything saved. Plugins let it pass."""


class BudgetSpent(Stop):
    """A cap would be passed by the next call."""


class EndpointStopped(Stop):
    """An endpoint will not serve: no credit, a refused key, or nothing but errors."""


class StorageError(Stop):
    """The run file cannot be written."""


@contextmanager
def errors_at(place: object) -> Iterator[None]:
    """Puts `place`, as in "seeds.csv, line 3", before an `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional package, or says which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"This needs the package `{module.partition('.')[0]}` ({error}).\n"
            f"Install fissure with its `{extra}` extra:  pip install '.[{extra}]'  in a clone."
        ) from error


def require_version(what: object, version: object, newest: int) -> None:
    """Refuses a stored format that this release cannot read. `what` opens the message."""
    if isinstance(version, int | float) and version > newest:
        raise InputError(
            f"{what} was written by a newer fissure, in format version {version}. Upgrade fissure: "
            f"this one reads up to version {newest}."
        )
    if version not in range(1, newest + 1):
        raise InputError(f"{what} has version {version!r:.20}, which no fissure writes.")


def first_fault(error: ValidationError, skip: int = 0) -> str:
    """Where pydantic found its first fault, less `skip` outer keys, and what it is."""
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"][skip:]))
    return f"`{place}`: {first['msg']}." if place else f"{first['msg']}."


def cut_short(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def in_a_list(names: Iterable[str], joint: str, most: int) -> str:
    """As in "a, b or c", and "a, b or 3 more"."""
    listed = list(names)
    if len(listed) > most:
        listed[most:] = [f"{len(listed) - most} more"]
    return f"{', '.join(listed[:-1])} {joint} {listed[-1]}" if listed[1:] else "".join(listed)


def some(names: Iterable[str], most: int = 8) -> str:
    """The first few of `names`, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def require_known(lead: str, name: object, known: Collection[str]) -> None:
    """`lead` opens the message, as in "No severity"."""
    if name not in known:
        raise InputError(f"{lead} `{name}`. {suggest(str(name), known)}")


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of an "unknown name" message: the nearest known name, or all of them."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean `{nearest[0]}`?"
    return f"Known: {', '.join(names) or 'none'}."
