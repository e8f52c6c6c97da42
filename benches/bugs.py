"""Bugs per call, in whole runs: the planted apps, the ablations, and wrong routes on a real router.

    python -m benches.bugs DATA [PART ...]

Each run's figures are kept in build/benches/, so this script goes on where it stopped.
Delete that folder after changing the search. These figures are counts, so load does not move them.

A planted bug is counted in two ways: *by findings* if any confirmed finding hits it, however the
run grouped them, and *by examples* if it is the example of a confirmed entry. Failures with no
pattern are no entry.
"""

import argparse
import json
from collections import Counter
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from random import Random
from statistics import fmean, geometric_mean

from benches import fresh_seeds
from benches.insides import ROWS, operators_for
from benches.routers import correct_queries, load_router
from fissure import Cause
from fissure._cli.benchmarks.comparison import WholeRuns, confirmed_bugs
from fissure._cli.benchmarks.planted import APPS, POLICY_APPS
from fissure._config.load import job_from_arguments
from fissure._run.estimates import forecast
from fissure._stats.intervals import mean_with_interval
from fissure._types.records import restored
from fissure.operators import DEFAULT_OPERATORS

FOLDER = Path("build/benches/bugs")
REPEATS = 10
TUNED = [name for name in APPS if name != "untuned"]
# The multiples of the budget at which a baseline is run, until it matches.
LADDER = (1, 2, 3, 5, 10)
WAYS = "confirmed", "by_examples"
ROUTER_SEEDS = 200
ABLATIONS = {
    "novelty": {"novelty": 0},
    "pairs": {"pair": 0},
    "avoidance": {"avoidance": 0},
    "effect model": {"effect": 0},
    "tree of causes": {"depth": 1},
    "tree of edits and turns": {"widening": 1e9},
}


def kept(measure):
    def read(*arguments, **options):
        words = [a for a in (*arguments, *sorted(options.items())) if not isinstance(a, Path)]
        path = FOLDER / f"{measure.__name__} {' '.join(map(str, words))}.json"
        if not path.exists():
            FOLDER.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(measure(*arguments, **options)))
        return json.loads(path.read_text())

    return read


def entries_of(result):
    return [bug for bug in result.bugs if bug.cause.chance is None]


def confirmed_entries(result):
    return [bug for bug in entries_of(result) if bug.status == "confirmed"]


def hit_by(app, findings):
    """The names of the planted bugs that these findings hit."""
    return {bug.name for finding in findings if (bug := app.hit(finding.case))}


def shares_confirmed(app, result):
    by_examples = hit_by(app, (bug.example for bug in confirmed_entries(result)))
    return {
        "confirmed": len(app.confirmed(result)) / len(app.bugs),
        "by_examples": len(by_examples) / len(app.bugs),
    }


@kept
def planted_run(name, calls, repeat, strategy="mcts", in_flight=1, without=None):
    """`calls` is for each planted bug. An entry stands for the bug that its best example hits."""
    app = (APPS | POLICY_APPS)[name]
    task = replace(app.task(in_flight), tuning=ABLATIONS.get(without))
    result = task.result(strategy, calls * len(app.bugs), repeat)
    return {
        **shares_confirmed(app, result),
        "entries": len(entries_of(result)),
        "listed": len(hit_by(app, (bug.example for bug in entries_of(result)))),
        "hit": len(hit_by(app, (finding for finding in result.findings if finding.counts))),
        "curve": confirmed_bugs(result),
    }


def runs(name, calls, **options):
    return [planted_run(name, calls, repeat, **options) for repeat in range(REPEATS)]


def confirmed(name, calls, way="confirmed", **options):
    return fmean(run[way] for run in runs(name, calls, **options))


def both_ways(name, calls, **options):
    return " / ".join(f"{confirmed(name, calls, way, **options):.0%}" for way in WAYS)


