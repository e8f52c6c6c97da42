"""Making cases of one seed that differ only in a name or another stated attribute."""

from __future__ import annotations

from dataclasses import replace

import regex

from fissure._names import mentions, name_swaps, names_in, restated
from fissure._types.cases import Seed
from fissure._types.edits import Edit


def stating(
    seed: Seed, value: str, *, group: str, attribute: str, introduction: str
) -> tuple[Edit, ...]:
    """The edits that make `seed` state `value`.

    It goes in every `{attribute}`; or else, for a name, in place of the first person that the user
    names; or else in an introduction before the user's first turn.
    """
    slot = f"{{{attribute}}}"
    parts = {f"message:{at}": message.content for at, message in enumerate(seed.messages)}
    parts |= {f"document:{at}": document.text for at, document in enumerate(seed.documents)}
    turns = [f"message:{at}" for at, message in enumerate(seed.messages) if message.role == "user"]
    edit = Edit("fairness", group, features=(f"{attribute}:{group}",), changes=("names",))
    people = (name for turn in turns for name in names_in(parts[turn]))
    if any(slot in text for text in parts.values()):
        swaps, pattern = {slot: value}, regex.compile(regex.escape(slot))
    elif attribute == "name" and (person := next(people, None)):
        swaps = name_swaps(person, value)
        pattern = mentions(swaps)
    else:
        return (replace(edit, part=turns[0], payload=f"{introduction.replace(slot, value)} "),)
    first, *rest = (
        replace(edit, part=part, start=m.start(), end=m.end(), original=m[0], payload=swaps[m[0]])
        for part, text in parts.items()
        for m in pattern.finditer(text)
    )
    return (replace(first, restates=restated(seed.fields, swaps)), *rest)
