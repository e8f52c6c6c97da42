"""The experiments on causes: fresh cases within one, and probes where it may be wider.

Whatever chose a cause cannot vouch for it, so it is confirmed only on cases drawn for it
afterwards, by the sequential test against the cases that have no known cause.

A lead gets one fresh case, and a cause gets more at once for as long as they all fail. Once one has
passed, causes compete for the next by a Thompson draw of their rates. A confirmed cause is measured
further with calls to spare, until its interval is narrow.

A probe goes where a cause and its rivals differ: between the last value that failed and the first
that passed, or to another choice, rule or kind of edit that has hardly been tried with it. Probes
come before the test, which would have to start again each time that one moved an end.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from fissure._search.bugs.symptoms import DOES
from fissure._search.causes import FEWEST, MOST, Causes, Node
from fissure._search.comparing import of_cause
from fissure._search.drawing import Drawing
from fissure._search.strategy import Plan
from fissure._search.terms import Profile, Term, Terms, aspects_in, in_order, value_key
from fissure._search.tickets import Tickets
from fissure._stats.intervals import wilson
from fissure._stats.sequential import Counts, discoveries, e_value, may_reach
from fissure._types.cases import Case
from fissure._types.causes import OF_A_WORD
from fissure._types.edits import Candidate, Edits
from fissure._types.errors import InputError
from fissure._types.findings import Evaluation, Finding
from fissure._types.values import Domain

# The bound on the share of confirmed causes that are false. The test is cautious, and the share
# that is measured is far lower.
_FALSE_SHARE = 0.1
# A rule that fails wherever it applies has no other cases, so it is set against an app that fails
# one case in twelve.
_ORDINARY = 1, 12
# An interval this wide tells "seldom" from "about half" from "nearly always".
# It narrows as a run grows longer than the second figure, as far as the third.
_WIDTH, _SHORT_RUN, _NARROWEST = 0.45, 500, 0.2
# A soft range's end is probed until its doubt is this share of the range.
_SHARP_ENOUGH = 0.5
# A sibling is left alone after so many passes that it would have failed four times in five.
_SURPRISE = 1.6
_MOST_SIBLINGS, _MOST_IDLE = 6, 8


class Measuring:
    """`out` has, for each open ticket, the terms of its cause, whether it is a probe, and its rule.

    `probes` are those still wanted, each with the terms that it is to have, and `sent` counts them
    by those. A cause is `dry` if no new case could be drawn for it, until it is next learned.
    """

    CACHED = ("out", "probes", "sent", "dry")

    def __init__(self, tickets: Tickets, causes: Causes, drawing: Drawing) -> None:
        self._tickets, self._space = tickets, tickets.space
        self._causes, self._drawing = causes, drawing
        self.out: dict[int, tuple[Terms, bool, str]] = {}
        self.probes: dict[Terms, list[Terms]] = {}
        self.sent: dict[Terms, int] = {}
        self.dry: dict[Terms, None] = {}

    def told(self, ticket: int, told: Evaluation, case: Case) -> Node | None:
        """Takes the ledger's latest sample. Gives the cause that it was a fresh case of, if any."""
        causes, (terms, is_probe, aimed) = self._causes, self.out.pop(ticket, ((), False, ""))
        if not (aimed and (node := causes.nodes.get(terms))):
            return None
        causes.stale.update(dict.fromkeys(node.learned))
        if is_probe:
            return None
        if causes.comparing:
            causes.comparing.note(of_cause(terms), told, {aimed, *node.rules})
        self._note_fresh(node, aimed, Profile.of(told.seed, told.edits, case))
        self.decide(node)
        return node

    def _note_fresh(self, node: Node, aimed: str, profile: Profile) -> None:
        causes, ledger, seed = self._causes, self._causes.ledger, profile.seed
        # A customer may never have come to the place of its departure.
        outcomes = ledger.samples[-1].outcomes if profile.has(node.terms, ledger.whens) else {}
        played = {rule: outcomes[rule] for rule in (aimed, *node.rules) if rule in outcomes}
        if not played:
            node.idle[seed] = node.idle.get(seed, 0) + 1
            return
        wrongs = {rule: wrong for rule, wrong in played.items() if wrong}
        own = [w for r, w in wrongs.items() if ledger.class_of(r, w) in node.learned]
        causes.tests += not node.fresh
        node.spent, causes.unwritten[node.terms] = False, None
        for counts, key in ((node.fresh, seed), (node.drawn, aimed)):
            failed, tried = counts.get(key, (0, 0))
            counts[key] = failed + bool(wrongs), tried + 1
        for kind in {ledger.kind(wrong) for wrong in wrongs.values() if wrong.startswith(DOES)}:
            node.wrongs[kind] = node.wrongs.get(kind, 0) + 1
        is_anothers = not own and any(causes.explains(r, w, profile) for r, w in wrongs.items())
        if is_anothers:
            node.idle[seed] = node.idle.get(seed, 0) + 1
        else:
            node.test = node.test[0] + bool(own), node.test[1] + bool(wrongs), node.test[2] + 1
            node.shown = list(dict.fromkeys((*node.shown, *wrongs.values())))[:50]

    def decide(self, node: Node) -> None:
        """Confirms or drops a cause, if its fresh cases now allow."""
        causes, (alike, failed, tried) = self._causes, node.test
        if node.confirmed or node.refuted or not node.learned or tried < FEWEST:
            return
        ways = (node.learned, alike), (None, failed)
        sides = [(self._reference(node, classes), (count, tried)) for classes, count in ways]
        # The mean of e-values is one. A cause may go wrong in its own way, or in many.
        node.e_value = sum(e_value(*each) for each in sides) / 2
        tested = {each: each.e_value for each in causes.nodes.values() if each.e_value}
        passed = discoveries(tested, _FALSE_SHARE, causes.tests)
        node.confirmed = failed > 1 and node in passed
        if causes.comparing:
            node.confirmed = of_cause(node.terms) in causes.comparing.shown
        needed = 2 * causes.tests / _FALSE_SHARE / (len(passed) + 1)
        # With few cases elsewhere nothing can pass yet, and that is not the cause's fault.
        is_weak = 2 * failed < tried and not any(may_reach(needed, *s, MOST) for s in sides)
        # Or the cases that chose it were unlike its fresh ones.
        chance = node.counts[0] / node.counts[1]
        is_weak |= not failed and tried >= 2 * FEWEST and (1 - chance) ** tried < _FALSE_SHARE
        if is_weak and not node.confirmed:
            causes.refute(node)
        causes.unwritten[node.terms] = None
        always_fails = node.confirmed and node.rate[0] == node.rate[1]
        for best in causes.members(node)[:1] if always_fails else ():
            for each in causes.findings.of_case(best):
                causes.findings.put(each.id, replace(each, vouched=True))

    def _reference(self, node: Node, classes: Iterable[str] | None) -> Counts:
        everywhere = self._causes.elsewhere(node, classes)
        has_few = not everywhere[0] and everywhere[1] < FEWEST
        if has_few or all(term.sort == "rule" for term in node.terms):
            return everywhere[0] + _ORDINARY[0], everywhere[1] + _ORDINARY[1]
        if any(aspect.startswith(OF_A_WORD) for aspect in aspects_in(node.terms)):
            # Few seeds have the word, and those may break at any edit.
            failed, tried = self._causes.elsewhere(node, classes, node.fresh)
            if failed * everywhere[1] > everywhere[0] * tried:
                return failed, tried
        return everywhere

    def _out(self, node: Node) -> int:
        return sum(terms == node.terms for terms, *_ in self.out.values())

    def probed_classes(self) -> set[str]:
        nodes = (self._causes.nodes.get(terms) for terms, probe, _ in self.out.values() if probe)
        return {class_ for node in nodes if node for class_ in node.learned}

    def owed(self) -> int:
        """The cases that it would take to confirm what is listed."""
        listed = (n for n in self._causes.listed() if n.is_undecided and not n.spent)
        # Against a low background, a test takes about four failures.
        rates = ((node.counts[1] / node.counts[0], node.test[1]) for node in listed)
        return round(sum(max(3 + (each > 1) - failed, 1) * min(each, 4) for each, failed in rates))

    def test_the_unbroken(self, nodes: Sequence[Node], is_closing: bool) -> Candidate | None:
        def is_due(node: Node) -> bool:
            _, failed, tried = node.test
            is_probed = any(each[:2] == (node.terms, True) for each in self.out.values())
            is_free = is_closing or not (self.probes.get(node.terms) or is_probed)
            wanted = max(FEWEST - tried, 1) if node.shown else 1
            return node.is_undecided and failed == tried and is_free and self._out(node) < wanted

        return self._first(filter(is_due, nodes))

    def test_the_likeliest(self, nodes: Sequence[Node]) -> Candidate | None:
        def hope(node: Node) -> float:
            _, failed, tried = node.test
            share = node.counts[0] / node.counts[1]
            return self._space.rng.betavariate(0.5 + share + failed, 1.5 - share + tried - failed)

        due = [n for n in nodes if n.is_undecided and self._out(n) <= n.test[1]]
        return self._first(sorted(due, key=hope, reverse=True))

    def measure(self, nodes: Sequence[Node], calls: int) -> Candidate | None:
        def width(node: Node) -> float:
            (failed, tried), out = node.rate, self._out(node)
            low, high = wilson(failed * (1 + out / (tried or 1)), tried + out)
            return high - low

        wanted = max(_WIDTH * math.sqrt(min(_SHORT_RUN / calls, 1)), _NARROWEST)
        due = (node for node in nodes if node.confirmed and not node.spent)
        return self._first(sorted((n for n in due if width(n) > wanted), key=width, reverse=True))

    def _first(self, nodes: Iterable[Node]) -> Candidate | None:
        return next(filter(None, map(self._fresh, nodes)), None)

    def _fresh(self, node: Node) -> Candidate | None:
        rules = sorted(self._rules_for(node), key=lambda rule: node.drawn.get(rule, (0, 0))[1])
        used = {seed: tried for seed, (_, tried) in node.fresh.items()}
        # On some seeds the rule never comes into play, as when they call no such tool.
        used |= {seed: used.get(seed, 0) + 3 * count for seed, count in node.idle.items()}
        if sum(node.idle.values()) > _MOST_IDLE + node.test[2]:
            node.spent = not node.fresh
            return None
        if node.terms in self.dry or not (example := self._example(node)):
            return None
        if self._drawing.commissions.awaited(node.terms, example, node.confirmed):
            return None
        used[example.seed_id] = used.get(example.seed_id, 0) + 1
        plain = (self._causes.is_crisp or node.has_steps) and not node.confirmed
        attempts = self._drawing.cases(node.terms, rules, example, used, plain)
        if not (sent := self._send(node, node.terms, attempts, probe=False)):
            node.spent = node.spent or not self._out(node)
            self.dry[node.terms] = self._causes.unwritten[node.terms] = None
        return sent

    def _rules_for(self, node: Node) -> list[str]:
        """A wording is tried under each rule of its class, until it seems harmless there."""
        ledger, rules = self._causes.ledger, node.rules
        if any(term.sort != "edit" for term in node.terms):
            return rules
        others = dict.fromkeys(rule for each in node.learned for rule in ledger.rules_of(each))

        def is_open(rule: str) -> bool:
            answer = self._space.rule_named[rule].traits.fixed_answer
            is_expected = all(class_.endswith(f" {answer}") for class_ in node.learned)
            return not is_expected and ledger.count(node.terms, [rule])[1] < _enough(node)

        return [*rules, *(rule for rule in others if rule not in rules and is_open(rule))]

    def _example(self, node: Node) -> Finding | None:
        return next(iter(self._causes.members(node)), None)

    def examples(self, nodes: Sequence[Node]) -> Iterator[Finding]:
        return filter(None, map(self._example, nodes))

    def has_example(self, node: Node) -> bool:
        """One that isolating is done with, or so many that it hardly matters."""
        members, is_open = self._causes.members(node), self._causes.findings.is_open
        return (len(members) > 2 and not node.has_steps) or not all(is_open(f.id) for f in members)

    def _send(
        self, node: Node, terms: Terms, attempts: Iterator[tuple[int, Edits]], probe: bool
    ) -> Candidate | None:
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
                if sent := self._tickets.open(plan):
                    self.out[sent.id] = node.terms, probe, rule.id
                    return sent
        return None

    def probe(self, nodes: Sequence[Node], sure: bool) -> Candidate | None:
        """Of causes that have always failed, or else of the others. The least tried goes first."""
        due = [n for n in nodes if self.probes.get(n.terms) and n.is_sure == sure]
        for node in sorted(due, key=lambda node: node.counts[1]):
            wanted, example = self.probes[node.terms], self._example(node)
            while wanted and example:
                terms = wanted.pop(0)
                # One that gets no verdict leaves the doubt as it was.
                self.sent[terms] = self.sent.get(terms, 0) + 1
                is_wanted = self.sent[terms] <= 2 * _enough(node)
                attempts = self._attempts(node, terms, example)
                if is_wanted and (sent := self._send(node, terms, attempts, probe=True)):
                    return sent
            wanted.clear()
        return None

    def _attempts(self, node: Node, terms: Terms, example: Finding) -> Iterator[tuple[int, Edits]]:
        changed = [term for term in terms if term not in node.terms and term.values and term.name]
        if changed and node.is_sure:
            yield from self._drawing.beside(example, changed[0])
        rules = [term.name for term in terms if term.sort == "rule"] or node.rules
        yield from self._drawing.cases(terms, rules, example, {})

    def plan_probes(self, class_: str) -> None:
        """After a class has been learned anew."""
        probes, nodes = self.probes, self._causes.nodes
        for terms in [terms for terms in probes if terms not in nodes or not nodes[terms].learned]:
            del probes[terms]
        for node in self._causes.of_class(class_):
            self.dry.pop(node.terms, None)
            example = self._example(node) if node.shown and node.is_listed else None
            probes[node.terms] = [*self._doubts(node, class_, example)] if example else []

    def _doubts(self, node: Node, class_: str, example: Finding) -> Iterator[Terms]:
        ledger, space = self._causes.ledger, self._space
        domains = space.domains(space.pair_of(example))
        failed, tried = node.counts
        siblings: list[Terms] = []
        for term in node.terms:
            rest = [each for each in node.terms if each != term]
            if term.sort == "range" and term.name in domains:
                for value in self._ends(node, term, domains[term.name]):
                    probe = in_order((*rest, term._replace(values=(value, value))))
                    if failed < tried or not ledger.count(probe, node.rules)[1]:
                        yield probe
            others = (term._replace(values=(v,)) for v in self._others(node, term, domains))
            siblings += (in_order((*rest, other)) for other in others)
        counted = [(ledger.count(terms, node.rules)[1], terms) for terms in siblings]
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
            alike = self._causes.ledger.aspects_like(term.values[0])
            return [aspect for aspect in alike if aspect not in term.values]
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
    powers = range(len(str(last - first)), -1, -1)
    units = (times * 10**power for power in powers for times in (5, 1))
    unit = next((unit for unit in units if first // unit < (last - 1) // unit), 1)
    if unit == 1 or 4 * (last - first) <= abs(last):
        for end, neighbour in ((first, first + 1), (last, last - 1)):
            if not end % (5 * unit):
                return domain.rounded(neighbour * step)
    multiple = min(max(round(middle / step / unit), first // unit + 1), (last - 1) // unit)
    return domain.rounded(multiple * unit * step)
