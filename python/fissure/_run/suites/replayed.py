"""What replaying a suite came to.

A case has `no_verdict` if it got too many errors, a reply that may break a rule went unscored, the
budget ran out before it was decided, its rule is gone or no longer applies, or its tool calls
cannot be seen. It is `fixed` if it has been shown to fail less than in the baseline, which must
then be renewed. One that failed is let through if it is `known` to the baseline, `minor` by
`--fail-on`, `waived` or `dismissed`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from fissure._run.suites.suitefile import SuiteCase
from fissure._types.errors import some
from fissure._types.findings import Finding, Reproduced
from fissure._types.results import Result

# The gravest first.
CaseStatus = Literal["fail", "no_verdict", "fixed", "known", "minor", "waived", "dismissed", "pass"]
_WORDS: dict[CaseStatus, str] = {
    "fail": "failed",
    "no_verdict": "without a verdict",
    "fixed": "better than the baseline",
    "known": "no worse than the baseline",
    "minor": "failed below the chosen severity",
    "waived": "waived",
    "dismissed": "dismissed",
    "pass": "passed",
}


@dataclass(frozen=True, slots=True)
class CaseOutcome:
    """`findings` has one entry for each rule that failed, the case's own first. `tallies` counts
    each rule's failures in the planned repeats. `detail` explains the status in a sentence, and
    `gaps` say why the case has not shown that it passes, even if another rule failed.
    """

    case: SuiteCase
    status: CaseStatus
    detail: str = ""
    findings: tuple[Finding, ...] = ()
    tallies: Mapping[str, Reproduced] = field(default_factory=dict, hash=False)
    gaps: tuple[str, ...] = ()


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
        return 3 if statuses & {"no_verdict", "fixed"} or self.result.stopped != "complete" else 0


def renewal_advice(command: str) -> str:
    return f"The baseline is out of date, so a fixed bug could return unseen. Renew it:  {command}"


def figures_of(
    outcomes: Sequence[CaseOutcome],
    forbidden: Mapping[str, Sequence[str]],
    renewal: str,
    quiet: Sequence[str],
) -> dict[str, Any]:
    """The study's figures. A later replay reads `cases` and `forbidden` as its baseline.

    `quiet` cases failed in the baseline, and did not now.
    """
    counts = Counter(outcome.status for outcome in outcomes)
    told = ", ".join(f"{counts[s]:,} {words}" for s, words in _WORDS.items() if counts[s])
    # A baseline that is renewed while a case fails, or may, would let that failure through.
    may_renew, advice = not (counts["fail"] or counts["no_verdict"]), {}
    if may_renew and counts["fixed"]:
        advice["renew"] = renewal
    elif may_renew and quiet:
        advice["if_mended"] = (
            f"Failed in the baseline and not now, which may be chance: {some(quiet)}. If you have "
            f"mended that, renew the baseline, or it could return unseen:  {renewal}"
        )
    return {
        "summary": f"{len(outcomes):,} case{'s' * (len(outcomes) != 1)}: {told}.",
        **advice,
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
                "content": o.case.identity,
                "status": o.status,
                "rules": {rule: [n.failed, n.tried] for rule, n in o.tallies.items()},
            }
            for o in outcomes
        ],
        "forbidden": dict(forbidden),
    }
