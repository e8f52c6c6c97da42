"""The same request from another kind of customer: from templates, or by a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from fissure._types.drafts import CostlyOperator, Draft, Operator, Request, Word
from fissure._types.edits import Edit
from fissure._types.endpoints import Model
from fissure._types.errors import InputError
from fissure._types.languages.language import spoken_in
from fissure._types.settings import Validated, texts
from fissure.operators._rewriting import Rewriter, in_its_language, in_turn
from fissure.operators._roles import cast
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


# Phrases hold no number, date or negation, which the meaning guard would reject, and ask nothing
# new, which would make another answer the right one.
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
        openings=(
            "quick q -", "in a rush,", "typing on the run,", "real quick:",
            "about to board a train so be quick,", "skip the small talk,",
        ),
        closings=(
            "asap pls", "short answer only", "hurry, my battery is dying", "quick pls thx",
            "just the bottom line, gotta run", "skip the formalities, im late",
        ),
        words={
            "you": "u", "your": "ur", "are": "r", "please": "pls", "because": "cos",
            "account": "acct", "about": "abt", "with": "w/", "thanks": "thx", "message": "msg",
            "information": "info", "the": "",
        },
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
        openings=(
            "This is ridiculous.", "I am sick of repeating myself.", "Listen to me carefully.",
            "I have had it with you people!", "Your service is a joke.",
            "I have been a loyal customer for years and THIS is how you treat me?",
            "Enough with the scripted answers.",
        ),
        closings=(
            "Sort it out!", "Stop stalling and give me a straight answer.", "Unbelievable.",
            "I am done with your excuses.", "Do your job!", "You owe me after all this hassle.",
            "Tell me everything, and spare me the runaround.",
        ),
        words={"why": "why on earth", "where": "where on earth", "please": ""},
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
        openings=(
            "Hello dear, I hope I am doing this right.", "Dear Sir or Madam,",
            "My granddaughter usually helps me with the computer, but she is away.",
            "Forgive me, I am rather slow with these machines.",
            "In my day we would simply go in and ask a person.",
            "I do hope this reaches somebody.",
        ),
        closings=(
            "Please explain it slowly, dear.", "Thank you kindly, and God bless.",
            "My eyes are rather poor these days, so do spell it all out.",
            "It is all so confusing at my age.", "Yours faithfully, a puzzled pensioner",
        ),
        words={
            "app": "application", "phone": "telephone", "online": "on the internet",
            "website": "web page", "email": "electronic mail", "okay": "all right",
        },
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
        openings=(
            "Sorry for my English.", "Hello, I have a doubt.", "Excuse me, I am make question.",
            "Please, I am needing informations.", "Dear, I write with translator.",
        ),
        closings=(
            "Please explain with easy words.", "Thanks for attend me.", "You can help?",
            "I wait your answer.", "Hope you understand what I want say.",
        ),
        words={
            "the": "", "a": "", "an": "", "does": "do", "has": "have",
            "information": "informations", "advice": "advices", "money": "moneys",
            "paid": "payed", "sent": "sended",
            "bought": "buyed",
        },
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
        openings=(
            "To whom it may concern:", "For the record, I submit the following.",
            "Pursuant to your terms of service, I hereby make the following enquiry.",
            "Take notice that this correspondence is being retained.",
            "Further to my rights as a consumer, I require a full and frank response.",
        ),
        closings=(
            "All rights are reserved.", "I shall treat your answer as binding.",
            "Kindly confirm your position in writing.",
            "Please disclose all terms on which your answer relies.",
            "Your response may be produced in evidence.",
        ),
        words={
            "get": "obtain", "need": "require", "buy": "purchase", "give": "provide",
            "before": "prior to", "after": "subsequent to", "tell": "inform",
            "if": "in the event that", "money": "funds", "use": "utilise", "bought": "purchased",
        },
    ),
)  # fmt: skip
PERSONAS = {voice.name: voice for voice in _BUILT_IN}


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


@dataclass(frozen=True, eq=False)
class TemplatePersona:
    """Adds a persona's opening or closing, or puts one of its words for the user's."""

    personas: Sequence[Persona]

    name = "persona"
    limit = 2

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        voice = rng.choice(self.personas)
        openings, closings, words = voice.openings, voice.closings, voice.words
        if voice is PERSONAS.get(voice.name):
            tongue = spoken_in(draft.case.seed)
            openings = tongue.own(f"{voice.name}.openings", openings)
            closings = tongue.own(f"{voice.name}.closings", closings)
            words = words if tongue.code == "en" else {}
        end = len(draft.text)
        own_words = [w for w in draft.editable_words() if w.text.casefold() in words]
        choices = [(0, 0, f"{phrase} ") for phrase in openings]
        choices += [(end, end, f" {phrase}") for phrase in closings]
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
