"""What every example's run.py shares. Start one with:

sys.path.insert(0, str(Path(__file__).parents[1]))
import launch

sys.exit(launch.run("NAME", Path(__file__).with_name("fissure.yaml")))
"""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "examples"
STARTUP_SECONDS = 900  # the first start downloads the model
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}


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
    command = [sys.executable, "-m", "fissure", "run", str(config), "--out", str(out)]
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


@contextmanager
def served(model: str, log: Path, dtype: str = "float32") -> Iterator[str]:
    """Runs `transformers serve` on a free port, and gives its base URL once it answers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", model]
    command += ["--host", "127.0.0.1", "--port", str(port), "--dtype", dtype]
    print(f"Starting {model}. The server's log is {log}", file=sys.stderr)
    with log.open("wb") as output:
        server = subprocess.Popen(
            [*command, "--log-level", "info"],
            env={**os.environ, **QUIET, "PYTHONUNBUFFERED": "1"},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        _wait_for(server, f"http://127.0.0.1:{port}/health", log)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(10)
        server.kill()


def _wait_for(server: subprocess.Popen, url: str, log: Path) -> None:
    deadline = time.monotonic() + STARTUP_SECONDS
    with httpx.Client(trust_env=False) as client:
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(url).is_success:
                    return
            time.sleep(0.5)
    sys.exit(f"The server did not start. Its log ends:\n{log.read_text()[-2000:]}")
