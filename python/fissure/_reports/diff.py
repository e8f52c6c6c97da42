"""Two runs side by side. A bug or a finding is fixed only where the newer run's retest says so.

The states:

- fixed. In JSON: `fixed`. Means: the best example's replays and neighbours passed, no other finding
  failed, and the new search did not find the cause again.
- still there. In JSON: `persisting`. Means: NEW has the same bug, or a finding or a neighbour
  failed and no other bug of NEW explains that.
- not retested. In JSON: `not_retested`. Means: NEW was not run `--from` OLD, or the budget, errors
  or a missing rule prevented it. Absence is never a fix, and nor is a replay alone.
- new. In JSON: `new`. Means: it is in NEW only. OLD may have missed it: replay it on the old app to
  see.

Tables then count the findings by rule, category, mode, turns and seed field (`--by FIELD`).
`--json` prints `bugs`, each with its `state` and `detail`, and `bug_totals`. For findings it prints
`totals`, `rules`, `categories`, `slices`, and a list for each state.

With a study's finding:

- `export`, `replay RUN`: leaves it out, and says so. Naming it with `--only` is an error.
- `run --from`: does not retest it. The config's studies run as usual.
- `diff`: `persisting` if the study reports it again. Otherwise `not_retested`, with the study's new
  summary: a study samples seeds and turns, so it is never called `fixed`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fissure._reports.tallies import NONE, field_label, slice_fields, values_of
from fissure._run.runfile import RunFile
from fissure._types.cases import Case
from fissure._types.causes import Cause
from fissure._types.edits import fingerprint
from fissure._types.findings import Bug, Evaluation, Finding

STATES = ("fixed", "new", "persisting", "not_retested")


class _Entry(NamedTuple):
    state: str
    finding: Finding
    detail: str


def compare(old_path: Path, new_path: Path, by: Sequence[str] = ()) -> dict[str, Any]:
    """The object that `fissure diff --json` prints."""
    with RunFile.open(old_path) as old, RunFile.open(new_path) as new:
        olds, news = ([f for f in run.findings() if f.counts] for run in (old, new))
        old_bugs, new_bugs = (run.bugs(run.findings()) for run in (old, new))
        studies, knows_causes = new.meta("studies", {}), new.meta("bugs") is not None
        chancy = {finding.rule for finding in new.findings() if finding.is_fluke}
        retests = studies.get("retest", {}).get("findings", ())
        failures = {r["id"]: new.evaluation(r["failure"]) for r in retests if r.get("failure")}
        fields = dict.fromkeys(slice_fields(old.seeds + new.seeds, by) if by else ())
        fields = fields or dict.fromkeys(slice_fields(old.seeds) + slice_fields(new.seeds))
    entries = _entries(olds, news, studies)
    bugs = _bugs(old_bugs, new_bugs, entries, chancy, {f.id: f for f in (*olds, *news)}, failures)
    if knows_causes:  # Another example of an old bug is nothing new, but another seed is.
        fresh = {id_ for bug in bugs if bug["state"] == "new" for id_ in bug["findings"]}
        fresh.update(finding.id for finding in news if not finding.edits)
        entries = [entry for entry in entries if entry.state != "new" or entry.finding.id in fresh]

    def table(values: Callable[[Finding], Iterable[str]]) -> dict[str, dict[str, int]]:
        rows: dict[str, dict[str, int]] = {}
        for entry in entries:
            for value in values(entry.finding):
                rows.setdefault(value, dict.fromkeys(STATES, 0))[entry.state] += 1
        return dict(sorted(rows.items(), key=lambda row: (-row[1]["new"], -sum(row[1].values()))))

    def in_field(name: str, finding: Finding) -> list[str]:
        return values_of(finding.seed, name)

    return {
        "version": 1,
        "retested": "retest" in studies,
        "bugs": bugs,
        "bug_totals": {state: sum(bug["state"] == state for bug in bugs) for state in STATES},
        "totals": {state: sum(entry.state == state for entry in entries) for state in STATES},
        "rules": table(lambda finding: [finding.rule]),
        "categories": table(lambda finding: [finding.category or NONE]),
        "slices": {
            "mode": table(lambda finding: [finding.mode]),
            "turns": table(lambda finding: [str(finding.case.turns)]),
            **{field_label(name): table(partial(in_field, name)) for name in fields},
        },
        **{
            state: [
                {**e.finding.summary(), "detail": e.detail} for e in entries if e.state == state
            ]
            for state in STATES
        },
    }


def _bugs(
    olds: Sequence[Bug],
    news: Sequence[Bug],
    entries: Sequence[_Entry],
    chancy: set[str],
    findings: Mapping[str, Finding],
    failures: Mapping[str, Evaluation | None],
) -> list[dict[str, Any]]:
    """A bug is fixed once its best example is, and nothing in the newer run has its cause.

    `chancy` are the rules that the newer run saw fail and then pass. `failures` are those that its
    retest met, by finding. One that another bug explains says nothing of this one.
    """

    def is_anothers(entry: _Entry, bug: Bug) -> bool:
        case = failures.get(entry.finding.id)
        return case is not None and any(
            new.rule == bug.rule
            and new.example.shrunk
            and new.cause.chance is None
            and new.cause.matches(case.seed, case.edits)
            and not same_bug(bug, new, findings)
            for new in news
        )

    of_old = {entry.finding.id: entry for entry in entries if entry.state != "new"}
    unmatched = {entry.finding.id for entry in entries if entry.state == "new"}
    rows = []
    for bug in olds:
        own = [of_old[id_] for id_ in bug.findings if not is_anothers(of_old[id_], bug)]
        own = own or [_Entry("not_retested", bug.example, "Its cases fail by another bug now.")]
        state, finding, detail = next((each for each in own if each.state == "persisting"), own[0])
        if state == "persisting" and finding != bug.example:
            detail = f"{finding.input!r:.200}: {detail}"
        same = next((new for new in news if same_bug(bug, new, findings)), None)
        if same and state != "persisting":
            state, detail = "persisting", f"The newer run has it too: {same.example.input!r:.200}"
        elif state == "fixed" and bug.cause.chance is not None and bug.rule in chancy:
            state, detail = "not_retested", "It passed, but other calls still failed by chance."
        rows.append({**bug.summary(), "state": state, "detail": detail})
    for bug in news:
        is_known = any(same_bug(old, bug, findings) for old in olds)
        if not is_known and not unmatched.isdisjoint(bug.findings):
            doubt = "" if bug.example.shrunk else "It may yet prove to be an old one. "
            detail = f"{doubt}For example: {bug.example.input!r:.200}"
            rows.append({**bug.summary(), "state": "new", "detail": detail})
    return rows


def _pair(finding: Finding) -> tuple[str, bytes]:
    """By the seed's content: ids that come from its place in a file shift when a row is added."""
    return finding.rule, fingerprint(Case.of(finding.seed))


