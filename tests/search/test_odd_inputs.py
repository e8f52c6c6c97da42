"""Operators that misbehave, and seeds that no operator was written for."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import regex
from support.searching import STRATEGIES, Inserts, Rewrites, drain

import fissure
from fissure import Edit, Search

pytestmark = pytest.mark.parametrize("strategy", STRATEGIES)


def faults_of(search):
    return {name: each.fault for name, each in search.proposals.items() if each.fault}


def operator(propose, **more):
    return SimpleNamespace(name="odd", propose=propose, **more)


def spoilt(**fields):
    edit = Edit("odd", "odd", start=6, end=6, payload=" now")
    return operator(lambda draft, rng: replace(edit, **fields))


FAULTY = {
    "raises": (operator(lambda draft, rng: 1 / 0), "ZeroDivisionError"),
    "returns text": (operator(lambda draft, rng: "pay you"), "not an Edit"),
    "no payload": (spoilt(payload=None), "wrong type"),
    "float span": (spoilt(start=6.0), "wrong type"),
    "negative span": (spoilt(start=-1), "span -1:6"),
    "huge span": (spoilt(start=2**40), "span"),
    "numbers as features": (spoilt(features=(1,)), "wrong type"),
    "one text as features": (spoilt(features="word"), "`features`"),
    "prior of NaN": (spoilt(prior=math.nan), "finite"),
    "no such base": (spoilt(base="elsewhere"), "does not apply"),
    "no such turn": (spoilt(part="message:9"), "does not apply"),
    "no such document": (spoilt(action="move_document"), "does not apply"),
    "limit raises": (operator(spoilt().propose, limit=lambda draft: 1 / 0), "`limit`"),
}
IDLE = {
    "declines": operator(lambda draft, rng: None),
    "changes nothing": spoilt(payload=""),
    "past the end": spoilt(start=50, end=60),
    "backwards": spoilt(start=4, end=2),
    "unknown action": spoilt(action="shout"),
    "limit below zero": operator(spoilt().propose, limit=-1),
}


def texts_beside_a_sound_operator(odd, strategy):
    search = Search(["pay me"], operators=[odd, Inserts(words=["so"], places=1)], strategy=strategy)
    return [candidate.text for candidate in drain(search)], faults_of(search)


def test_a_faulty_operator_is_named_and_the_others_go_on(strategy):
    for name, (odd, reason) in FAULTY.items():
        texts, faults = texts_beside_a_sound_operator(odd, strategy)
        assert texts == ["pay me", "so pay me"], name
        assert reason in faults["odd"], name


def test_an_operator_with_nothing_to_offer_ends_the_search(strategy):
    for name, odd in IDLE.items():
        assert texts_beside_a_sound_operator(odd, strategy)[0] == ["pay me", "so pay me"], name


def test_an_operator_that_repeats_itself_is_paid_for_once(strategy):
    search = Search(["pay me"], operators=[spoilt()], strategy=strategy)
    assert [candidate.text for candidate in drain(search)] == ["pay me", "pay me now"]


def test_features_may_be_a_list(strategy):
    odd = operator(lambda draft, rng: draft.rewrite("do pay me", by=odd, features=["plea"]))
    search = Search(["pay me"], operators=[odd], strategy=strategy)
    assert [candidate.text for candidate in drain(search)] == ["pay me", "do pay me"]


def test_an_edit_that_ignores_its_base_is_not_put_on_a_rewrite(strategy):
    search = Search(["pay me"], operators=[spoilt()], strategy=strategy)
    search.offer("1", ["do pay me"])
    texts = {candidate.text for candidate in drain(search)}
    assert {"pay me", "pay me now"} <= texts <= {"pay me", "pay me now", "do pay me"}


def test_a_costly_operator_that_gives_nothing_is_soon_left_alone(strategy):
    barren, rounds = Rewrites(), []
    barren.answer = lambda request: rounds.append(request.round) or []
    search = Search(["pay me"], operators=[barren], strategy=strategy)
    assert len(drain(search)) == 1
    assert rounds == [0, 1]


def variants(seed, strategy, count):
    search = Search([seed], strategy=strategy)
    (unchanged,) = search.ask(count)
    assert unchanged.text == seed
    search.tell(unchanged, score=0.9)
    asked = search.ask(count)
    assert Search.restore(search.snapshot()).pending == asked
    assert faults_of(search) == {}
    return asked


def test_odd_seeds_get_variants_with_no_grapheme_split(strategy):
    family = "\N{MAN}\u200d\N{WOMAN}\u200d\N{GIRL}"
    for seed in [
        "...",
        family,
        "我的卡在哪里？",
        "أَيْنَ بطاقتي؟",
        "the cafe\u0301 bill is wrong",
        "where is my \ud83d card",
        "a NUL \x00 and an ESC \x1b[31m and \x1f too",
        'say {{input}} ${NAME} "now"\nC:\\data',
    ]:
        asked = variants(seed, strategy, 12)
        assert asked, ascii(seed)
        edges = {0, *(found.end() for found in regex.finditer(r"\X", seed))}
        for candidate in asked:
            assert fissure.render(candidate.case.seed, candidate.edits).text == candidate.text
            assert {at for e in candidate.edits for at in (e.start, e.end)} <= edges, ascii(seed)


def test_a_seed_of_20_000_words_is_searched(strategy):
    seed = " ".join(["Please tell me where my new card has gone today."] * 2000)
    asked = variants(seed, strategy, 3)
    assert len({seed, *(candidate.text for candidate in asked)}) == 4
