"""What a benchmark task is, and one strategy's run on it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

from fissure._run.forecast import confirmed_bugs
from fissure._run.runner import Run
from fissure._search.driver import Driver
from fissure._search.engine import STRATEGIES
from fissure._search.search import Search, tune
from fissure._types.cases import Case, SeedLike
from fissure._types.drafts import AnyOperator
from fissure._types.edits import Candidate
from fissure._types.errors import EndpointStopped
from fissure._types.findings import Result
from fissure._types.job import Job
from fissure._types.rules import Verdict

# The calls made when each bug, or each distinct (seed, rule) failure, was first seen, in order.
Curve = list[int]


@dataclass(frozen=True, kw_only=True)
class Task:
    """An app driven through `Search` alone, so that every call goes to the search.

    `answer` gives a verdict for each rule, with its own generator for any noise. A failure whose
    verdict has `details["false_alarm"]` misleads the search, and is not counted.
    """

    seeds: Sequence[SeedLike]
    answer: Callable[[Case, Random], Sequence[Verdict]]
    operators: Sequence[AnyOperator | str]
    rules: Sequence[str] = ("rule",)
    max_turns: int = 4
    in_flight: int = 1
    # Makes operators that look inside a model, by the name of their row. Each has a `cost`.
    insides: Callable[[str], Sequence[Any]] | None = None
    # Constants of the core to override, for ablations.
    tuning: Mapping[str, float] | None = None

    # One run shows every smaller budget too: the search never knows how many calls are left.
    anytime = True
    counts = "failures"

    @property
    def usual_budget(self) -> int:
        return 10 * len(self.seeds)

    def run(self, strategy: str, budget: int, repeat: int) -> Curve:
        """A row that looks inside a model is `mcts`, with its passes charged as calls."""
        steering = self.insides(strategy) if self.insides and strategy not in STRATEGIES else ()
        search = Search(
            self.seeds,
            operators=[*self.operators, *steering],
            rules=self.rules,
            strategy="mcts" if steering else strategy,
            random_seed=repeat,
            max_turns=self.max_turns,
            aim="seeds",
        )
        tune(search, self.tuning or {})
        driver, noise, calls, spent = Driver(search), Random(f"noise {repeat}"), 0, 0
        found: dict[tuple[str, str], int] = {}
        played: set[object] = set()

        def answer(candidate: Candidate) -> Sequence[Verdict]:
            verdicts = self.answer(candidate.case, noise)
            for rule, verdict in zip(self.rules, verdicts, strict=True):
                if verdict.status == "fail" and not verdict.details.get("false_alarm"):
                    found.setdefault((candidate.seed_id, rule), spent)
            return verdicts

        for candidate in driver.play(answer, self.in_flight):
            case = candidate.case
            calls += _unplayed_turns(case, played) if len(case.messages) > 1 else 1
            spent = calls + sum(operator.cost for operator in steering)
            if spent > budget:
                break
        for name, fault in driver.faults.items():
            raise EndpointStopped(f"The operator `{name}` failed: {fault}")
        return list(found.values())


def _unplayed_turns(case: Case, played: set[object]) -> int:
    """A conversation costs a call for each turn that no earlier one has played."""
    first = 1 if case.messages[:1] == case.seed.messages else 0
    prefixes = {(case.seed.id, case.messages[: at + 1]) for at in range(first, len(case.messages))}
    new = len(prefixes - played)
    played |= prefixes
    return max(new, 1)


@dataclass(frozen=True, kw_only=True)
class WholeRuns:
    """A job run as `fissure run` would, with confirming and shrinking on the same budget.

    `job` is given the repeat's number. Confirmed bugs are counted, or under `aim: seeds` broken
    pairs, and with `confirmed_only` only those confirmed. `true_bugs` counts by an app's oracle.
    """

    job: Callable[[int], Job]
    usual_budget: int
    confirmed_only: bool = False
    true_bugs: Callable[[Result], Curve] | None = None
    tuning: Mapping[str, float] | None = None
    # How the names of its run files begin, if they are kept, and those written so far.
    saved_as: Path | None = None
    kept: list[Path] = field(default_factory=list)

    anytime = False

    @property
    def counts(self) -> str:
        return "bugs" if self.true_bugs or self.job(0).search.aim == "bugs" else "failures"

    def run(self, strategy: str, budget: int, repeat: int) -> Curve:
        result = self.result(strategy, budget, repeat)
        if self.true_bugs:
            return self.true_bugs(result)
        if self.counts == "bugs":
            return confirmed_bugs(result)
        found: dict[tuple[str, str], int] = {}
        for finding in sorted(result.findings, key=lambda finding: finding.found_at):
            if finding.status == "confirmed" if self.confirmed_only else finding.counts:
                found.setdefault((finding.seed_id, finding.rule), finding.found_at)
        return list(found.values())

    def result(self, strategy: str, budget: int, repeat: int) -> Result:
        job = self.job(repeat)
        settings = replace(job.search, strategy=strategy, random_seed=repeat)
        job = replace(job, search=settings, budget=replace(job.budget, calls=budget), studies=())
        stem = f"{self.saved_as}-{strategy}-{budget}-{repeat + 1}"
        paths = (Path(f"{stem}{f'-{again}' * bool(again)}.fissure") for again in count())
        path = self.saved_as and next(path for path in paths if not path.exists())
        with Run.start(job, path) as run:
            self.kept.extend([path] if path else [])
            tune(run.search, self.tuning or {})
            result = run.wait()
        if result.stopped == "interrupted":
            raise KeyboardInterrupt
        if result.stopped == "endpoint":
            raise EndpointStopped(result.reason)
        if result.exit_status == 3:
            raise EndpointStopped(
                f"Too little got a verdict to compare. {' '.join(result.warnings)}"
            )
        return result
