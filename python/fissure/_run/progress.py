"""What a run shows while it goes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Progress:
    """`share` is how much of the budget is gone. `notes` are events since the last report."""

    doing: str
    calls: int
    cap: int
    share: float
    bugs: int
    errors: int
    dollars: float | None
    notes: tuple[str, ...]


Watcher = Callable[[Progress], None]
