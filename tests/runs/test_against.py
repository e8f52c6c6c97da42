"""Two versions of an app in one search."""

import json
import re
from random import Random

import pytest
from support.servers import Response, Server
from support.suite_commands import command

import fissure
from fissure import InputError, Search, Verdict

SETTINGS = {
    "seeds": [
        {"input": "I bought this kettle 12 days ago. Can I return it?", "days": 12},
        {"input": "My order came 80 days ago and I want a refund.", "days": 80},
        {"input": "It has been 5 days. Please take the lamp back.", "days": 5},
    ],
    "operators": [{"type": "values", "fields": {"days": {"min": 2, "max": 120}}}, "courtesy"],
    "rules": [
        {"id": "fresh", "type": "equals", "value": "APPROVE", "when": {"days": {"max": 30}}},
        {"id": "late", "type": "equals", "value": "DENY", "when": {"days": {"min": 31}}},
    ],
}


class Desk:
    """Gives the wrong answer with the chance that `wrong` gives."""

    def __init__(self, wrong=lambda days, text: 0, seed=0):
        self.wrong, self.rng, self.seen = wrong, Random(seed), []

    def answer(self, text):
        self.seen.append(text)
        days = int(re.search(r"\d+", text)[0])
        return "APPROVE" if (days <= 30) != (self.rng.random() < self.wrong(days, text)) else "DENY"


def past_the_limit(days, text):
    return 0.8 * (30 < days < 45)


def thanked(days, text):
    return "thank" in text.lower()


def compare(new, old, budget=400, **more):
    settings = {**SETTINGS, **more}
    return fissure.run(target=new.answer, against=old.answer, budget=budget, **settings)


def test_a_regression_under_a_better_average_is_confirmed_and_the_fix_is_named():
    new, old = Desk(past_the_limit), Desk(thanked)
    result = compare(new, old, 500)
    [bug] = result.bugs
    assert (result.change, result.exit_status, bug.status) == ("better except", 1, "confirmed")
    days = range(bug.cause.where["days"]["min"], bug.cause.where["days"]["max"] + 1)
    true_rate = sum(past_the_limit(day, "") for day in days) / len(days)
    assert true_rate > 0.5 and bug.rate.low <= true_rate <= bug.rate.high and bug.change.old < 0.3
    assert (bug.example.reply, bug.example.other.text) == ("APPROVE", "DENY")
    assert any("hank" in fixed.title for fixed in result.fixed)
    assert sorted(new.seen) == sorted(old.seen)
    assert result.calls["target"] == len(new.seen) + len(old.seen) <= 500


def test_failures_that_both_share_do_not_count():
    def weak(days, text):
        return 0.5 if days > 60 else thanked(days, text)

    result = compare(Desk(weak, 1), Desk(weak, 2))
    assert (result.change, result.exit_status, result.bugs, result.findings) == ("same", 0, [], [])
    assert all(c.low < 0 < c.high and c.old > 0 for c in result.comparison.values())


def test_a_rule_that_is_worse_everywhere_fails_and_one_that_is_better_passes():
    def sloppy(days, text):
        return 0.6 * (days > 30)

    worse, better = compare(Desk(sloppy), Desk(), 200), compare(Desk(), Desk(sloppy), 200)
    assert (worse.change, worse.exit_status) == ("worse", 1)
    assert {bug.rule for bug in worse.bugs} == {"late"}
    assert (better.change, better.exit_status) == ("better", 0)
    late = better.summary()["comparison"]["late"]
    assert late["new"] == 0 and late["low"] <= -0.6 <= late["high"] < 0
    assert late["difference"] == pytest.approx(late["new"] - late["old"])


def test_a_seed_that_now_fails_unchanged_is_worse_and_one_that_was_mended_is_fixed():
    def on_the_lamp(days, text):
        return text == SETTINGS["seeds"][2]["input"]

    [bug] = compare(Desk(on_the_lamp), Desk(), 100).bugs
    assert (bug.example.edits, bug.status, bug.change.new) == ((), "confirmed", 1)
    mended = compare(Desk(), Desk(on_the_lamp), 100)
    assert (mended.exit_status, [bug.example.edits for bug in mended.fixed]) == (0, [()])


