"""A search as a test, and the plain text of what went wrong."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from rich.console import Console

import fissure
from fissure._reports.summary import print_summary
from fissure._reports.wording import shown
from fissure._search.holding import warnings_on

_BUGS_SHOWN = 5


def printed(write: Callable[[Console], None]) -> str:
    text = io.StringIO()
    write(Console(file=text, width=100, color_system=None, markup=False, emoji=False))
    return "\n".join(line.rstrip() for line in text.getvalue().strip().split("\n"))


def failure(text: str) -> BaseException:
    """Shown as it stands: a traceback through fissure would say nothing about the app."""
    return pytest.fail.Exception(shown(text), pytrace=False)


def search(config: str | Path | None = None, **options: Any) -> fissure.Result:
    try:
        result = fissure.run(config, **options)
    except fissure.InputError as error:
        raise failure(str(error)) from None
    return _passed(result)


async def search_async(config: str | Path | None = None, **options: Any) -> fissure.Result:
    try:
        result = await fissure.run_async(config, **options)
    except fissure.InputError as error:
        raise failure(str(error)) from None
    return _passed(result)


def _passed(result: fissure.Result) -> fissure.Result:
    if result.stopped == "interrupted":
        raise KeyboardInterrupt
    rules = sorted({rule for bug in result.bugs for rule in bug.rules})
    if rules:
        headline = f"The search broke {', '.join(rules)}."
    elif result.exit_status:
        headline = "Inconclusive."
    else:
        for warning in warnings_on(result.untested):
            warnings.warn(shown(warning), stacklevel=3)
        return result
    summary = printed(lambda console: print_summary(console, result, _BUGS_SHOWN))
    raise failure(f"{headline}\n\n{summary}")
