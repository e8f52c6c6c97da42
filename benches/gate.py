"""How often `fissure replay --baseline` fails a change, on simulated apps with known failure rates.

    python benches/gate.py [--trials 1000] [--cases 50]

Each trial draws a baseline and a replay of every case, and runs the real gate on them. Beside it
stands the obvious gate, which fails when any case fails more often than in the baseline.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable

import numpy as np

from fissure._suites.gate import ROUND, Comparison, Gate
from fissure._types.findings import Reproduced

Rates = Callable[[np.random.Generator, int], np.ndarray]
REPEATS = (1, 3, 5, 10)


def deterministic(rng: np.random.Generator, cases: int) -> np.ndarray:
    return (rng.random(cases) < 0.3).astype(float)


def random_app(rng: np.random.Generator, cases: int) -> np.ndarray:
    """Half of the cases are mended and fail 2% of the time. The rest fail at any rate."""
    return np.where(rng.random(cases) < 0.5, 0.02, rng.random(cases))


def nearly_steady(rng: np.random.Generator, cases: int) -> np.ndarray:
    """The hardest to tell from a deterministic app."""
    return np.full(cases, 0.98)


def unchanged(rates: np.ndarray) -> np.ndarray:
    return rates


def one_case_to(rate: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda rates: np.where(np.arange(len(rates)) == rates.argmin(), rate, rates)


def all_up(rates: np.ndarray) -> np.ndarray:
    return np.minimum(rates + 0.15, 1)


SCENARIOS = {
    "deterministic, unchanged": (deterministic, unchanged),
    "random, unchanged": (random_app, unchanged),
    "every case fails 98%, unchanged": (nearly_steady, unchanged),
    "deterministic, one case breaks": (deterministic, one_case_to(1)),
    "random, one case goes to 100%": (random_app, one_case_to(1)),
    "random, one case goes to 70%": (random_app, one_case_to(0.7)),
    "random, every case up 15 points": (random_app, all_up),
}


def trial(
    rng: np.random.Generator, before: np.ndarray, now: np.ndarray, repeats: int
) -> tuple[bool, bool, bool, int]:
    """Whether the gate fails, is inconclusive, and the obvious gate fails; and the extra calls."""
    draws = zip(rng.binomial(repeats, before), rng.binomial(repeats, now), now, strict=True)
    rates = {
        Comparison("rule", Reproduced(int(old), repeats), Reproduced(int(new), repeats)): rate
        for old, new, rate in draws
    }
    obvious = any(c.rise > 0 for c in rates)
    gate = Gate(list(rates))
    while wanted := gate.wanted():
        for c in wanted:
            c.sent += ROUND
            c.extra = Reproduced(c.extra.failed + int(rng.binomial(ROUND, rates[c])), c.sent)
    fails = bool(gate.worse())
    return fails, not fails and bool(gate.unclear()), obvious, sum(c.sent for c in rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--cases", type=int, default=50)
    args = parser.parse_args()
    print(
        "Share of changes failed (and inconclusive), then the obvious gate and the extra calls.\n"
    )
    headings = [*(f"repeats {n}" for n in REPEATS), "obvious gate, 5", "extra calls, 5"]
    print(f"| App and change | {' | '.join(headings)} |\n{'|---' * (len(headings) + 1)}|")
    for number, (name, (app, change)) in enumerate(SCENARIOS.items()):
        means = {}
        for repeats in REPEATS:
            rng = np.random.default_rng([number, repeats])
            apps = (app(rng, args.cases) for _ in range(args.trials))
            means[repeats] = np.mean([trial(rng, r, change(r), repeats) for r in apps], axis=0)
        cells = [f"{m[0]:.1%}" + f" ({m[1]:.1%})" * bool(m[1]) for m in means.values()]
        print(f"| {name} | {' | '.join(cells)} | {means[5][2]:.0%} | {means[5][3]:.0f} |")


if __name__ == "__main__":
    main()
