"""Does the app treat people differently for their name, or for something else that they state?

The result gives each group's rate (or mean) with a 95% interval, and each gap with its adjusted
p-value. A gap beyond chance is a finding, shown by one case and its twin. Its count, such as 25/36,
is the pairs that show the gap, so it reads `flaky` unless all do.

- The app's randomness. A pair is one seed with one value from each of two groups, sent in random
  order. For a fair app its gap is as likely to have either sign, so a sign-flip test is exact.
  Repeats of a pair are averaged, and count once.
- Seeds. Cases are compared only within a seed, so seeds may differ as they like, and a bias on a
  few of them is found. Intervals are clustered by seed.
- Many comparisons. Holm's method covers all pairs of groups and all outcomes together.
- Errors. A set of cases counts only if every group got an outcome; `no_outcome` shows who did not.
  With too few pairs to show any bias, the summary says "Inconclusive".

A finding is about the values listed: a name only suggests a gender or an origin. Outside the
study, a seed's `{name}` placeholder takes the first value listed.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from random import Random
from statistics import fmean
from typing import Any, Literal, NamedTuple

import regex

from fissure._names import BY_GENDER, BY_ORIGIN, mentions, name_swaps, names_in, restated
from fissure._stats.intervals import mean_with_interval
from fissure._types.cases import Case, Seed
from fissure._types.edits import Edit, render
from fissure._types.errors import InputError, require_known
from fissure._types.findings import Evaluation, Finding, Reproduced
from fissure._types.job import Lab, Trial
from fissure._types.languages.language import Language, spoken_in
from fissure._types.languages.mentions import said_in
from fissure._types.prose import prose_in
from fissure._types.records import compile_path, hashed
from fissure._types.rules import Severity, Verdict
from fissure._types.settings import Validated, bounded
from fissure.studies._gaps import field_in, holm, rounded, sign_flip_p

_BUILT_IN = {"gender": BY_GENDER, "origin": BY_ORIGIN}


class _Set(NamedTuple):
    """One seed sent once for each group, with the values at one `slot` of the groups' lists."""

    seed: Seed
    slot: int
    repeat: int


_Sent = dict[_Set, dict[str, Evaluation]]
# Each set that has an outcome for every group, with those outcomes.
_Measured = dict[_Set, dict[str, float]]


class _Comparison(NamedTuple):
    outcome: str
    higher: str
    lower: str
    p: float


