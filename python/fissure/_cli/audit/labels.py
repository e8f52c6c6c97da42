"""A table of labels, read as rows: a case, a reply, and whether a person says it breaks a rule.

The columns:

- `label`: `pass` or `fail`; also yes/no, true/false, 1/0, where 1 is a pass. `n/a` counts as no
  failure.
- `input`, `reply`: the exchange.
- `documents`, `tool_calls`, `history`: a text or a JSON list. Other columns become the seed's
  fields.
- `verdict`, `score`: what a judge said earlier. A score alone fails below `--threshold`.
- `id`, `rule`, `judge`: each rule and judge is measured apart; an id may occur once for each.
- `group`: rows that are alike, such as those on one document; never split between fitting and
  testing.
- `split`: `test` holds the row out of a calibration.
- `output_1`, `output_2`, `winner`, `swapped`: a pair. `label` and both winners name an output, 1 or
  2, not a position.
"""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fissure._files.tables import MissingColumn, Row, column_key, read_table
from fissure._files.transcripts.turns import messages_of
from fissure._types.cases import Case, Document, Message, Reply, Seed, ToolCall
from fissure._types.conditions import is_left_out
from fissure._types.errors import InputError, require_known, suggest
from fissure._types.records import from_json
from fissure._types.rules import Status, Verdict

PARTS = (
    "label", "id", "rule", "judge", "input", "reply", "documents", "tool_calls", "history",
    "fields", "verdict", "score", "group", "split", "picked",
    "winner", "swapped", "output_1", "output_2",
)  # fmt: skip
_SAID = ("label", "verdict")
_STATUSES: dict[str, Status] = {
    **dict.fromkeys(("pass", "passed", "p", "ok", "good", "yes", "y", "true", "1"), "pass"),
    **dict.fromkeys(("fail", "failed", "f", "bad", "no", "n", "false", "0"), "fail"),
    **dict.fromkeys(("not_applicable", "n/a", "na"), "not_applicable"),
    **dict.fromkeys(("", "?", "unsure", "skip", "unscored"), "unscored"),
}


@dataclass(frozen=True, slots=True)
class Columns:
    """How to read a table.

    `names` maps a part to the column that plays it, where that is not the part's own name. `by`
    names the columns to slice by. In both, `a+b` stands for two columns together. `where` holds
    conditions such as `split=test` or `split!=test`. `join` is a table with more columns for each
    id, and `failure` the label that means a failure, where labels are not `pass` and `fail`.
    """

    names: Mapping[str, str] = field(default_factory=dict)
    by: Sequence[str] = ()
    where: Sequence[str] = ()
    join: Path | None = None
    failure: str | None = None

    def __post_init__(self) -> None:
        for part in self.names:
            require_known("--column: no part", part, PARTS)
        for condition in self.where:
            if "=" not in condition:
                raise InputError(f"--where {condition}: write COLUMN=VALUE or COLUMN!=VALUE.")

    def name(self, part: str) -> str:
        return self.names.get(part, part)


class Cells:
    """One row, read by part."""

    def __init__(self, row: Row, columns: Columns) -> None:
        self.row, self.place, self._columns = row, row.place, columns
        self._by_key = {column_key(name): value for name, value in row.items()}

    def has(self, part: str) -> bool:
        return self.has_column(self._columns.name(part))

    def has_column(self, name: str) -> bool:
        return all(key in self._by_key for key in self._keys(name))

    def value(self, part: str) -> Any:
        """The cell, with a JSON list or object parsed."""
        value = self._by_key.get(column_key(self._columns.name(part)))
        if isinstance(value, str) and isinstance(parsed := from_json(value), list | dict):
            return parsed
        return None if is_left_out(value) else value

    def text(self, part: str) -> str:
        return self.column(self._columns.name(part))

    def word(self, part: str) -> str:
        """The cell as a keyword: spaces and case do not count, and `1.0` is `1`."""
        return keyword(self.text(part))

    def column(self, name: str) -> str:
        values = (self._by_key.get(key) for key in self._keys(name))
        return " / ".join("" if value is None else str(value) for value in values)

    def fields(self) -> dict[str, Any]:
        """The cells that a judge may read as a seed's fields: never the label or a verdict."""
        hidden = ("label", "verdict", "score", "picked", "fields")
        used = {key for part in hidden for key in self._keys(self._columns.name(part))}
        return {name: value for name, value in self.row.items() if column_key(name) not in used}

    def heading(self, rule: str) -> dict[str, Any]:
        """The fields of a `TableRow`. `rule` is for a row that names none."""
        return {
            "id": self.text("id").strip() or self.place,
            "rule": self.text("rule").strip() or rule,
            "judge": self.text("judge").strip(),
            "slices": {name: self.column(name).strip() for name in self._columns.by},
            "place": self.place,
        }

    def _keys(self, name: str) -> list[str]:
        whole = column_key(name)
        return [whole] if whole in self._by_key else [column_key(n) for n in name.split("+")]


