"""A seed's facts: the values that each may take, where its text mentions it, and changing both."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from random import Random
from typing import Any, NamedTuple

from fissure._types.cases import Seed
from fissure._types.conditions import as_number, is_left_out, meets, named_in
from fissure._types.edits import Edit
from fissure._types.records import as_text
from fissure._types.rules import Rule

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: number for number, word in enumerate(_SMALL.split())}
NUMBER_WORDS |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
_A_WORD = "|".join(NUMBER_WORDS)
_LETTER = "A-Za-zÀ-ɏ"
# No part of an id, a date, a time, an ordinal or a longer number.
_FIGURE = re.compile(
    rf"(?:(?<![\d_{_LETTER}])|(?<=USD|EUR|GBP|INR))(?<!\d[-/:.,])(?<![{_LETTER}]-)(?:(?<!\S)-)?"
    r"(?:\d{1,3}(?:,\d{3})++|\d++)(?:\.\d++)?+(?![-/:.,]\d|(?:st|nd|rd|th)\b)"
    rf"|(?<!-)(?<!\bno )\b(?:{_A_WORD})\b(?![ -](?:{_A_WORD}|hundred)\b)",
    re.IGNORECASE,
)
_SIGNS = "$£€¥₹"
_MONEY = re.compile("amount|price|cost|fee|total|fare|paid|balance|sum|refund", re.IGNORECASE)
_MOST_DECIMALS = 6


class Mention(NamedTuple):
    part: str
    start: int
    end: int


def figures_in(text: str) -> Iterator[tuple[float, int, int]]:
    """Each number, with its start and end."""
    for found in _FIGURE.finditer(text):
        if (number := as_number(NUMBER_WORDS.get(found[0].lower(), found[0]))) is not None:
            yield number, *found.span()


def spans_of(value: Any, text: str) -> list[tuple[int, int]]:
    """Where `text` has this value, as a number or as whole words."""
    if is_left_out(value):
        return []
    if (number := as_number(value)) is not None:
        if spans := [(start, end) for found, start, end in figures_in(text) if found == number]:
            return [span for span in spans if not text[span[0]].isalpha()] or spans
        if not isinstance(value, str):
            return []
    words = r"\s+".join(map(re.escape, as_text(value).split()))
    pattern = rf"(?<![\d{_LETTER}])(?<!\w['’]){words}(?![\d{_LETTER}])"
    matches = list(re.finditer(pattern, text, re.IGNORECASE))
    # "US" is not "us", and "new" is not the start of "New York".
    exact = [match for match in matches if match[0] == as_text(value)]
    return [match.span() for match in exact or matches]


def mark_of(text: str, start: int, end: int) -> str:
    """What tells a number from another: the sign before it, or else the word after."""
    if (sign := text[start - 1 : start]) and sign in _SIGNS:
        return sign
    word = re.match(r"[ -]?(%|[^\W\d]+)", text[end : end + 30])
    return word[1].casefold().removesuffix("s") if word else ""


def said_in(seed: Seed) -> dict[str, str]:
    turns = enumerate(seed.messages)
    return {f"message:{at}": turn.content for at, turn in turns if turn.role == "user"}


def is_beside(field: str, text: str, mention: Mention) -> bool:
    """Whether the field's name stands next to a value."""
    stems = re.findall(r"[^\W_]{3,}", field.casefold())
    after = re.match(r"\W{0,2}\w*", text[mention.end : mention.end + 30])
    before = re.search(r"\w*(?: of| is)?[ :#]{0,2}$", text[: mention.start][-30:])
    near = f"{before and before[0]} {after and after[0]}".casefold()
    return any(stem.removesuffix("s") in near for stem in stems)


def mentions_of(name: str, fields: Mapping[str, Any], texts: Mapping[str, str]) -> list[Mention]:
    """Where a number stands twice, as in "2 kettles, 2 days ago", a field's name claims its own."""
    value = fields.get(name)
    found = [Mention(part, *span) for part, text in texts.items() for span in spans_of(value, text)]
    if len(found) < 2 or as_number(value) is None:
        return found
    rivals = [other for other in fields if other != name and meets(fields[other], value)]
    unclaimed = [m for m in found if not any(is_beside(r, texts[m.part], m) for r in rivals)]
    signed = [each for each in unclaimed if texts[each.part][: each.start].endswith((*_SIGNS,))]
    beside = [each for each in found if is_beside(name, texts[each.part], each)]
    return (signed if _MONEY.search(name) else []) or beside or unclaimed or found


def _decimals(number: Any) -> int:
    return min(len(re.sub(r"\D", "", as_text(number).partition(".")[2])), _MOST_DECIMALS)


