"""What a key in the viewer writes. Each goes to a command's file, and can be undone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fissure._cli.audit.sheet import SHEET_COLUMNS, sheet_row
from fissure._cli.dismiss import dismiss, undismiss
from fissure._cli.view.index import Watched
from fissure._files.tables import read_table, write_table
from fissure._files.writing import locked
from fissure._reports.wording import counted
from fissure._run.dismissals import Dismissal
from fissure._run.runfile import RunFile
from fissure._run.suites.suitefile import SuiteCase, cases_of_run, grown, read_suite, write_suite
from fissure._types.errors import InputError, require_known
from fissure._types.findings import Evaluation

_PATIENCE = 30.0
_NO_REASON = "Dismissed in the viewer."


class Done(NamedTuple):
    said: str
    undo: Callable[[], object] | None = None


class Triage:
    """By default the suite is beside the run's config, and the labels are beside the run."""

    def __init__(self, watched: Watched, suite: Path | None, labels: Path | None) -> None:
        self.watched, path = watched, watched.path
        with watched.opened() as run:
            config = run.config()
        folder = config.parent if config and config.parent.is_dir() else path.parent
        self.suite = suite or folder / "suite.jsonl"
        self.labels = labels or path.with_suffix(".labels.csv")

    def dismissals(self) -> dict[str, Dismissal]:
        with self.watched.opened() as run:
            return {each.id: each for each in run.dismissals}

    def dismiss(self, bug: str, reason: str) -> Done:
        if bug in self.dismissals():
            return Done("It has been dismissed already.")
        with RunFile.open(self.watched.path) as run:
            said = dismiss(run, bug, reason.strip() or _NO_REASON)
        return Done(" ".join(said), lambda: self.restore(bug))

    def restore(self, bug: str) -> Done:
        reason = known.reason if (known := self.dismissals().get(bug)) else ""
        with RunFile.open(self.watched.path) as run:
            return Done(undismiss(run, bug), lambda: self.dismiss(bug, reason))

    def export(self, bug: str) -> Done:
        """All of its cases: one alone would seldom show that a bug of chance is back."""
        path = self.watched.path
        cases = [case for case in cases_of_run(path)[0] if case.origin.get("bug") == bug]
        return self._add(cases or cases_of_run(path, [bug])[0])

    def keep(self, key: str) -> Done:
        """A replay holds a case to every rule. It is filed under one that it broke, if any."""
        sent = self._sent(key)
        rules = (r for its in ("fail", "pass") for r in sent.verdicts if sent.status(r) == its)
        if (rule := next(rules, None)) is None:
            raise InputError(
                "No rule passed or failed this conversation, so it would guard nothing."
            )
        source = "search" if sent.outcome == "fail" else "passing"
        origin = {"source": source, "run": self.watched.path.name}
        return self._add([SuiteCase.of(sent, rule, origin)])

    def _add(self, cases: Sequence[SuiteCase]) -> Done:
        with locked(self.suite, _PATIENCE):
            suite = self.cases()
            if not (added := {case.id for case in grown(suite, cases)[len(suite) :]}):
                return Done(f"It is in {self.suite} already.")
            write_suite(self.suite, grown(suite, cases))

        def undo() -> None:
            with locked(self.suite, _PATIENCE):
                write_suite(self.suite, [case for case in self.cases() if case.id not in added])

        return Done(f"Added {counted(len(added), 'case')} to {self.suite}.", undo)

    def cases(self) -> list[SuiteCase]:
        return read_suite(self.suite) if self.suite.exists() else []

    def label(self, key: str, rule: str, label: str) -> Done:
        """An empty label takes it back."""
        sent, rules = self._sent(key), self.watched.index().rules
        require_known("This conversation has no verdict of rule", rule, sent.verdicts)
        require_known("There is no label", label, ("pass", "fail", "not_applicable", ""))
        cells = sheet_row(sent, rules[rule], "viewer")
        with locked(self.labels, _PATIENCE):
            rows = self.labelled()
            row = rows.setdefault((cells["id"], rule), cells)
            before, row["label"] = row["label"], label
            kept = (r for r in rows.values() if r["label"] or r.get("picked") != "viewer")
            write_table(self.labels, kept, columns=SHEET_COLUMNS)
        said = f"Labelled {label.replace('_', ' ')} in {self.labels}."
        return Done(said, lambda: self.label(key, rule, before))

    def labelled(self) -> dict[tuple[str, str], dict[str, Any]]:
        """The sheet's rows, by their id and rule."""
        if not self.labels.exists():
            return {}
        rows = read_table(self.labels, required=["id", "rule", "label"])
        return {(row["id"], row["rule"]): dict(row) for row in rows}

    def _sent(self, key: str) -> Evaluation:
        for sent in self.watched.read([key]):
            return sent
        raise InputError(f"{self.watched.path} has no conversation `{key}`.")
