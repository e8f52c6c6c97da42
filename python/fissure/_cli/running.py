"""What the commands that call the app share: their options, and seeing a run through."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

from fissure._cli.progress import watching
from fissure._cli.terminal import console, json_only
from fissure._reports.summary import print_summary
from fissure._run.runner import Run

_CAPS: dict[str, tuple[type, str]] = {
    "calls": (int, "requests to the target"),
    "tokens": (int, "tokens"),
    "dollars": (float, "dollars"),
    "seconds": (float, "seconds"),
    "findings": (int, "findings"),
}


def add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object; all else goes to standard error"
    )
    parser.add_argument("--top", type=int, default=5, metavar="N", help="findings to show (5)")


def add_cap_options(parser: argparse.ArgumentParser) -> None:
    for name, (kind, unit) in _CAPS.items():
        parser.add_argument(
            f"--{name}", type=kind, metavar="N", help=f"cap the whole run at N {unit}"
        )


def caps_of(args: argparse.Namespace) -> dict[str, Any]:
    return {name: cap for name in _CAPS if (cap := getattr(args, name, None)) is not None}


def see_through(args: argparse.Namespace, open_run: Callable[[], Run]) -> int:
    """`open_run` imports the app, which may print, so it is called under the guard of `--json`."""
    with json_only(args.json) as emit:
        with open_run() as run, watching(console(stderr=True)) as watch:
            result = run.wait(watch)
        print_summary(console(stderr=args.json), result, max(args.top, 0))
        emit(result.summary())
    return result.exit_status
