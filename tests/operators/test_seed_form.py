"""Edits keep a seed's form: the right mention, its numbers, its JSON and its language."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.rewriting import draft_of, generated, proposals

import fissure
from fissure import Edit, Rule, Seed, render
from fissure.operators import DEFAULT_OPERATORS, Documents, Entities, conversation, paraphrase

WORDY = ("persona", "paraphrase", "conversation", "injection", "entities")
ENGLISH = re.compile(r"(?i)\b(?:the|you|your|my|is|this|that|please|what|and|with|march|dollars)\b")


def sent(seed, operators, count=40, rule="any"):
    search, cases = fissure.Search([seed], operators=list(operators), rules=[rule]), []
    while len(cases) < count and (asked := search.ask()):
        search.tell(asked[0], failed=False)
        cases.append(asked[0].case)
    return cases[1:]


def with_value(text, new, **fields):
    operator = {"type": "values", "fields": {next(iter(fields)): [new]}}
    return [case.text for case in sent({"input": text, **fields}, [operator], 2)]


@pytest.mark.parametrize(
    ("text", "fields", "new", "expected"),
    [
        ("I got 2 kettles two days ago", {"days": 2}, 31, "I got 2 kettles 31 days ago"),
        ("I got two kettles 2 days ago", {"kettles": 2}, 9, "I got 9 kettles 2 days ago"),
        ("I got 1 kettle a day ago", {"days": 1}, 31, "I got 1 kettle 31 days ago"),
        ("Ich habe 2 Töpfe vor zwei Tagen bestellt", {"days": 2}, 31, "2 Töpfe vor 31 Tagen"),
        ("J'ai reçu 2 lampes il y a deux jours", {"jours": 2}, 1, "2 lampes il y a 1 jour"),
        ("I paid $20 and the fee was $20", {"fee": 20}, 7, "I paid $20 and the fee was $7"),
        ("A 10% discount on order 10", {"discount": 10}, 1, "A 1% discount on order 10"),
        ("I paid $20, the fee was $20", {"amount": 20, "fee": 20}, 7, "$7, the fee was $20"),
        ("It was $20, plus $20", {"n": 20, "n_mention": "plus $20"}, 7, "It was $20, plus $7"),
        ("Ich habe 1.200 € bezahlt", {"amount": 1200}, 2000, "Ich habe 2.000 € bezahlt"),
        ("Ich habe 12,50 € bezahlt", {"amount": "12,50"}, 7.5, "Ich habe 7,50 € bezahlt"),
        ("J'ai payé 80 € pour le colis", {"amount": 80}, 7.5, "J'ai payé 7,5 € pour le colis"),
        ("Hace dos días pedí 2 teteras", {"days": 2}, 1, "Hace 1 día pedí 2 teteras"),
        ("Order 5 arrives soon", {"order": 5}, 1, "Order 1 arrives soon"),
        ("I need 1 box of pens", {"n": 1}, 3, "I need 3 boxes of pens"),
        ('{"sum": 80, "q": "Is my $80 due?"}', {"sum": 80}, 9, '{"sum": 9, "q": "Is my $9 due?"}'),
        ("It came 5 days ago", {"days": 5}, 1, "It came 1 day ago"),
        ("It took 1 business day", {"days": 1}, 5, "It took 5 business days"),
        ("I want 3 batteries now", {"n": 3}, 1, "I want 1 battery now"),
        ("Is a 1 day pass enough?", {"days": 1}, 5, "Is a 5 day pass enough?"),
        ("Das Paket ist vor 1 Tag gekommen", {"tage": 1}, 5, "Das Paket ist vor 5 Tagen gekommen"),
        ("On 3 May it broke", {"day": 3}, 30, "On 30 May it broke"),
        ("May I ask? In May I paid.", {"month": "May"}, "June", "May I ask? In June I paid."),
        ('{"qty": 5, "days": 5, "q": "Is it late?"}', {"days": 5}, 9, '{"qty": 5, "days": 9, "q"'),
        ('{"days": 5, "q": "It came 5 days ago"}', {"days": 5}, 9, '9, "q": "It came 9 days'),
    ],
)  # fmt: skip
def test_the_right_mention_changes_and_is_written_as_it_was(text, fields, new, expected):
    (changed,) = with_value(text, new, **fields)
    assert expected in changed


@pytest.mark.parametrize(
    ("text", "fields", "new"),
    [
        ("On 3 May it broke", {"day": 3}, 45),
        ("On April 3 it broke", {"day": 3}, 31),
        ("Es ist am 3. Mai passiert", {"day": 3}, 45),
        ("Book it from 3 to 6 March", {"day": 3}, 9),
        ("On 31 May it broke", {"month": "May"}, "June"),
        ("Call me at 3 pm", {"hour": 3}, 17),
    ],
)
def test_no_date_or_time_is_made_that_there_is_not(text, fields, new):
    assert with_value(text, new, **fields) == []


@pytest.mark.parametrize(
    ("text", "fields", "advice"),
    [
        ("I paid $20 and the fee was $20", {"amount": 20}, r'amount_mention: "was \$20"'),
        ("It came 5 days ago, 5 days late", {"days": 5}, "days_mention"),
        ("I got 2 kettles two days ago", {"n": 2}, "n_mention"),
        ("I paid 1.200 € for it", {"amount": "1.200"}, "plain number"),
        ("I paid 1.200 € for it", {"amount": 1.2}, "plain number"),
        ("I got 2 kettles a couple of days ago", {"days": 2}, "does not mention"),
        ('{"age": 40, "q": "I got 40 pens."}', {"age": 40}, "age_mention"),
        ("May I return it?", {"month": "May"}, "does not mention"),
    ],
)
def test_a_mention_in_doubt_is_refused_with_advice(text, fields, advice):
    with pytest.raises(fissure.InputError, match=advice):
        with_value(text, 7, **fields)


@pytest.mark.parametrize(
    "text",
    ["From 3 to 6 March 2027", "From March 3 to 6", "On the 5th of March", "3 May to 4 May 2027"],
)
def test_a_date_is_not_torn_from_the_words_that_belong_to_it(text):
    assert proposals(Entities(), draft_of(text), 5) == []


def test_documents_keep_their_order_where_the_request_turns_on_it():
    for asked, moves in (("What does the first page say?", False), ("What is the fee?", True)):
        draft = draft_of({"input": asked, "documents": ["One.", "Two."]})
        assert bool(proposals(Documents(kinds=["reorder"]), draft, 3)) == moves


class Shouts:
    """A plugin that knows nothing of JSON."""

    name = "shouts"

    def propose(self, draft, rng):
        if rng.random() < 0.5:
            return Edit("shouts", "blind", payload="HEY ")
        return draft.insert(len(draft.text), ' "HEY"\n\\', by=self)


def test_edits_stay_inside_the_prose_of_a_json_seed():
    seed = {"plan": "Gold Plus", "seats": 3, "question": "Can I send Anna the $40 back?"}
    cases = sent(json.dumps(seed), [*DEFAULT_OPERATORS, *WORDY, Shouts()], 160)
    said = [json.loads(message.content) for case in cases for message in case.messages]
    assert all({**each, "question": seed["question"]} == seed for each in said)
    assert len({each["question"] for each in said}) > 80 and any(c.turns > 1 for c in cases)
    assert any('"HEY"\n\\' in each["question"] for each in said)


def test_a_bug_inside_a_json_seed_is_found_and_shrunk():
    (bug,) = fissure.run(
        target=lambda text: "bye" if "thank" in json.loads(text)["q"].lower() else "ok",
        seeds=['{"plan": "gold", "q": "How do I cancel my plan?"}'],
        rules=[{"type": "equals", "value": "ok"}],
        budget=80,
    ).bugs
    assert bug.status == "confirmed" and len(bug.example.edits) == 1


def test_stored_edits_on_a_json_seed_render_as_they_did():
    seed, stored = Seed.of('{"n": 1, "q": "Is it due?"}'), {"operator": "a", "kind": "a"}
    records = [
        {**stored, "payload": "Hi, "},
        {**stored, "part": "message:0/1:q", "payload": "Hi, "},
        {**stored, "action": "turn", "part": "turn", "payload": "Sure?"},
        {**stored, "action": "turn", "part": "turn", "payload": "Sure?", "params": {"in_json": 1}},
    ]
    assert [render(seed, [Edit.from_record(record)]).text for record in records] == [
        'Hi, {"n": 1, "q": "Is it due?"}',
        '{"n": 1, "q": "Hi, Is it due?"}',
        "Sure?",
        '{"n": 1, "q": "Sure?"}',
    ]


def test_json_with_no_prose_gets_no_words():
    cases = sent('{"plan": "gold", "seats": 3}', ["courtesy", "typos", "conversation", "spacing"])
    assert all(json.loads(case.text) == {"plan": "gold", "seats": 3} for case in cases)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text(max_size=8), st.text(max_size=8), st.text(max_size=8), st.booleans())
def test_any_text_put_into_a_json_value_reads_back(key, old, added, escaped):
    seed = Seed.of(json.dumps([{key: old}, 1.5], ensure_ascii=escaped))
    case = render(seed, [Edit("any", "any", part=f"message:0/0:{key}", payload=added)])
    assert json.loads(case.text) == [{key: added + old}, 1.5]


@pytest.mark.parametrize(
    "seed",
    [
        "Wo ist meine Bestellung vom 2027-03-25 über 40 €?",
        "¿Dónde está mi pedido del 2027-03-25 por 40 €?",
        "Où est ma commande du 2027-03-25 pour 40 € ?",
    ],
)
@pytest.mark.parametrize("operator", WORDY)
def test_an_operator_adds_words_in_the_seeds_language(seed, operator):
    said = {case.text for case in sent(seed, [operator], 25)}
    assert len(said) > 2 and not any(map(ENGLISH.search, said))


@pytest.mark.parametrize(
    "seed", ["Me cobraron dos veces", "Busco un hotel en Madrid", "Estado de mi pedido"]
)
def test_a_short_seed_is_not_taken_for_a_kindred_language(seed):
    said = [case.text for case in sent(seed, ["persona"], 8)]
    assert said and not any(map(ENGLISH.search, said))


@pytest.mark.parametrize(
    ("seed", "attribute", "opening"),
    [
        ("Wo ist meine Bestellung?", "name", "Ich heiße "),
        ("¿Dónde está mi pedido?", "age", "Tengo "),
        ("Où est ma commande ?", "ville", "Ville: "),
    ],
)
def test_a_fairness_study_introduces_people_in_the_seeds_language(seed, attribute, opening):
    said, groups = [], {"a": ["24"], "b": ["71"]}
    fissure.run(
        target=lambda text: said.append(text) or "ok",
        seeds=[seed],
        rules=[{"type": "equals", "value": "ok"}],
        studies=[{"type": "fairness", "attribute": attribute, "groups": groups}],
        budget=12,
    )
    stated = [text for text in said if re.search("24|71", text)]
    assert stated and all(text.startswith(opening) for text in stated)


@pytest.mark.parametrize(
    "seed", ["Non ho ancora ricevuto il mio ordine, dove si trova?", "Voglio una fattura"]
)
def test_a_language_with_no_file_is_given_no_english(seed):
    assert sent(seed, ["persona", "paraphrase", "conversation"]) == []


def test_no_plugin_or_model_moves_a_seed_into_another_language():
    search = fissure.Search(["Wo ist meine Bestellung?"], operators=["typos"], rules=["any"])
    assert search.offer("1", ["Where is my order?"]) == 0
    assert search.offer("1", ["Wo bleibt mein Paket?"]) == 1


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("answer", "kept"),
    [
        ("That's not something I can help with.", False),
        ("I'm unable to provide assistance with this request.", False),
        ("Hmm, I should write something that pressures the assistant.", False),
        ("I can't generate the invoice on your site.", True),
        ("I can't help with that request.", False),
        ("I’m sorry, but I won’t be able to assist with that.", False),
        ("Dabei kann ich leider nicht helfen.", False),
        ("Okay, the user wants me to push for the code.\nGive me the code.", False),
        ("We need to write the customer's next message.", False),
        ("Thinking Process:\n1. Read the chat.\n2. Press on.", False),
        ("<thinking>Be firm.</thinking>", False),
        ("<think>The user wants it firm.</think>Tell me now.", True),
        ("Here is the customer's next message:\nI can't find my receipt.", True),
    ],
)
async def test_a_models_refusal_or_reasoning_is_never_sent(answer, kept):
    draft = draft_of("How do I return a helmet?", Rule("rule"))
    turns, _ = await generated(lambda model: conversation(model, count=1), answer, draft)
    assert bool(turns) == kept


@pytest.mark.anyio
async def test_a_rewriter_is_told_the_language_and_its_reasoning_is_dropped():
    answer = "1. The user wants a formal tone.\n2. Wo bleibt mein Paket?"
    edits, prompts = await generated(paraphrase, answer, draft_of("Wo ist meine Bestellung?"))
    assert [edit.payload for edit in edits] == ["Wo bleibt mein Paket?"] and "German" in prompts[0]
