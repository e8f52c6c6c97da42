"""Confirming and shrinking failures, within a share of the calls.

Once the app has shown itself to be random, a new failure must come again before it is narrowed
down, and a result of several edits is shrunk again with two trials a step. If three failures of a
rule never come again, up to 100 unchanged seeds are sent near the end, to see whether it fails by
chance.

With `aim: seeds`, every finding is shrunk and confirmed, halfway (from 200 calls) and at the end,
within `search.verify`. A seed and rule then keep at most three findings in each mode.
"""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

from fissure._calls.fanout import fan_out
from fissure._run.evaluator import Evaluator
from fissure._run.following import Following
from fissure._run.suspects import Suspects
from fissure._search.search import Search
from fissure._search.verifying import Suspect, Verifier, chancy_rules
from fissure._types.errors import BudgetSpent
from fissure._types.findings import Evaluation, Finding
from fissure._types.rules import Rule


class Confirming:
    """Starts on a suspect only if the calls left are likely to finish it."""

    def __init__(self, search: Search, evaluator: Evaluator, suspects: Suspects) -> None:
        self.job, self.meter = evaluator.job, evaluator.record.meter
        self.search, self.suspects, self._evaluator = search, suspects, evaluator
        job, repeated = self.job, (finding.reproduced for finding in suspects.all_findings())
        noisy = isinstance(suspects, Following) and any(r.failed < r.tried for r in repeated)
        limits = job.search.repeats, bool(job.app.restore), noisy
        self.verifier = Verifier(evaluator, suspects, job.rules, job.seeds, *limits)
        # For each suspect under way: the calls that it is likely to take, and those it must have.
        self._held: dict[Suspect, tuple[int, int]] = {}
        self._searched = {seed.id for seed in self.job.seeds}

    async def run(self, allowance: int, last: bool = True) -> None:
        """Only the `last` calls go to confirming a suspect that there is no room to shrink."""
        meter = self.meter
        meter.ceiling = min(meter.budget.calls, meter.calls["target"] + allowance)
        try:
            with suppress(BudgetSpent):
                while await self._pass(last):
                    pass
        finally:
            meter.ceiling = meter.budget.calls

    async def sift(self, failure: Evaluation) -> None:
        """Once the app has shown that it is random, a failure is isolated only if it recurs."""
        if not (isinstance(self.suspects, Following) and self.verifier.noisy and failure.edits):
            return
        for rule in (rule for rule in self.job.rules if failure.status(rule.id) == "fail"):
            suspect = self.suspects.row_of(id_ := Finding.of(failure, rule).id)
            with suppress(BudgetSpent):
                fluke = suspect and not suspect.settled and await self.verifier.fluke(suspect)
                if suspect and fluke and self.suspects.row_of(id_) is suspect:
                    self.suspects.settle(suspect, fluke)

    def drop_doubtful(self) -> Counter[str]:
        """Drops, and counts by rule, the changed answers that were never set against chance.

        They stand where the app has shown itself steady.
        """
        is_steady = any(f.status == "confirmed" for f in self.suspects.all_findings())
        is_steady = is_steady and not (self.verifier.noisy or self.suspects.unsteady)
        compared = {rule.id for rule in self.job.rules if rule.traits.compares}
        dropped: Counter[str] = Counter()
        while not is_steady and (
            doubtful := [s for s in self.suspects.waiting() if s.finding.rule in compared]
        ):
            for suspect in (each for each in doubtful if not each.settled):
                dropped[suspect.finding.rule] += 1
                self.suspects.settle(suspect, None)
        return dropped

    def chancy_rules(self) -> list[Rule]:
        return chancy_rules(self.job.rules, self.suspects.all_findings())

    async def look_for_chance(self, samples: int) -> None:
        for rule in self.chancy_rules() if isinstance(self.suspects, Following) else ():
            with suppress(BudgetSpent):
                if found := await self.verifier.by_chance(rule, samples):
                    self.search.revise(found.id, found)
                    self.suspects.follow()  # type: ignore[attr-defined]

    async def _pass(self, last: bool) -> bool:
        """Goes through the queue once. True if that settled any: there may then be new ones."""
        width, started = self.job.window, False
        async with fan_out() as tasks:
            for suspect in self.suspects.waiting(last):
                per_trial = self.job.calls_for(suspect.finding)
                while (
                    tasks.running and not tasks.stop and self._must_wait(suspect, per_trial, width)
                ):
                    await tasks.change()
                if tasks.stop:
                    break
                if suspect.settled:  # dropped meanwhile, with the rest of an unsteady pair
                    continue
                least = per_trial * self.verifier.repeats
                likely = per_trial * self.verifier.expected_trials(suspect.finding)
                if self.suspects.is_explained(suspect):
                    self.suspects.settle(suspect, None)
                elif self.meter.room >= (least if last else likely):
                    self._held[suspect], started = (likely, least), True
                    tasks.start(self._check, suspect, per_trial)
        return started

    def _must_wait(self, suspect: Suspect, per_trial: int, width: int) -> bool:
        held = sum(likely for likely, _ in self._held.values())
        likely = per_trial * self.verifier.expected_trials(suspect.finding)
        # Another of its seed's failures may explain it, and they share the seed's samples.
        sibling = any(other.finding.seed_id == suspect.finding.seed_id for other in self._held)
        return len(self._held) >= width or self.meter.room - held < likely or sibling

    async def _check(self, suspect: Suspect, per_trial: int) -> None:
        def can_spare() -> bool:
            return self.meter.room - sum(least for _, least in self._held.values()) >= per_trial

        found = suspect.finding
        seed, rule = found.seed_id, found.rule
        try:
            finding = await self.verifier.verify(suspect, can_spare)
        finally:
            del self._held[suspect]
        still_broken = self.suspects.settle(suspect, finding)
        if seed not in self._searched:
            return
        if (
            not isinstance(self.suspects, Following)
            and self._evaluator.number_of(found.seed) is not None
        ):
            self.search.revise(found.id, suspect.finding if suspect.shown else None)
        if (seed, rule) in self.suspects.unsteady or self.suspects.fails_unchanged(seed, rule):
            self.search.retire(seed, rule)
        elif not still_broken:
            self.search.reopen(seed, rule)
