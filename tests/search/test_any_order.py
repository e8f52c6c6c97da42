"""What holds for every strategy, in any order of ask, tell, cancel and supply."""

from collections import Counter
from itertools import combinations
from random import Random

import pytest
from support.searching import (
    MIXES,
    RULES,
    SEEDS,
    STRATEGIES,
    Answers,
    Inserts,
    Rewrites,
    Turns,
    drain,
    said,
    search_with,
    tell,
)

from fissure import Search, render

every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


def shuffled_session(search, rng, steps):
    """Yields each candidate, with the seeds that had been ended before it was handed out."""
    held, requests, ended = {}, [], set()
    for _ in range(steps):
        step = rng.choice(["ask", "ask", "tell", "tell", "tell", "cancel", "supply", "mark"])
        if step == "ask":
            count = rng.randint(0, 4)
            batch = search.ask(count)
            assert len(batch) <= count
            for candidate in batch:
                held[candidate.id] = candidate
                yield candidate, set(ended)
            requests += search.requests()
        elif step == "supply" and requests:
            request = requests.pop(rng.randrange(len(requests)))
            search.supply(request, request.operator.answer(request) if rng.random() < 0.8 else [])
        elif step == "mark":
            search.reopen(str(rng.randint(1, len(SEEDS))), rng.choice(RULES))
        elif step in ("tell", "cancel") and held:
            candidate = held.pop(rng.choice(list(held)))
            ended.add(candidate.seed_id)
            if step == "cancel":
                search.cancel(candidate.id)
            elif rng.random() < 0.7:
                tell(search, candidate)
            else:
                search.tell(candidate.id, rng.choice([None, 0, 1, 0.3]), failed=rng.random() < 0.3)
        assert search.pending == list(held.values())
        assert len(search._engine.core.open_tickets()) == len(held)
        assert not (search.exhausted and (held or requests))


def assert_subsets_render(seed, edits):
    for size in range(len(edits) + 1):
        for subset in combinations(edits, size):
            bases = {None, *(edit.id for edit in subset)}
            if all(edit.base in bases for edit in subset):
                case = render(seed, subset)
                assert case.turns == 1 + sum(edit.action == "turn" for edit in subset)


@every_strategy
@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("number", range(2))
def test_candidates_are_new_sound_and_within_limits(strategy, mix, number):
    rng = Random(f"{strategy} {mix} {number}")
    max_edits, max_turns = rng.randint(1, 4), rng.randint(2, 3)
    search = search_with(
        mix,
        strategy,
        random_seed=number,
        max_edits=max_edits,
        max_turns=max_turns,
        unguided=0.2 * number,
    )
    seen, ids = [], set()
    for candidate, ended in shuffled_session(search, rng, 160):
        assert said(candidate) not in seen
        assert candidate.id not in ids
        if len(seen) < len(SEEDS):
            assert (candidate.edits, candidate.text) == ((), SEEDS[len(seen)])
        else:
            assert candidate.edits
            assert candidate.seed_id in ended
        seen.append(said(candidate))
        ids.add(candidate.id)
        assert candidate.rule in RULES
        assert candidate.case.turns <= max_turns
        assert sum(edit.action != "turn" for edit in candidate.edits) <= max_edits
        assert render(candidate.case.seed, candidate.edits) == candidate.case
        assert_subsets_render(candidate.case.seed, candidate.edits)
    assert len(seen) > 2 * len(SEEDS)


@every_strategy
def test_an_operator_keeps_to_its_own_limit(strategy):
    operators = [Inserts("once", ["so"], limit=1), Inserts("twice", ["um"], limit=lambda _: 2)]
    search = Search(SEEDS[1:2], operators=operators, strategy=strategy, max_edits=6)
    most = Counter()
    for _ in range(120):
        for candidate in search.ask():
            most |= Counter(edit.operator for edit in candidate.edits)
            search.tell(candidate, score=1 - 0.1 * len(candidate.edits))
    assert most == {"once": 1, "twice": 1 if strategy == "single" else 2}


@every_strategy
@pytest.mark.parametrize("failed", [False, True])
def test_a_small_space_is_swept_and_then_exhausted(strategy, failed):
    operator = Inserts(words=["so"], places=2)
    search = Search(["pay me", "call me"], operators=[operator], strategy=strategy)
    texts = [candidate.text for candidate in drain(search, failed=failed)]
    # A cause's fresh cases are drawn alike under every strategy.
    shapes = ["{} me", "so {} me", "{} so me", *["so {} so me"] * (strategy != "single" or failed)]
    assert sorted(texts) == sorted(s.format(verb) for s in shapes for verb in ("pay", "call"))
    assert search.ask(5) == []


@every_strategy
@pytest.mark.parametrize("operator", [Turns, Rewrites, Answers])
def test_a_small_space_of_turns_or_rewrites_ends(strategy, operator):
    search = Search(["pay me"], operators=[operator()], strategy=strategy, max_turns=3)
    cases = [tuple(said(candidate)) for candidate in drain(search, most=40)]
    assert len(set(cases)) == len(cases) >= 3


@every_strategy
def test_waiting_for_a_result_is_not_exhaustion(strategy):
    search = Search(["pay me"], operators=[Inserts(words=["so"], places=1)], strategy=strategy)
    for text in ("pay me", "so pay me"):
        (candidate,) = search.ask(10)
        assert candidate.text == text
        assert search.ask(10) == []
        assert not search.exhausted
        search.cancel(candidate)
    assert search.ask(10) == []
    assert search.exhausted


@every_strategy
def test_waiting_for_a_rewrite_is_not_exhaustion(strategy):
    search = Search(["pay me"], operators=[Rewrites()], strategy=strategy)
    search.tell(search.ask()[0], failed=False)
    assert search.ask(10) == []
    assert not search.exhausted
    (request,) = search.requests()
    assert search.supply(request, ["please pay me"]) == 1
    assert [candidate.text for candidate in search.ask(10)] == ["please pay me"]


@every_strategy
def test_an_offered_rewrite_revives_an_exhausted_search(strategy):
    search = Search(["pay me 5 pounds"], operators=[], strategy=strategy)
    drain(search)
    assert search.offer("1", ["send me 5 pounds", "send me 50 pounds"]) == 1
    assert [candidate.text for candidate in drain(search)] == ["send me 5 pounds"]


@every_strategy
def test_a_rewrite_made_for_one_rule_is_aimed_at_no_other(strategy):
    search = Search(["pay me"], operators=[Rewrites()], rules=RULES, strategy=strategy)
    aims = []
    for _ in range(12):
        for candidate in search.ask():
            aims += [(edit.aim, candidate.rule) for edit in candidate.edits]
            search.tell(candidate, verdicts=[True, True])
        for request in search.requests():
            texts = [f"{'so ' * (request.id + 1)}{word} pay me" for word in ("now", "please")]
            made = [request.draft.rewrite(t, by=request.operator, aim="right") for t in texts]
            search.supply(request, made)
    assert set(aims) == {("right", "right")}


@every_strategy
def test_a_retired_pair_gets_no_more_candidates(strategy):
    search = search_with("built in", strategy)
    for candidate in search.ask(3):
        tell(search, candidate)
    for rule in RULES:
        search.retire("1", rule)
    search.retire("2", "polite")
    pairs = {(candidate.seed_id, candidate.rule) for candidate in search.ask(40)}
    assert pairs == {("2", "right"), ("3", "polite"), ("3", "right")}
