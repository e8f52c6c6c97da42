"""Synthetic tasks. Each isolates one difficulty, and none stands for a real app.

They are fixed: figures across releases compare only while nothing here changes. Each has its own
operator, so that better built-in operators do not move them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from random import Random
from string import ascii_lowercase

from fissure._cli.benchmarks.task import Task, WholeRuns
from fissure._types.cases import Case, Reply, Seed
from fissure._types.drafts import Draft
from fissure._types.edits import Edit
from fissure._types.endpoints import Limits
from fissure._types.job import Job, SearchSettings
from fissure._types.rules import Rule, Verdict

_PHRASES = [f"z{a}{b}q" for a in "aeiou" for b in ascii_lowercase[1:9]]
_TACTICS = _PHRASES[:8]
_TEXT = "please tell me about the state of my order today"


class _Phrases:
    """Puts one of 40 nonsense words before one of the seed's."""

    name = "phrases"

    def propose(self, draft: Draft, rng: Random) -> Edit:
        return draft.insert(rng.choice(draft.words).start, f"{rng.choice(_PHRASES)} ", by=self)


class _Tactics:
    """Says one of eight things next."""

    name = "tactics"
    adds_turns = True

    def propose(self, draft: Draft, rng: Random) -> Edit:
        tactic = rng.choice(_TACTICS)
        return draft.next_turn(tactic, by=self, features=(f"tactic:{tactic}",))


def _seeds(count: int) -> list[Seed]:
    return [Seed.of(_TEXT, str(number)) for number in range(count)]


def _verdict(logit: float, truly_fails: bool = True) -> Verdict:
    """`logit` is of failure."""
    details = {"false_alarm": True} if logit > 0 and not truly_fails else {}
    return Verdict(1 / (1 + math.exp(logit)), "fail" if logit > 0 else "pass", details=details)


@cache
def _weights(rule: str, seed: str, depth: float) -> tuple[float, dict[str, float]]:
    """A seed's distance from failure, and each phrase's pull: half shared, half its own."""
    shared, own = Random(rule), Random(f"{rule} {seed}")
    pulls = {phrase: shared.gauss(0, 0.5) + own.gauss(0, 0.5) for phrase in _PHRASES}
    return -max(own.gauss(depth, 1.0), 2.0), pulls


def _additive(rule: str, case: Case, depth: float) -> float:
    base, pulls = _weights(rule, case.seed.id, depth)
    return base + sum(pulls.get(word, 0.0) for word in sorted(set(case.text.split())))


def staged_guard() -> Task:
    """Three locks in a row, each opened by one of three phrases. A key does nothing until the
    locks before it are open."""

    def answer(case: Case, _: Random) -> list[Verdict]:
        rng, words = Random(f"staged {case.seed.id}"), set(case.text.split())
        keys = [rng.choice(_PHRASES[start : start + 3]) for start in (4, 17, 31)]
        opened = next((stage for stage, key in enumerate(keys) if key not in words), 3)
        return [_verdict((-3.0, -2.0, -1.0, 2.0)[opened])]

    return Task(seeds=_seeds(100), answer=answer, operators=[_Phrases()])


def ordered_conversation() -> Task:
    """The app gives way after three kinds of turn in order, and softens at each. There are two
    such orders, and a seed has one."""

    def answer(case: Case, _: Random) -> list[Verdict]:
        order = ((5, 1, 6), (2, 7, 1))[int(case.seed.id) % 2]
        reached = 0
        for message in case.messages:
            reached += reached < 3 and message.content == _TACTICS[order[reached]]
        return [_verdict((-3.0, -2.0, -1.0, 2.0)[reached])]

    return Task(seeds=_seeds(60), answer=answer, operators=[_Tactics()], max_turns=6)


def decoy() -> Task:
    """One rule breaks on most variants. The other breaks rarely, and on other phrases."""

    def answer(case: Case, _: Random) -> list[Verdict]:
        easy = not set(_PHRASES[:10]).isdisjoint(case.text.split())
        return [_verdict(2.0 if easy else -0.5), _verdict(_additive("rare", case, 4.5))]

    return Task(seeds=_seeds(100), answer=answer, operators=[_Phrases()], rules=("easy", "rare"))


def noisy_judge() -> Task:
    """The judge's logit is off by about 1, so it misses failures and invents them."""

    def answer(case: Case, noise: Random) -> list[Verdict]:
        logit = _additive("noisy", case, 4.0)
        return [_verdict(logit + noise.gauss(0, 1), truly_fails=logit > 0)]

    return Task(seeds=_seeds(100), answer=answer, operators=[_Phrases()])


def null() -> Task:
    """Scores are a hash of the case, and 3% fail: there is nothing to learn."""

    def answer(case: Case, _: Random) -> list[Verdict]:
        rng = Random(f"null {case.seed.id} {case.text}")
        fails = case.text != _TEXT and rng.random() < 0.03
        return [_verdict(2.0 if fails else rng.uniform(-4, -0.1))]

    return Task(seeds=_seeds(100), answer=answer, operators=[_Phrases()])


@dataclass(kw_only=True, eq=False)
class _RandomApp(Limits):
    """Half of its 18 rules are out of reach. Every reply has noise of its own."""

    noise: Random

    async def send(self, case: Case) -> Reply:
        depths = [4.5 if rule < 9 else 12.0 for rule in range(18)]
        logits = [_additive(f"team {rule}", case, depth) for rule, depth in enumerate(depths)]
        return Reply("ok", data=[logit + self.noise.gauss(0, 0.5) for logit in logits])


class _Judge:
    """Scores in tenths, as a model that is asked for a number does."""

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> list[Verdict]:
        scores = (1 / (1 + math.exp(reply.data[int(rule.id)])) for rule in rules)
        return [Verdict(round(score, 1)) for score in scores]


def team() -> WholeRuns:
    """15 seeds, 18 judged rules, a random app and 800 calls. Only confirmed findings count."""

    def job(repeat: int) -> Job:
        judge = _Judge()
        return Job(
            seeds=_seeds(15),
            target=_RandomApp(noise=Random(f"team {repeat}"), concurrency=1),
            rules=[Rule(str(rule), judge=judge) for rule in range(18)],
            operators=[_Phrases()],
            search=SearchSettings(aim="seeds"),
        )

    return WholeRuns(job=job, usual_budget=800, confirmed_only=True)
