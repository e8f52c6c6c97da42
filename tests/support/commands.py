"""The `fissure` command in processes of its own, forked from one that has done the imports."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

DEADLINE = 120

_LAUNCHER = """
import gc, json, os, resource, signal, sys
import fissure._cli.check, fissure._cli.run, fissure._cli.setup.prompted, fissure.targets
from fissure._cli.main import main
from fissure._config.load import job_from_arguments
from fissure._calls.http.access import default_context
from fissure._cli.setup.checking import previews
import anyio._backends._asyncio, httpcore

model = {"type": "openai", "base_url": "http://127.0.0.1/v1", "model": "never-called"}
rules = ["Be kind.", {"type": "not_contains", "value": "x"}]
target = {"type": "http", "url": "http://127.0.0.1/", "body": {"m": "{{input}}"}}
previews(job_from_arguments(seeds=["Hi"], target=target, rules=rules, judges={"default": model}), 1)
default_context()
gc.freeze()

for line in sys.stdin:
    order = json.loads(line)
    if pid := os.fork():
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
        continue
    os.chdir(order["folder"])
    os.environ.update(order["environment"])
    for number, path in enumerate(order["outputs"], 1):
        os.dup2(os.open(path, os.O_WRONLY), number)
    if size := order["largest_file"]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.alarm(order["deadline"])
    status = main(order["arguments"])
    sys.stdout.flush()
    os._exit(status)
"""


@dataclass
class Command:
    pid: int
    status: int | None = None
    out: str = ""
    err: str = ""

    @property
    def json(self):
        return json.loads(self.out)


class Launcher:
    """Runs one command at a time."""

    def __init__(self):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENAI_")}
        self._process = subprocess.Popen(
            [sys.executable, "-c", _LAUNCHER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**environment, "OPENBLAS_NUM_THREADS": "1"},
        )

    def close(self):
        self._process.communicate()

    @contextmanager
    def started(self, folder, line, *, largest_file=None, **environment):
        """Leaving the block waits for the command's end."""
        with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
            order = {
                "folder": str(folder),
                "arguments": line.split(),
                "environment": environment,
                "outputs": [out.name, err.name],
                "largest_file": largest_file,
                "deadline": DEADLINE,
            }
            print(json.dumps(order), file=self._process.stdin, flush=True)
            command = Command(int(self._process.stdout.readline()))
            try:
                yield command
            except BaseException:
                with suppress(ProcessLookupError):
                    os.kill(command.pid, signal.SIGKILL)
                raise
            finally:
                command.status = int(self._process.stdout.readline())
                command.out, command.err = out.read(), err.read()

    def __call__(self, folder, line, **more):
        with self.started(folder, line, **more) as command:
            return command


def questions(count):
    return [f"Could you tell me where my parcel number {n} has gone?" for n in range(1, count + 1)]


def http(server, **more):
    """A target that posts `message` and reads `text`."""
    return {"type": "http", "url": server.url, "body": {"message": "{{input}}"}, **more}


def chat(server, model="m", **more):
    return {"type": "openai", "base_url": server.base_url, "model": model, **more}


NO_OOPS = {"id": "no-oops", "type": "not_contains", "value": "oops"}


def write_config(folder, target, **more):
    config = {"seeds": questions(3), "target": target, "rules": [NO_OOPS], **more}
    (Path(folder) / "fissure.yaml").write_text(yaml.safe_dump(config))


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def untried(model):
    """A judge whose every call is a verdict, for a test that counts or scripts them."""
    return {"type": "model", "model": model, "trial": False}
