"""fissure inside another program leaves that program as it was."""

import asyncio
import logging
import multiprocessing
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import pytest

import fissure

APP = """
import time
import prompts
time.sleep(0.2)
def answer(text):
    print("chatter")
    return prompts.WORD
"""
CARD = ["Where is the card that I ordered last week?", "Has my new card been sent yet?"]


def project(folder, word, app=APP):
    folder.mkdir()
    (folder / "app.py").write_text(app)
    (folder / "prompts.py").write_text(f"WORD = {word!r}")
    (folder / "fissure.yaml").write_text(
        f"seeds: {CARD}\ntarget: app.py:answer\nbudget: 30\n"
        f"rules: [{{type: equals, value: {word}}}]"
    )
    return folder / "fissure.yaml"


def host():
    root = logging.getLogger()
    return (
        (list(sys.path), list(sys.meta_path), sys.stdout, sys.stderr),
        (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)),
        (root.level, list(root.handlers)),
        {name: sys.modules.get(name) for name in ("app", "prompts")},
    )


def passes(config):
    return fissure.run(config).outcomes["pass"]


@pytest.mark.parametrize("words", [("red", "green"), ("red", "red")])
def test_two_runs_at_once_each_test_their_own_code(tmp_path, words):
    configs = {word: project(tmp_path / word, word) for word in set(words)}
    passes(project(tmp_path / "first", "blue"))  # Libraries add their own finders on import.
    before = host()
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(passes, (configs[word] for word in words))) == [30, 30]
    assert host() == before


def test_apps_that_import_only_when_called_are_kept_apart_or_refused(tmp_path):
    late = APP.replace("import prompts\n", "").replace('print("chatter")', "import prompts")

    def outcome(word):
        try:
            return passes(project(tmp_path / word, word, late))
        except fissure.InputError as error:
            return "`prompts` is imported inside a function" in str(error) and "refused"

    with ThreadPoolExecutor(2) as threads:
        assert set(threads.map(outcome, ("red", "green"))) in ({30}, {30, "refused"})
    assert [outcome("blue"), outcome("pink")] == [30, 30]


@pytest.mark.parametrize(
    ("place", "line"),
    [
        ("src", "import sys; sys.path.insert(0, __file__[:-6] + 'src'); import prompts"),
        ("lib/llm", "from lib.llm import prompts"),
    ],
)
def test_modules_in_folders_below_are_an_apps_own_too(tmp_path, place, line):
    path = list(sys.path)
    for word in ("red", "green"):
        config = project(tmp_path / word, word, APP.replace("import prompts", line))
        (config.parent / place).mkdir(parents=True)
        (config.parent / "prompts.py").rename(config.parent / place / "prompts.py")
    configs = list(tmp_path.glob("*/fissure.yaml"))
    with ThreadPoolExecutor(2) as threads:
        assert [*map(passes, configs), *threads.map(passes, configs)] == [30] * 4
    assert sys.path == path


def test_the_threads_own_event_loop_stays_set(tmp_path):
    def in_a_thread():
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
        with closing(loop):
            return passes(project(tmp_path / "red", "red")), asyncio.get_event_loop() is loop

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(in_a_thread).result() == (30, True)


def test_the_hosts_own_module_of_the_same_name_is_neither_used_nor_lost(tmp_path, monkeypatch):
    (tmp_path / "prompts.py").write_text("WORD = 'host'")
    monkeypatch.syspath_prepend(tmp_path)
    import prompts

    try:
        assert passes(project(tmp_path / "red", "red")) == 30
        assert sys.modules["prompts"] is prompts
    finally:
        del sys.modules["prompts"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_run_just_after_its_parent(tmp_path):
    config = project(tmp_path / "red", "red")
    assert passes(config) == 30
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(passes, [config]).get(60) == 30


def test_a_run_inside_a_running_loop_as_in_a_notebook(tmp_path):
    async def cell():
        loop = asyncio.get_running_loop()
        return passes(project(tmp_path / "red", "red")), asyncio.get_running_loop() is loop

    assert asyncio.run(cell()) == (30, True)


def test_500_interrupts_break_no_search_and_count_no_result_twice(tmp_path):
    """A timer's signal, which becomes SIGINT, lands at any bytecode of `ask` and `tell`."""

    def step(search):
        for candidate in search.pending or search.ask(2):
            search.tell(candidate, failed="card" not in candidate.text.lower())

    def new():
        return fissure.Search(CARD, repeats=3)

    rng, interrupts = Random(0), Counter()
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    alarm = signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    searches = [new() for _ in range(5)]
    try:
        for search in searches:
            while interrupts[search] < 100:
                try:
                    signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 2e-3))
                    while True:
                        step(search)
                except KeyboardInterrupt:
                    interrupts[search] += 1
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGALRM, alarm)
        signal.signal(signal.SIGINT, usual)
    for number, search in enumerate(searches):
        for _ in range(30):
            step(search)
        following = search.ask(50)
        result = fissure.save_run(search, tmp_path / f"{number}.fissure")
        assert sum(result.outcomes.values()) == following[0].id
        assert "confirmed" in {bug.status for bug in search.bugs}
        assert fissure.Search.restore(search.snapshot()).ask(5) == search.ask(5)
