"""How well causes and their rates are stated, on apps whose weaknesses are known.

    python -m benches.soft [--held-out] [--runs 12] [soft] [noise] [map]

`soft` has six weaknesses planted in each app, `noise` has none, and `map` is a real model. Each run
has another app, or on the map another random seed. A cell has the mean with sampled noise, and then
with frozen noise. For the map these are temperatures 0.7 and 0. `scoring.py` defines the measures.
"""

import argparse
from functools import cache
from statistics import fmean, median

import fissure

from . import tree
from .apps import NOISES, Target, noise_alone, soft_app
from .cases import fresh_cases
from .grid import MAP
from .policy import POLICIES
from .recorded import RecordedApp, whole_grid
from .scoring import Listing, Truth

CASES_A_RULE = 3000
BUDGETS = 300, 1000
# The budgets at which the baseline is run, until it describes as many as fissure's first.
LADDER = 50, 100, 200, 300, 600, 1000, 2000, 3000
METHODS = "fissure", "blind samples and a tree"


@cache
def listing(method, truth, noise, calls, repeat):
    policy, target = truth.app.policy, Target(truth.app, noise, repeat)
    if method != "fissure":
        return tree.search(policy, target, calls, repeat)
    result = fissure.run(target=target, budget=calls, random_seed=repeat, **policy.config())
    if result.outcomes["error"] or result.stopped not in ("budget", "exhausted"):
        raise SystemExit(f"A run on `{policy.name}` went wrong: {result.reason} {result.warnings}")
    return Listing.of(policy, result)


def runs(method, truths, noise, calls):
    return [(truth, listing(method, truth, noise, calls, n)) for n, truth in enumerate(truths)]


def truths_of(make, policies, count):
    """Policies take turns, and each meets every background in turn."""
    apps = [make(policies[n % len(policies)], n + n // len(policies)) for n in range(count)]
    return [Truth(app, fresh_cases(app.policy, CASES_A_RULE)) for app in apps]


def met(done):
    return fmean(sum(t.met(w, found) for w in t.app.weaknesses) for t, found in done)


def described(done):
    return fmean(sum(t.described(w, found) for w in t.app.weaknesses) for t, found in done)


def entries(done):
    return fmean(len(found.entries) for _, found in done)


def confirmed(done):
    return [(truth, entry) for truth, found in done for entry in found.entries if entry.confirmed]


def share(flags):
    return f"{sum(flags)} of {len(flags)}" if flags else "none"


def claims(done):
    """The confirmed causes that are true, their intervals that hold, and the median width."""
    rated = [(truth, entry) for truth, entry in confirmed(done) if entry.interval]
    return [
        share([truth.is_true(entry) for truth, entry in confirmed(done)]),
        share([truth.interval_holds(entry) for truth, entry in rated]),
        f"{median(e.interval[1] - e.interval[0] for _, e in rated):.2f}" if rated else "none",
    ]


CLAIMS = "Confirmed causes that are true", "Intervals that hold", "Median width"


def calls_to_match(truths, noise):
    goal, below = described(runs("fissure", truths, noise, BUDGETS[0])), (0, 0.0)
    for calls in LADDER:
        if (reached := described(runs(METHODS[1], truths, noise, calls))) > goal:
            step = (calls - below[0]) * (goal - below[1]) / (reached - below[1])
            return f"{(below[0] + step) / BUDGETS[0]:.1f}"
        below = calls, reached
    return f"over {LADDER[-1] / BUDGETS[0]:.0f}"


def head(*names):
    print(f"\n| {' | '.join(names)} |\n{'|---' * len(names)}|")


def row(calls, method, by_noise):
    cells = (" / ".join(pair) for pair in zip(*by_noise, strict=True))
    print(f"| {calls:,} | {method} | {' | '.join(cells)} |", flush=True)


def soft(policies, count):
    def cells(done):
        figures = met(done), described(done), entries(done) / (met(done) or 1)
        return [*(f"{figure:.1f}" for figure in figures), *claims(done)]

    truths = truths_of(soft_app, policies, count)
    head("Calls", "Method", "Met, of 6", "Described", "Entries for each met", *CLAIMS)
    for calls in BUDGETS:
        for method in METHODS:
            row(calls, method, [cells(runs(method, truths, noise, calls)) for noise in NOISES])
    times = " / ".join(calls_to_match(truths, noise) for noise in NOISES)
    print(
        f"\nTo describe as many as fissure does in {BUDGETS[0]}, the tree takes {times} times that."
    )


def noise(policies, count):
    def cells(done):
        # Only fissure confirms.
        return [share([bool(confirmed([run])) for run in done]), f"{entries(done):.1f}"]

    truths = truths_of(noise_alone, policies, count)
    head("Calls", "Method", "Runs on noise alone that confirm a cause", "Entries")
    for calls in BUDGETS:
        row(calls, "fissure", [cells(runs("fissure", truths, each, calls)) for each in NOISES])


def real_map(_, count):
    def cells(done):
        covered, failing = zip(*(truth.covered(found) for truth, found in done), strict=True)
        figures = f"{fmean(covered):.0%}", f"{fmean(failing):.0%}", f"{entries(done):.1f}"
        return [*figures, *claims(done)]

    if not MAP.exists():
        raise SystemExit(f"There is no {MAP}. Make it with `python -m benches.soft.record`.")
    truths = [Truth(RecordedApp("first", temperature), whole_grid()) for temperature in (0.7, 0)]
    head("Calls", "Method", "Failures covered", "Covered cases that fail", "Entries", *CLAIMS)
    for method in METHODS:
        done = (runs(method, [truth] * count, "sampled", BUDGETS[0]) for truth in truths)
        row(BUDGETS[0], method, list(map(cells, done)))


def main():
    parts = {"soft": soft, "noise": noise, "map": real_map}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--runs", type=int, default=12, help="for each cell and kind of noise")
    parser.add_argument("--held-out", action="store_true", help="the policies kept out of tuning")
    given = parser.parse_args()
    if given.runs < 1 or not parts.keys() >= set(given.parts):
        parser.error(f"the parts are {', '.join(parts)}, and --runs is 1 or more")
    policies = [policy for policy in POLICIES if policy.held_out == given.held_out]
    print(f"Policies: {', '.join(policy.name for policy in policies)}. Runs: {given.runs}.")
    for name in given.parts or parts:
        parts[name](policies, given.runs)


if __name__ == "__main__":
    main()