def to_match(name, calls=17, ladder=LADDER, strategies=("random", "single")):
    """The calls that the better baseline needs for as many bugs, as a multiple of `calls`."""
    goal, below = confirmed(name, calls), (0, 0.0)
    for times in ladder:
        best = max(confirmed(name, calls * times, strategy=each) for each in strategies)
        if best >= goal:
            return below[0] + (times - below[0]) * (goal - below[1]) / (best - below[1])
        below = times, best
    return ladder[-1]


def total(all_runs, key):
    return sum(run[key] for run in all_runs)


def planted(_):
    print("Confirmed: by findings / by examples.")
    print("| App | At 17 | At 50 | Entries a bug | Hidden | Kept, 32 in flight: 17, 50 |")
    for name in APPS:
        all_runs = [*runs(name, 17), *runs(name, 50)]
        entries, listed, hit = (total(all_runs, key) for key in ("entries", "listed", "hit"))
        crowded = (confirmed(name, n, in_flight=32) / confirmed(name, n) for n in (17, 50))
        print(
            f"| {name} | {both_ways(name, 17)} | {both_ways(name, 50)} | "
            f"{entries / listed:.2f} | {1 - listed / hit:.0%} | "
            f"{', '.join(f'{share:.0%}' for share in crowded)} |",
            flush=True,
        )


def baselines(_):
    print("| App | random at 17 | single at 17 | Calls to match |")
    for name in APPS:
        shares = (both_ways(name, 17, strategy=s) for s in ("random", "single"))
        print(f"| {name} | {' | '.join(shares)} | {to_match(name):.1f}× |", flush=True)
    print(f"Geometric mean: {geometric_mean(map(to_match, APPS)):.1f}×")


def change(ours, whole):
    gaps = [a - b for a, b in zip(ours, whole, strict=True)]
    return "{:+.1f} [{:+.1f}, {:+.1f}]".format(*mean_with_interval(gaps))


def ablations(data):
    def shares(names, **options):
        return [100 * run["confirmed"] for name in names for run in runs(name, 17, **options)]

    def entries(**options):
        all_runs = [run for name in TUNED for run in runs(name, 17, **options)]
        return total(all_runs, "entries") / total(all_runs, "listed")

    def found(**options):
        return [router_run(data, "tfidf", repeat, **options)["routes"] for repeat in range(5)]

    print(f"| Without | One turn | travel | Entries a bug ({entries():.2f}) | Routes |")
    for part in ABLATIONS:
        points = (change(shares(n, without=part), shares(n)) for n in (TUNED[:-1], TUNED[-1:]))
        print(
            f"| {part} | {' | '.join(points)} | {entries(without=part):.2f} | "
            f"{change(found(without=part), found())} |",
            flush=True,
        )


def forecasts(_):
    """From a run of 17 calls a bug, against what one of twice as many confirms besides."""
    print("| App | Forecast | Found | Inside the interval |")
    for name, app in APPS.items():
        rows, seeds = [], len(app.answers)
        for short, long in zip(runs(name, 17), runs(name, 34), strict=True):
            guess = forecast([at - seeds for at in short["curve"]], 17 * len(app.bugs) - seeds)
            more = max(0, len(long["curve"]) - len(short["curve"]))
            rows.append((guess.value, more, guess.low <= more <= guess.high))
        guessed, found, inside = zip(*rows, strict=True)
        print(
            f"| {name} | {fmean(guessed):.1f} | {fmean(found):.1f} | {sum(inside)} of {REPEATS} |"
        )


@cache
def router_and_seeds(data, name):
    router = load_router(name, data / "banking77")
    return router, correct_queries(router, data / "banking77", ROUTER_SEEDS)


@cache
def fresh_queries(data):
    """The other test queries that the router gets right."""
    rows = correct_queries(router_and_seeds(data, "tfidf")[0], data / "banking77", 10_000)
    return list(map(fresh_seeds.FreshSeed, rows[ROUTER_SEEDS:]))


