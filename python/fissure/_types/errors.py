"""The exceptions, and the words that their messages share. An `InputError` gives exit status 2."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType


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
