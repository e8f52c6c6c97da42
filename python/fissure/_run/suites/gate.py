"""Whether an app has really changed since a baseline, when its replies may be random.

Two tests look for a change for the worse, and for one for the better, which outdates the baseline:

- Each rule, on the planned repeats: each case is set against itself, as in `against`. A rule that
  only seems worse gets a second look, on more repeats of all its cases that have ever failed. To
  repeat just those that got worse would confirm the luck that chose them.
- Each case under each rule: the sequential test. A case that has changed is sent again until that
  convicts it, or no likely run of results could.

Together they raise false alarms in under 5% of runs. The cases' level is divided among those that
have both passed and failed, so cases that never differ dilute nothing, and the others only add to
a suspect's repeats. That count comes from the results, so the 5% is not proved: `benches/gate.py`
measures it.

While no case has ever varied, 10 more calls that agree decide a change. That makes one repeat
enough for a deterministic app. For a random one, a baseline of one repeat can seldom convict a
case, so one that went from passing to always failing is left undecided.

A baseline's cases are found by what they send and expect, so a new input under an old id is
unknown. Version 2 run files and their `--json` named cases by id alone: the inputs of their
findings tell whether a case that failed is still the same.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from itertools import chain
from math import sqrt
from pathlib import Path
from typing import Any

from fissure._files.structured import read_json
from fissure._run.runfile import RunFile
from fissure._run.suites.suitefile import SuiteCase, is_run_file
from fissure._search.bugs.likeness import quoted_in
from fissure._stats.sequential import Counts, discoveries, e_value, e_value_within, may_reach
from fissure._types.cases import Reply, ToolCall
from fissure._types.errors import InputError
from fissure._types.findings import Evaluation, Finding, Reproduced
from fissure._types.rules import Rule, Verdict

# The levels of the rules' test and of the cases'. An e-value uses under half of its level, and
# about a tenth where it is looked at only once, as the rules' is.
_FOR_WORSE, _FOR_BETTER = (0.16, 0.03), (0.05, 0.02)
# The e-value that earns a rule a second look, that look's repeats of each case, and its level.
_HINTED, _SECOND_LOOK, _FOR_SECOND_LOOK = 2.0, 12, 0.3
# Extra repeats that must all agree before the app is taken to be deterministic.
_STEADY_AFTER = 10
# Failures in a row that are not let through, although the baseline is too small to convict.
_SUSPICIOUS = 50
# Repeats with no verdict, beyond those with one, after which a case is given up as undecided.
_MOST_LOST = 5
LEAST_REPEATS = 3
Tallies = dict[str, Reproduced]
_Turns = tuple[str, ...]
# One that the budget left unchecked has still failed once.
_ONCE = Reproduced(1, 1)


@dataclass(eq=False, slots=True)
class Comparison:
    """One case under one rule: in the baseline, in the planned repeats, and in any after them.

    `sent` counts those later ones, with a verdict or not.
    """

    rule: str
    before: Reproduced
    now: Reproduced
    extra: Reproduced = field(default_factory=Reproduced)
    sent: int = 0

    @property
    def total(self) -> Reproduced:
        return Reproduced(self.now.failed + self.extra.failed, self.now.tried + self.extra.tried)


def _is_mixed(*tallies: Reproduced) -> bool:
    return 0 < sum(each.failed for each in tallies) < sum(each.tried for each in tallies)


class _Change:
    """The tests in one direction. For the better, they count passes in place of failures."""

    def __init__(self, mixed: Sequence[Comparison], tests: int, *, worse: bool) -> None:
        self._worse, self._tests = worse, tests
        for_rules, self._level = _FOR_WORSE if worse else _FOR_BETTER
        by_rule: dict[str, Counter[tuple[Counts, Counts]]] = defaultdict(Counter)
        for c in mixed:
            by_rule[c.rule][self._counts(c.before), self._counts(c.now)] += 1
        self.of_rules = {rule: e_value_within(cases) for rule, cases in by_rule.items()}
        self.rules = set(discoveries(self.of_rules, for_rules, len(by_rule)))
        self.moved = [c for c in mixed if self._evidence(c)]

    def _counts(self, tally: Reproduced) -> Counts:
        return tally.failed if self._worse else tally.tried - tally.failed, tally.tried

    def _evidence(self, c: Comparison) -> float:
        return e_value(self._counts(c.before), self._counts(c.total))

    def proven(self, steady: bool) -> list[Comparison]:
        evidence = {c: self._evidence(c) for c in self.moved}
        found = set(discoveries(evidence, self._level, self._tests))
        found.update(c for c in self.moved if steady and c.extra.tried >= _STEADY_AFTER)
        return [c for c in self.moved if c in found or c.rule in self.rules]

    def suspects(self, steady: bool) -> list[Comparison]:
        proven = set(self.proven(steady))
        needed = self._tests / self._level
        # Repeats enough for an unbroken run to convict a case that its baseline had at 1 of 3.
        most = max(200, int(6 * sqrt(needed)))
        return [
            c
            for c in self.moved
            if c not in proven
            and (steady or may_reach(needed, self._counts(c.before), self._counts(c.total), most))
        ]


class Gate:
    """Send each case as many more times as `wanted` says, until it names none.

    `flaky` counts the cases that are known to vary and are not among the comparisons, as when only
    a part of the suite is replayed.
    """

    def __init__(self, comparisons: Sequence[Comparison], flaky: int = 0) -> None:
        self._mixed, self._flaky = [c for c in comparisons if _is_mixed(c.before, c.now)], flaky
        tests = len(self._mixed) + flaky
        self._worse = _Change(self._mixed, tests, worse=True)
        self._better = _Change(self._mixed, tests, worse=False)
        hinted = {rule for rule, e in self._worse.of_rules.items() if e >= _HINTED}
        self._second_look = {
            rule: [c for c in comparisons if c.rule == rule and c.before.failed + c.now.failed]
            for rule in sorted(hinted - self._worse.rules)
        }

    def _worse_on_second_look(self) -> set[str]:
        evidence = {
            rule: e_value_within(Counter((astuple(c.before), astuple(c.total)) for c in its))
            for rule, its in self._second_look.items()
            if all(c.sent >= _SECOND_LOOK for c in its)
        }
        return set(discoveries(evidence, _FOR_SECOND_LOOK, len(self._worse.of_rules)))

    @property
    def changed_rules(self) -> set[str]:
        return self._worse.rules | self._better.rules | self._worse_on_second_look()

    def _awaiting_second_look(self) -> list[Comparison]:
        """None once a case is proven worse, which settles the gate."""
        cases = () if self.worse() else chain(*self._second_look.values())
        return [c for c in cases if c.sent < _SECOND_LOOK]

    @property
    def _steady(self) -> bool:
        """No case has both passed and failed on one version of the app."""
        varies = any(_is_mixed(c.before) or _is_mixed(c.total) for c in self._mixed)
        return not (self._flaky or varies)

    def worse(self) -> list[Comparison]:
        rules, proven = self._worse_on_second_look(), set(self._worse.proven(self._steady))
        return [c for c in self._worse.moved if c in proven or c.rule in rules]

    def better(self) -> list[Comparison]:
        return self._better.proven(self._steady)

    def undecided(self) -> list[Comparison]:
        """One case that is proven worse or better settles that the baseline will not do."""
        steady, worse = self._steady, self.worse()
        newly = (c for c in self._worse.moved if not c.before.failed and c not in worse)
        unbroken = (c for c in newly if c.total.status == "confirmed")
        mended = () if worse or self.better() else self._better.suspects(steady)
        suspects = (c for c in self._worse.suspects(steady) if c not in worse)
        return list(dict.fromkeys((*suspects, *unbroken, *mended, *self._awaiting_second_look())))

    def wanted(self) -> dict[Comparison, int]:
        steady = self._steady
        hopeful = {*self._worse.suspects(steady), *self._better.suspects(steady)}
        wanted = {
            # Rounds grow, so that a long run takes few of them.
            c: 1 + c.sent // 2
            for c in self.undecided()
            if (c in hopeful or c.total.tried < _SUSPICIOUS)
            and c.sent - c.extra.tried < c.extra.tried + _MOST_LOST
        }
        return wanted | {c: _SECOND_LOOK - c.sent for c in self._awaiting_second_look()}


def forbidden_in(rule: Rule, reasons: Iterable[str]) -> set[str]:
    """Which of the values or tools that the rule lists these failures showed."""
    listed = quoted_in(rule.traits.description)
    return {f'"{each}"' for reason in reasons for each in quoted_in(reason) if each in listed}


@dataclass
class Baseline:
    """`failures` holds a failing reply by the user's turns and the rule. `shown` has, for each rule
    under which something forbidden was seen, texts that quote what."""

    path: Path
    by_content: dict[str, Tallies] = field(default_factory=dict)
    by_id: dict[str, Tallies] = field(default_factory=dict)
    failures: dict[tuple[_Turns, str], tuple[Reply, Verdict]] = field(default_factory=dict)
    shown: dict[str, list[str]] = field(default_factory=dict)
    is_replay: bool = False

    @property
    def tallies(self) -> list[Reproduced]:
        cases = (*self.by_content.values(), *self.by_id.values())
        return [counts for tallies in cases for counts in tallies.values()]

    def of(self, case: SuiteCase) -> Tallies:
        if (tallies := self.by_id.get(case.id)) is None:
            return self.by_content.get(case.identity, {})
        failed = (rule for rule, counts in tallies.items() if counts.failed)
        return tallies if all((_turns(case), rule) in self.failures for rule in failed) else {}

    def has_shown(self, rule: Rule, reason: str) -> bool:
        known = forbidden_in(rule, self.shown.get(rule.id, ()))
        return rule.id in self.shown and forbidden_in(rule, [reason]) <= known

    def forget(
        self,
        cases: Sequence[SuiteCase],
        is_dismissed: Callable[[SuiteCase, Evaluation, str], object],
    ) -> None:
        """Counts as passes the failures that have been dismissed since: they excuse no others."""
        dismissed = set()
        for case in cases:
            tallies, turns = self.of(case), _turns(case)
            for rule in (rule for rule in tallies if (turns, rule) in self.failures):
                reply, verdict = self.failures[turns, rule]
                failure = Evaluation("", case.seed, case.edits, reply, {rule: verdict})
                if is_dismissed(case, failure, rule):
                    tallies[rule] = replace(tallies[rule], failed=0)
                    dismissed.add((turns, rule))
        standing = {rule for _, rule in self.failures.keys() - dismissed}
        for rule in {rule for _, rule in dismissed} - standing:
            self.shown.pop(rule, None)


def _turns(case: SuiteCase) -> _Turns:
    """What a customer improvises differs each time, so its departures stand for that."""
    said = (message.content for message in case.case.messages if message.role == "user")
    return *said, *(step.text for step in case.case.departures)


def read_baseline(path: Path) -> Baseline:
    baseline, searched = Baseline(path), False
    if is_run_file(path):
        with RunFile.open(path) as run:
            findings = run.findings(dismissed_too=True)
            summary = {"studies": run.meta("studies", {})}
            summary["findings"] = [finding.summary() for finding in findings]
            if searched := "replay" not in summary["studies"]:
                baseline.by_content = _searched(run, findings)
    else:
        summary = read_json(path)
    try:
        _read(baseline, summary, by_id=not searched)
    except (TypeError, KeyError, AttributeError, ValueError):
        raise InputError(
            f"{path} is not a baseline. Make one with  fissure replay CONFIG SUITE --out {path}"
        ) from None
    return baseline


def _searched(run: RunFile, findings: Sequence[Finding]) -> dict[str, Tallies]:
    """A search knows its findings' repeats, and what the other rules said of those cases."""
    cases: dict[object, Tallies] = {(f.seed_id, f.edits): {} for f in findings}
    for sent in run.evaluations():
        if (tallies := cases.get((sent.seed.id, sent.edits))) is not None:
            for rule in (rule for rule in sent.verdicts if sent.status(rule) != "unscored"):
                so_far, failed = tallies.get(rule, Reproduced()), sent.status(rule) == "fail"
                tallies[rule] = Reproduced(so_far.failed + failed, so_far.tried + 1)
    for f in findings:
        cases[f.seed_id, f.edits][f.rule] = f.reproduced if f.reproduced.tried else _ONCE
    suite = (SuiteCase.of(f, f.rule, {}) for f in findings)
    return {case.identity: cases[case.seed.id, case.edits] for case in suite}


