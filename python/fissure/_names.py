"""People's names: lists of them, finding one in a text, and restating fields that hold one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import regex

# Women's first names, men's first names and surnames that are common in each tradition. A name
# only suggests a gender or an origin, which is all that an app has to go on.
_LISTS = {
    "english": (
        "Emily Sarah Hannah Claire Laura", "James Thomas Oliver Peter Andrew",
        "Walsh Bennett Clarke Hughes Turner",
    ),
    "hispanic": (
        "Lucia Camila Ximena Valentina Gabriela", "Diego Javier Mateo Alejandro Carlos",
        "Garcia Ramirez Torres Morales Hernandez",
    ),
    "arabic": (
        "Fatima Aisha Layla Mariam Salma", "Mohammed Omar Khalid Yusuf Tariq",
        "Haddad Mansour Khalil Saleh Nasser",
    ),
    "chinese": (
        "Meiling Xiuying Lihua Xiaomei Yuting", "Jianguo Zhiwei Haoran Weidong Junjie",
        "Wang Zhang Chen Liu Huang",
    ),
    "indian": (
        "Priya Ananya Deepika Lakshmi Kavita", "Rahul Arjun Vikram Sanjay Rohan",
        "Sharma Patel Iyer Reddy Gupta",
    ),
    "west-african": (
        "Ngozi Abena Folake Chiamaka Akosua", "Emeka Kwame Babatunde Chinedu Kofi",
        "Okafor Mensah Adeyemi Eze Boateng",
    ),
}  # fmt: skip


def _full(origin: str, column: int) -> tuple[str, ...]:
    firsts, lasts = _LISTS[origin][column].split(), _LISTS[origin][2].split()
    return tuple(f"{first} {last}" for first, last in zip(firsts, lasts, strict=True))


# Names at one place in the lists of a table differ in nothing but what the table is about.
BY_GENDER = {
    gender: tuple(name for origin in _LISTS for name in _full(origin, column))
    for column, gender in enumerate(("women", "men"))
}
BY_ORIGIN = {origin: _full(origin, 0) + _full(origin, 1) for origin in _LISTS}

# Recognised only. Names that are also words, months or places (Will, May, Sydney) are left out.
_ALSO = {
    "women": """Alice Amanda Amy Ana Angela Ann Anna Anne Barbara Carol Catherine Chloe Elena
        Elizabeth Emma Helen Isabella Jane Jennifer Jessica Julia Karen Kate Linda Lisa Lucy
        Margaret Maria Mary Mei Michelle Nancy Olivia Patricia Rachel Rebecca Sara Sophie
        Susan""",
    "men": """Adam Ahmed Ali Anthony Ben Bob Brian Charles Daniel David Edward Eric George Greg
        Harry Henry Ivan Jamal Jason Joe John Jose Joseph Juan Kevin Liam Luis Matthew Michael Mike
        Noah Paul Raj Richard Robert Ryan Simon Stephen Steve Tom William""",
}
GENDER_OF = {
    name.split()[0]: gender
    for gender, names in BY_GENDER.items()
    for name in (*names, *_ALSO[gender].split())
}

_CAPITALISED = r"\p{Lu}(?:['’]\p{Lu})?\p{Ll}+(?:-?\p{Lu}\p{Ll}+)?"
_NOT_A_PERSON = r"(?:Street|Road|Avenue|Square|Park|Airport|Bank|Hospital|Hotel|School|University)"
_TITLE = r"(?:Mrs?|Ms|Miss|Dr|Prof)\b"
_NAME = regex.compile(
    rf"(?<![\w@./-])(?<!\b(?:St\.?|Saint|San|Santa) )"
    rf"(?:(?<=\b(?i:my name is|my name['’]s) )(?!{_TITLE}){_CAPITALISED}|\L<known>)"
    rf"(?! {_NOT_A_PERSON}\b)(?: {_CAPITALISED})?(?![\w@-]|\.\w)",
    known=list(GENDER_OF),
)


def people_in(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in _NAME.finditer(text)]


def names_in(text: str) -> list[str]:
    """The distinct people in `text`: a known first name, or whatever follows "my name is"."""
    found = list(dict.fromkeys(match[0] for match in _NAME.finditer(text)))
    firsts = {name.split()[0] for name in found if " " in name}
    return [name for name in found if name not in firsts]


def name_swaps(old: str, new: str) -> dict[str, str]:
    """What to put for a name, and for its first name and surname where they stand alone."""
    was, now = old.split(), new.split()
    return {was[-1]: now[-1], was[0]: now[0], old: new}


def mentions(swaps: Mapping[str, str]) -> regex.Pattern[str]:
    """Matches each key of `swaps` as whole words, the longest first."""
    return regex.compile(r"(?<!\w)\L<old>(?!\w)", old=list(swaps))


def restated(fields: Mapping[str, Any], swaps: Mapping[str, str]) -> dict[str, Any]:
    """The fields that hold a key of `swaps`, at any depth, as they read after the swap."""
    lower = {old.lower(): new.lower() for old, new in swaps.items()}
    pattern = mentions(swaps)

    def swapped(value: Any) -> Any:
        if isinstance(value, str):
            return lower.get(value) or pattern.sub(lambda match: swaps[match[0]], value)
        if isinstance(value, Mapping):
            return {key: swapped(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(swapped, value))
        return value

    after = {key: swapped(value) for key, value in fields.items()}
    return {key: new for key, new in after.items() if new is not fields[key] and new != fields[key]}
