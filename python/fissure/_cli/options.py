"""The options that several commands take, and the checks on them."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from fissure._types.endpoints import Unset
from fissure._types.errors import InputError
from fissure._types.job import Job

CAPS = ("--calls", "--tokens", "--dollars", "--seconds", "--findings")
# With no `--top`, a summary shows what fits on a screen.
SUMMARY = ("--json", "--top", "--verbose")
_FLAG, _NUMBER = {"action": "store_true"}, {"type": int, "metavar": "N"}
_MANY = {"action": "append", "default": []}
_SHARED: dict[str, dict[str, Any]] = {
    "config": {"type": Path, "metavar": "CONFIG"},
    "run": {"type": Path, "metavar": "RUN"},
    "--config": {"type": Path, "help": "the run's config, if it has moved"},
    "--against": {"type": Path, "metavar": "CONFIG"},
    "--out": {"type": Path, "metavar": "RUN", "help": "the run file (runs/TIME.fissure)"},
    "--overwrite": {**_FLAG, "help": "replace RUN if it exists"},
    "--by": {**_MANY, "metavar": "FIELD", "help": "slice by this seed field"},
    "--only": {**_MANY, "metavar": "ID"},
    "--json": {**_FLAG, "help": "print one JSON object; all else goes to standard error"},
    "--top": {**_NUMBER, "default": Unset(5), "help": "show N bugs in full"},
    "--verbose": {**_FLAG, "help": "show every bug, warning and table"},
    "--calls": {**_NUMBER, "help": "cap the whole run at N requests to the target"},
    "--tokens": {**_NUMBER, "help": "cap the whole run at N tokens"},
    "--dollars": {**_NUMBER, "type": float, "help": "cap the whole run at N dollars"},
    "--seconds": {**_NUMBER, "type": float, "help": "cap the whole run at N seconds"},
    "--findings": {**_NUMBER, "help": "cap the whole run at N findings"},
}


def add_shared(parser: ArgumentParser, *names: str, **changes: Any) -> None:
    for name in names:
        parser.add_argument(name, **_SHARED[name] | changes)


def whole_number(text: str, least: int = 0) -> int:
    """A `type` for an option."""
    if not text.strip().isdecimal() or int(text) < least:
        raise ArgumentTypeError(f"write a whole number, {least} or more, not {text!r}")
    return int(text)


def caps_of(args: Namespace) -> dict[str, Any]:
    return {flag[2:]: cap for flag in CAPS if (cap := getattr(args, flag[2:], None)) is not None}


def capped(job: Job, args: Namespace) -> Job:
    return replace(job, budget=replace(job.budget, **caps_of(args)))


def require_apart(out: Path | None, sources: Iterable[Path | None], what: str) -> None:
    """`what` says what each of the `sources` is to the command."""
    if out and out.exists() and any(s and s.exists() and out.samefile(s) for s in sources):
        raise InputError(f"--out would replace {out}, {what}. Give it another name.")


def require_new(out: Path, overwrite: bool) -> None:
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another name, or pass --overwrite.")
