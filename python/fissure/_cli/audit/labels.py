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
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fissure._cli.audit.sheet import reply_of, row_id
from fissure._files.tables import MissingColumn, Row, column_key, read_table
from fissure._files.transcripts.turns import messages_of
from fissure._run.runfile import RunFile
from fissure._types.cases import Case, Document, Message, Reply, Seed, ToolCall
from fissure._types.conditions import is_left_out
from fissure._types.errors import InputError, errors_at, require_known, suggest
from fissure._types.findings import Evaluation, Finding
from fissure._types.records import from_json, listed
from fissure._types.rules import Status, Verdict

PARTS = (
    "label", "id", "rule", "judge", "input", "reply", "documents", "tool_calls", "history",
    "fields", "verdict", "score", "group", "split", "picked",
    "winner", "swapped", "output_1", "output_2",
)  # fmt: skip
_STATUSES: dict[str, Status] = {
    **dict.fromkeys(("pass", "passed", "p", "ok", "good", "yes", "y", "true", "1"), "pass"),
    **dict.fromkeys(("fail", "failed", "f", "bad", "no", "n", "false", "0"), "fail"),
    **dict.fromkeys(("not_applicable", "n/a", "na"), "not_applicable"),
    **dict.fromkeys(("", "?", "unsure", "skip", "unscored"), "unscored"),
}


@dataclass(frozen=True)
class Labels:
    """Files of labels, and how to read them.

    `names` maps a part to the column that plays it, where that is not the part's own name. `by`
    names the columns to slice by. In both, `a+b` stands for two columns together. `where` holds
    conditions such as `split=test` or `split!=test`. `join` is a table with more columns for each
    id, and `failure` the label that means a failure, where labels are not `pass` and `fail`.
    `rule` keeps to one rule, and `run` is the run that the rows came from.
    """

    paths: Sequence[Path]
    names: Mapping[str, str] = field(default_factory=dict)
    by: Sequence[str] = ()
    where: Sequence[str] = ()
    join: Path | None = None
    failure: str | None = None
    rule: str = ""
    run: RunFile | None = None
    threshold: float = 0.5

    def __post_init__(self) -> None:
        for part in self.names:
            require_known("--column: no part", part, PARTS)
        for condition in self.where:
            if "=" not in condition:
                raise InputError(f"--where {condition}: write COLUMN=VALUE or COLUMN!=VALUE.")

    def name(self, part: str) -> str:
        return self.names.get(part, part)

    def cells(self) -> list[Cells]:
        """The rows that meet the conditions, and are about the rule."""
        kept = rows = [cells for path in self.paths for cells in self._read(path)]
        for name, _, value in (condition.partition("=") for condition in self.where):
            column, is_wanted = name.removesuffix("!"), not name.endswith("!")
            kept = [c for c in kept if (keyword(c.column(column)) == keyword(value)) == is_wanted]
        if not kept:
            cause = f"no row meets {' and '.join(self.where)}" if rows else "there are no rows"
            raise InputError(f"{self.paths[0]}: {cause}.")
        if self.rule and not (kept := [cells for cells in kept if cells.is_about(self.rule)]):
            raise InputError(f"{self.paths[0]}: no row is about the rule `{self.rule}`.")
        return kept

    def rows(self, table: Sequence[Cells], *, to_judge: bool = False) -> list[Labelled]:
        """Those that have a label. With a `run`, their cases, replies and verdicts are its own."""
        statuses = _statuses(table, self.failure)
        rows = list(filter(None, (_labelled(cells, statuses, self.threshold) for cells in table)))
        require_labels(rows, table, f"Put pass or fail under `{self.name('label')}`.")
        if self.run:
            return _as_recorded(rows, self.run)
        if to_judge and not any(cells.has("reply") for cells in table):
            raise InputError(
                f"{self.paths[0]}: no `reply` column for the judge to read. "
                "Choose one with  --column reply=NAME"
            )
        return rows

    def _read(self, path: Path) -> list[Cells]:
        """Every column that is named must exist."""
        part = "id" if any(cells.has("label") for cells in self._extra.values()) else "label"
        try:
            table = read_table(path, required=[self.name(part)])
        except MissingColumn as error:
            raise InputError(f"{error}\nChoose one with  --column {part}=NAME") from None
        read = [Cells(self._joined(row) if self.join else row, self) for row in table]
        tested = (condition.partition("=")[0].removesuffix("!") for condition in self.where)
        for name in (*self.names.values(), *self.by, *tested):
            if read and not any(cells.has_column(name) for cells in read):
                raise MissingColumn(str(path), name, list(read[0].row))
        return read

    @cached_property
    def _extra(self) -> dict[str, Cells]:
        """The rows of `join`, by id."""
        rows: dict[str, Cells] = {}
        for row in read_table(self.join, required=[self.name("id")]) if self.join else ():
            cells = Cells(row, self)
            if (first := rows.setdefault(key := cells.text("id").strip(), cells)) is not cells:
                raise InputError(f"{row.place}: the id `{key}` is on line {first.row.line} too.")
        return rows

    def _joined(self, row: Row) -> Row:
        if (key := Cells(row, self).text("id").strip()) not in self._extra:
            raise InputError(f"{row.place}: {self.join} has no row with the id `{key}`.")
        return Row([*self._extra[key].row.items(), *row.items()], row.line, row.place)


