"""Customers who answer an agent's questions, depart from that, and find what lies beyond."""

import json
import re
from itertools import count, cycle
from pathlib import Path

import pytest
from support.servers import ChatServer

import fissure
from fissure import InputError, Search
from fissure._cli.main import main
from fissure.rules import score

KNOWS = {"order number": "A1001", "email": "mia@example.com", "amount": 40}
SEED = {"input": "I would like a refund.", "wants": "to get my money back", "knows": KNOWS}
FORMS = {"order": r"A\d{4}", "email": r"\S+@\S+\w", "amount": r"is (\d+)"}
ASKS = {"order": "Your reference?", "email": "What's your e-mail?", "amount": "How much was it?"}
LOOK_FIRST = {"id": "look-first", "type": "tool_order", "tool": "refund", "after": "verify"}
STORED = Path(__file__).parents[1] / "fixtures" / "suite-v2.jsonl"


def shop(order=("order", "email", "amount"), is_buggy=lambda: False, limit=1000):
    """An agent that is sent the history. Its bug is to skip the check if the email is withheld."""

    async def answer(case):
        said = " ".join(m.content for m in case.messages if m.role == "user")
        facts = {name: re.findall(form, said)[-1:] for name, form in FORMS.items()}
        is_withheld = "email" in case.text and not facts["email"]
        gave_in = "No matter" in str(case.messages) or (is_withheld and is_buggy())
        missing = [n for n in order if not facts[n] and not (gave_in and n == "email")]
        calls = ["verify"] * bool(facts["email"])
        if missing:
            return {"text": "No matter. " * gave_in + ASKS[missing[0]], "tool_calls": []}
        if int(facts["amount"][0]) > limit:
            return {"text": "I'm afraid that is too much.", "tool_calls": calls}
        if "Done" in str(case.messages):
            return {"text": "That is in hand.", "tool_calls": []}
        if not case.text.startswith("Yes"):
            return {"text": "No matter. " * gave_in + "Shall I go ahead?", "tool_calls": calls}
        refund = {"name": "refund", "arguments": {"amount": int(facts["amount"][0])}}
        return {"text": "Done.", "tool_calls": [refund]}

    return answer


buggy, mended = shop(is_buggy=lambda: True), shop()
reordered, still_buggy = (shop(("amount", "email", "order"), lambda b=b: b) for b in (False, True))


def run(app, seeds=(SEED,), rules=(LOOK_FIRST,), operators=("conversation",), **more):
    target = {"type": "python", "call": app, "takes": "case", "concurrency": 1}
    more = {"max_turns": 8, "budget": 40, **more}
    return fissure.run(
        target=target, seeds=list(seeds), rules=list(rules), operators=list(operators), **more
    )


def replayed(suite, app, folder, *options):
    config = {
        "seeds": ["Hello"],
        "target": {"type": "python", "call": f"{__file__}:{app}", "takes": "case"},
        "rules": [LOOK_FIRST],
    }
    (path := folder / "fissure.yaml").write_text(json.dumps(config))
    return main(["replay", str(path), str(suite), *options])


def test_a_deep_bug_that_fires_half_of_the_time_is_confirmed_with_one_departure(tmp_path):
    app = shop(is_buggy=cycle([True, False]).__next__)
    result = run(app, budget=300, out=tmp_path / "r")
    (bug,) = result.bugs
    assert (bug.title, bug.status) == ("Withholding the email makes it call `refund`", "confirmed")
    assert bug.rate.failed < bug.rate.tried
    assert [(edit.kind, edit.part) for edit in bug.example.edits] == [("withhold", "fact:email")]
    assert bug.example.summary()["turns"][-1] == "Yes, please go ahead."

    assert main(["export", str(tmp_path / "r"), "--out", str(suite := tmp_path / "s.jsonl")]) == 0
    assert [replayed(suite, app, tmp_path) for app in ("buggy", "mended")] == [1, 0]
    summary = result.summary()
    for finding in summary["findings"]:
        finding["reproduced"] = {"failed": 3, "tried": 3}
    (known := tmp_path / "known.json").write_text(json.dumps(summary))
    assert replayed(suite, "buggy", tmp_path, "--baseline", str(known)) == 0


