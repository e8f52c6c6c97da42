"""The core's speed and memory, and the whole loop's. Run it on an idle machine, on Linux.

    python benches/core.py [PART ...]

Each measurement has a process of its own, so that its peak memory is its own.
"""

import argparse
import json
import math
import random
import resource
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np

import fissure
from fissure import _core

BATCH = 256
WORDS = [
    *("card", "account", "transfer", "payment", "refund", "statement", "balance", "charge"),
    *("pending", "declined", "missing", "blocked", "limit", "address", "contactless", "deposit"),
]


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def grow(core, steps, rng):
    """Seconds a step, for select, expand, dedup and back up. No candidate fails."""
    spent = 0.0
    for _ in range(steps // BATCH):
        cases, scores = rng.integers(2**63, size=BATCH, dtype=np.uint64), rng.uniform(0.6, 1, BATCH)
        passes = np.ones(BATCH, np.uint8)
        start = time.perf_counter()
        first, count = core.grow(cases)
        tickets = np.arange(first, first + count, dtype=np.uint64)
        core.tell_many(tickets, scores[:count], passes[:count])
        spent += time.perf_counter() - start
    return spent / (steps // BATCH * BATCH)


def ready_core(seeds):
    core = _core.Core([10] * seeds, 1, 0)
    for _ in range(seeds):
        core.tell(core.open_seed(b"seed"), [(0, 0.9, False)])
    return core


def measure_core(seeds, nodes):
    rng = np.random.default_rng(0)
    before, core = peak_bytes(), ready_core(seeds)
    grow(core, nodes, rng)
    return {"bytes": (peak_bytes() - before) / core.nodes, "step": grow(core, 200_000, rng)}


class PythonUct:
    """The same tree in careful Python: flat lists, the same widening and bound, and a set.

    It takes its seed in turn, which is cheaper than the core's choice of one.
    """

    def __init__(self, parents, seeds):
        self.parent, self.seeds, self.seen, self.turn = parents, seeds, set(), 0
        self.children = [[] for _ in parents]
        self.visits, rng = [1] * len(parents), random.Random(0)
        self.best = [rng.uniform(-4, -0.4) for _ in parents]
        for node in range(len(parents) - 1, seeds - 1, -1):
            self.children[parents[node]].append(node)
            self.visits[parents[node]] += self.visits[node]
            self.best[parents[node]] = max(self.best[parents[node]], self.best[node])
            self.seen.add(rng.getrandbits(96))

    def step(self, case, value):
        parent, children, visits, best, sqrt = (
            self.parent,
            self.children,
            self.visits,
            self.best,
            math.sqrt,
        )
        node = self.turn = (self.turn + 1) % self.seeds
        while len(children[node]) + 1 > 1 + 3 * (log := math.log1p(visits[node])):
            reach, highest = 0.3 * sqrt(log), -math.inf
            for child in children[node]:
                bound = best[child] + reach / sqrt(visits[child])
                if bound > highest:
                    node, highest = child, bound
        if case in self.seen:
            return
        self.seen.add(case)
        children[node].append(len(parent))
        parent.append(node)
        children.append([])
        visits.append(1)
        best.append(value)
        while node is not None:
            visits[node] += 1
            if value > best[node]:
                best[node] = value
            node = parent[node]


def measure_python(seeds, nodes):
    core = ready_core(seeds)
    grow(core, nodes, np.random.default_rng(0))
    tree = PythonUct([core.describe(node)[0] for node in range(core.nodes)], seeds)
    rng = random.Random(1)
    work = [(rng.getrandbits(96), rng.uniform(-4, -0.4)) for _ in range(100_000)]
    start = time.perf_counter()
    for case, value in work:
        tree.step(case, value)
    return {"step": (time.perf_counter() - start) / len(work)}


def queries(count):
    rng = random.Random(0)
    shape = "Why is my {} {} still not showing after the {} {} for the {}?"
    return list({shape.format(*rng.sample(WORDS, 5)): None for _ in range(2 * count)})[:count]


def measure_search(seeds, calls):
    search, rng = fissure.Search(queries(seeds)), random.Random(0)
    start = time.perf_counter()
    for _ in range(calls):
        search.tell(search.ask(1)[0], score=rng.uniform(0.6, 1), failed=False)
    return {"step": (time.perf_counter() - start) / calls}


def measure_told(calls):
    """A harness's search, with its CPU time a result so far after each tenth of the calls.

    One variant in 500 fails, by a hash of its text, so no cause explains another failure away.
    """
    search = fissure.Search(queries(1000), repeats=3)
    start, told, steps = time.process_time(), 0, []
    for tenth in range(1, 11):
        while told < calls * tenth // 10 and (batch := search.ask(64)):
            for candidate in batch:
                failed = zlib.crc32(candidate.text.encode()) % 500 == 0
                search.tell(candidate, failed=failed, reply="no" if failed else "yes")
            told += len(batch)
        steps.append((time.process_time() - start) / told)
        print(f"{told:,}: {steps[-1] * 1e3:.2f} ms, {peak_bytes() / 1e6:.0f} MB", file=sys.stderr)
    return {"steps": steps, "bytes": peak_bytes(), "told": told}


def measure_optuna(calls):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    start = time.perf_counter()
    for _ in range(calls):
        trial = study.ask()
        for edit in range(4):
            trial.suggest_int(f"edit {edit}", 0, 100)
        study.tell(trial, 0.5)
    return {"step": (time.perf_counter() - start) / calls}


def free_job():
    async def echo(text):
        return text

    return {
        "target": {"type": "python", "call": echo, "concurrency": 64},
        "seeds": queries(1000),
        "rules": [{"type": "length", "max": 160}],
    }


def measure_run(path, calls):
    start = time.perf_counter()
    made = fissure.run(**free_job(), budget=calls, out=path).calls["target"]
    return {"seconds": time.perf_counter() - start, "bytes": peak_bytes(), "calls": made}


def measure_resume(path, calls):
    start = time.perf_counter()
    fissure.resume(path, **free_job(), calls=calls + 1)
    return {"seconds": time.perf_counter() - start}


def apart(name, *arguments):
    command = [sys.executable, __file__, "--measure", json.dumps([name, *arguments])]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def tree(_):
    small, python = apart("core", 1000, 10**6), apart("python", 1000, 10**6)
    large, wide = apart("core", 1000, 10**7), apart("core", 100_000, 10**6)
    print(f"steps a second at 1M nodes: {1 / small['step']:,.0f}; Python {1 / python['step']:,.0f}")
    print(f"  the core against Python: {python['step'] / small['step']:.1f}×")
    print(f"bytes a candidate at 10M: {large['bytes']:.0f}")
    print(f"time a step, 10M nodes against 1M: {large['step'] / small['step']:.2f}×")
    print(f"time a step, 100,000 seeds against 1,000: {wide['step'] / small['step']:.2f}×")


def search(_):
    optuna = apart("optuna", 2000)["step"]
    print(f"Optuna's random sampler, a second: {1 / optuna:,.0f}")
    for seeds, calls in ((200, 2000), (20, 10_000)):
        step = apart("search", seeds, calls)["step"]
        print(f"Search, {seeds} seeds and {calls:,} calls: {1 / step:,.0f} ({optuna / step:.2f}×)")


def harness(args):
    run = apart("told", args.calls)
    print(f"{run['told']:,} told results: {run['bytes'] / 1e6:.0f} MB resident")
    print(f"  time for each, against the first tenth's: {run['steps'][-1] / run['steps'][0]:.2f}×")


def whole_run(args):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.fissure")
        run, resume = apart("run", str(path), args.calls), apart("resume", str(path), args.calls)
        size = path.stat().st_size
    print(f"{run['calls']:,} calls: {run['seconds']:.0f} s, {run['bytes'] / 1e6:.0f} MB resident")
    print(f"  the run file: {size / run['calls']:,.0f} bytes a call")
    print(f"  resume against the run: {resume['seconds'] / run['seconds']:.3f}×")


def main():
    parts = {"tree": tree, "search": search, "harness": harness, "run": whole_run}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--calls", type=int, default=10**6, help="of the whole run or harness")
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if _core.DEBUG:
        sys.exit("This is a debug build of the core. Benchmarks need a release build.")
    if args.measure:
        print(json.dumps(globals()[f"measure_{args.measure[0]}"](*args.measure[1:])))
        return
    for name in args.parts:
        parts[name](args)


if __name__ == "__main__":
    main()
