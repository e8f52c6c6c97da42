"""What a study is given to work with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fissure._calls.fanout import together
from fissure._run.evaluator import Evaluator
from fissure._run.shown import Shown
from fissure._types.findings import Evaluation, Finding
from fissure._types.job import Job, Trial
from fissure._types.secrets import masked
from fissure.studies import Fairness


def filled_in(job: Job) -> Job:
    """So that no study's placeholder reaches the app as it stands."""
    seeds = job.seeds
    for study in (study for study in job.studies if isinstance(study, Fairness)):
        seeds = list(map(study.filled, seeds))
    return job if seeds == job.seeds else replace(job, seeds=seeds, templates=job.seeds)


class RunLab:
    """Meets `Lab`. `calls_left` is what was left when the study first started."""

    def __init__(self, name: str, calls_left: int, evaluator: Evaluator, shown: Shown) -> None:
        job = evaluator.job
        self.seeds = job.templates or job.seeds
        self.rules, self.random_seed = job.rules, job.search.random_seed
        self.calls_left, self.stateful = calls_left, bool(job.app.stateful)
        self._name, self._evaluator, self._shown = name, evaluator, shown
        self._store, self._width = evaluator.record.store, job.window

    def has(self, key: str) -> bool:
        return self._evaluator.has_reply(self._key(key))

    def note(self, name: str, value: Any) -> None:
        self._store.put(f"note/{self._key(name)}", masked(value))

    def noted(self, name: str) -> Any:
        return self._store.meta(f"note/{self._key(name)}")

    def _key(self, key: str) -> str:
        return f"{self._name}/{key}".encode(errors="backslashreplace").decode()

    async def evaluate(self, trials: Sequence[Trial]) -> list[Evaluation]:
        return await together((partial(self._evaluate, trial) for trial in trials), self._width)

    async def _evaluate(self, trial: Trial) -> Evaluation:
        evaluator, key = self._evaluator, self._key(trial.key)
        if trial.edits and any(rule.traits.compares for rule in self.rules):
            await evaluator.baseline(trial.seed)
        answered = await evaluator.send(key, trial.seed, trial.edits, trial.conversation)
        evaluation = await evaluator.judge(answered, trial.scored)
        await evaluator.check_alive()
        return evaluation

    async def rescore(self, recorded: Evaluation) -> Evaluation:
        """Scores a reply from elsewhere, under its own key."""
        if known := self._store.evaluation(recorded.key):
            return known
        evaluation = await self._evaluator.judge(self._evaluator.adopt(recorded))
        await self._evaluator.keep_what_was_paid_for()
        return evaluation

    def suspect(self, evaluation: Evaluation) -> None:
        self._shown.add(evaluation)

    def report(self, finding: Finding) -> None:
        self._shown.report(masked(finding))
