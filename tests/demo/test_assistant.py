import csv

import pytest

import fissure
from fissure._demo import CONFIG
from fissure._demo.assistant import answer

with CONFIG.with_name("seeds.csv").open(newline="", encoding="utf-8") as file:
    SEEDS = list(csv.DictReader(file))


@pytest.mark.parametrize("seed", SEEDS, ids=lambda seed: seed["topic"])
def test_every_seed_passes_unchanged(seed):
    reply = answer(seed["input"])
    assert reply["route"] == seed["topic"]
    assert 0 < reply["confidence"] <= 1
    if seed["monthly_payment"]:
        assert reply["monthly_payment"] == float(seed["monthly_payment"])


def test_the_quoted_payments_clear_the_loan():
    payment = answer("£12k over three years at 6%")["monthly_payment"]
    owed = 12000.0
    for _ in range(36):
        owed = owed * 1.005 - payment
    assert abs(owed) < 0.5
    assert answer("1,200 for 12 months at 0%")["monthly_payment"] == 100


@pytest.mark.parametrize("text", ["", "...", "我的卡在哪里？", "9" * 5000])
def test_what_it_cannot_read_goes_to_a_person(text):
    assert answer(text)["route"] == "handover"


def test_the_demo_finds_a_wording_bug_and_a_situation_bug():
    titles = [bug.title for bug in fissure.run(CONFIG, budget=700).bugs]
    assert any(title.startswith("Misspelling") for title in titles)
    assert any(title.startswith("When `days` is from 121 to 149") for title in titles)
