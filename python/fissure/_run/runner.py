"""A whole run: studies first, and then the search, until a cap or the end."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import anyio
from anyio.from_thread import start_blocking_portal

from fissure._calls.fanout import fan_out, together
from fissure._calls.meter import metered
from fissure._calls.threads import on_sigterm
from fissure._config.load import trials_of
from fissure._run.ending import Ending, exhaustion
from fissure._run.evaluator import Evaluator, Record
from fissure._run.lab import RunLab, filled_in
from fissure._run.opening import description, require_same
from fissure._run.runfile import FORMAT_VERSION
from fissure._run.searching import Searching, search_for
from fissure._run.store import Store
from fissure._run.vetting import as_compared, require_metered
from fissure._search.search import Search
from fissure._types.errors import BudgetSpent, EndpointStopped, InputError
from fissure._types.job import Job, Study
from fissure._types.results import Result, Stopped
from fissure._types.secrets import masked, masking, redact
from fissure._types.traits import is_built_in
from fissure.judges import tried

# Seconds that calls in flight get, once a cap on time is reached.
_GRACE = 2.0
_TIMES_ASKED_AGAIN = 3
_TICK, _TICKS_A_COMMIT, _PARTS = 0.2, 5, 50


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


class Run:
    """Holds its run file from `start` or `resume` until it is closed."""

    def __init__(self, job: Job, store: Store, search: Search) -> None:
        self._job, self._store = job, store
        self._record = Record(store, search, job.budget)
        self._meter = self._record.meter
        self._evaluator, self.search = Evaluator(job, self._record), search
        self._searches: bool = store.meta("searches")
        self._searching = Searching(search, self._evaluator)
        self._shown, self._inquiry = self._searching.shown, self._searching.inquiry
        self._doing, self._asked_again = "searching", False
        self._studies: dict[str, Study] = {}
        for study in job.studies:
            earlier = sum(each.name == study.name for each in self._studies.values())
            self._studies[f"{study.name}-{earlier + 1}" if earlier else study.name] = study
        # Each version only adds to the last, so going on with an older file is all that it takes.
        store.write(f"PRAGMA user_version = {FORMAT_VERSION}")
        store.put("budget", asdict(job.budget))
        store.put("ending", {})
        self._record.commit()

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
        job = as_compared(job, search)
        require_metered(job)
        meta, job = description(job, path) | {"searches": search, "filled_in": True}, filled_in(job)
        new_search = search_for(job)
        if retests:
            meta["retests"] = {"run": str(retests.resolve()), "study": job.studies[0].name}
        with Store.create(path, overwrite, meta, job.seeds).closed_on_error() as store:
            return cls(job, store, new_search)

    @classmethod
    def resume(
        cls, job: Job, path: Path, caps: Mapping[str, Any], allow_changed_target: bool = False
    ) -> Run:
        """The run keeps the budget and the search settings that it had, but for new `caps`."""
        with Store.reopen(path).closed_on_error() as store:
            job = replace(job, budget=replace(store.budget(), **caps), search=store.settings())
            job = require_same(store, as_compared(job, store.compares), allow_changed_target)
            job = filled_in(job) if store.meta("filled_in") else job
            spent = store.meta("spent", {}).get("calls", {}).get("target", 0)
            if job.budget.calls < spent:
                raise InputError(
                    f"{path} has already made {spent} calls. The cap covers the whole run, so it "
                    f"cannot be {job.budget.calls}."
                )
            require_metered(job, own_models=store.meta("meters_own_models", False))
            return cls(job, store, search_for(job))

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
                with start_blocking_portal() as portal, on_sigterm(signal.default_int_handler):
                    return portal.call(self.finish, watch)
            # With a factory, the thread keeps any loop that its owner has set.
            own = {"loop_factory": asyncio.new_event_loop}
            return anyio.run(self._finish_unless_terminated, watch, backend_options=own)
        except KeyboardInterrupt:
            return self._store.result()

    async def _finish_unless_terminated(self, watch: Watcher | None) -> Result:
        loop = asyncio.get_running_loop()
        with (
            anyio.CancelScope() as scope,
            on_sigterm(lambda *_: loop.call_soon_threadsafe(scope.cancel)),
        ):
            return await self.finish(watch)
        return self._store.result()

    async def finish(self, watch: Watcher | None = None) -> Result:
        stopped: Stopped = "interrupted"
        reason = "The run was interrupted."
        with masking(self._job.secrets):
            try:
                async with metered(self._meter), fan_out() as tasks:
                    ticking = anyio.CancelScope()
                    tasks.start(self._tick, watch, ticking)
                    stopped, reason = await self._spend()
                    ticking.cancel()
            finally:
                # No await here: the last save happens even in a cancelled scope.
                self._end(stopped, reason)
        if watch:
            watch(self._progress())
        return self._store.result()

    async def _spend(self) -> tuple[Stopped, str]:
        seconds = self._job.budget.seconds
        try:
            with anyio.move_on_after(seconds and seconds - self._meter.seconds + _GRACE):
                if not await self._try_judges():
                    return "complete", "No rule is left to test, so the app was not called."
                await self._judge_what_was_left()
                await self._run_studies()
                ending = await self._search()
                await self._settle_missing_verdicts()
                await self._meter.hear_out()
                return ending
            return "budget", f"The budget of {seconds:g} seconds is spent."
        except BudgetSpent as stop:
            return "budget", str(stop)
        except EndpointStopped as stop:
            return "endpoint", str(stop)

    async def _search(self) -> tuple[Stopped, str]:
        budget = self._job.budget
        try:
            self._doing = "confirming and shrinking"
            await self._shown.check()
            if not self._searches:
                return "complete", "Every case was run."
            self._doing = "searching"
            await self._searching.run(self._has_findings_enough)
        except BudgetSpent as stop:
            return "budget", str(stop)
        if self._has_findings_enough():
            return "budget", f"The cap of {budget.findings} findings is reached."
        if self._meter.room <= bool(self._job.against):
            return "budget", f"The budget of {budget.calls:,} calls is spent."
        return exhaustion(self._searching)

    async def _try_judges(self) -> bool:
        """Whether any rule is left. A run that began with no trials goes on with none."""
        job, store = self._job, self._store
        if (kept := store.meta("trials")) is None:
            return True
        self._doing = "trying the judges"
        try:
            rules = await tried(job.rules, trials_of(job.config), kept)
        finally:
            store.put("trials", kept)
        not_judged = {rule.id: redact(rule.not_judged) for rule in rules if rule.not_judged}
        for rule in sorted(not_judged.keys() - store.meta("not_judged", {}).keys()):
            for seed in job.seeds:
                self.search.retire(seed.id, rule)
        store.put("not_judged", not_judged)
        self._evaluator.rules = [rule for rule in rules if not rule.not_judged]
        return bool(self._evaluator.rules)

    async def _settle_missing_verdicts(self) -> None:
        """An outage passes. A verdict that stays missing is so because of what the reply said."""
        statuses = self._record.statuses.values()
        is_hopeless = all(not n["unscored"] or 2 * n["unscored"] > n.total() for n in statuses)
        if is_hopeless or "replay" in self._studies:
            return
        with suppress(BudgetSpent):
            for _ in range(_TIMES_ASKED_AGAIN):
                left = sum(counts["unscored"] for counts in statuses)
                self._asked_again = await self._judge_what_was_left()
                if left == sum(counts["unscored"] for counts in statuses):
                    break
            await self._run_studies()

    async def _judge_what_was_left(self) -> bool:
        """Asks again about stored replies that lack a verdict. False if the judge is down."""
        if not any(counts["unscored"] for counts in self._record.statuses.values()):
            return True
        self._doing = "judging stored replies"
        keys = self._evaluator.lacking_a_verdict()
        try:
            # A seed that fails unchanged explains its variants' failures, so the seeds go first.
            for of_seeds in (True, False):
                some = (key for key in keys if key.startswith("seed/") == of_seeds)
                await together((partial(self._judge_again, key) for key in some), self._job.window)
        except EndpointStopped:
            # The fault may lie with these replies. If it is the judge's, new ones will show that.
            self._meter.halted = None
            return False
        return True

    async def _judge_again(self, key: str) -> None:
        evaluator, results = self._evaluator, self._store.meta("studies", {})
        before = self._store.evaluation(key)
        evaluation = await evaluator.judge_again(key)
        if evaluation.purpose in self._studies or not self._searches:
            # The study runs again, on its stored replies.
            stale = evaluation.purpose if evaluation.purpose in results else "score"
            self._store.put("studies", {k: v for k, v in results.items() if k != stale})
        elif before:
            late = {r: v for r, v in evaluation.verdicts.items() if before.status(r) == "unscored"}
            self._shown.add(replace(evaluation, verdicts=late))
        await evaluator.keep_what_was_paid_for()

    async def _run_studies(self) -> None:
        store = self._store
        results, starts = store.meta("studies", {}), store.meta("study_starts", {})
        for name, study in self._studies.items():
            self._doing = name
            if name in results:
                continue
            left = starts.setdefault(name, self._meter.room)
            store.put("study_starts", starts)
            figures = await study.run(RunLab(name, left, self._evaluator, self._shown))
            # A study is shown masked replies, but a user's own may have other sources.
            results[name] = figures if is_built_in(study) else masked(figures)
            store.put("studies", results)

    def _has_findings_enough(self) -> bool:
        cap = self._job.budget.findings
        if cap is not None and self._job.against:
            return sum(len(bug.findings) for bug in self.search.bugs) >= cap
        return cap is not None and sum(each.counts for each in self._shown.all()) >= cap

    def _bugs_so_far(self) -> int:
        if comparing := self._inquiry.causes.comparing:
            return [*comparing.shown.values()].count("worse")
        return len(self._inquiry.causes.listed()) or any(each.counts for each in self._shown.all())

    def _end(self, stopped: Stopped, reason: str) -> None:
        ending = Ending(self._searching, stopped, self._asked_again)
        self._store.put("not_judged", ending.not_judged)
        self._store.put("ending", {"stopped": stopped, "reason": redact(reason), **ending.stored()})
        self._put_bugs()
        self._record.commit()

    def _put_bugs(self) -> None:
        changes = self._inquiry.changes()
        self._store.put("bugs", changes.worse if changes else self.search.bugs)
        if changes:
            self._store.put("compared", changes.stored())

    async def _tick(self, watch: Watcher | None, scope: anyio.CancelScope) -> None:
        """Shows progress, and keeps the file fresh for a report while calls take long."""
        due = 0.0
        with scope:
            while True:
                for _ in range(_TICKS_A_COMMIT):
                    if watch:
                        watch(self._progress())
                    await anyio.sleep(_TICK)
                # For a report on a run that is going, or is killed, in a small share of the time.
                if (began := self._meter.seconds) >= due:
                    self._put_bugs()
                    due = began + _PARTS * (self._meter.seconds - began)
                await self._record.sync()

    def _progress(self) -> Progress:
        meter = self._meter
        calls, notes = meter.calls["target"], tuple(meter.notes)
        meter.notes.clear()
        return Progress(
            doing=self._doing,
            calls=calls,
            cap=meter.budget.calls,
            share=min(1.0, max(calls / meter.budget.calls, meter.soft_share())),
            bugs=int(self._bugs_so_far()),
            errors=self._record.outcomes["error"],
            dollars=meter.dollars if meter.priced and self._record.outcomes else None,
            notes=notes,
        )


def raise_if_stopped(result: Result) -> None:
    """For a command that makes many runs: what stopped one of them stops it too."""
    if result.stopped == "interrupted":
        raise KeyboardInterrupt
    if result.stopped == "endpoint":
        raise EndpointStopped(result.reason)
