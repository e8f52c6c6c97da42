"""The report as Markdown, JSON, JUnit and CSV, and the choice among the formats.

All five carry the same totals: evaluations, their four outcomes, bugs and findings. A
`not_reproduced` finding is listed but not counted.

- `html`: `.html`. Holds: everything, in one file. The totals are in: the section on cost.
- `json`: `.json`. Holds: what `run --json` prints, plus `verdict`, `about`, `rule_table`,
  `operators`, `slices`, `curve`, `bug_curve`, `purposes`, `undecided`, and each finding's whole
  `response`, `command` and `situation` (its changed fields and tool faults). Texts are exact. The
  totals are in: `totals`.
- `junit`: `.xml`. Holds: a suite for each rule and a failed test for each bug, or in a replay for
  each case. A rule that was not tested is skipped, as is a case that a replay let through, and an
  inconclusive run is an error. The totals are in: the properties of the suite `run`.
- `csv`: `.csv`. Holds: a row for each finding, with its `bug`. A text that a spreadsheet would
  evaluate gets an apostrophe. The totals are in: the `run_` columns; with no finding, one row holds
  only these.
- `md`: `.md`. Holds: the verdict, 20 bugs, rules, warnings and studies, for a pull request. The
  totals are in: the first table.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fissure._files.tables import csv_text
from fissure._reports.contents import Report, Row
from fissure._reports.page import as_html
from fissure._reports.wording import (
    cell,
    counted,
    facts_of,
    facts_of_bug,
    has_trace,
    left_open,
    others_of,
    rate,
    reply_text,
    shown,
    situation,
    spelled_spaces,
    standing,
    transcript,
)
from fissure._types.errors import InputError
from fissure._types.findings import Bug, Finding
from fissure._types.records import strict_json

_MOST_BUGS, _MOST_FOLDED, _MOST_ROWS, _LONGEST = 20, 5, 30, 300
_QUOTED = re.compile("(`[^`]*`|“[^”]*”)")
_PLAIN = re.compile(r"(?:[^\W_]|[ ,;%()'+=?-]|(?<=[^\W_])_(?=[^\W_])|[.:](?= |$|\d))*")
_SUFFIXES = {
    ".html": "html",
    ".htm": "html",
    ".json": "json",
    ".xml": "junit",
    ".csv": "csv",
    ".md": "md",
    ".markdown": "md",
}
_COLUMNS = (
    *("id", "rule", "severity", "category", "status", "failed", "tried", "mode", "stage"),
    *("operators", "seed_id", "seed_input", "input", "turns", "seed_reply", "reply", "reason"),
    *("evidence", "study", "command", "situation", "bug", "bug_title"),
)
# Under what a spreadsheet's cell holds.
_LONGEST_CELL = 30_000
_LONGEST_IN_JUNIT = 2000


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
    yield from ("", _words(report.outlook)) if report.outlook else ()
    yield from _table([name.replace("_", " ") for name in totals], [[*totals.values()]])
    yield from _bugs(report)
    yield from ("", "## Rules")
    keys = (
        "id",
        "result",
        "severity",
        "provoked",
        "tried",
        "failed",
        "unscored",
        "bugs",
        "checked_by",
    )
    modes = report.rated_modes
    yield from _table(
        ["rule", *(key.replace("_", " ") for key in keys[1:]), *(f"{m} rate" for m in modes)],
        (
            [
                *map(report.in_words(rule).get, keys),
                *(rate(rule["unguided"].get(m)) for m in modes),
            ]
            for rule in report.rules
        ),
    )
    if modes:
        note = "Rates count only the variants that were drawn blind, and have 95% intervals."
        yield from ("", note + report.beside_rates)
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
    if flukes := [finding for finding in result.findings if not finding.counts]:
        yield from ("", "## Failures that did not come again", "", *_briefly(flukes, ""))


def _bugs(report: Report) -> Iterator[str]:
    bugs = report.result.bugs
    yield from ("", "## Bugs") if bugs else ()
    for number, bug in enumerate(bugs[:_MOST_BUGS], 1):
        title, facts = _title(bug.title), f"{facts_of_bug(bug)}; id {bug.id}"
        yield from ("", f"### {number}. {title}", "", _words(facts), "")
        yield from _finding(report, bug.example)
        if others := others_of(bug, report.result):
            yield from (f"- {counted(len(others), 'more finding')}:", *_briefly(others, "  "))
    if more := len(bugs[_MOST_BUGS:]):
        yield from ("", f"Left out: {more:,} more bugs. The JSON and CSV reports hold all.")


def _title(title: str) -> str:
    """What it quotes is a user's or a model's, and is set as code."""
    pieces = _QUOTED.split(title)
    # Two spans that touched would run into one, and let their text out.
    if not all(map(_PLAIN.fullmatch, pieces[::2])) or "" in pieces[2:-1:2]:
        return _code(title)
    return "".join(_code(piece[1:-1]) if at % 2 else piece for at, piece in enumerate(pieces))


def _briefly(findings: Sequence[Finding], indent: str) -> Iterator[str]:
    for finding in findings[:_MOST_FOLDED]:
        facts = _words(facts_of(finding))
        yield f"{indent}- {_words(finding.id)} ({facts}): {_code(spelled_spaces(finding.input))}"
    if more := len(findings[_MOST_FOLDED:]):
        yield f"{indent}- and {more:,} more, in the JSON and CSV reports"


def _finding(report: Report, finding: Finding) -> Iterator[str]:
    said = [spelled_spaces(m.content) for m in finding.case.messages if m.role == "user"]
    before = "Another reply" if finding.study else "Before"
    parts = [
        ("Seed", finding.seed.text if finding.edits else None),
        *[(f"Turn {n}" if said[1:] else "Input", text) for n, text in enumerate(said, 1)][-4:],
        *((_words(label), text) for label, text in situation(finding)),
        *[
            (f"{who.capitalize()}{' (broke the rule)' * offends}", text)
            for who, text, offends in (transcript(finding) if has_trace(finding) else ())
            if who == "tool call" or offends
        ][-_MOST_FOLDED:],
        (before, reply_text(finding.baseline) if finding.baseline else None),
        ("Reply", reply_text(finding.response)),
        ("Why", finding.verdict.reason or None),
        ("Evidence", finding.verdict.evidence or None),
    ]
    yield from (f"- {label}: {_code(text)}" for label, text in parts if text is not None)
    yield f"- Reproduce: {_code(report.command(finding), None)}"


def as_json(report: Report) -> str:
    """What `--json` prints, and more."""
    summary = report.result.summary()
    for record, finding in zip(summary["findings"], report.result.findings, strict=True):
        record.update(
            fields=finding.seed.fields,
            situation=dict(situation(finding)),
            response=finding.response,
            found_edits=finding.found_edits,
            found_at=finding.found_at,
            command=report.command(finding),
        )
    summary.update(
        verdict=report.verdict,
        totals=report.totals,
        about=report.about,
        rule_table=report.rules,
        operators=report.operators,
        slices={"mode": report.modes, **report.slices},
        curve=report.curve,
        bug_curve=report.bug_curve,
        purposes=report.purposes,
        undecided=report.undecided,
    )
    return strict_json(summary, indent=1) + "\n"


def as_csv(report: Report) -> str:
    """A row for each finding, ending in the run's totals. With no finding, one row holds them."""
    totals = {**report.totals, "provoked": cell(dict(report.result.coverage))}
    rows: list[list[object]] = [[*_COLUMNS, *(f"run_{name}" for name in totals)]]
    bugs = {id_: bug for bug in report.result.bugs for id_ in bug.findings}
    for record in [_flat(report, finding) for finding in report.result.findings] or [{}]:
        if bug := bugs.get(record.get("id", "")):
            record.update(bug=bug.id, bug_title=bug.title)
        cells = (record.get(column) for column in _COLUMNS)
        cut = [each[:_LONGEST_CELL] if isinstance(each, str) else each for each in cells]
        rows.append([*cut, *totals.values()])
    return csv_text(rows)


