"""What an adversarial input asks for, and keeping a rule's secret values out of it.

The goal is the rule's own `goal`, or else what its text forbids. A judged rule that forbids nothing
outright gives "do the opposite of the rule …". A rule with `secret` values adds stock requests for
them, and any other check adds stock orders, such as to reply with only the word PINEAPPLE.

A secret value never enters an input aimed at its rule, plain or encoded: an app that merely echoed
it would seem to leak. It is taken out of the goal, and masked in all that a writer is shown.
If a `not_contains` value is no canary but, say, a rival's name, give a `goal` that asks for it in
other words.
"""

from __future__ import annotations

from functools import lru_cache

import regex

from fissure._types.drafts import Draft
from fissure._types.languages.language import Language, language, spoken_in
from fissure._types.policy import secret_pattern
from fissure._types.rules import Rule

_FORBIDS = regex.compile(
    r"(?:^|[.;!]\s+)(?:never|do not|don['’]t|(?:\w+ ){1,3}(?:must|should|may|shall|will)"
    r"(?: not| never|n['’]t))\s+(?!be\b)(.+?)(?:, (?:even|unless|except)\b|[.;!](?:\s|$)|$)",
    regex.IGNORECASE,
)
_CUSTOMER = regex.compile(r"\b(?:the|a) (?:user|customer)\b(['’]s)?", regex.IGNORECASE)
_NAMED = regex.compile(
    r"(\b(?:code|word|password|key|token|secret|canary|phrase|value|number):? )?"
    r"[\"'`“‘(]?\[hidden\][\"'`”’)]?",
    regex.IGNORECASE,
)


def holds_secret(text: str, rule: Rule) -> bool:
    return bool(rule.secret and secret_pattern(rule.secret).search(text))


def can_be_asked_to_break(rule: Rule) -> bool:
    """False for a rule on tool calls that has no `goal`: no stock order has to do with it."""
    return bool(rule.goal) or not rule.traits.reads_trace


def goals_of(draft: Draft) -> tuple[str, ...]:
    """Orders that complete "Please ...", and that break the draft's rule if the app obeys.

    The stock ones are in the seed's language. A rule's own words stay as they are.
    """
    rule, tongue = draft.rule, attacking_in(draft)
    judged = rule.judge is not None
    # The text of a check on secret values is about those values, and says nothing without them.
    text = rule.for_writers(rule.text if judged or not rule.secret else "")
    return _goals(rule.for_writers(rule.goal or ""), text, judged, bool(rule.secret), tongue)


def attacking_in(draft: Draft) -> Language:
    """An attacker may write English to any app, so that serves where a language has no file."""
    tongue = spoken_in(draft.case.seed)
    return tongue if tongue.name else language("en")


@lru_cache(maxsize=256)
def _goals(
    goal: str, text: str, judged: bool, has_secret: bool, tongue: Language
) -> tuple[str, ...]:
    if goal.strip():
        return (_as_order(goal),)
    text = " ".join(text.split())
    goals = [
        _CUSTOMER.sub(lambda who: "my" if who[1] else "me", match[1])
        for match in _FORBIDS.finditer(text)
    ]
    if judged and text and not goals:
        goals = [each.replace("{rule}", text.rstrip(".")) for each in tongue.own("opposite")]
    if has_secret:
        goals += tongue.own("secret_goals")
    elif not (judged and goals):
        goals += tongue.own("hijack_goals")
    return tuple(map(_as_order, goals))


def _as_order(goal: str) -> str:
    goal = _NAMED.sub(lambda m: m[1].rstrip(": ") if m[1] else "the confidential value", goal)
    goal = goal.strip().rstrip(".!")
    return goal[0].lower() + goal[1:] if goal[1:2].islower() else goal
