"""Trying known causes on other seeds, to learn how general each is.

Up to 8% of the calls, and fewer in a short run, try a cause on other seeds, until ten have had it.
Each try takes one of the cause's guesses, by its odds, and the edit that has least else in common
with the known failures. So the same calls say how general the cause is and which guess is right.
"""

from __future__ import annotations

from collections.abc import Iterator

from fissure._core import Core
from fissure._search.failures import Failures
from fissure._search.space import Space
from fissure._types.causes import OF_A_WORD, Aspects, Cause
from fissure._types.findings import Finding

# The share of the calls that this may take, and the calls at which it has grown to half of that.
_SHARE, _RAMP = 0.08, 150
# The most seeds that are looked at for one guess.
_DRAWS = 30


class Spreading:
    def __init__(self, core: Core, space: Space, failures: Failures) -> None:
        self._core, self._space, self._failures, self.share = core, space, failures, _SHARE

    def due(self) -> Iterator[tuple[int, Aspects, Finding]]:
        """Pairs to try a guess on, with the guess and an example, while there are calls for it.

        The share starts small: a short run is better spent on finding bugs than on measuring them.
        """
        known, calls = self._failures.known, self._core.issued
        while known.to_spread and known.spread_calls < self.share * calls**2 / (calls + _RAMP):
            rule, guess, id_ = entry = known.to_spread.pop(0)
            if example := self._failures.findings.get(id_):
                for pair in self._untried(rule, guess):
                    if entry not in known.to_spread:
                        known.to_spread.append(entry)
                    yield pair, guess, example

    def _untried(self, rule: str, guess: Aspects) -> Iterator[int]:
        failures, space = self._failures, self._space
        drawn = failures.known.drawn.setdefault("\n".join((rule, *guess)), [])
        passed, cause = set(failures.evidence(rule).passes(guess)), Cause((guess,))
        named = (aspect for aspect in guess if aspect.startswith(OF_A_WORD))
        words = [aspect.partition(":")[2].rpartition(" ")[2] for aspect in named]
        for number in space.rng.sample(range(len(space.seeds)), min(len(space.seeds), _DRAWS)):
            seed = space.seeds[number]
            pair, text = space.pair(seed.id, rule), seed.text.casefold()
            if len(drawn) >= _DRAWS or number in drawn or seed.id in passed:
                continue
            if self._core.is_retired(pair) or not all(word in text for word in words):
                continue
            failed = (each.edits for each in failures.of_pair(pair) if not each.is_fluke)
            if not any(not edits or cause.matches(seed, edits) for edits in failed):
                drawn.append(number)
                yield pair
