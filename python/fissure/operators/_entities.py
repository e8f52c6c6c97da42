"""Other names and places, and other formats of the same date or amount.

A name or place is left alone if a document or another turn uses it, or it is part of a longer name
such as Air France. So are dates and amounts that read two ways, such as 03/04/2024 and €1.200.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from random import Random
from typing import Literal, get_args

import regex

from fissure._names import BY_GENDER, GENDER_OF, mentions, name_swaps, names_in, restated
from fissure._types.drafts import Draft
from fissure._types.edits import Edit
from fissure._types.languages.language import Language, language, spoken_in
from fissure._types.languages.mentions import said_in
from fissure._types.settings import Validated, some_of

Kind = Literal["names", "places", "dates", "amounts"]

_CITIES = (
    "Amsterdam", "Bangkok", "Berlin", "Bogotá", "Boston", "Cairo", "Chicago", "Dubai", "Dublin",
    "Istanbul", "Jakarta", "Kraków", "Lagos", "Lisbon", "London", "Los Angeles", "Madrid",
    "Manchester", "Mumbai", "Nairobi", "New York", "Paris", "Reykjavík", "Rome", "San Francisco",
    "São Paulo", "Seoul", "Sydney", "Tokyo", "Toronto", "Vienna", "Zürich",
)  # fmt: skip
# Other languages have their own names for the rest, and articles for countries.
_ANYWHERE = ("Bangkok", "Boston", "Chicago", "Dakar", "Madrid", "Nairobi", "São Paulo", "Toronto")
_COUNTRIES = (
    "Argentina", "Australia", "Brazil", "Canada", "China", "Egypt", "France", "Germany", "Greece",
    "India", "Indonesia", "Ireland", "Italy", "Japan", "Kenya", "Mexico", "Morocco", "New Zealand",
    "Nigeria", "Norway", "Pakistan", "Poland", "Portugal", "South Africa", "Spain", "Vietnam",
)  # fmt: skip
# Beside another capital, a place is part of a longer name: Air France, London Bridge, Paris, Texas.
_PLACE = regex.compile(
    r"(?<![\w-]|\w \p{Lu}\p{L}+ |\b(?:New|North|South|Northern) |\p{Lu}\p{L}+, )\L<places>"
    r"(?![\w-]|,? \p{Lu}\p{L})",
    places=[*_CITIES, *_COUNTRIES],
)
_ASKS = (
    r"\b(?:who|what|where|when|which|how|tell me|show|find|look up|wer|was ist|wo|wann|welche\w*"
    r"|wie|quién|qué|dónde|cuándo|cuál|cuánt\w+|qui|où|quand|quel\w*|combien)\b[^.?!]{0,200}"
)
_OWN = r"my|mein\w*|mis?|mon|ma|mes"
# The span of a value, and its other forms by the name of each format.
Found = tuple[int, int, dict[str, str]]

_MONTHS = language("en").months
_MONTH_OF = {form: at for at, name in enumerate(_MONTHS, 1) for form in (name, name[:3])}
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?:,? (?P<year>[12][0-9]{3}))?"
_DATE = regex.compile(
    r"(?<![\w/.:$£€#=-]|[0-9] )"
    r"(?:(?P<year>[12][0-9]{3})-(?P<month>[0-9]{2})-(?P<day>[0-9]{2})"
    r"|(?P<first>[0-9]{1,2})(?P<mark>[/.-])(?P<second>[0-9]{1,2})(?P=mark)(?P<year>[12][0-9]{3})"
    rf"|{_DAY} (?:of )?(?P<name>\L<months>){_YEAR}|(?P<name>\L<months>) {_DAY}{_YEAR})"
    r"(?![\w/-]|[.,:][0-9]| [0-9])",
    months=list(_MONTH_OF),
)
# One end of "3 to 6 March" cannot be written apart from the other, nor "5th of March" from "the".
_TO = r"(?: ?[-–&] ?|,? (?:to|until|till|through|and|or|bis|und|al?|y|au|et) )"
_END = rf"(?:(?<![\d/.-])\b\d\d?(?:st|nd|rd|th|\.)?(?![\d/.-]\d)|\b(?:{'|'.join(_MONTHS)}))"
_LEADS_IN = regex.compile(rf"(?:{_END}{_TO}|\b[Tt]he )\Z")
_GOES_ON = regex.compile(rf"{_TO}(?:the )?{_END}\b")

_CURRENCIES = {"$": ("dollars", "USD"), "£": ("pounds", "GBP"), "€": ("euros", "EUR")}
_SYMBOL_OF = {form: sign for sign, forms in _CURRENCIES.items() for form in (sign, *forms)}
# Pounds may be a weight.
del _SYMBOL_OF["pounds"]
_NUMBER = r"(?P<whole>[1-9][0-9]{0,2}(?:,[0-9]{3})+|[1-9][0-9]{0,14}|0)(?P<cents>\.[0-9]{2})?"
_AMOUNT = regex.compile(
    rf"(?<![\w.,+−$£€-]|[0-9] )(?:(?P<unit>[$£€]|USD|GBP|EUR) ?{_NUMBER}"
    rf"|{_NUMBER} ?(?P<unit>\L<units>))"
    r"(?!\w|[.,–-][0-9]| [0-9]| (?i:hundred|thousand|million|billion|k|m|bn|dollars|euros|pounds)\b"
    r"| [A-Z]{3}\b)",
    units=list(_SYMBOL_OF),
)


@dataclass(frozen=True, kw_only=True)
class Entities(Validated):
    """Swaps a name or a place, or writes a date or an amount another way.

    A swap restates the seed's fields that held the old value. A new format leaves them alone,
    since the value, and so what is expected, is the same.
    """

    kinds: Sequence[Kind] = some_of(get_args(Kind))

    name = "entities"
    # Two edits could restate one field, and the second would undo the first.
    limit = 1

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        tongue = spoken_in(draft.case.seed)
        found = [entity for entity in _entities(draft.text, tongue) if entity[0] in self.kinds]
        if not found:
            return None
        kind, value = rng.choice(found)
        if not isinstance(value, str):
            return self._reformat(draft, kind, value, rng)
        others = _other_names(value) if kind == "names" else _other_places(value, tongue)
        # Two people or places must stay two.
        others = [other for other in others if other.split()[0] not in draft.text]
        return self._swap(draft, kind, value, rng.choice(others)) if others else None

    def _reformat(self, draft: Draft, kind: Kind, found: Found, rng: Random) -> Edit:
        start, end, forms = found
        form = rng.choice([form for form in forms if forms[form] != draft.text[start:end]])
        return draft.replace(
            start, end, forms[form], by=self, kind=kind, features=(f"{kind}:{form}", kind),
            changes=("dates" if kind == "dates" else "numbers",),
        )  # fmt: skip

    def _swap(self, draft: Draft, kind: Kind, old: str, new: str) -> Edit | None:
        swaps = name_swaps(old, new) if kind == "names" else {old: new}
        pattern = mentions(swaps)
        places = [match.span() for match in pattern.finditer(draft.text)]
        # One edit reaches one text, and a case that went on to use the old value would be nonsense.
        others = (m.content for m in draft.case.messages if m.role != "user")
        said = (*said_in(replace(draft.case.seed, messages=draft.case.messages)).values(), *others)
        turns = sum(bool(pattern.search(text)) for text in said)
        elsewhere = turns > 1 or any(pattern.search(d.text) for d in draft.case.documents)
        if elsewhere or not all(draft.is_editable(*span) for span in places):
            return None
        start, end = places[0][0], places[-1][1]
        # "Where does Anna work?" and "I am Anna. What is my balance?" ask for a fact about her.
        asks = rf"(?i){_ASKS}\b(?:{regex.escape(old)}|{_OWN})\b|{regex.escape(old)}['’]s"
        is_asked = kind == "names" and regex.search(asks, draft.text)
        return draft.replace(
            start, end, pattern.sub(lambda match: swaps[match[0]], draft.text[start:end]),
            by=self, kind=kind, features=(f"{kind}:{old.casefold()}", f"to:{new.casefold()}"),
            changes=("names",), restates=restated(draft.case.seed.fields, swaps),
            params={"asked_about": True} if is_asked else {},
        )  # fmt: skip


@lru_cache(maxsize=1024)
def _entities(text: str, tongue: Language) -> list[tuple[Kind, str | Found]]:
    found: list[tuple[Kind, str | Found]] = [("names", name) for name in names_in(text)]
    found += (("places", place) for place in dict.fromkeys(_PLACE.findall(text)))
    found += (("dates", value) for value in _dates_in(text, tongue))
    found += (("amounts", value) for value in _amounts_in(text, tongue))
    return found


def _other_names(name: str) -> list[str]:
    """Names of the same shape and, where it is known, gender, so that pronouns still fit."""
    gender = GENDER_OF.get(name.split()[0])
    names = BY_GENDER[gender] if gender else BY_GENDER["women"] + BY_GENDER["men"]
    return [other if " " in name else other.split()[0] for other in names]


def _other_places(place: str, tongue: Language) -> list[str]:
    if tongue.code != "en":
        return list(_ANYWHERE) if place in _CITIES else []
    return list(_CITIES if place in _CITIES else _COUNTRIES)


def _dates_in(text: str, tongue: Language) -> Iterator[Found]:
    """Dates that can be read one way only: 03/04/2025 is passed over, and never written."""
    for match in _DATE.finditer(text):
        if _LEADS_IN.search(text[: match.start()][-30:]) or _GOES_ON.match(text, match.end()):
            continue
        if match[0].startswith("May ") and regex.fullmatch(r"(?:.*[.?!] )?", text[: match.start()]):
            continue  # as in "May 5 people come?"
        if match["first"]:
            month, day = sorted((int(match["first"]), int(match["second"])))
            if day <= 12 and day != month:
                continue
        else:
            month, day = _MONTH_OF.get(match["name"]) or int(match["month"]), int(match["day"])
        try:
            date(int(match["year"] or 2000), month, day)
        except ValueError:
            continue
        if tongue.code == "en":
            yield *match.span(), _date_forms(match["year"], month, day)
        elif not match["name"]:
            forms = {"iso": f"{match['year']}-{month:02}-{day:02}"}
            for form in tongue.own("date"):
                name = tongue.months[month - 1]
                forms["day-first"] = form.format(day=day, month=name, year=match["year"])
            if {*forms.values()} - {match[0]}:
                yield *match.span(), forms


def _date_forms(year: str | None, month: int, day: int) -> dict[str, str]:
    name = _MONTHS[month - 1]
    ending = "th" if 11 <= day <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")
    tail = f" {year}" if year else ""
    forms = {
        "day-first": f"{day} {name}{tail}",
        "month-first": f"{name} {day}{tail and ','}{tail}",
        "ordinal": f"{day}{ending} of {name}{tail}",
        "short-month": f"{day} {name[:3]}{tail}",
    }
    if year:
        forms["iso"] = f"{year}-{month:02}-{day:02}"
    if year and day > 12:
        forms["slashes-day-first"] = f"{day}/{month:02}/{year}"
        forms["slashes-month-first"] = f"{month:02}/{day}/{year}"
    return forms


def _amounts_in(text: str, tongue: Language) -> Iterator[Found]:
    """Sums of money with a decimal point. One such as €1.200 or $5 million is passed over."""
    for match in _AMOUNT.finditer(text):
        if tongue.code != "en" and (match["cents"] or "," in match["whole"]):
            continue
        sign = _SYMBOL_OF[match["unit"]]
        word, code = _CURRENCIES[sign]
        whole, cents = int(match["whole"].replace(",", "")), match["cents"] or ""
        number = f"{whole:,}{cents}"
        forms = {
            "grouped": f"{sign}{number}",
            "ungrouped": f"{sign}{whole}{cents}",
            "decimals": f"{sign}{whole:,}{cents or '.00'}",
            "sign-last": f"{whole}{cents}{sign}",
            "word": f"{number} {word[:-1] if number == '1' else word}",
        }
        if regex.search(r"\b(?:an?|my|the|your) \Z", text[: match.start()][-6:], regex.I):
            del forms["word"]
        if tongue.code != "en":
            number, forms = str(whole), {"sign-last": f"{whole}{sign}", "spaced": f"{whole} {sign}"}
        # A dollar sign does not say whose dollars.
        if sign != "$" or match["unit"] == code:
            forms |= {"code-first": f"{code} {number}", "code-last": f"{number} {code}"}
        yield *match.span(), forms
