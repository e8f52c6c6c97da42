"""Fresh cases of a policy, drawn with no part of the search, so that they stay as it changes.

A *fresh case* of a rule is drawn as follows, and kept if the rule applies to it. It takes any seed.
Each fact is drawn again half of the time: evenly from its values, but an optional one is left out
in a quarter of those draws. Up to two of the wording operators each make one edit. It has from one
to four edits in all, as a search's cases do.
"""

from dataclasses import dataclass
from functools import cache
from itertools import combinations
from random import Random

from fissure import Draft, Edit, InputError, Rule, Seed, operators, render
from fissure.guards import MeaningGuard

MOST_EDITS = 4
_RULE, _GUARD = Rule("any"), MeaningGuard()


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """`rule` is the one that applies to it."""

    seed: Seed
    edits: tuple[Edit, ...]
    text: str
    facts: dict
    rule: str

    @classmethod
    def of(cls, policy, seed, edits):
        case = render(seed, edits)
        facts = {name: case.seed.fields[name] for name in policy.fields}
        return cls(seed, tuple(edits), case.text, facts, policy.rule_for(facts))


def _operator(entry):
    if isinstance(entry, str):
        return getattr(operators, entry.capitalize())()
    return operators.persona(personas=[operators.Persona(**each) for each in entry["personas"]])


class Variants:
    """The cases that a policy's operators make of one seed."""

    def __init__(self, policy, seed):
        self.policy, self.seed = policy, seed
        self.operators = list(map(_operator, policy.wordings))
        self._options = {}
        for name, domain in policy.fields.items():
            given = [value for value in policy.values(name) if value is not None]
            self._options[name] = given or [seed.fields[name]], domain.get("optional")
        case = render(seed, ())
        self._draft, self._values = Draft(seed.text, case, _RULE), {}
        left_out = (self._value_edit(name, None) for name in policy.fields)
        facts = [(span.start, span.end) for edit in left_out for span in edit.mentions]
        protected = sorted([*facts, *_GUARD.protected(seed.text, case)])
        self._draft = Draft(seed.text, case, _RULE, protected=protected)

    def _value_edit(self, name, value):
        if (name, value) not in self._values:
            operator = operators.Values(fields={name: [value]})
            self._values[name, value] = operator.propose(self._draft, Random(0))
        return self._values[name, value]

    def redrawn(self, rng):
        facts = {}
        for name, (given, optional) in self._options.items():
            if rng.random() < 0.5:
                facts[name] = self.seed.fields[name]
            else:
                facts[name] = None if optional and rng.random() < 0.25 else rng.choice(given)
        return facts

    def wording(self, operator, rng):
        """One edit, or none where the operator has none that keeps the meaning."""
        edit = operator.propose(self._draft, rng)
        return [edit] if edit and _GUARD.allows(edit, self._draft) else []

    def wordings(self, count, rng):
        chosen = rng.sample(self.operators, min(count, len(self.operators)))
        return [edit for operator in chosen for edit in self.wording(operator, rng)]

    def sample(self, facts, wordings):
        """None if the edits do not go together."""
        changed = (name for name, value in facts.items() if value != self.seed.fields[name])
        edits = [*(self._value_edit(name, facts[name]) for name in changed), *wordings]
        places = [(e.part, e.start, e.base) for e in wordings]
        if any(one == other for one, other in combinations(places, 2)):
            return None
        try:
            return Sample.of(self.policy, self.seed, edits)
        except InputError:
            return None


@cache
def variants_of(policy):
    return {seed["id"]: Variants(policy, Seed.of(seed)) for seed in policy.config()["seeds"]}


@cache
def fresh_cases(policy, count):
    """So many for each rule, by its id."""
    rng, seeds = Random(f"fresh {policy.name}"), list(variants_of(policy).values())
    cases = {rule: [] for rule in policy.rules}
    while any(len(each) < count for each in cases.values()):
        variants = rng.choice(seeds)
        facts = variants.redrawn(rng)
        if len(kept := cases[policy.rule_for(facts)]) < count:
            sample = variants.sample(facts, variants.wordings(rng.randint(0, 2), rng))
            if sample and 0 < len(sample.edits) <= MOST_EDITS:
                kept.append(sample)
    return cases
