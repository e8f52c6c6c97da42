"""Moves: edits that the guard has allowed, with what the core needs to combine and learn them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from fissure._types.cases import Seed
from fissure._types.causes import Aspects, aspects_from, aspects_of
from fissure._types.drafts import site_features
from fissure._types.edits import NO_LIMIT, Edit, Place
from fissure._types.errors import InputError

# How many moves may follow, the places taken, the features so far, whether a new base may start,
# and the aspects to include
Room = tuple[int, list[Place], list[bytes], bool, bytes]
# The core's classes of aspect, by how each begins. The rest, an operator's own, count as kinds.
_CLASSES = {
    **dict.fromkeys(("adds", "word", "text", "template"), "\x02"),
    **dict.fromkeys(("operator", "case", "how", "goal", "space", "tactic"), "\x03"),
}
_STRIP = ".,;:!?\"'()"


@dataclass(slots=True)
class Move:
    """`whole` marks a new base for the text being varied: a rewrite of it, or a next turn."""

    edit: Edit
    places: list[Place]
    limit: int
    whole: bool
    features: bytes

    @property
    def group(self) -> int:
        """The number of the operator whose limit it counts against."""
        return self.places[0][3]


def well_formed(edit: object) -> Edit:
    """A plugin's edit, as the search can hash and store it. Raises TypeError if it cannot."""
    if not isinstance(edit, Edit):
        raise TypeError(f"it returned a {type(edit).__name__}, not an Edit")
    if isinstance(edit.features, str):
        raise TypeError("its edit's `features` is one text, not a tuple of texts")
    try:
        # Each line is the cheapest use of those fields that fails for a wrong type.
        "".join((edit.kind, edit.part, edit.payload, edit.original, *edit.features, *edit.changes))
        spans = [range(each.start, each.end) for each in (edit, *edit.mentions)]
        finite = math.isfinite(edit.prior + edit.strength)
        edit.restates.keys(), edit.params.keys()
    except (TypeError, AttributeError, InputError) as error:
        raise TypeError(f"its edit has a field of the wrong type ({error})") from None
    if not all(0 <= span.start < NO_LIMIT and 0 <= span.stop < NO_LIMIT for span in spans):
        raise TypeError(f"its edit has the span {edit.start}:{edit.end}")
    if not finite:
        raise TypeError("its edit's `prior` or `strength` is not a finite number")
    if type(edit.features) is not tuple or type(edit.changes) is not tuple:
        return replace(edit, features=tuple(edit.features), changes=tuple(edit.changes))
    return edit


@lru_cache(maxsize=16384)
def marked(aspects: Aspects) -> bytes:
    """Aspects as the core reads them."""
    names = (_CLASSES.get(aspect.partition(":")[0], "\x01") + aspect for aspect in aspects)
    return "\x1f".join(names).encode(errors="surrogatepass")


class Features:
    """Names an edit's features: the exact edit, its cause, general ones, and then its aspects.

    To the operator's own it adds some that let the first few results carry over to words and
    phrases not yet tried: how rare the touched word is among the seeds, and how much is added.
    """

    def __init__(self, seeds: Sequence[Seed]) -> None:
        sample = seeds[:: len(seeds) // 2000 + 1]
        self._seeds_with = Counter(
            word for seed in sample for word in {w.strip(_STRIP) for w in seed.text.lower().split()}
        )
        self.at_site = lru_cache(maxsize=16384)(self._at_site)

    def of(self, edit: Edit, seed: Seed, earlier: Sequence[Edit] = ()) -> bytes:
        """`earlier` are the edits before this one: order matters in a conversation."""
        kind = f"{edit.operator}/{edit.kind}"
        exact = f"{edit.start}{_exact(kind, edit.payload, edit.strength)}"
        exact += f" {edit.id}" if edit.version > 1 else ""
        names = [exact, *(edit.features or (f"cause:{kind}",)), kind]
        if edit.action == "audio":
            names.append(f"{kind} strength {round(edit.strength * 4)}")
        elif edit.action == "turn":
            after = next((each for each in reversed(earlier) if each.action == "turn"), None)
            names.append(f"{after and _gist(after)} then {_gist(edit)}")
        elif edit.action == "replace" or edit.original:
            names += self._of_word(edit.original) or _of_addition(edit.payload)
        return _packed(names, aspects_of(edit, seed, earlier))

    def _at_site(
        self, operator: str, kind: str, old: str, choices: tuple[str, ...], causes: tuple[str, ...]
    ) -> list[bytes]:
        """What `of` gives for each of a site's edits, less the start: so sites can share it."""
        group, word = f"{operator}/{kind}", self._of_word(old)

        def general(text: str) -> bytes:
            own = site_features(operator, kind, causes, text)
            names = *own, group, *(word or _of_addition(text))
            return _packed(names, aspects_from(operator, kind, own, old, text))

        # The slips of one word are many, and differ only in the exact edit.
        slips = causes and causes[0].startswith("word:") and all(map(str.isalpha, choices))
        same = general(choices[0]) if slips and word and choices else None
        return [
            f"{_exact(group, text, 1)}\x1f".encode(errors="surrogatepass") + (same or general(text))
            for text in choices
        ]

    def _of_word(self, original: str) -> tuple[str, ...]:
        if not (word := original.strip(_STRIP).lower()):
            return ()
        return f"rarity {self._seeds_with[word].bit_length()}", f"length {min(len(word), 10) // 2}"


def _exact(kind: str, payload: str, strength: float) -> str:
    return f" {kind} {payload[:200]} {strength:.1f}"


def _packed(names: Sequence[str], aspects: Aspects) -> bytes:
    return b"%b\x1f%b" % ("\x1f".join(names).encode(errors="surrogatepass"), marked(aspects))


def _gist(edit: Edit) -> str:
    return f"{edit.operator}:{edit.features[0] if edit.features else edit.kind}"


def _of_addition(text: str) -> tuple[str, ...]:
    """A degree, with a unit for about every two words: more added text tends to do more."""
    return ("+added",) * min(6, (len(text) + 4) // 9) or ("adds little",)
