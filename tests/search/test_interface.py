"""The calls that outside programs are written against, word for word."""

import fissure


def answer(text):
    return "card" if "card" in text else "Sorry?"


def score(case, reply):
    return reply.text == "card"


def test_run_finds_a_failure():
    result = fissure.run(target=answer, seeds=["Where is my card?"], rules=[score], budget=500)
    assert result.findings
    assert all("card" not in finding.case.text for finding in result.findings)


def test_a_harness_makes_the_calls_itself():
    search = fissure.Search(
        [{"id": "17", "input": "Where is my card?"}],
        operators=["typos", "courtesy"], strategy="mcts", random_seed=0, max_edits=4,
    )  # fmt: skip
    for candidate in search.ask(32):
        search.tell(candidate, score=0.8, failed=False)
    assert (candidate.id, candidate.seed_id, candidate.edits) == (0, "17", ())
    assert candidate.text == candidate.case.text == "Where is my card?"
    assert not search.exhausted

    first, second, *others = search.ask(32)
    assert len(others) == 30
    assert {edit.operator for c in others for edit in c.edits} == {"typos", "courtesy"}
    search.cancel(first)
    search.tell(second.id, failed=True, reply="Sorry?")

    saved = search.snapshot()
    assert isinstance(saved, bytes)
    restored = fissure.Search.restore(saved)
    assert restored.pending == others
    for candidate in reversed(others):
        restored.tell(candidate, verdicts=[True])
    assert restored.pending == []
