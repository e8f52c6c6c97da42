"""Fresh cases of an earlier run's cause, for a retest.

They are drawn as the search draws them, and then stripped to the cause: an idle edit could strike
another bug, and that would be taken for this one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from fissure._run.crashes import CRASH_RULE
from fissure._run.searching import search_for
from fissure._run.suites.suitefile import SuiteCase
from fissure._search.search import cases_with
from fissure._search.terms import blamable
from fissure._types.cases import Seed
from fissure._types.causes import Cause
from fissure._types.edits import Edits, fingerprint, render, without
from fissure._types.findings import Finding
from fissure._types.job import Job
from fissure._types.rules import Rule
from fissure._types.traits import OperatorTraits

# Many draws come to the same case once they are stripped.
_MOST_DRAWS = 400


def narrowed(cause: Cause, failure: Finding) -> Cause:
    """To the values and the kinds of edit of one failure."""
    aspects = sum(blamable(failure.seed, failure.edits), ())
    kinds = [aspect for aspect in aspects if aspect.startswith(("kind:", "text:"))]
    own = tuple((*guess, *kinds) for guess in cause.any_of if {*guess} <= {*aspects})
    where = {name: failure.case.seed.fields.get(name) for name in cause.where}
    return replace(cause, any_of=own, where=where)


def neighbours(
    job: Job, seeds: Sequence[Seed], cause: Cause, example: Finding
) -> Iterator[SuiteCase]:
    """Different cases with the cause, first one at each end of each of its ranges."""
    rule = {each.id: each for each in (CRASH_RULE, *job.rules)}.get(example.rule)
    if rule is None or cause.chance is not None or cause == Cause():
        return
    # Two runs may give one id to different seeds.
    seeds = [example.seed, *(seed for seed in seeds if seed.id != example.seed_id)]
    search, seen = search_for(replace(job, seeds=seeds, rules=[rule])), {fingerprint(example.case)}
    for part, count in chain(
        ((end, 1) for end in _ends(job, cause, example)), [(cause, _MOST_DRAWS)]
    ):
        for seed, edits in islice(cases_with(search, part, example), count):
            edits = _stripped(seed, edits, part, rule)
            if (case := fingerprint(render(seed, edits))) not in seen:
                seen.add(case)
                yield SuiteCase("", rule.id, seed, edits)


def _ends(job: Job, cause: Cause, example: Finding) -> Iterator[Cause]:
    for name, domain in (
        d for each in job.operators for d in OperatorTraits.of(each).domains.items()
    ):
        if name in cause.where:
            own = domain.for_seed(example.seed.fields.get(name)).within(cause.where[name])
            for value in (
                *sorted({end for end in (own.low, own.high) if end is not None}),
                *own.choices,
            ):
                yield replace(cause, where={**cause.where, name: value})


def _stripped(seed: Seed, edits: Edits, cause: Cause, rule: Rule) -> Edits:
    """Turns and faults stay: a cause may rest on them without naming them."""
    for edit in (edit for edit in reversed(edits) if edit.action in ("replace", "value")):
        fewer = without(edits, [edit])
        if fewer and cause.matches(seed, fewer) and not rule.why_not(render(seed, fewer)):
            edits = fewer
    return edits
