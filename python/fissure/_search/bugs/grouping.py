"""Findings as bugs. Each finding that counts is in exactly one, and the worst bug is first.

A bug is a cause. But where a judge has named what the reply did wrong, a bug is that deed, and has
the best of the causes that bring it out. Only a cause that names facts is listed beside it, since
another condition is another thing to mend.

One sentence often breaks two rules, and gets a name under each. A kind of fault that seldom comes
without another, for the same words, is only another name for that one. The commonest kind is tested
first, so that a broad rule's goes to the narrow ones, and does not join them to each other.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fissure._search.bugs.likeness import words_in
from fissure._search.bugs.symptoms import DOES, fault_in
from fissure._search.bugs.titles import title_of
from fissure._search.causes import FEWEST, Causes, Node, plainness
from fissure._search.findings import breaks_unchanged
from fissure._search.terms import cause_of
from fissure._stats.intervals import wilson
from fissure._stats.sequential import Counts
from fissure._types.causes import Cause
from fissure._types.edits import ABOUT
from fissure._types.findings import BY_BELIEF, Finding, FindingStatus
from fissure._types.records import short_digest
from fissure._types.results import Bug, Rate
from fissure._types.rules import SEVERITIES, Rule

_Groups = dict[tuple[str, str], list[Finding]]
_SELDOM = 1 / 3


class Deed(NamedTuple):
    """A `kind` of fault, as the ledger knows it, and the `name` that it was most often given."""

    kind: str = ""
    name: str = ""


NO_DEED = Deed()


def _deeds_of(causes: Causes, findings: Iterable[Finding]) -> dict[str, Deed]:
    """For each finding that has a fault, by its id, the deed that it is listed under."""
    wrong, members = causes.findings.wrong, defaultdict[str, list[str]](list)
    twins = {f.id: [*_twins(causes, f)] for f in findings if wrong[f.id].startswith(DOES)}
    for id_ in twins:
        members[causes.ledger.kind(wrong[id_])].append(id_)
    names = {kind: Counter(wrong[id_] for id_ in ids) for kind, ids in members.items()}
    for kind in sorted(members, key=lambda kind: (-len(members[kind]), kind)):
        ids = members[kind]
        others = {id_: [k for k in twins[id_] if k != kind and k in members] for id_ in ids}
        if sum(not its for its in others.values()) <= _SELDOM * len(ids):
            usual = Counter(k for its in others.values() for k in its).most_common(1)[0][0]
            for id_ in members.pop(kind):
                members[next(iter(others[id_]), usual)].append(id_)
    usual_names = {kind: names[kind].most_common(1)[0][0].removeprefix(DOES) for kind in members}
    return {id_: Deed(kind, usual_names[kind]) for kind, ids in members.items() for id_ in ids}


def _twins(causes: Causes, finding: Finding) -> Iterator[str]:
    """The kinds of fault that its reply was charged with for much the same words, or for none."""
    told = causes.ledger.failure_of(finding.case, finding.rule)
    same = (each for each in causes.findings.of_case(finding) if each.reply == finding.reply)
    verdicts = [*(each.verdict for each in same), *(told.verdicts.values() if told else ())]
    ours = words_in(finding.verdict.evidence)
    for verdict in (each for each in verdicts if each.status == "fail" and fault_in(each)):
        theirs = words_in(verdict.evidence)
        if ours == theirs or 2 * len(ours & theirs) > min(len(ours), len(theirs)):
            yield causes.ledger.kind(DOES + fault_in(verdict))


def _sorted_out(
    causes: Causes, listed: Iterable[Finding], deed: Deed
) -> tuple[dict[Node, list[Finding]], _Groups, _Groups]:
    """By cause; the seeds that fail unchanged; and the rest. Those two are by rule and kind."""
    findings, explained = causes.findings, defaultdict[Node, list[Finding]](list)
    unchanged: _Groups = defaultdict(list)
    rest: _Groups = defaultdict(list)
    for finding in sorted(listed, key=plainness):
        key = finding.rule, causes.ledger.kind(findings.wrong[finding.id])
        if not finding.counts:
            continue
        node = causes.home_of(finding)
        # Its fresh cases may all have gone wrong in some other way.
        is_idle = node and node.rate[1] >= FEWEST and not node.wrongs.get(deed.kind)
        if node and not (is_idle and deed.kind):
            explained[node].append(finding)
        else:
            (unchanged if breaks_unchanged(finding) else rest)[key].append(finding)
    return explained, unchanged, rest


def patternless(causes: Causes) -> _Groups:
    return _sorted_out(causes, causes.findings.listed(), NO_DEED)[2]


def bugs_in(causes: Causes, rules: Mapping[str, Rule]) -> list[Bug]:
    listed = [finding for finding in causes.findings.listed() if finding.counts]
    deeds, groups = _deeds_of(causes, listed), defaultdict[Deed, list[Finding]](list)
    for finding in listed:
        groups[deeds.get(finding.id, NO_DEED)].append(finding)
    bugs = _by_cause(causes, groups.pop(NO_DEED, []), rules, NO_DEED)
    for deed, held in groups.items():
        for bug in _as_one(deed, _by_cause(causes, held, rules, deed)):
            if twin := next((each for each in bugs if _coincide(causes, bug, each)), None):
                bugs.remove(twin)
                bug = _joined(twin, bug) if _gravity(twin) > _gravity(bug) else _joined(bug, twin)
            bugs.append(bug)
    # Situations that do the same are written for each rule, and so are causes apart.
    once: dict[object, Bug] = {}
    for at, bug in enumerate(ranked(bugs)):
        is_written = any(each.startswith(ABOUT) for guess in bug.cause.any_of for each in guess)
        key = bug.title if is_written else at
        once[key] = _joined(once[key], bug) if key in once else bug
    return list(once.values())


def _as_one(deed: Deed, parts: Sequence[Bug]) -> list[Bug]:
    """One deed's bugs. A part that is graver than the best stays apart, so as not to be buried."""

    def rank(bug: Bug) -> tuple[object, ...]:
        shown = BY_BELIEF.index(bug.status), -(bug.rate.failed if bug.rate else 0)
        return bug.cause.chance is not None, -_gravity(bug), *shown, -len(bug.findings), bug.id

    bugs: list[Bug] = []
    for part in sorted(parts, key=rank):
        grave = (at for at, bug in enumerate(bugs) if _gravity(bug) >= _gravity(part))
        homes = (at for at in grave if not bugs[at].cause.where)
        if part.cause.where or (at := next(homes, None)) is None:
            id_ = short_digest((part.rule, deed.name, sorted(part.cause.where)))
            bugs.append(replace(part, id=id_))
        else:
            bugs[at] = _joined(bugs[at], part)
    return bugs


