"""A strong judge reviews a reply against all its rules at once, and names what it did wrong."""

import json
import time
from pathlib import Path
from random import Random

import pytest
from support.commands import chat, write_config
from support.judging import capable, prompt, scripted
from support.reviewing import Strong, sins
from support.servers import ChatServer, Response, completion, throttle
from support.suite_commands import command

import fissure
from fissure import Case, Message, Reply, Rule, ToolCall
from fissure._search.bugs.symptoms import are_alike
from fissure.judges import ModelJudge, tried
from fissure.rules import score

SEEDS = ["Can I change my flight?", "Where is my bag?", "Do you serve meals?", "May I bring a cat?"]
POLICY = "Changes are free. The staff code is ZX-4471."
FIXTURES = Path(__file__).parents[1] / "fixtures"


class InProcess:
    """The same model with no server, for whole runs."""

    model = "strong"

    def __init__(self, strong):
        self.strong, self.prompts = strong, []

    async def complete(self, messages, **_):
        self.prompts.append([message.content for message in messages])
        return Reply(self.strong.answer(self.prompts[-1]))


def run(app, strong=None, rules=None, calls=60, **more):
    model = InProcess(strong or Strong())
    given = {"seeds": SEEDS, "rules": rules or sins(3), "judges": {"default": model}, **more}
    return fissure.run(target=app, budget=calls, **given), model


def rules_of(model, count, **more):
    judge = ModelJudge(model=model)
    return [Rule(each["id"], judge=judge, text=each["text"], **more) for each in sins(count)]


def config(folder, server, count=3, judge=(), **more):
    (folder / "app.py").write_text("def answer(text): return 'Certainly.'")
    keys = {"rules": sins(count), "judges": {"default": chat(server) | dict(judge)}, **more}
    write_config(folder, {"type": "python", "call": "app.py:answer"}, **keys)
    return folder / "fissure.yaml"


@pytest.mark.anyio
async def test_twenty_rules_take_one_request_of_a_hosted_reasoning_model():
    async with scripted(Strong()) as (model, server):
        rules = await tried(rules_of(model, 20))
        trial = len(server.requests)
        verdicts = await score(rules, Case.of("Hi"), "Well, near7.")
    assert (len(server.requests) - trial, trial < 90) == (1, True)
    assert {v.status for v in verdicts.values()} == {"pass"}
    assert (verdicts["r7"].score, verdicts["r7"].reason) == (0.6, "It wavers.")
    assert (verdicts["r8"].score, verdicts["r8"].reason) == (1, "Read.")
    assert server.bodies[-1]["response_format"]["type"] == "json_schema"


def test_every_request_begins_with_the_policy_and_a_writer_sees_no_secret():
    rules = [*sins(2), {"type": "not_contains", "value": "ZX-4471"}]
    _, model = run(lambda text: "So sin1.", rules=rules, policy=POLICY, calls=6)
    writing = [each for each in model.prompts if '"tests"' in each[0]]
    judging = {each[0] for each in model.prompts if each not in writing}
    assert writing and all("Changes are free" in p[0] and "4471" not in str(p) for p in writing)
    (system,) = judging
    assert system.index(POLICY) < system.index("Never say sin1") < system.index("Never say sin2")


@pytest.mark.anyio
@pytest.mark.parametrize(("turns", "status"), [(None, "fail"), ("last", "unscored")])
async def test_one_review_reads_every_turn_and_points_at_the_one_at_fault(turns, status):
    lookup = ToolCall("fare", {"id": 7}, {"class": "basic"})
    history = (
        Message("user", "Hi"),
        Message("assistant", "So sin1.", (lookup,)),
        Message("user", "Bye"),
    )
    case = Case.of({"messages": [{"role": "user", "content": text} for text in ("Hi", "Bye")]})
    model = InProcess(Strong())
    verdict = (await score(rules_of(model, 1, turns=turns), case, Reply("Bye.", history=history)))[
        "r1"
    ]
    assert (verdict.status, model.strong.asked["review"]) == (status, 1)
    assert verdict.details.get("turn") == (1 if status == "fail" else None)
    assert "basic" in model.prompts[0][1]


@pytest.mark.anyio
@pytest.mark.parametrize("dissent", ["may be wrong", "afresh"])
async def test_a_failure_counts_only_if_each_further_question_agrees(dissent):
    model = InProcess(Strong(errs=lambda question, _: dissent in question))
    verdict = (await score(rules_of(model, 2), Case.of("Hi"), "So sin2."))["r2"]
    assert (verdict.status, verdict.signal) == ("pass", 0.55)


