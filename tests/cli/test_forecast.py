"""`check` says what a run will cost at each endpoint, and where the policy goes."""

import json
from collections import Counter
from itertools import count

import pytest
import yaml
from support.hosted import gpt
from support.reviewing import Strong, sins
from support.servers import ChatServer
from support.suite_commands import command_json

POLICY = "You answer for a parcel firm. Never say sin1 or sin2."


@pytest.fixture
def server():
    """All endpoints, told apart by their model. Each thinks, and so first teaches some lessons."""
    strong, numbers = Strong(), count()

    def answer(body):
        if body["model"] == "judge":
            return strong.answer([message["content"] for message in body["messages"]])
        if body["model"] in ("app", "old"):
            return f"It is on its way, says {body['model']}."
        words = (f"{'very ' * (next(numbers) % 40)}soon" for _ in range(4))
        return "\n".join(f"- [pleads] Where is my parcel? I need it {each}." for each in words)

    with ChatServer(gpt(answer)) as started:
        yield started


def config(folder, server, **more):
    def chat(model, **keys):
        price = {"input": 2, "output": 10}
        return {
            "type": "openai",
            "base_url": server.base_url,
            "model": model,
            "price": price,
        } | keys

    settings = {
        "seeds": ["Where is my parcel?", "Where is my parcel now?"],
        "target": chat("app", system=POLICY),
        "against": chat("old", system=POLICY),
        "rules": sins(2),
        "judges": {"default": chat("judge")},
        "operators": [
            "typos",
            {"type": "situations", "model": chat("writer")},
            {"type": "paraphrase", "model": chat("reworder")},
        ],
        "budget": 80,
    }
    (path := folder / "fissure.yaml").write_text(yaml.safe_dump(settings | more))
    return path


def test_the_forecast_is_near_what_a_run_then_spends_at_each_endpoint(tmp_path, server, capfd):
    _, checked = command_json(capfd, "check", path := config(tmp_path, server))
    server.requests.clear()
    _, result = command_json(capfd, "run", path, "--out", tmp_path / "run.fissure")
    made = Counter(body["model"] for body in server.bodies)
    forecast = {each["model"]: each["calls"] for each in checked["forecast"]["endpoints"]}
    assert forecast == pytest.approx(made, rel=0.2, abs=6)
    assert checked["forecast"]["dollars"] == pytest.approx(result["dollars"], rel=0.2)
    assert checked["trials"][0]["dollars"] > 0
    shown = {body["model"] for body in server.bodies if POLICY in json.dumps(body)} - {"app", "old"}
    assert {each["model"] for each in checked["shown_the_policy"]} == shown == {"judge", "writer"}


def test_with_no_policy_nobody_is_said_to_be_shown_it(tmp_path, server, capfd):
    _, checked = command_json(capfd, "check", config(tmp_path, server, policy=False, budget=8))
    shown = {body["model"] for body in server.bodies if POLICY in json.dumps(body)}
    assert (checked["shown_the_policy"], shown) == ([], {"app", "old"})
