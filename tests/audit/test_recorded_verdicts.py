import pytest
from support.auditing import judge_command, judge_json, table

from fissure._types.errors import InputError

# 20 failures caught, 5 missed, 10 false alarms and 15 passes cleared.
TEXTBOOK = [
    *[("fail", "fail")] * 20,
    *[("fail", "pass")] * 5,
    *[("pass", "fail")] * 10,
    *[("pass", "pass")] * 15,
]


def audit_of(path, *more):
    (rule,) = judge_json("audit", path, *more)["rules"]
    return rule


def test_an_audit_gives_every_measure_with_an_interval(tmp_path):
    rule = audit_of(table(tmp_path / "l.csv", "label verdict", TEXTBOOK))
    assert rule["confusion"] == {"caught": 20, "missed": 5, "false_alarms": 10, "cleared": 15}
    known = {
        "sensitivity": 0.8,
        "specificity": 0.6,
        "balanced_accuracy": 0.7,
        "kappa": 0.4,
        "auroc": 0.7,
    }
    for name, value in known.items():
        assert rule[name]["value"] == pytest.approx(value)
        assert rule[name]["low"] < value < rule[name]["high"]
    assert len(rule["disagreements"]) == 15


def test_high_accuracy_does_not_hide_a_judge_that_passes_everything(tmp_path):
    rows = [("pass", "pass")] * 95 + [("fail", "pass")] * 5
    rule = audit_of(table(tmp_path / "l.csv", "label verdict", rows))
    assert (rule["accuracy"]["value"], rule["balanced_accuracy"]["value"]) == (0.95, 0.5)
    warnings = " ".join(rule["warnings"])
    for words in ("always says the same", "Too few labels", "not clearly better than: constant"):
        assert words in warnings


def test_rows_without_a_label_or_a_verdict_are_never_passes(tmp_path):
    rows = [
        (" Fail.", "fail"),
        ("ｐａｓｓ", "pass"),
        ("fail", ""),
        ("fail", "unscored"),
        ("", "fail"),
    ]
    rule = audit_of(table(tmp_path / "l.csv", "label verdict", rows))
    assert (rule["rows"], rule["unscored"]) == (4, 2)
    assert rule["confusion"] == {"caught": 1, "missed": 0, "false_alarms": 0, "cleared": 1}


def test_an_audit_with_no_verdict_at_all_is_inconclusive(tmp_path):
    judge_json("audit", table(tmp_path / "l.csv", "label verdict", [("fail", "")]), status=3)


def test_each_rule_and_slice_is_measured_apart(tmp_path):
    rows = [("a", "en", "fail", 0.1), ("a", "de", "fail", 0.9), ("b", "en", "pass", 0.9)]
    path = table(tmp_path / "l.xlsx", "rule language label score", rows)
    a, b = judge_json("audit", path, "--by", "language")["rules"]
    assert {s["value"]: s["sensitivity"]["value"] for s in a["slices"]} == {"de": 0, "en": 1}
    assert (b["rule"], b["sensitivity"], b["specificity"]["value"]) == ("b", None, 1)


def test_a_teams_own_columns_and_words_can_be_mapped(tmp_path):
    path = tmp_path / "l.csv"
    path.write_text("Made Up;GPT\n1;0,25\n0;90%\n1;0,65\n")
    mapped = ("--column", "label=made up", "--column", "score=GPT", "--failure", "1")
    assert audit_of(path, *mapped)["sensitivity"]["value"] == 0.5
    assert audit_of(path, *mapped, "--threshold", 0.7)["balanced_accuracy"]["value"] == 1


def test_baselines_expose_labels_that_words_or_length_give_away(tmp_path):
    source = "the fee is five dollars"
    rows = [(source, source, "pass", "pass"), (source, "zebras " * 9, "fail", "pass")] * 20
    rule = audit_of(table(tmp_path / "l.csv", "documents reply label verdict", rows))
    found = {b["name"]: b["balanced_accuracy"]["value"] for b in rule["baselines"]}
    assert found == {"constant": 0.5, "word_overlap": 1, "longer_answer": 1}
    assert rule["baselines"][1]["gain"]["value"] == -0.5


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("truth,verdict\nfail,fail\n", (), r"no `label` column.*\n.*--column label="),
        ("label,verdict\nfail,fail\nmaybe,pass\n", (), "line 3: the label `maybe`"),
        ("label,score\nfail,9\n", (), "line 2: the score `9`"),
        ("label,score\nfail,nan\n", (), "line 2: the score `nan`"),
        ("id,label,verdict\n7,fail,fail\n7,pass,fail\n", (), "line 3: the id `7` is at .*line 2"),
        ("label,verdict\n,fail\n", (), "no row has a label"),
        ("label,reply\nfail,Hi\n", (), "no verdicts to audit"),
        ("label,verdict\nfail,fail\n", ("--by", "topic"), "no `topic` column"),
        ("label,verdict\nfail,fail\n", ("--column", "lable=x"), "Did you mean `label`"),
        ("label,verdict\nfail,fail\n", ("--where", "label=x"), "no row meets label=x"),
        ("label,verdict\na,a\nb,b\nc,c\n", ("--failure", "a"), "others are: b, c"),
        ("label,winner\n1,3\n", (), "line 2: the winner `3`"),
    ],
)
def test_bad_labels_are_refused_with_their_place(tmp_path, text, options, message):
    (tmp_path / "l.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        judge_command("audit", tmp_path / "l.csv", *options)


def test_a_reply_stays_text_in_the_terminal(tmp_path, capsys):
    rows = [("[bold]x[/red]", "\x1b[2J[/i]", "fail", "pass")]
    judge_command("audit", table(tmp_path / "l.csv", "rule reply label verdict", rows))
    shown = capsys.readouterr().out
    assert "[bold]x[/red]" in shown
    assert "[/i]" in shown
    assert "\x1b[2J" not in shown


def test_a_judge_that_picks_by_position_is_caught(tmp_path):
    rows = [(label, 1, 2) for label in (1, 1, 1, 2) * 5]
    rule = audit_of(table(tmp_path / "l.csv", "label winner swapped", rows))
    assert (rule["accuracy"]["value"], rule["same_winner"]["value"]) == (0.5, 0)
    assert "favours the output shown first" in " ".join(rule["warnings"])


@pytest.mark.parametrize(
    ("judge", "prompt", "known"),
    [
        ("GPT-4", "Vanilla", (95.5, 81.4, 92.7)),
        ("ChatGPT", "Vanilla", (81.3, 26.9, 66.1)),
        ("ChatGPT", "Swap", (77.3, 30.3, 82.6)),
    ],
)
def test_the_known_llmbar_values_are_reproduced(data, judge, prompt, known):
    options = (
        *(data("llmbar") / "recorded_judge_verdicts.csv", "--join", data("llmbar") / "pairs.jsonl"),
        *("--column", "label=human_label", "--column", "winner=winner_original_order"),
        *("--column", "swapped=winner_swapped_order"),
        *("--where", f"judge={judge}", "--where", f"prompt={prompt}"),
    )
    whole = audit_of(*options, "--by", "subset")
    (natural,) = (each for each in whole["slices"] if each["value"] == "natural")
    adversarial = audit_of(*options, "--where", "subset!=natural")
    found = (natural["accuracy"], adversarial["accuracy"], whole["same_winner"])
    assert tuple(round(100 * each["value"], 1) for each in found) == known
