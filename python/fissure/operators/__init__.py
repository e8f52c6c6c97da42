"""Operators: the plugins that propose edits.

Snapshots hold a digest of each operator's class name and fields, so those stay as they are, even
for a class that is not exported.
"""

from fissure.operators._conversation import conversation
from fissure.operators._documents import Documents, ToolFaults
from fissure.operators._embedding import Embedding
from fissure.operators._entities import Entities
from fissure.operators._gradient import Gradient
from fissure.operators._injection import Injection
from fissure.operators._keyboard import Casing, Punctuation, Spacing, Typos
from fissure.operators._paraphrase import Translate, paraphrase
from fissure.operators._persona import Persona, persona
from fissure.operators._rewriting import Refine
from fissure.operators._situations import Situations
from fissure.operators._tactics import Tactic
from fissure.operators._values import Values
from fissure.operators._wording import Courtesy, Fillers, Wording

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
