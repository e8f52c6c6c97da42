import json
import subprocess
import sys
from importlib import import_module
from pkgutil import iter_modules

import pytest

import fissure

PUBLIC = [
    "fissure",
    *(f"fissure.{m.name}" for m in iter_modules(fissure.__path__) if not m.name.startswith("_")),
]
OPTIONAL = {
    "accelerate", "dask", "datasets", "deepeval", "distributed", "huggingface_hub", "inspect_ai",
    "litellm", "matplotlib", "mcp", "onnxruntime", "opentelemetry", "peft", "piper", "pytest",
    "scipy", "sklearn", "soundfile", "sqlglot", "starlette", "tokenizers", "torch", "transformers",
    "trl", "uvicorn",
}  # fmt: skip

# It notes each attempt, so it sees an import of a package that is not installed here too.
WATCH_IMPORTS = """
import importlib, json, sys

tried = {}

class Watcher:
    def find_spec(self, name, path=None, target=None):
        tried.setdefault(name.partition(".")[0], importing)

sys.meta_path.insert(0, Watcher())
for importing in sys.argv[1:]:
    importlib.import_module(importing)
print(json.dumps(tried))
"""


def test_importing_a_public_package_loads_no_optional_one():
    command = [sys.executable, "-c", WATCH_IMPORTS, *PUBLIC, "fissure._cli.main"]
    tried = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert tried["anyio"] == "fissure"
    assert {name: by for name, by in tried.items() if name in OPTIONAL} == {}


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_resolves(name):
    package = import_module(name)
    assert len(set(package.__all__)) == len(package.__all__) > 0
    assert [public for public in package.__all__ if not hasattr(package, public)] == []


@pytest.mark.parametrize("name", PUBLIC[1:])
def test_a_public_package_keeps_its_modules_private(name):
    modules = iter_modules(import_module(name).__path__)
    assert [module.name for module in modules if not module.name.startswith("_")] == []


def test_a_search_loads_neither_the_config_loader_nor_pydantic():
    code = "import fissure, sys; fissure.Search(['Hello']).ask(); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    loaded = set(done.stdout.split())
    assert "fissure._config.bind.sections" in loaded
    assert loaded & {"fissure._config.load", "fissure.judges", "pydantic"} == set()
