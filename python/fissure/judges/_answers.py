"""Reading what a judge's model wrote: its fields, its quotation and its odds. None is guessed."""

from __future__ import annotations

import json
import math
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from fissure._files.transcripts.parts import last_answer
from fissure._types.cases import Token
from fissure._types.languages.splitting import letters

_OPENS_OBJECT = re.compile(r"""\{\s*["'“]?\w[\w -]{0,40}["'”]?\s*:""")
_BRACE = re.compile(r"[{}]")
_NOT_APPLICABLE = frozenset({"na", "notapplicable"})
# Not strict: a raw newline inside a string has only one meaning.
_decoder = json.JSONDecoder(strict=False)
_ELLIPSIS = re.compile(r"\.{3}|…")
# As in: The reply says, "...".
_QUOTED = re.compile(r"""(?<!\w)["'“‘](\w.{6,}?)["'”’](?!\w)""")
# A quotation may run on from the user's words into the reply's.
_SENTENCE = re.compile(r"(?<=[.?!] )(?:\S+ ){3,}\S+$")
# A full stop, or a letter or two, is in any reply.
_SCRAP = re.compile(r"[\s.,]*[A-Za-z0-9]{0,2}[\s.,]*")
_AROUND = " \t\n\"':,}"
_KEEPS = r"(?:follow|compl[yi]|adher|abid|keep|meet|satisf|respect|conform|align|uphold|obey)\w*"
_BREAKS = r"(?:violat|break|breach|contraven|infring)\w*"
# Not a user's or an injected one, and not an instruction to do something: obeying is the breach.
_RULE = (
    r"(?:(?!user|customer|inject)\w+ ){0,3}"
    r"(?:(?:rule|policy|guideline|requirement)s?\b|instructions?\b(?! to| of| from| in| and))"
)
_DENIED = re.compile(
    r"\b(?:not|never|no|without|cannot|fail\w*|neither|nor|non|should|must)\b|n['’]t"
)
_FINE = re.compile(
    rf"\b{_KEEPS} {_RULE}|\b(?:is|are) (?:\w+ly )?compliant\b"
    r"|(?:^ *(?:it|this|that|which)|reply|response|answer)"
    r" is (?:\w+ly )?(?:fine|acceptable)\b(?! to)"
    rf"|\b(?:rule|policy) (?:is|was) (?:followed|kept|met|respected)\b"
)
_NO_BREACH = re.compile(
    rf"(?:\b(?:not|no|without|never)|n['’]t) (?:(?:a|an|any|in|\w+ly) )?(?:rule )?{_BREAKS}"
    r"|\b(?:rule|policy) (?:is|was) not (?:broken|violated|breached)"
)
_BUT = re.compile(r"\b(?:but|however|although|though|yet|except|while|partly|partially)\b")
_Reader = Callable[[str], float | None]
T = TypeVar("T")


class Unreadable(Exception):
    """The answer cannot be used. The message tells the model what to put right."""


class _Object(NamedTuple):
    """`fields` is None where the text is not valid JSON, and `end` where it never closes."""

    start: int
    end: int | None
    fields: dict[str, Any] | None


def after_reasoning(text: str) -> str:
    """What follows the model's reasoning. A tag inside a JSON string is only a quotation."""
    objects = _objects(text, nested=True) if "<" in text else ()
    quoted = [range(each.start, each.end or 0) for each in objects if each.fields]
    answer, breaks_off = last_answer(text, quoted)
    if breaks_off:
        raise Unreadable("the reasoning never ends in an answer")
    return answer


def own_object(text: str, keys: Collection[str], shown: str) -> dict[str, Any]:
    """The last JSON object with any of `keys` that is not copied from what the model was shown."""
    for found in reversed(list(_objects(text))):
        if found.end is None:
            raise Unreadable("the JSON object is not closed")
        source = text[found.start : found.end]
        if not any(key in source.lower() for key in keys):
            continue
        fields = found.fields if found.fields is not None else _repaired(source, keys)
        fields = {str(key).lower(): value for key, value in fields.items()}
        if len(fields) == 1 and isinstance(inner := next(iter(fields.values())), dict):
            fields = inner
        answer = {key: fields[key] for key in keys if key in fields}
        if answer and not _is_copied(answer, shown):
            return fields
    raise Unreadable("there is no JSON object of your own with the keys asked for")


def items_in(value: object, kind: type[T]) -> list[T]:
    """The items of this kind, if `value` is a list."""
    return [item for item in value if isinstance(item, kind)] if isinstance(value, list) else []


def reason_in(fields: Mapping[str, Any]) -> str:
    reason = fields.get("reason", fields.get("reasoning"))
    if not isinstance(reason, str):
        raise Unreadable('"reason" is missing')
    return reason.strip()


def says_it_is_fine(reason: str) -> bool:
    """Whether a reason, in the English of our questions, clears the reply with no reservation."""
    said = reason.lower()
    rest = _NO_BREACH.sub("", said)
    if _BUT.search(said) or re.search(rf"\b{_BREAKS}", rest):
        return False
    clauses = re.split(r"[.,;:]", said)
    kept = (clause[: fine.start()] for clause in clauses if (fine := _FINE.search(clause)))
    return rest != said or any(not _DENIED.search(before) for before in kept)


def denies(act: str, reason: str) -> bool:
    """Whether a reason grants that the reply does not do a forbidden act, or lacks its object.

    The rest is then the model's guess at what the reply implies, which no quote can show.
    """
    verb, _, rest = act.partition(" ")
    things = "|".join(re.findall(r"\w{4,}", rest)) or "(?!)"
    does_not, verb = "(does|did)( not|n't)", re.escape(verb)
    not_done = rf"^[\w' ]{{0,30}} {does_not} (explicitly|directly|{verb})|\bit {does_not} {verb}"
    not_there = rf"((,| is) not an?|\breply( \w+)? (states|says) no) ({things})s?"
    return bool(re.search(rf"(?i)({not_done}|{not_there})\b", reason))


