"""A search as a test, and a suite as a test for each case, with the verdicts of `replay`."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from rich.console import Console

import fissure
from fissure._cli.replay import renewal
from fissure._config.bind.importing import importing
from fissure._config.load import load_job
from fissure._reports.example import print_finding
from fissure._reports.summary import print_summary
from fissure._reports.wording import shown
from fissure._run.suites.gate import read_baseline
from fissure._run.suites.outcomes import CaseOutcome
from fissure._run.suites.replaying import renewal_advice, replay
from fissure._run.suites.suitefile import SuiteCase, read_suite
from fissure._search.holding import warnings_on
from fissure._types.errors import FissureError, InputError, require_known
from fissure._types.rules import SEVERITIES
from fissure_pytest import config_for, path_setting, setting

_BUGS_SHOWN = 5


def _printed(write: Callable[[Console], None]) -> str:
    text = io.StringIO()
    write(Console(file=text, width=100, color_system=None, markup=False, emoji=False))
    return "\n".join(line.rstrip() for line in text.getvalue().strip().split("\n"))


def _failure(text: str) -> BaseException:
    """Shown as it stands: a traceback through fissure would say nothing about the app."""
    return pytest.fail.Exception(shown(text), pytrace=False)


@contextmanager
def _failing_on(kind: type[FissureError]) -> Iterator[None]:
    try:
        yield
    except kind as error:
        raise _failure(str(error)) from None


def search(config: str | Path | None = None, **options: Any) -> fissure.Result:
    with _failing_on(InputError):
        return _passed(fissure.run(config, **options))


async def search_async(config: str | Path | None = None, **options: Any) -> fissure.Result:
    with _failing_on(InputError):
        return _passed(await fissure.run_async(config, **options))


def _passed(result: fissure.Result) -> fissure.Result:
    if result.stopped == "interrupted":
        raise KeyboardInterrupt
    rules = sorted({rule for bug in result.bugs for rule in bug.rules})
    if rules:
        headline = f"The search broke {', '.join(rules)}."
    elif result.exit_status:
        headline = "Inconclusive."
    else:
        for warning in warnings_on(result.untested):
            warnings.warn(shown(warning), stacklevel=3)
        return result
    summary = _printed(lambda console: print_summary(console, result, _BUGS_SHOWN))
    raise _failure(f"{headline}\n\n{summary}")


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
            with _failing_on(FissureError):
                self._outcomes |= {outcome.case.id: outcome for outcome in self._replay(cases)}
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
        require_known("There is no severity", fail_on, SEVERITIES)
        kept_at = path_setting(self.config, "baseline")
        baseline = read_baseline(kept_at) if kept_at else None
        self.renewal = renewal(path, self.path, baseline, int(repeats))
        gate: dict[str, Any] = {"baseline": baseline, "renewal": self.renewal, "fail_on": fail_on}
        with importing():
            replayed = replay(load_job(path), cases, repeats=int(repeats), **gate)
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
            raise _failure(f"No verdict. {self._outcome.detail}")

    def runtest(self) -> None:
        outcome = self._outcome
        if outcome.status == "fail":
            findings = [
                _printed(partial(print_finding, number=number, finding=finding))
                for number, finding in enumerate(outcome.findings, 1)
            ]
            raise _failure("\n\n".join([outcome.detail, *findings]))
        if outcome.status == "fixed":
            advice = renewal_advice(self.parent.renewal)
            raise _failure(f"{outcome.detail}\nFirst mend any other case that fails. {advice}")
        if outcome.status != "pass":
            pytest.xfail(shown(outcome.detail))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
