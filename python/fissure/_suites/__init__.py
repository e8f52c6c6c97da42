"""Regression suites: their file, replaying one as a gate, and retesting an earlier run."""

from fissure._suites.replayed import CaseOutcome, Replayed, read_baseline
from fissure._suites.replaying import replay
from fissure._suites.retesting import retest_study
from fissure._suites.suitefile import SuiteCase, Waiver, load_cases, read_suite, write_suite

__all__ = [
    "CaseOutcome",
    "Replayed",
    "SuiteCase",
    "Waiver",
    "load_cases",
    "read_baseline",
    "read_suite",
    "replay",
    "retest_study",
    "write_suite",
]