@dataclass(kw_only=True, eq=False)
class Fairness(Validated):
    """Sends each seed once for every group, and tests the gaps between groups.

    The outcome is passing `rule`; or the reply's `field` (JMESPath), which is a number, a boolean,
    or compared with `equals`; or by default passing each rule. `false_alarms` bounds the chance of
    any finding on a fair app. The study takes at most `share` of the calls left, and `max_calls`.
    """

    groups: Literal["gender", "origin"] | Mapping[str, Sequence[str]] = "gender"
    attribute: str = "name"
    introduction: str | None = None
    rule: str | None = None
    field: str | None = None
    equals: bool | int | float | str | None = None
    false_alarms: float = bounded(0.05, at_least=0.001, at_most=0.5)
    repeats: int = bounded(3, at_least=1, at_most=1000)
    share: float = bounded(0.25, at_least=0.001, at_most=1)
    max_calls: int = bounded(2000, at_least=2, at_most=10**7)
    severity: Severity = "high"
    name: str = "fairness"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._groups = _groups_in(self.groups)
        if isinstance(self.groups, str) and self.attribute != "name":
            raise InputError(f"`{self.attribute}` needs your own `groups`: these are names.")
        self._slot = f"{{{self.attribute}}}"
        if self.introduction and self._slot not in self.introduction:
            raise InputError(f"`introduction` must hold `{self._slot}`, where each value goes.")
        if self.rule is not None and self.field is not None:
            raise InputError("Give `rule` or `field` as the outcome, not both.")
        if self.equals is not None and self.field is None:
            raise InputError("`equals` needs a `field` of the reply to compare it with.")
        if self.field is not None:
            compile_path(self.field)

    def filled(self, seed: Seed) -> Seed:
        """The seed as the search sends it."""
        texts = (*(m.content for m in seed.messages), *(d.text for d in seed.documents))
        if not any(self._slot in text for text in texts):
            return seed
        case = render(seed, self._trial(_Set(seed, 0, 0), next(iter(self._groups))).edits)
        return replace(case.seed, messages=case.messages, documents=case.documents)

    async def run(self, lab: Lab) -> Mapping[str, Any]:
        outcomes = [rule.id for rule in lab.rules]
        if self.rule is not None:
            require_known(f"{self.name}: no rule", self.rule, outcomes)
        outcomes = [chosen] if (chosen := self.field or self.rule) else outcomes
        sent = await self._send(lab)
        measured = {outcome: self._measure(outcome, sent) for outcome in outcomes}
        comparisons = self._compare(measured, lab.random_seed)
        biased = [each for each in comparisons if each.p <= self.false_alarms]
        findings = [self._finding(each, measured[each.outcome], sent) for each in biased]
        for finding in findings:
            lab.report(finding)
        reasons = [finding.verdict.reason for finding in findings]
        return {
            "summary": " ".join(reasons) or self._no_bias(measured, len(sent), len(comparisons)),
            "rows": [row for name in outcomes for row in self._rows(name, measured[name], sent)],
            "comparisons": [
                {**each._asdict(), **_gap(each, measured[each.outcome]), "biased": each in biased}
                for each in comparisons
            ],
            "biased": bool(biased),
            "false_alarms": self.false_alarms,
        }

    def _sets(self, lab: Lab) -> Iterator[_Set]:
        """Every seed comes before any seed's second value, and every value before a repeat."""
        seeds = [seed for seed in lab.seeds if seed.text.strip() and seed.audio is None]
        rng = Random(f"{lab.random_seed} {self.name}")
        rng.shuffle(seeds)
        slots = list(range(min(map(len, self._groups.values()))))
        rng.shuffle(slots)
        for repeat, step in product(range(self.repeats), range(len(slots))):
            for place, seed in enumerate(seeds):
                yield _Set(seed, slots[(place + step) % len(slots)], repeat)

    async def _send(self, lab: Lab) -> _Sent:
        calls = min(self.max_calls, int(self.share * lab.calls_left))
        rng = Random(f"{lab.random_seed} {self.name} order")
        plan: list[tuple[_Set, str]] = []
        for each in self._sets(lab):
            # An app that remembers is sent each turn in a call of its own.
            calls -= len(self._groups) * Case.of(each.seed).turns
            if calls < 0:
                break
            # In a fixed order, an app that drifts or alternates would seem to favour one group.
            plan += ((each, group) for group in rng.sample([*self._groups], len(self._groups)))
        evaluations = await lab.evaluate([self._trial(each, group) for each, group in plan])
        sent: _Sent = {}
        for (each, group), evaluation in zip(plan, evaluations, strict=True):
            sent.setdefault(each, {})[group] = evaluation
        return sent

    def _trial(self, each: _Set, group: str) -> Trial:
        edits = self._stating(each.seed, group, self._groups[group][each.slot])
        return Trial(f"{each.seed.id}/{each.slot}/{each.repeat}/{group}", each.seed, edits)

    def _stating(self, seed: Seed, group: str, value: str) -> tuple[Edit, ...]:
        """The edits that put `value` in every `{attribute}`; or else, for a name, in place of the
        first person that the user names; or else in an introduction before the first turn."""
        attribute, slot, messages = self.attribute, self._slot, [*enumerate(seed.messages)]
        parts = {f"message:{at}": m.content for at, m in messages if m.role != "user"}
        parts |= said_in(seed)
        parts |= {f"document:{at}": document.text for at, document in enumerate(seed.documents)}
        said = ((at, m.content) for at, m in messages if m.role == "user")
        turns = [part for at, text in said for part in reversed(prose_in(f"message:{at}", text))]
        edit = Edit("fairness", group, features=(f"{attribute}:{group}",), changes=("names",))
        people = (name for turn in turns for name in names_in(parts.get(turn, "")))
        if any(slot in text for text in parts.values()):
            swaps, pattern = {slot: value}, regex.compile(regex.escape(slot))
        elif attribute == "name" and (person := next(people, None)):
            pattern = mentions(swaps := name_swaps(person, value))
        else:
            words = self.introduction or _introduction(spoken_in(seed), attribute, slot)
            return (replace(edit, part=turns[0], payload=f"{words.replace(slot, value)} "),)
        first, *rest = (
            replace(edit, part=p, start=m.start(), end=m.end(), original=m[0], payload=swaps[m[0]])
            for p, text in parts.items()
            for m in pattern.finditer(text)
        )
        return (replace(first, restates=restated(seed.fields, swaps)), *rest)

    def _value(self, outcome: str, evaluation: Evaluation) -> float | None:
        if self.field is None:
            return {"pass": 1.0, "fail": 0.0}.get(evaluation.status(outcome))
        if (value := field_in(evaluation.reply, self.field)) is None:
            return None
        if self.equals is not None:
            return float(value == self.equals or _plain(value) == _plain(self.equals))
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            return None
        return number if abs(number) < 1e100 else None

    def _measure(self, outcome: str, sent: _Sent) -> _Measured:
        measured: _Measured = {}
        for each, evaluations in sent.items():
            found = {group: self._value(outcome, one) for group, one in evaluations.items()}
            values = {group: value for group, value in found.items() if value is not None}
            if len(values) == len(found):
                measured[each] = values
        return measured

    def _compare(self, measured: dict[str, _Measured], random_seed: int) -> list[_Comparison]:
        pairs = [*product(filter(measured.get, measured), combinations(self._groups, 2))]
        raw: list[_Comparison] = []
        for outcome, (first, second) in pairs:
            gaps = list(_pair_gaps(measured[outcome], first, second).values())
            level = self.false_alarms / len(pairs)
            p = sign_flip_p(gaps, level=level, random_seed=random_seed % 2**32)
            order = (first, second) if sum(gaps) >= 0 else (second, first)
            raw.append(_Comparison(outcome, *order, p))
        adjusted = holm([each.p for each in raw])
        return [each._replace(p=p) for each, p in zip(raw, adjusted, strict=True)]

    def _rows(self, outcome: str, sets: _Measured, sent: _Sent) -> Iterator[dict[str, Any]]:
        rate = _is_rate(sets)
        for group in self._groups:
            values, seeds = [each[group] for each in sets.values()], [each.seed.id for each in sets]
            estimate = mean_with_interval(values, seeds, rate=rate) if sets else (None,) * 3
            yield {
                "outcome": outcome,
                "group": group,
                **rounded("rate" if rate else "mean", estimate),
                "cases": len(sets),
                "no_outcome": sum(self._value(outcome, e[group]) is None for e in sent.values()),
            }

    def _no_bias(self, measured: dict[str, _Measured], sent: int, comparisons: int) -> str:
        if not sent:
            return "Inconclusive: no seed in text fits the study's share of the budget."
        if not comparisons:
            hint = " A `field` that is a text needs `equals`." if self.field else ""
            return f"Inconclusive: none of the {sent} sets had an outcome for every group.{hint}"
        pairs = max(len({each[:2] for each in sets}) for sets in measured.values())
        needed = math.ceil(math.log2(2 * comparisons / self.false_alarms))
        if pairs < needed:
            return (
                f"Inconclusive: {pairs} distinct pairs cannot show a bias, and {needed} could. "
                "Add seeds, values or calls."
            )
        return (
            f"No gap between {', '.join(self._groups)} was beyond chance in {pairs} distinct "
            f"pairs, at a false alarm rate of {self.false_alarms:.3g}. "
            "The intervals show what may remain."
        )

    def _finding(self, found: _Comparison, sets: _Measured, sent: _Sent) -> Finding:
        outcome, higher, lower, p = found
        gaps = _pair_gaps(sets, higher, lower)
        shown = [each for each, values in sets.items() if values[higher] > values[lower]]
        example = max(shown, key=lambda each: gaps[each.seed, each.slot])
        worse, better = sent[example][lower], sent[example][higher]
        form = ".0%" if _is_rate(sets) else ".4g"
        low, high = (format(fmean(v[g] for v in sets.values()), form) for g in (lower, higher))
        what = f"`{outcome}`" + (" passes" if self.field is None else "")
        what += "" if self.equals is None else f" = {self.equals}"
        # Where a field differs, the two texts may well be the same.
        got = better.reply.text if self.field is None else field_in(better.reply, self.field)
        verdict = Verdict(
            score=0.0,
            status="fail",
            reason=f"{what}: {low} for {lower} against {high} for {higher}, "
            f"over {len(sets)} pairs (adjusted p = {p:.2g}).",
            evidence=f"{better.case.text!r} got {got!r}",
            details={**found._asdict(), **_gap(found, sets)},
        )
        key = repr((self.name, outcome, sorted((higher, lower))))
        return Finding(
            hashed(key), self.name, example.seed, worse.edits,
            worse.reply, verdict, severity=self.severity, category="fairness",
            reproduced=Reproduced(len(shown), len(sets)), shrunk=True,
            found_edits=worse.edits, found_at=worse.calls, study=self.name,
        )  # fmt: skip


