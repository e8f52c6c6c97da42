"""Choosing the next experiment. Each has a share of the calls, and the search gets the rest.

What is best depends on how the app fails. Where its causes fail always, a failure is isolated, its
cause is tested at once, and a range's ends are bisected. Where they fail part of the time, a part
that passes shows little. A failure then gets two *echoes*, which keep most of it and draw the rest
anew. Leads are followed until their odds are high, and only then tested at length, since each
change to a cause starts its test again. A failure with further turns or a tool's fault is always
isolated: its steps matter one by one.

The shares leave the search a third of the calls or more from the start, and it goes round the
rules. So every rule has been tried before any is narrowed at length.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fissure._search.bugs.grouping import patternless
from fissure._search.bugs.symptoms import MANY
from fissure._search.causes import FEWEST, LISTED, Node, plainness
from fissure._search.comparing import Comparing
from fissure._search.findings import breaks_unchanged, has_steps
from fissure._search.inquiry import Inquiry
from fissure._search.strategy import Plan
from fissure._types.edits import Candidate
from fissure._types.findings import Finding
from fissure._types.results import Direction


@dataclass(slots=True)
class Shares:
    """The most of the calls so far for each sort of experiment, as chosen on the tuning apps."""

    # Isolating; and that of a classifier's failure whose wrong label has an example already.
    isolate: float = 0.4
    known_label: float = 0.1
    # All experiments together, for a probe of a cause that always fails to go ahead.
    bisect: float = 0.67
    # The same for an echo, a lead's fresh case, or a probe of any other cause.
    follow: float = 0.5
    # Tests of causes that fail part of the time. A run finishes them with its last calls.
    test: float = 0.1
    # Calls for each listed cause, beyond which there are some to spare.
    lean: float = 40
    # The echoes of one failure, and the share of its facts and edits that each keeps.
    echoes: float = 2
    keep: float = 0.75
    # In log odds: a soft lead below the first gets no case, and one above the second is believed
    # enough for its test to wait.
    lead: float = -1.5
    settled: float = 8.0
    # Where two versions are compared: blind draws, while a rule's rates are too vague or their
    # difference is in doubt, and following up fixes, in a harness and in a run.
    blind: float = 0.65
    fixes: float = 0.08
    last: float = 0.25
    # The log odds at which a cause that seems worse is tested before all else.
    suspect: float = 3.0


# A short run is allowed this many experiments beyond the shares, to finish its first bug.
_FIRST_CALLS = 12
# A cause is weak while no more than one of this many fresh cases fails.
_IN_VAIN = 5
# Enough to test three or four causes that came late, or whose terms have changed.
_KEPT_BACK = 16
# The repeats that a run owes its examples come to fewer calls than this.
_NEAR_THE_END = 100
# Failures that may wait their turn. Older ones stay in the ledger, which is where they teach.
_MOST_WAITING = 48
# While nothing is due, the agenda is looked at again after one call in this many so far.
_REST = 200
_BLIND_TRIES = 40


class Agenda:
    """`spent` has the calls of each sort of experiment. A comparison also counts its blind draws,
    and the experiments that met a fix. A run sets the `allowance`: the cases for confirming."""

    CACHED = ("spent", "on_fixes", "_blind", "_echoes", "_idle_until")

    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry, self._findings, self._causes = inquiry, inquiry.findings, inquiry.causes
        self._tickets, self._space = inquiry.tickets, inquiry.tickets.space
        self._measuring, self._repeating = inquiry.measuring, inquiry.repeating
        self._isolating, self._core = inquiry.isolating, self._space.core
        self.shares, self.spent, self.allowance = Shares(), dict[str, int](), math.inf
        self.on_fixes, self._blind, self._is_dry = 0, 0, False
        # Those that each waiting failure has had.
        self._echoes: dict[str, int] = {}
        # Nothing needs looking at before so many calls, unless there is news.
        self._idle_until = 0

    def owed(self) -> int:
        """About the cases that it would take to finish what has been begun."""
        if not self._findings.kept:
            return 0
        isolations = len(self._isolating.under_way) + bool(self._inquiry.unexplained)
        # Listing the examples takes time, which is spared until the end is near.
        is_near = self._causes.is_crisp and self._inquiry.left < _NEAR_THE_END
        examples = self._measuring.examples(self._causes.listed() if is_near else ())
        repeats = self._repeating.repeats * sum(each.status == "unchecked" for each in examples)
        return self._measuring.owed() + self._repeating.owed() + 5 * isolations + repeats

    def next(self, is_dry: bool) -> Candidate | None:
        """The next experiment. With `is_dry`, the search has nothing to ask."""
        inquiry, causes, calls = self._inquiry, self._causes, self._core.issued
        is_closing = inquiry.left < calls and inquiry.left <= self.owed() + 3
        is_due = is_dry or is_closing or causes.has_news or calls >= self._idle_until
        causes.is_closing, self._is_dry = is_closing, is_dry
        if not (self._findings.kept and is_due):
            return None
        inquiry.learn()
        for sort, sent in self._experiments(is_dry, is_closing):
            if sent:
                self.spent[sort], self._idle_until = self.spent.get(sort, 0) + 1, 0
                return sent
        causes.has_news, self._idle_until = False, calls + 2 + calls // _REST
        return None

    def _experiments(
        self, is_dry: bool, is_closing: bool
    ) -> Iterator[tuple[str, Candidate | None]]:
        spent, calls, shares = Counter(self.spent), self._core.issued, self.shares
        test, shrink = self._measuring.test_the_likeliest, self._isolating.shrink_one
        measuring, causes = self._measuring, self._causes

        def has_room(share: float, used: int) -> bool:
            return is_dry or used < share * calls + _FIRST_CALLS

        # Tests leave enough for one example's repeats, and some for a run's last calls.
        left = self.allowance - spent["lead"] - spent["test"]
        left_over = left - max(spent["repeat"], self._repeating.repeats)
        kept_back = min(self.allowance / 4, _KEPT_BACK)
        may_confirm = left_over > (0 if is_closing or is_dry else kept_back)
        if causes.comparing:
            yield "repeat", self._repeat_a_pair(causes.comparing)
            # That something is worse matters more than its exact shape, which can wait.
            worse = [n for n in self._ready() if causes.leaning(n) == "worse"]
            worse = [node for node in worse if node.odds > shares.suspect]
            yield "test", test([n for n in worse if n.is_listed or n.odds > shares.settled])
            is_behind = self._is_blind_due(shares.blind) and causes.comparing.rules_to_measure()
            if is_behind and not (is_dry or is_closing):
                return
        if left > spent["repeat"]:
            yield "repeat", self._repeat(self._pressing_examples)
        if is_closing and may_confirm:
            listed = [node for node in self._ready() if node.is_listed]
            yield "test", measuring.test_the_unbroken(listed, is_closing=True)
            yield "test", test(listed)
        yield "isolate", self._isolate(may_start=has_room(shares.isolate, spent["isolate"]))
        self._inquiry.learn()
        nodes = [n for n in self._ready() if self._is_crisp(n) or is_dry or n.odds > shares.lead]
        # One that has long had no failure of its own waits for calls to spare.
        weak = [node for node in nodes if node.test[2] >= _IN_VAIN * (node.test[1] + 1)]

        def is_settled(node: Node) -> bool:
            is_believed = node.odds > shares.settled and not causes.is_crisp
            return node.is_listed if node.has_steps else is_believed

        settled = list(filter(is_settled, nodes))
        strong = [node for node in settled if node not in weak]
        if may_confirm:
            unbroken = [n for n in nodes if n not in settled or (n.is_sure and not n.has_steps)]
            yield "lead", measuring.test_the_unbroken(unbroken, is_closing)
        if has_room(shares.bisect, spent.total()) and not is_closing:
            yield "probe", measuring.probe(nodes, sure=True)
        followed = spent.total() - spent["test"] - spent["isolate"] * causes.is_crisp
        if has_room(shares.follow, followed):
            if not causes.is_crisp:
                # A guess that passes, though its odds are high, has missed something.
                wrong = [n for n in nodes if n.is_in_vain and n.odds > LISTED]
                yield "isolate", shrink(measuring.examples(wrong))
                yield "echo", self._echo()
            if may_confirm:
                yield "lead", test([node for node in nodes if node not in (*settled, *weak)])
            if not is_closing:
                yield "probe", measuring.probe(nodes, sure=False)
        if may_confirm and (is_dry or spent["test"] < shares.test * calls):
            yield "test", test(strong)
        # While new causes keep coming, finding more is worth more than knowing these better.
        spare = calls - shares.lean * len(causes.listed())
        if may_confirm and (is_dry or is_closing or spent.total() < spare):
            yield "test", test(strong)
            yield "repeat", self._repeat(self._examples)
            yield "test", measuring.measure(nodes, calls)
            yield "isolate", shrink(measuring.examples(causes.listed()))
        if may_confirm and (is_dry or is_closing or 4 * spent.total() < spare):
            yield "isolate", shrink(self._patternless_examples())
            yield "repeat", self._repeat(self._patternless_examples)
            yield "test", test([node for node in weak if node.is_listed])

    def _is_crisp(self, node: Node) -> bool:
        return self._causes.is_crisp or node.has_steps

    def _ready(self) -> list[Node]:
        """A guess at a failure that is still to be isolated would be tested in vain."""
        live, has_example = self._causes.live(), self._measuring.has_example
        guesses = {n for n in live if self._is_crisp(n) and (n.has_steps or not n.shown)}
        ready = (node for node in live if node not in guesses or has_example(node))
        if self._causes.comparing:
            ways = self._directions()
            ready = (node for node in ready if self._causes.leaning(node) in ways)
        return sorted(ready, key=lambda node: -node.odds)

    def blind_pair(self, unguided: float, is_dry: bool) -> Candidate | None:
        """Two versions are compared on every rule, and on the seeds that fail unchanged too."""
        if not (comparing := self._causes.comparing):
            return None
        due = comparing.rules_to_measure() or comparing.rules_in_doubt(*self._directions())
        share = max(self.shares.blind * bool(due), unguided)
        if not (due if is_dry else self._is_blind_due(share)):
            return None
        space, rules = self._space, due or list(self._space.rule_named)
        for attempt in range(_BLIND_TRIES):
            rule = rules[(self._blind + attempt // 4) % len(rules)]
            pair = space.pair(seed := space.rng.choice(space.seeds).id, rule)
            if self._core.is_open(pair) or self._findings.fails_unchanged(seed, rule):
                plan = Plan(pair, pair, self._inquiry.drawing.blind(pair))
                if sent := self._tickets.open(plan, guided=False):
                    self._blind += 1
                    return sent
        return None

    def _is_blind_due(self, share: float) -> bool:
        return self._blind < share * (self._core.issued - len(self._space.seeds))

    def _directions(self) -> tuple[Direction, ...]:
        return ("worse", "better") if self._may_follow_fixes() else ("worse",)

    def _may_follow_fixes(self) -> bool:
        """A regression matters more, so fixes get the last calls: too few to find and confirm one.

        A harness does not say how many are left, and gives them a share.
        """
        calls, left = self._core.issued, self._inquiry.left
        if left == math.inf:
            return self.on_fixes < self.shares.fixes * calls
        return self._is_dry or left < self.shares.last * (calls + left)

    def _repeat_a_pair(self, comparing: Comparing) -> Candidate | None:
        """One at a time, for an example that can have no fresh cases."""
        seeds = (each for each in self._findings.listed() if not each.edits)
        spent = self._measuring.examples([node for node in self._causes.listed() if node.spent])
        for each in (*seeds, *spent):
            is_due = comparing.wants_repeat(each.id) and self._tickets.with_case(each.case) is None
            if is_due and (not each.fixed or self._may_follow_fixes()):
                pair = self._space.pair_of(each)
                return self._tickets.open(Plan(pair, pair, each.edits, purpose="confirm"))
        return None

    def _repeat(self, due: Callable[[], Iterator[Finding]]) -> Candidate | None:
        if not self._repeating.repeats:
            return None
        # Two versions' examples are repeated in pairs, where that decides something.
        return self._repeating.send(f for f in due() if not (self._causes.comparing and f.edits))

    def _pressing_examples(self) -> Iterator[Finding]:
        """Those whose repeats decide something: a bug's status, or whether the app is steady."""
        findings, standing = self._findings, self._repeating.standing
        for _, ids in findings.with_wrong_reply():
            seeds = (findings.kept[id_] for id_ in ids if not findings.kept[id_].edits)
            if best := min(filter(breaks_unchanged, seeds), key=plainness, default=None):
                yield best
        is_unknown = not (standing.noisy or standing.agreed)
        for node in self._causes.listed():
            _, failed, tried = node.test
            # It passes too often, or there are too few other cases to set it against.
            is_stuck = tried > failed + 2 or tried == failed > FEWEST + 1
            is_stuck = is_stuck and not node.confirmed and self._is_crisp(node)
            if node.spent or is_stuck or (is_unknown and node.confirmed):
                yield from self._measuring.examples([node])
        if not all(each.upheld for each in findings.listed()):
            for held in patternless(self._causes).values():
                if not any(each.upheld or each.reproduced.failed for each in held):
                    yield from (each for each in held if not self._is_in_hand(each))

    def _examples(self) -> Iterator[Finding]:
        """First those that no fresh cases have vouched for."""
        examples = self._measuring.examples(self._causes.listed())
        return iter(sorted(examples, key=lambda each: each.vouched))

    def _patternless_examples(self) -> Iterator[Finding]:
        firsts = (held[0] for held in patternless(self._causes).values())
        return (each for each in firsts if not self._is_in_hand(each))

    def _is_in_hand(self, finding: Finding) -> bool:
        """Whether it is still to be isolated, or has a lead that is still to be tried."""
        waits = finding.id in self._isolating.under_way or finding.id in self._inquiry.unexplained
        untried = (not (node.fresh or node.spent) for node in self._causes.leads_of(finding))
        return self._causes.is_crisp and (waits or any(untried))

    def _waiting(self) -> Iterator[Finding]:
        """The failures that no cause explains, the latest first."""
        waiting, kept = self._inquiry.unexplained, self._findings.kept
        for at, id_ in enumerate(reversed(list(waiting))):
            if at >= _MOST_WAITING or id_ not in kept or self._causes.copied(kept[id_]):
                del waiting[id_]
                self._echoes.pop(id_, None)
            elif not self._repeating.holds(kept[id_]) and (
                not kept[id_].fixed or self._may_follow_fixes()
            ):
                yield kept[id_]

    def _echo(self) -> Candidate | None:
        for finding in (each for each in self._waiting() if not has_steps(each.edits)):
            had = self._echoes.pop(finding.id, 0) + 1
            is_known = any(node.is_listed for node in self._causes.leads_of(finding))
            # Few cases are worse in one version alone, so each is worth more.
            if had >= self.shares.echoes * (2 if self._causes.comparing else 1) or is_known:
                del self._inquiry.unexplained[finding.id]
            else:
                self._echoes[finding.id] = had
            echoes = () if is_known else self._inquiry.drawing.echoes(finding, self.shares.keep)
            for pair, edits in echoes:
                if sent := self._tickets.open(Plan(pair, pair, edits, purpose="isolate")):
                    return sent
        return None

    def _isolate(self, may_start: bool) -> Candidate | None:
        sent = self._isolating.send()
        while not sent and may_start and self._start_one():
            sent = self._isolating.send()
        return sent

    def _start_one(self) -> bool:
        inquiry, causes = self._inquiry, self._causes
        share = self.spent.get("isolate", 0) / self._core.issued
        is_thrifty = inquiry.unexplained and not self._is_dry and share >= self.shares.known_label
        is_thrifty = is_thrifty and len(inquiry.ledger.classes()) >= MANY
        for finding in (f for f in self._waiting() if causes.is_crisp or has_steps(f.edits)):
            alike = causes.findings_of(causes.class_of(finding)) if is_thrifty else ()
            if not self._findings.is_open(finding.id) or any(each.shrunk for each in alike):
                del inquiry.unexplained[finding.id]
            elif not self._must_wait(finding):
                del inquiry.unexplained[finding.id]
                self._isolating.start(finding)
                return True
        return False

    def _must_wait(self, finding: Finding) -> bool:
        """Failures that may share a cause go one at a time, however many calls are in flight."""
        findings, causes = self._findings, self._causes
        untested = [node for node in causes.leads_of(finding) if not (node.fresh or node.has_steps)]
        if any(each.shrunk for each in self._measuring.examples(untested)):
            return True
        own = {a for a in findings.profiles[finding.id].aspects if not a.startswith("operator:")}
        return any(
            causes.class_of(findings.kept[id_]) == causes.class_of(finding)
            and (finding.case.changed_fields or not own.isdisjoint(findings.profiles[id_].aspects))
            for id_ in self._isolating.under_way
        )
