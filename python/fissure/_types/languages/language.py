"""What fissure knows of one language. Another takes only a file, named for its ISO 639-1 code."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from importlib.resources import files
from typing import Any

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
    `phrases` has this language's own texts for those that operators hold in English.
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

    def own(self, key: str, english: Sequence[str]) -> Sequence[str]:
        """Its texts in the place of these. One that has none says nothing."""
        return english if self.code == "en" else self.phrases.get(key, ())

    def __reduce__(self) -> tuple[Any, ...]:
        return language, (self.code,)


_READ = ("Words", "Phrases", "Table")
_ENDINGS = (("s", ""), ("es", ""), ("ed", ""), ("ed", "e"), ("ing", ""), ("ing", "e"), ("ly", ""))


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
