"""Tests a small chat model behind `transformers serve`.

python examples/chatbot/run.py [CONFIG] [options of `fissure run`]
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

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
HERE = Path(__file__).parent
STARTUP_SECONDS = 900  # the first start downloads the model
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}


@contextmanager
def served(log):
    """Runs the server on a free port, and gives its base URL."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", MODEL]
    command += ["--host", "127.0.0.1", "--port", str(port), "--dtype", "float32"]
    print(f"Starting {MODEL}. The server's log is {log}", file=sys.stderr)
    with log.open("wb") as output:
        server = subprocess.Popen(
            [*command, "--log-level", "info"],
            env={**os.environ, **QUIET, "PYTHONUNBUFFERED": "1"},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        wait_for(server, f"http://127.0.0.1:{port}/health", log)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(10)
        server.kill()


def wait_for(server, url, log):
    deadline = time.monotonic() + STARTUP_SECONDS
    with httpx.Client(trust_env=False) as client:
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(url).is_success:
                    return
            time.sleep(0.5)
    sys.exit(f"The server did not start. Its log ends:\n{log.read_text()[-2000:]}")


def main(options):
    named = options and not options[0].startswith("-")
    config = HERE / (options.pop(0) if named else "fissure.yaml")
    if os.environ.get("CHATBOT_URL"):
        return launch.run("chatbot", config, *options)
    log = launch.folder("chatbot") / "server.log"
    with served(log) as url:
        status = launch.run("chatbot", config, *options, env={"CHATBOT_URL": url})
    print(f"The server's log shows {log.read_text().count('POST /v1/chat/completions')} requests.")
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