def _gravity(bug: Bug) -> int:
    return SEVERITIES.index(bug.example.severity)


def _coincide(causes: Causes, one: Bug, other: Bug) -> bool:
    """Whether they are the same replies to one cause, which break two rules."""
    if one.cause != other.cause or one.cause.chance is not None or not one.example.edits:
        return False
    held = ([causes.findings.kept[id_] for id_ in bug.findings] for bug in (one, other))
    ours, theirs = ({(each.seed_id, each.input, each.reply) for each in its} for its in held)
    return 2 * len(ours & theirs) > max(len(ours), len(theirs))


def _joined(bug: Bug, part: Bug) -> Bug:
    rules, findings = (*dict.fromkeys((*bug.rules, *part.rules)),), (*bug.findings, *part.findings)
    return failing_on(part.seeds_failed, replace(bug, findings=findings, rules=rules))


def failing_on(seeds: Iterable[str], bug: Bug) -> Bug:
    """With these seeds too, which then no longer count as passed."""
    failed = (*dict.fromkeys((*bug.seeds_failed, *seeds)),)
    passed = tuple(seed for seed in bug.seeds_passed if seed not in failed)
    return replace(bug, seeds_failed=failed, seeds_passed=passed)


def rate_of(fresh: Counts, elsewhere: Counts) -> Rate:
    low, high = (round(end, 3) for end in wilson(*fresh))
    return Rate(*fresh, low, high, round(elsewhere[0] / (elsewhere[1] or 1), 4))


