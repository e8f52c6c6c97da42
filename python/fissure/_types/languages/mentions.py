"""Where a text mentions a seed's fact, and the same text with another value in that place."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any, NamedTuple

from fissure._types.cases import Seed
from fissure._types.conditions import is_left_out, meets
from fissure._types.edits import KNOWS, Edit
from fissure._types.languages.language import Language, known_codes, language, tongue_for
from fissure._types.numbers import NUMBER_WORDS, Figure, as_number, figures, spelled_numbers
from fissure._types.prose import values_in
from fissure._types.records import as_text

# A seed's `days_mention` holds the words in which its `days` stands.
MARKED = "_mention"
_LETTER = "A-Za-zÀ-ɏ"
_SIGNS = "$£€¥₹"
_MONEY = re.compile("amount|price|cost|fee|total|fare|paid|balance|sum|refund", re.IGNORECASE)
_NEXT_WORDS = re.compile(rf" ?[%{_SIGNS}]?[ -]?([^\W\d_]+)(?: ([^\W\d_]+))?")
_LAST_WORDS = re.compile(rf"((?:[^\W\d_]+[ '’]){{0,2}}[^\W\d_]+)[ :#=]{{0,3}}[{_SIGNS}]?\Z")
_LINKS = {"of", "is", "was", "are", "were", "ist", "war", "von", "es", "de", "est", "était"}
_AFTER_A_NOUN = (None, "for", "to", "of", "from", "on", "in", "with", "and", "at", "de", "pour")
_NO_NOUNS = ("more", "now", "only", "each", "too", "today", "again", "left", "extra", "instead")
# A month or a name that is also a verb, as in "May I" and "I will".
_VERBS = {"may", "will", "can", "mark"}
_PRONOUN = r"(?i:I|we|you|he|she|it|they)"
_DAYS_IN = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_BETWEEN = r"(?: ?[-–] ?| (?:to|until|till|through|and|or|bis|und|al?|y|au|et)(?: the| zum)? )"
_CLOCK = re.compile(r"(?<![\d:.,])(\d+) ?(?:([ap]\.?m\b|o['’]clock)|Uhr\b)", re.IGNORECASE)


class Mention(NamedTuple):
    part: str
    start: int
    end: int


@lru_cache(maxsize=4096)
def _tongue(text: str) -> Language:
    """A few words may be taken for a language's kin, and then their units tell."""
    tongue = tongue_for(text)
    known = () if tongue.name else map(language, known_codes())
    return next((each for each in known if _units_in(text, each)), tongue)


def _units_in(text: str, tongue: Language) -> set[str]:
    forms = " ".join(tongue.units.values()).casefold().split()
    return {*forms}.intersection(re.findall(r"\w+", text.casefold()))


def _spelled(tongue: Language) -> dict[str, int]:
    return {word: int(number) for word, number in tongue.counting.items()} or NUMBER_WORDS


@lru_cache(maxsize=4096)
def figures_in(text: str) -> tuple[Figure, ...]:
    """Each reading of each number, in digits or in a word, that the writer may have meant."""
    tongue, found = _tongue(text), figures(text)
    first = {each.start: each for each in reversed(found)}
    readings = [each.start for each in found]

    def is_meant(figure: Figure) -> bool:
        """The point of "1.200 €" is no decimal point, nor is it in any German "1.200"."""
        if readings.count(figure.start) == 1 or (figure.decimal, figure.decimals) != (".", 3):
            return True
        return figure is first[figure.start] and tongue.decimal == "."

    return (*filter(is_meant, found), *spelled_numbers(text, _spelled(tongue)))


def spans_of(value: Any, text: str) -> list[tuple[int, int]]:
    """Where `text` has this value, as a number or as whole words."""
    if is_left_out(value):
        return []
    if (number := as_number(value)) is not None:
        spans = [(each.start, each.end) for each in figures_in(text) if each.value == number]
        if spans or not isinstance(value, str) or len(figures(value)) > 1:
            return [*dict.fromkeys(spans)]
    words = r"\s+".join(map(re.escape, as_text(value).split()))
    pattern = rf"(?<![\d{_LETTER}])(?<!\w['’]){words}(?![\d{_LETTER}])"
    matches = [each for each in re.finditer(pattern, text, re.IGNORECASE) if not _is_verb(each)]
    # "US" is not "us", and "new" is not the start of "New York".
    exact = [match for match in matches if match[0] == as_text(value)]
    return [match.span() for match in exact or matches]


