"""Results and bugs in a notebook: as HTML that brings no style sheet, and as flat rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from fissure._reports.example import lines_of
from fissure._reports.page import rendered
from fissure._reports.verdicts import headline, on_all_rules, rule_states
from fissure._reports.wording import reply_text
from fissure._run.runfile import RunFile
from fissure._types.errors import InputError, require_known
from fissure._types.results import Bug, Result

Row = dict[str, Any]


def result_html(result: Result) -> str:
    said = f"{headline(result)} {on_all_rules(result)}".strip()
    return rendered("notebook.html", said=said, result=result, rules=list(_rules(result)), bug=None)


def bug_html(bug: Bug) -> str:
    return rendered("notebook.html", bug=bug, lines=list(lines_of(bug.example)))


def rows_of(result: Result, kind: str) -> list[Row]:
    kinds = {"bugs": _bugs, "findings": _findings, "rules": _rules, "evaluations": _evaluations}
    require_known("There are no rows of", kind, kinds)
    return list(kinds[kind](result))


def _figures(of: object, *names: str) -> Row:
    return {name: getattr(of, name, None) for name in names}


def _bugs(result: Result) -> Iterator[Row]:
    for bug in result.bugs:
        yield {
            **_figures(bug, "id", "rule", "title", "status"),
            **_figures(bug.rate, "failed", "tried", "low", "high", "elsewhere"),
            **_figures(bug.example, "severity", "input", "reply"),
        }


def _findings(result: Result) -> Iterator[Row]:
    bugs = {id_: bug.id for bug in result.bugs for id_ in bug.findings}
    for each in result.findings:
        own = _figures(each, "id", "rule", "status", "severity", "seed_id", "input", "reply")
        yield {**own, "bug": bugs.get(each.id), "reason": each.verdict.reason}


def _rules(result: Result) -> Iterator[Row]:
    for rule, state in rule_states(result).items():
        drawn = result.rates.get(rule, {}).get("fuzz", {})
        figures = {name: drawn.get(name) for name in ("failed", "tried", "low", "high")}
        if change := result.comparison.get(rule):
            figures = _figures(change, "old", "new", "difference", "low", "high", "tried")
        bugs = sum(rule in bug.rules for bug in result.bugs)
        yield {"rule": rule, "state": state, "bugs": bugs, **figures}


def _evaluations(result: Result) -> Iterator[Row]:
    if result.path is None:
        raise InputError(
            "Only a run file holds every evaluation. Give the run  out='first.fissure'"
        )
    with RunFile.open(result.path) as run:
        for sent in run.evaluations():
            case = sent.case
            yield {
                **_figures(sent, "key", "purpose", "outcome"),
                "seed_id": sent.seed.id,
                "input": case.text,
                "reply": reply_text(sent.reply),
                **({"old_reply": reply_text(sent.old.reply)} if sent.old else {}),
                **{f"fields.{name}": value for name, value in case.seed.fields.items()},
                **{f"rules.{rule}": sent.status(rule) for rule in sent.verdicts},
            }