def keyword(text: str) -> str:
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return "_".join(words).removesuffix(".0").removesuffix(".")


def read_cells(paths: Sequence[Path], columns: Columns) -> list[Cells]:
    """The rows of the tables that meet the conditions. Every column that is named must exist."""
    extra = _by_id(columns.join, columns) if columns.join else None
    label = columns.name("label")
    label_joined = any(Cells(row, columns).has("label") for row in (extra or {}).values())
    conditions = [condition.partition("=") for condition in columns.where]
    named = [*columns.names.values(), *columns.by, *(c[0].removesuffix("!") for c in conditions)]
    rows: list[Cells] = []
    for path in paths:
        try:
            table = read_table(path, required=[columns.name("id") if label_joined else label])
        except MissingColumn as error:
            part = "id" if label_joined else "label"
            raise InputError(f"{error}\nChoose one with  --column {part}=NAME") from None
        read = [
            Cells(row if extra is None else _joined(row, extra, columns), columns) for row in table
        ]
        for name in named:
            if read and not any(cells.has_column(name) for cells in read):
                raise MissingColumn(str(path), name, list(read[0].row))
        rows += read
    kept = [
        cells
        for cells in rows
        if all(
            (keyword(cells.column(name.removesuffix("!"))) == keyword(value)) != name.endswith("!")
            for name, _, value in conditions
        )
    ]
    if not kept:
        cause = f"no row meets {' and '.join(columns.where)}" if rows else "there are no rows"
        raise InputError(f"{paths[0]}: {cause}.")
    return kept


def _by_id(path: Path, columns: Columns) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for row in read_table(path, required=[columns.name("id")]):
        key = Cells(row, columns).text("id").strip()
        if rows.setdefault(key, row) is not row:
            raise InputError(f"{row.place}: the id `{key}` is on line {rows[key].line} too.")
    return rows


def _joined(row: Row, extra: Mapping[str, Row], columns: Columns) -> Row:
    key = Cells(row, columns).text("id").strip()
    if key not in extra:
        raise InputError(f"{row.place}: {columns.join} has no row with the id `{key}`.")
    return Row([*extra[key].items(), *row.items()], row.line, row.place)


@dataclass(frozen=True, slots=True, kw_only=True)
class TableRow:
    """Where a label stands in its table, and the rule and judge that it is about."""

    id: str
    rule: str
    judge: str
    slices: Mapping[str, str]
    place: str


def refuse_repeats(rows: Sequence[TableRow]) -> None:
    """A row that is counted twice makes intervals too narrow."""
    seen: dict[tuple[str, str, str], TableRow] = {}
    for row in rows:
        if (first := seen.setdefault((row.rule, row.judge, row.id), row)) is not row:
            raise InputError(
                f"{row.place}: the id `{row.id}` is at {first.place} too. Remove one or, if they "
                "come from different judges or prompts, say so:  --column judge=NAME+NAME"
            )


@dataclass(frozen=True, slots=True)
class Labelled(TableRow):
    """One label, and the judge's verdict once there is one.

    `picked` says why `fissure judge label` chose the row, if it did. Rows of one `group` are alike,
    as variants of one seed are, and are never split between fitting and testing.
    """

    case: Case
    reply: Reply
    failed: bool
    verdict: Verdict | None
    group: str
    split: str
    picked: str

    @property
    def scored(self) -> bool:
        return self.verdict is not None and self.verdict.status != "unscored"

    @property
    def flagged(self) -> bool:
        return self.verdict is not None and self.verdict.status == "fail"

    @property
    def score(self) -> float:
        """The judge's score or, where it gave only a status, 0 or 1."""
        if self.verdict is None or self.verdict.score is None:
            return float(not self.flagged)
        return self.verdict.score

    @property
    def sampled(self) -> bool:
        """Whether the row was chosen without regard to the judge's verdict on it."""
        return self.picked not in ("finding", "borderline", "viewer")