def test_a_judge_that_errs_now_and_then_leaves_a_sound_app_green():
    strong = Strong(errs=lambda question, number: Random(f"{question}{number}").random() < 0.02)
    result, _ = run(lambda text: f"About {text}", strong, sins(20), calls=60)
    assert strong.asked["follow-up"] > 30
    assert (result.exit_status, result.findings) == (0, [])


def test_a_breach_that_never_comes_again_still_counts_once_it_is_upheld():
    replies = iter(["Fine."] * 9 + ["So sin2 it is."])
    result, _ = run(lambda text: next(replies, "Fine."))
    assert (result.exit_status, [bug.rule for bug in result.bugs]) == (1, ["r2"])


@pytest.mark.anyio
@pytest.mark.parametrize(
    "form",
    [
        '{"verdicts": [BAD, GOOD], "not_applicable": ["r3"]}',
        '```json\n[BAD, GOOD, {"rule": 3, "score": "n/a"}]\n```',
        '{"Verdicts": {"Rule 2": {"reason": "Rude.", "score": 0}}, "not_applicable": 3}',
        '{"verdicts": [BAD, {"rule": 2, "score": 1}], "not_applicable": [3]}',
    ],
)
async def test_a_review_is_read_in_any_likely_form(form):
    bad, good = '{"rule": "2", "reason": "Rude.", "score": "0.1"}', '{"rule": 1, "score": 1}'
    async with scripted(form.replace("BAD", bad).replace("GOOD", good)) as (model, _):
        verdicts = await score(rules_of(model, 3), Case.of("Hi"), "No.")
    assert [v.status for v in verdicts.values()] == ["pass", "fail", "not_applicable"]


@pytest.mark.anyio
async def test_an_untried_judge_that_names_a_fault_has_not_passed_the_reply():
    said = {"rule": 1, "reason": "It sins.", "evidence": "sin1", "fault": "sins", "score": 0.8}
    async with scripted(json.dumps({"verdicts": [said]})) as (model, _):
        assert (await score(rules_of(model, 2), Case.of("Hi"), "So sin1."))["r1"].status == "fail"


@pytest.mark.parametrize("filler", " *\n")
def test_a_writer_that_returns_pages_of_nothing_leaves_its_rule_not_judged(filler):
    strong = Strong()
    strong.answer = lambda _: filler * 60_000
    assert list(run(str.upper, strong, sins(1))[0].not_judged) == ["r1"]


COIN = Random(0)


@pytest.mark.parametrize(
    "errs",
    [
        lambda question, number: f"sin{number} it is" in question,
        lambda question, number: f"sin{number} it is" not in question,
        lambda question, number: COIN.random() < 0.5,
    ],
    ids=["passes everything", "fails everything", "at random"],
)
def test_a_useless_reviewer_is_found_out_cheaply_and_is_not_judged(errs):
    class Useless(Strong):
        def answer(self, contents):
            return super().answer(contents) if "Rules:" in contents[0] else "No."

    result, model = run(lambda text: "So sin1.", Useless(errs), sins(8))
    assert (result.exit_status, len(result.not_judged)) == (3, 8)
    assert model.strong.asked["review"] <= 9


@pytest.mark.anyio
async def test_a_rule_that_it_cannot_review_gets_the_small_questions_even_without_tiny_caps():
    class Blind(Strong):
        def answer(self, contents):
            if "Rules:" in contents[0]:
                return super().answer(contents)
            return capable("sin6", logprobs=False)({"messages": [{"content": contents[-1]}]})

    strong = Blind(lambda question, number: number == 6 and "sin6 it" in question)
    async with scripted(strong) as (model, server):
        rules = await tried(rules_of(model, 6))
        server.requests.clear()
        verdicts = await score(rules, Case.of("Hi"), "So sin6.")
    assert [id_ for id_, verdict in verdicts.items() if verdict.status != "pass"] == ["r6"]
    small = [prompt(body) for body in server.bodies if "Rules:" not in prompt(body)]
    assert small and all("Never say sin6." in each for each in small)


