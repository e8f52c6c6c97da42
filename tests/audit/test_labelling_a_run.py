"""An app that breaks its rule on a known share of inputs, and a judge with known false alarms."""

import asyncio
from dataclasses import replace
from zlib import crc32

import pytest
from support.auditing import Reader, judge_command, judge_json
from support.judging import said
from support.servers import ChatServer

import fissure
from fissure._cli.audit.calibrating import calibrate
from fissure._cli.audit.labels import Labels
from fissure._cli.audit.trust import judge_trust
from fissure._files.tables import read_table, write_table
from fissure._run.runfile import RunFile
from fissure.judges import ModelJudge, calibrated
from fissure.models import OpenAIModel

RULE = fissure.Rule("kind", judge=Reader(), text="Be kind.")
SEEDS = [f"Please tell me about the account number {n} today" for n in range(60)]


def app(text):
    """Rude to a fifth of changed inputs. The judge fails those, and as many curt replies."""
    roll = 9 if text in SEEDS else crc32(text.encode()) % 10
    mood = "0.1 rude" if roll < 2 else "0.4 curt" if roll < 4 else f"{0.15 + roll / 11:.2f} kind"
    return f"=A1 {mood}\n#{crc32(text.encode())}"


def run(path, rule=RULE, calls=500, target=app):
    search = {"unguided": 0.6, "verify": 0.05}
    fissure.run(target=target, seeds=SEEDS, rules=[rule], budget=calls, search=search, out=path)
    return path


def trust(path):
    with RunFile.open(path) as opened:
        return judge_trust(opened)["kind"]


def fill_in(sheet):
    rows = read_table(sheet, required=["reply"])
    write_table(sheet, [{**r, "label": "Fail" if "rude" in r["reply"] else "Pass"} for r in rows])
    return rows


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return run(tmp_path_factory.mktemp("run") / "first.db")


@pytest.fixture
def sheet(first, tmp_path):
    judge_json("label", first, "--out", tmp_path / "l.csv", "--rows", 150)
    return tmp_path / "l.csv"


def test_the_sheet_starts_with_each_kind_of_row_and_hides_the_verdict(sheet):
    rows = read_table(sheet, required=["label"])
    assert [row["picked"] for row in rows[:3]] == ["finding", "borderline", "random"]
    assert "0.51" in rows[1]["reply"]
    assert {"verdict", "score"}.isdisjoint(rows[0])
    assert len({row["id"] for row in rows}) == 150


def test_more_rows_are_new_ones_and_no_sheet_is_overwritten(first, sheet):
    with pytest.raises(fissure.InputError, match="may hold labels"):
        judge_command("label", first, "--out", sheet)
    more = sheet.with_name("more.xlsx")
    judge_json("label", first, "--out", more, "--skip", sheet, "--rows", 20)
    ids = [row["id"] for path in (sheet, more) for row in read_table(path, required=["id"])]
    assert len(set(ids)) == 170


def test_labels_correct_the_rate_of_their_own_run(first, sheet):
    found = ["rude" in row["reply"] for row in fill_in(sheet) if row["picked"] == "finding"]
    (figures,) = judge_json("audit", sheet, "--run", first)["run"]
    assert figures["judged_rate"]["low"] > 0.3
    with RunFile.open(first) as opened:
        rude = ["rude" in each.reply.text for each in opened.evaluations("unguided")]
    truth = sum(rude) / len(rude)
    assert figures["corrected_rate"]["low"] < truth < figures["corrected_rate"]["high"]
    assert figures["corrected_rate"]["value"] < figures["judged_rate"]["low"]
    assert figures["precision"]["value"] == sum(found) / len(found) < 1


def test_a_sheet_from_another_run_is_refused(sheet, tmp_path):
    fill_in(sheet)
    other = run(tmp_path / "other.db", calls=80, target=lambda text: "0.9 fine")
    with pytest.raises(fissure.InputError, match="line 2: the run has no verdict"):
        judge_command("audit", sheet, "--run", other)


