"""A judge's agreement with labels, beside that of baselines on the same rows.

Rows with no verdict are counted apart, and never as passes. Figures are plain dicts and lists, in
the shape that `--json` prints, with `Estimate` for leaves.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fissure._cli.audit.labels import Labelled, TableRow
from fissure._pretrained.overlap import word_overlap
from fissure._stats.agreement import Confusion, auroc, balanced_accuracy_gain
from fissure._stats.fitting import best_threshold, folds
from fissure._stats.intervals import Estimate

Figures = dict[str, Any]
# With fewer of either class, an interval is over 0.3 wide even around 0.8.
_ENOUGH_LABELS = 30
R = TypeVar("R", bound=TableRow)


def confusion(rows: Sequence[Labelled]) -> Confusion:
    scored = [row for row in rows if row.scored]
    return Confusion.of([row.failed for row in scored], [row.flagged for row in scored])


def agreement(failed: ArrayLike, flagged: ArrayLike, scores: ArrayLike) -> Figures:
    """The confusion matrix, and every measure with its interval."""
    table = Confusion.of(failed, flagged)
    names = "sensitivity", "specificity", "balanced_accuracy", "kappa"
    measures = {name: getattr(table, name) for name in names} | {"auroc": auroc(failed, scores)}
    return {"confusion": asdict(table), **measures, "accuracy": table.accuracy}


def measure(rows: Sequence[Labelled]) -> Figures:
    """`agreement` on the rows that have a verdict. The others are counted apart."""
    scored = [row for row in rows if row.scored]
    columns = ([getattr(row, name) for row in scored] for name in ("failed", "flagged", "score"))
    return {"rows": len(rows), "unscored": len(rows) - len(scored), **agreement(*columns)}


def by_subject(rows: Iterable[R]) -> dict[tuple[str, str], list[R]]:
    """The rows of each rule and judge."""
    subjects: dict[tuple[str, str], list[R]] = {}
    for row in rows:
        subjects.setdefault((row.rule, row.judge), []).append(row)
    return subjects


def by_slice(rows: Sequence[R], figures: Callable[[Sequence[R]], Figures]) -> list[Figures]:
    slices: dict[tuple[str, str], list[R]] = {}
    for row in rows:
        for item in row.slices.items():
            slices.setdefault(item, []).append(row)
    return [{"column": c, "value": v, **figures(slices[c, v])} for c, v in sorted(slices)]


def audit_rule(rows: Sequence[Labelled]) -> Figures:
    """Everything that one rule's labelled rows say of its judge."""
    scored = [row for row in rows if row.scored]
    figures = {"rule": rows[0].rule, "judge": rows[0].judge, **measure(rows)}
    figures["baselines"] = _baselines(scored)
    figures["slices"] = by_slice(rows, measure)
    wrong = [row for row in scored if row.flagged != row.failed]
    wrong.sort(key=lambda row: -abs(row.score - (not row.failed)))
    figures["disagreements"] = [_disagreement(row) for row in wrong]
    figures["warnings"] = _warnings(rows, figures)
    return figures


def _baselines(rows: Sequence[Labelled]) -> list[Figures]:
    """Judges that understand nothing. `gain` is the real judge's balanced accuracy less theirs.

    A baseline's threshold and direction for each row are fitted on other rows. Its AUROC is
    that of the better direction.
    """
    failed, flagged = np.array([r.failed for r in rows], bool), [r.flagged for r in rows]
    if failed.all() or not failed.any():
        return []
    groups = [row.group for row in rows]
    guesses = {"constant": (np.full(len(rows), failed.mean() > 0.5), np.zeros(len(rows)))}
    fold = np.array(folds(failed.tolist(), groups))
    if any(row.reply.text for row in rows):
        if any(_source(row) for row in rows):
            overlaps = np.array([word_overlap(row.reply.text, _source(row)) for row in rows])
            guesses["word_overlap"] = (_cross_validated(failed, overlaps, fold), overlaps)
        lengths = np.array([len(row.reply.text) for row in rows], float)
        guesses["longer_answer"] = (_cross_validated(failed, lengths, fold), lengths)
    return [
        {
            "name": name,
            **agreement(failed, guess, _direction(failed, scores) * scores),
            "gain": balanced_accuracy_gain(failed, flagged, guess, groups=groups),
        }
        for name, (guess, scores) in guesses.items()
    ]


def _source(row: Labelled) -> str:
    documents = (*row.reply.documents, *row.case.documents)
    return "\n".join(document.text for document in documents) or row.case.text


def _direction(failed: NDArray[Any], scores: NDArray[Any]) -> int:
    """1 if failures score lower, -1 if higher, and 0 without both classes."""
    area = auroc(failed, scores)
    return 0 if area is None else 1 if area.value >= 0.5 else -1


def _cross_validated(
    failed: NDArray[Any], scores: NDArray[Any], fold: NDArray[Any]
) -> NDArray[Any]:
    flagged = np.zeros(len(failed), bool)
    for number in np.unique(fold):
        rest = fold != number
        if direction := _direction(failed[rest], scores[rest]):
            signed = direction * scores
            flagged[~rest] = signed[~rest] < best_threshold(failed[rest], signed[rest])
    return flagged


def _disagreement(row: Labelled) -> Figures:
    assert row.verdict is not None
    return {
        "id": row.id,
        "label": "fail" if row.failed else "pass",
        "verdict": row.verdict.status,
        "score": row.verdict.score,
        "input": row.case.text,
        "reply": row.reply.text,
        "reason": row.verdict.reason,
    }


def few_labels(table: Confusion) -> list[str]:
    if min(table.failures, table.passes) >= _ENOUGH_LABELS:
        return []
    return [
        f"Too few labels for a firm claim: {table.failures} of failures and {table.passes} of "
        f"passes. Aim for {_ENOUGH_LABELS} of each."
    ]


def unbeaten(baselines: Sequence[Figures]) -> list[str]:
    names = [b["name"].replace("_", " ") for b in baselines if b["gain"] and b["gain"].low <= 0]
    return [f"The judge is not clearly better than: {', '.join(names)}."] if names else []


def _warnings(rows: Sequence[Labelled], figures: Figures) -> list[str]:
    warnings = few_labels(Confusion(**figures["confusion"]))
    statuses = [row.verdict.status for row in rows if row.verdict and row.scored]
    if len(statuses) > 1 and len(set(statuses)) == 1:
        warnings.append(f"The judge always says the same: {statuses[0]}.")
    if unscored := [row for row in rows if not row.scored]:
        reason = unscored[0].verdict.reason if unscored[0].verdict else ""
        count = f"{len(unscored)} of {len(rows)} rows"
        warnings.append(f"{count} got no verdict, and are in no measure. {reason}".strip())
    if chosen := sum(not row.sampled for row in rows):
        warnings.append(
            f"{chosen} rows were picked for their verdicts, so these figures do not describe "
            "ordinary traffic. The slice  --by picked  shows the random rows apart."
        )
    return warnings + unbeaten(figures["baselines"])


def as_json(figures: Any) -> Any:
    """`figures` with each estimate as `{"value", "low", "high"}`."""
    if isinstance(figures, Estimate):
        return figures._asdict()
    if isinstance(figures, Mapping):
        return {key: as_json(item) for key, item in figures.items()}
    return [as_json(item) for item in figures] if isinstance(figures, list | tuple) else figures
