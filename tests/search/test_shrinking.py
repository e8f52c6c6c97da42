from itertools import combinations
from random import Random

import pytest
from support.searching import SEEDS, play, search_with

from fissure import Candidate, Edit, Search, Seed, render

SEED = Seed.of("a b c d")
MARKS = tuple(Edit("marks", "mark", start=at, end=at, payload="*") for at in (0, 2, 4, 6))


def shrunk(edits, fails, search=None, candidate=None):
    """The smallest edits, and each trial's."""
    search = search or Search([SEED])
    shrink, trials = (
        search.shrink(candidate or Candidate(0, render(SEED, edits), edits, "rule")),
        [],
    )
    while trial := shrink.ask():
        assert trial.case == render(trial.case.seed, trial.edits)
        trials.append(trial.edits)
        shrink.tell(failed=fails(trial.edits))
    assert len(set(trials)) == len(trials), "a trial was paid for twice"
    return shrink.smallest.edits, trials


@pytest.mark.parametrize("size", range(1, 5))
def test_only_the_edits_that_a_failure_needs_are_left(size):
    for needed in combinations(MARKS, size):
        smallest, trials = shrunk(MARKS, set(needed).issubset)
        assert smallest == needed
        assert () not in trials


def test_no_one_edit_can_be_dropped_even_where_edits_undo_each_other():
    subsets = [subset for size in range(1, 4) for subset in combinations(MARKS, size)]
    for number in range(100):
        failing = {MARKS, *Random(number).sample(subsets, 7)}
        smallest, _ = shrunk(MARKS, failing.__contains__)
        assert smallest in failing
        assert failing.isdisjoint(combinations(smallest, len(smallest) - 1))


def test_an_edit_keeps_the_rewrite_or_turn_that_it_rests_on():
    search, resting = search_with("all", "random"), 0
    for candidate in play(search, 12)[len(SEEDS) :]:
        needed = candidate.edits[-1]
        smallest, _ = shrunk(candidate.edits, lambda e, n=needed: n in e, search, candidate)
        assert smallest == (*(e for e in candidate.edits if e.id == needed.base), needed)
        resting += needed.base is not None
    assert resting > 3


def test_a_sound_effect_is_weakened_while_it_still_fails():
    noise = Edit("noise", "hiss", action="audio", part="audio", strength=1.0)
    (left,), _ = shrunk(
        (noise, MARKS[0]), lambda edits: edits[0].strength > 0.3 and edits[0].kind == "hiss"
    )
    assert (left.kind, left.strength) == ("hiss", 0.5)


def test_shrinking_leaves_the_search_as_it_was():
    search = search_with("built in", "mcts")
    candidate, before = play(search, 3)[-1], search.snapshot()
    smallest, _ = shrunk(candidate.edits, lambda _: True, search, candidate)
    assert len(smallest) == 1
    assert search.snapshot() == before


@pytest.mark.parametrize("random_seed", range(3))
def test_a_finding_outlasts_dropping_an_edit_that_another_covers(random_seed):
    """The joined words are in lower case with or without the edit that made them so."""
    operators = [{"type": "casing", "kinds": ["lower"]}, {"type": "spacing", "kinds": ["join"]}]
    search = Search(["My card broke."], operators=[*operators, "courtesy"], random_seed=random_seed)
    for _ in range(60):
        for candidate in search.ask():
            search.tell(candidate, failed="mycard" in candidate.text)
    assert "mycard" in search.bugs[0].example.input
