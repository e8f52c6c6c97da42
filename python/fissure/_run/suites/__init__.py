"""Regression suites: their file, replaying one as a gate, and retesting an earlier run."""
