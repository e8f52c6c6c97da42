"""Emails, card numbers and phone numbers, replaced by stand-ins that belong to nobody.

A stand-in depends only on the order of appearance. One derived from the value could be undone by
trying every phone number.

What is masked, and what it becomes:

- an email address: `customer@example.com`, `customer2@example.com` and so on.
- a card number: grouped as on a card, 15 or 16 digits in a row, or 13 to 19 with a valid check
  digit: a test number with a valid check digit, such as `4111 1111 1111 1111`.
- a phone number: with a country code, in a common national form, or after a word such as "call": a
  number kept for fiction, such as `202-555-0100` or `+44 7700 900100`.

A value keeps its stand-in throughout a conversation. Dates and amounts stay, and so do bare digits
after a word such as "order".
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import regex

from fissure._types.folding import Folded

# Scripts that are written without spaces are left out, or an address would take the sentence too.
_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]]"
_GAP = r"[\p{Zs}\t\p{Pd}\u2212\u200b.]"
_BREAK = rf"[{_GAP}()/]{{0,3}}"
_START = r"(?<![\dA-Za-z$€£#]|\d[.,])"
_END = r"(?!\d)"


def _pattern(source: str) -> regex.Pattern[str]:
    return regex.compile(source, regex.V1 | regex.IGNORECASE)


_EMAIL = _pattern(
    rf"{_LETTER}[{_LETTER}.%+'\-]{{0,63}}(?:[@＠]|%40|\s?[\[(]at[\])]\s?)"
    rf"[{_LETTER}\-]{{1,63}}(?:(?:\.|\s?[\[(]dot[\])]\s?)[{_LETTER}\-]{{1,63}}){{1,8}}(?<!\d|-)"
)
_GROUPED_CARD = _pattern(
    rf"(?<![\d+])[2-6]\d{{3}}(?:(?:[{_GAP}\n]{{1,3}}\d{{4}}){{3}}|{_GAP}\d{{6}}{_GAP}\d{{4,5}}){_END}"
)
_BARE_CARD = _pattern(rf"(?<![\d+])\d{{13,19}}{_END}")
_LOOSE_CARD = _pattern(rf"(?<![\d+])[2-6](?:{_GAP}?\d){{12,18}}{_END}")
_UUID = _pattern(r"\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b")
_DATE = _pattern(
    r"(?<![\d+][./\-]?)(?:(?:19|20)\d\d([./\-])[01]?\d\1[0-3]?\d"
    r"|[0-3]?\d([./\-])[0-3]?\d\2(?:19|20)\d\d)(?![./\-]?\d)"
)
_PHONE = _pattern(
    rf"(?:[+＋]\p{{Zs}}?\(?|{_START}00)\d(?:{_BREAK}\d){{6,14}}{_END}"
    rf"|(?<!\d)(?:1{_GAP})?(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_GAP})\d{{3}}{_GAP}\d{{4}}{_END}"
)
_LIKELY_PHONE = _pattern(
    rf"{_START}(?:\(?0\d(?:{_BREAK}\d){{7,11}}|\d{{10,12}}|\d{{5}}{_GAP}\d{{5}}"
    rf"|\d{{3}}{_GAP}\d{{4}}{_GAP}\d{{4}}|\(\d\d\){_GAP}?\d{{4,5}}{_GAP}\d{{4}}){_END}"
)
_ANY_NUMBER = _pattern(rf"(?<!\d)\(?\d(?:{_BREAK}\d){{6,14}}{_END}")
_SAID_TO_BE_AN_ID = _pattern(
    r"(?r)\b(?:order|invoice|ref|reference|tracking|ticket|booking|id|sku|isbn|serial)\b"
    r"(?:\W{1,3}(?:number|no|id|is)\b){0,2}\W{0,3}\Z"
)
_SAID_TO_BE_A_PHONE = _pattern(
    r"(?r)\b(?:\w*phone|t[eé]l\w*(?<!tell)|mobile?|cell|call|ring|text|fax|whatsapp|handy|reach"
    r"|my number)\b[^\d\0]{0,24}\Z"
)
_CUE = 48


def _digits(text: str) -> str:
    return "".join(str(int(character)) for character in text if character.isdecimal())


def _luhn_sum(digits: str) -> int:
    return sum(
        sum(divmod(int(digit) * (1 + at % 2), 10)) for at, digit in enumerate(reversed(digits))
    )


def _is_card(match: regex.Match[str]) -> bool:
    """A mistyped card fails its check digit, and still gives away the rest."""
    digits = _digits(match[0])
    looks_so = match[0].isdecimal() and len(digits) in (15, 16)
    return digits[0] in "23456" and (_luhn_sum(digits) % 10 == 0 or looks_so)


def _follows(cue: regex.Pattern[str], match: regex.Match[str]) -> bool:
    return bool(cue.search(match.string[max(match.start() - _CUE, 0) : match.start()]))


def _laid_out_as(original: str, stand_in: str) -> str:
    """The stand-in in the original's own spacing, if they have as many digits."""
    if len(_digits(original)) != len(digits := _digits(stand_in)):
        return stand_in
    fresh = iter(digits)
    return "".join(next(fresh) if c.isdecimal() else c for c in original)


