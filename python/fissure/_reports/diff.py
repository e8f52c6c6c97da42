"""Two runs side by side. A bug is fixed only where the newer run's retest says so.

It is `persisting` if its retest failed, or the newer run has a bug with its cause and its kind of
wrong reply. It is `not_retested` if nothing shows either: absence is never a fix, and nor is a
replay alone, or the silence of a study, which samples its seeds. A `new` bug is in the newer run
only, or has spread far beyond its old range. One that has spread may keep its id, and is then
listed only as new.

Failures with no pattern are new only if their rule's have become more frequent, they show something
forbidden that the older run never did, or that run had none in many cases. A finding has its bug's
state, unless its own case failed again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fissure._reports.tallies import NONE, field_label, slice_fields, slices_of
from fissure._reports.verdicts import measured
from fissure._run.runfile import RunFile
from fissure._search.bugs.likeness import Kind
from fissure._stats.sequential import Counts, has_fallen, has_risen
from fissure._types.causes import Cause
from fissure._types.edits import fingerprint
from fissure._types.findings import Finding
from fissure._types.results import Bug, Result, overall

STATES = ("fixed", "new", "persisting", "not_retested")
# Cases enough for a run with no stray failure to show that its app had next to none.
_SHOWS_NO_STRAYS = 100
_RECURRING = 3


class _Listed(NamedTuple):
    """`cases` go by their content: a seed's id may be its row, which shifts when one is added."""

    bug: Bug
    findings: Sequence[Finding]
    cases: set[object]
    kind: Kind

    @property
    def is_chance(self) -> bool:
        return self.bug.cause.chance is not None

    def share_of(self, other: _Listed) -> float:
        """Of the other's findings, those that are this bug's too."""
        cause, is_known = self.bug.cause, not self.is_chance and self.bug.cause != Cause()
        return sum(
            _case_of(each) in self.cases or (is_known and cause.matches(each.seed, each.edits))
            for each in other.findings
        ) / len(other.findings)


def _case_of(finding: Finding) -> object:
    """A study's finding is about more than its example, so only its id says that it is the same."""
    return finding.id if finding.study else (finding.rule, fingerprint(finding.case))


def _listed(result: Result) -> list[_Listed]:
    by_id = {finding.id: finding for finding in result.findings}
    own = ((bug, [by_id[id_] for id_ in bug.findings]) for bug in result.bugs)
    return [_Listed(bug, held, set(map(_case_of, held)), Kind(held)) for bug, held in own]


def _is_same(old: _Listed, new: _Listed, is_fixed: bool) -> bool:
    """A cause widens and narrows from run to run, so it is enough that one holds most of the other.

    But once a bug's own cases pass, only a cause that lies wholly within its own is that bug.
    """
    one, other, best = old.bug.cause, new.bug.cause, new.bug.example
    if set(old.bug.rules).isdisjoint(new.bug.rules):
        return False
    if not (best.study or old.kind.is_in(best.response, best.verdict)):
        return False
    if old.is_chance and new.is_chance:
        return True
    # Wording, length and values are different causes, though one case may have them all.
    isolated = (each.bug for each in (old, new) if each.bug.example.shrunk and not each.is_chance)
    if len({(bool(bug.cause.any_of), bool(bug.cause.longer_than)) for bug in isolated}) > 1:
        return False
    if is_fixed:
        is_as_narrow = not new.is_chance and other.where.keys() <= one.where.keys()
        return is_as_narrow and old.share_of(new) == 1
    # The retest hands an old case to the search, which may shrink it.
    found_as = (_case_of(replace(each, edits=each.found_edits)) for each in new.findings)
    return _case_of(old.bug.example) in found_as or max(old.share_of(new), new.share_of(old)) > 0.5


def _retested(old: _Listed, result: Result, rows: dict[str, Any]) -> tuple[str, str]:
    """The state and its reason, as far as the newer run's studies tell."""
    bug, study = old.bug, old.bug.example.study
    if study and study in result.studies:
        said = result.studies[study].get("summary", "")
        said = f"The study `{study}` ran again and did not report it. {said}"
        return "not_retested", said.strip()
    if study:
        return "not_retested", f"Only the study `{study}` shows it, and that did not run again."
    if bug.example.id not in rows:
        return "not_retested", "The newer run did not retest it."
    # Retests of earlier releases judged each finding by itself.
    own = (rows.get(finding.id, {}) for finding in old.findings if finding.shrunk)
    row = next((row for row in own if row.get("state") == "persisting"), rows[bug.example.id])
    if bug.cause.chance and row["state"] == "not_retested" and bug.rule in result.rules:
        # No case brings such a failure about, so every call of the newer run is a try.
        tried = result.rules[bug.rule]["pass"]
        if has_fallen(_strays([bug]), (0, tried)):
            return "fixed", f"It did not come again in {tried:,} cases."
    return row["state"], row["detail"]


def _strays(bugs: Sequence[Bug]) -> Counts:
    """The failures of these bugs with no pattern, and the cases that they were among."""
    seen, chance = sum(len(b.findings) for b in bugs), sum(b.cause.chance or 0 for b in bugs)
    return seen, max(seen, round(seen / chance))


