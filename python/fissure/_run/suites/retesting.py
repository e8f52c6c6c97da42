"""Retesting an earlier run's findings and the cases around them. Only this can show a fix.

1. Each finding is replayed: `search.repeats` times if it keeps passing, and up to 20 for a flaky
   one.
2. If it passes, 6 to 24 neighbours are sent: its edits less one, one edit swapped for a sibling
   (another typo of the same word), or one more edit. They come from the cheap operators. An added
   edit that also fails alone is a failure of its own, and so is one with another route, tool or
   label.

A crash that a run found with no rule about errors is retested in the same way. An error then counts
only if it comes three times, while a seed is answered.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from fissure._run.crashes import CRASH_RULE
from fissure._run.runfile import RunFile
from fissure._run.searching import search_for
from fissure._run.suites.samples import tally, verdict_on
from fissure._search.bugs.symptoms import Symptom, Symptoms, are_other_names
from fissure._search.driver import Driver, passes
from fissure._types.cases import Message, Seed
from fissure._types.drafts import CostlyOperator
from fissure._types.edits import Edit, Edits, base_of, clash, fingerprint, render, without
from fissure._types.errors import InputError
from fissure._types.findings import CRASH, Evaluation, Finding, Reproduced
from fissure._types.job import Job, Lab, Study, Trial
from fissure._types.records import short_digest
from fissure._types.rules import Rule
from fissure._types.traits import OperatorTraits
from fissure.rules import Responds

# Single edits drawn for each finding. They cost no call.
_POOL = 300
# Of the calls that are left when the study starts.
_SHARE = 0.5
_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS = 6, 24
# A flaky finding is replayed until it would pass by luck less often than this.
_LUCK, _MOST_REPLAYS = 0.05, 20
_ERRORS_OF_A_CRASH = 3
_STATES = ("fixed", "persisting", "not_retested")


@dataclass(frozen=True, slots=True)
class Neighbour:
    """`control` is an extension without the finding's edits: if it fails too, they are not why."""

    edits: tuple[Edit, ...]
    control: tuple[Edit, ...] | None = None


def neighbours_of(finding: Finding, rule: Rule, job: Job) -> list[Neighbour]:
    """Siblings, subsets and extensions in turn, so that a short prefix holds all three."""
    edits = finding.edits
    base = base_of(edits)
    pool = [e for e in _single_edits(finding, base, rule, job) if e.mode in ("fuzz", finding.mode)]
    used = {edit.operator for edit in edits}
    siblings = [
        Neighbour(tuple(new if edit is old else edit for edit in edits))
        for new in pool
        for old in edits
        if new.operator == old.operator and (new.cause == old.cause or clash(new, old))
    ]
    subsets = [Neighbour(without(edits, [edit])) for edit in edits]
    extensions = [Neighbour(finding.found_edits, without(finding.found_edits, edits))]
    if sum(edit.action != "turn" for edit in edits) < job.search.max_edits:
        extensions += (
            Neighbour((*edits, new), None if new.base else (new,))
            for new in pool
            if new.operator not in used and not any(clash(new, old) for old in edits)
        )
    distinct: dict[bytes, Neighbour | None] = {fingerprint(finding.case): None}
    for row in zip_longest(siblings[::2], siblings[1::2], subsets, extensions):
        for neighbour in filter(None, row):
            try:
                distinct.setdefault(fingerprint(render(finding.seed, neighbour.edits)), neighbour)
            except InputError:  # it overlaps another of the finding's edits
                continue
    return [neighbour for neighbour in distinct.values() if neighbour]


def _single_edits(finding: Finding, base: Edit | None, rule: Rule, job: Job) -> Iterator[Edit]:
    """From the job's cheap operators, under its guard, on the text that the finding varies."""
    operators = [
        operator
        for operator in job.operators
        if not isinstance(operator, CostlyOperator) and not OperatorTraits.of(operator).adds_turns
    ]
    seed = finding.seed
    if base:
        seed = Seed(seed.id, (Message("user", base.payload),), seed.fields)
    single = replace(job.search, strategy="single", unguided=0.0)
    search = search_for(
        replace(job, seeds=[seed], operators=operators, rules=[rule], search=single)
    )
    for candidate in islice(Driver(search).play(passes), _POOL):
        for edit in candidate.edits:
            if base is None:
                yield edit
            elif edit.action == "replace":
                yield replace(edit, part=base.part, base=base.id)


