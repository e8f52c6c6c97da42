import json
import subprocess
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.pages import blocks

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
[PLUGIN] = PROJECT["project"]["entry-points"]["pytest11"].values()
APP = """
def answer(text):
    with open("calls", "a") as calls:
        print(ascii(text), file=calls)
    if "crash" in text:
        raise RuntimeError("down")
    return "card_arrival" if "card" in text else "other \\x1b[31m[bold]"
"""
CONFIG = """
seeds: [Where is my card?]
target: app.py:answer
rules: [{id: routed, type: equals, value: card_arrival}]
"""
CASES = [
    {"id": "good", "input": "My card is late"},
    {"id": "bad", "input": "My crad is late"},
    {"id": "down", "input": "crash"},
    {"id": "later", "input": "cadr", "waiver": {"reason": "Next sprint.", "until": "2999-01-01"}},
]


@pytest.fixture
def project(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "fissure.yaml").write_text(CONFIG)
    lines = [json.dumps({"rule": "routed", **case}) for case in CASES]
    (tmp_path / "router.suite.jsonl").write_text("\n".join(lines))
    return tmp_path


def session(folder, *arguments, apart=False):
    """Each test's outcome and text, by its name. `apart` gives it a process of its own."""
    arguments = ["-p", PLUGIN, "--junit-xml=out.xml", *arguments]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        if apart:
            subprocess.run([sys.executable, "-m", "pytest", *arguments])
        else:
            pytest.main(arguments)
    return {
        case.get("name"): (case[0].tag, case[0].text or case[0].get("message"))
        if len(case)
        else ("passed", "")
        for case in ElementTree.parse(folder / "out.xml").iter("testcase")
    }


def test_an_unrelated_session_imports_none_of_fissure(tmp_path):
    (tmp_path / "suite.jsonl").write_text("some other tool's")
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    assert 'fissure_pytest' in sys.modules\n"
        "    assert not {'fissure', 'numpy', 'pydantic', 'rich'} & set(sys.modules)\n"
    )
    assert session(tmp_path, apart=True) == {"test_it": ("passed", "")}


def test_a_suite_collects_as_one_test_for_each_case(project):
    tests = session(project)

    assert {name: outcome for name, (outcome, _) in tests.items()} == {
        "routed[good]": "passed",
        "routed[bad]": "failure",
        "routed[down]": "error",
        "routed[later]": "skipped",
    }
    assert "My crad is late" in tests["routed[bad]"][1]
    assert r"other \x1b[31m[bold]" in tests["routed[bad]"][1]
    assert "RuntimeError: down" in tests["routed[down]"][1]
    assert "Next sprint." in tests["routed[later]"][1]


def test_only_the_selected_cases_are_paid_for(project):
    tests = session(project, "-k", "bad", "--fissure-repeats=3", "--fissure-fail-on=high")

    assert [outcome for outcome, _ in tests.values()] == ["skipped"]
    assert (project / "calls").read_text().splitlines() == ["'My crad is late'"] * 3


def test_a_broken_suite_is_an_error_that_names_the_line(project):
    (project / "router.suite.jsonl").write_text('{"input": "Hello"}')

    [(outcome, text)] = session(project).values()

    assert outcome == "error"
    assert "line 1: `rule` is missing" in text


def test_the_fixture_fails_readably_and_never_passes_on_errors(project):
    (project / "test_app.py").write_text(
        blocks("integrations.md", "python", "pytest")[0] + "def test_sound(fissure_search):\n"
        "    result = fissure_search(target=lambda _: 'card_arrival', seeds=['Where is my card'],\n"
        "                            rules=[routed], budget=9)\n"
        "    assert result.calls['target'] == 9\n"
        "def test_down(fissure_search):\n"
        "    fissure_search(target=lambda _: 1 / 0, seeds=['Hello'], rules=[routed], budget=3)\n"
    )

    tests = session(project, "test_app.py", apart=True)

    outcome, text = tests["test_routing_survives_typos"]
    assert outcome == "failure"
    assert text.startswith("The search broke routed.")
    assert "[-card-]" in text
    assert ".py" not in text
    assert tests["test_sound"][0] == "passed"
    assert tests["test_down"][1].startswith("Inconclusive.")


def test_the_fixture_works_in_async_tests_and_fails_when_nothing_was_varied(project):
    (project / "test_app.py").write_text(
        """
import asyncio, pytest

JOB = {"seeds": ["Where is my card"], "rules": [{"type": "equals", "value": "ok"}], "budget": 9}

@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.mark.anyio
async def test_plain(fissure_search):
    fissure_search(target=lambda _: "ok", **JOB)

@pytest.mark.anyio
async def test_on_its_loop(fissure_search_async):
    loop = asyncio.get_running_loop()
    async def app(text):
        return "ok" if asyncio.get_running_loop() is loop else "elsewhere"
    await fissure_search_async(target=app, **JOB)

class Broken:
    name = "broken"
    def propose(self, draft, rng):
        raise KeyError("mine")

def test_unvaried(fissure_search):
    fissure_search(target=lambda _: "ok", operators=[Broken()], **JOB)
"""
    )

    tests = session(project, "-p", "anyio.pytest_plugin", "test_app.py", apart=True)

    assert tests["test_plain"] == tests["test_on_its_loop"] == ("passed", "")
    assert tests["test_unvaried"][1].startswith("Inconclusive.")
    assert "mine" in tests["test_unvaried"][1]
