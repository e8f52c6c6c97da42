"""The same request from another kind of customer: from templates, or by a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from fissure._types.drafts import CostlyOperator, Draft, Operator, Request, Word
from fissure._types.edits import Edit
from fissure._types.endpoints import Model
from fissure._types.errors import InputError, suggest
from fissure.operators._rewriting import Rewriter, as_edits, in_turn
from fissure.operators._voices import PERSONAS, Persona


def persona(
    model: Model | None = None,
    *,
    personas: Sequence[str | Persona] = tuple(PERSONAS),
    count: int = 4,
    temperature: float | None = 0.8,
) -> Operator | CostlyOperator:
    """Speaks as one of `personas`: by `model`, `count` ways to a call, or from templates."""
    if isinstance(personas, str) or not personas:
        raise InputError(f"`personas` must be a list of at least one, such as {list(PERSONAS)}.")
    voices = tuple(_resolved(given) for given in personas)
    names = [voice.name for voice in voices]
    for voice in voices:
        if names.count(voice.name) > 1:
            raise InputError(f"Two personas are named `{voice.name}`. Rename one.")
        if model is not None and not voice.description:
            raise InputError(f"persona `{voice.name}`: a model needs its `description`.")
        if model is None and not (voice.openings or voice.closings or voice.words):
            raise InputError(
                f"persona `{voice.name}`: give it `openings`, `closings` or `words`, "
                "or give the operator a `model`."
            )
    if model is None:
        return TemplatePersona(voices)
    return ModelPersona(model=model, personas=voices, count=count, temperature=temperature)


def _resolved(given: str | Persona) -> Persona:
    if isinstance(given, Persona):
        return given
    if not isinstance(given, str):
        raise InputError(f"A persona is a name or a fissure.operators.Persona, not {given!r}.")
    if given not in PERSONAS:
        raise InputError(
            f"No persona `{given}`. {suggest(given, PERSONAS)}\n"
            "Write your own as  {name: teenager, description: a bored teenager}"
        )
    return PERSONAS[given]


@dataclass(frozen=True, eq=False)
class TemplatePersona:
    """Adds a persona's opening or closing, or puts one of its words for the user's."""

    personas: Sequence[Persona]

    name = "persona"
    limit = 2

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        voice = rng.choice(self.personas)
        # The built-in phrases are English, and nobody would put them around another script.
        if voice is PERSONAS.get(voice.name) and not any(w.text.isascii() for w in draft.words):
            return None
        end = len(draft.text)
        own_words = [w for w in draft.editable_words() if w.text.casefold() in voice.words]
        choices = [(0, 0, f"{phrase} ") for phrase in voice.openings]
        choices += [(end, end, f" {phrase}") for phrase in voice.closings]
        choices += [_swap(word, voice) for word in own_words[:50]]
        if not choices:
            return None
        start, stop, text = rng.choice(choices)
        detail = f"word:{draft.text[start:stop]}" if stop > start else f"text:{text.strip()}"
        features = (f"persona:{voice.name}", detail.strip().casefold())
        return draft.replace(start, stop, text, by=self, kind=voice.name, features=features)


def _swap(word: Word, voice: Persona) -> tuple[int, int, str]:
    new = voice.words[word.text.casefold()]
    if not new:
        return word.start, word.end + word.draft.text.startswith(" ", word.end), ""
    return word.start, word.end, new[0].upper() + new[1:] if word.text[0].isupper() else new


@dataclass(kw_only=True, eq=False)
class ModelPersona(Rewriter):
    """Has a model rewrite the request as another persona each round."""

    personas: Sequence[Persona]

    name = "persona"

    async def generate(self, request: Request) -> Sequence[Edit]:
        voice = in_turn(self.personas, request)
        task = (
            f"Write {{count}} versions of this message as written by {voice.description}. "
            "Ask for the same thing."
        )
        texts = await self._reword(request.draft.text, task, voice.examples)
        return as_edits(texts, request.draft, f"persona:{voice.name}", by=self, kind=voice.name)