def retest_study(old_run_path: str | Path, job: Job) -> Study:
    """Put it first among the job's studies. `fissure diff` reads its figures."""
    with RunFile.open(old_run_path) as run:
        counted = [finding for finding in run.findings() if finding.counts]
        # Each bug's best example comes before any bug's second.
        bugs = run.bugs(counted)
        places = {id_: at for bug in bugs for at, id_ in enumerate(bug.findings)}
        counted.sort(key=lambda finding: places[finding.id])
        digests = {rule.id: rule.digest for rule in run.rules()}
    findings = [finding for finding in counted if not finding.study]
    # A seed that still reads the same is taken from the job: its fields may have been corrected.
    seeds = {seed.id: seed for seed in job.seeds}
    for at, finding in enumerate(findings):
        seed = seeds.get(finding.seed_id)
        if seed and replace(seed, fields=finding.seed.fields) == finding.seed:
            findings[at] = replace(finding, seed=seed)
    changed = {r for r, digest in job.rule_digests.items() if digests.get(r) not in (None, digest)}
    of_bug = {id_: bug.id for bug in bugs for id_ in bug.findings}
    return _Retest(findings, of_bug, job, changed, len(counted) - len(findings))


@dataclass(eq=False)
class _Old:
    finding: Finding
    state: str = "not_retested"
    detail: str = "The retest's share of the budget did not reach it."
    replays: list[Evaluation] = field(default_factory=list)
    neighbours: int = 0
    # The case that failed, which ties the new run's findings and bugs to this one.
    failure: Evaluation | None = None


