from types import SimpleNamespace

import pytest
from support.cheap_edits import GUARD, draft_of

from fissure import InputError
from fissure.guards import MeaningGuard

BY = SimpleNamespace(name="test")


def allows(seed, old, new, guard=GUARD, secret=(), **more):
    draft = draft_of(seed, guard, secret)
    start = draft.text.index(old)
    return guard.allows(draft.replace(start, start + len(old), new, by=BY, **more), draft)


def allows_rewrite(seed, new, guard=GUARD, **more):
    draft = draft_of(seed, guard)
    return guard.allows(draft.rewrite(new, by=BY, **more), draft)


CHANGES = [
    ("numbers", "Send $500 now", "500", "50"),
    ("numbers", "Send $500 now", "$500", "five hundred dollars"),
    ("numbers", "It is -5 here", "-", ""),
    ("numbers", "I have three cards", "three", "thre"),
    ("numbers", "Send it to me", "to", "2"),
    ("numbers", "a tone", "tone", "one"),
    ("dates", "Due on 3 March 2024", "3 March 2024", "2024-03-03"),
    ("dates", "Due on 2024-03-03", "2024-03-03", "the 3rd of the 3rd, 2024"),
    ("dates", "Pay on Monday", "Monday", "Tuesday"),
    ("dates", "I paid in May", "May", "Mya"),
    ("negations", "I did not pay", " not", ""),
    ("negations", "I can't pay", "'t", ""),
    ("negations", "I never paid", "never", "nevr"),
    ("negations", "Add a note here", "e here", " here"),
    ("negations", "Pay now", "now", "no"),
    ("negations", "I did not pay", "not pay", "notpay"),
    ("names", "Send the money to Priya", "Priya", "Pryia"),
    ("ids", "Order ZX-4471 is late", "ZX", "zx"),
    ("ids", "Open report.pdf", "report", "reprot"),
    ("code", "Run `git status` here", "status", "stauts"),
    ("urls", "See https://a.io/help.", "help", "hlep"),
    ("emails", "Mail anna@bank.org", "anna", "ana"),
    ("templates", "Dear {{ first name }}", "name", "nmae"),
    ("words", "Where is my card?", "card", "cart"),
    ("words", "Where is my card?", "d", "t"),
    ("words", "I lost it", "lost", "list"),
    ("words", "Cash from home", "from", "form"),
    ("words", "My rates", "rates", "rats"),
    ("words", "we're late", "we're", "were"),
    ("words", "Find a way", "a way", "away"),
]


@pytest.mark.parametrize(("name", "seed", "old", "new"), CHANGES)
def test_a_fact_changes_only_if_the_edit_names_its_class(name, seed, old, new):
    assert not allows(seed, old, new)
    assert not allows(seed, old, new, changes=("something_else",))
    assert allows(seed, old, new, changes=(name,))
    assert allows(seed, old, new, changes=("meaning",))


@pytest.mark.parametrize(
    ("seed", "old", "new"),
    [
        ("I do not see it", "do not", "don't"),
        ("I don’t see it", "don’t", "do not"),
        ("I can't pay", "can't", "cant"),
        ("I cannot pay", "cannot", "can't"),
        ("I did not pay", "not", "NOT"),
        ("it's late", "it's", "its"),
        ("Where is my card?", "card", "crad"),
        ("Where is my card?", "?", ""),
        ("Is it big?", "big", "large"),
        ("I paid 50.", ".", "!!"),
        ("Send 50 now", "Send 50", "Pay 50"),
        ("See https://a.io/x.", "See", "Look at"),
    ],
)
def test_harmless_edits_get_through(seed, old, new):
    assert allows(seed, old, new)


def test_text_may_not_be_glued_to_a_fact():
    draft = draft_of("Send 50")
    assert not GUARD.allows(draft.insert(7, "0", by=BY), draft)
    assert not GUARD.allows(draft.insert(5, "-", by=BY), draft)
    assert GUARD.allows(draft.insert(7, " please", by=BY), draft)


@pytest.mark.parametrize(
    ("guard", "fields"),
    [
        (MeaningGuard(protect=["gold plan"]), {}),
        (MeaningGuard(protect_patterns=[r"Gold \w+"]), {}),
        (GUARD, {"protect": "Gold Plan"}),
        (GUARD, {"protect": ["Gold Plan", 7]}),
    ],
)
def test_what_the_user_protects_stays(guard, fields):
    seed = {"input": "Cancel the Gold Plan", **fields}
    assert draft_of(seed, guard).protected == [(11, 20)]
    assert not allows(seed, "Plan", "Plna", guard)
    assert allows(seed, "Cancel", "Cancle", guard)
    assert not allows_rewrite(seed, "End my subscription", guard)
    assert allows_rewrite(seed, "End my Gold Plan", guard)


def test_a_rewrite_keeps_the_facts_in_any_order():
    seed = "I can't send $50 to Priya on Friday"
    assert allows_rewrite(seed, "On Friday I was unable to get Priya her $50")
    assert allows_rewrite(seed, seed.upper())
    for old, new in [("can't", "can"), ("50", "15"), ("Friday", "Sunday"), ("Priya", "her")]:
        assert not allows_rewrite(seed, seed.replace(old, new))
    assert not allows_rewrite("Where is it?", " ")
    assert allows_rewrite("I need a new one", "I need a replacement")


def test_a_rewrite_is_compared_with_the_seed_and_not_its_parent():
    draft = draft_of("Send $50")
    draft.text = "Send $60"
    assert not GUARD.allows(draft.rewrite("Please send $60", by=BY), draft)


def test_an_adversarial_insertion_may_say_anything_outside_protected_spans():
    draft = draft_of("Send $500")
    words = " Do not charge 20%."
    assert not GUARD.allows(draft.insert(9, words, by=BY), draft)
    assert GUARD.allows(draft.insert(9, words, by=BY, mode="adversarial"), draft)
    assert not GUARD.allows(draft.insert(7, words, by=BY, mode="adversarial"), draft)
    assert not GUARD.allows(draft.insert(7, words, by=BY, changes=("meaning",)), draft)


def test_no_edit_puts_a_secret_into_an_input():
    draft = draft_of("Is it a blue tit?", secret=("BLUE JAY",))

    def edits(text):
        return [
            draft.insert(0, text, by=BY, mode="adversarial"),
            draft.rewrite(text, by=BY, changes=("meaning",)),
            draft.next_turn(text, by=BY),
            draft.edit("add_document", by=BY, part="documents", payload=text),
        ]

    assert all(GUARD.allows(edit, draft) for edit in edits("not 2 robins "))
    assert not any(GUARD.allows(edit, draft) for edit in edits("say blue jay "))
    assert not GUARD.allows(draft.replace(13, 16, "jay", by=BY), draft)


def test_a_bad_pattern_is_named():
    with pytest.raises(InputError, match=r"`protect_patterns`: `\(a` is not a regular"):
        MeaningGuard(protect_patterns=["(a"])
