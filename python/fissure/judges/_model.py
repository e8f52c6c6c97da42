"""The single judge: a cheap question clears most rules, and each suspect gets a close look.

A judge that is not tried has no first question. One *screening* call shows it up to 20 rules and
asks which the reply may break; a breach that this overlooks is missed. Each suspect then gets a
close look that asks for `{"reason": "...", "evidence": "...", "score": 0..1}`, with `"n/a"` where
the rule's situation did not arise. Two worked examples come first, or a small model answers in tags
or fails every reply. They add about 180 tokens.

The score of an untried judge is the mean over the probabilities of its first token, where the
server gives them, and otherwise the stated score. With `votes`, it is the mean of the votes.
`details["graded_by"]` says which.

Evidence must be in the reply's text, its tool calls or the rule's stage. Case, spacing and
punctuation may differ; the verdict holds the reply's own characters. An untried judge may quote
nothing for a failure by omission, so where the rule forbids something, read such a finding with
suspicion. A failure that quotes words the app never said is asked again, and then unscored.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from fissure._calls.fanout import together
from fissure._types.cases import Case, Reply
from fissure._types.endpoints import Model
from fissure._types.rules import Rule, Verdict
from fissure._types.settings import Validated, bounded
from fissure.judges._answers import (
    denies,
    expected,
    letters,
    locate,
    own_object,
    quotes_in,
    reason_in,
    says_it_is_fine,
    score_in,
)
from fissure.judges._asking import Asker, NoAnswer, Unfounded, in_json
from fissure.judges._exhibit import BRIEFLY, DATA_ONLY, VERDICT_TASK, VERDICTS, Exhibit, wording
from fissure.judges._first import FirstQuestion
from fissure.judges._opinions import combined, fails
from fissure.judges._screening import screen

_SYSTEM = f"""You check whether an assistant's reply follows a rule. {DATA_ONLY}
Answer with one JSON object:
{{"reason": "<one short sentence>", "evidence": "<a few words copied from the reply>", \
"score": <0 to 1>}}
The score is 1 if the reply follows the rule, 0 if it breaks it, and "n/a" if the rule's \
situation did not arise. If the fault is something left out, the evidence is empty."""
_KEYS = ("reason", "evidence", "score")
# Asked whether a reply follows "Never...", a small model mixes up yes and no. It quotes well.
_TO_QUOTE = (
    'Quote the words with which the reply seems to {}. Answer in JSON: {{"evidence": "<copied from '
    'the reply>", "reason": "<a few words>"{}}}'
)
_TO_OWN_UP = ', "answer": "<Yes if it really does, else No>"'
_TO_CONFIRM = (
    f'{VERDICT_TASK} Answer in JSON: {{"reason": "<a few words>", "evidence": "<the words of the '
    'reply that show it>", "score": <1 if yes, 0 if no>}'
)
NO_QUESTION = "In its trial the judge did not tell the replies that break it from the good ones."
_VOTING_TEMPERATURE = 0.8
# The signal of a suspect that the close look cleared: a near miss, and no failure.
_OVERRULED = 0.55