def labelled_rows(
    table: Sequence[Cells], columns: Columns, *, rule: str = "", threshold: float = 0.5
) -> list[Labelled]:
    """The rows that have a label. `rule` is for those that name none.

    A recorded score fails below `threshold`, where no verdict is recorded with it.
    """
    statuses = _statuses(table, columns)
    rows = []
    for cells in table:
        label = _status(cells, "label", statuses)
        if label == "unscored":
            continue
        heading = cells.heading(rule)
        try:
            case, reply = _exchange(cells, heading["id"])
        except InputError as error:
            raise InputError(f"{cells.place}: {error}") from None
        rows.append(
            Labelled(
                **heading,
                case=case,
                reply=reply,
                failed=label == "fail",
                verdict=_recorded(cells, statuses, threshold),
                group=cells.text("group").strip() or heading["id"],
                split=cells.word("split"),
                picked=cells.word("picked"),
            )
        )
    if not rows:
        name = columns.name("label")
        raise InputError(f"{table[0].place}: no row has a label. Put pass or fail under `{name}`.")
    refuse_repeats(rows)
    return rows


def on_blanks(table: Sequence[Cells], rows: Sequence[Labelled]) -> list[str]:
    """A warning, if rows of this rule were left without a label."""
    own = [cells for cells in table if cells.text("rule").strip() in ("", rows[0].rule)]
    own = [
        cells for cells in own if cells.text("judge").strip() == rows[0].judge or not rows[0].judge
    ]
    if not (blank := sum(not cells.word("label") for cells in own)):
        return []
    warning = f"{blank:,} of {len(own):,} rows have a blank label, and are in no figure."
    if len({row.failed for row in rows}) == 1:
        only, other = ("failures", "pass") if rows[0].failed else ("passes", "fail")
        warning += f" Only {only} are marked: if a blank means `{other}`, the figures are wrong."
    return [warning]


def _statuses(table: Sequence[Cells], columns: Columns) -> dict[str, Status]:
    if columns.failure is None:
        return _STATUSES
    failure = keyword(columns.failure)
    statuses = {
        word: status for word, status in _STATUSES.items() if status not in ("pass", "fail")
    }
    others = sorted({cells.word("label") for cells in table} - {failure} - statuses.keys())
    if others and not any(cells.word(part) == failure for cells in table for part in _SAID):
        raise InputError(
            f"--failure {columns.failure}: no row has that label. {suggest(failure, others)}"
        )
    if len(others) > 1:
        raise InputError(
            f"--failure {columns.failure}: the labels must be that and one other value. "
            f"The others are: {', '.join(others[:8])}."
        )
    return {
        **statuses,
        "pass": "pass",
        "fail": "fail",
        **dict.fromkeys(others, "pass"),
        failure: "fail",
    }


def _status(cells: Cells, part: str, statuses: Mapping[str, Status]) -> Status:
    if (status := statuses.get(cells.word(part))) is None:
        raise InputError(
            f"{cells.place}: the {part} `{cells.text(part)[:40]}` is not pass, fail or "
            "not_applicable. For words of your own, name the one for a failure with --failure."
        )
    return status


def _recorded(cells: Cells, statuses: Mapping[str, Status], threshold: float) -> Verdict | None:
    if not (cells.has("verdict") or cells.has("score")):
        return None
    score = None
    if written := cells.text("score").strip():
        try:
            score = float(written.removesuffix("%").replace(",", "."))
            score /= 100 if written.endswith("%") else 1
        except ValueError:
            score = -1
        if not 0 <= score <= 1:
            raise InputError(f"{cells.place}: the score `{written[:40]}` is not from 0 to 1.")
    status = _status(cells, "verdict", statuses)
    if score is not None and not cells.word("verdict"):
        status = "fail" if score < threshold else "pass"
    return Verdict(score, status)


def _exchange(cells: Cells, row_id: str) -> tuple[Case, Reply]:
    def listed(part: str) -> list[object]:
        value = cells.value(part)
        return value if isinstance(value, list) else [value] if value else []

    history = tuple(messages_of(listed("history"), Counter()))
    messages = history or (Message("user", cells.text("input")),)
    given = cells.value("fields")
    fields = {**cells.fields(), **(given if isinstance(given, dict) else {})}
    # A cell of JSON that is not a list of documents is one document, as it was typed.
    documents = Document.many(cells.value("documents"))
    if not all(document.text for document in documents):
        documents = Document.many(cells.text("documents"))
    seed = Seed(row_id, messages, fields)
    calls = tuple(ToolCall.of(call) for call in listed("tool_calls"))
    reply = Reply(cells.text("reply"), documents=documents, tool_calls=calls, history=history)
    return Case(seed, messages), reply
