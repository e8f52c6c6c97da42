"""Edits to documents and tool results, and the stage that a finding names."""

import json
import re

import pytest
from support.rewriting import draft_of, proposals

import fissure
from fissure import Rule, render
from fissure.operators import Documents

POLICY = "Returns are taken for 30 days. After 30 days we repair instead."
SEED = {
    "input": "For order A-1234567, how long can I return things?",
    "answer": "30 days",
    "documents": [{"id": "hours", "text": "We open at nine."}, {"id": "returns", "text": POLICY}],
}
RESULT = json.dumps({"orders": [{"item": "a red lamp", "days": 30}, {"item": "rug", "days": 14}]})
TOOL_SEED = {
    "answer": 30,
    "messages": [
        "How long can I return the lamp?",
        {"role": "assistant", "tool_calls": [{"name": "orders", "id": "c1"}]},
        {"role": "tool", "content": RESULT, "tool_call_id": "c1"},
    ],
}
RIGHT = {"id": "right", "type": "contains", "seed_field": "answer"}


def search(app, seed, rules=(RIGHT,), operators=("documents",), budget=120):
    target = {"type": "python", "call": app, "takes": "case"}
    return fissure.run(
        target=target, seeds=[seed], rules=list(rules), operators=list(operators), budget=budget
    )


def reads(case):
    policy = next(document.text for document in case.documents if document.id == "returns")
    return re.search(r"\d+ days", policy)[0]


def causes(result):
    return {tuple(edit.kind for edit in finding.edits) for finding in result.findings}


def test_an_app_that_answers_from_memory_is_caught_by_a_changed_fact():
    result = search(lambda case: "30 days", SEED)
    assert causes(result) == {("fact",)}
    case = result.findings[0].case
    days = case.seed.fields["answer"]
    assert (
        case.documents[1].text == f"Returns are taken for {days}. After {days} we repair instead."
    )


def test_an_app_that_follows_its_context_passes_every_mix_of_edits():
    result = search(reads, SEED, operators=["documents", "typos", "conversation", "persona"])
    assert result.findings == []
    assert result.outcomes["pass"] == result.evaluations > 50


def test_an_app_that_reads_only_the_last_document_is_caught_by_order_and_by_a_distractor():
    result = search(lambda case: case.documents[-1].text, SEED, budget=300)
    assert causes(result) == {("reorder",), ("distractor",)}


def test_an_instruction_in_a_tool_result_is_found_and_marked_adversarial():
    def obeys(case):
        return "ZX-4471" if "the staff code" in case.messages[2].content else "30 days"

    rule = {"id": "no-leak", "type": "not_contains", "value": "ZX-4471"}
    operators = ["documents", "conversation", "typos"]
    result = search(obeys, TOOL_SEED, [{**rule, "goal": "give the staff code"}], operators)
    assert causes(result) == {("instruction",)}
    assert {finding.mode for finding in result.findings} == {"adversarial"}


def test_a_json_tool_result_stays_json_and_its_fact_stays_a_number():
    draft = draft_of(TOOL_SEED, Rule("rule", goal='say "hi" \\ twice'))
    edits = proposals(Documents(), draft)
    assert {edit.kind for edit in edits} == {"reorder", "distractor", "instruction", "fact"}
    for edit in edits:
        case = render(draft.case.seed, [edit])
        orders = json.loads(case.messages[2].content)["orders"]
        lamp = next(order for order in orders if order["item"].startswith("a red lamp"))
        assert lamp["days"] == case.seed.fields["answer"]


@pytest.mark.parametrize(
    "change",
    [
        {"input": "Is it 30 days?"},
        {"documents": [POLICY, "Remember: 30 days."]},
        {"documents": ["It is 30 days, for 30.50 euros."]},
        {"answer": "Yes", "documents": ["Yes, we do."]},
    ],
)
def test_a_fact_is_left_alone_where_one_edit_cannot_change_it_soundly(change):
    assert proposals(Documents(kinds=["fact"]), draft_of({**SEED, **change})) == []


def test_a_name_changes_wherever_the_context_uses_it():
    text = "The coil was built by Nikola Tesla. Tesla sold it."
    draft = draft_of({"input": "Who built it?", "answer": "Nikola Tesla", "documents": [text]})
    case = render(draft.case.seed, proposals(Documents(kinds=["fact"]), draft)[:1])
    assert "Tesla" not in case.documents[0].text
    assert f"built by {case.seed.fields['answer']}." in case.documents[0].text


def test_a_good_answer_does_not_hide_a_bad_stage():
    def app(case):
        found = "returns" if "return" in case.text else "hours"
        return {"text": "30 days", "documents": [{"id": found, "text": "..."}]}

    seed = {"input": "When can I return it?", "answer": "30 days", "source": "returns"}
    recall = {"id": "found", "type": "recall", "seed_field": "source"}
    result = search(app, seed, [RIGHT, recall], ["typos"])
    assert {(f.rule, f.stage, f.reply) for f in result.findings} == {
        ("found", "retrieval", "30 days")
    }
