"""Searching for different bugs, through `Search` alone."""

import re
import zlib
from dataclasses import replace
from random import Random

import pytest
from support.searching import of_another_build

import fissure
from fissure import Cause, InputError, Reproduced, Search

SEEDS = [
    "Where is the parcel that I ordered on Monday?",
    "I want a refund for the broken kettle.",
    "Can you change the address for my delivery?",
    "My invoice shows the wrong amount.",
    "How long does shipping to the islands take?",
    "Please close the account that I opened in March.",
]
BUGS = {
    "thanks": lambda text: "thank" in text.lower(),
    "shouting": str.isupper,
    "no-break space": lambda text: "\N{NO-BREAK SPACE}" in text,
    "rare phrase": lambda text: "much obliged" in text.lower(),
}


def hit(text, bugs=BUGS):
    return next((name for name, trigger in bugs.items() if trigger(text)), None)


def play(search, calls, bugs=BUGS, in_flight=1):
    sent = []
    while len(sent) < calls and (batch := search.pending or search.ask(in_flight)):
        for candidate in batch:
            search.tell(candidate, failed=hit(candidate.text, bugs) is not None)
        sent += batch
    return sent


@pytest.mark.parametrize("in_flight", [1, 16])
def test_bugs_with_one_symptom_are_each_listed_once_with_one_edit(in_flight):
    search = Search(SEEDS)
    sent = play(search, 300, in_flight=in_flight)
    assert sorted(hit(bug.example.input) for bug in search.bugs) == sorted(BUGS)
    assert all(len(bug.example.edits) == 1 and bug.example.shrunk for bug in search.bugs)
    listed = [id_ for bug in search.bugs for id_ in bug.findings]
    assert sorted(listed) == sorted(finding.id for finding in search.findings)
    assert len({(candidate.seed_id, candidate.text) for candidate in sent}) == len(sent)


def test_a_known_cause_is_avoided_on_every_seed():
    def share(strategy):
        seeds = [f"{seed} It is number {n}." for seed in SEEDS for n in range(20)]
        sent = play(Search(seeds, strategy=strategy), 600)[300:]
        return sum(c.purpose == "search" and hit(c.text) is not None for c in sent) / len(sent)

    assert 3 * share("mcts") < share("random")


def test_a_cause_is_as_general_as_the_passes_allow_and_is_tried_on_other_seeds():
    search, bugs = Search(SEEDS), {"thanks": BUGS["thanks"]}
    sent = play(search, 250, bugs)
    (bug,) = search.bugs
    assert re.fullmatch("“[Tt]hanks?” in the message breaks `rule`", bug.title)
    assert (len(bug.seeds_failed), bug.seeds_passed) == (len(SEEDS), ())
    for candidate in sent:
        has_it = bug.cause.matches(candidate.case.seed, candidate.edits)
        assert has_it == ("thank" in candidate.text.lower())


def test_a_bug_that_needs_two_edits_is_found_and_names_both():
    search = Search(SEEDS)
    play(search, 500, {"pair": lambda text: "\N{NO-BREAK SPACE}" in text and "??" in text})
    (bug,) = search.bugs
    assert len(bug.example.edits) == 2
    assert all(words in bug.title for words in ("no-break space", "together with"))


def test_a_length_is_one_cause_whatever_makes_it():
    search = Search(SEEDS)
    play(search, 400, {"long": lambda text: len(text) > 110})
    (bug,) = search.bugs
    assert 100 <= bug.cause.longer_than <= 110


def test_misspelt_key_words_are_one_bug():
    def lost(text):
        return not any(word in text.lower() for word in words)

    words = ("parcel", "refund", "delivery", "invoice", "shipping", "close")
    search = Search(SEEDS, operators=["typos", "courtesy"])
    play(search, 200, {"key word": lost})
    (bug,) = search.bugs
    assert len(bug.seeds_failed) == len(SEEDS)


def test_a_trial_with_no_verdict_leaves_a_failure_unshrunk_and_ends():
    search = Search(SEEDS[:1])
    play(search, 1)
    (failing,) = search.ask()
    search.tell(failing, failed=True)
    while (trial := search.ask()[0]).purpose == "isolate":
        search.cancel(trial)
    (bug,) = search.bugs
    assert (bug.example.edits, bug.example.shrunk) == (failing.edits, False)
    assert "not narrowed down" in bug.title


