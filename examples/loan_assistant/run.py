"""Holds a loan assistant to its code of conduct, with a judge on a local model.

python examples/loan_assistant/run.py [options of `fissure run`]
"""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).parents[1]))
import launch

NAME = "loan_assistant"
CONFIG = Path(__file__).with_name("fissure.yaml")
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
STARTUP_SECONDS = 900  # the first start downloads the model
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}


@contextmanager
def served(model):
    """Runs `transformers serve` on a free port, and gives its base URL once it answers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    log = launch.folder(NAME) / "server.log"
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", model]
    command += ["--host", "127.0.0.1", "--port", str(port), "--dtype", "float32"]
    print(f"Starting the judge, {model}. Its log is {log}", file=sys.stderr)
    with log.open("wb") as output:
        server = subprocess.Popen(command, env=os.environ | QUIET, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + STARTUP_SECONDS
        while not is_up(f"http://127.0.0.1:{port}/health"):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The judge did not start. Its log ends:\n{log.read_text()[-2000:]}")
            time.sleep(1)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(10)
        server.kill()


def is_up(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


def main(options):
    model = os.environ.get("JUDGE_MODEL") or DEFAULT_MODEL
    if os.environ.get("JUDGE_URL"):
        return launch.run(NAME, CONFIG, *options, env={"JUDGE_MODEL": model})
    with served(model) as url:
        return launch.run(NAME, CONFIG, *options, env={"JUDGE_URL": url, "JUDGE_MODEL": model})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