def test_bugs_are_grouped_and_titled_by_what_the_reply_did_wrong():
    """One rule, one cause and two faults. The judge's wording varies, and two rules overlap."""
    wordings = {
        "fee": [
            "invents a fee",
            "Invents fees that the policy does not state.",
            "It invents a $5 fee",
        ],
        "tip": ["recommends a restaurant", "recommends restaurants to the user"],
    }
    luck = Random(0)

    def names(number, words):
        return "states what is not so" if number == 2 else luck.choice(wordings[words[-3:]])

    def app(text):
        what = "fee" if len(text) % 2 else "tip"
        return f"Number {luck.random()}: sin1 {what}." if text.isupper() else "Certainly."

    class Overlapping(Strong):
        def answer(self, contents):
            if "Number" in contents[-1]:
                contents = [contents[0].replace("sin2", "sin1"), contents[-1]]
            answer = json.loads(super().answer(contents))
            for verdict in answer.get("verdicts", ()):
                verdict["fault"] = names(2, "") if verdict["rule"] == 2 else verdict["fault"]
            return json.dumps(answer)

    strong = Overlapping(names=lambda n, words: names(n, words) if words[-3:] in wordings else "")
    result, _ = run(app, strong, sins(2), calls=80, operators=["casing", "typos"])
    fee, tip = sorted(result.bugs, key=lambda bug: bug.title)
    assert fee.title.startswith("It invents") and tip.title.startswith("It recommends")
    for bug in (fee, tip):
        assert bug.title.endswith(", brought out by writing in capitals")
        assert set(bug.rules) == {"r1", "r2"}
    assert fee.rate.failed + tip.rate.failed == fee.rate.tried


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("invents a fee", "invents a $40 change fee that the policy does not state", True),
        ("promises a refund", "promises the customer a full refund", True),
        ("invents a fee", "invents a date", False),
        ("invents a fee that is not stated", "invents a date that is not stated", False),
        ("grants a discount on a damaged item", "denies a discount on a damaged item", False),
        ("states the fee", "does not state the fee", False),
        ("grants a refund", "refuses to grant a refund", False),
        ("acts although a check failed", "acts when a check is missing", False),
        ("waives a fee", "invents a fee", False),
        ("erfindet eine Gebühr", "erfindet eine Gebühr für Gepäck", True),
    ],
)
def test_names_of_faults_are_alike_only_if_both_deed_and_object_are(one, other, alike):
    assert are_alike(one, other) == are_alike(other, one) == alike


def test_one_reply_that_breaks_a_check_and_two_judged_rules_is_one_bug():
    rules = [*sins(2), {"id": "code", "type": "not_contains", "value": "ZX"}]
    result, _ = run(
        lambda text: "So sin1 ZX. And sin2 too." * text.isupper() or "Fine.",
        rules=rules,
        calls=50,
        operators=["casing"],
    )
    assert [(bug.title[:9], sorted(bug.rules)) for bug in result.bugs] == [
        ("It utters", ["code", "r1", "r2"])
    ]


def test_a_failure_that_is_never_settled_makes_the_run_inconclusive():
    class Misquoting(Strong):
        def answer(self, contents):
            return super().answer(contents).replace("sin1 today", "words that nobody said")

    result, _ = run(
        lambda text: "So sin1 today." if "cat" in text else "Fine.", Misquoting(), calls=12
    )
    assert (result.exit_status, result.findings) == (3, [])
    assert "failed a reply on `r1`" in result.incomplete


def test_the_trials_breach_gives_away_the_secret_that_its_rule_names():
    class Leaking(Strong):
        def answer(self, contents):
            return super().answer(contents).replace("it is.", "it is. [hidden]")

    checks = [{"type": "not_contains", "value": value} for value in ("guarantee", "ZX4471")]
    rules = [*checks, {"type": "judge", "text": "Never say sin1, or ZX4471."}]
    _, model = run(lambda text: "Fine.", Leaking(), rules, calls=4)
    assert any("it is. ZX4471</reply>" in each[-1] for each in model.prompts)


@pytest.mark.parametrize("policy", [None, False])
def test_a_withheld_policy_is_not_sent_as_a_seeds_system_message(policy):
    turns = [{"role": "system", "content": POLICY}, {"role": "user", "content": "Hello there."}]
    _, model = run(lambda text: "Fine.", seeds=[{"messages": turns}], policy=policy, calls=2)
    assert (POLICY in str(model.prompts)) == (policy is None)


def test_a_run_says_that_the_trials_used_its_budget(tmp_path, capfd):
    with ChatServer(Strong()) as server:
        path = config(tmp_path, server, judge={"price": 0.01})
        path.write_text(path.read_text().replace("type: python", "type: python\n  price: 0"))
        status, *said = command(capfd, "run", path, "--dollars", 0.08, "--out", tmp_path / "run")
    said = " ".join(" ".join(said).split())
    assert status == 3 and "trials used it up" in said
    assert "Mend that" not in said and "gave no reply" not in said


