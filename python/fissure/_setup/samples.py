"""Cases that a run would send, made without any call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fissure._run.opening import require_metered
from fissure._run.searching import search_for
from fissure._search.driver import Driver, passes
from fissure._types.cases import Case, Seed
from fissure._types.edits import Candidate
from fissure._types.errors import CallError
from fissure._types.job import Job
from fissure._types.replies import Reply
from fissure._types.secrets import masking, redact


@dataclass(frozen=True, slots=True)
class Preview:
    seed_id: str
    operators: tuple[str, ...]
    input: str
    request: str


def opened(job: Job, seeds: Sequence[Seed], reply: Reply | None = None) -> Driver:
    """A search of `seeds` that takes each to have passed, so that it offers their variants."""
    search = search_for(replace(job, seeds=seeds, search=replace(job.search, unguided=0.0)))
    driver = Driver(search, job.rewrite_guard)
    for candidate in driver.take(len(seeds)):
        driver.end(candidate, passes(candidate), reply)
    return driver


def previews(job: Job, count: int) -> list[Preview]:
    """Up to `count` seeds unchanged, then as many variants."""
    require_metered(job)
    seeds = job.seeds[:count]
    unchanged = [Candidate(-1, Case.of(seed), (), "") for seed in seeds]
    return [
        Preview(
            candidate.seed_id,
            tuple(edit.operator for edit in candidate.edits),
            candidate.text,
            _request(job, candidate.case),
        )
        for candidate in (*unchanged, *opened(job, seeds).take(count))
    ]


def _request(job: Job, case: Case) -> str:
    if job.app.preview:
        with masking(job.secrets):
            try:
                return redact(str(job.app.preview(case)))
            except CallError as error:
                return redact(f"This request cannot be built: {error}")
    function = job.app.call or job.target
    name = getattr(function, "__name__", type(function).__name__)
    return "\n".join(f"{name}({m.content!r})" for m in case.messages if m.role == "user")
