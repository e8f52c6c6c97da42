"""What the search costs in CPU time and memory, through public names only. It needs Linux.

    python -m benches.core [--release CHECKOUT] [PART ...]

CHECKOUT is another version of fissure, with its extension built in place. The two run at once on
one processor, so that other work on the machine slows both alike, and the median ratio is given.
Each measurement has a process of its own, so that its peak memory is its own.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path
from statistics import median

import fissure
from fissure import _core

HERE = Path(__file__).parents[1]
ROUNDS = 3
# The seeds and calls of each search, and whether its results have scores.
SEARCHES = (200, 2000, True), (200, 2000, False), (20, 10_000, True), (20, 10_000, False)
WORDS = [
    *("card", "account", "transfer", "payment", "refund", "statement", "balance", "charge"),
    *("pending", "declined", "missing", "blocked", "limit", "address", "contactless", "deposit"),
]


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def queries(count):
    rng = random.Random(0)
    shape = "Why is my {} {} still not showing after the {} {} for the {}?"
    return list({shape.format(*rng.sample(WORDS, 5)): None for _ in range(2 * count)})[:count]


def fails(candidate):
    """One variant in 500, by a hash of its text, so no cause explains another failure away."""
    return zlib.crc32(candidate.text.encode()) % 500 == 0


def measure_search(seeds, calls, is_graded):
    """With scores nothing fails. Without them a few variants do, and are narrowed down."""
    search, rng = fissure.Search(queries(seeds)), random.Random(0)
    start = time.process_time()
    for _ in range(calls):
        (candidate,) = search.ask(1)
        if is_graded:
            search.tell(candidate, score=rng.uniform(0.6, 1), failed=False)
        else:
            search.tell(candidate, failed=fails(candidate))
    return {"step": (time.process_time() - start) / calls}


def measure_agent():
    """Whole runs of the checkout's own example. A step is their time in `ask` and `tell`."""
    config = Path(fissure.__file__).parents[2] / "examples" / "support_agent" / "fissure.yaml"
    fissure.run(config, budget=20)  # It pays for the imports.
    spent = []

    def timed(method):
        def call(*arguments, **options):
            start = time.thread_time()
            result = method(*arguments, **options)
            spent.append(time.thread_time() - start)
            return result

        return call

    fissure.Search.ask, fissure.Search.tell = timed(fissure.Search.ask), timed(fissure.Search.tell)
    start = time.process_time()
    calls = sum(fissure.run(config, budget=600, random_seed=n).calls["target"] for n in range(3))
    return {"step": sum(spent) / calls, "call": (time.process_time() - start) / calls}


def measure_told(calls):
    """A harness's search, with its CPU time a result so far after each tenth of the calls."""
    search = fissure.Search(queries(1000), repeats=3)
    start, told, steps = time.process_time(), 0, []
    for tenth in range(1, 11):
        while told < calls * tenth // 10 and (batch := search.ask(64)):
            for candidate in batch:
                failed = fails(candidate)
                search.tell(candidate, failed=failed, reply="no" if failed else "yes")
            told += len(batch)
        steps.append((time.process_time() - start) / told)
        print(f"{told:,}: {steps[-1] * 1e3:.2f} ms, {peak_bytes() / 1e6:.0f} MB", file=sys.stderr)
    return {"steps": steps, "bytes": peak_bytes(), "told": told}


def measure_optuna(calls):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    start = time.process_time()
    for _ in range(calls):
        trial = study.ask()
        for edit in range(4):
            trial.suggest_int(f"edit {edit}", 0, 100)
        study.tell(trial, 0.5)
    return {"step": (time.process_time() - start) / calls}


def free_job():
    async def echo(text):
        return text

    return {
        "target": {"type": "python", "call": echo, "concurrency": 64},
        "seeds": queries(1000),
        "rules": [{"type": "length", "max": 160}],
    }


def measure_run(path, calls):
    start = time.process_time()
    made = fissure.run(**free_job(), budget=calls, out=path).calls["target"]
    return {"seconds": time.process_time() - start, "bytes": peak_bytes(), "calls": made}


def measure_resume(path, calls):
    start = time.process_time()
    fissure.resume(path, **free_job(), calls=calls + 1)
    return {"seconds": time.process_time() - start}


def started(checkout, *measure):
    command = [sys.executable, "-P", __file__, "--measure", json.dumps(measure)]
    environment = {**os.environ, "PYTHONPATH": str(Path(checkout, "python"))}
    return subprocess.Popen(command, stdout=subprocess.PIPE, env=environment)


def finished(process):
    printed, _ = process.communicate()
    if process.returncode:
        sys.exit(f"This failed: {process.args}")
    return json.loads(printed)


def apart(*measure):
    return finished(started(HERE, *measure))


def together(checkouts, *measure):
    processes = [started(checkout, *measure) for checkout in checkouts]
    for process in processes:
        os.sched_setaffinity(process.pid, [max(os.sched_getaffinity(0))])
    return list(map(finished, processes))


def side_by_side(release, *measure):
    """For each figure of a measure, its median and its median ratio to the release's, if any."""
    rounds = [together(filter(None, (HERE, release)), *measure) for _ in range(ROUNDS)]
    return {
        name: (
            median(ours[name] for ours, *_ in rounds),
            release and median(ours[name] / theirs[name] for ours, theirs in rounds),
        )
        for name in rounds[0][0]
    }


def row(label, seconds, ratio):
    against = f", {ratio:.2f}× the release's" if ratio else ""
    print(f"{label}: {seconds * 1e6:,.0f} µs a call{against}", flush=True)


def search(args):
    for seeds, calls, is_graded in SEARCHES:
        label = f"Search, {seeds} seeds, {calls:,} {'scores' if is_graded else 'verdicts'}"
        row(label, *side_by_side(args.release, "search", seeds, calls, is_graded)["step"])


def optuna(_):
    row("Optuna's random sampler", *side_by_side(None, "optuna", 2000)["step"])


def agent(args):
    figures = side_by_side(args.release, "agent")
    row("Search, on the support agent", *figures["step"])
    row("  the whole run, with the agent itself", *figures["call"])


def growth(calls):
    """A harness's peak megabytes, and its time for each result against the first tenth's."""
    run = apart("told", calls)
    if run["told"] < calls:
        sys.exit(f"The search ran dry after {run['told']:,} results.")
    return run["bytes"] / 1e6, run["steps"][-1] / run["steps"][0]


def harness(args):
    megabytes, slowing = growth(args.calls)
    print(f"{args.calls:,} told results: {megabytes:.0f} MB resident")
    print(f"  time for each, against the first tenth's: {slowing:.2f}×")


def whole_run(args):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.fissure")
        run, resume = apart("run", str(path), args.calls), apart("resume", str(path), args.calls)
        size = path.stat().st_size
    print(f"{run['calls']:,} calls: {run['seconds']:.0f} s, {run['bytes'] / 1e6:.0f} MB resident")
    print(f"  the run file: {size / run['calls']:,.0f} bytes a call")
    print(f"  resume against the run: {resume['seconds'] / run['seconds']:.3f}×")


def main():
    parts = {part.__name__: part for part in (search, optuna, agent, harness)} | {"run": whole_run}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--calls", type=int, default=10**6, help="of the whole run or harness")
    parser.add_argument("--release", type=Path, metavar="CHECKOUT", help="to compare with")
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
