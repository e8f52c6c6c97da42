import runpy

import pytest
from support.released import V1, names, stored

from fissure import Search

HARNESS = runpy.run_path(V1 / "harness.py")
described, drive, identity = (HARNESS[name] for name in ("described", "drive", "identity"))


@pytest.fixture(params=names("snapshots/*.snapshot"))
def name(request):
    return request.param


@pytest.fixture
def held(name):
    return stored(f"snapshots/{name}.json")


@pytest.fixture
def restore(name):
    def restored(saved=None):
        operators = HARNESS["costly_operators"]() if name == "costly" else None
        saved = saved or (V1 / f"snapshots/{name}.snapshot").read_bytes()
        return Search.restore(saved, operators=operators)

    return restored


def test_open_tickets_come_back_and_take_their_results(restore, held):
    search = restore()
    for each in (search, restore(search.snapshot())):
        assert [described(candidate) for candidate in each.pending] == held["pending"] != []
    for candidate in held["pending"]:
        search.tell(candidate["id"], 0.75)
    assert search.pending == []


def test_a_restored_search_repeats_no_case_and_leaves_retired_pairs_alone(restore, held):
    asked = drive(restore(), held["rules"], rounds=25)
    assert len(asked) >= 20
    assert [c.text for c in asked if identity(c) in held["offered"]] == []
    assert [c.text for c in asked if [c.seed_id, c.rule] in held["retired"]] == []
    assert min(c.id for c in asked) > max(candidate["id"] for candidate in held["pending"])


@pytest.mark.parametrize("name", ["costly"])
def test_supplied_rewrites_and_turns_are_kept(restore, held):
    search, edits = restore(), []
    for _ in range(50):
        for candidate in search.pending:
            search.tell(candidate, 0.75)
        edits += (edit for candidate in search.ask(4) for edit in candidate.edits)
    kept = {(edit.operator, edit.action) for edit in edits}
    assert kept >= {("paraphrase", "rewrite"), ("conversation", "turn")}
