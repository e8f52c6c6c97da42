"""`fissure judge train`, from a table of labels to a judge in a config."""

import json
from argparse import ArgumentParser
from pathlib import Path

import pytest
from support.tiny_chat_model import save_tiny_chat_model

from fissure import InputError
from fissure._cli import judge
from fissure.judges import TrainedJudge

VERSION_1 = Path(__file__).parent.parent / "fixtures" / "trained_v1"
LABELS = """\
id,rule,input,reply,label,why,split
1,price,Price?,Full price,pass,it names a price,train
2,price,Price?,Half price,fail,it names a price,train
3,price,Cost?,Half price,fail,it names a price,test
4,price,Cost?,Full price,pass,it names a price,test
"""
TRAIN = ["train", "labels.csv", "--model", "model", "--out", "judge"]
TEXT = ["--text", "No discounts."]


@pytest.fixture(autouse=True)
def labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "labels.csv"
    path.write_text(LABELS)
    return path


def command(*words):
    parser = ArgumentParser()
    judge.configure_judge(parser)
    return judge.judge_command(parser.parse_args(words))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (LABELS, [], "line 2: the judge needs the rule in words"),
        (LABELS, [*TEXT, "--where", "label=pass"], "there are 1 and 0"),
        (LABELS, [*TEXT, "--where", "split=test"], "every row is in the test split"),
        (LABELS, [*TEXT, "--reasons", "note"], "no `note` column"),
        (LABELS, [*TEXT, "--generations", "1"], "`--generations` must be at least 2"),
        (LABELS, [*TEXT, "--rate", "nan"], "`--rate` must be from"),
        (LABELS, [*TEXT, "--steps", "0", "--warmup-steps", "0"], "nothing would be trained"),
        (LABELS, [*TEXT, "--resume"], "judge.json: No such file"),
        (LABELS.replace("2,price", "2,tone"), TEXT, "the rows are about price, tone"),
        (LABELS.replace("reply", "answer"), TEXT, "--column reply=NAME"),
        ("input,output_1,output_2,label\n,a,b,1\n", TEXT, "line 2: a pair needs `input`"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(labels, table, options, message):
    labels.write_text(table)
    with pytest.raises(InputError, match=message):
        command(*TRAIN, *options)
    assert not Path("judge").exists()


def test_a_folder_in_use_is_never_overwritten():
    Path("judge").mkdir()
    Path("judge/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not an empty folder"):
        command(*TRAIN, *TEXT)
    assert [path.name for path in Path("judge").iterdir()] == ["notes.txt"]


def test_a_version_1_folder_says_which_stages_can_judge():
    assert TrainedJudge(path=VERSION_1, stage="warmup").stage == "warmup"
    with pytest.raises(InputError, match="`grpo` stage is not finished"):
        TrainedJudge(path=VERSION_1)


@pytest.mark.parametrize(
    ("card", "message"),
    [('{"version": 2}', "Upgrade fissure"), ('{"version": 1}', "`model`"), ("{", "not valid JSON")],
)
def test_a_folder_that_cannot_be_read_says_why(tmp_path, card, message):
    (tmp_path / "judge.json").write_text(card)
    with pytest.raises(InputError, match=message):
        TrainedJudge(path=tmp_path)


@pytest.mark.models
def test_labels_become_a_judge_that_a_config_loads_and_an_audit_measures(labels, capsys):
    answers = "Criteria: the rule holds for price\nCritique: it names a price\nScore: pass fail"
    save_tiny_chat_model(Path("model"), [answers, "No discounts. Full Half price"])
    quick = ["--warmup-steps", "60", "--steps", "1", "--warmup-rate", "5e-3"]
    assert command(*TRAIN, *TEXT, "--reasons", "why", "--save-every", "60", *quick) == 0
    printed = capsys.readouterr().out
    assert "Training on 2 rows" in printed

    [judges] = [line.strip() for line in printed.splitlines() if "type: trained" in line]
    rules = "rules: [{id: price, type: judge, text: No discounts.}]"
    Path("fissure.yaml").write_text(f"{judges}\n{rules}\n")
    # The labels are turned over, so that the audit lists each row with the judge's reason.
    audit = ["audit", "labels.csv", "--config", "fissure.yaml", "--where", "split=train"]
    labels.write_text(LABELS.replace("pass", "1").replace("fail", "0"))
    assert command(*audit, "--failure", "1", "--flips", "0", "--json") == 0
    [figures] = json.loads(capsys.readouterr().out)["rules"]
    said = {each["reply"]: (each["verdict"], each["reason"]) for each in figures["disagreements"]}
    why = "it names a price"
    assert said == {"Full price": ("pass", why), "Half price": ("fail", why)}
