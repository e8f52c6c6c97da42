"""What a study is given to work with, and the findings that come from outside the search.

A crash, and a failure on a seed that a study brought, are no part of the search. Such a failure
has no cause to be tested, so it is shrunk and repeated by itself.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fissure._calls.fanout import together
from fissure._run.evaluator import Evaluator
from fissure._run.runfile import read_finding
from fissure._search.search import Search, engine_of
from fissure._search.shrink import Shrink
from fissure._types.cases import Reply, Seed
from fissure._types.edits import Candidate, Edits
from fissure._types.findings import Evaluation, Finding, Reproduced
from fissure._types.job import Job, Trial
from fissure._types.records import dump, short_digest
from fissure._types.secrets import masked
from fissure.studies import Fairness

# Of one seed and rule, among the failures from outside the search.
_MOST_A_PAIR = 3


class Shown:
    """The run file's table of findings: the search's own, and those from `outside` it."""

    def __init__(self, search: Search, evaluator: Evaluator) -> None:
        self._evaluator, self._store, self._job = evaluator, evaluator.record.store, evaluator.job
        self._inquiry, self._searches = engine_of(search).inquiry, self._store.meta("searches")
        self._rules = {rule.id: rule for rule in self._job.rules}
        self._numbers: dict[str, int] = {}
        self._next = next(self._store.rows("SELECT ifnull(max(number), -1) + 1 FROM findings"))[0]
        self.outside: dict[str, Finding] = {}
        self._waiting: list[str] = []
        self._kept: Counter[tuple[str, str]] = Counter()
        query = "SELECT number, settled, finding FROM findings WHERE shown ORDER BY number"
        rows = self._store.rows(query, read=lambda *row: (*row[:2], read_finding(row[2])))
        for number, settled, finding in list(rows):
            self._numbers[finding.id] = number
            seed, known = self._searched(finding.seed), self._inquiry.findings.kept.get(finding.id)
            if not seed or finding.study or finding.rule not in self._rules:
                self._hold(finding, settled)
            elif not known or known.reproduced.tried < finding.reproduced.tried:
                # Before version 3, a run could know more of its findings than its search did.
                self._inquiry.findings.put(finding.id, replace(finding, seed=seed))
        evaluator.record.before_commit = self._follow

    def _searched(self, seed: Seed) -> Seed | None:
        """The search's own, if it has this one."""
        number = self._evaluator.number_of(seed) if self._searches else None
        return None if number is None else self._job.seeds[number]

    def _hold(self, finding: Finding, settled: bool) -> None:
        self.outside[finding.id] = finding
        self._waiting += [] if settled else [finding.id]
        # A seed that fails unchanged explains its variants.
        self._kept[finding.seed_id, finding.rule] += 1 if finding.edits else _MOST_A_PAIR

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
            self._hold(finding, settled)
            self._write(finding.id, finding, settled)

    def add(self, evaluation: Evaluation) -> None:
        """A result that the search did not ask for, or verdicts that it was not told."""
        if self._searched(evaluation.seed):
            self._inquiry.hear(evaluation)
            return
        for finding in self.wanted(evaluation, self._evaluator.first_reply(evaluation.seed)):
            self.report(finding, settled=False)

    def wanted(self, sent: Evaluation, baseline: Reply | None) -> Iterator[Finding]:
        """Its failures, of the rules that have too few findings on its seed."""
        for rule in self._job.rules:
            if sent.status(rule.id) == "fail" and self._kept[sent.seed.id, rule.id] < _MOST_A_PAIR:
                yield Finding.of(sent, rule, rules=self._job.rules, baseline=baseline)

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

    async def rescore(self, recorded: Evaluation, baseline: Reply | None) -> None:
        """Scores a reply from elsewhere, under its own key, and reports its failures."""
        if not (scored := self._store.evaluation(recorded.key)):
            scored = await self._evaluator.judge(self._evaluator.adopt(recorded))
            await self._evaluator.keep_what_was_paid_for()
        for finding in self._shown.wanted(scored, baseline):
            self.report(replace(finding, shrunk=len(finding.edits) < 2))

    def suspect(self, evaluation: Evaluation) -> None:
        self._shown.add(evaluation)

    def report(self, finding: Finding) -> None:
        self._shown.report(masked(finding))