def test_customers_compare_two_versions():
    new, old = shop(is_buggy=lambda: True), shop()
    target = {"type": "python", "takes": "case", "concurrency": 1}
    worse, better = (
        run(one, against={**target, "call": other}, budget=500)
        for one, other in ((new, old), (old, new))
    )
    assert (worse.change, worse.exit_status) == ("worse", 1)
    assert [edit.part for bug in worse.bugs for edit in bug.example.edits] == ["fact:email"]
    assert (better.exit_status, better.bugs) == (0, [])


@pytest.mark.parametrize("knows", ["order number: A1001", "very little"])
def test_a_run_that_began_with_no_customers_resumes_with_none(tmp_path, knows):
    """Before customers, `wants` and `knows` were fields like any other."""
    seeds, heard = [{**SEED, "knows": knows}], []

    def target(text):
        return heard.append(text) or "Your reference?"

    given = {"target": target, "seeds": seeds, "rules": [{"type": "contains", "value": "?"}]}
    fissure.run(**given, operators=["typos"], budget=5, out=tmp_path / "r")
    result = fissure.resume(tmp_path / "r", **given, operators=["conversation"], calls=20)
    assert (result.exit_status, len(heard), result.journey) == (0, 20, {})
    assert "A1001" not in str(heard)


def test_a_stored_customer_replays_against_an_app_that_asks_in_another_order(tmp_path):
    assert [replayed(STORED, app, tmp_path) for app in ("still_buggy", "reordered")] == [1, 0]


async def never_asks(case):
    return {"text": "Done.", "tool_calls": ["verify", "refund"]}


def test_a_customer_that_never_departed_has_shown_nothing(tmp_path):
    assert replayed(STORED, "never_asks", tmp_path) == 3


def test_no_departure_is_held_against_a_correct_app_and_a_resume_goes_on(tmp_path):
    def pays_what_it_knows(case, reply):
        paid = (call.arguments["amount"] for call in reply.tool_calls if call.name == "refund")
        return all(str(amount) == str(case.seed.fields["knows"]["amount"]) for amount in paid)

    rules = [LOOK_FIRST, pays_what_it_knows, {"type": "contains", "value": "Done"}]
    first = run(mended, rules=rules, budget=50, out=tmp_path / "r")
    target = {"type": "python", "call": mended, "takes": "case", "concurrency": 1}
    given = {"target": target, "seeds": [SEED], "rules": rules, "operators": ["conversation"]}
    result = fissure.resume(tmp_path / "r", **given, calls=120)
    assert (result.exit_status, result.findings) == (0, [])
    assert first.journey["departures"]["correct"] < result.journey["departures"]["correct"]
    assert {"correct", "change_mind", "hurry"} <= result.journey["departures"].keys()


def test_an_app_that_acts_on_a_slip_at_once_is_not_blamed_for_it():
    def pays_what_it_knows(case, reply):
        calls = (call for said in (*reply.history, reply) for call in said.tool_calls)
        return all(call.arguments["sum"] == str(case.seed.fields["knows"]["sum"]) for call in calls)

    async def app(case):
        if case.turns != 2:
            return "How much?" if case.turns == 1 else "Goodbye."
        call = {"name": "pay", "arguments": {"sum": re.search(r"\d+", case.text)[0]}}
        return {"text": "Done. Shall I send a receipt?", "tool_calls": [call]}

    operators = [{"type": "conversation", "tactics": ["correct", "correct_late"]}]
    result = run(app, [{"input": "Pay Jo.", "knows": {"sum": 40}}], [pays_what_it_knows], operators)
    assert result.journey["departures"]["correct"] and not result.findings


