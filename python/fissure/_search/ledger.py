"""The ledger: every sample, with what each rule made of it.

Causes, their rates and the rate of everything else are counted from it, by the core
(`ledger.rs`). A sample is a case that was sent. A repeat is one too, once the app has shown that it
is random: until then it says nothing that the first reply did not.

Failures are told apart by their *kind* of wrong reply. A route, a tool or a label is always a kind,
and so is a text that two seeds have got, but for its numbers. All other texts are one kind. Rules
with a `when` divide the cases between them, so one wrong reply under several of them is one *class*
of failure. Any other rule has classes of its own.

A conversation or a tool's fault has so many aspects, and so few samples, that some always seem
to explain it. So its cause is chosen only among those that isolating proposes.

Costs are minus the log of the prior chance that a cause has some term. Each is about the log of
how many terms of its sort there are to choose from.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fissure._core import Evidence
from fissure._search.bugs.symptoms import DOES, FIXED, Faults
from fissure._search.findings import has_steps
from fissure._search.terms import Term, Terms, blamable, in_order, value_key
from fissure._stats.sequential import Counts
from fissure._types.cases import Case, Reply
from fissure._types.causes import OF_A_WORD
from fissure._types.conditions import Condition
from fissure._types.edits import Edit, Edits, about, fingerprint
from fissure._types.findings import Evaluation
from fissure._types.numbers import as_number
from fissure._types.rules import Rule
from fissure._types.values import Domain

PASSED, ANY_TEXT = "", "~"
# Of two versions, the class of all that the new one got wrong, whatever the old did.
BROKE = "broke"
_ASPECTS = {
    "kind": 4.0,
    "operator": 4.5,
    "adds": 4.6,
    "word": 4.6,
    "text": 5.2,
    "fault": 3.5,
    "how": 6.5,
    "at": 3.0,
    "departs": 3.5,
    "asked": 3.8,
    "again": 3.0,
}
_OTHER_ASPECT, _RULE, _FACT, _RANGE, _LENGTH = 4.8, 2.0, 1.5, 1.5, 1.0
# A word of a whole sentence is one among many.
_AMONG_MANY = 1.5
# The cost of a further choice of one fact, a further damaged word, and a further aspect of one
# operator's.
_CHOICE_BESIDE, _WORD_BESIDE, _ASPECT_BESIDE = 1.5, 3.5, 3.0
# With fewer kinds of wrong reply, every bug may look alike.
_TELLING = 3
# The older half is dropped once there are this many more. Rates need far fewer, and learning
# takes longer with each.
_WINDOW = 4096
# Replies are kept for `save_run`, and to answer a part of a failure that has already been sent.
_CHARACTERS = 10_000_000
# The mark of an atom that is counted, and not suggested as a term.
_COUNTED, _NAN = 255, math.nan
_Test = tuple[list[int], int, float, float]


@dataclass(slots=True)
class Sample:
    """`outcomes` has `PASSED` or the wrong reply, for each rule on which it is evidence.

    Its reply has been dropped, unless it is `whole`.
    """

    told: Evaluation
    outcomes: dict[str, str]
    whole: bool = True
    case: Case | None = None


class Ledger:
    """`facts` are the fields that a cause may name. A range is likelier to end at a number that one
    of the `limits` names, and `longest` is about as long as a message gets. `room` is for the
    replies' characters.
    """

    CACHED = ("room", "full")

    def __init__(
        self,
        whens: Mapping[str, Condition],
        facts: Mapping[str, Domain],
        limits: Sequence[Rule] = (),
        longest: int = 2000,
    ) -> None:
        self.whens, self._facts, self.seed_cost = whens, dict(facts), math.inf
        self._ranges = [name for name, domain in facts.items() if domain.low is not None]
        self._columns = [
            (_RANGE, each.low, each.high or 0, each.step, sorted(each.edges(name, limits)), False)
            for name, each in facts.items()
            if each.low is not None
        ]
        self._columns.append((_LENGTH, 0, longest, 1, [], True))
        self.samples: list[Sample] = []
        # The seeds' samples that have left the window.
        self.older: list[Sample] = []
        self.keeps_passes, self.room, self.full = True, _CHARACTERS, 2 * _WINDOW
        # By rule, its wrong replies, each with the seeds that have got it: two at most.
        self.wrong: dict[str, dict[str, set[str]]] = defaultdict(dict)
        self.recurring: set[str] = set()
        self._faults = Faults()
        self._failed: dict[bytes, Sample] = {}
        self.rebuild()

    def rebuild(self) -> None:
        """After a change to the samples. The core is given them only once a count is needed."""
        self._evidence = Evidence(self._columns)
        self._atoms: dict[Hashable, int] = {}
        self._terms: list[Term | None] = []
        self._families: dict[object, int] = {None: 0}
        self._given = 0

    def add(self, sample: Sample) -> list[str]:
        """Returns the wrong replies that have now become kinds of their own."""
        told, failed = sample.told, any(sample.outcomes.values())
        reply = told.reply
        is_wanted = _size(reply) <= self.room and (failed or self.keeps_passes)
        if not (is_wanted or (self.keeps_passes and not told.edits)):
            broke = {r: v for r, v in told.verdicts.items() if told.old and v.status == "fail"}
            sample.told = replace(told, reply=Reply(), verdicts=broke, old=None)
            sample.whole = False
        elif reply.data is not None or reply.audio or reply.tokens:
            sample.told = replace(told, reply=replace(reply, data=None, audio=None, tokens=()))
        return self.put_back(sample)

    def put_back(self, sample: Sample) -> list[str]:
        """`add`, for a sample that has been stored."""
        told, risen = sample.told, []
        self.room -= _size(told.reply)
        self.samples.append(sample)
        if sample.whole and any(sample.outcomes.values()):
            self._failed.setdefault(_key(sample.case or told.case), sample)
        for rule, wrong in sample.outcomes.items():
            # Faults get their kinds in the samples' order.
            kind = self.kind(wrong)
            if wrong and len(seeds := self.wrong[rule].setdefault(wrong, set())) < 2:
                seeds.add(told.seed.id)
                if len(seeds) == 2 and kind == ANY_TEXT != wrong:
                    self.recurring.add(wrong)
                    risen.append(wrong)
        return risen

    def failure_of(self, case: Case, rule: str) -> Evaluation | None:
        sample = self._failed.get(_key(case))
        return sample.told if sample and sample.outcomes.get(rule) else None

    def failures_in(self, class_: str) -> Iterator[tuple[Evaluation, str]]:
        """Each with its rule, the latest first."""
        for sample in reversed(self._failed.values()):
            for rule, wrong in sample.outcomes.items():
                if wrong and self.class_of(rule, wrong) == class_:
                    yield sample.told, rule

    @property
    def is_full(self) -> bool:
        return len(self.samples) >= self.full

    def forget(self, is_needed: Callable[[Sample], bool]) -> None:
        """Drops the samples before the window, but for those that causes rest on."""
        old, kept = self.samples[:-_WINDOW], self.samples[-_WINDOW:]
        self.older += (s for s in old if self.keeps_passes and s.told.purpose == "seed")
        self.samples, self.room = [], _CHARACTERS
        self.wrong.clear()
        self._failed.clear()
        for sample in (*filter(is_needed, old), *kept):
            self.put_back(sample)
        self.full = len(self.samples) + _WINDOW
        self.rebuild()

    def kind(self, wrong: str) -> str:
        if wrong.startswith(DOES):
            return self._faults.kind(wrong)
        return wrong if wrong[:1] != ANY_TEXT or wrong in self.recurring else ANY_TEXT

    def class_of(self, rule: str, wrong: str) -> str:
        kind = self.kind(wrong)
        is_shared = kind not in (ANY_TEXT, FIXED) and self.whens[rule]
        return f"{'' if is_shared else rule}\x1f{kind}"

    def rules_of(self, class_: str) -> list[str]:
        own = class_.partition("\x1f")[0]
        return [own] if own else [rule for rule, when in self.whens.items() if when]

    def classes(self) -> list[str]:
        found = (self.class_of(rule, wrong) for rule, its in self.wrong.items() for wrong in its)
        return list(dict.fromkeys(found))

    def count(
        self,
        terms: Terms,
        rules: Sequence[str],
        *,
        classes: Iterable[str] | None = None,
        others: Iterable[Terms] = (),
        seeds: Iterable[str] | None = None,
        explored: bool = False,
    ) -> Counts:
        """The failures among the samples with these terms, and those samples.

        With `classes`, only those failures count. Samples with one of the `others` are left out.
        With `explored`, so are those that followed a failure up, which fail far more often.
        """
        self._catch_up()
        failing = self._failing(rules, classes)
        within = [self._of_rules("played", rules)]
        within += [] if seeds is None else [self._known(("seed", seed) for seed in seeds)]
        within += [self._known([("aimed", False)])] * explored
        tests = [*self._tests(terms), *((atoms, 0, _NAN, _NAN) for atoms in within)]
        return self._evidence.count(tests, failing, list(map(self._tests, others)))

    def learn(
        self,
        class_: str,
        offers: Iterable[tuple[Terms, float, float]],
        refuted: Iterable[Terms],
        limits: tuple[float, float, int],
    ) -> list[tuple[Terms, Counts, float, dict[str, list[tuple[float, float]]]]]:
        """Each cause of a class, with its counts, its odds, and the doubts about its ranges."""
        self._catch_up()
        rules = self.rules_of(class_)
        offered = [(self._tests(terms), most, off) for terms, most, off in offers]
        # Not one with a term that no sample has.
        offered = [each for each in offered if all(t[0] or not math.isnan(t[2]) for t in each[0])]
        kinds = {self.kind(wrong) for rule in rules for wrong in self.wrong[rule]} - {ANY_TEXT}
        is_telling = len(kinds) >= _TELLING and not class_.endswith(f"\x1f{ANY_TEXT}")
        atoms = [
            self._of_rules("passed", rules),
            self._failing(rules, [class_]),
            self._of_rules("failed", rules),
            self._known([("edited", False)] if rules[1:] else []),
            self._of_rules("played", rules),
        ]
        (sure, least, depth), ruled_out = limits, [*map(self._tests, refuted)]
        learned = self._evidence.learn(atoms, offered, ruled_out, (sure, is_telling, least, depth))
        causes = []
        for tests, counts, odds, doubts in learned:
            terms = list(map(self._term, tests))
            ranges = (term.name for term in terms if term.sort in ("range", "length"))
            causes.append((in_order(terms), counts, odds, dict(zip(ranges, doubts, strict=True))))
        return causes

    def aspects_like(self, aspect: str) -> list[str]:
        """The other kinds of edit of the same operator, as far as they have been sent."""
        start = aspect.partition(".")[0] + "."
        aspects = (key for key in self._atoms if isinstance(key, str))
        return [each for each in aspects if each.startswith(start) and each != aspect]

    def _known(self, keys: Iterable[Hashable]) -> list[int]:
        return [atom for key in keys if (atom := self._atoms.get(key)) is not None]

    def _of_rules(self, mark: str, rules: Sequence[str]) -> list[int]:
        return self._known((mark, rule) for rule in rules)

    def _failing(self, rules: Sequence[str], classes: Iterable[str] | None) -> list[int]:
        if classes is None or BROKE in (wanted := set(classes)):
            return self._of_rules("failed" if classes is None else BROKE, rules)
        wrongs = ((rule, wrong) for rule in rules for wrong in self.wrong[rule])
        return self._known(("wrong", *each) for each in wrongs if self.class_of(*each) in wanted)

    def _tests(self, terms: Terms) -> list[_Test]:
        return list(map(self._test, terms))

    def _test(self, term: Term) -> _Test:
        sort, name, values = term
        if sort in ("range", "length"):
            column, (low, high) = self._ranges.index(name) if name else len(self._ranges), values
            return [], column, -math.inf if low is None else low, math.inf if high is None else high
        if sort == "fact":
            values = tuple((sort, name, value_key(value)) for value in values)
        elif sort == "seed":
            values = tuple((sort, value) for value in values)
        return self._known([("played", name)] if sort == "rule" else values), 0, _NAN, _NAN

    def _term(self, test: _Test) -> Term:
        atoms, column, *ends = test
        if own := [term for atom in atoms if (term := self._terms[atom])]:
            choices = (value for term in own for value in term.values)
            return own[0]._replace(values=tuple(sorted(choices, key=repr)))
        values = tuple(as_number(round(end, 6)) if math.isfinite(end) else None for end in ends)
        if column == len(self._ranges):
            return Term("length", "", values)
        return Term("range", self._ranges[column], values)

    def _catch_up(self) -> None:
        for sample in self.samples[self._given :]:
            if sample.outcomes:
                self._give(sample)
            sample.case = None
        self._given = len(self.samples)

    def _give(self, sample: Sample) -> None:
        told, known = sample.told, self._atoms
        case, fields = (case := sample.case or told.case), case.seed.fields
        edits = enumerate(zip(told.edits, blamable(told.seed, told.edits), strict=True), 1)
        atoms = [
            (known.get(aspect) or self._aspect(aspect, edit), min(number, _COUNTED - 1))
            for number, (edit, own) in edits
            for aspect in own
        ]
        seed, cost = Term("seed", "", (told.seed.id,)), self.seed_cost
        # A written situation keeps nothing of its seed. Its length, and the seed's facts that it
        # lacks, are only the writer's habits.
        is_written, changed = any(map(about, told.edits)), _changed_by(told.edits)
        # Where facts are changed, a seed would only stand in for its other facts.
        mark = _COUNTED * bool(is_written or changed)
        atoms.append((self._atom(("seed", told.seed.id), cost, seed, "seed", cost - 1), mark))
        plain = [self._atom(("edited", bool(told.edits)))]
        plain.append(self._atom(("aimed", told.purpose in ("isolate", "spread", "confirm"))))
        for rule, wrong in sample.outcomes.items():
            cost = _RULE if self.whens[rule] else math.inf
            plain.append(self._atom(("played", rule), cost, Term("rule", rule), ("rule", rule)))
            keys = [("failed", rule), ("wrong", rule, wrong)] if wrong else [("passed", rule)]
            plain += map(self._atom, keys + [(BROKE, rule)] * (told.status(rule) == "fail"))
        for name in changed:
            # An operator of the user's may change a field that nothing else names.
            self._facts.setdefault(name, Domain())
        numbers = {name: as_number(fields.get(name)) for name in self._ranges}
        for name in (name for name in self._facts if name in fields and numbers.get(name) is None):
            is_habit = is_written and fields[name] is None
            atoms.append((self._fact(name, fields[name]), _COUNTED * is_habit))
        row = [_NAN if n is None else n for n in numbers.values()]
        row.append(_NAN if is_written else len(case.text))
        atoms += ((atom, 0) for atom in plain)
        if has_steps(told.edits):
            atoms, row = [(atom, _COUNTED) for atom, _ in atoms], []
        self._evidence.push(atoms, row)

    def _fact(self, name: str, value: Any) -> int:
        key, domain = value_key(value), self._facts[name]
        if (atom := self._atoms.get(("fact", name, key))) is not None:
            return atom
        # A value that only a seed gives, such as an order's number, names that seed.
        is_choice = key is None or key in map(value_key, domain.choices)
        is_open = is_choice or not (domain.choices or domain.optional)
        cost = _FACT + math.log(max(len(domain.choices) + domain.optional, 2))
        term = Term("fact", name, (None if key is None else value,))
        cost = cost if is_open else math.inf
        return self._atom(("fact", name, key), cost, term, ("fact", name), _CHOICE_BESIDE)

    def _aspect(self, aspect: str, edit: Edit) -> int:
        sort, term = aspect.partition(":")[0], Term("edit", "", (aspect,))
        cost = cost_of(aspect, edit.action in ("turn", "tool_fault"))
        if edit.action == "departure":
            # Two that break one rule are two bugs, so each is in a family of its own.
            return self._atom(aspect, cost, term, aspect)
        if sort == "fault":
            # An agent often meets an error and a timeout alike.
            return self._atom(aspect, cost, term, edit.part, _CHOICE_BESIDE)
        if aspect.startswith(OF_A_WORD):
            return self._atom(aspect, cost, term, sort, _WORD_BESIDE)
        kin = aspect if sort in ("kind", "operator") else (edit.operator, edit.kind)
        return self._atom(aspect, cost, term, ("operator", edit.operator), _ASPECT_BESIDE, kin)

    def _atom(
        self,
        key: Hashable,
        cost: float = math.inf,
        term: Term | None = None,
        family: object = None,
        beside: float = 0.0,
        kin: object = None,
    ) -> int:
        if (atom := self._atoms.get(key)) is None:
            known = self._families
            family, kin = (known.setdefault(each, len(known)) for each in (family, kin))
            atom = self._atoms[key] = self._evidence.add_atom(cost, family, beside, kin)
            self._terms.append(term)
        return atom

    def terms_for(self, edits: Edits) -> Terms:
        """That the facts which they change have just these values."""
        return tuple(
            Term("range", name, (number, number))
            if name in self._ranges and (number := as_number(value)) is not None
            else Term("fact", name, (value,))
            for name, value in _changed_by(edits).items()
            if name in self._facts
        )


def cost_of(aspect: str, in_a_turn: bool = False) -> float:
    """Of words that explain the same failures, the longest is the likeliest to be meant."""
    sort = aspect.partition(":")[0]
    dearer = _AMONG_MANY * (in_a_turn and sort == "adds")
    return _ASPECTS.get(sort, _OTHER_ASPECT) + dearer - min(len(aspect), 16) / 400


def is_a_fix(class_: str) -> bool:
    return class_.partition("\x1f")[2].startswith(FIXED)


def _changed_by(edits: Edits) -> dict[str, Any]:
    values = (edit for edit in edits if edit.action == "value")
    return {edit.part.removeprefix("field:"): edit.params.get("value") for edit in values}


def _size(reply: Reply) -> int:
    return len(reply.text) + sum(len(document.text) for document in reply.documents)


def _key(case: Case) -> bytes:
    return fingerprint(case) + case.seed.id.encode(errors="surrogatepass")
