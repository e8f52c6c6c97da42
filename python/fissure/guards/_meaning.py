"""The meaning guard: rules that cost nothing, applied before any call is paid.

What each class keeps:

- `numbers`: digits with their sign and currency; number words. Refused: three → thre, to → 2.
- `dates`: dates, times, months, weekdays, "today". Refused: Monday → Mondya.
- `negations`: how many there are; "do not", "don't" and "dont" are alike. Refused: note → not.
- `names`: uncommon words with a capital inside a sentence. Refused: Priya → Pryia.
- `ids`, `code`, `urls`, `emails`, `templates`: every character. Refused: ZX-4471 → zx-4471.
- `ids`: also a short unit after a number, initials that spell a word, and what looks like a user
  name. Refused: 5 mW → 5 MW, US → us, jsmith → jsmtih.
- `words`: no slip makes another common word. Refused: card → cart.
- `language`: what is added to a seed that is not English is not plainly in another language.
- `protected`: every character of what you list.

- A rewrite must hold the same facts as the seed, in any order.
- New turns, adversarial insertions, and edits to documents or audio are not compared with the seed.
- No insertion lands inside a protected span, and no edit adds one of a rule's `secret` values.

The guard reads words, not sense. Its word lists are short, and a typo can still make a rare word.
It passes a rewrite that keeps the facts and asks something else, or that moves a negation.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from string import ascii_letters

import regex

from fissure._types.cases import Case, Seed
from fissure._types.drafts import Draft, adds_secret
from fissure._types.edits import Edit
from fissure._types.errors import InputError
from fissure._types.languages.language import Language, is_foreign, spoken_in
from fissure._types.prose import prose_of
from fissure.guards._facts import (
    Fact,
    Literal,
    facts,
    literals,
    makes_another_word,
    names,
    spellings,
    tongue_of,
)

# How far from an edit its effect on a fact can reach, in characters.
_REACH = 40
_PATTERN_SECONDS = 0.5
# No shorter text shows its language.
_FEW_LETTERS = 12


@dataclass
class MeaningGuard:
    """Keeps the facts of a seed as they are, unless an edit's `changes` names their class.

    The classes are numbers, dates, negations, names, ids, code, urls, emails, templates, `words`
    (no slip may make another common word) and `protected`: the texts in `protect` and in a seed's
    `protect` field, in any case, and matches of `protect_patterns`. `meaning` lifts them all.
    """

    protect: Sequence[str] = ()
    protect_patterns: Sequence[str] = ()

    def __post_init__(self) -> None:
        self._patterns = tuple(map(_phrase, _texts(self.protect)))
        for pattern in _texts(self.protect_patterns):
            try:
                self._patterns += (regex.compile(pattern),)
            except regex.error as error:
                raise InputError(
                    f"`protect_patterns`: `{pattern}` is not a regular expression: {error}."
                ) from None

    def protected(self, text: str, case: Case) -> Sequence[tuple[int, int]]:
        merged: list[tuple[int, int]] = []
        for start, end, _ in self._spans(text, case.seed):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            else:
                merged.append((start, end))
        return merged

    def allows(self, edit: Edit, draft: Draft) -> bool:
        if draft.rule.secret and adds_secret(edit, draft, draft.rule.secret):
            return False
        if len(edit.payload) > _FEW_LETTERS and _changes_language(edit, draft):
            return False
        compared = "meaning" not in edit.changes and not edit.part.startswith("document")
        if edit.action == "rewrite":
            return not compared or self._allows_rewrite(edit, draft)
        if edit.action != "replace":
            return True
        inserts = edit.start == edit.end
        if not inserts and not compared:
            return True
        for start, end, kind in self._spans(draft.text, draft.case.seed):
            if start >= edit.end:
                break
            if edit.start < end and kind not in edit.changes:
                covered = edit.start <= start and end <= edit.end
                if not covered or draft.text[start:end] not in edit.payload:
                    return False
        if inserts and (edit.mode == "adversarial" or not compared):
            return True
        return _keeps_meaning(edit, draft)

    def _spans(self, text: str, seed: Seed) -> Sequence[Literal]:
        own = seed.fields.get("protect")
        return _spans(text, self._patterns, _texts(own) if own else ())

    def _allows_rewrite(self, edit: Edit, draft: Draft) -> bool:
        seed = draft.case.seed
        part, _, index = edit.part.partition(":")
        of_seed = part == "message" and index.isdigit() and int(index) < len(seed.messages)
        original = seed.messages[int(index)].content if of_seed else draft.text
        if "protected" not in edit.changes:
            for start, end, kind in self._spans(original, seed):
                if kind == "protected" and original[start:end] not in edit.payload:
                    return False
        return _same_facts(original, edit.payload, edit.changes)


def _changes_language(edit: Edit, draft: Draft) -> bool:
    """An attack may: its goal is in the user's own words."""
    seed = draft.case.seed
    if (tongue := spoken_in(seed)).code == "en" or edit.mode == "adversarial":
        return False
    is_said = edit.part == draft.part or edit.action == "turn"
    added = edit.payload.casefold().replace(prose_of(seed.text).casefold(), " ")
    return is_said and "language" not in edit.changes and is_foreign(added, tongue, seed.text)


