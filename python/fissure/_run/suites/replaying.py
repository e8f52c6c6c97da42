"""Replaying cases, as a study: budgets, pools and errors then work as in any run.

Unless a cap on calls is given, there is room for every case and for the gate's further repeats.
A case that the app has been shown is warned of: passing it measures inoculation, not a fix.
"""

from __future__ import annotations

import inspect
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from fissure._files.text import read_text
from fissure._run.runner import Run, Watcher
from fissure._run.suites.gate import Baseline
from fissure._run.suites.outcomes import CaseOutcome, CaseStatus, Judging
from fissure._run.suites.samples import Samples
from fissure._run.suites.suitefile import SuiteCase
from fissure._types.conditions import folded, require_readable
from fissure._types.errors import InputError, some
from fissure._types.findings import Reproduced
from fissure._types.job import Budget, Job, Lab, caps_in
from fissure._types.records import leaves
from fissure._types.results import Result
from fissure._types.rules import Severity
from fissure._types.traits import TargetTraits

_WORDS: dict[CaseStatus, str] = {
    "fail": "failed",
    "no_verdict": "without a verdict",
    "fixed": "better than the baseline",
    "known": "no worse than the baseline",
    "minor": "failed below the chosen severity",
    "waived": "waived",
    "dismissed": "dismissed",
    "pass": "passed",
}
_MOST_REPEATS = 1000
_FOR_SUSPECTS, _STEPS_OF_A_LOOP = 1000, 10
# A shorter text can be in a prompt by chance.
_SHORTEST = 12
_DEEPEST = 4


@dataclass(frozen=True, slots=True)
class Replayed:
    """`outcomes` are in the order of the cases."""

    result: Result
    outcomes: Sequence[CaseOutcome]

    @property
    def exit_status(self) -> int:
        statuses = {outcome.status for outcome in self.outcomes}
        if self.result.stopped == "interrupted":
            return 130
        if "fail" in statuses:
            return 1
        return 3 if statuses & {"no_verdict", "fixed"} or self.result.stopped != "complete" else 0


def renewal_advice(command: str) -> str:
    return f"The baseline is out of date, so a fixed bug could return unseen. Renew it:  {command}"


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
    study = _Replay(judging := Judging(samples, baseline, fail_on, renewal), repeats)
    warnings = (*warnings, *_on_leaks(job, cases, prompts), *_unguarded(job, cases, baseline))
    job = replace(
        job,
        seeds=list({case.seed.id: case.seed for case in cases}.values()),
        rules=list(samples.rules.values()),
        operators=(),
        rewrite_guard=None,
        studies=[study],
        budget=_with_room(job, cases, repeats),
        require_exercised=False,
        warnings=warnings,
    )
    with Run.start(job, out, overwrite=overwrite, search=False) as run:
        result = run.wait(watch)
    # A study that was stopped has stored no figures.
    outcomes = judging.outcomes()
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


class _Replay:
    name = "replay"

    def __init__(self, judging: Judging, repeats: int) -> None:
        self._judging, self._repeats = judging, repeats

    async def run(self, lab: Lab) -> Mapping[str, Any]:
        try:
            await self._judging.play(lab, self._repeats)
        finally:
            outcomes = self._judging.outcomes()
            for outcome in (each for each in outcomes if not each.case.waived):
                dismissed = self._judging.samples.of[outcome.case.id].dismissed.values()
                for finding in (*outcome.findings, *(found for found, _ in dismissed)):
                    lab.report(finding)
        return self.figures(outcomes)

    def figures(self, outcomes: Sequence[CaseOutcome]) -> dict[str, Any]:
        """A later replay reads `cases` and `forbidden` as its baseline."""
        counts, renewal = Counter(outcome.status for outcome in outcomes), self._judging.renewal
        told = ", ".join(f"{counts[s]:,} {words}" for s, words in _WORDS.items() if counts[s])
        # A baseline that is renewed while a case fails, or may, would let that failure through.
        may_renew, advice = not (counts["fail"] or counts["no_verdict"]), {}
        if may_renew and counts["fixed"]:
            advice["renew"] = renewal
        elif may_renew and (quiet := self._judging.quiet()):
            advice["if_mended"] = (
                f"Failed in the baseline and not now, which may be chance: {some(quiet)}. If you "
                f"have mended that, renew the baseline, or it could return unseen:  {renewal}"
            )
        return {
            "summary": f"{len(outcomes):,} case{'s' * (len(outcomes) != 1)}: {told}.",
            **advice,
            "counts": {status: counts[status] for status in _WORDS},
            "rows": [
                {"id": o.case.id, "rule": o.case.rule, "status": status, "detail": o.detail}
                for status in _WORDS
                for o in outcomes
                if o.status == status != "pass"
            ],
            "cases": [
                {
                    "id": o.case.id,
                    "content": o.case.identity,
                    "status": o.status,
                    "rules": {rule: [n.failed, n.tried] for rule, n in o.tallies.items()},
                }
                for o in outcomes
            ],
            "forbidden": self._judging.forbidden(),
        }


def _prompt_of(app: TargetTraits) -> str:
    """What can be seen from here: a system prompt, a request body, or a Python target's module."""
    held = [app.system, app.body]
    if call := app.call:
        module = sys.modules.get(getattr(call, "__module__", ""))
        names = getattr(call, "__globals__", vars(module) if module else {})
        held += (value for name, value in names.items() if not name.startswith("__"))
        with suppress(OSError, TypeError):
            held.append(inspect.getsource(module or cast(Any, call)))
    return "\n".join(each for each in leaves(held, _DEEPEST) if isinstance(each, str))


def _on_leaks(job: Job, cases: Sequence[SuiteCase], prompts: Sequence[Path]) -> list[str]:
    """`prompts` are files that the app reads, where the config does not show them."""
    prompt = "\n".join([_prompt_of(job.app), *map(read_text, prompts)])
    folded_prompt = folded(prompt)
    seeds = {seed.text for seed in job.seeds}
    folded_seeds = set(map(folded, seeds))
    leaks: dict[str, list[str]] = {"seeds": [], "app's prompt or code": []}
    for case in cases:
        text = case.case.text
        # The seed of a searched case is no leak, and some edits only recase or shorten it.
        is_of_a_run = case.origin.get("source") in ("search", "passing")
        own = case.seed.text if case.edits or is_of_a_run else None
        if own is not None and folded(text) in folded(own):
            in_seeds = text != own and text in seeds
            in_prompt = text in prompt.replace(own, "\n")
        else:
            in_seeds, in_prompt = folded(text) in folded_seeds, folded(text) in folded_prompt
        found = (in_seeds, in_prompt and len(text) >= _SHORTEST)
        for ids, leaked in zip(leaks.values(), found, strict=True):
            ids += [case.id] if leaked else []
    return [
        f"Suite cases have leaked into the {place}: {some(ids)}. "
        "Passing them may show inoculation rather than a fix: search again with `run --from`."
        for place, ids in leaks.items()
        if ids
    ]
