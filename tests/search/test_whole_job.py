"""A harness gets from `Search(repeats=3)` what `fissure.run` gets."""

import datetime
import pickle
from decimal import Decimal
from itertools import count
from random import Random

import anyio
import pytest

import fissure
from fissure._cli.benchmarks.planted import APPS, POLICY_APPS
from fissure.guards import MeaningGuard
from fissure.operators import Typos
from fissure.rules import score

pytestmark = pytest.mark.anyio
CARD = ["Where is the card that I ordered last week?", "Has my new card been sent yet?"]


def play(search, answer, calls, batch=1):
    sent = []
    while len(sent) < calls and (candidates := search.ask(min(batch, calls - len(sent)))):
        for candidate in candidates:
            reply = answer(candidate.text)
            search.tell(candidate, failed=reply != "ok", reply=reply)
        sent += candidates
    return sent


def route(text):
    return "ok" if "card" in text.lower() else "other"


async def harness(job, calls, repeat):
    search = fissure.Search(
        job.seeds, operators=job.operators, rules=job.rules, repeats=3, random_seed=repeat
    )
    for _ in range(calls):
        for candidate in search.ask():
            reply = await job.target.send(candidate.case)
            verdicts = await score(search.rules, candidate.case, reply)
            search.tell(candidate, verdicts=verdicts, reply=reply)
    return search


@pytest.mark.parametrize("name", ["bank", "clinic", "travel", "returns"])
async def test_a_harness_confirms_about_as_many_planted_bugs_as_a_run(name, tmp_path):
    app = (APPS | POLICY_APPS)[name]
    task, ours, theirs = app.task(), 0, 0
    for repeat in range(2):
        search = await harness(app.job(repeat), task.usual_budget, repeat)
        saved = fissure.save_run(search, tmp_path / f"{repeat}.fissure")
        assert (saved.bugs, saved.calls["target"]) == (search.bugs, task.usual_budget)
        ours += len(app.confirmed(saved))
        theirs += len(await anyio.to_thread.run_sync(task.run, "mcts", task.usual_budget, repeat))
    assert ours >= 0.8 * theirs > 0


def test_without_repeats_no_case_comes_twice_and_fresh_cases_still_confirm():
    search = fissure.Search(CARD)
    sent = play(search, route, 150, batch=4)
    assert len({(each.seed_id, each.text) for each in sent}) == 150
    assert [(bug.status, bug.example.reproduced.tried) for bug in search.bugs] == [("confirmed", 0)]


def test_an_app_that_fails_at_random_gets_no_confirmed_bug_from_a_variant():
    noise = Random(1)
    search = fissure.Search(CARD, repeats=3)
    play(search, lambda _: "oops" if noise.random() < 0.05 else "ok", 400)
    assert not [bug for bug in search.bugs if bug.status == "confirmed" and bug.example.edits]


def test_a_fresh_case_or_a_repeat_that_gets_no_result_confirms_nothing():
    search = fissure.Search(CARD, repeats=3)
    for _ in range(150):
        for candidate in search.ask():
            if candidate.purpose in ("spread", "confirm"):
                search.cancel(candidate)
            else:
                search.tell(candidate, failed=route(candidate.text) != "ok")
    assert {bug.status for bug in search.bugs} == {"unchecked"}


@pytest.mark.parametrize("stop", range(5, 120, 12))
def test_a_restored_search_goes_on_exactly_with_its_confirmations(stop):
    first = fissure.Search(CARD, repeats=3)
    play(first, route, stop, batch=3)
    first.ask(3)
    second = fissure.Search.restore(first.snapshot())
    assert second.pending == first.pending
    ends = []
    for search in (first, second):
        for candidate in search.pending:
            search.tell(
                candidate, failed=route(candidate.text) != "ok", reply=route(candidate.text)
            )
        ends.append((play(search, route, 120, batch=3), search.bugs, search.coverage))
    assert ends[0] == ends[1]
    assert "confirmed" in {bug.status for bug in second.bugs}


def test_fields_keep_their_types_in_a_snapshot():
    fields = {
        "on": datetime.date(2026, 2, 3),
        "at": datetime.datetime(2026, 2, 3, 4, 5, tzinfo=datetime.UTC),
        "order": {"prices": [Decimal("1.10")]},
        "text": "2026-02-03",
    }
    search = fissure.Search([{"input": CARD[0], "fields": fields}])
    [candidate] = fissure.Search.restore(search.snapshot()).ask()
    assert repr(dict(candidate.case.seed.fields)) == repr(fields)


def test_other_options_are_refused_on_restore():
    saved = fissure.Search(CARD, operators=[Typos(kinds=["swap"])]).snapshot()
    assert fissure.Search.restore(saved, operators=[Typos(kinds=["swap"])]).ask()
    with pytest.raises(fissure.InputError, match="other options for the operator `typos`"):
        fissure.Search.restore(saved, operators=[Typos()])
    with pytest.raises(fissure.InputError, match="other options for the guard"):
        guard = MeaningGuard(protect=["card"])
        fissure.Search.restore(saved, operators=[Typos(kinds=["swap"])], guard=guard)


