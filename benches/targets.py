"""Every target that is set for causes and their rates, beside what is measured, in one table.

    python -m benches.targets DATA [--release CHECKOUT] [--runs 12] [--tuning] [PART ...]

The soft apps are those of the policies that are kept out of tuning. Two figures around a slash are
with sampled noise and with frozen noise. The other benchmarks make the figures, and say how. The
whole table takes about an hour, and runs on the planted apps and the router are kept for next time.
"""

import argparse
from pathlib import Path
from statistics import fmean

from benches import agents, bugs, core, situations
from benches.soft import __main__ as soft
from benches.soft.apps import NOISES, noise_alone, soft_app
from benches.soft.policy import POLICIES
from benches.soft.recorded import RecordedApp, whole_grid
from benches.soft.scoring import Truth
from fissure._cli.benchmarks.planted import APPS, POLICY_APPS

FISSURE, TREE = soft.METHODS
FEW, MANY = soft.BUDGETS


def truths_of(make, given):
    policies = [policy for policy in POLICIES if policy.held_out != given.tuning]
    return soft.truths_of(make, policies, given.runs)


def slashed(figures, form=""):
    return " / ".join(format(figure, form) for figure in figures)


def claims(by_noise):
    """The confirmed causes that are true, the intervals that hold, and their median width."""
    return map(slashed, zip(*map(soft.claims, by_noise), strict=True))


def weaknesses(given):
    truths = truths_of(soft_app, given)
    few, many = (
        [soft.runs(FISSURE, truths, each, calls) for each in NOISES] for calls in (FEW, MANY)
    )
    for calls, done, target in ((FEW, few, "2.0"), (MANY, many, "3.5")):
        label = f"Soft weaknesses described, of 6, in {calls:,} calls"
        yield label, slashed(map(soft.described, done), ".1f"), target
    entries = (soft.entries(done) / (soft.met(done) or 1) for done in many)
    yield f"Entries for each weakness met, at {MANY:,} calls", slashed(entries, ".1f"), "2 or fewer"
    label = f"Times the calls that blind samples and a tree need, to match {FEW}"
    yield label, slashed(soft.calls_to_match(truths, each) for each in NOISES), "3"
    yield from zip(soft.CLAIMS, claims(many), ("95%", "93%", "0.5 or less"), strict=True)


def noise(given):
    truths = truths_of(noise_alone, given)
    for calls in soft.BUDGETS:
        by_noise = (soft.runs(FISSURE, truths, each, calls) for each in NOISES)
        shares = (soft.share([bool(soft.confirmed([run])) for run in done]) for done in by_noise)
        yield (
            f"Runs of {calls:,} calls on noise alone that confirm a cause",
            slashed(shares),
            "1 in 10",
        )


def real_map(given):
    def covered(done):
        return fmean(truth.covered(found)[0] for truth, found in done)

    truths = [Truth(RecordedApp("first", temperature), whole_grid()) for temperature in (0.7, 0)]
    ours, trees = (
        [soft.runs(method, [truth] * given.runs, "sampled", FEW) for truth in truths]
        for method in (FISSURE, TREE)
    )
    yield "The real map: intervals that hold", [*claims(ours)][1], "9 in 10"
    for label, measure, form, side in (
        (f"failing cases covered in {FEW} calls", covered, ".0%", "over"),
        ("entries", soft.entries, ".1f", "under"),
    ):
        target = f"{side} the tree's {slashed(map(measure, trees), form)}"
        yield f"The real map: {label}", slashed(map(measure, ours), form), target


def router(given):
    of_testable, of_all, count = bugs.causes_that_hold(given.data)
    label = "The real router: confirmed causes that beat random edits on fresh seeds"
    figures = f"{of_testable:.0%} ({of_all:.0%} with the untestable, of {count:.0f} a run)"
    yield label, figures, "9 in 10"


def planted(_):
    def both_ways(name, calls):
        return bugs.both_ways(name, calls).replace(" / ", "; ")

    ways = "confirmed by findings; by examples"
    for name in APPS:
        yield f"`{name}`, 17 calls a bug: {ways}", both_ways(name, 17), "no loss"
    yield f"`untuned`, 50 calls a bug: {ways}", both_ways("untuned", 50), "92%"
    for name in POLICY_APPS:
        label = f"`{name}`, {situations.CALLS} calls a bug: {ways}"
        yield label, both_ways(name, situations.CALLS), "no loss"
    found = [fmean(len(run[way]) for run in agents.runs()) for way in (0, 1)]
    label = f"The support agent's {len(agents.BUGS)} bugs: {ways}"
    yield label, "{:.1f}; {:.1f}".format(*found), "no loss"


def cpu(given):
    def shown(seconds, ratio):
        return f"{ratio:.2f}" if ratio else f"{seconds * 1e6:,.0f} µs (give --release)"

    steps = (core.side_by_side(given.release, "search", *each)["step"] for each in core.SEARCHES)
    label = "CPU a step of `Search` against the release, in four searches"
    yield label, ", ".join(shown(*step) for step in steps), "1 or less"
    agent = core.side_by_side(given.release, "agent")
    figures = f"{shown(*agent['step'])} (the whole run: {shown(*agent['call'])})"
    yield "The same on the support agent", figures, "a third"


def million(_):
    megabytes, slowing = core.growth(10**6)
    yield "A million results: memory", f"{megabytes:.0f} MB", "500 MB"
    yield "A million results: time for each, against the first 100,000", f"{slowing:.2f}", "1.5"


PARTS = {p.__name__: p for p in (weaknesses, noise, real_map, router, planted, cpu, million)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder with banking77")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--release", type=Path, metavar="CHECKOUT", help="to compare CPU with")
    parser.add_argument("--runs", type=int, default=12, help="on soft apps, for each noise")
    parser.add_argument("--tuning", action="store_true", help="the policies that were tuned on")
    given = parser.parse_intermixed_args()
    if given.runs < 1 or not PARTS.keys() >= set(given.parts):
        parser.error(f"the parts are {', '.join(PARTS)}, and --runs is 1 or more")
    soft.head("Measure", "Measured", "Target")
    for name in given.parts or PARTS:
        for cells in PARTS[name](given):
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
