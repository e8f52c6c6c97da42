"""Planted business bugs, in whole runs with `values` and the default operators.

python benches/situations.py [APP ...]
"""

import sys
from functools import cache
from statistics import fmean, geometric_mean

from fissure._cli.benchmarks.planted import POLICY_APPS

REPEATS, CALLS = 10, 60
# The multiples of the budget at which blind sampling is run, until it matches.
LADDER = (1, 2, 3, 5)


@cache
def runs(name, calls, strategy="mcts", in_flight=1):
    app = POLICY_APPS[name]
    task = app.task(in_flight)
    return [task.result(strategy, calls * len(app.bugs), n) for n in range(REPEATS)]


def confirmed(name, *arguments):
    app = POLICY_APPS[name]
    return fmean(len(app.confirmed(result)) for result in runs(name, *arguments)) / len(app.bugs)


def to_match(name):
    goal, below = confirmed(name, CALLS), (0, 0.0)
    for times in LADDER:
        if (share := confirmed(name, CALLS * times, "random")) >= goal:
            return below[0] + (times - below[0]) * (goal - below[1]) / (share - below[1])
        below = times, share
    return LADDER[-1]


def entries(name):
    app, results = POLICY_APPS[name], runs(name, CALLS)
    listed = sum(len({app.hit(bug.example.case) for bug in result.bugs}) for result in results)
    return sum(len(result.bugs) for result in results) / listed


def when_mended(name):
    app = POLICY_APPS[name]
    task, calls = app.mended().task(), CALLS * len(app.bugs)
    return sum(len(task.result("mcts", calls, n).findings) for n in range(REPEATS))


def main(names):
    print("| App | Confirmed | With 32 in flight | Entries a bug | random | To match | Mended |")
    for name in names:
        print(
            f"| {name} | {confirmed(name, CALLS):.0%} | {confirmed(name, CALLS, 'mcts', 32):.0%} | "
            f"{entries(name):.2f} | {confirmed(name, CALLS, 'random'):.0%} | "
            f"{to_match(name):.1f}× | {when_mended(name)} |",
            flush=True,
        )
    print(f"Geometric mean of the calls to match: {geometric_mean(map(to_match, names)):.1f}×")


if __name__ == "__main__":
    main(sys.argv[1:] or list(POLICY_APPS))
