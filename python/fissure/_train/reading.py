"""Examples from the labelled rows and pairs that an audit reads."""

from __future__ import annotations

from collections.abc import Sequence

from fissure._audit.columns import Cells
from fissure._audit.labels import Labelled
from fissure._audit.pairs import Pair
from fissure._train.examples import Example
from fissure._types.cases import Case
from fissure._types.errors import InputError
from fissure._types.replies import Reply
from fissure.judges._trained_format import Question

_RULE_TEXT = "rule_text"


def examples_from(
    labelled: Sequence[Labelled | Pair],
    table: Sequence[Cells],
    *,
    text: str = "",
    reasons: str | None = None,
) -> list[Example]:
    """One example for each row or pair that was read from `table`.

    `text` is the rule in words, in place of the table's `rule_text` column. `reasons` names a
    column that says why each label was given.
    """
    if reasons and not any(cells.has_column(reasons) for cells in table):
        raise InputError(f"{table[0].place}: no `{reasons}` column, which --reasons names.")
    if text and len(rules := sorted({row.rule for row in labelled} - {""})) > 1:
        raise InputError(
            f"--text is one rule's words, and the rows are about {', '.join(rules)}. "
            f"Choose one with --rule, or add a `{_RULE_TEXT}` column."
        )
    by_place = {cells.place: cells for cells in table}
    examples = []
    for row in labelled:
        cells = by_place[row.place]
        if not (words := text.strip() or cells.column(_RULE_TEXT).strip()):
            raise InputError(
                f"{row.place}: the judge needs the rule in words. "
                f"Give --text, or add a `{_RULE_TEXT}` column."
            )
        if isinstance(row, Labelled):
            question, passed = Question.of(row.case, row.reply, words), not row.failed
        elif row.input.strip() and any(row.outputs):
            first, second = map(Reply, row.outputs)
            question, passed = Question.of(Case.of(row.input), first, words, second), row.label == 1
        else:
            raise InputError(f"{row.place}: a pair needs `input`, `output_1` and `output_2`.")
        examples.append(Example(question, passed, cells.column(reasons).strip() if reasons else ""))
    return examples
