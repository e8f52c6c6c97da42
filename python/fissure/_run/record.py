"""What a run has done so far, and committing all of it together."""

from __future__ import annotations

from collections.abc import Callable

import anyio.lowlevel

from fissure._calls.meter import Meter
from fissure._run.store import Store
from fissure._search.counting import Counts
from fissure._search.search import Search
from fissure._types.findings import Evaluation
from fissure._types.job import Budget


class Record:
    """Each commit holds the rows written so far, with the money, counts and events behind them.

    The meter awaits `sync` before each call leaves, so the caps hold whatever happens.
    """

    def __init__(self, store: Store, search: Search, budget: Budget) -> None:
        self.store, self._search, self._rules = store, search, search.rules
        self.meter = Meter(budget, store.meta("spent"), self.sync)
        self.counts = counts = Counts(stored := store.meta("counts", {}))
        for each in store.evaluations() if "varied" not in stored else ():
            counts.witness(each.seed, each.edits, each.reply, each.verdicts)
        self.outcomes, self.statuses = counts.outcomes, counts.statuses
        self.before_commit: Callable[[], None] = lambda: None
        self._counted, self._commits = False, 0
        self.began = self.last_counted = self.meter.seconds

    def count(self, evaluation: Evaluation, sign: int = 1) -> None:
        self._counted, self.last_counted = True, self.meter.seconds
        blind = evaluation.purpose == "unguided"
        seed, edits = evaluation.seed, evaluation.edits
        self.counts.add(seed, edits, evaluation.reply, evaluation.verdicts, blind, sign)

    async def sync(self) -> None:
        """Returns once everything written so far is on disk."""
        commits = self._commits
        # Tasks that are ready to run get to add their writes first.
        await anyio.lowlevel.checkpoint()
        if commits == self._commits:
            self.commit()

    def commit(self) -> None:
        store = self.store
        store.put("spent", self.meter.record())
        if self._counted:
            store.put("counts", self.counts.stored(self._rules))
        self.before_commit()
        if chunk := self._search.journal():
            store.write("INSERT INTO journal VALUES (?)", chunk)
        store.commit()
        self._counted, self._commits = False, self._commits + 1
