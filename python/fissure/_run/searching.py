"""The run as a harness around `Search`: it sends what is asked for, and tells what came of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial

from fissure._calls.fanout import Tasks, fan_out, together
from fissure._config.bind.sections import Sections
from fissure._run.crashes import Crashes
from fissure._run.evaluator import Answered, Evaluator
from fissure._run.lab import Shown
from fissure._run.runfile import RunFile
from fissure._search.driver import Driver
from fissure._search.search import Search, engine_of
from fissure._search.stored import replay_journal
from fissure._types.cases import Seed
from fissure._types.drafts import Request
from fissure._types.edits import Candidate, Edits
from fissure._types.errors import EndpointStopped, Stop, errors_at
from fissure._types.findings import SEARCHED, Evaluation
from fissure._types.job import Job, SearchSettings

# Candidates that may be sent while one request for costly edits is out. Without a limit a quick
# target would spend the whole budget before a slow model's first rewrite arrived.
_LEAD = 8
# As many results as the search itself holds.
_RECALLED = 8000


class _OfJob(Search):
    def _seeds(self, given: Sections, settings: SearchSettings) -> list[Seed]:
        """They have their customers, unless the run began before there were any."""
        return given.seeds()


def search_for(job: Job) -> Search:
    settings = {key: value for key, value in asdict(job.search).items() if key != "verify"}
    settings |= {"operators": job.operators, "rules": job.rules, "guard": job.guard}
    return _OfJob(job.seeds, against=job.against is not None, **settings)


def unfinished(run: RunFile) -> Iterator[Candidate]:
    """The variants that were written down, and never got their verdicts."""
    for each in run.evaluations_where("outcome IS NULL"):
        number = each.key.partition("/")[2]
        if each.purpose in (*SEARCHED, "confirm") and number.isdigit():
            ticket, guided = int(number), each.purpose != "unguided"
            purpose = each.purpose if guided else "search"
            yield Candidate(ticket, each.case, each.edits, "", guided, purpose)


class Searching:
    """Asks only when the target has a free place, so that each choice uses all that is known."""

    def __init__(self, search: Search, evaluator: Evaluator) -> None:
        self.job, self.evaluator, self.search = evaluator.job, evaluator, search
        store, engine = evaluator.record.store, engine_of(search)
        engine.counts, engine.ledger.keeps_passes = None, False
        engine.clock = lambda _: evaluator.record.meter.calls["target"]
        engine.repeating.restores = bool(self.job.app.restore)
        self.inquiry = engine.inquiry
        old = self.job.of_old()
        self.old = Evaluator(old, evaluator.record, is_old=True) if old else None
        self._sides = 2 if old else 1
        engine.agenda.allowance = self.job.search.verify * self.job.budget.calls / self._sides
        journal = store.rows("SELECT chunk FROM journal ORDER BY rowid", read=bytes)
        with errors_at(str(store.path)):
            replay_journal(engine, journal, list(unfinished(store)), self._recall)
        # So that the journey shows those that no customer reached.
        named = (name for rule in self.job.rules for name in rule.traits.tool_names)
        for name in (*self.job.app.tools, *named) * any(s.max_turns for s in self.job.seeds):
            evaluator.record.counts.journey["tools"][name] += 0
        self.crashes = Crashes(evaluator, self.shown, self.old)
        self.driver = Driver(search, self.job.rewrite_guard)
        self._seeds = {seed.id: seed for seed in self.job.seeds}
        self._sending = self._started = 0
        self._answered_late: set[str] = set()
        # For each request being served, how many candidates had been started before it.
        self._serving: dict[int, int] = {}
        # Seeds that gave only errors. Each resume gives them another chance.
        self.dead_seeds: set[str] = set()
        for seed_id in store.meta("dead_seeds", ()):
            for rule in self.job.rules:
                search.reopen(seed_id, rule.id)
        store.put("dead_seeds", [])

    def _recall(self) -> None:
        """The run file is the ledger. A resumed search is given its seeds and its latest part."""
        evaluator, engine = self.evaluator, engine_of(self.search)
        store, numbers = evaluator.record.store, engine.space.seed_numbers
        self.shown = Shown(self.search, evaluator)
        # Before version 3, the run kept these itself.
        pairs = {engine.space.pair(*p) for p in store.meta("unsteady", ()) if p[0] in numbers}
        standing = self.inquiry.repeating.standing
        standing.unsteady += pairs - set(standing.unsteady)
        wanted = (
            "outcome IS NOT NULL AND typeof(seed) = 'integer' AND (edits = '[]'"
            " OR rowid > (SELECT max(rowid) FROM evaluations) - ? OR key GLOB 'spread/*')"
        )
        for each in store.evaluations_where(wanted, _RECALLED) if store.meta("searches") else ():
            each = replace(each, seed=self.job.seeds[numbers[each.seed.id]])
            if each.purpose in (*SEARCHED, "seed", "confirm", "shrink"):
                engine.recall(each)
            if each.purpose in ("seed", "confirm") and not each.edits:
                evaluator.note_unchanged(each)

    def _cases_left(self) -> float:
        """By the nearest cap, at the calls that a case has taken so far."""
        meter, outcomes = self.evaluator.record.meter, self.evaluator.record.outcomes
        calls, used = meter.calls["target"], meter.soft_share()
        room = min(meter.room, calls * (1 - used) / used if used and calls else meter.room)
        return room * min(1 / self._sides, (outcomes.total() + self._sending + 1) / (calls + 1))

    async def run(self, enough: Callable[[], bool]) -> None:
        """Searches until the calls are spent, or there is nothing to try.

        Once there are findings `enough`, it only finishes with those.
        """
        # A case goes to both versions or to neither.
        calls = self.job.budget.calls - self._sides + 1
        meter, driver, window = self.evaluator.record.meter, self.driver, self.job.window
        width = self.job.app.limits.concurrency
        async with fan_out() as tasks:
            # A reply that is on disk gets its verdicts, even where no call is left.
            for candidate in [c for c in driver.backlog if self.evaluator.has_reply(self._key(c))]:
                driver.backlog.remove(candidate)
                self._start(candidate, tasks)
            while not tasks.stop:
                self.inquiry.left = 0 if enough() else max(self._cases_left(), 1)
                if meter.calls["target"] < calls:
                    self._start_requests(tasks)
                elif not self._sending:
                    break
                lead = self._started - min(self._serving.values(), default=self._started)
                has_room = (
                    self._sending < width
                    and not self.crashes.holds_search
                    and tasks.running - len(self._serving) < window
                    and meter.calls["target"] + self._unbooked() < calls
                    and lead < max(_LEAD, 2 * width)
                )
                if has_room and (taken := driver.take()):
                    self._start(taken[0], tasks)
                    continue
                if has_room:  # asking in vain may have raised requests
                    self._start_requests(tasks)
                if not tasks.running:
                    break
                await tasks.change()

    def _unbooked(self) -> int:
        """The first calls of the cases under way that have not yet left."""
        uses = self.evaluator.record.meter.uses.values()
        in_flight = sum(use.in_flight for use in uses if use.role == "target")
        return max(self._sides * self._sending - in_flight, 0)

    def _key(self, candidate: Candidate) -> str:
        if not candidate.edits and candidate.purpose != "confirm":
            return f"{self.evaluator.seed_key(self._seeds[candidate.seed_id])}/0"
        return f"{candidate.purpose if candidate.guided else 'unguided'}/{candidate.id}"

    def _start(self, candidate: Candidate, tasks: Tasks) -> None:
        self._sending += 1
        self._started += 1
        tasks.start(self._try, candidate, tasks)

    def _start_requests(self, tasks: Tasks) -> None:
        for request in self.driver.requests():
            self._serving[request.id] = self._started
            tasks.start(self._serve, request)

    async def _serve(self, request: Request) -> None:
        try:
            await self.driver.serve(request)
        finally:
            del self._serving[request.id]
        await self.evaluator.keep_what_was_paid_for()

    async def _try(self, candidate: Candidate, tasks: Tasks) -> None:
        evaluator, seed, edits = self.evaluator, self._seeds[candidate.seed_id], candidate.edits
        try:
            try:
                baseline = await evaluator.baseline(seed) if edits else None
                if baseline or not edits:
                    answers = await self._send(self._key(candidate), seed, edits)
            finally:
                self._sending -= 1
                tasks.nudge()
            evaluation = await self._judge(*answers) if baseline or not edits else None
        except Stop:
            self.driver.backlog.append(candidate)
            raise
        if evaluation is None:
            self._set_aside(seed)
            self.driver.end(candidate, None)
        else:
            if baseline and baseline.key[-2:] != "/0" and seed.id not in self._answered_late:
                self._answered_late.add(seed.id)
                self.shown.add(baseline)
            self.driver.end(candidate, evaluation.verdicts, evaluation.reply, evaluation.old)
            self.crashes.note(answers[0])
        await evaluator.keep_what_was_paid_for()
        for each in filter(None, (evaluator, self.old)):
            await each.check_alive()
        await self.crashes.examine()

    async def _send(self, key: str, seed: Seed, edits: Edits) -> list[Answered]:
        """The target's answer, and then the old one's if there is one."""

        async def send_old(old: Evaluator) -> Answered:
            old.rules = self.evaluator.rules
            try:
                if edits and any(rule.traits.compares for rule in old.rules):
                    await old.baseline(seed)
                return await old.send(key, seed, edits)
            except EndpointStopped as stop:
                raise EndpointStopped(f"{old.name} has stopped: {stop}") from None

        send = partial(self.evaluator.send, key, seed, edits)
        return await together([send, partial(send_old, self.old)] if self.old else [send])

    async def _judge(self, new: Answered, old: Answered | None = None) -> Evaluation:
        """The old reply goes first, so a finished row has both. Like replies are judged once."""
        if not (self.old and old):
            return await self.evaluator.judge(new)
        before = await self.old.judge(old)
        then, now = (replace(e.reply, latency=None, usage=None) for e in (before, new.evaluation))
        rules = self.evaluator.rules if then == now and not then.error else ()
        judged = (rule.id for rule in rules if rule.check is None)
        known = {id_: before.verdicts[id_] for id_ in judged if before.status(id_) != "unscored"}
        return replace(await self.evaluator.judge(new, given=known), old=before)

    def _set_aside(self, seed: Seed) -> None:
        if seed.id not in self.dead_seeds:
            self.crashes.note_dead(seed)
        self.dead_seeds.add(seed.id)
        self.evaluator.record.store.put("dead_seeds", sorted(self.dead_seeds))
        for rule in self.job.rules:
            self.search.retire(seed.id, rule.id)