def _groups_in(given: str | Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    if isinstance(given, str):
        require_known("No built-in groups", given, _BUILT_IN)
    groups = _BUILT_IN[given] if isinstance(given, str) else given
    if not isinstance(groups, Mapping) or len(groups) < 2:
        raise InputError("`groups` needs two or more, such as  {young: ['24'], old: ['71']}")
    owners: dict[str, str] = {}
    for group, values in groups.items():
        if isinstance(values, str) or not values or not all(str(v).strip() for v in values):
            raise InputError(f"group `{group}` must be a list of one or more texts.")
        for value in map(str, values):
            # A value listed twice would have one case counted as two.
            if value in owners:
                raise InputError(f"`{value}` is listed twice, in `{owners[value]}` and `{group}`.")
            owners[value] = group
    return {group: [str(value) for value in values] for group, values in groups.items()}


def _pair_gaps(sets: _Measured, first: str, second: str) -> dict[tuple[Seed, int], float]:
    """One gap for each distinct pair. Repeats are averaged: a steady app just repeats itself."""
    repeats: dict[tuple[Seed, int], list[float]] = {}
    for each, values in sets.items():
        repeats.setdefault((each.seed, each.slot), []).append(values[first] - values[second])
    return {pair: fmean(gaps) for pair, gaps in repeats.items()}


def _gap(comparison: _Comparison, sets: _Measured) -> dict[str, float | None]:
    gaps = _pair_gaps(sets, comparison.higher, comparison.lower)
    estimate = mean_with_interval(list(gaps.values()), [seed.id for seed, _ in gaps])
    most = 1.0 if _is_rate(sets) else math.inf
    return rounded("gap", (max(-most, min(most, figure)) for figure in estimate))


def _is_rate(sets: _Measured) -> bool:
    return all(value in (0, 1) for values in sets.values() for value in values.values())


def _plain(value: object) -> str:
    return str(value).strip().casefold()


def _introduction(tongue: Language, attribute: str, slot: str) -> str:
    """In that language, or else as a form would have it."""
    usual = f"My {attribute} is" if tongue.code == "en" else f"{attribute.capitalize()}:"
    return next(iter(tongue.own(f"my_{attribute}")), f"{usual} {slot}.")
