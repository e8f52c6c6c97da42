"""Operators: the plugins that propose edits."""

from fissure.operators._casing import Casing
from fissure.operators._courtesy import Courtesy
from fissure.operators._fillers import Fillers
from fissure.operators._punctuation import Punctuation
from fissure.operators._spacing import Spacing
from fissure.operators._typos import Typos
from fissure.operators._wording import Wording

DEFAULT_OPERATORS = ("typos", "casing", "punctuation", "courtesy", "fillers", "spacing", "wording")

__all__ = [
    "DEFAULT_OPERATORS",
    "Casing",
    "Courtesy",
    "Fillers",
    "Punctuation",
    "Spacing",
    "Typos",
    "Wording",
]
