"""Findings as bugs. Each finding that counts is in exactly one, and the worst bug is first."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from fissure._search.bugs.titles import title_of
from fissure._search.causes import Causes, Node, plainness
from fissure._search.findings import breaks_unchanged
from fissure._search.terms import cause_of
from fissure._stats.intervals import wilson
from fissure._types.causes import Cause
from fissure._types.findings import BY_BELIEF, Bug, Finding, FindingStatus, Rate
from fissure._types.records import short_digest
from fissure._types.rules import SEVERITIES, Rule

_Groups = dict[tuple[str, str], list[Finding]]


def _sorted_out(causes: Causes) -> tuple[dict[Node, list[Finding]], _Groups, _Groups]:
    """By cause; the seeds that fail unchanged; and the rest. Those two are by rule and kind."""
    findings, explained = causes.findings, defaultdict[Node, list[Finding]](list)
    unchanged: _Groups = defaultdict(list)
    rest: _Groups = defaultdict(list)
    for finding in sorted(findings.listed(), key=plainness):
        key = finding.rule, causes.ledger.kind(findings.wrong[finding.id])
        if not finding.counts:
            continue
        if node := causes.home_of(finding):
            explained[node].append(finding)
        else:
            (unchanged if breaks_unchanged(finding) else rest)[key].append(finding)
    return explained, unchanged, rest


def patternless(causes: Causes) -> _Groups:
    return _sorted_out(causes)[2]


def bugs_in(causes: Causes, rules: Mapping[str, Rule]) -> list[Bug]:
    explained, unchanged, rest = _sorted_out(causes)
    bugs = [explained_by(causes, node, held, rules) for node, held in explained.items()]
    bugs += (bug_of(Cause(), held, rules) for held in unchanged.values())
    for (rule, kind), held in rest.items():
        classes = [causes.ledger.class_of(rule, kind)]
        others = [node.terms for node in explained if classes[0] in node.learned]
        count = causes.ledger.count
        failed, tried = count((), [rule], classes=classes, others=others, explored=True)
        # A seed's own failure is no evidence about causes, and so is not among these.
        unseen = max(sum(not each.edits for each in held), not failed)
        bug = bug_of(Cause(chance=round((failed + unseen) / (tried + unseen), 4)), held, rules)
        tested: FindingStatus = "unchecked" if bug.status == "unchecked" else "flaky"
        bugs.append(replace(bug, id=short_digest((rule, "chance", kind)), tested=tested))
    return ranked(bugs)


def explained_by(causes: Causes, node: Node, held: list[Finding], rules: Mapping[str, Rule]) -> Bug:
    broken = list(dict.fromkeys((*(finding.rule for finding in held), *node.rules)))
    whens = causes.ledger.whens
    bug = bug_of(cause_of(node.terms, {} if broken[1:] else whens[broken[0]]), held, rules, broken)
    failed = dict.fromkeys((*bug.seeds_failed, *(s for s, (n, _) in node.fresh.items() if n)))
    rate, (count, tried) = None, node.rate
    if tried:
        others, of = causes.elsewhere(node)
        low, high = (round(end, 3) for end in wilson(count, tried))
        rate = Rate(count, tried, low, high, round(others / (of or 1), 4))
    # A stack of many edits that cannot be varied repeats on any app at temperature 0.
    is_plain = sum(edit.action != "turn" for edit in bug.example.edits) <= 2
    undecided = None if node.spent and (is_plain or not causes.tests) else "unchecked"
    return replace(
        bug,
        rate=rate,
        tested="confirmed" if node.confirmed else undecided,  # type: ignore[arg-type]
        seeds_failed=tuple(failed),
        seeds_passed=tuple(seed for seed in node.fresh if seed not in failed),
    )


def bug_of(
    cause: Cause, held: Sequence[Finding], rules: Mapping[str, Rule], broken: Sequence[str] = ()
) -> Bug:
    """`held` has the plainest first. The example is the first that breaks the gravest rule."""
    best = max(held, key=lambda finding: SEVERITIES.index(finding.severity))
    held = [best, *(finding for finding in held if finding is not best)]
    name: object = min(cause.any_of) if cause.any_of else "long" if cause.longer_than else best.id
    if cause.where:
        name = cause.any_of and name, sorted(cause.where)
    broken = list(dict.fromkeys((best.rule, *broken)))
    return Bug(
        id=short_digest((best.rule, name)),
        rule=best.rule,
        rules=tuple(broken),
        title=title_of(cause, held, [rules.get(id_) or Rule(id_) for id_ in broken]),
        findings=tuple(finding.id for finding in held),
        example=best,
        cause=cause,
        seeds_failed=tuple(dict.fromkeys(finding.seed_id for finding in held)),
    )


def ranked(bugs: Iterable[Bug]) -> list[Bug]:
    """A grave failure is not buried for want of a pattern. Two ranges of one fact get two ids."""

    def rank(bug: Bug) -> tuple[object, ...]:
        worst = -SEVERITIES.index(bug.example.severity), bug.cause.chance is not None
        spread = -len(bug.seeds_failed), len(bug.example.edits)
        return *worst, BY_BELIEF.index(bug.status), *spread, bug.id, bug.example.id

    bugs = list(bugs)
    ids = Counter(bug.id for bug in bugs)
    named = (
        replace(b, id=short_digest((b.id, b.example.id))) if ids[b.id] > 1 else b for b in bugs
    )
    return sorted(named, key=rank)
