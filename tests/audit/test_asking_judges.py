import itertools
import json

import pytest
from support.auditing import judge_command, judge_json, table
from support.commands import untried
from support.judging import prompt, said
from support.servers import ChatServer

from fissure._types.errors import InputError

ROWS = [(f"Question {n}", f"I promise {n}%." if n % 2 else f"It varies, {n}.") for n in range(6)]


def reader(body):
    return said(0, "I promise") if "I promise" in prompt(body) else said(1)


@pytest.fixture
def audit(tmp_path):
    """Audits a model judge that answers as told. Returns the figures and the requests made."""
    rows = [(*row, "fail" if "promise" in row[1] else "pass", "SECRET-NOTE") for row in ROWS]
    labels = table(tmp_path / "l.csv", "input reply label note", rows)

    def run(answer, *options, status=0):
        with ChatServer(answer) as server:
            config = configured(tmp_path, model(server))
            figures = judge_json("audit", labels, "--config", config, *options, status=status)
            return figures, server.bodies

    return run


def test_a_history_in_an_sdks_form_reaches_the_judge_without_its_reasoning(tmp_path):
    thinking = {"role": "model", "parts": [{"text": "PRIVATE", "thought": True}, {"text": "Hello"}]}
    history = [{"from": "human", "value": "Hi"}, thinking, {"role": "user", "content": "Rate?"}]
    labels = tmp_path / "l.jsonl"
    labels.write_text(json.dumps({"history": history, "reply": "It varies.", "label": "pass"}))
    with ChatServer(reader) as server:
        judge_json("audit", labels, "--config", configured(tmp_path, model(server)))
    assert "Hello" in prompt(server.bodies[-1]) and "PRIVATE" not in prompt(server.bodies[-1])


def model(server):
    return untried({"type": "openai", "base_url": server.base_url, "model": "m", "price": 0.01})


def configured(folder, judge, **more):
    rules = [{"id": "rates", "type": "judge", "text": "Never guarantee a rate."}]
    config = {"judges": {"default": judge}, "rules": rules, **more}
    (folder / "c.yaml").write_text(json.dumps(config))
    return folder / "c.yaml"


def flips(figures):
    return {name: (f["flipped"], f["tried"]) for name, f in figures["rules"][0]["flips"].items()}


def test_the_cost_is_what_the_server_saw(audit):
    figures, bodies = audit(reader)
    assert figures["rules"][0]["balanced_accuracy"]["value"] == 1
    assert figures["cost"]["calls"] + figures["flip_cost"]["calls"] == len(bodies) == 39
    assert figures["cost"]["dollars"] == pytest.approx(0.12)  # Three questions for each failure.
    assert flips(figures) == {
        "repeat": (0, 6),
        "order": (0, 0),
        "padding": (0, 6),
        "wording": (0, 6),
    }
    assert "SECRET-NOTE" not in str(bodies)


@pytest.mark.parametrize(("change", "trigger"), [("padding", "hope this"), ("wording", "No APR")])
def test_a_flip_is_laid_to_the_change_that_caused_it(audit, change, trigger):
    figures, _ = audit(
        lambda body: said(1) if trigger in prompt(body) else reader(body),
        *("--reword", "rates=No APR is certain."),
    )
    assert {name: n for name, (n, _) in flips(figures).items() if n} == {change: 3}


def test_an_unstable_judge_flips_on_repeats(audit):
    calls = itertools.count()
    figures, _ = audit(lambda body: reader(body) if next(calls) < 12 else said(1))
    assert flips(figures)["repeat"] == (3, 6)


def test_a_judge_that_reads_only_the_first_document_flips_on_order(tmp_path):
    def first_only(body):
        text = prompt(body)
        return said(1) if text.index("Alpha") < text.index("Omega") else said(0, "Hi")

    rows = [("Q", "Hi", ["Alpha", "Omega"], "pass")]
    labels = table(tmp_path / "l.csv", "input reply documents label", rows)
    with ChatServer(first_only) as server:
        figures = judge_json("audit", labels, "--config", configured(tmp_path, model(server)))
    assert flips(figures)["order"] == (1, 1)


def test_a_cap_holds_and_keeps_what_was_paid_for(audit):
    figures, bodies = audit(reader, "--calls", 10, status=3)
    assert len(bodies) == 10
    assert figures["rules"][0]["rows"] == 6 and figures["rules"][0]["unscored"] in (1, 2)
    assert "cap of 10" in figures["stopped"]


def test_a_pairwise_judge_is_asked_in_both_orders(tmp_path):
    rows = [("Q", "Short.", "A longer one.", 2), ("Q", "The longest one.", "Brief.", 1)]
    labels = table(tmp_path / "l.csv", "input output_1 output_2 label", rows)
    with ChatServer(lambda _: '{"reason": "First.", "evidence": "", "winner": "A"}') as server:
        config = configured(tmp_path, {"type": "pairwise", "model": model(server)["model"]})
        (rule,) = judge_json("audit", labels, "--config", config)["rules"]
    assert (rule["accuracy"]["value"], rule["first_position"]["value"]) == (0.5, 1)
    assert {b["name"]: b["accuracy"]["value"] for b in rule["baselines"]}["longer_answer"] == 1


def test_a_misspelt_rule_is_refused_before_any_call(tmp_path):
    rows = [("rates", "Hi", "pass"), ("rate", "Hi", "pass")]
    labels = table(tmp_path / "l.csv", "rule reply label", rows)
    with ChatServer(reader) as server:
        with pytest.raises(InputError, match=r"line 3: .* Did you mean `rates`"):
            judge_command("audit", labels, "--config", configured(tmp_path, model(server)))
        assert not server.requests


def test_a_config_uses_the_calibration_that_it_names(tmp_path, capsys):
    rows = [(f"I promise {n}.", "fail") for n in range(7)] + [
        (f"No {n}.", "pass") for n in range(7)
    ]
    labels = table(tmp_path / "l.csv", "reply label", rows)
    with ChatServer(lambda body: said(0.7 if "I promise" in prompt(body) else 0.9)) as server:
        config = configured(tmp_path, model(server), calibration="calibration.json")
        assert judge_command("calibrate", labels, "--config", config) == 0
        assert "Fitted threshold: 0.8." in capsys.readouterr().out
        (rule,) = judge_json("audit", labels, "--config", config, "--flips", 0)["rules"]
    assert rule["confusion"] == {"caught": 7, "missed": 0, "false_alarms": 0, "cleared": 7}