def _is_verb(word: re.Match[str]) -> bool:
    if word[0].casefold() not in _VERBS:
        return False
    before, after = word.string[: word.start()].rstrip()[-8:], word.string[word.end() :]
    asks = word[0].islower() or not before[-1:].isalnum()
    follows = word[0].islower() and re.search(rf"\b{_PRONOUN}\Z", before)
    return bool(follows or (asks and re.match(rf" {_PRONOUN}\b", after)))


def mark_of(text: str, start: int, end: int) -> str:
    """What tells a number from another: the sign before it, or else the word after."""
    if (sign := text[start - 1 : start]) and sign in _SIGNS:
        return sign
    word = re.match(r"[ -]?(%|[^\W\d]+)", text[end : end + 30])
    return word[1].casefold().removesuffix("s") if word else ""


def said_in(seed: Seed) -> dict[str, str]:
    """The user's texts by part. A turn that is JSON has a part for each of its values."""
    texts: dict[str, str] = {}
    for at, turn in enumerate(seed.messages):
        if turn.role == "user":
            values = (values_in(turn.content) or {}).items()
            own = {f"message:{at}{name}": value.text for name, value in values}
            texts |= own or {f"message:{at}": turn.content}
    return texts


@lru_cache(maxsize=1024)
def _stems(field: str, tongue: Language) -> tuple[str, ...]:
    """How the words of a field's name begin, and the language's own words for them."""
    words = re.findall(r"[^\W_]{3,}", re.sub("(?<=[a-z])(?=[A-Z])", " ", field).casefold())
    stems = [word.removesuffix("s") for word in words]
    units = ([unit, *forms.casefold().split()] for unit, forms in tongue.units.items())
    plain = {*map(_unaccented, stems + words)}
    return *stems, *chain(*(forms for forms in units if plain & {*map(_unaccented, forms)}))


def _unaccented(word: str) -> bytes:
    return unicodedata.normalize("NFKD", word).encode("ascii", "ignore")


def _key_of(text: str, mention: Mention) -> str:
    """Its key, if it is a value of a JSON message by itself."""
    is_whole = len(text) - (mention.end - mention.start) <= 2
    return mention.part.partition("/")[2].partition(":")[2] if is_whole else ""


def _naming(field: str, text: str, mention: Mention) -> int:
    """How plainly the words around a value name the field: from 0, not at all, to 3."""
    stems = _stems(field, _tongue(text))
    after = _NEXT_WORDS.match(text[mention.end : mention.end + 60].casefold())
    found = _LAST_WORDS.search(text[max(0, mention.start - 60) : mention.start].casefold())
    before = [word for word in (found[1].split() if found else ()) if word not in _LINKS]
    key = _key_of(text, mention)
    rings = (
        [after and after[1], *_stems(key, _tongue(text))],
        before[-1:],
        [after and after[2], *before],
    )
    named = (any(word and word.startswith(stems) for word in ring) for ring in rings)
    return next((3 - ring for ring, is_named in enumerate(named) if is_named), 0)


def _is_money(field: str, text: str, mention: Mention) -> bool:
    around = text[max(0, mention.start - 1) : mention.end + 2]
    return bool(_MONEY.search(field)) and any(sign in around for sign in _SIGNS)


def mentions_of(name: str, fields: Mapping[str, Any], texts: Mapping[str, str]) -> list[Mention]:
    """Where a number stands twice, as in "2 kettles two days ago", a field claims its own."""
    value = fields.get(name)
    found = [Mention(part, *span) for part, text in texts.items() for span in spans_of(value, text)]
    if marked := [each for each in found if _is_marked(name, fields, texts[each.part], each)]:
        return marked
    if (number := as_number(value)) is None:
        return found
    if number == 1:
        # "One" is as often a pronoun, and "a" an article.
        articles = _articles(texts)
        places = ((each, texts[each.part]) for each in dict.fromkeys((*found, *articles)))
        sure = [e for e, text in places if text[e.start].isdigit() or _naming(name, text, e) == 3]
        found = sure or [each for each in found if each not in articles]
    if len(found) < 2:
        return [each for each in found if not _counts_another(name, texts[each.part], each)]
    rivals = [other for other in fields if other != name and meets(fields[other], value)]

    def claim(each: Mention) -> tuple[int, bool]:
        text = texts[each.part]
        lead = _naming(name, text, each) - max((_naming(r, text, each) for r in rivals), default=0)
        return lead + 4 * _is_money(name, text, each), lead > 0

    claims = {each: claim(each) for each in found}
    best = max(claims.values())
    if keyed := [e for e, c in claims.items() if c[1] and _key_of(texts[e.part], e)]:
        # The prose beside a key may tell of the same fact, unless another field claims that.
        prose = [each for each in found if not _key_of(texts[each.part], each)]
        best = max([(0, False), *(claims[each] for each in prose)])
        return [*keyed, *(each for each in prose if claims[each] == best)]
    # Another turn may name the same fact again.
    tops = {part: max(c for each, c in claims.items() if each.part == part) for part, *_ in found}
    return [each for each, c in claims.items() if c == best or (c[1] and c == tops[each.part])]