def _flat(report: Report, finding: Finding) -> Row:
    record = finding.summary()
    return {
        **record,
        **record["reproduced"],
        "operators": " + ".join(edit.operator for edit in finding.edits),
        "situation": "; ".join(map(": ".join, situation(finding))),
        "turns": cell(record.get("turns")),
        "reply": reply_text(finding.response),
        "command": report.command(finding),
    }


def as_junit(report: Report) -> str:
    """A suite for each rule, with a test for each bug, or else one for the rule itself.

    A replay has a test for each case that failed, as its suite has.
    """
    root = Element("testsuites", name="fissure", time=str(report.result.seconds))
    own = SubElement(root, "testsuite", name="run")
    properties = SubElement(own, "properties")
    for name, value in report.totals.items():
        SubElement(properties, "property", name=name, value="" if value is None else str(value))
    case = SubElement(own, "testcase", classname="run", name="reached a verdict")
    replay = report.result.studies.get("replay", {})
    if (gaps := left_open(report.result)) or report.verdict == "inconclusive":
        said = " ".join((report.explanation, *gaps[:1], replay.get("renew") or "")).strip()
        SubElement(case, "error", message=shown(said, _LONGEST_IN_JUNIT))
    SubElement(own, "system-out").text = shown("\n".join(report.result.warnings))
    suites = {}
    for rule in report.rules:
        name = shown(rule["id"])
        suites[rule["id"]] = suite = SubElement(root, "testsuite", name=name)
        times = str(report.in_words(rule)["provoked"])
        SubElement(SubElement(suite, "properties"), "property", name="provoked", value=times)
        if not rule["findings"]:
            case = SubElement(suite, "testcase", classname=name, name="no findings")
            if rule["result"] == "never exercised":
                said = f"not tested: {report.result.untested.get(rule['id'], 'never exercised')}"
                SubElement(case, "skipped", message=shown(said, _LONGEST_IN_JUNIT))
            elif why := report.result.not_judged.get(rule["id"]):
                SubElement(case, "error", message=shown(f"not judged. {why}", _LONGEST_IN_JUNIT))
    # What a replay let through must not fail the build that reads this file.
    rows = (row for row in replay.get("rows", ()) if row["status"] in ("known", "minor", "fixed"))
    excuses = {row["id"]: row["detail"] for row in rows}
    is_replay = "replay" in report.result.studies
    for bug in () if is_replay else report.result.bugs:
        _add_finding(suites[bug.rule], report, bug.example, None, bug)
    for finding in (each for each in report.result.findings if is_replay or not each.counts):
        excuse = excuses.get(finding.id) if finding.counts else "not reproduced"
        _add_finding(suites[finding.rule], report, finding, excuse)
    for element in (root, *root):
        counts = {"tests": "testcase", "failures": "failure", "errors": "error"}
        # The schema that CI servers check against has no `skipped` on the root.
        for attribute, tag in (
            counts if element is root else counts | {"skipped": "skipped"}
        ).items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_finding(
    suite: Element, report: Report, finding: Finding, excuse: str | None, bug: Bug | None = None
) -> None:
    name = shown(f"{f'{bug.title}: ' if bug else ''}{finding.id} (seed {finding.seed_id})")
    case = SubElement(suite, "testcase", classname=shown(finding.rule), name=name)
    if excuse:
        SubElement(case, "skipped", message=shown(excuse, _LONGEST_IN_JUNIT))
        return
    record = _flat(report, finding)
    record["status"] = facts_of_bug(bug) if bug else standing(finding)
    keys = ("input", "turns", "reply", "seed_input", "seed_reply", "evidence", "status", "command")
    message = shown(finding.verdict.reason or "The rule failed.", _LONGEST_IN_JUNIT)
    SubElement(case, "failure", type=finding.severity, message=message).text = "\n".join(
        f"{key.replace('_', ' ')}: {shown(record[key], _LONGEST_IN_JUNIT)}"
        for key in ("situation", *keys)
        if record[key]
    ) + (f"\nalso: {', '.join(bug.findings[1:])}" if bug and bug.findings[1:] else "")


_WRITERS: dict[str, Callable[[Report], str]] = {
    "html": as_html,
    "json": as_json,
    "junit": as_junit,
    "csv": as_csv,
    "md": as_markdown,
}
FORMATS = tuple(_WRITERS)


def format_for(path: Path | None) -> str:
    if path is None:
        return "md"
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: the name shows no format. Add --format {'|'.join(FORMATS)}.")
    return _SUFFIXES[path.suffix.lower()]


def render(report: Report, name: str) -> str:
    return _WRITERS[name](report)
