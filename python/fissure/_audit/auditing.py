"""The audit and the calibration of a set of label files, from start to end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fissure._audit.calibrate import calibrate_rule
from fissure._audit.columns import Cells, Columns, read_cells
from fissure._audit.flips import flips
from fissure._audit.judging import Judging, compared, judged, rule_named
from fissure._audit.labels import Labelled, labelled_rows
from fissure._audit.measures import Figures, audit_rule, by_subject
from fissure._audit.pairs import audit_pairs, is_pairwise, labelled_pairs
from fissure._audit.sheet import as_recorded
from fissure._audit.trust import judge_trust
from fissure._judging.calibration_file import Entry, read_calibration, write_calibration
from fissure._run.runfile import RunFile
from fissure._types.errors import EndpointStopped, InputError
from fissure._types.rules import Rule

VERSION = 1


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
) -> Figures:
    """Audits the judges of `rules` by asking them or, with no rules, the recorded verdicts."""
    table, judging = labels.cells(), Judging(calls)
    if is_pairwise(table):
        return await _audit_pairs(labels, table, rules, judging)
    rows = labels.rows(table, to_judge=rules is not None)
    figures: Figures = {"version": VERSION}
    flipped = {}
    if rules is not None:
        for name in wordings or ():
            rule_named(name, rules, "--reword")
        rows = await judged(rows, rules, judging)
        figures["cost"] = judging.figures(len(rows))
        if flip_rows:
            judging = Judging(
                calls and calls - judging.meter.calls.total(), stopped=judging.stopped
            )
            flipped = await flips(rows, rules, judging, sample=flip_rows, wordings=wordings or {})
            tried = sum(each["tried"] for shares in flipped.values() for each in shares.values())
            figures["flip_cost"] = judging.figures(tried)
    elif all(row.verdict is None for row in rows):
        raise InputError(
            f"{labels.paths[0]}: there are no verdicts to audit. Give --config to ask its judges, "
            "--run for the verdicts of the run that the rows came from, or  --column verdict=NAME"
        )
    elif labels.run:
        figures["run"] = [each.figures() for each in judge_trust(labels.run, rows).values()]
    figures["rules"] = [
        {**audit_rule(its_rows), "flips": flipped.get(subject)}
        for subject, its_rows in by_subject(rows).items()
    ]
    return {**figures, "stopped": judging.stopped or None}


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
    labels: Labels, rules: Sequence[Rule], out: Path, *, calls: int | None = None
) -> Figures:
    """Fits each labelled rule, and saves it in `out` beside the rules that are already there."""
    entries: dict[str, Entry] = read_calibration(out) if out.exists() else {}
    table, judging = labels.cells(), Judging(calls)
    if is_pairwise(table):
        raise InputError(f"{labels.paths[0]}: pairs can be audited, but not calibrated on.")
    rows = [replace(row, judge="") for row in labels.rows(table, to_judge=True)]
    for row in rows:
        if (rule := rule_named(row.rule, rules, row.place)).judge is None:
            raise InputError(f"{row.place}: rule `{rule.id}` has no judge to calibrate.")
    rows = await judged(rows, rules, judging)
    if judging.stopped or not any(row.scored for row in rows):
        reason = judging.stopped or next((row.verdict.reason for row in rows if row.verdict), "")
        raise EndpointStopped(f"The rows were not all judged, so {out} was not written. {reason}")
    known, audits = {rule.id: rule for rule in rules}, []
    for (name, _), its_rows in by_subject(rows).items():
        entries[name], figures = calibrate_rule(known[name], its_rows)
        audits.append(figures)
    stale = [
        name for name, entry in entries.items() if name in known and entry.differs_from(known[name])
    ]
    write_calibration(out, {name: entry for name, entry in entries.items() if name not in stale})
    cost = judging.figures(len(rows))
    return {"version": VERSION, "path": str(out), "dropped": stale, "cost": cost, "rules": audits}
