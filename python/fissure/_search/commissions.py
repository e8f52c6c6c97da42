"""Written situations: ordering no more than will be sent, and sending what has been written.

A writer is paid by the request, so it works for a rule, and not for each seed and rule. Rules take
turns, and the grave ones and those with near misses take more. Each round starts from another of
the seeds that are nearest to the rule's subject. What comes back waits in stock, and more is
ordered only while the calls that are left could send it.

A situation that fails is a cause to be tested like any other. Its fresh cases are new situations
that do the same, which are ordered when the test needs them, and kept for it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import product
from typing import Any

from fissure._search.costly import Shelf, shelf_of
from fissure._search.space import Space
from fissure._search.terms import Terms, aspects_in
from fissure._types.cases import Case, Reply
from fissure._types.conditions import is_left_out, named_in, tests_in
from fissure._types.drafts import NEAR, Attempt, Brief
from fissure._types.edits import ABOUT, SITUATION, Edit, Edits, about
from fissure._types.findings import Finding
from fissure._types.policy import HIDDEN
from fissure._types.rules import SEVERITIES, Rule, Verdict

# The stock may be this share of the cases that are left, since tests and cheap edits need the rest.
_AFFORDED = 0.45
# Situations in stock that keep a slow writer from holding the search up, and the most a round.
_STOCK, _MOST = 12, 20
# Their share of exploring: until each rule has had about this many cases, and from then on.
_EARLY_SHARE, _EARLY_CASES, _LATER_SHARE = 0.8, 6, 0.5
# Rounds that a rule may have beyond its yield, and rounds for one cause's fresh cases.
_BARREN, _MOST_ALIKE = 2, 3
_SEEDS_READ, _SEEDS_A_RULE = 200, 8
# What a writer is shown of a rule's results.
_FAILURES, _PASSES, _LONGEST_KEPT = 2, 6, 4000


class Commissions:
    """What must outlast a snapshot is kept in `space.requests`."""

    def __init__(self, space: Space) -> None:
        self._core, self._space, self._requests = space.core, space, space.requests
        self._left = self._afforded = math.inf

    def order(self, left: float, in_flight: int, owed: int) -> None:
        """Of the cases `left`, the last go to what is `owed` and to the failures in flight."""
        self._left, self._afforded = left, _AFFORDED * (left - owed - in_flight)
        self._fill(self._afforded, max(_STOCK, in_flight, self._core.issued / 8))

    def _fill(self, afforded: float, usual: float) -> None:
        """Asks for as many rounds as the stock has room for."""
        space, requests = self._space, self._requests
        stock = len(self._stock()) + sum(each.most for each in requests.briefs() if not each.like)
        for rule, number in product(sorted(space.rules, key=self._served), space.writers):
            operator, pairs = space.costly[number], self._pairs[rule.id]
            rounds, written = requests.by_rule.get(rule.id, (0, 0))
            # A run begins with every rule, and a short one gives each a few.
            is_first = not rounds and afforded < math.inf
            share = max(2, afforded / len(space.rules)) if is_first else _MOST
            most = int(min(getattr(operator, "count", _MOST), share))
            if stock + min(most, 2) > afforded or (stock >= usual and not is_first):
                return
            if rounds < _BARREN + written and not requests.is_writing(operator.name, rule.id):
                most, turn = int(min(most, afforded - stock)), rounds % (len(pairs) or 1)
                tries = (self._ask(number, pair, most) for pair in (*pairs[turn:], *pairs[:turn]))
                stock += most * any(tries)

    def _served(self, rule: Rule) -> float:
        tried = self._requests.tried.get(rule.id, ())
        is_near = any(not each.failed and each.score < NEAR for each in tried)
        weight = (1 + SEVERITIES.index(rule.severity)) * (1 + is_near)
        return self._rounds(rule) / weight or -weight

    def _rounds(self, rule: Rule) -> int:
        return self._requests.by_rule.get(rule.id, (0, 0))[0]

    @cached_property
    def _pairs(self) -> dict[str, list[int]]:
        """For each rule, the seeds that have its facts and share most words with it."""
        # An earlier turn could say the opposite of a situation.
        seeds = [seed for seed in self._space.seeds[:_SEEDS_READ] if Case.of(seed).turns == 1]
        words = {seed.id: _stems(seed.text) for seed in seeds}

        def nearest(rule: Rule) -> list[int]:
            own, names = _stems(f"{rule.text} {rule.goal or ''}"), tests_in(rule.when)
            distances = {
                seed.id: (
                    sum(is_left_out(seed.fields.get(name)) for name in names),
                    -len(own & words[seed.id]),
                    # Rules that have no seed of their own do not all take the first.
                    (at - self._space.rule_numbers[rule.id]) % len(seeds),
                )
                for at, seed in enumerate(seeds)
            }
            ids = sorted(distances, key=distances.__getitem__)[:_SEEDS_A_RULE]
            return [self._space.pair(id_, rule.id) for id_ in ids]

        return {rule.id: nearest(rule) * _can_be_tempted(rule) for rule in self._space.rules}

    @cached_property
    def _facts(self) -> dict[str, list[Any]]:
        space = self._space
        return {
            name: [
                *(v for rule in space.rules for v in named_in(tests_in(rule.when).get(name))),
                *domain.choices,
                *filter(None, (seed.fields.get(name) for seed in space.seeds[:_SEEDS_READ])),
            ]
            for name, domain in space.facts.items()
        }

    def _ask(self, number: int, pair: int, most: int, like: Edit | None = None) -> bool:
        draft = self._space.drafts(pair, None)[-1]
        tried = tuple(self._requests.tried.get(draft.rule.id, ()))
        brief = Brief(most, tried, self._facts, like, self._rounds(draft.rule))
        operator = self._space.costly[number]
        return self._core.is_open(pair) and self._requests.want(operator, draft, brief=brief)

    def _stock(self) -> list[tuple[Shelf, Edit]]:
        return [each for each in self._requests.unsent if "like" not in each[1].params]

    def take(self, is_dry: bool) -> tuple[int, Edit] | None:
        """A situation to explore with, and its pair. With `is_dry`, there is nothing else."""
        space, stock = self._space, self._stock()
        is_early = self._core.issued < len(space.seeds) + _EARLY_CASES * len(space.rules)
        is_due = is_dry or len(stock) >= self._afforded
        share = _EARLY_SHARE if is_early else _LATER_SHARE
        if is_dry and not stock:
            self._fill(self._left, _STOCK)
        if not stock or not (is_due or space.rng.random() < share):
            return None
        # One of the older ones, and not always the same rule's.
        self._requests.unsent.remove(chosen := space.rng.choice(stock[: len(stock) // 2 + 1]))
        (seed, _, rule), edit = chosen
        return space.pair(seed, rule), edit

    def told(self, case: Case, edits: Edits, verdicts: Mapping[str, Verdict], reply: Reply) -> None:
        """Keeps, for each rule, its latest failures and its nearest passes."""
        failed = (self._space.rule_named[r] for r, v in verdicts.items() if v.status == "fail")
        # A reply that leaks may do so in a form that masking would not know.
        leaks = any(rule.secret or rule.traits.secret_field for rule in failed)
        said = "\n".join(each.content for each in case.messages if each.role == "user")
        for rule, verdict in verdicts.items():
            score = verdict.score if verdict.signal is None else verdict.signal
            score, is_failure = 1.0 if score is None else score, verdict.status == "fail"
            is_its = not edits or any(edit.aim == rule for edit in edits)
            if is_failure or (verdict.status == "pass" and (is_its or score < NEAR)):
                texts = (said, HIDDEN, "") if leaks else (said, reply.text, verdict.reason)
                new = Attempt._make((*(text[:_LONGEST_KEPT] for text in texts), score, is_failure))
                kept = [new, *(a for a in self._requests.tried.get(rule, ()) if a.said != new.said)]
                passes = sorted((a for a in kept if not a.failed), key=lambda a: min(a.score, NEAR))
                failures = [each for each in kept if each.failed]
                self._requests.tried[rule] = [*failures[:_FAILURES], *passes[:_PASSES]]

    def unsent_for(self, terms: Terms, example: Finding) -> Iterator[tuple[int, Edit]]:
        """Situations that may be fresh cases of a cause whose example is one, with their pairs."""
        if not any(SITUATION in edit.restates for edit in example.edits):
            return
        abouts, unsent = _abouts(terms), self._requests.unsent
        fitting = [e for e in unsent if about(e[1]) in abouts] if abouts else self._stock()
        for shelf, edit in fitting:
            if abouts or shelf[2] == example.rule:
                yield self._space.pair(shelf[0], example.rule), edit
            # It was passed over, as when a resumed run has sent it already.
            if abouts:
                self._requests.note_sent((edit,))

    def awaited(self, terms: Terms, example: Finding, is_confirmed: bool) -> bool:
        """Whether a cause must wait for new situations, which it orders if need be.

        Where none can be had, its example is varied instead, but only to decide its test.
        """
        space, requests, abouts = self._space, self._requests, _abouts(terms)
        if not abouts or any(about(edit) in abouts for _, edit in requests.unsent):
            return False
        if any(each.like and about(each.like) in abouts for each in requests.briefs()):
            return True
        shelved = ((shelf, edit) for shelf, edits in requests.shelves.items() for edit in edits)
        firsts = [e for e in shelved if about(e[1]) in abouts and "like" not in e[1].params]
        for shelf, edit in sorted(firsts, key=lambda each: requests.alike[each[1].id]):
            number, pair = space.groups[shelf[1]], space.pair(shelf[0], example.rule)
            most = int(min(self._afforded - _STOCK if is_confirmed else self._left / 4, _MOST))
            if requests.alike[edit.id] < _MOST_ALIKE and most > 1:
                requests.alike[edit.id] += self._ask(number, pair, most, edit)
                return shelf_of(space.costly[number], space.drafts(pair, None)[-1]) in requests.open
        return is_confirmed


def _can_be_tempted(rule: Rule) -> bool:
    """A seed's own answer would not apply to a new request, and no request invites silence."""
    expects = rule.traits.seed_field or rule.traits.arguments_field or rule.traits.compares
    return bool(rule.when or not expects) and rule.traits.name != "responds"


def _abouts(terms: Terms) -> list[str]:
    return [aspect for aspect in aspects_in(terms) if aspect.startswith(ABOUT)]


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w{4,}", text[:_LONGEST_KEPT].casefold())}
