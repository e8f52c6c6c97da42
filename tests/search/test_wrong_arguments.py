import math

import numpy as np
import pytest
from support.searching import SEEDS, STRATEGIES, Inserts, Rewrites, play, search_with

from fissure import InputError, Search, Verdict

WRONG_TELLS = [
    ({"score": math.nan}, "from 0 to 1, and this one is nan"),
    ({"score": math.inf, "failed": False}, "from 0 to 1"),
    ({"score": -0.01}, "from 0 to 1"),
    ({"score": 9, "failed": True}, "from 0 to 1, and this one is 9"),
    ({"score": "0.5"}, "from 0 to 1"),
    ({"failed": "no"}, "True or False"),
    ({}, "needs `failed`, `score` or `verdicts`"),
    ({"verdicts": [0.1, math.nan]}, "from 0 to 1"),
    ({"verdicts": [0.1, 1.5]}, "from 0 to 1"),
    ({"verdicts": [False]}, "one for each of 2 rules"),
    ({"verdicts": [False, "pass"]}, "a bool, a score or a Verdict"),
    ({"verdicts": {"polite": False, "rihgt": True}}, "names no rule"),
    ({"failed": True, "reply": 5}, "`reply`"),
]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_wrong_tell_says_why_and_changes_nothing(strategy):
    search = search_with("all", strategy)
    ended, *_, waiting = play(search, 5)
    before = search.snapshot()
    for arguments, message in WRONG_TELLS:
        with pytest.raises(InputError, match=message):
            search.tell(waiting, **arguments)
    stranger = Search([f"seed {n}" for n in range(20)]).ask(20)[waiting.id]
    for candidate, message in [
        (ended, "already been told or cancelled"),
        (ended.id, "already been told or cancelled"),
        (stranger, "did not come from this search"),
        (10**30, "did not come from this search"),
        (-1, "did not come from this search"),
    ]:
        with pytest.raises(InputError, match=message):
            search.tell(candidate, failed=True)
        with pytest.raises(InputError, match=message):
            search.cancel(candidate)
    assert search.snapshot() == before
    search.tell(waiting, failed=True)
    assert waiting not in search.pending


@pytest.mark.parametrize(
    ("result", "broken"),
    [
        ({"failed": True}, True),
        ({"failed": np.bool_(True), "score": np.float32(0.9)}, True),
        ({"failed": False, "score": 0.0}, False),
        ({"score": 0.69}, True),
        ({"score": 0.7}, False),
        ({"verdicts": [np.bool_(False)]}, True),
        ({"verdicts": {"strict": 0.6}}, True),
        ({"verdicts": [Verdict(0.9, signal=0.0)]}, False),
        ({"verdicts": [Verdict(0.0, "not_applicable")]}, False),
        ({"verdicts": [None]}, False),
    ],
)
def test_failed_decides_and_otherwise_the_threshold(result, broken):
    """`random` leaves a broken seed alone while another is unbroken."""
    rules = [{"id": "strict", "threshold": 0.7}]
    search = Search(SEEDS[:2], operators=[Inserts()], rules=rules, strategy="random")
    first, second = search.ask(2)
    search.tell(first, **result)
    search.tell(second, failed=False)
    assert {candidate.seed_id for candidate in search.ask(30)} == ({"2"} if broken else {"1", "2"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seeds": []}, "no seeds"),
        ({"seeds": "Where is my card?"}, "make a list"),
        ({"seeds": [{"id": 1, "input": "a"}, {"id": "1", "input": "b"}]}, "share the id"),
        ({"strategy": "mtcs"}, "Did you mean `mcts`"),
        ({"operators": ["typo"]}, "Did you mean `typos`"),
        ({"operators": [5]}, "an operator has a `name`"),
        ({"rules": ["a", "a"]}, "`a` is already used"),
        ({"max_edits": 0}, "`max_edits` runs from 1"),
    ],
)
def test_a_wrong_setting_says_what_to_do(arguments, message):
    with pytest.raises(InputError, match=message):
        Search(**{"seeds": SEEDS, **arguments})


def test_a_wrong_supply_leaves_its_request_open():
    search = Search(["pay me"], operators=[Rewrites()])
    search.tell(search.ask()[0], failed=False)
    search.ask()
    (request,) = search.requests()
    for wrong in ("please pay me", [None], None):
        with pytest.raises(InputError, match=r"not one text|operator `rewrites`"):
            search.supply(request, wrong)
    with pytest.raises(InputError, match="not one text"):
        search.offer("1", "please pay me")
    with pytest.raises(InputError, match="no seed `2`"):
        search.offer("2", ["please pay me"])
    assert not search.exhausted
    assert search.supply(request, ["please pay me"]) == 1
