"""Fitting each rule's threshold, and its judge's weights, to labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from fissure._cli.audit.auditing import VERSION, Judging, judged, rule_named
from fissure._cli.audit.labels import Labelled, Labels, on_blanks
from fissure._cli.audit.measures import Figures, audit_rule, by_subject, confusion, measure
from fissure._cli.audit.pairs import is_pairwise
from fissure._pretrained.calibration import (
    Entry,
    Fit,
    members_of,
    read_calibration,
    write_calibration,
)
from fissure._run.dismissals import read_dismissals
from fissure._stats.agreement import auroc, balanced_accuracy_gain
from fissure._stats.fitting import best_threshold, folds, logistic_weights
from fissure._types.errors import EndpointStopped, InputError
from fissure._types.rules import Rule

# A fit whose balanced accuracy is below this is not kept.
_USELESS = 0.55
# Labels of the rarer class that a threshold needs, and that weights need.
_FOR_THRESHOLD, _FOR_WEIGHTS = 5, 15
_USUALLY_PRESENT = 0.9
_REVERSED = 0.3


async def calibrate(
    labels: Labels,
    rules: Sequence[Rule],
    out: Path,
    calls: int | None = None,
    dismissed: Path | None = None,
) -> Figures:
    """Fits each labelled rule, and saves it in `out` beside the rules that are already there.

    Too few labels fit nothing: an earlier fit is then kept, or else the file records the audit.
    The findings in the file `dismissed` are further labels, of the same rules.
    """
    entries: dict[str, Entry] = read_calibration(out) if out.exists() else {}
    table, judging = labels.cells(), Judging(calls)
    if is_pairwise(table):
        raise InputError(f"{labels.paths[0]}: pairs can be audited, but not calibrated on.")
    rows = [replace(row, judge="") for row in labels.rows(table, to_judge=True)]
    for row in rows:
        if (rule := rule_named(row.rule, rules, row.place)).judge is None:
            raise InputError(f"{row.place}: rule `{rule.id}` has no judge to calibrate.")
    if dismissed and read_dismissals(dismissed):
        more, had = Labels([dismissed]), {(r.rule, r.case.text, r.reply.text) for r in rows}
        named = {rule_named(row.rule, rules, row.place).id for row in rows}
        own = (row for row in more.rows(more.cells()) if row.rule in named)
        rows += (row for row in own if (row.rule, row.case.text, row.reply.text) not in had)
    rows = await judged(rows, rules, judging)
    if judging.stopped or not any(row.scored for row in rows):
        reason = judging.stopped or next((row.verdict.reason for row in rows if row.verdict), "")
        raise EndpointStopped(f"The rows were not all judged, so {out} was not written. {reason}")
    known, audits = {rule.id: rule for rule in rules}, []
    for (name, _), its_rows in by_subject(rows).items():
        _refuse_reversed([row for row in its_rows if row.split != "test"], labels)
        entry, figures = _calibrated(known[name], its_rows)
        old = entries.get(name)
        is_fitted = old and old.fit.threshold is not None and not old.differs_from(known[name])
        if entry.fit.threshold is None and is_fitted:
            figures["warnings"][-1] = "These rows give no fit, so the earlier one is kept."
        else:
            entries[name] = entry
        figures["warnings"][:0] = on_blanks(table, its_rows)
        audits.append(figures)
    stale = [n for n, entry in entries.items() if n in known and entry.differs_from(known[n])]
    write_calibration(out, {name: entry for name, entry in entries.items() if name not in stale})
    cost = judging.figures(len(rows))
    return {"version": VERSION, "path": str(out), "dropped": stale, "cost": cost, "rules": audits}


def _refuse_reversed(rows: Sequence[Labelled], labels: Labels) -> None:
    rows = _graded(rows)
    area = auroc([row.failed for row in rows], [row.score for row in rows])
    if area and _rarer(rows) >= _FOR_THRESHOLD and (area.high < 0.5 or area.value < _REVERSED):
        raise InputError(
            f"{labels.paths[0]}: the labels of `{rows[0].rule}` look reversed, so nothing was "
            f"saved. The judge scores the failures above the passes (AUROC {area.value:.2f}). "
            "`yes`, `true` and `1` are read as a pass: if yours means a breach, add  --failure yes"
        )


def _calibrated(rule: Rule, rows: Sequence[Labelled]) -> tuple[Entry, Figures]:
    """The rule's entry for the calibration file, and its audit on rows that the fit never saw.

    Rows whose split is `test` are held out. With none, each row is held out in turn, by five-fold
    cross-validation, and the saved fit uses them all.
    """
    training = [row for row in rows if row.split != "test"]
    held_out, fit = [row for row in rows if row.split == "test"] or rows, _fit(training)
    is_whole = len(training) == len(rows)
    if is_whole and fit.threshold is not None:
        fold = folds([row.failed for row in rows], [row.group for row in rows])
        fits = {n: _fit([r for r, f in zip(rows, fold, strict=True) if f != n]) for n in set(fold)}
        decided = [_decided(row, fits[f], rule) for row, f in zip(rows, fold, strict=True)]
    else:
        decided = [_decided(row, fit, rule) for row in held_out]
    scored = [(old, new) for old, new in zip(held_out, decided, strict=True) if new.scored]
    gain = balanced_accuracy_gain(
        [new.failed for _, new in scored],
        [new.flagged for _, new in scored],
        [old.flagged for old, _ in scored],
        groups=[new.group for _, new in scored],
    )
    figures = audit_rule(decided)
    figures["held_out"] = "cross_validation" if is_whole else "test"
    figures["uncalibrated"] = {**measure(held_out), "gain": gain}
    # The test split has no say in what is kept.
    own = decided if is_whole else [_decided(row, fit, rule) for row in training]
    accuracy = confusion(own).balanced_accuracy
    if fit.threshold is not None and accuracy and accuracy.value < _USELESS:
        fit = Fit()
        figures["warnings"].append(
            "Nothing was fitted: with any threshold, the judge does little better than chance. "
            "The file records the audit alone."
        )
    elif fit.threshold is None:
        figures["warnings"].append(
            f"Nothing was fitted: that takes {_FOR_THRESHOLD} failures and {_FOR_THRESHOLD} passes "
            "with a score, outside the test split. The file records the audit alone."
        )
    elif gain and gain.value < 0:
        figures["warnings"].append("The fit did worse on held-out rows than the judge as it was.")
    sampled = confusion([row for row in decided if row.sampled])
    found = confusion([row for row in decided if row.picked == "finding"])
    return Entry.of(rule, fit, sampled, found), {**figures, "fit": asdict(fit)}


def _graded(rows: Sequence[Labelled]) -> list[Labelled]:
    """The rows whose verdict a threshold could change."""
    sided = ("pass", "fail")
    return [row for row in rows if (v := row.verdict) and v.score is not None and v.status in sided]


def _rarer(rows: Sequence[Labelled]) -> int:
    return min(sum(row.failed for row in rows), sum(not row.failed for row in rows))


def _fit(rows: Sequence[Labelled]) -> Fit:
    rows = _graded(rows)
    if _rarer(rows) < _FOR_THRESHOLD:
        return Fit()
    members = [members_of(row.verdict) for row in rows if row.verdict]
    counts = Counter(name for each in members for name in each)
    names = [name for name, count in counts.items() if count >= _USUALLY_PRESENT * len(rows)]
    whole = [(r, m) for r, m in zip(rows, members, strict=True) if m.keys() >= set(names)]
    if len(names) < 2 or _rarer([row for row, _ in whole]) < _FOR_WEIGHTS:
        return Fit(best_threshold([row.failed for row in rows], [row.score for row in rows]))
    weights, bias = logistic_weights(
        [row.failed for row, _ in whole], [[each[name] for name in names] for _, each in whole]
    )
    # The classes weighed the same, so even odds is where balanced accuracy is highest.
    return Fit(0.5, dict(zip(names, weights, strict=True)), bias)


def _decided(row: Labelled, fit: Fit, rule: Rule) -> Labelled:
    return replace(row, verdict=row.verdict and fit.apply(row.verdict, rule.threshold))
