"""Built-in operators list their edits for `mcts`, and draw them for every other strategy."""

from dataclasses import replace
from random import Random

import pytest

from fissure import Case, Draft, Rule, Search
from fissure.guards import MeaningGuard
from fissure.operators import Casing, Courtesy, Fillers, Punctuation, Spacing, Typos, Wording


def candidates(search, count):
    asked = []
    while len(asked) < count and (batch := search.ask(1)):
        search.tell(batch[0], failed=False)
        asked += batch
    return asked


@pytest.mark.parametrize("text", ["Why isn't my card here, please?", "WHERE IS MY CARD"])
@pytest.mark.parametrize("kind", [Casing, Courtesy, Fillers, Punctuation, Spacing, Typos, Wording])
def test_the_search_makes_only_edits_that_the_operator_would_propose(kind, text):
    operator, rng = kind(), Random(0)
    draft = Draft(text, Case.of(text), Rule("rule"))
    proposed = {operator.propose(draft, rng) for _ in range(4000)} - {None}
    asked = candidates(Search([text], operators=[operator], max_edits=1), 150)
    made = {edit for candidate in asked for edit in candidate.edits}
    assert made <= proposed
    assert len(made) >= min(len(proposed), 100) // 2


def test_a_subclass_that_proposes_for_itself_is_obeyed():
    class Marked(Typos):
        def propose(self, draft, rng):
            edit = super().propose(draft, rng)
            return edit and replace(edit, kind="marked")

    asked = candidates(Search(["Where is my replacement card?"], operators=[Marked()]), 20)
    assert {edit.kind for candidate in asked for edit in candidate.edits} == {"marked"}


def test_every_part_of_a_long_text_is_reached_and_a_snapshot_keeps_its_place():
    words = [f"{a}{b}{c}ingle" for a in "bcdfgh" for b in "aeiou" for c in "klmnprst"]
    search = Search([" ".join(words)], operators=["typos"])
    asked = candidates(search, 5)
    restored = Search.restore(search.snapshot())
    later = candidates(search, 150)
    assert [c.text for c in candidates(restored, 150)] == [c.text for c in later]
    touched = {words.index(edit.original) for c in asked + later for edit in c.edits}
    assert {place // 40 for place in touched} == set(range(6))


def test_a_guard_that_refuses_most_operators_is_not_asked_about_all_their_edits():
    class OnlyCourtesy(MeaningGuard):
        asked = 0

        def allows(self, edit, draft):
            self.asked += 1
            return edit.operator == "courtesy"

    guard, text = OnlyCourtesy(), "Please tell me where my replacement card is. " * 20
    assert len(candidates(Search([text], guard=guard), 40)) == 40
    assert guard.asked < 1000


def test_two_operators_of_one_name_share_its_limit():
    operators = [Typos(kinds=["drop"]), Typos(kinds=["swap"])]
    asked = candidates(Search(["Where is my replacement card today?"], operators=operators), 20)
    assert max(len(candidate.edits) for candidate in asked) == 1
