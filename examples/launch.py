"""What every example's run.py shares. Start one with:

sys.path.insert(0, str(Path(__file__).parents[1]))
import launch

sys.exit(launch.run("NAME", Path(__file__).with_name("fissure.yaml")))
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "examples"


def folder(name: str) -> Path:
    """Where the example keeps the files that it generates."""
    path = BUILD / name
    path.mkdir(parents=True, exist_ok=True)
    return path


def data(name: str, source: str = "its authors") -> Path:
    """A public data set's folder, under $FISSURE_DATA. Exits with advice where it is absent."""
    path = Path(os.environ.get("FISSURE_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.is_dir():
        sys.exit(
            f"This example needs the {name} data, which is not at {path}.\n"
            f"Get it from {source}, and set FISSURE_DATA to the folder that holds `{name}`."
        )
    return path.resolve()


def run(name: str, config: Path, *options: str, env: Mapping[str, str] | None = None) -> int:
    """Runs fissure, saves its JSON summary, and returns the example's exit status.

    The readable summary goes to the terminal. `env` adds variables for the config to read.
    """
    summary = BUILD / f"{name}.json"
    out = folder(name) / "run.fissure"
    summary.unlink(missing_ok=True)
    fissure = shutil.which("fissure", path=sysconfig.get_path("scripts")) or "fissure"
    command = [fissure, "run", str(config), "--out", str(out)]
    done = subprocess.run(
        [*command, "--overwrite", "--json", *options],
        env={"HF_HUB_DISABLE_TELEMETRY": "1", **os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        check=False,
    )
    if not done.stdout.strip():
        # Python's own status for a crash is 1, which would read as "findings".
        return done.returncode or 4
    summary.write_bytes(done.stdout)
    print(f"The JSON summary is in {summary.relative_to(ROOT)}")
    # Findings are what an example is for.
    return 0 if done.returncode in (0, 1) else done.returncode
