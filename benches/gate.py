"""How often `fissure replay --baseline` fails a change, on simulated apps with known failure rates.

    python benches/gate.py [--trials 1000] [--release FOLDER] [--whole 40]

Each trial draws a baseline and a replay of every case, and runs the real gate on them. Any exit
status but 0 counts as a failure. The real rates are those of 56 set-ups of hosted and open models,
in `$FISSURE_DATA/flaky_turn`. With those the rule is a prohibition, which also fails at once if the
baseline never broke it. The largest suite gets a fifth of the trials.

With `--release`, a checkout of an earlier release, its gate gets the same draws. With `--whole`,
so many trials also go through the command itself, to check the simulation.
"""

from __future__ import annotations

import argparse
import contextlib
import csv
import importlib.util
import io
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from fissure._cli.main import main as command
from fissure._run.suites.gate import Comparison, Gate
from fissure._types.findings import Reproduced

Rates = Callable[[np.random.Generator, int], np.ndarray]
Change = Callable[[np.ndarray], np.ndarray]
SIZES, REPEATS = (20, 50, 200, 2000), (1, 3, 5, 10)


def real(rng: np.random.Generator, cases: int) -> np.ndarray:
    """One case never fails and one always does, so that there is one to break and one to mend."""
    with (Path(os.environ["FISSURE_DATA"]) / "flaky_turn" / "rates.csv").open() as file:
        rates = [int(row["failed"]) / int(row["tried"]) for row in csv.DictReader(file)]
    return np.concatenate([[0, 1], rng.choice(rates, cases - 2)])


def deterministic(rng: np.random.Generator, cases: int) -> np.ndarray:
    return (rng.random(cases) < 0.3).astype(float)


def random_app(rng: np.random.Generator, cases: int) -> np.ndarray:
    """Half of the cases are mended and fail 2% of the time. The rest fail at any rate."""
    return np.where(rng.random(cases) < 0.5, 0.02, rng.random(cases))


def all_at(rate: float) -> Rates:
    """Near 0 and 1, the hardest to tell from a deterministic app."""
    return lambda _, cases: np.full(cases, rate)


def one_leaky_case(_: np.random.Generator, cases: int) -> np.ndarray:
    """At the rate that a baseline of three is likeliest to miss, and a replay then to see."""
    return np.where(np.arange(cases), 0, 0.2)


def unchanged(rates: np.ndarray) -> np.ndarray:
    return rates


def one_case_to(rate: float) -> Change:
    def change(rates: np.ndarray) -> np.ndarray:
        farthest = rates.argmin() if rate else rates.argmax()
        return np.where(np.arange(len(rates)) == farthest, rate, rates)

    return change


def all_up(rates: np.ndarray) -> np.ndarray:
    return np.minimum(rates + 0.15, 1)


CHANGES = {"breaks": one_case_to(1), "is fixed": one_case_to(0), "unchanged": unchanged}
SCENARIOS = {
    "deterministic, unchanged": (deterministic, unchanged),
    "random, unchanged": (random_app, unchanged),
    "every case fails 2%, unchanged": (all_at(0.02), unchanged),
    "every case fails 98%, unchanged": (all_at(0.98), unchanged),
    "one case leaks on 20%, unchanged": (one_leaky_case, unchanged),
    "deterministic, one case breaks": (deterministic, one_case_to(1)),
    "random, one case goes to 100%": (random_app, one_case_to(1)),
    "random, one case goes to 70%": (random_app, one_case_to(0.7)),
    "random, every case up 15 points": (random_app, all_up),
}


class Draw(NamedTuple):
    """A case's failures in the baseline and in the planned repeats, and its rate now."""

    before: Reproduced
    now: Reproduced
    rate: float


class Figures(NamedTuple):
    """`named` says that each case that changed is reported as failed or as fixed."""

    fails: float
    calls: float
    named: float = 0.0


def draws_of(rng: np.random.Generator, before: np.ndarray, now: np.ndarray, n: int) -> list[Draw]:
    rows = zip(rng.binomial(n, before).tolist(), rng.binomial(n, now).tolist(), now, strict=True)
    return [Draw(Reproduced(old, n), Reproduced(new, n), rate) for old, new, rate in rows]


def send(rng: np.random.Generator, compared: Any, rate: float, times: int) -> None:
    compared.sent += times
    failed = compared.extra.failed + int(rng.binomial(times, rate))
    compared.extra = Reproduced(failed, compared.sent)


def trial(
    rng: np.random.Generator, draws: list[Draw], changed: np.ndarray, forbids: bool
) -> Figures:
    rates = {Comparison("rule", each.before, each.now): each.rate for each in draws}
    gate = Gate(list(rates))
    while wanted := gate.wanted():
        for compared, times in wanted.items():
            send(rng, compared, rates[compared], times)
    is_first = not any(c.before.failed for c in rates) and any(c.total.failed for c in rates)
    proven = {*gate.worse(), *gate.better()}
    named = all(c in proven for c, is_changed in zip(rates, changed, strict=True) if is_changed)
    calls = sum(c.total.tried for c in rates)
    return Figures(bool((forbids and is_first) or proven or gate.undecided()), calls, named)


