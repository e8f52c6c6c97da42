from functools import partial

import pytest
from support.commands import Launcher


@pytest.fixture(scope="session")
def launcher():
    made = Launcher()
    yield made
    made.close()


@pytest.fixture
def command(launcher, tmp_path):
    """`command("run --json")` runs in the test's folder, and waits."""
    return partial(launcher, tmp_path)


@pytest.fixture
def started(launcher, tmp_path):
    return partial(launcher.started, tmp_path)
