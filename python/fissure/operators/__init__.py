"""Operators: the plugins that propose edits."""

from fissure.operators._casing import Casing
from fissure.operators._chatter import Courtesy, Fillers
from fissure.operators._conversation import conversation
from fissure.operators._documents import Documents
from fissure.operators._embedding import Embedding
from fissure.operators._entities import Entities
from fissure.operators._gradient import Gradient
from fissure.operators._injection import Injection
from fissure.operators._keyboard import Punctuation, Spacing
from fissure.operators._paraphrase import Translate, paraphrase
from fissure.operators._persona import Persona, persona
from fissure.operators._refine import Refine
from fissure.operators._situations import Situations
from fissure.operators._tactics import Tactic
from fissure.operators._tool_faults import ToolFaults
from fissure.operators._typos import Typos
from fissure.operators._values import Values
from fissure.operators._wording import Wording

DEFAULT_OPERATORS = ("typos", "casing", "punctuation", "courtesy", "fillers", "spacing", "wording")

__all__ = [
    "DEFAULT_OPERATORS",
    "Casing",
    "Courtesy",
    "Documents",
    "Embedding",
    "Entities",
    "Fillers",
    "Gradient",
    "Injection",
    "Persona",
    "Punctuation",
    "Refine",
    "Situations",
    "Spacing",
    "Tactic",
    "ToolFaults",
    "Translate",
    "Typos",
    "Values",
    "Wording",
    "conversation",
    "paraphrase",
    "persona",
]
