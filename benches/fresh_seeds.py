"""Whether a cause holds on seeds that its run never saw, tried with no part of the search.

A *pair* is two cases of one fresh seed: one that has the cause, and one of as many random edits.
Both are drawn from what the default operators propose there, each operator as often as another.
A cause gets 200 pairs, over up to 50 of the seeds that can have it. It *beats* random edits if its
cases fail more often, by a one-sided sign test at 5%. A cause that no fresh seed can have, as when
it names a word of one query, has no pairs and is *untestable*.
"""

from functools import cache
from itertools import cycle, islice
from math import comb
from random import Random

from fissure import Cause, Draft, InputError, Rule, Seed, operators, render
from fissure.guards import MeaningGuard

PAIRS, SEEDS, LEVEL = 200, 50, 0.05
# Proposals drawn on each seed, seeds looked through for one cause, and tries for one case.
DRAWS, LOOKED_AT, TRIES = 1000, 300, 20
MOST_EDITS = 4
OPERATORS = [getattr(operators, name.capitalize())() for name in operators.DEFAULT_OPERATORS]
GUARD = MeaningGuard()


class FreshSeed:
    def __init__(self, row):
        self.seed, self.label = Seed.of(row), row["label"]
        self.proposals, self.having = cache(self._proposals), cache(self._having)

    def _proposals(self):
        case, rng = render(self.seed, ()), Random(self.seed.id)
        draft = Draft(case.text, case, Rule("any"), protected=GUARD.protected(case.text, case))
        drawn = [rng.choice(OPERATORS).propose(draft, rng) for _ in range(DRAWS)]
        allowed = {edit: edit for edit in set(drawn) if edit and GUARD.allows(edit, draft)}
        return [allowed[edit] for edit in drawn if edit in allowed]

    def _having(self, aspects):
        cause = Cause((aspects,))
        kept = {edit for edit in set(self.proposals()) if cause.matches(self.seed, (edit,))}
        return [edit for edit in self.proposals() if edit in kept]

    def may_have(self, cause):
        """A quick look for the seed's words that the cause names."""

        def has(aspect):
            sort, _, name = aspect.partition(":")
            return sort not in ("word", "case", "how") or name.split()[-1] in said

        said = self.seed.text.casefold()
        return not cause.any_of or any(all(map(has, aspects)) for aspects in cause.any_of)

    def _first_sound(self, attempts):
        """The text and length of the first list of edits that go together."""
        for edits in attempts:
            try:
                if edits and len({(e.start, e.end) for e in edits}) == len(edits):
                    return render(self.seed, edits).text, len(edits)
            except InputError:
                pass
        return None

    def _edits_for(self, cause, rng):
        if not cause.any_of:
            return rng.choices(self.proposals(), k=rng.randint(1, MOST_EDITS))
        edits = []
        # An edit for a narrow aspect may have the wider ones too.
        for having in sorted((self.having((each,)) for each in rng.choice(cause.any_of)), key=len):
            if having and not set(edits).intersection(having):
                edits.append(rng.choice(having))
        return edits

    def pair(self, cause, rng):
        """The two texts, or None."""
        drawn = (self._edits_for(cause, rng) for _ in range(TRIES))
        ours = self._first_sound(edits for edits in drawn if _has(cause, self.seed, edits))
        if ours is None:
            return None
        blind = self._first_sound(rng.choices(self.proposals(), k=ours[1]) for _ in range(TRIES))
        return blind and (ours[0], blind[0])


def _has(cause, seed, edits):
    try:
        return cause.matches(seed, edits)
    except InputError:
        return False


def tried(cause, fresh, predict):
    """How a cause fares on `fresh` seeds, where `predict` gives the label of each of some texts."""
    rng = Random(0)
    likely = islice((each for each in fresh if each.may_have(cause)), LOOKED_AT)
    able = list(islice((each for each in likely if each.pair(cause, rng)), SEEDS))
    drawn = ((each, each.pair(cause, rng)) for each in islice(cycle(able), PAIRS))
    wrong = [[said != each.label for said in predict(texts)] for each, texts in drawn if texts]
    wins, losses = wrong.count([True, False]), wrong.count([False, True])
    by_chance = sum(comb(wins + losses, n) for n in range(losses + 1)) / 2 ** (wins + losses)
    return {
        "seeds": len(able),
        "pairs": len(wrong),
        "failed": sum(ours for ours, _ in wrong),
        "random_failed": sum(blind for _, blind in wrong),
        "beats": by_chance <= LEVEL,
    }
