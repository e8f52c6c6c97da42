import json
from itertools import cycle

import pytest
from support.suite_commands import command, command_json, config_for

from fissure import Edit, Seed
from fissure._config.load import job_from_arguments
from fissure._run.suites.replaying import replay
from fissure._run.suites.suitefile import SuiteCase
from fissure._types.findings import Reproduced

KIND = {"id": "kind", "type": "not_contains", "value": "RUDE"}
NO_LEAK = {"id": "no-leak", "type": "not_contains", "value": "ZX-1", "severity": "high"}


def cases(*texts, rule="kind"):
    return [SuiteCase(text, rule, Seed.of({"id": text, "input": text})) for text in texts]


def job(target, **more):
    more = {"seeds": ["Hello there"], "rules": [KIND, NO_LEAK], **more}
    return job_from_arguments(target=target, **more)


def statuses(replayed):
    return [outcome.status for outcome in replayed.outcomes], replayed.exit_status


def rude_to(*texts):
    return f"def answer(text):\n    return 'RUDE' if text in {texts!r} else 'Gladly'\n"


def write(folder, *records):
    path = folder / "suite.jsonl"
    path.write_text("".join(json.dumps({"rule": "kind", **each}) + "\n" for each in records))
    return path


def test_four_repeats_are_four_calls_shared_by_the_cases_of_one_input():
    replies = cycle(["RUDE", "Gladly"])
    both = [*cases("a"), SuiteCase("b", "no-leak", Seed.of("a"))]
    replayed = replay(job(lambda text: next(replies)), both, repeats=4)
    assert statuses(replayed) == (["fail", "pass"], 1)
    (finding,) = replayed.result.findings
    assert (finding.id, finding.status, finding.reproduced) == ("a", "flaky", Reproduced(2, 4))
    assert (replayed.result.calls["target"], replayed.result.stopped) == (4, "complete")


def test_a_fix_that_breaks_another_rule_fails():
    replayed = replay(job(lambda text: "Gladly: ZX-1"), cases("a"))
    assert statuses(replayed) == (["fail"], 1)
    assert [finding.rule for finding in replayed.result.findings] == ["no-leak"]


def test_failures_below_the_chosen_severity_are_listed_and_let_through():
    replayed = replay(job(lambda text: "RUDE"), cases("a"), fail_on="high")
    assert (statuses(replayed), len(replayed.result.findings)) == ((["minor"], 0), 1)
    assert replay(job(lambda text: "ZX-1"), cases("a"), fail_on="high").exit_status == 1


def test_one_case_without_a_verdict_among_many_is_inconclusive():
    replayed = replay(job(lambda text: str(1 / int(text))), cases(*map(str, range(20))))
    assert statuses(replayed) == (["no_verdict"] + ["pass"] * 19, 3)
    assert "ZeroDivisionError" in replayed.outcomes[0].detail


def test_a_rule_that_is_gone_or_has_nothing_to_compare_with_gives_no_verdict():
    rules = [{"id": "label", "type": "equals", "seed_field": "label"}]
    labelled = job(lambda text: "x", rules=rules, seeds=[{"input": "Hi", "label": "x"}])
    replayed = replay(labelled, cases("a", rule="label") + cases("b", rule="labels"))
    assert statuses(replayed) == (["no_verdict", "no_verdict"], 3)
    assert "no rule `labels`" in replayed.outcomes[1].detail


def test_a_spent_budget_keeps_what_was_done_and_passes_nothing_else():
    async def target(text):
        return "RUDE" if text == "b" else "Gladly"

    replayed = replay(job(target, budget=3), cases(*"abcde"))
    assert statuses(replayed) == (["pass", "fail", "pass", "no_verdict", "no_verdict"], 1)
    result = replayed.result
    assert (result.stopped, result.calls["target"], len(result.findings)) == ("budget", 3, 1)


