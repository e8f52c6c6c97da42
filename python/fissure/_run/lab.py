"""What a study is given to work with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fissure._calls.fanout import together
from fissure._run.evaluator import Evaluator
from fissure._run.runfile import read_finding
from fissure._search.search import Search, engine_of
from fissure._search.shrink import Shrink
from fissure._types.edits import Candidate, Edits
from fissure._types.findings import Evaluation, Finding, Reproduced
from fissure._types.job import Job, Trial
from fissure._types.records import dump, short_digest
from fissure._types.secrets import masked
from fissure.studies import Fairness

# Of one seed and rule, among a study's failures.
_MOST_A_PAIR = 3


class Shown:
    def __init__(self, search: Search, evaluator: Evaluator) -> None:
        self._evaluator, self._store, self._job = evaluator, evaluator.record.store, evaluator.job
        self._inquiry, self._searches = engine_of(search).inquiry, self._store.meta("searches")
        self._rules = {rule.id: rule for rule in self._job.rules}
        self._numbers: dict[str, int] = {}
        self._next = next(self._store.rows("SELECT ifnull(max(number), -1) + 1 FROM findings"))[0]
        self.outside: dict[str, Finding] = {}
        self._waiting: list[str] = []
        query = "SELECT number, settled, finding FROM findings WHERE shown ORDER BY number"
        rows = self._store.rows(query, read=lambda *row: (*row[:2], read_finding(row[2])))
        for number, settled, finding in list(rows):
            self._numbers[finding.id] = number
            if not self._is_own(finding):
                self.outside[finding.id] = finding
                self._waiting += [] if settled else [finding.id]
            elif (
                self._inquiry.findings.kept.get(finding.id, finding).reproduced.tried
                < (finding.reproduced.tried)
                or finding.id not in self._inquiry.findings.kept
            ):
                # Before version 3, a run could know more of its findings than its search did.
                seed = self._job.seeds[engine_of(search).space.seed_numbers[finding.seed_id]]
                self._inquiry.findings.put(finding.id, replace(finding, seed=seed))
        evaluator.record.before_commit = self._follow

    def _is_own(self, finding: Finding) -> bool:
        is_searched = self._searches and finding.rule in self._rules and not finding.study
        return bool(is_searched) and self._evaluator.is_of_job(finding.seed)

    def all(self) -> Iterator[Finding]:
        yield from self._inquiry.findings.listed()
        yield from self.outside.values()

    def _follow(self) -> None:
        findings = self._inquiry.findings
        for id_ in findings.unwritten:
            self._write(id_, findings.kept.get(id_) or self.outside.get(id_), settled=True)

    def _write(self, id_: str, finding: Finding | None, settled: bool) -> None:
        if finding is None:
            self._store.write("DELETE FROM findings WHERE number = ?", self._numbers.pop(id_, -1))
            return
        if id_ not in self._numbers:
            self._numbers[id_], self._next = self._next, self._next + 1
        statement = "INSERT OR REPLACE INTO findings VALUES (?, 1, ?, ?)"
        self._store.write(statement, self._numbers[id_], settled, dump(finding))

    def report(self, finding: Finding, settled: bool = True) -> None:
        if finding.id not in self.outside and finding.id not in self._inquiry.findings.kept:
            self.outside[finding.id] = finding
            self._write(finding.id, finding, settled)
            self._waiting += [] if settled else [finding.id]

    def add(self, evaluation: Evaluation) -> None:
        """A result that the search did not ask for, or verdicts that it was not told."""
        if self._searches and self._evaluator.is_of_job(evaluation.seed):
            self._inquiry.hear(evaluation)
            return
        before = next(iter(self._evaluator.replies_to(evaluation.seed)), None)
        for rule in (rule for rule in self._job.rules if evaluation.status(rule.id) == "fail"):
            kept = [
                each
                for each in self.outside.values()
                if (each.seed_id, each.rule) == (evaluation.seed.id, rule.id)
            ]
            if len(kept) < _MOST_A_PAIR and all(each.edits for each in kept):
                found = Finding.of(evaluation, rule, rules=self._job.rules, baseline=before)
                self.report(found, settled=False)

    async def check(self) -> None:
        """Shrinks and repeats the failures from outside the search."""
        while self._waiting:
            found = first = self.outside[self._waiting[0]]
            rule = self._rules[found.rule]
            shrink = Shrink(found.seed, Candidate(-1, found.case, found.edits, rule.id))
            while part := shrink.ask():
                told = await self._send(found, "shrink", part.edits, 0)
                shrink.tell(failed=told.status(rule.id) == "fail")
                if told.status(rule.id) == "fail":
                    found = Finding.of(told, rule, rules=self._job.rules, baseline=found.baseline)
            times = range(self._job.search.repeats)
            repeats = [
                (await self._send(found, "repeat", found.edits, n)).status(rule.id) for n in times
            ]
            counts = Reproduced(repeats.count("fail"), len(repeats) - repeats.count("unscored"))
            self._write(self.outside.pop(self._waiting.pop(0)).id, None, settled=True)
            self.report(replace(found._found_as(first), reproduced=counts, shrunk=True))

    async def _send(self, found: Finding, purpose: str, edits: Edits, number: int) -> Evaluation:
        key = f"{purpose}/{short_digest((found.seed, edits))}/{number}"
        evaluation = await self._evaluator.evaluate(key, found.seed, edits)
        await self._evaluator.check_alive()
        return evaluation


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
