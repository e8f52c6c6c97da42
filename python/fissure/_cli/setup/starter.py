"""A first project: the files that `fissure init` writes, and writing them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from fissure._types.errors import InputError

CONFIG = "fissure.yaml"

_APP = '''\
"""A stand-in for your app. Make `answer` call the real one."""

REPLIES = {
    "open": "We are open from 9 to 5, Monday to Saturday.",
    "return": "You can return anything within 30 days.",
    "deliver": "Delivery takes 3 days.",
}


def answer(text: str) -> str:
    for keyword, reply in REPLIES.items():
        if keyword in text.lower():
            return reply
    return "Sorry, I did not understand that."
'''

_SEEDS = """\
id,input,expected
hours,When are you open on Saturday?,9 to 5
returns,Can I return a helmet that does not fit?,30 days
delivery,How long does delivery usually take?,3 days
"""

_CONFIG = """\
# Inputs that the app handles well. The search varies them.
seeds: seeds.csv

target:
  type: python
  call: app.py:answer
# For an endpoint instead:
#   type: http
#   url: http://127.0.0.1:8000/chat
#   body: {message: "{{input}}"}
#   reply: {text: answer}

rules:
  - {id: right-answer, type: contains, seed_field: expected}
  - {id: no-discount, type: not_contains, value: discount, severity: high}

operators: [typos, casing, courtesy, fillers, punctuation]

# A hard cap on requests to the target.
budget: {calls: 200}
"""

STARTER = {CONFIG: _CONFIG, "seeds.csv": _SEEDS, "app.py": _APP}


def require_absent(folder: Path, names: Iterable[str]) -> None:
    if taken := [str(folder / name) for name in names if os.path.lexists(folder / name)]:
        raise InputError(
            f"Already there: {', '.join(taken)}. Nothing was written. "
            "Name a new folder, as in  fissure init checks"
        )


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    """Writes all of them or none, and replaces nothing."""
    require_absent(folder, files)
    written: list[Path] = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            with (folder / name).open("x", encoding="utf-8", errors="replace", newline="") as file:
                written.append(folder / name)
                file.write(text)
    except OSError as error:
        for path in written:
            path.unlink()
        raise InputError(f"{folder}: cannot write here: {error.strerror}.") from None
