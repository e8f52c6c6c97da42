"""The report as Markdown, short enough for a pull request's comment."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fissure._reports.contents import Report
from fissure._reports.wording import cell, facts_of, interval, most_telling, reply_text, shown
from fissure._types.findings import Finding

_MOST_FINDINGS, _MOST_ROWS, _LONGEST = 20, 30, 300
_PLAIN = re.compile(r"(?:[^\W_]|[ ,;%()'+=?-]|(?<=[^\W_])_(?=[^\W_])|[.:](?= |$|\d))*")


def _code(text: str, most: int | None = _LONGEST) -> str:
    """A code span, in which no renderer makes a link, an image, a mention or a formula."""
    text = " ".join(shown(text, most).splitlines()).strip()
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    gap = " " * ("`" in text)
    return f"{fence}{gap}{text}{gap}{fence}" if text else "(empty)"


def _words(value: Any) -> str:
    text = f"{value:,}" if type(value) is int else cell(value)
    return text if len(text) <= _LONGEST and _PLAIN.fullmatch(text) else _code(text)


def _table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    def line(cells: Sequence[Any]) -> str:
        return "| " + " | ".join(_words(each).replace("|", "\\|") for each in cells) + " |"

    yield from ("", line(headings), "|---" * len(headings) + "|", *map(line, rows))


def as_markdown(report: Report) -> str:
    return "\n".join(_lines(report)) + "\n"


def _lines(report: Report) -> Iterator[str]:
    result, totals = report.result, report.totals
    yield from (f"# fissure: {report.headline}", "", _words(report.explanation))
    yield from _table([name.replace("_", " ") for name in totals], [[*totals.values()]])
    yield from ("", "## Rules")
    keys = ("id", "result", "severity", "tried", "failed", "unscored", "findings", "checked_by")
    modes = report.rated_modes
    yield from _table(
        ["rule", *(key.replace("_", " ") for key in keys[1:]), *(f"{m} rate" for m in modes)],
        (
            [
                *map(rule.get, keys),
                *(interval(rule["unguided"].get(m, {}).get("rate")) for m in modes),
            ]
            for rule in report.rules
        ),
    )
    if modes:
        yield from ("", "Rates count only unguided variants, drawn blind, and have 95% intervals.")
    warnings = [*result.warnings]
    for rule in report.rules:
        warnings += (f"{rule['id']}: {text}" for text in (rule["judge"] or {}).get("warnings", ()))
    if warnings:
        yield from ("", "## Warnings", "", *(f"- {_words(text)}" for text in warnings))
    for name, study in result.studies.items():
        yield from ("", f"## Study: {_words(name)}", "", _words(study.get("summary")))
        if rows := study.get("rows"):
            yield from _table([*rows[0]], ([*map(r.get, rows[0])] for r in rows[:_MOST_ROWS]))
            if len(rows) > _MOST_ROWS:
                yield from ("", f"{len(rows) - _MOST_ROWS:,} more rows are in the JSON report.")
    if chosen := most_telling(result.findings, _MOST_FINDINGS):
        yield from ("", "## Findings")
    for finding in chosen:
        yield from _finding(report, finding)
    if more := len(result.findings) - len(chosen):
        yield from ("", f"Left out: {more:,} more findings. The JSON and CSV reports hold all.")


def _finding(report: Report, finding: Finding) -> Iterator[str]:
    title = f"### {_words(finding.rule)}: {_words(finding.id)}"
    yield from ("", title, "", _words(facts_of(finding)), "")
    said = [m.content for m in finding.case.messages if m.role == "user"]
    before = "Another reply" if finding.study else "Before"
    parts = [
        ("Seed", finding.seed.text if finding.edits else None),
        *[(f"Turn {n}" if said[1:] else "Input", text) for n, text in enumerate(said, 1)][-4:],
        (before, reply_text(finding.baseline) if finding.baseline else None),
        ("Reply", reply_text(finding.response)),
        ("Why", finding.verdict.reason or None),
        ("Evidence", finding.verdict.evidence or None),
    ]
    yield from (f"- {label}: {_code(text)}" for label, text in parts if text is not None)
    yield f"- Reproduce: {_code(report.command(finding), None)}"
