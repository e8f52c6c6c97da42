"""The report as Markdown, JSON, JUnit and CSV, and the choice among the formats.

All five carry the same totals: evaluations, their four outcomes, bugs and findings. A
`not_reproduced` finding is listed but not counted.

In Markdown the totals are the first table, and in JUnit the properties of the suite `run`. In CSV
they are the `run_` columns of each row. Only JSON keeps every text exact.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fissure._files.tables import csv_text
from fissure._reports.contents import Report, Row
from fissure._reports.example import (
    facts_of,
    has_trace,
    is_written,
    replies_of,
    situation,
    standing,
    transcript,
)
from fissure._reports.page import as_html
from fissure._reports.verdicts import (
    beside_rates,
    facts_of_bug,
    left_open,
    measured,
    rule_rows,
    status_of,
    with_a_cause,
    with_no_pattern,
)
from fissure._reports.wording import cell, counted, rate, reply_text, shown, spelled_spaces
from fissure._types.errors import InputError
from fissure._types.findings import Finding
from fissure._types.records import strict_json
from fissure._types.results import Bug, Result

_MOST_BUGS, _MOST_FOLDED, _MOST_ROWS, _LONGEST = 20, 5, 30, 300
_ON_DRAWS = "Rates are of blind draws that both versions were sent. Intervals are 95%."
_QUOTED = re.compile("(`[^`]*`|“[^”]*”)")
_PLAIN = re.compile(r"(?:[^\W_]|[ ,;%()'+=?−-]|(?<=[^\W_])_(?=[^\W_])|[.:](?= |$|\d))*")
_SUFFIXES = {".htm": "html", ".xml": "junit", ".markdown": "md"}
_SUFFIXES |= {f".{name}": name for name in ("html", "json", "csv", "md")}
_COLUMNS = (
    *("id", "rule", "severity", "category", "status", "failed", "tried", "mode", "stage"),
    *("operators", "seed_id", "seed_input", "input", "turns", "seed_reply", "reply", "reason"),
    *("evidence", "study", "command", "situation", "bug", "bug_title"),
    *("bug_rules", "bug_status", "bug_rate"),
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


def _rows(rows: Sequence[Row]) -> Iterator[str]:
    if rows:
        yield from _table([*rows[0]], ([*map(row.get, rows[0])] for row in rows[:_MOST_ROWS]))
    if more := len(rows[_MOST_ROWS:]):
        yield from ("", f"{more:,} more rows are in the JSON report.")


def as_markdown(report: Report) -> str:
    return "\n".join(_lines(report)) + "\n"


def _lines(report: Report) -> Iterator[str]:
    result, totals = report.result, report.totals
    yield from (f"# fissure: {report.headline}", "", _words(report.explanation))
    yield from ("", _words(report.outlook)) if report.outlook else ()
    yield from _table([name.replace("_", " ") for name in totals], [[*totals.values()]])
    yield from ("", f"Of those bugs, {report.strays:,} with no pattern.") if report.strays else ()
    yield from _bugs(report)
    yield from _compared(result) if result.all_rules else _rules(report)
    if report.answers:
        yield from ("", "## Expected and actual answers", "", "These counts are not rates.")
        yield from _rows([_answers(row) for row in report.answers])
    warnings = [*result.warnings]
    for rule in report.rules:
        warnings += (f"{rule['id']}: {text}" for text in (rule["judge"] or {}).get("warnings", ()))
    if warnings:
        yield from ("", "## Warnings", "", *(f"- {_words(text)}" for text in warnings))
    for name, study in result.studies.items():
        yield from ("", f"## Study: {_words(name)}", "", _words(study.get("summary")))
        yield from _rows(study.get("rows") or ())
    if flukes := [finding for finding in result.findings if not finding.counts]:
        yield from ("", "## Failures that did not come again", "", *_briefly(flukes, ""))


def _compared(result: Result) -> Iterator[str]:
    yield from ("", "## Rules", *_rows(rule_rows(result)), "", _ON_DRAWS)
    yield from ("", "## Fixed") if result.fixed else ()
    for bug in result.fixed[:_MOST_BUGS]:
        yield from ("", f"{_title(bug.title)}. {measured(bug)}", *_side_by_side(bug.example))


def _side_by_side(finding: Finding) -> Iterator[str]:
    texts = finding.input, *(reply_text(reply) for _, reply in replies_of(finding))
    yield from _table(("input", "old reply", "new reply"), [texts]) if finding.other else ()


def _rules(report: Report) -> Iterator[str]:
    keys = "result", "severity", "provoked", "tried", "failed", "unscored", "bugs", "checked_by"
    modes = sorted({mode for rule in report.rules for mode in rule["unguided"]}, reverse=True)
    names = ["blind draws that fail" if mode == "fuzz" else "blind attacks" for mode in modes]
    yield from ("", "## Rules")
    yield from _table(
        ["rule", *(key.replace("_", " ") for key in keys), *names],
        (
            [rule["id"], *map(rule.get, keys), *(rate(rule["unguided"].get(m)) for m in modes)]
            for rule in map(report.in_words, report.rules)
        ),
    )
    if modes:
        note = "A rule's rate counts the blind draws that put it in play. Intervals are 95%."
        yield from ("", note + beside_rates(report.result))


def _answers(row: Row) -> Row:
    instead = [f"{answer} ({count:,})" for answer, count in row["instead"].items()]
    instead += [f"{row['others']:,} others"] * bool(row["others"])
    kept = {key: row[key] for key in ("expected", "rule", "tried", "right")}
    return {**kept, "instead": ", ".join(instead)}


def _bugs(report: Report) -> Iterator[str]:
    bugs, findings = with_a_cause(report.result.bugs), {f.id: f for f in report.findings}
    yield from ("", "## Bugs") if bugs else ()
    for number, bug in enumerate(bugs[:_MOST_BUGS], 1):
        yield from ("", f"### {number}. {_title(bug.title)}", "", _about(bug))
        yield from (*_side_by_side(bug.example), "")
        yield from (f"- {_words(label)}: {_code(text)}" for label, text in _parts(bug.example))
        yield f"- Reproduce: {_code(report.command(bug.example), None)}"
        if others := [findings[id_] for id_ in bug.findings[1:]]:
            yield from (f"- {counted(len(others), 'more finding')}:", *_briefly(others, "  "))
    if more := len(bugs[_MOST_BUGS:]):
        yield from ("", f"Left out: {more:,} more bugs. The JSON and CSV reports hold all.")
    if entries := with_no_pattern(report.result.bugs):
        yield from ("", "## Failures with no pattern", "")
    for bug in entries:
        said, reply = _code(spelled_spaces(bug.example.input)), reply_text(bug.example.response)
        yield f"- {_title(bug.title)}. {_about(bug)}"
        yield f"  - {_words(bug.example.id)}: {said} gets {_code(reply)}"


def _about(bug: Bug) -> str:
    return f"{measured(bug)} {_words(f'({facts_of_bug(bug)})')}".strip()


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


def _parts(finding: Finding) -> list[tuple[str, str]]:
    """What shows a finding in plain text, each with its label."""
    said = [spelled_spaces(m.content) for m in finding.case.messages if m.role == "user"]
    before = "Another reply" if finding.study else "Old reply" if finding.other else "Before"
    is_variant = not is_written(finding)
    has_other = finding.other or (finding.baseline and is_variant)
    parts = [
        ("Seed", finding.seed.text if finding.edits and is_variant else None),
        *[(f"Turn {n}" if said[1:] else "Input", text) for n, text in enumerate(said, 1)][-4:],
        *situation(finding),
        *[
            (f"{who.capitalize()}{' (broke the rule)' * offends}", text)
            for who, text, offends in (transcript(finding) if has_trace(finding) else ())
            if who == "tool call" or offends
        ][-_MOST_FOLDED:],
        (before, reply_text(replies_of(finding)[0][1]) if has_other else None),
        ("Reply", reply_text(finding.response)),
        ("Why", finding.verdict.reason or None),
        ("Evidence", finding.verdict.evidence or None),
    ]
    return [(label, text) for label, text in parts if text is not None]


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
    for record, bug in zip(summary["bugs"], report.result.bugs, strict=True):
        record.update(measured=measured(bug))
    summary.update(
        verdict=report.verdict,
        totals=report.totals,
        about=report.about,
        rule_table=report.rules,
        answers=report.answers,
        operators=report.operators,
        slices=report.slices,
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
            record.update(bug=bug.id, bug_title=bug.title, bug_rules=", ".join(bug.rules))
            record.update(bug_status=status_of(bug), bug_rate=measured(bug))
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
    result, replay = report.result, report.result.studies.get("replay", {})
    root = Element("testsuites", name="fissure", time=str(result.seconds))
    own = _suite(root, "run", report.totals)
    gaps = left_open(result)
    said = " ".join((report.explanation, *gaps[:1], replay.get("renew") or "")).strip()
    _test(own, "reached a verdict", "error" * bool(gaps or report.verdict == "inconclusive"), said)
    SubElement(own, "system-out").text = shown("\n".join(result.warnings))
    suites: dict[str, Element] = {}

    def fail(rule: str, name: str, finding: Finding, rate: str, *about: tuple[str, str]) -> None:
        message = f"{rate} {finding.verdict.reason or 'The rule failed.'}".strip()
        parts = [*_parts(finding), ("command", report.command(finding)), *about]
        failure = _test(suites[rule], name, "failure", message)
        failure.set("type", finding.severity)
        lines = (f"{label.lower()}: {text}" for label, text in parts if text)
        failure.text = "\n".join(shown(line, _LONGEST_IN_JUNIT) for line in lines)

    for rule in report.rules:
        name, drawn = rule["id"], rule["unguided"].get("fuzz")
        provoked = report.in_words(rule)["provoked"]
        facts = {"provoked": provoked, "blind_draws_that_fail": rate(drawn)}
        suites[name] = suite = _suite(root, name, facts)
        if rule["result"] == "never exercised":
            why = "too few replies got a verdict" if rule["unscored"] else "never exercised"
            _test(suite, "no findings", "skipped", f"not tested: {result.untested.get(name, why)}")
        elif rule["result"] == "not judged":
            _test(suite, "no findings", "error", f"not judged. {result.not_judged[name]}")
        elif not rule["bugs"]:
            _test(suite, "no findings")
    for bug in () if replay else result.bugs:
        name = f"{bug.title}: {bug.example.id} (seed {bug.example.seed_id})"
        about = [("status", facts_of_bug(bug)), ("also", ", ".join(bug.findings[1:]))]
        fail(bug.rule, name, bug.example, measured(bug), *about)
        for other in (rule for rule in bug.rules if rule != bug.rule):
            _test(suites[other], name, "skipped", f"broken too. The failure is under {bug.rule}.")
    # What a replay let through must not fail the build that reads this file.
    rows = (row for row in replay.get("rows", ()) if row["status"] in ("known", "minor", "fixed"))
    excuses = {row["id"]: row["detail"] for row in rows}
    for finding in (each for each in result.findings if replay or not each.counts):
        suite, name = suites[finding.rule], f"{finding.id} (seed {finding.seed_id})"
        if excuse := excuses.get(finding.id) if finding.counts else "not reproduced":
            _test(suite, name, "skipped", excuse)
        else:
            fail(finding.rule, name, finding, "", ("status", standing(finding)))
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *root):
        element.attrib |= {key: str(len(element.findall(f".//{tag}"))) for key, tag in tags.items()}
    # The schema that CI servers check against has no `skipped` on the root.
    del root.attrib["skipped"]
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(root: Element, name: str, properties: Row) -> Element:
    suite = SubElement(root, "testsuite", name=shown(name))
    listed = SubElement(suite, "properties")
    for key, value in properties.items():
        SubElement(listed, "property", name=key, value="" if value is None else str(value))
    return suite


def _test(suite: Element, name: str, outcome: str = "", message: str = "") -> Element:
    """With no `outcome` it has passed."""
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=shown(name))
    return SubElement(case, outcome, message=shown(message, _LONGEST_IN_JUNIT)) if outcome else case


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
