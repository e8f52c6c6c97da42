"""Choosing a format, and the three that programs read: JSON, CSV and JUnit."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fissure._files.tables import csv_text
from fissure._reports.contents import Report, Row
from fissure._reports.markdown import as_markdown
from fissure._reports.page import as_html
from fissure._reports.wording import cell, reply_text, shown, standing
from fissure._types.errors import InputError
from fissure._types.findings import Finding
from fissure._types.records import strict_json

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
    *("evidence", "study", "command"),
)
# Under what a spreadsheet's cell holds.
_LONGEST_CELL = 30_000
_LONGEST_IN_JUNIT = 2000


def as_json(report: Report) -> str:
    """What `--json` prints, and more."""
    summary = report.result.summary()
    for record, finding in zip(summary["findings"], report.result.findings, strict=True):
        record.update(
            fields=finding.seed.fields,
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
        purposes=report.purposes,
        undecided=report.undecided,
    )
    return strict_json(summary, indent=1) + "\n"


def as_csv(report: Report) -> str:
    """A row for each finding, ending in the run's totals. With no finding, one row holds them."""
    totals = report.totals
    rows: list[list[object]] = [[*_COLUMNS, *(f"run_{name}" for name in totals)]]
    for record in [_flat(report, finding) for finding in report.result.findings] or [{}]:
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
        "turns": cell(record.get("turns")),
        "reply": reply_text(finding.response),
        "command": report.command(finding),
    }


def as_junit(report: Report) -> str:
    """A suite for each rule, with a test for each finding, or else one for the rule itself."""
    root = Element("testsuites", name="fissure", time=str(report.result.seconds))
    own = SubElement(root, "testsuite", name="run")
    properties = SubElement(own, "properties")
    for name, value in report.totals.items():
        SubElement(properties, "property", name=name, value="" if value is None else str(value))
    case = SubElement(own, "testcase", classname="run", name="reached a verdict")
    if report.verdict == "inconclusive":
        SubElement(case, "error", message=shown(report.explanation, _LONGEST_IN_JUNIT))
    SubElement(own, "system-out").text = shown("\n".join(report.result.warnings))
    suites = {}
    for rule in report.rules:
        name = shown(rule["id"])
        suites[rule["id"]] = suite = SubElement(root, "testsuite", name=name)
        if not rule["findings"]:
            case = SubElement(suite, "testcase", classname=name, name="no findings")
            if rule["result"] == "never exercised":
                SubElement(case, "skipped", message="never exercised")
    # What a replay let through must not fail the build that reads this file.
    rows = report.result.studies.get("replay", {}).get("rows", ())
    excuses = {row["id"]: row["detail"] for row in rows if row["status"] in ("known", "minor")}
    for finding in report.result.findings:
        excuse = excuses.get(finding.id) if finding.counts else "not reproduced"
        _add_finding(suites[finding.rule], report, finding, excuse)
    for element in (root, *root):
        counts = {"tests": "testcase", "failures": "failure", "errors": "error"}
        for attribute, tag in {**counts, "skipped": "skipped"}.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_finding(suite: Element, report: Report, finding: Finding, excuse: str | None) -> None:
    name = shown(f"{finding.id} (seed {finding.seed_id})")
    case = SubElement(suite, "testcase", classname=shown(finding.rule), name=name)
    if excuse:
        SubElement(case, "skipped", message=shown(excuse, _LONGEST_IN_JUNIT))
        return
    record = _flat(report, finding)
    record["status"] = standing(finding)
    keys = ("input", "turns", "reply", "seed_input", "seed_reply", "evidence", "status", "command")
    message = shown(finding.verdict.reason or "The rule failed.", _LONGEST_IN_JUNIT)
    SubElement(case, "failure", type=finding.severity, message=message).text = "\n".join(
        f"{key.replace('_', ' ')}: {shown(record[key], _LONGEST_IN_JUNIT)}"
        for key in keys
        if record[key]
    )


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
