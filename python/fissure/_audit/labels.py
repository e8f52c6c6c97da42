"""Labelled rows: a case, a reply, and whether a person says that it breaks a rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fissure._audit.columns import Cells, Columns, keyword, refuse_repeats
from fissure._types.cases import Case, Seed
from fissure._types.errors import InputError
from fissure._types.messages import Document, Message, ToolCall
from fissure._types.replies import Reply
from fissure._types.rules import Status, Verdict

_STATUSES: dict[str, Status] = {
    **dict.fromkeys(("pass", "passed", "p", "ok", "good", "yes", "y", "true", "1"), "pass"),
    **dict.fromkeys(("fail", "failed", "f", "bad", "no", "n", "false", "0"), "fail"),
    **dict.fromkeys(("not_applicable", "n/a", "na"), "not_applicable"),
    **dict.fromkeys(("", "?", "unsure", "skip", "unscored"), "unscored"),
}


@dataclass(frozen=True, slots=True)
class Labelled:
    """One label, and the judge's verdict once there is one.

    `picked` says why `fissure judge label` chose the row, if it did. Rows of one `group` are alike,
    as variants of one seed are, and are never split between fitting and testing.
    """

    id: str
    rule: str
    case: Case
    reply: Reply
    failed: bool
    verdict: Verdict | None = None
    judge: str = ""
    group: str = ""
    split: str = ""
    picked: str = ""
    slices: Mapping[str, str] = field(default_factory=dict)
    place: str = ""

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
        return self.picked not in ("finding", "borderline")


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
        row_id = cells.text("id").strip() or cells.place
        try:
            case, reply = _exchange(cells, row_id)
        except InputError as error:
            raise InputError(f"{cells.place}: {error}") from None
        rows.append(
            Labelled(
                id=row_id,
                rule=cells.text("rule").strip() or rule,
                case=case,
                reply=reply,
                failed=label == "fail",
                verdict=_recorded(cells, statuses, threshold),
                judge=cells.text("judge").strip(),
                group=cells.text("group").strip() or row_id,
                split=cells.word("split"),
                picked=cells.word("picked"),
                slices=cells.slices(),
                place=cells.place,
            )
        )
    if not rows:
        name = columns.name("label")
        raise InputError(f"{table[0].place}: no row has a label. Put pass or fail under `{name}`.")
    refuse_repeats([((row.rule, row.judge), row.id, row.place) for row in rows])
    return rows


def _statuses(table: Sequence[Cells], columns: Columns) -> dict[str, Status]:
    if columns.failure is None:
        return _STATUSES
    failure = keyword(columns.failure)
    statuses = {
        word: status for word, status in _STATUSES.items() if status not in ("pass", "fail")
    }
    others = sorted({cells.word("label") for cells in table} - {failure} - statuses.keys())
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

    history = tuple(Message.of(turn) for turn in listed("history"))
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
