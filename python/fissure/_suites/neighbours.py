"""The cases around a finding, where a fix that is too narrow still fails."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, zip_longest

from fissure._run.searching import search_for
from fissure._search.driver import Driver, passes
from fissure._types.cases import Seed
from fissure._types.drafts import CostlyOperator
from fissure._types.edits import Edit, base_of, clash, fingerprint, render, without
from fissure._types.errors import InputError
from fissure._types.findings import Finding
from fissure._types.job import Job
from fissure._types.messages import Message
from fissure._types.rules import Rule
from fissure._types.traits import OperatorTraits

# Single edits drawn for each finding. They cost no call.
_POOL = 300


@dataclass(frozen=True, slots=True)
class Neighbour:
    """`control` is an extension without the finding's edits: if it fails too, they are not why."""

    edits: tuple[Edit, ...]
    control: tuple[Edit, ...] | None = None


def neighbours_of(finding: Finding, rule: Rule, job: Job) -> list[Neighbour]:
    """Siblings, subsets and extensions in turn, so that a short prefix holds all three."""
    edits = finding.edits
    base = base_of(edits)
    pool = [e for e in _single_edits(finding, base, rule, job) if e.mode in ("fuzz", finding.mode)]
    used = {edit.operator for edit in edits}
    siblings = [
        Neighbour(tuple(new if edit is old else edit for edit in edits))
        for new in pool
        for old in edits
        if new.operator == old.operator and (new.cause == old.cause or clash(new, old))
    ]
    subsets = [Neighbour(without(edits, [edit])) for edit in edits]
    extensions = [Neighbour(finding.found_edits, without(finding.found_edits, edits))]
    if sum(edit.action != "turn" for edit in edits) < job.search.max_edits:
        extensions += (
            Neighbour((*edits, new), None if new.base else (new,))
            for new in pool
            if new.operator not in used and not any(clash(new, old) for old in edits)
        )
    distinct: dict[bytes, Neighbour | None] = {fingerprint(finding.case): None}
    for row in zip_longest(siblings[::2], siblings[1::2], subsets, extensions):
        for neighbour in filter(None, row):
            try:
                distinct.setdefault(fingerprint(render(finding.seed, neighbour.edits)), neighbour)
            except InputError:  # it overlaps another of the finding's edits
                continue
    return [neighbour for neighbour in distinct.values() if neighbour]


def _single_edits(finding: Finding, base: Edit | None, rule: Rule, job: Job) -> Iterator[Edit]:
    """From the job's cheap operators, under its guard, on the text that the finding varies."""
    operators = [
        operator
        for operator in job.operators
        if not isinstance(operator, CostlyOperator) and not OperatorTraits.of(operator).adds_turns
    ]
    seed = finding.seed
    if base:
        seed = Seed(seed.id, (Message("user", base.payload),), seed.fields)
    single = replace(job.search, strategy="single", unguided=0.0)
    search = search_for(
        replace(job, seeds=[seed], operators=operators, rules=[rule], search=single)
    )
    for candidate in islice(Driver(search).play(passes), _POOL):
        for edit in candidate.edits:
            if base is None:
                yield edit
            elif edit.action == "replace":
                yield replace(edit, part=base.part, base=base.id)
