"""Findings as bugs. Every output gets its bugs here, from the search's own or from none."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from fissure._search.bugs.learning import Evidence, learn
from fissure._search.bugs.symptoms import Symptoms
from fissure._search.bugs.titles import title_of
from fissure._types.causes import Aspects, Cause, aspects_by_edit
from fissure._types.findings import BY_BELIEF, Bug, Evaluation, Finding
from fissure._types.records import short_digest
from fissure._types.rules import SEVERITIES

# Samples of unchanged seeds that it takes to call a failure a matter of chance.
LEAST_SAMPLES = 12
_Evidence = Callable[[str], Evidence]
_Group = tuple[Cause, list[Finding], Sequence[str]]


def is_by_chance(finding: Finding) -> bool:
    """An unchanged seed that failed in few of many samples."""
    failed, tried = finding.reproduced.failed, finding.reproduced.tried
    return (
        not (finding.edits or finding.study) and tried >= LEAST_SAMPLES and 0 < 4 * failed <= tried
    )


def breaks_unchanged(finding: Finding) -> bool:
    """Whether its seed fails steadily with no edits, which explains its variants' failures."""
    return not (finding.edits or finding.is_fluke or is_by_chance(finding))


def bugs_of(
    findings: Sequence[Finding],
    known: Sequence[Bug] = (),
    evidence: _Evidence = lambda _: Evidence(),
) -> list[Bug]:
    """Each finding that counts, in exactly one bug. The worst bug is first.

    A finding stays in the `known` bug that lists it, or joins one whose cause it has. The causes of
    the rest are learned, with the `evidence` of each rule.
    """
    by_rule: dict[str, list[Finding]] = defaultdict(list)
    for finding in {finding.id: finding for finding in findings}.values():
        by_rule[finding.rule].append(finding)
    bugs = []
    for rule, its_own in by_rule.items():
        groups = [*_groups(its_own, [b for b in known if b.rule == rule], evidence)]
        symptoms = Symptoms(finding for finding in its_own if finding.counts)
        for cause, held, passed in _with_chance(groups, its_own, evidence):
            bugs.append(_bug(cause, held, passed, symptoms))
    # One cause can be two bugs, where their symptoms tell them apart.
    ids = Counter(bug.id for bug in bugs)
    bugs = [replace(b, id=short_digest((b.id, b.example.id))) if ids[b.id] > 1 else b for b in bugs]
    return sorted(bugs, key=_rank)


def _groups(findings: list[Finding], known: list[Bug], of_rule: _Evidence) -> Iterator[_Group]:
    listed = {id_: at for at, bug in enumerate(known) for id_ in bug.findings}
    groups: list[_Group] = [(bug.cause, [], bug.seeds_passed) for bug in known]
    rest, flukes = [], []
    for finding in (finding for finding in findings if finding.counts):
        matching = (
            at
            for at, bug in enumerate(known)
            if finding.edits and bug.cause.chance is None
            if bug.cause.matches(finding.seed, finding.edits)
        )
        if finding.study:
            yield Cause(), [finding], ()
        elif finding.is_fluke:
            flukes.append(finding)
        elif (at := listed.get(finding.id)) is not None or (at := next(matching, None)) is not None:
            groups[at][1].append(finding)
        else:
            rest.append(finding)
    steady = (held for cause, held, _ in groups if cause.chance and any(map(is_by_chance, held)))
    if (home := next(steady, None)) is not None:
        home += flukes
    yield from (group for group in groups if group[1])
    if flukes and home is None:
        yield _chance_of(flukes, findings, of_rule), flukes, ()
    symptoms, unchanged = Symptoms(rest), defaultdict(list)
    for finding in (finding for finding in rest if not finding.edits):
        unchanged[is_by_chance(finding) or symptoms.of(finding)].append(finding)
    yield from ((Cause(), held, ()) for held in unchanged.values())
    rest = [finding for finding in rest if finding.edits]
    evidence = of_rule(rest[0].rule) if rest else Evidence()
    for learned in learn(rest, evidence):
        passed = (seed for guess in learned.cause.any_of for seed in evidence.passes(guess))
        probes = (probe for finding in learned.findings for probe in finding.probes)
        spared = {seed for field, seed, failed in probes if not (field or failed)}
        yield learned.cause, learned.findings, sorted(spared if learned.cause.where else {*passed})