def _read(baseline: Baseline, summary: Mapping[str, Any], by_id: bool) -> None:
    replayed = summary["studies"].get("replay")
    baseline.is_replay = bool(replayed)
    alike: dict[object, Tallies] = {}
    for found in summary["findings"]:
        turns, rule = tuple(found.get("turns") or [found["input"]]), found["rule"]
        edits = found.get("edits", ())
        departures = (e["payload"] for e in edits if e.get("action") == "departure")
        turns = (*turns[: len(turns) - found.get("improvised", 0)], *departures)
        calls = tuple(map(ToolCall.of, found.get("tool_calls", ())))
        verdict = Verdict(0.0, "fail", str(found["reason"]), str(found["evidence"]))
        baseline.failures[turns, rule] = Reply(str(found["reply"]), tool_calls=calls), verdict
        if verdict.evidence:
            baseline.shown.setdefault(rule, []).append(verdict.reason)
        if by_id and not replayed:
            tallies = baseline.by_id[found["id"]] = alike.setdefault((found["seed_id"], turns), {})
            tallies[rule] = _tally(**found["reproduced"]) if found["reproduced"]["tried"] else _ONCE
    for case in replayed["cases"] if replayed else ():
        cases = baseline.by_content if "content" in case else baseline.by_id
        tallies = cases.setdefault(case.get("content", case["id"]), {})
        tallies.update({rule: _tally(*counts) for rule, counts in case["rules"].items()})
    for rule, texts in (replayed or {}).get("forbidden", {}).items():
        baseline.shown.setdefault(rule, []).extend(map(str, texts))


def _tally(failed: int, tried: int) -> Reproduced:
    if not (isinstance(failed, int) and isinstance(tried, int) and 0 <= failed <= tried):
        raise ValueError
    return Reproduced(failed, tried)