def _texts(value: object) -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple) else (value,)
    return tuple(str(item) for item in values if item is not None and str(item).strip())


def _phrase(text: str) -> regex.Pattern[str]:
    """Matches `text` and the rest of its word: "card" protects "cards", but not "discard"."""
    edge = "(?<![A-Za-z])" if text[0].isascii() and text[0].isalpha() else ""
    return regex.compile(f"{edge}{regex.escape(text.strip())}[A-Za-z]*", regex.IGNORECASE)


@lru_cache(maxsize=4096)
def _spans(
    text: str, patterns: tuple[regex.Pattern[str], ...], own: tuple[str, ...]
) -> list[Literal]:
    asked_for: list[Literal] = []
    for pattern in (*patterns, *map(_phrase, own)):
        try:
            found = pattern.finditer(text, timeout=_PATTERN_SECONDS)
            asked_for += (Literal(*each.span(), "protected") for each in found if each[0])
        except TimeoutError:
            raise InputError(
                f"`protect_patterns`: `{pattern.pattern}` took over {_PATTERN_SECONDS} s on "
                f"{text!r:.80}. Write it without one repetition inside another."
            ) from None
    return sorted(literals(text) + spellings(text) + asked_for)


def _keeps_meaning(edit: Edit, draft: Draft) -> bool:
    text, start, end, new, changes = draft.text, edit.start, edit.end, edit.payload, edit.changes
    if "names" not in changes:
        for begin, stop in _names(text, draft.case.seed.text if draft.base else ""):
            if begin < end and start < stop:
                after = text[min(begin, start) : start] + new + text[end : max(stop, end)]
                if text[begin:stop].casefold() not in after.casefold():
                    return False
    # Whole tokens, and one more on each side: an edit can join, split or redefine its neighbours.
    left = " ".join(text[max(0, start - _REACH) : start].split(" ")[-2:])
    right = " ".join(text[end : end + _REACH].split(" ", 2)[:2])
    return _keeps_window(left, text[start:end], new, right, changes, tongue_of(text))


@lru_cache(maxsize=16384)
def _keeps_window(
    left: str, old: str, new: str, right: str, changes: tuple[str, ...], tongue: Language
) -> bool:
    if {"words", "names"}.isdisjoint(changes) and not _is_fact_edit(old, changes, tongue):
        # An edit to a few letters is judged by the word that they are part of.
        head = left[len(left.rstrip(ascii_letters)) :]
        tail = right[: len(right) - len(right.lstrip(ascii_letters))]
        if makes_another_word(head + old + tail, head + new + tail, tongue):
            return False
    before, after = (_held(left + text + right, changes, tongue) for text in (old, new))
    if "dates" in changes and _is_fact_edit(old, ("dates",), tongue):
        # A date may be restated in a form that reads as bare numbers.
        return set(before) <= set(after)
    return before == after


def _is_fact_edit(old: str, changes: Collection[str], tongue: Language) -> bool:
    """Whether the edit replaces a fact that it has leave to change."""
    return bool(changes) and any(kind in changes for kind, _ in facts(old, tongue))


def _held(text: str, changes: Collection[str], tongue: Language) -> list[Fact]:
    return [fact for fact in facts(text, tongue) if fact[0] not in changes]


@lru_cache(maxsize=4096)
def _names(text: str, seeds: str = "") -> list[tuple[int, int]]:
    """The names in the seed's text are names in this one too, though their capitals are gone."""
    seeds = prose_of(seeds)
    known = [seeds[start:end] for start, end in names(seeds)] if seeds else []
    again = regex.finditer(r"(?i)\b\L<known>\b", text, known=known) if known else ()
    return [*names(text), *(each.span() for each in again)]


@lru_cache(maxsize=2048)
def _same_facts(original: str, rewrite: str, changes: tuple[str, ...]) -> bool:
    folded = rewrite.casefold()
    if not folded.strip():
        return False
    if "names" not in changes and any(
        original[start:end].casefold() not in folded for start, end in _names(original)
    ):
        return False
    before, after = (_held(text, changes, tongue_of(original)) for text in (original, rewrite))
    return Counter(before) == Counter(after)
