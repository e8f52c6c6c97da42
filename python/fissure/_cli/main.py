"""Choosing a command, and turning whatever ends it into an exit status."""

from __future__ import annotations

import argparse
import errno
import importlib
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

from fissure._calls.threads import on_sigterm
from fissure._config.bind.importing import importing
from fissure._core import VERSION
from fissure._types.errors import FissureError, InputError
from fissure._types.secrets import Secrets, masking, redact

# A command's module is imported only when it is the one that runs.
COMMANDS = {
    "demo": "search a bundled bank assistant, offline",
    "init": "write a working config and seeds",
    "check": "prove the set-up with a few calls, and warn of weak spots",
    "run": "search the app for failures",
    "resume": "go on with a run after a stop or a crash",
    "report": "write a run as HTML, JSON, JUnit, CSV or Markdown",
    "view": "read runs in a browser, and triage their bugs",
    "dismiss": "say that a bug or a finding is not one",
    "export": "add a run's findings to a regression suite",
    "replay": "run a suite, with no search",
    "score": "apply the rules to a run or a chat log, with no target",
    "diff": "compare two runs: fixed, new, persisting, not retested",
    "fix": "propose and test an edit to the prompt, or write a brief for code",
    "seeds": "draw seeds from production logs",
    "judge": "audit, label, calibrate or train a judge",
    "mcp": "stand in for an MCP server, for an agent that spawns one or starts first",
    "skill": "print the page that tells a coding agent how to use fissure",
    "bench": "compare strategies and budgets",
}
_MODULES = {
    "view": "view.command",
    "resume": "run",
    "score": "run",
    "demo": "run",
    "diff": "report",
    "seeds": "init",
    "skill": "init",
}
_OUTPUT_ENDS = (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_STATUSES = (
    "exit status: 0 no findings, 1 findings, 2 bad config or input, 3 inconclusive, "
    "4 a fault in fissure, 130 interrupted"
)


def main(arguments: Sequence[str] | None = None) -> int:
    formatted = warnings.formatwarning
    warnings.formatwarning = lambda *warning, **more: _safe(formatted(*warning, **more))
    try:
        with masking(Secrets()), on_sigterm(signal.default_int_handler):
            return _status_of(sys.argv[1:] if arguments is None else list(arguments))
    finally:
        warnings.formatwarning = formatted


def _safe(text: str) -> str:
    """For what is printed with no console: errors, tracebacks and Python's warnings."""
    from fissure._reports.wording import shown

    return shown(redact(text))


def _complain(text: str) -> None:
    print(_safe(text), file=sys.stderr)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(_safe(message))


def _status_of(arguments: list[str]) -> int:
    try:
        status = _dispatch(arguments)
        sys.stdout.flush()
        return status
    except FissureError as error:
        _complain(f"fissure: {error}")
        return 2 if isinstance(error, InputError) else 3
    except KeyboardInterrupt:
        _complain("fissure: interrupted.")
        return 130
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _OUTPUT_ENDS:
            # Python would complain again on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if error.errno == errno.EPIPE:  # the reader has gone, as `head` does
                return 141
            with suppress(OSError):
                _complain(f"fissure: the output cannot be written: {error.strerror}.")
            return 3
        _complain(traceback.format_exc())
        _complain("fissure: this is a fault in fissure itself. Please report it.")
        return 4


def configure(name: str, parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], int]:
    """Gives `parser` the command's options, and returns what runs it."""
    module = vars(importlib.import_module(f"fissure._cli.{_MODULES.get(name, name)}"))
    module[f"configure_{name}"](parser)
    run: Callable[[argparse.Namespace], int] = module[f"{name}_command"]
    return run


def _dispatch(arguments: list[str]) -> int:
    parser = _Parser(
        prog="fissure",
        description="Search for the inputs that break your LLM application.",
        epilog=_STATUSES,
    )
    parser.add_argument("--version", action="version", version=f"fissure {VERSION}")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if arguments[:1] == [name]:
            run = configure(name, command)
            with importing():
                return run(parser.parse_args(arguments))
    parser.parse_args(arguments)
    parser.print_help(sys.stderr)
    return 2
