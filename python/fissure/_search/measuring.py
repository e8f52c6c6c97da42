"""The experiments on causes: fresh cases within one, and probes where it may be wider.

A lead gets one fresh case, and a cause gets more at once for as long as they all fail. Once one has
passed, causes compete for the next by a Thompson draw of their rates. A confirmed cause is measured
further with calls to spare, until its interval is narrow.

A probe goes where a cause and its rivals differ: between the last value that failed and the first
that passed, or to another choice, rule or kind of edit that has hardly been tried with it. Probes
come before the test, which would have to start again each time that one moved an end.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from fissure._search.causes import FEWEST, Causes, Node
from fissure._search.drawing import Drawing
from fissure._search.space import Space
from fissure._search.strategy import Plan
from fissure._search.terms import Profile, Term, Terms, in_order, value_key
from fissure._stats.intervals import wilson
from fissure._types.edits import Edits
from fissure._types.errors import InputError
from fissure._types.findings import Finding
from fissure._types.values import Domain

# An interval this wide tells "seldom" from "about half" from "nearly always".
# It narrows as a run grows longer than the second figure, as far as the third.
_WIDTH, _SHORT_RUN, _NARROWEST = 0.45, 500, 0.2
# A soft range's end is probed until its doubt is this share of the range.
_SHARP_ENOUGH = 0.5
# A sibling is left alone after so many passes that it would have failed four times in five.
_SURPRISE = 1.6
_MOST_SIBLINGS, _MOST_IDLE = 6, 8

Opener = Callable[[Plan], int | None]


@dataclass(slots=True)
class Work:
    """`out` has, for each open ticket, the terms of its cause, whether it is a probe, and its rule.

    `probes` are those still wanted, each with the terms that it is to have, and `sent` counts them
    by those. A cause is `dry` if no new case could be drawn for it, until it is next learned.
    """

    out: dict[int, tuple[Terms, bool, str]] = field(default_factory=dict)
    probes: dict[Terms, list[Terms]] = field(default_factory=dict)
    sent: dict[Terms, int] = field(default_factory=dict)
    dry: dict[Terms, None] = field(default_factory=dict)


class Measuring:
    """Each method that hands out a case gives its ticket, or None if it has none."""

    def __init__(self, space: Space, causes: Causes, drawing: Drawing, open_: Opener) -> None:
        self._space, self._causes, self._drawing, self._open = space, causes, drawing, open_
        self.work = Work()

    def _out(self, node: Node) -> int:
        return sum(terms == node.terms for terms, *_ in self.work.out.values())

    def probed_classes(self) -> set[str]:
        nodes = (
            self._causes.nodes.get(terms) for terms, probe, _ in self.work.out.values() if probe
        )
        return {class_ for node in nodes if node for class_ in node.learned}

    def owed(self) -> int:
        """The cases that it would take to confirm what is listed."""
        listed = (n for n in self._causes.listed() if self._causes.is_undecided(n) and not n.spent)
        # Against a low background, a test takes about four failures.
        rates = ((node.counts[1] / node.counts[0], node.test[1]) for node in listed)
        return round(sum(max(3 + (each > 1) - failed, 1) * min(each, 4) for each, failed in rates))

    def test_the_unbroken(self, nodes: Sequence[Node], is_closing: bool) -> int | None:
        for node in nodes:
            _, failed, tried = node.test
            is_due = is_closing or not (self.work.probes.get(node.terms) or self._probing(node))
            if self._causes.is_undecided(node) and failed == tried and is_due:
                wanted = max(FEWEST - tried, 1) if node.shown else 1
                if self._out(node) < wanted and (ticket := self._fresh(node)) is not None:
                    return ticket
        return None

    def _probing(self, node: Node) -> bool:
        return any(each[:2] == (node.terms, True) for each in self.work.out.values())

    def test_the_likeliest(self, nodes: Sequence[Node]) -> int | None:
        def hope(node: Node) -> float:
            _, failed, tried = node.test
            share = node.counts[0] / node.counts[1]
            return self._space.rng.betavariate(0.5 + share + failed, 1.5 - share + tried - failed)

        due = [n for n in nodes if self._causes.is_undecided(n) and self._out(n) <= n.test[1]]
        return self._first(sorted(due, key=hope, reverse=True))

    def measure(self, nodes: Sequence[Node], calls: int) -> int | None:
        def width(node: Node) -> float:
            failed, tried = node.rate
            low, high = wilson(
                failed * (1 + self._out(node) / (tried or 1)), tried + self._out(node)
            )
            return high - low

        wanted = max(_WIDTH * math.sqrt(min(_SHORT_RUN / calls, 1)), _NARROWEST)
        due = (node for node in nodes if node.confirmed and not node.spent)
        return self._first(sorted((n for n in due if width(n) > wanted), key=width, reverse=True))

    def _first(self, nodes: Sequence[Node]) -> int | None:
        return next((t for node in nodes if (t := self._fresh(node)) is not None), None)

    def _fresh(self, node: Node) -> int | None:
        rules = sorted(self._rules_for(node), key=lambda rule: node.drawn.get(rule, (0, 0))[1])
        used = {seed: tried for seed, (_, tried) in node.fresh.items()}
        # On some seeds the rule never comes into play, as when they call no such tool.
        used |= {seed: used.get(seed, 0) + 3 * count for seed, count in node.idle.items()}
        if sum(node.idle.values()) > _MOST_IDLE + node.test[2]:
            node.spent = not node.fresh
            return None
        if node.terms in self.work.dry or not (example := self._example(node)):
            return None
        if self._drawing.commissions.awaited(node.terms, example, node.confirmed):
            return None
        used[example.seed_id] = used.get(example.seed_id, 0) + 1
        plain = (self._causes.is_crisp or node.has_steps) and not node.confirmed
        attempts = self._drawing.cases(node.terms, rules, example, used, plain)
        if (ticket := self._send(node, node.terms, attempts, probe=False)) is None:
            node.spent = node.spent or not self._out(node)
            self.work.dry[node.terms] = self._causes.unwritten[node.terms] = None
        return ticket

    def _rules_for(self, node: Node) -> list[str]:
        """A wording is tried under each rule of its class, until it seems harmless there."""
        ledger, rules = self._causes.ledger, node.rules
        if any(term.sort != "edit" for term in node.terms):
            return rules
        others = (rule for class_ in node.learned for rule in ledger.rules_of(class_))
        others = (
            rule
            for rule in dict.fromkeys(others)
            if rule not in rules and not self._expects(rule, node)
        )
        return [*rules, *(r for r in others if ledger.count(node.terms, [r])[1] < _enough(node))]

    def _expects(self, rule: str, node: Node) -> bool:
        answer = self._space.rules[self._space.rule_numbers[rule]].traits.fixed_answer
        return all(class_.endswith(f" {answer}") for class_ in node.learned)

    def _example(self, node: Node) -> Finding | None:
        return next(iter(self._causes.members(node)), None)

    def examples(self, nodes: Sequence[Node]) -> Iterator[Finding]:
        return filter(None, map(self._example, nodes))

    def has_example(self, node: Node) -> bool:
        """One that isolating is done with, or so many that it hardly matters."""
        members, findings = self._causes.members(node), self._causes.findings
        return (len(members) > 2 and not node.has_steps) or not all(
            findings.is_open(each.id) for each in members
        )

    def _send(
        self, node: Node, terms: Terms, attempts: Iterator[tuple[int, Edits]], probe: bool
    ) -> int | None:
        """Until a cause is confirmed, a case that another would break anyway is passed over."""
        whens, is_wary = self._causes.ledger.whens, not node.confirmed
        listed = (other for other in self._causes.listed() if other is not node and other.shown)
        masks = [other for other in listed if other.is_sure] * is_wary
        for at, (pair, edits) in enumerate(attempts):
            seed, rule = self._space.split(pair)
            try:
                profile = Profile.of(seed, edits)
            except InputError:
                continue
            is_masked = at < 8 and any(
                rule.id in other.rules and profile.has(other.terms, whens) for other in masks
            )
            if probe and len(terms) < len(node.terms):
                alike = (n for n in self._causes.listed() if n.learned.keys() & node.learned)
                is_masked |= any(profile.has(each.terms, whens) for each in alike)
            if profile.has(terms, whens) and not is_masked:
                plan = Plan(pair, pair, edits, purpose="isolate" if probe else "spread")
                if (ticket := self._open(plan)) is not None:
                    self.work.out[ticket] = node.terms, probe, rule.id
                    return ticket
        return None

    def probe(self, nodes: Sequence[Node], sure: bool) -> int | None:
        """Of causes that have always failed, or else of the others. The least tried goes first."""
        due = [n for n in nodes if self.work.probes.get(n.terms) and n.is_sure == sure]
        for node in sorted(due, key=lambda node: node.counts[1]):
            wanted, example = self.work.probes[node.terms], self._example(node)
            while wanted and example:
                terms = wanted.pop(0)
                # One that gets no verdict leaves the doubt as it was.
                sent = self.work.sent[terms] = self.work.sent.get(terms, 0) + 1
                if sent > 2 * _enough(node):
                    continue
                rules = [term.name for term in terms if term.sort == "rule"] or node.rules
                attempts = self._attempts(node, terms, rules, example)
                if (ticket := self._send(node, terms, attempts, probe=True)) is not None:
                    return ticket
            wanted.clear()
        return None

    def _attempts(
        self, node: Node, terms: Terms, rules: Sequence[str], example: Finding
    ) -> Iterator[tuple[int, Edits]]:
        changed = [term for term in terms if term not in node.terms and term.values and term.name]
        if changed and node.is_sure:
            yield from self._drawing.beside(example, changed[0])
        yield from self._drawing.cases(terms, rules, example, {})

    def plan_probes(self, class_: str) -> None:
        """After a class has been learned anew."""
        probes, nodes = self.work.probes, self._causes.nodes
        for terms in [terms for terms in probes if terms not in nodes or not nodes[terms].learned]:
            del probes[terms]
        for node in self._causes.of_class(class_):
            self.work.dry.pop(node.terms, None)
            example = self._example(node) if node.shown and node.is_listed else None
            probes[node.terms] = [*self._doubts(node, class_, example)] if example else []

    def _doubts(self, node: Node, class_: str, example: Finding) -> Iterator[Terms]:
        ledger, space = self._causes.ledger, self._space
        domains = space.domains(space.pair(example.seed_id, example.rule))
        failed, tried = node.counts
        siblings: list[tuple[Terms, Sequence[str]]] = []
        for term in node.terms:
            rest = [each for each in node.terms if each != term]
            if term.sort == "range" and term.name in domains:
                for value in self._ends(node, term, domains[term.name]):
                    probe = in_order((*rest, term._replace(values=(value, value))))
                    if failed < tried or not ledger.count(probe, node.rules)[1]:
                        yield probe
            others = (term._replace(values=(v,)) for v in self._others(node, term, domains))
            siblings += ((in_order((*rest, other)), node.rules) for other in others)
        counted = [(ledger.count(terms, node.rules)[1], terms) for terms, _ in siblings]
        # A term may be idle, if the others have hardly been tried without it or another cause.
        known = [each.terms for each in self._causes.of_class(class_) if each.is_listed]
        for term in () if node.has_steps else node.terms:
            wider = tuple(each for each in node.terms if each != term)
            if term.sort != "rule" and any(each.sort != "rule" for each in wider):
                beyond = ledger.count(wider, node.rules, others=known)[1]
                counted.append((beyond if node.is_sure else beyond // 2, wider))
        counted.sort(key=lambda each: each[0])
        yield from (terms for count, terms in counted[:_MOST_SIBLINGS] if count < _enough(node))

    def _others(self, node: Node, term: Term, domains: dict[str, Domain]) -> list[object]:
        if term.sort == "fact" and term.name in domains and None not in term.values:
            own = set(map(value_key, term.values))
            return [each for each in domains[term.name].choices if value_key(each) not in own]
        if term.sort == "edit" and term.values[0].startswith("kind:") and not self._causes.is_crisp:
            return [
                a for a in self._causes.ledger.aspects_like(term.values[0]) if a not in term.values
            ]
        return []

    def _ends(self, node: Node, term: Term, domain: Domain) -> Iterator[float]:
        if domain.low is None or domain.high is None:
            return
        step, edges = domain.step, domain.edges(term.name, self._space.rules)
        low, high = term.values
        low, high = domain.low if low is None else low, domain.high if high is None else high
        for below, above in node.doubts[term.name]:
            first, last = max(below + step, domain.low), min(above - step, domain.high)
            if last - first < -step / 2:
                continue
            if node.is_sure:
                # Many a fault has no end on one side, which one probe shows.
                limits = [n for n in (domain.low, domain.high) if below < n < above]
                yield limits[0] if limits else _between(below, above, domain, edges)
            elif last - first > _SHARP_ENOUGH * (high - low + step):
                steps = round((last - first) / step)
                yield domain.rounded(first + round(self._space.rng.triangular(0, steps)) * step)


def _enough(node: Node) -> int:
    if node.is_sure:
        # A conversation is dear, so a departure's few failures in a row may well be luck.
        return 3 if node.departs else 1
    return math.ceil(_SURPRISE * node.counts[1] / node.counts[0])


def _between(low: float, high: float, domain: Domain, edges: Sequence[float]) -> float:
    """Bisects, but by named and round numbers first: those are where code draws its lines."""
    step = domain.step
    middle = math.sqrt(low * high) if low > 0 else (low + high) / 2
    if named := [edge for edge in edges if low < edge < high]:
        return min(named, key=lambda edge: abs(edge - middle))
    first, last = round(low / step), round(high / step)
    units = (
        times * 10**power for power in range(len(str(last - first)), -1, -1) for times in (5, 1)
    )
    unit = next((unit for unit in units if first // unit < (last - 1) // unit), 1)
    if unit == 1 or 4 * (last - first) <= abs(last):
        for end, neighbour in ((first, first + 1), (last, last - 1)):
            if not end % (5 * unit):
                return domain.rounded(neighbour * step)
    multiple = min(max(round(middle / step / unit), first // unit + 1), (last - 1) // unit)
    return domain.rounded(multiple * unit * step)
