import re
from dataclasses import replace
from itertools import combinations

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cheap_edits import allowed_edits, draft_of, variants
from support.pages import blocks, run

from fissure import InputError, Operator, render
from fissure._plugins import find_plugin
from fissure.operators import (
    DEFAULT_OPERATORS,
    Casing,
    Courtesy,
    Fillers,
    Punctuation,
    Spacing,
    Typos,
    Wording,
)

ALL = [find_plugin("operators", name)() for name in DEFAULT_OPERATORS]
each_operator = pytest.mark.parametrize("operator", ALL, ids=DEFAULT_OPERATORS)
QUESTION = "I do not recognise the payment on my card, and it's still pending."


@each_operator
def test_the_same_generator_gives_the_same_edits(operator):
    edits = allowed_edits(operator, draft_of(QUESTION))
    assert isinstance(operator, Operator)
    assert len(edits) > 100
    assert edits == allowed_edits(operator, draft_of(QUESTION))
    assert all(edit.features and edit.operator == operator.name for edit in edits)
    assert QUESTION not in variants(operator, QUESTION)


@pytest.mark.parametrize(
    ("operator", "seed", "expected"),
    [
        (Typos(kinds=["swap"]), "my card", {"my crad"}),
        (Typos(kinds=["drop"]), "money", {"mney", "moey", "mony"}),
        (Typos(kinds=["double"]), "bank", {"baank", "bannk", "bankk"}),
        (Typos(kinds=["neighbour"]), "ammo", {"anmo", "ajmo", "amno", "amjo"}),
        (Casing(kinds=["upper"]), "I can't see ab12cd", {"I CAN'T SEE ab12cd"}),
        (Casing(kinds=["title"]), "it's at {{place}}", {"It's At {{place}}"}),
        (Casing(kinds=["no_shift"]), "Can I pay?", {"can I pay?", "Can i pay?"}),
        (Punctuation(kinds=["drop"]), "Help, my card?", {"Help my card?", "Help, my card"}),
        (Punctuation(kinds=["drop"]), "No, cancel it", set()),
        (Punctuation(kinds=["apostrophe"]), "we'll go, I can't", {"we'll go, I cant"}),
        (Punctuation(kinds=["hyphen"]), "a top-up", {"a top up"}),
        (Spacing(kinds=["join"]), "my card in to", {"mycard in to", "my cardin to"}),
        (Spacing(kinds=["smart_quotes"]), 'it\'s "ok"', {'it’s "ok"', "it's “ok”"}),
        (Wording(kinds=["contract"]), "I do not see where it is", {"I don't see where it is"}),
        (Wording(kinds=["expand"]), "It's been late. Why can't I pay?", set()),
        (Wording(kinds=["expand"]), "I won’t pay", {"I will not pay"}),
        (Wording(kinds=["text_speak"]), "Please go", {"Pls go"}),
        (Wording(kinds=["spelling"]), "check the colour", {"check the color"}),
    ],
)
def test_each_kind_makes_what_it_says(operator, seed, expected):
    assert variants(operator, seed) == expected


@pytest.mark.parametrize(
    "operator", [Courtesy(kinds=["greeting"]), Courtesy(kinds=["sign_off"]), Fillers()]
)
def test_added_phrases_vary_and_all_pass_the_guard(operator):
    edits = allowed_edits(operator, draft_of(QUESTION), draws=1000)
    assert len(edits) == 1000
    assert len({edit.features[0] for edit in edits}) >= 25


def test_a_case_has_room_for_one_greeting_and_one_sign_off():
    edits = allowed_edits(Courtesy(), draft_of(QUESTION))
    end = len(QUESTION)
    assert {(e.kind, e.start, e.end) for e in edits} == {("greeting", 0, 0), ("sign_off", end, end)}


def test_a_short_text_takes_one_typo_and_a_long_one_two():
    assert Typos().limit(draft_of("Where is my card?")) == 1
    assert Typos().limit(draft_of(QUESTION)) == 2


def test_operators_that_damage_a_word_name_the_same_cause():
    for operator in (Typos(), Spacing(kinds=["join"]), Wording()):
        causes = {edit.features[0] for edit in allowed_edits(operator, draft_of("my Account"))}
        assert causes == {"word:account"}


def test_added_phrases_match_a_text_in_capitals():
    assert all(text.isupper() for text in variants(Courtesy(), "WHERE IS MY CARD?"))


def test_casing_does_not_rewrite_a_rewrite():
    draft = replace(draft_of(QUESTION), base="a1")
    assert {edit.action for edit in allowed_edits(Casing(), draft)} == {"replace"}


def test_facts_survive_every_pair_of_edits():
    kept = ["$1,200.50", "ZX-4471", "3 March", "https://a.io/x?q=1", "{{name}}", "${HOME}", "`a b`"]
    draft = draft_of("I did not send {} to {} on {}, see {} or {} and {} with {}".format(*kept))
    edits = [edit for operator in ALL for edit in allowed_edits(operator, draft, draws=20)]
    spans = [edit for edit in edits if edit.action == "replace"]
    pairs = [(a, b) for a, b in combinations(spans, 2) if a.end <= b.start or b.end <= a.start]
    assert len(pairs) > 1000
    for chosen in [*pairs, *([edit] for edit in edits)]:
        text = render(draft.case.seed, chosen).text
        assert all(fact in text for fact in kept), text
        assert re.search(r"\bnot\b|n't\b", text, re.IGNORECASE), text


@pytest.mark.parametrize(
    "seed", ["...", "👩‍👩‍👧", "我的卡在哪里？", "أَيْنَ بِطَاقَتِي؟", "मेरा कार्ड कहाँ है"]
)
@pytest.mark.parametrize("operator", [Typos(), Casing(), Courtesy(), Fillers(), Wording()])
def test_operators_decline_where_they_do_not_apply(operator, seed):
    assert variants(operator, seed, draws=50) == set()


PIECES = ["card", "cafe\u0301", "it's", " ", " ", ".", "?", ",", "\r\n"]
PIECES += ["👩‍👩‍👧", "🇫🇷", "卡", "بِ", "İ", "ß"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "the", "I ", "1️⃣", "‼️", "\ud83d", "\0"]), min_size=1))
def test_no_edit_splits_a_grapheme(pieces):
    draft = draft_of("".join(pieces) + " my card")
    edges = {0} | {found.end() for found in regex.finditer(r"\X", draft.text)}
    for operator in ALL:
        for edit in allowed_edits(operator, draft, draws=20):
            assert {edit.start, edit.end} <= edges


def test_a_seed_of_20000_words_can_be_edited():
    draft = draft_of("I do not see the 25 payments that you sent. " * 2000)
    assert all(allowed_edits(operator, draft, draws=8) for operator in ALL)


@each_operator
def test_an_unknown_kind_is_refused(operator):
    with pytest.raises(InputError, match=f"Did you mean `{operator.kinds[0]}`"):
        type(operator)(kinds=[operator.kinds[0] + "s"])
    with pytest.raises(InputError, match="at least one"):
        type(operator)(kinds=[])


def test_the_operator_in_the_docs_works():
    names = run(*blocks("plugins.md", "python"))
    assert variants(names["Stutter"](), "my card 1234") == {"my my card 1234", "my card card 1234"}
