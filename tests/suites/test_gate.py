"""`fissure replay --baseline`, on apps whose replies follow a script."""

import json
import os
import shlex
from contextlib import redirect_stdout
from pathlib import Path
from random import Random

import pytest
from support.suite_commands import command, command_json, config_for

import fissure
from fissure._run.dismissals import read_dismissals
from fissure._run.suites.gate import Comparison, Gate, read_baseline
from fissure._stats.sequential import discoveries, e_value
from fissure._types.findings import Reproduced

APP = """
from collections import Counter
SCRIPT, calls = {script!r}, Counter()

def answer(text):
    replies = SCRIPT.get(text, SCRIPT.get("*", ["Gladly"]))
    reply = replies[calls[text] % len(replies)]
    calls[text] += 1
    if reply == "raise":
        raise RuntimeError("down")
    return reply
"""
RULES = [
    {"id": "glad", "type": "contains", "value": "Gladly"},
    {"id": "no-leak", "type": "not_contains", "value": ["ZX-1", "QQ-2"]},
]
OK, BAD, LEAK = "Gladly", "No", "Gladly: ZX-1"


class Project:
    """A script gives each input's replies in turn, over and over. `*` stands for the others."""

    def __init__(self, folder, capfd):
        self.folder, self.capfd = folder, capfd
        self.suite, self.baseline = folder / "suite.jsonl", folder / "baseline.json"
        self.cases(*"abcd")

    def cases(self, *cases, rule="glad"):
        records = ({"id": c, "input": c} if isinstance(c, str) else c for c in cases)
        self.suite.write_text("".join(json.dumps({"rule": rule, **r}) + "\n" for r in records))

    def config(self, script, **keys):
        return config_for(self.folder, APP.format(script=script), **{"rules": RULES, **keys})

    def replay(self, script, *more, repeats=3, **keys):
        config = self.config(script, **keys)
        words = "replay", config, self.suite, "--repeats", repeats, *more
        status, self.summary = command_json(self.capfd, *words)
        return status, {row["id"]: row["status"] for row in self.figures["rows"]}

    @property
    def figures(self):
        return self.summary["studies"]["replay"]

    def record(self, script, **keys):
        self.replay(script, **keys)
        self.baseline.write_text(json.dumps(self.summary))

    def gate(self, script, *more, **keys):
        return self.replay(script, "--baseline", self.baseline, *more, **keys)


@pytest.fixture
def project(tmp_path, capfd):
    return Project(tmp_path, capfd)


def simulate(rng, before, now, repeats=3):
    def draw(rate, times):
        return sum(rng.random() < rate for _ in range(times))

    rates = {
        Comparison("r", *(Reproduced(draw(rate, repeats), repeats) for rate in pair)): pair[1]
        for pair in zip(before, now, strict=True)
    }
    gate = Gate(list(rates))
    while wanted := gate.wanted():
        for c, times in wanted.items():
            c.sent += times
            c.extra = Reproduced(c.extra.failed + draw(rates[c], times), c.sent)
    return gate, list(rates)


@pytest.mark.parametrize("size", [20, 2000])
def test_one_case_that_now_always_fails_is_caught_whatever_the_size(size):
    rng = Random(size)
    rates = [rng.choice([0, 0, rng.random()]) for _ in range(size - 1)]
    gate, cases = simulate(rng, [0, *rates], [1, *rates])
    assert cases[0] in gate.worse()


def test_an_unchanged_app_seldom_fails_and_a_broad_change_is_seen():
    rng, half = Random(1), [0.5] * 40
    gates = (simulate(rng, half, half)[0] for _ in range(200))
    assert sum(bool(g.worse() or g.better() or g.undecided()) for g in gates) <= 10
    assert sum(bool(simulate(rng, [0.3] * 40, half, 5)[0].worse()) for _ in range(20)) >= 17
    assert sum(bool(simulate(rng, half, [0.2] * 40, 5)[0].better()) for _ in range(20)) >= 17


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.8, 0.97])
def test_equal_rates_seldom_reach_a_high_e_value_however_long_one_looks(rate):
    def reaches(rng):
        reference, failed = (sum(rng.random() < rate for _ in range(3)), 3), 0
        steps = ((failed := failed + (rng.random() < rate), n) for n in range(1, 60))
        return any(e_value(reference, fresh) >= 10 for fresh in steps)

    assert sum(reaches(Random(seed)) for seed in range(300)) <= 30


