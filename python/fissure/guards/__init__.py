"""Guards: they keep edits from changing what the seed asks."""

from fissure.guards._meaning import MeaningGuard
from fissure.guards._rewrites import JudgeGuard, NliGuard

__all__ = ["JudgeGuard", "MeaningGuard", "NliGuard"]
