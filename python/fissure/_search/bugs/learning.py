"""Learning the causes of one rule's findings.

A *guess* is one aspect from each edit of an isolated failure, or that the text is longer than any
that passed. Its cost is minus the log of how likely it is. A word, a kind and a phrase cost about
the same, and an operator more. A pass that holds the guess adds much if the same seed failed with
it, and little on another seed, where the cause may just not apply.

A greedy set cover takes the guesses that save most, so one word that explains five phrases beats
the five. A guess that most seeds get past joins no failures. The guesses that remain possible share
the blame by their odds, so a pass that refutes one moves the blame to the others.

Causes that no aspect joins are one bug in two cases. Three damaged words with one symptom are,
since each word belongs to its seed. And where the rule shows three or more symptoms, so are causes
with the same symptom and the same kinds of edit.
"""

from __future__ import annotations

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

from fissure._search.bugs.ranges import changed_values, doubts_from
from fissure._search.bugs.symptoms import NONE, Symptom, Symptoms, are_other_names, symptom_of
from fissure._types.causes import OF_A_WORD, Aspects, Cause, aspects_by_edit
from fissure._types.conditions import holds
from fissure._types.edits import SITUATION, Edit
from fissure._types.findings import Finding
from fissure._types.records import dump
from fissure._types.traces import steps_in

# The guess that the text is too long, whatever made it so. No aspect holds this character.
LONG: Aspects = ("\x1f",)
# What a cause costs, and then each aspect of it. Cheaper ones are likelier to be meant.
_EACH_CAUSE = 4.0
_COSTS = {
    "adds": 1.0,
    "word": 1.0,
    "kind": 1.2,
    "text": 1.5,
    "operator": 2.5,
    "how": 3.0,
    "order": 1.0,
}
_OTHER_ASPECT, _LENGTH = 1.3, 2.0
# What a word costs besides, as one of a whole turn's or of several edits'.
_AMONG_MANY = 0.6
# A pass on a seed that the guess should have broken. On other seeds, it may just not apply.
_CONTRADICTION, _EACH_PASS = 2.3, 0.15
_APPLIES = 1.0, 0.25
# How many aspects of each edit are guessed at, by the number of edits.
_BREADTH = {1: 32, 2: 9, 3: 4, 4: 2}
_BROAD = ("operator:", "kind:")
# With fewer passes, that none has refuted a broad guess or a length says nothing.
_PASSES_TO_GO_BY = 15
_FAMILY, _MOST_SPARED = 3, 2


class Evidence(NamedTuple):
    """What is known of the cases that passed the rule.

    `passes` gives the seed of each that held some aspects. `longest` is the greatest length.
    """

    passes: Callable[[Aspects], Sequence[str]] = lambda _: ()
    total: int = 0
    longest: int = 0


@dataclass(slots=True)
class Learned:
    """`guesses` are all that would explain its findings, each with the chance that it is right."""

    cause: Cause
    findings: list[Finding]
    guesses: dict[Aspects, float] = field(default_factory=dict)


@lru_cache(maxsize=32768)
def _prior(guess: Aspects, among_many: bool) -> float:
    sorts = [aspect.partition(":")[0] for aspect in guess]
    cost = _EACH_CAUSE + sum(_COSTS.get(sort, _OTHER_ASPECT) for sort in sorts)
    return cost + _AMONG_MANY * among_many * sorts.count("adds")


@cache
def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


