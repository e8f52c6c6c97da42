"""Studies: planned experiments that run before the search."""

from fissure.studies._fairness import Fairness

__all__ = ["Fairness"]
