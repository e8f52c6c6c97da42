"""Causes: what a rule's failures have in common, as a predicate over the aspects of edits.

Run files and snapshots store aspects, so the form of each must not change.

| Aspect | An edit has it if it |
|---|---|
| `operator:typos`, `kind:typos.swap` | is of that operator, or of that kind |
| `adds:thank` | adds that word, mark or unusual space. A final `s` is dropped |
| `word:card`, `case:card` | takes that word of the seed's away, or changes its case |
| `how:wording.text_speak account` | takes it away in that way |
| `order:doubt confirm` | is a turn of the second kind, after one of the first |
| `about:3fa9 pleads illness` | is a written situation that does this. It has no other aspect |
| `departs:hurry`, `at:hurry consent` | is that departure, anywhere or at such a place |
| `asked:hurry fact:email` | is that departure, where that fact is asked for |
| `only:rush fact`, `only:rush fact:email` | is that form of a departure which has two |
| `again:withhold fact:email 2` | is the second such departure there |
| any other | has it among its `features`, as `text:thanks a lot` or `tactic:doubt` |
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import regex

from fissure._types.cases import Seed
from fissure._types.conditions import Condition, holds
from fissure._types.edits import SITUATION, Edit, Edits, about, render

Aspects = tuple[str, ...]

# Aspects that name a word of the seed's, and so say nothing of a seed that lacks it.
OF_A_WORD = ("word:", "case:", "how:")
OF_A_DEPARTURE = ("departs:", "at:", "asked:", "only:", "again:")
# The departures that are another form of one.
_FORMS = {"correct_late": "correct", "rush": "hurry"}
EMOJI = "an emoji"
_TOKEN = regex.compile(r"\p{L}[\p{L}\p{M}]*|\p{N}+|([^\w]|_)\1?")
_PICTURE = regex.compile(r"\p{Extended_Pictographic}")
_MOST_TOKENS, _LONGEST_READ = 12, 2000


def tokens_in(text: str) -> Iterator[tuple[str, str]]:
    """Each token as an aspect names it, and as it is written."""
    for found in _TOKEN.finditer(text[:_LONGEST_READ]):
        token = (written := found[0]).casefold()
        if token.isalpha():
            yield token.removesuffix("s") if len(token) > 4 else token, written
            continue
        if _PICTURE.match(token):
            yield EMOJI, written
        for run in (token, token[0]) if found[1] else (token,):
            if run != " ":
                yield run, written


@lru_cache(maxsize=8192)
def _tokens(text: str) -> dict[str, None]:
    return dict.fromkeys(token for token, _ in tokens_in(text))


@lru_cache(maxsize=8192)
def aspects_from(operator: str, kind: str, features: Aspects, old: str, new: str) -> Aspects:
    """Those of an edit that puts `new` for `old`."""
    group = f"{operator}.{kind}"
    aspects = [f"operator:{operator}", f"kind:{group}", *features]
    spoilt = [feature[5:] for feature in features if feature.startswith("word:")]
    aspects += (f"how:{group} {word}" for word in spoilt)
    had = _tokens(old)
    # What a slip makes of a word is never seen twice.
    added = [t for t in _tokens(new) if t not in had and not (spoilt and t.isalpha())]
    aspects += (f"adds:{token}" for token in added[:_MOST_TOKENS])
    if len(old) == len(new) <= _LONGEST_READ and old.lower() == new.lower():
        words = zip(tokens_in(old), tokens_in(new), strict=False)
        recased = [was.casefold() for (_, was), (_, now) in words if was != now]
        aspects += (f"case:{word}" for word in recased[:_MOST_TOKENS])
    return tuple(dict.fromkeys(aspect.replace("\x1f", "\ufffd") for aspect in aspects))


def aspects_of(edit: Edit, seed: Seed, earlier: Sequence[Edit] = ()) -> Aspects:
    """`earlier` are the edits before it in its case."""
    # Situations have only their writer in common, so each is known by what it does.
    if does := about(edit):
        return (does,)
    if edit.action == "departure":
        return _of_a_departure(edit, earlier)
    old = seed.text if edit.starts_base else edit.original
    # A situation's words are all new, and none is to blame.
    old = edit.payload if SITUATION in edit.restates else old
    aspects = aspects_from(edit.operator, edit.kind, tuple(edit.features), old, edit.payload)
    turns = [each.kind for each in earlier if each.action == "turn" == edit.action]
    return (*aspects, *dict.fromkeys(f"order:{kind} {edit.kind}" for kind in turns))


def _of_a_departure(edit: Edit, earlier: Sequence[Edit]) -> Aspects:
    kind, place, sort = _FORMS.get(edit.kind, edit.kind), edit.part, edit.part.partition(":")[0]
    times = 1 + sum((_FORMS.get(e.kind, e.kind), e.part) == (kind, place) for e in earlier)
    aspects = [f"departs:{kind}", f"at:{kind} {sort}", *[f"asked:{kind} {place}"] * (place != sort)]
    if kind in _FORMS.values():
        aspects += (f"only:{edit.kind} {each}" for each in dict.fromkeys((sort, place)))
    return *aspects, *[f"again:{kind} {place} {times}"] * (times > 1)


def aspects_by_edit(seed: Seed, edits: Edits) -> list[Aspects]:
    return [aspects_of(edit, seed, edits[:at]) for at, edit in enumerate(edits)]


@dataclass(frozen=True, slots=True)
class Cause:
    """The least that makes a rule fail, stated so that it holds across seeds.

    A case has it if its edits hold every aspect of one of `any_of`, or make the user's last turn
    `longer_than` so many characters, and if its fields meet the condition `where`. With none of
    these it is a cause of cases that have no edits, unless it has a `chance`: the share of all
    calls that fail whatever the input.
    """

    any_of: tuple[Aspects, ...] = ()
    longer_than: int | None = None
    chance: float | None = None
    where: Condition = field(default_factory=dict, hash=False)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Cause:
        """Reads a bug's `cause` as `--json` prints it."""
        return cls(**{**record, "any_of": tuple(map(tuple, record.get("any_of", ())))})

    def matches(self, seed: Seed, edits: Edits) -> bool:
        if self.chance is not None:
            return True
        if self.longer_than is not None:
            return bool(edits) and len(render(seed, edits).text) > self.longer_than
        if self.where and not holds(self.where, render(seed, edits).seed.fields):
            return False
        if not self.any_of or not edits:
            return not self.any_of and (bool(self.where) or not edits)
        held = {aspect for aspects in aspects_by_edit(seed, edits) for aspect in aspects}
        return any(map(held.issuperset, self.any_of))