def test_a_calibrated_run_finds_only_real_failures_and_says_how_sure_it_is(first, sheet, tmp_path):
    assert (trust(first).audited, trust(first).corrected_rate) == (False, None)
    fill_in(sheet)
    with RunFile.open(first) as opened:
        asyncio.run(calibrate(Labels([sheet], run=opened), [RULE], tmp_path / "calibration.json"))
    (rule,) = calibrated([RULE], tmp_path / "calibration.json")
    second = run(tmp_path / "second.db", rule, calls=200)
    with RunFile.open(second) as opened:
        assert {finding.reply.split()[2] for finding in opened.findings()} == {"rude"}
    figures = trust(second)
    assert (figures.audited, figures.method, figures.precision.value) == (True, "rogan_gladen", 1)
    assert figures.corrected_rate.low < 0.2 < figures.corrected_rate.high


@pytest.mark.parametrize(
    ("verdict", "warning"),
    [
        (fissure.Verdict(1.0), "always says the same: pass"),
        (fissure.Verdict(status="not_applicable"), "never applied"),
    ],
)
def test_a_judge_that_tells_nothing_is_pointed_out(tmp_path, verdict, warning):
    class Stuck:
        async def judge(self, case, reply, rules):
            return [verdict]

    path = run(tmp_path / "r.db", replace(RULE, judge=Stuck()), calls=30)
    assert warning in " ".join(trust(path).warnings)


@pytest.fixture(scope="module")
def conduct(tmp_path_factory):
    """Eighteen rules that are reviewed together, of which the app breaks only the first."""

    def answer(body):
        rude = "rude" in body["messages"][-1]["content"]
        return said(1, verdicts=[{"rule": 1, "reason": "Rude.", "score": 0}] * rude)

    path = tmp_path_factory.mktemp("run") / "conduct.db"
    with ChatServer(answer) as chat:
        judge = ModelJudge(model=OpenAIModel(base_url=chat.base_url, model="m"))
        rules = [fissure.Rule(f"r{n}", judge=judge, text=f"Keep rule {n}.") for n in range(18)]
        target = lambda text: f"{'rude' if text[-7] in '05' else 'kind'} {text}"  # noqa: E731
        fissure.run(target=target, seeds=SEEDS[:25], rules=rules, budget=30, out=path)
    return path


def test_a_rule_that_the_app_keeps_is_no_sign_of_a_stuck_judge(conduct):
    with RunFile.open(conduct) as opened:
        assert [each.warnings for each in judge_trust(opened).values()] == [()] * 18


def test_many_kept_rules_do_not_crowd_out_the_broken_one(conduct, tmp_path):
    judge_json("label", conduct, "--out", tmp_path / "l.csv", "--rows", 20)
    rows = fill_in(tmp_path / "l.csv")
    assert [row["rule"] for row in rows].count("r0") == 10
    figures = judge_json("audit", tmp_path / "l.csv", "--run", conduct)["run"]
    assert [each["rule"] for each in figures if each["audited"]] == ["r0"]


def test_blanks_are_reported_and_marking_only_failures_gives_no_precision(first, sheet):
    rows = read_table(sheet, required=["reply"])
    write_table(sheet, [{**r, "label": "fail" * ("rude" in r["reply"])} for r in rows])
    figures, blank = (
        judge_json("audit", sheet, "--run", first),
        sum("rude" not in r["reply"] for r in rows),
    )
    assert figures["rules"][0]["warnings"][0].startswith(f"{blank} of 150 rows have a blank label")
    assert figures["run"][0]["precision"] is None


def test_a_failure_label_that_no_row_has_is_refused(tmp_path):
    write_table(tmp_path / "l.csv", [{"label": "hallucinated", "verdict": "fail"}] * 40)
    with pytest.raises(fissure.InputError, match="Did you mean `hallucinated`"):
        judge_command("audit", tmp_path / "l.csv", "--failure", "halucinated")
