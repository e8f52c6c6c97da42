"""The causes that the ledger supports.

Causes are learned anew from all the evidence, for one class of failure at a time (`learning.rs`).
One with poor odds is only a *lead*: it gets a fresh case, and is not listed. When the evidence
comes to favour other terms, those are a new cause, and their test (`measuring.py`) starts from
nothing.

Seeds differ, and some break at almost any edit. So the evidence may tie a cause to certain seeds.
It is then tested on the others, and is not listed unless it holds on a second. Until then it still
accounts for its seed's failures, which would otherwise be blamed on one word after another.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product

from fissure._search.comparing import Comparing, of_cause
from fissure._search.findings import Findings, has_steps
from fissure._search.ledger import Ledger, cost_of, is_a_fix
from fissure._search.terms import Profile, Term, Terms, aspects_in, blamable, in_order
from fissure._stats.sequential import Counts
from fissure._types.cases import Seed
from fissure._types.causes import OF_A_DEPARTURE
from fissure._types.findings import BY_BELIEF, Finding
from fissure._types.results import Direction
from fissure._types.rules import Rule

# Log odds: a lead has about one chance in twenty, and a listed cause seven in eight.
LEAD, LISTED = -3.0, 2.0
# A rival must do this much better than a cause under test, or than a confirmed one. Else each
# result would move a range's end, and no test would ever finish.
_TESTED_BONUS, _CONFIRMED_BONUS = 1.0, 2.5
# At a run's end a rival could not be tested, and a measured rate stays true of its own terms.
_CLOSING_BONUS = 20.0
# What it costs that an isolated failure has a cause among its edits, beside choosing which.
_ISOLATED = 1.0
# And what it costs besides that the cause is just those values.
_A_VALUE = 4.0
# The cost at which a guess that no pass speaks against is listed on one failure alone.
_BELIEVED = -5.0
# The latest findings of a class that propose causes, in a search and where none is at hand.
_MOST_PROPOSING, _MOST_BELIEVED = 12, 40
# How many aspects of each edit of an isolated failure are combined, by the number of edits.
_BREADTH = {1: 32, 2: 9, 3: 4, 4: 2}
# Of two causes imagined beforehand, so many fail always.
_CRISP = 1.5
# Fresh cases: a rate from fewer says too little, and a cause that needs more is too weak to mend.
FEWEST, MOST = 3, 40
# Causes that have been dropped, and are remembered in case the evidence returns to them.
_MOST_DROPPED = 300


@dataclass(slots=True, eq=False)
class Node:
    """A cause, with its fresh cases.

    `learned` has its odds, failures, samples and rules, for each class that it explains, and
    `seeds` those that it is tied to there. `doubts` says where the ends of each range may lie.
    `shown` are the wrong replies that its fresh cases have given, or those of the causes that it
    replaced. `fresh` counts each seed's failures and cases, `drawn` each rule's, and `idle` each
    seed's cases that said nothing. The test leaves out failures that are another cause's: `test`
    has the failures of its own classes, all failures, and the cases. `spent` says that it has no
    fresh cases to draw, so that repeats decide. Its example `has_steps` or has none.
    `wrongs` counts the fresh failures of each kind that a judge named.
    """

    terms: Terms
    learned: dict[str, tuple[float, int, int, list[str]]] = field(default_factory=dict)
    seeds: dict[str, list[list[str]]] = field(default_factory=dict)
    doubts: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    shown: list[str] = field(default_factory=list)
    fresh: dict[str, Counts] = field(default_factory=dict)
    drawn: dict[str, Counts] = field(default_factory=dict)
    idle: dict[str, int] = field(default_factory=dict)
    wrongs: dict[str, int] = field(default_factory=dict)
    test: tuple[int, int, int] = (0, 0, 0)
    e_value: float = 0.0
    confirmed: bool = False
    refuted: bool = False
    spent: bool = False
    has_steps: bool = False

    @property
    def odds(self) -> float:
        return max((each[0] for each in self.learned.values()), default=-math.inf)

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(rule for each in self.learned.values() for rule in each[3]))

    @property
    def counts(self) -> Counts:
        """Of all the samples that it explains, however they were chosen."""
        return max(self.learned.values())[1:3]

    @property
    def rate(self) -> Counts:
        """A rule that it was tried under, and never broke, is no part of the bug."""
        rules = self.rules or self.drawn
        own = [counts for rule, counts in self.drawn.items() if rule in rules]
        return sum(failed for failed, _ in own), sum(tried for _, tried in own)

    @property
    def only_on(self) -> str | None:
        """The one seed that it is tied to, if it is."""
        seeds = {seed for ties in self.seeds.values() for tie in ties for seed in tie}
        is_tied = all(self.seeds.get(class_) for class_ in self.learned)
        return seeds.pop() if is_tied and len(seeds) == 1 else None

    @property
    def is_sure(self) -> bool:
        return self.counts[0] == self.counts[1]

    @property
    def departs(self) -> bool:
        """Whether it has a customer's departure. Those are few, so one seldom fits noise."""
        return any(aspect.startswith(OF_A_DEPARTURE) for aspect in aspects_in(self.terms))

    @property
    def is_in_vain(self) -> bool:
        """Whether its fresh cases have all passed. Its odds then rest on what chose it alone."""
        return self.test[2] >= FEWEST and not self.test[1]

    @property
    def is_undecided(self) -> bool:
        return not self.confirmed and self.test[2] < MOST

    @property
    def is_listed(self) -> bool:
        if not (self.learned and self.terms) or self.refuted or self.is_in_vain:
            return False
        if self.only_on and not (self.confirmed or self.spent):
            return False
        is_all_there_is = self.spent and len(self.terms) < 3 and self.is_sure
        return self.confirmed or self.odds > LISTED or is_all_there_is


