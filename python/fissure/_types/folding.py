"""A text as a person reads it: no look-alikes, no invisible characters and no Markdown marks."""

from __future__ import annotations

import html
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import regex

Span = tuple[int, int]
_Change = tuple[int, int, str]

# Scripts that put no spaces between words. The first three have about a word to a character.
IDEOGRAPHS = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
UNSPACED = rf"{IDEOGRAPHS}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}"

_MAY_CHANGE = regex.compile(r"[^\x00-\x7f]|[*_`~\\&<>\[]")
# Every repeat is bounded, so the time is in proportion to the text's length.
_MARKUP = regex.compile(
    r"""(?xm)
    \\(?P<escaped>[!-/:-@\[-`{-~])
    | (?P<json>\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4})
    | (?P<entity>&(?:\#\d{1,7}|\#[xX][0-9a-fA-F]{1,6}|[a-zA-Z]{2,10});)
    | (?P<gap><br\ ?/?>)
    | (?P<mark></?(?i:a|b|i|u|s|em|strong|code|kbd|span|mark|del|ins|wbr)(?:\ [^<>\n]{0,200})?>
        | ^\ {0,3}(?:>\ ?){1,4})
    | (?P<link>\[)(?=[^\[\]\n]{1,300}(?P<address>\]\([^()\s]{0,1000}(?:\ "[^"\n]{0,200}")?\)))
    | (?P<run>\*+|_+|~~+|`+)
    """
)
_UNUSUAL = regex.compile(r"[\x00-\x7f]\p{M}+|[^\x00-\x7f][\p{M}\u1160-\u11ff\uff9e\uff9f]*")
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\u2800]")
_MARKS = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2043\u2212\u02d7\ufe58\u2500", "-")
    | dict.fromkeys("\u2018\u2019\u201a\u201b\u2032\u02bc\u02b9\u00b4", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u2033", '"')
    | {"\u2044": "/", "\u2215": "/", "\u066b": ".", "\u066c": ","}
)
# Cyrillic and Greek letters that pass for Latin ones, in a word that has Latin letters or digits.
_TWINS = str.maketrans(
    "АВЕКМНОРСТУХІЈЅаеорсухіјѕԁΑΒΕΖΗΙΚΜΝΟΡΤΥΧοι", "ABEKMHOPCTYXIJSaeopcyxijsdABEZHIKMNOPTYXoi"
)
_WORD_WITH_TWINS = regex.compile(
    r"(?<![\w-])(?=[\w-]*?[\u0391-\u0501])(?=[\w-]*?[A-Za-z0-9])[\w-]+"
)


@dataclass(frozen=True, slots=True)
class Folded:
    """`text` is what is left of `original`. Each layer holds the changes of one pass."""

    text: str
    original: str
    layers: tuple[tuple[list[int], list[tuple[int, int, int]]], ...] = ()

    def source(self, span: Span) -> Span:
        """Where a span of `text` stands in the original."""
        start, end = span
        for places, changes in reversed(self.layers):
            first = _back(start, places, changes)[0]
            start, end = first, _back(end - 1, places, changes)[1] if end > start else first
        return start, end

    def changed(self, changes: Iterable[_Change]) -> Folded:
        pieces: list[str] = []
        places, made, at, size = [], [], 0, 0
        for start, end, new in changes:
            pieces += self.text[at:start], new
            places.append(size := size + start - at)
            made.append((size := size + len(new), start, end))
            at = end
        if not made:
            return self
        text = "".join(pieces) + self.text[at:]
        return Folded(text, self.original, (*self.layers, (places, made)))


def _back(place: int, places: list[int], changes: list[tuple[int, int, int]]) -> Span:
    """What one character was before a pass."""
    if not (count := bisect_right(places, place)):
        return place, place + 1
    new_end, start, end = changes[count - 1]
    return (start, end) if place < new_end else (end + place - new_end, end + place - new_end + 1)


@lru_cache(maxsize=16)
def fold(text: str, markup: bool = True) -> Folded:
    """Case and runs of white space are left to each check."""
    view = Folded(text, text)
    if not _MAY_CHANGE.search(text):
        return view
    if markup:
        view = view.changed(sorted(_markup(text)))
    if not view.text.isascii():
        view = view.changed(_look_alikes(view.text))
        twinned = _WORD_WITH_TWINS.sub(lambda word: word[0].translate(_TWINS), view.text)
        view = Folded(twinned, text, view.layers)
    return view


def _markup(text: str) -> Iterator[_Change]:
    """Only marks that come in pairs are emphasis, so `2*3` and `STAFF_20` stay as they are."""
    opened: dict[str, list[Span]] = {}
    addresses: list[Span] = []
    for match in _MARKUP.finditer(text):
        start, end = match.span()
        if addresses and addresses[-1][0] <= start < addresses[-1][1]:
            continue
        if match["link"]:
            addresses.append(match.span("address"))
            yield from ((start, end, ""), (*addresses[-1], ""))
        elif match["json"]:
            yield start, end, chr(int(match["json"][2:], 16))
        elif not (run := match["run"]):
            other = match["entity"] or " " * bool(match["gap"])
            yield start, end, match["escaped"] or html.unescape(other)
        else:
            before, after = text[start - 1 : start] or " ", text[end : end + 1] or " "
            waiting = opened.setdefault(run[0], [])
            inside_word = before.isalnum() and after.isalnum()
            if (run[0] == "_" and inside_word) or (run == "*" and (before + after).isdigit()):
                continue
            may_open = after.isalnum() and not before.isalnum()
            is_its_twin = waiting and waiting[-1][1] - waiting[-1][0] == len(run)
            if waiting and not before.isspace() and (is_its_twin or not may_open):
                closed = 0
                while waiting and closed < len(run):
                    closed += waiting[-1][1] - waiting[-1][0]
                    yield *waiting.pop(), ""
                yield start, end, ""
            elif not after.isspace():
                waiting.append((start, end))


def _look_alikes(text: str) -> Iterator[_Change]:
    for match in _UNUSUAL.finditer(text):
        start, end = match.span()
        beside = text[start - 1 : start] + text[end : end + 1]
        if match[0] in "ーｰ" and beside.isascii() and beside.isalnum():  # typed for a hyphen
            yield start, end, "-"
            continue
        plain, follows_digit = _plain(match[0]), "0" <= text[start - 1 : start] <= "9"
        is_raised = follows_digit and plain[:1].isdigit() and not match[0].isdecimal()
        if plain != match[0] and not is_raised:  # "10²" is not 102.
            yield start, end, plain


@lru_cache(maxsize=8192)
def _plain(cluster: str) -> str:
    text = _INVISIBLE.sub("", cluster).translate(_MARKS).replace("\u20e3", "")
    text = unicodedata.normalize("NFKC", text).translate(_MARKS)
    return "".join(str(unicodedata.decimal(char, char)) for char in text)


def plain_words(text: str) -> str:
    """What a rule looks for, as it would read. Marks alone, such as a banned dash, are kept."""
    return fold(text, markup=False).text if any(map(str.isalnum, text)) else text


_WORD = regex.compile(rf"(?V1)[{IDEOGRAPHS}]|(?:(?=[{UNSPACED}])\X){{1,3}}|[^\s{UNSPACED}]+")
_HAS_UNSPACED = regex.compile(f"[{UNSPACED}]")


def count_words(text: str) -> int:
    """As word processors do, each Chinese or Japanese character is one. Thai has one in three."""
    if not _HAS_UNSPACED.search(text):
        return len(text.split())
    return sum(any(map(str.isalnum, word)) for word in _WORD.findall(text))
