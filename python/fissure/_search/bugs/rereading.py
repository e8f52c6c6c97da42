"""The bugs of findings that no search is at hand for: those of a run file, a study or a replay."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fissure._search.bugs.grouping import bug_of, bugs_in, failing_on, ranked
from fissure._search.bugs.symptoms import are_other_names, wrong_reply_of
from fissure._search.causes import Causes
from fissure._search.findings import Findings
from fissure._search.ledger import PASSED, Ledger, Sample
from fissure._types.causes import Cause
from fissure._types.conditions import Condition
from fissure._types.edits import SITUATION
from fissure._types.findings import CRASH, Evaluation, Finding
from fissure._types.numbers import as_number
from fissure._types.results import Bug
from fissure._types.rules import Rule
from fissure._types.values import Domain

# With fewer passes, that none has refuted a broad cause says nothing.
_PASSES_TO_GO_BY = 15


def bugs_of(
    findings: Sequence[Finding],
    known: Sequence[Bug],
    evaluations: Callable[[], Iterable[Evaluation]],
    whens: Mapping[str, Condition | None],
) -> list[Bug]:
    """A finding stays in the `known` bug that lists it, or joins one whose cause it has.

    The causes of the rest are learned from the `evaluations`, and their examples' repeats decide.
    """
    left = {finding.id: finding for finding in findings if finding.counts}
    held = [[left.pop(id_) for id_ in bug.findings if id_ in left] for bug in known]
    studied = [left.pop(id_) for id_ in [id_ for id_, each in left.items() if each.study]]
    for finding in list(left.values()):
        for bug, its in zip(known, held, strict=True):
            if its and finding.rule in bug.rules and _joins(finding, bug):
                its.append(left.pop(finding.id))
                break
    bugs = [_holding(bug, its) for bug, its in zip(known, held, strict=True) if its]
    bugs += (bug_of(Cause(), [finding], {}) for finding in studied)
    if left:
        rules = {each.rule: Rule(each.rule, when=whens.get(each.rule)) for each in left.values()}
        bugs += bugs_in(_learned([*left.values()], list(evaluations()), rules), rules)
    return ranked(bugs)


def _joins(finding: Finding, bug: Bug) -> bool:
    has_cause = bug.cause.chance is None and bug.cause.matches(finding.seed, finding.edits)
    return bool(finding.edits) and has_cause and not are_other_names(finding, bug.example)


def _holding(bug: Bug, held: Sequence[Finding]) -> Bug:
    bug = replace(bug, findings=tuple(each.id for each in held), example=held[0])
    seeds = (each.seed_id for each in held)
    return failing_on(seeds, bug if bug.rate else replace(bug, seeds_failed=()))


def _learned(
    findings: Sequence[Finding], evaluations: Sequence[Evaluation], rules: Mapping[str, Rule]
) -> Causes:
    ledger = Ledger({id_: rule.when or {} for id_, rule in rules.items()}, _facts_in(findings))
    for each in evaluations:
        passed = [rule for rule in rules if each.status(rule) == "pass"]
        passed += [CRASH] * (CRASH in rules.keys() - each.verdicts.keys() and not each.reply.error)
        ledger.add(Sample(each, dict.fromkeys(passed, PASSED)))
    causes = Causes(ledger, Findings(findings))
    has_passes = sum(bool(sample.outcomes) for sample in ledger.samples) >= _PASSES_TO_GO_BY
    causes.depth *= has_passes
    for finding in (finding for finding in findings if finding.edits):
        told = Evaluation("", finding.seed, finding.edits, finding.response, {})
        ledger.add(Sample(told, {finding.rule: wrong_reply_of(finding)}))
    for class_ in ledger.classes():
        causes.learn(class_, believed=True)
    return causes


def _facts_in(findings: Iterable[Finding]) -> dict[str, Domain]:
    """The fields that their edits change, as far as they show."""
    values: dict[str, list[Any]] = defaultdict(list)
    for finding in findings:
        for name, value in finding.case.changed_fields.items():
            values[name] += value, finding.seed.fields.get(name)
    facts = {}
    for name, own in values.items():
        numbers = [n for value in own if (n := as_number(value)) is not None]
        is_range = numbers and len(numbers) == len(own) - own.count(None)
        facts[name] = Domain(min(numbers), max(numbers)) if is_range else Domain()
    facts.pop(SITUATION, None)
    return facts