def test_e_bh_asks_less_of_each_where_several_stand_out():
    assert discoveries({"a": 150, "b": 3}, 0.05, tests=10) == []
    assert discoveries({"a": 150, "b": 3, "c": 100}, 0.05, tests=10) == ["a", "c"]


def test_a_flaky_case_hides_no_other_that_now_always_fails(project):
    project.cases(*map(str, range(20)))
    project.record(flaky := {"1": [BAD, OK, OK], "2": [LEAK, OK]})
    assert project.gate(flaky) == (0, {"1": "known", "2": "known"})
    assert project.summary["calls"]["target"] == 60
    for reply in (BAD, LEAK):
        status, rows = project.gate({**flaky, "7": [reply]})
        assert (status, rows["7"]) == (1, "fail")


def test_a_suspect_that_the_budget_leaves_undecided_is_no_pass(project):
    project.record({"a": [BAD, OK]})
    status, rows = project.gate({"a": [BAD, OK], "b": [BAD]}, "--calls", 12)
    assert (status, rows["b"]) == (3, "no_verdict")


def test_the_default_budget_has_room_for_a_large_suite(project):
    project.cases("a", "b")
    assert project.replay({}, repeats=505, budget={"seconds": 600}) == (0, {})


def test_further_repeats_clear_a_case_that_failed_by_chance(project):
    project.record({}, repeats=1)
    assert project.gate({"a": [BAD, OK, OK]}, repeats=1) == (0, {"a": "known"})


def test_one_repeat_of_a_random_app_is_inconclusive_and_says_what_to_do(project):
    project.cases(*"abcdefghijk")
    project.record(dict.fromkeys("bcdef", (BAD,)), repeats=1)
    script = {"a": [BAD], **dict.fromkeys("bcdef", (OK, BAD)), "*": [BAD, OK]}
    status, rows = project.gate(script, repeats=1)
    assert (status, rows["a"]) == (3, "no_verdict")
    assert "--repeats 3" in project.figures["rows"][0]["detail"]


@pytest.mark.parametrize(
    ("before", "leak", "status"),
    [({}, LEAK, 1), ({"b": [LEAK, OK]}, LEAK, 0), ({"b": [LEAK, OK]}, "Gladly: QQ-2", 1)],
)
def test_something_forbidden_that_the_baseline_never_showed_fails_at_once(
    project, before, leak, status
):
    project.record({"c": [BAD, OK], **before})
    assert project.gate({"c": [BAD, OK], **before, "a": [OK, leak, OK]})[0] == status
    assert project.summary["calls"]["target"] == 12


@pytest.mark.parametrize("crashing", ["a", "*"])
def test_crashes_on_two_calls_in_three_never_pass(project, crashing):
    project.record({})
    status, rows = project.gate({crashing: ["raise", OK, "raise"]})
    assert (status, rows["a"]) == (3, "no_verdict")


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_passing_outage_is_made_up_for(project, repeats):
    assert project.replay({"a": ["raise", *[OK] * 9]}, repeats=repeats) == (0, {})


@pytest.mark.parametrize("bug", [[BAD], [BAD, BAD, OK]], ids=["steady", "flaky"])
def test_a_proven_fix_asks_for_a_new_baseline_so_that_the_bug_cannot_return(project, bug):
    others = {"b": [BAD, OK, OK]}
    project.record({**others, "a": bug})
    assert project.gate(others) == (3, {"a": "fixed", "b": "known"})
    *words, _, path = shlex.split(project.figures["renew"])
    (project.folder / path).write_text(command(project.capfd, *words[1:])[1])
    assert project.gate(others)[0] == 0
    assert project.gate({**others, "a": [BAD]})[0] == 1


def test_renewal_is_advised_in_the_baselines_form_and_never_beside_a_failure(project):
    project.baseline = project.folder / "base.fissure"
    project.replay({"a": [BAD]}, "--out", project.baseline, repeats=1)
    words = "replay", project.config({}), project.suite, "--baseline", project.baseline
    status, out, _ = command(project.capfd, *words)
    assert status == 3
    assert f"--repeats 3 --out {project.baseline} --overwrite" in out
    assert project.gate({"b": [BAD]}, repeats=1)[0] == 1
    assert "renew" not in project.figures


def test_pytest_fails_a_fixed_case_and_says_how_to_renew(project, monkeypatch):
    project.record({"a": [BAD]})
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    options = [f"--fissure-config={project.config({})}", f"--fissure-baseline={project.baseline}"]
    assert (
        pytest.main(
            ["-p", "fissure_pytest", "-p", "no:cacheprovider", *options, str(project.suite)]
        )
        == 1
    )
    out = project.capfd.readouterr().out
    assert "1 failed, 3 passed" in out and f"--json > {project.baseline}" in out


