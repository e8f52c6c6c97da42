import json
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.suite_commands import command

from fissure import InputError, Seed
from fissure._run.suites.suitefile import SuiteCase, Waiver, read_suite, write_suite

FIXTURE = Path(__file__).parent.parent / "fixtures" / "suite-v1.jsonl"
TEXT = FIXTURE.read_text(encoding="utf-8")


@pytest.fixture
def suite(tmp_path):
    path = tmp_path / "suite.jsonl"
    path.write_bytes(FIXTURE.read_bytes())
    return path


def test_a_version_1_suite_reads_and_is_written_back_unchanged(tmp_path):
    typo, production, waived = cases = read_suite(FIXTURE)
    assert typo.case.text == "I want to borrow $2,500 for 18 monnths."
    assert (production.case.turns, production.origin["source"]) == (2, "production")
    assert waived.waiver == Waiver("The router is being replaced.", date(2099, 3, 1))
    write_suite(tmp_path / "again.jsonl", reversed(cases))
    assert (tmp_path / "again.jsonl").read_text(encoding="utf-8") == TEXT


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("cp1252"),
        (TEXT + TEXT).encode(),
        json.dumps([json.loads(line) for line in TEXT.splitlines()], indent=2).encode(),
        TEXT.replace('"rule"', '"Rule "').replace('"start": 31', '"start": "31"').encode(),
    ],
    ids=["windows", "utf-16", "cp1252", "merged twice", "pretty array", "retyped"],
)
def test_a_file_saved_another_way_holds_the_same_cases(suite, data):
    suite.write_bytes(data)
    assert read_suite(suite) == read_suite(FIXTURE)


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('"version": 1', '"version": 3', "line 1: .*Upgrade"),
        ('"waiver"', '"waver"', "line 3: .*Did you mean `waiver`"),
        ("2099-03-01", "01/03/2099", "line 3: .*year first"),
        ('"reason": "The router is being replaced.", ', "", "line 3: a waiver needs both"),
        ("18 monnths.", "19 monnths.", "line 1: `input` is not what the seed and its edits make"),
        ('"end": 37', '"end": 370', "line 1: .*outside its text"),
        ('"start": 31', '"start": []', "line 1: edit 1, `start`"),
        ('"id": "f31c5759e8"', '"id": "4eebe79f5b"', "lines 1 and 3"),
        ('"rule": "right-payment", ', "", "line 1: `rule` is missing"),
    ],
)
def test_a_wrong_edit_by_hand_is_named_and_export_loses_nothing(suite, capfd, old, new, told):
    suite.write_text(TEXT.replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=told):
        read_suite(suite)
    assert command(capfd, "export", "--text", "Hi", "--rule", "r", "--out", suite)[0] == 2
    assert suite.read_text(encoding="utf-8") == TEXT.replace(old, new)


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.text(st.sampled_from('a é"\\\n\r\0\x1a\x85\u2028\ufeff\ud83d😀\U000e0041')))
def test_any_text_comes_back_exactly_from_one_line(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    write_suite(path, [SuiteCase("a", "r", Seed.of(f"x{text}"))])
    assert len(path.read_text(encoding="utf-8").splitlines()) == 1
    assert read_suite(path)[0].case.text == f"x{text}"


def test_a_recording_moves_with_its_suite(tmp_path):
    seed = Seed.of({"input": "Hello", "audio": str(tmp_path / "a" / "sounds" / "1.wav")})
    write_suite(tmp_path / "a" / "suite.jsonl", [SuiteCase("a", "r", seed)])
    (tmp_path / "a").rename(tmp_path / "b")
    (case,) = read_suite(tmp_path / "b" / "suite.jsonl")
    assert Path(case.seed.audio.path) == tmp_path / "b" / "sounds" / "1.wav"


def test_a_logged_failure_adds_one_line_once_without_the_bad_reply(suite, tmp_path, capfd):
    turns = [{"role": "user", "content": "Cancel it"}, {"role": "assistant", "content": "No."}]
    (log := tmp_path / "log.jsonl").write_text(json.dumps({"messages": turns}))
    more = ("--rule", "right-topic", "--field", "topic=cancel_transfer", "--out", suite)
    assert "1 added" in command(capfd, "export", "--log", log, *more)[1]
    assert "0 added, 1 already there" in command(capfd, "export", "--text", "Cancel it", *more)[1]
    (line,) = set(suite.read_text(encoding="utf-8").splitlines()) - set(TEXT.splitlines())
    record = json.loads(line)
    assert record["seed"]["messages"] == turns[:1]
    assert record["seed"]["fields"] == {"topic": "cancel_transfer"}
    assert (record["origin"]["log"], len(read_suite(suite))) == ("log.jsonl", 4)


def test_a_log_is_masked_and_a_table_keeps_its_fields(tmp_path, capfd):
    log, table, suite = (tmp_path / name for name in ("log.jsonl", "failed.csv", "suite.jsonl"))
    log.write_text(json.dumps({"messages": [{"role": "user", "content": "I am jo@bank.test"}]}))
    table.write_text("input,topic\nCancel it,cancel\n")
    command(capfd, "export", "--log", log, "--seeds", table, "--rule", "r", "--out", suite)
    logged, listed = sorted(read_suite(suite), key=lambda case: len(case.seed.fields))
    assert logged.case.text.startswith("I am ")
    assert "jo@bank.test" not in suite.read_text()
    assert (listed.case.text, listed.seed.fields) == ("Cancel it", {"topic": "cancel"})


def test_a_waiver_needs_a_known_case_a_reason_and_a_day_to_come(suite, capfd):
    def waive(name, *more):
        return command(capfd, "export", "--out", suite, "--waive", name, *more)[0]

    assert waive("4eebe79f5b", "--reason", "Known") == 2
    assert waive("4eebe79f5b", "--reason", "Known", "--until", "2001-01-01") == 2
    assert waive("nothing", "--reason", "Known", "--until", "2099-01-01") == 2
    assert waive("4eebe79f5b", "--reason", "Known", "--until", "2099-01-01") == 0
    command(capfd, "export", FIXTURE, "--out", suite, "--unwaive", "f31c5759e8")
    assert [case.waived for case in read_suite(suite)] == [True, False, False]
