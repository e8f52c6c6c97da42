"""Regression suites: their file, replaying one as a gate, and retesting an earlier run."""

from fissure._run.suites.baseline import read_baseline
from fissure._run.suites.replayed import CaseOutcome
from fissure._run.suites.replaying import replay
from fissure._run.suites.suitefile import SuiteCase, load_cases, read_suite

__all__ = ["CaseOutcome", "SuiteCase", "load_cases", "read_baseline", "read_suite", "replay"]
