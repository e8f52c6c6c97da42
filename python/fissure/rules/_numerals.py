"""The numbers in a text, as people write them. One that reads two ways keeps both readings.

Libraries for this either need to be told the locale or guess it, and here neither will do.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from fissure._languages.telling import language_of
from fissure.rules._folding import fold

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
# Currencies whose users put a point between thousands.
_POINT_GROUPS = re.compile(
    r"€|eur|rp|idr|kr|[sn][eo]k|dkk|zł|pln|kč|czk|r\$|brl|tl|try|₺|₫|vnd|cop"
)
_GROUPED = re.compile(
    r"[1-9][0-9]{0,2}(?:([.,' ])[0-9]{3})(?:\1[0-9]{3})*|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
)
_ITEM = re.compile(r"(?m)^[ \t#*-]*\(?([0-9]{1,2})(?:[.)] +|、|\.(?=[^\x00-\u2e7f]))(?=\S)")
# Dashes that are no minus, citations, circled numbering, and names that look like thousands.
_NO_NUMBER = re.compile(
    r"(?<=[^\W\d])[–—]|—|(?<=[0-9][%€$£])[-–]|(?<=[0-9] [%€$£])[-–]|(?<=[0-9][a-z]{2})-"
    r"|(?<=[^\W\d]|[.\]])\ ?\[\^?[0-9]{1,2}\](?!\()|【[0-9:]+†[^】]{0,80}】|[①-⑳]"
    r"|(?<![\w$€£.,])(?:401\(?k|[48]K)\b"
)
_FRACTION = re.compile(r"(?:([0-9]{1,9}) ?)?([¼-¾⅐-⅞])")
_WRITE_A_POINT = ("en", "", "zh", "ja", "ko", "hi", "th", "he", "ms", "ar")


@dataclass(frozen=True, slots=True)
class Numeral:
    """`values` is the likelier reading of `written`, and `rival` another that it could have.

    `bare` is the figure without a word such as "million", unless it is a sum of money.
    """

    written: str
    values: tuple[float, ...]
    rival: tuple[float, ...] = ()
    bare: float | None = None


def numerals(text: str, decimal: str | None = None) -> list[Numeral]:
    """`decimal` settles whether `1.500` and `1,500` have decimals. Without it, a point does."""
    text = _FRACTION.sub(lambda m: f"{int(m[1] or 0) + unicodedata.numeric(m[2]):.4f}", text)
    text = fold(_NO_NUMBER.sub(" ; ", text).replace("\u202f", "'").replace("\u2009", "'")).text
    markers, last = set(), 0
    for item in _ITEM.finditer(text):
        if int(item[1]) in (1, last + 1):
            markers.add(item.start(1))
            last = int(item[1])
    matches = [match for match in _NUMERAL.finditer(text) if match.start("digits") not in markers]
    comma_seen = any(re.search(r",[0-9]{1,2}$|\.[0-9]{3}\.", m["digits"]) for m in matches)
    found: list[Numeral] = []
    end = -1
    for match in matches:
        numeral = _numeral(match, decimal, comma_seen)
        if match.start() == end and numeral.values and found[-1].values:  # as in "1万2000"
            head = found.pop()
            numeral = Numeral(head.written + match[0], (head.values[0] + numeral.values[0],))
        found.append(numeral)
        end = match.end() if match["scale"] and not match["scale"].isascii() else -1
    return found


def _numeral(match: re.Match[str], decimal: str | None, comma_seen: bool) -> Numeral:
    digits, word = match["digits"], (match["scale"] or "").strip().lower()
    scale = _SCALE_OF.get(word) or math.prod(_SCALE_OF[character] for character in word)

    def sized(plain: Iterator[str], times: int = scale) -> tuple[float, ...]:
        sign, exponent = match["sign"] or "", match["exponent"] or ""
        return tuple(float(Decimal(f"{sign}{each[:400]}{exponent}") * times) for each in plain)

    money = f"{match['currency'] or ''}{match['unit'] or ''}".strip().lower()
    rival: tuple[float, ...] = ()
    if decimal is None and re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", digits):
        is_continental = "." in digits and _POINT_GROUPS.match(money)
        if is_continental or comma_seen or language_of(match.string).code not in _WRITE_A_POINT:
            rival = sized(_plain(digits, ","))
    elif decimal is None and re.fullmatch(r"[0-9]+ [1-9][0-9]{2}", digits) and not money:
        # As in "2 100 ml bottles". English does not group by spaces.
        before_word = re.match(r" ?[A-Za-z]", match.string[match.end() : match.end() + 2])
        if before_word and language_of(match.string).code == "en":
            rival = sized(iter(digits.split()))
    values = sized(_plain(digits, decimal or "."))
    bare = next(iter(sized(_plain(digits, decimal or "."), 1)), None)
    return Numeral(match[0].strip(), values, rival, bare if word and not money else None)


def _plain(digits: str, decimal: str) -> Iterator[str]:
    """As Python writes them. Digits that make no one number, such as `1,2,3`, are several."""
    whole, mark, part = re.split(r"([.,])(?=[0-9]+$)|$", digits, maxsplit=1)
    if _GROUPED.fullmatch(digits) and (mark != decimal or mark in whole):
        yield re.sub(r"\D", "", digits)
    elif (
        mark and mark not in whole and (_GROUPED.fullmatch(whole) or not whole.strip("0123456789"))
    ):
        yield f"{re.sub(r'[^0-9]', '', whole) or 0}.{part}"
    elif not mark and digits.isdigit():
        yield digits
    else:
        # A date or a version keeps its first two parts, which read as a decimal.
        yield from re.findall(r"(?<![0-9.])[0-9]+(?:\.[0-9]+)?", digits)
