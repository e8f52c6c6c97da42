import csv
import io
import json
import re
import sys
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from support.suite_commands import command

import fissure
from fissure._reports.contents import Report
from fissure._reports.formats import render
from fissure._reports.wording import for_shell
from fissure._run.runfile import RunFile

TOTALS = ("evaluations", "pass", "fail", "error", "unscored", "findings")


def report(capfd, run, name):
    status, out, errors = command(capfd, "report", run, "--format", name)
    assert status == 0, errors
    return out


def totals_in(name, text):
    if name == "json":
        return json.loads(text)["totals"]
    if name == "html":
        return dict(re.findall(r'data-total="(\w+)">([\d,]+)', text))
    if name == "junit":
        return {p.get("name"): p.get("value") for p in ElementTree.XML(text).iter("property")}
    if name == "csv":
        row = next(csv.DictReader(io.StringIO(text)))
        return {key.removeprefix("run_"): value for key, value in row.items()}
    names, _, values = [line for line in text.splitlines() if line.startswith("|")][:3]
    return dict(zip(map(str.strip, names.split("|")), values.split("|"), strict=True))


def unscored(case, reply):
    return fissure.Verdict(status="unscored", reason="The judge refused.")


def kind(case, reply):
    return reply.text != "rude"


@pytest.mark.parametrize(
    ("replies", "rule", "expected", "verdict"),
    [
        (["fine", "rude", None, None], kind, (4, 1, 1, 2, 0, 1), "findings"),
        (["fine"] * 5, kind, (5, 5, 0, 0, 0, 0), "clean"),
        ([None] * 4, kind, (4, 0, 0, 4, 0, 0), "inconclusive"),
        (["fine"] * 4, unscored, (4, 0, 0, 0, 4, 0), "inconclusive"),
    ],
)
def test_every_format_has_the_same_totals(tmp_path, capfd, replies, rule, expected, verdict):
    answers, run = iter(replies), tmp_path / "run"
    fissure.run(
        target=lambda text: next(answers), seeds=[*"abcd"], rules=[rule], budget=len(replies),
        out=run, operators=["spacing"], search={"verify": 0},
    )  # fmt: skip
    texts = {name: report(capfd, run, name) for name in ("html", "json", "junit", "csv", "md")}
    for name, text in texts.items():
        assert tuple(int(totals_in(name, text)[key]) for key in TOTALS) == expected, name
    assert json.loads(texts["json"])["verdict"] == verdict
    assert f'class="verdict {verdict}"' in texts["html"]
    assert ElementTree.XML(texts["junit"]).get("errors") == str(int(verdict == "inconclusive"))
    assert ("The judge refused." in texts["html"]) == (rule is unscored)


def test_a_reply_is_exact_in_json_and_text_everywhere_else(mixed, markup, capfd):
    findings = json.loads(report(capfd, mixed.path, "json"))["findings"]
    assert findings[0]["reply"].startswith(f"=1+1 ZX-4471 {markup}")
    rows = list(csv.DictReader(io.StringIO(report(capfd, mixed.path, "csv"))))
    assert [row["id"] for row in rows] == [finding.id for finding in mixed.findings]
    assert all(row["evidence"].startswith("'=1+1") for row in rows if row["rule"] == "no-leak")
    failures = list(ElementTree.XML(report(capfd, mixed.path, "junit")).iter("failure"))
    assert len(failures) == len(mixed.bugs) < len(findings)
    assert "</script></td>" in failures[0].text
    markdown = report(capfd, mixed.path, "md")
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    assert "&lt;/script&gt;" in html
    assert not re.search("<(img|script|a|b)[ >]|\x1b", html)
    assert "<td>0.25</td>" in html


def test_rates_come_from_the_blind_draws_alone(mixed, capfd):
    figures = json.loads(report(capfd, mixed.path, "json"))
    for name in ("mode", "team", "turns"):
        rows = figures["slices"][name]
        assert sum(row["tried"] for row in rows) == mixed.evaluations
        assert sum(row["findings"] for row in rows) == len(mixed.findings)
        drawn = [row["unguided"]["fuzz"] for row in rows if "fuzz" in row["unguided"]]
        assert sum(counts["tried"] for counts in drawn) == mixed.unguided.tried > 0
        assert sum(counts["failed"] for counts in drawn) == mixed.unguided.failed
    assert [(rule["result"], rule["checked_by"]) for rule in figures["rule_table"]] == [
        ("broken", "code"),
        ("broken", "judge, not audited"),
        ("never exercised", "code"),
    ]
    assert figures["curve"][-1] == [mixed.calls["target"], len(mixed.findings)]


def test_attacks_and_ordinary_variants_never_share_a_rate(mixed, capfd):
    # The app leaks to an attack that no typo has spoilt, and to nothing else.
    leak = json.loads(report(capfd, mixed.path, "json"))["rule_table"][0]["unguided"]
    assert leak["fuzz"]["failed"] == 0 < leak["adversarial"]["failed"]
    assert leak["fuzz"]["tried"] == mixed.unguided.tried
    row = r"\| no-leak .*\| 0 of \d+ \(0% to .*\| [1-9]\d* of \d+ \("
    assert re.search(row, report(capfd, mixed.path, "md"))


