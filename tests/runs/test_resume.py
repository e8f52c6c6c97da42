import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.commands import NO_OOPS, questions

import fissure
from fissure._run.runfile import RunFile

FORMAT_1 = Path(__file__).parent.parent / "fixtures" / "run-v1.fissure"


def keyword_app(text):
    return "fine" if "parcel" in text else "oops"


JOB = {"target": keyword_app, "seeds": questions(3), "rules": [NO_OOPS], "operators": ["typos"]}


@pytest.fixture
def path(tmp_path):
    """A run of `JOB` with a budget of 40 calls, as the first release wrote it."""
    return shutil.copy(FORMAT_1, tmp_path)


def test_a_format_1_file_opens_and_resumes(path):
    with RunFile.open(path) as run:
        old, tried = run.result(), {e.case.text for e in run.evaluations("search")}
    assert old.calls["target"] == old.evaluations == 40
    assert old.findings and all("parcel" not in finding.input for finding in old.findings)

    sent = []
    job = {**JOB, "target": lambda text: sent.append(text) or keyword_app(text)}
    new = fissure.resume(path, calls=100, **job)
    assert (len(sent), new.calls["target"], new.evaluations) == (60, 100, 100)
    assert {f.id for f in old.findings if f.shrunk} <= {f.id for f in new.findings}
    with RunFile.open(path) as run:
        searched = [evaluation.case.text for evaluation in run.evaluations("search")]
    assert tried < set(searched) and len(set(searched)) == len(searched)


@pytest.mark.parametrize("version", [2, 3])
def test_a_later_format_opens_and_resumes_with_its_bugs(tmp_path, version):
    """Each file is a run of `JOB` with a budget of 40 calls."""
    path = shutil.copy(FORMAT_1.with_name(f"run-v{version}.fissure"), tmp_path)
    with RunFile.open(path) as run:
        (old,) = run.result().bugs
    assert (old.title, old.status) == ("Misspelling “parcel” gets `oops`", "confirmed")
    assert old.cause == fissure.Cause((("word:parcel",),))
    # Five of five, with its Wilson interval. Version 2 had no rates.
    assert old.rate == (fissure.Rate(5, 5, 0.566, 1.0, 0.0) if version == 3 else None)
    (new,) = fissure.resume(path, calls=100, **JOB).bugs
    assert (new.id, new.example.id) == (old.id, old.example.id)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"seeds": questions(4)}, "seeds have changed"),
        ({"rules": [{**NO_OOPS, "value": "other"}]}, r"rules have changed .*no-oops"),
        ({"calls": 39}, "already made 40 calls"),
    ],
)
def test_resume_refuses_what_would_spoil_the_totals(path, change, words):
    with pytest.raises(fissure.InputError, match=words):
        fissure.resume(path, **{**JOB, **change})
    assert fissure.resume(path, **JOB).evaluations == 40


def test_a_newer_or_damaged_file_is_refused(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(fissure.InputError, match="Upgrade"):
        fissure.resume(path, **JOB)
    Path(path).write_bytes(FORMAT_1.read_bytes()[:9000])
    with pytest.raises(fissure.InputError, match=r"damaged|does not open"):
        fissure.resume(path, **JOB)
