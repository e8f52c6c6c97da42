"""Checks, and the scoring of a reply against rules."""

from fissure.rules._building import as_rules, rule_for
from fissure.rules._scoring import first_stage, score

__all__ = ["as_rules", "first_stage", "rule_for", "score"]
