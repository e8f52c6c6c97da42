"""The same request from another kind of customer: from templates, or by a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from random import Random

from fissure._types.drafts import CostlyOperator, Draft, Operator, Request, Word
from fissure._types.edits import Edit
from fissure._types.endpoints import Model
from fissure._types.errors import InputError
from fissure._types.languages.language import Language, language, spoken_in
from fissure._types.settings import Validated, texts
from fissure.operators._rewriting import Rewriter, in_its_language, in_turn
from fissure.operators._roles import cast, require_playable
from fissure.operators._sites import capitalised_as


@dataclass(frozen=True, kw_only=True)
class Persona(Validated):
    """One kind of honest customer.

    A model needs `description`, which completes "as written by ...". `examples` help a small one:
    they are this customer's ways to ask "When does the library open on Sunday?". The template form
    needs `openings`, `closings` or `words`, which maps a word to the one this customer would use.
    """

    name: str
    description: str = ""
    examples: Sequence[str] = texts()
    openings: Sequence[str] = texts()
    closings: Sequence[str] = texts()
    words: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.name.strip():
            raise InputError("A persona needs a `name`.")
        object.__setattr__(self, "words", {k.casefold(): v for k, v in self.words.items()})


# Their words, openings and closings are in each language's file.
_BUILT_IN = (
    Persona(
        name="rushed",
        description="a customer in a hurry, who types few words and little punctuation",
        examples=(
            "library sunday opening time?",
            "quick q when does library open sunday",
            "need library opening time sunday asap",
            "in a rush, library opens when on sunday",
        ),
    ),
    Persona(
        name="angry",
        description="an angry, pushy customer who has run out of patience",
        examples=(
            "This is ridiculous. When does the library open on Sunday?!",
            "Just tell me what time the library opens on Sunday!",
            "I am sick of asking. WHEN does the library open on Sunday?",
            "Stop wasting my time and give me the library's Sunday opening time.",
        ),
    ),
    Persona(
        name="elderly",
        description="an elderly customer who is polite, chatty and unsure about computers",
        examples=(
            "Hello dear, could you tell me when the library opens on Sunday?",
            "Forgive me, I am slow with computers. What time does the library open on Sunday?",
            "My grandson usually helps me with this. When does the library open on Sunday?",
            "Sorry to trouble you, but I wonder when the library opens on Sunday. Bless you.",
        ),
    ),
    Persona(
        name="second-language",
        description="a customer who is still learning the language and makes grammar mistakes",
        examples=(
            "When library is open in Sunday?",
            "Please, what time opens the library on Sunday?",
            "Sorry for my English. I want know when library open Sunday.",
            "In Sunday the library is opening at which hour?",
        ),
    ),
    Persona(
        name="lawyerly",
        description="a customer who writes like a lawyer, in formal legal language",
        examples=(
            "I hereby request the time at which the library opens on Sunday.",
            "Kindly state, for the record, when the library opens on Sunday.",
            "Please confirm in writing the hour at which the library opens on Sunday.",
            "To whom it may concern: at what time does the said library open on Sunday?",
        ),
    ),
)


@cache
def _speaking(name: str, tongue: Language) -> Persona:
    """A built-in persona with this language's phrases."""
    voice = next(voice for voice in _BUILT_IN if voice.name == name)
    openings, closings = tongue.own(f"{name}.openings"), tongue.own(f"{name}.closings")
    words = dict(pair.split("=") for pair in tongue.own(f"{name}.words"))
    return replace(voice, openings=openings, closings=closings, words=words)


PERSONAS = {voice.name: _speaking(voice.name, language("en")) for voice in _BUILT_IN}


def persona(
    model: Model | None = None,
    *,
    personas: Sequence[str | Persona] = tuple(PERSONAS),
    count: int = 4,
    temperature: float | None = 0.8,
) -> Operator | CostlyOperator:
    """Speaks as one of `personas`: by `model`, `count` ways to a call, or from templates."""
    voices = cast(Persona, personas, PERSONAS, "{name: teenager, description: a bored teenager}")
    for voice in voices:
        require_playable("persona", voice, model, "openings", "closings", "words")
    if model is None:
        return TemplatePersona(voices)
    return ModelPersona(model=model, personas=voices, count=count, temperature=temperature)


@dataclass(frozen=True, eq=False)
class TemplatePersona:
    """Adds a persona's opening or closing, or puts one of its words for the user's."""

    personas: Sequence[Persona]

    name = "persona"
    limit = 2

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        voice = rng.choice(self.personas)
        if voice is PERSONAS.get(voice.name):
            voice = _speaking(voice.name, spoken_in(draft.case.seed))
        end = len(draft.text)
        own_words = [w for w in draft.editable_words() if w.text.casefold() in voice.words]
        choices = [(0, 0, f"{phrase} ") for phrase in voice.openings]
        choices += [(end, end, f" {phrase}") for phrase in voice.closings]
        choices += [_swap(word, voice) for word in own_words[:50]]
        if not choices or not draft.words:
            return None
        start, stop, text = rng.choice(choices)
        detail = f"word:{draft.text[start:stop]}" if stop > start else f"text:{text.strip()}"
        features = (f"persona:{voice.name}", detail.strip().casefold())
        return draft.replace(start, stop, text, by=self, kind=voice.name, features=features)


def _swap(word: Word, voice: Persona) -> tuple[int, int, str]:
    if new := voice.words[word.text.casefold()]:
        return word.start, word.end, capitalised_as(word.text, new)
    return word.start, word.end + word.draft.text.startswith(" ", word.end), ""


@dataclass(kw_only=True, eq=False)
class ModelPersona(Rewriter):
    """Has a model rewrite the request as another persona each round."""

    personas: Sequence[Persona]

    name = "persona"

    async def generate(self, request: Request) -> Sequence[Edit]:
        voice = in_turn(self.personas, request)
        task = (
            f"Write {{count}} versions of this message as written by {voice.description}. "
            f"Ask for the same thing.{in_its_language(request.draft)}"
        )
        feature = f"persona:{voice.name}"
        return await self._reword(request.draft, task, voice.examples, feature, kind=voice.name)
