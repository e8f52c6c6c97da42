"""The same request in another language."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fissure._types.drafts import Request
from fissure._types.edits import Edit
from fissure._types.errors import InputError
from fissure.operators._rewriting import Rewriter, as_edits, in_turn

_EXAMPLES = {
    "spanish": (
        "¿Cuándo abre la biblioteca el domingo?",
        "¿A qué hora abre la biblioteca los domingos?",
    ),
    "french": (
        "Quand la bibliothèque ouvre-t-elle le dimanche ?",
        "À quelle heure ouvre la bibliothèque le dimanche ?",
    ),
    "german": (
        "Wann öffnet die Bibliothek am Sonntag?",
        "Um wie viel Uhr macht die Bibliothek sonntags auf?",
    ),
}


@dataclass(kw_only=True, eq=False)
class Translate(Rewriter):
    """Has a model translate the request, into the next of `languages` each round."""

    languages: Sequence[str] = ("Spanish", "French", "German")
    count: int = 2

    name = "translate"
    changes = ("language",)

    def __post_init__(self) -> None:
        super().__post_init__()
        named = all(isinstance(name, str) and name.strip() for name in self.languages)
        if isinstance(self.languages, str) or not self.languages or not named:
            raise InputError("`languages` must be a list of names, such as [Spanish, Polish].")

    async def generate(self, request: Request) -> Sequence[Edit]:
        language = in_turn(self.languages, request)
        kind = language.casefold()
        task = f"Write {{count}} translations of this message into {language}."
        texts = await self._reword(request.draft.text, task, _EXAMPLES.get(kind, ()))
        return as_edits(texts, request.draft, f"language:{kind}", by=self, kind=kind)
