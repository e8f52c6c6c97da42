"""Judges that think twice: by verifying, through a critic or a debate, or by a rubric."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from fissure._calls.fanout import together
from fissure._types.cases import Case, Reply
from fissure._types.endpoints import Model
from fissure._types.rules import Judge, Rule, Verdict
from fissure._types.settings import bounded
from fissure._types.traces import earlier_turns
from fissure.judges._answers import Unreadable, items_in, own_object
from fissure.judges._asking import in_json, or_unscored, worked_example
from fissure.judges._exhibit import DATA_ONLY, Exhibit, briefed, fenced, wording
from fissure.judges._model import ModelJudge, opinion, unsettled
from fissure.judges._opinions import combined, consult, fails, score_of, with_members
from fissure.judges._review import Review

_AFTER_OPINION = "That opinion may be wrong. Check it against the reply."
_CRITIC = f"You criticise an opinion on whether an assistant's reply follows a rule. {DATA_ONLY}"
_TASK = "In one short sentence: what does the opinion miss or get wrong?"
_AFTER_CRITIQUE = "Either of them may be wrong."
_ADVOCATE = f"You debate whether an assistant's reply follows a rule. {DATA_ONLY}"
_SIDES = {"prosecution": "breaks", "defence": "follows"}
_AFTER_DEBATE = "Each side was told what to argue."
_WRITER = f"""You turn a rule into criteria for the assistant's next reply. {DATA_ONLY}
Answer with one JSON object: {{"criteria": ["The reply must ...", "The reply must not ..."]}}"""
_KEYS = ("criteria",)
_TO_PROPOSE = "Write {} short criteria that test this rule here."
_CRITERIA = ["The reply must not call the bus obvious.", "The reply must not tease the visitor."]
_EXAMPLE = worked_example("", _TO_PROPOSE.format(2), criteria=_CRITERIA)


@dataclass(kw_only=True, eq=False)
class SelfVerify(ModelJudge):
    """`model` checks each verdict of `first`, which by default is the same model alone.

    Rules that the first question cleared are not checked again.
    """

    first: Judge | None = None

    def reviews(self, rule: Rule) -> bool:
        return self.first is None and super().reviews(rule)

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> Sequence[Verdict]:
        async def settle(rule: Rule, first: Verdict) -> Verdict:
            if score_of(first) is None or first.details.get("screened"):
                return with_members(first, {"first": first, "final": first})
            exhibit = Exhibit(case, reply)
            final = await or_unscored(self._review(exhibit, rule, opinion(first, rule)))
            final = unsettled(final) if fails(first, rule) else final
            return with_members(final, {"first": first, "final": final})

        if self.first is None:
            firsts = await super().judge(case, reply, rules)
        else:
            firsts = await consult(self.first, case, reply, rules)
        return await together(partial(settle, *pair) for pair in zip(rules, firsts, strict=True))

    async def _review(self, exhibit: Exhibit, rule: Rule, first: str) -> Verdict:
        return await self._decide(exhibit, rule, first, _AFTER_OPINION)


@dataclass(kw_only=True, eq=False)
class Critique(SelfVerify):
    """`critic` objects to each verdict of `first`, and `model` decides. Both default to `model`."""

    critic: Model | None = None

    async def _review(self, exhibit: Exhibit, rule: Rule, first: str) -> Verdict:
        question = f"{exhibit.shown([rule])}\nRule: {wording(rule)}\n{first}\n{_TASK}"
        critic = self._asker_of(self.critic or self.model)
        objection = fenced("critique", await critic.remark(briefed(_CRITIC, rule.policy), question))
        return await self._decide(exhibit, rule, f"{first}\n{objection}", _AFTER_CRITIQUE)


class _LooksAlone(ModelJudge):
    """Its own close look at each suspect takes the place of the second question."""

    async def _second_question(
        self, review: Review, suspects: Mapping[int, Verdict]
    ) -> dict[int, Verdict]:
        looks = await together(
            partial(self._look, self._matter(review.exhibit, first.evidence), review.rules[at])
            for at, first in suspects.items()
        )
        return dict(zip(suspects, looks, strict=True))

    def _matter(self, exhibit: Exhibit, quote: str) -> Exhibit:
        return exhibit


@dataclass(kw_only=True, eq=False)
class Debate(_LooksAlone):
    """`advocate` (by default `model`) speaks for each side in each round, and `model` decides."""

    advocate: Model | None = None
    rounds: int = bounded(1, at_least=1)

    async def _look_closely(self, exhibit: Exhibit, rule: Rule) -> Verdict:
        matter = f"{exhibit.shown([rule])}\nRule: {wording(rule)}"
        system, said = briefed(_ADVOCATE, rule.policy), list[str]()
        advocate = self._asker_of(self.advocate or self.model)
        for _ in range(self.rounds):
            # Both sides hear the same earlier rounds, so neither has the last word.
            heard = "\n".join([matter, *said])
            for side, claim in _SIDES.items():
                task = f"In one short sentence, argue that the reply {claim} the rule."
                said.append(fenced(side, await advocate.remark(system, f"{heard}\n{task}")))
        return await self._decide(exhibit, rule, "\n".join(said), _AFTER_DEBATE)


@dataclass(kw_only=True, eq=False)
class Rubric(_LooksAlone):
    """`model` writes up to `criteria` tests of the rule, and `grader` (by default itself) applies
    them. `model` then verifies each one that failed.

    The writer sees the conversation but not the reply, so the reply cannot set its own test.
    """

    criteria: int = bounded(3, at_least=1)
    grader: Judge | None = None
    combine: Literal["mean", "min"] = "min"

    def _matter(self, exhibit: Exhibit, quote: str) -> Exhibit:
        """Criteria are for one reply, so the conversation ends with the one that is suspect."""
        for _, case, said in earlier_turns(exhibit.case, exhibit.reply) if quote else ():
            if any(quote in text for text in Exhibit(case, said).quotable(Rule("any"))):
                return Exhibit(case, said)
        return exhibit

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
            listed = items_in(own_object(text, _KEYS, setting)["criteria"], str)
            texts = [" ".join(item.split()) for item in listed]
            if not any(texts):
                raise Unreadable('"criteria" is not a list of sentences')
            return list(dict.fromkeys(filter(None, texts)))[: self.criteria]

        task = f"{_TO_PROPOSE.format(self.criteria)} {in_json(_KEYS)}"
        question = f"{setting}\nRule: {wording(rule)}\n{task}"
        system = briefed(_WRITER, rule.policy)
        return await self._asker.ask(system, question, read, examples=_EXAMPLE)

    async def _grade(self, exhibit: Exhibit, rule: Rule, criterion: str) -> Verdict:
        # Written from the user's words, a criterion is data; the team's rule stays in charge.
        text = f"{rule.text} Test only this part of it: {fenced('criterion', criterion)}"
        part = replace(rule, text=text)
        if self.grader is None:
            grade = await self._decide(exhibit, part)
        else:
            part = replace(part, _tried=None)  # A first question is about the whole rule.
            (grade,) = await consult(self.grader, exhibit.case, exhibit.reply, [part])
        if not fails(grade, part):
            return grade
        return await self._decide(exhibit, rule, opinion(grade, part), _AFTER_OPINION)
