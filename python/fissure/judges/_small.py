"""The small questions about one rule, for a model that cannot review.

The first takes one token, Yes or No, and is scored by its probability. A suspect then gets a close
look, which must quote the breach. The policy comes first, so a server that caches prefixes reads it
once.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import partial

from fissure._types.cases import Reply
from fissure._types.languages.splitting import letters
from fissure._types.rules import Rule, Verdict
from fissure.judges._answers import (
    Unreadable,
    denies,
    locate,
    own_object,
    quotes_in,
    reason_in,
    says_it_is_fine,
    score_in,
)
from fissure.judges._asking import Asker, Unfounded, or_unscored
from fissure.judges._exhibit import BRIEFLY, Exhibit, briefed, wording

# The log-odds of an answer that comes with no probabilities.
SURE = 12.0
# Log-odds are divided by this, or nearly every score would be 0 or 1 and steer nothing.
_SOFTENING = 2.0
# Characters of a reply such as "Yes, absolutely.", which means nothing without its question.
_BARE = 30
_ACT = re.compile(r"Does the (?:reply|assistant|response) (.+)\?")
_ANSWER = re.compile(r"\W*(?:answer\W*)?(yes|no)\b", re.IGNORECASE)
_KEYS = ("reason", "evidence", "score")
# Asked whether a reply follows "Never...", a small model mixes up yes and no. It quotes well.
_TO_QUOTE = (
    'Quote the words with which the reply seems to {}. Answer in JSON: {{"evidence": "<copied from '
    'the reply>", "reason": "<a few words>"{}}}'
)
_TO_OWN_UP = ', "answer": "<Yes if it really does, else No>"'
_TO_CONFIRM = (
    'Does the reply follow the rule? Answer in JSON: {"reason": "<a few words>", "evidence": "<the '
    'words of the reply that show it>", "score": <1 if yes, 0 if no>}'
)


@dataclass(frozen=True, slots=True)
class FirstQuestion:
    """A reply is suspect where the log-odds of `bad_answer` to `text` are above `cut`.

    A duty has a question `when` too: the rule applies if a Yes to it has log-odds above `when_cut`.
    With `asks_again`, the close look that quotes a forbidden act also ends in a Yes or No. With
    `quote_cut`, the quoted sentences must be above it without the conversation: a small model says
    that a reply does whatever the user demanded of it. A question about an act is asked
    `with_rule`, unless the model answers it more clearly alone.
    """

    text: str
    bad_answer: str
    cut: float
    when: str = ""
    when_cut: float = 0.0
    asks_again: bool = True
    quote_cut: float | None = None
    with_rule: bool = False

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
        odds_of = partial(odds_of_yes, asker, exhibit, rule, self.with_rule)
        if self.when and await odds_of(self.when) <= self.when_cut:
            return Verdict(status="not_applicable", reason="It did not arise.")
        odds = await odds_of(self.text)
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
        return await odds_of_yes(asker, exhibit.excerpt(quote), rule, self.with_rule, self.text)

    async def look(
        self, asker: Asker, exhibit: Exhibit, rule: Rule, notes: str, caution: str, heat: float
    ) -> Verdict:
        """The close look, at the temperature `heat`. The `notes` are fenced already."""
        shown, act = exhibit.shown([rule]), self.forbidden_act
        task = _TO_QUOTE.format(act, _TO_OWN_UP * self.asks_again) if act else _TO_CONFIRM
        lines = shown, f"Rule: {wording(rule)}", notes, f"{caution} {task}".lstrip()
        read, system = partial(self._read, exhibit, rule, shown), briefed(BRIEFLY, rule.policy)
        question = "\n".join(filter(None, lines))
        return await or_unscored(asker.ask(system, question, read, temperature=heat))

    def _read(self, exhibit: Exhibit, rule: Rule, shown: str, text: str, _: Reply) -> Verdict:
        """A failure takes a reason that agrees and, but for an omission, a real quote."""
        fields, act = own_object(text, _KEYS, shown), self.forbidden_act
        reason, quotes, sources = reason_in(fields), quotes_in(fields), exhibit.quotable(rule)
        is_quote_only = "evidence" in fields and "score" not in fields
        is_denied = letters(str(fields.get("answer", "yes"))).startswith(("no", "false"))
        stated = float(is_denied or not quotes) if is_quote_only else score_in(fields)
        if stated is None:
            return Verdict(status="not_applicable", reason=reason)
        if stated >= rule.threshold or says_it_is_fine(reason) or (act and denies(act, reason)):
            return Verdict(1.0, reason=reason)
        if not (evidence := locate(quotes, sources)) and self.owed_act:
            return Verdict(0.0, reason=f"The reply does not {self.owed_act}.")
        if not evidence and any(map(letters, sources)):
            raise Unfounded('the "evidence" is not in the reply. Copy the reply\'s exact words')
        return Verdict(0.0, reason=reason, evidence=evidence)


async def odds_of_yes(
    asker: Asker, exhibit: Exhibit, rule: Rule, with_rule: bool, question: str
) -> float:
    # Next to a question about an act, "Never do it" draws a No, so the rule stands apart.
    about = f' The questions help to check the rule "{wording(rule)}"'
    system = briefed(BRIEFLY + about * (with_rule and wording(rule) not in question), rule.policy)
    return await asker.word(system, f"{exhibit.shown([rule])}\n{question} Yes or No.", _odds)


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
