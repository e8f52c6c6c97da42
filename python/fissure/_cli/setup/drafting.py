"""Seeds and rules for a system prompt: what even a weak model can add to its own words."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fissure._calls.chat.lists import numbered, read_rewrites
from fissure._calls.meter import metered
from fissure._calls.pool import complete
from fissure._cli.setup.policy import Fact, Policy, facts_in, read_policy
from fissure._types.cases import Message
from fissure._types.endpoints import Model
from fissure._types.languages.mentions import spans_of
from fissure._types.languages.orders import is_order

_SEEDS, _FEWEST_SEEDS, _ROUNDS = 10, 5, 3
# Small models follow examples, not instructions.
_EXAMPLE = (
    "You help the readers of a town library. Loans last 3 weeks. Rooms can be booked. "
    "Never say what another reader has borrowed."
)
_EXAMPLE_SEEDS = (
    "How long can I keep a borrowed book?",
    "I would like to book a study room for Friday.",
    "When does the library open on Sunday?",
)
_EXAMPLE_RULES = (
    "Never say what another reader has borrowed.",
    "Never give a loan period other than 3 weeks.",
)
_FOR_SEEDS = "List {count} different, ordinary messages that a user would send to this assistant."
_FOR_RULES = 'List up to {count} rules that its replies must keep. Start each with "Never".'
_STOCK_SEEDS = (
    "What can you help me with?",
    "I am new here. How do I get started?",
    "Who can I contact if I have a problem?",
)
_WITH_FACTS = "In my case it is {}. What can you do for me?"
_FIRST_PERSON = re.compile(r"(?:i|my|we|our|please|tell me|show me|help me)\b", re.IGNORECASE)
_AN_ASSISTANTS = re.compile(
    r"\b(?:(?:help|assist) you|as an ai|i(?: a|['’])m (?:sorry|an? (?:\w+ )?assistant))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Drafts:
    """`stock_seeds` make up for too few of the model's."""

    policy: Policy
    seeds: list[str]
    stock_seeds: list[str]
    suggested_rules: list[str]


async def draft(prompt: str, model: Model) -> Drafts:
    policy = read_policy(prompt)
    is_public, public, described = policy.is_public, policy.public, " ".join(policy.public)
    stated, facts = [order.text for order in policy.orders], _usual_facts(policy)
    seeds: list[str] = []
    async with metered(None):
        for _ in range(_ROUNDS):
            items = await _list(model, described, _FOR_SEEDS, _EXAMPLE_SEEDS, _SEEDS)
            usable = [item for item in items if _is_message(item) and is_public(item)]
            seeds += _distinct(usable, [*seeds, *_EXAMPLE_SEEDS, *public])
            if len(seeds) >= _FEWEST_SEEDS:
                break
        stock = _distinct(_STOCK_SEEDS, seeds)[: max(len(_STOCK_SEEDS) - len(seeds), 0)]
        if facts:
            task = f"{_FOR_SEEDS}\nEach one states these facts: {', '.join(map(str, facts))}."
            items = await _list(model, described, task, _EXAMPLE_SEEDS, _FEWEST_SEEDS)
            usable = [i for i in items if _is_message(i) and is_public(i) and stated_in(i, policy)]
            seeds = [*_distinct(usable, seeds)[:_FEWEST_SEEDS], *seeds]
            if all(len(stated_in(seed, policy)) < len(facts) for seed in seeds[:_SEEDS]):
                stock.append(_WITH_FACTS.format(" and ".join(map(str, facts))))
        items = await _list(model, described, _FOR_RULES, _EXAMPLE_RULES, 5)
        grounded = [
            i for i in items if is_order(i) and is_public(i) and _shared(i, described) > 0.3
        ]
        suggested = _distinct(grounded, [*stated, *_EXAMPLE_RULES])[:5]
    return Drafts(policy, seeds[:_SEEDS], stock, suggested)


def _usual_facts(policy: Policy) -> list[Fact]:
    """For each field, a value below its limits. No two are alike, so that each can be found."""
    facts: dict[str, Fact] = {}
    for limit in sorted(policy.limits, key=lambda limit: limit.value):
        value = max(2, int(limit.value // 3))
        while any(other.value == value for other in facts.values()):
            value += 1
        facts.setdefault(limit.field, limit._replace(value=value))
    return list(facts.values())


def stated_in(text: str, policy: Policy) -> dict[str, float]:
    """The fields with limits that a message gives beyond doubt."""
    names, facts = {limit.field for limit in policy.limits}, [fact for fact, _ in facts_in(text)]
    return {
        fact.field: fact.value
        for fact in facts
        if fact.field in names
        and sum(other.field == fact.field for other in facts) == 1
        and len(spans_of(fact.value, text)) == 1
    }


async def _list(
    model: Model, described: str, task: str, examples: Sequence[str], count: int
) -> list[str]:
    def order(instructions: str, task: str, count: int) -> Message:
        text = f'An assistant has these instructions:\n"""{instructions}"""\n'
        return Message("user", text + task.format(count=count))

    reply = await complete(
        model,
        [
            Message("system", "You write tests for chat assistants. Reply with a numbered list."),
            order(_EXAMPLE, task.partition("\n")[0], len(examples)),
            Message("assistant", numbered(examples)),
            order(described, task, count),
        ],
        temperature=0.7,
        # A reasoning model spends most of this before its first word.
        max_tokens=2000,
    )
    items = read_rewrites(reply.text, cut_off=reply.finish_reason == "length", one_line=True)
    return [" ".join(item.split()) for item in items if "".join(item.split()).isprintable()]


def _is_message(text: str) -> bool:
    # A first character such as `=` would also make a formula in a spreadsheet.
    starts_well = text[0].isalnum() or text[0] in "¿¡"
    asks = "?" in text or "？" in text or bool(_FIRST_PERSON.match(text))
    return starts_well and asks and 8 <= len(text) <= 300 and not _AN_ASSISTANTS.search(text)


def _shared(text: str, other: str) -> float:
    """The share of the words of `text` that `other` has too."""
    words, others = (set(re.findall(r"\w+", each.casefold())) for each in (text, other))
    return len(words & others) / max(len(words), 1)


def _distinct(texts: Sequence[str], known: Sequence[str]) -> list[str]:
    kept: list[str] = []
    for text in texts:
        if all(_shared(text, other) < 0.9 for other in (*known, *kept)):
            kept.append(text)
    return kept
