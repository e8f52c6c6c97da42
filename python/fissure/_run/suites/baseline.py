"""What an earlier replay or search knew of each case, for the gate to compare with.

A replay's cases are found by what they send and expect, so a new input under an old id is unknown.
Version 2 run files and their `--json` named cases by id alone: the inputs of their findings tell
whether a case that failed is still the same.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fissure._files.structured import read_json
from fissure._run.runfile import RunFile
from fissure._run.suites.suitefile import SuiteCase, is_run_file
from fissure._search.bugs.likeness import quoted_in
from fissure._types.cases import Reply, ToolCall
from fissure._types.errors import InputError
from fissure._types.findings import Evaluation, Finding, Reproduced
from fissure._types.rules import Rule, Verdict

Tallies = dict[str, Reproduced]
_Turns = tuple[str, ...]
# One that the budget left unchecked has still failed once.
_ONCE = Reproduced(1, 1)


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
    return {
        SuiteCase("", "", f.seed, f.edits).identity: cases[f.seed_id, f.edits] for f in findings
    }


def _read(baseline: Baseline, summary: Mapping[str, Any], by_id: bool) -> None:
    replayed = summary["studies"].get("replay")
    baseline.is_replay = bool(replayed)
    alike: dict[object, Tallies] = {}
    for found in summary["findings"]:
        turns, rule = tuple(found.get("turns") or [found["input"]]), found["rule"]
        departures = (
            e["payload"] for e in found.get("edits", ()) if e.get("action") == "departure"
        )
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
