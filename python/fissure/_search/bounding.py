"""Bounding a failure that needs a changed value: how far it reaches, and on which seeds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from fissure._core import Core
from fissure._search.bugs.learning import lies_in
from fissure._search.bugs.ranges import changed_values, doubts_from, wanted_probes, where_of
from fissure._search.bugs.symptoms import are_other_names
from fissure._search.failures import Failures
from fissure._search.space import Space
from fissure._search.strategy import Plan
from fissure._types.conditions import holds, meets
from fissure._types.edits import Candidate, Edits, clash
from fissure._types.findings import Finding
from fissure._types.values import Domain

# The share of the calls that probes may take: the rest go to finding other bugs.
_SHARE = 0.45
_OTHER_SEEDS = 3
_MOST_DOUBTS = 6


class Out(NamedTuple):
    """A probe that has been handed out."""

    ticket: int | None
    field: str
    value: Any


class Bounding:
    """A finding keeps its own probes, so this goes on from any snapshot or journal."""

    def __init__(self, core: Core, space: Space, failures: Failures) -> None:
        self._core, self._space, self._failures = core, space, failures
        self.out: dict[str, Out] = {}
        self._due: tuple[str, str, Any] = "", "", None

    def trial(self) -> Plan | None:
        """The next case that is needed. It stays the next until it is `opened`."""
        known, core = self._failures.known, self._core
        if known.probe_calls > _SHARE * core.issued and core.any_live:
            return None
        # The least probed goes first, so that a short run knows something of each.
        findings = (self._failures.findings.get(id_) for id_ in known.to_bound)
        for finding in sorted(filter(None, findings), key=lambda finding: len(finding.probes)):
            if finding.id in self.out:
                continue
            for field, value, pair, edits in self._wanted(finding):
                self._due = finding.id, field, value
                return Plan(pair, pair, edits, purpose="isolate" if field else "spread")
            known.to_bound.remove(finding.id)
        return None

    def _domains(self, finding: Finding) -> dict[str, Domain]:
        return self._space.domains(self._failures.pair_of(finding))

    def _wanted(self, finding: Finding) -> Iterator[tuple[str, Any, int, Edits]]:
        space, pair, domains = self._space, self._failures.pair_of(finding), self._domains(finding)
        if self._core.is_retired(pair) or finding.is_fluke:
            return
        edges = {name: domain.edges(name, space.rules) for name, domain in domains.items()}
        doubts = [*self._failures.known.doubts.get(finding.id, ())]
        for probed in self._failures.probed(finding.rule):
            doubts += doubts_from(probed, finding)
        for name, value in wanted_probes(finding, domains, edges, doubts):
            if (edits := self._with(finding, name, value)) is not None:
                yield name, value, pair, edits
        tried = [seed for field, seed, _ in finding.probes if not field]
        if len(tried) >= _OTHER_SEEDS or len(changed_values(finding)) < len(finding.edits):
            return
        fields, first = finding.case.seed.fields, space.seed_numbers[finding.seed_id]
        for at in range(1, min(len(space.seeds), 10 * _OTHER_SEEDS)):
            seed = space.seeds[(first + at) % len(space.seeds)]
            other = space.pair(seed.id, finding.rule)
            edits = space.restated(other, {name: fields.get(name) for name in finding.where})
            if edits and seed.id not in tried and not self._core.is_retired(other):
                yield "", seed.id, other, edits

    def _with(self, finding: Finding, name: str, value: Any) -> Edits | None:
        """Its edits, with another value for one field. None if that does not fit."""
        edits = tuple(edit for edit in finding.edits if edit.part != f"field:{name}")
        if meets(finding.seed.fields.get(name), value):
            return edits
        edit = self._space.value_edit(self._failures.pair_of(finding), name, value)
        fits = edit and self._space.room(edits) and not any(clash(edit, each) for each in edits)
        return (edit, *edits) if edit and fits else None

    def _free_the_rest(self, old: Finding, new: Finding) -> None:
        """A probe that failed, and has now been cut off from the range, is another bug's."""
        fields, failures = new.case.seed.fields, self._failures
        for name, value, failed in new.probes:
            case = {**fields, name: value}
            is_cut_off = name and failed and holds(old.where, case) and not holds(new.where, case)
            edits = self._with(new, name, value) if is_cut_off else None
            if edits and (failure := failures.recall(failures.pair_of(new), edits)[1]):
                failures.keep(replace(failure, baseline=new.baseline))

    def opened(self, plan: Plan, ticket: int | None) -> None:
        """With no `ticket` the case has been seen, or the rule does not apply to it."""
        id_, field, value = self._due
        self.out[id_] = Out(ticket, field, value)
        self._failures.known.probe_calls += ticket is not None
        if ticket is None:
            is_known, failure = self._failures.recall(plan.pair, plan.edits)
            if is_known:
                self._answer(id_, failure)
            else:
                self._give_up(id_)

    def doubt(self, sent: Candidate, rule: str) -> None:
        """A case that has passed inside a range has that range probed at its values."""
        known, fields = self._failures.known, sent.case.seed.fields
        is_pure = sent.edits and all(edit.action == "value" for edit in sent.edits)
        for finding in self._failures.probed(rule) if is_pure else ():
            doubts = known.doubts.setdefault(finding.id, [])
            if holds(finding.where, fields) and len(doubts) < _MOST_DOUBTS:
                doubts += ((name, fields.get(name)) for name in finding.where)
                known.to_bound += [finding.id] * (finding.id not in known.to_bound)

    def _give_up(self, id_: str) -> None:
        """An error, or a result that has been forgotten, says nothing of where the range ends."""
        known = self._failures.known
        del self.out[id_]
        self._failures.given_up.add(id_)
        known.to_bound = [each for each in known.to_bound if each != id_]

    def told(self, ticket: int, verdicts: Mapping[str, Finding | None]) -> set[str]:
        """As `Isolating.told`. A failure on another seed is left to be kept as a finding."""
        failures, rules = self._failures, set()
        for id_, out in list(self.out.items()):
            finding = failures.findings.get(id_)
            if out.ticket != ticket:
                continue
            if finding is None or finding.rule not in verdicts:
                self._give_up(id_)
            elif self._answer(id_, verdicts[finding.rule]):
                rules.add(finding.rule)
        return rules

    def _answer(self, id_: str, failure: Finding | None) -> bool:
        """True if the failure needs no finding of its own."""
        failures, field = self._failures, self.out[id_].field
        failed = failure is not None and not are_other_names(failures.findings[id_], failure)
        new = self._record(id_, failed)
        if failure and not field and lies_in(failure, new):
            failures.put(failure.id, replace(failure, shrunk=len(failure.edits) <= len(new.edits)))
            return True
        return failed and bool(field)

    def _record(self, id_: str, failed: bool) -> Finding:
        failures, (_, field, value) = self._failures, self.out.pop(id_)
        old = failures.findings[id_]
        probes = (*old.probes, (field, value, failed))
        where = where_of(old, probes, self._domains(old))
        when = self._space.split(failures.pair_of(old))[1].when or {}
        for name in where.keys() & changed_values(old).keys() & when.keys():
            # Where the rule's own edge is the range's, it is still worth saying.
            if isinstance(where[name], Mapping) and isinstance(when[name], Mapping):
                ends = {**when[name], **where[name]}
                where[name] = {key: ends[key] for key in ("min", "max") if key in ends} or ends
        failures.put(id_, new := replace(old, probes=probes, where=where))
        self._free_the_rest(old, new)
        return new
