"""Examples from a table of labels, read as an audit reads it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from fissure._audit.columns import Cells, Columns
from fissure._audit.labels import labelled_rows
from fissure._audit.pairs import is_pairwise, labelled_pairs
from fissure._train.examples import Example
from fissure._types.cases import Case, Seed
from fissure._types.errors import InputError
from fissure._types.messages import Message
from fissure._types.replies import Reply
from fissure.judges._trained_format import Question


def read_examples(
    table: Sequence[Cells],
    columns: Columns,
    *,
    rule: str = "",
    texts: Mapping[str, str] | None = None,
    reasons: str | None = None,
) -> list[Example]:
    """One example for each labelled row or pair.

    `rule` is for rows that name none. With `texts`, a rule is an id there; without, it is the
    rule's own words. `reasons` names a column that says why each label was given.
    """
    pairwise = is_pairwise(table)
    for part in ("output_1", "output_2") if pairwise else ("reply",):
        if not any(cells.has(part) for cells in table):
            raise InputError(
                f"{table[0].place}: no `{part}` column. Choose one with  --column {part}=NAME"
            )
    if reasons and not any(cells.has_column(reasons) for cells in table):
        raise InputError(f"{table[0].place}: no `{reasons}` column, which `--reasons` names.")
    said = {cells.place: cells.column(reasons).strip() for cells in table} if reasons else {}

    examples = []
    if pairwise:
        for pair in labelled_pairs(table, rule=rule):
            messages = (Message("user", pair.input),)
            case, words = (
                Case(Seed(pair.id, messages), messages),
                _words(pair.rule, texts, pair.place),
            )
            question = Question.of(case, Reply(pair.outputs[0]), words, Reply(pair.outputs[1]))
            examples.append(Example(question, pair.label == 1, said.get(pair.place, "")))
    else:
        for row in labelled_rows(table, columns, rule=rule):
            question = Question.of(row.case, row.reply, _words(row.rule, texts, row.place))
            examples.append(Example(question, not row.failed, said.get(row.place, "")))
    return examples


def _words(rule: str, texts: Mapping[str, str] | None, place: str) -> str:
    if not rule:
        raise InputError(f"{place}: the row names no rule. Give one with `--rule`.")
    if texts is not None and rule not in texts:
        raise InputError(f"{place}: the config has no judged rule `{rule}`.")
    return rule if texts is None else texts[rule]
