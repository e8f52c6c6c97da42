import json
import os
import subprocess
import sys
import zlib
from contextlib import suppress
from pathlib import Path

import pytest
from support.searching import (
    MIXES,
    RULES,
    SEEDS,
    STRATEGIES,
    Inserts,
    of_another_build,
    play,
    said,
    search_with,
    tell,
)

from fissure import InputError, Rule, Search, render
from fissure.guards import MeaningGuard

TESTS = Path(__file__).parents[1]

GO_ON = """
import json, sys
from pathlib import Path
from fissure import Search
from support.searching import MIXES, play, said

results = {}
for path in Path(sys.argv[1]).iterdir():
    search = Search.restore(path.read_bytes(), operators=MIXES[path.stem]())
    asked = search.pending + play(search, 12)
    results[path.name] = [[c.id, c.rule, c.guided, said(c)] for c in asked]
print(json.dumps(results))
"""


@pytest.fixture
def saved():
    search = search_with("built in", "mcts")
    play(search, 3)
    return search.snapshot()


def test_a_new_process_goes_on_as_the_old_one_would(tmp_path):
    expected = {}
    for mix in MIXES:
        for strategy in STRATEGIES:
            search = search_with(mix, strategy, random_seed=7, unguided=0.1)
            play(search, 10)
            assert search.pending
            (tmp_path / f"{mix}.{strategy}").write_bytes(search.snapshot())
            asked = search.pending + play(search, 12)
            expected[f"{mix}.{strategy}"] = [[c.id, c.rule, c.guided, said(c)] for c in asked]
    for hash_seed in ("1", "2"):
        done = subprocess.run(
            [sys.executable, "-c", GO_ON, tmp_path],
            env={
                **os.environ,
                "PYTHONHASHSEED": hash_seed,
                "PYTHONPATH": os.pathsep.join(sys.path),
            },
            stdout=subprocess.PIPE,
            check=True,
        )
        found = json.loads(done.stdout)
        assert [name for name in expected if found[name] != expected[name]] == []


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_random_seed_decides_the_search_and_snapshots_do_not(strategy):
    def run(random_seed, saving=False):
        search, asked = search_with("built in", strategy, random_seed=random_seed), []
        for _ in range(5):
            asked += play(search, 1)
            search = Search.restore(search.snapshot()) if saving else search
        return asked

    assert run(1) == run(1, saving=True) != run(2)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_request_that_was_out_is_made_again(strategy):
    operators = MIXES["rewrites"]()[2:3]
    search = Search(["pay me"], operators=operators, strategy=strategy)
    search.tell(search.ask()[0], failed=False)
    assert search.ask() == []
    assert search.requests()
    search = Search.restore(search.snapshot(), operators=operators)
    assert not search.exhausted
    assert search.ask() == []
    (request,) = search.requests()
    search.supply(request, ["please pay me"])
    assert search.ask()[0].text == "please pay me"


def test_seeds_come_back_whole():
    seeds = [
        {"id": "a", "input": ["Hello", "Pay me"], "label": 3, "fields": {"id": "inner"}},
        {"id": "b", "input": "Sum it up", "documents": [{"id": "d", "text": "Hi", "page": 2}]},
        {"id": "c", "audio": b"RIFF\x00\xff"},
        {"id": "d", "audio": "call.wav"},
    ]
    search = Search(seeds)
    asked = search.ask(4)
    assert Search.restore(search.snapshot()).pending == asked


