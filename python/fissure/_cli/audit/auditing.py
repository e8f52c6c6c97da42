"""The audit of a set of label files, and the fit of thresholds and weights to them.

An audit reports:

- confusion matrix: rows with no verdict are counted apart, and never as passes.
- sensitivity, specificity: the share of labelled failures caught, and of labelled passes cleared.
- balanced accuracy, Cohen's kappa, AUROC: plain accuracy appears only beside these.
- baselines: a constant, word overlap with the documents or input, and the reply's length.
  Thresholds are cross-validated on the same rows, and the judge's lead is paired.
- flips (`--config`): on 20 rows a rule (`--flips`): a repeat, documents and rules in reverse order,
  polite padding, and the rule reworded (`--reword RULE=TEXT`, or else quoted inside a sentence).
- cost (`--config`): calls, tokens, dollars and seconds, with the flips apart.
- disagreements: the most confident first.
- warnings: too few labels (under 30 of a class), always the same verdict, no clear lead over a
  baseline.

For pairs it adds accuracy as the mean of both orders, how often the winner is the same in both, and
which position the judge favours. A tie or a missing verdict counts as wrong.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from fissure._cli.audit.judging import Judging, compared, flips, judged, on_trial, rule_named
from fissure._cli.audit.labels import Cells, Columns, Labelled, labelled_rows, on_blanks, read_cells
from fissure._cli.audit.measures import Figures, audit_rule, by_subject, confusion, measure
from fissure._cli.audit.pairs import audit_pairs, is_pairwise, labelled_pairs
from fissure._cli.audit.sheet import as_recorded
from fissure._cli.audit.trust import judge_trust
from fissure._pretrained.calibration import (
    Entry,
    Fit,
    members_of,
    read_calibration,
    write_calibration,
)
from fissure._run.dismissals import read_dismissals
from fissure._run.runfile import RunFile
from fissure._stats.agreement import auroc, balanced_accuracy_gain
from fissure._stats.fitting import best_threshold, folds, logistic_weights
from fissure._types.errors import EndpointStopped, InputError
from fissure._types.rules import Rule

VERSION = 1
# A fit whose balanced accuracy is below this is not kept.
_USELESS = 0.55
# Labels of the rarer class that a threshold needs, and that weights need.
FOR_THRESHOLD, FOR_WEIGHTS = 5, 15
_USUALLY_PRESENT = 0.9
_REVERSED = 0.3


@dataclass(frozen=True, slots=True)
class Labels:
    """Files of labels. `rule` keeps to one rule, and `run` is the run that their rows came from."""

    paths: Sequence[Path]
    columns: Columns = field(default_factory=Columns)
    rule: str = ""
    run: RunFile | None = None
    threshold: float = 0.5

    def cells(self) -> list[Cells]:
        table = read_cells(self.paths, self.columns)
        kept = [c for c in table if not self.rule or c.text("rule").strip() in ("", self.rule)]
        if not kept:
            raise InputError(f"{self.paths[0]}: no row is about the rule `{self.rule}`.")
        return kept

    def rows(self, table: Sequence[Cells], *, to_judge: bool = False) -> list[Labelled]:
        rows = labelled_rows(table, self.columns, rule=self.rule, threshold=self.threshold)
        if self.run:
            return as_recorded(rows, self.run)
        if to_judge and not any(cells.has("reply") for cells in table):
            raise InputError(
                f"{self.paths[0]}: no `reply` column for the judge to read. "
                "Choose one with  --column reply=NAME"
            )
        return rows


async def audit(
    labels: Labels,
    rules: Sequence[Rule] | None = None,
    *,
    calls: int | None = None,
    flip_rows: int = 0,
    wordings: Mapping[str, str] | None = None,
    trials: Path | None = None,
) -> Figures:
    """Audits the judges of `rules` by asking them or, with no rules, the recorded verdicts.

    The judges are first tried, as in a run. The file `trials` keeps that.
    """
    table, judging = labels.cells(), Judging(calls)
    if is_pairwise(table):
        return await _audit_pairs(labels, table, rules, judging)
    rows = labels.rows(table, to_judge=rules is not None)
    figures: Figures = {"version": VERSION}
    flipped = {}
    if rules is not None:
        for name in wordings or ():
            rule_named(name, rules, "--reword")
        rules = await on_trial(rows, rules, judging, trials)
        if judging.meter.calls.total():
            figures["trial_cost"], judging = judging.figures(len(rows)), judging.rest()
        figures["not_judged"] = {rule.id: rule.not_judged for rule in rules if rule.not_judged}
        rows = await judged(rows, rules, judging)
        figures["cost"] = judging.figures(len(rows))
        if flip_rows:
            judging = judging.rest()
            flipped = await flips(rows, rules, judging, sample=flip_rows, wordings=wordings or {})
            tried = sum(each["tried"] for shares in flipped.values() for each in shares.values())
            figures["flip_cost"] = judging.figures(tried)
    elif all(row.verdict is None for row in rows):
        raise InputError(
            f"{labels.paths[0]}: there are no verdicts to audit. Give --config to ask its judges, "
            "--run for the verdicts of the run that the rows came from, or  --column verdict=NAME"
        )
    elif labels.run:
        figures["run"] = [each._asdict() for each in judge_trust(labels.run, rows).values()]
    figures["rules"] = []
    for subject, its_rows in by_subject(rows).items():
        own, blanks = audit_rule(its_rows), on_blanks(table, its_rows)
        own["warnings"][:0] = blanks
        figures["rules"].append({**own, "flips": flipped.get(subject)})
        for of_run in (each for each in figures.get("run", ()) if each["rule"] == subject[0]):
            of_run["warnings"] = (*blanks, *of_run["warnings"])
            # With the other class left blank, every marked finding would seem real, or none.
            if blanks and len({row.failed for row in its_rows}) == 1 and _has_gaps(table):
                of_run.update(precision=None, corrected_rate=None, method=None)
    return {**figures, "stopped": judging.stopped or None}


def _has_gaps(table: Sequence[Cells]) -> bool:
    """Whether rows were passed over, as against a sheet that was labelled from the top."""
    marked = [bool(cells.word("label")) for cells in table]
    return marked != sorted(marked, reverse=True)


async def _audit_pairs(
    labels: Labels, table: Sequence[Cells], rules: Sequence[Rule] | None, judging: Judging
) -> Figures:
    pairs = labelled_pairs(table, rule=labels.rule)
    figures: Figures = {"version": VERSION}
    if rules is not None:
        pairs = await compared(pairs, rules, judging)
        figures["cost"] = judging.figures(len(pairs))
    elif not pairs[0].winners:
        raise InputError(
            f"{labels.paths[0]}: there are no verdicts to audit. Give --config to ask a pairwise "
            "judge, or  --column winner=NAME --column swapped=NAME"
        )
    figures["rules"] = [audit_pairs(its_pairs) for its_pairs in by_subject(pairs).values()]
    return {**figures, "stopped": judging.stopped or None}


async def calibrate(
    labels: Labels,
    rules: Sequence[Rule],
    out: Path,
    *,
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
        entry, figures = calibrate_rule(known[name], its_rows)
        old = entries.get(name)
        is_fitted = old and old.fit.threshold is not None and not old.differs_from(known[name])
        if entry.fit.threshold is None and is_fitted:
            figures["warnings"][-1] = "These rows give no fit, so the earlier one is kept."
        else:
            entries[name] = entry
        figures["warnings"][:0] = on_blanks(table, its_rows)
        audits.append(figures)
    stale = [
        name for name, entry in entries.items() if name in known and entry.differs_from(known[name])
    ]
    write_calibration(out, {name: entry for name, entry in entries.items() if name not in stale})
    cost = judging.figures(len(rows))
    return {"version": VERSION, "path": str(out), "dropped": stale, "cost": cost, "rules": audits}


def _refuse_reversed(rows: Sequence[Labelled], labels: Labels) -> None:
    rows = _graded(rows)
    area = auroc([row.failed for row in rows], [row.score for row in rows])
    if area and _rarer(rows) >= FOR_THRESHOLD and (area.high < 0.5 or area.value < _REVERSED):
        raise InputError(
            f"{labels.paths[0]}: the labels of `{rows[0].rule}` look reversed, so nothing was "
            f"saved. The judge scores the failures above the passes (AUROC {area.value:.2f}). "
            "`yes`, `true` and `1` are read as a pass: if yours means a breach, add  --failure yes"
        )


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
    figures["held_out"] = "test" if held_out[0].split == "test" else "cross_validation"
    figures["uncalibrated"] = {**measure(held_out), "gain": gain}
    # The test split has no say in what is kept.
    own = [_decided(row, fit, rule) for row in rows if row.split != "test"]
    accuracy = confusion(decided if len(own) == len(rows) else own).balanced_accuracy
    if fit.threshold is not None and accuracy and accuracy.value < _USELESS:
        fit = Fit()
        figures["warnings"].append(
            "Nothing was fitted: with any threshold, the judge does little better than chance. "
            "The file records the audit alone."
        )
    elif fit.threshold is None:
        figures["warnings"].append(
            f"Nothing was fitted: that takes {FOR_THRESHOLD} failures and {FOR_THRESHOLD} passes "
            "with a score, outside the test split. The file records the audit alone."
        )
    elif gain and gain.value < 0:
        figures["warnings"].append("The fit did worse on held-out rows than the judge as it was.")
    sampled = confusion([row for row in decided if row.sampled])
    found = confusion([row for row in decided if row.picked == "finding"])
    return Entry.of(rule, fit, sampled, found), {**figures, "fit": asdict(fit)}


def _graded(rows: Sequence[Labelled]) -> list[Labelled]:
    """The rows whose verdict a threshold could change."""
    return [
        row
        for row in rows
        if row.verdict and row.verdict.score is not None and row.verdict.status in ("pass", "fail")
    ]


def _rarer(rows: Sequence[Labelled]) -> int:
    failed = [row.failed for row in rows]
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
