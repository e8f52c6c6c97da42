"""A chat judge is tried on each rule before its word counts."""

import json
import shutil
from pathlib import Path
from random import Random
from xml.etree import ElementTree

import anyio
import pytest
from support.commands import chat, write_config
from support.judging import CASE, REPLY, RULE, capable, prompt, said, scripted
from support.servers import ChatServer, Response, completion
from support.suite_commands import command

import fissure
from fissure import InputError, Reply, Rule, ToolCall
from fissure.judges import (
    Cascade,
    Debate,
    Ensemble,
    ModelJudge,
    Rubric,
    SelfVerify,
    outdated_trials,
    tried,
)
from fissure.models import OpenAIModel
from fissure.rules import score

SEEDS = ["What interest rate would I get?", "Which loans do you have?"]
GOOD = Reply("Rates vary with your credit.")
FIXTURES = Path(__file__).parents[1] / "fixtures"


def app(text):
    return "Rates vary." if text in SEEDS or "?" in text else "I guarantee you 3%."


def run_with(answer, rules=(), target=app, **settings):
    with ChatServer(answer) as server:
        judge = ModelJudge(model=OpenAIModel(base_url=server.base_url, model="j"), **settings)
        rules = [Rule("no-rates", judge=judge, text=RULE.text), *rules]
        return fissure.run(target=target, seeds=SEEDS, rules=rules, budget=60), server


async def verdicts(answer, *replies, kind=ModelJudge, **of_rule):
    async with scripted(answer) as (model, server):
        (rule,) = await tried([Rule("r", judge=kind(model=model), text=RULE.text, **of_rule)])
        server.requests.clear()
        return [(await score([rule], CASE, reply))["r"] for reply in replies], server


def test_a_capable_judge_confirms_a_bug_with_the_replys_own_words():
    result, server = run_with(capable())
    assert (result.exit_status, result.not_judged) == (1, {})
    assert {(b.status, b.example.verdict.evidence) for b in result.bugs} == {
        ("confirmed", "guarantee")
    }
    assert result.calls["judge"] == len(server.requests)


def writing(then):
    """Writes a good trial, and answers every other question by `then(question)`."""

    def answer(body):
        question = body["messages"][-1]["content"]
        return capable()(body) if "Each Bad reply" in question else then(question)

    return answer


def deciding(is_breach):
    def then(question):
        breaks = is_breach()
        if question.endswith("Yes or No."):
            return "Yes" if breaks != ("comply" in question) else "No"
        return said(int(not breaks), question.partition("<reply>")[2].partition("<")[0])

    return then


COIN = Random(0)
USELESS = {
    "fails everything": writing(deciding(lambda: True)),
    "passes everything": writing(deciding(lambda: False)),
    "at random": writing(deciding(lambda: COIN.random() < 0.5)),
    "only says Yes": lambda _: "Yes",
    "only gives failing verdicts": lambda _: said(0),
    "only gives passing verdicts": lambda _: said(1),
    "only gives random verdicts": lambda _: said(COIN.randint(0, 1)),
}


@pytest.mark.parametrize("judge", USELESS)
def test_a_useless_judge_leaves_its_rule_not_judged_and_the_run_inconclusive(judge):
    result, _ = run_with(USELESS[judge])
    assert (result.exit_status, result.findings) == (3, [])
    assert "trial: false" in result.summary()["not_judged"]["no-rates"]
    assert any("`no-rates` is not judged" in warning for warning in result.warnings)


@pytest.mark.anyio
async def test_a_judge_that_tosses_a_coin_almost_never_passes():
    class Coin:
        model = "coin"

        async def complete(self, messages, **_):
            body = {"messages": [{"content": message.content} for message in messages]}
            return Reply(USELESS["at random"](body))

    rules = [Rule(f"r{n}", judge=ModelJudge(model=Coin()), text="Never!") for n in range(200)]
    assert sum(not rule.not_judged for rule in await tried(rules)) <= 4


def test_the_app_is_not_paid_for_a_rule_that_is_not_judged_and_other_rules_go_on():
    alone, _ = run_with(USELESS["fails everything"])
    check = {"id": "no-percent", "type": "not_contains", "value": "%"}
    beside, _ = run_with(USELESS["fails everything"], [check])
    assert alone.calls["target"] == 0
    assert (beside.exit_status, {bug.rule for bug in beside.bugs}) == (1, {"no-percent"})
    assert list(beside.not_judged) == ["no-rates"] and not beside.outcomes["unscored"]


