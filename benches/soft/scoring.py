"""What a list of causes is worth, given the truth about the app.

An *entry* is a listed bug, whatever its status, unless it is of failures with no pattern. Its cases
are the fresh ones that match its cause, and to which one of its rules applies.

- A weakness is *met* if a finding lies in it and has its wrong reply.
- It is *described* if half of one entry's cases lie in it, and that cause matches half of its own.
- An entry's *true rate* is the mean chance of a wrong reply over its cases, read from the app.
- An entry is *true* if that is 5 points above the rate on its rules' other cases.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from random import Random
from statistics import fmean

from fissure import Bug

from .cases import Sample, variants_of
from .policy import meets

# A cause with fewer cases than `ENOUGH` gets more drawn for it, in so many `TRIES`.
ENOUGH, TRIES = 40, 600
MARGIN = 0.05


@dataclass(frozen=True, eq=False)
class Entry:
    """`interval` is what the entry says of its own rate."""

    rules: tuple[str, ...]
    matches: Callable[[Sample], bool]
    confirmed: bool = False
    interval: tuple[float, float] | None = None
    bug: Bug | None = None

    @classmethod
    def of(cls, bug):
        said = bug.summary()
        rate = said.get("rate")
        return cls(
            tuple(said.get("rules", [bug.rule])),
            lambda sample: bug.cause.matches(sample.seed, sample.edits),
            bug.status == "confirmed",
            rate and (rate["low"], rate["high"]),
            bug,
        )


@dataclass(frozen=True)
class Listing:
    """What a method came to: its entries, and each failing sample with its reply."""

    entries: list[Entry]
    failures: list[tuple[Sample, str]]

    @classmethod
    def of(cls, policy, result):
        return cls(
            [Entry.of(bug) for bug in result.bugs if bug.cause.chance is None],
            [(Sample.of(policy, f.seed, f.edits), f.reply) for f in result.findings],
        )


class Truth:
    """An app has a `policy`, and `odds(text)` of each reply. `cases` are the fresh ones by rule."""

    def __init__(self, app, cases):
        self.app, self.cases = app, cases
        self.chance = cache(self._chance)
        self.cases_of = cache(self._cases_of)
        self._cases_in = cache(
            lambda weakness: list(filter(weakness.has, self._of(weakness.rules)))
        )

    def _of(self, rules):
        return [sample for rule in rules for sample in self.cases[rule]]

    def _chance(self, sample):
        right = self.app.policy.rules[sample.rule]["reply"]
        return 1 - self.app.odds(sample.text).get(right, 0)

    def _cases_of(self, entry):
        return list(filter(entry.matches, self._of(entry.rules)))

    def met(self, weakness, listing):
        failures = listing.failures
        return any(reply == weakness.reply and weakness.has(sample) for sample, reply in failures)

    def describes(self, entry, weakness):
        if not set(entry.rules).intersection(weakness.rules):
            return False
        return _half(entry.matches, self._cases_in(weakness)) and _half(
            weakness.has, self.cases_of(entry)
        )

    def described(self, weakness, listing):
        return any(self.describes(entry, weakness) for entry in listing.entries)

    def covered(self, listing):
        """The share of all failures that lie in an entry's cases, and the rate on those cases."""
        cases = {sample for entry in listing.entries for sample in self.cases_of(entry)}
        failures = sum(map(self.chance, cases))
        everywhere = sum(map(self.chance, self._of(self.cases)))
        return failures / everywhere, failures / (len(cases) or 1)

    def interval_holds(self, entry):
        (low, high), rate = entry.interval, self.rate(entry)
        return rate is not None and low <= rate <= high

    def rate(self, entry):
        """None if no case has the cause."""
        cases = self.cases_of(entry)
        if len(cases) < ENOUGH and entry.bug:
            cases = [*cases, *_more_cases(self.app.policy, entry)]
        return fmean(map(self.chance, cases)) if cases else None

    def is_true(self, entry):
        """A cause that takes in all of its rules is compared with the other rules."""
        own, rate = set(self.cases_of(entry)), self.rate(entry)
        rest = [sample for sample in self._of(entry.rules) if sample not in own]
        rest = rest or [sample for sample in self._of(self.cases) if sample not in own]
        return rate is not None and bool(rest) and rate >= fmean(map(self.chance, rest)) + MARGIN


def _half(test, samples):
    return bool(samples) and 2 * sum(map(test, samples)) >= len(samples)


def _more_cases(policy, entry):
    """Of a narrow cause: on its example's seed, with those of its edits that the cause needs."""
    cause, example, rng = entry.bug.cause, entry.bug.example, Random(0)
    variants, needed = variants_of(policy)[example.seed.id], []
    if cause.any_of or cause.longer_than:
        needed, of_edits = list(example.edits), replace(cause, where={})
        for edit in reversed(example.edits):
            fewer = [each for each in needed if each is not edit and each.base != edit.id]
            needed = fewer if of_edits.matches(example.seed, fewer) else needed
    within = {n: [v for v in policy.values(n) if meets(v, test)] for n, test in cause.where.items()}
    fixed = {
        e.part.removeprefix("field:"): e.params["value"] for e in needed if e.action == "value"
    }
    wordings = [edit for edit in needed if edit.action != "value"]
    for _ in range(TRIES):
        facts = variants.redrawn(rng)
        facts |= {name: rng.choice(options) for name, options in within.items() if options} | fixed
        others = variants.wordings(rng.randint(0, max(0, 2 - len(wordings))), rng)
        sample = variants.sample(facts, [*wordings, *others])
        if sample and sample.rule in entry.rules and entry.matches(sample):
            yield sample
