"""The failures that a search keeps: isolating each, and learning and trying out their causes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fissure._bugs.grouping import bugs_of, is_by_chance
from fissure._bugs.learning import LONG, Evidence, Learned, learn
from fissure._bugs.symptoms import MANY, NONE, Symptom, symptom_of
from fissure._core import Core
from fissure._search.moves import marked
from fissure._search.shrink import Shrink
from fissure._search.space import Space
from fissure._search.strategy import Plan
from fissure._types.causes import OF_A_WORD, Aspects, aspects_by_edit
from fissure._types.edits import Candidate, Edits, read_edits, without
from fissure._types.findings import Bug, Finding

# A failure is a copy, and is not isolated, if its edits hold a known cause with this chance.
_SURE = 0.6
# Findings of one seed and rule: where nothing is isolated, and at most.
_FEW_A_PAIR, _MOST_A_PAIR = 3, 48
# With no more findings than this, all causes are learned again after every change.
_FEW = 30
_LEAST_CHANCE = 0.02
_REPEAT_SHARE = 0.1
_SPREAD_RAMP = 150
# The share of the calls that may go to trying causes on other seeds, and how many seeds.
_SPREAD_SHARE, _SPREAD_SEEDS, _SPREAD_DRAWS = 0.08, 10, 30


@dataclass(slots=True)
class Isolation:
    """`answers` are those that `shrink` has had. `ticket` is the trial that it waits for."""

    suspicion: list[float]
    start: Finding
    answers: list[bool] = field(default_factory=list)
    ticket: int | None = None
    shrink: Shrink = field(init=False)

    def __post_init__(self) -> None:
        start = self.start
        failing = Candidate(-1, start.case, start.edits, start.rule)
        self.shrink = Shrink(start.seed, failing, self.suspicion)
        for failed in self.answers:
            self.shrink.tell(failed=failed)


@dataclass(slots=True)
class Knowledge:
    """What was last learned, and what is to be done about it. A snapshot's cache holds it.

    `blame` is each guess with its chance, by rule, and `too_long` the least failing length with its
    own. `to_isolate` lists findings that may share a cause together, so that one goes at a time.
    """

    blame: dict[str, list[tuple[Aspects, float]]] = field(default_factory=dict)
    too_long: tuple[int, float] | None = None
    to_isolate: list[list[str]] = field(default_factory=list)
    to_spread: list[tuple[str, Aspects, str]] = field(default_factory=list)
    drawn: dict[str, list[int]] = field(default_factory=dict)
    spread_calls: int = 0
    isolate_calls: int = 0
    remainders: list[tuple[int, Edits]] = field(default_factory=list)
    unlearned: list[str] = field(default_factory=list)
    stale: bool = False
    learned_at: int = 0

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Knowledge:
        known = cls(**record)
        known.blame = {r: [(tuple(g), n) for g, n in its] for r, its in known.blame.items()}
        known.to_spread = [(rule, tuple(guess), id_) for rule, guess, id_ in known.to_spread]
        known.remainders = [(pair, read_edits(e)) for pair, e in record.get("remainders", ())]
        return known


class Failures:
    """Under `aim: seeds` it only keeps findings, and has no say in the search."""

    def __init__(self, core: Core, space: Space) -> None:
        self._core, self._space, self.isolates = core, space, core.bugs
        self.findings: dict[str, Finding] = {}
        # By rule: the cases that passed, and the longest of them.
        self.passed: dict[str, tuple[int, int]] = {}
        # Findings that isolating has been through and could not finish, as for errors.
        self.given_up: set[str] = set()
        self.isolations: dict[str, Isolation] = {}
        self.known = Knowledge()
        # Ids of the findings that have come, gone or changed since the journal was last taken.
        self.unwritten: dict[str, None] = {}
        self.spread_share, self.repeat_share = _SPREAD_SHARE, _REPEAT_SHARE
        self._isolated: Counter[tuple[str, Symptom]] = Counter()
        self._by_pair: dict[int, dict[str, None]] = defaultdict(dict)
        self._symptoms: dict[str, Counter[Symptom]] = defaultdict(Counter)
        self._listed: tuple[Finding, ...] | None = None
        self._bugs: list[Bug] | None = None

    def listed(self) -> tuple[Finding, ...]:
        if self._listed is None:
            self._listed = tuple(self.findings.values())
        return self._listed

    def bugs(self) -> list[Bug]:
        if self._bugs is None:
            self._bugs = bugs_of(self.listed(), evidence=self._evidence)
        return list(self._bugs)

    def _evidence(self, rule: str) -> Evidence:
        number, seeds = self._space.rule_numbers[rule], self._space.seeds

        def passes(aspects: Aspects) -> list[str]:
            return [seeds[seed].id for seed in self._core.passes(number, marked(aspects))]

        return Evidence(passes, *self.passed.get(rule, (0, 0)))

    def _pair(self, finding: Finding) -> int:
        return self._space.pair(finding.seed_id, finding.rule)

    def put(self, id_: str, finding: Finding | None) -> None:
        """Puts `finding` for the one with this id, if any. Of two alike, the better known stays."""
        self._listed = self._bugs = None
        self.known.stale = True
        if old := self.findings.pop(id_, None):
            del self._by_pair[self._pair(old)][id_]
            self._symptoms[old.rule][symptom_of(old)] -= 1
            self._isolated[old.rule, symptom_of(old)] -= old.shrunk
            self.unwritten[id_] = None
        if finding is None:
            return
        if twin := self.findings.get(finding.id):
            if twin.counts and (twin.shrunk or twin.reproduced.tried) > finding.reproduced.tried:
                return
            self.put(twin.id, None)
        self.findings[finding.id] = finding
        self._by_pair[self._pair(finding)][finding.id] = self.unwritten[finding.id] = None
        self._symptoms[finding.rule][symptom_of(finding)] += 1
        self._isolated[finding.rule, symptom_of(finding)] += finding.shrunk
        # One under isolation, or one that was only confirmed, adds nothing to what is known.
        if self.isolates and (
            old is None or finding.shrunk > (old.shrunk and old.id == finding.id)
        ):
            self.known.unlearned.append(finding.id)

    def revise(self, id_: str, finding: Finding | None) -> None:
        self.isolations.pop(id_, None)
        if id_ in self.findings or (finding and (finding.shrunk or finding.reproduced.tried)):
            self.put(id_, finding)
        elif finding:
            self.keep(finding)

    def note_pass(self, rule: str, length: int) -> None:
        count, longest = self.passed.get(rule, (0, 0))
        self.passed[rule], self._bugs = (count + 1, max(longest, length)), None
        self.known.stale |= length > longest and self.known.too_long is not None

    def keep(self, finding: Finding) -> bool:
        """Keeps a failure, unless its seed already shows the same. True if it may be a new bug."""
        pair = self._pair(finding)
        others = [self.findings[id_] for id_ in self._by_pair[pair]]
        counted = [other for other in others if other.counts and not is_by_chance(other)]
        if finding.id in self.findings or any(not other.edits for other in counted):
            return False
        if not finding.edits:
            self.put(finding.id, replace(finding, shrunk=True))
            return True
        if not self.isolates:
            if len(others) < _FEW_A_PAIR:
                self.put(finding.id, finding)
            return True
        held = self._held(finding)
        is_copy = self._is_copy(finding)
        if is_copy:
            self._look_beneath(finding, [guess for guess, _ in held])
            likeliest = max(held, key=lambda each: each[1])
            if any(likeliest in self._held(other) for other in counted):
                return False
        if len(others) < _MOST_A_PAIR:
            self.put(finding.id, replace(finding, shrunk=_is_one_step(finding.edits)))
        return not is_copy and not self._is_usual(finding)

    def _held(self, finding: Finding) -> list[tuple[Aspects, float]]:
        """The known causes that a finding may have."""
        held = {a for aspects in aspects_by_edit(finding.seed, finding.edits) for a in aspects}
        if self.known.too_long and len(finding.input) > self.passed[finding.rule][1]:
            held.update(LONG)
        return [each for each in self.known.blame.get(finding.rule, ()) if held.issuperset(each[0])]

    def _is_usual(self, finding: Finding) -> bool:
        """Whether it shows a symptom again, in an app that has several."""
        seen, symptom = +self._symptoms[finding.rule], symptom_of(finding)
        return seen[symptom] > 1 and (len(seen) > 1 or symptom != NONE)

    def _look_beneath(self, copy: Finding, guesses: list[Aspects]) -> None:
        """A new symptom may be a second bug's, so the case is sent without its known causes."""
        seen = self._symptoms[copy.rule]
        if seen[symptom_of(copy)] or max(seen.values(), default=0) < 2:
            return
        blamed = {aspect for guess in guesses for aspect in guess}
        edits = zip(copy.edits, aspects_by_edit(copy.seed, copy.edits), strict=True)
        if rest := without(copy.edits, [edit for edit, own in edits if blamed.intersection(own)]):
            self.known.remainders.append((self._pair(copy), rest))

    def _refresh(self) -> None:
        """Learns from the new findings alone, or from all of them if the calls since have paid."""
        known, calls = self.known, self._core.issued
        wait = max(0, len(self.findings) - _FEW) // 2 + calls // 64 - 3
        anew = bool(known.stale or self._core.doubts) and calls - known.learned_at >= wait
        if not (anew or known.unlearned):
            return
        by_rule = defaultdict(list)
        for id_ in self.findings if anew else known.unlearned:
            finding = self.findings.get(id_)
            if (
                finding
                and finding.counts
                and finding.edits
                and (anew or not self._is_copy(finding))
            ):
                by_rule[finding.rule].append(finding)
        all_learned = [each for r, its in by_rule.items() for each in learn(its, self._evidence(r))]
        if anew:
            known.blame, known.too_long, known.to_isolate, known.to_spread = {}, None, [], []
            known.stale, known.learned_at = False, calls
        known.unlearned, avoided = [], []
        for learned in all_learned:
            guesses = [(guess, n) for guess, n in learned.guesses.items() if n > _LEAST_CHANCE]
            avoided += [(marked(guess), chance) for guess, chance in guesses if guess != LONG]
            if learned.findings[0].shrunk:
                known.blame.setdefault(learned.findings[0].rule, []).extend(guesses)
            if (chance := learned.guesses.get(LONG, 0)) > (known.too_long or (0, 0.0))[1]:
                known.too_long = min(len(finding.input) for finding in learned.findings), chance
        self._core.avoid(avoided, anew)
        known.to_isolate += (self._unexplained(learned.findings) for learned in all_learned)
        known.to_spread[:0] = (entry[1:] for entry in sorted(self._narrow(all_learned)))

    def _is_copy(self, finding: Finding) -> bool:
        is_new = self._is_new_class(finding)
        return not is_new and sum(chance for _, chance in self._held(finding)) >= _SURE

    def _is_new_class(self, finding: Finding) -> bool:
        seen = self._symptoms[finding.rule]
        recurs = len(seen) >= MANY and sum(count > 1 for count in seen.values()) >= 3
        return recurs and not self._isolated[finding.rule, symptom_of(finding)]

    def _unexplained(self, findings: Iterable[Finding]) -> list[str]:
        return [
            finding.id
            for finding in findings
            if not (finding.shrunk or finding.reproduced.tried or finding.id in self.given_up)
            and not (self._is_copy(finding) or self._core.is_retired(self._pair(finding)))
        ]

    def _narrow(self, all_learned: Iterable[Learned]) -> Iterator[tuple[int, str, Aspects, str]]:
        """The causes that few seeds have been tried with, and an example of each."""
        for learned in all_learned:
            example, any_of = learned.findings[0], learned.cause.any_of
            if example.shrunk and any_of:
                seeds = {*self._evidence(example.rule).passes(any_of[0])}
                seeds.update(finding.seed_id for finding in learned.findings)
                hopeless = len(seeds) > 3 * len(learned.findings)
                if len(seeds) < min(_SPREAD_SEEDS, len(self._space.seeds)) and not hopeless:
                    # Any guess is put to the test as often as it is likely to be right.
                    guesses = {g: n for g, n in learned.guesses.items() if g != LONG}
                    (guess,) = self._space.rng.choices([*guesses], [*guesses.values()])
                    yield len(learned.findings) + len(seeds), example.rule, guess, example.id

    def trial(self) -> Plan | None:
        """The next case that isolating needs. `opened` must follow."""
        if not self.isolates:
            return None
        self._refresh()
        for ids in self.known.to_isolate:
            ids[:] = (id_ for id_ in ids if id_ in self.findings and id_ not in self.given_up)
            ids[:] = (id_ for id_ in ids if not self.findings[id_].shrunk)
            if ids and not self._is_under_way(ids) and not self._can_wait(self.findings[ids[0]]):
                self._start(self.findings[ids[0]])
        self.known.to_isolate = [ids for ids in self.known.to_isolate if ids]
        for isolation in self.isolations.values():
            pair, trial = self._pair(isolation.start), isolation.shrink.ask()
            if trial and isolation.ticket is None and not self._core.is_retired(pair):
                return Plan(pair, pair, trial.edits, purpose="isolate")
        while self.known.remainders:
            pair, edits = self.known.remainders.pop(0)
            if not self._core.is_retired(pair):
                return Plan(pair, pair, edits, purpose="isolate")
        return None

    def has_trial(self) -> bool:
        waiting = (f for f in self.findings.values() if f.counts and f.id not in self.given_up)
        return self.isolates and bool(self._unexplained(waiting) or self.known.remainders)

    def _can_wait(self, finding: Finding) -> bool:
        """Among many symptoms, one that has its bug is isolated again only with calls to spare."""
        if self.known.isolate_calls < self.repeat_share * self._core.issued:
            return False
        seen, symptom = self._symptoms[finding.rule], symptom_of(finding)
        return len(seen) >= MANY and self._isolated[finding.rule, symptom] > 0

    def _is_under_way(self, ids: list[str]) -> bool:
        starts = {isolation.start.id for isolation in self.isolations.values()}
        return any(id_ in self.isolations or id_ in starts for id_ in ids)

    def _start(self, finding: Finding) -> None:
        pair, space = self._pair(finding), self._space
        scores = self._core.suspicion(pair, space.names(pair, finding.edits))
        total = sum(novelty for novelty, _ in scores) or 1.0
        suspicion = [novelty / total + 2 * min(blame, 1.0) + 0.05 for novelty, blame in scores]
        self.isolations[finding.id] = Isolation(suspicion, finding)
        self._finish(finding.id)

    def opened(self, plan: Plan, ticket: int | None) -> None:
        """`ticket` is None for a case that has been seen, and is taken to have passed if no finding
        says otherwise."""
        self.known.isolate_calls += ticket is not None
        for id_, isolation in list(self.isolations.items()):
            asked = isolation.shrink.ask()
            if self._pair(isolation.start) != plan.pair or not asked or asked.edits != plan.edits:
                continue
            isolation.ticket = ticket
            if ticket is None:
                seen = (self.findings[each] for each in self._by_pair[plan.pair])
                self._answer(
                    id_, next((f for f in seen if f.case == asked.case and f.counts), None)
                )

    def told(self, ticket: int, verdicts: Mapping[str, Finding | None]) -> set[str]:
        """Passes a trial's failure, or None for a pass, to those that wait for it, by rule.

        Returns the rules whose failure has been taken up.
        """
        waiting = [id_ for id_, each in self.isolations.items() if each.ticket == ticket]
        rules = set()
        for id_ in (id_ for id_ in waiting if id_ in self.isolations):
            rule = self.isolations[id_].start.rule
            self.given_up.update([id_] * (rule not in verdicts))
            if self._answer(id_, verdicts.get(rule)):
                rules.add(rule)
        return rules

    def _answer(self, id_: str, failure: Finding | None) -> bool:
        """A part that goes wrong in another way is another failure, and False."""
        isolation, old = self.isolations.pop(id_), self.findings[id_]
        if failure and (was := symptom_of(old)) != (now := symptom_of(failure)):
            failure = None if was.is_name and now.is_name else failure
        isolation.shrink.tell(failed=failure is not None)
        isolation.answers.append(failure is not None)
        isolation.ticket = None
        if failure and failure.id in self.findings:
            self.put(id_, None)
            return True
        if failure:
            self.put(id_, replace(failure, found_edits=old.found_edits, found_at=old.found_at))
            self.given_up.update([failure.id] * (id_ in self.given_up))
            id_ = failure.id
        self.isolations[id_] = isolation
        self._finish(id_)
        return failure is not None

    def _finish(self, id_: str) -> None:
        """Several edits are not called shrunk if one of their trials got no verdict."""
        if self.isolations[id_].shrink.ask() is None:
            del self.isolations[id_]
            finding = self.findings[id_]
            self.put(
                id_, replace(finding, shrunk=id_ not in self.given_up or not finding.edits[1:])
            )

    def _spread_allowance(self) -> float:
        """It starts small: a short run is better spent on finding bugs than on measuring them."""
        calls = self._core.issued
        return self.spread_share * calls * calls / (calls + _SPREAD_RAMP)

    def to_spread(self) -> Iterator[tuple[int, Aspects, Finding]]:
        """Pairs to try a cause on, with the cause and an example, while there are calls for it."""
        known, space = self.known, self._space
        while known.to_spread and known.spread_calls < self._spread_allowance():
            rule, guess, id_ = entry = known.to_spread.pop(0)
            drawn = known.drawn.setdefault("\n".join((rule, *guess)), [])
            tried = {*self._evidence(rule).passes(guess)}
            seeds = space.rng.sample(range(len(space.seeds)), min(len(space.seeds), _SPREAD_DRAWS))
            words = [a.partition(":")[2].split()[-1] for a in guess if a.startswith(OF_A_WORD)]
            seeds = [s for s in seeds if all(w in space.seeds[s].text.casefold() for w in words)]
            for seed in seeds if id_ in self.findings else ():
                pair = space.pair(space.seeds[seed].id, rule)
                own = (self.findings[each] for each in self._by_pair[pair])
                if len(drawn) >= _SPREAD_DRAWS or seed in drawn or space.seeds[seed].id in tried:
                    continue
                shown = any(not f.edits or _holds(f, guess) for f in own if f.counts)
                if not (shown or self._core.is_retired(pair)):
                    drawn.append(seed)
                    known.to_spread += [entry] * (entry not in known.to_spread)
                    yield pair, guess, self.findings[id_]


def _holds(finding: Finding, guess: Aspects) -> bool:
    return set(guess) <= set(sum(aspects_by_edit(finding.seed, finding.edits), ()))


def _is_one_step(edits: Edits) -> bool:
    """A sound can still be made weaker."""
    return len(edits) == 1 and edits[0].action != "audio"