def _is_same(old: Finding, new: Finding, retested: Mapping[str, Any]) -> bool:
    if fingerprint(old.case) == fingerprint(new.case):
        return True
    causes = {edit.cause for edit in new.edits}
    known = [{edit.cause for edit in old.edits}]
    if retested.get("causes") is not None:
        known.append(set(retested["causes"]))
    # Any edit of a finding that was not shrunk may be idle, so sharing one shows nothing.
    return any(
        causes == each or (causes and each and (causes < each or (each < causes and new.shrunk)))
        for each in known
    )


def _study_detail(name: str, studies: Mapping[str, Any]) -> str:
    """A study samples seeds and turns to fit its budget, so its silence is not a fix either."""
    if name not in studies:
        return f"Only the study `{name}` shows it, and the newer run has no result of that."
    said = studies[name].get("summary", "")
    return f"The study `{name}` ran again and did not report it. {said}".strip()


def _entries(
    olds: Sequence[Finding], news: Sequence[Finding], studies: Mapping[str, Any]
) -> list[_Entry]:
    retests = {row["id"]: row for row in studies.get("retest", {}).get("findings", ())}
    replays = {row["id"]: row["status"] for row in studies.get("replay", {}).get("cases", ())}
    by_id = {finding.id: finding for finding in news}
    by_pair: dict[tuple[str, bytes], list[Finding]] = {}
    # A study's finding is about more than its example, so only its id says that it is the same.
    for finding in news:
        if not finding.study:
            by_pair.setdefault(_pair(finding), []).append(finding)
    entries, matched = [], set()
    for old in olds:
        retested = retests.get(old.id, {})
        near = () if old.study else by_pair.get(_pair(old), ())
        same = {new.id for new in near if _is_same(old, new, retested)}
        same |= {old.id} & by_id.keys()
        matched |= same
        if old.study and same:
            entries.append(_Entry("persisting", old, by_id[old.id].verdict.reason))
        elif old.study:
            entries.append(_Entry("not_retested", old, _study_detail(old.study, studies)))
        elif same and retested.get("state") != "persisting":
            entries.append(_Entry("persisting", old, f"The newer run has it as {min(same)}."))
        elif retested:
            entries.append(_Entry(retested["state"], old, retested["detail"]))
        elif replays.get(old.id) in ("pass", "fixed"):
            detail = "It passed a replay, but its neighbourhood was not searched."
            entries.append(_Entry("not_retested", old, detail))
        else:
            entries.append(_Entry("not_retested", old, "The newer run did not retest it."))
    for new in news:
        if new.id not in matched:
            entries.append(_Entry("new", new, new.verdict.reason or "It is not in the older run."))
    return entries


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
