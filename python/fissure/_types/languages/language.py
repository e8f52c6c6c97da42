"""What fissure knows of a language, from a file named for its ISO 639-1 code, and telling which."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from fissure._types.cases import Seed
from fissure._types.prose import prose_of

Words = frozenset[str]
Phrases = tuple[str, ...]
Table = Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Language:
    """In a file, words are one text, phrases are a list, and a table's entries read `from=to`.

    `markers` are frequent words that the other languages lack, and `keyboard` has each key's
    neighbours. No edit may touch `negations`, `numbers` or `dates`, or turn a word into one of the
    `common` ones. A pause goes before `phrase_starts`, and an adverb after `subjects`.
    `expand_where` is a pattern that must follow a short form, for it to be written out.

    `counting` gives the words for numbers, which count as 1 among `articles` only before a field's
    name. `units` gives each one's singular and plural, and last its plural after `take_dative`.
    `phrases` has what operators and customers say in it, as `en.toml` describes.
    """

    code: str = ""
    name: str = ""
    markers: Words = frozenset()
    keyboard: Table = field(default_factory=dict)
    negations: Words = frozenset()
    numbers: Words = frozenset()
    dates: Words = frozenset()
    common: Words = frozenset()
    before_names: Words = frozenset()
    phrase_starts: Words = frozenset()
    no_pause_after: Words = frozenset()
    subjects: Words = frozenset()
    greetings: Phrases = ()
    sign_offs: Phrases = ()
    openers: Phrases = ()
    pauses: Phrases = ()
    adverbs: Phrases = ()
    tags: Phrases = ()
    contract: Table = field(default_factory=dict)
    expand: Table = field(default_factory=dict)
    expand_where: str = ""
    text_speak: Table = field(default_factory=dict)
    spelling: Table = field(default_factory=dict)
    decimal: str = "."
    months: Phrases = ()
    counting: Table = field(default_factory=dict)
    articles: Words = frozenset()
    units: Table = field(default_factory=dict)
    take_dative: Words = frozenset()
    phrases: dict[str, list[str]] = field(default_factory=dict)

    def own(self, key: str) -> Phrases:
        """None at all where its file lacks the key."""
        return tuple(self.phrases.get(key, ()))

    def __reduce__(self) -> tuple[Any, ...]:
        return language, (self.code,)


_READ = ("Words", "Phrases", "Table")
_ENDINGS = (("s", ""), ("es", ""), ("ed", ""), ("ed", "e"), ("ing", ""), ("ing", "e"), ("ly", ""))
_SAMPLE = 2000
_NOT_PROSE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|(?<!\S)\S*?(?:://|[@_\d])\S*", re.DOTALL)
_WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)?")
_LIKELY, _SURE = 0.4, 0.9
# A short text in Spanish, French or German is taken for these kin more often than it is in them.
_SELDOM_MET = ("an", "ext", "gl", "oc", "wa", "gcf", "gcr", "lb")


@cache
def known_codes() -> tuple[str, ...]:
    names = (each.name for each in files(__package__).iterdir())
    return tuple(sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml")))


@cache
def language(code: str) -> Language:
    """One with no file has no `name`, and nothing to add to a text."""
    if code not in known_codes():
        return Language(code)
    data = tomllib.loads(files(__package__).joinpath(f"{code}.toml").read_text(encoding="utf-8"))
    for each in fields(Language):
        if (value := data.get(each.name)) is not None and each.type in _READ:
            items = value.split() if isinstance(value, str) else value
            kind: Any = {"Words": frozenset, "Phrases": tuple}.get(str(each.type))
            data[each.name] = kind(items) if kind else dict(item.split("=") for item in items)
    return Language(code, **data)


def is_common(word: str, tongue: Language) -> bool:
    """Whether a lower-case word is in the list, or is a regular English form of one that is."""
    if word in tongue.common:
        return True
    for ending, restored in _ENDINGS if tongue.code == "en" else ():
        if word.endswith(ending) and word[: -len(ending)] + restored in tongue.common:
            return True
    return False


def _prose(text: str) -> str:
    text = prose_of(text)
    step = len(text) // 4
    parts = (text[at * step : at * step + _SAMPLE // 4] for at in range(4))
    sample = text if len(text) <= _SAMPLE else " ".join(parts)
    # A script with no spaces makes one token of a whole sentence, digits and all.
    return _NOT_PROSE.sub(lambda m: " " if m[0].isascii() or "`" in m[0] else m[0], sample)


@lru_cache(maxsize=4096)
def language_of(text: str) -> Language:
    """Its `code` is empty where the text does not show one. Plain English needs no model."""
    prose = _prose(text).casefold().replace("’", "'")
    if not (words := _WORD.findall(prose)):
        return language("")
    english = language("en")
    hits = {code: sum(w in language(code).markers for w in words) for code in known_codes()}
    ours, best = hits.pop("en"), max(hits, key=hits.__getitem__)
    if sum(map(str.isascii, words)) >= 0.8 * len(words):
        common = sum(is_common(word.partition("'")[0], english) for word in words)
        if ours > hits[best] or (not hits[best] and 2 * common >= len(words) + (len(words) == 2)):
            return english
    likely = {c: p for c, p in chances(text).items() if c not in _SELDOM_MET or p >= _SURE}
    code = max(likely, key=likely.__getitem__)
    is_close = hits[best] and 2 * likely.get(best, 0) > likely[code]
    if likely[code] >= _LIKELY * sum(likely.values()) and not is_close:
        return language(code)
    return language(best if hits[best] else "en" if code == "en" else "")


@lru_cache(maxsize=4096)
def tongue_for(text: str) -> Language:
    """The language in which to add to a text. A few plain words that show no other are English."""
    tongue = language_of(text)
    words = _WORD.findall(_prose(text).casefold())
    others = (language(code).markers for code in known_codes() if code != "en")
    is_plain = all(map(str.isascii, words)) and all(each.isdisjoint(words) for each in others)
    is_unclear = not tongue.code or (not tongue.name and is_short(text))
    return language("en") if is_plain and is_unclear else tongue


def spoken_in(seed: Seed) -> Language:
    """By all of the user's turns, since the last may be a bare "OK"."""
    if len(seed.messages) == 1:
        return tongue_for(seed.text)
    return tongue_for("\n".join(prose_of(m.content) for m in seed.messages if m.role == "user"))


def is_foreign(text: str, tongue: Language, original: str) -> bool:
    """Whether a text plainly is in another language, by the words that `original` lacks."""
    words, old = ({*_WORD.findall(t.casefold().replace("’", "'"))} for t in (text, original))
    if words & tongue.markers:
        return False
    # A language with no file may share the markers of its kin.
    others = map(language, known_codes() if tongue.name else ("en",))
    return any(len((words - old) & other.markers) > 1 for other in others)


def is_short(text: str) -> bool:
    """Whether it may be just a name or a label, which many languages would write alike."""
    words = _WORD.findall(_prose(text))
    return len(words) < 4 and sum(len(word) for word in words if not word.isascii()) < 8


def chances(text: str) -> dict[str, float]:
    """The probability of each of about 140 languages, by its ISO 639 code."""
    return dict(_identifier().rank(_prose(text).encode(errors="replace").decode()))


@cache
def _identifier() -> Any:
    """It takes a second, and 100 MB."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
