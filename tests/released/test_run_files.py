import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.released import ids, json_lines, lost, names, rows, stored

from fissure import Edit, Seed, render
from fissure._cli.main import main

RUNS = names("runs/*.fissure")
KILLED = names("runs/*.fissure-wal")
FINDINGS = (1,)


def report(name, form):
    out = Path(f"report.{form}")
    assert main(["report", f"runs/{name}.fissure", "--format", form, "--out", str(out)]) == 0
    return out.read_text(encoding="utf-8-sig")


def findings_of(name):
    return stored(f"runs/{name}.report.json")["findings"]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_reports_all_that_it_did(project, name):
    today = json.loads(report(name, "json"))
    assert lost(stored(f"runs/{name}.report.json"), today) == []
    if name not in KILLED:
        assert lost(stored(f"runs/{name}.summary.json"), today) == []


@pytest.mark.parametrize("name", RUNS)
def test_every_format_shows_a_runs_findings(project, name):
    expected = ids(findings_of(name))
    assert ids(csv.DictReader(report(name, "csv").splitlines(keepends=True))) == expected
    cases = ElementTree.fromstring(report(name, "junit")).iter("testcase")
    junit = " ".join(f"{case.get('name')} {case.findtext('failure')}" for case in cases)
    for text in (junit, report(name, "html")):
        assert {each for each in expected if each in text} == expected
    assert any(each in report(name, "md") for each in expected)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_exports_its_findings_under_their_ids(project, name):
    assert main(["export", f"runs/{name}.fissure", "--out", "suites/new.jsonl"]) == 0
    exported = {case["id"]: case["input"] for case in json_lines(project / "suites/new.jsonl")}
    findings = {f["id"]: (f["rule"], f["input"]) for f in findings_of(name) if not f.get("study")}
    assert exported.items() <= {(key, text) for key, (_, text) in findings.items()}
    assert {findings[key] for key in exported} == set(findings.values())


def test_two_runs_compare_as_they_did(command):
    today = command("diff runs/finished.fissure runs/retest.fissure --json").json
    assert lost(stored("runs/retest.diff.json"), today) == []


def test_a_new_run_retests_a_stored_one(command):
    command("run killed.yaml --from runs/killed.fissure --out new.fissure --calls 60", FINDINGS)
    today = command("diff runs/killed.fissure new.fissure --json", (0, 1)).json
    assert ids(today["persisting"]) == ids(findings_of("killed"))


@pytest.mark.parametrize("name", ["finished", "judged", "retest"])
def test_resuming_a_spent_run_sends_nothing_and_sums_it_up_as_before(command, project, name):
    today = command(f"resume runs/{name}.fissure --json", FINDINGS).json
    then = stored(f"runs/{name}.summary.json")
    assert json_lines(project / "sent.jsonl") == []
    assert lost(then["findings"], today["findings"]) == []
    assert (today["calls"]["target"], then.keys() - today.keys()) == (
        then["calls"]["target"],
        set(),
    )


def searched(run):
    """The seed, turns and documents of each case that the search chose, by its key."""
    seeds = {n: Seed.of(json.loads(s)) for n, s in rows(run, "SELECT number, seed FROM seeds")}
    cases = {}
    for key, seed, edits in rows(run, "SELECT key, seed, edits FROM evaluations"):
        if key.startswith(("search/", "unguided/")):
            case = render(seeds[seed], [Edit.from_record(edit) for edit in json.loads(edits)])
            cases[key] = (seed, case.messages, case.documents)
    return cases


@pytest.mark.parametrize("name", [*KILLED, "finished", "conversations", "judged", "documents"])
def test_a_run_resumes_without_paying_twice_and_keeps_its_findings(command, project, name):
    run, then = Path(f"runs/{name}.fissure"), stored(f"runs/{name}.report.json")
    replies = "SELECT key, reply FROM evaluations WHERE reply IS NOT NULL"
    paid, before = rows(run, replies), searched(run)
    # Enough to test its causes on fresh cases, which comes first, and then to search.
    cap = then["calls"]["target"] + 120

    now = command(f"resume {run} --calls {cap} --json", FINDINGS).json

    sent = json_lines(project / "sent.jsonl")
    assert 0 < len(sent) == now["calls"]["target"] - then["calls"]["target"] <= 120
    assert now["evaluations"] > then["evaluations"]
    kept = {key: json.loads(reply) for key, reply in rows(run, replies)}
    assert lost({key: json.loads(reply) for key, reply in paid}, kept) == []
    after = searched(run)
    assert before.items() < after.items() and len(set(after.values())) == len(after)
    # Shrinking an unchecked finding gives it other edits, and so another id.
    assert ids(f for f in then["findings"] if f["status"] != "unchecked") <= ids(now["findings"])
    pairs = [{(f["seed_id"], f["rule"]) for f in each["findings"]} for each in (then, now)]
    assert pairs[0] <= pairs[1]


@pytest.mark.parametrize("name", KILLED)
def test_a_killed_run_sends_its_calls_in_flight_again_and_stays_in_its_cap(command, name):
    run, cap = Path(f"runs/{name}.fissure"), stored(f"runs/{name}.report.json")["about"]["budget"]

    now = command(f"resume {run} --json", FINDINGS).json

    assert now["calls"]["target"] == cap["calls"]
    assert now["calls"]["target"] - now["evaluations"] == 4
    assert rows(run, "SELECT key FROM evaluations WHERE outcome IS NULL") == []


def test_a_run_with_studies_resumes_with_their_findings(command, project):
    then = stored("runs/studies.report.json")
    now = command("resume runs/studies.fissure --calls 130 --json", FINDINGS).json
    assert lost(then["studies"], now["studies"]) == []
    assert ids(then["findings"]) <= ids(now["findings"])
    sent = json_lines(project / "sent.jsonl")
    assert not [text for text in sent if "years old" in text or "order number" in text]
