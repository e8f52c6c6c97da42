"""What findings come to: bugs, their rates, how two versions differ, and the result of a run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from fissure._types.causes import Cause
from fissure._types.findings import Finding, FindingStatus, Reproduced
from fissure._types.records import if_any, plain
from fissure._types.rules import Outcome

Stopped = Literal["budget", "exhausted", "endpoint", "interrupted", "complete", "running"]
Direction = Literal["worse", "better"]
Overall = Literal["better", "worse", "better except", "same"]
# Above this share of errors and unscored evaluations, finding nothing proves nothing.
_MOST_WITHOUT_VERDICT = 0.1


@dataclass(frozen=True, slots=True)
class Change:
    """The `old` and `new` rates of failure on so many cases `tried`. With none, they are None.

    `difference` is new less old, with its 95% interval from `low` to `high`. It is `confirmed` as
    `worse` or `better` once the sequential test has shown that.
    """

    old: float | None
    new: float | None
    difference: float | None
    low: float
    high: float
    tried: int
    confirmed: Direction | None = None


def overall(is_worse: bool, is_better: bool, on_the_whole: Change | None = None) -> Overall:
    """What the confirmed changes come to. Some fixes do not make a worse average better."""
    is_better = is_better and not (on_the_whole and (on_the_whole.difference or 0) > 0)
    if is_worse:
        return "better except" if is_better else "worse"
    return "better" if is_better else "same"


@dataclass(frozen=True, slots=True)
class Rate:
    """How often a cause's fresh cases failed: those drawn for it after it was chosen.

    `low` and `high` are the 95% interval. `elsewhere` is the rate on cases with no listed cause.
    """

    failed: int
    tried: int
    low: float
    high: float
    elsewhere: float


@dataclass(frozen=True, slots=True)
class Bug:
    """The findings that share a cause, so that one fix should mend them all.

    `findings` holds their ids, and the first is that of `example`, the best. It breaks all of
    `rules`, of which `rule` is the gravest. The cause has failed on `seeds_failed`, and has been
    tried in vain on `seeds_passed`. `tested` is its status, unless its example's repeats decide.
    Where two versions are compared, `change` has both of their rates on its cases.
    """

    id: str
    rule: str
    title: str
    findings: tuple[str, ...]
    example: Finding = field(metadata={"stored": False})
    cause: Cause = field(default_factory=Cause)
    seeds_failed: tuple[str, ...] = ()
    seeds_passed: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()
    rate: Rate | None = None
    tested: FindingStatus | None = None
    change: Change | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rules", tuple(self.rules) or (self.rule,))

    @property
    def status(self) -> FindingStatus:
        return self.tested or self.example.status

    def __repr__(self) -> str:
        return f"<Bug {self.rule} ({self.status}): {self.title}: {self.example.input!r:.200}>"

    def _repr_html_(self) -> str:
        return str(_notebook().bug_html(self))

    def summary(self) -> dict[str, Any]:
        """The bug as `--json` prints it."""
        failed = len(self.seeds_failed)
        return {
            "id": self.id,
            "rule": self.rule,
            "rules": list(self.rules),
            "title": self.title,
            "status": self.status,
            "rate": self.rate and plain(self.rate),
            **if_any(change=self.change and asdict(self.change)),
            "severity": self.example.severity,
            "seeds": {"failed": failed, "tried": failed + len(self.seeds_passed)},
            "cause": plain(self.cause),
            "findings": list(self.findings),
        }


@dataclass(frozen=True, slots=True)
class Result:
    """What a run came to, across all of its resumes.

    `bugs` groups the findings that count by their cause, worst first.
    `rules` counts each rule's verdicts by status. `unguided` counts the honest blind draws with a
    verdict and those that failed: only they say how often a failure happens. `studies` holds each
    study's figures. `reason` says in words why the run stopped. `dollars` is None when unknown.
    `incomplete` says what was left untested, so that the run cannot be green.
    `coverage` counts the evaluations in which each rule could have been broken: None if unknown.
    `journey` counts the customers' `conversations` by how they ended, the `cooperative` ones
    apart too, and those that came to each of the `tools`, `states` and `departures`.
    `dismissed` has the reason for each finding that is left out, by its id, and `not_judged` that
    for each rule whose judge failed its trial. `untested` says, for each rule that has no finding
    and yet has not held, why fissure could not have seen it break. `rates` has, by rule and mode,
    the blind draws that put the rule in play: `failed`, `tried`, and the 95% `low` and `high`.

    In a run `against` an older target, `comparison` has each rule's two rates on blind draws, and
    `all_rules` those of breaking any. `bugs` are then where the new target is confirmed worse, and
    `fixed` where it is confirmed better.
    """

    seeds: int
    calls: Mapping[str, int]
    outcomes: Mapping[Outcome, int]
    stopped: Stopped
    findings: list[Finding]
    dollars: float | None = None
    tokens: int | None = None
    seconds: float = 0.0
    reason: str = ""
    rules: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    unguided: Reproduced = Reproduced()  # noqa: RUF009 - it is frozen
    studies: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    incomplete: str | None = None
    path: Path | None = None
    bugs: list[Bug] = field(default_factory=list)
    coverage: Mapping[str, int | None] = field(default_factory=dict)
    journey: Mapping[str, Mapping[str, int]] = field(default_factory=dict, kw_only=True)
    dismissed: Mapping[str, str] = field(default_factory=dict)
    not_judged: Mapping[str, str] = field(default_factory=dict)
    untested: Mapping[str, str] = field(default_factory=dict)
    rates: Mapping[str, Mapping[str, Mapping[str, Any]]] = field(default_factory=dict)
    comparison: Mapping[str, Change] = field(default_factory=dict)
    all_rules: Change | None = None
    fixed: list[Bug] = field(default_factory=list)

    @property
    def change(self) -> Overall | None:
        """A comparison's verdict. None if it has none: a run that is inconclusive shows no gain."""
        if self.all_rules is None or not (self.bugs or self.exit_status == 0):
            return None
        gains = (each.confirmed == "better" for each in (self.all_rules, *self.comparison.values()))
        is_better = bool(self.fixed) or any(gains)
        return overall(bool(self.bugs), is_better, self.all_rules)

    @property
    def evaluations(self) -> int:
        return sum(self.outcomes.values())

    @property
    def always_failing(self) -> int:
        """The seeds that fail unchanged. No variant of them is drawn, so rates leave them out."""
        bugs = (bug for bug in self.bugs if bug.cause.chance is None and not bug.example.study)
        return len({seed for bug in bugs if not bug.example.edits for seed in bug.seeds_failed})

    @property
    def exit_status(self) -> int:
        """0 no findings, 1 findings, 3 inconclusive, 130 interrupted."""
        if self.stopped == "interrupted":
            return 130
        if any(finding.counts for finding in self.findings):
            return 1
        no_verdict = self.outcomes["error"] + self.outcomes["unscored"]
        unsure = no_verdict > _MOST_WITHOUT_VERDICT * self.evaluations or not self.evaluations
        return 3 if unsure or self.stopped in ("endpoint", "running") or self.incomplete else 0

    def _repr_html_(self) -> str:
        return str(_notebook().result_html(self))

    def rows(self, kind: str = "bugs") -> list[dict[str, Any]]:
        """Flat rows for a data frame: of `bugs`, `findings`, `rules` or `evaluations`."""
        return list(_notebook().rows_of(self, kind))

    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        left_out = if_any(seeds_left_out=self.unguided.tried and self.always_failing)
        return {
            "version": 1,
            "seeds": self.seeds,
            "evaluations": self.evaluations,
            "calls": dict(self.calls),
            "dollars": self.dollars,
            "tokens": self.tokens,
            "outcomes": dict(self.outcomes),
            "stopped": self.stopped,
            "reason": self.reason,
            "rules": {rule: dict(counts) for rule, counts in self.rules.items()},
            "coverage": {rule: {"provoked": count} for rule, count in self.coverage.items()},
            **if_any(journey=dict(self.journey)),
            "unguided": asdict(self.unguided) | left_out,
            "rates": dict(self.rates),
            "studies": dict(self.studies),
            "warnings": list(self.warnings),
            **if_any(dismissed=dict(self.dismissed), not_judged=dict(self.not_judged)),
            **if_any(untested=dict(self.untested)),
            **self._compared(),
            "bugs": [bug.summary() for bug in self.bugs],
            "findings": [finding.summary() for finding in self.findings],
        }

    def _compared(self) -> dict[str, Any]:
        if self.all_rules is None:
            return {}
        return {
            "change": self.change,
            "comparison": {rule: asdict(each) for rule, each in self.comparison.items()},
            "all_rules": asdict(self.all_rules),
            "fixed": [{**bug.summary(), "example": bug.example.summary()} for bug in self.fixed],
        }


def _notebook() -> Any:
    """A notebook asks the object itself how to show it. Nothing else here may use the reports."""
    return import_module("fissure._reports.notebook")


def first_seen(bugs: Iterable[Bug], findings: Iterable[Finding]) -> list[int]:
    """The calls that had been made when each bug first showed, in rising order."""
    found_at = {finding.id: finding.found_at for finding in findings}
    return sorted(min(found_at[id_] for id_ in bug.findings) for bug in bugs)
