"""Replaying cases, as a study: budgets, pools and errors then work as in any run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from fissure._calls.fanout import together
from fissure._run.progress import Watcher
from fissure._run.runner import Run
from fissure._suites.gate import LEAST_REPEATS, ROUND, Comparison, Gate
from fissure._suites.leaks import leak_warnings
from fissure._suites.replayed import Baseline, CaseOutcome, CaseStatus, Replayed, figures_of
from fissure._suites.suitefile import SuiteCase
from fissure._types.errors import BudgetSpent, InputError, suggest
from fissure._types.findings import Evaluation, Finding, Reproduced
from fissure._types.job import Job, Lab, Trial
from fissure._types.rules import SEVERITIES, Rule, Severity
from fissure._types.traces import steps_in
from fissure.rules import first_stage

_MOST_REPEATS = 1000


def replay(
    job: Job,
    cases: Sequence[SuiteCase],
    *,
    repeats: int = 1,
    baseline: Baseline | None = None,
    fail_on: Severity = "low",
    prompts: Sequence[Path] = (),
    warnings: Sequence[str] = (),
    out: Path | None = None,
    overwrite: bool = False,
    watch: Watcher | None = None,
) -> Replayed:
    """Sends each case `repeats` times to the job's target, and scores it by all the job's rules."""
    if not 1 <= repeats <= _MOST_REPEATS:
        raise InputError(f"`repeats` runs from 1 to {_MOST_REPEATS:,}, not {repeats}.")
    if not cases:
        raise InputError("There are no cases to replay.")
    study = _Replay(
        cases, {rule.id: rule for rule in job.rules}, repeats, baseline, fail_on, job.window
    )
    job = replace(
        job,
        seeds=list({case.seed.id: case.seed for case in cases}.values()),
        operators=(),
        rewrite_guard=None,
        studies=[study],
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
    outcomes = study.outcomes()
    return Replayed(replace(result, studies={study.name: figures_of(outcomes)}), outcomes)


def _unguarded(job: Job, cases: Sequence[SuiteCase], baseline: Baseline | None) -> list[str]:
    """A case that always failed in the baseline cannot get worse."""
    is_from_passing = any(case.origin.get("source") == "passing" for case in cases)
    if is_from_passing and all(rule.traits.compares for rule in job.rules):
        return [
            "An unchanged seed always passes a rule that compares with the seed, so such a "
            "case guards nothing. Add a rule that knows the right answer."
        ]
    before = [(baseline or {}).get(case.id, {}).get(case.rule, Reproduced()) for case in cases]
    if not all(0 < each.tried == each.failed for each in before):
        return []
    return [
        "Every case fails in the baseline, so this gate guards nothing that works. "
        "Add passing cases with `fissure export --passing`."
    ]


def verdict_on(evaluation: Evaluation, rule: Rule) -> bool | None:
    """Whether the rule failed, or None if the evaluation says nothing about it."""
    status = evaluation.status(rule.id)
    # A check that has nothing to compare the reply with would pass for ever.
    needs = rule.traits.seed_field or rule.traits.compares
    if status == "unscored" or (status == "not_applicable" and needs):
        return None
    return status == "fail"


def tally(evaluations: Iterable[Evaluation], rule: Rule) -> Reproduced:
    verdicts = [verdict_on(evaluation, rule) for evaluation in evaluations]
    return Reproduced(verdicts.count(True), len(verdicts) - verdicts.count(None))


def _missed_its_fault(case: SuiteCase, sent: Sequence[Evaluation]) -> bool:
    is_ours = any(edit.operator == "tool_faults" for edit in case.edits)
    steps = (step for each in sent for step in steps_in(each.case, each.reply))
    return is_ours and not any(step.call.fault for step in steps)


@dataclass(eq=False)
class _Input:
    """What the app is sent. Cases that differ only in their rule share one, and its calls."""

    cases: list[SuiteCase] = field(default_factory=list)
    planned: list[Evaluation] = field(default_factory=list)
    extra: list[Evaluation] = field(default_factory=list)
    asked: int = 0


@dataclass(eq=False)
class _Replay:
    cases: Sequence[SuiteCase]
    rules: Mapping[str, Rule]
    repeats: int
    baseline: Baseline | None
    fail_on: Severity
    width: int
    name: str = "replay"

    def __post_init__(self) -> None:
        shared: dict[str, _Input] = {}
        self._inputs = {case.id: shared.setdefault(case.content, _Input()) for case in self.cases}
        for case in self.cases:
            if case.rule in self.rules:
                self._inputs[case.id].cases.append(case)
        self._compared: dict[tuple[str, str], Comparison] = {}
        self._gate: Gate | None = None

    async def run(self, lab: Lab) -> Mapping[str, Any]:
        inputs = [each for each in dict.fromkeys(self._inputs.values()) if each.cases]
        try:
            await self._send(lab, inputs, self.repeats)
            # The planned repeats are all in, so a cap met here only ends the second look.
            with suppress(BudgetSpent):
                await self._look_again(lab)
        finally:
            outcomes = self.outcomes()
            for outcome in outcomes:
                for finding in () if outcome.case.waived else outcome.findings:
                    lab.report(finding)
        return figures_of(outcomes)

    async def _send(self, lab: Lab, inputs: Sequence[_Input], times: int) -> None:
        """Each trial is kept as it ends: a stop then loses no evaluation that is done."""

        async def send(each: _Input) -> None:
            case, number = each.cases[0], each.asked
            each.asked += 1
            done = await lab.evaluate([Trial(f"{case.id}/{number}", case.seed, case.edits)])
            (each.planned if number < self.repeats else each.extra).extend(done)

        await together((partial(send, each) for _ in range(times) for each in inputs), self.width)

    async def _look_again(self, lab: Lab) -> None:
        gate = self._open_gate()
        inputs = {c: self._inputs[name] for (name, _), c in self._compared.items()}
        while wanted := gate.wanted():
            try:
                await self._send(lab, list(dict.fromkeys(inputs[c] for c in wanted)), ROUND)
            finally:
                for c in wanted:
                    fresh = inputs[c].extra[: c.sent + ROUND]
                    c.extra, c.sent = tally(fresh, self.rules[c.rule]), len(fresh)

    def _tallies(self, case: SuiteCase) -> dict[str, Reproduced]:
        """An input's first case also answers for the rules that no case of that input names."""
        sent = self._inputs[case.id]
        if case not in sent.cases:
            return {}
        named = {other.rule for other in sent.cases} if case is sent.cases[0] else self.rules
        rules = [case.rule, *(rule for rule in self.rules if rule not in named)]
        tallies = {rule: tally(sent.planned, self.rules[rule]) for rule in rules}
        return {rule: counts for rule, counts in tallies.items() if counts.tried}

    def _is_grave(self, rule: str) -> bool:
        return SEVERITIES.index(self.rules[rule].severity) >= SEVERITIES.index(self.fail_on)

    def _open_gate(self) -> Gate:
        if self._gate is None:
            random = False
            for case in self.cases if self.baseline else ():
                for rule, now in self._tallies(case).items():
                    before = (self.baseline or {}).get(case.id, {}).get(rule, Reproduced())
                    random |= "flaky" in (before.status, now.status)
                    if before.tried and self._is_grave(rule) and not case.waived:
                        own = rule == case.rule
                        self._compared[case.id, rule] = Comparison(rule, before, now, own)
            self._gate = Gate(list(self._compared.values()), random=random)
        return self._gate

    def outcomes(self) -> list[CaseOutcome]:
        gate = self._open_gate()
        worse, unclear = set(gate.worse()), set(gate.unclear())
        outcomes, broken = [], self._broken_rules()
        for case in self.cases:
            tallies = self._tallies(case)
            failed = {rule: counts for rule, counts in tallies.items() if counts.failed}
            judged = [self._judge(case, *each, worse, unclear) for each in failed.items()]
            sent = self._inputs[case.id].planned
            applies = any(each.status(case.rule) in ("pass", "fail") for each in sent)
            if case.rule not in tallies or not applies:
                judged.append(("no_verdict", self._why_no_verdict(case, case.rule)))
            elif _missed_its_fault(case, sent):
                why = "Its fault struck no call: the tool was not called, or is not recorded."
                judged.append(("no_verdict", why))
            else:
                mute = (r for r in broken if all(each.status(r) == "unscored" for each in sent))
                judged += (("no_verdict", self._why_no_verdict(case, rule)) for rule in mute)
            judged.sort(key=lambda each: get_args(CaseStatus).index(each[0]))
            status: CaseStatus = judged[0][0] if judged else "pass"
            findings = tuple(self._finding(case, rule, counts) for rule, counts in failed.items())
            detail = " ".join(text for _, text in judged)
            outcomes.append(CaseOutcome(case, status, detail, findings, tallies))
        return outcomes

    def _broken_rules(self) -> list[str]:
        """Those that gave no verdict on most replies, as when a check raises."""
        sent = (each for one in dict.fromkeys(self._inputs.values()) for each in one.planned)
        replies = [each for each in sent if each.reply.error is None]
        mute = Counter(r for each in replies for r in self.rules if each.status(r) == "unscored")
        return [rule for rule, count in mute.items() if 2 * count > len(replies)]

    def _judge(
        self,
        case: SuiteCase,
        rule: str,
        now: Reproduced,
        worse: set[Comparison],
        unclear: set[Comparison],
    ) -> tuple[CaseStatus, str]:
        compared = self._compared.get((case.id, rule))
        now = compared.total if compared else now
        told = f"`{rule}` failed {now.failed} of {now.tried}"
        if case.waiver and case.waived:
            return "waived", f"{told}. Waived until {case.waiver.until}: {case.waiver.reason}"
        ended = f" Its waiver ended on {case.waiver.until}." if case.waiver else ""
        if not self._is_grave(rule):
            return "minor", f"{told}, at severity {self.rules[rule].severity}."
        if self.baseline is None:
            return "fail", f"{told}.{ended}"
        if compared is None:
            had_rule = rule != case.rule and rule in self.baseline.get(case.id, {})
            status: CaseStatus = "known" if had_rule else "fail"
            return status, f"{told}, and the baseline has no result for it.{ended}"
        told += f", against {compared.before.failed} of {compared.before.tried} in the baseline."
        if compared in worse and rule in self._open_gate().worse_rules:
            told += " Over all cases, the rule fails more than chance explains."
        if compared in unclear:
            advice = f"The app is random, so the baseline needs --repeats {LEAST_REPEATS} or more."
            return "no_verdict", f"{told} {advice}"
        return "fail" if compared in worse else "known", told + ended

    def _why_no_verdict(self, case: SuiteCase, rule: str) -> str:
        if rule not in self.rules:
            return f"The config has no rule `{rule}`. {suggest(rule, self.rules)}"
        if not (sent := self._inputs[case.id].planned):
            return "The run stopped before this case."
        if sent[-1].reply.error is not None:
            return f"The app gave an error: {sent[-1].reply.error}"
        verdict = sent[-1].verdicts.get(rule)
        status = sent[-1].status(rule).replace("_", " ")
        return f"`{rule}` was {status}. {verdict.reason if verdict else ''}".strip()

    def _finding(self, case: SuiteCase, name: str, counts: Reproduced) -> Finding:
        rule = self.rules[name]
        failure = next(e for e in self._inputs[case.id].planned if e.status(name) == "fail")
        stage = first_stage(list(self.rules.values()), failure.verdicts)
        failure = replace(failure, seed=case.seed, edits=case.edits)
        finding = Finding.of(failure, rule, stage=stage, reproduced=counts)
        return replace(finding, id=case.id) if name == case.rule else finding