def test_a_snapshot_cut_short_or_changed_is_refused(saved):
    whole = Search.restore(saved).snapshot()
    for at in [*range(24), *range(24, len(saved), len(saved) // 60), len(saved) - 1]:
        with pytest.raises(InputError, match="snapshot"):
            Search.restore(saved[:at])
        with suppress(InputError):
            changed = Search.restore(saved[:at] + bytes([saved[at] ^ 0x10]) + saved[at + 1 :])
            # Some bits of a compressed stream can change and leave its content as it was.
            assert changed.snapshot() == whole


@pytest.mark.parametrize("other", [None, "text", b"", b"\x80\x04K\x01."])
def test_something_else_is_not_taken_for_a_snapshot(other):
    with pytest.raises(InputError, match="not the bytes of a"):
        Search.restore(other)


def test_a_later_version_asks_for_an_upgrade(saved):
    with pytest.raises(InputError, match=r"version 9\. Upgrade"):
        Search.restore(saved.replace(b"search\n\x03", b"search\n\x09", 1))


def test_code_must_be_passed_again():
    saved = search_with("turns", "mcts", guard=MeaningGuard()).snapshot()
    code = {"operators": MIXES["turns"](), "guard": MeaningGuard()}
    for wrong, message in [
        ({"operators": None}, "Pass `operators=` again: typos, inserts, turns"),
        ({"operators": ["typos"]}, "made with the operators typos, inserts, turns"),
        ({"guard": None}, "Pass `guard=` again"),
        ({"rules": ["other"]}, "made with the rules polite, right"),
    ]:
        with pytest.raises(InputError, match=message):
            Search.restore(saved, **{**code, **wrong})
    search = Search.restore(saved, rules=[Rule(name) for name in RULES], **code)
    assert [candidate.text for candidate in search.ask(3)] == list(SEEDS)


def test_operators_and_a_guard_that_are_plain_config_are_saved():
    values = {"type": "values", "fields": {"days": {"min": 1, "max": 90}}}
    search = Search(
        [{"input": "My kettle came 5 days ago. Can I return it?", "days": 5}],
        operators=[values, {"type": "typos", "kinds": ["swap"]}, "courtesy"],
        rules=RULES,
        guard={"protect": ["kettle"]},
    )
    play(search, 3)
    restored = Search.restore(Search.restore(search.snapshot()).snapshot())
    later = play(restored, 10)
    assert later == play(search, 10)
    assert all("kettle" in candidate.text for candidate in later)
    assert len({candidate.case.seed.fields["days"] for candidate in later}) > 5


def test_a_config_with_a_model_is_not_saved():
    model = {"type": "openai", "base_url": "http://127.0.0.1:1", "model": "m", "api_key": "sk-1a2b"}
    saved = Search(SEEDS, operators=[{"type": "paraphrase", "model": model}]).snapshot()
    assert b"sk-1a2b" not in zlib.decompress(saved[19:])
    with pytest.raises(InputError, match="Pass `operators=` again: paraphrase"):
        Search.restore(saved)


def test_a_config_that_holds_a_secret_is_not_saved(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "c81f4e7a90b2d6355e1a")
    saved = Search(SEEDS, guard={"protect": [key]}).snapshot()
    assert key.encode() not in zlib.decompress(saved[19:])
    with pytest.raises(InputError, match="Pass `guard=` again"):
        Search.restore(saved)


def test_a_snapshot_cannot_name_code():
    saved = Search(SEEDS, operators=[{"type": "typos", "kinds": ["swap"]}]).snapshot()
    body = zlib.decompress(saved[19:])
    assert b'["kinds",' in body
    changed = saved[:19] + zlib.compress(body.replace(b'["kinds",', b'["call" ,', 1))
    with pytest.raises(InputError, match="Pass `operators=` again: typos"):
        Search.restore(changed)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_another_builds_snapshot_keeps_the_facts(strategy):
    search = search_with("rewrites", strategy)
    asked = play(search, 10)
    search.retire("2", "right")
    restored = Search.restore(of_another_build(search.snapshot()), operators=MIXES["rewrites"]())
    assert restored.pending == search.pending != []
    later = play(restored, 10)
    assert len(later) >= 20
    assert [c.text for c in later if said(c) in map(said, asked)] == []
    assert [c.text for c in later if (c.seed_id, c.rule) == ("2", "right")] == []


def test_another_builds_snapshot_keeps_what_was_learned():
    def share_with_the_word(search, calls):
        hits = []
        while len(hits) < calls and (asked := search.ask()):
            hits.append("gold" in asked[0].text)
            search.tell(asked[0], 0.55 if hits[-1] else 0.99)
        return sum(hits) / len(hits)

    def new():
        seeds = [f"where is parcel number {n} that I ordered last week" for n in range(30)]
        return Search(seeds, operators=operators, max_edits=1)

    operators = [Inserts(words=("gold", *(f"um{'m' * n}" for n in range(11))))]
    share_with_the_word(taught := new(), 120)
    restored = Search.restore(of_another_build(taught.snapshot()), operators=operators)
    assert share_with_the_word(restored, 20) > 0.5  # one word in twelve, by chance


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_snapshot_still_opens(version):
    """`tests/fixtures/write_search_snapshot.py` wrote these files."""
    path = TESTS / "fixtures" / f"search-v{version}.snapshot"
    then = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    search = Search.restore(path.read_bytes())
    assert [[c.id, c.seed_id, c.rule, c.text] for c in search.pending] == then["pending"]
    for candidate in search.pending:
        assert render(candidate.case.seed, candidate.edits).text == candidate.text
        tell(search, candidate)
    later = play(search, 10)
    assert len(later) == 30
    assert later[0].id == len(then["asked"])
    assert {candidate.text for candidate in later}.isdisjoint(then["asked"])


def test_a_stored_snapshot_keeps_its_causes_rates_and_departures():
    path = TESTS / "fixtures" / "search-v3.snapshot"
    then = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    search = Search.restore(path.read_bytes())
    assert [[c.id, c.seed_id, c.rule, c.text] for c in search.pending] == then["pending"]
    for bug, held in zip(search.bugs, then["bugs"], strict=True):
        assert held.items() <= bug.summary().items()
    confirmed = {bug.rule: bug for bug in search.bugs if bug.status == "confirmed"}
    assert confirmed["late"].cause.where == {"days": {"min": 31, "max": 60}}
    assert [edit.action for edit in confirmed["identified"].example.edits] == ["departure"]
    later = play(search, 10)
    assert len(later) == 30
    assert {c.text for c in later if c.case.turns == 1}.isdisjoint(then["asked"])
