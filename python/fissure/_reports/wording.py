"""Words and figures as every output shows them."""

from __future__ import annotations

import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from fissure._stats.intervals import wilson
from fissure._types.cases import Reply
from fissure._types.records import as_text

# What XML cannot hold, what a terminal would obey, and marks that reorder the text around them.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069\ufffe\uffff]"
)
_ODD_SPACE = re.compile(r"\A +| +\Z| {2,}|\r?\n|[\t\xa0]")
# Fewer tries give an interval too wide to be worth reading.
FEWEST_FOR_A_RATE = 10
_SPACES = {"\n": "↵", "\r\n": "↵", "\t": "⇥", "\xa0": "⍽"}


def shown(text: str, most: int | None = None) -> str:
    """`text` with those characters spelled out, cut after `most` characters."""
    text = text.replace("\r\n", "\n")
    if most is not None and len(text) > most:
        text = f"{text[:most]}… [{len(text) - most:,} more characters]"
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def for_shell(*words: object) -> str:
    """A command line, quoted for this system's shell."""
    texts = list(map(str, words))
    return subprocess.list2cmdline(texts) if sys.platform == "win32" else shlex.join(texts)


def spelled_spaces(text: str) -> str:
    """For a line on which white space is under test: all of it shows but a space between words."""
    return _ODD_SPACE.sub(lambda match: _SPACES.get(match[0]) or "␣" * len(match[0]), text)


def in_words(state: str) -> str:
    """A verdict's status, or what became of a bug since an earlier run."""
    return {"persisting": "still there", "unscored": "no verdict"}.get(
        state, state.replace("_", " ")
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def money(dollars: float) -> str:
    """Never $0 for a cost that is not."""
    return "<$0.0001" if 0 < dollars < 1e-4 else f"${dollars:,.{4 if 0 < dollars < 1 else 2}f}"


def percent(share: float) -> str:
    """Never 0% or 100% for a share that is not."""
    if 0 < share < 0.0995:
        return f"{100 * share:.2g}%" if share >= 1e-5 else "<0.001%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def interval(estimate: Sequence[float] | None) -> str:
    return "{} ({} to {})".format(*map(percent, estimate)) if estimate else "not measured"


def rate(drawn: Mapping[str, Any] | None) -> str:
    """Of blind draws, given how many `failed` of those `tried`."""
    if not drawn or drawn["tried"] < FEWEST_FOR_A_RATE:
        return "too few tries to give a rate"
    low, high = map(percent, wilson(drawn["failed"], drawn["tried"]))
    return f"{drawn['failed']:,} of {drawn['tried']:,} ({low} to {high})"


def cell(value: Any) -> str:
    """Any JSON value in a few words."""
    if isinstance(value, dict | list | tuple):
        return as_text(value)
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def reply_text(reply: Reply) -> str:
    """A reply on one footing, where a format has no place for its parts."""
    if reply.error is not None:
        return f"(error) {reply.error}"
    calls = (f"[calls {call.name}({cell(call.arguments)})]" for call in reply.tool_calls)
    return " ".join(filter(None, (reply.text, *calls)))


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )
