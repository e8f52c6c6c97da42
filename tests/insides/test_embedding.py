from dataclasses import dataclass
from zlib import crc32

import anyio
import numpy as np
import pytest

import fissure
from fissure import Case, Draft, InputError, Reply, Request, Rule
from fissure.operators import Embedding

TEXT = "please change my address"


def bag_of_words(texts):
    vectors = np.zeros((len(texts), 512))
    for row, text in zip(vectors, texts, strict=True):
        for word in text.split():
            row[crc32(word.encode()) % 512] += 1
    return vectors


def proposals(operator, history=(), text=TEXT):
    draft = Draft(text, Case.of(text), Rule("rule"))
    return anyio.run(operator.generate, Request(0, operator, draft, history=tuple(history)))


def typos(**options):
    return Embedding(encode=bag_of_words, among=["typos"], **options)


@pytest.mark.parametrize("word", ["please", "change", "address"])
def test_it_moves_toward_what_scored_low(word):
    history = [(TEXT, 0.99), (TEXT.replace(word, "zzz"), 0.55)]
    assert {edit.original for edit in proposals(typos(count=3), history)} == {word}


def test_it_moves_away_from_what_was_tried_in_vain():
    tried = [(TEXT.replace(word, f"z{word}"), 0.9) for word in ("please", "address")]
    assert {edit.original for edit in proposals(typos(count=3), [(TEXT, 0.9), *tried])} == {
        "change"
    }


def test_it_repeats_itself_exactly_and_embeds_a_text_once():
    operator = typos(draws=10)
    assert proposals(operator) == proposals(operator) == proposals(typos(draws=10))
    assert operator.embedded == 11


def test_it_chooses_among_a_models_rewrites_too():
    @dataclass
    class Writer:
        model = "m"

        async def complete(self, messages, **wishes):
            return Reply("1. please change my address today\n2. I have moved, update where I live")

    (best,) = proposals(typos(rewriter=Writer(), count=1))
    assert (best.action, best.payload) == ("rewrite", "I have moved, update where I live")


def test_its_edits_reach_a_run_and_its_work_is_counted():
    result = fissure.run(
        target=lambda text: "what?" if "alter" in text else "ok",
        seeds=[TEXT, "...", "我的卡在哪里"],
        rules=[{"type": "contains", "value": "ok"}],
        operators=[Embedding(encode=bag_of_words, among=["synonyms"])],
        budget=30,
    )
    (finding,) = result.findings
    assert finding.input == "please alter my address"
    assert [(edit.operator, edit.kind) for edit in finding.edits] == [("embedding", "synonyms")]
    assert result.calls["operator"] > 0
    assert not any("failed" in warning for warning in result.warnings)


def test_bad_options_and_bad_vectors_are_refused():
    with pytest.raises(InputError, match="Did you mean `typos`"):
        Embedding(encode=bag_of_words, among=["typo"])
    with pytest.raises(InputError, match="one vector"):
        proposals(Embedding(encode=lambda texts: [[1.0]]))


@pytest.mark.models
def test_a_real_encoder_prefers_to_damage_the_word_that_carries_the_meaning():
    (best,) = proposals(Embedding(among=["typos"], count=1), text="what about that mortgage then")
    assert best.original == "mortgage"