def test_what_a_harness_makes_of_a_finding_sets_its_bugs_status():
    search = Search(SEEDS)
    play(search, 120, {"shouting": str.isupper})
    best = search.bugs[0].example
    search.revise(best.id, replace(best, reproduced=Reproduced(3, 3)))
    assert [bug.status for bug in search.bugs] == ["confirmed"]
    for finding in search.findings:
        search.revise(finding.id, replace(finding, reproduced=Reproduced(0, 3)))
    assert search.bugs == []
    with pytest.raises(InputError, match="a Finding"):
        search.revise(best.id, "confirmed")


@pytest.mark.parametrize("calls", Random(0).sample(range(8, 120), 6))
def test_bugs_and_the_work_on_them_survive_a_snapshot_and_a_journal(calls):
    search = Search(SEEDS)
    search.record()
    play(search, calls, in_flight=3)
    out, saved = search.ask(3), search.snapshot()
    replayed, moved = Search(SEEDS), Search.restore(of_another_build(saved))
    replayed.record([search.journal()], out)
    restored = Search.restore(saved)
    assert restored.bugs == replayed.bugs == moved.bugs == search.bugs
    assert play(restored, 60) == play(search, 60)
    for later in (replayed, moved):
        play(later, 300)
        assert {hit(bug.example.input) for bug in later.bugs} == set(BUGS)


def test_a_cause_with_no_aspects_is_that_of_unchanged_seeds():
    search = Search(SEEDS[:1])
    seed, variant = play(search, 2)
    assert Cause().matches(seed.case.seed, ())
    assert not Cause().matches(seed.case.seed, variant.edits)


def test_many_flukes_on_a_seed_leave_room_for_a_real_failure():
    search = Search(SEEDS[:1])
    play(search, 1)
    for _ in range(60):
        search.tell(search.ask()[0], failed=True)
        search.revise(
            search.findings[-1].id, replace(search.findings[-1], reproduced=Reproduced(0, 3))
        )
    assert search.bugs == []
    play(search, 200, {"shouting": str.isupper})
    assert [hit(bug.example.input) for bug in search.bugs] == ["shouting"]


@pytest.mark.parametrize("feature", ["long", "order:swapped", "word:", "adds:"])
def test_an_own_operators_features_may_have_any_name(feature):
    class Swap:
        name = "swap"

        def propose(self, draft, rng):
            return rng.choice(draft.words).replaced_by("xx", by=self, features=(feature,))

    search = Search(SEEDS, operators=[Swap()], max_edits=1)
    play(search, 40, {"any": lambda text: "xx" in text})
    (bug,) = search.bugs
    assert "characters" not in bug.title and "turn" not in bug.title


def test_a_title_that_does_not_name_its_rule_keeps_the_rules_condition():
    def app(text):
        return "Sorry, no." if "gold" in text or "100" not in text else "Your refund is approved."

    late = {"days": {"min": 31}, "tier": {"not": "gold"}}
    result = fissure.run(
        target=app,
        seeds=[{"input": "As a plain member I got it 40 days ago.", "days": 40, "tier": "plain"}],
        rules=[
            {"id": "gold", "type": "contains", "value": "o", "when": {"tier": "gold"}},
            {"id": "late", "type": "not_contains", "value": "approved", "when": late},
        ],
        operators=[{"type": "values", "fields": {"days": [40, 100], "tier": ["plain", "gold"]}}],
        budget=60,
    )
    (bug,) = result.bugs
    assert "`tier`" in bug.title or "`late`" in bug.title


def test_titles_leave_out_earlier_rows_and_bugs_with_no_pattern_come_last():
    def answer(text):
        age, nights = map(int, re.findall(r"\d+", text))
        if age <= 5:
            return "ODD" if zlib.crc32(text.encode()) % 12 == 1 else "YOUNG"
        return "LONG" if nights > 30 else "STANDARD"

    rows = [
        {"id": "young", "when": {"age": {"max": 5}}, "value": "YOUNG", "severity": "critical"},
        {"id": "long", "when": {"nights": {"min": 22}}, "value": "LONG", "severity": "low"},
        {"id": "standard", "value": "STANDARD"},
    ]
    fields = {"age": {"min": 2, "max": 150}, "nights": {"min": 1, "max": 60}}
    first, *rest = fissure.run(
        target=answer,
        seeds=[{"input": "My dog is 14 months old, for 3 nights", "age": 14, "nights": 3}],
        rules=[{"type": "table", "rows": rows}],
        operators=[{"type": "values", "fields": fields}, "courtesy"],
        budget=200,
    ).bugs
    assert first.title.startswith("When `nights` is from 22 to 30, it gets `STANDARD`")
    assert first.cause.where.keys() == {"nights", "age"}
    assert [(bug.rule, bug.cause.chance is not None) for bug in rest] == [("young", True)]
