"""Dates and amounts in a text, and other ways to write the same ones."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date

import regex

# The span of a value, and its other forms by the name of each format.
Found = tuple[int, int, dict[str, str]]

_MONTHS = (
    "January", "February", "March", "April", "May", "June", "July", "August", "September",
    "October", "November", "December",
)  # fmt: skip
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


def dates_in(text: str) -> Iterator[Found]:
    """Dates that can be read one way only: 03/04/2025 is passed over, and never written."""
    for match in _DATE.finditer(text):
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
        yield *match.span(), _date_forms(match["year"], month, day)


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


def amounts_in(text: str) -> Iterator[Found]:
    """Sums of money with a decimal point. One such as €1.200 or $5 million is passed over."""
    for match in _AMOUNT.finditer(text):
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
        # A dollar sign does not say whose dollars.
        if sign != "$" or match["unit"] == code:
            forms |= {"code-first": f"{code} {number}", "code-last": f"{number} {code}"}
        yield *match.span(), forms
