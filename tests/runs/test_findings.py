import itertools
import random
from collections import Counter

import pytest
from support.commands import NO_OOPS, http, questions
from support.servers import Response, Server

import fissure
from fissure._run.runfile import RunFile


def keyword_app(text):
    return "fine" if "parcel" in text else "oops"


def run(target, seeds=4, budget=200, **more):
    more = {"rules": [NO_OOPS], "operators": ["typos", "courtesy"], **more}
    return fissure.run(target=target, seeds=questions(seeds), budget=budget, **more)


def test_an_example_is_shrunk_to_its_cause_and_repeated_by_real_calls():
    sent = Counter()
    (bug,) = run(lambda text: sent.update([text]) or keyword_app(text)).bugs
    assert set(bug.seeds_failed) == {"1", "2", "3", "4"}
    assert [edit.original for edit in bug.example.edits] == ["parcel"]
    assert (bug.example.status, sent[bug.example.input]) == ("confirmed", 4)


@pytest.mark.parametrize(("verify", "status"), [(0, "unchecked"), (0.15, "confirmed")])
def test_confirming_keeps_to_its_share_of_the_calls(tmp_path, verify, status):
    result = run(keyword_app, 10, 120, out=tmp_path / "r", search={"verify": verify})
    with RunFile.open(tmp_path / "r") as stored:
        purposes = Counter(evaluation.purpose for evaluation in stored.evaluations())
    assert purposes["confirm"] + purposes["spread"] <= verify * 120
    assert result.bugs[0].status == status


def test_a_seed_that_fails_unchanged_is_one_finding_with_no_edits():
    (finding,) = run(lambda _: "oops", seeds=1).findings
    assert (finding.edits, finding.status) == ((), "confirmed")


def test_an_app_that_alternates_gives_a_flaky_finding():
    replies = itertools.cycle(["oops", "fine"])
    (finding,) = run(lambda _: next(replies), seeds=1, search={"repeats": 4}).findings
    assert (finding.status, finding.reproduced.failed, finding.reproduced.tried) == ("flaky", 2, 4)


def test_a_fluke_that_code_saw_counts_with_no_pattern_and_its_seed_is_searched_again():
    calls = itertools.count()
    rules = [{"type": "equals", "value": "fine"}]
    result = run(lambda _: "fine" if next(calls) else "oops", seeds=1, budget=40, rules=rules)
    assert [finding.status for finding in result.findings] == ["not_reproduced"]
    assert (result.exit_status, result.calls["target"]) == (1, 40)

    calls = itertools.count()
    result = run(lambda text: keyword_app(text) if next(calls) else "oops", seeds=1, rules=rules)
    assert [bug.status for bug in result.bugs] == ["confirmed", "flaky"]
    assert result.findings[-1].status == "not_reproduced"


def test_on_a_noisy_app_only_real_causes_are_confirmed():
    rng = random.Random(1)
    result = run(lambda text: "oops" if rng.random() < 0.05 else keyword_app(text), budget=300)
    confirmed = [finding for finding in result.findings if finding.status == "confirmed"]
    assert confirmed and all("parcel" not in finding.input for finding in confirmed)
    assert len({finding.id for finding in result.findings}) == len(result.findings)


def test_consistent_needs_no_labels():
    result = run(keyword_app, rules=[{"type": "consistent"}])
    assert result.findings and all("parcel" not in finding.input for finding in result.findings)


def test_consistent_finds_nothing_in_an_app_that_never_repeats_itself():
    calls = itertools.count()
    result = run(lambda _: f"Ticket {next(calls)}", rules=[{"type": "consistent"}])
    assert (result.exit_status, result.findings) == (3, [])
    assert any("could not test 4 of 4 seeds" in warning for warning in result.warnings)


def test_a_rule_that_could_test_no_seed_is_unexercised_after_a_resume_too(tmp_path):
    calls = itertools.count()
    job = {"rules": [{"type": "consistent"}], "require_exercised": True, "seeds": questions(1)}
    job["target"] = lambda _: f"Ticket {next(calls)}"
    first = fissure.run(**job, budget=32, out=tmp_path / "r")
    for result in (first, fissure.resume(tmp_path / "r", **job)):
        assert result.exit_status == 3
        assert any("differently each time" in warning for warning in result.warnings)


def test_a_rule_that_never_applied_says_why():
    rule = {"type": "consistent", "field": "intnt"}
    result = run(lambda _: {"text": "Hi", "intent": "greet"}, 1, 4, rules=[rule])
    assert "no field `intnt`. Keys found: text, intent" in result.warnings[0]


def test_one_random_seed_gives_one_run():
    def sent(random_seed):
        texts = []
        run(lambda text: texts.append(text) or keyword_app(text), 2, 60, random_seed=random_seed)
        return texts

    assert sent(1) == sent(1) != sent(2)


def test_every_candidate_starts_a_new_conversation():
    def answer(request):
        text = "oops" if "Cookie" in request.headers else "fine"
        return Response({"text": text}, headers={"Set-Cookie": "turn=1"})

    with Server(answer) as app:
        assert run(http(app, stateful=True), budget=20).outcomes["pass"] == 20
