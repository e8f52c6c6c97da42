"""Confirming and shrinking failures, within a share of the calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from fissure._bugs.grouping import LEAST_SAMPLES, is_by_chance
from fissure._calls.fanout import fan_out
from fissure._run.evaluator import Evaluator
from fissure._run.following import Following
from fissure._run.suspects import Suspect, Suspects
from fissure._search.search import Search
from fissure._search.shrink import Shrink
from fissure._types.edits import Candidate, Edit
from fissure._types.errors import BudgetSpent
from fissure._types.findings import Evaluation, Finding, Reproduced
from fissure._types.records import short_digest
from fissure._types.rules import Rule
from fissure.rules import score

# Repeats that must all agree before the app is taken to be steady.
_STEADY_AFTER = 6
# Failures of a rule that never came again, after which the app may be failing by chance.
_FLUKES, MOST_SAMPLES = 3, 100


class Verifier:
    """Every trial is a fresh call, judged afresh, and the repeats that are reported come last:
    they took no part in choosing the edits, so their count is not flattered by the choice."""

    def __init__(self, evaluator: Evaluator, suspects: Suspects, repeats: int) -> None:
        self._evaluator, self._suspects, self.repeats = evaluator, suspects, repeats
        self._rules = {rule.id: rule for rule in evaluator.job.rules}
        self._agreed = 0
        # The same case has both passed and failed.
        repeats_of = (finding.reproduced for finding in suspects.all_findings())
        self.noisy = isinstance(suspects, Following) and any(r.failed < r.tried for r in repeats_of)

    def expected_trials(self, finding: Finding) -> int:
        if not finding.edits or (finding.shrunk and not (self.noisy and finding.edits[1:])):
            return self.repeats
        if self.noisy:
            return 3 * self.repeats + 2 * len(finding.edits)
        return self.repeats + len(finding.edits) + (self._agreed < _STEADY_AFTER)

    async def verify(self, suspect: Suspect, can_spare: Callable[[], bool]) -> Finding | None:
        """What the failure comes to. None if the unchanged seed explains it.

        `can_spare` says whether there is a call to spend on more than the final repeats.
        """
        found, rule = suspect.finding, self._rules[suspect.finding.rule]
        if not found.edits:
            return replace(await self._confirm(suspect, found), shrunk=True)
        baseline = await self._evaluator.baseline(found.seed)
        if rule.traits.compares and not await self._seed_settles(found, rule):
            self._suspects.mark_unsteady(found.seed_id, rule.id)
            return None
        if self._agreed < _STEADY_AFTER and not self.noisy and can_spare():
            await self._confirm(suspect, found, repeats=1)
        if found.shrunk and not self.noisy:
            return await self._confirm(suspect, found)
        confirmed = None
        if self.noisy:
            confirmed = await self._confirm(suspect, found)
            if not confirmed.reproduced.failed:
                return confirmed
            doubtful = not self._suspects.seed_is_sound(found)
            if doubtful and can_spare() and await self._seed_fails(found, rule):
                return None
        smallest, finished = await self._shrink(suspect, confirmed, can_spare)
        if smallest is None:
            return replace(confirmed or await self._confirm(suspect, found), shrunk=finished)
        reply = baseline.reply if baseline else None
        shrunk = await self._confirm(suspect, self._suspects.finding(smallest, rule, reply))
        if shrunk.status != "confirmed" and (confirmed or can_spare()):
            confirmed = confirmed or await self._confirm(suspect, found)
            if confirmed.reproduced.failed > shrunk.reproduced.failed:
                return confirmed
        return replace(shrunk, shrunk=finished)

    async def fluke(self, suspect: Suspect) -> Finding | None:
        """The finding, if no repeat of it fails. The first that does is the last."""
        found, repeated = suspect.finding, None
        for repeats in range(1, self.repeats + 1):
            repeated = await self._confirm(suspect, found, repeats)
            if not repeated.is_fluke:
                return None
        return repeated

    async def by_chance(self, rule: Rule, most: int) -> Finding | None:
        """Sends unchanged seeds until one fails, for an app that may fail whatever the input."""
        suspects, failures, tried = self._suspects, [], 0
        seeds = [
            s for s in self._evaluator.job.seeds if not suspects.fails_unchanged(s.id, rule.id)
        ]
        for number in range(most if seeds else 0):
            sample = await self._evaluator.evaluate(
                f"chance/{number}", seeds[number % len(seeds)], ()
            )
            tried += sample.status(rule.id) in ("pass", "fail")
            failures += [sample] * (sample.status(rule.id) == "fail")
            if failures and tried >= LEAST_SAMPLES:
                found = suspects.finding(failures[0], rule, None)
                return replace(found, reproduced=Reproduced(len(failures), tried), shrunk=True)
        return None

    async def _trial(
        self, purpose: str, suspect: Suspect, edits: tuple[Edit, ...], number: int
    ) -> Evaluation:
        key = f"{purpose}/{suspect.number}/{short_digest(edits)}/{number}"
        evaluation = await self._evaluator.evaluate(key, suspect.finding.seed, edits)
        if edits:
            # A trial is a case like any other, and may break another rule.
            self._suspects.add(evaluation, suspect.finding.baseline, but=suspect.finding.rule)
        await self._evaluator.check_alive()
        return evaluation

    async def _confirm(self, suspect: Suspect, finding: Finding, repeats: int = 0) -> Finding:
        """An error is neither a pass nor a failure: a repeat with no verdict is not counted."""
        wanted, failed, tried = repeats or self.repeats, 0, 0
        for number in range(2 * wanted):
            trial = await self._trial("confirm", suspect, finding.edits, number)
            status = trial.status(finding.rule)
            tried += status != "unscored"
            failed += status == "fail"
            if tried == wanted:
                break
        self.noisy |= failed < tried
        self._agreed += failed
        # What was seen only after a `restore` may be that hook's doing.
        is_sure = finding.forbidden and not (
            self._evaluator.job.app.restore and finding.case.turns > 1
        )
        return replace(finding, reproduced=Reproduced(failed, tried), forbidden=is_sure)

    async def _shrink(
        self, suspect: Suspect, confirmed: Finding | None, can_spare: Callable[[], bool]
    ) -> tuple[Evaluation | None, bool]:
        """The smallest failing evaluation, if any is smaller, and whether shrinking finished.

        On a random app each step gets two trials. A reliable failure must stay reliable, so both
        must fail; for a flaky one, either will do.
        """
        found, smallest, finished = suspect.finding, None, True
        shrink = Shrink(found.seed, Candidate(-1, found.case, found.edits, found.rule))
        needed = 2 if confirmed and confirmed.status == "confirmed" else 1
        while candidate := shrink.ask():
            failures: list[Evaluation] = []
            passes = 0
            for number in range(4):
                if not can_spare():
                    return smallest, False
                trial = await self._trial("shrink", suspect, candidate.edits, number)
                status = trial.status(found.rule)
                failures += [trial] if status == "fail" else []
                passes += status in ("pass", "not_applicable")
                if len(failures) == needed or passes > (2 if confirmed else 1) - needed:
                    break
            else:
                finished = False
            smallest = failures[0] if len(failures) == needed else smallest
            shrink.tell(failed=len(failures) == needed)
        return smallest, finished

    async def _seed_fails(self, found: Finding, rule: Rule) -> bool:
        """Whether a random app fails on the unchanged seed too. That is then the finding."""
        samples = [await self._evaluator.sample(found.seed, n + 1) for n in range(self.repeats)]
        failures = [sample for sample in samples if sample.status(rule.id) == "fail"]
        if 2 * len(failures) < len(samples):
            return False
        self._suspects.add(failures[0], None)
        return True

    async def _seed_settles(self, found: Finding, rule: Rule) -> bool:
        """Samples the seed until it repeats itself. If it never does, a change proves nothing."""
        replies = list(self._evaluator.replies_to(found.seed)[:1])
        repeated = 0
        for number in range(1, 2 * self.repeats + 2):
            reply = (await self._evaluator.sample(found.seed, number)).reply
            if reply.error is not None:
                continue
            verdicts = await score([rule], replace(found.case, baselines=tuple(replies)), reply)
            is_new = verdicts[rule.id].status == "fail"
            self.noisy |= is_new
            repeated = 0 if is_new else repeated + 1
            replies.append(reply)
            if repeated >= (self.repeats if self.noisy else 1):
                return True
        return False


class Confirming:
    """Starts on a suspect only if the calls left are likely to finish it."""

    def __init__(self, search: Search, evaluator: Evaluator, suspects: Suspects) -> None:
        self.job, self.meter = evaluator.job, evaluator.record.meter
        self.search, self.suspects, self._evaluator = search, suspects, evaluator
        self.verifier = Verifier(evaluator, suspects, self.job.search.repeats)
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

    def chancy_rules(self) -> list[Rule]:
        """Those with several flukes, for which the unchanged seeds have yet to be sampled."""
        findings = self.suspects.all_findings()
        flukes = Counter(finding.rule for finding in findings if finding.is_fluke)
        done = {finding.rule for finding in findings if is_by_chance(finding)}
        # A reply that differs from the seed's by chance breaks no promise.
        rules = (rule for rule in self.job.rules if not rule.traits.compares)
        return [rule for rule in rules if flukes[rule.id] >= _FLUKES and rule.id not in done]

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