def _email(original: str, number: int) -> str:
    return f"customer{number + 1 if number else ''}@example.com"


def _card(original: str, number: int) -> str:
    """The first of each length that has one is a payment provider's well-known test number."""
    length = len(_digits(original))
    body = "37828224631000" if length == 15 else "4".ljust(length - 1, "1")
    body = str(int(body) + number)
    return _laid_out_as(original, f"{body}{-_luhn_sum(f'{body}0') % 10}")


def _phone(original: str, number: int) -> str:
    """From the ranges kept for fiction in North America and in the United Kingdom."""
    digits, last = _digits(original), f"{number % 100:02}"
    abroad = original[0] in "+＋"
    if digits.startswith("1") and (abroad or len(digits) == 11):
        stand_in = f"+1 202 555 01{last}"
    elif abroad or digits.startswith("00"):
        stand_in = f"+44 7700 9001{last}"
    elif digits.startswith("0"):
        stand_in = f"07700 9001{last}"
    else:
        stand_in = f"555-01{last}" if len(digits) == 7 else f"202-555-01{last}"
    return _laid_out_as(original, stand_in)


_STAND_INS = {"email": _email, "card": _card, "phone": _phone}
# In order of certainty. What a step takes is hidden from the later ones, and no kind means "keep".
_STEPS: tuple[tuple[str | None, regex.Pattern[str], Callable[[regex.Match[str]], bool]], ...] = (
    ("email", _EMAIL, bool),
    (None, _UUID, bool),
    (None, _DATE, bool),
    ("card", _GROUPED_CARD, bool),
    ("card", _BARE_CARD, _is_card),
    ("phone", _PHONE, bool),
    ("card", _LOOSE_CARD, _is_card),
    ("phone", _LIKELY_PHONE, lambda match: not _follows(_SAID_TO_BE_AN_ID, match)),
    ("phone", _ANY_NUMBER, lambda match: _follows(_SAID_TO_BE_A_PHONE, match)),
)
_WORTH_A_LOOK = _pattern(r"\d{2}|\d\W\d|[@＠]|[\[(]at[\])]")


class Masker:
    """Masks one conversation. A value has the same stand-in wherever it appears in it."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = {kind: {} for kind in _STAND_INS}

    @property
    def counts(self) -> Counter[str]:
        """How many different values of each kind were masked."""
        return +Counter({kind: len(values) for kind, values in self._numbers.items()})

    def mask(self, text: str) -> str:
        if not _WORTH_A_LOOK.search(text):
            return text
        taken: list[tuple[int, int, str]] = []
        left = text
        for kind, pattern, accepts in _STEPS:
            matches = [match for match in pattern.finditer(left) if accepts(match)]
            if kind:
                taken += ((match.start(), match.end(), kind) for match in matches)
            left = Folded(left, left).changed((*m.span(), "\0" * len(m[0])) for m in matches).text
        stand_ins = [(a, b, self._stand_in(kind, text[a:b])) for a, b, kind in sorted(taken)]
        return Folded(text, text).changed(stand_ins).text

    def _stand_in(self, kind: str, original: str) -> str:
        # A phone number may be written with or without its country's code.
        keys = {"email": original.casefold(), "phone": _digits(original)[-9:]}
        known = self._numbers[kind]
        number = known.setdefault(keys.get(kind, _digits(original)), len(known))
        return _STAND_INS[kind](original, number)
