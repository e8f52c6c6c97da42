"""The failures that a search keeps, and what it has learned of their causes."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fissure._core import Core
from fissure._search.bugs.grouping import breaks_unchanged, bugs_of, is_by_chance
from fissure._search.bugs.learning import LONG, Evidence, Learned, learn, lies_in
from fissure._search.bugs.ranges import changed_values
from fissure._search.bugs.symptoms import MANY, NONE, Symptom, symptom_of
from fissure._search.moves import marked
from fissure._search.space import Space
from fissure._types.cases import Case, Reply
from fissure._types.causes import Aspects, aspects_by_edit
from fissure._types.conditions import Condition
from fissure._types.edits import Candidate, Edits, fingerprint, read_edits, render, without
from fissure._types.findings import Bug, Evaluation, Finding
from fissure._types.records import dump, hashed
from fissure._types.rules import Verdict

# A failure is a copy, and is not isolated, if its edits hold a known cause with this chance.
_SURE = 0.6
# Findings that count, of one seed and rule: where nothing is isolated, and at most.
_FEW_A_PAIR, _MOST_A_PAIR = 3, 48
# With no more findings than this, all causes are learned again after every change.
_FEW = 30
_LEAST_CHANCE = 0.02
# A cause is tried on other seeds until so many have had it.
_SPREAD_SEEDS = 10
_MOST_OUTCOMES, _LONGEST_OUTCOME = 5000, 20_000


@dataclass(slots=True)
class Knowledge:
    """What was last learned, and what is to be done about it. A snapshot's cache holds it.

    `blame` is each guess with its chance, by rule, and `too_long` the least failing length with its
    own. `to_isolate` lists findings that may share a cause together, so that one goes at a time.
    `probed` are the findings whose range is a cause, and `to_bound` may want more probes.
    `outcomes` has each failure of a case with changed values, or "" for a pass. `doubts` are the
    values that have passed inside a finding's range. `has_news` is for those who confirm findings.
    """

    blame: dict[str, list[tuple[Aspects, float]]] = field(default_factory=dict)
    too_long: tuple[int, float] | None = None
    to_isolate: list[list[str]] = field(default_factory=list)
    to_spread: list[tuple[str, Aspects, str]] = field(default_factory=list)
    drawn: dict[str, list[int]] = field(default_factory=dict)
    spread_calls: int = 0
    isolate_calls: int = 0
    probed: list[str] = field(default_factory=list)
    to_bound: list[str] = field(default_factory=list)
    probe_calls: int = 0
    outcomes: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, list[tuple[str, Any]]] = field(default_factory=dict)
    remainders: list[tuple[int, Edits]] = field(default_factory=list)
    unlearned: list[str] = field(default_factory=list)
    stale: bool = False
    learned_at: int = 0
    has_news: bool = True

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
        self.known = Knowledge()
        # Ids of the findings that have come, gone or changed since the journal was last taken.
        self.unwritten: dict[str, None] = {}
        # How many shrunk findings show each symptom of a rule.
        self.isolated: Counter[tuple[str, Symptom]] = Counter()
        self._by_pair: dict[int, dict[str, None]] = defaultdict(dict)
        self.symptoms: dict[str, Counter[Symptom]] = defaultdict(Counter)
        self._listed: tuple[Finding, ...] | None = None
        self._bugs: list[Bug] | None = None
        space.ranges = self.ranges

    def listed(self) -> tuple[Finding, ...]:
        if self._listed is None:
            self._listed = tuple(self.findings.values())
        return self._listed

    def bugs(self) -> list[Bug]:
        if self._bugs is None:
            self._bugs = bugs_of(self.listed(), evidence=self.evidence)
        return list(self._bugs)

    def evidence(self, rule: str) -> Evidence:
        number, seeds = self._space.rule_numbers[rule], self._space.seeds

        def passes(aspects: Aspects) -> list[str]:
            return [seeds[seed].id for seed in self._core.passes(number, marked(aspects))]

        return Evidence(passes, *self.passed.get(rule, (0, 0)))

    def pair_of(self, finding: Finding) -> int:
        return self._space.pair(finding.seed_id, finding.rule)

    def of_pair(self, pair: int) -> list[Finding]:
        return [self.findings[id_] for id_ in self._by_pair.get(pair, ())]

    def is_open(self, id_: str) -> bool:
        """Whether this is a finding that isolating could still make smaller."""
        finding = self.findings.get(id_)
        return bool(
            finding and not (finding.shrunk or finding.reproduced.tried or id_ in self.given_up)
        )

    def put(self, id_: str, finding: Finding | None) -> None:
        """Puts `finding` for the one with this id, if any. Of two alike, the better known stays."""
        self._listed = self._bugs = None
        self.known.stale = self.known.has_news = True
        if old := self.findings.pop(id_, None):
            del self._by_pair[self.pair_of(old)][id_]
            self.symptoms[old.rule][symptom_of(old)] -= 1
            self.isolated[old.rule, symptom_of(old)] -= old.shrunk
            self.unwritten[id_] = None
        if finding is None:
            return
        if twin := self.findings.get(finding.id):
            is_better = (twin.shrunk or twin.reproduced.tried) > finding.reproduced.tried
            if is_better and not twin.is_fluke:
                return
            self.put(twin.id, None)
        self.findings[finding.id] = finding
        self._by_pair[self.pair_of(finding)][finding.id] = self.unwritten[finding.id] = None
        self.symptoms[finding.rule][symptom_of(finding)] += 1
        self.isolated[finding.rule, symptom_of(finding)] += finding.shrunk
        # One under isolation, or one that was only confirmed, adds nothing to what is known.
        if self.isolates and (
            old is None or finding.shrunk > (old.shrunk and old.id == finding.id)
        ):
            self.known.unlearned.append(finding.id)

    def revise(self, id_: str, finding: Finding | None) -> None:
        old = self.findings.get(id_)
        if old and finding and old.id == finding.id and len(old.probes) > len(finding.probes):
            finding = replace(finding, probes=old.probes, where=old.where)
        if id_ in self.findings or (finding and (finding.shrunk or finding.reproduced.tried)):
            self.put(id_, finding)
        elif finding:
            self.keep(finding)

    def remember(self, sent: Candidate, verdicts: Mapping[str, Finding | None]) -> None:
        """A failure in a known range is no finding, but narrowing down another may ask for it."""
        outcomes = self.known.outcomes
        for rule, failure in verdicts.items() if sent.case.changed_fields else ():
            outcome = dump((failure.response, failure.verdict)) if failure else ""
            if len(outcome) <= _LONGEST_OUTCOME and (failure or not self._is_idle(rule, sent)):
                outcomes[_key(sent.case, rule)] = outcome
            if len(outcomes) > _MOST_OUTCOMES:
                del outcomes[next(iter(outcomes))]

    def _is_idle(self, rule: str, sent: Candidate) -> bool:
        return bool(self._space.rules[self._space.rule_numbers[rule]].why_not(sent.case))

    def recall(self, pair: int, edits: Edits) -> tuple[bool, Finding | None]:
        """Whether the result of a case that is not to be sent is known, and its failure if any."""
        seed, rule = self._space.split(pair)
        case = render(seed, edits)
        if kept := next((each for each in self.of_pair(pair) if each.case == case), None):
            return True, None if kept.is_fluke else kept
        if not (outcome := self.known.outcomes.get(_key(case, rule.id))):
            return outcome == "" or not case.changed_fields or bool(rule.why_not(case)), None
        reply, verdict = json.loads(outcome)
        verdicts = {rule.id: Verdict(**verdict)}
        failure = Evaluation("", seed, edits, Reply.from_record(reply), verdicts, self._core.issued)
        return True, Finding.of(failure, rule)

    def note_pass(self, rule: str, length: int) -> None:
        count, longest = self.passed.get(rule, (0, 0))
        self.passed[rule], self._bugs = (count + 1, max(longest, length)), None
        self.known.stale |= length > longest and self.known.too_long is not None

    def keep(self, finding: Finding) -> bool:
        """Keeps a failure, unless its seed already shows the same. True if it may be a new bug."""
        others = self.of_pair(self.pair_of(finding))
        counted = [other for other in others if not (other.is_fluke or is_by_chance(other))]
        if finding.id in self.findings or any(map(breaks_unchanged, others)):
            return False
        if not finding.edits:
            self.put(finding.id, replace(finding, shrunk=True))
            return True
        if not self.isolates:
            if len(counted) < _FEW_A_PAIR:
                self.put(finding.id, finding)
            return True
        if self._in_known_range(finding):
            return False
        held = self._held(finding)
        is_copy = self._is_copy(finding)
        if is_copy:
            self._look_beneath(finding, [guess for guess, _ in held])
            likeliest = max(held, key=lambda each: each[1])
            if any(likeliest in self._held(other) for other in counted):
                return False
        if len(counted) < _MOST_A_PAIR:
            self.put(finding.id, replace(finding, shrunk=_is_one_step(finding.edits)))
        return not is_copy and not self._is_usual(finding)

    def _held(self, finding: Finding) -> list[tuple[Aspects, float]]:
        """The known causes that a finding may have."""
        held = {a for aspects in aspects_by_edit(finding.seed, finding.edits) for a in aspects}
        if self.known.too_long and len(finding.input) > self.passed.get(finding.rule, (0, 0))[1]:
            held.update(LONG)
        return [each for each in self.known.blame.get(finding.rule, ()) if held.issuperset(each[0])]

    def _is_usual(self, finding: Finding) -> bool:
        """Whether it shows a symptom again, in an app that has several."""
        seen, symptom = +self.symptoms[finding.rule], symptom_of(finding)
        return seen[symptom] > 1 and (len(seen) > 1 or symptom != NONE)

    def _look_beneath(self, copy: Finding, guesses: list[Aspects]) -> None:
        """A new symptom may be a second bug's, so the case is sent without its known causes."""
        seen = self.symptoms[copy.rule]
        if seen[symptom_of(copy)] or max(seen.values(), default=0) < 2:
            return
        blamed = {aspect for guess in guesses for aspect in guess}
        edits = zip(copy.edits, aspects_by_edit(copy.seed, copy.edits), strict=True)
        if rest := without(copy.edits, [edit for edit, own in edits if blamed.intersection(own)]):
            self.known.remainders.append((self.pair_of(copy), rest))

    def refresh(self) -> None:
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
                and not finding.is_fluke
                and finding.edits
                and (anew or not self._is_copy(finding))
            ):
                by_rule[finding.rule].append(finding)
        all_learned = [each for r, its in by_rule.items() for each in learn(its, self.evidence(r))]
        if anew:
            known.blame, known.too_long, known.to_isolate, known.to_spread = {}, None, [], []
            known.stale, known.learned_at, known.probed, known.to_bound = False, calls, [], []
        known.unlearned, avoided = [], []
        for learned in all_learned:
            self._note_range(learned)
            guesses = [(guess, n) for guess, n in learned.guesses.items() if n > _LEAST_CHANCE]
            avoided += [(marked(guess), chance) for guess, chance in guesses if guess != LONG]
            if learned.findings[0].shrunk:
                known.blame.setdefault(learned.findings[0].rule, []).extend(guesses)
            if (chance := learned.guesses.get(LONG, 0)) > (known.too_long or (0, 0.0))[1]:
                known.too_long = min(len(finding.input) for finding in learned.findings), chance
        self._core.avoid(avoided, anew)
        known.to_isolate += (self._unexplained(learned.findings) for learned in all_learned)
        known.to_spread[:0] = (entry[1:] for entry in sorted(self._narrow(all_learned)))

    def _note_range(self, learned: Learned) -> None:
        """A change of wording that needs only what its rule needs has no range of its own."""
        lead = max(learned.findings, key=lambda finding: (len(finding.probes), finding.shrunk))
        own = changed_values(lead).keys() - {*(self._space.needs(self.pair_of(lead)) or ())}
        is_pure = bool(learned.cause.where) and not learned.cause.any_of
        if lead.shrunk and (own or is_pure):
            self.known.to_bound += [lead.id] * (lead.id not in self.given_up)
            self.known.probed += [lead.id] * is_pure

    def probed(self, rule: str) -> list[Finding]:
        findings = (self.findings.get(id_) for id_ in self.known.probed)
        return [
            finding for finding in findings if finding and finding.probes and finding.rule == rule
        ]

    def ranges(self, rule: str) -> list[Condition]:
        """The conditions under which a rule is known to fail."""
        return [finding.where for finding in self.probed(rule)]

    def _in_known_range(self, finding: Finding) -> bool:
        others = self.probed(finding.rule)
        return any(each.id != finding.id and lies_in(finding, each) for each in others)

    def _is_copy(self, finding: Finding) -> bool:
        if not finding.shrunk and self._in_known_range(finding):
            return True
        is_new = self._is_new_class(finding)
        return not is_new and sum(chance for _, chance in self._held(finding)) >= _SURE

    def _is_new_class(self, finding: Finding) -> bool:
        seen = self.symptoms[finding.rule]
        recurs = len(seen) >= MANY and sum(count > 1 for count in seen.values()) >= 3
        return recurs and not self.isolated[finding.rule, symptom_of(finding)]

    def _unexplained(self, findings: Iterable[Finding]) -> list[str]:
        return [
            finding.id
            for finding in findings
            if self.is_open(finding.id)
            and not (self._is_copy(finding) or self._core.is_retired(self.pair_of(finding)))
        ]

    def _narrow(self, all_learned: Iterable[Learned]) -> Iterator[tuple[int, str, Aspects, str]]:
        """The causes that few seeds have been tried with, and an example of each."""
        for learned in all_learned:
            example, any_of = learned.findings[0], learned.cause.any_of
            if example.shrunk and any_of:
                seeds = {*self.evidence(example.rule).passes(any_of[0])}
                seeds.update(finding.seed_id for finding in learned.findings)
                hopeless = len(seeds) > 3 * len(learned.findings)
                if len(seeds) < min(_SPREAD_SEEDS, len(self._space.seeds)) and not hopeless:
                    # Any guess is put to the test as often as it is likely to be right.
                    guesses = {g: n for g, n in learned.guesses.items() if g != LONG}
                    (guess,) = self._space.rng.choices([*guesses], [*guesses.values()])
                    yield len(learned.findings) + len(seeds), example.rule, guess, example.id


def _key(case: Case, rule: str) -> str:
    return hashed(fingerprint(case) + f"{case.seed.id} {rule}".encode(errors="surrogatepass"), 8)


def _is_one_step(edits: Edits) -> bool:
    """A sound can still be made weaker."""
    return len(edits) == 1 and edits[0].action != "audio"
