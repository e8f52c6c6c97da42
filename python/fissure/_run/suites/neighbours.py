"""Fresh cases of an earlier run's cause, for a retest.

Unlike the search's own, they have nothing but the cause: an added edit could strike another bug,
and that would be taken for this one.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fissure._run.suites.suitefile import SuiteCase
from fissure._search.space import Space
from fissure._types.cases import Seed
from fissure._types.causes import Cause, aspects_by_edit
from fissure._types.edits import Edit, Edits, fingerprint, render, without
from fissure._types.errors import InputError
from fissure._types.findings import Finding
from fissure._types.job import Job
from fissure._types.rules import Rule
from fissure.guards import MeaningGuard

# Draws in a row that may give nothing new, before the cause is taken to have no more cases.
_PATIENCE = 200


def narrowed(cause: Cause, failure: Finding) -> Cause:
    """To the values and the edits of one failure."""
    wording = tuple(edit for edit in failure.edits if edit.action != "value")
    aspects = sum(aspects_by_edit(failure.seed, wording), ())
    where = {name: failure.case.seed.fields.get(name) for name in cause.where}
    return replace(cause, any_of=(aspects,) if aspects else (), where=where)


class Neighbours:
    """Each is one of the `findings` with other values or words, perhaps on one of the `seeds`."""

    def __init__(
        self, job: Job, seeds: Sequence[Seed], cause: Cause, findings: Sequence[Finding]
    ) -> None:
        rules = {finding.rule: Rule(finding.rule) for finding in findings}
        rules |= {rule.id: rule for rule in job.rules}
        limits = job.search.max_edits, job.search.max_turns, job.search.random_seed
        seeds, guard = (
            [*(finding.seed for finding in findings), *seeds],
            job.guard or MeaningGuard(),
        )
        self._space = Space(seeds, [*rules.values()], job.operators, guard, None, *limits)
        self._cause, self._findings = cause, findings
        self._seen = {fingerprint(finding.case) for finding in findings}

    def ends(self) -> Iterator[SuiteCase]:
        """The first finding, at each end of each range and with each choice."""
        domains = self._space.domains(pair := self._pair(0, 0))
        for name in (name for name in self._cause.where if name in domains):
            domain = domains[name].within(self._cause.where[name])
            for value in (*{domain.low, domain.high} - {None}, *domain.choices):
                yield from self._case(pair, self._findings[0], self._wording(0), {name: value})

    def __iter__(self) -> Iterator[SuiteCase]:
        space, misses = self._space, 0
        while misses < _PATIENCE and self._cause.chance is None:
            at = space.rng.randrange(len(self._findings))
            wording, misses = self._wording(at), misses + 1
            # Only a case with a single edit is likely to come together again on another seed.
            moves = len(wording) < 2 and space.rng.random() < 0.5
            pair = self._pair(space.rng.randrange(len(space.seeds)) if moves else at, at)
            if wording and (moves or space.rng.random() < 0.7):
                old = space.rng.choice(wording)
                if not (new := self._sibling(pair, wording, old)):
                    continue
                wording = tuple(new if edit is old else edit for edit in wording)
            for case in self._case(pair, self._findings[at], wording, self._values(pair)):
                misses = 0
                yield case

    def _pair(self, seed: int, finding: int) -> int:
        """Two runs may give one id to different seeds, so these go by their place."""
        space = self._space
        return seed * len(space.rules) + space.rule_numbers[self._findings[finding].rule]

    def _wording(self, at: int) -> Edits:
        """A finding's edits, less its values and any change of text that the cause can spare."""
        seed, edits = self._findings[at].seed, self._findings[at].edits
        for edit in (edit for edit in edits if edit.action == "replace"):
            if self._cause.matches(seed, fewer := without(edits, [edit])):
                edits = fewer
        return tuple(edit for edit in edits if edit.action != "value")

    def _sibling(self, pair: int, edits: Edits, old: Edit) -> Edit | None:
        space = self._space
        if old.action == "turn":
            turns = space.next_turns(pair, edits[: edits.index(old)], 4)
            return next((move.edit for move in turns if move.edit.kind == old.kind), None)
        base = next((edit for edit in edits if edit.starts_base and edit.id == old.base), None)
        draft, number = space.rng.choice(space.drafts(pair, base)), space.groups.get(old.operator)
        new = None if number is None else space.propose(number, draft)
        return new if new and new.action == old.action and space.allows(new, draft) else None

    def _values(self, pair: int) -> dict[str, Any]:
        rng, domains, values = self._space.rng, self._space.domains(pair), {}
        for name in (name for name in self._cause.where if name in domains):
            domain = domains[name].within(self._cause.where[name])
            options = [*domain.choices] if domain.low is None else [domain.draw(rng)]
            values[name] = rng.choice([*options, *[None] * (domain.optional or not options)])
        return values

    def _case(
        self, pair: int, like: Finding, wording: Edits, values: Mapping[str, Any]
    ) -> Iterator[SuiteCase]:
        """Nothing, if it is not new, lacks the cause, or could not break the rule."""
        seed, rule = self._space.split(pair)
        facts = {name: like.case.seed.fields.get(name) for name in rule.when or ()}
        edits = (
            *self._space.restated(pair, {**facts, **like.case.changed_fields, **values}),
            *wording,
        )
        # Edits may overlap, or rest on a text that has been replaced.
        with suppress(InputError):
            case = render(seed, edits)
            is_new = bool(edits) and fingerprint(case) not in self._seen
            if is_new and self._cause.matches(seed, edits) and not rule.why_not(case):
                self._seen.add(fingerprint(case))
                yield SuiteCase("", rule.id, seed, edits)