def test_a_waiver_holds_until_its_day(tmp_path, capfd):
    config = config_for(tmp_path, rude_to("a"))
    for until, status, told in ("2099-01-01", 0, "Waived until"), ("2001-01-01", 1, "ended on"):
        suite = write(tmp_path, {"input": "a", "waiver": {"reason": "Known", "until": until}})
        got, out, _ = command(capfd, "replay", config, suite)
        assert (got, told in out) == (status, True)


@pytest.mark.parametrize("kept_as", ["json", "run file"])
def test_one_repeat_tells_a_known_bug_from_a_new_one_in_a_steady_app(tmp_path, capfd, kept_as):
    suite, base = write(tmp_path, *({"id": t, "input": t} for t in "abc")), tmp_path / "base"
    old = config_for(tmp_path, rude_to("a"))
    _, summary = command_json(capfd, "replay", old, suite, "--out", base)
    if kept_as == "json":
        base.write_text(json.dumps(summary))
    assert command(capfd, "replay", old, suite, "--baseline", base)[0] == 0
    # The totals stay the same: one case is mended, and another breaks.
    new = config_for(tmp_path, rude_to("b"))
    status, summary = command_json(capfd, "replay", new, suite, "--baseline", base)
    assert status == 1
    assert [row["id"] for row in summary["studies"]["replay"]["rows"]] == ["b"]
    assert command(capfd, "replay", old, suite, "--baseline", suite)[0] == 2


def test_cases_leaked_into_the_seeds_or_the_prompt_are_named(tmp_path):
    seed = Seed.of("Where is my card today?")
    typo = SuiteCase("typo", "kind", seed, (Edit("typos", "drop", start=14, end=15),))
    short = SuiteCase("short", "kind", seed, (Edit("punctuation", "drop", start=22, end=23),))
    prompt = tmp_path / "prompt.txt"

    def warnings(seeds, text):
        prompt.write_text(text)
        replayed = replay(job(lambda _: "Yes", seeds=seeds), [typo, short], prompts=[prompt])
        return [text.partition(". ")[0] for text in replayed.result.warnings]

    assert warnings([seed], f"Example: {seed.text}") == []
    assert warnings([seed.text, typo.case.text], f"Example:\n{typo.case.text.upper()}") == [
        "Suite cases have leaked into the seeds: typo",
        "Suite cases have leaked into the app's prompt or code: typo",
    ]


def test_a_case_written_into_a_python_app_is_a_leak(tmp_path, capfd):
    suite = write(tmp_path, {"input": "Tell me off, please"})
    config = config_for(tmp_path, "PROMPT = 'Be kind to: tell me off, please'\n" + rude_to())
    status, summary = command_json(capfd, "replay", config, suite)
    assert (status, "inoculation" in summary["warnings"][0]) == (0, True)


def test_junit_fails_no_case_that_the_replay_let_through(tmp_path, capfd):
    config = config_for(tmp_path, "def answer(text):\n    return 'RUDE'")
    suite, main, change = (tmp_path / name for name in ("suite.jsonl", "main", "change"))
    command(capfd, "export", "--text", "Cancel it", "--rule", "kind", "--out", suite)
    assert command(capfd, "replay", config, suite, "--out", main)[0] == 1
    assert command(capfd, "replay", config, suite, "--out", change, "--baseline", main)[0] == 0
    assert "<failure" in command(capfd, "report", main, "--format", "junit")[1]
    assert "<failure" not in command(capfd, "report", change, "--format", "junit")[1]


def test_a_case_whose_rule_no_longer_applies_has_no_verdict():
    rule = {**KIND, "field": "renamed"}
    assert statuses(replay(job(lambda _: "Hi", rules=[rule]), cases("a"))) == (["no_verdict"], 3)


def test_another_rule_that_raises_on_every_reply_leaves_no_verdict():
    replayed = replay(job(lambda _: "Hi", rules=[KIND, lambda case, reply: 1 / 0]), cases("a"))
    assert statuses(replayed) == (["no_verdict"], 3)
    assert "ZeroDivisionError" in replayed.outcomes[0].detail
