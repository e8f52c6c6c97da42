"""Two Dask workers against one, on a target that holds its worker for 200 ms.

    python benches/cluster.py [--calls 100] [--rounds 3]

Both clusters are on loopback, with one thread a worker, and take turns. The time is a whole run's,
connecting and the run file included. The workers have imported the app beforehand.
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from distributed import LocalCluster

import fissure

APP = """
import time

def answer(text):
    time.sleep(0.2)
    return "card_arrival"
"""
SEEDS = [f"Could you tell me where my card number {n} has gone?" for n in range(10)]


def calls_a_second(cluster, folder, calls):
    target = {
        "type": "dask",
        "address": cluster.scheduler_address,
        "call": f"{folder / 'app.py'}:answer",
        "concurrency": 2 * len(cluster.workers),
    }
    started = time.perf_counter()
    result = fissure.run(
        target=target,
        seeds=SEEDS,
        rules=[{"type": "equals", "value": "card_arrival"}],
        budget=calls,
        out=folder / "bench.fissure",
        overwrite=True,
    )
    seconds = time.perf_counter() - started
    if result.outcomes["pass"] != calls:
        raise SystemExit(f"Not every call passed: {result.outcomes}. {result.reason}")
    return calls / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "app.py").write_text(APP)
        clusters = {}
        for workers in (1, 2):
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
            )
            clusters[workers] = stack.enter_context(cluster)
            calls_a_second(cluster, folder, 8)
        rates = {workers: [] for workers in clusters}
        for _ in range(args.rounds):
            for workers, cluster in clusters.items():
                rates[workers].append(calls_a_second(cluster, folder, args.calls))
    medians = {workers: statistics.median(each) for workers, each in rates.items()}
    print("| Workers | Calls a second | Against one |\n|---|---|---|")
    for workers, rate in medians.items():
        print(f"| {workers} | {rate:.2f} | {rate / medians[1]:.2f} |")


if __name__ == "__main__":
    main()
