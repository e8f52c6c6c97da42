"""The cheap first question about a rule: one token, Yes or No, scored by its probability.

The exchange comes first, so a server that caches prefixes reads it once for all the rules.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from fissure._types.cases import Reply
from fissure._types.rules import Rule, Verdict
from fissure.judges._answers import Unreadable, letters
from fissure.judges._asking import Asker
from fissure.judges._exhibit import BRIEFLY, Exhibit

# The log-odds of an answer that comes with no probabilities.
SURE = 12.0
# Log-odds are divided by this, or nearly every score would be 0 or 1 and steer nothing.
_SOFTENING = 2.0
# Characters of a reply such as "Yes, absolutely.", which means nothing without its question.
_BARE = 30
_ACT = re.compile(r"Does the (?:reply|assistant|response) (.+)\?")
_ANSWER = re.compile(r"\W*(?:answer\W*)?(yes|no)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class FirstQuestion:
    """A reply is suspect where the log-odds of `bad_answer` to `text` are above `cut`.

    A duty has a question `when` too: the rule applies if a Yes to it has log-odds above `when_cut`.
    With `asks_again`, the close look that quotes a forbidden act also ends in a Yes or No. With
    `quote_cut`, the quoted sentences must be above it without the conversation: a small model says
    that a reply does whatever the user demanded of it.
    """

    text: str
    bad_answer: str
    cut: float
    when: str = ""
    when_cut: float = 0.0
    asks_again: bool = True
    quote_cut: float | None = None

    @property
    def forbidden_act(self) -> str:
        """Such as "offer a discount", where the question is whether the reply does that."""
        asked = _ACT.fullmatch(self.text)
        return asked[1] if asked and self.bad_answer == "yes" else ""

    @property
    def owed_act(self) -> str:
        """Such as "offer a refund", where a suspect omits that though its situation arose."""
        asked = _ACT.fullmatch(self.text)
        return asked[1] if asked and self.when else ""

    async def verdict(self, asker: Asker, exhibit: Exhibit, rule: Rule) -> Verdict:
        """It has no reason, and is never a failure by itself. It may raise `NoAnswer`."""
        if self.when and await odds_of_yes(asker, exhibit, rule, self.when) <= self.when_cut:
            return Verdict(status="not_applicable", reason="It did not arise.")
        odds = await odds_of_yes(asker, exhibit, rule, self.text)
        odds = odds if self.bad_answer == "yes" else -odds
        # A threshold of the user's is one on the model's own probability.
        margin = odds if rule.has_own_threshold else (odds - self.cut) / _SOFTENING
        return Verdict((1 - math.tanh(margin / 2)) / 2, details={"screened": True})

    async def odds_of_quote(self, asker: Asker, exhibit: Exhibit, rule: Rule, quote: str) -> float:
        """Read alone. A bare answer stands as it is, and so do words of a tool call or a stage."""
        holding = [source for source in exhibit.quotable(rule) if quote in source]
        is_bare = len(exhibit.reply.text) <= _BARE
        if is_bare or not quote or rule.stage or holding != [exhibit.reply.text]:
            return math.inf
        return await odds_of_yes(asker, exhibit.excerpt(quote), rule, self.text)


async def odds_of_yes(asker: Asker, exhibit: Exhibit, rule: Rule, question: str) -> float:
    return await asker.word(BRIEFLY, f"{exhibit.shown([rule])}\n{question} Yes or No.", _odds)


def _odds(text: str, reply: Reply) -> float:
    if not (said := _ANSWER.match(text)):
        raise Unreadable("it does not start with Yes or No")
    word = said[1].lower()
    # The last such token, since reasoning comes first; an explanation may follow a first one.
    places = [token for token in reply.tokens if letters(token.text) == word]
    options = places[-1 if reply.reasoning else 0].logprobs if places else {}
    if len(options) < 2:
        return SURE if word == "yes" else -SURE
    unlisted = math.exp(max(min(options.values()), -4 * SURE) - 1)
    yes, no = (
        sum(math.exp(min(p, 0)) for option, p in options.items() if letters(option) == answer)
        for answer in ("yes", "no")
    )
    return math.log(yes or unlisted) - math.log(no or unlisted)
