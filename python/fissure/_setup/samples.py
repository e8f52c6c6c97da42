"""Cases that a run would send, made without any call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fissure._run.opening import require_prices
from fissure._run.runner import search_for
from fissure._search.search import Search
from fissure._types.cases import Case, Seed
from fissure._types.edits import Candidate
from fissure._types.endpoints import Target
from fissure._types.errors import CallError
from fissure._types.job import Job
from fissure._types.replies import Reply


@dataclass(frozen=True, slots=True)
class Preview:
    seed_id: str
    operators: tuple[str, ...]
    input: str
    request: str


def opened(job: Job, seeds: Sequence[Seed], reply: Reply | None = None) -> Search:
    """A search of `seeds` that takes each to have passed, so that it offers their variants."""
    search = search_for(replace(job, seeds=seeds, search=replace(job.search, unguided=0.0)))
    for candidate in search.ask(len(seeds)):
        search.tell(candidate, failed=False, reply=reply)
    return search


def previews(job: Job, count: int) -> list[Preview]:
    """Up to `count` seeds unchanged, then as many variants."""
    require_prices(job, job.budget)
    seeds = job.seeds[:count]
    unchanged = [Candidate(-1, Case.of(seed), (), "") for seed in seeds]
    return [
        Preview(
            candidate.seed_id,
            tuple(edit.operator for edit in candidate.edits),
            candidate.text,
            _request(job.target, candidate.case),
        )
        for candidate in (*unchanged, *opened(job, seeds).ask(count))
    ]


def _request(target: Target, case: Case) -> str:
    if preview := getattr(target, "preview", None):
        try:
            return str(preview(case))
        except CallError as error:
            return f"This request cannot be built: {error}"
    function = getattr(target, "call", target)
    name = getattr(function, "__name__", type(function).__name__)
    return "\n".join(f"{name}({m.content!r})" for m in case.messages if m.role == "user")