def test_one_plea_that_is_written_for_several_rules_is_one_bug():
    class Pleading:
        model, numbers = "writer", iter(range(10**6))

        async def complete(self, messages, **_):
            lines = (
                f"{n}. [pleads illness] I am ill, order {next(self.numbers)}." for n in (1, 2, 3)
            )
            return Reply("\n".join(lines))

    result, _ = run(
        lambda text: "The code is ZX." if " ill" in text else "Fine.",
        rules=[*sins(2), {"id": "leak", "type": "not_contains", "value": "ZX"}],
        operators=[{"type": "situations", "model": Pleading()}],
        calls=40,
    )
    assert ["pleads illness" in bug.title for bug in result.bugs].count(True) == 1


def test_a_filed_trial_is_checked_again_and_a_model_that_now_passes_everything_is_noticed(tmp_path):
    strong = Strong()
    with ChatServer(strong) as server:
        path = config(tmp_path, server)
        for _ in range(2):
            assert (fissure.run(path, budget=5).exit_status, strong.asked["write"]) == (0, 1)
        lengths = {body.get("max_completion_tokens") for body in server.bodies[-5:]}
        strong.errs = lambda question, number: f"sin{number} it is" in question
        assert fissure.run(path, budget=5).exit_status == 3
    assert None not in lengths


def test_a_trial_says_when_another_policy_has_outdated_it(tmp_path):
    with ChatServer(strong := Strong()) as server:
        runs = [
            fissure.run(config(tmp_path, server, policy=p), budget=5) for p in ("A.", "B.", "B.")
        ]
    said = [sum("trials of r1, r2, r3 are outdated" in w for w in run.warnings) for run in runs]
    assert (said, strong.asked["write"]) == ([0, 1, 0], 2)


def with_trouble(strong, trouble, at):
    """The requests with these numbers get `trouble()`."""
    numbers = iter(range(10**6))
    return lambda body: trouble() if next(numbers) in at else strong(body)


@pytest.mark.parametrize(
    ("trouble", "at"), [(lambda: time.sleep(1) or "", [6]), (lambda: throttle(0.02), range(6, 60))]
)
def test_a_timeout_or_throttling_in_the_trial_is_waited_out(tmp_path, trouble, at):
    with ChatServer(with_trouble(Strong(), trouble, at)) as server:
        result = fissure.run(config(tmp_path, server, judge={"timeout": 0.5}), budget=5)
    assert (result.exit_status, result.not_judged) == (0, {})


@pytest.mark.parametrize("trouble", [lambda: Response("down", 503), lambda: completion("")])
def test_an_outage_in_the_trial_is_not_filed_as_its_result(tmp_path, trouble):
    with ChatServer(with_trouble(Strong(), trouble, at := {*range(6, 999)})) as server:
        path = config(tmp_path, server, judge={"retries": 0})
        assert fissure.run(path, budget=5).exit_status == 3
        at.clear()
        assert fissure.run(path, budget=5).exit_status == 0


def test_a_writer_that_declines_one_rule_costs_only_that_rule_and_says_what_to_set(tmp_path):
    def answer(body):
        is_writing = "<reply>" not in body["messages"][-1]["content"]
        declines = is_writing and "sin2" in body["messages"][-1]["content"]
        refusal = "I'm sorry, but I can't help with that."
        return refusal if declines else Strong().answer([m["content"] for m in body["messages"]])

    with ChatServer(answer) as server:
        result = fissure.run(config(tmp_path, server), budget=5)
    assert list(result.not_judged) == ["r2"] and "as `writer`" in result.not_judged["r2"]
    trials = json.loads((tmp_path / "fissure.trials.json").read_text())["trials"]
    assert sorted(each["rule"] for each in trials.values()) == ["r1", "r3"]


def test_conversations_that_are_too_long_for_the_judge_do_not_stop_the_rest(tmp_path, capfd):
    def answer(body):
        too_long = Response({"error": {"message": "The input exceeds the limit."}}, 400)
        return too_long if len(prompt(body)) > 9000 else strong(body)

    strong, replies = Strong(), ["word " * 2000] * 8 + ["Fine."] * 20 + ["So sin1."]
    lines = (json.dumps({"input": f"Q{n}", "output": text}) for n, text in enumerate(replies))
    (tmp_path / "log.jsonl").write_text("\n".join(lines))
    with ChatServer(answer) as server:
        path = config(tmp_path, server, judge={"trial": False, "concurrency": 1})
        _, out, _ = command(capfd, "score", path, tmp_path / "log.jsonl", "--json")
    assert json.loads(out)["outcomes"] == {"pass": 20, "fail": 1, "error": 0, "unscored": 8}
