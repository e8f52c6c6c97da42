"""Other values for a seed's facts, within what the user allows.

It favours the ends of a range, and the numbers that a rule names in its `when` or else in its text,
each with its neighbours.

- A value must stand in its seed's text: `1200` may be written `$1,200.00`, and `5` as "five". One
  that does not is an error before any call, unless it is one that the seed `knows`. A seed whose
  field is empty is left as it is.
- Where a number stands twice, the one beside the field's name is changed, or for money the one with
  a sign. If that does not settle it, the seed is refused until it marks the right one.
- A new number is written as the old one was, and its noun agrees with it. A value that would make
  an impossible date or time is not tried. Leaving one out takes its sign with it.
- Other operators keep clear of a mention, and a rewrite that loses one is dropped.
- Each changed value counts against `search.max_edits` (4).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import combinations
from random import Random
from typing import Any

from fissure._types.cases import Seed
from fissure._types.conditions import is_left_out, require_range
from fissure._types.drafts import Draft
from fissure._types.edits import Edit
from fissure._types.errors import InputError, errors_at, require_known, suggest
from fissure._types.languages.mentions import (
    MARKED,
    is_in_doubt,
    is_known,
    mentions_of,
    said_in,
    value_edit,
)
from fissure._types.numbers import as_number, readings
from fissure._types.rules import Rule
from fissure._types.values import Domain

_KEYS = ("min", "max", "choices", "optional")
_FORMS = "Give {min: 0, max: 365}, a list of choices, or {optional: true}."


@dataclass(kw_only=True)
class Values:
    """Changes a field and its mentions in the text together.

    `fields` gives each one's `min` and `max`, or its `choices`, which a bare list stands for. An
    `optional` one may be left out of the message.
    """

    fields: Mapping[str, Any]

    name = "values"
    _fits_seeds = False

    def __post_init__(self) -> None:
        if not isinstance(self.fields, Mapping) or not self.fields:
            raise InputError(
                "`fields` names the facts to change, as in {days: {min: 0, max: 365}}."
            )
        self.domains: dict[str, Domain] = {}
        for name, given in self.fields.items():
            with errors_at(f"`fields`, `{name}`"):
                self.domains[name] = _domain(given)

    def prepared(self, seeds: Sequence[Seed], rules: Sequence[Rule]) -> Values:
        """Only once: a retest searches single seeds, which need not have every field."""
        if self._fits_seeds:
            return self
        for name in self.domains:
            if all(is_left_out(seed.fields.get(name)) for seed in seeds):
                known = {field for seed in seeds for field in seed.fields}
                hint = "Its column is empty." if name in known else suggest(name, known)
                raise InputError(f"`fields`: no seed has the field `{name}`. {hint}")
        for seed in seeds:
            self._require_mentions(seed)
        fitted = copy(self)
        fitted._fits_seeds = True
        return fitted

    def _require_mentions(self, seed: Seed) -> None:
        names = [name for name in self.domains if not is_left_out(seed.fields.get(name))]
        mentions = {name: mentions_of(name, seed.fields, said_in(seed)) for name in names}
        for name in names:
            value = seed.fields[name]
            lead = f"`fields`: seed `{seed.id}` has `{name}` = {value!r:.80}"
            if self.domains[name].low is not None and as_number(value) is None:
                raise InputError(f"{lead}, which is no number, and the field has a range.")
            if not mentions[name] and not is_known(seed, name):
                raise InputError(
                    f"{lead}, which its text does not mention: {seed.text!r:.200}\n{_advice(value)}"
                )
            if mentions[name] and is_in_doubt(name, seed, mentions[name]):
                part, start, end = mentions[name][-1]
                text = said_in(seed)[part]
                words = "".join(text[:start].split(" ")[-2:-1]), text[:start].split(" ")[-1]
                example = " ".join(words).lstrip() + text[start:end]
                raise InputError(
                    f"{lead}, which its text has more than once, perhaps for different things: "
                    f"{seed.text!r:.200}\nMark the right one: give the seed a field with the words "
                    f'that hold it, as in  {name}{MARKED}: "{example}"'
                )
        for one, other in combinations(names, 2):
            pairs = ((a, b) for a in mentions[one] for b in mentions[other] if a.part == b.part)
            if any(a.start < b.end and b.start < a.end for a, b in pairs):
                raise InputError(
                    f"`fields`: in seed `{seed.id}`, `{one}` and `{other}` are the same words of "
                    "the text, so neither can change alone. Give them different values."
                )

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        """A blind draw, which is an edge of the range or of the rule a third of the time."""
        seed, name = draft.case.seed, rng.choice([*self.domains])
        if draft.base is not None:
            return None
        domain = self.domains[name].for_seed(seed.fields.get(name))
        options = [*domain.choices, *domain.edges(name, [draft.rule]), *[None] * domain.optional]
        is_drawn = domain.low is not None and rng.random() > 1 / 3
        value = domain.draw(rng) if is_drawn else rng.choice(options)
        return value_edit(self.name, seed, name, value)


def _advice(value: Any) -> str:
    if isinstance(value, float) or len(readings(value)) > 1:
        return "Write the field as a plain number, such as 1200 or 12.5, and the same in the text."
    return "Write the value in the text as it stands in the field, so that both change."


def _domain(given: Any) -> Domain:
    given = {"choices": given} if isinstance(given, list | tuple) else given
    if not isinstance(given, Mapping):
        raise InputError(f"{given!r:.80} is no range. {_FORMS}")
    for key in given:
        require_known("unknown key", key, _KEYS)
    require_range(given)
    choices, optional = given.get("choices", ()), given.get("optional", False)
    if not isinstance(optional, bool):
        raise InputError(f"`optional` is true or false, not {optional!r}.")
    if ("min" in given) != ("max" in given) or ("min" in given and choices):
        raise InputError(f"a range has both `min` and `max`, and no `choices`. {_FORMS}")
    if not isinstance(choices, list | tuple) or not all(
        isinstance(choice, str | int | float | None) for choice in choices
    ):
        raise InputError("the choices are a list of words or numbers.")
    optional = optional or any(map(is_left_out, choices))
    choices = tuple(choice for choice in choices if not is_left_out(choice))
    if not (choices or optional or "min" in given):
        raise InputError(f"it has nothing to try. {_FORMS}")
    return Domain(as_number(given.get("min")), as_number(given.get("max")), choices, optional)
