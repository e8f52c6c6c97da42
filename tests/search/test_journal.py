"""`Search.record` and `journal`: how a harness survives a crash."""

import pytest
from support.searching import STRATEGIES, play, said, search_with

from fissure import InputError, Search


def recorded(strategy="mcts"):
    search, pieces, asked = search_with("rewrites", strategy), [], []
    search.record()
    for _ in range(10):
        asked += play(search, 1)
        pieces.append(search.journal())
    return search, pieces, asked


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_search_that_caught_up_repeats_no_case(strategy):
    first, pieces, asked = recorded(strategy)
    assert first.journal() == b""
    second = search_with("rewrites", strategy)
    second.record([b"", *pieces, b""], pending=first.pending)
    assert second.pending == first.pending != []
    later = play(second, 10)
    assert len(later) >= 20
    assert later[0].id == len(asked)
    assert [c.text for c in later if said(c) in map(said, asked)] == []


def test_a_variant_that_was_not_stored_is_cancelled():
    first, pieces, _ = recorded()
    second = search_with("rewrites", "mcts")
    second.record(pieces, pending=first.pending[:1])
    assert second.pending == first.pending[:1] != first.pending


def test_a_journal_is_refused_if_it_is_damaged_late_or_was_never_begun():
    first, pieces, _ = recorded()
    with pytest.raises(InputError, match="new search"):
        first.record()
    with pytest.raises(InputError, match="keeps no journal"):
        Search(["Hi"]).journal()
    for wrong in (pieces[1:], [*pieces[:-1], pieces[-1][:-1]], [b"\xff"]):
        with pytest.raises(InputError, match="journal is damaged"):
            search_with("rewrites", "mcts").record(wrong)


def test_a_journal_of_other_seeds_is_refused():
    seeds = ["Where is the card that I ordered?", "Can I borrow money for a house?"]
    first = Search(seeds)
    first.record()
    first.ask(2)
    with pytest.raises(InputError, match="other seeds"):
        Search(seeds[::-1]).record([first.journal()])