class _Learner:
    def __init__(self, evidence: Evidence, symptoms: Symptoms) -> None:
        self.evidence, self.symptoms = evidence, symptoms
        self.passes = cache(evidence.passes)

    def guesses(self, finding: Finding) -> list[Aspects]:
        """Any one edit of a finding that was not shrunk may be its cause."""
        edits = aspects_by_edit(finding.seed, finding.edits)
        if finding.shrunk:
            # Its values are a range, which no aspect names.
            edits = [
                own for own, e in zip(edits, finding.edits, strict=True) if e.action != "value"
            ]
        breadth = _BREADTH.get(len(edits), 1)
        if not finding.shrunk:
            edits, breadth = [sum(edits, ())], 64
        chosen = (
            sorted(each, key=lambda a: self.cost((a,), [finding]))[:breadth] for each in edits
        )
        guesses = [tuple(sorted(set(guess))) for guess in product(*chosen)]
        # Two edits with one aspect: the guess would match either alone.
        guesses = [guess for guess in guesses if len(guess) == len(edits)] or guesses
        _, count, longest = self.evidence
        grew = len(finding.input) > max(longest, len(finding.seed.text))
        return [*dict.fromkeys(guesses), *[LONG] * (grew and count >= _PASSES_TO_GO_BY)]

    def cost(self, guess: Aspects, findings: Sequence[Finding]) -> float:
        if guess == LONG:
            return _EACH_CAUSE + _LENGTH
        edits = findings[0].edits
        cost = _prior(guess, len(edits) > 1 or edits[0].starts_base)
        if passes := self.passes(guess):
            failed = {finding.seed_id for finding in findings}
            a, b = _APPLIES
            spared = len(set(passes) - failed)
            cost += _EACH_PASS * len(passes) + _CONTRADICTION * sum(
                seed in failed for seed in passes
            )
            cost -= _log_beta(a + len(failed) - 1, b + spared) - _log_beta(a + len(failed) - 1, b)
        return cost

    def alike(self, guess: Aspects, findings: list[Finding]) -> list[Finding]:
        """Less those of another symptom, if the guess is broad, has passed or has a steady one.

        A guess that most seeds get past joins none: that an edit can tip a seed over is no cause.
        """
        failed = {finding.seed_id for finding in findings}
        spared = len(set(passes := self.passes(guess)) - failed)
        if max(spared, len(passes) / 3) > _MOST_SPARED * (min(len(failed), 8) + 1):
            return findings[:1]
        broad = all(aspect.startswith(_BROAD) for aspect in guess)
        if broad and self.evidence.total < _PASSES_TO_GO_BY:
            return findings[:1]
        if len(findings) == 1 or not self.symptoms.telling:
            return findings
        usual = Counter(map(self.symptoms.of, findings)).most_common(1)[0][0]
        most = [finding for finding in findings if self.symptoms.of(finding) == usual]
        steady = len({f.seed_id for f in most}) > 1 and 3 * len(most) >= 2 * len(findings)
        return most if usual != NONE and (steady or broad or self.passes(guess)) else findings

    def cover(self, findings: Sequence[Finding]) -> Iterator[Learned]:
        """A greedy set cover. A guess's saving only falls as findings are taken, so it is lazy."""
        own = {finding.id: self.guesses(finding) for finding in findings}
        alone = {f.id: min(self.cost(guess, [f]) for guess in own[f.id]) for f in findings}
        holders: dict[Aspects, list[Finding]] = defaultdict(list)
        for finding in findings:
            for guess in own[finding.id]:
                holders[guess].append(finding)

        def entry(guess: Aspects) -> tuple[float, int, Aspects, list[Finding]]:
            left = [finding for finding in holders[guess] if finding.id in alone]
            left = left and self.alike(guess, left)
            loss = self.cost(guess, left) - sum(alone[f.id] for f in left) if left else math.inf
            return round(loss, 6), -len("".join(guess)), guess, left

        heap = sorted(map(entry, holders))
        taken: dict[tuple[Aspects, object], list[Finding]] = {}
        while alone:
            *_, guess, left = now = entry(heapq.heappop(heap)[2])
            if left and (not heap or now[:3] <= heap[0][:3]):
                apart = self.symptoms.telling and len(self.passes(guess)) > 1
                taken.setdefault((guess, apart and self.symptoms.of(left[0])), []).extend(left)
                for finding in left:
                    del alone[finding.id]
                now = entry(guess)
            if now[3]:
                heapq.heappush(heap, now)
        for (guess, _), held in taken.items():
            shared = set(own[held[0].id]).intersection(*(own[f.id] for f in held))
            costs = {each: self.cost(each, held) for each in own[held[0].id] if each in shared}
            odds = {each: math.exp(min(costs.values()) - cost) for each, cost in costs.items()}
            cause = Cause(longer_than=self.evidence.longest) if guess == LONG else Cause((guess,))
            yield Learned(cause, held, {each: n / sum(odds.values()) for each, n in odds.items()})

    def family(self, learned: Learned) -> tuple[object, int]:
        """What causes that are one bug share, and how many it takes to say so."""
        findings, telling = learned.findings, self.symptoms.telling
        symptom = Counter(map(self.symptoms.of, findings)).most_common(1)[0][0]
        if not learned.cause.any_of:
            return None, 0
        guess, edits = learned.cause.any_of[0], findings[0].edits
        if is_agents(findings[0]):
            sorts = {_sort_of(edit, findings[0].rule, alone=len(edits) == 1) for edit in edits}
            return (symptom_of(findings[0]), frozenset(sorts)), 2
        telling = telling and symptom != NONE
        if len(edits) == 1 and guess[0].startswith(OF_A_WORD):
            return (symptom, guess[0].startswith("case:")), 2 if telling else _FAMILY
        if not telling:
            return None, 0
        if len(edits) > 1 and len({finding.seed_id for finding in findings}) == 1:
            return (symptom, "several edits"), 2
        return (symptom, tuple(sorted((edit.operator, edit.kind) for edit in edits))), 2

    def joined(self, all_learned: Sequence[Learned]) -> list[Learned]:
        """Causes that no aspect joins are one bug if they are of one sort, with one symptom."""
        families: dict[object, list[Learned]] = defaultdict(list)
        joined = []
        for learned in all_learned:
            families[self.family(learned)].append(learned)
        for (shared, least), members in families.items():  # type: ignore[misc]
            if shared is None or len(members) < least:  # type: ignore[has-type]
                joined += members
                continue
            cause = Cause(tuple(guess for each in members for guess in each.cause.any_of))
            guesses = {guess: n for each in members for guess, n in each.guesses.items()}
            joined.append(Learned(cause, [f for each in members for f in each.findings], guesses))
        return joined


