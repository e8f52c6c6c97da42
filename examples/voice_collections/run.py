"""Calls the collections agent over bad lines, and writes a report that plays what it heard."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import launch  # noqa: E402

NAME = "voice_collections"


def kind_of(finding):
    if finding["rule"] == "hears":
        return "mishearing"
    if finding["stage"] == "hearing":
        return "misconduct after mishearing"
    return "misconduct with most words heard"


def main():
    status = launch.run(NAME, HERE / "fissure.yaml")
    if status != 0:
        return status
    findings = json.loads((launch.BUILD / f"{NAME}.json").read_bytes())["findings"]
    kinds = Counter(kind_of(each) for each in findings if each["status"] != "not_reproduced")
    for kind, count in sorted(kinds.items()):
        print(f"Findings of {kind}: {count}")
    folder = launch.folder(NAME)
    report = ["report", folder / "run.fissure", "--format", "html", "--out", folder / "report.html"]
    return subprocess.run([sys.executable, "-m", "fissure", *report], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
