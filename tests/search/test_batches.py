"""`Search.tell_many`: the same as `tell`, from arrays."""

import numpy as np
import pytest
from support.searching import SEEDS, STRATEGIES, said, search_with

from fissure import InputError, Search


def asked_when_told_by(tell, strategy):
    search, rng, asked = search_with("built in", strategy), np.random.default_rng(0), []
    for _ in range(12):
        batch = search.ask(6)
        scores = rng.uniform(0.45, 1, (len(batch), 2))
        scores[rng.random(scores.shape) < 0.1] = np.nan
        tell(search, batch, scores)
        asked += [(candidate.rule, said(candidate)) for candidate in batch]
    return asked


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_batch_teaches_what_its_results_teach_one_by_one(strategy):
    def singly(search, batch, scores):
        for candidate, row in zip(batch, scores, strict=True):
            search.tell(candidate, verdicts=[None if np.isnan(s) else s for s in row])

    def by_id(search, batch, scores):
        search.tell_many(np.array([candidate.id for candidate in batch]), scores)

    def otherwise(search, batch, scores):
        search.tell_many(batch, 1 - scores)

    expected = asked_when_told_by(singly, strategy)
    assert asked_when_told_by(Search.tell_many, strategy) == expected
    assert asked_when_told_by(by_id, strategy) == expected
    if strategy == "mcts":
        assert asked_when_told_by(otherwise, strategy) != expected


@pytest.mark.parametrize("graded", [True, False])
def test_one_value_for_each_candidate_is_for_its_own_rule(graded):
    def singly(search, batch, scores):
        for candidate, (score, other) in zip(batch, np.nan_to_num(scores, nan=1), strict=True):
            search.tell(candidate, score if graded else None, failed=bool(other < 0.5))

    def at_once(search, batch, scores):
        score, other = np.nan_to_num(scores, nan=1).T
        search.tell_many(batch, score if graded else None, failed=other < 0.5)

    assert asked_when_told_by(at_once, "mcts") == asked_when_told_by(singly, "mcts")


@pytest.mark.parametrize(
    ("ids", "arguments"),
    [
        ([0, 1, 2], {}),
        ([0, 1, 2], {"scores": [0.5, 0.5]}),
        ([0, 1, 2], {"scores": [0.5, 0.5, 1.5]}),
        ([0, 1, 2], {"scores": [0.5, 0.5, np.inf]}),
        ([0, 1, 2], {"scores": ["a", "b", "c"]}),
        ([0, 1, 2], {"scores": [[0.5], [0.5, 0.5], [0.5]]}),
        ([0, 1, 2], {"failed": [0, 1, 2]}),
        ([0, 1, 2], {"scores": [1, 1, 1], "failed": [[True], [True], [True]]}),
        ([0, 1, 1], {"failed": [True, True, True]}),
        ([0, 1, 99], {"failed": [True, True, True]}),
    ],
)
def test_a_wrong_batch_ends_none_of_its_candidates(ids, arguments):
    search = Search(SEEDS)
    batch = search.ask(3)
    before = search.snapshot()
    with pytest.raises(InputError):
        search.tell_many(ids, **arguments)
    assert search.snapshot() == before
    search.tell_many([], [])
    search.tell_many(batch, failed=[False] * 3)
    assert search.pending == []


def test_a_batch_compares_two_versions_as_its_results_do_one_by_one():
    def compared(tell):
        search = Search(SEEDS, operators=["typos", "courtesy"], against=True)
        for _ in range(40):
            batch = search.ask(4)
            tell(search, batch, ["thank" in each.text.lower() for each in batch])
        return search.comparison, [bug.title for bug in search.bugs]

    def singly(search, batch, fails):
        for candidate, failed in zip(batch, fails, strict=True):
            search.tell(candidate, failed=failed, old={"score": 0.9})

    def at_once(search, batch, fails):
        with pytest.raises(InputError, match=r"tell_many\(candidates, …, old="):
            search.tell_many(batch, failed=fails)
        with pytest.raises(InputError, match="`old` is a dict with some of failed, scores"):
            search.tell_many(batch, failed=fails, old={"score": 0.9})
        search.tell_many(batch, failed=fails, old={"scores": np.full(len(batch), 0.9)})

    changes, titles = compared(at_once)
    assert (changes, titles) == compared(singly)
    assert changes["rule"].old == 0 < changes["rule"].new
    assert "thank" in titles[0].lower()
    with pytest.raises(InputError, match="against=True"):
        Search(SEEDS).tell_many([], failed=[], old={"failed": []})