class Cells:
    """One row, read by part."""

    def __init__(self, row: Row, labels: Labels) -> None:
        self.row, self.place, self._labels = row, row.place, labels
        self._by_key = {column_key(name): value for name, value in row.items()}

    def has(self, part: str) -> bool:
        return self.has_column(self._labels.name(part))

    def has_column(self, name: str) -> bool:
        return all(key in self._by_key for key in self._keys(name))

    def value(self, part: str) -> Any:
        """The cell, with a JSON list or object parsed."""
        value = self._by_key.get(column_key(self._labels.name(part)))
        if isinstance(value, str) and isinstance(parsed := from_json(value), list | dict):
            return parsed
        return None if is_left_out(value) else value

    def text(self, part: str) -> str:
        return self.column(self._labels.name(part))

    def word(self, part: str) -> str:
        """The cell as a keyword: spaces and case do not count, and `1.0` is `1`."""
        return keyword(self.text(part))

    def column(self, name: str) -> str:
        values = (self._by_key.get(key) for key in self._keys(name))
        return " / ".join("" if value is None else str(value) for value in values)

    def fields(self) -> dict[str, Any]:
        """The cells that a judge may read as a seed's fields: never the label or a verdict."""
        hidden = ("label", "verdict", "score", "picked", "fields")
        used = {key for part in hidden for key in self._keys(self._labels.name(part))}
        return {name: value for name, value in self.row.items() if column_key(name) not in used}

    def is_about(self, rule: str) -> bool:
        return self.text("rule").strip() in ("", rule)

    def heading(self) -> dict[str, Any]:
        """The fields of a `TableRow`."""
        return {
            "id": self.text("id").strip() or self.place,
            "rule": self.text("rule").strip() or self._labels.rule,
            "judge": self.text("judge").strip(),
            "slices": {name: self.column(name).strip() for name in self._labels.by},
            "place": self.place,
        }

    def _keys(self, name: str) -> list[str]:
        whole = column_key(name)
        return [whole] if whole in self._by_key else [column_key(n) for n in name.split("+")]


def keyword(text: str) -> str:
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return "_".join(words).removesuffix(".0").removesuffix(".")


@dataclass(frozen=True, slots=True, kw_only=True)
class TableRow:
    """Where a label stands in its table, and the rule and judge that it is about."""

    id: str
    rule: str
    judge: str
    slices: Mapping[str, str]
    place: str


def require_labels(rows: Sequence[TableRow], table: Sequence[Cells], advice: str) -> None:
    """There must be some, and none twice: that would make intervals too narrow."""
    if not rows:
        raise InputError(f"{table[0].place}: no row has a label. {advice}")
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


