"""A suite file as tests: one for each case, with the verdicts of `fissure replay`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from fissure._cli.replay import renewal
from fissure._config.bind.importing import importing
from fissure._config.load import load_job
from fissure._reports.example import print_finding
from fissure._reports.wording import shown
from fissure._run.suites.gate import read_baseline
from fissure._run.suites.outcomes import CaseOutcome
from fissure._run.suites.replaying import renewal_advice, replay
from fissure._run.suites.suitefile import SuiteCase, read_suite
from fissure._types.errors import FissureError, InputError, suggest
from fissure._types.rules import SEVERITIES
from fissure_pytest._searching import failure, printed
from fissure_pytest._settings import config_for, path_setting, setting


class Suite(pytest.File):
    def collect(self) -> Iterator[SuiteItem]:
        self._outcomes: dict[str, CaseOutcome] = {}
        self._replayed = False
        self._notes: list[str] = []
        self.renewal = ""
        try:
            cases = read_suite(self.path)
        except InputError as error:
            raise self.CollectError(shown(str(error))) from None
        for case in cases:
            yield SuiteItem.from_parent(self, name=shown(f"{case.rule}[{case.id}]"), case=case)

    def outcome_of(self, case: SuiteCase) -> CaseOutcome:
        """The selected cases are replayed together, to share the app's concurrency and budget.

        A case that is run again is sent again. So is each alone under pytest-xdist, where a worker
        cannot know which of them it will be given.
        """
        if case.id not in self._outcomes:
            cases = [case]
            if not self._replayed and not hasattr(self.config, "workerinput"):
                items = (item for item in self.session.items if isinstance(item, SuiteItem))
                cases = [item.case for item in items if item.parent is self]
            try:
                self._outcomes |= {outcome.case.id: outcome for outcome in self._replay(cases)}
            except FissureError as error:
                raise failure(str(error)) from None
            self._replayed = True
        return self._outcomes.pop(case.id)

    def teardown(self) -> None:
        notes, self._notes = self._notes, []
        for note in dict.fromkeys(notes):
            self.warn(pytest.PytestWarning(shown(note)))

    def _replay(self, cases: list[SuiteCase]) -> list[CaseOutcome]:
        if (path := config_for(self.path, self.config)) is None:
            raise InputError(f"{self.path}: no fissure.yaml is near it. Pass --fissure-config.")
        repeats = str(setting(self.config, "repeats") or 1)
        if not repeats.isdecimal():
            raise InputError(f"--fissure-repeats is a whole number, not `{repeats}`.")
        fail_on: Any = setting(self.config, "fail_on") or "low"
        if fail_on not in SEVERITIES:
            raise InputError(f"There is no severity `{fail_on}`. {suggest(fail_on, SEVERITIES)}")
        kept_at = path_setting(self.config, "baseline")
        baseline = read_baseline(kept_at) if kept_at else None
        self.renewal = renewal(path, self.path, baseline, int(repeats))
        with importing():
            replayed = replay(
                load_job(path),
                cases,
                repeats=int(repeats),
                baseline=baseline,
                renewal=self.renewal,
                fail_on=fail_on,
            )
        if replayed.result.stopped == "interrupted":
            raise KeyboardInterrupt
        stop = [] if replayed.result.stopped == "complete" else [replayed.result.reason]
        self._notes += (*replayed.result.warnings, *stop)
        return list(replayed.outcomes)


class SuiteItem(pytest.Item):
    parent: Suite

    def __init__(self, *, case: SuiteCase, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.case = case
        self.add_marker("fissure")

    def setup(self) -> None:
        """A failure here is an error to pytest, which is what a case with no verdict is."""
        self._outcome = self.parent.outcome_of(self.case)
        if self._outcome.status == "no_verdict":
            raise failure(f"No verdict. {self._outcome.detail}")

    def runtest(self) -> None:
        outcome = self._outcome
        if outcome.status == "fail":
            findings = [
                printed(partial(print_finding, number=number, finding=finding))
                for number, finding in enumerate(outcome.findings, 1)
            ]
            raise failure("\n\n".join([outcome.detail, *findings]))
        if outcome.status == "fixed":
            advice = renewal_advice(self.parent.renewal)
            raise failure(f"{outcome.detail}\nFirst mend any other case that fails. {advice}")
        if outcome.status != "pass":
            pytest.xfail(shown(outcome.detail))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
