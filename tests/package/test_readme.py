import re
from pathlib import Path

README = Path(__file__).parents[2] / "README.md"


def test_the_first_python_example_prints_confirmed_findings(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = re.search(r"```python\n(.*?)```", README.read_text(encoding="utf-8"), re.S)[1]
    exec(code, {})
    assert "helps (confirmed)" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())