def _labelled(cells: Cells, statuses: Mapping[str, Status], threshold: float) -> Labelled | None:
    if (label := _status(cells, "label", statuses)) == "unscored":
        return None
    heading = cells.heading()
    with errors_at(cells.place):
        case, reply = _exchange(cells, heading["id"])
    return Labelled(
        **heading,
        case=case,
        reply=reply,
        failed=label == "fail",
        verdict=_recorded(cells, statuses, threshold),
        group=cells.text("group").strip() or heading["id"],
        split=cells.word("split"),
        picked=cells.word("picked"),
    )


def _as_recorded(rows: Sequence[Labelled], run: RunFile) -> list[Labelled]:
    evaluations = (run.evaluation(row.id.rpartition("#")[0]) for row in rows)
    findings = run.findings(dismissed_too=True)
    recorded: list[Evaluation | Finding] = [*findings, *filter(None, evaluations)]
    sources = {row_id(source): source for source in recorded}
    restored = []
    for row in rows:
        source, verdict = sources.get(row.id), None
        if isinstance(source, Evaluation):
            verdict = source.verdicts.get(row.rule)
        elif source and source.rule == row.rule:
            verdict = source.verdict
        if source is None or verdict is None:
            raise InputError(
                f"{row.place}: the run has no verdict of rule `{row.rule}` on `{row.id}`. "
                "Give the run that this sheet came from, and keep its `id` and `rule` columns."
            )
        restored.append(replace(row, case=source.case, reply=reply_of(source), verdict=verdict))
    return restored


def on_blanks(table: Sequence[Cells], rows: Sequence[Labelled]) -> list[str]:
    """A warning, if rows of this rule were left without a label."""
    rule, judge = rows[0].rule, rows[0].judge
    own = [c for c in table if c.is_about(rule) and judge in ("", c.text("judge").strip())]
    if not (blank := sum(not cells.word("label") for cells in own)):
        return []
    warning = f"{blank:,} of {len(own):,} rows have a blank label, and are in no figure."
    if len({row.failed for row in rows}) == 1:
        only, other = ("failures", "pass") if rows[0].failed else ("passes", "fail")
        warning += f" Only {only} are marked: if a blank means `{other}`, the figures are wrong."
    return [warning]


def _statuses(table: Sequence[Cells], given: str | None) -> dict[str, Status]:
    """What each word means, where `given` is the one for a failure."""
    if given is None:
        return _STATUSES
    failure = keyword(given)
    neutral = {word: status for word, status in _STATUSES.items() if status not in ("pass", "fail")}
    others = sorted({cells.word("label") for cells in table} - {failure} - neutral.keys())
    if others and not any(failure in (c.word("label"), c.word("verdict")) for c in table):
        raise InputError(f"--failure {given}: no row has that label. {suggest(failure, others)}")
    if len(others) > 1:
        raise InputError(
            f"--failure {given}: the labels must be that and one other value. "
            f"The others are: {', '.join(others[:8])}."
        )
    return {**neutral, "fail": "fail", **dict.fromkeys(["pass", *others], "pass"), failure: "fail"}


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
    history = tuple(messages_of(listed(cells.value("history") or []), Counter()))
    messages = history or (Message("user", cells.text("input")),)
    given = cells.value("fields")
    fields = {**cells.fields(), **(given if isinstance(given, dict) else {})}
    # A cell of JSON that is not a list of documents is one document, as it was typed.
    documents = Document.many(cells.value("documents"))
    if not all(document.text for document in documents):
        documents = Document.many(cells.text("documents"))
    seed = Seed(row_id, messages, fields)
    calls = tuple(ToolCall.of(call) for call in listed(cells.value("tool_calls") or []))
    reply = Reply(cells.text("reply"), documents=documents, tool_calls=calls, history=history)
    return Case(seed, messages), reply
