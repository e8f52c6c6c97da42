"""Guards: they keep edits from changing what the seed asks."""

from fissure.guards._meaning import MeaningGuard

__all__ = ["MeaningGuard"]
