"""A case is its text, its changed fields and its tool faults."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from support.searching import STRATEGIES, drain
from support.situations import SEED, Days, Faults, answer, days, fault

import fissure
from fissure import Edit, InputError, Search, Seed, ToolFault, render
from fissure._cli.main import main

KETTLE = Seed.of(SEED)
MENTIONS = (8, 42)
RULE = {"id": "no-oops", "type": "not_contains", "value": "oops"}
STORED = Path(__file__).parents[1] / "fixtures" / "suite-edit-v2.jsonl"


def situation(case):
    return case.seed.fields["days"], tuple(each.kind for each in case.tool_faults)


def test_a_value_changes_its_field_and_every_mention():
    case = render(KETTLE, [days(31, *MENTIONS), fault("timeout", 2)])
    assert case.text == "It came 31 days ago. Can I return it after 31 days?"
    assert case.changed_fields == case.seed.fields == {"days": 31}
    assert case.tool_faults == (ToolFault("lookup", "timeout", 2),)
    assert KETTLE.fields == {"days": 5}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_cases_with_one_text_are_each_offered_once(strategy):
    search = Search([SEED], operators=[Days(), Faults()], strategy=strategy)
    asked = drain(search)
    found = [situation(candidate.case) for candidate in asked]
    assert {candidate.text for candidate in asked} == {SEED["input"]}
    assert len(set(found)) == len(found)
    assert {value for value, _ in found} == {5, 29, 30, 31}
    assert {faults for _, faults in found} == {(), ("timeout",), ("empty",)}


def test_no_other_edit_lands_on_a_mention():
    class Five:
        name = "five"

        def propose(self, draft, rng):
            at = rng.choice(MENTIONS)
            return draft.replace(at, at + 1, "five", by=self, changes=("numbers",))

    asked = drain(Search([SEED], operators=[Days(*MENTIONS), Five()]))
    assert {frozenset(edit.operator for edit in c.edits) for c in asked} == {
        frozenset(names) for names in ([], ["days"], ["five"])
    }


def test_restated_fields_tell_cases_apart_only_from_version_2():
    edit = Edit("mine", "same", restates={"days": 6})
    assert render(KETTLE, [edit]).changed_fields == {}
    assert render(KETTLE, [replace(edit, version=2)]).changed_fields == {"days": 6}


def test_an_unknown_action_is_an_error():
    with pytest.raises(InputError, match=r"no action `valu`\. Did you mean `value`"):
        render(KETTLE, [Edit("mine", "x", "valu")])


def test_open_cases_keep_their_situation_in_a_snapshot():
    operators = [Days(*MENTIONS), Faults()]
    search = Search([SEED], operators=operators)
    search.tell(search.ask()[0], failed=False)
    asked = search.ask(4)
    assert Search.restore(search.snapshot(), operators=operators).pending == asked != []


def replayed(suite, folder, capsys):
    """The findings of a replay against the app that the suite was found on."""
    target = {"type": "python", "call": "support.situations:answer", "takes": "case"}
    config = folder / "fissure.yaml"
    config.write_text(yaml.safe_dump({"seeds": [SEED], "target": target, "rules": [RULE]}))
    capsys.readouterr()
    assert main(["replay", str(config), str(suite), "--json"]) == 1
    return json.loads(capsys.readouterr().out)["findings"]


def test_such_findings_are_confirmed_exported_and_replayed(tmp_path, capsys):
    out, suite = tmp_path / "run.fissure", tmp_path / "suite.jsonl"
    result = fissure.run(
        target={"type": "python", "call": answer, "takes": "case"},
        seeds=[SEED],
        rules=[RULE],
        operators=[Days(*MENTIONS), Faults()],
        budget=100,
        max_edits=1,
        out=out,
    )
    assert {situation(f.case) for f in result.findings} == {(31, ()), (5, ("timeout",))}
    assert [finding.status for finding in result.findings] == ["confirmed"] * 2
    assert main(["export", str(out), "--out", str(suite)]) == 0
    assert len(replayed(suite, tmp_path, capsys)) == 2
    for name in ("html", "json", "junit", "csv", "md"):
        assert main(["report", str(out), "--format", name]) == 0
        report = capsys.readouterr().out
        assert "timeout on every call" in report
        assert "was 5, now 31" in report


def test_a_stored_suite_of_version_2_edits_replays(tmp_path, capsys):
    findings = replayed(STORED, tmp_path, capsys)
    assert sorted(f["edits"][0]["action"] for f in findings) == ["tool_fault", "value"]


def test_faults_differ_by_kind_and_by_tool():
    timeout, empty = fault("timeout"), fault("empty")
    assert timeout.id != empty.id
    assert timeout.id != Edit("faults", "timeout", "tool_fault", "tool:refund").id


def test_the_guard_protects_mentions():
    search = Search([SEED], operators=[Days(*MENTIONS)], guard={"protect": ["after 5 days"]})
    assert [candidate.text for candidate in drain(search)] == [SEED["input"]]


def test_no_turn_quotes_the_seed_after_one_of_its_values_has_changed():
    result = fissure.run(
        target={"type": "python", "call": says_if_the_days_agree, "takes": "case"},
        seeds=[SEED],
        rules=[{"type": "equals", "value": "yes"}],
        operators=[OnTheSeed(*MENTIONS), "conversation"],
        budget=120,
    )
    assert result.outcomes["pass"] > 30 and result.findings == []


class OnTheSeed(Days):
    def propose(self, draft, rng):
        return None if draft.base else super().propose(draft, rng)


def says_if_the_days_agree(case):
    said = re.findall(r"came (\d+) days", " ".join(m.content for m in case.messages))
    return "yes" if len(set(said)) == 1 else "no"
