"""What the commands that call the app share: their options, progress, and seeing a run through."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from fissure._cli.terminal import console, json_only
from fissure._reports.summary import print_summary
from fissure._reports.wording import clock, counted, shown
from fissure._run.runner import Progress, Run, Watcher
from fissure._types.endpoints import Unset

_SECONDS_A_LINE = 5
_NOTES_A_LINE = 3
_CAPS: dict[str, tuple[type, str]] = {
    "calls": (int, "requests to the target"),
    "tokens": (int, "tokens"),
    "dollars": (float, "dollars"),
    "seconds": (float, "seconds"),
    "findings": (int, "findings"),
}


class _Status:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._first: tuple[float, float] | None = None
        self._printed = time.monotonic()
        self._notes = 0

    def line(self, progress: Progress) -> str:
        # A resumed run starts part of the way along.
        now = time.monotonic()
        if not progress.calls:  # What comes before the first call says nothing of the pace.
            self._first = None
        started, share = self._first = self._first or (now, progress.share)
        parts = [
            f"{progress.calls:,}/{progress.cap:,} calls",
            *[counted(progress.bugs, "bug")] * (progress.doing != "replay"),
        ]
        if progress.errors:
            parts.append(counted(progress.errors, "error"))
        if progress.dollars is not None:
            parts.append(f"${progress.dollars:.2f}")
        if share < progress.share < 1:
            left = (now - started) * (1 - progress.share) / (progress.share - share)
            parts.append(f"{clock(left)} left")
        return f"{', '.join(parts)} ({progress.doing})"

    def due(self, progress: Progress) -> bool:
        """Prints a few of the notes, and says whether it is time for a plain line."""
        for note in progress.notes[: max(0, _NOTES_A_LINE - self._notes)]:
            self._console.print(shown(note)[:300], style="yellow", soft_wrap=True)
        self._notes += len(progress.notes)
        if time.monotonic() - self._printed < _SECONDS_A_LINE:
            return False
        self._printed, self._notes = time.monotonic(), 0
        return True


@contextmanager
def watching(console: Console) -> Iterator[Watcher]:
    status = _Status(console)
    if not console.is_terminal or console.is_dumb_terminal:
        printed: list[tuple[int, str]] = []

        def print_line(progress: Progress) -> None:
            line, state = status.line(progress), (progress.calls, progress.doing)
            # A slow call must not fill a log with lines that say the same.
            if (status.due(progress) or not printed) and state not in printed:
                console.print(line, soft_wrap=True)
                printed[:] = [state]

        yield print_line
        return
    with Live(console=console, transient=True, auto_refresh=False) as live:

        def draw(progress: Progress) -> None:
            status.due(progress)
            row = Table.grid(padding=(0, 2))
            row.add_row(ProgressBar(1.0, progress.share, width=20), status.line(progress))
            live.update(row, refresh=True)

        yield draw


def add_output_options(parser: argparse.ArgumentParser, summary: bool = False) -> None:
    """With no `--top`, a `summary` shows what fits on a screen."""
    add = parser.add_argument
    add(
        "--json", action="store_true", help="print one JSON object; all else goes to standard error"
    )
    add("--top", type=int, default=Unset(5), metavar="N", help="show N bugs in full")
    if summary:
        add("--verbose", action="store_true", help="show every bug, warning and table")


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
        top = None if isinstance(args.top, Unset) else max(args.top, 0)
        earlier = vars(args).get("earlier")
        print_summary(console(stderr=args.json), result, top, args.verbose, earlier)
        emit(result.summary())
    return result.exit_status