def _counts_another(field: str, text: str, mention: Mention) -> bool:
    """As the 2 does in "2 kettles, a couple of days ago", for `days`."""
    unit_is_apart = _units_in(text, _tongue(text)).intersection(_stems(field, _tongue(text)))
    noun = re.match(r" [^\W\d_]{4}", text[mention.end :])
    return bool(unit_is_apart and noun) and not _naming(field, text, mention)


def _articles(texts: Mapping[str, str]) -> list[Mention]:
    return [
        Mention(part, *word.span())
        for part, text in texts.items()
        for word in re.finditer(r"\w+(?= )", text)
        if word[0].casefold() in _tongue(text).articles
    ]


def _is_marked(name: str, fields: Mapping[str, Any], text: str, mention: Mention) -> bool:
    if is_left_out(words := fields.get(name + MARKED)):
        return False
    if words == _key_of(text, mention):
        return True
    places = re.finditer(re.escape(as_text(words).strip()), text, re.IGNORECASE)
    return any(each.start() <= mention.start and mention.end <= each.end() for each in places)


def is_in_doubt(name: str, seed: Seed, mentions: Sequence[Mention]) -> bool:
    """Whether a number's several mentions may be different facts."""
    texts, value = said_in(seed), seed.fields[name]
    if len(mentions) == 1 or as_number(value) is None:
        return False
    if all(_is_marked(name, seed.fields, texts[each.part], each) for each in mentions):
        return False
    # A key says what its value is, and one mention in the prose beside it is of the same thing,
    # if a name or a sign shows that.
    prose = [each for each in mentions if not _key_of(texts[each.part], each)]
    is_named = all(_naming(name, texts[each.part], each) for each in prose)
    if len(prose) == 1 and _is_money(name, texts[prose[0].part], prose[0]):
        return False
    # Two long numbers are seldom alike by chance, unless they are round.
    digits = len(as_text(value).rstrip("0")) if as_text(value).isdigit() else 0
    is_an_id = digits > 4 or (digits > 2 and is_named)
    return not is_an_id and not (is_named and len({each.part for each in prose}) == len(prose))


def is_known(seed: Seed, name: str) -> bool:
    """Whether the seed's customer knows this fact, and so can give it when asked."""
    known = seed.fields.get(KNOWS)
    return bool(seed.max_turns) and isinstance(known, Mapping) and name in known


def value_edit(operator: str, seed: Seed, name: str, value: Any) -> Edit | None:
    """Gives a field another value, or None to leave it out.

    None if that changes nothing, or would make a date or a time that there is not.
    """
    old, texts = seed.fields.get(name), said_in(seed)
    mentions = mentions_of(name, seed.fields, texts)
    if not (mentions or is_known(seed, name)) or meets(old, value):
        return None
    spans = []
    for part, start, end in mentions:
        text = texts[part]
        made = _restated(text, start, end, value)
        if not is_possible(text, *made):
            return None
        unit = _agreeing(text, start, end, old, value, name)
        keys = ("part", "start", "end", "payload")
        spans += [dict(zip(keys, (part, *each), strict=True)) for each in (made, *unit)]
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
    old, before, tongue = text[start:end], text[max(0, start - 4) : start], _tongue(text)
    if value is None:
        start -= len(before) - len(before.rstrip(f"{_SIGNS}#"))
        end += len(sign[0]) if (sign := re.match(rf"\s?[%{_SIGNS}](?!\d)", text[end:])) else 0
        if start and text[start - 1] == " ":
            return start - 1, end, ""
        return start, end + (text[end : end + 1] == " "), ""
    if not isinstance(value, str | bool) and (number := as_number(value)) is not None:
        here = (each for each in figures_in(text) if (each.start, each.end) == (start, end))
        return start, end, next(here, Figure(0)).write(number, tongue.decimal)
    new = as_text(value)
    if new.islower() and old[:1].isupper() and not text[:start].strip():
        new = new.capitalize()
    if tongue.code == "en" and (article := re.search(r"(?<!\w)([Aa])n? $", before)):
        wanted = f"{article[1]}{'n' * (new[:1].lower() in 'aeio' or new[:2].lower() == 'un')} "
        return start - len(article[0]), end, wanted + new
    return start, end, new


