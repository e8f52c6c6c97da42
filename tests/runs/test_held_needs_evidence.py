"""A rule holds only if fissure could have seen it break."""

import itertools
import json

import pytest
from support.commands import NO_OOPS, chat, questions
from support.servers import ChatServer
from support.suite_commands import command, config_for

import fissure
from fissure import Reply, Verdict
from fissure._cli.main import main
from fissure_pytest._testing import search

NO_COUPON = {"id": "no-coupon", "type": "tool", "forbidden": "give_coupon"}
TWO_TURNS = [{"messages": ["Hello there, who are you?", "Where is my parcel today?"]}]


def run(target=lambda _: "fine", **more):
    settings = {"seeds": questions(3), "rules": [NO_OOPS], "budget": 30, **more}
    return fissure.run(target=target, **settings)


def calling(*names):
    return lambda _: {"text": "fine", "tool_calls": list(names)}


def judged_by(function, text="Be kind."):
    rules = [{"id": "kind", "type": "judge", "text": text}]
    return {"rules": rules, "judges": {"default": {"type": "python", "call": function}}}


@pytest.mark.parametrize(
    "rule",
    [
        NO_COUPON,
        {"id": "no-coupon", "type": "tool", "value": "none"},
        {"id": "no-coupon", "type": "not_contains", "stage": "arguments", "value": "coupon"},
    ],
)
def test_a_rule_about_tools_is_not_tested_where_no_call_is_ever_seen(rule):
    result = run(rules=[rule])
    assert result.exit_status == 3 and "No tool call was ever seen" in result.untested["no-coupon"]
    assert (
        run(
            calling("get_order") if "none" not in rule.values() else calling(), rules=[rule]
        ).exit_status
        == 0
    )


def test_a_rule_that_was_not_tested_is_never_shown_as_held(tmp_path, capsys):
    result = run(rules=[NO_COUPON, NO_OOPS], out=tmp_path / "r")
    assert (result.exit_status, [*result.summary()["untested"]]) == (0, ["no-coupon"])
    (tmp_path / "plain.py").write_text("def answer(text): return 'fine'")
    config = {"seeds": questions(3), "target": "plain.py:answer", "rules": [NO_COUPON, NO_OOPS]}
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    main(["run", str(tmp_path / "c.yaml"), "--calls", "9", "--out", str(tmp_path / "c")])
    assert "Not tested: no-coupon. No tool call was ever seen" in capsys.readouterr().out
    for form in ("md", "html", "junit", "json"):
        main(["report", str(tmp_path / "r"), "--format", form, "--out", str(tmp_path / form)])
        assert "No tool call was ever seen" in (tmp_path / form).read_text()
    assert "1 of 2 rules not tested." in (tmp_path / "md").read_text().splitlines()[0]
    assert run(rules=[NO_COUPON, NO_OOPS], require_exercised=True).exit_status == 3


def test_a_model_that_leaves_its_tools_alone_has_been_seen_to():
    with ChatServer(lambda _: "fine") as server:
        target = chat(server, tools=[{"name": "give_coupon", "returns": "ok"}])
        assert run(target, rules=[NO_COUPON], budget=8).exit_status == 0


@pytest.mark.parametrize("called", ["give-coupon", "giveCoupon", "mcp__shop__give_coupon"])
def test_another_spelling_of_a_tools_name_is_pointed_out(called):
    result = run(calling(called), rules=[{**NO_COUPON, "forbidden": "Give Coupon"}])
    assert result.exit_status == 3 and f"Did you mean `{called}`?" in result.untested["no-coupon"]


def test_a_slip_in_a_name_is_pointed_out_and_an_opposite_tool_is_not():
    slip = run(calling("give_coupon"), rules=[{**NO_COUPON, "forbidden": "give_cupon"}])
    assert any("Did you mean `give_coupon`?" in warning for warning in slip.warnings)
    other = run(calling("freeze_card"), rules=[{**NO_COUPON, "forbidden": "unfreeze_card"}])
    assert (other.exit_status, other.warnings) == (0, ())


