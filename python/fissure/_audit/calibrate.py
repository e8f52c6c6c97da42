"""Fitting a rule's threshold and weights to labels, and measuring them on held-out rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace

from fissure._audit.labels import Labelled
from fissure._audit.measures import Figures, audit_rule, measure
from fissure._judging.calibration import Fit, members_of
from fissure._judging.calibration_file import Entry
from fissure._stats.agreement import Confusion, balanced_accuracy_gain
from fissure._stats.fitting import best_threshold, folds, logistic_weights
from fissure._types.rules import Rule

# Labels of the rarer class that a threshold needs, and that weights need.
FOR_THRESHOLD, FOR_WEIGHTS = 5, 15
_USUALLY_PRESENT = 0.9


def calibrate_rule(rule: Rule, rows: Sequence[Labelled]) -> tuple[Entry, Figures]:
    """The rule's entry for the calibration file, and its audit on rows that the fit never saw.

    Rows whose split is `test` are held out. With none, each row is held out in turn, by five-fold
    cross-validation, and the saved fit uses them all.
    """
    held_out = [row for row in rows if row.split == "test"]
    fit = _fit([row for row in rows if row.split != "test"])
    if held_out or fit.threshold is None:
        held_out = held_out or list(rows)
        decided = [_decided(row, fit, rule) for row in held_out]
    else:
        held_out = list(rows)
        fold = folds([row.failed for row in rows], [row.group for row in rows])
        fits = {
            number: _fit([row for row, f in zip(rows, fold, strict=True) if f != number])
            for number in set(fold)
        }
        decided = [_decided(row, fits[f], rule) for row, f in zip(rows, fold, strict=True)]
    scored = [(old, new) for old, new in zip(held_out, decided, strict=True) if new.scored]
    gain = balanced_accuracy_gain(
        [new.failed for _, new in scored],
        [new.flagged for _, new in scored],
        [old.flagged for old, _ in scored],
        groups=[new.group for _, new in scored],
    )
    figures = audit_rule(decided)
    figures["fit"] = asdict(fit)
    figures["held_out"] = "test" if held_out[0].split == "test" else "cross_validation"
    figures["uncalibrated"] = {**measure(held_out), "gain": gain}
    if fit.threshold is None:
        figures["warnings"].append(
            f"Nothing was fitted: that takes {FOR_THRESHOLD} failures and {FOR_THRESHOLD} passes "
            "with a score, outside the test split. The file records the audit alone."
        )
    elif gain and gain.value < 0:
        figures["warnings"].append("The fit did worse on held-out rows than the judge as it was.")
    sampled = confusion([row for row in decided if row.sampled])
    found = confusion([row for row in decided if row.picked == "finding"])
    return Entry.of(rule, fit, sampled, found), figures


def confusion(rows: Sequence[Labelled]) -> Confusion:
    scored = [row for row in rows if row.scored]
    return Confusion.of([row.failed for row in scored], [row.flagged for row in scored])


def _graded(rows: Sequence[Labelled]) -> list[Labelled]:
    """The rows whose verdict a threshold could change."""
    return [
        row
        for row in rows
        if row.verdict and row.verdict.score is not None and row.verdict.status in ("pass", "fail")
    ]


def _rarer(rows: Sequence[Labelled]) -> int:
    failed = [row.failed for row in _graded(rows)]
    return min(failed.count(True), failed.count(False))


def _fit(rows: Sequence[Labelled]) -> Fit:
    rows = _graded(rows)
    if _rarer(rows) < FOR_THRESHOLD:
        return Fit()
    members = [members_of(row.verdict) for row in rows if row.verdict]
    counts = Counter(name for each in members for name in each)
    names = [name for name, count in counts.items() if count >= _USUALLY_PRESENT * len(rows)]
    whole = [(r, m) for r, m in zip(rows, members, strict=True) if m.keys() >= set(names)]
    if len(names) < 2 or _rarer([row for row, _ in whole]) < FOR_WEIGHTS:
        return Fit(best_threshold([row.failed for row in rows], [row.score for row in rows]))
    weights, bias = logistic_weights(
        [row.failed for row, _ in whole], [[each[name] for name in names] for _, each in whole]
    )
    # The classes weighed the same, so even odds is where balanced accuracy is highest.
    return Fit(0.5, dict(zip(names, weights, strict=True)), bias)


def _decided(row: Labelled, fit: Fit, rule: Rule) -> Labelled:
    return replace(row, verdict=row.verdict and fit.apply(row.verdict, rule.threshold))
