"""Replaying cases, as a study: budgets, pools and errors then work as in any run.

Unless a cap on calls is given, there is room for every case and for the gate's further repeats.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fissure._run.progress import Watcher
from fissure._run.runner import Run
from fissure._run.suites.baseline import Baseline
from fissure._run.suites.leaks import leak_warnings
from fissure._run.suites.outcomes import Judging
from fissure._run.suites.replayed import CaseOutcome, Replayed, figures_of
from fissure._run.suites.samples import Samples
from fissure._run.suites.suitefile import SuiteCase
from fissure._types.conditions import require_readable
from fissure._types.errors import InputError
from fissure._types.findings import Reproduced
from fissure._types.job import Budget, Job, Lab, caps_in
from fissure._types.rules import Severity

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
    samples = Samples(job, cases)
    if baseline:
        baseline.forget(cases, samples.dismissal)
    study = _Replay(Judging(samples, baseline, fail_on, renewal), repeats)
    job = replace(
        job,
        seeds=list({case.seed.id: case.seed for case in cases}.values()),
        rules=list(samples.rules.values()),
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
    outcomes = study.judging.outcomes()
    return Replayed(replace(result, studies={study.name: study.figures(outcomes)}), outcomes)


def _with_room(job: Job, cases: Sequence[SuiteCase], repeats: int) -> Budget:
    if "calls" in caps_in(job.budget):
        return job.budget
    # A turn may be a loop over tools, and a case may need an opening call or its seed's reply.
    a_turn = _STEPS_OF_A_LOOP if job.app.toolbox else 1
    turns = max(max(case.case.turns, case.seed.max_turns, 1) for case in cases)
    longest = turns * a_turn + (job.app.open is not None)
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
    judging: Judging
    repeats: int
    name: str = "replay"

    async def run(self, lab: Lab) -> Mapping[str, Any]:
        try:
            await self.judging.play(lab, self.repeats)
        finally:
            outcomes = self.judging.outcomes()
            for outcome in (each for each in outcomes if not each.case.waived):
                dismissed = self.judging.samples.of[outcome.case.id].dismissed.values()
                for finding in (*outcome.findings, *(found for found, _ in dismissed)):
                    lab.report(finding)
        return self.figures(outcomes)

    def figures(self, outcomes: Sequence[CaseOutcome]) -> dict[str, Any]:
        judging = self.judging
        return figures_of(outcomes, judging.forbidden(), judging.renewal, judging.quiet())
