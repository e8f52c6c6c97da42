"""How much do the app's replies to one and the same input differ?

`wording` does not read meaning: a paraphrase differs much, and one wrong figure little. To bound a
decision, compare the `field` that holds it.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import chain, combinations
from random import Random
from statistics import fmean
from typing import Any, Literal, NamedTuple

from fissure._stats.intervals import mean_share, wilson
from fissure._stats.sequential import e_value_above
from fissure._types.cases import Case, Seed
from fissure._types.findings import Evaluation, Finding, Reproduced
from fissure._types.job import Lab, Trial
from fissure._types.languages.splitting import words_in
from fissure._types.records import compile_path, hashed, plain
from fissure._types.rules import Severity, Verdict
from fissure._types.settings import Validated, bounded
from fissure.studies._gaps import field_in, rounded

_MOST_WORDS = 500
# The most that the chance can be of confirming any seed that keeps the bound.
_FALSE_ALARMS = 0.05


class _Sample(NamedTuple):
    """A seed's usable replies, each with the text that is compared, and their mean difference."""

    seed: Seed
    replies: list[tuple[Evaluation, str]]
    difference: float


@dataclass(kw_only=True, eq=False)
class Variance(Validated):
    """Sends each seed `repeats` times, and measures the mean difference between two replies.

    By `wording`, that is the share of their words that they do not have in common, in order. By
    `exact`, the default for a `field` (JMESPath), it is the chance that they differ at all. A seed
    above `max_difference` is a finding. The study takes at most `share` of the calls left.
    """

    repeats: int = bounded(6, at_least=2, at_most=100)
    field: str | None = None
    compare: Literal["wording", "exact"] | None = None
    max_difference: float | None = bounded(None, at_least=0, below=1)
    share: float = bounded(0.25, at_least=0.001, at_most=1)
    severity: Severity = "medium"
    name: str = "variance"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._bound = 1.0 if self.max_difference is None else self.max_difference
        self._exact = self.compare == "exact" or (self.compare is None and self.field is not None)
        if self.field is not None:
            compile_path(self.field)

    async def run(self, lab: Lab) -> Mapping[str, Any]:
        calls = int(self.share * lab.calls_left)
        shuffled = Random(f"{lab.random_seed} {self.name}").sample(lab.seeds, len(lab.seeds))
        # With a bound, a third of the calls wait to confirm the seeds that are above it.
        room = calls if self.max_difference is None else calls * 2 // 3
        seeds = self._affordable(lab, shuffled, room) or self._affordable(lab, shuffled[:1], calls)
        samples = await self._sample(lab, seeds, "measure")
        if not samples:
            having = f" with a `{self.field}`" if self.field else ""
            none = f"none of {len(seeds)} seeds gave two replies{having}"
            no_room = f"{self.repeats} repeats of a seed do not fit the study's share of the budget"
            return {"summary": f"Inconclusive: {none if seeds else no_room}.", "rows": []}
        samples.sort(key=lambda sample: -sample.difference)
        over = [sample for sample in samples if sample.difference > self._bound]
        left = calls - sum(self._cost(lab, seed) for seed in seeds)
        for sample in over:
            cost = self._cost(lab, sample.seed)
            again, rounds = await self._confirm(lab, sample, len(samples), left // cost)
            left -= rounds * cost
            lab.report(self._finding(sample, again))
        mean = mean_share([sample.difference for sample in samples], self.repeats // 2)
        varied = sum(sample.difference > 0 for sample in samples)
        summary = (
            f"Two replies to one input {self._differ(mean.value)} "
            f"(95% interval {mean.low:.0%} to {mean.high:.0%}). "
            f"Seeds that varied over {self.repeats} repeats: {varied} of {len(samples)}."
        )
        if self.max_difference is not None:
            summary += f" Above the bound of {self.max_difference:.0%}: {len(over)}."
        return {"summary": summary, "rows": [*map(_row, samples)], **rounded("difference", mean)}

    async def _confirm(
        self, lab: Lab, first: _Sample, seeds: int, rounds: int
    ) -> tuple[Reproduced, int]:
        """Among so many `seeds`, some are above the bound by chance. So this one is sent again,
        until the test confirms it or the fresh replies keep the bound. Gives the rounds taken."""
        fresh: list[_Sample] = []
        for number in range(rounds):
            fresh += await self._sample(lab, [first.seed], "check", number * self.repeats)
            if not fresh:
                return Reproduced(), 1
            if fmean(sample.difference for sample in fresh) <= self._bound:
                return Reproduced(0, 1), number + 1
            # Only pairs that share no reply are independent.
            pairs = (zip(s.replies[::2], s.replies[1::2], strict=False) for s in (first, *fresh))
            shares = [self._apart(*pair) for pair in chain(*pairs)]
            if e_value_above(self._bound, shares) * _FALSE_ALARMS >= seeds:
                return Reproduced(1, 1), number + 1
        return Reproduced(), rounds

    def _differ(self, share: float) -> str:
        if self._exact:
            return f"differ{f' in `{self.field}`' if self.field else ''} {share:.0%} of the time"
        return f"differ in {share:.0%} of their words"

    def _cost(self, lab: Lab, seed: Seed) -> int:
        # Opening a conversation may cost a call.
        return self.repeats * (max(Case.of(seed).turns, 1) + lab.stateful)

    def _affordable(self, lab: Lab, seeds: Sequence[Seed], calls: int) -> list[Seed]:
        return [seed for seed in seeds if (calls := calls - self._cost(lab, seed)) >= 0]

    async def _sample(
        self, lab: Lab, seeds: Sequence[Seed], purpose: str, first: int = 0
    ) -> list[_Sample]:
        trials = [
            Trial(f"{purpose}/{seed.id}/{repeat}", seed)
            for seed in seeds
            for repeat in range(first, first + self.repeats)
        ]
        replies: dict[str, list[tuple[Evaluation, str]]] = {seed.id: [] for seed in seeds}
        for evaluation in await lab.evaluate(trials):
            # A rule that fails on some repeats only is a finding that one call would miss.
            lab.suspect(evaluation)
            if (text := self._compared(evaluation)) is not None:
                replies[evaluation.seed.id].append((evaluation, text))
        return [
            _Sample(seed, usable, fmean(self._apart(*pair) for pair in combinations(usable, 2)))
            for seed in seeds
            if len(usable := replies[seed.id]) > 1
        ]

    def _compared(self, evaluation: Evaluation) -> str | None:
        reply = evaluation.reply
        if self.field is None and reply.error is None:
            calls = (f"{call.name} {_json(call.arguments)}" for call in reply.tool_calls)
            return " ".join((reply.text, *calls)).strip()
        value = field_in(reply, self.field or "text")
        return value if value is None or isinstance(value, str) else _json(value)

    def _apart(self, one: tuple[Evaluation, str], other: tuple[Evaluation, str]) -> float:
        if one[1] == other[1]:
            return 0.0
        return 1.0 if self._exact else _words_apart(*sorted((one[1], other[1])))

    def _finding(self, sample: _Sample, again: Reproduced) -> Finding:
        first, second = max(combinations(sample.replies, 2), key=lambda pair: self._apart(*pair))
        verdict = Verdict(
            score=1 - sample.difference,
            status="fail",
            reason=f"Over {len(sample.replies)} repeats, two replies "
            f"{self._differ(sample.difference)}, above the bound of {self.max_difference:.0%}.",
            evidence=f"{first[1]!r:.300} against {second[1]!r:.300}",
            details=_row(sample),
        )
        key = repr((self.name, self.field, self._exact, sample.seed.id))
        return Finding(
            hashed(key), self.name, sample.seed, (), second[0].reply,
            verdict, baseline=first[0].reply, severity=self.severity, category="variance",
            reproduced=again, shrunk=True, found_at=second[0].calls, study=self.name,
        )  # fmt: skip


def _json(value: Any) -> str:
    return json.dumps(plain(value), ensure_ascii=False, sort_keys=True)


@lru_cache(maxsize=4096)
def _words_apart(one: str, other: str) -> float:
    words = [words_in(text, also=r"\p{So}")[:_MOST_WORDS] for text in (one, other)]
    return 1 - SequenceMatcher(None, words[0], words[1], autojunk=False).ratio()


def _row(sample: _Sample) -> dict[str, Any]:
    # Only pairs that share no reply are independent, so the interval counts just those.
    pairs = len(sample.replies) // 2
    estimate = sample.difference, *wilson(sample.difference * pairs, pairs)
    counts = {"replies": len(sample.replies), "distinct": len({text for _, text in sample.replies})}
    return {"seed": sample.seed.id, **counts, **rounded("difference", estimate)}