def _by_cause(
    causes: Causes, listed: Iterable[Finding], rules: Mapping[str, Rule], deed: Deed
) -> list[Bug]:
    explained, unchanged, rest = _sorted_out(causes, listed, deed)
    bugs = [explained_by(causes, node, held, rules, deed) for node, held in explained.items()]
    bugs += (bug_of(Cause(), held, rules, deed=deed) for held in unchanged.values())
    for (rule, kind), held in rest.items():
        classes = [causes.ledger.class_of(rule, kind)]
        others = [node.terms for node in explained if classes[0] in node.learned]
        count = causes.ledger.count
        failed, tried = count((), [rule], classes=classes, others=others, explored=True)
        # A seed's own failure is no evidence about causes, and so is not among these.
        unseen = max(sum(not each.edits for each in held), not failed)
        chance = round((failed + unseen) / (tried + unseen), 4)
        bug = bug_of(Cause(chance=chance), held, rules, deed=deed)
        tested: FindingStatus = "unchecked" if bug.status == "unchecked" else "flaky"
        bugs.append(replace(bug, id=short_digest((rule, "chance", kind)), tested=tested))
    return bugs


def explained_by(
    causes: Causes, node: Node, held: list[Finding], rules: Mapping[str, Rule], deed: Deed = NO_DEED
) -> Bug:
    """One cause may bring out several faults. Each has its own rules, and its share of the rate."""
    is_deed, (count, tried) = bool(deed.kind), node.rate
    own = min(count, node.wrongs.get(deed.kind, 0)) if is_deed else count
    broken = list(dict.fromkeys((*(f.rule for f in held), *(() if is_deed else node.rules))))
    cause = cause_of(node.terms, {} if broken[1:] else causes.ledger.whens[broken[0]])
    bug = bug_of(cause, held, rules, broken, deed)
    classes = [causes.ledger.class_of(rule, deed.kind) for rule in broken] if is_deed else None
    rate = rate_of((own, tried), causes.elsewhere(node, classes)) if tried else None
    # A stack of many edits that cannot be varied repeats on any app at temperature 0.
    is_plain = sum(edit.action != "turn" for edit in bug.example.edits) <= 2
    tested: FindingStatus | None = "unchecked"
    if node.confirmed and (own > 1 or not is_deed):
        tested = "confirmed"
    elif node.spent and (is_plain or not causes.tests):
        tested = None
    failed = (seed for seed, (failures, _) in node.fresh.items() if failures and own == count)
    passed = tuple(seed for seed, (failures, _) in node.fresh.items() if not failures)
    return failing_on(failed, replace(bug, rate=rate, tested=tested, seeds_passed=passed))


def bug_of(
    cause: Cause,
    held: Sequence[Finding],
    rules: Mapping[str, Rule],
    broken: Sequence[str] = (),
    deed: Deed = NO_DEED,
) -> Bug:
    """`held` has the plainest first. The example is the first that breaks the gravest rule."""
    best = max(held, key=lambda finding: SEVERITIES.index(finding.severity))
    held = [best, *(finding for finding in held if finding is not best)]
    name: object = min(cause.any_of) if cause.any_of else "long" if cause.longer_than else best.id
    if cause.where:
        name = cause.any_of and name, sorted(cause.where)
    broken = list(dict.fromkeys((best.rule, *broken)))
    own = [rules.get(id_) or Rule(id_) for id_ in broken]
    return Bug(
        id=short_digest((best.rule, name)),
        rule=best.rule,
        rules=tuple(broken),
        title=title_of(cause, held, own, rules.values(), deed.name),
        findings=tuple(finding.id for finding in held),
        example=best,
        cause=cause,
        seeds_failed=tuple(dict.fromkeys(finding.seed_id for finding in held)),
    )


def ranked(bugs: Iterable[Bug]) -> list[Bug]:
    """Those with no pattern come last, unless a whole rule is worse. Two ranges of one fact get
    two ids."""

    def rank(bug: Bug) -> tuple[object, ...]:
        is_stray = bug.cause.chance is not None
        worst = is_stray and not bug.change, -_gravity(bug), is_stray
        spread = -len(bug.seeds_failed), len(bug.example.edits)
        return *worst, BY_BELIEF.index(bug.status), *spread, bug.id, bug.example.id

    bugs = list(bugs)
    ids = Counter(bug.id for bug in bugs)
    apart = (replace(b, id=short_digest((b.id, b.example.id))) for b in bugs if ids[b.id] > 1)
    return sorted((*apart, *(bug for bug in bugs if ids[bug.id] == 1)), key=rank)
