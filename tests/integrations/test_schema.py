import json
import runpy
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator
from support.pages import blocks

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "fissure.schema.json").read_text())
FILES = [*ROOT.glob("examples/*/*.yaml"), *ROOT.glob("python/fissure/_demo/*.yaml")]
FILES.remove(ROOT / "examples/plugins/fissure.yaml")  # Its types are not installed.
CONFIGS = sorted(path for path in FILES if "\ntarget:" in "\n" + path.read_text(encoding="utf-8"))
LEAST = {"seeds": "seeds.csv", "target": "app.py:answer", "rules": [{"type": "responds"}]}


def faults(config):
    return [error.message for error in Draft202012Validator(SCHEMA).iter_errors(config)]


def test_the_committed_schema_and_reference_are_current():
    Draft202012Validator.check_schema(SCHEMA)
    files = runpy.run_path(str(ROOT / "docs" / "generate.py"))["files"]()
    stale = [path.name for path, text in files.items() if path.read_text("utf-8") != text]
    assert (len(files), stale) == (2, []), "Run  make docs"


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_example_config_validates(path):
    config = yaml.safe_load(path.read_text(encoding="utf-8"))
    # One for `--against` gives only a target.
    assert faults(LEAST | config if path.name == "old.yaml" else config) == []


def test_the_configs_for_integrations_validate():
    assert [faults(LEAST | yaml.safe_load(b)) for b in blocks("integrations.md", "yaml")] == [
        [],
        [],
    ]


@pytest.mark.parametrize(
    "mistake",
    [
        {"budgit": 5},
        {"target": {"type": "dask", "call": "app.py:answer"}},
        {"rules": [{"type": "equals", "seed_feld": "label"}]},
        {"rules": [{"type": "responds", "severity": "dire"}]},
    ],
)
def test_the_schema_refuses_a_mistake(mistake):
    assert faults(LEAST | mistake)
