"""Printing. Text from users and models stays text: no markup or escape gets through."""

from __future__ import annotations

import atexit
import io
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rich.console import Console, ConsoleOptions, ConsoleRenderable, RenderHook, RenderResult
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from fissure._reports.wording import clock, counted, shown
from fissure._types.records import strict_json

if TYPE_CHECKING:
    from fissure._run.runner import Progress, Watcher

_SECONDS_A_LINE, _NOTES_A_LINE = 5, 3


def console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal and "COLUMNS" not in os.environ:
        made.width = 120
    made.push_render_hook(_Escaping())
    return made


def say(text: str, style: str = "", *, stderr: bool = False) -> None:
    console(stderr).print(Text(shown(text), style), soft_wrap=True)


def warn(warnings: Iterable[str], *, stderr: bool = False) -> None:
    for warning in warnings:
        say(f"Warning: {warning}", "yellow", stderr=stderr)


class _Escaping(RenderHook):
    """Everything that a console prints passes here, whoever forgot to call `shown`."""

    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        return [_Escaped(each) for each in renderables]


@dataclass(frozen=True, slots=True)
class _Escaped:
    inner: ConsoleRenderable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        segments = [*console.render(self.inner, options)]
        if not (console.is_terminal or isinstance(self.inner, Text)):
            # Tables fill their lines with spaces, which a log or a diff would keep.
            lines = "".join(segment.text for segment in segments).split("\n")
            segments = [Segment("\n".join(line.rstrip(" ") for line in lines))]
        for each in segments:
            yield each if each.control else Segment(shown(each.text), each.style)


@contextmanager
def json_only(wanted: bool) -> Iterator[Callable[[Any], None]]:
    """Keeps standard output for one JSON object, which the yielded function takes.

    Meanwhile, whatever the app prints, from Python or from C, goes to standard error.
    """
    if not wanted:
        yield lambda _: None
        return
    values: list[Any] = []
    sys.stdout.flush()
    real = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield values.append
    finally:
        sys.stdout.flush()
        os.dup2(real, 1)
        os.close(real)
    for value in values:
        print(strict_json(value), flush=True)
    # The app may print again on the way out, from its exit handlers or from C's buffers.
    atexit.register(_divert_output)


def _divert_output() -> None:
    with suppress(OSError, ValueError):
        sys.stdout.flush()
        os.dup2(2, 1)


@contextmanager
def watching() -> Iterator[Watcher]:
    """Shows a run's progress on standard error: as a bar on a terminal, or else in plain lines."""
    screen = console(stderr=True)
    is_live = screen.is_terminal and not screen.is_dumb_terminal
    live = Live(console=screen, transient=True, auto_refresh=False) if is_live else None
    with live or nullcontext():
        yield _Status(screen, live).show


@dataclass
class _Status:
    """`first` is the time and the share at the start, which a resumed run makes part way along.
    `said` is the state that the last plain line gave."""

    screen: Console
    live: Live | None
    first: tuple[float, float] | None = None
    said: tuple[int, str] | None = None
    since: float = field(default_factory=time.monotonic)
    notes: int = 0

    def show(self, progress: Progress) -> None:
        for note in progress.notes[: max(0, _NOTES_A_LINE - self.notes)]:
            self.screen.print(shown(note)[:300], style="yellow", soft_wrap=True)
        self.notes += len(progress.notes)
        if is_due := time.monotonic() - self.since >= _SECONDS_A_LINE:
            self.since, self.notes = time.monotonic(), 0
        line, state = self._line(progress), (progress.calls, progress.doing)
        if self.live:
            row = Table.grid(padding=(0, 2))
            row.add_row(ProgressBar(1.0, progress.share, width=20), line)
            self.live.update(row, refresh=True)
        elif (is_due or not self.said) and state != self.said:  # a slow call must not fill a log
            self.screen.print(line, soft_wrap=True)
            self.said = state

    def _line(self, progress: Progress) -> str:
        now = time.monotonic()
        # What comes before the first call says nothing of the pace.
        if not (self.first and progress.calls):
            self.first = now, progress.share
        started, share = self.first
        parts = [f"{progress.calls:,}/{progress.cap:,} calls"]
        if progress.doing != "replay":
            parts.append(counted(progress.bugs, "bug"))
        if progress.errors:
            parts.append(counted(progress.errors, "error"))
        if progress.dollars is not None:
            parts.append(f"${progress.dollars:.2f}")
        if share < progress.share < 1:
            left = (now - started) * (1 - progress.share) / (progress.share - share)
            parts.append(f"{clock(left)} left")
        return f"{', '.join(parts)} ({progress.doing})"
