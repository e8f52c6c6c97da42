"""How long the viewer's pages take on a long run, against a short one.

    python -m benches.viewer [--calls 100000]

Both are whole runs on one app with soft weaknesses, each under its own viewer. A figure is the
median of 40 requests, taken in turns.
"""

import argparse
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx

import fissure

from .soft.apps import Target, soft_app
from .soft.policy import POLICIES

SHORT, REQUESTS = 1000, 40


@contextmanager
def pages_of(calls, folder):
    """The address of each kind of page."""
    app, path = soft_app(POLICIES[0], 1), Path(folder, f"{calls}.fissure")
    target = Target(app, "sampled", 0)
    result = fissure.run(target=target, budget=calls, out=path, **app.policy.config())
    words, began = [sys.executable, "-m", "fissure", "view", path, "--no-browser"], time.monotonic()
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        base, bug = process.stdout.readline().partition("?")[0], result.bugs[0]
        took, bugs = time.monotonic() - began, len(result.bugs)
        print(f"{result.evaluations:,} evaluations and {bugs} bugs open in {took:.1f} s.")
        paths = "run", f"rule?rule={bug.rule}", "rule?status=pass&page=20", f"bug?id={bug.id}"
        try:
            yield [base + each for each in (*paths, "map", "conversation?key=seed/0/0")]
        finally:
            process.terminate()


def seconds(client, address):
    return client.get(address).raise_for_status().elapsed.total_seconds()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--calls", type=int, default=100_000)
    sizes = SHORT, parser.parse_args().calls
    with TemporaryDirectory() as folder, ExitStack() as stack, httpx.Client() as client:
        pages = [stack.enter_context(pages_of(calls, folder)) for calls in sizes]
        print("\n| Page | Short run, ms | Long run, ms | Ratio |\n|---|---|---|---|")
        for pair in zip(*pages, strict=True):
            times = [[seconds(client, address) for address in pair] for _ in range(REQUESTS)]
            short, long = (1000 * median(own) for own in zip(*times, strict=True))
            name = pair[0].split("/", 3)[3]
            print(f"| {name} | {short:.1f} | {long:.1f} | {long / short:.2f} |")


if __name__ == "__main__":
    main()
