"""A run's bugs as every output lists them: their order, their status and what was measured."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from textwrap import shorten

from fissure._reports.change import both_rates
from fissure._reports.wording import counted, percent
from fissure._search.bugs.symptoms import symptom_of
from fissure._types.causes import Cause
from fissure._types.findings import in_turns
from fissure._types.results import Bug
from fissure._types.rules import SEVERITIES

# With more kinds of wrong reply than this, a rule's failures with no pattern are listed as one.
_MOST_KINDS = 3


def with_a_cause(bugs: Sequence[Bug]) -> list[Bug]:
    return [bug for bug in bugs if bug.cause.chance is None or bug.change]


def is_severe(bug: Bug) -> bool:
    return bug.example.severity in ("high", "critical") or bug.example.forbidden


def with_no_pattern(bugs: Sequence[Bug]) -> list[Bug]:
    """The gravest first. A rule's many wrong labels or texts make one entry, which has no id.

    A wrong reply of another sort, such as a tool call among labels, stays an entry of its own. So
    does a kind that came once, among others that recur, and each fault that a judge has named.
    """
    groups: defaultdict[tuple[str, str], list[Bug]] = defaultdict(list)
    for bug in bugs:
        if bug.cause.chance is not None and not bug.change:
            what = symptom_of(bug.example).what
            groups[bug.rule, bug.id if what == "fault" else what].append(bug)
    entries = []
    for group in groups.values():
        rare = [bug for bug in group if len(bug.findings) == 1]
        common = [bug for bug in group if len(rare) >= _MOST_KINDS or bug not in rare]
        is_many = len(common) > _MOST_KINDS
        entries += (
            [*(bug for bug in group if bug not in common), _one(common)] if is_many else group
        )
    return sorted(entries, key=lambda b: (not is_severe(b), -SEVERITIES.index(b.example.severity)))


def _one(bugs: Sequence[Bug]) -> Bug:
    kinds = {id_: bug.id for bug in bugs for id_ in bug.findings}
    chance = min(1.0, sum(bug.cause.chance or 0 for bug in bugs))
    what = f"{len(bugs):,} kinds of wrong reply break `{bugs[0].rule}`"
    return replace(
        bugs[0],
        id="",
        title=f"No pattern: in about {percent(chance)} of cases, {what}",
        findings=tuple(in_turns(kinds, kinds.get)),
        rules=tuple(dict.fromkeys(rule for bug in bugs for rule in bug.rules)),
        cause=Cause(chance=chance),
    )


def status_of(bug: Bug) -> str:
    if bug.cause.chance is not None and not bug.change:
        return "no pattern"
    return "not confirmed" if bug.status == "unchecked" else bug.status


def how_many(bugs: Sequence[Bug]) -> str:
    """As in "3 bugs (2 confirmed, 1 not confirmed) and 7 with no pattern"."""
    statuses = Counter(map(status_of, bugs))
    others = statuses.pop("no pattern", 0)
    if not statuses:
        return f"{counted(others, 'bug')} with no pattern"
    told = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    more = f" and {others:,} with no pattern" if others else ""
    return f"{counted(statuses.total(), 'bug')} ({told}){more}"


def times(bug: Bug) -> str:
    return f"{len(bug.findings):,} times" if bug.findings[1:] else "once"


def wrong_reply(bug: Bug) -> str:
    """In a word or a few."""
    symptom = symptom_of(bug.example)
    if not bug.id:
        return "many kinds of reply"
    return (
        f"`{symptom.value}`"
        if symptom.is_name
        else f"“{shorten(symptom.value, 40, placeholder='…')}”"
    )


def measured(bug: Bug) -> str:
    """How often it fails, in a sentence. A study's table has that, as does a title of chance."""
    repeats = bug.example.reproduced
    if bug.change:
        cases = "fresh case" if bug.rate or bug.example.edits else "repeat"
        return f"It {both_rates(bug.change, 'blind draw' if bug.cause.chance else cases)}"
    if rate := bug.rate:
        return (
            f"Fails {rate.failed:,} of {counted(rate.tried, 'fresh case')} ({percent(rate.low)} "
            f"to {percent(rate.high)}), against {percent(rate.elsewhere)} elsewhere."
        )
    if bug.example.study:
        return ""
    if bug.cause.chance is not None:
        return f"Seen {times(bug)}."
    if repeats.tried:
        return f"Its example fails {repeats.failed:,} of {counted(repeats.tried, 'repeat')}."
    return f"Seen {times(bug)}, and not tested again."


def reach(bug: Bug) -> str:
    """How general it is."""
    failed, tried = len(bug.seeds_failed), len(bug.seeds_failed) + len(bug.seeds_passed)
    if bug.example.study or bug.cause.chance is not None:
        return ""
    if tried == 1 or not (bug.example.edits and bug.example.shrunk):
        return f"on {counted(failed, 'seed')}"
    return f"breaks {failed:,} of {tried:,} seeds tried"


def facts_of_bug(bug: Bug) -> str:
    """What stands beside a bug's title."""
    best = bug.example
    facts = [
        f"rule{'s' * (len(bug.rules) > 1)} {', '.join(bug.rules)}",
        f"{best.severity} severity",
        status_of(bug),
        reach(bug),
        "adversarial" * (best.mode == "adversarial"),
        f"stage: {best.stage}" if best.stage else "",
        f"id {bug.id}" if bug.id else "",
    ]
    return "; ".join(filter(None, facts))
