"""How far a run's judged verdicts can be believed.

"How often does it fail?" is answered from unguided `fuzz` evaluations only, and corrected only with
labels that were chosen without regard to the verdict.

The method depends on the labels:

- `random` rows of the same run: prediction-powered inference; the labels alone, once they are over
  a third of the unguided rows.
- a calibration file: Rogan-Gladen, with the smoothed interval of arXiv:2511.21140. It assumes that
  sensitivity and specificity have not drifted.

Precision comes from labelled findings. In a calibrated run they are the earlier run's, and a new
search may find new mistakes, so label some of its findings too.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from typing import Any, NamedTuple

from fissure._cli.audit.labels import Labelled
from fissure._cli.audit.measures import confusion, few_labels
from fissure._run.runfile import RunFile
from fissure._stats.agreement import Confusion, prediction_powered, rogan_gladen
from fissure._stats.intervals import Estimate, share

# Fewer verdicts than this can be alike by chance, and fewer labels say little of anything.
_TELLING_VERDICTS, _TELLING_LABELS = 20, 10


class Trust(NamedTuple):
    """One judged rule in one run. A figure that cannot be given is None.

    Both rates are over the `unguided` evaluations with a verdict: `judged_rate` as the judge has
    it, and `corrected_rate` with its known errors taken out, by `method`. `precision` is the share
    of `labelled_findings` that were real. They may be those of the run that it was calibrated on.
    """

    rule: str
    audited: bool
    unguided: int
    judged_rate: Estimate | None
    corrected_rate: Estimate | None
    method: str | None
    precision: Estimate | None
    labelled_findings: int
    warnings: tuple[str, ...]


@dataclass(slots=True)
class _Seen:
    """One rule's verdicts in a run."""

    statuses: Counter[str] = field(default_factory=Counter)
    unguided: Counter[str] = field(default_factory=Counter)
    scores: set[float | None] = field(default_factory=set)
    # One review cleared it, while sending another rule on for a close look.
    told_apart: bool = False


def judge_trust(run: RunFile, labels: Sequence[Labelled] = ()) -> dict[str, Trust]:
    """Each judged rule's `Trust`, by id.

    It rests on the calibration that the run used or, for the rules that they are about, on
    `labels` of this run's own rows.
    """
    records = {rule.id: rule.judge for rule in run.rules() if rule.judged}
    seen = {rule: _Seen() for rule in records}
    for evaluation in run.evaluations() if records else ():
        for rule, verdict in evaluation.verdicts.items():
            if its := seen.get(rule):
                its.told_apart |= bool(verdict.details.get("beside_suspect"))
                if verdict.status in ("pass", "fail", "not_applicable"):
                    its.statuses[verdict.status] += 1
                    its.unguided[verdict.status] += evaluation.is_honest_draw
                    its.scores.add(verdict.score)
    return {
        rule: _trust(rule, seen[rule], record, [row for row in labels if row.rule == rule])
        for rule, record in records.items()
    }


def _trust(rule: str, seen: _Seen, record: Mapping[str, Any], labels: Sequence[Labelled]) -> Trust:
    audit = record.get("audits", {}).get(rule)
    flagged, judged = seen.unguided["fail"], seen.unguided.total()
    failed, warnings = seen.statuses["fail"], _sameness(seen)
    sampled = Confusion(**audit["sampled"]) if audit else Confusion()
    found = Confusion(**audit["found"]) if audit else Confusion()
    corrected, method = rogan_gladen(flagged, judged, sampled), "rogan_gladen"
    if (own := confusion([row for row in labels if row.picked == "finding"])).precision:
        found = own
    if (own := confusion([row for row in labels if row.picked == "random"])).accuracy:
        sampled = own
        corrected, method = _from_random_sample(flagged, judged, own)
    labelled_findings = found.caught + found.false_alarms
    audited = max(len(labels), sum(astuple(sampled)) + labelled_findings) >= _TELLING_LABELS
    if audited or (failed and (audit or labels)):
        warnings += (f"{text} Only rows picked at random count." for text in few_labels(sampled))
        if not corrected and judged and sampled.failures and sampled.passes:
            warnings.append("The judge did no better than chance, so no rate can be corrected.")
        if failed and labelled_findings < _TELLING_LABELS:
            warnings.append(
                f"Too few labelled findings for a claim on precision: {labelled_findings}."
            )
    return Trust(
        rule=rule,
        audited=audited,
        unguided=judged,
        judged_rate=share(flagged, judged),
        corrected_rate=corrected,
        method=method if corrected else None,
        precision=found.precision,
        labelled_findings=labelled_findings,
        warnings=tuple(warnings),
    )


def _from_random_sample(flagged: int, judged: int, own: Confusion) -> tuple[Estimate | None, str]:
    labelled = own.failures + own.passes
    # The judge's verdicts on the other rows add more noise than they take away, unless many.
    if judged < 3 * labelled:
        return share(own.failures, labelled), "labels"
    others = flagged - own.caught - own.false_alarms
    return prediction_powered(others, judged - labelled, own), "prediction_powered"


def _sameness(seen: _Seen) -> list[str]:
    statuses = seen.statuses
    decided = statuses["pass"] + statuses["fail"]
    if not decided:
        why = "no reply was one that it covers" if statuses.total() else "it got no verdict"
        return [f"The rule never applied: {why}."]
    # A judge whose scores vary, or that suspects other rules, is at least reading the replies.
    reads = seen.told_apart or len(seen.scores - {None}) > 1
    alike = not statuses["pass"] or not (statuses["fail"] or reads)
    if alike and decided >= _TELLING_VERDICTS:
        said = "pass" if statuses["pass"] else "fail"
        return [f"The judge always says the same: {said}, all {decided} times."]
    return []
