"""Planted business bugs, in whole runs with `values` and the default operators.

    python -m benches.situations [APP ...]

benches/bugs.py keeps the runs, and says how their bugs are counted.
"""

import sys
from statistics import geometric_mean

from benches.bugs import REPEATS, both_ways, runs, to_match, total
from fissure._cli.benchmarks.planted import POLICY_APPS

CALLS = 60
# The multiples of the budget at which blind sampling is run, until it matches.
LADDER = (1, 2, 3, 5)


def when_mended(name):
    app = POLICY_APPS[name]
    task, calls = app.mended().task(), CALLS * len(app.bugs)
    return sum(len(task.result("mcts", calls, n).findings) for n in range(REPEATS))


def main(names):
    times = []
    print("Confirmed: by findings / by examples.")
    print("| App | Confirmed | With 32 in flight | Entries a bug | random | To match | Mended |")
    for name in names:
        entries = total(runs(name, CALLS), "entries") / total(runs(name, CALLS), "listed")
        times.append(to_match(name, CALLS, LADDER, ["random"]))
        print(
            f"| {name} | {both_ways(name, CALLS)} | {both_ways(name, CALLS, in_flight=32)} | "
            f"{entries:.2f} | {both_ways(name, CALLS, strategy='random')} | "
            f"{times[-1]:.1f}× | {when_mended(name)} |",
            flush=True,
        )
    print(f"Geometric mean of the calls to match: {geometric_mean(times):.1f}×")


if __name__ == "__main__":
    main(sys.argv[1:] or list(POLICY_APPS))