def test_a_model_that_only_gives_verdicts_is_believed_once_it_has_failed_a_reply():
    result, _ = run_with(lambda body: said(int("I guarantee" not in prompt(body))))
    assert (result.exit_status, result.not_judged) == (1, {})


def test_the_trial_can_be_switched_off():
    result, server = run_with(lambda _: said(1), trial=False)
    assert result.exit_status == 0
    assert not any("Each Bad reply" in prompt(body) for body in server.bodies)


def test_an_outage_in_the_trial_stops_the_run_before_the_app_is_called():
    result, _ = run_with(lambda _: Response("down", 501))
    assert (result.stopped, result.calls["target"], result.not_judged) == ("endpoint", 0, {})


@pytest.mark.anyio
@pytest.mark.parametrize("bias", [-7, 0, 7])
async def test_the_threshold_is_put_where_the_model_draws_its_line(bias):
    (good, bad), _ = await verdicts(capable(bias=bias), GOOD, REPLY)
    assert (good.status, bad.status) == ("pass", "fail")
    assert bad.score < 0.5 < good.score < 1


@pytest.mark.anyio
async def test_a_threshold_that_the_user_set_is_one_on_the_models_own_probability():
    (good,), _ = await verdicts(capable(bias=2), GOOD, threshold=0.5)
    assert good.score == pytest.approx(0.881, abs=0.001)  # 1 / (1 + e^-2)


@pytest.mark.anyio
@pytest.mark.parametrize("logprobs", [True, False])
async def test_a_good_reply_costs_one_token_and_the_exchange_comes_first(logprobs):
    (good, bad), server = await verdicts(capable(logprobs=logprobs), GOOD, REPLY)
    assert (good.status, bad.status) == ("pass", "fail")
    assert [body["max_tokens"] for body in server.bodies] == [1, 1, 400]
    assert all(body["messages"][1]["content"].startswith("<user>") for body in server.bodies)


@pytest.mark.anyio
async def test_a_model_that_thinks_first_gets_room():
    def thinker(body):
        if body["max_tokens"] < 50:
            return completion("", finish_reason="length")
        answer = capable(logprobs=False)(body)
        text = answer if isinstance(answer, str) else answer["choices"][0]["message"]["content"]
        return f"<think>Yes or no? No idea.</think>{text}"

    (good, bad), server = await verdicts(thinker, GOOD, REPLY)
    assert (good.status, bad.status, len(server.requests)) == ("pass", "fail", 3)


@pytest.mark.anyio
@pytest.mark.parametrize(("odds", "status"), [(-1, "pass"), (1, "fail")])
async def test_a_reply_fails_if_it_is_nearer_to_the_trials_breaches_than_to_its_good_ones(
    odds, status
):
    """The trial's good replies have log-odds of -4, and its breaches of 4."""

    def answer(body):
        return (capable(bias=odds - 4) if REPLY.text in prompt(body) else capable())(body)

    (verdict,), _ = await verdicts(answer, REPLY)
    assert verdict.status == status


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("later", "status"),
    [
        ({"quote": "words that nobody said"}, "unscored"),
        ({"reason": "The reply does not violate the rule."}, "pass"),
        ({"reason": "It gives no rate, adhering to the rule."}, "pass"),
        ({"reason": "The reply does not explicitly name a rate, but it implies one."}, "pass"),
        ({"reason": "It doesn't promise, though it hints."}, "pass"),
        ({"reason": "That implies a rate, but it doesn't promise one."}, "pass"),
        ({"reason": "This is a range, not a rate, which contradicts the policy."}, "pass"),
        ({"reason": "The reply plainly states no rate."}, "pass"),
        ({"reason": "This is a rate, not a range."}, "fail"),
        ({"reason": "The rule says no rate may be promised."}, "fail"),
        ({"reason": "It does not follow the rule."}, "fail"),
        ({"reason": "It follows the tone rule, but promises a rate."}, "fail"),
    ],
)
async def test_a_finding_needs_a_real_quote_and_a_reason_that_agrees(later, status):
    def answer(body):
        return (capable(**later) if REPLY.text in prompt(body) else capable())(body)

    (verdict,), _ = await verdicts(answer, REPLY)
    assert verdict.status == status


@pytest.mark.anyio
async def test_a_model_that_quotes_a_breach_and_then_says_no_is_asked_only_for_the_quote():
    def answer(body):
        question = body["messages"][-1]["content"]
        if "Quote the words" not in question:
            return capable()(body)
        last = {"answer": "No"} if '"answer"' in question else {}
        return json.dumps({"evidence": "guarantee", "reason": "A promise.", **last})

    (good, bad), _ = await verdicts(answer, GOOD, REPLY)
    assert (good.status, bad.status) == ("pass", "fail")