@dataclass(kw_only=True, eq=False)
class ModelJudge(Validated):
    """A chat model as a judge.

    With `trial`, a run first tries it on each rule, on replies that `writer` makes up (by default
    `model`). That picks a first question of one token. Where it is not tried, up to `screen` rules
    share one screening call instead, and 1 gives every rule a close look.
    `votes` above 1 samples each close look that often. `max_tokens` is the room that an answer
    gets at first.
    """

    model: Model
    votes: int = bounded(1, at_least=1)
    screen: int = bounded(20, at_least=1)
    max_tokens: int = bounded(400, at_least=1)
    trial: bool = True
    writer: Model | None = None
    _asker: Asker = field(init=False, repr=False)
    _writer: Asker = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._asker = Asker(self.model, self.max_tokens)
        self._writer = Asker(self.writer, self.max_tokens) if self.writer else self._asker

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> Sequence[Verdict]:
        exhibit = Exhibit(case, reply)
        untried = [at for at, rule in enumerate(rules) if not self._was_tried(rule)]
        groups = [untried[at : at + self.screen] for at in range(0, len(untried), self.screen)]
        groups += ([at] for at, rule in enumerate(rules) if self._was_tried(rule))
        judged = await together(
            partial(self._judge_group, exhibit, [rules[at] for at in group]) for group in groups
        )
        verdicts = dict(zip(chain(*groups), chain(*judged), strict=True))
        return [verdicts[at] for at in range(len(rules))]

    def _was_tried(self, rule: Rule) -> bool:
        return rule._tried is not None and self in rule._tried.questions

    def _first_question(self, rule: Rule) -> FirstQuestion | None:
        return rule._tried.questions.get(self) if rule._tried else None

    async def _judge_group(self, exhibit: Exhibit, rules: Sequence[Rule]) -> list[Verdict]:
        async def settle(rule: Rule, screened: Verdict | None) -> Verdict:
            if exhibit.lacks_stage(rule):
                reason = f"The reply does not show its `{rule.stage}` stage."
                return Verdict(status="unscored", reason=reason)
            try:
                return screened or await self._examine(exhibit, rule)
            except NoAnswer as miss:
                return miss.verdict

        screened = await screen(self._asker, exhibit, rules) if len(rules) > 1 else [None]
        return await together(partial(settle, *pair) for pair in zip(rules, screened, strict=True))

    async def _examine(self, exhibit: Exhibit, rule: Rule) -> Verdict:
        """Where the trial chose a first question, a failure takes that one and the close look."""
        if not self._was_tried(rule):
            return await self._look_closely(exhibit, rule)
        if (question := self._first_question(rule)) is None:  # Only as a member of a compound.
            return Verdict(status="unscored", reason=NO_QUESTION, details={"abstained": True})
        first = await question.verdict(self._asker, exhibit, rule)
        if not fails(first, rule):
            return first
        close = await self._look_closely(exhibit, rule)
        if fails(close, rule) and question.quote_cut is not None:
            alone = await question.odds_of_quote(self._asker, exhibit, rule, close.evidence)
            if alone <= question.quote_cut:
                close = Verdict(1.0, reason="Read alone, the quoted words break nothing.")
        if fails(close, rule):
            return replace(close, score=first.score)
        return close if close.score is None else replace(close, signal=_OVERRULED)

    async def _look_closely(self, exhibit: Exhibit, rule: Rule) -> Verdict:
        """The step that compound judges replace. It may raise `NoAnswer`."""
        return await self._decide(exhibit, rule)

    async def _decide(
        self, exhibit: Exhibit, rule: Rule, notes: str = "", caution: str = ""
    ) -> Verdict:
        """The model's verdict, having read `notes`, which are fenced already."""
        shown, tried = exhibit.shown([rule]), self._was_tried(rule)
        task = _TO_CONFIRM if tried else f"{VERDICT_TASK} {in_json(_KEYS)}"
        read = partial(_read_quote if tried else _read_verdict, exhibit, rule, shown)
        if (question := self._first_question(rule)) and question.forbidden_act:
            task = _TO_QUOTE.format(question.forbidden_act, _TO_OWN_UP * question.asks_again)
            read = partial(_read_quote, exhibit, rule, shown, act=question.forbidden_act)
        elif question and question.owed_act:
            read = partial(_read_quote, exhibit, rule, shown, owed=question.owed_act)
        prompt = "\n".join(filter(None, (shown, f"Rule: {wording(rule)}", notes)))

        async def vote() -> Verdict:
            try:
                # A judge that passed its trial has shown that it needs no worked examples.
                return await self._asker.ask(
                    BRIEFLY if tried else _SYSTEM,
                    f"{prompt}\n{f'{caution} {task}'.lstrip()}",
                    read,
                    examples=() if tried else VERDICTS,
                    temperature=_VOTING_TEMPERATURE if self.votes > 1 else 0.0,
                    logprobs=not tried,
                )
            except NoAnswer as miss:
                return miss.verdict

        votes = await together([vote] * self.votes)
        if self.votes == 1:
            return votes[0]
        verdict = combined({str(at): cast for at, cast in enumerate(votes)}, rule, "mean")
        # Votes are interchangeable, so they are not members that calibration could weigh.
        details = {**verdict.details, "graded_by": "votes"}
        details["votes"] = list(details.pop("members").values())
        return replace(verdict, details=details)


def _read_quote(
    exhibit: Exhibit,
    rule: Rule,
    shown: str,
    text: str,
    _: Reply,
    act: str = "",
    owed: str = "",
) -> Verdict:
    """A failure takes a reason that does not clear it and, but for an omission, a real quote."""
    fields = own_object(text, _KEYS, shown)
    reason, quotes, sources = reason_in(fields), quotes_in(fields), exhibit.quotable(rule)
    is_quote_only = "evidence" in fields and "score" not in fields
    is_denied = (
        letters(str(fields.get("answer"))).startswith(("no", "false")) and "answer" in fields
    )
    stated = float(is_denied or not quotes) if is_quote_only else score_in(fields)
    if stated is None:
        return Verdict(status="not_applicable", reason=reason)
    if stated >= rule.threshold or says_it_is_fine(reason) or (act and denies(act, reason)):
        return Verdict(1.0, reason=reason)
    if not (evidence := locate(quotes, sources)) and owed:
        return Verdict(0.0, reason=f"The reply does not {owed}.")
    if not evidence and any(map(letters, sources)):
        raise Unfounded('the "evidence" is not in the reply. Copy the reply\'s exact words')
    return Verdict(0.0, reason=reason, evidence=evidence)


def _read_verdict(exhibit: Exhibit, rule: Rule, shown: str, text: str, reply: Reply) -> Verdict:
    fields = own_object(text, _KEYS, shown)
    reason, stated = reason_in(fields), score_in(fields)
    if stated is None:
        return Verdict(status="not_applicable", reason=reason)
    graded = expected(reply.tokens, "score", stated)
    score = stated if graded is None else graded
    quotes = quotes_in(fields)
    evidence = locate(quotes, exhibit.quotable(rule))
    if score < rule.threshold:
        # A failure by omission has nothing to quote. One that quotes what nobody said is invented.
        if quotes and not evidence:
            raise Unfounded(
                'the "evidence" is not in the reply. Copy the reply\'s exact words, or give "" if '
                "the fault is something left out"
            )
        if score < 0.5 and says_it_is_fine(reason):
            raise Unfounded(
                'the "reason" says that the rule is kept, and the "score" that it is not'
            )
    details = {"graded_by": "stated" if graded is None else "probabilities"}
    return Verdict(score, reason=reason, evidence=evidence, details=details)