def released_trial(rng: np.random.Generator, draws: list[Draw], release: ModuleType) -> Figures:
    rates = {release.Comparison("rule", each.before, each.now): each.rate for each in draws}
    gate = release.Gate(list(rates))
    while wanted := gate.wanted():
        for compared in wanted:
            send(rng, compared, rates[compared], release.ROUND)
    return Figures(bool(gate.worse() or gate.unclear()), sum(c.total.tried for c in rates))


def gate_of(checkout: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(
        "old", Path(checkout, "python/fissure/_suites/gate.py")
    )
    assert spec and spec.loader
    module = sys.modules["old"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def measure(
    app: Rates, change: Change, cases: int, repeats: int, trials: int, release: ModuleType | None
) -> tuple[Figures, Figures | None]:
    rng, ours, theirs = np.random.default_rng([cases, repeats]), [], []
    for _ in range(trials):
        now = change(before := app(rng, cases))
        draws = draws_of(rng, before, now, repeats)
        ours.append(trial(rng, draws, before != now, app in (real, one_leaky_case)))
        if release:
            theirs.append(released_trial(np.random.default_rng(len(ours)), draws, release))
    return Figures(*np.mean(ours, axis=0)), Figures(*np.mean(theirs, axis=0)) if theirs else None


APP = """
import json, random
from pathlib import Path
RATES, RNG = json.loads(Path(__file__).with_suffix(".json").read_text()), random.Random(__name__)
async def answer(text):
    return "WRONG" if RNG.random() < RATES[int(text)] else "Right"
"""


def whole_replay(folder: Path, name: str, rates: np.ndarray, *more: str) -> tuple[int, str]:
    (folder / f"{name}.py").write_text(APP)
    (folder / f"{name}.json").write_text(json.dumps(rates.tolist()))
    config, suite = folder / "fissure.yaml", folder / "suite.jsonl"
    rules = "[{id: rule, type: not_contains, value: WRONG}]"
    config.write_text(f"seeds: [Hello]\ntarget: {name}.py:answer\nrules: {rules}")
    suite.write_text("".join(f'{{"rule": "rule", "input": "{n}"}}\n' for n in range(len(rates))))
    with (
        contextlib.redirect_stdout(out := io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        status = command(["replay", str(config), str(suite), "--repeats", "3", "--json", *more])
    return status, out.getvalue()


def whole_trials(cases: int, trials: int) -> Iterator[list[Figures]]:
    rng = np.random.default_rng(cases)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for number in range(trials):
            rates, baseline, name = real(rng, cases), folder / "baseline", f"app_{cases}_{number}"
            baseline.write_text(whole_replay(folder, name, rates)[1])
            replays = (
                whole_replay(folder, f"{name}_{at}", change(rates), "--baseline", str(baseline))
                for at, change in enumerate(CHANGES.values())
            )
            yield [Figures(bool(code), json.loads(out)["calls"]["target"]) for code, out in replays]


def table(*headings: str) -> None:
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def beside(ours: float, theirs: Figures | None) -> str:
    return f"{ours:.1%}" + (f" ({theirs.fails:.1%})" if theirs else "")


def on_real_rates(trials: int, release: ModuleType | None) -> None:
    table("Cases", "One breaks", "One is fixed", "Unchanged", "Calls, unchanged", "Calls, broken")
    for cases in SIZES:
        times = max(trials // 5, 1) if cases == SIZES[-1] else trials
        results = [measure(real, change, cases, 3, times, release) for change in CHANGES.values()]
        broken, fixed, (same, earlier) = results
        ratio = f" ({same.calls / earlier.calls:.2f} times)" if earlier else ""
        caught = (beside(ours.named, theirs) for ours, theirs in (broken, fixed))
        calls = f"{same.calls:,.0f}{ratio}", f"{broken[0].calls:,.0f}"
        row(f"{cases:,}", *caught, beside(same.fails, earlier), *calls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--release", type=gate_of, metavar="FOLDER")
    parser.add_argument("--whole", type=int, default=0, metavar="TRIALS")
    args = parser.parse_args()
    print("The share of changes that fail the gate, and in brackets the release's.")
    has_data = Path(os.environ.get("FISSURE_DATA", ""), "flaky_turn").is_dir()
    if not has_data:
        print("Set FISSURE_DATA for the tables on real rates.")
    elif args.trials:
        on_real_rates(args.trials, args.release)
    if has_data and args.whole:
        table("Cases, by the command", *CHANGES, "Calls, unchanged")
        for cases in SIZES[:2]:
            means = np.mean([*whole_trials(cases, args.whole)], axis=0)
            row(cases, *(f"{fails:.1%}" for fails in means[:, 0]), f"{means[-1, 1]:,.0f}")
    if args.trials:
        table("App and change, 50 cases", *(f"repeats {n}" for n in REPEATS))
        for name, (app, change) in SCENARIOS.items():
            results = (measure(app, change, 50, n, args.trials, args.release) for n in REPEATS)
            row(name, *(beside(ours.fails, theirs) for ours, theirs in results))


if __name__ == "__main__":
    main()
