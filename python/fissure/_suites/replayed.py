"""What replaying a suite came to, and reading that back as a later replay's baseline.

A case has `no_verdict` if it got only errors or unscored replies, the budget ran out, its rule is
gone or no longer applies, or another rule left most replies unscored. One that failed is let
through if it is `known` to the baseline, `minor` by `--fail-on`, or `waived`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from fissure._files.structured import read_json
from fissure._run.runfile import RunFile
from fissure._suites.suitefile import SuiteCase, is_run_file
from fissure._types.errors import InputError
from fissure._types.findings import Finding, Reproduced, Result

# The gravest first.
CaseStatus = Literal["fail", "no_verdict", "known", "minor", "waived", "pass"]
_WORDS: dict[CaseStatus, str] = {
    "fail": "failed",
    "no_verdict": "without a verdict",
    "known": "no worse than the baseline",
    "minor": "failed below the chosen severity",
    "waived": "waived",
    "pass": "passed",
}
# By case id, and then by rule.
Baseline = Mapping[str, Mapping[str, Reproduced]]


@dataclass(frozen=True, slots=True)
class CaseOutcome:
    """Only `fail` blocks. `known`, `minor` and `waived` are failures that were let through.

    `findings` has one entry for each rule that failed, the case's own first. `tallies` counts each
    rule's failures in the planned repeats. `detail` explains the status in a sentence.
    """

    case: SuiteCase
    status: CaseStatus
    detail: str = ""
    findings: tuple[Finding, ...] = ()
    tallies: Mapping[str, Reproduced] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True)
class Replayed:
    """`outcomes` are in the order of the cases."""

    result: Result
    outcomes: Sequence[CaseOutcome]

    @property
    def exit_status(self) -> int:
        statuses = {outcome.status for outcome in self.outcomes}
        if self.result.stopped == "interrupted":
            return 130
        if "fail" in statuses:
            return 1
        return 3 if "no_verdict" in statuses or self.result.stopped != "complete" else 0


def figures_of(outcomes: Sequence[CaseOutcome]) -> dict[str, Any]:
    """The study's figures. A later replay reads `cases` as its baseline."""
    counts = Counter(outcome.status for outcome in outcomes)
    told = ", ".join(f"{counts[s]:,} {words}" for s, words in _WORDS.items() if counts[s])
    return {
        "summary": f"{len(outcomes):,} case{'s' * (len(outcomes) != 1)}: {told}.",
        "counts": {status: counts[status] for status in _WORDS},
        "rows": [
            {"id": o.case.id, "rule": o.case.rule, "status": status, "detail": o.detail}
            for status in _WORDS
            for o in outcomes
            if o.status == status != "pass"
        ],
        "cases": [
            {
                "id": o.case.id,
                "status": o.status,
                "rules": {rule: [n.failed, n.tried] for rule, n in o.tallies.items()},
            }
            for o in outcomes
        ],
    }


def read_baseline(path: Path) -> Baseline:
    """A search is the baseline of its findings alone, with no counts for its other rules."""
    if is_run_file(path):
        with RunFile.open(path) as run:
            summary = run.result().summary()
    else:
        summary = read_json(path)
    try:
        if replayed := summary["studies"].get("replay"):
            return {
                case["id"]: {rule: _tally(*counts) for rule, counts in case["rules"].items()}
                for case in replayed["cases"]
            }
        others = dict.fromkeys(summary.get("rules", ()), Reproduced())
        return {
            # One that the budget left unchecked has still failed once.
            f["id"]: others
            | {f["rule"]: _tally(**f["reproduced"]) if f["reproduced"]["tried"] else _ONCE}
            for f in summary["findings"]
        }
    except (TypeError, KeyError, AttributeError, ValueError):
        raise InputError(
            f"{path} is not a baseline. Make one with  fissure replay CONFIG SUITE --out {path}"
        ) from None


_ONCE = Reproduced(1, 1)


def _tally(failed: int, tried: int) -> Reproduced:
    if not (isinstance(failed, int) and isinstance(tried, int) and 0 <= failed <= tried):
        raise ValueError
    return Reproduced(failed, tried)
