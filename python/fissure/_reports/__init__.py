"""Presenting a run."""
