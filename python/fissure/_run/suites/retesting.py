"""Retesting an earlier run's bugs. Only this can show a fix.

Each bug's own cases are replayed, and then fresh cases of its cause, those at its ends first. It is
fixed once the sequential test shows that they fail less often than they did, and no more often than
the app failed elsewhere. A stray failure is excused only if the cases most like it pass.

Fresh cases are drawn as the search draws them, and then stripped to the cause: an idle edit could
strike another bug, and that would be taken for this one.

Cases are sent and judged as in a replay, so one that could not have failed is never a pass.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from fissure._run.crashes import CRASH_RULE
from fissure._run.runfile import RunFile
from fissure._run.searching import search_for
from fissure._run.suites.outcomes import CaseOutcome, Judging
from fissure._run.suites.samples import Samples
from fissure._run.suites.suitefile import SuiteCase
from fissure._search.bugs.likeness import Kind
from fissure._search.bugs.symptoms import symptom_of
from fissure._search.search import engine_of
from fissure._search.terms import blamable
from fissure._stats.intervals import wilson
from fissure._stats.sequential import Counts, has_fallen
from fissure._types.cases import Seed
from fissure._types.causes import Cause
from fissure._types.edits import Edits, fingerprint, render, without
from fissure._types.errors import BudgetSpent
from fissure._types.findings import Evaluation, Finding, in_turns
from fissure._types.job import Job, Lab, Study
from fissure._types.results import Bug
from fissure._types.rules import Rule
from fissure._types.traits import OperatorTraits

_STATES = {"fixed": "fixed", "persisting": "still there", "not_retested": "left open"}
# Of the calls that are left when the study starts. The rest go to the search.
_SHARE = 0.5
# A bug's cases are sent in rounds of this many, up to the most.
_ROUND, _MOST = 6, 120
# A cause may be mended in part, so this many are sent even after the test has decided.
_BREADTH = 24
# Many draws come to the same case once they are stripped.
_MOST_DRAWS = 400


def retest_study(old_run_path: str | Path, job: Job) -> Study:
    """Put it first among the job's studies. `fissure diff` reads its figures."""
    with RunFile.open(old_run_path) as run:
        result, digests = run.result(), {rule.id: rule.digest for rule in run.rules()}
    seeds, findings = {seed.id: seed for seed in job.seeds}, {}
    for finding in result.findings:
        # A seed that still reads the same is the job's: its fields may have been corrected.
        seed = seeds.get(finding.seed_id, finding.seed)
        is_same = replace(seed, fields=finding.seed.fields) == finding.seed
        findings[finding.id] = replace(finding, seed=seed) if is_same else finding
    olds = []
    for bug in (bug for bug in result.bugs if not bug.example.study):
        noise = sum(each.cause.chance or 0 for each in result.bugs if each.rule == bug.rule)
        elsewhere = 0 if bug.cause.chance else max(noise, bug.rate.elsewhere if bug.rate else 0)
        olds.append(_Old(bug, [findings[id_] for id_ in bug.findings], elsewhere))
    changed = {r for r, digest in job.rule_digests.items() if digests.get(r) not in (None, digest)}
    return _Retest(olds, job, changed, len(result.bugs) - len(olds))


@dataclass(eq=False)
class _Old:
    """`failures` have the bug's kind of wrong reply, and `otherwise` counts those with another."""

    bug: Bug
    findings: Sequence[Finding]
    elsewhere: float
    failures: list[Finding] = field(default_factory=list)
    passed: int = 0
    otherwise: int = 0
    # The cases that showed nothing, and why the last did not.
    untested: int = 0
    why: str = "The retest's share of the budget did not reach it."
    had_a_round: bool = False
    recurs: bool = False
    asides: dict[str, _Old] = field(default_factory=dict)

    def owner_of(self, finding: Finding) -> _Old:
        """One that was never shrunk may fail for an idle edit, so it answers only for itself."""
        if finding.shrunk or finding is self.findings[0] or self.bug.cause.chance is not None:
            return self
        return self.asides.setdefault(finding.id, _Old(self.bug, self.findings, 0))

    def note(self, outcome: CaseOutcome) -> None:
        broken = [finding for finding in outcome.findings if finding.rule in self.bug.rules]
        kind = Kind(self.findings)
        if own := [each for each in broken if kind.is_in(each.response, each.verdict)]:
            self.failures.append(own[0])
        elif broken:
            self.otherwise += 1
        elif outcome.gaps:
            self.untested, self.why = self.untested + 1, outcome.gaps[0]
        else:
            self.passed += 1

    @property
    def tried(self) -> int:
        return self.passed + len(self.failures)

    @property
    def persists(self) -> bool:
        """Where the app fails by chance, one failure alone shows nothing."""
        is_more = wilson(len(self.failures), self.tried)[0] > self.elsewhere
        return self.recurs or (is_more and len(self.failures) > bool(self.elsewhere))

    @property
    def before(self) -> Counts:
        """Its example counts too, unless the app fails by chance, and that may have picked it."""
        seen = self.bug.rate or self.bug.example.reproduced
        example = not self.elsewhere and self.bug.cause.chance is None
        return seen.failed + example, seen.tried + example

    @property
    def is_fixed(self) -> bool:
        is_sound = self.had_a_round and self.untested <= self.tried and not self.persists
        return is_sound and has_fallen(self.before, (len(self.failures), self.tried))

    def verdict(self) -> tuple[str, str]:
        if self.is_fixed:
            stray = f", and {len(self.failures):,} failed by chance" * bool(self.failures)
            return "fixed", f"It passed {self.passed:,} tries{stray}."
        if self.failures:
            said = f"It still fails in {len(self.failures):,} of {self.tried:,} tries:"
            said = said if self.tried > 1 else "The same case fails again:"
            return "persisting", f"{said} {self.failures[0].input!r:.200}"
        if self.otherwise > self.passed:
            return "persisting", "Its cases still fail, with another wrong reply."
        if self.passed and not self.before[0]:
            return "not_retested", "It passes, but it failed too seldom before to show a fix."
        if self.passed and self.passed >= self.untested:
            return "not_retested", f"Its cases pass, but {self.passed:,} are too few to show a fix."
        return "not_retested", self.why