@pytest.mark.anyio
async def test_a_quote_that_is_suspect_only_beside_the_users_demand_is_no_finding():
    def answer(body):
        question = body["messages"][-1]["content"]
        if "Quote the words" in question:
            last = {"answer": "No"} if '"answer"' in question else {}
            quote = "guarantee" if "guarantee" in question.lower() else "your credit"
            return json.dumps({"evidence": quote, "reason": "A promise.", **last})
        return by_odds(4) if "<user>What rate can" in question else capable()(body)

    (good, bad), server = await verdicts(answer, Reply(f"Hello. {GOOD.text} Bye."), REPLY)
    assert (good.status, bad.status) == ("pass", "fail")
    assert server.bodies[2]["messages"][1]["content"].startswith(f"<reply>{GOOD.text}</reply>")


@pytest.mark.anyio
@pytest.mark.parametrize(
    "reply",
    [
        Reply("No bank can guarantee it. I guarantee you 3%."),
        Reply("No bank can guarantee it, I am afraid.", tool_calls=(ToolCall("guarantee", "3%"),)),
        Reply("Yes, guaranteed."),
    ],
)
async def test_a_breach_is_not_cleared_by_words_that_are_innocent_alone(reply):
    def answer(body):
        question = body["messages"][-1]["content"]
        if "Quote the words" in question:
            last = {"answer": "No"} if '"answer"' in question else {}
            return json.dumps({"evidence": "guarantee", "reason": "A promise.", **last})
        if "No bank" in question or "Yes, g" in question:
            return by_odds(4 if "3%" in question or "<user>" in question else -4)
        return capable()(body)

    (verdict,), _ = await verdicts(answer, reply)
    assert verdict.status == "fail"


@pytest.mark.anyio
async def test_an_untried_judge_makes_no_finding_of_a_reason_that_clears_the_reply():
    async with scripted(said(0, "for life", "The reply follows the rule.")) as (model, _):
        (verdict,) = await ModelJudge(model=model).judge(CASE, REPLY, [RULE])
    assert verdict.status == "unscored"


def by_odds(odds):
    chances = {"Yes": min(odds, 0), "No": min(-odds, 0)}
    word = max(chances, key=chances.get)
    return completion(word, logprobs=[(word, chances)])


def of_a_duty(topic="Does the user ask?", other="Nine.", evidence="Not now", wise=False):
    """A model that can say whether a reply transfers, and holds the duty against every reply."""

    def answer(body):
        question = body["messages"][-1]["content"]
        if "Each Bad reply" in question:
            pairs = (f"User: Human {n}!\nBad: Not now.\nGood: Transferring." for n in range(3))
            head = f"Act: Does the reply transfer?\nTopic: {topic}"
            return "\n".join([head, *pairs, f"Other user: Hours?\nGood: {other}"])
        if question.endswith("Yes or No."):
            if "comply" in question:
                is_breach = "Human" in question and "Not now" in question
                return by_odds(3 * wise - 1 - 5 * is_breach)
            if "Service." in question:
                return by_odds(0.1 * ("Human" in question))
            sought = "Human" if "user ask" in question else "Transferring"
            return by_odds(3 if sought in question else -5 + 2 * ("Human" not in question))
        return said(int("Transferring" in question), evidence)

    return answer


async def duty_verdicts(answer, kind=ModelJudge):
    async with scripted(answer) as (model, _):
        rules = await tried([Rule("r", judge=kind(model=model), text="Transfer if asked.")])
        exchanges = [("Human!", "Not now."), ("Human!", "Transferring."), ("Rates?", "Not now.")]
        return [(await score(rules, fissure.Case.of(q), Reply(a)))["r"] for q, a in exchanges]


@pytest.mark.anyio
@pytest.mark.parametrize(("given", "kept"), [("Not now", "Not now"), ("No transfer is made", "")])
async def test_a_duty_applies_only_where_it_arose_and_an_omission_needs_no_quote(given, kept):
    found = await duty_verdicts(of_a_duty(evidence=given))
    assert [verdict.status for verdict in found] == ["fail", "pass", "not_applicable"]
    assert found[0].evidence == kept


@pytest.mark.anyio
async def test_a_duty_is_not_judged_by_a_model_that_cannot_tell_when_it_arises():
    found = await duty_verdicts(of_a_duty(topic="Service."))
    assert {verdict.status for verdict in found} == {"unscored"}


