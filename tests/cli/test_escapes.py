"""No command passes an escape code in anyone's text on to the terminal."""

import json
import sys
import warnings
from pathlib import Path

from fissure._cli.main import main

# They set the window's title, and clear the screen.
CODES = "\x1b]0;x\x07\x9b2J"
APP = f"""
import fissure

def look_up():
    return "ok"

look_up.__name__ = {"tool" + CODES!r}
look_up = fissure.tool(look_up)

def answer(text):
    try:
        return look_up() if " 1?" in text else {CODES!r}
    except OSError:
        return "Sorry."
"""
COMMANDS = [
    "check",
    "run --dry-run",
    "run --out a.fissure --verbose",
    "run --out b.fissure --from a.fissure",
    "resume a.fissure --calls 30",
    "diff a.fissure b.fissure",
    f"diff a.fissure b.fissure --by column{CODES}",
    "report a.fissure",
    "report a.fissure --format csv",
    "report a.fissure --format html",
    "report a.fissure --format junit",
    "report a.fissure --format json",
    "report a.fissure --by missing",
    "export a.fissure --out suite.jsonl --passing",
    "replay fissure.yaml suite.jsonl",
    "score fissure.yaml a.fissure --verbose",
    f"run --{CODES}",
    f"run {CODES}.yaml",
]


def test_names_of_columns_tools_and_rules_are_escaped(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    column = f"column{CODES}"
    seeds = [{"id": f"seed{CODES}", "input": "Where is parcel 1?", column: 1, "note": CODES}]
    rules = [
        {"id": f"rule{CODES}", "type": "equals", "value": "ok", "category": CODES},
        {"type": "not_contains", "value": "Sorry"},
    ]
    operators = ["tool_faults", {"type": "values", "fields": {column: {"min": 1, "max": 3}}}]
    config = {"seeds": seeds, "target": "app.py:answer", "rules": rules, "operators": operators}
    Path("app.py").write_text(APP)
    Path("fissure.yaml").write_text(json.dumps({**config, "budget": 20}))

    leaks = []
    for line in COMMANDS:
        try:
            status = main(line.split(" "))
        except SystemExit as error:
            status = error.code
        printed = "".join(capfd.readouterr())
        assert printed and (status < 2 or line in (COMMANDS[12], *COMMANDS[-2:])), printed
        leaks += [line] * any(code in printed for code in ("\x1b]", "\x07", "\x9b"))
    assert leaks == []


def test_a_traceback_and_a_warning_are_escaped(monkeypatch, capfd):
    def fault(_):
        sys.stderr.write(warnings.formatwarning(CODES, UserWarning, "app.py", 1))
        raise RuntimeError(CODES)

    monkeypatch.setattr("fissure._cli.report.report_command", fault)
    assert main(["report", "a.fissure"]) == 4
    printed = capfd.readouterr().err
    assert all(rf"{kind}: \x1b]0;x\x07\x9b2J" in printed for kind in ("RuntimeError", "Warning"))