def test_pickling_names_the_snapshot():
    with pytest.raises(TypeError, match=r"search\.snapshot\(\)"):
        pickle.dumps(fissure.Search(CARD))


async def test_consistent_compares_with_the_seeds_told_reply_or_is_unscored():
    async def status(told, reply):
        search = fissure.Search(CARD[:1], rules=[{"id": "same", "type": "consistent"}])
        search.tell(search.ask()[0], failed=False, reply=told)
        return (await score(search.rules, search.ask()[0].case, reply))["same"].status

    assert await status("yes", {"text": "no"}) == "fail"
    assert await status("yes", {"text": "yes"}) == "pass"
    assert await status(None, "no") == "unscored"


def test_a_bool_as_a_score_warns_and_a_trial_without_a_result_drops_no_edit():
    search = fissure.Search(CARD, strategy="random")
    with pytest.warns(RuntimeWarning, match="`failed=`"):
        search.tell(search.ask()[0], True)
    long = next(each for each in play(search, route, 50) if len(each.edits) > 1)
    shrink = search.shrink(long)
    while shrink.ask():
        shrink.tell(failed=None)
    assert shrink.smallest.edits == long.edits


def test_what_ask_made_before_a_guard_raised_is_handed_out_next_time():
    times = count()

    class Once(MeaningGuard):
        def allows(self, *arguments):
            if next(times) == 5:
                raise OSError("once")
            return super().allows(*arguments)

    search = fissure.Search(CARD, guard=Once())
    sent = play(search, route, 2, batch=2)
    with pytest.raises(Exception, match="once"):
        while True:
            sent += play(search, route, 8, batch=8)
    assert search.pending == []
    sent += play(search, route, 16, batch=8)
    assert [each.id for each in sent] == list(range(len(sent)))


def test_an_operator_that_always_raises_is_a_warning():
    class Broken:
        name = "broken"

        def propose(self, draft, rng):
            raise KeyError("mine")

    with pytest.warns(RuntimeWarning, match="`broken`.*mine"):
        play(fissure.Search(CARD, operators=[Broken()]), route, 10)


def test_a_saved_run_is_never_green_for_what_was_not_tested(tmp_path):
    search = fissure.Search(CARD, rules=["told", "never"])
    assert fissure.save_run(search, tmp_path / "empty.fissure").exit_status == 3
    with pytest.raises(fissure.InputError, match=r"empty\.fissure"):
        fissure.save_run(search, tmp_path / "empty.fissure")
    for _ in range(30):
        search.cancel(search.ask()[0])
    assert fissure.save_run(search, tmp_path / "empty.fissure", overwrite=True).exit_status == 3
    search = fissure.Search(CARD)
    play(search, lambda _: "ok", 30)
    assert fissure.save_run(search, tmp_path / "sound.fissure").exit_status == 0


def test_a_harness_that_works_in_rounds_gets_a_bugs_repeats_together():
    search = fissure.Search(CARD[:1], operators=["typos"], repeats=3)
    rounds = []
    while len(rounds) < 8 and (batch := search.ask(8)):
        rounds.append([each.text for each in batch if each.purpose == "confirm"])
        for each in batch:
            search.tell(each, failed=route(each.text) != "ok")
    first = next(filter(None, rounds))
    assert first.count(first[0]) == 3


def test_no_edit_is_blamed_until_the_seed_is_known_to_keep_the_rule():
    search = fissure.Search(CARD, rules=["routed", "short"], repeats=3)
    for _ in range(120):
        for candidate in search.ask():
            search.tell(candidate, failed=candidate.rule == "short")
    assert [bug.example.edits for bug in search.bugs if bug.status == "confirmed"] == [()]


def test_a_journal_keeps_the_results_and_the_seeds_replies(tmp_path):
    first, second = (fissure.Search(CARD, repeats=3) for _ in range(2))
    first.record()
    second.record([play(first, route, 1) and first.journal() for _ in range(60)])
    saved = [fissure.save_run(s, tmp_path / f"{id(s)}.fissure") for s in (first, second)]
    assert saved[0].outcomes == saved[1].outcomes and saved[0].bugs == saved[1].bugs != []
    assert second.ask()[0].case.baselines[0].text == "ok"


def test_cancelled_variants_are_not_tested_ones(tmp_path):
    search = fissure.Search([f"Where is card {number}?" for number in range(60)])
    play(search, route, 60)
    search.cancel(search.ask(2)[0])
    saved = fissure.save_run(search, tmp_path / "run.fissure")
    assert saved.exit_status == 3 and "never told: 1" in " ".join(saved.warnings)


def test_confirming_by_comparison_needs_its_rules_again():
    rules = [{"type": "consistent"}]
    saved = fissure.Search(CARD, rules=rules, repeats=3).snapshot()
    with pytest.raises(fissure.InputError, match="`rules=`"):
        fissure.Search.restore(saved)
    assert fissure.Search.restore(saved, rules=rules).ask()
