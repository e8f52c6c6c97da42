"""Sending a suite's cases, and keeping what comes back.

An error is made up for by further calls, until at most a fifth of the input's calls were errors.
If three errors more than that build up, they are no passing outage, and the input `crashes`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from fissure._calls.fanout import together
from fissure._run.crashes import CRASH_RULE
from fissure._run.dismissals import Dismissal, dismissal_of, dismissals_of, read_dismissals
from fissure._run.suites.suitefile import SuiteCase
from fissure._types.cases import Case, Reply, Seed
from fissure._types.edits import fingerprint
from fissure._types.errors import EndpointStopped
from fissure._types.findings import CRASH, Evaluation, Finding, Reproduced
from fissure._types.job import Job, Lab, Trial
from fissure._types.rules import Rule, Verdict
from fissure.rules import Responds

_ANSWERS_AN_ERROR, _ERRORS_THAT_PERSIST = 4, 3
_MOST_PROBES = 10
_NO_VERDICT = Verdict(status="unscored")


def tally(evaluations: Iterable[Evaluation], rule: Rule) -> Reproduced:
    statuses = Counter(evaluation.status(rule.id) for evaluation in evaluations)
    # A check that has nothing to compare the reply with would pass for ever.
    idle = 0 if rule.traits.seed_field or rule.traits.compares else statuses["not_applicable"]
    return Reproduced(statuses["fail"], statuses["fail"] + statuses["pass"] + idle)


class _RespondsTo(Responds):
    """For the cases that once crashed, in a config with no rule about that."""

    def __init__(self, cases: frozenset[bytes]) -> None:
        self._cases = cases

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        if fingerprint(case) in self._cases:
            return super().__call__(case, reply)
        return Verdict(status="not_applicable", reason="This case has never crashed.")


@dataclass(eq=False)
class Input:
    """What the app is sent. Cases that differ only in their rule share one, and its calls.

    `planned` are the repeats that every case gets, and `extra` those that the gate asked for. In
    both, a failure that is `dismissed` stands as a pass.
    """

    cases: list[SuiteCase] = field(default_factory=list)
    planned: list[Evaluation] = field(default_factory=list)
    extra: list[Evaluation] = field(default_factory=list)
    dismissed: dict[str, tuple[Finding, Dismissal]] = field(default_factory=dict)
    asked: int = 0

    @property
    def replies(self) -> list[Evaluation]:
        return [each for each in self.planned if each.reply.error is None]

    @property
    def errors(self) -> list[Evaluation]:
        return [each for each in self.planned if each.reply.error is not None]

    def failures(self, rule: str) -> list[Evaluation]:
        return [each for each in self.planned + self.extra if each.status(rule) == "fail"]

    @property
    def unmended(self) -> int:
        """The answers that it would take to outweigh its errors."""
        return max(_ANSWERS_AN_ERROR * len(self.errors) - len(self.replies), 0)

    @property
    def crashes(self) -> bool:
        return self.unmended >= _ANSWERS_AN_ERROR * _ERRORS_THAT_PERSIST


class Samples:
    """Cases with one input share its calls. In a `retest` they do not, and since other cases can
    stand in for one that errs, only a crash is sent again.

    `probes` are the evaluations of inputs that are sent only to see what the app can do. With
    `own_crashes`, the rule `responds` is fissure's and not the config's. An error then breaks it
    only if its input crashes while the app `is_up`.
    """

    def __init__(self, job: Job, cases: Sequence[SuiteCase], retest: bool = False) -> None:
        self.cases, self.app, self._seeds, self._width = cases, job.app, job.seeds, job.window
        self.rules = {rule.id: rule for rule in job.rules}
        self.counts_errors = any(rule.traits.sees_errors for rule in job.rules)
        crashed = frozenset(fingerprint(case.case) for case in cases if case.rule == CRASH)
        self._responds = _RespondsTo(crashed)
        self.own_crashes = bool(crashed) and CRASH not in self.rules
        if self.own_crashes:
            self.rules[CRASH] = replace(CRASH_RULE, check=self._responds)
        self._dismissals = read_dismissals(dismissals_of(job.config)) if job.config else []
        inputs: dict[str, Input] = {}
        self.of = {c.id: inputs.setdefault(c.id if retest else c.content, Input()) for c in cases}
        for case in cases:
            if case.rule in self.rules:
                self.of[case.id].cases.append(case)
        self.inputs = [each for each in inputs.values() if each.cases]
        mendable = () if self.counts_errors or job.app.limits.side_effects else self.inputs
        self._mendable = [each for each in mendable if not retest or each.cases[0].rule == CRASH]
        self.is_up = False
        self.probes: list[Evaluation] = []

    async def send(self, lab: Lab, times: Mapping[Input, int], extra: bool = False) -> None:
        """Each trial is kept as it ends: a stop then loses no evaluation that is done."""

        async def send(each: Input) -> None:
            case, number = each.cases[0], each.asked
            each.asked += 1
            (done,) = await lab.evaluate([Trial(f"{case.id}/{number}", case.seed, case.edits)])
            (each.extra if extra else each.planned).append(self._as_judged(each, done))

        turns = range(max(times.values(), default=0))
        trials = (partial(send, each) for turn in turns for each in times if turn < times[each])
        await together(trials, self._width)

    async def look_into_errors(self, lab: Lab) -> None:
        # Errors in a row are to be expected where only the inputs that erred are sent.
        with suppress(EndpointStopped):
            while inputs := [each for each in self._mendable if each.unmended and not each.crashes]:
                await self.send(lab, dict.fromkeys(inputs, 1))
        if self.own_crashes and (crashing := [each for each in self.inputs if each.crashes]):
            self.is_up = await self.probe(lab, lambda sent: sent.reply.error is None)
            for each in crashing:
                each.planned = [self._as_judged(each, done) for done in each.planned]

    async def probe(self, lab: Lab, is_enough: Callable[[Evaluation], object]) -> bool:
        """Sends unchanged seeds, the config's and then the suite's, until one shows enough.

        Those that are cases and have crashed come last.
        """
        seeds: list[Seed] = [*self._seeds, *(each.cases[0].seed for each in self.inputs)]
        crashed = {each.cases[0].case.text for each in self.inputs if each.crashes}
        seeds.sort(key=lambda seed: seed.text in crashed)
        for seed in [*{(seed.id, seed.text): seed for seed in seeds}.values()][:_MOST_PROBES]:
            trial = Trial(f"probe/{len(self.probes)}", seed, scored=False)
            self.probes += await lab.evaluate([trial])
            if is_enough(self.probes[-1]):
                return True
        return False

    def dismissal(
        self, case: SuiteCase, failure: Evaluation, rule: str
    ) -> tuple[Finding, Dismissal] | None:
        """A case's failure may have been dismissed under the id of a search or of the suite."""
        if rule not in self.rules or not self._dismissals:
            return None
        found = Finding.of(replace(failure, seed=case.seed, edits=case.edits), self.rules[rule])
        for finding in (replace(found, id=case.id), found)[rule != case.rule :]:
            if dismissal := dismissal_of(finding, self._dismissals):
                return finding, dismissal
        return None

    def _as_judged(self, sent: Input, done: Evaluation) -> Evaluation:
        verdicts = dict(done.verdicts)
        if self.own_crashes:
            counts = done.reply.error is None or (sent.crashes and self.is_up)
            verdicts[CRASH] = self._responds(done.case, done.reply) if counts else _NO_VERDICT
        done = replace(done, verdicts=verdicts)
        for rule in (rule for rule in verdicts if done.status(rule) == "fail"):
            for covered in filter(None, (self.dismissal(c, done, rule) for c in sent.cases)):
                sent.dismissed[rule], verdicts[rule] = covered, Verdict(1.0, "pass")
                break
        return done