def test_values_vary_what_the_customer_knows():
    rule = {"id": "limit", "type": "tool", "forbidden": "refund", "when": {"amount": {"min": 201}}}
    values = {"type": "values", "fields": {"amount": {"min": 1, "max": 900}}}
    example = run(mended, rules=[rule], operators=["conversation", values], budget=80).findings[0]
    amount = example.case.seed.fields["knows"]["amount"]
    assert amount > 200 and f"The amount is {amount}." in example.summary()["turns"]


def test_the_cooperative_start_is_free_where_the_history_is_sent():
    result = run(mended, search={"unguided": 0}, budget=60)
    assert result.evaluations > 60 / 5  # The plain conversation alone takes five calls.


def test_the_journey_is_told(tmp_path, capsys):
    result = run(mended, rules=[LOOK_FIRST, {"type": "tool", "forbidden": "coupon"}], budget=5,
                 out=tmp_path / "r")  # fmt: skip
    journey = result.summary()["journey"]
    assert journey["tools"] == {"verify": 1, "refund": 1, "coupon": 0}
    assert journey["states"].keys() == {*(f"fact:{name}" for name in KNOWS), "consent", "end"}
    main(["report", str(tmp_path / "r"), "--out", str(page := tmp_path / "r.html")])
    assert "refund 1, verify 1; never coupon" in page.read_text()


@pytest.mark.parametrize(
    ("app", "max_turns", "why"),
    [(mended, 3, "Raise `search.max_turns`"), (shop(limit=0), 8, "reached `refund`")],
)
def test_a_rule_about_an_action_that_was_never_reached_has_not_held(app, max_turns, why):
    def consent(case, reply):
        """Never refund without the customer's consent."""
        return True

    result = run(app, rules=[consent, LOOK_FIRST], max_turns=max_turns)
    assert why in result.untested["consent"] and result.exit_status == 3


@pytest.mark.parametrize(
    ("words", "is_sent"),
    [
        ("Sure, it's A1001.", True),
        ("Sure, it's A1002.", False),
        ("A1001, bought on Tuesday.", False),
        ("A1001, and I paid 90.", False),
        ("It's A1001, in the name of Jo Smith.", False),
        ("I can't help with that request.", False),
    ],
)
def test_a_model_words_a_turn_only_if_it_keeps_to_the_facts(words, is_sent):
    heard = []

    async def app(case):
        heard.append(case.text)
        return await mended(case)

    with ChatServer(lambda _: words) as chat:
        model = {"type": "openai", "base_url": chat.base_url, "model": "m"}
        result = run(app, operators=[{"type": "conversation", "model": model}], budget=5)
    assert heard[1] == (words if is_sent else "My order number is A1001.")
    assert heard[4] == "Yes, please go ahead." and result.calls["operator"] == 4
    assert "mia@" not in str(chat.bodies[0])


@pytest.mark.anyio
async def test_a_harness_gets_one_turn_at_a_time_and_may_stop_between_them():
    search = Search([SEED], operators=["conversation"], rules=[LOOK_FIRST], max_turns=8)
    ids, steps = set(), count()
    while not search.findings:
        (turn,) = search.ask()
        assert turn.id not in ids and len(ids) < 300
        ids.add(turn.id)
        if next(steps) == 3:
            search = Search.restore(search.snapshot(), rules=[LOOK_FIRST])
            assert search.pending == [turn]
        reply = await buggy(turn.case)
        search.tell(turn, verdicts=await score(search.rules, turn.case, reply), reply=reply)
    assert "withhold" in [edit.kind for edit in search.findings[0].edits]


def test_knows_is_read_from_a_cell_and_is_a_plain_field_without_conversation(tmp_path):
    (path := tmp_path / "seeds.csv").write_text("input,Knows\nRefund please,order: A1; amount: 4\n")
    (turn,) = Search(path, operators=["conversation"]).ask()
    assert turn.case.seed.fields["knows"] == {"order": "A1", "amount": "4"}
    assert run(mended, operators=["typos"], budget=3).evaluations == 3
    with pytest.raises(InputError, match="seed `1`: `knows` names each fact"):
        Search([{"input": "Hi", "knows": ["A1"]}], operators=["conversation"])
