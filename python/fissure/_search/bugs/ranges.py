"""Where a failure lies among the values of its facts: probing for that, and what it shows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from fissure._types.conditions import is_left_out, meets
from fissure._types.findings import Finding, Probe
from fissure._types.numbers import as_number
from fissure._types.values import Domain

# Two values that fail are taken to have no pass between them, if this close within the range.
_CLOSE = 0.55
_MOST_CHOICES = 6
_ANY = {"not": None}


def changed_values(finding: Finding) -> dict[str, Any]:
    edits = (edit for edit in finding.edits if edit.action == "value")
    values = {edit.part.removeprefix("field:"): edit.params.get("value") for edit in edits}
    # One that a later turn gives after all is part of that turn.
    later = {name for edit in finding.edits if edit.action == "turn" for name in edit.restates}
    return {name: value for name, value in values.items() if name not in later}


def doubts_from(other: Finding, finding: Finding) -> list[tuple[str, Any]]:
    """Values that passed beside another failure, lie in this one's range, and it has not tried."""
    where, tried = finding.where, [probe[:2] for probe in finding.probes]
    passed = ((name, value) for name, value, failed in other.probes if not failed)
    inside = (each for each in passed if each[0] in where and meets(each[1], where[each[0]]))
    return [each for each in inside if each not in tried][:1]


def _side(
    here: float, direction: int, name: str, probes: Sequence[Probe]
) -> tuple[float, float | None]:
    """Going one way from a failing value: the last that fails, and the first that does not."""
    numbers = ((as_number(value), failed) for field, value, failed in probes if field == name)
    beyond = [(n, failed) for n, failed in numbers if n is not None and (n - here) * direction > 0]
    for number, failed in sorted(beyond, key=lambda each: each[0] * direction):
        if not failed:
            return here, number
        here = number
    return here, None


def wanted_probes(
    finding: Finding,
    domains: Mapping[str, Domain],
    edges: Mapping[str, Sequence[float]],
    doubts: Sequence[tuple[str, Any]],
) -> Iterator[tuple[str, Any]]:
    """Each as a field and a value. `domains` hold only what the finding's rule applies to."""
    fields, changed = finding.case.seed.fields, changed_values(finding)
    for name in sorted(domains, key=lambda name: name not in changed):
        domain, here = domains[name], as_number(fields.get(name))
        if is_left_out(fields.get(name)):
            continue
        tried = [value for field, value, _ in finding.probes if field == name]
        doubted = (value for field, value in doubts if field == name and value is not None)
        for choice in (*domain.choices[:_MOST_CHOICES], *doubted):
            if not meets(choice, [fields[name], *tried]):
                yield name, choice
        if here is None or domain.low is None or domain.high is None:
            continue
        for direction, limit in ((1, domain.high), (-1, domain.low)):
            inner, outer = _side(here, direction, name, finding.probes)
            if outer is None and (limit - inner) * direction > 0:
                yield name, limit
                continue
            if outer is None:
                # The far end may fail for another bug, so a changed value is tried half way too.
                failing = (n for v in tried if (n := as_number(v)) is not None)
                points = sorted({here, *(n for n in failing if (n - here) * direction > 0)})
                inner, outer = max(pairwise(points), key=lambda p: p[1] - p[0], default=(0, 0))
                if name not in changed or outer - inner <= _CLOSE * (domain.high - domain.low):
                    continue
                yield name, domain.rounded((inner + outer) / 2)
                continue
            low, high = sorted((inner, outer))
            if (number := _between(low, high, domain, edges[name])) is not None:
                yield name, number


def _between(low: float, high: float, domain: Domain, edges: Sequence[float]) -> float | None:
    """Bisects, but by named and round numbers first: those are where code draws its lines."""
    step = domain.step
    if high - low < 1.5 * step:
        return None
    middle = math.sqrt(low * high) if low > 0 else (low + high) / 2
    if named := [edge for edge in edges if low < edge < high]:
        return min(named, key=lambda edge: abs(edge - middle))
    first, last = round(low / step), round(high / step)
    units = (
        times * 10**power for power in range(len(str(last - first)), -1, -1) for times in (5, 1)
    )
    unit = next(unit for unit in units if first // unit < (last - 1) // unit)
    if unit == 1 or 4 * (last - first) <= abs(last):
        for end, neighbour in ((first, first + 1), (last, last - 1)):
            if not end % (5 * unit):
                return domain.rounded(neighbour * step)
    multiple = min(max(round(middle / step / unit), first // unit + 1), (last - 1) // unit)
    return domain.rounded(multiple * unit * step)


def where_of(
    finding: Finding, probes: Sequence[Probe], domains: Mapping[str, Domain]
) -> dict[str, Any]:
    """No wider than what has failed, on each field that was changed or has been seen to matter."""
    fields, changed = finding.case.seed.fields, changed_values(finding)
    where: dict[str, Any] = {}
    for name in dict.fromkeys((*changed, *domains)):
        own = [(value, failed) for field, value, failed in probes if field == name]
        if name not in changed and all(failed for _, failed in own):
            continue
        domain, here = domains.get(name, Domain()), as_number(fields.get(name))
        if here is None or domain.low is None:
            values = [fields.get(name), *(value for value, failed in own if failed)]
            where[name] = values if values[1:] else values[0]
            continue
        ends = {}
        for key, direction, limit in (("min", -1, domain.low), ("max", 1, domain.high)):
            inner, outer = _side(here, direction, name, probes)
            if outer is not None or (name in changed and inner != limit):
                ends[key] = inner
        is_one = _side(here, -1, name, probes)[0] == _side(here, 1, name, probes)[0]
        where[name] = here if is_one and name in changed else ends or _ANY
    return {name: test for name, test in where.items() if test != _ANY} or where