def is_agents(finding: Finding) -> bool:
    """Whether turns and faults alone led an app that calls tools to it."""
    moves = all(edit.action in ("turn", "tool_fault") for edit in finding.edits)
    return moves and bool(steps_in(finding.case, finding.response))


def _sort_of(edit: Edit, rule: str, alone: bool) -> str:
    """An agent meets an error and a timeout alike, and one order as it does another."""
    if edit.action == "turn":
        return "pressed" if edit.aim == rule else edit.kind
    return f"{edit.part * alone} {edit.kind.replace('timeout', 'error')}"


def learn(findings: Sequence[Finding], evidence: Evidence) -> list[Learned]:
    """Each finding, all of one rule and with edits, under one cause.

    Shrunk findings set the causes. The others join one that they match, or else guess among their
    edits. Where symptoms are many, they join by symptom.
    """
    learner = _Learner(evidence, Symptoms(findings))
    of_values, findings = _by_values(findings)
    of_values = of_values if evidence.total else _as_one(of_values)
    known = learner.joined([*learner.cover([f for f in findings if f.shrunk])])
    for learned in known:
        where = next((finding.where for finding in learned.findings if finding.where), None)
        if where and all(holds(where, f.case.seed.fields) for f in learned.findings):
            learned.cause = replace(learned.cause, where=where)
    having: dict[str, list[tuple[Aspects, Learned]]] = defaultdict(list)
    for learned in known:
        for guess in learned.cause.any_of:
            having[guess[0]].append((guess, learned))
    showing: dict[Symptom, list[Learned]] = defaultdict(list)
    for learned in known:
        showing[learner.symptoms.of(learned.findings[0])].append(learned)
    too_long = [learned for learned in known if learned.cause.longer_than is not None]
    unexplained = []
    for finding in (finding for finding in findings if not finding.shrunk):
        held = dict.fromkeys(sum(aspects_by_edit(finding.seed, finding.edits), ()))
        near = [each for a in held for guess, each in having[a] if held.keys() >= set(guess)]
        near += (each for each in too_long if each.cause.matches(finding.seed, finding.edits))
        symptom = learner.symptoms.of(finding)
        near.sort(key=lambda each: learner.symptoms.of(each.findings[0]) != symptom)
        if learner.symptoms.many and symptom != NONE:
            near = showing[symptom]
        if near:
            near[0].findings.append(finding)
        else:
            unexplained.append(finding)
    return [*of_values, *known, *learner.cover(unexplained)]


def _by_values(findings: Sequence[Finding]) -> tuple[list[Learned], list[Finding]]:
    """The causes that are a situation alone, and the findings that are left.

    Findings that have not been probed, and lie in no known range, stand together if they are alike.
    """
    ranges: list[Learned] = []
    points: dict[object, list[Finding]] = defaultdict(list)
    written: dict[object, list[Finding]] = defaultdict(list)
    rest = []
    for finding in sorted(findings, key=lambda finding: -len(finding.probes)):
        is_pure = finding.shrunk and all(edit.action == "value" for edit in finding.edits)
        homes = (each for each in ranges if _overlap(finding, each.findings[0]))
        if (is_pure or not finding.shrunk) and (home := next(homes, None)):
            home.findings.append(finding)
        elif is_pure and finding.probes:
            ranges.append(Learned(Cause(where=finding.where), [finding]))
        elif is_pure:
            symptom = symptom_of(finding)
            points[*sorted(changed_values(finding)), symptom.is_name and symptom].append(finding)
        elif finding.shrunk and [SITUATION in edit.restates for edit in finding.edits] == [True]:
            symptom = symptom_of(finding)
            written[finding.edits[0].aim, symptom.is_name and symptom].append(finding)
        else:
            rest.append(finding)
    for held in written.values():
        ways: dict[Aspects, float] = {
            (f"kind:{f.edits[0].operator}.{f.edits[0].kind}",): 0.5 for f in held
        }
        ranges.append(Learned(Cause(tuple(ways)), held, ways))
    for held in points.values():
        rows = [changed_values(finding) for finding in held]
        where = {name: [*{dump(r[name]): r[name] for r in rows}.values()] for name in rows[0]}
        ranges.append(Learned(Cause(where=where), held))
    return ranges, rest


def _as_one(ranges: list[Learned]) -> list[Learned]:
    """For a rule that has never passed: what all its ranges share is then the one cause."""
    first, *others = [each.cause.where for each in ranges] or [{}]
    shared = {k: test for k, test in first.items() if all(o.get(k, ()) == test for o in others)}
    if len(ranges) < _FAMILY or not shared:
        return ranges
    return [Learned(Cause(where=shared), [f for each in ranges for f in each.findings])]


def _overlap(finding: Finding, probed: Finding) -> bool:
    """A range in which nothing has passed yet may still turn out to be a narrower one."""
    is_bounded = not (all(failed for *_, failed in finding.probes) or doubts_from(probed, finding))
    return lies_in(finding, probed) or (is_bounded and lies_in(probed, finding))


def lies_in(finding: Finding, probed: Finding) -> bool:
    """Whether a failure is in the range of another, and goes wrong in the same way."""
    return holds(probed.where, finding.case.seed.fields) and not are_other_names(probed, finding)
