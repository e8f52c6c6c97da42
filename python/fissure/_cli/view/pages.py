"""What each page of the viewer shows. The templates and the words are the report's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from fissure._cli.audit.sheet import row_id
from fissure._cli.view.index import STATUSES
from fissure._cli.view.triage import Triage
from fissure._reports.diff import differences
from fissure._reports.example import lines_of
from fissure._reports.page import card, rendered
from fissure._types.conditions import tests_in
from fissure._types.edits import fingerprint
from fissure._types.errors import InputError, require_known
from fissure._types.findings import Evaluation, Finding
from fissure._types.results import Bug
from fissure._types.rules import Verdict

PAGES = ("run", "rule", "bug", "conversation", "map", "diff")
_A_PAGE, _MOST_BUGS = 25, 100
_Context = dict[str, Any]


def _shown(sent: Evaluation, rule: str) -> Finding:
    """Any conversation in the form that the report's parts take."""
    broken = (each for each in sent.verdicts.values() if each.status == "fail")
    verdict = sent.verdicts.get(rule) or next(broken, Verdict(status="pass"))
    return Finding(sent.key, rule, sent.seed, sent.edits, sent.reply, verdict)


class Page:
    """One request. Each page is a method, which gives its template what it needs."""

    def __init__(self, runs: Sequence[Triage], query: Mapping[str, str]) -> None:
        self._runs, self._query = runs, query
        self._number = self._place("run", len(runs), len(runs) - 1)
        self._watched, self._triage = runs[self._number].watched, runs[self._number]
        self._index, self._rule = self._watched.index(), query.get("rule", "")
        self._result = self._index.report.result

    def _place(self, name: str, count: int, default: int = 0) -> int:
        text = self._query.get(name, str(default))
        if not (text.isdecimal() and len(text) < 10 and int(text) < max(count, 1)):
            raise InputError(f"There is no {name} {text}.")
        return int(text)

    def html(self, name: str, version: str) -> str:
        return rendered(
            f"view_{name}.html",
            report=self._index.report,
            result=self._result,
            about=self._index.report.about,
            runs=[each.watched.path.name for each in self._runs],
            number=self._number,
            page=name,
            version=version,
            rule=self._rule,
            has_map=len(self._index.facts) > 1,
            to=self._link,
            **getattr(self, f"_{name}_page")(),
        )

    def _link(self, page: str, /, **query: object) -> str:
        given = {key: v for key, v in {"run": self._number, **query}.items() if v not in ("", None)}
        return f"/{page}?{urlencode(given, errors='replace')}"

    def _bugs(self, bugs: Sequence[Bug]) -> _Context:
        kept = {case.id for case in self._triage.cases()}
        return {"bugs": bugs[:_MOST_BUGS], "more_bugs": len(bugs[_MOST_BUGS:]), "in_suite": kept}

    def _run_page(self) -> _Context:
        dismissals = self._triage.dismissals()
        bugs, gone = self._index.bugs, self._result.dismissed.keys()
        own = (each for each in dismissals.values() if gone & each.findings or each.id in bugs)
        dismissed = [(each, bugs.get(each.id)) for each in own]
        return {**self._bugs(self._result.bugs), "dismissed": dismissed}

    def _rule_page(self) -> _Context:
        """A crash and a study's finding have a rule that no conversation has a verdict of."""
        index, query = self._index, self._query
        rows = {row["id"]: row for row in index.report.rules}
        require_known("There is no rule", self._rule, ("", *rows))
        column = self._rule if self._rule in index.rules else ""
        within = {
            query[axis]: self._place(f"{axis}_bin", len(index.facts[query[axis]].bins))
            for axis in "xy"
            if query.get(axis) in index.facts
        }
        found = {status: index.rows(column, status, within) for status in STATUSES}
        status = query.get("status") or next((s for s in STATUSES if len(found[s])), "pass")
        require_known("There is no status", status, STATUSES)
        bugs = [bug for bug in self._result.bugs if self._rule in bug.rules and not within]
        return {
            **self._bugs(bugs),
            **self._listed(found[status], column),
            "row": rows.get(self._rule),
            "status": status,
            "counts": {status: len(own) for status, own in found.items()},
            "within": [(name, index.facts[name].bins[at]) for name, at in within.items()],
        }

    def _listed(self, rows: Any, rule: str) -> _Context:
        pages = -(-len(rows) // _A_PAGE)
        page = self._place("page", pages)
        keys = (self._index.keys[row] for row in rows[page * _A_PAGE :][:_A_PAGE])
        sent = [(each, _shown(each, rule)) for each in self._watched.read(keys)]
        kept = {key: value for key, value in self._query.items() if key not in ("page", "token")}
        return {"sent": sent, "at": page, "pages": pages, "query": kept}

    def _bug_page(self) -> _Context:
        index, id_ = self._index, self._query.get("id", "")
        standing = {bug.id: bug for bug in self._result.bugs}
        if not (bug := standing.get(id_) or index.bugs.get(id_)):
            raise InputError(
                "That bug is no longer listed. A run that is going revises its causes."
            )
        findings = (each for each in self._result.findings if each.id in bug.findings[1:_A_PAGE])
        varying = index.varying.get(bug.rule, ())
        facts = [name for name in tests_in(bug.cause.where) if name in varying]
        return {
            **self._bugs([bug]),
            **self._listed(index.of_bug.get(id_, ()), bug.rule),
            "is_dismissed": id_ not in standing,
            "cards": [card(index.report, f, f is bug.example) for f in (bug.example, *findings)],
            "axes": dict(zip("xy", facts, strict=False)),
        }

    def _conversation_page(self) -> _Context:
        if not (found := self._watched.read([self._query.get("key", "")])):
            raise InputError("This run has no such conversation.")
        sent, name = found[0], self._watched.path.name
        sides = [(name, sent)]
        if sent.old:
            sides = [("The old version", sent.old), ("The new version", sent)]
        for other in (each.watched for each in self._runs if each.watched is not self._watched):
            key = other.index().by_case.get(fingerprint(sent.case), "")
            sides[:0] = ((other.path.name, each) for each in other.read([key]))
        labels, id_ = self._triage.labelled(), row_id(sent)
        return {
            "sent": sent,
            "lines": [line for line in lines_of(_shown(sent, "")) if line.changed],
            "sides": [(title, each, _shown(each, "")) for title, each in sides],
            "rules": self._index.rules,
            "labels": {rule: row["label"] for (its, rule), row in labels.items() if its == id_},
        }

    def _map_page(self) -> _Context:
        index, facts = self._index, list(self._index.facts)
        rule = self._rule if self._rule in index.rules else ""
        if not facts[1:]:
            raise InputError("A map needs two things that vary, and this run has none so far.")
        # A rule's condition may fix a fact, which would then leave most of the map empty.
        facts.sort(key=lambda name: name not in index.varying[rule])
        across = self._query.get("x") or facts[0]
        down = self._query.get("y") or next(name for name in facts if name != across)
        for name in (across, down):
            require_known("There is no fact", name, facts)
        return {
            "facts": index.facts,
            "rules": index.rules,
            "x": across,
            "y": down,
            "cells": index.cells(rule, across, down),
        }

    def _diff_page(self) -> _Context:
        old = self._place("old", len(self._runs))
        before = self._runs[old].watched.index().report
        return {"old": old, "before": before, "figures": differences(before.result, self._result)}
