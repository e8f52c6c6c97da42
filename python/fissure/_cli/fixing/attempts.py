"""Rounds of drafts, each tried on the run's own cases, and a comparison for the best.

The run's cases cost one call each, since the original's results are known, and the model is told
what came of them. That ranks the drafts, and proves nothing. Only `against` accepts one.

This is the reflective step of GEPA (Agrawal et al., 2025) without its library. That returns the
prompt with the best mean on a fixed set, and here the cases must be fresh, the test paired, and
every call under fissure's caps. With all that replaced, it would supply only the loop.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anyio

from fissure._calls.meter import Meter, acting_as, metered
from fissure._calls.pool import complete
from fissure._cli.fixing.deciding import REFUSES, TESTS, UNPROVEN, moves, objections, withholds
from fissure._cli.fixing.prompts import DRAFTS, Original, drafts_in, request
from fissure._cli.terminal import say, watching
from fissure._reports.brief import accounts, example
from fissure._run.runfile import RunFile
from fissure._run.runner import Run, raise_if_stopped
from fissure._run.suites.retesting import neighbours
from fissure._run.suites.suitefile import SuiteCase
from fissure._search.search import engine_of
from fissure._search.strategy import Plan
from fissure._types.cases import Reply
from fissure._types.conditions import in_words
from fissure._types.endpoints import Model, Target
from fissure._types.errors import BudgetSpent, some
from fissure._types.findings import Evaluation, Finding, in_turns
from fissure._types.job import Budget, Job, Lab, Trial
from fissure._types.results import Result
from fissure._types.rules import Rule

_ROUNDS, _MISTAKES_SHOWN = 5, 5
# A draft is tried on one case for each so many calls of the budget, within these bounds.
_CALLS_A_CASE, _FEWEST_CASES, _MOST_CASES = 20, 6, 60
# Calls that a comparison should have for each rule, and with fewer than which it can show nothing.
_CALLS_A_RULE, _FEWEST_CALLS = 60, 30
# A draft that leaves this share of the known failures is worth a comparison at once.
_GOOD = 0.25
# The cases that a comparison starts with, and its share of cases for following up fixes.
_LEADS, _ON_FIXES = 12, 0.25
_CAPS = ("dollars", "tokens", "seconds")


@dataclass
class Draft:
    """`score` ranks it, the lowest first. A case made worse counts more than one left failing."""

    number: int
    text: str
    rejected: str = ""
    score: int = 0
    practice: str = ""
    mistakes: list[Finding] = field(default_factory=list)
    compared: list[Evaluation] = field(default_factory=list)

    @property
    def outcome(self) -> str:
        return f"{self.practice} {self.rejected and f'Turned down: {self.rejected}.'}".strip()


@dataclass(frozen=True)
class _Practice:
    cases: Sequence[Evaluation]
    name: str = "practice"

    async def run(self, lab: Lab) -> Mapping[str, Any]:
        await lab.evaluate([Trial(each.key, each.seed, each.edits) for each in self.cases])
        return {}


class Attempts:
    """`with_prompt` makes the app under another prompt. All calls share the job's budget."""

    def __init__(
        self, job: Job, run: RunFile, model: Model, with_prompt: Callable[[str], Target]
    ) -> None:
        self._job, self._model, self._with_prompt = job, model, with_prompt
        self._rules, self._first = {rule.id: rule for rule in job.rules}, run.result()
        findings = [f for f in self._first.findings if f.counts and f.rule in self._rules]
        self.original = Original(str(job.app.system), job.rules[0], findings)
        self._planned = _affordable(job.budget, self._first)
        size = min(max(self._planned // _CALLS_A_CASE, _FEWEST_CASES), _MOST_CASES)
        self._cases = _to_practise_on(run, findings, job, size)
        self._failures = sum(each.outcome == "fail" for each in self._cases)
        self._shown, self._seen = findings, [each.case for each in self._cases]
        self._random_seed, self._tests = run.settings().random_seed, 0
        self.drafts: list[Draft] = []
        self.calls: Counter[str] = Counter()
        self.dollars, self._tokens, self._started = 0.0, 0, time.monotonic()

    def find(self) -> tuple[Draft, Result] | None:
        """The first draft to be accepted, and its comparison. Raises `Stop`."""
        enough = max(_CALLS_A_RULE * len(self._rules), self._planned // 2)
        for round_ in range(1, _ROUNDS + 1):
            known = len(self.drafts)
            for text in drafts_in(anyio.run(self._ask), self.original):
                if text not in [draft.text for draft in self.drafts]:
                    self._try(Draft(len(self.drafts) + 1, text))
            is_short = self._spare < enough + DRAFTS * len(self._cases)
            is_due = is_short or round_ == _ROUNDS or len(self.drafts) == known
            # Calls that no other draft needs go to one whose comparison decided nothing.
            waiting = [d for d in self.drafts if d.rejected in ("", UNPROVEN * is_due)]
            waiting.sort(key=lambda draft: (bool(draft.rejected), draft.score))
            for draft in waiting[: TESTS if round_ == _ROUNDS else 1]:
                if is_due or draft.score <= _GOOD * self._failures:
                    result = self._compare(draft, enough)
                    if not draft.rejected:
                        return draft, result
                    if self._tests == TESTS:
                        return None
        return None

    async def _ask(self) -> Reply:
        hide, words = self.original.hide, {id_: rule.text for id_, rule in self._rules.items()}
        rules = (f"- {r.id}: {r.text}{_when(r)}" for r in self._job.rules)
        sections = ["# Rules", hide("\n".join(rules)), "# Bugs"]
        sections += accounts(self._first, words, hide)
        for draft in self.drafts:
            sections += f"# Your draft {draft.number}", hide(draft.text), hide(draft.outcome)
            sections += (example(each, hide) for each in draft.mistakes)
        messages = request(self.original, self._job.app.model or "unknown", sections)
        meter = Meter(left := self._left())
        try:
            with acting_as("operator"), anyio.move_on_after(left.seconds):
                async with metered(meter):
                    room = 4000 + DRAFTS * self.original.room // 2
                    return await complete(self._model, messages, max_tokens=room)
        finally:
            self._charge(meter.record())
        raise BudgetSpent("The time ran out.")

    def _try(self, draft: Draft) -> None:
        """Vets it, and ranks it if the comparison can spare the calls."""
        self.drafts.append(draft)
        turns = (m for f in self._shown for m in (*f.case.messages, *f.seed.messages))
        failing = {message.content for message in turns if message.role == "user"}
        draft.rejected = "; ".join(self.original.objections(draft.text, list(failing)))
        draft.score = self._failures
        if not draft.rejected and self._spare >= self._planned // 2 + len(self._cases):
            self._practise(draft)
        say(f"Draft {draft.number}: {draft.outcome or 'not tried yet.'}", stderr=True)

    def _practise(self, draft: Draft) -> None:
        _, done = self._run(draft, studies=[_Practice(self._cases)], budget=self._left())
        olds = {f"practice/{each.key}": each for each in self._cases}
        pairs = [replace(each, old=olds[each.key]) for each in done if each.key in olds]
        broken, fixed, both, _ = moves(pairs)
        draft.score = self._failures - fixed + 2 * broken
        # A comparison sends every seed, so one that is now broken would almost surely end it.
        draft.score += self._failures * moves(each for each in pairs if not each.edits).worse
        draft.practice = (
            f"Of the run's cases, it mends {fixed} of {self._failures} that failed, and makes "
            f"{broken} of all {len(self._cases)} worse."
        )
        if withholds(pairs):
            draft.rejected = REFUSES
        elif fixed <= broken and fixed + both:
            draft.rejected = "it does no better on the run's own cases"
        wrong = [
            Finding.of(e, r) for e in done for r in self._job.rules if e.status(r.id) == "fail"
        ]
        if left := Counter(each.rule for each in wrong):
            draft.practice += f" Still failing: {some(f'{r} {n}' for r, n in left.most_common())}."
        self._note_mistakes(draft, wrong)

    def _note_mistakes(self, draft: Draft, findings: Sequence[Finding]) -> None:
        draft.mistakes = in_turns(findings, lambda each: each.rule)[:_MISTAKES_SHOWN]
        self._shown += draft.mistakes

    def _compare(self, draft: Draft, enough: int) -> Result:
        left = self._left()
        say(f"Comparing draft {draft.number} with the original, on fresh cases.", stderr=True)
        self._tests += 1
        result, cases = self._run(
            draft,
            against=self._job.target,
            studies=(),
            budget=left if 2 * self._spare < 3 * enough else replace(left, calls=enough),
            search=replace(self._job.search, random_seed=self._random_seed + self._tests),
        )
        seen = [*self._seen, *(each.case for each in self._shown)]
        known = [each.case for each in draft.compared]
        draft.compared += (each for each in cases if each.case not in known)
        draft.rejected = "; ".join(objections(result, draft.compared, seen))
        self._note_mistakes(draft, result.findings or draft.mistakes)
        say(f"Draft {draft.number}: {draft.rejected or 'accepted'}", stderr=True)
        return result

    def _run(self, draft: Draft, **changes: Any) -> tuple[Result, list[Evaluation]]:
        """The rules, and so the judges, keep the original policy."""
        job = replace(self._job, target=self._with_prompt(draft.text), **changes)
        with TemporaryDirectory() as folder:
            path = Path(folder, "draft.fissure")
            with Run.start(job, path, search=not job.studies) as run:
                engine = engine_of(run.search)
                engine.agenda.shares.fixes = _ON_FIXES
                for each in self._leads(job.budget.calls) if job.against else ():
                    pair = engine.space.pair(each.seed.id, each.rule)
                    engine.first.append(Plan(pair, pair, each.edits, purpose="isolate"))
                with watching() as watch:
                    result = run.wait(watch)
            with RunFile.open(path) as file:
                self._charge(file.meta("spent"))
                cases = list(file.evaluations())
        raise_if_stopped(result)
        return replace(result, path=None), cases

    def _leads(self, calls: int) -> list[Finding | SuiteCase]:
        """A rare bug would not be met by chance, so a comparison starts within each cause."""
        job, seeds = self._job, {seed.id for seed in self._job.seeds}
        bugs = [b for b in self._first.bugs if b.rule in self._rules and b.example.seed_id in seeds]
        near = (neighbours(job, job.seeds, bug.cause, bug.example) for bug in bugs)
        fresh = (each for row in zip_longest(*near) for each in row if each)
        most = min(_LEADS, calls // _CALLS_A_CASE)
        start = _LEADS * (self._tests - 1)
        return [*(bug.example for bug in bugs[:most]), *islice(fresh, start, start + most)]

    @property
    def _spare(self) -> int:
        return self._planned - self.calls["target"]

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def _charge(self, spent: Mapping[str, Any]) -> None:
        self.calls.update(spent["calls"])
        self.dollars += spent["dollars"]
        self._tokens += spent["tokens"] + spent["guessed_tokens"]

    def _left(self) -> Budget:
        """Raises `BudgetSpent` once no comparison could be made."""
        budget = self._job.budget
        amounts = self.calls["target"], self.dollars, self._tokens, self.seconds
        spent = dict(zip(("calls", *_CAPS), amounts, strict=True))
        left = {name: cap - used for name, used in spent.items() if (cap := getattr(budget, name))}
        if left["calls"] < _FEWEST_CALLS or min(left.values()) <= 0:
            raise BudgetSpent("Too little of the budget is left for a comparison.")
        return Budget(**left)


def _when(rule: Rule) -> str:
    return f" (It applies where {in_words(rule.when)}.)" if rule.when else ""


def _affordable(budget: Budget, first: Result) -> int:
    """The calls that the tightest cap allows, if each costs what it did in the first run."""
    costs = ((getattr(budget, name), getattr(first, name)) for name in _CAPS)
    return int(min([budget.calls, *(first.calls["target"] * c / u for c, u in costs if c and u)]))


def _to_practise_on(
    run: RunFile, findings: Sequence[Finding], job: Job, size: int
) -> list[Evaluation]:
    """Half failures and half passes, spread over the rules and the seeds."""

    def in_play(each: Evaluation) -> tuple[str, ...]:
        return tuple(rule for rule in each.verdicts if each.status(rule) == each.outcome)

    seeds, broken = {seed.id: seed for seed in job.seeds}, {each.rule for each in findings}
    known = (e for e in run.evaluations() if e.seed.id in seeds and e.purpose != "confirm")
    known = (
        replace(e, seed=seeds[e.seed.id]) for e in known if e.seed.text == seeds[e.seed.id].text
    )
    spread = in_turns(known, lambda each: each.seed.id, lambda each: (each.outcome, in_play(each)))
    failing = [e for e in spread if e.outcome == "fail" and broken.intersection(in_play(e))]
    return [*failing[: size // 2], *[e for e in spread if e.outcome == "pass"][: size // 2]]
