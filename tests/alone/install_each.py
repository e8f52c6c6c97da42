"""`make test-alone`: installs each extra and each example by itself, and uses it once.

The other tests share their environments, where one package can supply what another forgot to ask
for, or hold it at an older version. Here each gets only what it asks for, at the newest versions
that it allows. uv turns one environment into the next, so that torch is installed once.

    python tests/alone/install_each.py ENVIRONMENT [NAME ...]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROJECT = ROOT / "pyproject.toml"
UV = [sys.executable, "-m", "uv", "--quiet"]


def requirements(scratch):
    """By the name of the extra or example. fissure itself is used from this folder."""
    project = tomllib.loads(PROJECT.read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    asked = {name: [*each] for name, each in extras.items()}
    # A build leaves files beside its source.
    asked["plugins"] = [str(shutil.copytree(ROOT / "examples" / "plugins", scratch / "plugins"))]
    for file in sorted(ROOT.glob("examples/*/requirements.txt")):
        own, *others = file.read_text(encoding="utf-8").split()
        names = filter(None, own.strip(".[]").split(","))
        asked[file.parent.name] = [each for name in names for each in extras[name]] + others
    return {name: (*project["dependencies"], *sorted(set(each))) for name, each in asked.items()}


def works(environment, packages, names):
    install = [*UV, "pip", "install", "--python", environment, "--exact", "--upgrade", *packages]
    use = [environment / "bin" / "python", Path(__file__).with_name("uses.py"), *names]
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    with tempfile.TemporaryDirectory() as folder:
        return all(
            subprocess.run(command, cwd=folder, env=variables, check=False).returncode == 0
            for command in (install, use)
        )


def main(folder, *only):
    environment = Path(folder).resolve()
    subprocess.run([*UV, "venv", "--clear", "--python", sys.executable, environment], check=True)
    alike, asked = defaultdict(list), requirements(scratch=environment)
    for name in only or asked:
        alike[asked[name]].append(name)
    results = []
    # Those with torch come last, and together.
    for packages in sorted(alike, key=lambda each: "transformers" in " ".join(each)):
        started, names = time.monotonic(), alike[packages]
        results.append(works(environment, packages, names))
        outcome = "ok" if results[-1] else "FAILED"
        print(f"{', '.join(names)}: {outcome} ({time.monotonic() - started:.0f} s)", flush=True)
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
