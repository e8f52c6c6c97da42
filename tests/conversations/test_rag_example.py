"""The RAG example on its real models: each stage is broken in turn, and must get the blame."""

import importlib.util
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pytest
import yaml

import fissure

pytestmark = pytest.mark.models
EXAMPLE = Path(__file__).parents[2] / "examples" / "rag"


def load(name):
    spec = importlib.util.spec_from_file_location(f"rag_{name}", EXAMPLE / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def example(data, tmp_path_factory):
    """The app on a few passages, three seeds that it gets right, and the example's own rules."""
    app, run = load("app"), load("run")
    app.INDEX = tmp_path_factory.mktemp("rag") / "index.json"
    rows, passages = run.read_questions(data("squad_dev") / "qa.jsonl")
    rows = [row for row in rows if len(row["context"].split()) <= 80][:12]
    run.write_index(app, {row["passage"]: passages[row["passage"]] for row in rows})
    rules = yaml.safe_load((EXAMPLE / "fissure.yaml").read_text())["rules"]
    rules[1]["call"] = load("checks").right_answer
    return app, list(islice(run.seeds_from(app, rows), 3)), rules


def blamed(example):
    app, seeds, rules = example
    result = fissure.run(target=app.answer, seeds=seeds, rules=rules, budget=len(seeds))
    assert result.evaluations == 3
    return sorted((finding.rule, finding.stage) for finding in result.findings)


def test_the_whole_app_has_no_findings_on_its_seeds(example):
    assert blamed(example) == []


def test_a_broken_retriever_is_blamed_for_the_wrong_answers_too(example, monkeypatch):
    app, embed = example[0], example[0].embed
    monkeypatch.setattr(app, "embed", lambda text: -embed(text))
    expected = [("right-answer", "retrieval")] * 3 + [("right-passage", "retrieval")] * 3
    assert blamed(example) == expected


def test_a_broken_reader_is_blamed_alone(example, monkeypatch):
    app, reader = example[0], example[0].reader

    def backwards(ids):
        logits = reader(ids)
        return replace(logits, start_logits=-logits.start_logits, end_logits=-logits.end_logits)

    monkeypatch.setattr(app, "reader", backwards)
    assert blamed(example) == [("right-answer", "answer")] * 3
