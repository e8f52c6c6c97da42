"""The ground truth in benches/soft, by which causes and their rates are measured."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

import fissure
from benches.soft import tree
from benches.soft.apps import SoftApp, Target, Weakness, noise_alone, soft_app
from benches.soft.cases import fresh_cases, variants_of
from benches.soft.grid import RETURNS, messages
from benches.soft.policy import POLICIES
from benches.soft.recorded import RecordedApp, whole_grid
from benches.soft.scoring import Entry, Listing, Truth
from fissure import Cause

EXPENSES = POLICIES[0]


def days(low, high):
    return Cause(where={"days": {"min": low, "max": high}})


def entry(cause, rules=("stale",), example=None):
    bug = example and SimpleNamespace(cause=cause, example=example)
    return Entry(rules, lambda sample: cause.matches(sample.seed, sample.edits), bug=bug)


def late_claims(peak):
    """Approves claims of 121 to 150 days, which should have expired."""
    band = Weakness(
        "band", ("stale",), "APPROVE", peak, lambda _, f: 121 <= f["days"] <= 150, days(121, 150)
    )
    return band, Truth(SoftApp(EXPENSES, (band,), 0.0), fresh_cases(EXPENSES, 200))


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: policy.name)
def test_an_app_reads_every_fact_from_the_text(policy):
    for samples in fresh_cases(policy, 20).values():
        assert [policy.read(each.text) for each in samples] == [each.facts for each in samples]


def test_a_cause_can_describe_each_kind_of_weakness():
    truth = Truth(soft_app(EXPENSES, 0), fresh_cases(EXPENSES, 200))
    assert len({weakness.kind for weakness in truth.app.weaknesses}) == 6
    for weakness in truth.app.weaknesses:
        assert truth.describes(entry(weakness.cause, weakness.rules), weakness), weakness.kind


def test_a_cause_that_is_too_narrow_or_too_wide_describes_nothing():
    band, truth = late_claims(0.6)
    assert truth.describes(entry(days(118, 147)), band)
    assert not truth.describes(entry(days(121, 126)), band)
    assert not truth.describes(entry(days(61, 180)), band)
    assert not truth.describes(entry(days(121, 150), rules=("receipt",)), band)


def test_a_true_rate_is_the_apps_own_however_narrow_the_cause():
    _, truth = late_claims(0.6)
    variants = variants_of(EXPENSES)["1"]
    facts = {name: variants.seed.fields[name] for name in EXPENSES.fields}
    example = variants.sample({**facts, "days": 130, "amount": 777}, [])
    narrow = entry(Cause(any_of=(("value:amount 777",),), where={"days": 130}), example=example)
    assert not truth.cases_of(narrow)
    assert truth.rate(narrow) == pytest.approx(0.6)
    assert truth.is_true(narrow)
    assert truth.interval_holds(replace(narrow, interval=(0.5, 0.7)))
    assert not truth.interval_holds(replace(narrow, interval=(0.7, 1.0)))
    assert not truth.is_true(entry(days(151, 180)))


def test_frozen_noise_repeats_itself_and_sampled_noise_does_not():
    app = replace(noise_alone(EXPENSES, 0), background=0.5)
    texts = [sample.text for sample in fresh_cases(EXPENSES, 200)["stale"]]
    frozen, sampled = Target(app, "frozen", 0), Target(app, "sampled", 0)
    assert len({frozen.answer(texts[0]) for _ in range(30)}) == 1
    assert 70 < sum(frozen.answer(text) == "EXPIRED" for text in texts) < 130
    assert 70 < sum(sampled.answer(texts[0]) == "EXPIRED" for _ in range(200)) < 130


def test_the_baseline_describes_a_plain_weakness_in_one_entry():
    band, truth = late_claims(0.9)
    found = tree.search(EXPENSES, Target(truth.app, "sampled", 0), 400, 0)
    assert truth.met(band, found) and truth.described(band, found)
    assert len(found.entries) == 1


def test_the_grid_is_just_what_the_operators_can_make():
    made = {each.text: each.facts for samples in whole_grid().values() for each in samples}
    assert made == messages()


def test_a_map_of_the_grid_answers_all_that_a_search_sends(tmp_path):
    rows = ["text,first", *(f'"{text}",DEN=600&REF=300&Sorry=100' for text in messages())]
    (path := tmp_path / "map.csv").write_text("\n".join(rows))
    assert len(rows) > 2000
    text = next(iter(messages()))
    odds = RecordedApp(temperature=1, path=path).odds(text)
    assert odds == {"DENY": 0.6, "REFUND": 0.3, "Sorry": 0.1}
    target = Target(RecordedApp(path=path), "sampled", 0)
    result = fissure.run(target=target, budget=60, **RETURNS.config())
    assert result.outcomes["error"] == 0
    assert {reply for _, reply in Listing.of(RETURNS, result).failures} == {"DENY"}