def _is_old_noise(bug: Bug, before: Result, now: Result) -> bool:
    """An app that fails by chance gives other stray failures in each run, under other rules too."""
    if not (bug.cause.chance and before.rules.get(bug.rule, {}).get("pass")):
        return False
    shown = {each.verdict.evidence.casefold() for each in before.findings if each.rule == bug.rule}
    if bug.example.forbidden and bug.example.verdict.evidence.casefold() not in shown:
        return False
    olds, news = ([each for each in run.bugs if each.cause.chance] for run in (before, now))
    if not olds and before.evaluations >= _SHOWS_NO_STRAYS:
        return False
    everywhere = sum(len(each.findings) for each in olds), before.evaluations
    olds, news = ([each for each in run if each.rule == bug.rule] for run in (olds, news))
    earlier = _strays(olds) if olds else (0, before.rules[bug.rule]["pass"])
    seen, tried = later = _strays(news)
    # One rule's few old cases can show little, so a rate that has doubled is also set against all.
    has_doubled = seen >= _RECURRING and seen * earlier[1] > 2 * earlier[0] * tried
    return not (has_risen(earlier, later) or (has_doubled and has_risen(everywhere, later)))


def _has_spread(new: _Listed, olds: Sequence[_Listed]) -> bool:
    """Whether most of a range's failures lie where the older run knew of none.

    One with no pattern has spread if it has become more frequent.
    """
    if new.is_chance:
        same = [old.bug for old in olds if old.is_chance and _is_same(old, new, False)]
        return bool(same) and has_risen(_strays(same), _strays([new.bug]))
    causes = [old.bug.cause for old in olds if not old.is_chance and new.bug.rule in old.bug.rules]
    beyond = sum(not any(c.matches(f.seed, f.edits) for c in causes) for f in new.findings)
    is_range = new.bug.cause.where and not new.bug.cause.any_of and new.bug.status == "confirmed"
    return bool(is_range) and beyond > 1 and 2 * beyond >= len(new.findings)


def _newest(row: tuple[str, dict[str, int]]) -> tuple[int, int]:
    return -row[1]["new"], -sum(row[1].values())


def compare(old_path: Path, new_path: Path, by: Sequence[str] = ()) -> dict[str, Any]:
    """The object that `fissure diff --json` prints."""
    with RunFile.open(old_path) as old_run, RunFile.open(new_path) as new_run:
        fields = slice_fields(old_run.seeds + new_run.seeds, by) if by else []
        fields = fields or slice_fields(old_run.seeds) + slice_fields(new_run.seeds)
        return differences(old_run.result(), new_run.result(), fields)


def differences(before: Result, result: Result, fields: Sequence[str] = ()) -> dict[str, Any]:
    """The same, with a slice for each of the seeds' `fields`."""
    olds, news = _listed(before), _listed(result)
    rows = {row["id"]: row for row in result.studies.get("retest", {}).get("findings", ())}
    bugs, known = list[tuple[str, Bug, str]](), set[str]()
    entries: dict[str, tuple[str, Finding, str]] = {}
    for old in olds:
        state, detail = _retested(old, result, rows)
        same = [new.bug for new in news if _is_same(old, new, state == "fixed")]
        # Another example of an old cause is nothing new, but another seed that fails unchanged is.
        known.update(bug.id for bug in same if bug.cause != Cause())
        if same and state != "persisting":
            best = same[0].example
            has_it = f"The newer run has it too: {best.input!r:.200}"
            state, detail = "persisting", best.verdict.reason if best.study else has_it
        bugs.append((state, old.bug, detail))
        for finding in old.findings:
            row = rows.get(finding.id, {})
            entries[finding.id] = state, finding, detail
            if row.get("state") == "persisting":
                entries[finding.id] = row["state"], finding, row["detail"]
    noise = [n.bug for n in news if n.bug.id not in known and _is_old_noise(n.bug, before, result)]
    known |= {bug.id for bug in noise}
    known -= {new.bug.id for new in news if _has_spread(new, olds)}
    cases = set[object]().union(*(old.cases for old in olds))
    for new in (new for new in news if new.bug.id not in known):
        fresh = [finding for finding in new.findings if _case_of(finding) not in cases]
        if fresh := fresh or [*new.findings] * (new.bug.cause != Cause()):
            detail = f"{measured(new.bug)} For example: {fresh[0].input!r:.200}"
            for earlier in [e for e in bugs if (e[0], e[1].id) == ("persisting", new.bug.id)]:
                bugs.remove(earlier)
                detail += f" It goes beyond an older bug, which is still there: {earlier[1].title}"
            bugs.append(("new", new.bug, detail))
            entries |= {each.id: ("new", each, each.verdict.reason) for each in fresh}
    names = "rule", "category", "mode", "turns", *map(field_label, fields)
    tables: dict[str, dict[str, dict[str, int]]] = {name: {} for name in names}
    listed: dict[str, list[dict[str, Any]]] = {state: [] for state in STATES}
    for state, finding, detail in entries.values():
        listed[state].append({**finding.summary(), "detail": detail})
        own = {"rule": [finding.rule], "category": [finding.category or NONE]}
        for name, values in (own | slices_of(finding, fields)).items():
            for value in values:
                tables[name].setdefault(value, dict.fromkeys(STATES, 0))[state] += 1
    tables = {name: dict(sorted(table.items(), key=_newest)) for name, table in tables.items()}
    states = [state for state, _, _ in bugs]
    return {
        "version": 1,
        "change": overall("new" in states, states.count("fixed") > states.count("new")),
        "retested": "retest" in result.studies,
        "bugs": [{**bug.summary(), "state": state, "detail": why} for state, bug, why in bugs],
        "strays": [bug.summary() for bug in noise],
        "bug_totals": {state: states.count(state) for state in STATES},
        "totals": {state: len(findings) for state, findings in listed.items()},
        "rules": tables.pop("rule"),
        "categories": tables.pop("category"),
        "slices": tables,
        **listed,
    }
