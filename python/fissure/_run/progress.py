"""What a run shows while it goes."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fissure._search.bugs.grouping import bugs_of
from fissure._search.search import Search
from fissure._types.findings import Finding

# Grouping findings for a watcher takes at most one part in this many of the run's time.
_PARTS = 50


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


class BugsSoFar:
    """Groups afresh: `Search.bugs` keeps its answer, so asking by the clock would steer a run."""

    def __init__(self, search: Search) -> None:
        self._search, self._count, self._due = search, 0, 0.0
        self._grouped: Sequence[Finding] = ()

    def count(self) -> int:
        findings, began = self._search.findings, time.monotonic()
        if findings is not self._grouped and began >= self._due:
            bugs = bugs_of(findings, evidence=self._search._engine.failures.evidence)
            # Failures that are still being narrowed down may all be one bug.
            narrowed = sum(bug.example.shrunk or not bug.example.edits for bug in bugs)
            self._grouped, self._count = findings, narrowed or min(len(bugs), 1)
            self._due = began + _PARTS * (time.monotonic() - began)
        return self._count
