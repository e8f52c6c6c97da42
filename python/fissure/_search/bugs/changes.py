"""A comparison of two versions as bugs: where the new one is worse, and what it fixed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from fissure._search.bugs.grouping import bug_of, explained_by, ranked, rate_of
from fissure._search.causes import Causes, Node, plainness
from fissure._search.comparing import ALL_RULES, SUSPECTED, Comparing, of_cause, of_example, of_rule
from fissure._search.ledger import BROKE
from fissure._types.causes import Cause
from fissure._types.findings import Finding, FindingStatus
from fissure._types.records import short_digest
from fissure._types.results import Bug, Change, Direction
from fissure._types.rules import Rule

MAY_BE_WORSE = "It may be worse"


class Changes(NamedTuple):
    """`suspects` lean to worse, and are not confirmed. `whole` is of all the rules together."""

    worse: list[Bug]
    fixed: list[Bug]
    suspects: list[Bug]
    rules: dict[str, Change]
    whole: Change

    def stored(self) -> dict[str, Any]:
        return {"fixed": self.fixed, "rules": self.rules, "whole": self.whole}

    def warnings(self) -> list[str]:
        return [
            f"{MAY_BE_WORSE} here, but the calls ran out before that was decided: {bug.title}"
            for bug in self.suspects
        ]


def changes_in(causes: Causes, comparing: Comparing, rules: Mapping[str, Rule]) -> Changes:
    worse, fixed = (_bugs(causes, comparing, rules, way) for way in ("worse", "better"))
    return Changes(
        [bug for bug in worse if bug.status == "confirmed"],
        [bug for bug in fixed if bug.status == "confirmed"],
        [bug for bug in worse if bug.status != "confirmed"],
        {rule: comparing.change(of_rule(rule)) for rule in rules},
        comparing.change(ALL_RULES),
    )


def _bugs(
    causes: Causes, comparing: Comparing, rules: Mapping[str, Rule], way: Direction
) -> list[Bug]:
    """A finding goes with the first test that has shown something: its cause's, or its rule's."""

    def is_shown(key: str) -> bool:
        return comparing.shown.get(key) == way

    def is_likely(key: str) -> bool:
        return key not in comparing.shown and comparing.evidence(key, way) >= SUSPECTED

    groups: dict[tuple[str, Node | None], list[Finding]] = defaultdict(list)
    examples: dict[object, str] = {}
    outdated = _outdated(causes, is_shown, way)
    for finding in sorted(causes.findings.listed(), key=plainness):
        if finding.fixed != (way == "better"):
            continue
        nodes = [node for node in causes.leads_of(finding) if node.terms]
        nodes += (node for node, its in outdated.items() if finding.id in its)
        tests: list[tuple[str, Node | None]] = [(of_cause(node.terms), node) for node in nodes]
        tests += (of_example(finding.id), next(iter(nodes), None)), (of_rule(finding.rule), None)
        held = (test for holds in (is_shown, is_likely) for test in tests if holds(test[0]))
        for key, node in islice(held, 1):
            if key == of_example(finding.id):
                # Seeds that fail unchanged are one bug, as in any run.
                key = examples.setdefault((finding.rule, is_shown(key), node), key)
            groups[key, node].append(finding)
    bugs = []
    shown = ((key, each.rule) for (key, _), its in groups.items() if is_shown(key) for each in its)
    placed = {rule for key, rule in shown if key != of_rule(rule)}
    for (key, node), its in groups.items():
        (worse, better, both, tried), rule = comparing.of(key), its[0].rule
        failed = both + (better if way == "better" else worse)
        if key == of_rule(rule):
            # A rule's own row says that it is better. That it is worse is a bug, unless its causes
            # leave only a few stray failures.
            if way == "better" or (rule in placed and 2 * len(its) < worse):
                continue
            bug = bug_of(Cause(chance=round(failed / tried, 4)), its, rules)
            title = f"`{rule}` is broken more often, for no known cause"
            bug = replace(bug, id=short_digest((rule, "whole")), title=title)
        elif node:
            has_rate = way == "worse" and key == of_cause(node.terms)
            rate = rate_of((failed, tried), causes.elsewhere(node, [BROKE])) if has_rate else None
            bug = replace(explained_by(causes, node, its, rules), rate=rate)
        else:
            bug = bug_of(Cause(), its, rules)
        tested: FindingStatus = "confirmed" if is_shown(key) else "unchecked"
        bugs.append(replace(bug, change=comparing.change(key), tested=tested))
    return ranked(bugs)


def _outdated(
    causes: Causes, is_shown: Callable[[str], bool], way: Direction
) -> dict[Node, set[str]]:
    """Confirmed causes that a closer fit has replaced, with their findings. Each stands until the
    fit is confirmed too."""
    own = [f for f in causes.findings.listed() if f.edits and f.fixed == (way == "better")]
    standing, taken = {}, set[str]()
    shown = (node for node in reversed(causes.nodes.values()) if is_shown(of_cause(node.terms)))
    for node in sorted(shown, key=lambda node: not node.learned):
        tried = (each for each in own if each.rule in node.drawn)
        its = {each.id for each in causes.having(node.terms, tried)}
        if not node.learned and taken.isdisjoint(its):
            standing[node] = its
        taken |= its
    return standing
