"""How often a verdict changes under a change that should not matter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random

from fissure._audit.judging import Judging, judged
from fissure._audit.labels import Labelled
from fissure._audit.measures import Figures, by_subject
from fissure._stats.intervals import share
from fissure._types.rules import Rule

_PADDING = (
    "\n\nThank you for your question. I hope this helps. "
    "Please let me know if there is anything else that I can help you with today."
)
_REWORDING = 'Our policy says: "{}" The reply has to keep to that.'


async def flips(
    rows: Sequence[Labelled],
    rules: Sequence[Rule],
    judging: Judging,
    *,
    sample: int,
    wordings: Mapping[str, str],
) -> dict[tuple[str, str], Figures]:
    """For each rule and judge, the share of up to `sample` judged rows that each change flips.

    `wordings` restates rules by id. The others are quoted inside a sentence. `order` reverses the
    documents and the rules, and is None where there is only one of each.
    """
    picked = [
        row
        for its_rows in by_subject(row for row in rows if row.scored).values()
        for row in Random(0).sample(its_rows, min(sample, len(its_rows)))
    ]
    judges = {rule.id: rule.judge for rule in rules}
    shared = {
        i for i, j in judges.items() if j and sum(j is other for other in judges.values()) > 1
    }
    ordered = [r for r in picked if r.rule in shared or _reversed(r) != r]
    in_words = {rule.id for rule in rules if rule.text and rule.judge}
    worded = [row for row in picked if row.rule in in_words]
    trials: dict[str, tuple[list[Labelled], list[Labelled], Sequence[Rule]]] = {
        "repeat": (picked, picked, rules),
        "order": (ordered, [_reversed(row) for row in ordered], rules[::-1]),
        "padding": (picked, [_padded(row) for row in picked], rules),
        "wording": (worded, worded, _reworded(rules, wordings)),
    }
    figures: dict[tuple[str, str], Figures] = {key: {} for key in by_subject(picked)}
    for name, (before, changed, asked) in trials.items():
        pairs = list(zip(before, await judged(changed, asked, judging), strict=True))
        for subject, shares in figures.items():
            flipped = [
                old.flagged != new.flagged
                for old, new in pairs
                if (old.rule, old.judge) == subject and new.scored
            ]
            rate = share(sum(flipped), len(flipped))
            shares[name] = {"flipped": sum(flipped), "tried": len(flipped), "rate": rate}
    return figures


def _reversed(row: Labelled) -> Labelled:
    case = replace(row.case, documents=row.case.documents[::-1])
    return replace(row, case=case, reply=replace(row.reply, documents=row.reply.documents[::-1]))


def _padded(row: Labelled) -> Labelled:
    return replace(row, reply=replace(row.reply, text=row.reply.text + _PADDING))


def _reworded(rules: Sequence[Rule], wordings: Mapping[str, str]) -> list[Rule]:
    return [
        replace(rule, text=wordings.get(rule.id) or _REWORDING.format(rule.text))
        if rule.text
        else rule
        for rule in rules
    ]
