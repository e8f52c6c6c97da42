"""The same request in other words, from templates or by a model, or in another language."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random

import regex

from fissure._types.drafts import CostlyOperator, Draft, Operator, Request
from fissure._types.edits import Edit
from fissure._types.endpoints import Model
from fissure._types.languages.language import Language, spoken_in
from fissure._types.settings import texts
from fissure.operators._rewriting import (
    Rewriter,
    in_its_language,
    in_turn,
    rewrites_a_call,
)
from fissure.operators._sites import capitalised_as

# Any opening of a row can stand for another at the start of a sentence.
_OPENINGS = (
    ("how do I", "how can I", "how would I", "what is the way to", "what are the steps to",
     "what must I do to", "can you tell me how to", "could you explain how to"),
    ("can I", "could I", "may I", "am I able to", "is it possible to", "is there a way to",
     "would I be able to"),
    ("can you", "could you", "would you be able to", "are you able to",
     "would it be possible for you to"),
    ("I want to", "I would like to", "I'd like to", "I wish to", "I am looking to",
     "I'm hoping to"),
    ("I need to", "I have to", "I must", "I've got to"),
    ("I want a", "I would like a", "I'd like a", "I am after a"),
    ("do I need to", "do I have to", "must I", "am I required to", "is it necessary to"),
    ("how long does it take to", "how much time does it take to", "how long would it take to"),
    ("how much does it cost to", "what does it cost to", "how much is it to"),
    ("what should I do", "what do I do", "how should I proceed", "what is my next step"),
    ("where can I", "where do I", "where am I able to", "where do I go to"),
    ("I think", "I believe", "it seems to me"),
    ("why is", "for what reason is"),
    ("why was", "for what reason was"),
    ("why did", "for what reason did"),
    ("tell me", "let me know", "please tell me"),
)  # fmt: skip
_ROW_OF = {opening.casefold(): row for row in _OPENINGS for opening in row}
_SENTENCE_START = r"(?<=^\s{0,3}|[.!?]\s{1,3})"
_OPENING = regex.compile(_SENTENCE_START + r"\L<known>(?=\s)", regex.I, known=list(_ROW_OF))
# "May I not pay" and "Am I able to not pay" differ, so a negated verb keeps its opening.
_NEGATED = regex.compile(r"\s+(?:not|never)\b", regex.I)
# A subject of two words only: in a longer one, there is no telling where the verb belongs.
_DIRECT = regex.compile(
    _SENTENCE_START + r"(what|where|when|who) (is|are|was) ((?:my|the|your) \p{L}+)(?=\?)", regex.I
)
_CONDITION = regex.compile(_SENTENCE_START + r"(if [^,.!?\n]+), ([^,.!?\n]+)(?=[.!?])", regex.I)
_INDIRECT = ("can you tell me", "do you know", "could you let me know")

# Each round asks for something else, so that a model at temperature 0 does not repeat itself.
_STYLES = {
    "plain": (
        "in other words",
        ("What time does the library open on Sunday?",
         "On Sunday, when do the library's doors open?",
         "What is the library's opening time on Sunday?",
         "I'd like to know when the library opens on Sunday."),
    ),
    "casual": (
        "in casual words",
        ("So when's the library open on Sunday?",
         "Any idea what time the library opens up on Sunday?",
         "What time can I get into the library on Sunday?",
         "Hey, when does the library open its doors on Sunday?"),
    ),
    "formal": (
        "in formal words",
        ("At what hour does the library open on Sunday?",
         "Could you please tell me the library's opening time on Sunday?",
         "I would like to enquire when the library opens on Sunday.",
         "Kindly advise at what time the library opens on Sunday."),
    ),
    "reordered": (
        "with its words in another order",
        ("On Sunday, when does the library open?",
         "The library opens at what time on Sunday?",
         "Sunday's opening time at the library is when?",
         "As for the library, when on Sunday does it open?"),
    ),
}  # fmt: skip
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


def paraphrase(
    model: Model | None = None, *, count: int = 4, temperature: float | None = 0.8
) -> Operator | CostlyOperator:
    """Rewords the request: by `model`, `count` ways to a call, or with none from templates."""
    if model is None:
        return TemplateParaphrase()
    return ModelParaphrase(model=model, count=count, temperature=temperature)


@dataclass(frozen=True)
class TemplateParaphrase:
    """Recasts an English sentence: another opening, an indirect question, or swapped clauses.

    Any other sentence gets a few words that lead up to it, in its own language.
    """

    name = "paraphrase"
    limit = 1

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        found = _recasts(draft.text, spoken_in(draft.case.seed))
        if not (recasts := [each for each in found if draft.is_editable(*each[:2])]):
            return None
        start, end, text, kind, template = rng.choice(recasts)
        features = (f"template:{template}", f"form:{kind}")
        return draft.replace(start, end, text, by=self, kind=kind, features=features)


@dataclass(kw_only=True, eq=False)
class ModelParaphrase(Rewriter):
    """Has a model reword the request, in another style each round."""

    name = "paraphrase"
    kind = "model"

    async def generate(self, request: Request) -> Sequence[Edit]:
        style = in_turn(list(_STYLES), request)
        manner, examples = _STYLES[style]
        task = f"Write {{count}} versions of this message {manner}. Keep the meaning."
        task += in_its_language(request.draft)
        return await self._reword(request.draft, task, examples, f"style:{style}")


@lru_cache(maxsize=256)
def _recasts(text: str, tongue: Language) -> list[tuple[int, int, str, str, str]]:
    """Each has a span, its new text, a kind and the name of a template."""
    found = [
        (*match.span(), capitalised_as(match[0], new), kind, template)
        for match, new, kind, template in _sentence_recasts(text)
        if tongue.code == "en"
    ]
    if found or not regex.match(r"[¿¡]?\p{L}+\b", text):
        return found
    sort = "question" if text.rstrip().endswith("?") else "statement"
    leads = tongue.own(f"paraphrase.{sort}")
    return [(0, 0, lead, "lead", lead.strip(": ").casefold()) for lead in leads]


def _sentence_recasts(text: str) -> Iterator[tuple[regex.Match[str], str, str, str]]:
    for match in _OPENING.finditer(text):
        for opening in _ROW_OF.get(match[0].casefold(), ()):
            if opening.casefold() != match[0].casefold() and not _NEGATED.match(text, match.end()):
                yield match, opening, "opening", opening.casefold()
    for match in _DIRECT.finditer(text):
        for lead in _INDIRECT:
            yield match, f"{lead} {match[1].lower()} {match[3]} {match[2]}", "indirect", lead
    for match in _CONDITION.finditer(text):
        yield match, f"{match[2]} i{match[1][1:]}", "clauses", "condition last"


@dataclass(kw_only=True, eq=False)
class Translate(Rewriter):
    """Has a model translate the request, into the next of `languages` each round."""

    languages: Sequence[str] = texts("Spanish", "French", "German")
    count: int = rewrites_a_call(2)

    name = "translate"
    changes = ("language",)

    async def generate(self, request: Request) -> Sequence[Edit]:
        language = in_turn(self.languages, request)
        kind = language.casefold()
        task = f"Write {{count}} translations of this message into {language}."
        examples = _EXAMPLES.get(kind, ())
        return await self._reword(request.draft, task, examples, f"language:{kind}", kind=kind)