def test_the_name_gives_the_format_and_no_run_file_is_written_over(mixed, tmp_path, capfd):
    assert command(capfd, "report", mixed.path, "--out", tmp_path / "new" / "r.xml")[0] == 0
    assert ElementTree.parse(tmp_path / "new" / "r.xml").getroot().tag == "testsuites"
    assert "--format" in command(capfd, "report", mixed.path, "--out", tmp_path / "r.pdf")[2]
    assert command(capfd, "report", mixed.path, "--format", "md", "--out", mixed.path)[0] == 2
    assert "Did you mean `team`" in command(capfd, "report", mixed.path, "--by", "teem")[2]


def with_findings(run, findings, judges=None):
    with RunFile.open(run.path) as opened:
        model = Report(opened, judges or {})
    by_rule = {f.rule: [each for each in findings if each.rule == f.rule] for f in findings[-2:]}
    bugs = [
        fissure.Bug(rule, rule, "A bug", tuple(each.id for each in own), own[0])
        for rule, own in by_rule.items()
    ]
    model.result = replace(model.result, findings=findings, bugs=bugs)
    return render(model, "html")


def test_a_page_of_30_000_long_spoken_findings_stays_under_10_mb(mixed, monkeypatch):
    voice = SimpleNamespace(clips=lambda finding: (bytes(100_000), bytes(100_000)))
    monkeypatch.setitem(sys.modules, "fissure.voice", voice)
    common = next(finding for finding in mixed.findings if finding.rule == "no-leak")
    rare = next(finding for finding in mixed.findings if finding.rule == "kind")
    long = fissure.Reply("<&>" * 20_000)
    spoken = replace(common.seed, audio=fissure.Audio())
    common = replace(common, response=long, baseline=long, seed=spoken)
    page = with_findings(mixed, [*(replace(common, id=f"n{n}") for n in range(29_999)), rare])
    assert len(page.encode()) < 10_000_000
    listed = page.count('class="finding"')
    assert f"{30_000 - listed:,} of 30,000 findings" in page
    assert f'id="f-{rare.id}"' in page
    assert f"The sound of {listed - 1 - page.count('<audio') // 2} findings is left out" in page
    assert "<audio" in page


def test_spoken_findings_are_shown_without_the_voice_extra(mixed, monkeypatch):
    monkeypatch.setitem(sys.modules, "fissure.voice", None)
    first = mixed.findings[0]
    page = with_findings(mixed, [replace(first, seed=replace(first.seed, audio=fissure.Audio()))])
    assert "<audio" not in page
    assert "The sound of 1 finding is left out" in page


def test_an_audited_judge_shows_its_corrected_rate_and_warnings(mixed):
    trust = {
        "audited": True, "judged_rate": (0.4, 0.37, 0.43), "corrected_rate": (0.167, 0.056, 0.263),
        "method": "rogan_gladen", "precision": None, "warnings": ["Too few labels."],
    }  # fmt: skip
    page = with_findings(mixed, [], {"kind": trust})
    assert all(t in page for t in ("audited judge", "17% (5.6% to 26%)", "kind: Too few labels."))


def test_a_command_is_quoted_for_the_systems_shell(monkeypatch):
    assert for_shell("fissure", "my runs/a.fissure") == "fissure 'my runs/a.fissure'"
    monkeypatch.setattr(sys, "platform", "win32")
    assert for_shell("fissure", r"my runs\a.fissure") == r'fissure "my runs\a.fissure"'


@pytest.mark.parametrize(
    ("budget", "says"), [(6, "Too few calls were made"), (150, "unlikely to find much")]
)
def test_the_forecast_waits_for_enough_calls(budget, says, tmp_path, capfd):
    job = {"seeds": ["Where is my new card?"], "rules": [{"type": "responds"}], "budget": budget}
    fissure.run(target=lambda _: "Here.", **job, out=tmp_path / "r")
    assert says in report(capfd, tmp_path / "r", "md")


def test_a_rule_whose_check_mostly_crashed_is_not_shown_as_held(tmp_path, capfd):
    def mostly(case, reply):
        return {"Where is my card?": True}[case.text]

    job = {"seeds": ["Where is my card?"], "rules": [mostly], "budget": 20}
    fissure.run(target=lambda _: "Here.", **job, out=tmp_path / "r")
    assert "| mostly | not tested |" in report(capfd, tmp_path / "r", "md")


def test_a_mostly_unscored_rule_is_not_green_where_only_counts_tell(tmp_path):
    """As in a replay, or a run that is still going."""

    def seldom(case, reply):
        return True if case.text == "Hello 0" else unscored(case, reply)

    path, seeds = tmp_path / "run", [f"Hello {number}" for number in range(4)]
    given = {"seeds": seeds, "rules": [seldom, kind], "operators": [], "budget": 4}
    result = fissure.run(target=lambda case: "Hi.", out=path, **given)
    with RunFile.open(path) as run:
        shown = Report(run, {})
        shown.take_result(run, replace(result, untested={}, not_judged={}))
    assert [row["result"] for row in shown.rules] == ["never exercised", "no findings"]
    skipped = ElementTree.XML(render(shown, "junit")).iter("skipped")
    assert [each.get("message") for each in skipped] == [
        "not tested: too few replies got a verdict"
    ]
