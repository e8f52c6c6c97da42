import sys

import pytest

from fissure._config.load import load_job

SECTIONS = {
    "seeds": "[Where is my card?]",
    "target": "{type: python, call: 'app.py:answer'}",
    "rules": "[responds]",
}


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def write(tmp_path):
    """Writes a config of `text`, with a working value for each required key that it lacks."""

    def write(text="", folder=tmp_path):
        folder.mkdir(exist_ok=True)
        if not (folder / "app.py").exists():
            (folder / "app.py").write_text("def answer(text):\n    return text\n")
        rest = [f"{key}: {value}" for key, value in SECTIONS.items() if f"{key}:" not in text]
        (folder / "fissure.yaml").write_text("\n".join([text, *rest]), encoding="utf-8")
        return folder / "fissure.yaml"

    return write


@pytest.fixture
def load(write):
    return lambda *arguments: load_job(write(*arguments))
