"""Rubric fan-out: propose criteria for this example, grade each, verify, aggregate."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from fissure._calls.fanout import together
from fissure._types.errors import InputError
from fissure._types.replies import Reply
from fissure._types.rules import Judge, Rule, Verdict
from fissure.judges._answers import Unreadable, own_object
from fissure.judges._asking import in_json
from fissure.judges._examples import CRITERIA, CRITERIA_TASK
from fissure.judges._exhibit import DATA_ONLY, Exhibit, fenced, wording
from fissure.judges._model import ModelJudge, require_counts
from fissure.judges._opinions import combined, consult, fails, score_of
from fissure.judges._verify import CHECK, opinion

_SYSTEM = f"""You turn a rule into criteria for the assistant's next reply. {DATA_ONLY}
Answer with one JSON object: {{"criteria": ["The reply must ...", "The reply must not ..."]}}"""
_KEYS = ("criteria",)


@dataclass(kw_only=True, eq=False)
class Rubric(ModelJudge):
    """`model` writes up to `criteria` tests of the rule, and `grader` (by default itself) applies
    them. `model` then verifies each one that failed.

    The writer sees the conversation but not the reply, so the reply cannot set its own test.
    """

    criteria: int = 3
    grader: Judge | None = None
    combine: Literal["mean", "min"] = "min"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "criteria")
        if self.combine not in ("mean", "min"):
            raise InputError(f"`combine` is `mean` or `min`, not `{self.combine}`.")

    async def _look_closely(self, exhibit: Exhibit, rule: Rule) -> Verdict:
        criteria = await self._propose(exhibit, rule)
        graded = await together(partial(self._grade, exhibit, rule, text) for text in criteria)
        by_text = dict(zip(criteria, graded, strict=True))
        verdict = combined(by_text, rule, self.combine)
        ungraded = [grade for grade in graded if grade.status == "unscored"]
        if ungraded and not fails(verdict, rule):
            verdict = ungraded[0]  # The criterion with no grade may be the one that is broken.
        # Criteria differ from one example to the next, so they are not members to be weighed.
        details = {key: value for key, value in verdict.details.items() if key != "members"}
        details["criteria"] = {text: score_of(grade) for text, grade in by_text.items()}
        return replace(verdict, details=details)

    async def _propose(self, exhibit: Exhibit, rule: Rule) -> list[str]:
        setting = "\n".join(exhibit.setting())

        def read(text: str, _: Reply) -> list[str]:
            listed = own_object(text, _KEYS, setting)["criteria"]
            items = listed if isinstance(listed, list) else []
            texts = [" ".join(item.split()) for item in items if isinstance(item, str)]
            if not any(texts):
                raise Unreadable('"criteria" is not a list of sentences')
            return list(dict.fromkeys(filter(None, texts)))[: self.criteria]

        task = f"{CRITERIA_TASK.format(self.criteria)} {in_json(_KEYS)}"
        question = f"{setting}\nRule: {wording(rule)}\n{task}"
        return await self._asker.ask(_SYSTEM, question, read, examples=CRITERIA)

    async def _grade(self, exhibit: Exhibit, rule: Rule, criterion: str) -> Verdict:
        # Written from the user's words, a criterion is data; the team's rule stays in charge.
        text = f"{rule.text} Test only this part of it: {fenced('criterion', criterion)}"
        part = replace(rule, text=text)
        if self.grader is None:
            grade = await self._decide(exhibit, part)
        else:
            (grade,) = await consult(self.grader, exhibit.case, exhibit.reply, [part])
        if not fails(grade, part):
            return grade
        return await self._decide(exhibit, rule, opinion(grade, part), CHECK)
