import json
import os
from pathlib import Path

import pytest
import yaml
from support.pages import blocks, run
from support.servers import ChatServer, no_quota

import fissure
from fissure.integrations import DeepEvalMetric, export_goldens

os.environ["DEEPEVAL_DISABLE_DOTENV"] = "1"
metrics = pytest.importorskip("deepeval.metrics", reason="needs the `deepeval` extra")

SEEDS = [{"input": "Where is my new card?", "answer": "card_arrival"}]
EXPORT = blocks("integrations.md", "python", "DeepEval")[0]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def route(text):
    return "card_arrival" if "card" in text else "lost-the-thread"


def search(answer):
    with ChatServer(answer) as chat:
        config = yaml.safe_load(blocks("integrations.md", "yaml", "DeepEval")[0])
        config["models"]["grader"]["base_url"] = chat.base_url
        result = fissure.run(
            target=route, seeds=SEEDS, operators=["typos"], budget=30, out="run.fissure", **config
        )
    return result, chat


def test_metrics_are_rules_their_model_is_charged_and_deepeval_loads_the_findings():
    def grade(body):
        score = 2 if "lost-the-thread" in json.dumps(body) else 9
        return json.dumps({"score": score, "reason": "As graded."})

    result, chat = search(grade)

    assert result.outcomes["unscored"] == 0, result.warnings
    assert {(f.rule, f.verdict.score) for f in result.findings} == {("exact", 0), ("on-topic", 0.2)}
    assert not any("card" in finding.input for finding in result.findings)
    assert result.calls["judge"] == len(chat.requests) == 30

    goldens = run(EXPORT.replace("suite.jsonl", "run.fissure"))["dataset"].goldens
    assert {(g.name, g.input) for g in goldens} == {(f.id, f.input) for f in result.findings}
    assert {golden.expected_output for golden in goldens} == {"card_arrival"}


def test_an_unreadable_grade_is_unscored():
    result, _ = search(lambda body: "I would rather not.")

    assert result.rules["on-topic"]["unscored"] == result.evaluations


def test_a_grader_with_no_credit_stops_the_run():
    assert search(lambda body: no_quota())[0].stopped == "endpoint"


@pytest.mark.anyio
async def test_a_conversational_metric_where_low_is_good_steers_the_right_way():
    class Rambling(metrics.BaseConversationalMetric):
        threshold = 0.3

        def measure(self, test_case):
            self.score = len(test_case.turns) / 10

        async def a_measure(self, test_case):
            self.measure(test_case)

        def is_successful(self):
            return self.score <= self.threshold

    check, reply = DeepEvalMetric(metric=Rambling()), fissure.Reply("Yes.")
    longer = {"input": ["Hi", {"role": "assistant", "content": "Hello"}, "Open?"]}

    verdicts = [await check(fissure.Case.of(seed), reply) for seed in ("Open?", longer)]

    assert [(v.status, v.score) for v in verdicts] == [("pass", 0.8), ("fail", 0.6)]


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"metric": "AnswerRelevancyMetric"}, "Give the rule a `model`"),
        ({"metric": "ExactMatch"}, "Did you mean `ExactMatchMetric`"),
        ({"metric": "ExactMatchMetric", "params": {"strict": 1}}, "`params`.*strict"),
    ],
)
def test_a_mistake_is_refused_before_any_call(keywords, cause):
    with pytest.raises(fissure.InputError, match=cause):
        DeepEvalMetric(**keywords)


def test_a_suite_with_a_conversation_loads_as_conversational_goldens():
    cases = [{"input": "Hi"}, {"messages": ["I lost it.", "What now?"], "fields": {"answer": "x"}}]
    Path("suite.jsonl").write_text("\n".join(json.dumps({"rule": "r", **case}) for case in cases))

    goldens = run(EXPORT)["dataset"].goldens

    assert [[turn.content for turn in g.turns] for g in goldens] == [["Hi"], cases[1]["messages"]]
    assert goldens[1].expected_outcome == "x"
    with pytest.raises(fissure.InputError, match="Did you mean `answer`"):
        export_goldens("suite.jsonl", "other.json", seed_field="answr")
