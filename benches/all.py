"""The benchmarks of the core, the search and the runner: `make bench`. It takes over two hours.

The real tasks need the public data in $FISSURE_DATA. The longest runs make 100,000 calls here; the
docs' runs of a million are `python -m benches.core harness run`, up to an hour each. The benchmarks
of judges and guards each need a model of your choosing, and have commands of their own in the docs.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from fissure import _core

HERE = Path(__file__).parent
DATA = Path(os.environ.get("FISSURE_DATA", HERE.parent.parent / "shared" / "data"))
KEPT = Path("build/benches")


def script(name, *arguments):
    return [sys.executable, "-m", f"benches.{name}", *arguments]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="reuse the runs that were kept")
    resume = parser.parse_args().resume
    if _core.DEBUG:
        sys.exit("This is a debug build of the core. Benchmarks need a release build.")
    if not resume and KEPT.is_dir():
        shutil.rmtree(KEPT)  # Other code may have made its runs.
    if not DATA.is_dir():
        print(f"No data at {DATA}, so only the synthetic tasks run.")
    for command in (
        ["cargo", "bench", "--bench", "core"],
        script("core", "--calls", "100000"),
        script("client_cost"),
        script("cluster"),
        script("bugs", DATA, *([] if DATA.is_dir() else ["planted", "baselines"])),
        script("situations"),
        script("agents"),
        script("staged"),
        script("soft", "--held-out"),
        script("soft.versions", "--held-out"),
        script("customers"),
        script("fixing"),
        script("viewer"),
        script("correct"),
        *([script("gate")] if DATA.is_dir() else []),
    ):
        print(f"\n$ {' '.join(map(str, command))}", flush=True)
        started = time.monotonic()
        subprocess.run(command, check=True)
        print(f"({(time.monotonic() - started) / 60:.1f} minutes)", flush=True)


if __name__ == "__main__":
    main()
