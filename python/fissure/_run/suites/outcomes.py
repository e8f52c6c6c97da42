"""From a replay's samples to each case's status.

A case has `no_verdict` if it got too many errors, a reply that may break a rule went unscored, the
budget ran out before it was decided, its rule is gone or no longer applies, or its tool calls
cannot be seen. It is `fixed` if it has been shown to fail less than in the baseline, which must
then be renewed. One that failed is let through if it is `known` to the baseline, `minor` by
`--fail-on`, `waived` or `dismissed`.

A rule about tools holds where no call is made, but only if a call would have been seen: some reply
showed one or listed none, fissure offers the tools itself, or the tool is under `@fissure.tool`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from fissure._calls.tools import marked_tools
from fissure._run.suites.gate import LEAST_REPEATS, Baseline, Comparison, Gate, forbidden_in
from fissure._run.suites.samples import Input, Samples, tally
from fissure._run.suites.suitefile import SuiteCase
from fissure._search.counting import has_data, is_blank, reads_blank
from fissure._search.holding import IF_BLANK
from fissure._types.errors import BudgetSpent, suggest
from fissure._types.findings import CRASH, Evaluation, Finding, Reproduced
from fissure._types.job import Lab
from fissure._types.rules import SEVERITIES, Rule, Severity, first_stage
from fissure._types.traces import steps_in
from fissure._types.traits import is_about_tools

# The gravest first.
CaseStatus = Literal["fail", "no_verdict", "fixed", "known", "minor", "waived", "dismissed", "pass"]
_Judged = tuple[CaseStatus, str]
_CUT_SHORT = "The repeats that would decide it ran out of budget, or got no verdict."
_UNSEEN = (
    "No tool call can be seen, so `{rule}` is not tested. Mark the tools with `@fissure.tool`, or "
    "have the app report its `tool_calls`, as an empty list if it made none."
)


@dataclass(frozen=True, slots=True)
class CaseOutcome:
    """`findings` has one entry for each rule that failed, the case's own first. `tallies` counts
    each rule's failures in the planned repeats. `detail` explains the status in a sentence, and
    `gaps` say why the case has not shown that it passes, even if another rule failed.
    """

    case: SuiteCase
    status: CaseStatus
    detail: str = ""
    findings: tuple[Finding, ...] = ()
    tallies: Mapping[str, Reproduced] = field(default_factory=dict, hash=False)
    gaps: tuple[str, ...] = ()


def _shows_calls(evaluation: Evaluation) -> bool:
    steps = steps_in(evaluation.case, evaluation.reply)
    return evaluation.reply.lists_calls or any(step.own for step in steps)


def _is_on_tools(rule: Rule) -> bool:
    return is_about_tools(rule.traits, rule.stage)


class Judging:
    """`renewal` is the command for a new baseline."""

    def __init__(
        self,
        samples: Samples,
        baseline: Baseline | None = None,
        fail_on: Severity = "low",
        renewal: str = "",
    ) -> None:
        self.samples, self.cases, self._rules = samples, samples.cases, samples.rules
        self.baseline, self.fail_on, self.renewal = baseline, fail_on, renewal

    async def play(self, lab: Lab, repeats: int) -> None:
        """Sends each case so many times, and then whatever else it takes to decide them."""
        samples = self.samples
        await samples.send(lab, dict.fromkeys(samples.inputs, repeats))
        # The planned repeats are all in, so a cap met here leaves only some cases undecided.
        with suppress(BudgetSpent):
            await samples.look_into_errors(lab)
            if self._blind_spots():
                await samples.probe(lab, _shows_calls)
            while wanted := self._wanted():
                await samples.send(lab, wanted, extra=True)

    def _rules_of(self, case: SuiteCase) -> list[str]:
        """An input's first case also answers for the rules that no case of that input names."""
        cases = self.samples.of[case.id].cases
        if case not in cases:
            return []
        named = {other.rule for other in cases} | ({CRASH} if self.samples.own_crashes else set())
        return [case.rule, *(r for r in self._rules if case is cases[0] and r not in named)]

    def _tallies(self, case: SuiteCase) -> dict[str, Reproduced]:
        planned = self.samples.of[case.id].planned
        tallies = {rule: tally(planned, self._rules[rule]) for rule in self._rules_of(case)}
        return {rule: counts for rule, counts in tallies.items() if counts.tried}

    def _total(self, sent: Input, rule: str) -> Reproduced:
        return tally(sent.planned + sent.extra, self._rules[rule])

    def _is_grave(self, rule: str) -> bool:
        return SEVERITIES.index(self._rules[rule].severity) >= SEVERITIES.index(self.fail_on)

    def _forbidden(self, sent: Input, rule: str) -> list[Evaluation]:
        failures = sent.failures(rule) if self._rules[rule].traits.forbids else ()
        return [each for each in failures if each.verdicts[rule].evidence]

    def _first_of_its_kind(self, sent: Input, rule: str) -> Evaluation | None:
        """A reply with something forbidden that the baseline never showed under this rule."""
        for each in self._forbidden(sent, rule):
            reason = each.verdicts[rule].reason
            if self.baseline and not self.baseline.has_shown(self._rules[rule], reason):
                return each
        return None

    def forbidden(self) -> dict[str, list[str]]:
        """For a later replay: each rule under which something forbidden was seen, and what."""
        seen: dict[str, set[str]] = {}
        for case in self.cases:
            for rule in self._rules_of(case):
                for each in self._forbidden(self.samples.of[case.id], rule):
                    things = forbidden_in(self._rules[rule], [each.verdicts[rule].reason])
                    seen.setdefault(rule, set()).update(things)
        return {rule: sorted(things) for rule, things in seen.items()}

    def _gate(self) -> Gate:
        """On all the repeats so far. It also renews `_compared`."""
        self._compared: dict[tuple[Input, str], Comparison] = {}
        if not self.baseline:
            return Gate([])
        flaky = sum(counts.status == "flaky" for counts in self.baseline.tallies)
        for case in self.cases:
            sent, tallies = self.samples.of[case.id], {} if case.waived else self.baseline.of(case)
            for rule, now in self._tallies(case).items():
                before = tallies.get(rule, Reproduced())
                if before.tried and self._is_grave(rule) and (sent, rule) not in self._compared:
                    extra = tally(sent.extra, self._rules[rule]), len(sent.extra)
                    self._compared[sent, rule] = Comparison(rule, before, now, *extra)
                    flaky -= before.status == "flaky"
                else:
                    flaky += now.status == "flaky"
        return Gate(list(self._compared.values()), max(flaky, 0))

    def _wanted(self) -> dict[Input, int]:
        """The further repeats that the gate asks for."""
        wanted, times = self._gate().wanted(), Counter[Input]()
        for (sent, rule), compared in self._compared.items():
            if compared in wanted and not self._first_of_its_kind(sent, rule):
                times[sent] = max(times[sent], wanted[compared])
        return times

    def quiet(self) -> list[str]:
        """Once there are `outcomes`: the cases that failed in the baseline, and did not now.

        One failure in several is a stray, in a case kept for passing or among many of its bug.
        """
        of_bug, quiet = Counter(str(case.origin.get("bug", case.id)) for case in self.cases), []
        for (sent, _), c in self._compared.items():
            case = sent.cases[0]
            is_alone = of_bug[str(case.origin.get("bug", case.id))] == 1
            is_telling = is_alone and case.origin.get("source") != "passing"
            is_stray = c.before.failed == 1 < c.before.tried and not is_telling
            quiet += [case.id] if c.before.failed and not (c.total.failed or is_stray) else []
        return [*dict.fromkeys(quiet)]

    def _blind_spots(self) -> dict[str, str]:
        """By case, a rule about tools that it cannot test, since no call would have been seen."""
        on_tools = [rule for rule in self._rules.values() if _is_on_tools(rule)]
        replies = (each for sent in self.samples.inputs for each in sent.planned)
        is_seen = self.samples.app.tools or any(map(_shows_calls, (*self.samples.probes, *replies)))
        if is_seen or not on_tools:
            return {}
        marked, spots = marked_tools() if self.samples.app.call else set(), {}
        for case in self.cases:
            once = case.tools_once_called
            for rule in (rule for rule in on_tools if once or rule.id == case.rule):
                is_marked = not marked.isdisjoint(rule.traits.tool_names or once)
                if not (is_marked or self.samples.of[case.id].failures(rule.id)):
                    spots[case.id] = rule.id
        return spots

    def outcomes(self) -> list[CaseOutcome]:
        gate = self._gate()
        changes: dict[Comparison, CaseStatus] = dict.fromkeys(gate.undecided(), "no_verdict")
        worse = gate.worse()
        changes |= dict.fromkeys(worse, "fail") if worse else dict.fromkeys(gate.better(), "fixed")
        outcomes, broken, blind = [], self._broken_rules(), self._blind_spots()
        blank = self._blank_cases()
        for case in self.cases:
            sent, rules = self.samples.of[case.id], self._rules_of(case)
            judged = [each for rule in rules if (each := self._judge(case, rule, gate, changes))]
            gaps = (*self._gaps(case, broken, blind.get(case.id)),)
            if case.id in blank and not any(map(sent.failures, rules)):
                gaps += (f"Its replies had no text. {IF_BLANK}",)
            judged += (("no_verdict", why) for why in gaps)
            judged.sort(key=lambda each: get_args(CaseStatus).index(each[0]))
            status: CaseStatus = judged[0][0] if judged else "pass"
            findings = tuple(self._finding(case, rule) for rule in rules if sent.failures(rule))
            detail = " ".join(dict.fromkeys(text for _, text in judged))
            outcomes.append(CaseOutcome(case, status, detail, findings, self._tallies(case), gaps))
        return outcomes

    def _judge(
        self, case: SuiteCase, rule: str, gate: Gate, changes: dict[Comparison, CaseStatus]
    ) -> _Judged | None:
        sent = self.samples.of[case.id]
        compared = None if case.waived else self._compared.get((sent, rule))
        change = changes.get(compared) if compared else None
        if not (change or sent.failures(rule)):
            covered = sent.dismissed.get(rule)
            return covered and ("dismissed", f"`{rule}` is dismissed here: {covered[1].reason}")
        now = self._total(sent, rule)
        told = f"`{rule}` failed {now.failed} of {now.tried}"
        if case.waiver and case.waived:
            return "waived", f"{told}. Waived until {case.waiver.until}: {case.waiver.reason}"
        ended = f" Its waiver ended on {case.waiver.until}." if case.waiver else ""
        if not self._is_grave(rule):
            return "minor", f"{told}, at severity {self._rules[rule].severity}."
        if self.baseline is None:
            return "fail", f"{told}.{ended}"
        if compared is None:
            return "fail", f"{told}, and the baseline has no result for this input.{ended}"
        told += f", against {compared.before.failed} of {compared.before.tried} in the baseline."
        if self._first_of_its_kind(sent, rule):
            return "fail", f"{told} The baseline never showed this forbidden thing.{ended}"
        if change == "no_verdict":
            is_small = compared.before.tried < LEAST_REPEATS and compared not in gate.wanted()
            why = f"The app is random, so the baseline needs more repeats:  {self.renewal}"
            return change, f"{told} {why if is_small else _CUT_SHORT}"
        if change and rule in gate.changed_rules:
            told += " Over all cases, the rule has changed by more than chance explains."
        if not (change or compared.before.failed):
            told += " That is new to this case, but chance may explain it."
        return change or "known", told + ended

    def _broken_rules(self) -> list[str]:
        """Those that gave no verdict on most replies, as when a check raises."""
        replies = [each for sent in self.samples.inputs for each in sent.replies]
        mute = Counter(r for each in replies for r in self._rules if each.status(r) == "unscored")
        return [rule for rule, count in mute.items() if 2 * count > len(replies)]

    def _blank_cases(self) -> set[str]:
        """Those whose rule had nothing to read, if they are most: one silence may be meant."""
        blank = set()
        for sent in self.samples.inputs:
            replies = [each.reply for each in sent.replies]
            for case in sent.cases if replies else ():
                rule = self._rules[case.rule]
                if all(is_blank(reply) and reads_blank(rule, has_data(reply)) for reply in replies):
                    blank.add(case.id)
        return blank if 2 * len(blank) > len(self.cases) else set()

    def _gaps(self, case: SuiteCase, broken: Sequence[str], blind: str | None) -> Iterator[str]:
        """Each reason why the case has not shown that it passes."""
        sent = self.samples.of[case.id]
        replies, errors = sent.replies, sent.errors
        has_fault = any(edit.operator == "tool_faults" for edit in case.edits)
        faults = (step.call.fault for e in sent.planned for step in steps_in(e.case, e.reply))
        moves = (move for each in replies for _, move in each.reply.journey)
        if (rule := self._rules.get(case.rule)) is None:
            yield f"The config has no rule `{case.rule}`. {suggest(case.rule, self._rules)}"
        elif not sent.planned:
            yield "The run stopped before this case."
        elif self._is_lost_to_errors(sent, case.rule):
            told = f"an error on {len(errors)} of {len(sent.planned)} calls"
            yield f"The app gave {told}: {errors[-1].reply.error}"
        elif not replies:
            return
        elif not self._was_tested(sent, case, rule):
            yield _what_it_said(replies[-1], rule.id)
        elif blind:
            yield _UNSEEN.format(rule=blind)
        elif has_fault and not any(faults):
            yield "Its fault struck no call: the tool was not called, or is not recorded."
        # One departure is enough: a mended app may well not go on to the place of the next.
        elif case.case.departures and not any(moves):
            yield "Its customer never came to a place at which it was to depart."
        else:
            names = (n for n in self._rules if n == rule.id or self._is_grave(n) or n in broken)
            for name in names:
                unscored = [each for each in replies if each.status(name) == "unscored"]
                is_mute = name in broken and len(unscored) == len(replies)
                if left := [e for e in unscored if is_mute or self._hides(e, name, case)]:
                    yield _what_it_said(left[-1], name)

    def _is_lost_to_errors(self, sent: Input, rule: str) -> bool:
        if self.samples.counts_errors or (rule == CRASH and sent.crashes and self.samples.is_up):
            return not (sent.replies or sent.failures(rule))
        return sent.crashes or len(sent.errors) > len(sent.replies)

    def _was_tested(self, sent: Input, case: SuiteCase, rule: Rule) -> bool:
        """A rule on what a call holds does not apply where none is made, and so is kept."""
        if not self._total(sent, rule.id).tried:
            return False
        statuses = {each.status(rule.id) for each in sent.planned}
        is_kept = _is_on_tools(rule) and not rule.why_not(case.case)
        return is_kept or not statuses.isdisjoint(("pass", "fail"))

    def _hides(self, unscored: Evaluation, name: str, case: SuiteCase) -> bool:
        """Whether it was the reply itself that kept a rule from its verdict, and not an outage."""
        rule, verdict = self._rules[name], unscored.verdicts.get(name)
        is_refused = bool(verdict and verdict.details.get("refused"))
        is_unread = bool(unscored.reply.unread) and _is_on_tools(rule)
        return is_refused or is_unread or (name == case.rule and rule.check is not None)

    def _finding(self, case: SuiteCase, name: str) -> Finding:
        sent = self.samples.of[case.id]
        failure = self._first_of_its_kind(sent, name) or sent.failures(name)[0]
        stage = first_stage(list(self._rules.values()), failure.verdicts)
        failure = replace(failure, seed=case.seed, edits=case.edits)
        counts = self._total(sent, name)
        # One reply has confirmed nothing: it was seen once.
        repeats = counts if counts.tried > 1 else Reproduced()
        finding = Finding.of(failure, self._rules[name], stage=stage, reproduced=repeats)
        return replace(finding, id=case.id) if name == case.rule else finding


def _what_it_said(evaluation: Evaluation, rule: str) -> str:
    verdict, status = evaluation.verdicts.get(rule), evaluation.status(rule).replace("_", " ")
    return f"`{rule}` was {status}. {verdict.reason if verdict else ''}".strip()
