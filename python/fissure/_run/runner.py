"""A whole run: studies first, then search and checking in turn, until a cap or the end."""

from __future__ import annotations

import asyncio
import gc
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import anyio
from anyio.from_thread import start_blocking_portal

from fissure._calls.fanout import crew
from fissure._calls.meter import metered
from fissure._run.evaluator import Evaluator
from fissure._run.lab import RunLab
from fissure._run.ledger import Ledger
from fissure._run.opening import describe, require_prices, require_same
from fissure._run.phases import Checking, Searching, key_of, window
from fissure._run.runfile import read_edits
from fissure._run.sending import Sender
from fissure._run.store import Store
from fissure._run.suspects import Suspects
from fissure._run.warnings import exhaustion, unexercised, warnings_for
from fissure._search.saving import Journal
from fissure._search.search import Search, engine_of
from fissure._types.edits import Edit
from fissure._types.errors import BudgetSpent, EndpointStopped, InputError
from fissure._types.findings import Result, Stopped
from fissure._types.job import Job

# Seconds that calls in flight get, once a cap on time is reached.
_GRACE = 2.0
# From this budget on, findings are also checked halfway.
_TWO_HALVES = 200
# Allocations between garbage collections, while a run lasts.
_COLLECT_EVERY = 50_000


@dataclass(frozen=True, slots=True)
class Progress:
    """`share` is how much of the budget is gone. `notes` are events since the last report."""

    doing: str
    calls: int
    cap: int
    share: float
    findings: int
    errors: int
    dollars: float | None
    notes: tuple[str, ...]


Watcher = Callable[[Progress], None]


