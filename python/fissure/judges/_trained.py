"""The judge that `fissure judge train` makes.

- An answer out of format is `unscored`. So is a case too long for the model: it is never cut.
- It runs in fissure's process, answers waiting replies in batches, and makes no paid calls.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import anyio

from fissure._calls.threads import call_function
from fissure._pretrained.trained import Answer, Card, ChatModel, Question, Written
from fissure._types.cases import Case, Reply
from fissure._types.errors import EndpointStopped, InputError
from fissure._types.rules import Rule, Verdict
from fissure.judges._pairwise import Comparing

_MOST_AT_ONCE = 64


@dataclass(eq=False)
class _Waiting:
    questions: Sequence[Question]
    verdicts: list[Verdict] | None = None


@dataclass(kw_only=True, eq=False)
class TrainedJudge(Comparing):
    """A local model, tuned on a team's labels, that writes criteria, a critique and a score.

    `path` is the folder that training wrote. `stage` picks the model as it was before training
    (`base`), after the warm-up or after GRPO; by default, after the last stage that was planned.
    The score is the probability of "pass" against "fail". A judge trained on pairs alone fails a
    reply that is worse than the app's reply to the unchanged seed.
    """

    path: Path
    stage: Literal["base", "warmup", "grpo"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.path = Path(self.path)
        self._card = Card.load(self.path)
        stage = self.stage or ("grpo" if "grpo" in self._card.stages else "warmup")
        if stage != "base" and not self._card.has_finished(stage):
            raise InputError(
                f"{self.path}: the `{stage}` stage is not finished. "
                "Go on with `fissure judge train --resume`, or choose an earlier `stage`."
            )
        self._adapter = None if stage == "base" else self.path / stage
        self._model: ChatModel | None = None
        self._waiting: list[_Waiting] = []
        self._turn = anyio.Lock()
        # A cancelled call leaves its thread running, so the model needs a lock of its own.
        self._busy = threading.Lock()

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> Sequence[Verdict]:
        if not self._card.pairs_only:
            return await self._ask([Question.of(case, reply, rule.text) for rule in rules])
        if not case.baselines or case.baselines[0].error is not None:
            reason = "This judge compares, and there is no earlier reply to compare with."
            return [Verdict(status="not_applicable", reason=reason)] * len(rules)
        return [await self._no_worse(case, reply, case.baselines[0], r) for r in rules]

    async def _compare(self, case: Case, one: Reply, other: Reply, rule: Rule) -> Verdict:
        pair = Question.of(case, one, rule.text, other)
        straight, swapped = await self._ask([pair, pair.swapped()])
        if straight.score is None or swapped.score is None:
            return straight if straight.score is None else swapped
        members = {"shown_first": straight.score, "shown_second": 1 - swapped.score}
        mean = 0.5 + (straight.score - swapped.score) / 2
        return replace(straight, score=mean, details={**straight.details, "members": members})

    async def _ask(self, questions: Sequence[Question]) -> list[Verdict]:
        """Whoever has the turn answers for those who wait, since a batch costs far less a reply."""
        mine = _Waiting(questions)
        self._waiting.append(mine)
        try:
            async with self._turn:
                if mine.verdicts is None:
                    others = [w for w in self._waiting if w is not mine and w.verdicts is None]
                    batch = [mine, *others[: _MOST_AT_ONCE - 1]]
                    asked = [question for each in batch for question in each.questions]
                    verdicts = iter(await call_function(self._answer, asked))
                    for each in batch:
                        each.verdicts = [next(verdicts) for _ in each.questions]
        finally:
            self._waiting.remove(mine)
        assert mine.verdicts is not None
        return mine.verdicts

    def _answer(self, questions: Sequence[Question]) -> list[Verdict]:
        with self._busy:
            if self._model is None:
                try:
                    model = ChatModel(self._card.model)
                    if self._adapter:
                        model.load_adapter(self._adapter)
                except InputError as error:  # it would fail again on every reply
                    raise EndpointStopped(str(error)) from error
                self._model = model
            return [_verdict(w) for w in self._model.write(questions, self._card.answer_tokens)]


def _verdict(written: Written | None) -> Verdict:
    if written is None:
        return Verdict(status="unscored", reason="The case is too long for the judge's model.")
    answer = Answer.read(written.text)
    if answer is None:
        reason = f"The judge's answer is not in its format: {written.text!r:.200}"
        return Verdict(status="unscored", reason=reason, details={"format_failure": True})
    # A verdict spelt in unusual pieces leaves no probability, or that of an earlier word.
    chance = written.chance
    if chance is None or not (chance >= 0.5 if answer.passed else chance < 0.5):
        chance = float(answer.passed)
    return Verdict(chance, reason=answer.critique, details={"criteria": answer.criteria})