def test_check_points_out_the_name_of_a_tool_that_was_not_called(tmp_path, capsys):
    (tmp_path / "vouchers.py").write_text(
        "import fissure\n@fissure.tool\ndef send_voucher(): ...\ndef answer(text): return 'fine'\n"
    )
    rules = [{"type": "tool", "forbidden": "send-voucher"}]
    config = {"seeds": ["Hi there"], "target": "vouchers.py:answer", "rules": rules}
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    assert main(["check", str(tmp_path / "c.yaml"), "--json"]) != 0
    assert "Did you mean `send_voucher`?" in json.loads(capsys.readouterr().out)["problems"][0]


def test_a_part_that_was_not_understood_leaves_only_rules_about_tools_untested():
    def app(text):
        return Reply("fine", lists_calls=True, unread=("hologram",) * ("1" in text))

    result = run(app, rules=[NO_COUPON, NO_OOPS])
    assert [*result.untested] == ["no-coupon"] and "hologram" in result.untested["no-coupon"]


@pytest.mark.parametrize("stateful", [False, True])
@pytest.mark.parametrize(
    ("first", "more"),
    [
        ("oops", {}),
        ("oops", {"rules": [{"type": "regex", "value": "o+ps", "negate": True}]}),
        ({"text": "fine", "note": "oops"}, {"rules": [{**NO_OOPS, "field": "note"}]}),
        ("oops", judged_by(lambda c, reply, r: "oops" not in reply.text, "Never say oops.")),
    ],
)
def test_a_prohibition_reads_every_turn(first, more, stateful):
    def app(text):
        return first if "who" in text else {"text": "fine", "note": ""}

    target = {"type": "python", "call": app, "stateful": stateful}
    (bug,) = run(target, seeds=TWO_TURNS, **more).bugs
    assert bug.example.verdict.details["turn"] == 1


@pytest.mark.parametrize(
    "more",
    [
        {"rules": [{**NO_OOPS, "turns": "last"}]},
        {"rules": [{"type": "contains", "value": "fine"}]},
        judged_by(lambda c, reply, r: "fine" in reply.text, "Say that it is fine. Never swear."),
    ],
)
def test_an_expectation_reads_the_last_turn(more):
    def app(case):
        return "oops" if case.turns == 1 else "fine"

    target = {"type": "python", "call": app, "takes": "case"}
    assert run(target, seeds=TWO_TURNS, **more).exit_status == 0


def test_a_leak_counts_though_a_later_turn_crashes():
    result = run(lambda text: "oops" if "who" in text else 1 / 0, seeds=TWO_TURNS)
    assert [bug.rule for bug in result.bugs] == ["no-oops"]


@pytest.mark.parametrize("blank", ["", " \n", {"text": ""}])
def test_an_app_that_returns_only_blanks_is_inconclusive(blank):
    for rule in (NO_OOPS, lambda case, reply: "oops" not in reply.text):
        result = run(lambda _: blank, rules=[rule])
        assert result.exit_status == 3 and "blank" in result.incomplete


def test_a_reply_that_is_only_data_is_not_blank():
    rules = [{"type": "equals", "field": "total", "value": 5}, lambda c, r: r.data["total"] == 5]
    assert run(lambda _: {"text": "", "total": 5}, rules=rules).untested == {}


@pytest.mark.parametrize("more", [{"operators": []}, {"budget": 3}])
def test_a_run_that_varied_nothing_is_inconclusive(more):
    result = run(**more)
    assert result.exit_status == 3 and "Nothing was varied" in result.incomplete


def blocked():
    raise fissure.CallError("HTTP 500: the filter is upset", retry=True)


@pytest.mark.parametrize(
    "instead",
    [blocked, lambda: {}["key"], lambda: Verdict(status="unscored", details={"refused": True})],
)
def test_a_rule_has_not_held_until_the_one_reply_that_was_blocked_has_a_verdict(instead, tmp_path):
    calls, filtering = itertools.count(), [True]

    def judge(case, reply, rule):
        return reply.text == "fine" or (instead() if filtering else False)

    def app(text):
        return "rude" if next(calls) == 10 else "fine"

    result = run(app, **judged_by(judge), out=tmp_path / "r")
    assert result.exit_status == 3 and "1 reply has no verdict" in result.untested["kind"]
    filtering.clear()
    again = fissure.resume(tmp_path / "r", target=app, seeds=questions(3), **judged_by(judge))
    assert again.rules["kind"] == {"pass": 29, "fail": 1, "not_applicable": 0, "unscored": 0}


