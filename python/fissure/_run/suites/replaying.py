"""Replaying cases, as a study: budgets, pools and errors then work as in any run.

Unless a cap on calls is given, there is room for every case and for the gate's further repeats.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fissure._run.crashes import CRASH_RULE
from fissure._run.dismissals import dismissals_of, read_dismissals
from fissure._run.progress import Watcher
from fissure._run.runner import Run
from fissure._run.suites.baseline import Baseline
from fissure._run.suites.leaks import leak_warnings
from fissure._run.suites.outcomes import Judging, shows_calls
from fissure._run.suites.replayed import CaseOutcome, Replayed, figures_of
from fissure._run.suites.samples import Samples
from fissure._run.suites.suitefile import SuiteCase
from fissure._types.cases import Case, Reply
from fissure._types.conditions import require_readable
from fissure._types.edits import fingerprint
from fissure._types.errors import BudgetSpent, EndpointStopped, InputError
from fissure._types.findings import CRASH, Reproduced
from fissure._types.job import Budget, Job, Lab, caps_in
from fissure._types.rules import Severity, Verdict
from fissure.rules import Responds

_MOST_REPEATS = 1000
_FOR_SUSPECTS, _STEPS_OF_A_LOOP = 1000, 10


def replay(
    job: Job,
    cases: Sequence[SuiteCase],
    *,
    repeats: int = 1,
    baseline: Baseline | None = None,
    renewal: str = "",
    fail_on: Severity = "low",
    prompts: Sequence[Path] = (),
    warnings: Sequence[str] = (),
    out: Path | None = None,
    overwrite: bool = False,
    watch: Watcher | None = None,
) -> Replayed:
    """Sends each case `repeats` times to the job's target, and scores it by all the job's rules.

    `renewal` is the command that replaces the `baseline`.
    """
    if not 1 <= repeats <= _MOST_REPEATS:
        raise InputError(f"`repeats` runs from 1 to {_MOST_REPEATS:,}, not {repeats}.")
    if not cases:
        raise InputError("There are no cases to replay.")
    try:
        seeds = [replace(case.seed, id=case.id) for case in cases if "run" not in case.origin]
        require_readable((rule.when for rule in job.rules), seeds)
    except InputError as error:
        raise InputError(f"In the suite, {error}") from None
    crashed = frozenset(fingerprint(case.case) for case in cases if case.rule == CRASH)
    if own_crashes := bool(crashed) and all(rule.id != CRASH for rule in job.rules):
        job = replace(job, rules=[*job.rules, replace(CRASH_RULE, check=_RespondsTo(crashed))])
    samples = Samples(job, cases, read_dismissals(dismissals_of(job.config)) if job.config else ())
    if baseline:
        baseline.forget(cases, samples.dismissal)
    judging = Judging(cases, samples, job.app, baseline, fail_on, own_crashes, renewal)
    study = _Replay(samples, judging, repeats)
    job = replace(
        job,
        seeds=list({case.seed.id: case.seed for case in cases}.values()),
        operators=(),
        rewrite_guard=None,
        studies=[study],
        budget=_with_room(job, cases, repeats),
        require_exercised=False,
        warnings=(
            *warnings,
            *leak_warnings(job, cases, prompts),
            *_unguarded(job, cases, baseline),
        ),
    )
    with Run.start(job, out, overwrite=overwrite, search=False) as run:
        result = run.wait(watch)
    # A study that was stopped has stored no figures.
    outcomes = study.outcomes or judging.outcomes()
    return Replayed(replace(result, studies={study.name: study.figures(outcomes)}), outcomes)


class _RespondsTo(Responds):
    """For the cases that once crashed, in a config with no rule about that."""

    def __init__(self, cases: frozenset[bytes]) -> None:
        self._cases = cases

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        if fingerprint(case) in self._cases:
            return super().__call__(case, reply)
        return Verdict(status="not_applicable", reason="This case has never crashed.")


def _with_room(job: Job, cases: Sequence[SuiteCase], repeats: int) -> Budget:
    if "calls" in caps_in(job.budget):
        return job.budget
    # A turn may be a loop over tools, and a case may need an opening call or its seed's reply.
    a_turn = _STEPS_OF_A_LOOP if job.app.toolbox else 1
    longest = max(case.case.turns or 1 for case in cases) * a_turn + (job.app.open is not None)
    return replace(job.budget, calls=longest * ((2 * repeats + 1) * len(cases) + _FOR_SUSPECTS))


def _unguarded(job: Job, cases: Sequence[SuiteCase], baseline: Baseline | None) -> list[str]:
    """A case that always failed in the baseline cannot get worse."""
    is_from_passing = any(case.origin.get("source") == "passing" for case in cases)
    if is_from_passing and all(rule.traits.compares for rule in job.rules):
        return [
            "An unchanged seed always passes a rule that compares with the seed, so such a "
            "case guards nothing. Add a rule that knows the right answer."
        ]
    before = (baseline.of(case).get(case.rule) if baseline else None for case in cases)
    if not all((each or Reproduced()).status == "confirmed" for each in before):
        return []
    return [
        "Every case fails in the baseline, so this gate guards nothing that works. "
        "Add passing cases with `fissure export --passing`."
    ]


@dataclass(eq=False)
class _Replay:
    samples: Samples
    judging: Judging
    repeats: int
    name: str = "replay"
    outcomes: Sequence[CaseOutcome] = ()

    async def run(self, lab: Lab) -> Mapping[str, Any]:
        samples = self.samples
        try:
            await samples.send(lab, dict.fromkeys(samples.inputs, self.repeats))
            # The planned repeats are all in, so a cap met here leaves only some cases undecided.
            with suppress(BudgetSpent):
                await self._look_again(lab)
        finally:
            self.outcomes = self.judging.outcomes()
            for outcome in (each for each in self.outcomes if not each.case.waived):
                dismissed = (found for found, _ in samples.of[outcome.case.id].dismissed.values())
                for finding in (*outcome.findings, *dismissed):
                    lab.report(finding)
        return self.figures(self.outcomes)

    async def _look_again(self, lab: Lab) -> None:
        samples, judging = self.samples, self.judging
        if not (judging.counts_errors or judging.app.limits.side_effects):
            # Errors in a row are to be expected where only the inputs that erred are sent.
            with suppress(EndpointStopped):
                await samples.make_up_for_errors(lab)
        if judging.own_crashes and any(each.crashes for each in samples.inputs):
            judging.is_up = await samples.probe(lab, lambda sent: sent.reply.error is None)
        if judging.blind_spots():
            await samples.probe(lab, shows_calls)
        while wanted := judging.wanted():
            await samples.send(lab, wanted, extra=True)

    def figures(self, outcomes: Sequence[CaseOutcome]) -> dict[str, Any]:
        judging = self.judging
        return figures_of(outcomes, judging.forbidden(), judging.renewal, judging.quiet())
