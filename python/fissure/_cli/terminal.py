"""Printing. Text from users and models stays text: no markup or escape gets through."""

from __future__ import annotations

import atexit
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from typing import Any

from rich.console import Console, ConsoleOptions, ConsoleRenderable, RenderHook, RenderResult
from rich.segment import Segment
from rich.text import Text

from fissure._reports.wording import shown
from fissure._types.records import strict_json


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
