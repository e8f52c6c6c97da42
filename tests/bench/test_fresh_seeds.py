"""The measure of a router's causes, on a router whose one weakness is known."""

import pytest

from benches.fresh_seeds import FreshSeed, tried
from fissure import Cause

QUERIES = ["I have lost my card somewhere", "Where is the card that you sent", "My card is broken"]
FRESH = [FreshSeed({"id": text, "input": text, "label": "card"}) for text in QUERIES]


def predict(texts):
    return ["card" if "card" in text.lower() else "other" for text in texts]


@pytest.mark.parametrize(
    ("aspects", "seeds", "beats"),
    [
        (("how:typos.swap card",), 3, True),
        (("word:card", "kind:courtesy.greeting"), 3, True),
        (("kind:courtesy.greeting",), 3, False),
        (("word:broken",), 1, False),
        (("word:refund",), 0, False),
    ],
)
def test_only_a_true_cause_beats_random_edits_on_the_seeds_that_can_have_it(aspects, seeds, beats):
    found = tried(Cause((aspects,)), FRESH, predict)
    assert (found["seeds"], found["beats"], bool(found["pairs"])) == (seeds, beats, bool(seeds))