def _with_chance(groups: list[_Group], findings: list[Finding], of_rule: _Evidence) -> list[_Group]:
    """Where the app fails whatever the input, that explains failures that seldom come again."""
    is_known = any(cause.chance and not held[0].is_fluke for cause, held, _ in groups)
    if is_known or not any(map(is_by_chance, findings)):
        return groups

    def is_fluke(held: list[Finding]) -> bool:
        failed = sum(finding.reproduced.failed for finding in held)
        seldom = 0 < 3 * failed <= sum(finding.reproduced.tried for finding in held)
        return held[0].is_fluke or (seldom and not held[0].study)

    flukes = [finding for _, held, _ in groups if is_fluke(held) for finding in held]
    cause = _chance_of(flukes, findings, of_rule)
    return [*(group for group in groups if not is_fluke(group[1])), (cause, flukes, ())]


def _chance_of(flukes: list[Finding], findings: list[Finding], of_rule: _Evidence) -> Cause:
    failures = len(flukes) + sum(not finding.counts for finding in findings)
    return Cause(chance=round(failures / (failures + of_rule(findings[0].rule).total), 4))


def _bug(cause: Cause, held: list[Finding], passed: Sequence[str], symptoms: Symptoms) -> Bug:
    def plainness(f: Finding) -> tuple[object, ...]:
        added = sum(len(edit.payload) for edit in f.edits)
        by_chance = cause.chance is not None and is_by_chance(f)
        return (
            not by_chance,
            BY_BELIEF.index(f.status),
            not f.shrunk,
            -len(f.probes),
            len(f.edits),
            added,
        )

    held = sorted(held, key=plainness)
    best, failed = held[0], dict.fromkeys(finding.seed_id for finding in held)
    name: object = min(cause.any_of) if cause.any_of else "long" if cause.longer_than else "chance"
    if cause.where:
        name = cause.any_of and name, sorted(cause.where)
    if cause == Cause():
        name = best.id
    bug = Bug(
        id=short_digest((best.rule, name)),
        rule=best.rule,
        title=title_of(cause, held, symptoms),
        findings=tuple(finding.id for finding in held),
        example=best,
        cause=cause,
        seeds_failed=tuple(failed),
        seeds_passed=tuple(seed for seed in passed if seed not in failed),
    )
    # A guess among the edits of a failure that was never shrunk is no name for it.
    return bug if any(f.shrunk for f in held) else replace(bug, id=short_digest((bug.id, best.id)))


def _rank(bug: Bug) -> tuple[object, ...]:
    worst = BY_BELIEF.index(bug.status), -SEVERITIES.index(bug.example.severity)
    return *worst, -len(bug.seeds_failed), len(bug.example.edits), bug.id


def evidence_in(passed: Iterable[Evaluation]) -> Evidence:
    """From cases that passed a rule, where no search is at hand."""
    seeds: list[str] = []
    holders: dict[str, set[int]] = defaultdict(set)
    longest = 0
    for number, each in enumerate(passed):
        seeds.append(each.seed.id)
        longest = max(longest, len(each.case.text))
        for aspect in sum(aspects_by_edit(each.seed, each.edits), ()):
            holders[aspect].add(number)

    def passes(aspects: Aspects) -> list[str]:
        return [seeds[at] for at in sorted(set.intersection(*(holders[a] for a in aspects)))]

    return Evidence(passes, len(seeds), longest)


def same_bug(one: Bug, other: Bug, findings: Mapping[str, Finding]) -> bool:
    """Across runs, where a cause may have widened: one's holds for most of the other's findings.

    A length is no cause of another known bug, however long that one's examples happen to be.
    """

    def has_cause(bug: Bug) -> bool:
        return bool(bug.example.edits) and bug.example.shrunk and bug.cause.chance is None

    def sort_of(cause: Cause) -> tuple[bool, bool]:
        return bool(cause.any_of), cause.longer_than is None

    def explains(bug: Bug, rival: Bug) -> bool:
        if has_cause(rival) and sort_of(bug.cause) != sort_of(rival.cause):
            return False
        if not has_cause(bug):
            return not set(bug.findings).isdisjoint(rival.findings)
        held = (findings[id_] for id_ in rival.findings)
        return 2 * sum(bug.cause.matches(f.seed, f.edits) for f in held) > len(rival.findings)

    alike = one.rule == other.rule
    # An id leaves out the ends of a range, and one field may have several.
    has_one_id = one.id == other.id and not one.cause.where
    return alike and (has_one_id or explains(one, other) or explains(other, one))