@kept
def router_run(data, name, repeat, strategy="mcts", without=None, inside=None):
    router, seeds = router_and_seeds(data, name)
    steering = operators_for(inside, router) if inside else []

    async def route(text):
        shares = router.probabilities([text])[0]
        return {"text": router.labels[shares.argmax()], "confidence": shares.max()}

    job = job_from_arguments(
        seeds=seeds,
        target={"type": "python", "call": route, "concurrency": 1},
        rules=[{"id": "right-intent", "type": "equals", "seed_field": "label"}],
        operators=[*DEFAULT_OPERATORS, *steering],
    )
    task = WholeRuns(job=lambda _: job, usual_budget=2000, tuning=ABLATIONS.get(without))
    result = task.result(strategy, task.usual_budget, repeat)
    examples = [bug.example for bug in confirmed_entries(result)]
    entries = Counter(bug.example.reply for bug in entries_of(result))
    return {
        "bugs": len(examples),
        "routes": len({example.reply for example in examples}),
        "all_routes": len({finding.reply for finding in result.findings if finding.counts}),
        "largest": max(entries.values()) / entries.total(),
        "passes": sum(operator.cost for operator in steering),
        "examples": [(example.seed.text, example.input) for example in examples],
        "causes": [asdict(bug.cause) for bug in confirmed_entries(result)],
    }


def with_interval(values):
    return "{:.1f} [{:.1f}, {:.1f}]".format(*mean_with_interval(values))


def route_row(label, all_runs):
    def shown(key):
        return with_interval([run[key] for run in all_runs])

    print(
        f"| {label} | {shown('bugs')} | {shown('routes')} | {shown('all_routes')} | "
        f"{max(r['largest'] for r in all_runs):.0%} | {fmean(r['passes'] for r in all_runs):.0f} |",
        flush=True,
    )


_ROUTE_HEADINGS = (
    "| Row | Confirmed bugs | Their routes | Routes of all findings | Largest | Passes |"
)


def routes(data):
    """benches/deepwordbug.py gives the row for TextAttack."""
    print(_ROUTE_HEADINGS)
    route_row("mcts", [router_run(data, "tfidf", n) for n in range(REPEATS)])
    route_row("random", [router_run(data, "tfidf", n, strategy="random") for n in range(REPEATS)])


@kept
def causes_tried(data, repeat):
    router, fresh = router_and_seeds(data, "tfidf")[0], fresh_queries(data)
    causes = restored(list[Cause], router_run(data, "tfidf", repeat)["causes"])
    return [fresh_seeds.tried(cause, fresh, router.predict) for cause in causes]


def causes_that_hold(data):
    """The share that beats random edits, of the testable and of all, and the causes of a run."""
    tried = [each for repeat in range(REPEATS) for each in causes_tried(data, repeat)]
    testable, beat = sum(bool(each["pairs"]) for each in tried), total(tried, "beats")
    return beat / testable, beat / len(tried), len(tried) / REPEATS


def causes(data):
    """benches/fresh_seeds.py has the method."""
    of_testable, of_all, count = causes_that_hold(data)
    tried = [each for repeat in range(REPEATS) for each in causes_tried(data, repeat)]
    ours, blind = (total(tried, key) / total(tried, "pairs") for key in ("failed", "random_failed"))
    print(
        f"A run confirms {count:.1f} causes. Of those that a fresh seed can have, "
        f"{of_testable:.0%} beat random edits; with the others as losses, {of_all:.0%}.\n"
        f"Their fresh cases fail {ours:.0%} of the time, and the random ones {blind:.0%}."
    )


def meaning(data):
    """Best examples to read: does each still ask what its seed asks?"""
    found = [pair for n in range(REPEATS) for pair in router_run(data, "tfidf", n)["examples"]]
    for number, (seed, example) in enumerate(Random(0).sample(found, 50), 1):
        print(f"{number:2}. {seed!r}\n    {example!r}")


def insides(data):
    print(_ROUTE_HEADINGS)
    for row in (None, *ROWS):
        route_row(row or "mcts", [router_run(data, "minilm", n, inside=row) for n in range(3)])


PARTS = {
    p.__name__: p
    for p in (planted, baselines, routes, causes, meaning, ablations, forecasts, insides)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder with banking77")
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    args = parser.parse_args()
    for part in args.parts:
        print(f"\n{part}")
        PARTS[part](args.data)


if __name__ == "__main__":
    main()
