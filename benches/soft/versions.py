"""How well two versions of an app are compared.

    python -m benches.soft.versions [--held-out] [--runs 20] [regression] [blind] [itself] [map]

The old version has six soft weaknesses. The new one has lost the two that fail most, or as many
more as make its average better, and has a regression: in a twentieth of all cases it fails 60% of
the time, where the background is 2%. That is a range in one rule, a range and a choice, or a family
of wordings, in turn. It is *confirmed* if a confirmed bug has half of its cases in it, or is its
rule as a whole. At temperature 0, the two versions' noise is still their own.
"""

import argparse
import re
from dataclasses import replace
from functools import cache
from math import comb
from random import Random
from statistics import fmean, median

import fissure

from . import tree
from .__main__ import head, share
from .apps import FAMILIES, NOISES, RARER_FAMILIES, SoftApp, Target, Weakness, soft_app
from .cases import fresh_cases
from .policy import POLICIES, holds
from .recorded import RecordedApp, whole_grid
from .scoring import Entry, Truth

CALLS, MAP_CALLS, CASES_A_RULE = 600, 400, 1000
BACKGROUND, PEAK, SHARE = 0.02, 0.6, 0.05
LADDER = 600, 1200, 1800, 2400, 3600, 4800, 7200, 9600


def _candidates(policy, shape, rng):
    """Places for a regression, each with its rules and its test."""
    while True:
        rule, fields = rng.choice(list(policy.rules)), policy.fields
        name = rng.choice([n for n, each in fields.items() if "min" in each])
        low, high = sorted(rng.sample([v for v in policy.values(name) if v is not None], 2))
        where = {name: {"min": low, "max": high}}
        if shape == 1:
            other = rng.choice([n for n, each in fields.items() if "choices" in each])
            where[other] = rng.choice(fields[other]["choices"])
        if shape < 2:
            yield (rule,), lambda text, facts, where=where: float(holds(where, facts))
            continue
        pattern = re.compile(rng.choice([*FAMILIES, *RARER_FAMILIES])[0])
        rules = rng.sample(list(policy.rules), rng.randint(1, len(policy.rules)))
        yield tuple(rules), lambda text, facts, found=pattern.search: float(bool(found(text)))


@cache
def versions(policy, number):
    """The old app, the new one, and its regression. The same number always gives the same."""
    rng, cases = Random(f"versions {policy.name} {number}"), fresh_cases(policy, CASES_A_RULE)
    old = replace(soft_app(policy, number), background=BACKGROUND)
    samples = [sample for own in cases.values() for sample in own[:300]]
    before = Truth(old, cases)
    for attempt, (rules, strength) in enumerate(_candidates(policy, number % 3, rng)):
        right = {policy.rules[rule]["reply"] for rule in rules}
        wrong = rng.choice([r for r in policy.replies if r not in right] or ["UNSURE"])
        regression = Weakness("regression", rules, wrong, PEAK, strength, None)
        own = list(filter(regression.has, samples))
        # Some apps have no wording that is free of their weaknesses.
        is_sound = own and fmean(map(before.chance, own)) < BACKGROUND + 0.02 + attempt / 5000
        if is_sound and 0.9 <= len(own) / len(samples) / SHARE <= 1.1:
            break
    by_harm = sorted(old.weaknesses, key=lambda w: -w.peak * sum(map(w.has, samples)))
    for mended in range(2, len(by_harm) + 1):
        new = SoftApp(policy, (regression, *by_harm[mended:]), BACKGROUND)
        if sum(map(Truth(new, cases).chance, samples)) < sum(map(before.chance, samples)):
            break
    else:
        # Its weaknesses did less harm than the regression, so the old app gets more noise.
        return versions(policy, number + 300)
    return old, new, regression


def compared(old, new, noise, calls, repeat, own_noise=True):
    result = fissure.run(
        target=Target(new, noise, repeat),
        against=Target(old, noise, -1 - repeat if own_noise else repeat),
        budget=calls,
        random_seed=repeat,
        **new.policy.config(),
    )
    if result.change is None or result.calls["target"] > calls:
        raise SystemExit(f"A run went wrong: {result.reason} {result.warnings}")
    return result


def is_it(entry, regression, truth):
    cases = truth.cases_of(entry)
    return bool(cases) and 2 * sum(map(regression.has, cases)) >= len(cases)


