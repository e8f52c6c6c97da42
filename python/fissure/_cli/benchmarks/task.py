"""A benchmark task: whole runs of one job, under any strategy and budget."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from fissure._run.estimates import confirmed_bugs
from fissure._run.runner import Run
from fissure._search.search import tune
from fissure._types.errors import EndpointStopped
from fissure._types.job import Job
from fissure._types.results import Result

# The calls made when each bug was first seen, in order.
Curve = list[int]


@dataclass(frozen=True, kw_only=True)
class WholeRuns:
    """A job run as `fissure run` would, with confirming and shrinking on the same budget.

    `job` is given the repeat's number. Confirmed bugs are counted, unless `true_bugs` is an app's
    oracle. `tuning` overrides constants of the core, for ablations.
    """

    job: Callable[[int], Job]
    usual_budget: int
    true_bugs: Callable[[Result], Curve] = confirmed_bugs
    tuning: Mapping[str, float] | None = None
    # How the names of its run files begin, if they are kept, and those written so far.
    saved_as: Path | None = None
    kept: list[Path] = field(default_factory=list)

    def run(self, strategy: str, budget: int, repeat: int) -> Curve:
        return self.true_bugs(self.result(strategy, budget, repeat))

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
