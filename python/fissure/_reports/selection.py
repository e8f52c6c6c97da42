"""Grouping findings by cause, and choosing which to show when there is no room for all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fissure._types.findings import Finding


class Group(NamedTuple):
    mode: str
    rule: str
    stage: str | None
    cause: str


def group_of(finding: Finding) -> Group:
    operators = sorted({edit.operator for edit in finding.edits})
    cause = f"study: {finding.study}" if finding.study else " + ".join(operators) or "unchanged"
    return Group(finding.mode, finding.rule, finding.stage, cause)


def most_telling(findings: Sequence[Finding]) -> list[Finding]:
    """Those that count come first. Rules take turns, and within a rule its groups do."""
    ordered = list(findings)
    for key in (group_of, lambda finding: (finding.mode, finding.rule)):
        seen: Counter[object] = Counter()
        turns = []
        for finding in ordered:
            turns.append((not finding.counts, seen[finding.counts, key(finding)]))
            seen[finding.counts, key(finding)] += 1
        ordered = [ordered[at] for at in sorted(range(len(ordered)), key=turns.__getitem__)]
    return ordered
