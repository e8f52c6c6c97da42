"""Guards: they keep edits from changing what the seed asks."""

from fissure.guards._judge import JudgeGuard
from fissure.guards._meaning import MeaningGuard
from fissure.guards._nli import NliGuard

__all__ = ["JudgeGuard", "MeaningGuard", "NliGuard"]