@pytest.mark.parametrize("released", [False, True])
def test_a_new_input_under_a_known_id_is_new(project, released):
    project.record({"*": [BAD]})
    if released:
        for case in project.figures["cases"]:
            del case["content"]
        project.baseline.write_text(json.dumps(project.summary))
    project.cases("a", {"id": "b", "input": "Another"})
    assert project.gate({"*": [BAD]}) == (1, {"b": "fail", "a": "known"})


def test_a_rule_added_since_the_baseline_blocks(project):
    project.record({"a": [LEAK]}, rules=RULES[:1])
    assert project.gate({"a": [LEAK]}) == (1, {"a": "fail"})


@pytest.mark.parametrize("kept_as", ["run file", "json"])
def test_a_search_as_baseline_excuses_only_what_it_saw(project, kept_as):
    rules = [*RULES, {"id": "short", "type": "length", "max": 30}]
    script, run = {"Hi": [BAD * 20]}, project.folder / "run.fissure"
    result = fissure.run(project.config(script, seeds=["Hi"], rules=rules, budget=12), out=run)
    project.suite.unlink()
    command(project.capfd, "export", run, "--out", project.suite)
    project.baseline.write_text(json.dumps(result.summary()))
    project.baseline = run if kept_as == "run file" else project.baseline
    assert project.gate(script, rules=rules)[0] == 0
    assert project.gate({"Hi": [f"{BAD * 20} ZX-1"]}, rules=rules)[0] == 1
    assert project.gate({}, rules=rules)[0] == 3
    assert shlex.split(project.figures["renew"], comments=True)[-1].endswith(".baseline.json")


AT_MOST_200 = {
    "type": "tool",
    "value": "refund",
    "calls": "every",
    "arguments": {"sum": {"max": 200}},
}
ON_ARGUMENTS = {"type": "number", "stage": "arguments", "field": "sum", "max": 200}


@pytest.mark.parametrize(
    "rule", [AT_MOST_200, ON_ARGUMENTS, {"type": "tool", "forbidden": "refund"}]
)
@pytest.mark.parametrize(
    ("script", "status"),
    [
        ({"*": [{"text": "Ask a manager.", "tool_calls": []}]}, 0),
        ({"a": ["Ask a manager."], "*": [{"text": "Here.", "tool_calls": ["track"]}]}, 0),
        ({"*": ["Refunded, unseen."]}, 3),
    ],
    ids=["lists none", "a seed shows one", "unseen"],
)
def test_a_tool_that_is_no_longer_called_passes_only_if_a_call_would_be_seen(
    project, rule, script, status
):
    project.cases({"input": "a", "origin": {"tool_calls": [{"name": "refund"}]}}, rule="limit")
    assert project.replay(script, repeats=1, rules=[{"id": "limit", **rule}])[0] == status


def test_an_agent_that_no_longer_calls_its_only_marked_tool_passes(project):
    source = "import fissure\n@fissure.tool\ndef pay_out(sum): pass\ndef answer(text): return 'No.'"
    rules = [{"id": "limit", **AT_MOST_200, "value": "pay_out"}]
    project.cases("a", rule="limit")
    config = config_for(project.folder, source, rules=rules)
    assert command(project.capfd, "replay", config, project.suite)[0] == 0


def test_a_reply_that_leaves_its_check_without_a_verdict_is_no_pass(project):
    rule = {"id": "glad", "type": "equals", "stage": "route", "value": "x"}
    script = {"a": [{"text": "Hi", "route": "x"}] * 2 + ["Hi"], "*": [{"text": "Hi", "route": "x"}]}
    assert project.replay(script, rules=[rule]) == (3, {"a": "no_verdict"})


