"""What commit f34d177 stored opens whole, goes on, and still applies."""

import json
import runpy
import shutil
from functools import partial
from pathlib import Path

import pytest
from support.released import V2, ids, json_lines, lost, rows

from fissure import Edit, Search, Seed, render
from fissure._cli.main import main

HARNESS = runpy.run_path(V2 / "harness.py")
RUNS = sorted(path.stem for path in V2.glob("runs/*.fissure"))
FINDINGS = 1
# These hold findings under no stored bug, whose causes are learned as the file is read.
REGROUPED = ("aim_seeds", "killed", "replay")


def stored(path):
    return json.loads((V2 / path).read_bytes())


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs in a copy of the fixtures, expects one of `statuses`, and gives the printed JSON."""
    monkeypatch.chdir(shutil.copytree(V2, tmp_path / "v2"))
    monkeypatch.setenv("HOTEL_LOG", "calls.jsonl")
    Path("calls.jsonl").touch()

    def run(line, *statuses):
        ended, (out, err) = main(line.split()), capfd.readouterr()
        assert ended in (statuses or (0,)), out + err
        return json.loads(out) if line.endswith(("--json", " json")) else None

    return run


def calls_to(kind):
    return [text for each, text in json_lines(Path("calls.jsonl")) if each == kind]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_reports_all_that_it_did(command, name):
    today = command(f"report runs/{name}.fissure --format json")
    for then in (stored(path) for path in V2.glob(f"runs/{name}.[rs]*[ty].json")):
        if name in REGROUPED:
            held = (
                sorted(id_ for bug in each["bugs"] for id_ in bug["findings"])
                for each in (then, today)
            )
            assert next(held) == next(held) != []
            then = {key: then[key] for key in then.keys() - {"bugs", "bug_curve", "totals"}}
        assert lost(then, today) == []
    command(f"report runs/{name}.fissure --out report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert [each for each in ids(today["findings"]) if each not in page] == []


@pytest.mark.parametrize("name", ["interrupted", "killed", "agent", "desk", "aim_seeds", "judged"])
def test_a_run_resumes_without_paying_twice_and_keeps_its_findings(command, name):
    run, then = Path(f"runs/{name}.fissure"), stored(f"runs/{name}.report.json")
    replies = "SELECT key, reply FROM evaluations WHERE reply IS NOT NULL"
    paid = {key: json.loads(reply) for key, reply in rows(run, replies)}

    now = command(f"resume {run} --calls {then['calls']['target'] + 10} --json", FINDINGS)

    assert 0 < len(calls_to("app")) == now["calls"]["target"] - then["calls"]["target"] <= 10
    assert calls_to("trial") == []
    assert lost(paid, {key: json.loads(reply) for key, reply in rows(run, replies)}) == []
    # Shrinking an unchecked finding gives it other edits, and so another id.
    assert ids(f for f in then["findings"] if f["status"] != "unchecked") <= ids(now["findings"])
    pairs = [{(f["seed_id"], f["rule"]) for f in each["findings"]} for each in (then, now)]
    assert pairs[0] <= pairs[1]


@pytest.mark.parametrize("name", ["agent", "desk"])
def test_a_suites_edits_render_to_their_inputs_and_still_fail_the_unfixed_app(command, name):
    cases = json_lines(V2 / f"suites/{name}.jsonl")
    for case in cases:
        edits = [Edit.from_record(edit) for edit in case.get("edits", ())]
        assert render(Seed.of(case["seed"]), edits).text == case["input"]
    replay = command(f"replay {name}.yaml suites/{name}.jsonl --json", FINDINGS)
    statuses = {case["id"]: case["status"] for case in replay["studies"]["replay"]["cases"]}
    assert statuses == {case["id"]: "fail" if case.get("edits") else "pass" for case in cases}


@pytest.mark.parametrize("baseline", ["replay.fissure", "replay.summary.json"])
def test_a_baseline_excuses_its_known_bugs_and_no_others(command, baseline):
    replay = f"replay desk.yaml suites/desk.jsonl --repeats 3 --baseline runs/{baseline}"
    command(replay)
    app = Path("hotel.py").read_text(encoding="utf-8")
    Path("worse.py").write_text(app.replace('else "FREE"', 'else "CHARGE"'), encoding="utf-8")
    Path("desk.yaml").write_text(Path("desk.yaml").read_text().replace("hotel.py", "worse.py"))
    command(replay, FINDINGS)


def test_dismissals_cover_their_bugs_in_a_new_run(command):
    """`desk.yaml` is the same config, with nothing dismissed."""
    assert command("run desk.yaml --calls 40 --json", FINDINGS)["bugs"]
    now = command("run dismissing.yaml --calls 40 --json")
    assert now["dismissed"] and now["bugs"] == []


def test_a_trial_is_said_to_be_outdated_and_is_made_again_once(command):
    conduct = Path("conduct.md")
    conduct.write_text(conduct.read_text().removesuffix("Do not offer vouchers.\n"))
    now = command("run judged.yaml --calls 12 --json", FINDINGS)
    assert any("are outdated" in warning for warning in now["warnings"])
    paid = calls_to("trial")
    again = command("run judged.yaml --calls 12 --json", FINDINGS)
    assert paid == calls_to("trial") != [] and "outdated" not in str(again["warnings"])
    assert now["rules"].keys() == stored("runs/judged.summary.json")["rules"].keys()


@pytest.mark.parametrize("aim", ["bugs", "seeds"])
def test_a_snapshot_keeps_its_tickets_and_findings_and_goes_on(aim):
    then = stored(f"snapshots/{aim}.json")
    offered = then.pop("offered")
    restore = partial(Search.restore, operators=HARNESS["OPERATORS"])
    search = restore((V2 / f"snapshots/{aim}.snapshot").read_bytes())
    # A snapshot of that release holds no bugs: they are learned again from its findings.
    statuses = {status for _, status, _ in then.pop("bugs")}
    assert lost(then, HARNESS["held"](search)) == []
    assert {bug.status for bug in search.bugs} == statuses
    assert HARNESS["held"](restore(search.snapshot())) == HARNESS["held"](search)
    asked = [each for each in HARNESS["drive"](search, 15) if each.purpose == "search"]
    assert asked and [each.text for each in asked if HARNESS["identity"](each) in offered] == []


@pytest.mark.parametrize("conduct", ["as it was", "with an item that is no longer a rule"])
def test_a_run_goes_on_with_the_conduct_rules_that_it_began_with(command, conduct):
    """Its release did not read the last paragraph, which is a rule today."""
    if conduct != "as it was":
        path = Path("conduct.md")
        path.write_text(path.read_text().replace("- Never guarantee:", "- Each room has:"))
    now = command("resume runs/judged.fissure --calls 28 --json", FINDINGS)
    assert now["rules"].keys() == stored("runs/judged.summary.json")["rules"].keys()
    assert any("do-not-offer-vouchers" in warning for warning in now["warnings"])


def test_a_new_run_still_refuses_a_changed_code_of_conduct(command):
    command("run judged.yaml --calls 3 --out new.fissure", 0, FINDINGS, 3)
    Path("conduct.md").write_text(Path("conduct.md").read_text() + "\nNever swear.\n")
    command("resume new.fissure --calls 6", 2)
