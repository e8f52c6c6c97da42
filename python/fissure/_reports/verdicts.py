"""What a run came to, in the words of every output: as a whole, for each rule and for each bug,
and beside another version."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from textwrap import shorten
from typing import Any

from fissure._reports.wording import (
    clock,
    counted,
    money,
    percent,
)
from fissure._search.bugs.symptoms import symptom_of
from fissure._types.causes import Cause
from fissure._types.findings import in_turns
from fissure._types.languages.questions import FACT, WANTS
from fissure._types.results import Bug, Change, Overall, Result
from fissure._types.rules import SEVERITIES

_FEWEST_PROVOKED, _SELDOM = 5, 0.05
# With more kinds of wrong reply than this, a rule's failures with no pattern are listed as one.
_MOST_KINDS = 3
_ENDS = {
    "finished": "finished",
    "cut_short": "cut short by `max_turns`",
    "stuck": "stuck at a question",
}
_HEADINGS = {"tools": "Tools reached", "states": "States reached", "departures": "Departures"}
_OTHERS = (("judge", "judges"), ("operator", "other models"))


def in_a_sentence(overall: Overall, worse: str, better: str, bound: Change | None = None) -> str:
    """`worse` and `better` say where, as in "2 new bugs". `bound` is of all the cases."""
    if overall != "same":
        said = {"worse": f"Worse: {worse}", "better": f"Better: {better}"}
        return f"{said.get(overall, f'Better, except where it has {worse}')}."
    if bound is None:
        return "No difference was shown."
    return f"No difference larger than {math.ceil(100 * max(bound.high, -bound.low))} points."


def verdict_on(result: Result) -> str:
    if not (result.change and (whole := result.all_rules)):
        return "No verdict."
    rules = sum(each.confirmed == "better" for each in result.comparison.values())
    gains = [f"at least {counted(len(result.fixed), 'bug')} fixed"] * bool(result.fixed)
    gains += [f"{counted(rules, 'rule')} broken less often"] * bool(rules)
    better = " and ".join(gains) or "fewer cases fail"
    return in_a_sentence(result.change, counted(len(result.bugs), "new bug"), better, whole)


def verdict_on_runs(figures: Mapping[str, Any]) -> str:
    """From what `fissure diff --json` prints."""
    new, fixed = (figures["bug_totals"][state] for state in ("new", "fixed"))
    worse, better = counted(new, "new bug"), f"{counted(fixed, 'bug')} fixed"
    return in_a_sentence(figures["change"], worse, better)


def on_all_rules(result: Result) -> str:
    if not ((whole := result.all_rules) and whole.tried):
        return ""
    is_corner = result.bugs and (whole.difference or 0) <= 0 and (whole.new or 0) < _SELDOM
    corner = "Blind draws seldom reach where it is worse. " if is_corner else ""
    return f"{corner}Overall it {both_rates(whole, 'blind draw')}"


def both_rates(change: Change, cases: str) -> str:
    return (
        f"fails {percent(change.new or 0)} of {counted(change.tried, cases)}, where the old "
        f"version fails {percent(change.old or 0)}: {_points(change)}."
    )


def _points(change: Change) -> str:
    value, low, high = (
        f"{round(100 * each):+}".replace("-", "−") if round(100 * each) else "0"
        for each in (change.difference or 0, change.low, change.high)
    )
    return f"{value} points ({low} to {high})"


def rule_rows(result: Result) -> list[dict[str, Any]]:
    """The worst first."""
    rows = []
    for rule, change in sorted(result.comparison.items(), key=lambda c: -(c[1].difference or 0)):
        is_worse = any(rule in bug.rules for bug in result.bugs)
        is_tested = change.tried and rule not in result.untested and rule not in result.not_judged
        state: str = change.confirmed or ("" if is_tested else "not tested")
        if is_worse and state != "worse":
            state = "better, but worse in places" if state == "better" else "worse in places"
        old, new = percent(change.old or 0), percent(change.new or 0)
        rates = {"old": old, "new": new, "difference": _points(change)}
        rates = rates if change.tried else dict.fromkeys(rates, "")
        rows.append({"rule": rule, "draws": change.tried, **rates, "confirmed": state})
    return sorted(rows, key=lambda row: "worse" not in row["confirmed"])


def rule_states(result: Result) -> dict[str, str]:
    """Each rule as `broken`, `not judged`, `not tested` or `held`.

    A replay, a run under way and an older run file list none as untested: their counts decide.
    Against an old version no rule is said to hold, since both may break it.
    """
    states = {
        rule: "held" if counts["pass"] + counts["fail"] > counts["unscored"] else "not tested"
        for rule, counts in result.rules.items()
    }
    if result.all_rules:
        states = {rule: "not shown worse" if its == "held" else its for rule, its in states.items()}
    states |= dict.fromkeys(result.untested, "not tested")
    states |= dict.fromkeys(result.not_judged, "not judged")
    broken = [finding.rule for finding in result.findings if finding.counts]
    return states | dict.fromkeys((*broken, *(r for b in result.bugs for r in b.rules)), "broken")


def barely_tested(result: Result) -> list[str]:
    """The rules that held in a search, where hardly a reply could have broken them."""
    held = (rule for rule, state in rule_states(result).items() if state == "held")
    few = [rule for rule in held if 0 < (result.coverage.get(rule) or 0) < _FEWEST_PROVOKED]
    return [] if "replay" in result.studies else few


def reasons_not_judged(result: Result) -> list[str]:
    """The warnings that give them."""
    return [each for each in result.warnings if each.endswith((*result.not_judged.values(),))]


def beside_rates(result: Result) -> str:
    """What any rate of this run leaves out."""
    seeds = f"{result.always_failing:,} of {result.seeds:,} in all"
    said = f" A rule's rate leaves out the seeds that break it unchanged, {seeds}."
    return said if result.always_failing else ""


def verdict_of(result: Result) -> str:
    if any(finding.counts for finding in result.findings):
        return "findings"
    return "inconclusive" if result.exit_status or left_open(result) else "clean"


def left_open(result: Result) -> list[str]:
    """Why a replay cannot pass, failures aside: each case needs a verdict and a sound baseline."""
    rows = result.studies.get("replay", {}).get("rows", ())
    return [row["detail"] for row in rows if row["status"] in ("no_verdict", "fixed")]


def headline(result: Result) -> str:
    so_far = f" {counted(len(result.dismissed), 'finding')} dismissed." * bool(result.dismissed)
    so_far += " The run is still going." * (result.stopped == "running")
    if result.all_rules:
        return f"{verdict_on(result)}{so_far}"
    fixed = result.studies.get("retest", {}).get("fixed")
    gain = f"{counted(fixed, 'earlier bug')} fixed. " if fixed else ""
    if findings := [finding for finding in result.findings if finding.counts]:
        # A study's finding is about many seeds, or about none.
        cases = [finding for finding in findings if not finding.study]
        seeds = len({finding.seed_id for finding in cases})
        where = f"on {seeds:,} of {counted(max(seeds, result.seeds), 'seed')}"
        if of_studies := len(findings) - len(cases):
            where = f"in all: {len(cases):,} {where}, {of_studies:,} from studies"
        found = f"{counted(len(findings), 'finding')} {where if cases else 'from studies'}"
        return f"{gain}{how_many(result.bugs)}, from {found}.{so_far}"
    if verdict_of(result) != "clean":
        return f"Inconclusive.{so_far}"
    if result.untested:
        so_far += f" {len(result.untested):,} of {counted(len(result.rules), 'rule')} not tested."
    return f"{gain}No findings in what was tried.{so_far}"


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
        apart = [bug for bug in group if bug not in common]
        entries += [*apart, _one(common)] if len(common) > _MOST_KINDS else group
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
    quote = shorten(symptom.value, 40, placeholder="…")
    return f"`{symptom.value}`" if symptom.is_name else f"“{quote}”"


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


def journey_lines(result: Result) -> dict[str, str]:
    """By heading. Each figure counts conversations, and the commonest is first."""
    if not (ends := result.journey.get("conversations")):
        return {}
    told = (f"{ends[end]:,} {words}" for end, words in _ENDS.items() if ends.get(end))
    lines = {"Conversations": ", ".join(told)}
    for group, heading in _HEADINGS.items():
        counts = sorted(result.journey.get(group, {}).items(), key=lambda n: (-n[1], n[0]))
        reached = (f"{_state(name)} {n:,}" for name, n in counts if n)
        never = ", ".join(name for name, count in counts if not count)
        lines[heading] = (", ".join(reached) or "none") + f"; never {never}" * bool(never)
    return lines


def _state(name: str) -> str:
    return "asks what is wanted" if name == FACT + WANTS else name.replace(FACT, "asks for ")


def cost(result: Result) -> str:
    calls = [f"{counted(result.calls.get('target', 0), 'call')} to the app"]
    calls += (f"{n:,} to {whom}" for role, whom in _OTHERS if (n := result.calls.get(role)))
    dollars = "" if result.dollars is None else f", {money(result.dollars)}"
    return f"Cost: {' and '.join(calls)}{dollars}, in {clock(result.seconds)}."
