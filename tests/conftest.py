import gc
import os
from pathlib import Path

import pytest

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DEEPEVAL_TELEMETRY_OPT_OUT", "1")

ROOT = Path(__file__).parent.parent

# The frameworks that some tests import make every full garbage collection take a second.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def data():
    """`data("banking77")` is that folder of public labelled data. Skips where it is absent."""

    def folder(name):
        path = Path(os.environ.get("FISSURE_DATA", ROOT.parent / "shared" / "data")) / name
        if not path.is_dir():
            pytest.skip(f"the {name} data is not at {path}; set FISSURE_DATA")
        return path

    return folder


@pytest.fixture(autouse=True)
def no_screen_size(monkeypatch):
    """What a summary shows depends on these, and parallel workers have them set."""
    monkeypatch.delenv("COLUMNS", raising=False)
    monkeypatch.delenv("LINES", raising=False)