@dataclass(eq=False)
class _Retest:
    findings: Sequence[Finding]
    bug_of: Mapping[str, str]
    job: Job
    changed_rules: set[str]
    # Earlier findings that only their own study can show again.
    of_studies: int
    name: str = "retest"

    async def run(self, lab: Lab) -> Mapping[str, Any]:
        self._lab, self._left = lab, int(_SHARE * lab.calls_left)
        self._rules = {rule.id: rule for rule in (CRASH_RULE, *lab.rules)}
        self._shown: set[tuple[str, Symptom]] = set()
        self._symptoms = Symptoms(self.findings)
        olds = [_Old(finding) for finding in self.findings]
        known = []
        for old in olds:
            if old.finding.rule in self._rules:
                known.append(old)
            else:
                old.detail = f"The config no longer has the rule `{old.finding.rule}`."
        # One call each shows most of those that persist, and leaves the rest for the others.
        reached = [old for old in known if self._book(old, 1)]
        trials = [self._trial(old, old.finding.edits) for old in reached]
        for old, evaluation in zip(reached, await lab.evaluate(trials), strict=True):
            self._note_replays(old, [await self._judged(old, evaluation)])
        waiting = [old for old in reached if old.state != "persisting"]
        for place, old in enumerate(waiting):
            await self._retest(old, self._left // (len(waiting) - place))
        return self._figures(olds)

    def _cost(self, old: _Old) -> int:
        compares = any(rule.traits.compares for rule in self._lab.rules)
        # A rule that compares has the seed sent once, before the first case.
        return self.job.calls_for(old.finding) * (1 + (compares and not old.replays))

    def _book(self, old: _Old, trials: int) -> bool:
        if (calls := trials * self._cost(old)) > self._left:
            return False
        self._left -= calls
        return True

    @staticmethod
    def _trial(old: _Old, edits: Edits, number: int = 0) -> Trial:
        return Trial(f"{old.finding.id}/{short_digest(edits)}/{number}", old.finding.seed, edits)

    async def _evaluate(self, old: _Old, trials: Sequence[Trial]) -> list[Evaluation]:
        return [await self._judged(old, each) for each in await self._lab.evaluate(trials)]

    async def _judged(self, old: _Old, sent: Evaluation) -> Evaluation:
        """With the verdict of `responds`, for a crash that the config has no rule about."""
        if self._rules[old.finding.rule] is not CRASH_RULE:
            return sent
        key = sent.key.partition("/")[2]
        for number in range(1, _ERRORS_OF_A_CRASH):
            if sent.reply.error is not None:
                (sent,) = await self._lab.evaluate(
                    [Trial(f"{key}/{number}", sent.seed, sent.edits)]
                )
        if sent.reply.error is not None and not await self._is_up(key, sent):
            return sent
        return replace(sent, verdicts={**sent.verdicts, CRASH: Responds()(sent.case, sent.reply)})

    async def _is_up(self, key: str, error: Evaluation) -> bool:
        crashed = {finding.input for finding in self.findings if finding.rule == CRASH}
        seeds = (seed for seed in self._lab.seeds if seed.text not in {*crashed, error.case.text})
        trials = [Trial(f"{key}/up", seed, scored=False) for seed in islice(seeds, 1)]
        return any(each.reply.error is None for each in await self._lab.evaluate(trials))

    def _note_replays(self, old: _Old, evaluations: Sequence[Evaluation]) -> None:
        old.replays += evaluations
        failures = [e for e in evaluations if e.status(old.finding.rule) == "fail"]
        if failures:
            self._persists(old, failures[0], "The same case fails again.")

    def _persists(self, old: _Old, evaluation: Evaluation, detail: str) -> None:
        """A search for bugs is given one example of each. Many failures, with none of the passes
        that once stood beside them, would teach it a cause that is too wide."""
        old.state, old.detail, old.failure = "persisting", detail, evaluation
        sort = self.bug_of[old.finding.id], self._symptoms.of(self._finding(old, evaluation))
        if self._rules[old.finding.rule] is CRASH_RULE:
            times = _ERRORS_OF_A_CRASH if evaluation.reply.error else 0
            found = replace(self._finding(old, evaluation), shrunk=old.finding.shrunk)
            self._lab.report(replace(found, reproduced=Reproduced(times, times)))
        elif self.job.search.aim == "seeds" or sort not in self._shown:
            self._shown.add(sort)
            self._lab.suspect(evaluation)

    def _finding(self, old: _Old, failure: Evaluation) -> Finding:
        return Finding.of(failure, self._rules[old.finding.rule], baseline=old.finding.baseline)

    def _replays_for(self, finding: Finding) -> int:
        repeats = finding.reproduced
        if finding.status != "flaky":
            return self.job.search.repeats
        needed = math.ceil(math.log(_LUCK) / math.log1p(-repeats.failed / repeats.tried))
        return max(self.job.search.repeats, min(needed, _MOST_REPLAYS))

    async def _retest(self, old: _Old, fair_share: int) -> None:
        finding, rule = old.finding, self._rules[old.finding.rule]
        replays = self._replays_for(finding)
        room = fair_share // self._cost(old) - replays
        if (replays - 1 + _FEWEST_NEIGHBOURS) * self._cost(old) > self._left:
            if tally(old.replays, rule).tried:
                old.detail = "It passed once, but the budget did not reach its neighbourhood."
            return
        near = neighbours_of(finding, rule, self.job)
        near = near[: max(_FEWEST_NEIGHBOURS, min(room, _MOST_NEIGHBOURS))]
        self._book(old, replays - 1)
        again = [self._trial(old, finding.edits, number) for number in range(1, replays)]
        self._note_replays(old, await self._evaluate(old, again))
        if old.state == "persisting":
            return
        if (passed := tally(old.replays, rule).tried) < math.ceil(2 * replays / 3):
            old.detail = f"Only {passed} of {replays} replays got a verdict."
            return
        if await self._search(old, rule, near):
            old.state = "fixed"
            old.detail = f"{passed} replays and {old.neighbours} neighbours passed."

    async def _search(self, old: _Old, rule: Rule, near: Sequence[Neighbour]) -> bool:
        """True if enough of the neighbours got a verdict, and none failed for the old reason."""
        if not self._book(old, len(near)):
            return False
        evaluations = await self._evaluate(old, [self._trial(old, each.edits) for each in near])
        verdicts = [verdict_on(evaluation, rule) for evaluation in evaluations]
        old.neighbours = verdicts.count(False)
        failures = [pair for pair in zip(near, evaluations, verdicts, strict=True) if pair[2]]
        for neighbour, evaluation, _ in sorted(failures, key=lambda f: f[0].control is not None):
            if are_other_names(old.finding, self._finding(old, evaluation)):
                self._lab.suspect(evaluation)
                continue
            if neighbour.control:
                if not self._book(old, 1):
                    return False
                (control,) = await self._evaluate(old, [self._trial(old, neighbour.control)])
                if verdict_on(control, rule):
                    self._lab.suspect(control)
                    continue
            text = render(old.finding.seed, neighbour.edits).text
            self._persists(old, evaluation, f"It passes, but a neighbour fails: {text!r:.200}")
            return False
        old.detail = "It passes, but too few of its neighbours got a verdict."
        return 2 * verdicts.count(None) <= len(near)

    def _figures(self, olds: Sequence[_Old]) -> dict[str, Any]:
        total = Counter(old.state for old in olds)
        told = ", ".join(f"{total[state]:,} {state.replace('_', ' ')}" for state in _STATES)
        if self.of_studies:
            told += f", and {self.of_studies:,} left to the studies that found them"
        changed = " The rule itself has changed since."
        return {
            "summary": f"Earlier findings: {told}. `fissure diff` lists them.",
            "findings": [
                {
                    "id": old.finding.id,
                    "state": old.state,
                    "detail": old.detail + changed * (old.finding.rule in self.changed_rules),
                    "causes": old.failure and sorted({edit.cause for edit in old.failure.edits}),
                    "failure": old.failure and old.failure.key,
                }
                for old in olds
            ],
        }
