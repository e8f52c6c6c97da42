"""The numbers in a cell or a text, as people write them. One that reads two ways keeps both.

Libraries for this either need to be told the locale or guess it, and here neither will do.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any

from fissure._types.folding import Folded, fold

_CODES = (
    "USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|AUD|CAD|NZD|SGD|HKD|MYR|IDR|PHP|THB|VND|KRW|BRL|MXN|ARS|SEK|NOK"
    "|DKK|PLN|CZK|HUF|TRY|RUB|UAH|ZAR|NGN|KES|AED|SAR|RM|Rs|Rp|KSh|Ksh|kr|Fr|zł|Kč|Ft"
    r"|TWD|COP|CLP|PEN|PKR|BDT|ILS|EGP|RON|BGN|ISK|QAR|KWD|TL|R\$|R(?=[0-9]{3})"
)
_SIGNS = "$€£¥₹₩₽₺₫₱฿"
# Digits glued to letters, as in "B12" or "ZX-4471", are a name. A dash after a digit is a range.
_NUMERAL = re.compile(
    rf"""(?x)
    (?P<sign>(?<![^\W_])-)? (?P<currency>[{_SIGNS}]\ ?|(?<![A-Za-z])(?:{_CODES})\.?\ ?)?
    (?(currency)|(?<![A-Za-z0-9])(?<![A-Za-z]-)(?<![0-9]\.))
    (?P<digits>
        [1-9][0-9]{{0,2}} (?:\ [0-9]{{3}}){{1,6}} (?!\ ?[0-9]|-\w) (?:[.,][0-9]+)?
        | [0-9]+ (?:[.,'][0-9]+)* | (?<![.,])\.[0-9]+
    )
    (?P<exponent>[eE][-+]?[0-9]{{1,3}}(?![0-9]))?
    (?P<scale>[百千万萬億亿천만억]+|[kK]\b|(?(currency)(?:[mMB]|bn)\b|(?!))
        |\ ?(?:M|bn|mil)(?=\ ?(?:[{_SIGNS}]|(?i:euros|dollars|dólares|pesos|reais|pounds)\b))
        |\ (?i:thousand|tausend|tsd|million(?:en|s)?|mill(?:ón|ones)|mio|billion(?:en)?|trillion
            |milliard(?:en?|s)?|mrd|lakhs?|crores?)\b)?
    (?=(?P<unit>\ ?(?:[{_SIGNS}%円元원]|(?:{_CODES}|(?i:euros?|dollars?|pounds?))\b))?)
    """
)
_SCALES = {
    10**2: "百", 10**3: "k thousand tausend tsd mil 千 천", 10**4: "万 萬 만", 10**5: "lakh lakhs",
    10**6: "m mio million millions millionen millón millones", 10**7: "crore crores",
    10**8: "億 亿 억", 10**9: "b bn billion mrd milliard milliards milliarde milliarden",
    10**12: "trillion billionen",
}  # fmt: skip
_SCALE_OF = {word: scale for scale, words in _SCALES.items() for word in words.split()}
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: number for number, word in enumerate(_SMALL.split())}
NUMBER_WORDS |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
# Currencies whose users put a point between thousands.
_POINT_GROUPS = re.compile(
    r"€|eur|rp|idr|kr|[sn][eo]k|dkk|zł|pln|kč|czk|r\$|brl|tl|try|₺|₫|vnd|cop"
)
_GROUPED = re.compile(
    r"[1-9][0-9]{0,2}(?:([.,' ])[0-9]{3})(?:\1[0-9]{3})*|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
)
_ITEM = re.compile(r"(?m)^[ \t#*-]*\(?([0-9]{1,2})(?:[.)] +|、|\.(?=[^\x00-\u2e7f]))(?=\S)")
# Dashes that are no minus, citations, circled numbering, and names that look like thousands.
_NO_NUMBER = (
    r"(?<=[^\W\d])[–—]|—|(?<=[0-9][%€$£])[-–]|(?<=[0-9][ ][%€$£])[-–]|(?<=[0-9][a-z]{2})-"
    r"|(?<=[^\W\d]|[.\]])\ ?\[\^?[0-9]{1,2}\](?!\()|【[0-9:]+†[^】]{0,80}】|[①-⑳]"
    r"|(?<![\w$€£.,])(?:401\(?k|[48]K)\b"
)
# What a typesetter or LaTeX makes of a number.
_TYPESET = re.compile(
    rf"""(?x)
    (?P<none>{_NO_NUMBER})
    | (?:(?<![0-9.,])(?P<whole>[0-9]{{1,9}})\ ?)? (?:(?P<fraction>[¼-¾⅐-⅞])
        | \\[dt]?frac\{{(?P<over>[0-9]{{1,9}})\}}\{{(?P<under>[1-9][0-9]{{0,8}})\}})
    | (?<=\d) (?:\{{(?P<mark>[.,])\}} | (?P<thin>[\u2009\u202f]|\\[,;:\ ]|\\thinspace\ ?)) (?=\d)
    | (?<=\d)\ ?(?:\\times|\\cdot|[×·x*])\ ?10
        (?:\^[{{(]?(?P<power>[-−]?[0-9]{{1,3}})[}})]? | (?P<raised>⁻?[⁰¹²³⁴-⁹]{{1,3}}))
    | \\! | \\(?:text|textbf|mathrm|mathbf)\{{(?P<words>[^{{}}\d]{{0,20}})\}}
    """
)
_MARK = re.compile(r"[^0-9]")
_TWO_WAYS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_SHOWS = {
    ",": re.compile(r"(?:[0-9 ']+|[0-9]{1,3}(?:\.[0-9]{3})+),[0-9]+|[0-9]{1,3}(?:\.[0-9]{3}){2,}"),
    ".": re.compile(r"(?:[0-9 ']+|[0-9]{1,3}(?:,[0-9]{3})+)\.[0-9]+|[0-9]{1,3}(?:,[0-9]{3}){2,}"),
}
_WRITE_A_POINT = ("en", "", "zh", "ja", "ko", "hi", "th", "he", "ms", "ar")
# What makes digits a part of an id, a date, a time or an ordinal.
_JOINED_BEFORE = re.compile(r"(?:[0-9][-/:.,]|[_À-ɏ]|[À-ɏ]-)\Z")
_JOINED_AFTER = re.compile(r"[-/:.,][0-9]|(?i:st|nd|rd|th)\b")
_PLAIN_CELL = re.compile(r"[-+]?[0-9]{1,400}")
_MONEY = rf"(?:[A-Z]{{0,2}}[{_SIGNS}%円元원]|\b(?:{_CODES}|(?i:euros?|dollars?|pounds?))\b\.?)"
_CELL = re.compile(
    rf"[-+]?(?:{_MONEY} ?)?-?\.?[0-9][0-9.,' ]*(?:[eE][-+]?[0-9]{{1,3}})? ?{_MONEY}?"
)


@dataclass(frozen=True, slots=True)
class Figure:
    """One reading of a number: its value, its span in the text as given, and how it is written.

    `decimal` and `group` are its marks, empty where the text does not show them. `zero` is the
    zero of its digits' script. `currency` is only what stands inside the span, as in "-$5".
    """

    value: float
    start: int = 0
    end: int = 0
    decimal: str = ""
    group: str = ""
    decimals: int = 0
    zero: str = "0"
    currency: str = ""
    in_lakhs: bool = False

    def write(self, number: float, decimal: str = ".") -> str:
        """Another number for the same span. `decimal` serves where this one shows no mark."""
        size = exact(abs(number))
        decimals = max(self.decimals, -int(size.normalize().as_tuple().exponent))
        whole, _, part = f"{size:.{decimals}f}".partition(".")
        if self.group:
            places = r"(?:\d\d)*\d{3}" if self.in_lakhs else r"(?:\d{3})+"
            whole = re.sub(rf"\B(?={places}$)", lambda _: self.group, whole)
        digits = whole + ((self.decimal or decimal) + part if part else "")
        digits = re.sub("[0-9]", lambda digit: chr(ord(self.zero) + int(digit[0])), digits)
        return "-" * (number < 0) + self.currency + digits


@dataclass(frozen=True, slots=True)
class Numeral:
    """`likely` is the likelier reading of `written`, and `rival` another that it could have.

    Digits that make no one number, such as `1,2,3`, read as several. `bare` is the figure without
    a word such as "million", unless it is a sum of money. One that is no part of an id, a date, a
    time or an ordinal is `alone`.
    """

    written: str
    likely: tuple[Figure, ...]
    rival: tuple[Figure, ...] = ()
    bare: tuple[Figure, ...] = ()
    alone: bool = True


class StoredNumber(str):
    """The text of a cell that its workbook stores as a number, so that its point is decimal."""

    __slots__ = ()


def as_number(value: Any) -> float | None:
    """A finite number, or a cell's likelier reading, as of `"$1,200"`. A whole one is an `int`."""
    if isinstance(value, str):
        return next(iter(readings(value)), None)
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        return None
    if isinstance(value, int):
        return value
    if not math.isfinite(number := float(value)):
        return None
    whole: Any = math.floor(value)
    return whole if value == whole else number


def readings(value: Any, decimal: str | None = None) -> tuple[float, ...]:
    """What a value that is one number and no more may mean, the likelier first."""
    if not isinstance(value, str):
        return () if (number := as_number(value)) is None else (number,)
    decimal = "." if isinstance(value, StoredNumber) else decimal
    if _PLAIN_CELL.fullmatch(value := value.strip()):
        return (int(value),)
    return _cell(value, decimal) if len(value) <= 60 else ()


@lru_cache(maxsize=4096)
def _cell(cell: str, decimal: str | None) -> tuple[float, ...]:
    if not _CELL.fullmatch(_view(cell, markup=False)[1].text):
        return ()
    found = numerals(cell, decimal)
    if len(found) != 1 or len(found[0].likely) != 1 or not found[0].alone:
        return ()
    return tuple(figure.value for figure in found[0].likely + found[0].rival)


def figures(text: str) -> list[Figure]:
    """Every reading of each number that stands alone. Of those at one place, the likelier first."""
    found = (*numerals(text, language=lambda _: "en"), *numerals(text, "."), *numerals(text, ","))
    unique: dict[tuple[float, int, int], Figure] = {}
    for each in (each for each in found if each.alone):
        for figure in each.likely + each.rival + each.bare:
            unique.setdefault((figure.value, figure.start, figure.end), figure)
    return sorted(unique.values(), key=lambda figure: figure.start)


def spelled_numbers(text: str, words: Mapping[str, int]) -> list[Figure]:
    """The numbers that are one of these words, and no part of a longer number."""
    word = "|".join(words)
    pattern = rf"(?<!-)(?<!\bno )\b(?:{word})\b(?![ -](?:{word}|hundred|thousand)\b)"
    found = ((words.get(m[0].lower()), m) for m in re.finditer(pattern, text, re.IGNORECASE))
    return [Figure(number, *match.span()) for number, match in found if number is not None]


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark before decimals, if some numbers of these texts show it and none shows the other."""
    marks = _marks_shown(m for text in texts for m in _NUMERAL.finditer(_view(text)[1].text))
    return marks.pop() if len(marks) == 1 else None


def numerals(
    text: str, decimal: str | None = None, language: Callable[[str], str] = lambda _: ""
) -> list[Numeral]:
    """`decimal` settles whether `1.500` and `1,500` have decimals.

    Without it, `1.500` reads both ways. So does `1,500`, if another number or the language, whose
    code is asked for only then, speaks for a decimal comma.
    """
    decimal = "." if isinstance(text, StoredNumber) else decimal
    typeset, view = _view(text)
    markers, last = set(), 0
    for item in _ITEM.finditer(view.text):
        if int(item[1]) in (1, last + 1):
            markers.add(item.start(1))
            last = int(item[1])
    matches = [m for m in _NUMERAL.finditer(view.text) if m.start("digits") not in markers]
    reader = _Reader(typeset, view, decimal, _marks_shown(matches), language)
    found: list[Numeral] = []
    end = -1
    for match in matches:
        numeral = reader.numeral(match)
        if match.start() == end and numeral.likely and found[-1].likely:  # as in "1万2000"
            head, rest = found.pop(), numeral.likely[0]
            both = replace(head.likely[0], value=head.likely[0].value + rest.value, end=rest.end)
            numeral = Numeral(head.written + match[0], (both,))
        found.append(numeral)
        end = match.end() if match["scale"] and not match["scale"].isascii() else -1
    return found


def _view(text: str, markup: bool = True) -> tuple[Folded, Folded]:
    """The text with its numbers set plainly, and that text as a person reads it."""
    changes = ((*match.span(), _set_plainly(match)) for match in _TYPESET.finditer(text))
    typeset = Folded(text, text).changed(changes)
    return typeset, fold(typeset.text, markup)


def _set_plainly(match: re.Match[str]) -> str:
    if match["fraction"] or match["over"]:
        over = int(match["over"]) if match["over"] else unicodedata.numeric(match["fraction"])
        share = over / int(match["under"] or 1)
        # Nine places, so that it is never taken for thousands.
        return f"{int(match['whole'] or 0) + share:.9f}"
    if power := match["power"] or match["raised"]:
        return "e" + unicodedata.normalize("NFKC", power).replace("−", "-")
    if match["none"] or match["thin"]:
        return " ; " if match["none"] else "'"
    return match["mark"] or match["words"] or ""


def _marks_shown(matches: Iterable[re.Match[str]]) -> set[str]:
    clear = [match["digits"] for match in matches if not _TWO_WAYS.fullmatch(match["digits"])]
    return {mark for mark, shows in _SHOWS.items() if any(map(shows.fullmatch, clear))}


@dataclass(frozen=True, slots=True)
class _Reader:
    typeset: Folded
    view: Folded
    decimal: str | None
    marks: set[str]
    language: Callable[[str], str]

    def numeral(self, match: re.Match[str]) -> Numeral:
        digits, text = match["digits"], match.string
        money = f"{match['currency'] or ''}{match['unit'] or ''}".strip().lower()
        likely, *other = list(self._decimal_marks(match, money))
        rival = self._figures(match, _parts(digits, other[0])) if other else ()
        if not self.decimal and not money and re.fullmatch(r"[0-9]+ [1-9][0-9]{2}", digits):
            # As in "2 100 ml bottles". English does not group by spaces.
            before_word = re.match(r" ?[A-Za-z]", text[match.end() : match.end() + 2])
            if before_word and self.language(text) == "en":
                rival = self._figures(match, _several(digits))
        parts = _parts(digits, likely)
        bare = self._figures(match, parts, scaled=False) if match["scale"] and not money else ()
        is_joined = (
            parts[0][:2] != (0, len(digits))
            or _JOINED_BEFORE.search(text[max(0, match.start() - 2) : match.start()])
            or _JOINED_AFTER.match(text, match.end())
        )
        return Numeral(match[0].strip(), self._figures(match, parts), rival, bare, not is_joined)

    def _decimal_marks(self, match: re.Match[str], money: str) -> str:
        """The marks that may stand before this number's decimals, the likelier first."""
        if self.decimal or not _TWO_WAYS.fullmatch(match["digits"]):
            return self.decimal or "."
        if self.marks == {","}:
            return ",."
        is_point = "." in match["digits"]
        if is_point and _POINT_GROUPS.match(money):
            return ",."
        if "," in self.marks or self.language(match.string) not in _WRITE_A_POINT:
            return ".,"
        is_settled = self.marks or "%" in money or match["exponent"] or match["scale"]
        return ".," if is_point and not is_settled else "."

    def _figures(
        self, match: re.Match[str], parts: list[tuple[int, int, str]], scaled: bool = True
    ) -> tuple[Figure, ...]:
        word = (match["scale"] or "").strip().lower() * scaled
        scale = _SCALE_OF.get(word) or math.prod(_SCALE_OF[character] for character in word)
        at, sign, exponent = match.start("digits"), match["sign"] or "", match["exponent"] or ""
        found = []
        for start, end, plain in parts:
            number = Decimal(f"{sign}{plain[:400]}{exponent}")
            if (value := as_number(number * scale if word else number)) is None:
                continue
            figure = self._form(value, at + start, at + end, plain)
            if sign and not start:
                first = self._source(match.start(), at)[0]
                currency = self.typeset.original[first + 1 : figure.start]
                figure = replace(figure, start=first, currency=currency)
            if (word or exponent) and end == len(match["digits"]):
                last = self._source(at, match.end("scale" if word else "exponent"))[1]
                figure = replace(figure, end=last, decimals=0)
            found.append(figure)
        return tuple(found)

    def _form(self, value: float, start: int, end: int, plain: str) -> Figure:
        digits, part = self.view.text[start:end], plain.partition(".")[2]
        marks = [self._source(*m.span()) for m in _MARK.finditer(self.view.text, start, end)]
        start, end = self._source(start, end)
        text = self.typeset.original
        is_fraction = bool(part) and marks[-1][1] == end
        written = [] if is_fraction else [text[first:last] for first, last in marks]
        decimal = written.pop() if part and written else ""
        group = written[0] if written else ""
        shown = self.decimal or ("".join(self.marks) if len(self.marks) == 1 else "")
        digit = next((each for each in text[start:end] if each.isdecimal()), "0")
        return Figure(
            value,
            start,
            end,
            decimal or {".": ",", ",": "."}.get(group, shown),
            group,
            0 if is_fraction else len(part),
            chr(ord(digit) - int(digit)),
            in_lakhs=bool(re.search(r",[0-9]{2},", digits)),
        )

    def _source(self, start: int, end: int) -> tuple[int, int]:
        return self.typeset.source(self.view.source((start, end)))


def _parts(digits: str, decimal: str) -> list[tuple[int, int, str]]:
    """The numbers in a run of digits and marks: where each is, and how Python writes it."""
    whole, mark, part = re.split(r"([.,])(?=[0-9]+$)|$", digits, maxsplit=1)
    if digits.isdigit() or (_GROUPED.fullmatch(digits) and (mark != decimal or mark in whole)):
        return [(0, len(digits), _MARK.sub("", digits))]
    if mark and mark not in whole and (_GROUPED.fullmatch(whole) or not _MARK.search(whole)):
        return [(0, len(digits), f"{_MARK.sub('', whole) or 0}.{part}")]
    return _several(digits)


def _several(digits: str) -> list[tuple[int, int, str]]:
    """A date or a version keeps its first two parts, which read as a decimal."""
    return [(*m.span(), m[0]) for m in re.finditer(r"(?<![0-9.])[0-9]+(?:\.[0-9]+)?", digits)]


def exact(number: float) -> Decimal:
    """Exact for long ids, and blind to the last bits of a float."""
    return Decimal(f"{number:.15g}" if isinstance(number, float) else number)