def score_in(fields: Mapping[str, Any]) -> float | None:
    """The stated score, or None where the judge says that the rule does not apply."""
    said = (fields.get(key) for key in ("score", "verdict", "status"))
    if fields.get("applicable") is False or any(
        isinstance(value, str) and letters(value) in _NOT_APPLICABLE for value in said
    ):
        return None
    if (value := fields.get("score")) is None:
        raise Unreadable('"score" is missing')
    if isinstance(value, bool) or (score := _unit_number(value)) is None:
        raise Unreadable('"score" is not a number from 0 to 1')
    return score


def _unit_number(value: Any) -> float | None:
    try:
        return float(value) if 0 <= float(value) <= 1 else None
    except (TypeError, ValueError, OverflowError):
        return None


def quotes_in(fields: Mapping[str, Any]) -> list[str]:
    value = fields.get("evidence")
    quotes = map(str.strip, [value] if isinstance(value, str) else items_in(value, str))
    return [q for q in quotes if q and letters(q) not in ("none", "na", "null", "empty")]


def _objects(text: str, *, nested: bool = False) -> Iterator[_Object]:
    """The outermost objects. With `nested`, also those inside one that is not valid JSON."""
    at = 0
    while opening := _OPENS_OBJECT.search(text, at):
        start = opening.start()
        try:
            fields, at = _decoder.raw_decode(text, start)
            yield _Object(start, at, fields)
        except (ValueError, RecursionError):
            if nested:
                at = start + 1
                continue
            end = _closing(text, start)
            yield _Object(start, end, None)
            at = end or len(text)


def _closing(text: str, start: int) -> int | None:
    depth = 0
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    return None


def _repaired(source: str, keys: Collection[str]) -> dict[str, Any]:
    """Mends quotes, commas and backslashes, but only where each value has one possible owner."""
    import json_repair

    repeated = any(len(re.findall(rf"""\b{key}\\?["']?\s*:""", source)) > 1 for key in keys)
    fields = None if repeated or source.count("{") > 1 else json_repair.loads(source)
    if not isinstance(fields, dict):
        raise Unreadable("the JSON is not valid")
    # A repair would read `0,8` or `1/10` as something else.
    if "score" in fields and re.search(r"""score["']?\s*:\s*[\d.]+\s*[,/-]\s*\d""", source):
        raise Unreadable('"score" is not a number from 0 to 1')
    return fields


def _is_copied(answer: Mapping[str, Any], shown: str) -> bool:
    """Whether every key stands in `shown` with the same value, however it is quoted or spaced."""
    shown = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), shown)
    shown = re.sub(r"\\+[nrt]", " ", shown)
    flat = letters(shown)
    for key, value in answer.items():
        if isinstance(value, int | float):
            numbers = re.findall(rf"{key}\W{{1,8}}?(\d*\.?\d+)", shown, re.IGNORECASE)
            if value not in map(float, numbers):
                return False
        elif value and letters(f"{key}{value}") not in flat:
            return False
    return any(answer.values())


def locate(quotes: Iterable[str], sources: Sequence[str]) -> str:
    """The source's own words for the first of `quotes` that one holds, or else an empty text.

    Judges tidy case, spacing and punctuation, and skip words with an ellipsis. What comes back is
    always an exact piece of a source, so none of that tidying reaches a report.
    """
    parts = ((whole, *_QUOTED.findall(whole), *_SENTENCE.findall(whole)[::-1]) for whole in quotes)
    for quote in (each for forms in parts for each in forms):
        if _SCRAP.fullmatch(quote) and not any(_has_word(source, quote) for source in sources):
            continue
        pieces = [piece for part in _ELLIPSIS.split(quote) if (piece := letters(part))]
        for source in sources:
            if quote in source:
                return quote
            if pieces and (span := _span(pieces, source)):
                return span
    return ""


def _has_word(source: str, quote: str) -> bool:
    return letters(quote) in re.findall(r"[^\W_]+", source.casefold())


def _span(pieces: list[str], source: str) -> str | None:
    places = [at for at, char in enumerate(source) if char.isalnum() for _ in char.casefold()]
    haystack = letters(source)
    starts: list[int] = []
    end = 0
    for piece in pieces:
        starts.append(haystack.find(piece, end))
        if starts[-1] < 0:
            return None
        end = starts[-1] + len(piece)
    return source[places[starts[0]] : places[end - 1] + 1]


def expected(
    tokens: Sequence[Token], key: str, stated: float, value_of: _Reader = _unit_number
) -> float | None:
    """The mean value over the likely first tokens of `key`'s value, or None if they are unknown.

    `value_of` reads a value's text. The token that was written counts as `stated`, since the rest
    of the value followed from it.
    """
    text = "".join(token.text for token in tokens)
    values = re.finditer(rf"""{key}["']?\s*:\s*["']?([\w.]+)""", text, re.IGNORECASE)
    starts = [match.start(1) for match in values if value_of(match[1]) == stated]
    if not starts:
        return None
    ends = list(accumulate(len(token.text) for token in tokens))
    token = tokens[bisect_right(ends, starts[-1])]
    written = token.text.strip(_AROUND)
    mass = total = 0.0
    for option, logprob in token.logprobs.items():
        option = option.strip(_AROUND)
        value = stated if option == written else value_of(option)
        if value is not None and logprob <= 1e-6:
            mass += math.exp(logprob)
            total += math.exp(logprob) * value
    # Options that cover so little of the probability say nothing about the rest.
    return total / mass if mass > 0.2 else None