def regression(policies, count):
    head("Noise", "Regression confirmed", "With its cause", "Bugs that are worse", "Fixes that are")
    for noise in NOISES:
        found, described, worse, better = [], [], [], []
        for n in range(count):
            old, new, planted = versions(policy := policies[n % len(policies)], n)
            result, cases = compared(old, new, noise, CALLS, n), fresh_cases(policy, CASES_A_RULE)
            then, now = Truth(old, cases), Truth(new, cases)
            causes = [Entry.of(bug) for bug in result.bugs if bug.cause.chance is None]
            described.append(any(is_it(entry, planted, now) for entry in causes))
            is_whole = any(result.comparison[r].confirmed == "worse" for r in planted.rules)
            found.append(described[-1] or is_whole)
            worse += ((now.rate(e) or 0) > (then.rate(e) or 0) for e in causes)
            fixes = (Entry.of(bug) for bug in result.fixed if bug.cause.chance is None)
            better += ((now.rate(e) or 0) < (then.rate(e) or 0) for e in fixes)
        cells = map(share, (found, described, worse, better))
        print(f"| {noise} | {' | '.join(cells)} |", flush=True)


def _sign_test(up, down):
    return sum(comb(up + down, k) for k in range(up, up + down + 1)) / 2 ** (up + down)


def blind_finds(old, new, planted, noise, calls, repeat):
    """Blind pairs. A tree is fitted to where the new version alone fails in the first half, and
    its leaves get an exact sign test on the second. So does each rule, on all the pairs."""
    policy, rng = new.policy, Random(repeat)
    apps = Target(new, noise, repeat), Target(old, noise, -1 - repeat)
    samples = tree.blind_samples(policy, calls // 2, rng)
    replies = {s: [app.answer(s.text) for app in apps] for s in samples}
    right = {s: policy.rules[s.rule]["reply"] for s in samples}
    failed = {s: [reply != right[s] for reply in replies[s]] for s in samples}
    first, second = samples[: len(samples) // 2], samples[len(samples) // 2 :]
    worse = [right[s] if failed[s][1] else replies[s][0] for s in first]
    leaves = tree.explained(policy, first, worse).entries

    def is_worse(pairs, tests):
        up, down = (sum(failed[s] == way for s in pairs) for way in ([True, False], [False, True]))
        return _sign_test(up, down) <= 0.025 / tests

    truth = Truth(new, fresh_cases(policy, CASES_A_RULE))
    return any(
        is_worse([s for s in samples if s.rule == rule], len(policy.rules))
        for rule in planted.rules
    ) or any(
        is_worse([s for s in second if s.rule in leaf.rules and leaf.matches(s)], len(leaves))
        and is_it(leaf, planted, truth)
        for leaf in leaves
    )


def blind(policies, count):
    head("Calls", "Regression confirmed by paired blind sampling")
    for calls in LADDER:
        apps = [versions(policies[n % len(policies)], n) for n in range(count)]
        found = [
            [blind_finds(*each, noise, calls, n) for n, each in enumerate(apps)] for noise in NOISES
        ]
        print(f"| {calls:,} | {' / '.join(map(share, found))} |", flush=True)
        if min(map(fmean, found)) >= 0.9:
            break


def itself(policies, count):
    head("Noise", "An app against itself: runs that fail", "That call it better")
    for noise in NOISES:
        apps = (soft_app(policies[n % len(policies)], n) for n in range(count))
        # With one hash, the same app at temperature 0 could never differ from itself.
        done = [compared(app, app, noise, CALLS, n) for n, app in enumerate(apps)]
        flags = [r.exit_status != 0 for r in done], [r.change == "better" for r in done]
        print(f"| {noise} | {' | '.join(map(share, flags))} |", flush=True)


def real_map(_, count):
    head("Temperature", "Rules' intervals that hold the true difference", "Median width")
    for temperature in (0.7, 0):
        old, new = (RecordedApp(prompt, temperature) for prompt in ("first", "edited"))
        then, now = (Truth(app, whole_grid()) for app in (old, new))
        true = {
            rule: fmean(now.chance(sample) - then.chance(sample) for sample in own)
            for rule, own in whole_grid().items()
        }
        runs = (compared(old, new, "sampled", MAP_CALLS, n) for n in range(count))
        changes = [(true[rule], change) for r in runs for rule, change in r.comparison.items()]
        held = share([change.low <= truth <= change.high for truth, change in changes])
        width = median(change.high - change.low for _, change in changes)
        print(f"| {temperature} | {held} | {width:.2f} |", flush=True)


def main():
    parts = {"regression": regression, "blind": blind, "itself": itself, "map": real_map}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--runs", type=int, default=20, help="for each kind of noise")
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
