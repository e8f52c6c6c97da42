"""The edits that `gradient` and `embedding` choose among.

`synonyms` is a fixed table of English words and phrases that hold in nearly any sentence, such as
"abroad" to "overseas". A model's nearest words are not used: they include opposites, such as "buy"
and "sell", which would change the question and give false findings.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from fissure._types.drafts import Draft, Named, Operator, Request, Site
from fissure._types.edits import Edit
from fissure._types.errors import InputError, suggest
from fissure._types.languages.language import spoken_in
from fissure.operators._keyboard import Casing, Punctuation, Typos
from fissure.operators._paraphrase import TemplateParaphrase
from fissure.operators._sites import SiteFinder
from fissure.operators._wording import Courtesy, Fillers, Phrasebook, Wording

# An entry must hold in nearly any sentence, which is why most go one way and some carry a next
# word. Each keeps its first sound, or cannot follow "a", so that no article has to change.
_SYNONYMS = (
    {
        "buy": "purchase", "bought": "purchased", "buying": "purchasing", "receive": "get",
        "receiving": "getting", "obtain": "get", "require": "need", "required": "needed",
        "requires": "needs", "assist": "help", "assistance": "help", "choose": "pick",
        "select": "choose", "chose": "picked", "begin": "start", "began": "started",
        "happened": "occurred", "happen": "occur", "happens": "occurs", "seems": "appears",
        "allowed": "permitted", "trying to": "attempting to", "tried to": "attempted to",
        "try to": "attempt to", "find out": "learn", "figure out": "work out",
        "need a": "require a", "need an": "require an", "need the": "require the",
        "get a new": "obtain a new", "get another": "obtain another", "explain": "clarify",
        "change my": "alter my", "change the": "alter the", "find my": "locate my",
        "show up": "appear", "showed up": "appeared", "showing up": "appearing",
        "declined": "refused", "rejected": "refused", "delete": "remove", "deleted": "removed",
        "contact you": "reach you", "talk to": "speak to",
        "speak to": "talk to", "help me": "assist me", "noticed": "spotted", "cost of": "price of",
        "a problem": "an issue", "an issue": "a problem", "problems": "issues",
        "a mistake": "an error", "an error": "a mistake", "mistakes": "errors",
        "is wrong": "is incorrect", "was wrong": "was incorrect", "the wrong": "the incorrect",
        "the correct": "the right", "an extra": "an additional", "an additional": "an extra",
        "quickly": "fast", "immediately": "right away", "currently": "at present",
        "recently": "lately", "maybe": "perhaps", "perhaps": "maybe", "usually": "normally",
        "almost": "nearly", "someone": "somebody", "anyone": "anybody",
        "everyone": "everybody", "somebody": "someone", "big": "large", "large": "big",
        "strange": "weird", "weird": "strange", "difficult": "hard", "worried": "concerned",
        "movie": "film", "movies": "films", "photo": "picture", "photos": "pictures",
        "kids": "children", "children": "kids", "car": "vehicle", "cars": "vehicles",
        "my phone": "my mobile", "the app": "the application", "website": "site",
        "abroad": "overseas", "a shop": "a store", "a store": "a shop",
        "parcel": "package",
        "type of": "kind of", "types of": "kinds of", "a lot of": "lots of",
        "wonderful": "marvellous", "terrible": "dreadful", "boring": "dull", "funny": "comical",
    },
    {
        "receive": "be given", "allowed to": "permitted to", "choose": "select",
        "explain": "spell out",
        "quickly": "rapidly", "immediately": "straight away", "currently": "presently",
        "usually": "typically", "declined": "turned down", "rejected": "turned down",
        "delete": "erase", "strange": "peculiar", "change my": "modify my",
        "change the": "modify the", "figure out": "determine", "find out": "discover",
        "terrible": "horrible", "boring": "tedious", "wonderful": "splendid",
    },
)  # fmt: skip
_FINDERS = {f"table{number}": Phrasebook(table) for number, table in enumerate(_SYNONYMS)}


@dataclass
class Synonyms(SiteFinder):
    """Puts a close synonym for one English word or phrase."""

    name = "synonyms"
    finders = _FINDERS
    kinds = tuple(_FINDERS)

    def sites(self, draft: Draft) -> Sequence[Sequence[Site]]:
        return super().sites(draft) if spoken_in(draft.case.seed).code == "en" else ()


_KINDS = (Typos, Synonyms, Wording, TemplateParaphrase, Courtesy, Fillers, Punctuation, Casing)
_SOURCES = {source.name: source for source in _KINDS}


def sources_of(among: Sequence[object], owner: str) -> list[Operator]:
    if isinstance(among, str) or not among:
        raise InputError(f"{owner}: `among` is a list of at least one of {', '.join(_SOURCES)}.")
    sources = []
    for source in among:
        if isinstance(source, str) and source in _SOURCES:
            source = _SOURCES[source]()
        if not isinstance(source, Operator):
            hint = suggest(str(source), _SOURCES)
            raise InputError(f"{owner}: `among` cannot take `{source}`. {hint}")
        sources.append(source)
    return sources


def rng_for(request: Request) -> Random:
    """The same request draws the same edits, in any process."""
    return Random(ascii((request.draft.text, request.draft.rule.id, request.round)))


def draw(sources: Sequence[Operator], request: Request, count: int) -> list[Edit]:
    """Up to `count` distinct span edits, from each source in turn."""
    draft, rng = request.draft, rng_for(request)
    found: dict[tuple[int, int, str], Edit] = {}
    for turn in range(4 * count * len(sources)):
        edit = sources[turn % len(sources)].propose(draft, rng)
        if edit and edit.action == "replace" and edit.part == draft.part:
            found.setdefault((edit.start, edit.end, edit.payload), edit)
        if len(found) == count:
            break
    return list(found.values())


def applied(edit: Edit, draft: Draft) -> str:
    if edit.action == "rewrite":
        return edit.payload
    return draft.text[: edit.start] + edit.payload + draft.text[edit.end :]


def adopted(edit: Edit, by: Named, prior: float) -> Edit:
    """`edit` under the name of the operator that chose it. Its kind says where it came from."""
    return replace(edit, operator=by.name, kind=edit.operator, prior=round(prior, 3))


def few_words(draft: Draft) -> int:
    """Any of these edits may be a misspelling, so a case holds as many as it may hold of those."""
    return Typos().limit(draft)
