import pytest
from support.released import V1, ids, json_lines, lost, names, stored

from fissure import Edit, Seed, render

SUITES = names("suites/*.jsonl")


def test_edits_of_every_action_render_to_their_stored_inputs():
    actions = set()
    for case in (case for name in SUITES for case in json_lines(V1 / f"suites/{name}.jsonl")):
        edits = [Edit.from_record(edit) for edit in case.get("edits", ())]
        assert render(Seed.of(case["seed"]), edits).text == case["input"]
        actions |= {edit.action for edit in edits}
    assert actions == {"replace", "rewrite", "turn", "add_document", "move_document", "audio"}


@pytest.mark.parametrize("name", [name for name in SUITES if name != "finished"])
def test_a_suite_still_fails_the_unfixed_app_under_its_ids(command, project, name):
    cases = json_lines(project / f"suites/{name}.jsonl")
    replay = command(f"replay {name}.yaml suites/{name}.jsonl --json", [1]).json
    statuses = {case["id"]: case["status"] for case in replay["studies"]["replay"]["cases"]}
    assert statuses == dict.fromkeys(ids(cases), "fail")
    assert {case["input"] for case in cases} <= set(json_lines(project / "sent.jsonl"))


def test_a_suite_with_a_waiver_and_production_cases_replays_as_it_did(command):
    today = command("replay finished.yaml suites/finished.jsonl --repeats 2 --json", [1]).json
    then = stored("runs/replay.summary.json")
    cases = then["studies"]["replay"]["cases"]
    assert {case["status"] for case in cases} == {"fail", "waived", "pass"}
    assert lost(cases, today["studies"]["replay"]["cases"]) == []
    assert ids(today["findings"]) == ids(then["findings"])


def test_stored_weights_find_their_judges_by_name(command):
    """The panel's plain mean passes this reply, and only the fitted weights fail it."""
    weights = stored("calibrations/judged.json")["rules"]["helpful"]["fit"]["weights"]
    assert weights.keys() == {"strict", "contrary", "FunctionJudge"}
    command("export --out one.jsonl --rule helpful --text Goodbye")
    assert command("replay judged.yaml one.jsonl --json", [1]).json["rules"]["helpful"]["fail"] == 1


@pytest.mark.parametrize("baseline", ["replay.fissure", "replay.summary.json"])
def test_a_stored_replay_serves_as_a_baseline(command, baseline):
    command(f"replay finished.yaml suites/finished.jsonl --repeats 2 --baseline runs/{baseline}")


@pytest.mark.parametrize("name", SUITES)
def test_merging_a_suite_loses_nothing(command, project, name):
    command(f"export suites/{name}.jsonl --out suites/merged.jsonl")
    then, now = (json_lines(project / f"suites/{each}.jsonl") for each in (name, "merged"))
    assert lost([{k: v for k, v in case.items() if k != "version"} for case in then], now) == []


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("http", "Wo ist mein Fahrrad für Jörg?"),
        ("openai", "You are the assistant of a bicycle shop."),
        ("form", "message=Where%20is%20my%20bike%3F&seed=1"),
        ("shortest", "Where is my bike?"),
    ],
)
def test_a_config_loads_and_shows_its_requests(command, chat, environment, name, shown):
    done = command(f"run configs/{name}.yaml --dry-run --json")
    assert any(shown in request["request"] for request in done.json["requests"])
    assert environment["CHAT_KEY"] not in done.out + done.err
    assert chat.requests == []