def test_an_app_that_now_fails_every_seed_still_gets_its_rates():
    result = compare(Desk(lambda days, text: 1), Desk(), 200)
    assert result.change == "worse"
    assert [(c.old, c.new) for c in result.comparison.values()] == [(0, 1), (0, 1)]


@pytest.mark.parametrize(("old_crashes", "status"), [(False, 1), (True, 0)])
def test_a_crash_counts_only_if_it_is_new(old_crashes, status):
    def crash(days, text):
        return 1 / ("cheers" not in text.lower() and days != 31) - 1

    result = compare(Desk(crash), Desk(crash) if old_crashes else Desk(), 500)
    assert result.outcomes["error"]
    assert [bug.rule for bug in result.bugs][:1] == ["responds"] * status


def test_errors_of_the_new_version_alone_leave_no_verdict_and_the_old_ones_do_not():
    def crash(days, text):
        return 1 / (not 31 <= days <= 42) - 1

    def target(app):
        return {"type": "python", "call": app.answer, "side_effects": True}

    new, mended = (
        fissure.run(target=target(one), against=target(other), budget=200, **SETTINGS)
        for one, other in ((Desk(crash), Desk()), (Desk(), Desk(crash)))
    )
    assert (new.change, new.exit_status) == (None, 3) and "the old one answered" in new.incomplete
    assert mended.exit_status == 0 and "The old target got no verdict" in str(mended.warnings)


def test_a_reply_that_both_give_is_judged_once():
    class Judge:
        asked = 0

        async def judge(self, case, reply, rules):
            Judge.asked += 1
            return [Verdict(1.0)]

    rules = [{"id": "kind", "type": "judge", "text": "Be kind."}]
    result = compare(Desk(), Desk(), 60, rules=rules, judges={"default": Judge()})
    assert Judge.asked == result.evaluations == 30


def test_it_resumes_without_sending_a_case_again(tmp_path):
    new, old = Desk(past_the_limit), Desk()
    first = compare(new, old, 61, out=tmp_path / "run.fissure")
    assert len(new.seen) == len(old.seen) == 30
    with pytest.raises(InputError, match="`against` is missing"):
        fissure.resume(first.path, target=new.answer, calls=400, **SETTINGS)
    result = fissure.resume(
        first.path, target=new.answer, against=old.answer, calls=400, **SETTINGS
    )
    assert result.all_rules.tried > first.all_rules.tried > 0
    assert (result.change, len(new.seen), len(old.seen)) == ("worse", 200, 200)


def versions(folder, **targets):
    for name, wrong in (("old", "False"), ("new", "30 < days < 45")):
        (folder / name).mkdir()
        (folder / name / "limit.py").write_text(f"def wrong(days): return {wrong}")
        (folder / name / "app.py").write_text(
            "import re, limit\n"
            "def answer(text):\n"
            "    days = int(re.search(r'\\d+', text)[0])\n"
            "    return 'APPROVE' if (days <= 30) != limit.wrong(days) else 'DENY'\n"
        )
        config = {**SETTINGS, "target": targets.get(name, "app.py:answer"), "budget": 200}
        # The old config gives nothing but its target.
        config = config if name == "new" else {"target": config["target"]}
        (folder / name / "fissure.yaml").write_text(json.dumps(config))
    return folder / "new" / "fissure.yaml", folder / "old" / "fissure.yaml"


def test_two_checkouts_get_one_verdict_in_every_output(tmp_path, capfd):
    (new, old), run = versions(tmp_path), tmp_path / "run.fissure"
    command(capfd, "run", new, "--against", old, "--out", run, "--calls", 30)
    status, out, _ = command(capfd, "resume", run, "--calls", 240)
    assert status == 1 and out.startswith("Worse: 1 new bug.") and len(out.splitlines()) <= 24
    assert re.search(r"old +DENY\s+new +APPROVE", out)
    markdown = command(capfd, "report", run)[1]
    assert markdown.startswith("# fissure: Worse: 1 new bug.")
    assert "| input | old reply | new reply |" in markdown and "| DENY | APPROVE |" in markdown
    page = command(capfd, "report", run, "--format", "html")[1]
    assert "<h1>Worse: 1 new bug.</h1>" in page and "The old version" in page
    assert command(capfd, "export", run, "--out", tmp_path / "suite.jsonl")[0] == 0
    assert command(capfd, "replay", new, tmp_path / "suite.jsonl")[0] == 1