class Causes:
    """`stale` are the classes with new evidence, and `tests` counts the causes ever tested. It
    `has_news` until the agenda has looked at all that has changed."""

    CACHED = ("stale", "has_news")

    def __init__(self, ledger: Ledger, findings: Findings) -> None:
        self.ledger, self.findings = ledger, findings
        self.nodes: dict[Terms, Node] = {}
        self.stale: dict[str, None] = {}
        self.unwritten: dict[Terms, None] = {}
        self.tests, self.depth, self.sure = 0, 3, _CRISP / 2
        self.is_closing, self.has_news = False, True
        self.comparing: Comparing | None = None
        self._of_class: dict[str, list[Node]] = {}

    def take(self, nodes: Iterable[Node]) -> None:
        """Stored ones, in place of any with their terms."""
        self.nodes.update((node.terms, node) for node in nodes)
        self._of_class.clear()

    def live(self) -> list[Node]:
        return [n for n in self.nodes.values() if n.learned and n.terms and not n.refuted]

    def listed(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.is_listed]

    def of_class(self, class_: str) -> list[Node]:
        """The most believable first."""
        if class_ not in self._of_class:
            nodes = self._of_class[class_] = [n for n in self.nodes.values() if class_ in n.learned]
            nodes.sort(key=lambda node: (-node.learned[class_][0], repr(node.terms)))
        return self._of_class[class_]

    def class_of(self, finding: Finding) -> str:
        return self.ledger.class_of(finding.rule, self.findings.wrong[finding.id])

    def note_change(self, finding: Finding | None) -> None:
        self.has_news = True
        if finding and finding.edits:
            self.stale[self.class_of(finding)] = None

    def void(self, seed: Seed, rule: Rule) -> None:
        """Its variants' failures so far were the seed's doing."""
        for finding in self.findings.of_pair(seed.id, rule.id):
            if finding.edits:
                self.note_change(finding)
                self.findings.put(finding.id, None)
        for sample in self.ledger.samples:
            if sample.told.seed.id == seed.id:
                sample.outcomes.pop(rule.id, None)
        self.ledger.rebuild()

    def having(self, terms: Terms, findings: Iterable[Finding]) -> list[Finding]:
        """Those with these terms, the plainest first."""
        profiles, whens = self.findings.profiles, self.ledger.whens
        return sorted((f for f in findings if profiles[f.id].has(terms, whens)), key=plainness)

    def findings_of(self, class_: str) -> list[Finding]:
        groups = self.findings.with_wrong_reply()
        ids = (id_ for key, ids in groups if self.ledger.class_of(*key) == class_ for id_ in ids)
        found = (self.findings.kept[id_] for id_ in ids)
        return sorted((f for f in found if f.edits), key=lambda f: (f.found_at, f.id))

    def holding(self, rule: str, wrong: str, profile: Profile) -> Iterator[Node]:
        """The causes, leads too, that a failure has."""
        for node in self.of_class(class_ := self.ledger.class_of(rule, wrong)):
            ties = () if node.is_listed else node.seeds.get(class_, ())
            is_its_seed = not ties or any(profile.seed in tie for tie in ties)
            if is_its_seed and profile.has(node.terms, self.ledger.whens):
                yield node

    def leads_of(self, finding: Finding) -> Iterator[Node]:
        wrong, profile = self.findings.wrong[finding.id], self.findings.profiles[finding.id]
        return self.holding(finding.rule, wrong, profile) if finding.edits else iter(())

    def copied(self, finding: Finding) -> Node | None:
        wrong, profile = self.findings.wrong[finding.id], self.findings.profiles[finding.id]
        node = self.explains(finding.rule, wrong, profile)
        return node if node and self.is_copy(finding, node) else None

    def is_copy(self, finding: Finding, node: Node) -> bool:
        """Steps may have a loose cause by accident, unless they hold those of a small example."""
        if not has_steps(finding.edits) or (node.is_sure and node.shown):
            return True
        own = {(edit.operator, edit.kind) for edit in finding.edits}
        small = (each for each in self.members(node) if each.shrunk)
        return any(own.issuperset((e.operator, e.kind) for e in each.edits) for each in small)

    def home_of(self, finding: Finding) -> Node | None:
        return next((node for node in self.leads_of(finding) if node.is_listed), None)

    def explains(self, rule: str, wrong: str, profile: Profile) -> Node | None:
        """The cause that a failure is a copy of: one whose fresh cases have gone wrong alike."""
        kind = self.ledger.kind
        for node in self.holding(rule, wrong, profile):
            if node.is_listed:
                if node.spent or node.has_steps or kind(wrong) in map(kind, node.shown):
                    return node
            elif node.seeds and node.odds > LISTED:
                return node
        return None

    def members(self, node: Node) -> list[Finding]:
        found = (finding for class_ in node.learned for finding in self.findings_of(class_))
        return self.having(node.terms, found)

    def split_off(self, wrong: str) -> None:
        """A text has become a kind, and takes along the causes that it had among other texts."""
        for rule in (rule for rule, its in self.ledger.wrong.items() if wrong in its):
            old, new = self.ledger.class_of(rule, "~"), self.ledger.class_of(rule, wrong)
            for node in self.of_class(old):
                node.learned.setdefault(new, node.learned[old])
            self.stale |= {old: None, new: None}
        self._of_class.clear()

    def weigh_softness(self, is_noisy: bool) -> None:
        """Sets `sure`, the share of this app's causes that are expected to fail always.

        Against it count causes that have often passed, failures that came to nothing, and an app
        that is known to be random.
        """
        findings, plain = self.findings, (node for node in self.listed() if not node.has_steps)
        tested = [n.counts if n.seeds else n.rate for n in plain if n.rate[1] >= FEWEST]
        done = (f for f in findings.listed()[-100:] if f.edits and not findings.is_open(f.id))
        odd = sum(not (has_steps(each.edits) or self._has_a_lead(each)) for each in done)
        sure = sum(4 * failed > 3 * tried for failed, tried in tested)
        share = (sure + _CRISP) / (len(tested) + 2 + odd + 2 * is_noisy)
        self.sure = min(max(share, 0.1), 0.9)

    def _has_a_lead(self, finding: Finding) -> bool:
        """One that needs several changes of wording at once is more likely a matter of chance."""
        if sum(edit.action != "value" for edit in finding.edits) > 2:
            return bool(self.copied(finding))
        leads = self.leads_of(finding)
        return self.class_of(finding) in self.stale or any(n.is_listed or n.is_sure for n in leads)

    @property
    def is_crisp(self) -> bool:
        return self.sure >= 0.5

    def learn(self, class_: str, believed: bool = False) -> None:
        """With `believed`, what isolating left is a cause, and there is no test to come."""
        self.stale.pop(class_, None)
        before, findings = self.of_class(class_), self.findings_of(class_)
        offers = [(node.terms, math.inf, self._bonus(node)) for node in before]
        offers += (
            ((*node.terms, Term("seed", "", tuple(tie))), math.inf, self._bonus(node))
            for node in before
            for tie in node.seeds.get(class_, ())
        )
        offers += dict.fromkeys(self._proposals(findings, believed))
        refuted = [node.terms for node in self.nodes.values() if node.refuted]
        limits = self.sure, LISTED if believed else LEAD, self.depth
        learned = self.ledger.learn(class_, offers, refuted, limits)
        for node in before:
            del node.learned[class_]
            node.seeds.pop(class_, None)
            self.unwritten[node.terms] = None
        untied = [tuple(term for term in each[0] if term.sort != "seed") for each in learned]
        gone = [node for node in before if node.terms not in untied]
        for terms, (whole, counts, odds, doubts) in zip(untied, learned, strict=True):
            node = self.nodes.setdefault(terms, Node(terms))
            if whole != terms and (class_ not in node.learned or class_ in node.seeds):
                tie = next(term.values for term in whole if term.sort == "seed")
                node.seeds.setdefault(class_, []).append([*map(str, tie)])
            else:
                node.seeds.pop(class_, None)
            if class_ in node.learned:
                continue
            rules = self.ledger.rules_of(class_)
            if rules[1:]:
                rules = [r for r in rules if self.ledger.count(terms, [r], classes=[class_])[0]]
            own = self.having(terms, findings)
            for old in () if node in before else gone:
                if self.having(old.terms, own):
                    node.shown = list(dict.fromkeys((*node.shown, *old.shown)))
            node.learned[class_], node.doubts = (odds, *counts, rules), doubts
            node.spent |= believed
            node.has_steps = bool(own and has_steps(own[0].edits))
            self.unwritten[terms] = None
        self._of_class.pop(class_, None)
        dropped = [node for node in self.nodes.values() if not node.learned]
        for at, node in enumerate(reversed(dropped)):
            if at >= _MOST_DROPPED or not node.fresh:
                del self.nodes[node.terms]

    def _bonus(self, node: Node) -> float:
        if self.comparing and self.comparing.is_hinted(of_cause(node.terms), "worse"):
            return _CLOSING_BONUS
        if self.is_closing and (node.confirmed or (node.test[1] and node.odds > 2 * LISTED)):
            return _CLOSING_BONUS
        return _CONFIRMED_BONUS if node.confirmed else _TESTED_BONUS * bool(node.test[1])

    def _proposals(
        self, findings: Sequence[Finding], believed: bool
    ) -> Iterator[tuple[Terms, float, float]]:
        """One aspect from each edit of an isolated failure."""
        steady = [finding for finding in findings if not finding.is_fluke]
        steady = steady if believed else [each for each in steady if each.shrunk]
        # One of each shape is enough.
        steady = list({tuple(e.features for e in each.edits): each for each in steady}.values())
        for finding in steady[-_MOST_BELIEVED if believed else -_MOST_PROPOSING :]:
            is_steps = has_steps(finding.edits)
            cost = partial(cost_of, in_a_turn=is_steps)
            # With few passes, that none has refuted a whole operator says nothing.
            is_broad = self.depth and not is_steps
            edits = [
                sorted((a for a in own if is_broad or not a.startswith("operator:")), key=cost)
                for own in blamable(finding.seed, finding.edits)
                if own
            ]
            facts = self.ledger.terms_for(finding.edits)
            facts = facts if believed or not is_steps else ()
            if edits and not finding.shrunk:
                edits, facts = [[aspect for own in edits for aspect in own]], ()
            fewest = 1 if self.is_crisp or is_steps else 2
            if len(edits) + bool(facts and self.is_crisp) < fewest and not believed:
                continue
            guesses = list(product(*(own[: _BREADTH.get(len(edits), 1)] for own in edits)))
            most = _ISOLATED + math.log(len(guesses)) + 3 * (1 - self.sure) * max(len(edits) - 1, 0)
            most += _A_VALUE * bool(facts)
            for guess in guesses:
                # One edit alone would have two of its aspects.
                if any(len(set(guess).intersection(own)) > 1 for own in edits):
                    continue
                terms = in_order((*facts, *(Term("edit", "", (each,)) for each in guess)))
                dearer = sum(cost(each) - cost("kind") for each in guess)
                yield terms, (_BELIEVED if believed else most) + dearer, 0.0

    def elsewhere(
        self, node: Node, classes: Iterable[str] | None = None, seeds: Iterable[str] | None = None
    ) -> Counts:
        """The cases of its rules that have no cause. One in doubt may be fitted to noise, so
        its failures stay among these."""
        ledger, rules = self.ledger, node.rules or list(node.drawn)
        known = (n for n in self.listed() if n.confirmed or n.is_sure or n.has_steps or n.departs)
        others = [node.terms, *(n.terms for n in known if not set(rules).isdisjoint(n.rules))]
        return ledger.count((), rules, classes=classes, others=others, seeds=seeds)

    def refute(self, node: Node) -> None:
        self.stale.update(dict.fromkeys(node.learned))
        node.refuted, node.learned, node.seeds = True, {}, {}
        self._of_class.clear()

    def leaning(self, node: Node) -> Direction | None:
        """Which of two versions its cases go against. A weakness of both has as many each way."""
        fixes = [class_ for class_ in self.ledger.classes() if is_a_fix(class_)]
        better = self.ledger.count(node.terms, node.rules, classes=fixes)[0]
        worse = self.ledger.count(node.terms, node.rules)[0] - better
        return "worse" if worse > 2 * better else "better" if better > 2 * worse else None


def plainness(finding: Finding) -> tuple[object, ...]:
    """The best example of a bug is the most believable, and then the smallest."""
    belief = BY_BELIEF.index(finding.status)
    added = sum(len(edit.payload) for edit in finding.edits)
    return finding.is_fluke, not finding.shrunk, belief, len(finding.edits), added, finding.id
