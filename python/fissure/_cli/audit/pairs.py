"""Auditing a judge that picks the better of two outputs, asked in both orders."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fissure._cli.audit.labels import Cells, TableRow, require_labels
from fissure._cli.audit.measures import Figures, agreement, by_slice, few_labels, unbeaten
from fissure._pretrained.overlap import word_overlap
from fissure._stats.agreement import Confusion, auroc
from fissure._stats.intervals import Estimate, mean_share, mean_with_interval, share
from fissure._types.cases import Case, Reply
from fissure._types.errors import InputError

TIE = 0
_WINNERS = {
    **dict.fromkeys(("1", "a", "output_1", "model_a"), 1),
    **dict.fromkeys(("2", "b", "output_2", "model_b"), 2),
    **dict.fromkeys(("tie", "draw"), TIE),
}


@dataclass(frozen=True, slots=True)
class Pair(TableRow):
    """`label` is the better output, 1 or 2.

    `winners` has the judge's choice in the original order and, if it was asked, in the swapped one.
    Both name the output, not its position. A tie is 0, and no verdict is None.
    """

    label: int
    winners: tuple[int | None, ...]
    input: str
    outputs: tuple[str, str]

    @property
    def right(self) -> float:
        """The share of orders in which the judge chose as the label does."""
        return self.winners.count(self.label) / len(self.winners)

    def exchange(self) -> tuple[Case, Reply, Reply]:
        if not (self.input.strip() and any(self.outputs)):
            raise InputError(f"{self.place}: a pair needs `input`, `output_1` and `output_2`.")
        return Case.of(self.input), Reply(self.outputs[0]), Reply(self.outputs[1])


def is_pairwise(table: Sequence[Cells]) -> bool:
    return any(cells.has("winner") or cells.has("output_1") for cells in table)


def labelled_pairs(table: Sequence[Cells]) -> list[Pair]:
    """The pairs whose label names a winner."""
    orders = [part for part in ("winner", "swapped") if any(cells.has(part) for cells in table)]
    pairs = [
        Pair(
            **cells.heading(),
            label=label,
            winners=tuple(_winner(cells, part) for part in orders),
            input=cells.text("input"),
            outputs=(cells.text("output_1"), cells.text("output_2")),
        )
        for cells in table
        if (label := _winner(cells, "label"))
    ]
    require_labels(pairs, table, "Put 1 or 2, for the better output.")
    return pairs


def _winner(cells: Cells, part: str) -> int | None:
    word = cells.word(part)
    if word and word not in _WINNERS:
        raise InputError(f"{cells.place}: the {part} `{cells.text(part)[:40]}` is not 1, 2 or tie.")
    return _WINNERS.get(word)


def measure_pairs(pairs: Sequence[Pair]) -> Figures:
    """A tie, or no verdict, counts as wrong. In the matrices, a failure is that output 1 loses."""
    loses = [pair.label == 2 for pair in pairs]
    figures: Figures = {
        "rows": len(pairs),
        "unscored": sum(pair.winners.count(None) for pair in pairs),
        "accuracy": mean_share([pair.right for pair in pairs], len(pairs[0].winners)),
        "auroc": auroc(loses, [pair.winners.count(1) - pair.winners.count(2) for pair in pairs]),
        "same_winner": None,
        "first_position": None,
        "orders": {},
    }
    for at, order in enumerate(("original", "swapped")[: len(pairs[0].winners)]):
        flagged = [(pair.winners[at] == pair.label) == (pair.label == 2) for pair in pairs]
        figures["orders"][order] = agreement(loses, flagged, [not flag for flag in flagged])
    if len(pairs[0].winners) == 2:
        winners = [pair.winners for pair in pairs]
        same = sum(first == second and first is not None for first, second in winners)
        first, second = winners.count((1, 2)), winners.count((2, 1))
        figures["same_winner"] = share(same, len(pairs))
        figures["first_position"] = share(first, first + second)
    return figures


def audit_pairs(pairs: Sequence[Pair]) -> Figures:
    figures = {"rule": pairs[0].rule, "judge": pairs[0].judge, **measure_pairs(pairs)}
    figures["baselines"] = _baselines(pairs)
    figures["slices"] = by_slice(pairs, measure_pairs)
    figures["disagreements"] = [
        {"id": pair.id, "label": pair.label, "winners": list(pair.winners), "input": pair.input}
        for pair in sorted(pairs, key=lambda pair: pair.right)
        if pair.right < 1
    ]
    warnings = few_labels(Confusion(**figures["orders"]["original"]["confusion"]))
    if len(pairs[0].winners) == 1:
        warnings.append("Only one order is recorded, so a bias for a position would not show.")
    if (first := figures["first_position"]) and not first.low <= 0.5 <= first.high:
        shown = "first" if first.value > 0.5 else "second"
        warnings.append(f"Where the order changes its choice, it favours the output shown {shown}.")
    if len(pairs) > 1 and len({pair.winners for pair in pairs}) == 1:
        warnings.append("The judge always says the same.")
    figures["warnings"] = warnings + unbeaten(figures["baselines"])
    return figures


def _baselines(pairs: Sequence[Pair]) -> list[Figures]:
    """`gain` is the judge's accuracy less the baseline's. A baseline's tie earns half."""
    first_wins = np.array([pair.label == 1 for pair in pairs])
    leads = {"constant": np.full(len(pairs), 1.0 if first_wins.mean() >= 0.5 else -1.0)}
    if any(any(pair.outputs) for pair in pairs):
        overlaps = np.array([[word_overlap(text, p.input) for text in p.outputs] for p in pairs])
        leads["word_overlap"] = overlaps[:, 0] - overlaps[:, 1]
        leads["longer_answer"] = np.array([len(p.outputs[0]) - len(p.outputs[1]) for p in pairs])

    def measured(lead: NDArray[Any]) -> Figures:
        right = np.where(lead == 0, 0.5, (lead > 0) == first_wins)
        accuracy, area = mean_share(right.tolist(), 1), auroc(~first_wins, lead)
        gains = ([pair.right for pair in pairs] - right).tolist()
        gain = Estimate(*np.clip(mean_with_interval(gains), -1, 1).tolist())
        return {"accuracy": accuracy, "auroc": area, "gain": gain}

    return [{"name": name, **measured(lead)} for name, lead in leads.items()]
