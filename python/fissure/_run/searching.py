"""The run as a harness around `Search`: it sends what is asked for, and tells what came of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from fissure._calls.fanout import Tasks, fan_out
from fissure._run.confirming import Confirming
from fissure._run.crashes import Crashes
from fissure._run.evaluator import Evaluator
from fissure._run.runfile import RunFile
from fissure._search.driver import Driver
from fissure._search.search import Search, leave_reporting
from fissure._types.cases import Seed
from fissure._types.drafts import Request
from fissure._types.edits import Candidate
from fissure._types.errors import Stop
from fissure._types.findings import SEARCHED, Evaluation
from fissure._types.job import Job

# Candidates that may be sent while one request for costly edits is out. Without a limit a quick
# target would spend the whole budget before a slow model's first rewrite arrived.
_LEAD = 8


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
        aim=settings.aim,
    )


def unfinished(run: RunFile) -> Iterator[Candidate]:
    """The variants that were written down, and never got their verdicts."""
    for each in run.evaluations_where("outcome IS NULL"):
        if each.purpose in SEARCHED:
            ticket, guided = int(each.key.partition("/")[2]), each.purpose != "unguided"
            purpose = each.purpose if guided else "search"
            yield Candidate(ticket, each.case, each.edits, "", guided, purpose)


class Searching:
    """Asks only when the target has a free place, so that each choice uses all that is known."""

    def __init__(self, search: Search, evaluator: Evaluator, confirming: Confirming) -> None:
        self.job, self.evaluator, self.suspects = evaluator.job, evaluator, confirming.suspects
        self._confirming, self.crashes = confirming, Crashes(evaluator, self.suspects)
        self.search, self.driver = search, Driver(search, self.job.rewrite_guard)
        leave_reporting(search, results_too=True)
        self._seeds = {seed.id: seed for seed in self.job.seeds}
        self._sending = self._started = 0
        # For each request being served, how many candidates had been started before it.
        self._serving: dict[int, int] = {}
        # Seeds that gave only errors. Each resume gives them another chance.
        self.dead_seeds: set[str] = set()
        for seed_id in evaluator.record.store.meta("dead_seeds", ()):
            for rule in self.job.rules:
                search.reopen(seed_id, rule.id)
        evaluator.record.store.put("dead_seeds", [])

    async def run(self, calls: int, enough: Callable[[], bool]) -> None:
        """Searches until the target has had `calls` calls, or there is `enough`, or nothing."""
        meter, driver, window = self.evaluator.record.meter, self.driver, self.job.window
        target = meter.use_of("target", self.job.app.limits)
        width = target.limits.concurrency
        async with fan_out() as tasks:
            # A reply that is on disk gets its verdicts, even where no call is left.
            for candidate in [c for c in driver.backlog if self.evaluator.has_reply(self._key(c))]:
                driver.backlog.remove(candidate)
                self._start(candidate, tasks)
            while not tasks.stop and not enough():
                if meter.calls["target"] < calls:
                    self._start_requests(tasks)
                elif not self._sending:
                    break
                lead = self._started - min(self._serving.values(), default=self._started)
                has_room = (
                    self._sending < width
                    and not self.crashes.holds_search
                    and tasks.running - len(self._serving) < window
                    and meter.calls["target"] + max(self._sending - target.in_flight, 0) < calls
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

    def _key(self, candidate: Candidate) -> str:
        if not candidate.edits:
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
                    answered = await evaluator.send(self._key(candidate), seed, edits)
            finally:
                self._sending -= 1
                tasks.nudge()
            evaluation = await evaluator.judge(answered) if baseline or not edits else None
        except Stop:
            self.driver.backlog.append(candidate)
            raise
        if evaluation is None:
            self._set_aside(seed)
            self.driver.end(candidate, None)
        else:
            if baseline and baseline.key[-2:] != "/0":
                self.note(baseline, None)
            self.driver.end(candidate, evaluation.verdicts, evaluation.reply)
            self.note(evaluation, baseline)
            self.crashes.note(answered)
            if candidate.purpose == "search" and evaluation.outcome == "fail":
                await self._confirming.sift(evaluation)
        await evaluator.keep_what_was_paid_for()
        await evaluator.check_alive()
        await self.crashes.examine()

    def _set_aside(self, seed: Seed) -> None:
        if seed.id not in self.dead_seeds:
            self.crashes.note_dead(seed)
        self.dead_seeds.add(seed.id)
        self.evaluator.record.store.put("dead_seeds", sorted(self.dead_seeds))
        for rule in self.job.rules:
            self.search.retire(seed.id, rule.id)

    def note(self, evaluation: Evaluation, baseline: Evaluation | None) -> None:
        """Keeps its failures. Variants can show nothing about a rule that the seed already breaks,
        nor about a check that does not apply to the seed for want of a field."""
        self.suspects.add(evaluation, baseline.reply if baseline else None)
        seed, rules = evaluation.seed.id, self.job.rules
        for rule in () if evaluation.edits or seed not in self._seeds else rules:
            idle = rule.traits.seed_field and evaluation.status(rule.id) == "not_applicable"
            idle = idle and not rule.why_not(evaluation.case)
            if (idle and len(rules) > 1) or self.suspects.fails_unchanged(seed, rule.id):
                self.search.retire(seed, rule.id)
