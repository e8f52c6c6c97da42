import pytest

from fissure import Case, InputError, Reply
from fissure.rules import score

APP = """
import sibling
print("loading")
def answer(text):
    return sibling.NAME
def score(case, reply):
    return case.seed.fields["tier"] == {tier}
"""
OPERATOR = """
from __future__ import annotations
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

@dataclass
class Range:
    low: int
    high: float = 1.0

@dataclass(kw_only=True)
class Mine:
    words: Path
    ranges: Sequence[Range]
    then: Callable[..., str] | None = None
    label: str = ""
    name: str = "mine"

    def propose(self, draft, rng):
        return None
"""
RULES = "seeds: [{input: Hi, Tier: 1}]\nrules: [{type: python, call: 'app.py:score'}]"


def make_app(folder, name, tier=1):
    folder.mkdir(exist_ok=True)
    (folder / "app.py").write_text(APP.format(tier=tier))
    (folder / "sibling.py").write_text(f"NAME = {name!r}")
    return folder


def test_the_target_and_rules_share_one_import(load, tmp_path, capsys):
    make_app(tmp_path, "one")
    (tmp_path / "checks.py").write_text("from app import score")
    job = load(RULES.replace("app.py", "checks.py"))
    assert job.target.call.__globals__ is job.rules[0].check.call.__globals__
    assert capsys.readouterr() == ("loading\n", "")
    assert job.seeds[0].fields == {"tier": 1}


def test_two_configs_with_the_same_file_names_do_not_collide(load, tmp_path):
    jobs = [load("", make_app(tmp_path / name, name)) for name in ("one", "two", "one")]
    assert [job.target.call("") for job in jobs] == ["one", "two", "one"]


def test_a_digest_changes_with_the_function_s_source(load, tmp_path):
    digests = []
    for tier in (1, 1, 22):
        make_app(tmp_path, "one", tier)
        digests.append(load(RULES).rule_digests["score"])
    assert digests[0] == digests[1] != digests[2]


def test_a_file_in_a_package_can_use_relative_imports(load, tmp_path):
    (package := tmp_path / "shop").mkdir()
    (package / "__init__.py").write_text("NAME = 'shop'")
    (package / "main.py").write_text("from . import NAME\ndef answer(text): return NAME")
    for call in ("shop/main.py:answer", "shop.main:answer"):
        assert load(f"target: {call}").target.call("") == "shop"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\nimport not_installed", "app.py, line 2: ModuleNotFoundError"),
        ("\n\ndef answer(:", "app.py, line 3: SyntaxError"),
        ("raise SystemExit(1)", "app.py, line 1: SystemExit"),
    ],
)
def test_an_import_error_names_file_and_line(load, tmp_path, code, message):
    (tmp_path / "app.py").write_text(code)
    with pytest.raises(InputError, match=message):
        load()


def test_an_own_operator_is_bound_by_its_annotations(load, tmp_path):
    (tmp_path / "ops.py").write_text(OPERATOR)
    entry = (
        "operators: [{type: python, call: 'ops.py:Mine', words: w.txt, label: 1.10,"
        " then: 'app.py:answer', ranges: [{low: 2}]}]"
    )
    job = load(entry)
    [mine] = job.operators
    assert (mine.words, mine.label, mine.ranges[0].low) == (tmp_path / "w.txt", "1.10", 2)
    assert mine.then is job.target.call
    with pytest.raises(InputError, match=r"operators\[0\]\.ranges\[0\]\.low: expected a whole"):
        load(entry.replace("low: 2", "low: true"))


JUDGES = """
from dataclasses import dataclass
from fissure import Verdict

def ask(case, reply, rule):
    return {"Be kind.": 0.9, "Be brief.": False}[rule.text]

@dataclass
class Fixed:
    score: float
    async def judge(self, case, reply, rules):
        return [Verdict(self.score) for _ in rules]

strict = Fixed(0.0)
"""


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("keys", "statuses"),
    [
        ("call: 'judging.py:ask'", ["pass", "fail", "unscored"]),
        ("call: 'judging.py:Fixed', score: 1", ["pass"] * 3),
        ("call: 'judging.py:strict'", ["fail"] * 3),
    ],
)
async def test_a_judge_may_be_a_function_a_class_or_an_object(load, tmp_path, keys, statuses):
    (tmp_path / "judging.py").write_text(JUDGES)
    job = load(
        f"judges: {{default: {{type: python, {keys}}}}}\nrules: [Be kind., Be brief., Be new.]"
    )
    verdicts = await score(job.rules, Case.of("Hi"), Reply("Hello"))
    assert [verdict.status for verdict in verdicts.values()] == statuses