class Run:
    """Holds its run file from `start` or `resume` until it is closed."""

    def __init__(self, job: Job, store: Store, search: Search) -> None:
        self._job, self._store, self._search = job, store, search
        self._ledger = Ledger(store, job.budget)
        sender = Sender(job.target, branching=bool(engine_of(search).space.turners))
        self._evaluator = Evaluator(store, self._ledger, sender, job.seeds, job.rules)
        self._suspects = Suspects(store, job.rules)
        self._journal = Journal(engine_of(search))
        chunks = (chunk for (chunk,) in store.rows("SELECT chunk FROM journal ORDER BY rowid"))
        self._journal.replay(chunks, self._recall)
        store.before_commit.append(self._save_journal)
        self._searches: bool = store.meta("searches")
        parts = self._evaluator, self._ledger, self._suspects
        self._searching = Searching(job, search, *parts)
        self._checking = Checking(job, *parts, search)
        self._doing = "searching"
        self._checked_calls: int = store.meta("checked_calls", 0)
        # Calls made before the checking now under way, if any.
        self._checking_since: int | None = None
        store.before_commit.append(self._save_checked_calls)
        store.put("budget", asdict(job.budget))
        store.put("ending", {})
        store.commit()

    @classmethod
    def start(
        cls,
        job: Job,
        path: Path | None = None,
        *,
        overwrite: bool = False,
        search: bool = True,
        retests: Path | None = None,
    ) -> Run:
        """With `search=False`, only the job's studies run.

        `retests` is the earlier run that the first study was made from, for a resume to find.
        """
        require_prices(job, job.budget)
        new_search = search_for(job)

        def fill(store: Store) -> None:
            describe(store, job, [o.name for o in engine_of(new_search).space.operators])
            store.put("searches", search)
            store.put("budget", asdict(job.budget))
            if retests:
                store.put("retests", {"run": str(retests.resolve()), "study": job.studies[0].name})

        store = Store.create(path, overwrite, fill)
        try:
            return cls(job, store, new_search)
        except BaseException:
            store.close()
            raise

    @classmethod
    def resume(cls, job: Job, path: Path, caps: Mapping[str, Any] | None = None) -> Run:
        """The run keeps the budget and the search settings that it had, but for new `caps`."""
        store = Store.reopen(path)
        try:
            require_same(store, job)
            job = replace(
                job, budget=replace(store.budget(), **caps or {}), search=store.settings()
            )
            spent = store.meta("spent", {}).get("calls", {}).get("target", 0)
            if job.budget.calls < spent:
                raise InputError(
                    f"{path} has already made {spent} calls. The cap covers the whole run, so it "
                    f"cannot be {job.budget.calls}."
                )
            require_prices(job, job.budget)
            return cls(job, store, search_for(job))
        except BaseException:
            store.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()

    def wait(self, watch: Watcher | None = None) -> Result:
        """Runs to the end, inside a running event loop too. Ctrl-C gives the result so far."""
        try:
            try:
                asyncio.get_running_loop()
            except RuntimeError:
                pass
            else:
                with start_blocking_portal() as portal:
                    return portal.call(self.finish, watch)
            return anyio.run(self.finish, watch)
        except KeyboardInterrupt:
            return self._store.result()

    async def finish(self, watch: Watcher | None = None) -> Result:
        stopped: Stopped = "interrupted"
        reason = "The run was interrupted."
        # A run keeps many small objects alive, and the collector would walk them again and again.
        thresholds = gc.get_threshold()
        if 0 < thresholds[0] < _COLLECT_EVERY:
            gc.set_threshold(_COLLECT_EVERY, *thresholds[1:])
        try:
            async with metered(self._ledger), crew(self._ledger) as team:
                watching = anyio.CancelScope()
                if watch:
                    team.start(self._report, watch, watching)
                stopped, reason = await self._spend()
                watching.cancel()
        finally:
            if 0 < thresholds[0] < _COLLECT_EVERY:
                gc.set_threshold(*thresholds)
            # No await here: the last save happens even in a cancelled scope.
            self._end(stopped, reason)
        if watch:
            watch(self._progress())
        return self._store.result()

    async def _spend(self) -> tuple[Stopped, str]:
        seconds = self._job.budget.seconds
        try:
            with anyio.move_on_after(seconds and seconds - self._ledger.seconds + _GRACE):
                await self._run_studies()
                if self._searches:
                    return await self._search_and_check()
                await self._check(self._job.budget.calls)
                return "complete", "Every case was run."
            return "budget", f"The budget of {seconds:g} seconds is spent."
        except BudgetSpent as stop:
            return "budget", str(stop)
        except EndpointStopped as stop:
            return "endpoint", str(stop)

    async def _run_studies(self) -> None:
        job, store = self._job, self._store
        results, starts = store.meta("studies", {}), store.meta("study_starts", {})
        names = [study.name for study in job.studies]
        for place, study in enumerate(job.studies):
            earlier = names[:place].count(study.name)
            self._doing = name = f"{study.name}-{earlier + 1}" if earlier else study.name
            if name in results:
                continue
            left = starts.setdefault(name, self._ledger.room)
            store.put("study_starts", starts)
            parts = window(job, self._evaluator), self._evaluator, self._ledger, self._suspects
            lab = RunLab(name, job.seeds, job.rules, job.search.random_seed, left, *parts, store)
            results[name] = await study.run(lab)
            store.put("studies", results)

    async def _search_and_check(self) -> tuple[Stopped, str]:
        """Each round holds calls back for checking. What checking leaves goes to the next."""
        budget, ledger, settings = self._job.budget, self._ledger, self._job.search
        halfway = budget.calls >= _TWO_HALVES and ledger.calls["target"] < budget.calls // 2
        least = settings.repeats + settings.max_edits + 1
        while True:
            before = ledger.calls.total(), self._suspects.count
            cap = budget.calls // 2 if halfway else budget.calls
            left = cap - ledger.calls["target"]
            allowance = int(settings.verify * cap) - self._checked_calls
            held = min(allowance, max(int(settings.verify * (left + self._checked_calls)), least))
            if held < settings.repeats or held >= left:
                held = 0
            used = ledger.soft_share()
            soft_limit = 1 - settings.verify * (1 - used) if used < 0.9 else float("inf")

            def enough(soft_limit: float = soft_limit) -> bool:
                return self._has_findings_enough() or ledger.soft_share() >= soft_limit

            self._doing = "searching"
            await self._searching.run(cap - held, enough)
            await self._check(allowance, last=not halfway)
            if self._has_findings_enough() and not halfway:
                return "budget", f"The cap of {budget.findings} findings is reached."
            if not halfway and ledger.room <= 0:
                return "budget", f"The budget of {budget.calls:,} calls is spent."
            if not halfway and before == (ledger.calls.total(), self._suspects.count):
                return exhaustion(self._search, self._searching, self._evaluator)
            halfway = False

    def _has_findings_enough(self) -> bool:
        cap = self._job.budget.findings
        return cap is not None and self._suspects.count >= cap

    async def _check(self, allowance: int, last: bool = True) -> None:
        self._doing = "confirming and shrinking"
        self._checking_since = self._ledger.calls["target"]
        try:
            await self._checking.run(allowance, last)
        finally:
            self._save_checked_calls()
            self._checking_since = None

    def _save_checked_calls(self) -> None:
        if self._checking_since is not None:
            calls = self._ledger.calls["target"]
            self._checked_calls += calls - self._checking_since
            self._checking_since = calls
            self._store.put("checked_calls", self._checked_calls)

    def _end(self, stopped: Stopped, reason: str) -> None:
        job = self._job
        warnings = warnings_for(job, self._search, self._searching)
        begun = self._store.meta("study_starts", {}).keys() - self._store.meta("studies", {}).keys()
        warnings += (f"The study `{name}` did not finish." for name in sorted(begun))
        ending = {"stopped": stopped, "reason": reason, "warnings": warnings}
        if job.require_exercised and (idle := unexercised(job, self._evaluator, self._suspects)):
            ending["incomplete"] = f"Never exercised: {', '.join(idle)}."
        self._store.put("ending", ending)
        self._store.commit()

    def _recall(self, ticket: int) -> tuple[tuple[Edit, ...], bool] | None:
        for guided in (True, False):
            query = "SELECT edits FROM evaluations WHERE key = ?"
            for (edits,) in self._store.rows(query, key_of(ticket, guided)):
                return read_edits(json.loads(edits)), guided
        return None

    def _save_journal(self) -> None:
        if chunk := self._journal.take():
            self._store.write("INSERT INTO journal VALUES (?)", chunk)

    async def _report(self, watch: Watcher, scope: anyio.CancelScope) -> None:
        with scope:
            while True:
                watch(self._progress())
                await anyio.sleep(0.2)

    def _progress(self) -> Progress:
        ledger = self._ledger
        calls, notes = ledger.calls["target"], tuple(ledger.notes)
        ledger.notes.clear()
        return Progress(
            doing=self._doing,
            calls=calls,
            cap=ledger.budget.calls,
            share=min(1.0, max(calls / ledger.budget.calls, ledger.soft_share())),
            findings=self._suspects.count,
            errors=self._evaluator.outcomes["error"],
            dollars=ledger.dollars if ledger.priced and self._evaluator.outcomes else None,
            notes=notes,
        )


def search_for(job: Job) -> Search:
    settings = job.search
    return Search(
        job.seeds,
        operators=job.operators,
        rules=job.rules,
        guard=job.guard,
        strategy=settings.strategy,
        random_seed=settings.random_seed,
        max_edits=settings.max_edits,
        max_turns=settings.max_turns,
        unguided=settings.unguided,
    )
