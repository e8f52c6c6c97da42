import runpy
import shutil

import pytest
from support.commands import Launcher
from support.released import V1
from support.servers import ChatServer


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A copy of the fixtures, as the working folder. Even reading a killed run changes it."""
    copy = shutil.copytree(V1, tmp_path / "v1")
    monkeypatch.chdir(copy)
    return copy


@pytest.fixture
def chat():
    with ChatServer(runpy.run_path(V1 / "scripted_models.py")["answer"]) as server:
        yield server


@pytest.fixture
def environment(chat):
    """The variables that the configs read."""
    return {
        "CHAT_URL": chat.base_url,
        "CHAT_KEY": "another-placeholder",
        "DEEPEVAL_DISABLE_DOTENV": "1",
    }


@pytest.fixture(scope="session")
def launcher():
    made = Launcher()
    yield made
    made.close()


@pytest.fixture
def command(launcher, project, environment):
    """Runs in the copy, and expects one of `statuses`. The app logs its calls to `sent.jsonl`."""
    (project / "sent.jsonl").touch()

    def run(line, statuses=(0,)):
        done = launcher(project, line, SHOP_LOG="sent.jsonl", **environment)
        assert done.status in statuses, done.err
        return done

    return run
