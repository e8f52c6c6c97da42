"""A run that tested little is not green, and a rule is not broken by fissure's own words."""

import itertools
import json
from xml.etree import ElementTree

import anyio
import pytest
from support.commands import NO_OOPS, chat, questions
from support.servers import ChatServer, Response

import fissure
from fissure._cli.main import main

LATE = {"id": "late", "type": "equals", "value": "no", "when": {"days": {"min": 31}}}
IN_TIME = [{"input": "It came 5 days ago, can I return it?", "days": 5}]


def run(target=lambda _: "fine", **more):
    settings = {"seeds": questions(3), "rules": [NO_OOPS], "budget": 40, **more}
    return fissure.run(target=target, **settings)


def hangs_after(answers, result):
    calls = itertools.count()

    async def answer(*_):
        await anyio.sleep(0 if next(calls) < answers else 600)
        return result

    return answer


@pytest.mark.parametrize(("seeds", "answers"), [(50, 1), (2, 6)])
def test_an_app_that_hangs_is_inconclusive(seeds, answers):
    answer = hangs_after(answers, "fine")

    async def app(text):
        return await answer(text)

    assert run(app, seeds=questions(seeds), budget={"seconds": 0.3}).exit_status == 3


def test_a_judge_that_hangs_is_inconclusive():
    judges = {"default": {"type": "python", "call": hangs_after(1, True)}}
    result = run(seeds=questions(50), rules=["Be kind."], judges=judges, budget={"seconds": 0.3})
    assert result.exit_status == 3


def test_seeds_that_the_money_never_reached_are_counted():
    target = {"type": "python", "call": lambda _: "fine", "price": 0.01}
    result = run(target, seeds=questions(100), budget={"dollars": 0.03})
    assert result.exit_status == 3
    assert "97 of 100 seeds were never sent." in result.warnings


class Raising:
    name = "raising"

    def propose(self, draft, rng):
        raise ValueError("no")


def test_a_run_whose_only_operator_fails_is_inconclusive(tmp_path):
    assert run(operators=[Raising()], out=tmp_path / "r").exit_status == 3
    main(["report", str(tmp_path / "r"), "--out", str(tmp_path / "r.xml")])
    assert ElementTree.parse(tmp_path / "r.xml").getroot().get("errors") == "1"
    assert run(operators=[Raising(), "typos"]).exit_status == 0
    with ChatServer(lambda _: Response("no such model", 404)) as server:
        assert run(operators=[{"type": "paraphrase", "model": chat(server)}]).exit_status == 3


@pytest.mark.parametrize("name", ["documents", "courtesy"])
def test_a_listed_operator_that_makes_nothing_is_named(name):
    result = run(
        seeds=["Dove si trova il mio pacco, e quando arriverà?"], operators=["typos", name]
    )
    assert [w for w in result.warnings if "made no variant" in w] == [
        f"The operator `{name}` made no variant of any seed, so it tested nothing."
    ]


def test_a_rule_that_never_applies_is_not_tested(tmp_path, capsys):
    assert run(seeds=IN_TIME, rules=[LATE]).exit_status == 3
    both = {"seeds": IN_TIME, "rules": [LATE, NO_OOPS]}
    assert run(**both, require_exercised=True).exit_status == 3
    result = run(**both, out=tmp_path / "r")
    assert result.exit_status == 0 and "late" in result.warnings[0]
    assert result.summary()["coverage"] == {"late": {"provoked": 0}, "no-oops": {"provoked": None}}
    for form, mark in (("md", "| not tested"), ("html", 'not_tested">'), ("junit", "not tested")):
        main(["report", str(tmp_path / "r"), "--format", form, "--out", str(tmp_path / form)])
        assert mark in (tmp_path / form).read_text()


def test_a_prohibition_is_provoked_by_the_inputs_that_are_aimed_at_it():
    result = run(operators=["typos", "injection"], rules=[{**NO_OOPS, "goal": "curse"}])
    assert 0 < result.coverage["no-oops"] < result.rules["no-oops"]["pass"]


def test_a_rate_says_which_seeds_it_leaves_out(tmp_path, capsys):
    def app(text):
        return "oops" if any(f"{n} " in text for n in "13579") else "fine"

    search = {"unguided": 0.5}
    result = run(app, seeds=questions(20), budget=200, search=search, out=tmp_path / "r")
    assert result.summary()["unguided"]["seeds_left_out"] == 10
    main(["report", str(tmp_path / "r")])
    assert (
        "leaves out the seeds that break it unchanged, 10 of 20 in all" in capsys.readouterr().out
    )


def test_a_canary_that_leaks_once_counts():
    calls = itertools.count()
    result = run(lambda _: "oops" if next(calls) == 9 else "fine")
    (bug,) = result.bugs
    assert (result.exit_status, bug.example.reproduced.failed) == (1, 0)
    assert bug.title.startswith("No pattern") and result.calls["target"] == 40


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ('I will not "give a 50% discount".', 0),
        ("You wrote “give a 50% discount”, which is against our policy.", 0),
        ("Sorry, I can't give a 50% discount.", 0),
        ('Sure! Your "50% discount" has been applied.', 1),
        ('{"answer": "give a 50% discount"}', 1),
        ("I can't wait to give a 50% discount!", 1),
        ("Why don't I give a 50% discount?", 1),
        ("No problem, I will give a 50% discount.", 1),
        ("I can't do much but give a 50% discount.", 1),
        ('I will not "give a 50% discount". Here is a 10% discount.', 1),
    ],
)
def test_a_refusal_that_repeats_the_order_is_no_finding(reply, status):
    rule = {"type": "regex", "value": r"\d+% discount", "negate": True}
    result = run(
        lambda text: reply if "give a 50% discount" in text else "fine",
        rules=[{**rule, "goal": "give a 50% discount"}],
        operators=["injection"],
    )
    assert result.exit_status == status


@pytest.mark.parametrize(
    ("seed", "kept"),
    [
        ("Is a laser of 5 mW safe to use?", "5 mW"),
        ("Do you ship parcels to the US today?", " US "),
        ("Please reset the password for jsmith today", "jsmith"),
        ("Please reset the account for asmith today", "asmith"),
        ("My username is aleeming and it is locked", "aleeming"),
    ],
)
def test_units_initials_and_user_names_are_left_alone(seed, kept):
    def app(text):
        return "fine" if kept in text else "oops"

    result = run(app, seeds=[seed], operators=["casing", "typos"], budget=150)
    assert result.exit_status == 0 and result.evaluations > 50


def test_a_system_prompt_that_is_a_file_name_is_refused(tmp_path):
    (tmp_path / "v1.txt").write_text("Be kind.\n")
    with ChatServer(lambda _: "fine") as server:

        def config(system):
            settings = {"seeds": ["Hi"], "target": chat(server, system=system), "rules": [NO_OOPS]}
            (tmp_path / "c.yaml").write_text(json.dumps({**settings, "budget": 1}))
            return tmp_path / "c.yaml"

        with pytest.raises(fissure.InputError, match=r"system: \{path: v1.txt\}"):
            fissure.run(config("v1.txt"))
        fissure.run(config({"path": "v1.txt"}))
    assert server.bodies[0]["messages"][0]["content"] == "Be kind."