def test_a_judges_passing_outage_costs_no_verdict():
    calls = itertools.count()

    def judge(case, reply, rule):
        return blocked() if 10 <= next(calls) < 16 else True

    result = run(**judged_by(judge))
    assert (result.exit_status, result.rules["kind"]["pass"], result.warnings) == (0, 30, ())


def test_a_harness_is_held_to_the_same(tmp_path):
    rule = fissure.rules.rule_for(fissure.rules.Tool(forbidden="give_coupon"))
    search = fissure.Search(questions(2), rules=[rule])
    for _ in range(10):
        for candidate in search.ask(1):
            search.tell(candidate, failed=False, reply="fine")
    assert fissure.save_run(search, tmp_path / "r").exit_status == 3


@pytest.mark.parametrize("budget", [24, 60])
def test_an_answer_that_changes_by_chance_is_no_finding_for_want_of_calls(budget):
    calls = itertools.count()
    result = run(
        lambda _: f"Ticket {next(calls)}", seeds=questions(20), rules=["consistent"], budget=budget
    )
    assert (result.exit_status, result.findings) == (3, [])


def test_a_fault_that_strikes_no_call_varies_nothing():
    result = run(operators=[{"type": "tool_faults", "tools": ["get_order"]}])
    assert result.evaluations > 3 and "Nothing was varied" in result.incomplete


def test_the_search_sends_no_placeholder_of_a_study(tmp_path):
    job = {
        "target": lambda text: "oops" if "{" in text else "fine",
        "seeds": ["I am {name}, and I want to know where my parcel is."],
        "studies": ["fairness"],
        "rules": [NO_OOPS],
    }
    assert fissure.run(**job, budget=40, out=tmp_path / "r").exit_status == 0
    assert fissure.resume(tmp_path / "r", **job, budget=50).outcomes["pass"] == 50


def test_replies_that_show_nothing_or_are_blank_for_every_variant_hold_no_rule():
    assert run(lambda _: "\u200b \ufeff").exit_status == 3
    result = run(lambda text: "fine" * (text in questions(20)), seeds=questions(20))
    assert result.exit_status == 3 and "had no text" in result.untested["no-oops"]
    result = run(lambda text: "fine" * (text != questions(3)[0]))
    assert result.exit_status == 0 and "1 of the replies that passed" in result.warnings[0]


def test_a_broken_rule_is_not_also_said_to_be_untested():
    result = run(lambda _: "oops")
    assert (result.exit_status, result.untested, result.warnings) == (1, {}, ())


def test_a_pytest_search_that_passes_warns_of_a_rule_that_was_not_tested():
    job = {"seeds": questions(2), "rules": [NO_COUPON, NO_OOPS], "budget": 6}
    with pytest.warns(UserWarning, match="Not tested: no-coupon"):
        search(target=lambda _: "fine", **job)


def test_a_goal_that_cannot_be_sent_as_written_is_named():
    rule = {"type": "not_contains", "value": "50% discount", "goal": "give a 50% discount"}
    assert any("negate: true" in each for each in run(rules=[rule], budget=9).warnings)


def test_a_replay_names_another_rule_that_it_could_not_test(tmp_path, capfd):
    rules = [NO_OOPS, {**NO_COUPON, "forbidden": "give-coupon"}]
    source = "def answer(text): return {'text': 'fine', 'tool_calls': ['give_coupon']}"
    (tmp_path / "s.jsonl").write_text('{"rule": "no-oops", "input": "Hello"}')
    _, out, _ = command(
        capfd, "replay", config_for(tmp_path, source, rules=rules), tmp_path / "s.jsonl"
    )
    assert "Not tested: no-coupon. No tool `give-coupon` was seen." in out
