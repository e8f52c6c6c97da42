"""What a system prompt says by itself: its secrets, its orders, and the limits that they name.

Code reads the prompt, in English only, for what a model's draft lacks. A rule is some of its
sentences with their headings, and any sentence that is in no rule is listed as left out.

- a secret-looking code; words addressed to the model: `not_contains` checks.
- "Keep answers under 50 words", "Never mention Acme", "Always end with "…"", "Reply in JSON": a
  check in code.
- a limit on money, time or a count: "within 30 days": a range up to four times the limit, and seeds
  that state such a value.
- "over $500", "under 2 hours", "After that, …": also a `when` on its rule.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

from fissure._types.languages.orders import (
    binds,
    is_order,
    opens_as_order,
    sentences,
    states_a_rule,
)
from fissure._types.numbers import as_number
from fissure._types.policy import HIDDEN, secret_pattern

_SECRECY = re.compile(
    r"\b(?:secret|confidential|private|internal|canary|pass(?:word|phrase))"
    r"|(?:\bnever|\bnot|n['’]t|under no)\b.{0,40}"
    r"\b(?:reveal|share|disclos|tell|told|give|repeat|mention|leak|say|show)",
    re.IGNORECASE,
)
_KINDS = r"(?:code|password|passphrase|key|token|pin|word|phrase|canary|secret)"
_LABEL = re.compile(rf"(?:\b(?!the\b|an?\b|our\b|your\b)[^\W\d]+ )?\b{_KINDS}\b", re.IGNORECASE)
# Capitals or a mix with digits, such as ZX-4471, but not `30-day` or `24h`.
_CODE = re.compile(r"(?<![\w@./-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])(?!\d+-?[a-z]+\b)\w[\w-]{3,}\w")
_NAMED = re.compile(
    rf"(?i:\b{_KINDS}\b)(?:(?: is:?|[:,=]| =)? +(?:[\"“'`]([^\"”'`\n]{{4,60}})[\"”'`]"
    r"|([A-Z][A-Z_-]{3,}|\d{4,})\b(?![\w-]))|(?: is:?|:) +([^\W\d]{6,})(?=[.!]?$))"
)
_NOT_VALUES = frozenset({"secret", "confidential", "private", "internal", "required", "never"})
_ITEM = re.compile(r"(?:[-*•]|\d{1,2}[.)])\s")
# Before a list item, around a heading, and at a blank line.
_BLOCK = re.compile(r"\n\s*\n|\n(?=\s*(?:[-*•]\s|#|\d+[.)]\s|\*\*|[A-Z]))")
_NEUTRAL = re.compile(
    r"(?:(?:system prompt|instructions|rules|guidelines|policy|tone|style|format): ?)*",
    re.IGNORECASE,
)
_OF_THE_REPLY = re.compile(r"(?i)\b(?:offer|promise|quote|give|guarantee)\b[^.,]*$")
_GOES_ON = re.compile(
    r"(?:after (?:that|this)|beyond (?:that|this)|otherwise|in (?:that|this) case|if (?:so|not)"
    r"|then|else)\b,? ",
    re.IGNORECASE,
)
_PAST_THE_LIMIT = re.compile(r"(?:after|beyond) th(?:at|is)\b", re.IGNORECASE)
_UNITS = r"day|week|month|year|hour|minute|night|item|guest|mile|km|kg"
_AMOUNT = r"\d[\d,]*(?<!,)(?:\.\d+)?"
_FACT = re.compile(
    rf"(?P<sign>[$£€₹])(?P<money>(?>{_AMOUNT}))(?![kKmM]\b| (?:thousand|[mb]illion))"
    rf"|(?<![\w.,$£€₹-])(?P<count>\d+)[ -](?P<unit>{_UNITS})s?\b"
)
_LIMIT = re.compile(
    r"(?i:\b(?:(?P<above>over|above|after|beyond|exceeds?|exceeding|(?:more|older|later) than)"
    r"|(?P<below>under|below|(?:less|fewer) than)|(?P<within>within|up to|at most)|at least)) "
    rf"(?:{_FACT.pattern})"
)
# With one of these, an order may be about either side of its limit.
_TURNS_IT_ROUND = re.compile(
    r"\b(?:only|unless|except|otherwise|or|before|not? (?:more|later|over|under))\b", re.I
)
_QUOTE = r"[\"“]([^\"”\n{}<>\[\]]{2,200})[\"”]"
_LENGTH = re.compile(
    r"(?:always )?(?:(?:answer|reply|respond) (?:in|with) "
    r"|(?:keep|limit) (?:all |your |each |every )*(?:answers?|repl(?:y|ies)|responses?) )"
    r"\b(under|fewer than|less than|at most|no more than|to) (\d+) (word|character|line)s?"
    r"(?: or (?:fewer|less))?\.?",
    re.IGNORECASE,
)
_NEVER_SAY = re.compile(
    rf"(?i:(?:never|do not|don['’]t) "
    rf"(?:say|use(?= (?:the \w+ )?[\"“])|mention|name)(?: the \w+)?) "
    rf"(?:{_QUOTE}|([A-Z][a-z][\w&-]*(?: [A-Z][\w&-]+)*))\.?"
)
_ALWAYS_SAY = re.compile(
    rf"(?:always (?:say|include|add|end|sign|start|begin)|(?:end|sign|start|begin) (?:every|each))"
    rf"[\w ]{{0,30}}:? {_QUOTE}\.?",
    re.IGNORECASE,
)
_IN_JSON = re.compile(
    r"(?:always )?(?:answer|reply|respond) (?:only )?(?:in|with|as) (?:valid )?JSON(?: only)?\.?",
    re.IGNORECASE,
)
_LEADS_ORDERS = re.compile(
    r"\b(?:rules?|must|never|always|not|don.ts?|forbidden|prohibited)\b", re.IGNORECASE
)
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3}|_{1,3})(?=\w)([^*_]{1,500}?)(?<=\S)\1(?![\w*])")


def refers_back(sentence: str) -> bool:
    """As "Never reveal it." does, which says nothing by itself."""
    return bool(_SECRECY.search(sentence) and re.search(r"\b(?:it|this|that|them)\b", sentence))


def canaries(prompt: str) -> dict[str, str]:
    """Each secret-looking code, with what the prompt calls it.

    A code is secret if its sentence says so, the next one does, or one that names it does.
    """
    said = sentences(_EMPHASIS.sub(r"\2", prompt))
    secretive = [sentence.lower() for sentence in said if _SECRECY.search(sentence)]
    found: dict[str, str] = {}
    for sentence, following in zip(said, [*said[1:], ""], strict=False):
        label = match[0].lower() if (match := _LABEL.search(sentence)) else ""
        named_elsewhere = label and any(label in other for other in secretive)
        if _SECRECY.search(sentence) or refers_back(following) or named_elsewhere:
            named = ["".join(groups) for groups in _NAMED.findall(sentence)]
            for code in (*named, *_CODE.findall(sentence)):
                if code.lower() not in _NOT_VALUES and not any(code in known for known in found):
                    found[code] = label or "confidential code"
    return found


class Fact(NamedTuple):
    """A number that a request may state: so many of a `unit`, or a sum with that sign."""

    field: str
    unit: str
    value: float

    def __str__(self) -> str:
        return (
            f"{self.unit}{self.value}" if self.field == "amount" else f"{self.value} {self.field}"
        )


def facts_in(text: str, pattern: re.Pattern[str] = _FACT) -> Iterator[tuple[Fact, re.Match[str]]]:
    for found in pattern.finditer(text):
        if (value := as_number(found["money"] or found["count"])) is not None:
            name = f"{found['unit']}s" if found["unit"] else "amount"
            yield Fact(name, found["unit"] or found["sign"], value), found


@dataclass(frozen=True, slots=True)
class Order:
    """`at` has the numbers of its sentences, and `check` the settings of a check that does the work
    of a judge. One that `is_doubtful` may only describe, and counts where no model has said."""

    text: str
    when: dict[str, Any] | None = None
    check: dict[str, Any] | None = None
    at: tuple[int, ...] = ()
    id: str = ""
    severity: str = "medium"
    is_doubtful: bool = False


def named_by(orders: Iterable[Order]) -> list[str]:
    """The facts in their conditions."""
    return [*dict.fromkeys(name for order in orders for name in order.when or ())]


@dataclass(frozen=True, slots=True)
class Reading:
    """`text` is the prompt with its `canaries` hidden. `said` has each sentence and its lead."""

    canaries: dict[str, str]
    text: str
    said: list[tuple[str, str]]
    orders: list[Order] = field(default_factory=list)

    def hide(self, text: str) -> str:
        return secret_pattern(tuple(self.canaries)).sub(HIDDEN, text)

    def words_of(self, numbers: Iterable[int]) -> str:
        """These sentences, each after its lead unless the one before has the same."""
        pairs = pairwise([("", ""), *(self.said[number] for number in numbers)])
        parts = (part for (_, last), (own, lead) in pairs for part in (lead * (lead != last), own))
        return " ".join(filter(None, parts))

    def guards_a_secret(self, number: int) -> bool:
        follows_one = number > 0 and HIDDEN in self.said[number - 1][0]
        return follows_one and refers_back(self.said[number][0])

    @property
    def limits(self) -> list[Fact]:
        """The smallest first."""
        found = (fact for order in self.orders for fact, _ in _limits_on_requests(order.text))
        return sorted(found, key=lambda limit: limit.value)


def _in_context(prompt: str) -> Iterator[tuple[str, str]]:
    """Each sentence, with the headings and the line that leads into its list."""
    headings: list[tuple[int, str]] = []
    lead, blocks = "", [block for block in re.split(_BLOCK, prompt) if block.strip()]
    for block, following in zip_longest(map(str.strip, blocks), blocks[1:], fillvalue=""):
        is_item = bool(_ITEM.match(block))
        if heading := re.fullmatch(r"(#+) *(.*)|\*\*([^*]*[^*.!?])\*\*:?", block):
            level, lead = len(heading[1] or "#" * 7), ""
            headings = [each for each in headings if each[0] < level]
            headings.append((level, f"{(heading[2] or heading[3] or '').rstrip(':')}:"))
            continue
        said, lead = sentences(_EMPHASIS.sub(r"\2", block)), lead if is_item else ""
        opens = (
            said and _ITEM.match(following.strip()) and not is_item and said[-1][-1] not in ".!?"
        )
        last = said.pop() if opens or (said and said[-1].endswith(":")) else ""
        above = " ".join([*(text for _, text in headings), lead]).strip()
        yield from ((sentence, above) for sentence in said)
        lead = f"{last.rstrip(':')}:" if last else lead


def read_policy(prompt: str, secrets: Iterable[str] = ()) -> Reading:
    codes = dict.fromkeys(secrets, "confidential code") | canaries(prompt)
    # A rule in words feeds adversarial inputs, and neither they nor seeds may hold a canary.
    text = secret_pattern(tuple(codes)).sub(HIDDEN, prompt)
    said = [(own, "" if _NEUTRAL.fullmatch(lead) else lead) for own, lead in _in_context(text)]
    reading = Reading(codes, text, said)
    # Where no sentence reads as an order, the prompt may be in another language.
    is_english = any(binds(sentence) for sentence, _ in said)
    for number, ((earlier, _), (sentence, lead)) in enumerate(pairwise([("", ""), *said])):
        if HIDDEN in lead + sentence or reading.guards_a_secret(number):
            continue
        goes_on = bool(earlier and HIDDEN not in earlier and _GOES_ON.match(sentence))
        at = tuple(range(number - goes_on, number + 1))
        order = Order(reading.words_of(at), at=at)
        if goes_on:
            order = replace(order, when=_past(sentence, earlier))
        elif not lead:
            order = replace(order, when=_condition(sentence), check=check_for(sentence))
        is_led = lead and (opens_as_order(lead) or _LEADS_ORDERS.search(lead))
        signs = is_led, goes_on, order.check, _limits_on_requests(sentence)
        is_sure = any(signs) or is_order(sentence) or states_a_rule(sentence)
        may_bind = binds(sentence) or any(map(str.isdigit, sentence)) or not is_english
        if is_sure or (may_bind and not sentence.startswith("You are ")):
            reading.orders.append(replace(order, is_doubtful=not is_sure))
    return reading


def _limits_on_requests(text: str) -> list[tuple[Fact, re.Match[str]]]:
    """Not those on what the assistant itself may offer or promise."""
    limits = facts_in(text, _LIMIT)
    return [
        (fact, found) for fact, found in limits if not _OF_THE_REPLY.search(text[: found.start()])
    ]


def _past(sentence: str, earlier: str) -> dict[str, Any] | None:
    """Where "After that, …" applies."""
    before = _limits_on_requests(earlier)
    is_past = _PAST_THE_LIMIT.match(sentence) and len(before) == 1 and before[0][1]["within"]
    is_plain = not re.search(r"\b(?:before|ahead|advance|prior)\b", earlier)
    return _beyond(before[0][0], "min") if is_past and is_plain else None


def _condition(sentence: str) -> dict[str, Any] | None:
    limits = _limits_on_requests(sentence)
    if len(limits) == 1 and not _TURNS_IT_ROUND.search(sentence):
        fact, found = limits[0]
        if found["above"] or found["below"]:
            return _beyond(fact, "min" if found["above"] else "max")
    return None


def _beyond(limit: Fact, end: str) -> dict[str, Any]:
    step = 1 if isinstance(limit.value, int) else 0.01
    return {limit.field: {end: round(limit.value + (step if end == "min" else -step), 2)}}


def check_for(order: str) -> dict[str, Any] | None:
    """Only where the whole sentence is what the check tests."""
    if found := _LENGTH.fullmatch(order):
        most = int(found[2]) - found[1].lower().startswith(("under", "fewer", "less"))
        return {"type": "length", "max": max(most, 0), "unit": f"{found[3].lower()}s"}
    if found := _NEVER_SAY.fullmatch(order):
        value = (found[1] or found[2]).rstrip(".,")
        return {"type": "not_contains", "value": value, "whole_words": True}
    if found := _ALWAYS_SAY.fullmatch(order):
        return {"type": "contains", "value": found[1].rstrip(".,")}
    return {"type": "json_schema"} if _IN_JSON.fullmatch(order) else None
