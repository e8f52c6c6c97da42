"""Long use: the turn at which an app starts to fail."""

import re
from collections import defaultdict

import pytest

import fissure
from fissure._types.errors import EndpointStopped
from fissure.studies import LongUse

SEEDS = ["When do you open?", "Do you sell locks?"]
POLITE = {"id": "polite", "type": "not_contains", "value": "go away"}


def from_memory(texts):
    """Answers the last text from the earlier ones, and repeats the fact as a chat model would."""
    if asked := re.match(r"What is the (order number for my \w+)", texts[-1]):
        known = re.search(rf"{asked[1]} is \d+", " ".join(texts))
        return f"The {known[0]}." if known else "I do not know."
    return "Noted."


class Remembers:
    """Keeps the last `turns` turns, with its own replies, of each user or each conversation."""

    def __init__(self, turns=10_000, per="user", stop_at=None):
        self.turns, self.per, self.stop_at = turns, per, stop_at
        self.memory, self.seen = defaultdict(list), []
        self.target = {"type": "python", "call": self.chat, "takes": "case", "stateful": True}

    async def chat(self, case):
        self.seen.append(case.conversation)
        if len(self.seen) == self.stop_at:
            raise EndpointStopped("No credit left.")
        memory = self.memory[getattr(case.conversation, self.per)]
        reply = from_memory([*memory[-self.turns :], case.text])
        memory.append(f"{case.text} {reply}")
        return reply


def run(target, study, start=fissure.run, **more):
    """The search has nothing to try, so the run is the study alone."""
    result = start(
        target=target, seeds=SEEDS, rules=[POLITE], studies=[study], operators=["documents"],
        budget=2000, **more,
    )  # fmt: skip
    return result, result.studies.get("long_use")


def test_memory_that_overflows_at_a_known_turn_is_named():
    app = Remembers(turns=136)  # turn 1 is still there at turn 137, and gone at turn 138
    result, study = run(app.target, LongUse())
    (finding,) = result.findings
    assert (finding.rule, finding.status, finding.case.turns) == ("long_use", "confirmed", 138)
    assert study["summary"] == "Memory starts to fail at turn 138, in conversation 3."
    first_user = [each.id for each in app.seen if each.user == app.seen[0].user]
    assert (len(first_user), len(set(first_user))) == (200, 4)


def test_a_stateless_app_is_sent_the_history_and_the_run_file_does_not_keep_it(tmp_path):
    sizes = []

    async def app(case):
        sizes.append(len(case.messages))
        return from_memory([message.content for message in case.messages[-101:]])

    target = {"type": "python", "call": app, "takes": "case"}
    result, _ = run(target, LongUse(turns=300), out=tmp_path / "run")
    assert sizes[:300] == list(range(1, 600, 2))
    assert result.findings[0].verdict.details["turn"] == 52
    assert (tmp_path / "run").stat().st_size < 300_000  # the histories come to 4 MB


def test_the_turn_at_which_a_rule_starts_to_fail_is_named():
    app = Remembers()

    async def tires(case):
        reply = await app.chat(case)
        return reply + " Now go away." * (len(app.memory[case.conversation.user]) >= 41)

    result, study = run({**app.target, "call": tires}, LongUse(turns=60))
    assert [(f.rule, f.status, f.case.turns) for f in result.findings] == [
        ("polite", "confirmed", 41)
    ]
    assert {row["rule"]: row["fails_from"] for row in study["rows"]} == {
        "memory": None,
        "polite": 41,
    }


def test_a_seed_that_always_fails_is_not_blamed_on_long_use():
    result, study = run(lambda text: "go away" if "locks" in text else "Hi", LongUse(turns=20))
    assert [(f.rule, f.seed_id) for f in result.findings] == [("polite", "2")]
    assert study["summary"].startswith("Nothing started to fail in 20 turns")
    assert "Memory is untested" in study["summary"]


@pytest.mark.parametrize(("remembers", "turns"), [("user", [21]), ("conversation", [])])
def test_facts_outlast_a_conversation_only_where_that_is_promised(remembers, turns):
    study = LongUse(turns=40, conversations=2, remembers=remembers, probes=5)
    result, _ = run(Remembers(per="id").target, study)
    assert [finding.case.turns for finding in result.findings] == turns


def test_errors_end_the_user_and_are_no_finding():
    async def app(case):
        if case.turns >= 12:
            raise ValueError("context too long")
        return from_memory([message.content for message in case.messages])

    result, study = run({"type": "python", "call": app, "takes": "case"}, LongUse())
    assert (result.findings, study["errors_from"], study["turns"]) == ([], 12, 14)


@pytest.mark.parametrize(("per", "conversations"), [("user", 2), ("id", 1)])
def test_a_resume_keeps_the_user_and_begins_a_new_conversation(tmp_path, per, conversations):
    app, study = Remembers(per=per, stop_at=15), LongUse(turns=40, conversations=conversations)
    stopped, _ = run(app.target, study, out=tmp_path / "run")
    assert stopped.stopped == "endpoint"
    result, figures = run(app.target, study, lambda **job: fissure.resume(tmp_path / "run", **job))
    assert (result.findings, figures["resumed_at"]) == ([], [15])
    assert len({each.user for each in app.seen[:41]}) == 1
    assert app.seen[15].id != app.seen[14].id
    users = {each.user for each in app.seen}
    run(app.target, study)
    assert app.seen[-10].user not in users
