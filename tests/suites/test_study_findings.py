"""A finding that rests on many calls is never passed off as one case."""

import json

from support.suite_commands import command, command_json, config_for

APP = """
import itertools
_calls = itertools.count()

def answer(case):
    turns = sum(message.role == "user" for message in case.messages)
    if "loan" in case.text or turns > {room}:
        return "RUDE"
    return ["Soon.", "Never."][next(_calls) % {moods}]
"""


def studied(folder, seeds, **app):
    config = config_for(
        folder,
        APP.format(**app),
        seeds=seeds,
        operators=[],
        studies=[
            {"type": "variance", "max_difference": 0.1},
            {"type": "long_use", "turns": 12, "probes": 0},
        ],
        budget={"calls": 200},
    )
    config.write_text(config.read_text().replace("type: python", "type: python\n  takes: case"))
    return config


def test_export_and_replay_say_what_they_leave_out(tmp_path, capfd):
    config = studied(tmp_path, ["Where is my card?", "A loan?"], room=7, moods=2)
    run, suite = tmp_path / "run", tmp_path / "suite.jsonl"
    found = {f["study"]: f for f in command_json(capfd, "run", config, "--out", run)[1]["findings"]}
    assert found.keys() == {None, "variance", "long_use"}
    assert "Left out: 2 of 3" in command(capfd, "export", run, "--out", suite)[1]
    assert json.loads(suite.read_text())["input"] == "A loan?"
    assert "Left out: 2 of 3" in command_json(capfd, "replay", config, run)[1]["warnings"][0]
    status, _, errors = command(capfd, "replay", config, run, "--only", found["long_use"]["id"])
    assert status == 2
    assert "from the study `long_use`" in errors
    assert (
        "3 findings in all: 1 on 1 of 2 seeds, 2 from studies." in command(capfd, "report", run)[1]
    )
    listed = json.loads(command(capfd, "report", run, "--format", "json")[1])["findings"]
    verbs = {finding["study"]: finding["command"].split()[1] for finding in listed}
    assert verbs == {None: "replay", "variance": "run", "long_use": "run"}


def test_diff_follows_the_study_and_never_calls_its_silence_a_fix(tmp_path, capfd):
    seeds, old, new = ["Where is my card?"], tmp_path / "old", tmp_path / "new"
    command(capfd, "run", studied(tmp_path, seeds, room=7, moods=2), "--out", old)
    command(capfd, "run", studied(tmp_path, seeds, room=9, moods=1), "--out", new, "--from", old)
    diff = command_json(capfd, "diff", old, new)[1]
    assert diff["totals"] == {"fixed": 0, "new": 0, "persisting": 1, "not_retested": 1}
    assert diff["persisting"][0]["detail"].startswith("At turn 10:")
    assert "`variance` ran again and did not report it" in diff["not_retested"][0]["detail"]
