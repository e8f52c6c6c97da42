"""The two things that a run spends calls on, in turn: searching, and checking what it found."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from fissure._calls.fanout import Crew, crew
from fissure._run.evaluator import Evaluator
from fissure._run.ledger import Ledger
from fissure._run.suspects import Suspect, Suspects
from fissure._run.verifying import Verifier
from fissure._search.costly import serve
from fissure._search.search import Search, engine_of
from fissure._types.cases import Seed
from fissure._types.drafts import Request
from fissure._types.edits import Candidate, Edit
from fissure._types.errors import BudgetSpent, Stop
from fissure._types.findings import Evaluation
from fissure._types.job import Job
from fissure._types.secrets import redact
from fissure._types.traits import endpoints_in

# Candidates that may be sent while one request for costly edits is out. Without a limit a quick
# target would spend the whole budget before a slow model's first rewrite arrived.
_LEAD = 8


def key_of(ticket: int, guided: bool) -> str:
    return f"{'search' if guided else 'unguided'}/{ticket}"


def window(job: Job, evaluator: Evaluator) -> int:
    """How many cases may be under way: enough to keep the target and the judges busy."""
    judges = endpoints_in([rule.judge for rule in job.rules])
    widths = [endpoint.concurrency for endpoint in (evaluator.sender.limits, *judges)]
    return 1 if max(widths) == 1 else sum(widths)


@dataclass
class Searching:
    """Asks only when the target has a free place, so that each choice uses all that is known."""

    job: Job
    search: Search
    evaluator: Evaluator
    ledger: Ledger
    suspects: Suspects
    faults: dict[str, str] = field(default_factory=dict)
    dead_seeds: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._seeds = {seed.id: seed for seed in self.job.seeds}
        self._backlog = self.search.pending
        self._window = window(self.job, self.evaluator)
        self._sending = self._started = 0
        # For each request being served, how many candidates had been started before it.
        self._serving: dict[int, int] = {}
        self._requests: list[Request] = []

    async def run(self, calls: int, enough: Callable[[], bool]) -> None:
        """Searches until the target has had `calls` calls, or there is `enough`, or nothing."""
        width = self.evaluator.sender.limits.concurrency
        async with crew(self.ledger) as team:
            # A reply that is on disk gets its verdicts, even where no call is left.
            for candidate in [c for c in self._backlog if self._has_reply(c)]:
                self._backlog.remove(candidate)
                self._start(candidate, team)
            while not team.stop and not enough():
                if self.ledger.calls["target"] < calls:
                    self._start_requests(team)
                elif not self._sending:
                    break
                lead = self._started - min(self._serving.values(), default=self._started)
                unbooked = self._sending - self.ledger.booked(self.evaluator.sender.limits)
                has_room = (
                    self._sending < width
                    and team.running - len(self._serving) < self._window
                    and self.ledger.calls["target"] + max(unbooked, 0) < calls
                    and lead < max(_LEAD, 2 * width)
                )
                if has_room and (self._backlog or self._refill()):
                    self._start(self._backlog.pop(0), team)
                    continue
                if has_room:  # asking in vain may have raised requests
                    self._start_requests(team)
                if not team.running:
                    break
                await team.change()

    def _has_reply(self, candidate: Candidate) -> bool:
        if candidate.edits:
            return self.evaluator.has_reply(key_of(candidate.id, candidate.guided))
        return self.evaluator.has_reply(f"{self.evaluator.seed_key(candidate.case.seed)}/0")

    def _start(self, candidate: Candidate, team: Crew) -> None:
        self._sending += 1
        self._started += 1
        team.start(self._try, candidate, team)

    def _start_requests(self, team: Crew) -> None:
        requests, self._requests = [*self._requests, *self.search.requests()], []
        for request in requests:
            self._serving[request.id] = self._started
            team.start(self._serve, request)

    def _refill(self) -> bool:
        self._backlog = self.search.ask(1)
        return bool(self._backlog)

    async def _try(self, candidate: Candidate, team: Crew) -> None:
        sending = True

        def replied() -> None:
            nonlocal sending
            self._sending -= sending
            sending = False
            team.nudge()

        try:
            await self._evaluate(candidate, self._seeds[candidate.seed_id], replied)
        except Stop:
            self._backlog.append(candidate)
            raise
        finally:
            replied()
        await self.evaluator.keep_what_was_paid_for()
        await self.evaluator.check_alive()

    async def _evaluate(
        self, candidate: Candidate, seed: Seed, replied: Callable[[], None]
    ) -> None:
        evaluator, search = self.evaluator, self.search
        if not candidate.edits:
            evaluation = await evaluator.sample(seed, 0, replied)
            self._note_baseline(evaluation)
        else:
            baseline = await evaluator.baseline(seed)
            if baseline is None:
                self._set_aside(seed)
                search.cancel(candidate)
                return
            if baseline.key[-2:] != "/0":
                self._note_baseline(baseline)
            key = key_of(candidate.id, candidate.guided)
            evaluation = await evaluator.evaluate(key, seed, candidate.edits, replied=replied)
            self.suspects.add(evaluation, baseline.reply)
        usable = evaluation.reply if evaluation.reply.error is None else None
        search.tell(candidate, verdicts=evaluation.verdicts, reply=usable)

    def _set_aside(self, seed: Seed) -> None:
        """Parking is not journalled, so a resume gives the seed another chance."""
        self.dead_seeds.add(seed.id)
        engine, rules = engine_of(self.search), len(self.job.rules)
        for rule in range(rules):
            engine.core.mark(engine.seed_numbers[seed.id] * rules + rule, "park")

    def _note_baseline(self, evaluation: Evaluation) -> None:
        """Variants can show nothing about a rule that the seed already breaks. Nor can they about
        a check that does not apply to the seed for want of a field."""
        self.suspects.add(evaluation, None)
        seed = evaluation.seed
        for rule in self.job.rules:
            needs = getattr(rule.check, "seed_field", None)
            idle = (
                needs and evaluation.status(rule.id) == "not_applicable" and len(self.job.rules) > 1
            )
            if idle or self.suspects.fails_unchanged(seed.id, rule.id):
                self.search.retire(seed.id, rule.id)

    async def _serve(self, request: Request) -> None:
        edits: list[Edit] = []
        try:
            edits = await serve(request, self.job.rewrite_guard)
        except Stop:
            self._requests.append(request)
            raise
        except Exception as error:
            self.faults[request.operator.name] = redact(f"{type(error).__name__}: {error}")
        finally:
            del self._serving[request.id]
        # A model that was shown the app's reply may repeat a secret from it.
        self.search.supply(request, [e for e in edits if redact(e.payload) == e.payload])
        await self.evaluator.keep_what_was_paid_for()


@dataclass
class Checking:
    """Starts on a suspect only if the calls left are likely to finish it."""

    job: Job
    evaluator: Evaluator
    ledger: Ledger
    suspects: Suspects
    search: Search | None

    def __post_init__(self) -> None:
        self.verifier = Verifier(self.evaluator, self.suspects, self.job.search.repeats)
        # For each suspect under way: the calls that it is likely to take, and those it must have.
        self._held: dict[Suspect, tuple[int, int]] = {}
        self._searched = {seed.id for seed in self.job.seeds}

    async def run(self, allowance: int, last: bool = True) -> None:
        """Only the `last` calls go to confirming a suspect that there is no room to shrink."""
        ledger = self.ledger
        ledger.ceiling = min(ledger.budget.calls, ledger.calls["target"] + allowance)
        try:
            with suppress(BudgetSpent):
                while await self._pass(last):
                    pass
        finally:
            ledger.ceiling = ledger.budget.calls

    async def _pass(self, last: bool) -> bool:
        """Goes through the queue once. True if that settled any: there may then be new ones."""
        width, started = window(self.job, self.evaluator), False
        opens = getattr(self.job.target, "open", None) is not None
        async with crew(self.ledger) as team:
            for suspect in self.suspects.waiting():
                per_trial = max(suspect.finding.case.turns, 1) + opens
                while team.running and not team.stop and self._must_wait(suspect, per_trial, width):
                    await team.change()
                if team.stop:
                    break
                if suspect.settled:  # dropped meanwhile, with the rest of an unsteady pair
                    continue
                least = per_trial * self.verifier.repeats
                likely = per_trial * self.verifier.expected_trials(suspect.finding)
                if self.suspects.is_explained(suspect):
                    self.suspects.settle(suspect, None)
                elif self.ledger.room >= (least if last else likely):
                    self._held[suspect], started = (likely, least), True
                    team.start(self._check, suspect, per_trial)
        return started

    def _must_wait(self, suspect: Suspect, per_trial: int, width: int) -> bool:
        held = sum(likely for likely, _ in self._held.values())
        likely = per_trial * self.verifier.expected_trials(suspect.finding)
        # Another of its seed's failures may explain it, and they share the seed's samples.
        sibling = any(other.finding.seed_id == suspect.finding.seed_id for other in self._held)
        return len(self._held) >= width or self.ledger.room - held < likely or sibling

    async def _check(self, suspect: Suspect, per_trial: int) -> None:
        def can_spare() -> bool:
            return self.ledger.room - sum(least for _, least in self._held.values()) >= per_trial

        seed, rule = suspect.finding.seed_id, suspect.finding.rule
        try:
            finding = await self.verifier.verify(suspect, can_spare)
        finally:
            del self._held[suspect]
        still_broken = self.suspects.settle(suspect, finding)
        if self.search is None or seed not in self._searched:
            return
        if (seed, rule) in self.suspects.unsteady or self.suspects.fails_unchanged(seed, rule):
            self.search.retire(seed, rule)
        elif not still_broken:
            self.search.reopen(seed, rule)