@dataclass(frozen=True, slots=True)
class Domain:
    """The values that a field may take: numbers from `low` to `high`, or `choices`."""

    low: float | None = None
    high: float | None = None
    choices: tuple[Any, ...] = ()
    optional: bool = False
    decimals: int = 0

    @property
    def step(self) -> float:
        return 10.0**-self.decimals if self.decimals else 1

    def rounded(self, number: float) -> float:
        return as_number(round(number, self.decimals)) or 0

    def for_seed(self, value: Any) -> Domain:
        """As fine as the seed's value, or as an end of the range."""
        return replace(self, decimals=max(map(_decimals, (value, self.low, self.high))))

    def within(self, test: Any) -> Domain:
        """Narrowed to what can meet a test. A range may still hold values that do not."""
        choices = tuple(choice for choice in self.choices if meets(choice, test))
        low, high, optional = self.low, self.high, self.optional and meets(None, test)
        if low is not None and high is not None and isinstance(test, Mapping):
            scale = 10**self.decimals
            low = max(low, self.rounded(math.ceil(test.get("min", low) * scale - 1e-6) / scale))
            high = min(high, self.rounded(math.floor(test.get("max", high) * scale + 1e-6) / scale))
            if low <= high:
                return replace(self, low=low, high=high, optional=optional)
        elif low is not None and high is not None:
            if any(isinstance(each, Mapping) for each in (test if isinstance(test, list) else ())):
                return replace(self, optional=optional)
            named = map(as_number, named_in(test))
            choices = tuple(n for n in named if n is not None and low <= n <= high)
        return Domain(choices=choices, optional=optional, decimals=self.decimals)

    def edges(self, name: str, rules: Iterable[Rule]) -> list[float]:
        """The ends of the range, and the numbers that rules name, each with its neighbours."""
        if self.low is None or self.high is None:
            return []
        named = []
        for rule in rules:
            conditions = map(as_number, named_in((rule.when or {}).get(name)))
            in_text = () if rule.when else (number for number, *_ in figures_in(rule.text))
            named += [number for number in (*conditions, *in_text) if number is not None]
        near = (self.rounded(n + steps * self.step) for n in named for steps in (0, -1, 1))
        return [
            n for n in dict.fromkeys((self.low, self.high, *near)) if self.low <= n <= self.high
        ]

    def draw(self, rng: Random) -> float:
        """From the range, evenly or by orders of magnitude."""
        assert self.low is not None and self.high is not None
        width = (self.high - self.low) / self.step
        steps = rng.random() * width if rng.random() < 0.7 else (width + 1) ** rng.random() - 1
        return self.rounded(self.low + steps * self.step)


def value_edit(operator: str, seed: Seed, name: str, value: Any) -> Edit | None:
    """Gives a field another value, or None to leave it out. None if that changes nothing."""
    old, texts = seed.fields.get(name), said_in(seed)
    mentions = mentions_of(name, seed.fields, texts)
    if not mentions or meets(old, value):
        return None
    spans = [
        dict(zip(("part", "start", "end", "payload"), (part, *made), strict=True))
        for part, start, end in mentions
        for made in [_restated(texts[part], start, end, value)]
    ]
    is_number = as_number(value) is not None and not isinstance(value, str)
    if is_number and isinstance(old, str | float):
        value = as_text(value) if isinstance(old, str) else float(value)
    return Edit(
        operator,
        name,
        "value",
        f"field:{name}",
        params={"value": value, "mentions": spans},
        changes=("meaning",),
        features=(f"value:{name} {as_text(value)}",),
    )


def _restated(text: str, start: int, end: int, value: Any) -> tuple[int, int, str]:
    """The span to replace, and the value as the old one was written."""
    old, before = text[start:end], text[max(0, start - 4) : start]
    if value is None:
        start -= len(before) - len(before.rstrip(f"{_SIGNS}#"))
        end += text[end : end + 1] == "%"
        if start and text[start - 1] == " ":
            return start - 1, end, ""
        return start, end + (text[end : end + 1] == " "), ""
    if not isinstance(value, str | bool) and as_number(value) is not None:
        decimals = max(_decimals(old), _decimals(value))
        return start, end, f"{value:{',' * (',' in old)}.{decimals}f}"
    new = as_text(value)
    if new.islower() and old[:1].isupper() and not text[:start].strip():
        new = new.capitalize()
    if article := re.search(r"(?<!\w)([Aa])n? $", before):
        wanted = f"{article[1]}{'n' * (new[:1].lower() in 'aeio' or new[:2].lower() == 'un')} "
        return start - len(article[0]), end, wanted + new
    return start, end, new