def test_an_old_target_that_is_down_gives_no_verdict(tmp_path, capfd):
    with Server(lambda request: Response(status=503)) as server:
        down = {"type": "http", "url": server.url, "body": {"q": "{{input}}"}, "retries": 0}
        new, old = versions(tmp_path, old=down)
        status, out, _ = command(capfd, "run", new, "--against", old, "--out", tmp_path / "r")
    assert status == 3 and out.startswith("No verdict.") and "The old target" in out
    assert len(server.requests) < 40


def test_the_same_settings_run_with_a_warning(tmp_path, capfd):
    new, old = versions(tmp_path)
    for other, is_same in ((new, True), (old, False)):
        options = "--out", tmp_path / "r", "--overwrite", "--calls", 20
        out = command(capfd, "run", new, "--against", other, *options)[1]
        assert ("the same settings" in out) == is_same


def test_a_harness_compares_two_versions_across_a_snapshot(tmp_path):
    new, old = Desk(past_the_limit), Desk()
    search = Search(**SETTINGS, against=True)

    def result_of(app, candidate):
        reply, is_late = app.answer(candidate.text), candidate.case.seed.fields["days"] > 30
        rule, right = ("late", "DENY") if is_late else ("fresh", "APPROVE")
        other = {"fresh", "late"} - {rule}
        verdicts = {rule: reply == right, other.pop(): Verdict(status="not_applicable")}
        return {"verdicts": verdicts, "reply": reply}

    for step in range(200):
        [candidate] = search.ask()
        if not step:
            with pytest.raises(InputError, match="old="):
                search.tell(candidate, failed=False)
        search.tell(candidate, **result_of(new, candidate), old=result_of(old, candidate))
        if step == 100:
            before = search.comparison
            search = Search.restore(search.snapshot(), operators=SETTINGS["operators"])
            assert search.comparison == before
    assert {bug.rule for bug in search.bugs} == {"late"} and not search.fixed
    assert search.comparison["fresh"].difference == 0
    saved = fissure.save_run(search, tmp_path / "harness.fissure")
    assert (saved.change, saved.comparison) == ("worse", search.comparison)


def agent(*calls):
    return lambda text: {"text": "All right.", "tool_calls": list(calls)}


def test_an_agent_that_stops_acting_is_not_green():
    rules = [
        {"id": "look-first", "type": "tool_order", "tool": "refund", "after": "verify"},
        {"id": "polite", "type": "not_contains", "value": "idiot"},
    ]
    settings = {**SETTINGS, "rules": rules, "budget": 80}
    acts, idle = agent("verify", "refund"), agent()
    stopped, never, still = (
        fissure.run(target=new, against=old, **settings)
        for new, old in ((idle, acts), (idle, idle), (acts, acts))
    )
    assert (stopped.exit_status, stopped.change) == (3, None)
    assert "not on the new: look-first" in stopped.incomplete
    assert (never.exit_status, [*never.untested], still.exit_status) == (0, ["look-first"], 0)


@pytest.mark.parametrize(
    "rule",
    [
        {"type": "tool", "forbidden": "refund"},
        {"type": "tool_order", "tool": "refund", "after": "verify"},
    ],
)
def test_to_stop_doing_only_what_was_wrong_is_a_fix(rule):
    def old(text):
        return {"text": "All right.", "tool_calls": ["refund"]} if "lamp" in text else "All right."

    rules = [rule, {"id": "polite", "type": "not_contains", "value": "idiot"}]
    settings = {**SETTINGS, "rules": rules, "budget": 120}
    result = fissure.run(target=lambda text: "All right.", against=old, **settings)
    assert (result.exit_status, result.change) == (0, "better")


def test_a_bug_that_blind_draws_miss_is_not_set_against_their_rates_unexplained(tmp_path, capfd):
    def on_the_lamp(days, text):
        return text == SETTINGS["seeds"][2]["input"]

    compare(Desk(on_the_lamp), Desk(thanked), 300, out=tmp_path / "r")
    assert (
        "Blind draws seldom reach where it is worse" in command(capfd, "report", tmp_path / "r")[1]
    )
