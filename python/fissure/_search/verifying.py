"""What repeats make of one failure. A run and a harness's `Search` both check by this."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from fissure._search.bugs.grouping import LEAST_SAMPLES, is_by_chance
from fissure._search.shrink import Shrink
from fissure._types.cases import Reply, Seed
from fissure._types.edits import Candidate, Edit, Edits
from fissure._types.findings import Evaluation, Finding, Reproduced
from fissure._types.records import short_digest
from fissure._types.rules import Rule
from fissure.rules import score

# Repeats that must all agree before the app is taken to be steady.
_STEADY_AFTER = 6
# Failures of a rule that never came again, after which the app may be failing by chance.
_FLUKES, MOST_SAMPLES = 3, 100


@dataclass(slots=True, eq=False)
class Suspect:
    """`settled` says that confirming and shrinking are over."""

    number: int
    finding: Finding
    shown: bool
    settled: bool = False


class Evaluating(Protocol):
    """Gives each key's evaluation, and the same one when it is asked again."""

    async def evaluate(self, key: str, seed: Seed, edits: Edits) -> Evaluation: ...
    async def sample(self, seed: Seed, number: int) -> Evaluation: ...
    async def baseline(self, seed: Seed) -> Evaluation | None: ...
    async def check_alive(self) -> None: ...
    def replies_to(self, seed: Seed) -> tuple[Reply, ...]: ...


class Keeping(Protocol):
    """Where the failures are kept."""

    def finding(self, evaluation: Evaluation, rule: Rule, baseline: Reply | None) -> Finding: ...
    def add(
        self, evaluation: Evaluation, baseline: Reply | None, but: str | None = None
    ) -> None: ...
    def fails_unchanged(self, seed_id: str, rule: str) -> bool: ...
    def seed_is_sound(self, finding: Finding) -> bool: ...
    def mark_unsteady(self, seed_id: str, rule: str) -> None: ...


def chancy_rules(rules: Iterable[Rule], findings: Sequence[Finding]) -> list[Rule]:
    """Those with several flukes, for which the unchanged seeds have yet to be sampled."""
    flukes = Counter(finding.rule for finding in findings if finding.is_fluke)
    done = {finding.rule for finding in findings if is_by_chance(finding)}
    # A reply that differs from the seed's by chance breaks no promise.
    promises = (rule for rule in rules if not rule.traits.compares)
    return [rule for rule in promises if flukes[rule.id] >= _FLUKES and rule.id not in done]


@dataclass(eq=False)
class Verifier:
    """Every trial is a fresh call, judged afresh, and the repeats that are reported come last:
    they took no part in choosing the edits, so their count is not flattered by the choice.

    It is `noisy` once one case has both passed and failed. The app `restores` if it has that hook.
    """

    _evaluator: Evaluating
    _suspects: Keeping
    rules: Sequence[Rule]
    seeds: Sequence[Seed]
    repeats: int
    restores: bool = False
    noisy: bool = False
    agreed: int = 0

    def expected_trials(self, finding: Finding) -> int:
        if not finding.edits or (finding.shrunk and not (self.noisy and finding.edits[1:])):
            return self.repeats
        if self.noisy:
            return 3 * self.repeats + 2 * len(finding.edits)
        return self.repeats + len(finding.edits) + (self.agreed < _STEADY_AFTER)

    async def verify(self, suspect: Suspect, can_spare: Callable[[], bool]) -> Finding | None:
        """What the failure comes to. None if the unchanged seed explains it.

        `can_spare` says whether there is a call to spend on more than the final repeats.
        """
        found = suspect.finding
        rule = next(rule for rule in self.rules if rule.id == found.rule)
        if not found.edits:
            return replace(await self._confirm(suspect, found), shrunk=True)
        if not rule.traits.compares:
            return await self._verify(suspect, rule, can_spare)
        was_noisy = self.noisy
        if await self._seed_settles(found, rule):
            verified = await self._verify(suspect, rule, can_spare)
            if self.noisy == was_noisy:
                return verified
            # The repeats have just shown the app to be random, so the seed is tried as for one.
            if await self._seed_settles(found, rule):
                return verified and await self._still_differs(verified, rule)
        self._suspects.mark_unsteady(found.seed_id, rule.id)
        return None

    async def _still_differs(self, finding: Finding, rule: Rule) -> Finding | None:
        case = replace(finding.case, baselines=self._evaluator.replies_to(finding.seed))
        verdicts = await score([rule], case, finding.response)
        return None if verdicts[rule.id].status == "pass" else finding

    async def _verify(
        self, suspect: Suspect, rule: Rule, can_spare: Callable[[], bool]
    ) -> Finding | None:
        found = suspect.finding
        baseline = await self._evaluator.baseline(found.seed)
        if self.agreed < _STEADY_AFTER and not self.noisy and can_spare():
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
        seeds = [s for s in self.seeds if not suspects.fails_unchanged(s.id, rule.id)]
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
        self.agreed += failed
        # What was seen only after a `restore` may be that hook's doing.
        is_sure = finding.forbidden and not (self.restores and finding.case.turns > 1)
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
        for number in range(1, 3 * self.repeats + 2):
            reply = (await self._evaluator.sample(found.seed, number)).reply
            if reply.error is not None:
                continue
            verdicts = await score([rule], replace(found.case, baselines=tuple(replies)), reply)
            is_new = verdicts[rule.id].status == "fail"
            if verdicts[rule.id].status == "unscored":  # The words are all there is to go by.
                is_new = all(reply.text != earlier.text for earlier in replies)
            self.noisy |= is_new
            repeated = 0 if is_new else repeated + 1
            replies.append(reply)
            if is_new and number > self.repeats + 1:
                break
            if repeated >= (2 * self.repeats if self.noisy else 1):
                return True
        return False
