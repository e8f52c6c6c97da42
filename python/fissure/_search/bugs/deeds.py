"""Which of the faults that a judge has named are one deed.

One sentence often breaks two rules, and gets a name under each. A kind of fault that seldom comes
without another, for the same words, is only another name for that one. The commonest kind is tested
first, so that a broad rule's goes to the narrow ones, and does not join them to each other.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fissure._search.bugs.likeness import words_in
from fissure._search.bugs.symptoms import DOES, fault_in
from fissure._search.causes import Causes
from fissure._types.findings import Finding

_SELDOM = 1 / 3


class Deed(NamedTuple):
    """A `kind` of fault, as the ledger knows it, and the `name` that it was most often given."""

    kind: str = ""
    name: str = ""


NO_DEED = Deed()


def deeds_of(causes: Causes, findings: Iterable[Finding]) -> dict[str, Deed]:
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
    deeds = {
        kind: Deed(kind, names[kind].most_common(1)[0][0].removeprefix(DOES)) for kind in members
    }
    return {id_: deeds[kind] for kind, ids in members.items() for id_ in ids}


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