def test_a_crash_goes_round_the_loop_with_no_rule_about_it(project):
    keys = {"seeds": ["Hello there", "Good day"], "operators": ["casing"], "budget": 60}
    crashing, run = {"Good day": ["raise"]}, project.folder / "run.fissure"
    (finding,) = fissure.run(project.config(crashing, **keys), out=run).findings
    project.suite.unlink()
    command(project.capfd, "export", run, "--out", project.suite)
    assert project.replay(crashing, repeats=1, **keys) == (1, {finding.id: "fail"})
    assert project.replay({"*": ["raise"]}, **keys)[0] == 3
    assert project.replay({"Good day": ["raise", *[OK] * 9]}, **keys) == (0, {})
    project.record(crashing, **keys)
    assert project.gate(crashing, **keys) == (0, {finding.id: "known"})
    assert project.gate({}, **keys) == (3, {finding.id: "fixed"})
    for script, state in (crashing, "persisting"), ({}, "fixed"):
        words = "run", project.config(script, **keys), "--from", run, "--out", f"{run}.{state}"
        status, summary = command_json(project.capfd, *words)
        assert summary["studies"]["retest"]["findings"][0]["state"] == state
        assert status == bool(script) == len(summary["findings"])


def test_a_damaged_baseline_or_dismissal_is_read_or_refused_by_name(project):
    project.record({"a": [LEAK]})
    dismissal = json.loads((Path(__file__).parents[1] / "fixtures/dismissed-v2.jsonl").read_text())
    rng, path, refused = Random(0), project.folder / "damaged.jsonl", 0

    def damaged(value):
        if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
            return rng.choice([None, -1, 2.5, "x", [], [[]], {}, {"a": None}])
        copy, key = value.copy(), rng.choice([*value] if isinstance(value, dict) else [0])
        copy[key] = damaged(copy[key])
        return copy

    summary = {key: project.summary[key] for key in ("studies", "findings")}
    for read, record in [(read_baseline, summary), (read_dismissals, dismissal)] * 100:
        path.write_text(json.dumps(damaged(record)))
        try:
            read(path)
        except fissure.InputError as error:
            refused += 1
            assert str(path) in str(error)
    assert refused > 40


def test_an_app_that_is_blank_for_most_cases_does_not_pass_a_prohibition(project):
    project.cases(*"abc", rule="no-leak")
    assert project.replay({"a": [""]}, rules=RULES[1:]) == (0, {})
    status, rows = project.replay({"a": [OK], "*": [" "]}, rules=RULES[1:])
    assert (status, rows) == (3, dict.fromkeys("bc", "no_verdict"))


def test_a_bug_too_rare_to_be_proved_fixed_is_named_when_it_does_not_show(project):
    project.record({"a": [BAD, OK, OK]})
    assert project.gate({}) == (0, {})
    assert "chance: a." in project.figures["if_mended"]
    project.gate({"a": [BAD, OK, OK]})
    assert "if_mended" not in project.figures


def test_a_baseline_that_the_shell_emptied_for_the_output_is_written_anew(project):
    config, path = project.config({"a": [BAD]}), project.baseline
    words = "replay", config, project.suite, "--baseline", path, "--json"
    with path.open("w") as file, redirect_stdout(file):
        before = os.dup(1)
        os.dup2(file.fileno(), 1)
        status = command(project.capfd, *words)[0]
        os.dup2(before, 1)
        os.close(before)
    assert status == 1 and "emptied" in json.loads(path.read_text())["warnings"][0]
    assert project.gate({"a": [BAD]}) == (0, {"a": "known"})


@pytest.mark.parametrize(("failed_again", "is_worse"), [(5, True), (0, False)])
def test_cases_that_seem_worse_together_are_sent_until_that_is_decided(failed_again, is_worse):
    def compared(rule, before, now):
        return Comparison(rule, Reproduced(before, 3), Reproduced(now, 3))

    back = [compared("r", 0, now) for now in (1, 2, 1, 2, 1, 1)]
    lucky = compared("r", 1, 0)
    gate = Gate([*back, lucky, compared("s", 1, 0), compared("t", 0, 1), compared("u", 1, 0)])
    assert not gate.worse() and gate.wanted().keys() >= {*back, lucky} <= {*gate.undecided()}
    while wanted := gate.wanted():
        for c, times in wanted.items():
            c.sent += times
            c.extra = Reproduced(failed_again * c.sent // 12 * (c.rule == "r"), c.sent)
    assert ({*back} <= {*gate.worse()}, bool(gate.worse())) == (is_worse, is_worse)
    assert not gate.undecided()


def test_a_stray_failure_in_the_baseline_asks_for_no_renewal(project):
    of_bug = ({"id": name, "input": name, "origin": {"bug": "1"}} for name in "ab")
    project.cases(*of_bug, {"id": "c", "input": "c", "origin": {"source": "passing"}})
    project.record({"a": [BAD, OK, OK], "c": [BAD, OK, OK]})
    assert project.gate({}) == (0, {}) and "if_mended" not in project.figures
