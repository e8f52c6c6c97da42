from functools import partial

import pytest
from support.pages import blocks, run
from support.suite_commands import stored

from fissure.integrations import InspectSearch

inspect_ai = pytest.importorskip("inspect_ai", reason="needs the `inspect` extra")

from inspect_ai.dataset import Sample  # noqa: E402
from inspect_ai.model import (  # noqa: E402
    CachePolicy,
    ChatMessageSystem,
    ChatMessageUser,
    ModelOutput,
    ModelUsage,
    get_model,
)
from inspect_ai.scorer import Score, includes, scorer  # noqa: E402
from inspect_ai.solver import generate, solver  # noqa: E402

LATE = {"id": "late", "input": "Where is my new card?", "target": "card_arrival"}


@pytest.fixture(autouse=True)
def quiet_and_local(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INSPECT_DISPLAY", "none")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


def router(heard, breaks_at=None, word="card"):
    def answer(messages, *_):
        heard.append([message.text for message in messages])
        if len(heard) == breaks_at:
            raise RuntimeError("down")
        text = "card_arrival" if word in messages[-1].text else "other"
        output = ModelOutput.from_content("mockllm", text)
        output.usage = ModelUsage()  # or Inspect would fetch a tokenizer to count with
        return output

    return get_model(f"mockllm/{word}", custom_outputs=answer)


def test_the_search_drives_a_task_and_shrinks_what_inspects_scorer_fails():
    heard = []

    names = run(*blocks("integrations.md", "python", "Inspect AI"), model=router(heard))

    log, failures = names["log"], [each for each in names["found"].findings if each.counts]
    assert log.status == "success"
    assert len(log.samples) == len(heard) == 32
    assert heard[0] == [LATE["input"]]
    wrong = {s.input for s in log.samples if s.scores["includes"].value == "I"}
    assert {failure.input for failure in failures} <= wrong
    assert ["card"] in [[edit.original for edit in failure.edits] for failure in failures]
    assert {s.metadata["fissure"]["purpose"] for s in log.samples} >= {"seed", "search", "spread"}
    assert "confirmed" in {bug.status for bug in stored("inspect.fissure").bugs}
    assert len(names["routing"].dataset) == 1 and names["routing"].sample_source is None


def test_a_retried_task_reuses_its_samples_and_only_the_users_words_change():
    heard = []
    said = [ChatMessageSystem(content="Route this."), ChatMessageUser(content=LATE["input"])]
    task = inspect_ai.Task(dataset=[Sample(**{**LATE, "input": said})], scorer=includes())
    search = InspectSearch(task, samples=8, batch=1, operators=["typos"], repeats=0)

    [log] = inspect_ai.eval(search.task, model=router(heard, breaks_at=5), task_retry_attempts=1)

    assert (log.status, len(log.samples), len(heard)) == ("success", 8, 9)
    assert {system for system, _ in heard} == {"Route this."}
    assert len({text for _, text in heard}) == 8


def test_a_value_that_is_no_score_is_no_failure():
    @scorer(metrics=[])
    def shrug():
        async def score(state, target):
            return Score(value="hard to say")

        return score

    search = InspectSearch(inspect_ai.Task(dataset=[Sample(**LATE)], scorer=shrug()))
    [log] = inspect_ai.eval(search.task, model=router([]))

    assert (len(log.samples), search.searches) == (1, {})


def test_each_model_has_its_own_search_and_each_scorer_is_a_rule():
    @scorer(metrics=[])
    def short():
        async def score(state, target):
            return Score(value=len(state.output.completion) < 20)

        return score

    task = inspect_ai.Task(dataset=[Sample(**LATE)], scorer=[includes(), short()])
    search = InspectSearch(task, samples=20, batch=4, operators=["typos"])

    logs = inspect_ai.eval(search.task, model=[router([], word=word) for word in ("card", "Where")])

    assert [(log.status, len(log.samples)) for log in logs] == [("success", 20)] * 2
    for word in ("card", "Where"):
        found = search.searches[f"mockllm/{word}"]
        assert [rule.id for rule in found.rules] == ["includes", "short"]
        assert {bug.rule for bug in found.bugs} == {"includes"}
        assert not any(word in finding.input for finding in found.findings)


def test_two_models_of_one_name_are_kept_apart():
    task = inspect_ai.Task(dataset=[Sample(**LATE)], scorer=includes())
    search = InspectSearch(task, samples=6, batch=2)
    logs = inspect_ai.eval(search.task, model=[router([]), router([])], max_tasks=2)
    assert [log.status for log in logs] == ["success"] * 2
    assert sorted(search.searches) == ["mockllm/card", "mockllm/card #2"]


@solver
def own_call():
    """It builds its own messages, and its cache ignores the epoch."""

    async def solve(state, _):
        policy = CachePolicy(per_epoch=False)
        state.output = await get_model().generate(state.input_text, cache=policy)
        return state

    return solve


@pytest.mark.parametrize("solve", [partial(generate, cache=True), own_call])
def test_a_cached_fluke_is_not_confirmed(solve, tmp_path, monkeypatch):
    monkeypatch.setenv("INSPECT_CACHE_DIR", str(tmp_path / "cache"))
    heard = []

    def answer(messages, *_):
        heard.append(messages[-1].text)
        output = ModelOutput.from_content("mockllm", "other" if len(heard) == 1 else "card_arrival")
        output.usage = ModelUsage()
        return output

    task = inspect_ai.Task(dataset=[Sample(**LATE)], solver=solve(), scorer=includes())
    search = InspectSearch(task, samples=8, batch=4, operators=["typos"])
    [log] = inspect_ai.eval(search.task, model=get_model("mockllm/once", custom_outputs=answer))

    (found,) = search.searches.values()
    assert [finding.status for finding in found.findings] == ["not_reproduced"]
    assert len(heard) == len(log.samples) and heard.count(LATE["input"]) == 4