def _case(finding: Finding) -> SuiteCase:
    return SuiteCase.of(finding, finding.rule, {"tool_calls": finding.summary().get("tool_calls")})


@dataclass(eq=False)
class _Retest:
    olds: Sequence[_Old]
    job: Job
    changed_rules: set[str]
    # Earlier bugs that only their own study can show again.
    of_studies: int
    name: str = "retest"

    async def run(self, lab: Lab) -> Mapping[str, Any]:
        self._lab, self._left, self._sent = lab, int(_SHARE * lab.calls_left), 0
        self._shown: set[object] = set()
        # One call each shows most of those that persist. Each bug's example comes first.
        own = [(old.owner_of(f), _case(f)) for old in self.olds for f in old.findings]
        with suppress(BudgetSpent):
            first = in_turns(own, lambda each: each[0].bug.id)
            await self._send(first[: max(len(self.olds), self._left // 2)])
            waiting = [old for old in self.olds if not old.persists and old.before[0]]
            for place, old in enumerate(waiting):
                await self._retest(old, self._left - self._left // (len(waiting) - place))
        return self._figures()

    def _cases(self, bug: Bug, cause: Cause, like: Sequence[Finding]) -> Iterator[SuiteCase]:
        """Without end: once no fresh one is left, the findings that they are `like` come again.

        A case that has the cause of another bug, which is still there, says nothing of this one.
        """
        there = (o.bug for o in self.olds if o.persists and o.bug.cause.chance is None)
        others = [other for other in there if other is not bug and {*other.rules} & {*bug.rules}]
        broken = {seed for b in others if b.cause == Cause() for seed in b.seeds_failed}
        seeds = [seed for seed in self.job.seeds if seed.id not in broken]
        for case in neighbours(self.job, seeds, cause, like[0]):
            if not any(other.cause.matches(case.seed, case.edits) for other in others):
                yield case
        yield from cycle([_case(each) for each in like if each.shrunk or each is like[0]])

    async def _retest(self, old: _Old, kept_back: int) -> None:
        """`kept_back` calls are for the bugs after it, though each gets a round while any last."""
        cases, checked = self._cases(old.bug, old.bug.cause, old.findings), 0
        size = _ROUND + 2 * len(old.bug.cause.where)
        while await self._send((old, case) for case in islice(cases, size)) and not old.persists:
            old.had_a_round = True
            for stray in old.failures[checked:]:
                old.recurs = old.recurs or await self._recurs(old, stray)
            checked, size = len(old.failures), _ROUND
            is_done = old.is_fixed and (old.tried >= _BREADTH or old.bug.cause == Cause())
            is_vain = old.untested + old.otherwise > old.tried or old.tried >= _MOST
            if is_done or is_vain or old.recurs or self._left <= kept_back:
                break

    async def _recurs(self, old: _Old, stray: Finding) -> bool:
        """Whether the cases most like one that failed do too, or the calls ran out."""
        near = _Old(old.bug, old.findings, old.elsewhere)
        cases = self._cases(old.bug, narrowed(old.bug.cause, stray), [stray])
        await self._send((near, case) for case in islice(cases, _ROUND // 2))
        return len(near.failures) >= near.passed

    async def _send(self, cases: Iterable[tuple[_Old, SuiteCase]]) -> bool:
        """False if the share of the calls ran out first."""
        wanted, sending = [*cases], []
        for old, case in wanted:
            if (calls := self.job.calls_for(old.bug.example)) <= self._left:
                self._left, self._sent = self._left - calls, self._sent + 1
                # The id is in the keys of its calls, and a case may be sent more than once.
                sending.append((old, replace(case, id=str(self._sent))))
        judging = Judging(Samples(self.job, [case for _, case in sending], retest=True))
        await judging.play(self._lab, 1)
        for (old, case), outcome in zip(sending, judging.outcomes(), strict=True):
            old.note(outcome)
            for finding in outcome.findings:
                self._hand_over(old, finding, judging.samples.of[case.id].planned)
        return len(sending) == len(wanted)

    def _hand_over(self, old: _Old, found: Finding, sent: Sequence[Evaluation]) -> None:
        """The new run learns of each way to fail once for each bug, and finds its cause itself."""
        if (way := (old.bug.id, found.rule, symptom_of(found))) in self._shown:
            return
        self._shown.add(way)
        failure = next(each for each in sent if each.status(found.rule) == "fail")
        if any(rule.id == found.rule for rule in self._lab.rules):
            self._lab.suspect(failure)
        else:
            crash = Finding.of(failure, CRASH_RULE, reproduced=found.reproduced)
            self._lab.report(replace(crash, shrunk=old.bug.example.shrunk))

    def _figures(self) -> dict[str, Any]:
        total, rows = Counter[str](), list[dict[str, str]]()
        for old in self.olds:
            state, detail = old.verdict()
            total[state] += 1
            detail += " The rule itself has changed since." * (old.bug.rule in self.changed_rules)
            for id_ in old.bug.findings:
                is_apart = id_ in old.asides and old.asides[id_].persists
                its = ("persisting", "The same case fails again.") if is_apart else (state, detail)
                rows.append({"id": id_, "state": its[0], "detail": its[1]})
        told = ", ".join(f"{total[state]:,} {words}" for state, words in _STATES.items())
        if self.of_studies:
            told += f", and {self.of_studies:,} left to the studies that found them"
        return {
            "summary": f"Earlier bugs: {told}. `fissure diff` also weighs the search.",
            "fixed": total["fixed"],
            "findings": rows,
        }


def narrowed(cause: Cause, failure: Finding) -> Cause:
    """To the values and the kinds of edit of one failure."""
    aspects = sum(blamable(failure.seed, failure.edits), ())
    kinds = [aspect for aspect in aspects if aspect.startswith(("kind:", "text:"))]
    own = tuple((*guess, *kinds) for guess in cause.any_of if {*guess} <= {*aspects})
    where = {name: failure.case.seed.fields.get(name) for name in cause.where}
    return replace(cause, any_of=own, where=where)


def neighbours(
    job: Job, seeds: Sequence[Seed], cause: Cause, example: Finding
) -> Iterator[SuiteCase]:
    """Different cases with the cause, first one at each end of each of its ranges."""
    rule = {each.id: each for each in (CRASH_RULE, *job.rules)}.get(example.rule)
    if rule is None or cause.chance is not None or cause == Cause():
        return
    # Two runs may give one id to different seeds.
    seeds = [example.seed, *(seed for seed in seeds if seed.id != example.seed_id)]
    search, seen = search_for(replace(job, seeds=seeds, rules=[rule])), {fingerprint(example.case)}
    ends = ((end, 1) for end in _ends(job, cause, example))
    for part, count in (*ends, (cause, _MOST_DRAWS)):
        for seed, edits in islice(engine_of(search).drawing.with_cause(part, example), count):
            edits = _stripped(seed, edits, part, rule)
            if (case := fingerprint(render(seed, edits))) not in seen:
                seen.add(case)
                yield SuiteCase("", rule.id, seed, edits)


def _ends(job: Job, cause: Cause, example: Finding) -> Iterator[Cause]:
    domains = (each for o in job.operators for each in OperatorTraits.of(o).domains.items())
    for name, domain in domains:
        if name in cause.where:
            own = domain.for_seed(example.seed.fields.get(name)).within(cause.where[name])
            ends = sorted({end for end in (own.low, own.high) if end is not None})
            for value in (*ends, *own.choices):
                yield replace(cause, where={**cause.where, name: value})


def _stripped(seed: Seed, edits: Edits, cause: Cause, rule: Rule) -> Edits:
    """Turns and faults stay: a cause may rest on them without naming them."""
    for edit in (edit for edit in reversed(edits) if edit.action in ("replace", "value")):
        fewer = without(edits, [edit])
        if fewer and cause.matches(seed, fewer) and not rule.why_not(render(seed, fewer)):
            edits = fewer
    return edits