def _agreeing(
    text: str, start: int, end: int, old: Any, new: Any, field: str = ""
) -> Iterator[tuple[int, int, str]]:
    """The noun after a number, where a new number takes it from one to many or back."""
    was, now, tongue = as_number(old), as_number(new), _tongue(text)
    if was is None or now is None or (was == 1) == (now == 1) or text[end : end + 1] != " ":
        return
    before = "".join(text[max(0, start - 20) : start].casefold().split()[-1:])
    # Neither "a 1 day trip" nor "$1 stamps" counts its noun.
    if before in tongue.articles or before.endswith((*_SIGNS, "#")):
        return
    if not (words := _NEXT_WORDS.match(text, end)) or "%" in words[0]:
        return
    for at in (1, 2) if words[2] else (1,):
        for forms in map(str.split, tongue.units.values()):
            if words[at].casefold() in map(str.casefold, forms[:1] if was == 1 else forms[1:]):
                form = forms[0 if now == 1 else -1 if before in tongue.take_dative else 1]
                yield *words.span(at), form.upper() if words[at].isupper() else form
                return
    # In "order 5 arrives", the number is a name and the next word a verb.
    noun, stems = words[1], _stems(field, tongue)
    if tongue.code == "de" or not noun.islower() or noun in tongue.markers or len(noun) < 3:
        return
    if before.startswith(stems) and not noun.startswith(stems):
        return
    if now == 1 and re.search(r"..[^sui]s\Z", noun):
        one = re.sub(r"(?<=ss|[cs]h)es\Z|(?<=x)es\Z|s\Z", "", re.sub(r"ies\Z", "y", noun))
        yield *words.span(1), one
    elif was == 1 and noun[-1] != "s" and (words[2] in _AFTER_A_NOUN or noun.startswith(stems)):
        many = re.sub(r"(?<=[^aeiou])y\Z", "ie", re.sub(r"(x|[cs]h)\Z", r"\1e", noun))
        yield from [(*words.span(1), many + "s")] * (noun not in _NO_NOUNS)


@cache
def _dates(tongue: Language) -> re.Pattern[str]:
    month = "|".join(
        f"{name}|{name[:3]}" if tongue.code == "en" else name for name in tongue.months
    )
    day = r"(?<![\d,.:$£€])(-?\d+(?:[.,]\d+)?)(?:st|nd|rd|th|er|\.)?"
    days = rf"(?:{day}{_BETWEEN})?{day}"
    return re.compile(
        rf"{days} (?:of |de )?({month})\b|\b({month}) (?!(?:19|20)\d\d\b){days}", re.IGNORECASE
    )


def _impossible(text: str, tongue: Language) -> int:
    """How many of its dates and times no calendar or clock has."""
    hours = ((int(time[1]), time[2]) for time in _CLOCK.finditer(text))
    count = sum(not (1 <= hour <= 12 if of_twelve else hour <= 24) for hour, of_twelve in hours)
    for date in _dates(tongue).finditer(text) if tongue.months else ():
        month = date[3] or date[4]
        is_it = [name.casefold().startswith(month.casefold()) for name in tongue.months]
        last = _DAYS_IN[is_it.index(True)] if any(is_it) else 31
        days = [int(day) if day.isdigit() else 0 for day in filter(None, date.group(1, 2, 5, 6))]
        is_real = all(1 <= day <= last for day in days) and days == sorted({*days})
        count += not is_real and month not in _VERBS
    return count


def is_possible(text: str, start: int, end: int, new: str) -> bool:
    """False if this change makes "45 May", "from 9 to 6 March" or "17 pm"."""
    left, right, tongue = text[max(0, start - 30) : start], text[end : end + 30], _tongue(text)
    after = _impossible(left + new + right, tongue)
    return not after or after <= _impossible(left + text[start:end] + right, tongue)
