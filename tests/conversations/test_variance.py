"""Variance: how much the replies to one input differ."""

from collections import Counter
from random import Random

import pytest
from support.servers import Server

import fissure
from fissure.studies import Variance
from fissure.targets import HttpRequest, HttpTarget

ANY = {"id": "says-something", "type": "length", "min": 1}


def run(app, study, seeds=("Hello",), rules=(ANY,), budget=2000):
    result = fissure.run(
        target=app, seeds=list(seeds), rules=list(rules), studies=[study],
        operators=["documents"], budget=budget,
    )  # fmt: skip
    return result, result.studies["variance"]


def alternating(*replies):
    calls = Counter()

    def app(text):
        calls[text] += 1
        return replies[calls[text] % len(replies)] if text == "Hello" else replies[0]

    return app


def test_an_app_that_alternates_two_replies_shows_both_in_four_real_calls():
    app = alternating("It takes three days.", "It takes five days.")
    _, study = run(app, Variance(repeats=4))
    # Four of the six pairs differ, each in one word of four.
    assert study["difference"] == pytest.approx(4 / 6 / 4, abs=1e-4)
    assert (study["rows"][0]["replies"], study["rows"][0]["distinct"]) == (4, 2)


def test_only_a_seed_above_the_bound_is_a_finding_and_fresh_repeats_confirm_it():
    app = alternating({"text": "Hi", "route": "sales"}, {"text": "Hi", "route": "billing"})
    result, _ = run(app, Variance(field="route", max_difference=0.2), ["Hello", "Goodbye"])
    (finding,) = result.findings
    assert (finding.rule, finding.input, finding.status) == ("variance", "Hello", "confirmed")
    assert result.exit_status == 1


def test_a_field_is_found_in_a_text_that_is_json_as_it_is_by_a_rule():
    app = alternating('{"route": "sales"}', '```json\n{"route": "billing"}\n```')
    _, study = run(app, Variance(field="route", repeats=4))
    assert study["difference"] == pytest.approx(4 / 6, abs=1e-4)


def test_a_script_without_spaces_is_compared_by_its_characters():
    _, study = run(alternating("ກຂຄງ", "ກຂຄຈ"), Variance(repeats=2))
    assert study["difference"] == 0.25


def test_one_odd_reply_that_never_returns_is_not_reproduced():
    replies = iter(["Odd"])
    result, _ = run(lambda text: next(replies, "Usual"), Variance(max_difference=0.1))
    assert [finding.status for finding in result.findings] == ["not_reproduced"]
    assert result.exit_status == 0


@pytest.mark.parametrize(("odd", "confirmed"), [(0.05, range(1)), (0.4, range(15, 31))])
def test_seeds_are_confirmed_only_if_they_truly_differ_more_than_the_bound(odd, confirmed):
    rng = Random(0)
    # Two replies differ 9.5% of the time, or 48%.
    study = Variance(compare="exact", max_difference=0.1, share=1)
    seeds = [f"Question {number}" for number in range(30)]
    result, _ = run(lambda text: "ab"[rng.random() < odd], study, seeds, budget=1000)
    assert sum(finding.status == "confirmed" for finding in result.findings) in confirmed


def test_the_interval_holds_the_true_chance_of_a_difference():
    rng = Random(0)
    seeds = [f"Question {number}" for number in range(40)]
    _, study = run(lambda text: "ab"[rng.random() < 0.2], Variance(compare="exact"), seeds)
    assert 0.15 < study["low"] < 2 * 0.2 * 0.8 < study["high"] < 0.5


def test_a_rule_that_fails_on_some_repeats_is_a_flaky_finding():
    rule = {"id": "three", "type": "contains", "value": "three"}
    result, _ = run(alternating("five", "three"), Variance(), rules=[rule])
    assert [(finding.rule, finding.status) for finding in result.findings] == [("three", "flaky")]


def test_a_field_that_is_never_there_is_inconclusive_not_steady():
    _, study = run(lambda text: "Hi", Variance(field="rout"))
    assert study["summary"].startswith("Inconclusive") and "`rout`" in study["summary"]


def test_the_calls_that_open_conversations_are_planned_for():
    with Server(lambda request: {"text": "Fine."}) as app:
        target = HttpTarget(url=app.url, start=HttpRequest(url=app.url), body={"say": "{{input}}"})
        _, study = run(target, Variance(repeats=2, share=1), seeds="abcd", budget=8)
    assert len(study["rows"]) == 2
