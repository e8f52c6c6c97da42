"""Studies: planned experiments that run before the search."""

from fissure._types.job import Lab, Study, Trial
from fissure.studies._fairness import Fairness
from fissure.studies._long_use import LongUse
from fissure.studies._variance import Variance

__all__ = ["Fairness", "Lab", "LongUse", "Study", "Trial", "Variance"]