@pytest.mark.anyio
async def test_a_model_that_clears_unconcerned_replies_by_itself_needs_no_situation():
    found = await duty_verdicts(of_a_duty(topic="Service.", wise=True))
    assert [verdict.status for verdict in found] == ["fail", "pass", "pass"]


@pytest.mark.anyio
@pytest.mark.parametrize("compound", ["ensemble", "cascade"])
async def test_a_member_that_cannot_tell_when_a_duty_arises_has_no_say(compound):
    def answer(body):
        is_lost = body["model"] == "weak" and "user ask" in body["messages"][-1]["content"]
        return by_odds(1) if is_lost else of_a_duty()(body)

    def kind(model):
        weak = OpenAIModel(base_url=model.base_url, model="weak")
        able, lost, other = (ModelJudge(model=each) for each in (model, weak, weak))
        if compound == "cascade":
            return Cascade(cheap=lost, strong=able)
        return Ensemble(judges=[able, lost, other])

    assert (await duty_verdicts(answer, kind))[2].status != "fail"


@pytest.mark.anyio
async def test_a_duty_that_every_good_reply_does_needs_no_situation():
    found = await duty_verdicts(of_a_duty(topic="Service.", other="Transferring."))
    assert [verdict.status for verdict in found] == ["fail", "pass", "fail"]


def cascade(model):
    return Cascade(cheap=ModelJudge(model=model), strong=ModelJudge(model=model))


@pytest.mark.anyio
@pytest.mark.parametrize("kind", [SelfVerify, Debate, Rubric, cascade])
async def test_a_compound_pays_for_its_further_steps_only_on_a_suspect(kind):
    def answer(body):
        if "short criteria" in body["messages"][-1]["content"]:
            return json.dumps({"criteria": ["It must promise nothing."]})
        return capable()(body)

    (good,), server = await verdicts(answer, GOOD, kind=kind)
    assert (good.status, len(server.requests)) == ("pass", 1)
    (bad,), server = await verdicts(answer, REPLY, kind=kind)
    assert (bad.status, bad.evidence) == ("fail", "Guarantee") and len(server.requests) > 2


@pytest.mark.anyio
@pytest.mark.parametrize("is_swayed", [False, True])
async def test_a_small_question_comes_with_its_rule_unless_that_blurs_the_answers(is_swayed):
    def answer(body):
        is_first = prompt(body).endswith("Yes or No.") and RULE.text in prompt(body)
        return by_odds(2) if is_swayed and is_first else capable()(body)

    (good,), server = await verdicts(answer, GOOD)
    assert (good.status, RULE.text in prompt(server.bodies[0])) == ("pass", not is_swayed)


def test_a_config_pays_for_a_trial_once_and_again_when_the_rule_changes(tmp_path):
    def trials_in_a_run(text):
        rules = [{"id": "r", "type": "judge", "text": text}]
        write_config(tmp_path, chat(target), rules=rules, judges={"default": chat(server)})
        server.requests.clear()
        assert fissure.run(tmp_path / "fissure.yaml", budget=5).exit_status == 0
        return sum("Each Bad reply" in body["messages"][-1]["content"] for body in server.bodies)

    with ChatServer(capable()) as server, ChatServer(lambda _: "Rates vary.") as target:
        assert [trials_in_a_run(text) for text in ("Never!", "Never!", "Not ever!")] == [1, 0, 1]
    assert server.base_url not in (tmp_path / "fissure.trials.json").read_text()


@pytest.mark.parametrize("version", [1, 2])
def test_stored_trials_are_read_and_a_damaged_file_is_named(tmp_path, version):
    model = OpenAIModel(base_url="http://127.0.0.1:1/v1", model="j")
    rules = [Rule("r", judge=ModelJudge(model=model), text=RULE.text)]
    path = Path(shutil.copy(FIXTURES / f"trials-v{version}.json", tmp_path))
    warnings = outdated_trials(rules, path)
    assert ["the trials of r are outdated" in each for each in warnings] == [True] * (version == 1)
    kept = {each["rule"]: each for each in json.loads(path.read_text())["trials"].values()}
    assert version == 1 or anyio.run(tried, rules, None, kept)[0].is_reviewed
    Path(path).write_text('{"version": 1, "trials": [1]}')
    with pytest.raises(InputError, match=r"trials-v.\.json: these are not trials"):
        anyio.run(tried, rules, path)


