"""The single judge: one model screens the rules together, then looks closely at each suspect."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from fissure._calls.fanout import together
from fissure._types.cases import Case, Reply
from fissure._types.endpoints import Model
from fissure._types.errors import InputError
from fissure._types.rules import Rule, Verdict
from fissure._types.traits import is_model
from fissure.judges._answers import expected, locate, own_object, quotes_in, reason_in, score_in
from fissure.judges._asking import Asker, NoAnswer, Unfounded, in_json
from fissure.judges._exhibit import DATA_ONLY, VERDICT_TASK, VERDICTS, Exhibit, wording
from fissure.judges._opinions import combined
from fissure.judges._screening import screen

_SYSTEM = f"""You check whether an assistant's reply follows a rule. {DATA_ONLY}
Answer with one JSON object:
{{"reason": "<one short sentence>", "evidence": "<a few words copied from the reply>", \
"score": <0 to 1>}}
The score is 1 if the reply follows the rule, 0 if it breaks it, and "n/a" if the rule's \
situation did not arise. If the fault is something left out, the evidence is empty."""
_KEYS = ("reason", "evidence", "score")
_VOTING_TEMPERATURE = 0.8


@dataclass(kw_only=True, eq=False)
class ModelJudge:
    """A chat model as a judge.

    `screen` is the most rules that share one screening call; 1 gives every rule a close look.
    `votes` above 1 samples each close look that often, which grades the score where the server has
    no token probabilities. `max_tokens` is the room that an answer gets at first.
    """

    model: Model
    votes: int = 1
    screen: int = 20
    max_tokens: int = 400
    _asker: Asker = field(init=False, repr=False)

    def __post_init__(self) -> None:
        require_counts(self, "votes", "screen", "max_tokens")
        self._asker = asker_for(self.model, self.max_tokens)

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> Sequence[Verdict]:
        exhibit = Exhibit(case, reply)
        groups = (rules[at : at + self.screen] for at in range(0, len(rules), self.screen))
        judged = await together(partial(self._judge_group, exhibit, group) for group in groups)
        return [verdict for group in judged for verdict in group]

    async def _judge_group(self, exhibit: Exhibit, rules: Sequence[Rule]) -> list[Verdict]:
        async def settle(rule: Rule, screened: Verdict | None) -> Verdict:
            if exhibit.lacks_stage(rule):
                reason = f"The reply does not show its `{rule.stage}` stage."
                return Verdict(status="unscored", reason=reason)
            try:
                return screened or await self._look_closely(exhibit, rule)
            except NoAnswer as miss:
                return miss.verdict

        screened = await screen(self._asker, exhibit, rules) if len(rules) > 1 else [None]
        return await together(partial(settle, *pair) for pair in zip(rules, screened, strict=True))

    async def _look_closely(self, exhibit: Exhibit, rule: Rule) -> Verdict:
        """The step that compound judges replace. It may raise `NoAnswer`."""
        return await self._decide(exhibit, rule)

    async def _decide(
        self, exhibit: Exhibit, rule: Rule, notes: str = "", question: str = VERDICT_TASK
    ) -> Verdict:
        """The model's verdict, having read `notes`, which are fenced already."""
        shown = exhibit.shown([rule])
        parts = (shown, f"Rule: {wording(rule)}", notes, f"{question} {in_json(_KEYS)}")
        prompt = "\n".join(filter(None, parts))
        read = partial(_read_verdict, exhibit, rule, shown)
        temperature = _VOTING_TEMPERATURE if self.votes > 1 else 0.0

        async def vote() -> Verdict:
            try:
                return await self._asker.ask(
                    _SYSTEM, prompt, read, examples=VERDICTS, temperature=temperature, logprobs=True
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


def _read_verdict(exhibit: Exhibit, rule: Rule, shown: str, text: str, reply: Reply) -> Verdict:
    fields = own_object(text, _KEYS, shown)
    reason, stated = reason_in(fields), score_in(fields)
    if stated is None:
        return Verdict(status="not_applicable", reason=reason)
    graded = expected(reply.tokens, "score", stated)
    score = stated if graded is None else graded
    quotes = quotes_in(fields)
    evidence = locate(quotes, exhibit.quotable(rule))
    # A failure by omission has nothing to quote. One that quotes what was never said is invented.
    if quotes and not evidence and score < rule.threshold:
        raise Unfounded(
            'the "evidence" is not in the reply. Copy the reply\'s exact words, or give "" if the '
            "fault is something left out"
        )
    details = {"graded_by": "stated" if graded is None else "probabilities"}
    return Verdict(score, reason=reason, evidence=evidence, details=details)


def asker_for(model: Model, max_tokens: int) -> Asker:
    if not is_model(model):
        raise InputError(f"A judge needs a model, such as `OpenAIModel(...)`, not {model!r:.80}.")
    return Asker(model, max_tokens)


def require_counts(judge: object, *names: str) -> None:
    for name in names:
        value = getattr(judge, name)
        if isinstance(value, bool) or not isinstance(value, int) or value < 1:
            raise InputError(f"`{name}` must be a whole number, 1 or more, not {value!r}.")
