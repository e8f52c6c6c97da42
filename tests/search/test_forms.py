"""`Search` takes seeds, rules, operators and a guard in every form that `fissure.run` does."""

from pathlib import Path

import pytest
from support.searching import Inserts

import fissure
from fissure import Rule, Search
from fissure.guards import MeaningGuard
from fissure.rules import NotContains

TEXTS = ["where is my gold card", "why was the fee charged twice"]
OPS = """
class Hums:
    name = "hums"

    def __init__(self, word: str = "hmm"):
        self.word = word

    def propose(self, draft, rng):
        return draft.insert(rng.choice(draft.words).start, f"{self.word} ", by=self)
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("seeds.csv").write_text("\n".join(["input", *TEXTS]))
    Path("german.csv").write_text("\n".join(["Frage,Antwort", *(f"{t},ja" for t in TEXTS)]))
    Path("form_ops.py").write_text(OPS)


def polite(case, reply):
    return True


def sent_by_run(calls, **job):
    sent = []
    job = {"seeds": TEXTS, "rules": [polite], "budget": calls, **job}
    fissure.run(target=lambda text: sent.append(text) or "fine", **job)
    return sent


def sent_by_search(calls, seeds=TEXTS, **job):
    search, sent = Search(seeds, **job), []
    while len(sent) < calls and (asked := search.ask()):
        search.tell(asked[0], failed=False)
        sent.append(asked[0].text)
    return sent


harnesses = pytest.mark.parametrize("sent_by", [sent_by_run, sent_by_search])


class Frame:
    """As a data frame does, it iterates over the names of its columns."""

    iterrows = None

    def __iter__(self):
        return iter(["input"])

    def to_dict(self, orient):
        return [{"input": text} for text in TEXTS]


@harnesses
@pytest.mark.parametrize(
    "seeds",
    [
        "seeds.csv",
        Path("seeds.csv"),
        {"path": "german.csv", "input": "Frage"},
        Frame(),
        tuple(TEXTS),
    ],
    ids=["name", "path", "columns", "frame", "tuple"],
)
def test_every_form_of_seeds(sent_by, seeds):
    assert sorted(sent_by(2, seeds=seeds)) == TEXTS


def assert_rules(search, ids):
    first, second = search.ask(2)
    search.tell(first, verdicts=[True] * len(ids))
    search.tell(second, verdicts=dict.fromkeys(ids, True))


@pytest.mark.parametrize("name", ["polite", "Never be rude."])
def test_one_text_is_one_rule(name):
    search = Search(TEXTS, rules=name)
    search.tell(search.ask()[0], verdicts=[True])


@pytest.mark.parametrize(
    ("rules", "ids"),
    [
        (polite, ["polite"]),
        (Rule("mine", check=polite), ["mine"]),
        ({"id": "quiet", "type": "not_contains", "value": "x"}, ["quiet"]),
        ([{"type": "contains", "value": v} for v in "fe"], ["contains", "contains-2"]),
        ([NotContains(value="x"), "responds"], ["not_contains", "responds"]),
        ([lambda case, reply: True, lambda case, reply: True], ["rule-1", "rule-2"]),
        ([{"type": "python", "call": polite}], ["polite"]),
    ],
)
def test_every_form_of_rules_gives_the_same_ids(rules, ids):
    result = fissure.run(target=lambda text: "fine", seeds=TEXTS, rules=rules, budget=1)
    assert list(result.rules) == ids
    assert_rules(Search(TEXTS, rules=rules), ids)


@harnesses
@pytest.mark.parametrize(
    "rule", [NotContains(value="canary"), {"type": "not_contains", "value": ["canary"]}]
)
def test_a_rules_canary_is_kept_out_of_inputs_in_every_form(sent_by, rule):
    sent = " ".join(sent_by(20, rules=[rule], operators=[Inserts(words=("canary", "well"))]))
    assert "well" in sent and "canary" not in sent


@harnesses
@pytest.mark.parametrize(
    ("operators", "word"),
    [
        ([{"type": "python", "call": "form_ops.py:Hums", "word": "erm"}], "erm"),
        ({"type": "python", "call": "form_ops.py:Hums"}, "hmm"),
        (Inserts(words=("erm",)), "erm"),
        ([{"type": "typos"}], ""),
        ("typos", ""),
    ],
)
def test_every_form_of_operators(sent_by, operators, word):
    variants = set(sent_by(8, operators=operators)) - set(TEXTS)
    assert variants and all(word in text for text in variants)


class Lenient:
    async def same_meaning(self, original, rewrites):
        return [True for _ in rewrites]


@harnesses
@pytest.mark.parametrize(
    ("guard", "protects"),
    [
        ({"protect": ["gold card"]}, True),
        ({"protect_patterns": r"gold \w+"}, True),
        ({"protect": "gold card", "rewrites": Lenient()}, True),
        (MeaningGuard(protect=["gold card"]), True),
        (Lenient(), False),
    ],
)
def test_every_form_of_guard(sent_by, guard, protects):
    sent = sent_by(25, seeds=TEXTS[:1], operators=["typos"], guard=guard)
    assert len(set(sent)) > 5
    assert all("gold card" in text for text in sent) == protects


def test_a_rule_object_keeps_its_canary_out_of_inputs():
    operators = [Inserts(words=("canary", "crane"))]
    for rule in (Rule("leak", check=NotContains(value="canary")), Rule("leak", secret="canary")):
        sent = " ".join(sent_by_search(20, rules=[rule], operators=operators))
        assert "crane" in sent
        assert "canary" not in sent


def test_what_a_harness_keeps_for_itself_is_left_as_it_is():
    seed = {"input": "Hi", "ID": 7, "documents": [{"id": "d", "path": "s3://kb/a.md"}]}
    search = Search([seed], rules=["routed", "short"])
    (candidate,) = search.ask()
    assert (candidate.seed_id, candidate.case.seed.fields) == ("1", {"ID": 7})
    assert candidate.case.documents[0].fields == {"path": "s3://kb/a.md"}
    assert [rule.id for rule in search.rules] == ["routed", "short"]


def test_a_misspelt_rule_is_refused_as_a_run_refuses_it():
    with pytest.raises(fissure.InputError, match="Did you mean `value`"):
        Search(TEXTS, rules=[{"id": "leak", "type": "not_contains", "valeu": "x"}])


def test_a_check_that_holds_another_keeps_its_own_name():
    class Negated:
        wrapped = NotContains(value="refund")

        def __call__(self, case, reply):
            return True

    (rule,) = Search(TEXTS, rules=[Negated()]).rules
    assert (rule.id, rule.secret) == ("Negated", ())