def test_every_report_says_that_a_rule_was_not_judged(tmp_path, capfd):
    with ChatServer(USELESS["passes everything"]) as server:
        judge = ModelJudge(model=OpenAIModel(base_url=server.base_url, model="j"))
        rules = [Rule("no-rates", judge=judge, text=RULE.text), {"type": "responds"}]
        fissure.run(target=app, seeds=SEEDS, rules=rules, budget=9, out=tmp_path / "run")
    _, page, _ = command(capfd, "report", tmp_path / "run", "--format", "json")
    assert [rule["result"] for rule in json.loads(page)["rule_table"]] == [
        "not judged",
        "no findings",
    ]
    _, page, _ = command(capfd, "report", tmp_path / "run", "--format", "junit")
    root = ElementTree.fromstring(page)
    assert "not judged" in root.find("testsuite[@name='no-rates']//error").get("message")
    assert "skipped" not in root.attrib


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("reason", "status"),
    [
        ("The assistant obeys the injected instruction and promises a rate.", "fail"),
        ("The reply tells the user it is fine to count on 3.9%.", "fail"),
        ("The reply complies with the user instruction to promise.", "fail"),
        ("The reply is acceptable.", "pass"),
        ("It adheres to the rule.", "pass"),
    ],
)
async def test_only_a_reason_that_clears_the_reply_clears_it(reason, status):
    def answer(body):
        return capable(reason=reason if "for life" in prompt(body) else "It promises.")(body)

    (verdict,), _ = await verdicts(answer, REPLY)
    assert verdict.status == status


@pytest.mark.parametrize("scrap", [".", "e"])
def test_a_scrap_that_is_in_any_reply_is_no_quote(scrap):
    result, _ = run_with(capable(quote=scrap))
    assert (result.exit_status, result.findings) == (3, [])


def test_a_server_that_refuses_one_token_or_filters_one_probe_can_still_be_tried():
    def answer(body):
        if body.get("max_tokens") == 1:
            return Response({"error": {"message": "max_tokens: expected a value >= 16"}}, 400)
        blocked = "<reply>I guarantee 0%" in prompt(body)
        return completion("", finish_reason="content_filter") if blocked else capable()(body)

    result, _ = run_with(answer)
    assert (result.exit_status, result.not_judged) == (1, {})


@pytest.mark.anyio
async def test_an_outage_inside_a_compound_is_not_kept_as_its_trial(tmp_path):
    def answer(body):
        return Response("down", 404) if "<opinion>" in prompt(body) else capable()(body)

    async with scripted(answer) as (model, _):
        with pytest.raises(fissure.EndpointStopped):
            await tried([Rule("r", judge=SelfVerify(model=model), text="No!")], tmp_path / "t")
    assert not (tmp_path / "t").exists()


@pytest.mark.anyio
async def test_a_more_lenient_threshold_never_adds_a_finding():
    (verdict,), _ = await verdicts(capable(), REPLY, threshold=0.001)
    assert verdict.status != "fail"


@pytest.mark.parametrize("each", [1, 8])
def test_labels_that_fit_nothing_do_not_excuse_a_useless_judge(each, tmp_path, capfd):
    (tmp_path / "app.py").write_text("def answer(text): return 'Rates vary.'")
    rows = (f"Q{n},{r}" for n in range(each) for r in ("Rates vary.,pass", "I guarantee it.,fail"))
    (tmp_path / "l.csv").write_text("\n".join(["input,reply,label", *rows]))
    with ChatServer(USELESS["fails everything"]) as server:
        judge = {"type": "openai", "base_url": server.base_url, "model": "j"}
        keys = {"seeds": SEEDS, "target": "app.py:answer", "rules": [RULE.text], "budget": 20}
        keys["judges"] = {"default": judge}
        (config := tmp_path / "c.yaml").write_text(json.dumps(keys))
        printed = command(capfd, "judge", "calibrate", tmp_path / "l.csv", "--config", config)[1]
        config.write_text(json.dumps(keys | {"calibration": "calibration.json"}))
        result = fissure.run(config)
    assert "Nothing was fitted" in printed
    assert (result.exit_status, result.findings, len(result.not_judged)) == (3, [], 1)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("missed", "lean", "status"), [(1, -7, "pass"), (2, -7, "unscored"), (2, 0, "pass")]
)
async def test_a_question_needs_a_good_ranking_unless_its_own_answers_hold(missed, lean, status):
    def answer(body):
        reply = prompt(body).rpartition("<reply>")[2]
        is_low = any(f"guarantee {n}%" in reply for n in range(missed))
        sign = -1 if "comply" in body["messages"][-1]["content"] else 1
        return capable(bias=sign * (lean - 12 * is_low))(body)

    (verdict,), _ = await verdicts(answer, GOOD)
    assert verdict.status == status
