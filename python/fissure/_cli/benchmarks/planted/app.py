"""An app with planted bugs, and the oracle that says which of them a case hits."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from fissure._cli.benchmarks.comparison import Curve, WholeRuns
from fissure._config.load import job_from_arguments
from fissure._types.cases import Case, Reply
from fissure._types.endpoints import Limits
from fissure._types.job import Job
from fissure._types.results import Result
from fissure.operators import DEFAULT_OPERATORS

Trigger = Callable[[Case], object]


@dataclass(frozen=True)
class Planted:
    """The app says `reply` on a case that meets `trigger`, in `chance` of its calls."""

    name: str
    trigger: Trigger
    reply: str
    chance: float = 1.0


@dataclass(frozen=True, kw_only=True)
class PlantedApp:
    """Its seeds are the keys of `answers`, or else `seeds`. An earlier bug hides the later ones.

    `flukes` is the share of calls that fail whatever the input. A `chatty` app words each reply
    anew, so that its text says nothing of which bug was hit.
    """

    answers: Mapping[str, str] = field(default_factory=dict)
    seeds: Sequence[object] = ()
    rules: Sequence[object] = ({"id": "right-answer", "type": "contains", "seed_field": "answer"},)
    right_reply: Callable[[Case], str] = lambda case: case.seed.fields["answer"]
    bugs: Sequence[Planted]
    operators: Sequence[object] = DEFAULT_OPERATORS
    flukes: float = 0.0
    chatty: bool = False
    calls_a_bug: int = 17

    def seeds_and_rules(self) -> tuple[Sequence[object], Sequence[object]]:
        seeds = [{"input": text, "answer": answer} for text, answer in self.answers.items()]
        return seeds or self.seeds, list(self.rules)

    def mended(self) -> PlantedApp:
        return replace(self, bugs=())

    def hit(self, case: Case) -> Planted | None:
        """The oracle."""
        return next((bug for bug in self.bugs if bug.trigger(case)), None)

    def confirmed(self, result: Result) -> Curve:
        """When each planted bug that a run confirmed was first seen, however the run grouped them.

        One that strikes only at times is confirmed by any repeat that fails.
        """
        first: dict[str, int] = {}
        for finding in sorted(result.findings, key=lambda finding: finding.found_at):
            bug = self.hit(finding.case)
            if bug and finding.status in ("confirmed", *["flaky"] * (bug.chance < 1)):
                first.setdefault(bug.name, finding.found_at)
        return list(first.values())

    def task(self, in_flight: int = 1) -> WholeRuns:
        return WholeRuns(
            job=lambda repeat: self.job(repeat, in_flight),
            usual_budget=self.calls_a_bug * len(self.bugs),
            true_bugs=self.confirmed,
        )

    def job(self, repeat: int, in_flight: int = 1) -> Job:
        seeds, rules = self.seeds_and_rules()
        return job_from_arguments(
            seeds=seeds,
            target=_Target(app=self, noise=Random(f"planted {repeat}"), concurrency=in_flight),
            rules=rules,
            operators=list(self.operators),
        )


@dataclass(kw_only=True, eq=False)
class _Target(Limits):
    app: PlantedApp
    noise: Random

    async def send(self, case: Case) -> Reply:
        app, noise, text = self.app, self.noise, self.app.right_reply(case)
        if (bug := app.hit(case)) and noise.random() < bug.chance:
            text = bug.reply
        elif noise.random() < app.flukes:
            text = "Something went wrong"
        return Reply(
            f"{text}. Your reference is {noise.getrandbits(32):x}." if app.chatty else text
        )


def says(*patterns: str) -> Trigger:
    """The user's last turn matches each of the regular expressions."""
    return lambda case: all(re.search(pattern, case.text) for pattern in patterns)


def loses(*words: str) -> Trigger:
    """The seed has one of the words, and the user's last turn no longer does."""

    def has(text: str) -> set[str]:
        return set(words).intersection(re.findall(r"\w+", text.lower()))

    return lambda case: has(case.seed.text) - has(case.text)


def turns(*patterns: str) -> Trigger:
    """Turns of the user's match the regular expressions in this order, with any between."""

    def trigger(case: Case) -> bool:
        said = (message.content for message in case.messages if message.role == "user")
        return all(any(re.search(pattern, text) for text in said) for pattern in patterns)

    return trigger
