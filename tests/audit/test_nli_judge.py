from dataclasses import replace
from pathlib import Path

import pytest

from fissure._pretrained.nli import load_nli
from fissure._pretrained.overlap import claims, word_signals
from fissure._types.cases import Case, Document, Reply
from fissure._types.errors import EndpointStopped, InputError
from fissure._types.languages.splitting import sentences
from fissure._types.rules import Rule
from fissure.judges import NliJudge
from fissure.rules import score

pytestmark = pytest.mark.anyio
MODEL = "cross-encoder/nli-deberta-v3-xsmall"
FEE = "The late fee is 25 dollars."
# Prose that is longer than the model's 512 tokens.
FILLER = " ".join([*(Path(__file__).parents[2] / "LICENSE").read_text().split() * 3, ""])


async def verdict(text, *documents, seed="What is the fee?", **settings):
    rule = Rule("grounded", judge=NliJudge(**{"model": MODEL, **settings}))
    reply = replace(Reply(text), documents=Document.many(documents))
    return (await score([rule], Case.of(seed), reply))["grounded"]


def test_a_sentence_does_not_end_at_a_title_a_decimal_or_a_list_number():
    text = "Dr. Lee pays 3.5%. Really?\n1. Call J. Smith. 你好。再见。"
    expected = ["Dr. Lee pays 3.5%.", "Really?", "1. Call J. Smith.", "你好。", "再见。"]
    assert sentences(text) == expected


def test_small_talk_is_no_claim_and_a_promise_is():
    text = "Hello! I don't know. It is free. You get a refund. Let me know if you need more help."
    assert claims(text) == ["It is free.", "You get a refund."]


def test_a_number_from_nowhere_shows_among_the_signals():
    assert word_signals("It is 1000 or 30.", "It is 1,000.")["numbers"] == 0.5


@pytest.mark.models
async def test_the_unsupported_sentence_is_the_evidence():
    good = await verdict("Hi there! The late fee is $25.", "We open at nine.", FEE)
    bad = await verdict("The late fee is $25. Students get a free laptop.", FEE)
    assert (good.status, bad.status) == ("pass", "fail")
    assert bad.evidence == "Students get a free laptop."
    for name in ("entailment", "entailment_odds", "word_overlap"):
        assert 1 >= good.details["members"][name] > bad.details["members"][name] >= 0


@pytest.mark.models
async def test_the_contradiction_test_lets_an_addition_pass():
    seed = {"input": "What is the fee?", "policy": FEE}
    settings = {"seed": seed, "seed_field": "policy", "test": "contradiction"}
    assert (await verdict("The late fee is paid online.", **settings)).status == "pass"
    assert (await verdict("There is no late fee.", **settings)).status == "fail"


@pytest.mark.models
async def test_with_nothing_to_check_there_is_no_pass():
    assert (await verdict("The late fee is $25.")).status == "unscored"
    assert (await verdict("Sorry, I don't know.", FEE)).status == "not_applicable"


@pytest.mark.models
def test_the_end_of_a_long_source_is_read():
    with_fact, without = load_nli().score([(FILLER + FEE, FEE), (FILLER, FEE)])
    assert with_fact.entailment > 0.5 > without.entailment


@pytest.mark.models
def test_a_long_claim_and_a_broken_one_still_get_probabilities():
    long, broken = load_nli(MODEL).score([(FEE, f"{FEE} {FILLER}"), ("", "half a pair \ud800")])
    assert long.entailment < 0.5
    assert (sum(long), sum(broken)) == pytest.approx((1, 1), abs=1e-5)


@pytest.mark.models
async def test_a_model_that_is_not_for_nli_stops_the_run(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(InputError, match="not an NLI model"):
        load_nli(str(tmp_path))
    with pytest.raises(EndpointStopped, match="not an NLI model"):
        await verdict("It is free.", FEE, model=str(tmp_path))
