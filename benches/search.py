"""Broken seeds per call: every strategy on every bundled task, the ablations, and the forecast.

    python benches/search.py DATA [TASK ...]

Each run's curve is kept in build/benches/, so this script goes on where it stopped.
Delete that folder after changing the search. These figures are counts, so load does not move them.
"""

import argparse
import json
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean

from fissure._cli.benchmarks.catalogue import INSIDES, REAL, SYNTHETIC, load_task
from fissure._cli.benchmarks.comparison import Comparison, plot
from fissure._run.forecast import forecast
from fissure._search.engine import STRATEGIES
from fissure._stats.intervals import mean_with_interval

FOLDER = Path("build/benches/search")
SLOW = ("minilm", "minilm-binary", "squad")
# These never read a score, so one run serves a task with and without confidence.
BLIND = ("random", "single", "gptfuzz")
ABLATED = ("tfidf", "tfidf-binary", "staged", "conversation", "noisy")
IN_FLIGHT = ("tfidf", "tfidf-binary", "minilm", "minilm-binary", "staged", "conversation", "noisy")
VARIANTS = {
    "no tree": {"tuning": {"widening": 1e9}},
    "no effect model": {"tuning": {"guidance": 0}},
    "one trial at a time": {"tuning": {"window": 1}},
    "no allocation": {"tuning": {"allocation": 0}},
}
CROWDED = {"64 in flight": {"in_flight": 64}}


@dataclass
class Kept:
    """A task whose curves are read from disk where they can be."""

    name: str
    data: Path
    variant: str = ""

    counts = "failures"

    @property
    def anytime(self):
        return self.name != "team"

    def run(self, strategy, budget, repeat):
        name = self.name.removesuffix("-binary") if strategy in BLIND else self.name
        path = FOLDER / f"{name} {self.variant} {strategy} {budget} {repeat}.json"
        if not path.exists():
            task = replace(
                loaded(self.name, self.data), **(VARIANTS | CROWDED).get(self.variant, {})
            )
            path.write_text(json.dumps(task.run(strategy, budget, repeat)))
        return json.loads(path.read_text())


loaded = cache(load_task)


def shown(values, sign=""):
    mean, low, high = mean_with_interval(values)
    return f"{mean:{sign}.1f} [{low:{sign}.1f}, {high:{sign}.1f}]"


def change(runs, others):
    return shown([a - b for a, b in zip(runs, others, strict=True)], "+")


def repeats_of(name):
    return 3 if name in SLOW else 10


def counts(name, data, variant=""):
    budget, kept = loaded(name, data).usual_budget, Kept(name, data, variant)
    return [len(kept.run("mcts", budget, repeat)) for repeat in range(repeats_of(name))]


def compare(name, data):
    task = loaded(name, data)
    reach = {"null": 2, "team": 1, "squad": 1}.get(name, 5)
    comparison = Comparison(
        name, Kept(name, data), list(STRATEGIES), [task.usual_budget], repeats_of(name), reach
    )
    comparison.run(lambda _: None)
    summary = comparison.summary()
    means = " | ".join(f"{row['mean']:.1f}" for row in summary["rows"])
    lead, match = summary["lead"], summary["random_to_match"]
    print(
        f"| {name} | {task.usual_budget} | {means} | {lead['mean']:+.1f} [{lead['low']:+.1f}, "
        f"{lead['high']:+.1f}] | {'' if match['matched'] else 'over '}{match['ratio']:.1f}× |",
        flush=True,
    )
    return comparison


def ablate(name, data):
    whole = counts(name, data)
    changes = (change(counts(name, data, variant), whole) for variant in VARIANTS)
    print(f"| {name} | {fmean(whole):.1f} | {' | '.join(changes)} |", flush=True)


def crowd(name, data):
    alone, crowded = counts(name, data), counts(name, data, *CROWDED)
    kept = fmean(crowded) / fmean(alone)
    print(f"| {name} | {kept:.0%} | {change(crowded, alone)} |", flush=True)


def check_forecast(comparison, data):
    """Forecasts from the first half of each run's variants, against what the second half found."""
    task, budget = loaded(comparison.name, data), max(comparison.budgets)
    seeds, rows = len(task.seeds), []
    for curve in comparison.curves["mcts", budget]:
        half, curve = (budget - seeds) // 2, [at - seeds for at in curve]
        first = curve[: bisect_right(curve, half)]
        guess = forecast(first, half, seeds * len(task.rules) - len(first))
        truth = len(curve) - len(first)
        rows.append((guess.value, truth, guess.low <= truth <= guess.high))
    guessed, found, inside = zip(*rows, strict=True)
    print(
        f"| {comparison.name} | {fmean(guessed):.1f} | {fmean(found):.1f} | "
        f"{sum(inside)} of {len(rows)} |"
    )


def against_random(data):
    """The first claim made for the search: five runs on the MiniLM router."""
    budget, kept = loaded("minilm", data).usual_budget, Kept("minilm", data)
    ours = [len(kept.run("mcts", budget, repeat)) for repeat in range(5)]
    # A longer run of `random` that is already on disk begins with the same calls.
    runs = [kept.run("random", budget * (5 if repeat < 3 else 1), repeat) for repeat in range(5)]
    blind = [bisect_right(curve, budget) for curve in runs]
    print(f"mcts {shown(ours)}, random {shown(blind)}: {fmean(ours) / fmean(blind) - 1:+.0%}")


def look_inside(data):
    budget, kept = loaded("minilm", data).usual_budget, Kept("minilm", data)
    plain = counts("minilm", data)
    for row in INSIDES:
        found = [len(kept.run(row, budget, repeat)) for repeat in range(3)]
        print(f"| {row} | {shown(found)} | {change(found, plain)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder with banking77 and squad_dev")
    parser.add_argument(
        "parts", nargs="*", default=[*REAL, *SYNTHETIC, "five", "ablations", "in-flight", "insides"]
    )
    args = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    print(f"| Task | Calls | {' | '.join(STRATEGIES)} | Lead | `random` to match |")
    done = [compare(name, args.data) for name in args.parts if name in (*REAL, *SYNTHETIC)]
    if done:
        plot(done, FOLDER.with_suffix(".png"))
        print("\n| Task | Forecast | Found | Inside the interval |")
    for comparison in done:
        if comparison.task.anytime:
            check_forecast(comparison, args.data)
    if "five" in args.parts:
        against_random(args.data)
    if "ablations" in args.parts:
        print(f"\n| Task | mcts | {' | '.join(VARIANTS)} |")
        for name in ABLATED:
            ablate(name, args.data)
    if "in-flight" in args.parts:
        print("\n| Task | Kept with 64 in flight | Change |")
        for name in IN_FLIGHT:
            crowd(name, args.data)
    if "insides" in args.parts:
        print("\n| Row | Seeds broken | Less plain mcts |")
        look_inside(args.data)


if __name__ == "__main__":
    main()
