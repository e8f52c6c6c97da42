"""Telling a crash that some inputs cause from an outage.

An error's case is sent again, which ends the matter for a passing outage. If it fails again, it
takes turns with a seed that the app answers. It is a bug only if the seed never fails, and the
sequential test shows that the case does: after three turns, if it fails each time. The turns follow
no period, so that a server which fails every nth call is no bug.

Each doubling of the errors that came to nothing asks for one more turn's worth of evidence, so that
an unsteady app seldom gets a false finding however long the run.
"""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from dataclasses import replace

from fissure._run.evaluator import Answered, Evaluator
from fissure._run.lab import Shown
from fissure._search.shrink import Shrink
from fissure._stats.sequential import e_value
from fissure._types.cases import Seed
from fissure._types.edits import Candidate, Edits
from fissure._types.errors import BudgetSpent
from fissure._types.findings import CRASH, Evaluation, Finding, Reproduced
from fissure.rules import Responds, rule_for

CRASH_RULE = rule_for(Responds(), id=CRASH, severity="high")
_TURNS, _TURNS_ONCE_KNOWN, _MOST_TURNS = 3, 2, 20
# Cases to send, with room for a few more turns.
_TO_DECIDE = 8


class Crashes:
    """A run with a rule of its own about errors leaves them to that.

    `undecided` is an error that had come twice in a row when the calls ran out. A resume
    examines it anew. Against an `old` target, a case that crashes that one too is no bug.
    """

    def __init__(self, evaluator: Evaluator, shown: Shown, old: Evaluator | None = None) -> None:
        job, self._old = evaluator.job, old
        self._evaluator, self._shown, self._meter = evaluator, shown, evaluator.record.meter
        self._is_on = not job.app.limits.side_effects and not any(
            rule.traits.sees_errors or rule.id == CRASH for rule in job.rules
        )
        self.found = [finding for finding in shown.all() if finding.rule == CRASH]
        self._waiting: deque[Evaluation] = deque()
        self._allowance, self._cleared = job.search.verify * job.budget.calls, 0
        self._busy, self._store = False, evaluator.record.store
        self.undecided = self._store.evaluation(self._store.meta("undecided_crash", ""))
        self._waiting += filter(None, [self.undecided])
        limits = job.app.limits
        self._reserve = (limits.retries + 1) * (_TO_DECIDE + limits.concurrency)

    @property
    def holds_search(self) -> bool:
        """While it sends, and while a call that is being retried may need the last calls."""
        is_failing = self._is_on and bool(self._evaluator.sender.failing)
        return self._busy or (is_failing and self._meter.room < self._reserve)

    def note(self, answered: Answered) -> None:
        """An exception that escapes under a tool's fault is that simulated outage's doing."""
        if self._is_on and answered.broke_down and not answered.case.tool_faults:
            self._waiting.append(answered.evaluation)

    def note_dead(self, seed: Seed) -> None:
        """Its first error may have come before a resume, or when no call was left for it."""
        first = self._store.evaluation(f"{self._evaluator.seed_key(seed)}/0")
        self._waiting += [first] if first and self._is_on else []

    async def examine(self) -> None:
        if self._busy:
            return
        self._busy = True
        try:
            while self._waiting and (control := self._evaluator.answered):
                error, before = self._waiting.popleft(), self._meter.calls["target"]
                if not self._is_explained(error) and (self._allowance > 0 or not self.found):
                    with suppress(BudgetSpent):
                        await self._examine(error, control)
                self._allowance -= self._meter.calls["target"] - before
        finally:
            self._busy = False

    def _is_explained(self, error: Evaluation) -> bool:
        def kinds(edits: Edits) -> set[tuple[str, str]]:
            return {(edit.operator, edit.kind) for edit in edits}

        def explains(known: Finding) -> bool:
            if not known.edits:
                return known.seed_id == error.seed.id
            needed, held = kinds(known.edits), kinds(error.edits)
            has_cause = needed <= held if known.shrunk else not needed.isdisjoint(held)
            return has_cause and known.response.error == error.reply.error

        return any(map(explains, self.found))

    async def _examine(self, error: Evaluation, control: Seed) -> None:
        is_known = any(known.response.error == error.reply.error for known in self.found)
        turns = (_TURNS_ONCE_KNOWN if is_known else _TURNS) + self._cleared.bit_length()
        if not (repeats := await self._repeats(error, control, turns)):
            self._cleared += 1
            return
        found = replace(self._finding(error), reproduced=repeats, shrunk=not error.edits)
        try:
            found = await self._shrunk(found, error, control) if error.edits else found
        finally:
            self.found.append(found)
            self._shown.report(found)

    async def _repeats(self, error: Evaluation, control: Seed, turns: int) -> Reproduced | None:
        """None if it is no crash."""
        repeats = None
        if await self._crash(error.seed, error.edits):
            self._leave_undecided(error)
            repeats = await self._in_turns(error, control, e_value((0, turns), (turns, turns)))
        self._leave_undecided(None)
        return repeats

    async def _in_turns(self, error: Evaluation, control: Seed, needed: float) -> Reproduced | None:
        failed = 0
        for tried in range(1, _MOST_TURNS + 1):
            case_first = (tried - 1).bit_count() % 2 == 0
            for is_case in (case_first, not case_first):
                if is_case:
                    failed += bool(await self._crash(error.seed, error.edits))
                elif self._old:
                    key = f"crash/{self._meter.calls['target']}"
                    if (await self._old.evaluate(key, error.seed, error.edits)).reply.error:
                        return None
                if not is_case and await self._crash(control, (), scored=False):
                    return None
            if e_value((0, tried), (failed, tried)) >= needed:
                return Reproduced(failed + 1, tried + 1)
            if tried - failed > failed + 1:
                break
        return None

    def _leave_undecided(self, error: Evaluation | None) -> None:
        self.undecided = error
        self._store.put("undecided_crash", error.key if error else "")

    async def _shrunk(self, found: Finding, error: Evaluation, control: Seed) -> Finding:
        """The repeats that are reported are those of the case that is reported."""
        shrink, smallest = Shrink(error.seed, Candidate(-1, error.case, error.edits, CRASH)), error
        while candidate := shrink.ask():
            crash = await self._crash(error.seed, candidate.edits)
            if not crash and found.status == "flaky":
                crash = await self._crash(error.seed, candidate.edits)
            smallest = crash or smallest
            shrink.tell(failed=crash is not None)
        # An edit that a flaky crash seemed to need may not be needed.
        shrunk = found.status != "flaky" or len(smallest.edits) < 2
        if smallest is error:
            return replace(found, shrunk=shrunk)
        if not (repeats := await self._repeats(smallest, control, _TURNS_ONCE_KNOWN)):
            return found
        return replace(self._finding(smallest)._found_as(found), reproduced=repeats, shrunk=shrunk)

    async def _crash(self, seed: Seed, edits: Edits, scored: bool = True) -> Evaluation | None:
        """Sends the case afresh. An answer is a reply like any other, and may break a rule."""
        evaluator = self._evaluator
        answered = await evaluator.send(f"crash/{self._meter.calls['target']}", seed, edits)
        evaluation = await evaluator.judge(answered, scored)
        self._shown.add(evaluation)
        return evaluation if answered.broke_down else None

    def _finding(self, error: Evaluation) -> Finding:
        failure = replace(error, verdicts={CRASH: Responds()(error.case, error.reply)})
        baseline = self._evaluator.first_reply(error.seed) if error.edits else None
        return Finding.of(failure, CRASH_RULE, baseline=baseline)
