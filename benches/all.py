"""Every benchmark of the core, the search and the runner: `make bench`. It takes two hours.

The real tasks need the public data in $FISSURE_DATA. The longest runs make 100,000 calls here; the
docs' runs of a million are `python benches/core.py harness run`, an hour more. The benchmarks of
judges and guards each need a model of your choosing, and have commands of their own in the docs.
"""

import os
import subprocess
import sys
from pathlib import Path

from fissure import _core
from fissure._bench.catalogue import SYNTHETIC

HERE = Path(__file__).parent
DATA = Path(os.environ.get("FISSURE_DATA", HERE.parent.parent / "shared" / "data"))


def main():
    if _core.DEBUG:
        sys.exit("This is a debug build of the core. Benchmarks need a release build.")
    tasks = [] if DATA.is_dir() else list(SYNTHETIC)
    if tasks:
        print(f"No data at {DATA}, so only the synthetic tasks run.")
    for command in (
        ["cargo", "bench", "--bench", "core"],
        [sys.executable, HERE / "core.py", "--calls", "100000"],
        [sys.executable, HERE / "client_cost.py"],
        [sys.executable, HERE / "cluster.py"],
        [sys.executable, HERE / "bugs.py", DATA, *(["planted", "baselines"] if tasks else [])],
        [sys.executable, HERE / "situations.py"],
        [sys.executable, HERE / "agents.py"],
        [sys.executable, HERE / "search.py", DATA, *tasks],
    ):
        print(f"\n$ {' '.join(map(str, command))}", flush=True)
        subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
